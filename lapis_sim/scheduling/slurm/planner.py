"""When and where could a waiting job start, given the running jobs and earlier plans?"""

from bisect import bisect_right
from collections.abc import Iterator
from math import ceil, floor, inf
from typing import NamedTuple

from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.allocator import Allocator
from lapis_sim.scheduling.slurm.closures import Closures
from lapis_sim.scheduling.slurm.demands import Demand
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.plans import Plans
from lapis_sim.scheduling.slurm.readiness import Readiness
from lapis_sim.scheduling.slurm.site import Site

#: The seconds of the first batch of ends
_BATCH = 30.0


class Slot(NamedTuple):
    start: float
    mask: int


class Planner:
    def __init__(
        self, site: Site, context: Context, nodes: Nodes, closures: Closures, allocator: Allocator
    ) -> None:
        self._settings, self._kill_wait = site.passes, site.kill_wait
        self._clock, self._epoch = context.clock, context.trace.epoch
        self._nodes, self._closures, self._allocator = nodes, closures, allocator
        self._idleness = Readiness(nodes, nodes.area(lambda _: True), nodes.last_end)

    def earliest(self, entry: Entry, plans: Plans, time: float) -> Slot | None:
        """From this time on; None if that lies beyond bf_window."""
        allocator, demand, duration = self._allocator, entry.demand, entry.duration
        horizon = self._clock.time + self._settings.bf_window
        usable = demand.area.mask & self._nodes.up & ~allocator.of_others(entry)
        while time <= horizon:
            later, mask = plans.release(usable, time), usable & ~plans.taken(time, time + duration)
            if self._closures.exist:
                later = min(later, self._next_slot(self._closures.reopening(usable, time)))
                mask &= allocator.unreserved(entry, time)
            slot = self._after_ends(entry, mask, later) if mask else None
            if slot is None:
                time = later
            elif slot.start > horizon:
                break
            elif slot.start > time and plans.meet(slot.mask, *self._rounded(slot.start, duration)):
                time = slot.start
            else:
                return Slot(max(slot.start, time), slot.mask)
        return None

    def book(self, entry: Entry, plans: Plans, slot: Slot) -> None:
        plans.add(slot.mask, *self._rounded(slot.start, entry.duration))

    def _next_slot(self, time: float) -> float:
        step = self._settings.bf_resolution
        return time + -(time + self._epoch) % step if time < inf else inf

    def _rounded(self, start: float, duration: float) -> tuple[float, float]:
        step, epoch = self._settings.bf_resolution, self._epoch
        first = floor((start + epoch) / step)
        last = (ceil if self._settings.rounds_plans_up else floor)(
            (start + duration + epoch) / step
        )
        return first * step - epoch, max(last, first + 1) * step - epoch

    def _after_ends(self, entry: Entry, mask: int, deadline: float) -> Slot | None:
        """Running jobs are taken off these nodes in batches of growing length, until it fits."""
        demand, now = entry.demand, self._clock.time
        ready = demand.offers.ready.soonest(mask, demand.fewest)
        if ready > deadline or ready == inf:
            return None
        if ready == -inf and (chosen := self._chosen(demand, mask, None)):
            return Slot(now, chosen)
        for last in self._batches(mask, ready):
            if (start := self._nodes.ends[last]) <= now:
                start = max(start + entry.partition.over_time_limit + self._kill_wait, now + 1)
            if start > deadline:
                break
            if chosen := self._chosen(demand, mask, last):
                return Slot(start, chosen)
        return None

    def _batches(self, mask: int, ready: float) -> Iterator[int]:
        """The last place in `Nodes.ends` of each batch, from the first that reaches a time.

        Slurm looks whether a batch is over only after a job on these nodes, and at the next job on
        any node. If that one is still within it, the batch takes one more, however late it ends.
        """
        nodes, ends, linear = self._nodes, self._nodes.ends, self._settings.bf_window_linear
        if (place := nodes.next_on(mask, 0)) is None:
            return
        anchor, width = ends[place] + _BATCH - (ends[place] + self._epoch) % _BATCH, _BATCH
        while anchor + width + (linear or width) < ready:
            width += linear or width
        while place < len(ends):
            last = nodes.next_on(mask, max(bisect_right(ends, anchor + width) - 1, place))
            if last is None:
                last = nodes.last_on(mask) or 0
            if last < place:
                return
            if ends[last] >= ready:
                yield last
            place, width = last + 1, width + (linear or width)
            while place < len(ends) and ends[place] > anchor + width:
                width += linear or width

    def _chosen(self, demand: Demand, mask: int, last: int | None) -> int:
        """The nodes that it gets once the running jobs are gone, up to that place in their order."""
        nodes = self._nodes
        time, staying = (-inf, []) if last is None else (nodes.ends[last], nodes.tied_after(last))
        mask &= demand.offers.ready.by(time)
        shared = mask & ~self._idleness.by(time)
        for run in staying:
            shared |= mask & run.mask
        but = demand.offers.after(time, staying, shared) if shared else ()
        if self._settings.bf_busy_nodes and last is not None:
            return demand.chosen(mask, but, nodes.busy())
        return demand.if_idle(mask, but)
