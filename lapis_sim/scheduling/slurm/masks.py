"""Sets of nodes as whole numbers, with a bit for each node."""

import re
from collections.abc import Iterable

_RUN, _ONE = re.compile("1+"), re.compile("1")


def mask_of(nodes: Iterable[int]) -> int:
    return sum([1 << node for node in nodes])


def nodes_in(mask: int) -> list[int]:
    return [found.start() for found in _ONE.finditer(bin(mask)[:1:-1])]


def runs_in(mask: int) -> list[tuple[int, int]]:
    """Each run of neighbours, by its first node and the one after its last."""
    return [found.span() for found in _RUN.finditer(bin(mask)[:1:-1])]
