"""What every format is read into: batches of records, taken a column at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from math import nan
from pathlib import Path

from lapis_sim.core.errors import InputError, excerpt
from lapis_sim.core.values import Value
from lapis_sim.formats.cells import to_dates


class Batch(ABC):
    """Consecutive records of a file. Column names are taken in any letter case."""

    #: Whether the records are whole ClassAds
    real_ads = False

    def __init__(self, path: Path, lines: Sequence[int], names: Collection[str]) -> None:
        self.path = path
        #: The line on which each record starts
        self.lines = lines
        #: In lower case
        self.names = names
        #: For each record that cannot be understood, by its index, the first cause
        self.faults: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.names

    @abstractmethod
    def values(self, name: str) -> list[Value]:
        """The column as ClassAd values, with None where a record has none."""

    @abstractmethod
    def numbers(self, name: str) -> Sequence[float]:
        """The column as numbers, with NaN where a record has none."""

    @abstractmethod
    def texts(self, name: str) -> Sequence[str]:
        """The column as text, which is empty where a record has none."""

    def numbers_if_all_are(self, name: str) -> Sequence[float] | None:
        """For a column that may as well hold text."""
        earlier, self.faults = self.faults, {}
        numbers = self.numbers(name)
        faults, self.faults = self.faults, earlier
        return None if faults else numbers

    def times(self, name: str) -> Sequence[float]:
        """The column as Unix times; dates may be written out."""
        if name in self and ":" in (texts := self.texts(name))[0]:
            dates = to_dates(list(texts))
            if not any(isinstance(date, str) for date in dates):
                return dates  # type: ignore[return-value]
        before = dict(self.faults)
        numbers = self.numbers(name)
        if len(self.faults) == len(before):
            return numbers
        unread = sorted(self.faults.keys() - before.keys())
        self.faults = before
        texts, numbers = self.texts(name), list(numbers)
        for index, date in zip(unread, to_dates([texts[index] for index in unread]), strict=True):
            if isinstance(date, str):
                self.fault(index, name, texts[index], date)
            else:
                numbers[index] = date
        return numbers

    def fault(self, index: int, name: str, cell: object, cause: str = "is not a number") -> float:
        self.faults.setdefault(index, f"{name} {excerpt(cell)} {cause}")
        return nan

    def refuse_faults(self, advice: str = "") -> None:
        if self.faults:
            index = min(self.faults)
            raise InputError.at(self.path, self.lines[index], self.faults[index] + advice)
