"""SWF gives a preempted job as its parts, and perhaps also as a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import isnan

from lapis_sim.model.trace import Trace

NO_SUBMIT = "no valid submit time"
#: The status of a part that goes on later, and of the last part of a job that completed or failed
PARTS = (2, 3, 4)
_LAST = PARTS[1:]


def join_parts(trace: Trace, origins: Sequence[str]) -> dict[int, str]:
    """Returns the rows that go, with the reason. `origins` has the format of each file."""
    if "swf" not in origins:
        return {}
    submit, file, logs = map(trace.column, ("submit", "file", "log"))
    counts = Counter(trace.ids)
    lines: defaultdict[tuple[float, float, str], list[int]] = defaultdict(list)
    for row, name in enumerate(trace.ids):
        if (counts[name] > 1 or isnan(submit[row])) and origins[int(file[row])] == "swf":
            lines[file[row], logs[row] if logs[row] > 0 else 0, name].append(row)
    dropped: dict[int, str] = {}
    for rows in lines.values():
        if len(rows) > 1 or isnan(submit[rows[0]]):
            dropped.update(_joined(trace, rows))
    return dropped


def _joined(trace: Trace, rows: list[int]) -> Iterator[tuple[int, str]]:
    """Of the lines with one job number, those that go."""
    status, submit = trace.attribute("status") or (), trace.numbers["submit"]
    wholes = [row for row in rows if status[row] not in PARTS]
    jobs: list[list[int]] = []
    for row in [row for row in rows if status[row] in PARTS]:
        if not jobs or status[jobs[-1][-1]] in _LAST:
            jobs.append([])
        jobs[-1].append(row)
    for parts in jobs:
        first, runtime = parts[0], trace.numbers["runtime"]
        owner = trace.owners[first]
        if any(owner in ("", trace.owners[w]) and not submit[first] < submit[w] for w in wholes):
            yield from ((row, "a part of a job that has a line for the whole") for row in parts)
        elif known := [submit[row] for row in parts if not isnan(submit[row])]:
            submit[first], runtime[first] = min(known), sum(runtime[row] for row in parts)
            yield from ((row, "a part of a job, joined to its first part") for row in parts[1:])
        else:
            yield from ((row, NO_SUBMIT) for row in parts)
