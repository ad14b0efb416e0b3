"""Which of the nodes that have an offer does a job get? As select/cons_tres chooses."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from lapis_sim.scheduling.slurm.masks import mask_of, nodes_in, runs_in

#: For each node, the CPUs that the job's tasks have there
Choice = dict[int, int]


class Layout(NamedTuple):
    """How a job may lie on nodes."""

    cpus: int
    #: The fewest CPUs on a node
    least: int
    min_nodes: int
    max_nodes: int
    #: The nodes that it must have
    required: int = 0
    order: Literal["best fit", "contiguous", "least loaded", "from the end"] = "best fit"


def choose(
    layout: Layout, mask: int, offers: Sequence[int], tiers: Sequence[int], sizes: Sequence[int]
) -> Choice | None:
    """:param tiers: the nodes of each weight, the lightest first
    :param sizes: all CPUs of each node
    """
    while mask.bit_count() >= layout.min_nodes and not layout.required & ~mask:
        if choice := _Chooser(layout, offers).choose(mask, tiers, sizes):
            return choice
        # Nodes with small offers may have used up the number that the job can have.
        others = nodes_in(mask & ~layout.required)
        if mask.bit_count() <= layout.max_nodes or not others or layout.order == "contiguous":
            return None
        smallest = min(map(offers.__getitem__, others))
        spare = mask.bit_count() - layout.min_nodes
        mask ^= mask_of([node for node in others if offers[node] == smallest][:spare])
    return None


class _Chooser:
    __slots__ = ("_choice", "_layout", "_left", "_offers")

    def __init__(self, layout: Layout, offers: Sequence[int]) -> None:
        self._layout, self._offers, self._left = layout, offers, layout.cpus
        self._choice: Choice = {}

    def choose(self, mask: int, tiers: Sequence[int], sizes: Sequence[int]) -> Choice | None:
        layout, choice, offers = self._layout, self._choice, self._offers
        for node in self._in_order(mask, tiers, sizes):
            if len(choice) == layout.max_nodes - 1 and offers[node] < self._left:
                continue
            others = max(layout.min_nodes - len(choice) - 1, 0) * layout.least
            cpus = choice[node] = max(min(offers[node], self._left - others), layout.least)
            self._left -= cpus
            if self._left <= 0 and len(choice) >= layout.min_nodes:
                return choice
        return None

    def _in_order(self, mask: int, tiers: Sequence[int], sizes: Sequence[int]) -> Iterator[int]:
        required, order, offers = self._layout.required, self._layout.order, self._offers
        if required:
            yield from nodes_in(required)
            mask &= ~required
        for nodes in [mask] if order == "contiguous" else filter(None, map(mask.__and__, tiers)):
            if order == "least loaded":
                yield from sorted(nodes_in(nodes), key=lambda node: -offers[node] / sizes[node])
            elif order == "from the end":
                yield from reversed(nodes_in(nodes))
            else:
                yield from self._by_runs(nodes)

    def _by_runs(self, mask: int) -> Iterator[int]:
        """The smallest run of neighbours that will do; until there is one, the largest."""
        offers = self._offers
        runs = [(sum(offers[first:end]), -first, end) for first, end in runs_in(mask)]
        runs.sort()
        while runs:
            left, missing = self._left, self._layout.min_nodes - len(self._choice)
            sufficient = runs[-1][0] >= left and [
                (cpus, -first, end)
                for cpus, first, end in runs
                if cpus >= left and end + first >= missing
            ]
            if sufficient:
                cpus, first, end = min(sufficient)
                runs.remove((cpus, -first, end))
            elif self._layout.order == "contiguous":
                return
            else:
                _, first, end = runs.pop()
                first = -first
            own = offers[first:end]
            if missing <= 1 and (enough := [cpus for cpus in own if cpus >= left]):
                yield first + own.index(min(enough))
            else:
                yield from range(first, end)
