"""Jobs that are submitted during a run, and so become new rows of the trace."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from lapis_sim.formats.ads import AdBatch, Syntax
from lapis_sim.formats.columns import renames
from lapis_sim.formats.condor_jobs import condor_jobs
from lapis_sim.formats.dates import Dates
from lapis_sim.model.job import SUBMITTED, Job
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.model.trace import Trace
from lapis_sim.settings.typed import Seconds, convert
from lapis_sim.support.errors import InputError
from lapis_sim.workload.feeder import delivery, feed, jobs_of, named_requests
from lapis_sim.workload.selection import settle_limits


class Intake:
    """The way into a scheduler's stream of arrivals, which closes after its last feeder.

    :param kills: whether jobs are killed at their limits
    :param closes: false where jobs of the trace may come at any time
    """

    def __init__(self, scheduler: Any, kills: bool, closes: bool) -> None:
        self._scheduler, self._kills, self._closes = scheduler, kills, closes
        self._stream = scheduler.arrivals
        self._feeders = 0
        self._stream.intake = self

    async def feed(self, jobs: Iterable[Job], deliver: Callable[[Job], Any]) -> None:
        self._feeders += 1
        await feed(jobs, deliver)
        self._feeders -= 1
        if self._closes and not (self._feeders or self._stream.closed):
            await self._stream.close()

    def deliver(self, job: Job) -> None:
        if job.state is SUBMITTED:
            (self._scheduler.enqueue if self._stream.closed else delivery(self._stream))(job)

    def new_job(self, fields: Mapping[str, Any], at: float | str | None) -> Job:
        """One with a row of its own, that has yet to be delivered."""
        context = self._scheduler.context
        trace, now = context.trace, context.clock.time
        time = now if at is None else convert(at, Seconds, "at")
        if time < now:
            raise InputError(f"a job cannot arrive at {time:g} s, since it is {now:g} s")
        row = add_job(trace, fields, time, self._kills)
        context.recorder.add_job()
        context.last_submit = max(context.last_submit, time)
        self._scheduler.job_added(row)
        return next(jobs_of(trace, named_requests(trace, context.offer.named), row))

    def adopt(self, job: Any, at_once: bool = False) -> Job:
        """Give a job that was made in Python a row. Without a run time, it runs for its limit."""
        if isinstance(job, Mapping):
            return self.new_job({key: job[key] for key in job if key != "at"}, job.get("at"))
        if not isinstance(job, Job) or job._trace is not None:
            raise InputError(f"{job!r} cannot be submitted: give a new Job, or a dictionary")
        if not (runtime := job._runtime or job.limit):
            raise InputError("a Job that is made in Python needs a `limit`, for which it runs")
        fields = {"cores": job.cores, "memory": job.memory / MIB, "disk": job.disk / KIB}
        fields |= {"runtime": runtime, "limit": job.limit or runtime}
        fields |= {f"request{name}": amount for name, amount in job.named}
        fields |= {"pieces": job.pieces} if job.pieces > 1 else {}
        is_due = at_once or job.submit_time <= self._scheduler.now
        made = self.new_job(fields, None if is_due else job.submit_time)
        for name in Job.__struct_fields__:
            setattr(job, name, getattr(made, name))
        return job


def add_job(trace: Trace, fields: Mapping[str, Any], at: float, kill: bool) -> int:
    """`fields` has the names of `workload.columns`, or any of a trace. Returns the row."""
    names = renames({name: name for name in fields})
    ad: dict[str, Any] = dict(zip(names.values(), fields.values(), strict=True))
    if "qdate" in ad or "remotewallclocktime" not in ad:
        raise InputError("a job that is submitted needs a `runtime`, and takes its time as `at`")
    for name in ad.keys() & {"remotewallclocktime", "requestwalltime"}:
        ad[name] = convert(ad[name], Seconds, "submit") if isinstance(ad[name], str) else ad[name]
    if "begintime" in ad:
        ad["begintime"] = trace.epoch + convert(ad["begintime"], Seconds, "begin")
    numbers = trace.numbers
    spans = "requestcpus" in ad and "pieces" not in ad and max(numbers["pieces"], default=1) > 1
    if spans and numbers["pieces"] == numbers["cores"]:  # like all jobs of the trace
        ad["pieces"] = ad["requestcpus"]
    row = len(trace)
    ad = {"name": f"added-{len(trace.added) + 1}", "qdate": trace.epoch + at, **ad}
    batch = AdBatch(Path("submit"), [1], [ad], Syntax())
    batch.dates = Dates()
    jobs = condor_jobs(batch, row)
    for cause in (*batch.faults.values(), *jobs.skips.values()):
        raise InputError(f"the job cannot be submitted: {cause}")
    added = {**jobs.numbers, "submit": [at], "file": [0], "record": [0], "line": [0]}
    trace.extend(jobs.ids, jobs.owners, jobs.inputs or [()], added, jobs.labels)
    trace.add_attributes(row, ad)
    settle_limits(trace, kill, row)
    return row
