"""What the jobs before a busy start have left in the accounts."""

from math import inf

from lapis_sim.formats.cells import to_amount
from lapis_sim.formats.slurm_values import Fields, text_of
from lapis_sim.model.past import Past
from lapis_sim.model.trace import ONE_MOMENT, USAGE_NOT_APPLIED, Trace
from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.demands import tres_of
from lapis_sim.scheduling.slurm.entries import Entries
from lapis_sim.scheduling.slurm.fair_share import FairShare
from lapis_sim.scheduling.slurm.limits import SiteLimits
from lapis_sim.scheduling.slurm.meters import Meter, Periods
from lapis_sim.workload.feeder import jobs_of, named_requests


def charge_past(past: Past, entries: Entries, limits: SiteLimits, periods: Periods) -> None:
    rows = list(_seconds(past, periods))
    samples = past.jobs.subset(rows)
    offered = [name.removeprefix("request:") for name in samples.numbers]
    for row, job in zip(rows, jobs_of(samples, named_requests(samples, offered)), strict=True):
        partition = entries.first_partition(job)
        branch, qos = entries.charged(job, partition)
        nodes = max(1.0, samples.number("nodes", job.row))
        tres, rules = (
            limits.with_billing(tres_of(job, nodes), partition),
            limits.rules[branch, qos, partition],
        )
        rates: list[tuple[Meter | None, float]] = [
            (meter, tres["billing"]) for meter in branch.meters
        ]
        rates += [(rule.allowance.meter, tres.get(rule.tres, 0)) for rule in rules.timed]
        for meter, rate in rates:
            if meter is not None:
                meter.add(rate * rules.usage_factor * _seconds(past, meter.periods)[row])


def stated_shares(trace: Trace) -> list[Fields] | None:
    """The rows of a snapshot's sshare."""
    if not (trace.stated_usage and trace.stated_usage.origin == "slurm"):
        return None
    from lapis_sim.formats.sshare import read_sshare

    names = {*trace.owners, *map(str.lower, set(trace.labels.get("group", ())))}
    return read_sshare(trace.stated_usage.path, names)


def take_stated_usage(context: Context, shares: FairShare, periods: Periods) -> None:
    """At the snapshot's own instant, what sshare lists replaces what the past jobs gave."""
    trace = context.trace
    if not (trace.stated_usage and 0 <= trace.origin - trace.stated_usage.time <= ONE_MOMENT):
        return
    stated = {
        tuple(text_of(row, name) for name in ("account", "user", "partition")): row["usage"]
        for row in stated_shares(trace) or ()
    }
    for branch in shares.branches:
        own = branch.association
        if (usage := stated.get((own.account, own.user, own.partition))) and usage.text:
            branch.meter.add(usage.read(to_amount) - branch.meter.raw(periods.last))
            context.recorder.assumptions[USAGE_NOT_APPLIED] = 0


def _seconds(past: Past, periods: Periods) -> dict[int, float]:
    reset = periods.last_reset(periods.last)
    return past.seconds(periods.halflife, -inf if reset is None else periods.time_of(reset - 1))
