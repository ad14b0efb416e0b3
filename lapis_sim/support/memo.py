"""Dictionaries that remember results, within a bounded size."""

from collections.abc import Callable
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class Bounded(dict[_K, _V]):
    """A cache that starts afresh at `size` entries."""

    __slots__ = ("_size",)

    def __init__(self, size: int = 1 << 17) -> None:
        self._size = size

    def remember(self, key: _K, value: _V) -> _V:
        if len(self) >= self._size:
            self.clear()
        self[key] = value
        return value


class Memo(Bounded[_K, _V]):
    """`memo[key]` is `compute(key)`, remembered."""

    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[_K], _V], size: int = 1 << 17) -> None:
        super().__init__(size)
        self._compute = compute

    def __missing__(self, key: _K) -> _V:
        return self.remember(key, self._compute(key))
