"""Records that stand for a job which another record stands for too."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from math import inf, isnan
from typing import NamedTuple

from lapis_sim.formats.dates import Dates
from lapis_sim.formats.job_records import JobRecords
from lapis_sim.formats.records import Batch
from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError, excerpt

#: The columns that give the owner, the cores and the start. Exports that chose other ones of them
#: may differ on the same job.
_BASES = [
    frozenset(names.split())
    for names in (
        "owner user acctgroupuser accountinggroup",
        "requestcpus cpusprovisioned machineattrcpus0 maxhosts alloctres alloccpus ncpus reqcpus",
        "jobcurrentstartdate jobstartdate lastremotewallclocktime committedtime completiondate",
    )
]
#: So many earlier records are compared, which bounds the work where many jobs are alike
_COMPARED = 8
_ZONE_STEP, _MOST_OFFSET = 900, 14 * 3600


class _Span(NamedTuple):
    first_row: int
    has_ids: bool
    sources: Sequence[str] | None
    submits: Sequence[float] | None
    bases: list[frozenset[str]]


class _Record(NamedTuple):
    row: int
    file: int
    source: str | None
    #: The submit, the arrival and the start
    times: tuple[float, ...]
    #: The run time, and that of all attempts
    runs: set[float]
    bases: list[frozenset[str]]


class Repeats:
    """Exports overlap. A requeued job's attempts, and ids that came round, have other submits."""

    def __init__(self, dates: Sequence[Dates]) -> None:
        self._spans: list[_Span] = []
        self._dates = dates
        #: How much each file says about a job
        self._detail: dict[int, float] = {}

    def note(self, first_row: int, file: int, batch: Batch, jobs: JobRecords) -> None:
        """These jobs, less the skipped ones, follow from that row of the trace on."""
        sources, submits = jobs.sources, jobs.submits
        if sources is not None and sources.count(sources[0]) == len(sources):
            sources = sources[:1]
        elif sources is not None:
            sources = [source for index, source in enumerate(sources) if index not in jobs.skips]
        if submits is not None:
            submits = array("d", submits)
            for index in sorted(jobs.skips, reverse=True):
                del submits[index]
        bases = [frozenset(filter(batch.__contains__, names)) for names in _BASES]
        self._spans.append(_Span(first_row, jobs.has_ids, sources, submits, bases))
        self._detail.setdefault(file, inf if batch.real_ads else len(batch.names))

    def among(self, trace: Trace, gone: Collection[int]) -> dict[int, str]:
        """The rows that repeat another, with the reason. The record that says most stays."""
        records = [record for record in self._suspects(trace) if record.row not in gone]
        self._refuse_other_zones(trace, records)
        kept: defaultdict[tuple[str, float, float], list[_Record]] = defaultdict(list)
        dropped: dict[int, str] = {}
        for record in sorted(records, key=lambda record: -self._detail[record.file]):
            times = {time for time in record.times if not isnan(time)}
            times |= {time // 60 * 60 for time in times if record.source is not None}
            near = [kept[trace.ids[record.row], run, t] for run in record.runs for t in times]
            if any(_is_same_job(trace, one, record) for each in near for one in each):
                dropped[record.row] = "it repeats an earlier record"
            else:
                for each in near:
                    each += [record] * (len(each) < _COMPARED)
        return dropped

    def _suspects(self, trace: Trace) -> list[_Record]:
        """The records that share their id and a run time with another."""
        runtime, lost = trace.column("runtime"), trace.column("lost_time")
        last = list(zip(trace.ids, runtime, strict=True))
        whole = {row: (last[row][0], runtime[row] + t) for row, t in enumerate(lost) if t > 0}
        counts = Counter([*last, *whole.values()])
        # Files may have settled the hour that came twice in different ways.
        shown = {later: t for dates in self._dates for t, later in dates.repeated.items()}
        file, arrival, wait = map(trace.column, ("file", "submit", "recorded_wait"))
        records = []
        for row, key in enumerate(last):
            if counts[key] == 1 and (row not in whole or counts[whole[row]] == 1):
                continue
            span = self._spans[bisect_right(self._spans, row, key=lambda s: s.first_row) - 1]
            if span.has_ids and (span.sources is not None or len(self._dates) > 1):
                place, sources = row - span.first_row, span.sources
                source = None if sources is None else sources[min(place, len(sources) - 1)]
                submit = arrival[row] if span.submits is None else span.submits[place]
                times = tuple(
                    shown.get(t, t) for t in (submit, arrival[row], arrival[row] + wait[row])
                )
                runs = {key[1], whole.get(row, key)[1]}
                records.append(_Record(row, int(file[row]), source, times, runs, span.bases))
        return records

    def _refuse_other_zones(self, trace: Trace, records: Sequence[_Record]) -> None:
        """A job whose local time is hours off its Unix time in another file shows a zone."""
        exact: dict[tuple[str, str, float, float], _Record] = {}
        for local in False, True:
            for record in records:
                row, submit = record.row, record.times[0]
                if record.source is None or self._dates[record.file].are_local != local:
                    continue
                key = trace.ids[row], trace.owners[row], min(record.runs), submit % _ZONE_STEP
                if not local:
                    exact[key] = record
                elif key in exact and 0 < abs(off := submit - exact[key].times[0]) <= _MOST_OFFSET:
                    cause = (
                        f"job {excerpt(key[0])} is {off / 3600:+g} h off its record in "
                        f"{trace.files[exact[key].file]}, so this file has local times; give their "
                        "zone as workload.timezone"
                    )
                    line = int(trace.numbers["line"][row])
                    raise InputError.at(trace.files[record.file], line, cause)


def _is_same_job(trace: Trace, one: _Record, other: _Record) -> bool:
    owner, cores = (
        column[one.row] == column[other.row] for column in (trace.owners, trace.numbers["cores"])
    )
    if one.source is None or other.source is None:
        # One file may give a name to many jobs that are alike.
        return one.file != other.file and one.times[1] == other.times[1] and owner and cores
    if one.source and other.source and one.source != other.source:
        return False
    # A spreadsheet may have dropped the seconds.
    submit, arrival, start = (
        a == b or (one.file != other.file and (a == b // 60 * 60 or b == a // 60 * 60))
        for a, b in zip(one.times, other.times, strict=True)
    )
    # An export may have only the time at which a job became eligible.
    if not (submit or arrival or (start and isnan(one.times[0] + other.times[0]))):
        return False
    facts = owner, cores, start or isnan(one.times[2] + other.times[2])
    return all(same or a != b for same, a, b in zip(facts, one.bases, other.bases, strict=True))
