"""What is booked on each drone, and what room that leaves."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from math import inf
from typing import Any, NamedTuple

from lapis_sim.engine.clock import Clock
from lapis_sim.matching.matchmaker import JobView, Matchmaker
from lapis_sim.model.job import Job
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.calendar.core_calendar import Booking, Calendar
from lapis_sim.parts.calendar.drone_profile import DroneProfile
from lapis_sim.parts.calendar.open_drones import OpenDrones
from lapis_sim.parts.calendar.outlook import Outlook
from lapis_sim.parts.calendar.packing import Demand, Packing
from lapis_sim.parts.closures.timetable import Closure, Holding
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.parts.zones import Zone
from lapis_sim.pools.drone import Drone
from lapis_sim.support.memo import Memo


class Claim(NamedTuple):
    """Where and when the head of a line was last protected."""

    head: Job
    estimate: float
    pieces: dict[Drone, int]
    booking: Booking
    #: Its drones in the pools' order, and those on which it leaves cores
    drones: list[Drone]
    shared: list[Drone]


class _Kinds(Matchmaker):
    """A drone's kind is its zone, and the sections that have a claim on it."""

    def __init__(self, parts: Parts | None, claims: dict[int, Claim]) -> None:
        super().__init__()
        self._parts, self._claims = parts, claims

    def kind(self, drone: Any) -> tuple[Any, ...]:
        kind: tuple[Any, ...] = (self._parts and self._parts.zone(drone),)
        for section, claim in self._claims.items():
            if drone in claim.pieces:
                kind += (section,)
        return kind


def _view_for(key: tuple[Wish | None, float, int | None]) -> JobView:
    """Admits the drones that suit a wish and a speed, less those that a section has claimed."""
    wish, speed, section = key
    return JobView(
        Memo(lambda kind: section not in kind[1:] and (not kind[0] or kind[0].suits(wish, speed)))
    )


class DroneBookings(Calendar):
    """Beside the profile of all cores, one for each drone.

    A head is protected in every pass, mostly on the same drones, which may be many. So its booking
    is a claim: not entered in their profiles, but taken off when they are read.

    :param parts: None if any drone will do for any job that it has room for, and as fast
    """

    tells_drones_apart = True
    open: OpenDrones

    def __init__(
        self, clock: Clock, resources: Sequence[str], parts: Parts | None, is_uniform: bool
    ) -> None:
        super().__init__(clock)
        self._packing, self._parts = Packing(resources), parts
        self._claims: dict[int, Claim] = {}
        #: The claim that is in force, and its section
        self._claim: Claim | None = None
        self._section: int | None = None
        #: By section and speed: for what demand and wish, and the outlook
        self._outlooks: dict[tuple[int, float], tuple[Any, Outlook]] = {}
        self.open = OpenDrones(_Kinds(parts, self._claims))
        self._views = Memo(_view_for, 1 << 12)
        self.is_uniform = is_uniform or parts is None
        self._profiles: dict[Drone, DroneProfile] = {}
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
        self._profiles[drone] = DroneProfile(self._packing.idle(drone))
        self._note_change([drone])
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
        self._note_change([drone])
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
        self._list(job, booking)
        self._enter(booking, 1)

    def _list(self, job: Job, booking: Booking) -> None:
        super().book(job, booking)
        insort(self._ends, (booking.end, job.row, booking))

    def cancel(self, job: Job) -> Booking:
        booking = self._lift(job)
        if self.starts or booking.start > -inf:
            self._note_release(booking.shares)
        return booking

    def _lift(self, job: Job) -> Booking:
        booking = super().cancel(job)
        del self._ends[bisect_left(self._ends, (booking.end, job.row))]
        if self._claim is not None and booking is self._claim.booking:
            self._claim = self._section = None
        else:
            self._enter(booking, -1)
        return booking

    def _note_release(self, drones: Iterable[Drone]) -> None:
        self._releases += 1
        for drone in drones:
            self._last_release.pop(drone, None)
            self._last_release[drone] = self._releases

    def _note_change(self, drones: Iterable[Drone]) -> None:
        for _, outlook in self._outlooks.values():
            outlook.changed.update(drones)

    def _enter(self, booking: Booking, sign: int) -> None:
        start, end, last, amount = booking.start, booking.end, None, 0
        for drone, share in booking.shares.items():
            if share is not last:
                last, amount = share, sign * self._packing.pack(share)
            self._profiles[drone].reserve(start, end, amount)
            if start > -inf:
                self._count_reservation(drone, sign)
        if start == -inf:
            self._note_change(booking.shares)

    def _count_reservation(self, drone: Drone, sign: int) -> None:
        self._reserved[drone] += sign
        if not self._reserved[drone]:
            del self._reserved[drone]
            self.open.add(drone)
        elif drone in self.open:
            self.open.remove(drone)

    def _room(self, drone: Drone, job: Job, demand: Demand, start: float, speed: float) -> int:
        """How many pieces the drone can take for the whole time."""
        if self._absent and drone in self._absent and start < self._back(drone):
            return 0
        profile, end = self._profiles[drone], start + job.estimate / (speed or drone.speed)
        room = profile.room(demand, start, end)
        if room and self._claim is not None and drone in self._claim.pieces:
            head = self._claim.booking
            if head.start < end and start < head.end:
                taken = self._packing.pack(head.shares[drone])
                beside = profile.room(demand, max(start, head.start), min(end, head.end), taken)
                room = min(room, beside)
        if room and self._parts is not None:
            spare = self._spare(job, start, speed, self._parts.zone(drone), drone)
            if spare < inf:
                room = job.usable(int(min(room, spare / demand.piece.cores)))
        return room

    def _suits(self, wish: Wish | None, speed: float, drone: Drone) -> bool:
        return self._parts is None or self._parts.zone(drone).suits(wish, speed)

    def _spare(
        self, job: Job, start: float, speed: float, zone: Zone, drone: Drone | None = None
    ) -> float:
        return zone.spare(job, start, speed, partial(self._holdings, drone))

    def _holdings(self, drone: Drone | None) -> Iterator[Holding]:
        for job, booking in self.bookings.items():
            if drone in booking.shares:
                yield booking.start, booking.end, booking.shares[drone].cores, job
