"""A dictionary that computes what it lacks."""

from collections.abc import Callable
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class Memo(dict[_K, _V]):
    """`memo[key]` is `compute(key)`, remembered. It starts afresh at `size` entries."""

    __slots__ = ("_compute", "_size")

    def __init__(self, compute: Callable[[_K], _V], size: int = 1 << 17) -> None:
        self._compute = compute
        self._size = size

    def __missing__(self, key: _K) -> _V:
        if len(self) >= self._size:
            self.clear()
        value = self[key] = self._compute(key)
        return value
