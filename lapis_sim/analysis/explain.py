"""Why one job waited, was refused or never ran, found by replaying the run."""

import os
import re
from collections import Counter, defaultdict
from contextlib import nullcontext
from typing import Any

import polars as pl

from lapis_sim.engine.clock import OBSERVE
from lapis_sim.model.job import REJECTED, WAITING, Job
from lapis_sim.model.resources import describe
from lapis_sim.results.result import Result
from lapis_sim.running.monitor import Monitor
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.base import Hindrance, JobScheduler
from lapis_sim.settings.plugins import built_in_only
from lapis_sim.simulator import Simulator
from lapis_sim.support.errors import InputError, printable
from lapis_sim.support.units import duration, moment

#: Drones times events up to which the job is looked at after every event
_AFFORDABLE = 500_000
#: The looks at even steps, which also catch what changes by time alone
_LOOKS = 200
_MOST_SHOWN = 3


def explain(
    result: Result | str | os.PathLike[str], job_id: str | int, *, run_code: bool = False
) -> str:
    """`lapis-sim explain`, from Python.

    :param run_code: load the code that the scenario names; implied for a run of this process
    """
    if not isinstance(result, Result):
        result = Result.load(result)
    jobs, skipped = (t.filter(job_id=str(job_id)) for t in (result.jobs, result.skipped))
    with nullcontext() if run_code or result.is_own else built_in_only():
        stories = [_story(result, job) for job in jobs.head(_MOST_SHOWN).iter_rows(named=True)]
    stories += [
        "Job {job_id} ({file}, line {line}) was not simulated: {reason}.".format(**record)
        for record in skipped.head(_MOST_SHOWN).iter_rows(named=True)
    ]
    if not stories:
        examples = ", ".join(result.jobs["job_id"].head(3))
        raise InputError(f"the run has no job {job_id!r}; its ids look like {examples}")
    if more := len(jobs) + len(skipped) - len(stories):
        stories.append(f"{more:,} more jobs have this id.")
    return printable(re.sub(r"(?<![\d,.])1 cores", "1 core", "\n\n".join(stories)))


def _story(result: Result, job: dict[str, Any]) -> str:
    submit, start, end = job["submission_time"], job["starting_time"], result.summary["end_time"]
    owner = f" (owner {job['owner']})" if job["owner"] else ""
    lines = [f"Job {job['job_id']}{owner} came on {moment(submit)}."]
    if submit > end:
        return f"{lines[0]} The run had ended by then, on {moment(end)}."
    watcher = _replay(result, job, end if start is None else start)
    if asked := watcher.job:
        wanted = describe({name: n for name, n in asked.resources.items() if n})
        lines[0] += f" It asked for {wanted}, and its limit was {duration(asked.limit)}."
    for lost in result.attempts.filter(row=job["row"]).iter_rows(named=True):
        span = f"{moment(lost['starting_time'])} to {moment(lost['finish_time'])}"
        lines.append(f"It ran from {span} on {lost['drone']}, and was stopped: {lost['reason']}.")
    if start is not None:
        waited = job["waiting_time"]
        wait = f"after {duration(waited)}" if waited else "at once"
        lines.append(f"It started {wait}, on {job['drone']}.")
    if job["final_state"] != "completed":
        verb = "is" if job["final_state"] == "unfinished" else "was"
        lines.append(f"It {verb} {job['final_state']}: {job['reason']}.")
    lines += [f"  - {note}" for note in watcher.refusal]
    lines += watcher.account()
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


def _replay(result: Result, job: dict[str, Any], until: float) -> "_Watcher":
    settings = result.settings | {"monitoring": {}, "until": until}
    try:
        simulator = Simulator(Scenario.from_dict(settings))
    except InputError as error:
        advice = ". If you trust it, give --run-code" * ("no code is loaded" in str(error))
        raise InputError(f"the run cannot be replayed: {error}{advice}") from None
    submit = job["submission_time"]
    times = pl.col("submission_time", "starting_time", "finish_time")
    events = sum(result.jobs.select(times.is_between(submit, until).sum()).row(0))
    watcher = _Watcher(simulator, job["row"], until, events * len(result.drones) <= _AFFORDABLE)
    simulator.add_monitor(watcher)
    try:
        simulator.run()
    except KeyboardInterrupt:
        if not watcher.stopped:
            raise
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
        raise InputError(
            "the replay differs from the run: its input files or code have changed, "
            "or it had parts that were made in Python"
        )
    return watcher


class _Watcher(Monitor):
    """Between two looks, the job is taken to wait for what the first one found."""

    def __init__(self, simulator: Simulator, row: int, until: float, every_event: bool) -> None:
        self._simulator, self._clock = simulator, simulator.context.clock
        self._row, self.until, self._every_event = row, until, every_event
        self.job: Job | None = None
        self.refusal: list[str] = []
        self.stopped = self._look_due = False
        self._seconds: defaultdict[str, defaultdict[str, float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._last: tuple[float, Hindrance] | None = None

    def job_submitted(self, job: Job) -> None:
        if job.row == self._row:
            self.job = job
            for look in range(_LOOKS):
                time = job.submit_time + (self.until - job.submit_time) * look / _LOOKS
                self._clock.call_at(time, OBSERVE, self._look)
        self._changed(job)

    def job_ended(self, job: Job) -> None:
        if job is self.job and job.state is REJECTED:
            self.refusal = self._simulator.scheduler.why_refused(job)
            self.until, self.stopped = self._clock.time, True
            self._simulator.interrupt()
        self._changed(job)

    def _changed(self, what: Any) -> None:
        if self.job and not self._look_due and (self._every_event or what is self.job):
            self._look_due = True
            self._clock.call_at(self._clock.time, OBSERVE, self._look)

    job_started = drone_registered = drone_unregistered = _changed  # type: ignore[assignment]

    def _look(self, _: object) -> None:
        self._look_due = False
        self._close(self._clock.time)
        if self.job and self.job.state is WAITING:
            self._last = self._clock.time, _hindrance(self._simulator.scheduler, self.job)

    def _close(self, time: float) -> None:
        if self._last and time > self._last[0]:
            since, (cause, detail) = self._last
            self._seconds[cause][detail] += time - since
        self._last = None

    def account(self) -> list[str]:
        self._close(self.until)
        totals = {cause: sum(parts.values()) for cause, parts in self._seconds.items()}
        how = "" if self._every_event else f", from {_LOOKS} looks at even steps"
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


def _hindrance(scheduler: JobScheduler, job: Job) -> Hindrance:
    piece, drones = job.piece, scheduler.drone_list
    rooms = {drone: room for drone in drones if (room := drone.room_for(piece))}
    roomy = list(rooms) if sum(rooms.values()) >= job.pieces else []
    if found := scheduler.hindrance(job, roomy):
        return found
    if roomy:
        return Hindrance("there was room, but the policy did not start it")
    offer = scheduler.context.offer
    large = [drone for drone in drones if offer.shape_of(drone).fits(piece)]
    if not large:
        return Hindrance("no drone that is large enough was up")
    if job.pieces > 1 or len(large) == 1:
        free = {name: sum(d.free.get(name, 0) for d in large) for name in job.resources}
        short = [name for name, amount in job.resources.items() if amount > free[name]]
        state = f"it could have had {describe({name: free[name] for name in short})}"
        if not short:
            return Hindrance("enough was free, but not together on the drones")
    else:
        lacks = Counter(name for drone in large for name in drone.lacks(job))
        short = [name for name, count in lacks.items() if count == max(lacks.values())]
        counts = " and ".join(f"{count:,} lacked {name}" for name, count in lacks.most_common())
        state = f"of {len(large):,} drones that are large enough, {counts}"
    held = Counter[str]()
    for drone in large:
        for other, share in drone.jobs.items():
            held[other.owner] += share.cores
    holder = "".join(f"; owner {owner} held the most" for owner, _ in held.most_common(1) if owner)
    return Hindrance(f"not enough {' and '.join(short)} free", state + holder)
