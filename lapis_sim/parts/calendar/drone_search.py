"""Where and when a job first has room, on drones that are told apart."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from heapq import merge
from itertools import islice
from math import inf
from operator import itemgetter

from lapis_sim.matching.matchmaker import JobView
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Resources
from lapis_sim.parts.calendar.core_calendar import Booking
from lapis_sim.parts.calendar.drone_bookings import DroneBookings
from lapis_sim.parts.calendar.outlook import Division
from lapis_sim.parts.closures.timetable import Closure, horizon
from lapis_sim.parts.placement.pieces import (
    Placement,
    divide,
    divide_in_pool_order,
    in_pool_order,
    placed,
    shares_of,
)
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.pools.drone import Drone
from lapis_sim.support.memo import Memo

#: In place of the speed of a job's slowest drone: each drone's own
OWN_SPEED = 0.0


def wish_of(job: Job) -> Wish | None:
    return job.conditions.wish if job.conditions else None


class DroneSearch(DroneBookings):
    """A start now takes the gaps on drones that have reservations first, since fewer jobs can use
    those, and then the tightest fit. A later start takes the drones in the pools' order.
    """

    def _slowest(self, job: Job) -> Iterable[float]:
        """A job that spans is planned with all drones, then without the slowest, and so on."""
        return sorted(self._speeds) if job.pieces > 1 and len(self._speeds) > 1 else (OWN_SPEED,)

    def _view(self, job: Job, start: float, speed: float) -> JobView:
        """Admits the open drones that the job may have, less those of the claim in force."""
        view = self._views[wish_of(job), speed, self._section]
        if not self._closed:
            return view
        admits = view.admits
        return JobView(
            Memo(lambda kind: admits[kind] and self._spare(job, start, speed, kind[0]) > 0)
        )

    def _reserved_with(self, cores: int, start: float, end: float) -> list[Drone]:
        """The drones with reservations and so many free cores, less some that have no room."""
        drones: list[Drone] = []
        if (claim := self._claim) is not None:
            overlaps = claim.booking.start < end and start < claim.booking.end
            drones = [
                d for d in (claim.shared if overlaps else claim.drones) if d.free_cores >= cores
            ]
        if self._reserved:
            return in_pool_order({*drones, *[d for d in self._reserved if d.free_cores >= cores]})
        return drones

    def _rooms_at_once(
        self,
        job: Job,
        start: float,
        speed: float,
        usable: Collection[Drone],
        rooms: dict[Drone, int],
    ) -> Iterator[tuple[Drone, int]]:
        """The drones that have room without a release, best first. They also go into `rooms`."""
        demand = self._packing.demand(job)
        cores = demand.cores if start <= self._clock.time else 1
        for drone in self._reserved_with(cores, start, start + job.estimate / self.top_speed):
            if drone in usable and (room := self._room(drone, job, demand, start, speed)):
                rooms[drone] = room
                yield drone, room
        view = self._view(job, start, speed)
        if not rooms and (whole := self.open.best(job, view)):
            yield whole, job.pieces
        for drone in self.open.in_order(job, view, demand.cores) if job.pieces > 1 else ():
            if room := job.usable(drone.count_of(demand.piece)):
                rooms[drone] = room
                yield drone, room

    def earliest(self, job: Job, after: float) -> Booking | None:
        found = self._soonest(job, after, inf, partial(self._search, usable=self._profiles))
        return found and self._booking(job, *found)

    def _soonest(
        self, job: Job, after: float, before: float, search: Callable[..., Division | None]
    ) -> Division | None:
        best = None
        for speed in self._slowest(job):
            if found := search(job, after, before, speed):
                best, before = found, found[0]
                if before <= after:
                    break
        return best

    def _booking(self, job: Job, start: float, pieces: dict[Drone, int]) -> Booking:
        end = start + job.estimate / min([drone.speed for drone in pieces])
        return Booking(start, end, job.cores, shares_of(job, pieces), self._releases)

    def _search(
        self, job: Job, after: float, before: float, speed: float, usable: Collection[Drone]
    ) -> Division | None:
        rooms: dict[Drone, int] = {}
        if pieces := divide(job, self._rooms_at_once(job, after, speed, usable, rooms)):
            return after, pieces
        start, demand, total = after, self._packing.demand(job), sum(rooms.values())
        if (
            job.pieces == 1
            and len(usable) <= len(self.starts)
            and not (self._closed or self._claim)
        ):
            return self._on_one_of(usable, job, after, before, speed)
        claimed = self._claim.pieces if self._claim else ()
        for end, _, booking in self._gains(job, after, usable):
            if end > start and total >= job.pieces:
                # A room that was found for an earlier start may now run into a reservation.
                for drone in [
                    d for d in rooms if self._closed or d in self._reserved or d in claimed
                ]:
                    rooms[drone] = self._room(drone, job, demand, start, speed)
                rooms = {drone: room for drone, room in rooms.items() if room}
                total = sum(rooms.values())
                if pieces := divide_in_pool_order(job, rooms):
                    return start, pieces
            if end >= before:
                break
            start = end if end > after else after
            for drone in booking.shares:
                if drone in usable:
                    total -= rooms.pop(drone, 0)
                    if room := self._room(drone, job, demand, start, speed):
                        rooms[drone] = room
                        total += room
        return None

    def _on_one_of(
        self, drones: Iterable[Drone], job: Job, after: float, before: float, speed: float
    ) -> Division | None:
        """Drone by drone, which is the shorter way if they are fewer than the reservations."""
        demand, found = self._packing.demand(job), None
        for drone in in_pool_order(drones):
            if self._suits(wish_of(job), speed, drone):
                duration = job.estimate / drone.speed
                start = self._profiles[drone].first_fit(demand, duration, after, before)
                if start < before:
                    before, found = start, (start, {drone: 1})
        return found

    def _gains(
        self, job: Job, after: float, usable: Collection[Drone]
    ) -> Iterator[tuple[float, int, Booking]]:
        """The times at which drones may gain room for the job, in order, and at last infinity."""
        if not self._closed:
            passed = 0
            if len(self.starts) > len(usable):
                # Rather than at each end before there are enough cores, look at each drone once.
                soonest = self.cores.earliest(job.cores, job.estimate / self.top_speed, after)
                passed = bisect_right(self._ends, (soonest, inf))
                yield soonest, 0, Booking(0, 0, 0, usable)
            yield from islice(self._ends, passed, None)
        else:
            last = horizon(self._closed, max(after, self._ends[-1][0]) if self._ends else after)
            reopenings = [_reopenings(*closed, after, last) for closed in self._closed.items()]
            returns = [(self._back(d), 0, Booking(0, 0, 0, [d])) for d in self._absent]
            returns.sort(key=itemgetter(0))
            yield from merge(self._ends, returns, *reopenings, key=itemgetter(0))
        yield inf, 0, Booking(inf, inf, 0, {})

    def place_now(self, job: Job, among: Iterable[Drone] | None = None) -> Placement | None:
        own, now = self.bookings.get(job), self._clock.time
        if among is None and own is not None:
            shares: dict[Drone, Resources] = own.shares
            if not all(d.takes_jobs and d.has_room(share) for d, share in shares.items()):
                return None
            return placed({d: share.cores * job.pieces // job.cores for d, share in shares.items()})
        if among is not None:
            return self._place_among(job, list(among))
        for speed in self._slowest(job):
            if pieces := divide(job, self._rooms_at_once(job, now, speed, self._profiles, {})):
                return placed(pieces)
        return None

    def _place_among(self, job: Job, drones: list[Drone]) -> Placement | None:
        own = self._lift(job) if job in self.bookings else None
        now, demand = self._clock.time, self._packing.demand(job)
        found = (
            divide(job, ((drone, self._room(drone, job, demand, now, speed)) for drone in drones))
            for speed in self._slowest(job)
        )
        pieces = next(filter(None, found), None)
        if own is not None:
            self.book(job, own)
        return placed(pieces)


def _reopenings(
    closure: Closure, drones: Collection[Drone], after: float, last: float
) -> Iterator[tuple[float, int, Booking]]:
    for start, end in closure.windows(after, last):
        yield end, 0, Booking(start, end, 0, drones)
