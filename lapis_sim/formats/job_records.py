"""The jobs of one batch of records, in the terms that all trace formats share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil, isnan
from pathlib import Path

from lapis_sim.core import limits
from lapis_sim.core.files import Inputs
from lapis_sim.formats.detect import Reader
from lapis_sim.formats.records import Batch


@dataclass
class JobRecords:
    ids: Sequence[str]
    owners: Sequence[str]
    inputs: Sequence[Inputs] = ()
    #: Columns as in `Trace.numbers`, with submits in Unix time
    numbers: dict[str, Sequence[float]] = field(default_factory=dict)
    #: Columns as `workload.where` sees them, where that is not as they are written
    spellings: dict[str, Sequence[str]] = field(default_factory=dict)
    #: Why a record is not simulated, by its index
    skips: dict[int, str] = field(default_factory=dict)
    #: What was assumed, and for which records
    assumed: dict[str, list[int]] = field(default_factory=dict)

    def skip(self, indices: Sequence[int], reason: str) -> None:
        for index in indices:
            self.skips.setdefault(index, reason)

    def positive(self, values: Sequence[float], name: str, most: float) -> Sequence[float]:
        """The values; records without a positive and sane one are skipped."""
        if not all_within(values, 1e-300, most):
            for index in [i for i, value in enumerate(values) if not 0 < value <= most]:
                above = values[index] > most
                self.skip(
                    [index], f"the {name} is above {most:g}" if above else f"no positive {name}"
                )
        return values

    def within(self, values: Sequence[float], name: str, most: float) -> Sequence[float]:
        """The values; records with a negative or absurd one are skipped."""
        if all_within(values, 0, most):
            return values
        self.skip([i for i, value in enumerate(values) if value < 0], f"{name} is negative")
        too_large = [i for i, value in enumerate(values) if value > most]
        self.skip(too_large, f"{name} is above {most:g}")
        return [0.0 if value < 0 or value > most else value for value in values]

    def request(self, values: Sequence[float], name: str, unit: float = 1.0) -> Sequence[float]:
        """Whole amounts of a requested resource, zero where none is given."""
        values = self.within(values, name, limits.AMOUNT)
        if all(map(float.is_integer, values)):
            return values if unit == 1 else [value * unit for value in values]
        return [0.0 if isnan(value) else float(ceil(value * unit)) for value in values]

    def assumptions(self) -> dict[str, int]:
        return {
            assumption: sum(index not in self.skips for index in indices)
            for assumption, indices in self.assumed.items()
        }


def all_within(values: Sequence[float], least: float, most: float) -> bool:
    return not isnan(sum(values)) and least <= min(values) and max(values) <= most


@dataclass
class TraceFile:
    path: Path
    #: "htcondor", "swf", "slurm" or "batsim"
    origin: str
    read: Reader
    #: Takes a batch and the number of records before it
    to_jobs: Callable[[Batch, int], JobRecords]
    #: The size of the machine, where the file states it
    procs: int | None = None
