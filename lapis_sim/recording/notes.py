"""What the user must be told: input that had no effect, and why jobs did not finish."""

from collections import Counter
from collections.abc import Collection

from lapis_sim.model.job import UNFINISHED
from lapis_sim.running.context import Context
from lapis_sim.scheduling.base import JobScheduler, parts_of

_MOST_WARNINGS = 5


def count_unused_input(
    scheduler: JobScheduler, resources: Collection[str], moves_data: bool
) -> None:
    context, recorded_policy = scheduler.context, scheduler.applies_recorded_policy()
    trace, assumptions = context.trace, context.recorder.assumptions
    for fact in (*scheduler.applied_facts(), *parts_of(scheduler).applied_facts()):
        assumptions[f"jobs_with_{fact}_not_applied"] = 0
    if "node counts" not in parts_of(scheduler).in_use:
        several = sum(count > 1 for count in trace.numbers.get("nodes", ()))
        assumptions["jobs_with_node_count_not_applied"] = several
    real = [drone.real_ad for drone in context.offer.drones]
    if "requirements" in trace.attribute_names and not (recorded_policy and all(real)):
        assumptions["jobs_with_requirements_not_applied"] = len(trace)
    assumptions["drones_with_start_not_applied"] = sum(
        not (recorded_policy and drone.real_ad)
        for drone in context.offer.drones
        if "start" in drone.attributes or "requirements" in drone.attributes
    )
    for column, amounts in trace.numbers.items():
        name = column.removeprefix("request:")
        unstated = name in ("memory", "disk") and not context.offer.largest(name)
        unstated |= name != column and all(name in d.ignored for d in context.offer.drones)
        if unstated or (name != column and name not in resources):
            assumptions[f"jobs_with_{name}_not_counted"] = sum(map(bool, amounts))
    if not len(trace) and trace.skipped:
        ((reason, count),) = Counter(record.reason for record in trace.skipped).most_common(1)
        context.recorder.warnings.append(f"no job is left to simulate; of {count:,}: {reason}")
    if not moves_data:
        assumptions["jobs_with_input_files_not_simulated"] = len(trace) - trace.inputs.count(())


def explain_unfinished(
    context: Context, scheduler: JobScheduler, ended_by: str, end: float
) -> None:
    recorder, submit = context.recorder, context.trace.column("submit")
    moment = "the run was interrupted" if ended_by == "interrupt" else "the run ended"
    objections: Counter[str] = Counter()
    for job in scheduler.job_queue:
        if objection := scheduler.why_waiting(job):
            objections[objection] += 1
        recorder.reason[job.row] = objection or f"still waiting when {moment}"
    for job, hold in context.life.held.items():
        recorder.reason[job.row] = f"still held when {moment}: {hold.reason}"
    for row, state in enumerate(recorder.state):
        if state is UNFINISHED and not recorder.reason[row]:
            if recorder.start[row] >= 0:
                recorder.reason[row] = f"still running when {moment}"
            else:
                stage = "submitted" if submit[row] > end else "in the queue"
                recorder.reason[row] = f"not {stage} when {moment}"
    recorder.warnings += [
        f"{count:,} jobs never matched: {objection}"
        for objection, count in objections.most_common(_MOST_WARNINGS)
    ]
