"""Simulating the queue of one instant, again and again."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from math import inf, isnan

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.traces import TraceCache
from lapis_sim.model.job import EVICTED, Job
from lapis_sim.model.trace import Trace
from lapis_sim.recording.notes import explain_unfinished
from lapis_sim.running.listener import Listener
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.registry import SchedulerFactory
from lapis_sim.simulator import Simulator
from lapis_sim.studies.forecast import effort
from lapis_sim.studies.forecast.arrivals import Arrivals, untie
from lapis_sim.workload.run_times import LikeJobs
from lapis_sim.workload.selection import make_ready
from lapis_sim.workload.settings import Workload
from lapis_sim.workload.span import carry_in

Loader = Callable[[Sequence[TraceFile], Workload], Trace]
_FEWEST_ARRIVALS = 1000


class Trial(Simulator, Listener):
    """A run on jobs that are given to it. It ends when those that it awaits have started."""

    def __init__(
        self, scenario: Scenario, scheduler: SchedulerFactory | None, load: Loader
    ) -> None:
        self._load = load
        super().__init__(scenario, scheduler=scheduler)
        self._awaited: set[int] = set()
        self._starts: dict[int, float] = {}
        self.context.has_result = False
        self.effort = effort.of_setting_up(self.scheduler)

    def _load_trace(self, workload: Workload, traces: TraceCache | None) -> Trace:
        return self._load(self.trace_files, workload)

    def first_starts(self, rows: Sequence[int], until: float) -> list[float]:
        """Infinite for a job that has not started by then, or never will."""
        self._awaited = set(rows)
        self.context.recorder.listeners.append(self)
        with closing(self):
            self.advance(until if until < inf else None)
        return [self._starts.get(row, inf) for row in rows]

    def reasons(self) -> list[str]:
        """For each row, why it did not start."""
        explain_unfinished(self.context, self.scheduler, "", self.now)
        return [text.replace(" when the run ended", "") for text in self.context.recorder.reason]

    def job_started(self, job: Job) -> None:
        self.effort += effort.of_a_start(self.scheduler, len(self.scheduler.job_queue))
        self._starts.setdefault(job.row, self.context.clock.time)
        self.job_ended(job)

    def job_ended(self, job: Job) -> None:
        if job.row in self._awaited and job.state is not EVICTED:
            self._awaited.remove(job.row)
            if not self._awaited:
                self._progress.end_now()


class Queue:
    """The jobs that wait at an instant.

    :param known: the record up to then; it is used up
    :param until: no trial goes further
    """

    def __init__(
        self, known: Trace, scenario: Scenario, scheduler: SchedulerFactory | None, until: float
    ) -> None:
        self._known, self._scenario, self._scheduler = known, scenario, scheduler
        self._instant, self._until = known.known_until, until
        ended = set(carry_in(known, self._instant, range(len(known))))
        carried = (row for row in range(len(known)) if row not in ended)
        self._carried = sorted(carried, key=known.column("submit").__getitem__)
        #: The jobs that run and wait, and among them the rows of those that wait
        self.jobs = known.subset(self._carried)
        self.waiting = [
            row for row, ran in enumerate(self.jobs.numbers["ran_before"]) if isnan(ran)
        ]
        self._likes, self._arrivals = LikeJobs(known.past), Arrivals(known, self._instant)
        #: Of all trials so far
        self.effort = 0.0
        self.by_limits: list[float] = []
        #: The time after which some draw had no more arrivals, although jobs still waited
        self.arrivals_end = inf
        self._for_each_job = 1.0

    def run_to_limits(self) -> Trial:
        """With no further jobs. This comes first, since it tells which jobs can start at all."""
        trace = self.jobs.copy()
        self._likes.give_limits(trace)
        trial, self.by_limits = self._try(trace, self._scenario.seed, self.waiting)
        self._for_each_job = trial.effort / max(len(trace), 1)
        return trial

    def draw(self, number: int, allowed: float) -> list[float]:
        """The waiting jobs' starts in one possible future.

        :param allowed: the effort for the jobs that come
        """
        seed = self._scenario.seed + 1 + number
        random = RandomStreams(seed).stream("forecast")
        times = [min(time, self._until) for time in self.by_limits]
        possible = [row for row, time in zip(self.waiting, times, strict=True) if time < inf]
        horizon = max((time for time in times if time < inf), default=0.0)
        most = max(int(allowed / self._for_each_job), len(self.waiting) // 2, _FEWEST_ARRIVALS)
        copies = list(islice(self._arrivals.draw(horizon, random), most))
        trace = self._known.subset([*self._carried, *(row for _, row in copies)])
        untie(trace, range(len(self._carried), len(trace)), [self._instant + t for t, _ in copies])
        self._likes.draw(trace, random)
        starts = dict(zip(possible, self._try(trace, seed, possible)[1], strict=True))
        if len(copies) == most and copies[-1][0] < max(starts.values(), default=0):
            self.arrivals_end = min(self.arrivals_end, copies[-1][0])
        return [starts.get(row, inf) for row in self.waiting]

    def _try(self, trace: Trace, seed: int, rows: list[int]) -> tuple[Trial, list[float]]:
        def load(files: Sequence[TraceFile], workload: Workload) -> Trace:
            return make_ready(trace, workload, RandomStreams(seed))

        trial = Trial(self._scenario.replace({"seed": seed}), self._scheduler, load)
        starts = trial.first_starts(rows, self._until if rows else 0.0)
        self.effort += trial.effort
        return trial, starts
