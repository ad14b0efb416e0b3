"""Counts of what a run had to assume about its input."""

from collections import defaultdict
from collections.abc import Mapping


class Assumptions(defaultdict[str, float]):
    """Amounts by name. The names are documented in `docs/results.md`."""

    def __init__(self, *_: object) -> None:
        super().__init__(int)

    def add(self, others: Mapping[str, float]) -> None:
        for name, amount in others.items():
            self[name] += amount
