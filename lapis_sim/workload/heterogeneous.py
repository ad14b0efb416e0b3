"""Slurm's heterogeneous jobs, whose parts are records such as `10+0` and `10+1`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import nan

from lapis_sim.model.trace import Trace
from lapis_sim.workload.requeues import spells

_PART = re.compile(r"(\d+)\+\d+")


def tie_parts(trace: Trace) -> None:
    """The parts of a job share a number in `heterogeneous`, and become eligible at once."""
    numbers: dict[int, float] = {}
    after = trace.labels.get("after")
    for number, rows in enumerate(rows for rows in _jobs(trace) if len(rows) > 1):
        numbers |= dict.fromkeys(rows, number)
        for name in trace.numbers.keys() & {"submit", "begin", "recorded_hold"}:
            known = (time for row in rows if (time := trace.numbers[name][row]) >= 0)
            trace.enter(name, dict.fromkeys(rows, max(known, default=nan)))
        if after:
            dependency = max(after[row] for row in rows)
            for row in rows:
                after[row] = dependency
    trace.enter("heterogeneous", numbers)


def _jobs(trace: Trace) -> Iterator[list[int]]:
    """Each attempt of a requeued job is one."""
    by_id: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for row, name in enumerate(trace.ids):
        if "+" in name and (found := _PART.fullmatch(name)):
            by_id[found[1], trace.owners[row]].append(row)
    for rows in (spell for each in by_id.values() for spell in spells(trace, each)):
        attempts: defaultdict[int, list[int]] = defaultdict(list)
        seen: Counter[str] = Counter()
        for row in rows:
            seen[trace.ids[row]] += 1
            attempts[seen[trace.ids[row]]].append(row)
        yield from attempts.values()
