"""Slurm's host ranges, such as `rack[1-2]n[01-16],login`."""

import re
from itertools import product
from math import prod

from lapis_sim.support import bounds

_HOST = r"(?:[^\s,\[\]]|\[[^\[\]]*\])++"
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?")


def expand(text: str) -> list[str]:
    """:raises ValueError: with the cause"""
    if re.sub(_HOST, "", text).strip(", \t"):
        raise ValueError("has a bracket that is not matched")
    hosts = [re.split(r"\[(.*?)\]", host) for host in re.findall(_HOST, text)]
    if sum(prod(map(_size, parts[1::2])) for parts in hosts) > bounds.DRONES:
        raise ValueError(f"has more than {bounds.DRONES:,} names")
    names: list[str] = []
    for parts in hosts:
        choices = (numbers_in(part) if n % 2 else [part] for n, part in enumerate(parts))
        names += map("".join, product(*choices))
    return names


def _size(ranges: str) -> int:
    size = 0
    for item in ranges.split(","):
        found = _RANGE.fullmatch(item.strip())
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ValueError("is not a range such as n[01-16,20]")
        size += int(found[2] or found[1]) - int(found[1]) + 1
    return size


def numbers_in(ranges: str) -> list[str]:
    """Of `08-10,12`, with their leading zeros."""
    # Its NodeSet would read the library's own configuration, and take `@`, `!` and `*` as syntax.
    from ClusterShell.RangeSet import RangeSet

    if _size(ranges) > bounds.DRONES:
        raise ValueError(f"has more than {bounds.DRONES:,} numbers")
    numbers = []
    for item in ranges.replace(" ", "").split(","):
        # Slurm pads to the width of the first number, whatever that of the last.
        width = len(item.partition("-")[0])
        plain = RangeSet("-".join(str(int(end)) for end in item.split("-")))
        numbers += [str(number).zfill(width) for number in plain]
    return numbers


def natural_order(name: str) -> str:
    """A key for the order in which Slurm keeps its nodes: n01 and n010, then n2, then n10."""
    return re.sub(
        r"\d+", lambda n: f"{n[0]}\0" if n[0][0] == "0" else f"1{len(n[0]):04}{n[0]}", name
    )
