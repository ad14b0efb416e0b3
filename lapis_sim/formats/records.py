"""What every format is read into: batches of records, taken a column at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from math import nan
from pathlib import Path

from lapis_sim.formats.cells import MISSING, to_number
from lapis_sim.formats.dates import DATE_LIKE, Dates
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.values import Value


class Batch(ABC):
    """Consecutive records of a file. Column names are taken in any letter case."""

    #: Whether the records are whole ClassAds
    real_ads = False
    #: Those of the file, which whoever reads times must give
    dates: Dates
    #: Whether jobs that had not ended are wanted
    keeps_open = False
    renames: Mapping[str, str] = {}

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

    def is_renamed(self, name: str) -> bool:
        """Whether `workload.columns` gave a column this name."""
        return name in self.renames.values()

    @abstractmethod
    def values(self, name: str) -> list[Value]:
        """The column as ClassAd values, with None where a record has none."""

    @abstractmethod
    def texts(self, name: str) -> Sequence[str]:
        """The column as text, which is empty where a record has none."""

    @abstractmethod
    def _plain_numbers(self, name: str) -> Sequence[float] | None:
        """The column, if every cell is a number as programs write them."""

    def _number(self, text: str) -> float:
        return to_number(text, None if "," in text else ".")

    def parsed(self, name: str, parse: Callable[[str], float]) -> list[float]:
        """The column, with NaN where a record has none. `parse` raises ValueError with a cause."""
        if name not in self:
            return [nan] * len(self)
        texts, read, causes = self.texts(name), {}, {}
        for text in set(texts):
            try:
                read[text] = nan if text.lower() in MISSING else parse(text)
            except (ValueError, OverflowError) as error:
                causes[text] = str(error)
        if not causes:
            return list(map(read.__getitem__, texts))
        return [
            read[text] if text in read else self.fault(index, name, text, causes[text])
            for index, text in enumerate(texts)
        ]

    def numbers(
        self, name: str, spelled: Callable[[str], float | None] = lambda text: None
    ) -> Sequence[float]:
        """The column as numbers. `spelled` reads a cell that is more than a number."""

        def parse(text: str) -> float:
            found = spelled(text)
            return self._number(text) if found is None else found

        return (name in self and self._plain_numbers(name)) or self.parsed(name, parse)

    def numbers_if_all_are(self, name: str) -> Sequence[float] | None:
        """For a column that may as well hold text."""
        earlier, self.faults = self.faults, {}
        numbers = self.numbers(name)
        faults, self.faults = self.faults, earlier
        return None if faults else numbers

    def times(self, name: str) -> Sequence[float]:
        """The column as Unix times; dates may be written out."""
        read = self.dates.read
        return self.numbers(name, lambda text: read(text) if DATE_LIKE.search(text) else None)

    def refuse_day_counts(self, name: str, times: Sequence[float]) -> None:
        """A spreadsheet keeps a date as the days since 1900, with the time of day as a fraction."""
        known = [time for time in times if time > 0]
        plausible = known and 30_000 < min(known) <= max(known) < 70_000
        if plausible and ":" not in (text := self.texts(name)[first := times.index(known[0])]):
            cause = "looks like a spreadsheet's count of days; format it as YYYY-MM-DD hh:mm:ss"
            raise InputError.at(self.path, self.lines[first], f"{name} {excerpt(text)} {cause}")

    def durations(self, name: str) -> Sequence[float]:
        """The column as seconds; they may be written as 1-12:00:00."""
        return self.numbers(name, lambda text: self.dates.duration(text) if ":" in text else None)

    def marked(self, name: str) -> list[int]:
        """The records that have a value in the column, other than 0 or false."""
        if name not in self:
            return []
        texts = self.texts(name)
        given = {text for text in set(texts) if text.lower() not in _UNSET}
        return [index for index, text in enumerate(texts) if text in given] if given else []

    def reads_slot_or_outcome(self, name: str) -> dict[int, float]:
        """The records whose value follows the job's slot, or what the job turned out to use.

        Each has its value before the job ran: 0 if it had none, and infinite if the slot decides.
        """
        return {}

    def fault(self, index: int, name: str, cell: object, cause: str = "is not a number") -> float:
        self.faults.setdefault(index, f"{name} {excerpt(cell)} {cause}")
        return nan

    def refuse_faults(self, advice: str = "") -> None:
        if self.faults:
            index = min(self.faults)
            raise InputError.at(self.path, self.lines[index], self.faults[index] + advice)


_UNSET = MISSING | {"0", "0.0", "false", "00:00:00", "(null)"}
