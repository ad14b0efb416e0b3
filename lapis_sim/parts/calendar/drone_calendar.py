"""A plan that tells drones apart, for jobs that cannot span them or need more than cores."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Container, Iterable
from math import inf

from lapis_sim.engine.clock import Clock
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity, Resources
from lapis_sim.parts.calendar.core_calendar import Booking, Plan
from lapis_sim.parts.calendar.profile import Profile, earliest_in_all
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.pools.drone import Drone


class NodePlan(Plan):
    """Beside the profile of all cores, one for each drone and resource."""

    tells_drones_apart = True

    def __init__(self, clock: Clock, resources: Collection[str]) -> None:
        super().__init__(clock)
        self._resources = resources
        self._profiles: dict[Drone, dict[str, Profile]] = {}
        #: How many reservations each drone has. Those with any are not among the open ones.
        self._reserved: Counter[Drone] = Counter()
        #: (end, row, booking), in order: only at such a time can a drone gain room
        self._ends: list[tuple[float, int, Booking]] = []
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
        self._note_release([drone])

    def remove_drone(self, drone: Drone) -> None:
        super().remove_drone(drone)
        del self._profiles[drone], self._last_release[drone]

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
                self._reserved[drone] += sign
                if not self._reserved[drone]:
                    del self._reserved[drone]
                    self.open.add(drone)
                elif drone in self.open:
                    self.open.remove(drone)

    def _room(self, drone: Drone, piece: dict[str, float], start: float, duration: float) -> int:
        """How many pieces the drone can take for the whole time."""
        room = inf
        for name, profile in self._profiles[drone].items():
            if piece.get(name):
                room = min(room, profile.lowest(start, start + duration) // piece[name])
                if room <= 0:
                    return 0
        return int(room)

    def _rooms_now(self, job: Job, start: float, reserved: Iterable[Drone]) -> dict[Drone, int]:
        """Room on drones that have it without waiting for a release; no more than is needed."""
        piece, rooms, needed = job.piece, {}, job.pieces
        amounts = piece.as_dict()
        # Gaps before reservations come first, since fewer jobs can use them.
        for drone in reserved:
            if drone.free_cores and (room := self._room(drone, amounts, start, job.estimate)):
                rooms[drone] = room
                needed -= room
                if needed <= 0:
                    return rooms
        if not rooms and (whole := self.open.best(job, self._any_job)):
            return {whole: job.pieces}
        for drone in self.open.in_order(job, self._any_job) if job.pieces > 1 else ():
            if needed <= 0:
                break
            if room := drone.room_for(piece):
                rooms[drone] = room
                needed -= room
        return rooms

    def earliest(self, job: Job, after: float) -> Booking | None:
        return self._earliest(job, after, inf, self._profiles)

    def _earliest(
        self, job: Job, after: float, before: float, drones: Container[Drone]
    ) -> Booking | None:
        usable = drones.__contains__
        start, piece = after, job.piece.as_dict()
        rooms = self._rooms_now(job, start, filter(usable, self._reserved))
        total = sum(rooms.values())
        for end, _, booking in self._ends if total < job.pieces else ():
            if end >= before:
                return None
            start = max(end, after)
            for drone in filter(usable, booking.shares):
                room = self._room(drone, piece, start, job.estimate)
                total += room - rooms.get(drone, 0)
                rooms[drone] = room
            if total >= job.pieces:
                # A room that was found for an earlier start may now run into a reservation.
                stale = [drone for drone, room in rooms.items() if room and drone in self._reserved]
                rooms |= {drone: self._room(drone, piece, start, job.estimate) for drone in stale}
                total = sum(rooms.values())
                if total >= job.pieces:
                    break
        if total < job.pieces:
            return None
        shares = {drone: job.portion(n, job.pieces) for drone, n in _filled(job, rooms).items()}
        return Booking(start, start + job.estimate, job.cores, shares, self._releases)

    def pull_forward(self, jobs: Iterable[Job], freed_until: float) -> None:
        now = self._clock.time
        for job in jobs:
            old = self.bookings[job]
            if old.checked == self._releases or old.start <= now:
                continue
            if self.cores.earliest(job.cores, job.estimate, now, old.start) == old.start:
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
        """Of the drones that have gained room, those on which the job can start soonest."""
        now, amounts, best, found = self._clock.time, job.as_dict(), old.start, set()
        for drone, release in reversed(self._last_release.items()):
            if release <= old.checked:
                break
            needs = [
                (p, amounts[name]) for name, p in self._profiles[drone].items() if amounts.get(name)
            ]
            # On its own drone, the job's reservation has room for it from its old start on.
            free_from = old.start if drone in old.shares else inf
            start = earliest_in_all(needs, job.estimate, now, free_from, give_up=best)
            if start < best:
                best, found = start, {drone}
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
        own = self.bookings.get(job)
        if among is not None:
            piece, now = job.piece, self._clock.time
            rooms = {
                drone: drone.room_for(piece)
                if own
                else self._room(drone, piece.as_dict(), now, job.estimate)
                for drone in among
            }
        elif own is not None:
            shares: dict[Drone, Resources] = own.shares
            fitting = {drone: share for drone, share in shares.items() if drone.fits(share)}
            rooms = {
                drone: share.cores * job.pieces // job.cores for drone, share in fitting.items()
            }
        else:
            rooms = self._rooms_now(job, self._clock.time, self._reserved)
        if sum(rooms.values()) < job.pieces:
            return None
        placement = _filled(job, rooms)
        return placement if len(placement) > 1 else next(iter(placement))


def _filled(job: Job, rooms: dict[Drone, int]) -> dict[Drone, int]:
    placement, left = {}, job.pieces
    for drone, room in rooms.items():
        if room and left:
            placement[drone] = min(room, left)
            left -= placement[drone]
    return placement
