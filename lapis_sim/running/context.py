"""What the parts of one run share, and what a drone may ask of a scheduler."""

from collections.abc import Callable
from typing import Any, Protocol

from lapis_sim.engine.clock import Clock, Process
from lapis_sim.engine.streams import RandomStreams
from lapis_sim.model.job import Job
from lapis_sim.model.offer import Offer
from lapis_sim.model.trace import Trace
from lapis_sim.running.life_cycle import LifeCycle
from lapis_sim.running.overuse import Overuse
from lapis_sim.running.recorder import Recorder


class Match:
    """One call of a user's `_match_job`."""

    def __init__(self, job: Job) -> None:
        self.job = job


class Context:
    """One run's clock, trace, recorder and random streams."""

    def __init__(
        self,
        trace: Trace,
        seed: int,
        kill_over: tuple[str, ...],
        monitor_interval: float,
        stall_horizon: float,
        kill_overflow: tuple[str, ...] = (),
    ) -> None:
        self.monitor_interval = monitor_interval
        self.clock = Clock()
        self.trace = trace
        self.last_submit = max([0.0, *trace.column("submit")[-1:]])
        #: The time of the last of the users' events that come once
        self.last_event = 0.0
        self.recorder = Recorder(self.clock, len(trace))
        self.life = LifeCycle(self.clock, self.recorder)
        self.random = RandomStreams(seed)
        #: Resources of which a job may not use more than it requested
        self.kill_over = kill_over
        self.overuse = Overuse(kill_over, kill_overflow)
        self.kills_for_use = bool(kill_over or kill_overflow)
        if kill_overflow:
            self.recorder.listeners.append(self.overuse)
        #: The `HookedStarts`, once a drone has a `_run_job` of its own
        self.starts: Any = None
        self.match: Match | None = None
        #: Whether users' code says what data is cached, so that no answer holds for another pair
        self.looks_up_by_hook = False
        #: For each row, the seconds from its start on a drone until it executes
        self.setups = trace.numbers.get("setup")
        self.offer = Offer()
        #: What drones move their jobs' data with, unless they were given their own
        self.connection: Any = None
        #: False where nobody will read the tables, so that they need not be sampled
        self.has_result = True
        #: Hooks that are still waiting on the clock; the run outlasts its last job for them
        self.open_hooks = 0
        self._stall_horizon = self._usual_horizon = stall_horizon
        self._room_expected = 0.0

    def expect_room(self, time: float) -> None:
        """Drones are known to come then, so jobs that wait for them are no stall.

        Only what is announced within a horizon counts, or drones that come and go for ever would
        keep a run from ending.
        """
        if self.clock.time <= self._quiet_since() + self._stall_horizon:
            self._room_expected = max(self._room_expected, time)

    def be_patient(self, seconds: float) -> None:
        """A job may have to wait so long on idle drones, for a closure to pass."""
        self._stall_horizon = max(self._stall_horizon, self._usual_horizon + seconds)

    def _quiet_since(self) -> float:
        last = self.clock.time if self.recorder.running else self.recorder.last_activity
        return max(last, self.last_submit, self.last_event)

    @property
    def stall_time(self) -> float:
        """If no job runs or arrives until then, none is taken ever to do so."""
        coming = self.clock.next_event if self.recorder.running else 0.0
        return max(self._quiet_since(), self._room_expected, coming) + self._stall_horizon

    def run_hook(self, hook: Callable[..., Process], *arguments: Any) -> None:
        """Run a user's hook at once, so that it delays only itself if it waits."""
        self.open_hooks += 1
        self.clock.start(self._run_hook(hook, arguments))

    async def _run_hook(self, hook: Callable[..., Process], arguments: tuple[Any, ...]) -> None:
        await hook(*arguments)
        self.open_hooks -= 1
        if self.finished:
            self.clock.pause()

    @property
    def finished(self) -> bool:
        return not self.recorder.open and not self.open_hooks


class Scheduling(Protocol):
    """The scheduler, as drones and pools see it."""

    context: Context
    max_requeues: int

    @property
    def next_pass(self) -> float: ...

    @property
    def depends_on_time(self) -> bool: ...

    def suits(self, job: Job, drone: Any) -> bool: ...

    def allowed_cores(self, job: Job, drone: Any) -> float: ...

    def register_drone(self, drone: Any) -> None: ...

    def unregister_drone(self, drone: Any) -> None: ...

    def update_drone(self, drone: Any) -> None: ...

    def job_left(self, job: Job) -> None: ...

    def start_declined(self, job: Job) -> None: ...

    def expect_late_starts(self) -> None: ...

    def own_hooks_of(self, part: object) -> frozenset[str]: ...
