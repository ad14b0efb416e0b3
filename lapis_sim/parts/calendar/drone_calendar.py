"""A calendar that tells drones apart: by what they hold, their speeds, zones and closures."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from functools import partial
from heapq import merge
from math import inf
from operator import attrgetter, itemgetter
from typing import Any

from lapis_sim.engine.clock import Clock
from lapis_sim.matching.matchmaker import JobView, Matchmaker
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity, Resources
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.calendar.core_calendar import Booking, Calendar
from lapis_sim.parts.calendar.profile import Profile, earliest_in_all
from lapis_sim.parts.closures.timetable import Closure, Holding, horizon
from lapis_sim.parts.drone_clusters import RankedAutoClusters
from lapis_sim.parts.placement.pieces import Placement, divide, placed
from lapis_sim.parts.zones import Zone
from lapis_sim.pools.drone import Drone
from lapis_sim.support.memo import Memo

_in_pool_order = partial(sorted, key=attrgetter("index"))
#: In place of the speed of a job's slowest drone: each drone's own
_OWN = 0.0


class _ByZone(Matchmaker):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self._parts = parts

    def kind(self, drone: Any) -> Zone:
        return self._parts.zone(drone)


class DroneCalendar(Calendar):
    """Beside the profile of all cores, one for each drone and resource.

    A start now takes the gaps on drones that have reservations first, since fewer jobs can use
    those, and then the tightest fit. A later start takes the drones in the pools' order.

    :param parts: None if any drone will do for any job that it has room for, and as fast
    """

    tells_drones_apart = True

    def __init__(
        self, clock: Clock, resources: Collection[str], parts: Parts | None, is_uniform: bool
    ) -> None:
        super().__init__(clock)
        self._resources, self._parts = resources, parts
        if parts is not None:
            self.open = RankedAutoClusters(ranking=_ByZone(parts))
            self.is_uniform = is_uniform
        self._profiles: dict[Drone, dict[str, Profile]] = {}
        #: How many reservations each drone has. Those with any are not among the open ones.
        self._reserved: Counter[Drone] = Counter()
        #: (end, row, booking), in order: only then, or when a closure ends, can a drone gain room
        self._ends: list[tuple[float, int, Booking]] = []
        self._closed: dict[Closure, dict[Drone, None]] = {}
        self._absent: dict[Drone, float] = {}
        self._speeds: Counter[float] = Counter()
        self._releases = 0
        #: In the order of their last releases
        self._last_release: dict[Drone, int] = {}

    def add_drone(self, drone: Drone) -> None:
        super().add_drone(drone)
        idle = Capacity(drone.total, drone.ignored).free
        amounts = {name: idle.get(name, 0) for name in self._resources}
        self._profiles[drone] = {
            name: Profile(free) for name, free in amounts.items() if free < inf
        }
        self._speeds[drone.speed] += 1
        self.top_speed = max(self.top_speed, drone.speed)
        self._note_release([drone])
        if self._parts is not None and (timetable := self._parts.zone(drone).timetable):
            for closure in timetable.closures:
                self._closed.setdefault(closure, {})[drone] = None
            if timetable.is_partial:
                self._count_reservation(drone, 1)

    def remove_drone(self, drone: Drone) -> None:
        super().remove_drone(drone)
        del self._profiles[drone], self._last_release[drone], self._reserved[drone]
        self._speeds -= {drone.speed: 1}
        self._absent.pop(drone, None)
        timetable = self._parts.zone(drone).timetable if self._parts else None
        for closure in set(timetable.closures if timetable else ()):
            del self._closed[closure][drone]
            if not self._closed[closure]:
                del self._closed[closure]

    def close_until(self, drone: Drone, time: float) -> None:
        self._absent[drone] = time
        self._count_reservation(drone, 1)

    def _back(self, drone: Drone) -> float:
        """One that is late is expected after as long again."""
        now, due = self._clock.time, self._absent[drone]
        return due if due > now else now + max(now - due, 1.0)

    def hold(self, job: Job, end: float) -> None:
        drones = [drone for drone in job.spanned or (job.drone,) if drone in self.drones]
        shares = {drone: drone.jobs[job] for drone in drones}
        self.book(job, Booking(-inf, end, sum(share.cores for share in shares.values()), shares))

    def book(self, job: Job, booking: Booking) -> None:
        super().book(job, booking)
        insort(self._ends, (booking.end, job.row, booking))
        self._enter(booking, 1)

    def cancel(self, job: Job) -> Booking:
        booking = self._lift(job)
        self._note_release(booking.shares)
        return booking

    def _lift(self, job: Job) -> Booking:
        booking = super().cancel(job)
        del self._ends[bisect_left(self._ends, (booking.end, job.row))]
        self._enter(booking, -1)
        return booking

    def _note_release(self, drones: Iterable[Drone]) -> None:
        self._releases += 1
        for drone in drones:
            self._last_release.pop(drone, None)
            self._last_release[drone] = self._releases

    def _enter(self, booking: Booking, sign: int) -> None:
        for drone, share in booking.shares.items():
            amounts = share.as_dict()
            for name, profile in self._profiles[drone].items():
                if amounts.get(name):
                    profile.reserve(booking.start, booking.end, sign * amounts[name])
            if booking.start > -inf:
                self._count_reservation(drone, sign)

    def _count_reservation(self, drone: Drone, sign: int) -> None:
        self._reserved[drone] += sign
        if not self._reserved[drone]:
            del self._reserved[drone]
            self.open.add(drone)
        elif drone in self.open:
            self.open.remove(drone)

    def _room(
        self, drone: Drone, job: Job, piece: dict[str, float], start: float, speed: float
    ) -> int:
        """How many pieces the drone can take for the whole time."""
        if self._absent and drone in self._absent and start < self._back(drone):
            return 0
        room, end = inf, start + job.estimate / (speed or drone.speed)
        for name, profile in self._profiles[drone].items():
            if piece.get(name):
                room = min(room, profile.lowest(start, end) // piece[name])
                if room <= 0:
                    return 0
        if self._parts is not None:
            spare = self._spare(job, start, speed, self._parts.zone(drone), drone)
            room = min(room, spare / piece["cores"])
        return int(room)

    def _spare(
        self, job: Job, start: float, speed: float, zone: Zone, drone: Drone | None = None
    ) -> float:
        return zone.spare(job, start, speed, partial(self._holdings, drone))

    def _holdings(self, drone: Drone | None) -> Iterator[Holding]:
        for job, booking in self.bookings.items():
            if drone in booking.shares:
                yield booking.start, booking.end, booking.shares[drone].cores, job

    def _slowest(self, job: Job) -> Iterable[float]:
        """A job that spans is planned with all drones, then without the slowest, and so on."""
        return sorted(self._speeds) if job.pieces > 1 and len(self._speeds) > 1 else (_OWN,)

    def _rooms_at_once(
        self,
        job: Job,
        start: float,
        speed: float,
        usable: Container[Drone],
        rooms: dict[Drone, int],
    ) -> Iterator[tuple[Drone, int]]:
        """The drones that have room without a release, best first. They also go into `rooms`."""
        piece, view = job.piece, self._any_job
        amounts = piece.as_dict()
        for drone in _in_pool_order([d for d in self._reserved if d.free_cores and d in usable]):
            if room := self._room(drone, job, amounts, start, speed):
                rooms[drone] = room
                yield drone, room
        if self._parts is not None:
            view = JobView(Memo(lambda zone: self._spare(job, start, speed, zone) > 0))
        if not rooms and (whole := self.open.best(job, view)):
            yield whole, job.pieces
        for drone in self.open.in_order(job, view) if job.pieces > 1 else ():
            if room := drone.count_of(piece):
                rooms[drone] = room
                yield drone, room

    def earliest(self, job: Job, after: float) -> Booking | None:
        return self._earliest(job, after, inf, self._profiles)

    def _earliest(
        self, job: Job, after: float, before: float, drones: Container[Drone]
    ) -> Booking | None:
        best = None
        for speed in self._slowest(job):
            if found := self._search(job, after, before, drones, speed):
                before, best = found
                if before <= after:
                    break
        if best is None:
            return None
        shares = {drone: job.portion(count, job.pieces) for drone, count in best.items()}
        end = before + job.estimate / min([drone.speed for drone in best])
        return Booking(before, end, job.cores, shares, self._releases)

    def _search(
        self, job: Job, after: float, before: float, usable: Container[Drone], speed: float
    ) -> tuple[float, dict[Drone, int]] | None:
        rooms: dict[Drone, int] = {}
        if pieces := divide(job, self._rooms_at_once(job, after, speed, usable, rooms)):
            return after, pieces
        start, piece, total = after, job.piece.as_dict(), sum(rooms.values())
        for end, _, booking in self._gains(after):
            if end > start and total >= job.pieces:
                # A room that was found for an earlier start may now run into a reservation.
                for drone in [
                    d for d in rooms if rooms[d] and (self._closed or d in self._reserved)
                ]:
                    rooms[drone] = self._room(drone, job, piece, start, speed)
                total = sum(rooms.values())
                roomy = _in_pool_order([drone for drone in rooms if rooms[drone]])
                if pieces := divide(job, [(drone, rooms[drone]) for drone in roomy]):
                    return start, pieces
            if end >= before:
                break
            start = end if end > after else after
            for drone in booking.shares:
                if drone in usable:
                    room = self._room(drone, job, piece, start, speed)
                    total += room - rooms.get(drone, 0)
                    rooms[drone] = room
        return None

    def _gains(self, after: float) -> Iterator[tuple[float, int, Booking]]:
        """The times at which drones may gain room, in order, and at last infinity."""
        if not self._closed:
            yield from self._ends
        else:
            last = horizon(self._closed, max(after, self._ends[-1][0]) if self._ends else after)
            reopenings = [_reopenings(*closed, after, last) for closed in self._closed.items()]
            returns = [(self._back(d), 0, Booking(0, 0, 0, [d])) for d in self._absent]
            returns.sort(key=itemgetter(0))
            yield from merge(self._ends, returns, *reopenings, key=itemgetter(0))
        yield inf, 0, Booking(inf, inf, 0, {})

    def pull_forward(self, jobs: Iterable[Job], freed_until: float) -> None:
        now = self._clock.time
        for job in jobs:
            old = self.bookings[job]
            if old.checked == self._releases or old.start <= now:
                continue
            shortest = job.estimate / self.top_speed
            if self.cores.earliest(job.cores, shortest, now, old.start) == old.start:
                continue
            drones = self._profiles.keys() if job.pieces > 1 else self._sooner_on(job, old)
            old.checked = self._releases
            if drones:
                self._lift(job)
                new = self._earliest(job, now, old.start, drones)
                self.book(job, new or old)
                if new is not None:
                    self._note_release(old.shares)

    def _sooner_on(self, job: Job, old: Booking) -> set[Drone]:
        """Of the drones that have gained room, those on which the job may start soonest."""
        now, amounts, best, found = self._clock.time, job.as_dict(), old.start, set()
        for drone, release in reversed(self._last_release.items()):
            if release <= old.checked:
                break
            needs = [
                (p, amounts[name]) for name, p in self._profiles[drone].items() if amounts.get(name)
            ]
            # On its own drone, the job's reservation has room for it from its old start on.
            free_from = old.start if drone in old.shares else inf
            start = earliest_in_all(needs, job.estimate / drone.speed, now, free_from, give_up=best)
            if start < best and self._parts is None:  # else a zone may yet rule it out
                best, found = start, {drone}
            elif start <= best and start < old.start:
                found.add(drone)
        return found

    def protect(self, head: Job) -> tuple[float, float]:
        booking = self.earliest(head, self._clock.time)
        if booking is None:
            return inf, inf
        self.book(head, booking)
        return booking.start, self.cores.at(booking.start)

    def unprotect(self, head: Job) -> None:
        if head in self.bookings:
            self.cancel(head)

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
        now, piece = self._clock.time, job.piece.as_dict()
        found = (
            divide(job, ((drone, self._room(drone, job, piece, now, speed)) for drone in drones))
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
