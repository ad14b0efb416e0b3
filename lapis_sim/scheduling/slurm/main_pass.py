"""The main pass: jobs start in order, and one that finds its nodes busy closes its partition."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import inf

from lapis_sim.parts.limits import Allowance
from lapis_sim.scheduling.slurm.allocator import Allocator, Outcome
from lapis_sim.scheduling.slurm.nodes import Area
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.site import Passes

PRIORITY, RESOURCES = "Priority", "Resources"
NOT_AVAILABLE, RESERVATION, PARTITION_DOWN = "ReqNodeNotAvail", "Reservation", "PartitionDown"


def may_reserve(entry: Entry, settings: Passes, now: float) -> bool:
    """Whether the job is old and important enough to keep others from nodes."""
    is_old = now - entry.bunch.since >= settings.bf_min_age_reserve
    return is_old and entry.priority >= settings.bf_min_prio_reserve


class MainPass:
    """One pass.

    :param attempt: starts the entry's first job on some of these nodes, if it can
    """

    __slots__ = ("_allocator", "_attempt", "_now", "_open", "_settings", "closers")

    def __init__(
        self,
        settings: Passes,
        allocator: Allocator,
        now: float,
        attempt: Callable[[Entry, int], Outcome | Allowance],
    ) -> None:
        self._settings, self._allocator, self._now, self._attempt = (
            settings,
            allocator,
            now,
            attempt,
        )
        self._open = -1
        #: For each partition or reservation that is closed, who closed it
        self.closers: dict[Area | str, Entry] = {}

    def run(self, entries: Sequence[Entry], is_full: bool) -> None:
        settings, closers = self._settings, self.closers
        depth = inf if is_full else settings.default_queue_depth + 1
        starts, most = settings.sched_max_job_start or inf, settings.partition_job_depth
        tried: Counter[Area] = Counter()
        for entry in entries:
            bunch = entry.bunch
            is_closed = (bunch.reservation or entry.whole) in closers
            while bunch.jobs and not (most and tried[entry.whole] >= most):
                has_started = not is_closed and self.consider(entry) is None
                count = 1 if has_started or bunch.is_array else len(bunch.jobs)
                if most:
                    count = min(count, most - tried[entry.whole])
                    tried[entry.whole] += count
                depth, starts = depth - count, starts - has_started
                if depth <= 0 or not starts:
                    return
                if not has_started:
                    break

    def consider(self, entry: Entry) -> str | None:
        """Try the entry's first job. Returns why it waits, if it does."""
        allocator, bunch, demand = self._allocator, entry.bunch, entry.demand
        if not entry.partition.starts_jobs:
            return PARTITION_DOWN
        if bunch.reservation and allocator.awaits_reservation(entry):
            return RESERVATION
        if limit := allocator.job_limit(entry):
            return self._at_limit(entry, limit.name)
        if (bunch.reservation or entry.whole) in self.closers:
            return PRIORITY
        # Only backfilling starts a heterogeneous job.
        if bunch.parts or (entry.whole.mask & self._open).bit_count() < demand.layout.min_nodes:
            self._close(entry)
            return RESOURCES
        if licence := allocator.lacking_licence(entry):
            return licence.name
        if limit := allocator.tres_limit(entry):
            return self._at_limit(entry, limit.name)
        mask = allocator.unreserved(entry, self._now) & self._open
        outcome = self._attempt(entry, mask)
        if outcome is Outcome.STARTED:
            return None
        if isinstance(outcome, Allowance):
            return self._at_limit(entry, outcome.name)
        required = demand.layout.required
        if required.bit_count() >= demand.layout.min_nodes:
            self._open &= ~required
        elif mask != demand.area.mask and not demand.if_idle(mask):
            return NOT_AVAILABLE
        elif may_reserve(entry, self._settings, self._now):
            self._close(entry)
        return RESOURCES

    def _at_limit(self, entry: Entry, name: str) -> str:
        if self._settings.assoc_limit_stop and may_reserve(entry, self._settings, self._now):
            self._close(entry)
        return name

    def _close(self, entry: Entry) -> None:
        self.closers.setdefault(entry.bunch.reservation or entry.whole, entry)
        if not entry.bunch.reservation:
            self._open &= ~entry.whole.mask
