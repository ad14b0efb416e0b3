"""A record's submit, start, end and run time, each read in the light of the others."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from math import isnan, nan
from typing import NamedTuple

from lapis_sim.formats.job_records import JobRecords, Twice
from lapis_sim.formats.records import Batch

_DAY = 86400.0
#: No job waits for ten years, so a time beyond this beside one in the first day is a date
_SURELY_A_DATE = 3e8
#: A run time that is off by less is rounded, and not off by a change of the clocks
_SLACK = 1000.0


class Times(NamedTuple):
    submits: Sequence[float]
    eligible: Sequence[float]
    starts: Sequence[float]
    ends: Sequence[float]


def unset_starts(submits: Sequence[float], starts: Sequence[float]) -> list[int]:
    """A time that was never set is written as 0, as -1, or as 1970 in some time zone."""
    early = [i for i, start in enumerate(starts) if start < _DAY and start < submits[i]]
    return [i for i in early if starts[i] <= 0 or submits[i] > _SURELY_A_DATE]


def skip_unset(jobs: JobRecords, submits: Sequence[float], starts: Sequence[float]) -> None:
    jobs.skip(unset_starts(submits, starts), "it never started", work=False)
    lacking = [i for i, time in enumerate(submits) if time < _DAY and starts[i] > _SURELY_A_DATE]
    jobs.skip(lacking, "its submit time was never set")


def run_times(batch: Batch, read: Callable[[], Sequence[float]], times: Times) -> Sequence[float]:
    """What `read` gives, once starts and ends have shown whether `02:30` is hours or minutes."""
    took, dates = read(), batch.dates
    if not dates.has_short_durations:
        return took
    spans = [end - start for start, end in zip(times.starts, times.ends, strict=True)]
    if dates.hours_first is None:
        dates.hours_first = True
        in_hours = read()
        votes = sum(
            (abs(span - long) <= 60) - (abs(span - short) <= 60)
            for span, short, long in zip(spans, took, in_hours, strict=True)
        )
        dates.hours_first = votes > 0 if votes else None
        took = in_hours if dates.hours_first else took
    if not dates.hours_first:
        return took
    # The dates may have kept the seconds that the duration lost.
    pairs = zip(spans, took, strict=True)
    return [span if abs(span - t) < 60 and not t % 60 else t for span, t in pairs]


def across_clock_changes(
    batch: Batch, jobs: JobRecords, times: Times, took: Sequence[float]
) -> Times:
    """With each time of an hour that came twice as early as the rest of its record allows.

    `took` is the time from start to end, where the record states it.
    """
    dates = batch.dates
    dates.witness(times.submits, times.starts, times.ends, took)
    repeated = dates.repeated
    if not repeated or all(map(repeated.keys().isdisjoint, times)):
        return times
    rows: list[Sequence[float]] = list(zip(*times, strict=True))
    for index, shown in enumerate(rows):
        if repeated.keys().isdisjoint(shown) or index in jobs.without_work:
            continue
        readings = list(product(*([t, repeated[t]] if t in repeated else [t] for t in shown)))
        flaws = [_flaws(reading, took[index]) for reading in readings]
        best = [each for each, count in zip(readings, flaws, strict=True) if count == min(flaws)]
        first = rows[index] = best[0]
        if isnan(took[index]) and any(abs(_span(each) - _span(first)) > 0 for each in best):
            jobs.in_doubt.add(index)
        if shown[0] in repeated:
            later = next((each for each in best if each[0] > shown[0]), None)
            changes = None if later is None else _changes(first, later, took[index])
            jobs.twice[index] = Twice(shown[0], first[0] == shown[0], changes)
    return Times(*zip(*rows, strict=True))


def table_times(
    batch: Batch, jobs: JobRecords, submits: Sequence[float], starts: Sequence[float]
) -> tuple[Sequence[float], Sequence[float], Sequence[float], Sequence[float]]:
    """The submits, starts, ends and wall-clock times of records with HTCondor's names.

    `starts` is empty if they have none.
    """
    unknown = [nan] * len(batch)
    ends = batch.times("CompletionDate") if "JobCurrentStartDate" in batch else unknown
    times = Times(submits, unknown, starts or unknown, ends)
    took = run_times(batch, lambda: batch.durations("RemoteWallClockTime"), times)
    times = across_clock_changes(batch, jobs, times, took)
    # In HTCondor's own records the wall-clock time shows whether a job ran.
    if starts and (batch.renames or "RemoteWallClockTime" not in batch):
        skip_unset(jobs, times.submits, times.starts)
    return times.submits, starts and times.starts, times.ends, took


def _span(reading: Sequence[float]) -> float:
    return reading[3] - reading[2]


def _flaws(reading: Sequence[float], took: float) -> int:
    known = [time for time in reading if time > _DAY]
    return sum(b < a for a, b in pairwise(known)) + (abs(_span(reading) - took) > _SLACK)


def _changes(first: Sequence[float], later: Sequence[float], took: float) -> dict[str, float]:
    submit, eligible, start, end = (b - a for a, b in zip(first, later, strict=True))
    arrival = eligible if first[1] >= first[0] else submit
    changes = {
        "submit": arrival,
        "recorded_wait": start - arrival,
        "runtime": end - start if isnan(took) else nan,
        "held_as_recorded": arrival - submit,
        "begin": arrival - submit,
        "queued_until": end - submit,
    }
    return {name: change for name, change in changes.items() if not isnan(change)}
