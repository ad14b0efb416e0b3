"""Reading trace files of any format into one `Trace`."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from math import isnan

from lapis_sim.formats.dates import Dates, clocks_may_change, likely_zone, zone_if_named
from lapis_sim.formats.job_records import JobRecords, TraceFile
from lapis_sim.formats.records import Batch
from lapis_sim.formats.repeated_hour import RepeatedHours
from lapis_sim.formats.repeats import Repeats
from lapis_sim.formats.swf_parts import join_parts
from lapis_sim.matching.outcomes import outcomes_among
from lapis_sim.model.trace import Skipped, Trace
from lapis_sim.support.errors import InputError, suggest
from lapis_sim.support.memo import Bounded
from lapis_sim.support.values import Value

_ADVICE = ' (to pass over such records, set workload.bad_records = "skip")'


@dataclass(frozen=True)
class Reading:
    """The keys of `[workload]` that bear on what is read."""

    where: Mapping[str, Sequence[object]] = field(default_factory=dict)
    skip_bad: bool = False
    timezone: str | None = None
    as_submitted: bool = False
    #: For a forecast: jobs that had not ended, or that never ran, are rows too
    keeps_open: bool = False


def read_traces(files: Sequence[TraceFile], reading: Reading) -> Trace:
    """The jobs in file order, with submits in Unix time."""
    trace = Trace()
    trace.files = [file.path for file in files]
    trace.read_attributes = lambda trace, names: _by_job(trace, _read_columns(files, names))
    trace.real_ads, trace.timezone, trace.own_zero = True, reading.timezone, files[0].epoch
    zone = zone_if_named(reading.timezone)
    dates = [Dates(zone, partial(_dates_of, file)) for file in files]
    repeats = Repeats(dates)
    for number, file in enumerate(files):
        _read_file(trace, file, number, dates[number], reading, repeats)
    if guess := likely_zone([witness for each in dates for witness in each.witnesses]):
        trace = read_traces(files, replace(reading, timezone=guess))
        trace.warnings.append(
            f"the clocks change within the trace as in {guess}, so its dates are read in that time "
            "zone; give yours as workload.timezone"
        )
        return trace
    for name in reading.where:
        if name.lower() not in trace.attribute_names:
            hint = suggest(name, sorted(trace.attribute_names))
            raise InputError(f"workload.where: the trace has no column {name!r}; {hint}")
    if len(set(trace.ids)) < len(trace) or isnan(sum(trace.column("submit"))):
        parts = join_parts(trace, [file.origin for file in files])
        trace.leave_out(parts | repeats.among(trace, parts))
    trace.numbers.pop("log", None)
    if len(trace) and any(each.assumed_utc for each in dates) and clocks_may_change(*_span(trace)):
        trace.warnings.append(
            "the dates have no time zone and are read as UTC, but many clocks change within the "
            "trace; give workload.timezone"
        )
    return trace


def _span(trace: Trace) -> tuple[float, float]:
    """From the first submit to the last recorded end."""
    submits, waits, runs = map(trace.column, ("submit", "recorded_wait", "runtime"))
    times = zip(submits, waits, runs, strict=True)
    return min(submits), max([time + run + (wait if wait > 0 else 0) for time, wait, run in times])


def _read_file(
    trace: Trace, file: TraceFile, number: int, dates: Dates, reading: Reading, repeats: Repeats
) -> None:
    converter = (file.as_submitted if reading.as_submitted else None) or file.converter
    before, real_ads, to_jobs = 0, False, converter()
    names: set[str] = set()
    hours = RepeatedHours(len(trace))
    for batch in file.read():
        batch.dates, batch.keeps_open = dates, reading.keeps_open
        jobs = to_jobs(batch, before)
        if not reading.skip_bad:
            batch.refuse_faults(_ADVICE)
        _filter(batch, jobs, reading.where)
        jobs.skips.update(batch.faults)
        jobs.numbers["file"] = array("d", [number]) * len(batch)
        jobs.numbers["record"] = range(before, before + len(batch))
        jobs.numbers["line"] = batch.lines
        trace.members.update({(number, before + i): each for i, each in jobs.members.items()})
        repeats.note(len(trace), number, batch, jobs)
        hours.note(len(trace), before, jobs)
        _append(trace, batch, jobs)
        names.update(batch.names)
        before += len(batch)
        real_ads |= batch.real_ads
    if not before:
        raise InputError.at(file.path, None, "the file holds no jobs")
    if in_doubt := hours.settle(trace):
        trace.warnings.append(
            f"{file.path.name} does not show for {in_doubt:,} of its jobs in which of two hours "
            "they fall when the clocks go back, so they are put in the first"
        )
    if dates.has_short_durations and dates.hours_first is None:
        trace.warnings.append(
            f"{file.path.name} has durations such as 02:30, which are read as minutes and seconds; "
            "if they are hours and minutes, save them as hh:mm:ss"
        )
    trace.real_ads &= real_ads
    trace.attribute_names |= names
    trace.outcomes |= outcomes_among(names, file.origin)
    if file.made_from:
        trace.outcomes |= outcomes_among(names, file.made_from)


def _dates_of(file: TraceFile) -> Iterator[str]:
    for batch in file.read():
        for name in filter(batch.__contains__, file.dated):
            yield from {text[:10] for text in batch.texts(name)}


class TraceCache:
    """Spares a series of runs from parsing the same files again."""

    def __init__(self) -> None:
        self._traces: Bounded[str, Trace] = Bounded(size=4)

    def read(self, files: Sequence[TraceFile], reading: Reading) -> Trace:
        key = repr(([(file.path, file.stamp, file.columns) for file in files], reading))
        if key not in self._traces:
            trace = self._traces.remember(key, read_traces(files, reading))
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
    if assumed := {name: places for name, places in jobs.assumed.items() if places}:
        jobs.numbers["assumed"] = trace.marks(assumed, len(batch))
    inputs = jobs.inputs or [()] * len(batch)
    trace.extend(jobs.ids, jobs.owners, inputs, jobs.numbers, jobs.labels)
    first, path = len(trace) - len(batch), str(batch.path)
    for index, reason in sorted(jobs.skips.items()):
        work = 0.0 if index in jobs.without_work else trace.work(first + index)
        trace.skipped.append(Skipped(path, batch.lines[index], jobs.ids[index], reason, work))
    trace.drop([first + index for index in jobs.skips])


def _read_columns(files: Sequence[TraceFile], names: Sequence[str]) -> dict[str, list[list[Value]]]:
    """For each name, each file's values."""
    columns: dict[str, list[list[Value]]] = {name: [[] for _ in files] for name in names}
    for number, file in enumerate(files):
        for batch in file.read_again():
            for name in names:
                values = batch.values(name)
                if file.origin == "swf":
                    values = [None if value in (-1, "-1") else value for value in values]
                columns[name][number] += values
    return columns


def _by_job(trace: Trace, columns: dict[str, list[list[Value]]]) -> dict[str, list[Value]]:
    places = trace.places()
    return {name: [by_file[f][r] for f, r in places] for name, by_file in columns.items()}
