"""Sets of nodes as whole numbers, with a bit for each node."""

from collections.abc import Iterable
from itertools import accumulate, count
from operator import add

#: So few are found sooner one by one than by spelling the number out
_FEW = 6


def mask_of(nodes: Iterable[int]) -> int:
    return sum([1 << node for node in nodes])


def nodes_in(mask: int) -> list[int]:
    if mask.bit_count() > _FEW:
        gaps = bin(mask)[:1:-1].split("1")[:-1]
        return list(map(add, accumulate(map(len, gaps)), count()))
    nodes = []
    while mask:
        nodes.append(node := mask.bit_length() - 1)
        mask ^= 1 << node
    return nodes[::-1]


def runs_in(mask: int) -> tuple[list[int], list[int]]:
    """Of each run of neighbours, its first node, and the one after its last."""
    edges = nodes_in(mask ^ mask << 1)
    return edges[::2], edges[1::2]
