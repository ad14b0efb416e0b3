"""slurmctld's parts, put together for one run."""

from collections.abc import Callable
from math import ceil, inf

from lapis_sim.model.job import UNFINISHED, Job
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.allocator import Allocator
from lapis_sim.scheduling.slurm.backfill import BackfillPass
from lapis_sim.scheduling.slurm.closures import Closures
from lapis_sim.scheduling.slurm.demands import Demand, Demands
from lapis_sim.scheduling.slurm.entries import Entries
from lapis_sim.scheduling.slurm.evictions import Evictions
from lapis_sim.scheduling.slurm.fair_share import FairShare
from lapis_sim.scheduling.slurm.heterogeneous import untie_hopeless
from lapis_sim.scheduling.slurm.limits import SiteLimits
from lapis_sim.scheduling.slurm.lull import Lull
from lapis_sim.scheduling.slurm.main_pass import MainPass
from lapis_sim.scheduling.slurm.meters import Periods
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.past_usage import charge_past, take_stated_usage
from lapis_sim.scheduling.slurm.pending import Bunch, Entry, Pending
from lapis_sim.scheduling.slurm.planner import Planner
from lapis_sim.scheduling.slurm.preemption import Preemption
from lapis_sim.scheduling.slurm.priority import Priority
from lapis_sim.scheduling.slurm.runs import Run, Runs
from lapis_sim.scheduling.slurm.share_history import ShareHistory
from lapis_sim.scheduling.slurm.site import DAY, Site
from lapis_sim.scheduling.slurm.submit_limits import SubmitLimits
from lapis_sim.scheduling.slurm.timers import Timers

#: The seconds between two checks of the jobs' time limits
_LIMIT_CHECK = 30.0


class Controller:
    """The callables are the scheduler's; `Allocator`, `Priority` and `Entries` describe them."""

    def __init__(
        self,
        site: Site,
        context: Context,
        parts: Parts,
        nodes: Nodes,
        *,
        start: Callable[[Entry, Placement], None],
        release: Callable[[Job], None],
        match: Callable[[Entry, int], Placement | None] | None,
        site_factor: Callable[[Job], float] | None,
        predicts: bool,
    ) -> None:
        clock, epoch = context.clock, context.trace.epoch
        self.site, self.context, self._clock, self._nodes = site, context, clock, nodes
        self._boot = -float(context.random.stream("slurm/boot").randrange(1, int(DAY)))
        if site.boot_time is not None:
            self._boot = site.boot_time - epoch
        self.timers = Timers(site.passes, self._boot)
        self.periods = periods = Periods(clock, site.priorities, self._boot, epoch)
        shares = FairShare(site.associations, periods, site.priorities)
        self.priority = Priority(site, nodes, periods, shares, site_factor)
        self.limits = limits = SiteLimits(site, periods)
        self.closures = closures = Closures(site.reservations, nodes, parts, context)
        self.runs = runs = Runs(clock, nodes, limits, periods)
        preemption = Preemption(site, nodes, clock)
        self.evictions = Evictions(context, nodes, runs, preemption, site.job_requeue, release)
        self.submits = SubmitLimits(clock, release)
        precedes = preemption.precedes if preemption.is_on else None
        self.pending = Pending(self.priority.of, precedes, self._is_to_come)
        self.demands = demands = Demands(site, nodes, parts, context)
        self.entries = Entries(
            site, context, parts, demands, shares, limits, closures, preemption.gives_way, predicts
        )
        self.entries.keeps_apart = site_factor is not None or match is not None
        if context.trace.past:
            charge_past(context.trace.past, self.entries, limits, periods)
            take_stated_usage(context, shares, periods)
        self.allocator = Allocator(
            clock, nodes, parts, closures, limits, runs, preemption, self.evictions, start, match
        )
        self._planner = Planner(site, context, nodes, closures, self.allocator)
        is_timed = closures.exist or preemption.is_on or site.passes.bf_min_age_reserve
        self._lull = None if is_timed or match else Lull(nodes, site.passes.bf_window)
        is_sampled = site.priorities.is_multifactor and context.has_result
        self._history = ShareHistory(context, periods, shares) if is_sampled else None
        #: The jobs of srun and salloc that came in this instant
        self._interactive: list[Bunch] = []
        self.is_backfilling = False
        #: One that had room when last asked, and so is the first to ask
        self._hopeful: Demand | None = None
        context.recorder.listeners += [self.evictions]
        context.recorder.listeners += [self.submits] * site.enforces_limits

    def _is_to_come(self, row: int) -> bool:
        recorder = self.context.recorder
        return recorder.state[row] is UNFINISHED and not recorder.start[row] >= 0

    def add(self, job: Job, bunch: Bunch) -> None:
        self.pending.add(job, bunch)
        entry = bunch.entries[0]
        if self._history:
            self._history.users[entry.branch] = None
        if entry.demand.submission.is_interactive and not self.site.passes.defer:
            self._interactive.append(bunch)
        if bunch.reservation and (start := self.closures.next_start(bunch.reservation)):
            self.context.last_submit = max(self.context.last_submit, start)

    def forget(self, job: Job) -> None:
        """It is no longer for the controller to release the job."""
        self.evictions.forget(job)
        self.submits.held.discard(job)

    def in_order(self) -> list[Entry]:
        self.limits.update()
        return self.pending.in_order(self.periods.last if self.priority.changes_with_time else 0)

    def make_passes(self) -> float:
        """Those that are due. Returns when the next is, if that could start anything."""
        now, settings, allocator = self._clock.time, self.site.passes, self.allocator
        if self.pending.parts:
            untie_hopeless(self.pending, self._nodes)
        if self._interactive:
            self._try_interactive()
        is_due, is_full = self.timers.take_main(now)
        if is_due and self._has_hope():
            MainPass(settings, allocator, now, allocator.try_to_start).run(self.in_order(), is_full)
        if self.timers.take_backfill(now) and self._has_hope():
            self._backfill(now)
        return self.timers.next_pass(now) if self._has_hope() else inf

    def _backfill(self, now: float) -> None:
        entries, lull = self.in_order(), None if self.pending.parts else self._lull
        if lull and lull.lasts(entries, self.periods.last, now):
            return
        self.is_backfilling = True
        settings, areas = self.site.passes, self.entries.areas
        backfill = BackfillPass(
            settings, self._clock, self.allocator, self._planner, self.pending, areas
        )
        backfill.run(entries)
        self.is_backfilling = False
        if lull:
            lull.note(entries, backfill.plans, now)

    def _has_hope(self) -> bool:
        """Whether any waiting job has room. Without that, only an end or a submit can help."""
        demands = self.pending.demands
        if self._hopeful in demands and self._hopeful and self._hopeful.has_hope(-1):
            return True
        self._hopeful = next((demand for demand in demands if demand.has_hope(-1)), None)
        return self._hopeful is not None

    def _try_interactive(self) -> None:
        """They start on submission, unless a job that goes before them wants any of their nodes."""
        bunches, self._interactive, wanted = self._interactive, [], 0
        one = MainPass(
            self.site.passes, self.allocator, self._clock.time, self.allocator.try_to_start
        )
        for entry in self.in_order():
            while entry.bunch in bunches and entry.bunch.jobs and not entry.whole.mask & wanted:
                if one.consider(entry):
                    break
            if entry.bunch.jobs and not self.allocator.job_limit(entry):
                wanted |= entry.whole.mask

    def time_out(self, run: Run, limit: float) -> float:
        """How long the job can run, at its own speed, before a check finds it over its limit."""
        due = run.start + limit / run.job.speed + run.partition.over_time_limit
        if due == inf:
            return due
        check = self._boot + ceil((due - self._boot) / _LIMIT_CHECK) * _LIMIT_CHECK
        return (check - run.start) * run.job.speed

    def finish_run(self, end: float) -> None:
        recorder = self.context.recorder
        recorder.assumptions["submissions_delayed_by_a_limit"] = len(self.submits.delayed)
        if self._history:
            recorder.tables["fair_share"] = self._history.table(end)
