"""The tasks of Slurm's job arrays, and their throttles."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from lapis_sim.model.trace import Trace
from lapis_sim.workload.requeues import spells

_PENDING = re.compile(r"(\d+)_\[([^%\]]*)(?:%([0-9]{1,9}))?\]?")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")
#: Slurm's own bound
_MOST_TASKS = 4_000_001


def split_pending_tasks(trace: Trace) -> None:
    """Tasks that never started share a record, as in `8_[2-9%2]`. Each gets a row."""
    names: dict[int, list[str]] = {}
    of_slurm = trace.labels.get("submission")
    for row in [row for row, name in enumerate(trace.ids) if "_[" in name]:
        if (of_slurm and not of_slurm[row]) or not (found := _PENDING.fullmatch(trace.ids[row])):
            continue
        ranges = list(map(_RANGE.fullmatch, found[2].split(",")))
        tasks = [range(int(r[1]), int(r[2] or r[1]) + 1, int(r[3] or 1)) for r in ranges if r]
        if found[3]:
            trace.enter("throttle", {row: int(found[3])})
        if 0 < sum(map(len, tasks)) <= _MOST_TASKS:
            names[row] = [f"{found[1]}_{task}" for each in tasks for task in each]
        # sacct and squeue cut a long list short.
        if row not in names or not all(ranges) or not found[0].endswith("]"):
            trace.assume("jobs_with_task_list_cut_short", [row])
    if names:
        each_row = [names.get(row) or [name] for row, name in enumerate(trace.ids)]
        trace.take([row for row, its_names in enumerate(each_row) for _ in its_names])
        trace.ids = [name for its_names in each_row for name in its_names]


def find_arrays(trace: Trace) -> list[list[int]]:
    """The rows of each."""
    clusters = trace.labels.get("cluster")
    by_id: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for row in [row for row, name in enumerate(trace.ids) if "_" in name]:
        if trace.labels["submission"][row]:
            cluster = clusters[row] if clusters else ""
            by_id[cluster, trace.ids[row].partition("_")[0], trace.owners[row]].append(row)
    return [spell for rows in by_id.values() for spell in spells(trace, rows)]


def find_throttle(trace: Trace, rows: Sequence[int], now: float) -> float:
    """0 if it shows none. It may have been raised, so it is at least what ran at once by `now`."""
    stated = [throttle for row in rows if (throttle := trace.numbers["throttle"][row]) >= 0]
    if not stated:
        return 0.0
    names = "submit", "held_as_recorded", "recorded_wait", "runtime"
    submits, held, waits, runs = (trace.numbers[name] for name in names)
    changes = []
    for row in rows:
        if waits[row] >= 0 and runs[row] > 0:
            start = submits[row] + held[row] + waits[row]
            changes += [(start, 1), (start + runs[row], -1)] if start <= now else []
    return max(*stated, max(accumulate(change for _, change in sorted(changes)), default=0))


def leave_out_throttled_time(trace: Trace, rows: Sequence[int]) -> None:
    """Slurm counts every task as eligible while any could start; here only the next ones wait."""
    names = "submit", "held_as_recorded", "recorded_wait", "runtime"
    submits, held, waits, runs = (trace.numbers[name] for name in names)
    starts = {row: submits[row] + held[row] + waits[row] for row in rows if waits[row] >= 0}
    ends = sorted(start + runs[row] for row, start in starts.items())
    in_turn = sorted(starts, key=lambda row: (starts[row], len(trace.ids[row]), trace.ids[row]))
    behind = in_turn[int(trace.numbers["throttle"][rows[0]]) :]
    for row, turn in zip(behind, ends, strict=False):
        waits[row] = min(waits[row], max(starts[row] - turn, 0.0))
