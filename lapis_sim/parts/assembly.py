"""The parts of one scheduler, and what they say together about a job on a drone."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from math import inf
from typing import Any

from lapis_sim.engine.events import repeat
from lapis_sim.model.job import STARTING, Job
from lapis_sim.parts import limits
from lapis_sim.parts.closures.advance import AdvanceReservations
from lapis_sim.parts.closures.timetable import Closure, Holding, Timetable
from lapis_sim.parts.gates.gates import Gates
from lapis_sim.parts.heterogeneous import HeterogeneousJobs
from lapis_sim.parts.ledger import FairShare
from lapis_sim.parts.limits import Allowance, Limits
from lapis_sim.parts.placement.pieces import Placement, divide, placed
from lapis_sim.parts.placement.placer import Placer, lack
from lapis_sim.parts.placement.wishes import features_of, partitions_of
from lapis_sim.parts.settings import PartSettings
from lapis_sim.parts.zones import Conditions, Zone
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.support.errors import PolicyError
from lapis_sim.support.memo import Bounded, Memo

END_OF_LIFE = "the end of the drone's life"


class Parts:
    """A scheduler's `parts`. A policy may set `limits` in its `__init__`, and ask for the rest."""

    gates: Gates
    placer: Placer
    heterogeneous: HeterogeneousJobs
    _context: Context

    def __init__(self) -> None:
        self.limits = Limits()
        #: The names of the parts that the run uses, as the manual's table has them
        self.in_use: set[str] = set()
        #: Whether jobs have `conditions`
        self.is_conditional = False
        self.has_closures = False
        self._wants_fair_share = False
        self._fair_share: FairShare | None = None
        self._conditions: Memo[tuple[Any, ...], Conditions] = Memo(lambda key: Conditions(*key[:5]))
        self._zones: Bounded[Hashable, Zone] = Bounded()

    def keep_usage(self) -> None:
        """Have the run keep `fair_share`. Call this in a policy's `__init__`."""
        self._wants_fair_share = True

    @property
    def fair_share(self) -> FairShare:
        """What each owner has had: `cores(owner)`, `usage(owner)` and `factor(owner)`."""
        if self._fair_share is None:
            raise PolicyError("parts.fair_share needs a call of parts.keep_usage() in __init__")
        return self._fair_share

    def assemble(
        self,
        context: Context,
        settings: PartSettings,
        gates: Gates,
        plans_for_lifetimes: bool,
        wake: Callable[[], None],
    ) -> None:
        """Once the pools are known. `wake` is called whenever a reservation begins or ends."""
        self._context, self.gates = context, gates
        self._lifetimes = plans_for_lifetimes and settings.placement.lifetimes
        drones = context.offer.drones
        self.limits.add_settings(settings.limits)
        self.heterogeneous = HeterogeneousJobs(context.trace)
        if self.heterogeneous.rows:
            context.recorder.listeners.append(self.heterogeneous)
        self.placer = Placer(context, settings.placement, self.zone, self.heterogeneous.rows)
        self._reservations = AdvanceReservations(
            settings.reservations, [drone for drone in drones if not drone.is_sample]
        )
        #: Those of storage and links, which a grid applies
        self.reservations_of_data = self._reservations.of_data
        for each in self._reservations.all.values():
            repeat(context.clock, each.start, each.every, partial(self._begin, each.duration, wake))
        if self._wants_fair_share:
            shares = settings.fair_share
            self._fair_share = FairShare(context, shares.halflife, shares.shares)
            context.recorder.listeners.append(self._fair_share)
        announced = any(drone.downtimes for drone in drones)
        mortal = self._lifetimes and any(drone.lifespan < inf for drone in drones)
        self.has_closures = bool(settings.reservations) or announced or mortal
        self._slowest = min(drone.speed for drone in drones) if drones else 1.0
        downtimes = {each for drone in drones for each in drone.downtimes}
        self._longest_closure = sum(each.duration for each in (*downtimes, *settings.reservations))
        #: When a reservation last began, which may have been a job's last chance
        self._closed_at = 0.0
        used = {"limits": bool(self.limits), "reservations": bool(settings.reservations)}
        used |= {"downtimes": announced, "lifetimes": mortal}
        self.in_use = {name for name, is_used in used.items() if is_used}
        self.review_trace()
        context.recorder.warnings += self.idle_settings(settings)

    def review_trace(self, row: int | None = None) -> bool:
        """Settle what the trace, or a new row of it, calls for. Returns whether that changed."""
        changed = self.placer.review(row)
        self.in_use |= self.placer.in_use
        self.is_conditional = bool(self.in_use)
        return changed

    def idle_settings(self, settings: PartSettings) -> Iterator[str]:
        """Warnings of the settings that can have no effect."""
        trace = self._context.trace
        yield from self.limits.idle_caps(trace)
        if self._fair_share is None and settings.fair_share.differing():
            yield "[fair_share] has no effect: it is for a score that has f or u"
        guests = {user for each in settings.reservations for user in each.users}
        for key, names in (
            ("fair_share.shares", settings.fair_share.shares),
            ("reservations", guests),
        ):
            if names and (unknown := set(names).difference(trace.owners)):
                yield f"{key}: no job is of {', '.join(sorted(unknown))}"

    def applied_facts(self) -> list[str]:
        """What records say that these parts model, by the names of the assumptions about it."""
        trace = self._context.trace
        reservations = {each.name for each in self._reservations.all.values()} | {""}
        facts = {
            "partition": "partitions" in self.in_use,
            "constraints": "features" in self.in_use,
            "concurrency_limits": bool(self.limits.concurrency),
            "reservation": reservations.issuperset(trace.labels.get("reservation", ())),
        }
        return [name for name, applied in facts.items() if applied]

    def _begin(self, duration: float, wake: Callable[[], None]) -> None:
        clock = self._context.clock
        self._closed_at = clock.time
        self._context.expect_room(clock.time + duration)
        repeat(clock, clock.time + duration, None, wake)
        wake()

    def impose(self, job: Job) -> None:
        """Give the job its `conditions`."""
        wish, section = self.placer.wish_of(job)
        self.placer.count_nodes(job, partial(self._can_host, wish))
        needs = self.limits.needs(job) if self.limits else ()
        access = self._reservations.access(job) if self._reservations.all else frozenset()
        asked, split = (needs, wish, access, section), (job.nodes, job.per_node)
        job.conditions = self._conditions[*asked, False, *split]
        if self.has_closures:
            self._context.be_patient(job.limit / self._slowest + self._longest_closure)
            whole = partial(self._lasting_cores, job.estimate, None)
            if not self.placer.can_ever_run(job, whole, None, job.estimate):
                job.conditions = self._conditions[*asked, True, *split]

    def _can_host(self, wish: Any, drone: Drone) -> bool:
        return self.zone(drone).meets[wish]

    def zone(self, drone: Drone) -> Zone:
        zone: Zone | None = drone.zone
        if zone is None:
            zone = drone.zone = self._find_zone(drone)
        return zone

    def _find_zone(self, drone: Drone) -> Zone:
        closures = [Closure(d.start, d.duration, d.every, "a downtime") for d in drone.downtimes]
        closures += self._reservations.closures.get(drone.machine, ())
        lifespan = drone.lifespan if self._lifetimes else inf
        boot = drone.replacement[1] if drone.replacement else 0.0
        if lifespan < inf and drone.takes_jobs:
            end = self._context.recorder.drones[drone].up + lifespan
            closures.append(Closure(end, boot if drone.replacement else inf, None, END_OF_LIFE))
        is_timed = closures or lifespan < inf
        timetable = Timetable(closures, drone.cores, lifespan, boot) if is_timed else None
        traits = partitions_of(drone), features_of(drone), drone.speed
        # What a partial reservation leaves depends on the drone's own jobs.
        own = drone if timetable and timetable.is_partial else None
        key = (traits, own, *((*closures, drone.cores, lifespan, boot) if is_timed else ()))
        return self._zones.get(key) or self._zones.remember(key, Zone(*traits, timetable))

    def refusal(self, job: Job) -> str | None:
        """Why the job could not run even on idle pools, or None if it could."""
        for allowance, amount in job.conditions.needs:
            if allowance.rejects and amount > allowance.limit:
                return f"it alone is over {allowance.name}"
        timed = bool(self._reservations.all)
        cores = partial(self._lasting_cores, job.limit, self._context.clock.time)
        can = self.placer.can_ever_run(job, cores, self._closed_at, job.limit * timed)
        return None if can else lack(job, timed)

    def _lasting_cores(self, seconds: float, now: float | None, job: Job, drone: Drone) -> float:
        zone = self.zone(drone)
        if not zone.meets[job.conditions.wish]:
            return 0
        return (
            zone.timetable.lasting_cores(job, seconds / zone.speed, now) if zone.timetable else inf
        )

    def lives_long_enough(self, job: Job, drone: Drone) -> bool:
        """For a drone that is up, or that could be booted."""
        if not self._lifetimes or job.conditions.takes_chance or drone.replacement:
            return True
        now = self._context.clock.time
        up = self._context.recorder.drones[drone].up if drone.takes_jobs else now
        return now + job.estimate / drone.speed <= up + drone.lifespan

    def return_of(self, drone: Drone) -> float:
        """When the like of a drone that has just left will be there, if that is known."""
        timetable = self.zone(drone).timetable if self.has_closures else None
        now = self._context.clock.time
        if timetable is None or drone.replacement is None:
            return inf
        notice, boot = drone.replacement
        known = (closure for closure in timetable.closures if not closure.is_reservation)
        ends = [
            end + boot * (closure.name != END_OF_LIFE)
            for closure in known
            for _, end in closure.windows(now - 1e-3, now + notice + 1e-3)
        ]
        return max(ends, default=inf)

    def blocking(self, job: Job) -> Allowance | None:
        """The limit that keeps the job from starting now."""
        return None if job.conditions is None else limits.blocking(job.conditions.needs)

    def spare(self, job: Job, drone: Drone, speed: float = 0, binding_only: bool = False) -> float:
        """The cores of the drone that the job may have from now on, free or not.

        :param speed: that of the job's slowest drone, if it is not this one
        :param binding_only: leave out what a policy need not plan around
        """
        now, holdings = self._context.clock.time, partial(self._holdings, drone)
        return self.zone(drone).spare(job, now, speed, holdings, binding_only)

    def _holdings(self, drone: Drone) -> Iterable[Holding]:
        now = self._context.clock.time
        for job, share in drone.jobs.items():
            start = now if job.state is STARTING else job.start_time
            end = start + job.estimate / job.speed
            yield start, end if end > now else 2 * now - start, share.cores, job

    def spread(self, job: Job, drones: Iterable[Drone]) -> Placement | None:
        """Several drones that together hold the job now, filled in this order."""
        piece = job.piece

        def room(drone: Drone, speed: float) -> int:
            free = drone.count_of(piece) if drone.free_cores else 0
            spare = self.spare(job, drone, speed) if free and job.conditions else inf
            return free if spare == inf else min(free, int(spare) // piece.cores)

        speeds = [0.0]
        if self.has_closures:
            # Without its slowest drones, a job ends sooner, and so may end in time.
            drones = list(drones)
            speeds = sorted({drone.speed for drone in drones})
        found = (divide(job, ((drone, room(drone, speed)) for drone in drones)) for speed in speeds)
        return placed(next(filter(None, found), None))

    def closure_in_the_way(self, job: Job, drone: Drone, speed: float) -> Closure | None:
        zone, now = self.zone(drone), self._context.clock.time
        end = now + job.estimate / speed
        return next(zone.timetable.binding(job, now, end), None) if zone.timetable else None
