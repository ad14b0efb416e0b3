"""A sorted list that finds its first entry within two size limits."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import chain
from typing import Any

#: `(*order, width, height, item)`. The order must be unique, so that items are never compared.
Entry = tuple[Any, ...]

_BLOCK = 64


class FirstFitList:
    """Entries in blocks, each with lower bounds on its sizes, so that a search skips most of them.

    Removal leaves the bounds as they are. A search that finds nothing in a block renews them.
    """

    __slots__ = ("_blocks", "_heights", "_splits", "_widths", "head")

    def __init__(self) -> None:
        self._blocks: list[list[Entry]] = []
        #: No entry of block i + 1 lies before `_splits[i]`, and every entry of block i does
        self._splits: list[Entry] = []
        self._widths: list[float] = []
        self._heights: list[float] = []
        #: The first entry, or None if the list is empty
        self.head: Entry | None = None

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(self._blocks)

    def __len__(self) -> int:
        return sum(map(len, self._blocks))

    @property
    def last(self) -> Entry:
        """The list must not be empty."""
        return self._blocks[-1][-1]

    def add(self, entry: Entry) -> None:
        width, height = entry[-3], entry[-2]
        blocks = self._blocks
        if not blocks:
            self._blocks, self._widths, self._heights = [[entry]], [width], [height]
            self.head = entry
            return
        index = bisect_right(self._splits, entry)
        block = blocks[index]
        insort(block, entry)
        self.head = blocks[0][0]
        if width < self._widths[index]:
            self._widths[index] = width
        if height < self._heights[index]:
            self._heights[index] = height
        if len(block) > _BLOCK:
            upper = block[_BLOCK // 2 :]
            del block[_BLOCK // 2 :]
            blocks.insert(index + 1, upper)
            self._splits.insert(index, upper[0][:-3])
            self._widths.insert(index, self._widths[index])
            self._heights.insert(index, self._heights[index])

    def remove(self, entry: Entry) -> None:
        blocks = self._blocks
        index = bisect_right(self._splits, entry)
        block = blocks[index]
        if len(block) > 1:
            del block[bisect_left(block, entry)]
        else:
            del blocks[index], self._widths[index], self._heights[index]
            if self._splits:
                del self._splits[max(index - 1, 0)]
        self.head = blocks[0][0] if blocks else None

    def first(self, width: float, height: float, after: Entry | None = None) -> Entry | None:
        """The first entry past `after` that is no wider and no higher than this."""
        widths, heights = self._widths, self._heights
        start = 0 if after is None else bisect_right(self._splits, after)
        for index in range(start, len(widths)):
            if widths[index] > width or heights[index] > height:
                continue
            block = self._blocks[index]
            passed = bisect_right(block, after) if after is not None and index == start else 0
            for entry in block[passed:] if passed else block:
                if entry[-3] <= width and entry[-2] <= height:
                    return entry
            if not passed:
                widths[index] = min([entry[-3] for entry in block])
                heights[index] = min([entry[-2] for entry in block])
        return None

    def lower_bounds(self) -> tuple[float, float]:
        """No entry is narrower or lower than this. The list must not be empty."""
        return min(self._widths), min(self._heights)
