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

    __slots__ = ("_area", "_masks", "_nodes", "_ready", "_ready_time", "_seen", "_times", "_until")

    def __init__(self, nodes: Nodes, area: Area, ready_time: Callable[[int], float]) -> None:
        self._nodes, self._area, self._ready_time, self._seen = nodes, area, ready_time, -1
        self._ready: dict[int, float] = {}
        #: Those times in order; for each, the nodes that are ready from then, and all that are
        self._times: list[float] = []
        self._masks: list[int] = []
        self._until: list[int] = []

    def soonest(self, mask: int, count: int) -> float:
        """From when so many of these nodes are ready."""
        if self._seen != self._nodes.version:
            self._follow()
        until = self._until
        place = bisect_left(until, count, key=lambda nodes: (nodes & mask).bit_count())
        return self._times[place] if place < len(until) else inf

    def by(self, time: float) -> int:
        if self._seen != self._nodes.version:
            self._follow()
        place = bisect_right(self._times, time)
        return self._until[place - 1] if place else 0

    def _follow(self) -> None:
        area, ready, times, masks = self._area.nodes, self._ready, self._times, self._masks
        changed, self._seen = self._nodes.changes_since(self._seen)
        first, bits = len(times), self._nodes.bits
        for node in area if changed is None else changed & area:
            if (time := self._ready_time(node)) == (before := ready.get(node)):
                continue
            ready[node], place = time, bisect_left(times, time)
            if place == len(times) or times[place] != time:
                times.insert(place, time)
                masks.insert(place, 0)
            masks[place] |= bits[node]
            first = min(first, place)
            if before is not None:
                first = min(first, place := bisect_left(times, before))
                masks[place] ^= bits[node]
                if not masks[place]:
                    del times[place], masks[place]
        if first:
            self._until[first - 1 :] = accumulate(
                masks[first:], or_, initial=self._until[first - 1]
            )
        else:
            self._until = list(accumulate(masks, or_))
