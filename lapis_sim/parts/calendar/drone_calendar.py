"""A calendar that tells drones apart: by what they hold, their speeds, zones and closures."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import groupby, islice
from math import inf
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from lapis_sim.engine.clock import Clock
from lapis_sim.matching.matchmaker import JobView, Matchmaker
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Resources
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.calendar.core_calendar import Booking, Calendar, section_of
from lapis_sim.parts.calendar.drone_profile import DroneProfile
from lapis_sim.parts.calendar.open_drones import OpenDrones
from lapis_sim.parts.calendar.outlook import Division, Outlook
from lapis_sim.parts.calendar.packing import Demand, Packing
from lapis_sim.parts.closures.timetable import Closure, Holding, horizon
from lapis_sim.parts.placement.pieces import (
    Placement,
    divide,
    divide_in_pool_order,
    in_pool_order,
    placed,
    shares_of,
)
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.parts.zones import Zone
from lapis_sim.pools.drone import Drone
from lapis_sim.support.memo import Memo

#: In place of the speed of a job's slowest drone: each drone's own
_OWN = 0.0
_size = attrgetter("pieces", "estimate", "cores", "memory", "disk", "named")


class _Claim(NamedTuple):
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

    def __init__(self, parts: Parts | None, claims: dict[int, _Claim]) -> None:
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


def _wish_of(job: Job) -> Wish | None:
    return job.conditions.wish if job.conditions else None


class DroneCalendar(Calendar):
    """Beside the profile of all cores, one for each drone.

    A start now takes the gaps on drones that have reservations first, since fewer jobs can use
    those, and then the tightest fit. A later start takes the drones in the pools' order.

    A head is protected in every pass, mostly on the same drones, which may be many. So its booking
    is not entered in their profiles, but taken off when they are read.

    :param parts: None if any drone will do for any job that it has room for, and as fast
    """

    tells_drones_apart = True
    open: OpenDrones

    def __init__(
        self, clock: Clock, resources: Sequence[str], parts: Parts | None, is_uniform: bool
    ) -> None:
        super().__init__(clock)
        self._packing, self._parts = Packing(resources), parts
        self._claims: dict[int, _Claim] = {}
        #: The claim that is in force, and its section
        self._claim: _Claim | None = None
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

    def _slowest(self, job: Job) -> Iterable[float]:
        """A job that spans is planned with all drones, then without the slowest, and so on."""
        return sorted(self._speeds) if job.pieces > 1 and len(self._speeds) > 1 else (_OWN,)

    def _view(self, job: Job, start: float, speed: float) -> JobView:
        """Admits the open drones that the job may have, less those of the claim in force."""
        view = self._views[_wish_of(job), speed, self._section]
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
            if self._suits(_wish_of(job), speed, drone):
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

    def pull_forward(self, jobs: Iterable[Job], freed_until: float) -> None:
        for (pieces, estimate, *_), alike in groupby(jobs, _size):
            if pieces == 1:
                self._pull_alike(list(alike))
                continue
            now, shortest = self._clock.time, estimate / self.top_speed
            for job in alike:
                old = self.bookings[job]
                if old.checked == self._releases or old.start <= now:
                    continue
                if self.cores.earliest(job.cores, shortest, now, old.start) < old.start:
                    old.checked = self._releases
                    self._move(job, self._profiles)

    def _pull_alike(self, jobs: list[Job]) -> None:
        """Jobs of one size, which do not span. They look only at drones that have gained room."""
        now, demand, estimate = self._clock.time, self._packing.demand(jobs[0]), jobs[0].estimate
        profiles, last_release = self._profiles, self._last_release
        olds = [self.bookings[job] for job in jobs]
        checked, latest = min([old.checked for old in olds]), max([old.start for old in olds])
        #: The first gap on each drone that has one before the last of these jobs
        gaps: dict[Drone, float] = {}

        def look_at(drone: Drone, after: float) -> None:
            gaps[drone] = profiles[drone].first_fit(demand, estimate / drone.speed, after, latest)
            if gaps[drone] == latest:
                del gaps[drone]

        for drone, release in reversed(last_release.items()):
            if release <= checked:
                break
            look_at(drone, now)
        for job, old in zip(jobs, olds, strict=True):
            checked, old.checked, start = old.checked, self._releases, old.start
            if start <= now:
                continue
            (own,), sooner = old.shares, {}
            if gaps:
                sooner = {
                    d: at for d, at in gaps.items() if at < start and last_release[d] > checked
                }
            if last_release[own] > checked and demand.room(profiles[own].just_before(start)):
                # From its old start on, the job's own reservation has room for it.
                at = profiles[own].first_fit(demand, estimate / own.speed, now, start, start)
                sooner |= {own: at} if at < start else {}
            if not sooner:
                continue
            if self._parts is None:  # else a zone may yet rule the soonest out
                soonest = min(sooner.values())
                sooner = {drone: at for drone, at in sooner.items() if at == soonest}
            if (new := self._move(job, sooner)) is not None and job is not jobs[-1]:
                look_at(own, now)
                for drone in new.shares.keys() & gaps:
                    look_at(drone, gaps[drone])

    def _move(self, job: Job, usable: Collection[Drone]) -> Booking | None:
        """To an earlier start, if there is one."""
        old = self._lift(job)
        found = self._soonest(
            job, self._clock.time, old.start, partial(self._search, usable=usable)
        )
        new = found and self._booking(job, *found)
        self.book(job, new or old)
        if new is not None:
            self._note_release(old.shares)
        return new

    def protect(self, head: Job) -> tuple[float, float]:
        found = self._soonest(head, self._clock.time, inf, self._search_for_head)
        if found is None:
            return inf, inf
        self._section = section_of(head)
        self._claim = self._claim_for(head, self._section, *found)
        self._list(head, self._claim.booking)
        return found[0], self.cores.at(found[0])

    def _search_for_head(
        self, head: Job, now: float, before: float, speed: float
    ) -> Division | None:
        if not self._reserved:
            found = self._outlook(head, speed).first(head, now)
            if found is None or found[0] >= before:
                return None
            if found[0] > now and not (self._closed and self._meets_closure(head, found[0])):
                return found
        return self._search(head, now, before, speed, self._profiles)

    def _meets_closure(self, job: Job, start: float) -> bool:
        """Whether it might, on some drone."""
        end = start + job.estimate / min(self._speeds)
        return any(next(closure.windows(start, end), None) for closure in self._closed)

    def _outlook(self, head: Job, speed: float) -> Outlook:
        key = section_of(head), speed
        asked = demand, wish = self._packing.demand(head), _wish_of(head)
        if key not in self._outlooks or self._outlooks[key][0] != asked:
            suits = partial(self._suits, wish, speed)
            self._outlooks[key] = asked, Outlook(demand, suits, self._profiles, self._ends)
        return self._outlooks[key][1]

    def _claim_for(self, head: Job, section: int, start: float, pieces: dict[Drone, int]) -> _Claim:
        old = self._claims.get(section)
        if old and old.pieces is pieces and old[:2] == (head, head.estimate):
            return old
        booking, drones = self._booking(head, start, pieces), in_pool_order(pieces)
        shared = [drone for drone in drones if booking.shares[drone].cores < drone.cores]
        self._claims[section] = claim = _Claim(head, head.estimate, pieces, booking, drones, shared)
        for drone in pieces.keys() ^ (old.pieces if old else ()):
            if drone in self.open:
                self.open.add(drone)  # as of another kind
        return claim

    def unprotect(self, head: Job) -> None:
        if head in self.bookings:
            self._lift(head)

    def most_memory(self, job: Job) -> tuple[float, float]:
        claim = self._claim
        if claim is None or self._reserved:
            return inf, inf
        demand, wish, head = self._packing.demand(job), _wish_of(job), claim.booking
        cores, named, most = demand.cores, demand.named, self.open.most_memory
        short = long = most(cores, named, self._views[wish, _OWN, None])
        if short > -inf:
            long = most(cores, named, self._views[wish, _OWN, self._section])
        for drone in claim.shared if long < short else ():
            if drone.free_cores >= cores and drone.free_memory > long and drone.has_named(named):
                left = self._profiles[drone].at(head.start) - self._packing.pack(head.shares[drone])
                long = max(long, min(self._packing.memory_beside(demand, left), drone.free_memory))
        long = min(long, short)
        if job.pieces > 1:  # a little too much, so that rounding hides no job
            return (short / demand.least + 1) * job.pieces, (long / demand.least + 1) * job.pieces
        return short, long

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
