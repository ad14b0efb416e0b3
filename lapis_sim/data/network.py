"""Transfers that share bandwidth max-min fairly.

All transfers on one route move at one speed. So a route counts the bytes that each has received,
its *virtual time*, and keeps its transfers in a heap by the count at which they end. Starting or
ending one then costs O(log n), plus a new division of the bandwidth among the routes nearby.
"""

from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Any

from lapis_sim.engine.clock import END, Clock


class Channel:
    """Anything with a bandwidth, in bytes a second: a link, or a storage's reading or writing."""

    __slots__ = ("bandwidth", "latency", "moved", "name", "region", "reserved", "transfers")

    def __init__(self, name: str, bandwidth: float, latency: float = 0.0) -> None:
        self.name = name
        self.bandwidth = bandwidth
        self.latency = latency
        #: What reserved transfers take, and the others cannot have
        self.reserved = 0.0
        self.transfers = 0
        #: Bytes, as of the last `Network.settle`
        self.moved = 0.0
        self.region: _Region | None = None


class Route:
    __slots__ = ("active", "channels", "ends", "latency", "region", "served", "speed")

    def __init__(self, channels: tuple[Channel, ...], region: "_Region") -> None:
        self.channels = channels
        self.latency = sum(channel.latency for channel in channels)
        self.region = region
        self.ends: list[tuple[float, int, Transfer]] = []
        self.active = 0
        self.served = self.speed = 0.0

    def expected_time(self, size: float) -> float:
        """For one more transfer, if it got an equal share of each channel."""
        slowest = max([(c.transfers + 1) / c.bandwidth for c in self.channels], default=0.0)
        return self.latency + size * slowest


class Transfer:
    __slots__ = ("done", "end", "route", "size")

    def __init__(self, route: Route, size: float, done: Callable[[], None]) -> None:
        self.route = route
        self.size = size
        #: None once it has ended or was cancelled
        self.done: Callable[[], None] | None = done
        #: The route's virtual time at which it ends; None until its latency has passed
        self.end: float | None = None


class _Region:
    """Routes that share channels, directly or through others."""

    __slots__ = ("alarm", "busy", "first", "first_end", "routes", "settled")

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self.busy: dict[Route, None] = {}
        self.settled = 0.0
        self.first: Route | None = None
        self.first_end = self.alarm = inf


class Network:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._routes: dict[tuple[Channel, ...], Route] = {}
        self._numbers = count()
        #: Told of each route on which the number of transfers has changed
        self.observer: Callable[[Route], None] | None = None

    def route(self, channels: tuple[Channel, ...]) -> Route:
        if channels not in self._routes:
            region = self._joined(channel.region for channel in channels if channel.region)
            region.routes.append(route := Route(channels, region))
            self._routes[channels] = route
            for channel in channels:
                channel.region = region
        return self._routes[channels]

    def _joined(self, regions: Iterable[_Region]) -> _Region:
        whole, *others = list(dict.fromkeys(regions)) or [_Region()]
        self._advance(whole)
        for other in others:
            self._advance(other)
            whole.routes += other.routes
            whole.busy |= other.busy
            other.busy, other.first, other.first_end = {}, None, inf
            for route in other.routes:
                route.region = whole
                for channel in route.channels:
                    channel.region = whole
        self._share(whole)
        return whole

    def start(
        self, route: Route, size: float, done: Callable[[], None], delay: float = 0.0
    ) -> Transfer:
        """Call `done` once the latency and the delay have passed, and then the bytes have moved."""
        transfer, clock = Transfer(route, size, done), self._clock
        if route.latency or delay or not (size and route.channels):
            clock.call_at(clock.time + route.latency + delay, END, self._join, transfer)
        else:
            self._join(transfer)
        return transfer

    def _join(self, transfer: Transfer) -> None:
        route, done = transfer.route, transfer.done
        if done is None:
            return
        if not (transfer.size and route.channels):
            transfer.done = None
            return done()
        self._advance(route.region)
        transfer.end = route.served + transfer.size
        heappush(route.ends, (transfer.end, next(self._numbers), transfer))
        self._count(route, 1)
        self._share(route.region)

    def cancel(self, transfer: Transfer) -> float:
        """Stop a transfer, which gives its share back. Returns the bytes that it had moved."""
        route, was_running, transfer.done = transfer.route, transfer.done is not None, None
        if not was_running or transfer.end is None:
            return 0.0
        self._advance(route.region)
        left = transfer.end - route.served
        self._count(route, -1)
        self._share(route.region)
        return min(max(transfer.size - left, 0.0), transfer.size)

    def reserve(self, channels: Iterable[Channel], speed: float) -> None:
        """Take bandwidth away from the shared transfers; a negative speed gives it back."""
        for channel in channels:
            channel.reserved += speed
            if channel.region is not None and channel.region.busy:
                self._advance(channel.region)
                self._share(channel.region)

    def settle(self) -> None:
        """Bring each channel's `moved` up to now."""
        for region in dict.fromkeys(route.region for route in self._routes.values()):
            self._advance(region)

    def _count(self, route: Route, change: int) -> None:
        route.active += change
        for channel in route.channels:
            channel.transfers += change
        if route.active:
            route.region.busy[route] = None
        else:
            # Starting afresh keeps the count small, and so keeps small files exact.
            del route.region.busy[route]
            route.served, route.ends = 0.0, []
        if self.observer is not None:
            self.observer(route)

    def _advance(self, region: _Region) -> None:
        elapsed, region.settled = self._clock.time - region.settled, self._clock.time
        for route in region.busy if elapsed else ():
            served = route.speed * elapsed
            route.served += served
            for channel in route.channels:
                channel.moved += served * route.active

    def _share(self, region: _Region) -> None:
        _fill(region.busy)
        region.first, soonest = None, inf
        for route in region.busy:
            ends = route.ends
            while ends[0][2].done is None:
                heappop(ends)
            if route.speed and (time := (ends[0][0] - route.served) / route.speed) < soonest:
                region.first, soonest = route, time
        region.first_end = self._clock.time + max(soonest, 0.0)
        self._set_alarm(region)

    def _set_alarm(self, region: _Region) -> None:
        # An alarm that is too early only sets the next one, which is cheaper than one per change.
        if region.first_end < region.alarm:
            region.alarm = region.first_end
            self._clock.call_at(region.alarm, END, self._ring, region)

    def _ring(self, region: _Region) -> None:
        if region.alarm != self._clock.time:
            return
        region.alarm, first = inf, region.first
        if first is None or region.first_end > self._clock.time:
            return self._set_alarm(region)
        self._advance(region)
        # The first one ends now, whatever the rounding says.
        first.served = max(first.served, first.ends[0][0])
        ended: list[Any] = []
        for route in list(region.busy):
            while route.ends and route.ends[0][0] <= route.served:
                transfer = heappop(route.ends)[2]
                if transfer.done is not None:
                    ended.append(transfer.done)
                    transfer.done = None
                    self._count(route, -1)
        self._share(region)
        for done in ended:
            done()


def _fill(busy: Iterable[Route]) -> None:
    """Raise all speeds together, and stop those of each channel as it becomes full."""
    rising = list(busy)
    taken: dict[Channel, tuple[float, int]] = {}
    while rising:
        tightest, speed = None, inf
        for route in rising:
            for channel in route.channels:
                used, fixed = taken.get(channel) or (channel.reserved, 0)
                share = (channel.bandwidth - used) / (channel.transfers - fixed)
                if share < speed:
                    tightest, speed = channel, share
        speed, stopped = max(speed, 0.0), [route for route in rising if tightest in route.channels]
        for route in stopped:
            route.speed = speed
        if len(stopped) == len(rising):
            return
        rising = [route for route in rising if tightest not in route.channels]
        for route in stopped:
            for channel in route.channels:
                used, fixed = taken.get(channel) or (channel.reserved, 0)
                taken[channel] = used + speed * route.active, fixed + route.active
