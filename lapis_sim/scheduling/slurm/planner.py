"""When and where could a waiting job start, given the running jobs and earlier plans?"""

from bisect import bisect_right
from collections.abc import Iterator
from math import ceil, floor, inf
from typing import NamedTuple

from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.allocator import Allocator
from lapis_sim.scheduling.slurm.closures import Closures
from lapis_sim.scheduling.slurm.demands import Demand
from lapis_sim.scheduling.slurm.nodes import Ends, Holder, Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.plans import Plans
from lapis_sim.scheduling.slurm.readiness import Readiness
from lapis_sim.scheduling.slurm.site import Site

#: The seconds of the first batch of ends
_BATCH = 30.0
_NEVER = inf, 0


class Slot(NamedTuple):
    start: float
    mask: int
    #: The start, rounded down
    begin: float


class Planner:
    def __init__(
        self, site: Site, context: Context, nodes: Nodes, closures: Closures, allocator: Allocator
    ) -> None:
        self._settings, self._kill_wait = site.passes, site.kill_wait
        self._clock, self._epoch = context.clock, context.trace.epoch
        self._nodes, self._closures, self._allocator = nodes, closures, allocator
        self._idleness = Readiness(nodes, nodes.everywhere, nodes.last_end)
        #: What `_first_batch` gave, for as long as no node changes
        self._found: dict[tuple[Demand, int], tuple[float, int]] = {}
        self._version = -1

    def plan(self, entry: Entry, plans: Plans, time: float) -> Iterator[Slot]:
        """Plan one of its jobs after the other, from this time on, while they fit into bf_window.

        Each goes on from the first try of the one before that its plan could have changed.
        """
        allocator, demand, duration = self._allocator, entry.demand, entry.duration
        horizon = self._clock.time + self._settings.bf_window
        usable = demand.area.mask & self._nodes.up & ~allocator.of_others(entry)
        tries: list[tuple[float, float, int]] = []
        left = None
        while time <= horizon:
            mask = usable & ~plans.taken(time, time + duration) if left is None else left
            later, left = plans.release(usable, time), None
            if self._closures.exist:
                later = min(later, self._next_slot(self._closures.reopening(usable, time)))
                mask &= allocator.unreserved(entry, time)
            tries.append((time, later, mask))
            start, chosen = self._after_ends(entry, mask, later) if mask else _NEVER
            if start > later or not chosen:
                time = later
                continue
            if start > horizon:
                return
            begin, end = self._rounded(start if start > time else time, duration)
            if start > time and plans.meet(chosen, begin, end):
                time = start
                continue
            plans.add(chosen, begin, end)
            yield Slot(max(start, time), chosen, begin)
            place = 0
            for time, later, mask in tries:
                if (
                    later == begin
                    or time < end <= later
                    or (mask & chosen and time + duration >= begin)
                ):
                    break
                place += 1
            del tries[min(place, len(tries) - 1) :]
            left = mask & ~chosen if begin <= time + duration and end > time else mask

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

    def _after_ends(self, entry: Entry, mask: int, deadline: float) -> tuple[float, int]:
        """A start and the nodes; or no nodes, and a time past the deadline before which none is."""
        if self._version != self._nodes.version:
            self._version, self._found = self._nodes.version, {}
        key = entry.demand, mask
        found = self._found.get(key)
        if found is None or not (found[1] or found[0] > deadline):
            found = self._found[key] = self._first_batch(entry, mask, deadline)
        if -inf < found[0] <= (now := self._clock.time):
            overdue = found[0] + entry.partition.over_time_limit + self._kill_wait
            return max(overdue, now + 1), found[1]
        return found

    def _first_batch(self, entry: Entry, mask: int, deadline: float) -> tuple[float, int]:
        """Running jobs are taken off these nodes in batches of growing length, until it fits."""
        demand = entry.demand
        ready = demand.offers.ready.soonest(mask, demand.fewest)
        if ready > deadline or ready == inf:
            return ready, 0
        if ready == -inf and (chosen := self._chosen(demand, mask, ready, [])):
            return ready, chosen
        ends = self._nodes.ends_in(entry.whole)
        for last in self._batches(ends, mask, ready):
            if (end := ends.times[last]) > deadline:
                return end, 0
            staying = ends.holders[last + 1 : bisect_right(ends.times, end, last)]
            if chosen := self._chosen(demand, mask, end, staying):
                return end, chosen
        return _NEVER

    def _batches(self, ends: Ends, mask: int, ready: float) -> Iterator[int]:
        """The place of each batch's last job, from the first batch that reaches a time.

        Slurm looks whether a batch is over only after a job on these nodes, and at the next job on
        any node. If that one is still within it, the batch takes one more, however late it ends.
        """
        times, linear, everywhere = ends.times, self._settings.bf_window_linear, self._nodes.ends
        if (place := ends.first_on(mask)) == len(times):
            return
        anchor, width = times[place] + _BATCH - (times[place] + self._epoch) % _BATCH, _BATCH
        while anchor + width + (linear or width) < ready:
            width += linear or width
        while place < len(times):
            within = bisect_right(times, anchor + width)
            closing = bisect_right(everywhere.times, anchor + width) - 1
            if within > place and everywhere.masks[closing] & mask:
                last = within - 1
            elif (last := ends.next_on(mask, max(within, place))) == len(times):
                last = ends.last_on(mask, within - 1)
            if last < place:
                return
            if times[last] >= ready:
                yield last
            place, width = last + 1, width + (linear or width)
            following = everywhere.after(ends.holders[last])
            while anchor + width < following < inf:
                width += linear or width

    def _chosen(self, demand: Demand, mask: int, time: float, staying: list[Holder]) -> int:
        """The nodes that it gets once the jobs that are due by then are gone, but for some."""
        mask &= demand.offers.ready.by(time)
        shared = mask & ~self._idleness.by(time)
        for run in staying:
            shared |= mask & run.mask
        but = demand.offers.after(time, staying, shared) if shared else ()
        if self._settings.bf_busy_nodes and time > -inf:
            return demand.chosen(mask, but, self._nodes.busy())
        return demand.if_idle(mask, but)
