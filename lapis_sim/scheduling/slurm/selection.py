"""Which of the nodes that have an offer does a job get? As select/cons_tres chooses."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import neg
from typing import Literal, NamedTuple

from lapis_sim.scheduling.slurm.masks import mask_of, nodes_in, runs_in

#: Runs of nodes, in the order in which the job took them
Choice = list[range]


class Layout(NamedTuple):
    """How a job may lie on nodes."""

    cpus: int
    #: The fewest and the most CPUs on a node, and those of one task
    least: int
    most: int
    step: int
    min_nodes: int
    max_nodes: int
    #: The nodes that it must have
    required: int = 0
    order: Literal["best fit", "contiguous", "least loaded", "from the end"] = "best fit"


def choose(
    layout: Layout, mask: int, offers: list[int], tiers: Sequence[int], sizes: Sequence[int]
) -> Choice | None:
    """:param tiers: the nodes of each weight, the lightest first
    :param sizes: all CPUs of each node
    """
    while mask.bit_count() >= layout.min_nodes and not layout.required & ~mask:
        chooser = _Chooser(layout, offers)
        if chooser.take_among(mask, tiers, sizes):
            return chooser.choice
        # Nodes with small offers may have used up the number that the job can have.
        others = nodes_in(mask & ~layout.required) if mask.bit_count() > layout.max_nodes else []
        if not others or layout.order == "contiguous":
            return None
        smallest = min(map(offers.__getitem__, others))
        spare = mask.bit_count() - layout.min_nodes
        mask ^= mask_of([node for node in others if offers[node] == smallest][:spare])
    return None


def nodes_of(choice: Choice) -> int:
    return sum([(1 << run.stop) - (1 << run.start) for run in choice])


def parts_of(layout: Layout, choice: Choice, offers: Sequence[int]) -> dict[int, int]:
    """The CPUs of the job's tasks on each node. Those that were taken first give all they can."""
    parts = dict.fromkeys([node for run in choice for node in run], layout.least)
    extra = layout.cpus - layout.least * len(parts)
    for node in parts if extra > 0 else ():
        parts[node] += (
            more := min(offers[node] - offers[node] % layout.step - layout.least, extra)
        )
        extra -= more
    return parts


class _Chooser:
    """Each `take` returns whether the job has enough."""

    __slots__ = ("_count", "_layout", "_left", "_offers", "choice")

    def __init__(self, layout: Layout, offers: list[int]) -> None:
        self._layout, self._offers, self._left, self._count = layout, offers, layout.cpus, 0
        self.choice: Choice = []

    def take_among(self, mask: int, tiers: Sequence[int], sizes: Sequence[int]) -> bool:
        required, order, offers = self._layout.required, self._layout.order, self._offers
        if required and self._take_each(nodes_in(required)):
            return True
        mask &= ~required
        for nodes in [mask] if order == "contiguous" else filter(None, map(mask.__and__, tiers)):
            if order == "least loaded":
                by_load = sorted(nodes_in(nodes), key=lambda node: -offers[node] / sizes[node])
                has_enough = self._take_each(by_load)
            elif order == "from the end":
                has_enough = self._take_each(nodes_in(nodes)[::-1])
            else:
                has_enough = self._take_runs(nodes)
            if has_enough:
                return True
        return False

    def _take_runs(self, mask: int) -> bool:
        """The smallest run of neighbours that will do; until there is one, the largest."""
        layout, offers = self._layout, self._offers
        if layout.max_nodes == 1 and (lone := nodes_in(mask & ~(mask << 1 | mask >> 1))):
            node = min(lone, key=offers.__getitem__)
            if offers[node] < 2 * layout.least:  # less than any longer run
                return self._take_run(node, node + 1, offers[node])
        firsts, ends = runs_in(mask)
        sizes = list(map(sum, map(offers.__getitem__, map(slice, firsts, ends))))
        if layout.max_nodes == 1:  # any run will do
            place = sizes.index(min(sizes))
            firsts, ends, sizes = [firsts[place]], [ends[place]], [sizes[place]]
        # Of equal runs, the first is the last in the list.
        runs = sorted(zip(sizes, map(neg, firsts), ends, strict=True))
        while runs:
            left, missing = self._left, layout.min_nodes - self._count
            place = len(runs) - 1
            if runs[-1][0] >= left and (best := _smallest_sufficient(runs, left, missing)) >= 0:
                place = best
            elif layout.order == "contiguous":
                return False
            cpus, first, end = runs.pop(place)
            first = -first
            if missing <= 1 <= end - first - 1:
                own = offers[first:end]
                if enough := [cpus for cpus in own if cpus >= left]:
                    first += own.index(cpus := min(enough))
                    end = first + 1
            if self._take_run(first, end, cpus):
                return True
        return False

    def _take_run(self, first: int, end: int, cpus: int) -> bool:
        layout = self._layout
        if layout.least == layout.most:
            end = min(end, first + layout.min_nodes - self._count)
            cpus = (end - first) * layout.least
        elif layout.step > 1 or cpus >= self._left or self._count + end - first >= layout.max_nodes:
            return self._take_each(range(first, end))
        self.choice.append(range(first, end))
        self._left, self._count = self._left - cpus, self._count + end - first
        return self._left <= 0 and self._count >= layout.min_nodes

    def _take_each(self, nodes: Sequence[int]) -> bool:
        layout, offers = self._layout, self._offers
        for node in nodes:
            usable = min(offers[node] - offers[node] % layout.step, layout.most)
            if self._count < layout.max_nodes - 1 or usable >= self._left:
                self.choice.append(range(node, node + 1))
                self._left, self._count = self._left - usable, self._count + 1
                if self._left <= 0 and self._count >= layout.min_nodes:
                    return True
        return False


def _smallest_sufficient(runs: list[tuple[int, int, int]], cpus: int, nodes: int) -> int:
    """Its place, or -1."""
    best = -1
    for place in range(bisect_left(runs, (cpus,)), len(runs)):
        size, negative_first, end = runs[place]
        if best >= 0 and size > runs[best][0]:
            break
        if end + negative_first >= nodes:
            best = place
    return best
