"""Counts of what a run had to assume about its input."""

from collections.abc import Mapping


class Assumptions(dict[str, float]):
    """Amounts by name. The names are documented in `docs/results.md`."""

    def __missing__(self, name: str) -> float:
        return 0

    def add(self, others: Mapping[str, float]) -> None:
        for name, amount in others.items():
            self[name] += amount
