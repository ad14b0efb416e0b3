"""For `explain`: Slurm's own reason why a job waits, and the terms of its priority."""

from lapis_sim.model.job import Job
from lapis_sim.scheduling.base import Hindrance
from lapis_sim.scheduling.slurm import main_pass
from lapis_sim.scheduling.slurm.controller import Controller

_NO_PASS = "None: it had room, but the next pass had not come"
_MEANINGS = {
    main_pass.PRIORITY: "a job before it was waiting for nodes of its partition",
    main_pass.RESOURCES: "the nodes that it may have were busy, or kept for a job before it",
    main_pass.NOT_AVAILABLE: "too few of its nodes were up, unreserved and not kept for others",
    main_pass.RESERVATION: "its reservation had not begun",
    main_pass.PARTITION_DOWN: "its partition starts no jobs",
}


def hindrance(slurm: Controller, job: Job) -> Hindrance:
    """What a main pass would find now. Of several partitions, the first in the queue speaks."""
    allocator, bunch = slurm.allocator, slurm.pending.bunches[job]
    now = slurm.context.clock.time
    one = main_pass.MainPass(slurm.site.passes, allocator, now, allocator.pretend_to_start)
    for entry in slurm.in_order():
        reason = one.consider(entry)
        if entry.bunch is not bunch:
            continue
        if reason == main_pass.RESOURCES and job is not bunch.first and not bunch.is_array:
            reason = one.consider(entry)
        if reason not in _MEANINGS:
            return Hindrance(reason or _NO_PASS)
        closer = one.closers.get(bunch.reservation or entry.whole)
        detail = ""
        if closer and reason == main_pass.PRIORITY:
            detail = f"that was {closer.bunch.first.described}"
        return Hindrance(f"{reason}: {_MEANINGS[reason]}", detail)
    return Hindrance(_NO_PASS)


def standing(slurm: Controller, job: Job) -> str | None:
    if job in slurm.runs and job.done and job.attempts > 1:
        return "It went on from where it had been suspended."
    if run := slurm.runs.get(job):
        by = "the backfill pass" if slurm.is_backfilling else "the main pass"
        entry, opening = run.entry, f"It was started by {by}, with"
    else:
        slurm.in_order()
        entry, opening = slurm.pending.bunches[job].entries[0], "In the end it had"
    where = f" in the partition {entry.partition.name}" if entry.partition.name else ""
    if not (terms := slurm.priority.terms(entry)):
        return f"{opening} the priority of its submit (priority/basic){where}."
    shown = ", ".join(f"{name} {value:,.0f}" for name, value in terms.items() if value)
    return f"{opening} the priority {entry.priority:,}{where}: {shown or 'all terms are 0'}."
