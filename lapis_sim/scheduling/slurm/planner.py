"""When and where could a waiting job start, given the running jobs and earlier plans?"""

from math import ceil, floor, inf
from typing import NamedTuple

from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.allocator import Allocator
from lapis_sim.scheduling.slurm.closures import Closures
from lapis_sim.scheduling.slurm.demands import Demand
from lapis_sim.scheduling.slurm.masks import mask_of
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.plans import Plans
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

    def earliest(self, entry: Entry, plans: Plans, time: float) -> Slot | None:
        """From this time on; None if that lies beyond bf_window."""
        allocator, demand, duration = self._allocator, entry.demand, entry.duration
        horizon = self._clock.time + self._settings.bf_window
        usable = demand.area.mask & self._nodes.up & ~allocator.of_others(entry)
        while time <= horizon:
            later, mask = plans.release(usable, time), usable & ~plans.taken(time, time + duration)
            if self._closures.exist:
                later = min(later, self._closures.reopening(usable, time))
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

    def _rounded(self, start: float, duration: float) -> tuple[float, float]:
        step, epoch = self._settings.bf_resolution, self._epoch
        first = floor((start + epoch) / step)
        last = (ceil if self._settings.rounds_plans_up else floor)(
            (start + duration + epoch) / step
        )
        return first * step - epoch, max(last, first + 1) * step - epoch

    def _after_ends(self, entry: Entry, mask: int, deadline: float) -> Slot | None:
        """Running jobs are taken off these nodes in batches of growing length, until it fits."""
        demand, nodes, now = entry.demand, self._nodes, self._clock.time
        ready = demand.offers.soonest(mask, demand.fewest)
        if ready > deadline or ready == inf:
            return None
        if ready == -inf and (chosen := self._chosen(demand, mask, -inf)):
            return Slot(now, chosen)
        first = nodes.first_end(mask, -inf)
        anchor, width = first + _BATCH - (first + self._epoch) % _BATCH, _BATCH
        ready = max(ready, first)
        while ready < inf:
            while anchor + width < ready:
                width += self._settings.bf_window_linear or width
            start = last = nodes.last_end(mask, anchor + width)
            if last <= now:
                start = max(last + entry.partition.over_time_limit + self._kill_wait, now + 1)
            if start > deadline:
                break
            if chosen := self._chosen(demand, mask, last, self._settings.bf_busy_nodes):
                return Slot(start, chosen)
            ready = nodes.first_end(mask, last)
        return None

    def _chosen(self, demand: Demand, mask: int, time: float, busy_first: bool = False) -> int:
        having, offers = demand.offers.at(time, mask)
        return mask_of(demand.choose(having, offers, self._nodes.busy() if busy_first else 0) or ())
