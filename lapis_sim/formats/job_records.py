"""The jobs of one batch of records, in the terms that all trace formats share."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import chain
from math import ceil, gcd, isnan, nan
from pathlib import Path
from typing import NamedTuple

from lapis_sim.formats.detect import Reader
from lapis_sim.formats.records import Batch
from lapis_sim.formats.text import stamp
from lapis_sim.model.files import Inputs
from lapis_sim.model.flows import Member
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError


class Twice(NamedTuple):
    """A submit in an hour that came twice, and what the rest of its record allows."""

    #: The Unix time at which the clocks first showed it
    shown: float
    may_be_first: bool
    #: What the second hour adds to the record's numbers; None if it cannot lie there
    later: dict[str, float] | None


@dataclass
class JobRecords:
    ids: Sequence[str]
    owners: Sequence[str]
    inputs: Sequence[Inputs] = ()
    #: Columns as in `Trace.numbers`, with submits in Unix time
    numbers: dict[str, Sequence[float]] = field(default_factory=dict)
    labels: dict[str, Sequence[str]] = field(default_factory=dict)
    #: Columns as `workload.where` sees them, where that is not as they are written
    spellings: dict[str, Sequence[str]] = field(default_factory=dict)
    #: Why a record is not simulated, by its index
    skips: dict[int, str] = field(default_factory=dict)
    #: Skipped records whose times are no work of their own
    without_work: set[int] = field(default_factory=set)
    #: What was assumed, and for which records
    assumed: dict[str, list[int]] = field(default_factory=dict)
    #: False if the ids are only the records' numbers
    has_ids: bool = True
    #: Where a batch system gave the ids, which schedd or cluster did; empty if that is not known
    sources: Sequence[str] | None = None
    #: The records that need no run time, since their jobs were removed
    may_not_have_run: Set[int] = frozenset()
    #: The records of DAGs and job factories, by their index
    members: dict[int, Member] = field(default_factory=dict)
    #: Whether the tasks of an array have numbers of their own, which they got after their submit
    has_raw_ids: bool = False
    #: The submits, where jobs may arrive later than that
    submits: Sequence[float] | None = None
    twice: dict[int, Twice] = field(default_factory=dict)
    #: The records whose run time depends on which of two like hours a time lies in
    in_doubt: set[int] = field(default_factory=set)

    def skip(self, indices: Sequence[int], reason: str, work: bool = True) -> None:
        for index in indices:
            self.skips.setdefault(index, reason)
        self.without_work.update(() if work else indices)

    def positive(
        self, values: Sequence[float], name: str, most: float, but: Set[int] = frozenset()
    ) -> Sequence[float]:
        """The values; records without a positive and sane one are skipped."""
        if not all_within(values, 1e-300, most):
            for index in [i for i, value in enumerate(values) if not 0 < value <= most]:
                above = values[index] > most
                if above or index not in but:
                    cause = f"the {name} is above {most:g}" if above else f"no positive {name}"
                    self.skip([index], cause)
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
        values = self.within(values, name, bounds.AMOUNT)
        if all(map(float.is_integer, values)):
            return values if unit == 1 else [value * unit for value in values]
        return [0.0 if isnan(value) else float(ceil(value * unit)) for value in values]

    def begin_at(self, times: Sequence[float]) -> None:
        self.numbers["begin"] = [
            begin - submit if submit < begin <= bounds.TIME else nan
            for begin, submit in zip(times, self.numbers["submit"], strict=True)
        ]

    def split_over_nodes(self, amounts: dict[str, list[float]], nodes: Sequence[float]) -> None:
        """Pieces are equal, so amounts that have too few in common are rounded up."""
        pieces, rounded, cores = [], [], amounts["cores"]
        for index, count in enumerate(nodes):
            most = 1 if count == 1 else gcd(*[int(column[index]) for column in amounts.values()])
            if most < count <= cores[index]:
                most = int(count)
                for column in amounts.values():
                    column[index] = ceil(column[index] / most) * most
                rounded.append(index)
            pieces.append(most)
        self.assumed["jobs_rounded_up_to_equal_nodes"] = rounded
        self.numbers |= {**amounts, "pieces": pieces, "nodes": nodes}


def first_positive(*columns: Sequence[float]) -> Sequence[float]:
    """For each record, the first positive value, else the last that is known."""
    values = columns[0]
    for others in columns[1:]:
        values = [a if a > 0 or b != b else b for a, b in zip(values, others, strict=True)]
    return values


def all_within(values: Sequence[float], least: float, most: float) -> bool:
    return not isnan(sum(values)) and least <= min(values) and max(values) <= most


#: Takes a batch and the number of records before it
Converter = Callable[[Batch, int], JobRecords]


@dataclass
class TraceFile:
    path: Path
    #: "htcondor", "swf", "slurm", "batsim", or "table" for one that `workload.columns` maps
    origin: str
    read: Reader
    #: Gives a converter for one reading of the file
    converter: Callable[[], Converter]
    #: The columns that may hold dates
    dated: Sequence[str] = ()
    #: The size of the machine, where the file states it
    procs: int | None = None
    #: What `workload.columns` says of this file
    columns: Mapping[str, str] = field(default_factory=dict)
    #: For a trace that we wrote, the origin of the one that it was made from
    made_from: str | None = None
    #: In place of `converter` under `workload.as_submitted`, where that makes a difference
    as_submitted: Callable[[], Converter] | None = None
    #: The Unix time from which the file counts its seconds
    epoch: float = 0.0

    def __post_init__(self) -> None:
        self.stamp = stamp(self.path)

    def read_again(self) -> Iterator[Batch]:
        """The same records as before, or an error."""
        for batch in chain([None], self.read(), [None]):
            if stamp(self.path) != self.stamp:
                raise InputError.at(self.path, None, "changed during the run; run on a copy of it")
            if batch is not None:
                yield batch
