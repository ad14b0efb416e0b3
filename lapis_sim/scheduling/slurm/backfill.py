"""The backfill pass: a job starts out of turn if it touches no node that is planned for another."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from math import inf

from lapis_sim.engine.clock import Clock
from lapis_sim.parts.limits import Allowance
from lapis_sim.scheduling.slurm.allocator import Allocator, Outcome, Shares
from lapis_sim.scheduling.slurm.demands import Demand
from lapis_sim.scheduling.slurm.main_pass import may_reserve
from lapis_sim.scheduling.slurm.nodes import Area
from lapis_sim.scheduling.slurm.pending import Bunch, Entry, Pending
from lapis_sim.scheduling.slurm.planner import Planner, Slot
from lapis_sim.scheduling.slurm.plans import Plans
from lapis_sim.scheduling.slurm.site import Partition, Passes


class _Lane:
    """Partitions that share nodes. Plans are made only when a job behind them has room to start."""

    __slots__ = ("plans", "unplanned")

    def __init__(self) -> None:
        self.plans = Plans()
        #: In order, an iterator for each entry, whose every step plans one of its jobs
        self.unplanned: deque[Iterator[Slot]] = deque()

    def plan_on(self) -> Iterator[Slot]:
        while self.unplanned:
            # Not `yield from`, which would close the entry's iterator along with this one.
            while slot := next(self.unplanned[0], None):
                yield slot
            self.unplanned.popleft()


def lanes_of(areas: Iterable[Area], is_one: bool) -> dict[Area, _Lane]:
    groups: list[tuple[int, list[Area]]] = []
    for area in areas:
        mask, members = area.mask, [area]
        for group in [each for each in groups if is_one or each[0] & area.mask]:
            groups.remove(group)
            mask, members = mask | group[0], members + group[1]
        groups.append((mask, members))
    return {area: lane for _, members in groups for lane in [_Lane()] for area in members}


class BackfillPass:
    """One pass.

    :param areas: the nodes of every partition that has waiting jobs
    """

    def __init__(
        self,
        settings: Passes,
        clock: Clock,
        allocator: Allocator,
        planner: Planner,
        pending: Pending,
        areas: Iterable[Area],
    ) -> None:
        self._settings, self._now, self._pending = settings, clock.time, pending
        self._allocator, self._planner = allocator, planner
        self._lanes = lanes_of(areas, settings.bf_one_resv_per_job)
        self._tests = settings.bf_max_job_test or inf
        self._starts = settings.bf_max_job_start or inf
        self._tested: Counter[Hashable] = Counter()
        self._has_quotas = any(most for most, _ in self._quotas(None))
        self._reserved: Counter[Partition] = Counter()
        self._planned: set[Bunch] = set()
        #: Those without room. Only preemption can make more within a pass.
        self._hopeless: set[Demand] = set()

    def run(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.bunch.parts:
                self._consider_parts(entry)
            else:
                while entry.bunch.jobs and self._starts and self._consider(entry):
                    self._starts -= 1
            if self._tests <= 0 or self._starts <= 0:
                break
        for lane in self._lanes.values():
            lane.unplanned.clear()  # they refer to this pass, which would else be left as garbage

    @property
    def plans(self) -> set[Plans]:
        return {lane.plans for lane in self._lanes.values()}

    def _quotas(self, entry: Entry | None) -> list[tuple[int, Hashable]]:
        settings = self._settings
        user, partition = entry and entry.branch.association.user, entry and entry.partition
        return [
            (settings.bf_max_job_user, user),
            (settings.bf_max_job_part, partition),
            (settings.bf_max_job_user_part, (user, partition)),
            (settings.bf_max_job_assoc, entry and entry.branch),
        ]

    def _testable(self, entry: Entry) -> float:
        """How many more of its jobs this pass tries."""
        allocator = self._allocator
        if not entry.partition.starts_jobs or allocator.job_limit(entry):
            return 0
        if entry.bunch.reservation and allocator.awaits_reservation(entry):
            return 0
        if entry.licences and allocator.lacking_licence(entry):
            return 0
        if not self._has_quotas:
            return self._tests
        return min(self._tests, *(n - self._tested[key] for n, key in self._quotas(entry) if n))

    def _count(self, entry: Entry, jobs: int) -> None:
        self._tests -= jobs
        for _, key in self._quotas(entry) if self._has_quotas else ():
            self._tested[key] += jobs

    def _consider(self, entry: Entry) -> bool:
        """Start the entry's first job, or else leave all its jobs to be planned."""
        if (testable := self._testable(entry)) <= 0:
            return False
        bunch, settings, lane = entry.bunch, self._settings, self._lanes[entry.whole]
        outcome: Outcome | Allowance | None = self._allocator.tres_limit(entry)
        if outcome is None:
            mask = self._unplanned_nodes(entry, lane)
            outcome = self._allocator.try_to_start(entry, mask) if mask else Outcome.BUSY
        if outcome is Outcome.STARTED:
            self._count(entry, 1)
            if entry.demand.offers.gives_way:
                self._hopeless.clear()
            return True
        reserves = outcome is Outcome.BUSY or settings.assoc_limit_stop
        reserves = reserves and may_reserve(entry, settings, self._now)
        reserves = reserves and "noreserve" not in entry.qos.flags
        jobs = int(min(len(bunch.jobs), testable))
        if bunch.is_array:
            jobs = min(jobs, max(settings.bf_max_job_array_resv, 1) if reserves else 1)
        self._count(entry, jobs)
        if reserves:
            lane.unplanned.append(self._plan(entry, lane, jobs))
        return False

    def _unplanned_nodes(self, entry: Entry, lane: _Lane) -> int:
        """Those that it may have from now on; none, as soon as they cannot hold it."""
        demand, now = entry.demand, self._now
        if demand in self._hopeless or not demand.has_hope(-1):
            self._hopeless.add(demand)
            return 0
        end = now + entry.duration
        mask = self._allocator.unreserved(entry, now) & ~lane.plans.taken(now, end)
        while demand.has_hope(mask):
            room = mask if demand.offers.gives_way else mask & demand.room()
            for slot in lane.plan_on():
                if slot.begin <= end:
                    mask &= ~slot.mask
                    if slot.mask & room:
                        break
            else:
                return mask
        return 0

    def _plan(self, entry: Entry, lane: _Lane, jobs: int) -> Iterator[Slot]:
        if most := self._settings.bf_job_part_count_reserve:
            jobs = min(jobs, most - self._reserved[entry.partition])
        if entry.bunch not in self._planned:
            for slot in islice(self._planner.plan(entry, lane.plans, self._now), max(jobs, 0)):
                if self._settings.bf_one_resv_per_job:
                    self._planned.add(entry.bunch)
                if most:
                    self._reserved[entry.partition] += 1
                yield slot

    # Heterogeneous jobs

    def _consider_parts(self, entry: Entry) -> None:
        """All parts are taken at the first of them. They start together, or are planned so."""
        if entry.bunch in self._planned or not (parts := self._pending.all_parts(entry.bunch)):
            return
        self._planned.update(part.bunch for part in parts)
        if any(self._testable(part) <= 0 or self._allocator.tres_limit(part) for part in parts):
            return
        for part in parts:
            self._count(part, 1)
            deque(self._lanes[part.whole].plan_on(), 0)
        if placements := self._room_for_all(parts):
            for part, shares in zip(parts, placements, strict=True):
                self._allocator.start(part, shares)
            self._starts -= 1
        elif may_reserve(entry, self._settings, self._now):
            self._plan_together(parts)

    def _room_for_all(self, parts: list[Entry]) -> list[Shares]:
        found: list[Shares] = []
        for part in parts:
            mask = self._unplanned_nodes(part, self._lanes[part.whole])
            if not (
                shares := self._allocator.shares(part, mask & ~self._allocator.of_others(part))
            ):
                break
            found.append(shares)
            for drone, share in shares.items():
                drone.set_aside(share, True)
        self._hopeless.clear()
        for drone, share in (each for shares in found for each in shares.items()):
            drone.set_aside(share, False)
        is_whole = len(found) == len(parts) and self._allocator.admits_all(parts)
        return found if is_whole else []

    def _plan_together(self, parts: list[Entry]) -> None:
        start = self._now
        while True:
            trials = {
                self._lanes[part.whole]: self._lanes[part.whole].plans.copy() for part in parts
            }
            slots: list[Slot] = []
            for part in parts:
                plans = trials[self._lanes[part.whole]]
                if not (slot := next(self._planner.plan(part, plans, start), None)):
                    return
                slots.append(slot)
            if (last := max(slot.start for slot in slots)) == start:
                break
            start = last
        for lane, plans in trials.items():
            lane.plans = plans
