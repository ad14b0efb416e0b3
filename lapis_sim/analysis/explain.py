"""Why one job waited, was refused or never ran, found by replaying the run."""

import os
import re
from collections import defaultdict
from contextlib import closing, nullcontext
from itertools import pairwise
from typing import Any

import polars as pl

from lapis_sim.analysis.hindrances import hindrance
from lapis_sim.model.job import REJECTED, REMOVED, STARTING, WAITING, Job
from lapis_sim.model.resources import describe
from lapis_sim.results.result import FORMAT, Result
from lapis_sim.running.monitor import Monitor
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.registry import SchedulerFactory
from lapis_sim.settings.plugins import built_in_only
from lapis_sim.simulator import Simulator
from lapis_sim.support.copies import place
from lapis_sim.support.errors import InputError, printable
from lapis_sim.support.units import duration, moment

#: Drones times events up to which the job is looked at after every event
_AFFORDABLE = 500_000
#: The looks at even steps, which also catch what changes by time alone
_LOOKS = 200
_MOST_SHOWN = 3
_TIMES = ("submission_time", "starting_time", "finish_time", "start", "end", "up_time", "down_time")


def explain(
    result: Result | str | os.PathLike[str],
    job_id: str | int,
    *,
    run_code: bool = False,
    scheduler: SchedulerFactory | None = None,
) -> str:
    """`lapis-sim explain`, from Python.

    :param run_code: load the code that the scenario names; implied for a run of this process
    :param scheduler: the run's class, if that has no name by which it could be loaded
    """
    if not isinstance(result, Result):
        result = Result.load(result)
    jobs, skipped = (t.filter(job_id=str(job_id)) for t in (result.jobs, result.skipped))
    with nullcontext() if run_code or result.is_own else built_in_only():
        shown = jobs.head(_MOST_SHOWN).iter_rows(named=True)
        stories = [_story(result, job, scheduler) for job in shown]
    stories += [
        f"Job {job_id} ({place(record['file'], record['line'])}) was not simulated: "
        f"{record['reason']}."
        for record in skipped.head(_MOST_SHOWN).iter_rows(named=True)
    ]
    if not stories:
        examples = ", ".join(result.jobs["job_id"].head(3))
        raise InputError(f"the run has no job {job_id!r}; its ids look like {examples}")
    if more := len(jobs) + len(skipped) - len(stories):
        stories.append(f"{more:,} more jobs have this id.")
    return printable(re.sub(r"(?<![\d,.])1 cores", "1 core", "\n\n".join(stories)))


def _story(result: Result, job: dict[str, Any], scheduler: SchedulerFactory | None) -> str:
    submit, start, end = job["submission_time"], job["starting_time"], result.summary["end_time"]
    owner = f" (owner {job['owner']})" if job["owner"] else ""
    lines = [f"Job {job['job_id']}{owner} came on {moment(submit)}."]
    if (earlier := job.get("waited_before")) is not None:
        ran = "" if job["ran_before"] is None else f", and run for {duration(job['ran_before'])}"
        lines = [f"Job {job['job_id']}{owner} had waited for {duration(earlier)}{ran} by time 0."]
    if submit > end:
        if job.get("workflow"):
            return f"Job {job['job_id']}{owner} was not submitted: the run ended before its turn."
        return f"{lines[0]} The run had ended by then, on {moment(end)}."
    if (removal := job.get("removal_time")) is not None:
        end = removal
    watcher = _replay(result, job, end if start is None else start, scheduler)
    if asked := watcher.job:
        wanted = describe({name: n for name, n in asked.resources.items() if n})
        lines[0] += (
            f" It asked for {wanted}, and its limit was {duration(asked.limit + asked.done)}."
        )
    if workflow := job.get("workflow"):
        lines.append(f"It is a node of the workflow {workflow}.")
    for lost in result.attempts.filter(row=job["row"]).iter_rows(named=True):
        span = f"{moment(lost['starting_time'])} to {moment(lost['finish_time'])}"
        lines.append(f"It ran from {span} on {lost['drone']}, and was stopped: {lost['reason']}.")
    for hold in result.holds.filter(row=job["row"]).iter_rows(named=True):
        ending = "on" if hold["end"] is None else f"to {moment(hold['end'])}"
        name = watcher.hold_names.get(hold["reason"])
        reason = f"{name}, {hold['reason']}" if name else hold["reason"]
        lines.append(f"It was held from {moment(hold['start'])} {ending}: {reason}.")
    if start == 0 and job.get("ran_before") is not None:
        lines.append(f"It ran on, on {job['drone']}.")
        watcher.standing = None
    elif start is not None:
        waited = job["waiting_time"]
        wait = f"after {duration(waited)}" if waited else "at once"
        lines.append(f"It started {wait}, on {job['drone']}.")
    if job["final_state"] != "completed":
        verb = "is" if job["final_state"] == "unfinished" else "was"
        lines.append(f"It {verb} {job['final_state']}: {job['reason']}.")
    lines += [f"  - {note}" for note in watcher.refusal]
    lines += [*watcher.account(), *filter(None, [watcher.standing])]
    began = pl.col("starting_time")
    passing = result.jobs.filter(pl.col("submission_time") > submit, began < watcher.until)
    for lost in result.attempts.filter(row=job["row"]).iter_rows(named=True):
        passing = passing.filter(
            ~began.is_between(lost["starting_time"], lost["finish_time"], "left")
        )
    passed = len(passing)
    if passed and job["final_state"] != "rejected":
        lines.append(f"Jobs that came later and started before it: {passed:,}.")
    return "\n".join(lines)


def _replay(
    result: Result, job: dict[str, Any], until: float, scheduler: SchedulerFactory | None
) -> "_Watcher":
    settings = result.settings | {"monitoring": {}, "until": until}
    try:
        simulator = Simulator(Scenario.from_dict(settings), scheduler=scheduler)
    except InputError as error:
        advice = ". If you trust it, give --run-code" * ("no code is loaded" in str(error))
        raise InputError(f"the run cannot be replayed: {error}{advice}") from None
    watcher = _Watcher(simulator, job["row"], until)
    looks, watcher.every_event = _looks(result, job["submission_time"], until, job["row"])
    simulator.add_monitor(watcher)
    with closing(simulator):
        watcher.watch(looks)
    trace, recorder, row = simulator.context.trace, simulator.context.recorder, job["row"]
    again = row < len(trace) and trace.ids[row] == job["job_id"]
    started = recorder.start[row] if again and recorder.start[row] >= 0 else None
    ends = result.jobs["finish_time"]
    if again := again and len(trace) == len(ends):
        cores, limit = (trace.column(name)[row] for name in ("cores", "limit"))
        asked = job["requested_number_of_resources"], job["requested_time"], job["owner"] or ""
        same_ends = (pl.Series(recorder.finish) == ends).filter(ends < watcher.until).all()
        if result.summary["assumptions"].get("limits_raised_for_slow_data"):
            limit = max(limit, job["requested_time"])
        again = (cores, limit, trace.owners[row]) == asked and same_ends
    if not again or started != job["starting_time"]:
        cause = "its input files or code have changed, or it had parts that were made in Python"
        if result.summary["format"] < FORMAT:
            cause = (
                f"it is from an earlier release, whose rules differ (see the changelog), or {cause}"
            )
        raise InputError(f"the replay differs from the run: {cause}")
    return watcher


def _looks(result: Result, submit: float, until: float, row: int) -> tuple[list[float], bool]:
    """When to look at the job, and whether that is after every event."""
    spans = [result.jobs, result.attempts, result.holds]
    events = _times([*spans, result.drones], submit, until)
    if not (every_event := len(events) * len(result.drones) <= _AFFORDABLE):
        events = _times([table.filter(row=row) for table in spans], submit, until)
    steps = {submit + (until - submit) * look / _LOOKS for look in range(_LOOKS)}
    return sorted(events | steps | {until}), every_event


def _times(tables: list[pl.DataFrame], start: float, end: float) -> set[float]:
    columns = (table[name] for table in tables for name in table.columns if name in _TIMES)
    return {time for each in columns for time in each.filter(each.is_between(start, end))}


class _Watcher(Monitor):
    """Between two looks, the job is taken to wait for what the first one found."""

    def __init__(self, simulator: Simulator, row: int, until: float) -> None:
        self._simulator, self._row, self.until = simulator, row, until
        self.job: Job | None = None
        self.refusal: list[str] = []
        self.standing: str | None = None
        self.hold_names = simulator.scheduler.hold_names
        self.every_event = True
        self._seconds: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )

    def job_submitted(self, job: Job) -> None:
        if job.row == self._row:
            self.job = job

    def job_started(self, job: Job) -> None:
        if job is self.job:
            self.standing = self._simulator.scheduler.standing(job)

    def job_ended(self, job: Job) -> None:
        if job is self.job and job.state in (REJECTED, REMOVED):
            self.until = min(self.until, self._simulator.now)
            if job.state is REJECTED:
                self.refusal = self._simulator.scheduler.why_refused(job)

    def watch(self, looks: list[float]) -> None:
        self._simulator.advance(looks[0])
        for time, following in pairwise(looks):
            if time >= self.until:
                break
            waits = self.job and self.job.state is WAITING
            found = hindrance(self._simulator.scheduler, self.job) if self.job and waits else None
            if self.job and waits:
                self.standing = self._simulator.scheduler.standing(self.job)
            if self.job and self.job.state is STARTING:
                found = Hindrance("it had its slot, and was being set up")
            self._simulator.advance(following)
            if found and (seconds := min(following, self.until) - time) > 0:
                self._seconds[found.cause][found.detail] += seconds

    def account(self) -> list[str]:
        totals = {cause: sum(parts.values()) for cause, parts in self._seconds.items()}
        how = "" if self.every_event else f", from {_LOOKS} looks at even steps"
        lines = [f"Why it waited{how}:"] if totals else []
        for cause in sorted(totals, key=lambda cause: -totals[cause]):
            share = totals[cause] / sum(totals.values())
            lines.append(f"  {duration(totals[cause])} ({share:.0%}): {cause}")
            details = sorted(self._seconds[cause].items(), key=lambda item: -item[1])
            lines += [
                f"    - for {duration(seconds)}, {detail}"
                for detail, seconds in details[:_MOST_SHOWN]
                if detail
            ]
        return lines
