"""Partitions and features: which drones may a job have?"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lapis_sim.pools.drone import Drone
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt

_TOKEN = re.compile(r"[&|,()\[\]]|[^&|,()\[\]\s*]+|\*\d+")


def names_in(text: object) -> frozenset[str]:
    """Of a list with commas or spaces. sinfo marks the default partition with a star."""
    listed = text if isinstance(text, list) else [text or ""]
    return frozenset(re.findall(r"[^,\s*]+", " ".join(map(str, listed)).lower()))


def _stated(drone: Drone, *attributes: str) -> frozenset[str]:
    return frozenset().union(*(names_in(drone.attributes.get(name)) for name in attributes))


def partitions_of(drone: Drone) -> frozenset[str]:
    return _stated(drone, "partition", "partitions")


def features_of(drone: Drone) -> frozenset[str]:
    return _stated(drone, "features", "feature", "availablefeatures")


class Wish(NamedTuple):
    """What is empty restricts nothing."""

    partitions: frozenset[str] = frozenset()
    #: As for Slurm's --constraint
    features: str = ""

    def is_met(self, partitions: frozenset[str], features: frozenset[str]) -> bool:
        """A drone in no partition serves all, so that a new pool takes any job."""
        if self.partitions and partitions and self.partitions.isdisjoint(partitions):
            return False
        if len(self.features) > bounds.EXPRESSION_NESTING * 5:
            raise InputError(f"the constraint {excerpt(self.features)} is too long")
        tokens = (token for token in _TOKEN.findall(self.features.lower()) if token[0] != "*")
        return not self.features or _holds(tokens, features)

    @property
    def described(self) -> str:
        partitions = f"is in the partition {' or '.join(sorted(self.partitions))}"
        facts = [partitions] * bool(self.partitions)
        return " and ".join(facts + [f"has the features {self.features}"] * bool(self.features))


def _holds(tokens: Iterator[str], features: frozenset[str], depth: int = 0) -> bool:
    """From left to right, as in Slurm, up to the closing bracket."""
    result, sign = True, "&"
    for token in tokens:
        if token in ")]":
            break
        if token in "&,|":
            sign = token
            continue
        opens = token in "([" and depth < bounds.EXPRESSION_NESTING
        value = _holds(tokens, features, depth + 1) if opens else token in features
        result = (result or value) if sign == "|" else (result and value)
    return result


def sections(linked: Iterable[frozenset[str]]) -> dict[str, int]:
    """Numbers the partitions, so that those which share a drone or a job have the same number."""
    joined: list[frozenset[str]] = []
    for names in linked:
        touching = [each for each in joined if each & names]
        joined = [each for each in joined if each not in touching] + [names.union(*touching)]
    return {name: n for n, names in enumerate(sorted(joined, key=min)) for name in names}
