"""A calendar that tells drones apart: by what they hold, their speeds, zones and closures."""

from collections.abc import Collection, Iterable
from functools import partial
from itertools import groupby
from math import inf
from operator import attrgetter

from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.core_calendar import Booking, section_of
from lapis_sim.parts.calendar.drone_bookings import Claim
from lapis_sim.parts.calendar.drone_search import OWN_SPEED, DroneSearch, wish_of
from lapis_sim.parts.calendar.outlook import Division, Outlook
from lapis_sim.parts.placement.pieces import (
    in_pool_order,
)
from lapis_sim.pools.drone import Drone

_size = attrgetter("pieces", "estimate", "cores", "memory", "disk", "named")


class DroneCalendar(DroneSearch):
    """Pulls reservations forward and protects heads, with a look only at what has changed."""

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
        asked = demand, wish = self._packing.demand(head), wish_of(head)
        if key not in self._outlooks or self._outlooks[key][0] != asked:
            suits = partial(self._suits, wish, speed)
            self._outlooks[key] = asked, Outlook(demand, suits, self._profiles, self._ends)
        return self._outlooks[key][1]

    def _claim_for(self, head: Job, section: int, start: float, pieces: dict[Drone, int]) -> Claim:
        old = self._claims.get(section)
        if old and old.pieces is pieces and old[:2] == (head, head.estimate):
            return old
        booking, drones = self._booking(head, start, pieces), in_pool_order(pieces)
        shared = [drone for drone in drones if booking.shares[drone].cores < drone.cores]
        self._claims[section] = claim = Claim(head, head.estimate, pieces, booking, drones, shared)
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
        demand, wish, head = self._packing.demand(job), wish_of(job), claim.booking
        cores, named, most = demand.cores, demand.named, self.open.most_memory
        short = long = most(cores, named, self._views[wish, OWN_SPEED, None])
        if short > -inf:
            long = most(cores, named, self._views[wish, OWN_SPEED, self._section])
        for drone in claim.shared if long < short else ():
            if drone.free_cores >= cores and drone.free_memory > long and drone.has_named(named):
                left = self._profiles[drone].at(head.start) - self._packing.pack(head.shares[drone])
                long = max(long, min(self._packing.memory_beside(demand, left), drone.free_memory))
        long = min(long, short)
        if job.pieces > 1:  # a little too much, so that rounding hides no job
            return (short / demand.least + 1) * job.pieces, (long / demand.least + 1) * job.pieces
        return short, long
