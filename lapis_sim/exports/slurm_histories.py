"""Choosing among files of sacct, which may show the same jobs, or others under the same ids."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lapis_sim.exports.findings import Findings
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.trace_files import open_trace
from lapis_sim.formats.traces import Reading, read_traces
from lapis_sim.support.errors import InputError

#: Time zones differ by multiples of this, and only JSON has none
_QUARTER_HOUR = 900.0


class _History(NamedTuple):
    path: Path
    #: By job id
    submits: dict[str, float]
    is_json: bool
    columns: int
    records: int

    def shared_with(self, other: "_History") -> tuple[int, int]:
        """How many ids both have, and how many of those are the same job."""
        ids = self.submits.keys() & other.submits.keys()
        gaps = (self.submits[name] - other.submits[name] for name in ids)
        if self.is_json != other.is_json:
            gaps = (gap % _QUARTER_HOUR for gap in gaps)
        return len(ids), sum(not gap for gap in gaps)

    def agrees_with(self, other: "_History") -> bool:
        shared, same = self.shared_with(other)
        return same > shared / 2


def choose_histories(starts: Mapping[Path, str], exported_at: float, found: Findings) -> None:
    """:param exported_at: when scontrol was run, or 0"""
    files = [file for path in starts if (file := _open(path, starts[path], found))]
    chosen = [file.path for file in files]
    if len(files) > 1:  # else reading the file an extra time would tell nothing
        histories = [_read(file, starts[file.path]) for file in files]
        taken: list[_History] = []
        for each in sorted(histories, key=lambda each: _rank(each, histories, exported_at)):
            if reason := _why_not(each, taken):
                found.left[each.path] = reason
            else:
                taken.append(each)
        chosen = sorted(each.path for each in taken)
    for path in chosen:
        found.take(path, "workload.files", "the jobs")


def _open(path: Path, start: str, found: Findings) -> TraceFile | None:
    try:
        file = open_trace(path)
    except InputError as error:
        if start.split(None, 1)[0].lower().startswith("jobid") and "squeue" not in str(error):
            found.left[path] = str(error).removeprefix(str(path)).lstrip(",: ")
        return None
    return file if file.origin == "slurm" else None


def _read(file: TraceFile, start: str) -> _History:
    trace = read_traces([file], Reading(skip_bad=True, as_submitted=True))
    submits = dict(zip(trace.ids, trace.column("submit"), strict=True))
    is_json, records = start.lstrip()[0] in "[{", len(trace) + len(trace.skipped)
    return _History(file.path, submits, is_json, len(trace.attribute_names), records)


def _rank(own: _History, histories: list[_History], exported_at: float) -> tuple[float, ...]:
    """First the run that most files show, or that is nearest to the other exports; then the
    fullest form of it, without steps."""
    alike = [each for each in histories if own.agrees_with(each)]
    last = max((max(each.submits.values()) for each in alike), default=0.0)
    of_run = -len(alike), abs(exported_at - last) if exported_at else 0.0
    return *of_run, own.is_json, -len(own.submits), -own.columns, own.records, len(own.path.name)


def _why_not(own: _History, taken: list[_History]) -> str | None:
    if not own.submits:
        return "it has no job that could be simulated"
    overlapping = [other for other in taken if own.shared_with(other)[0]]
    for other in overlapping:
        if not own.agrees_with(other):
            return (
                f"another run than {other.path.name}, with its job ids at other times; to take "
                "this one, give it with --jobs"
            )
    new = own.submits.keys() - {name for other in overlapping for name in other.submits}
    if len(new) > len(own.submits) / 2:
        return None
    # An export of a longer time adds jobs. Another form of the same may only name some otherwise.
    times = [time for other in overlapping for time in other.submits.values()]
    first, last = min(times), max(times)
    if any(not first <= own.submits[name] <= last for name in new):
        return None
    names = ", ".join(other.path.name for other in overlapping)
    return f"its jobs are in {names}" + f", but for {len(new):,}" * bool(new)
