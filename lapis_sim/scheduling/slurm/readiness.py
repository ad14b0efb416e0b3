"""Nodes in the order in which running jobs leave them fit for something."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from math import inf
from operator import or_

from lapis_sim.scheduling.slurm.nodes import Area, Nodes


class Readiness:
    """It follows the nodes' changes only when it is asked.

    :param ready_time: of a node; minus infinity if it needs no job to end
    """

    __slots__ = ("_area", "_nodes", "_order", "_ready", "_ready_time", "_seen", "_times", "_until")

    def __init__(self, nodes: Nodes, area: Area, ready_time: Callable[[int], float]) -> None:
        self._nodes, self._area, self._ready_time, self._seen = nodes, area, ready_time, -1
        self._ready: dict[int, float] = {}
        self._order: list[int] = []
        #: For each place in that order, its node's time, and all nodes up to it
        self._times: list[float] = []
        self._until: list[int] = []

    def soonest(self, mask: int, count: int) -> float:
        """From when so many of these nodes are ready."""
        if self._seen != self._nodes.version:
            self._follow()
        until = self._until
        place = bisect_left(until, count, count - 1, key=lambda nodes: (nodes & mask).bit_count())
        return self._times[place] if place < len(until) else inf

    def by(self, time: float) -> int:
        if self._seen != self._nodes.version:
            self._follow()
        place = bisect_right(self._times, time)
        return self._until[place - 1] if place else 0

    def _follow(self) -> None:
        area, ready, has_changed = self._area.nodes, self._ready, False
        changed, self._seen = self._nodes.changes_since(self._seen)
        for node in area if changed is None else changed & area:
            if (time := self._ready_time(node)) != (before := ready.get(node)):
                ready[node], has_changed = time, True
                if before is None:
                    self._order.append(node)
        if has_changed:
            self._order.sort(key=ready.__getitem__)
            self._times = list(map(ready.__getitem__, self._order))
            self._until = list(accumulate(map(self._nodes.bits.__getitem__, self._order), or_))
