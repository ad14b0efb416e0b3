"""Adding rows of one record to another."""

from array import array
from collections.abc import Sequence
from math import isnan

from lapis_sim.model.trace import Trace
from lapis_sim.support.values import Value


def append(trace: Trace, other: Trace, rows: Sequence[int]) -> None:
    """With the files, skipped records and attributes that belong to them."""
    first, files, added = len(trace), len(trace.files), other.subset(rows)
    marks = added.numbers.pop("assumed", ())
    added.numbers["file"] = array("d", [file + files for file in added.column("file")])
    added.numbers = {
        name: column
        for name, column in added.numbers.items()
        if name in ("submit", "runtime", "recorded_start") or not all(map(isnan, column))
    }
    trace.extend(added.ids, added.owners, added.inputs, added.numbers, added.labels)
    for mark in set(marks):
        marked = [first + place for place, each in enumerate(marks) if each == mark]
        for name in filter((sums := other.assumed_sums({mark: 1})).get, sums):
            trace.assume(name, marked)
    readers = trace.read_attributes, other.read_attributes

    def read_attributes(joined: Trace, names: list[str]) -> dict[str, list[Value]]:
        columns: dict[str, list[Value]] = {name: [None] * len(joined) for name in names}
        places = joined.places()
        for is_added, read in enumerate(readers):
            own = [row for row, (file, _) in enumerate(places) if (file >= files) == is_added]
            if own and read:
                part = Trace()
                numbers = {
                    "file": [places[row][0] - files * is_added for row in own],
                    "record": [places[row][1] for row in own],
                }
                part.extend([""] * len(own), (), (), numbers)
                for name, values in read(part, names).items():
                    for row, value in zip(own, values, strict=True):
                        columns[name][row] = value
        return columns

    trace.read_attributes = read_attributes
    trace.files += other.files
    trace.skipped += other.skipped
    trace.warnings += other.warnings
    trace.assumptions.add(other.assumptions)
    if rows:
        trace.outcomes |= other.outcomes
        trace.attribute_names |= other.attribute_names
