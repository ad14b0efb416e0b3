"""Reading trace files of any format into one `Trace`."""

from array import array
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

from lapis_sim.core.errors import InputError, suggest
from lapis_sim.core.memo import Bounded
from lapis_sim.core.trace import Skipped, Trace
from lapis_sim.core.values import Value
from lapis_sim.formats import condor_jobs
from lapis_sim.formats.batsim import find_batsim
from lapis_sim.formats.detect import find_reader, start_of
from lapis_sim.formats.job_records import JobRecords, TraceFile
from lapis_sim.formats.records import Batch
from lapis_sim.formats.slurm import find_sacct
from lapis_sim.formats.swf import find_swf

_ADVICE = ' (to pass over such records, set workload.bad_records = "skip")'


def open_trace(path: Path) -> TraceFile:
    start = start_of(path)
    if not start.strip():
        raise InputError.at(path, None, "the file is empty")
    if start.lstrip().startswith("<"):
        from lapis_sim.formats.jsdl import read_jsdl

        return TraceFile(path, "htcondor", lambda: read_jsdl(path), condor_jobs.condor_jobs)
    # An SWF header is prose, in which any word may occur.
    data = "\n".join("" if line.lstrip()[:1] == ";" else line for line in start.split("\n"))
    if found := find_batsim(path, start) or find_sacct(path, data):
        return found
    if reader := find_reader(path, data, condor_jobs.COLUMNS):
        return TraceFile(path, "htcondor", reader, condor_jobs.condor_jobs)
    if log := find_swf(path, start):
        return log
    raise InputError.at(
        path,
        1,
        "not a job trace: expected SWF, the output of condor_history or sacct, "
        "a Batsim workload, "
        "or a table or JSON list with QDate and RemoteWallClockTime",
    )


def read_traces(
    files: Sequence[TraceFile], where: Mapping[str, Sequence[object]], skip_bad: bool = False
) -> Trace:
    """The jobs in file order, with submits in Unix time."""
    trace = Trace()
    trace.files = [file.path for file in files]
    trace.read_attributes = lambda trace, names: _by_job(trace, _read_columns(files, names))
    trace.real_ads = True
    for number, file in enumerate(files):
        before, real_ads = 0, False
        for batch in file.read():
            jobs = file.to_jobs(batch, before)
            if not skip_bad:
                batch.refuse_faults(_ADVICE)
            _filter(batch, jobs, where)
            jobs.skips.update(batch.faults)
            jobs.numbers["file"] = array("d", [number]) * len(batch)
            jobs.numbers["record"] = range(before, before + len(batch))
            jobs.numbers["line"] = batch.lines
            _append(trace, batch, jobs)
            before += len(batch)
            real_ads |= batch.real_ads
        if not before:
            raise InputError.at(file.path, None, "the file holds no jobs")
        trace.real_ads &= real_ads
    for name in where:
        if name.lower() not in trace.attribute_names:
            hint = suggest(name, sorted(trace.attribute_names))
            raise InputError(f"workload.where: the trace has no column {name!r}; {hint}")
    return trace


class TraceCache:
    """Spares a series of runs from parsing the same files again. The files must not change."""

    def __init__(self) -> None:
        self._traces: Bounded[str, Trace] = Bounded(size=4)

    def read(
        self, files: Sequence[TraceFile], where: Mapping[str, Sequence[object]], skip_bad: bool
    ) -> Trace:
        key = repr(([file.path for file in files], where, skip_bad))
        if key not in self._traces:
            trace = self._traces.remember(key, read_traces(files, where, skip_bad))
            columns = lru_cache(16)(partial(_read_columns, files))
            trace.read_attributes = lambda trace, names: _by_job(trace, columns(tuple(names)))
        return self._traces[key].copy()


def _filter(batch: Batch, jobs: JobRecords, where: Mapping[str, Sequence[object]]) -> None:
    for name, values in where.items():
        wanted = {str(value).lower() for value in values}
        texts = jobs.spellings.get(name.lower()) or batch.texts(name)
        others = [i for i, text in enumerate(texts) if text.lower() not in wanted]
        jobs.skip(others, f"{name} is not selected by workload.where")


def _append(trace: Trace, batch: Batch, jobs: JobRecords) -> None:
    trace.attribute_names.update(batch.names)
    trace.assumptions.add(jobs.assumptions())
    trace.extend(jobs.ids, jobs.owners, jobs.inputs or [()] * len(batch), jobs.numbers)
    first, path = len(trace) - len(batch), str(batch.path)
    for index, reason in sorted(jobs.skips.items()):
        trace.skipped.append(Skipped(path, batch.lines[index], jobs.ids[index], reason))
    trace.drop([first + index for index in jobs.skips])


def _read_columns(files: Sequence[TraceFile], names: Sequence[str]) -> dict[str, list[list[Value]]]:
    """For each name, each file's values."""
    columns: dict[str, list[list[Value]]] = {name: [[] for _ in files] for name in names}
    for number, file in enumerate(files):
        for batch in file.read():
            for name in names:
                values = batch.values(name)
                if file.origin == "swf":
                    values = [None if value in (-1, "-1") else value for value in values]
                columns[name][number] += values
    return columns


def _by_job(trace: Trace, columns: dict[str, list[list[Value]]]) -> dict[str, list[Value]]:
    places = list(
        zip(map(int, trace.column("file")), map(int, trace.column("record")), strict=True)
    )
    return {name: [by_file[f][r] for f, r in places] for name, by_file in columns.items()}
