"""One episode: a run on some consecutive jobs, which stops whenever a head must be chosen."""

from math import inf

from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.traces import TraceCache
from lapis_sim.learning.heads import ChosenHeads, Questions
from lapis_sim.learning.log import Log
from lapis_sim.learning.rewards import Reward
from lapis_sim.model.job import Job
from lapis_sim.model.trace import Trace
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.simulator import Simulator
from lapis_sim.workload.settings import Workload


@built_in
class SteppedHeads(ChosenHeads):
    """Stops the clock in the middle of a pass, since one pass may need several heads."""

    reward: Reward
    #: The pass that waits for an answer, and the jobs to choose from
    _open: Questions
    visible: list[Job] | None = None

    def _has_choice(self) -> bool:
        return False  # that shows only within the pass

    def make_pass(self) -> None:
        self._open = self.questions()
        self.visible = next(self._open, None)
        if self.visible is not None:
            self._clock.stop_before(lambda _: None)

    def choose(self, head: Job) -> None:
        self.visible = self.answer(self._open, head)

    def on_job_queued(self, job: Job) -> bool:
        self.reward.job_queued(job)
        return ChosenHeads.on_job_queued(self, job)

    def on_job_dequeued(self, job: Job) -> None:
        self.reward.job_dequeued(job)
        ChosenHeads.on_job_dequeued(self, job)


class Episode(Simulator):
    """:param log: gives its jobs, so that no file is read again"""

    scheduler: SteppedHeads

    def __init__(self, scenario: Scenario, log: Log) -> None:
        self._log = log
        super().__init__(scenario, scheduler=SteppedHeads)
        # So the result's scenario lacks only `scheduler.agent`.
        self.scenario.scheduler["name"] = "agent"
        self._added.append("the actions")

    def _open_traces(self, workload: Workload) -> list[TraceFile]:
        return self._log.files

    def _load_trace(self, workload: Workload, traces: TraceCache | None) -> Trace:
        return self._log.trace_of(workload, self.scenario.seed)

    def next_choice(self) -> list[Job]:
        """Go on to the next decision, and give its jobs; none if the run is over."""
        # As `advance(to_decision=True)`, but Ctrl-C is left to whoever trains.
        while self.scheduler.visible is None:
            if self._move_on(inf, to_decision=True):
                return []
        return self.scheduler.visible

    def choose(self, head: Job) -> None:
        with self._entered():
            self.scheduler.choose(head)
