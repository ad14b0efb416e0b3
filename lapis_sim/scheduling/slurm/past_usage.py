"""What the jobs before a busy start have left in the accounts."""

from math import inf

from lapis_sim.model.past import Past
from lapis_sim.scheduling.slurm.demands import tres_of
from lapis_sim.scheduling.slurm.entries import Entries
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


def _seconds(past: Past, periods: Periods) -> dict[int, float]:
    reset = periods.last_reset(periods.last)
    return past.seconds(periods.halflife, -inf if reset is None else periods.time_of(reset - 1))
