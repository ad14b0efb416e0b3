"""The running jobs: what they hold of nodes and limits, and what they are charged."""

from dataclasses import dataclass
from math import inf

from lapis_sim.engine.clock import Clock
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Resources
from lapis_sim.parts import limits
from lapis_sim.parts.limits import Needs
from lapis_sim.scheduling.slurm.limits import SiteLimits
from lapis_sim.scheduling.slurm.masks import mask_of
from lapis_sim.scheduling.slurm.meters import Meter, Periods
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.site import Partition


@dataclass(slots=True, eq=False)
class Run:
    job: Job
    entry: Entry
    partition: Partition
    start: float
    #: When Slurm expects it to be gone
    end: float
    shares: dict[int, Resources]
    mask: int
    counted: Needs
    #: Each with what the job adds to it in a second
    rates: list[tuple[Meter, float]]
    #: When its grace time is over, once it has been preempted
    leaves: float = inf


class Runs(dict[Job, Run]):
    def __init__(self, clock: Clock, nodes: Nodes, limits: SiteLimits, periods: Periods) -> None:
        self._clock, self._nodes, self._limits, self._periods = clock, nodes, limits, periods
        #: Those that keep other users off their nodes
        self.owning: dict[Run, None] = {}

    def begin(self, job: Job, entry: Entry, estimate: float) -> Run:
        now, places, rules = self._clock.time, self._nodes.places, entry.rules
        shares = {places[drone]: drone.jobs[job] for drone in job.spanned or (job.drone,)}
        tres = self._limits.with_billing(entry.demand.tres(job, len(shares)), entry.partition)
        counted = tuple([(rule.allowance, tres.get(rule.tres, 0)) for rule in rules.counted])
        billed = tres["billing"] * rules.usage_factor
        rates = [(meter, billed) for meter in entry.branch.meters]
        end = now + estimate / job.speed
        run = self[job] = Run(
            job, entry, entry.partition, now, end, shares, mask_of(shares), counted, rates
        )
        for _, name, allowance, _ in rules.timed:
            amount = tres.get(name, 0) * rules.usage_factor
            allowance.running[run] = amount, now, now + entry.limit
            rates += [(allowance.meter, amount)] if allowance.meter else []
        if entry.keeps_others_off:
            self.owning[run] = None
        self._nodes.occupy(run)
        number = self._periods.last
        for meter, rate in rates:
            meter.start(number, rate, now)
        self.count(run, 1)
        return run

    def end(self, job: Job) -> Run:
        run = self.pop(job)
        self._nodes.vacate(run)
        self.owning.pop(run, None)
        for rule in run.entry.rules.timed:
            del rule.allowance.running[run]
        number = self._periods.last
        for meter, rate in run.rates:
            meter.stop(number, rate, run.start, self._clock.time)
        self.count(run, -1)
        return run

    def count(self, run: Run, sign: int) -> None:
        """Towards limits and licences."""
        rules = run.entry.rules
        limits.count(run.counted + run.entry.licences, sign)
        for _, _, allowance, _ in rules.nodes:
            allowance.count(run.mask, sign)
        for rule in rules.timed:
            rule.allowance.update(self._periods)
