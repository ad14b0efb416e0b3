"""A worker node, which runs many jobs at once."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import partial
from math import inf
from typing import Any, Protocol

import usim

from lapis_sim.engine.clock import END
from lapis_sim.model.job import COMPLETED, EVICTED, KILLED, NO_REQUEUE, RUNNING, STARTING, Job
from lapis_sim.model.resources import Capacity, Resources
from lapis_sim.pools.starts import HookedStarts
from lapis_sim.running.context import Context, Match, Scheduling
from lapis_sim.support.errors import PolicyError
from lapis_sim.support.values import Value


class DataMover(Protocol):
    """Moves the data of running jobs, and so decides when they end."""

    def start_job(self, job: Job, drone: "Drone") -> bool:
        """Call `drone.finish(job)` when it is done, or return False to let it run as recorded."""

    def stop_job(self, job: Job, state: str) -> None:
        """The job has left its drone."""


class Drone(Capacity):
    """A machine that offers `pool_resources` to a scheduler.

    A subclass may override `run`, `_run_job`, `shutdown`, `look_up_cached_data`, `fits`,
    `room_for`, `empty`, `evict`, `allocation` and `utilisation`.

    :param pool_resources: `cores`, bytes of `memory` and `disk`, and named resources
    :param scheduling_duration: the seconds from the request for the drone until it is up
    :param ignore_resources: resources that never keep a job off this drone
    :param empty: tells whether the drone counts as empty; by default, when it holds no job
    :param speed: run times and limits are divided by this
    :param attributes: what ClassAd expressions see, besides the resources
    """

    #: Whether its own `shutdown` has yet to hear that it goes
    shutdown_is_due = False
    _cached_data = 0.0
    _cached_for: Match | None = None
    __iter__ = None

    def __init__(
        self,
        scheduler: Scheduling,
        pool_resources: Mapping[str, float] | None = None,
        scheduling_duration: float | None = None,
        ignore_resources: Iterable[str] | None = None,
        sitename: str | None = None,
        connection: DataMover | None = None,
        empty: Callable[["Drone"], bool] | None = None,
        *,
        name: str = "",
        speed: float = 1.0,
        attributes: Mapping[str, Value] | None = None,
        partitionable: bool = True,
        real_ad: bool = False,
    ) -> None:
        super().__init__(pool_resources or {"cores": 1}, ignore_resources or ())
        self.scheduler = scheduler
        self.scheduling_duration = scheduling_duration or 0.0
        self.sitename = sitename
        self.connection = connection
        self.name = name
        self.speed = speed
        self.pool_name = ""
        self.attributes = _lower_case(attributes or {})
        self.partitionable = partitionable
        #: Whether the attributes are those of a real slot, policy included
        self.real_ad = real_ad
        #: The drone's number in the order of request, which breaks ties
        self.index = -1
        #: What each job holds here
        self.jobs: dict[Job, Resources] = {}
        self.takes_jobs = False
        #: When the drone will expire or have a downtime; before its boot, how long it will live
        self.retire_time = self.expected_lifetime = inf
        #: What is known in advance: the announced downtimes, and a lifetime that is fixed
        self.downtimes: tuple[Any, ...] = ()
        self.lifespan = inf
        #: If its like will take its place: the notice before it goes, and the mean boot
        self.replacement: tuple[float, float] | None = None
        #: Whether it only stands for those that a dynamic pool could boot
        self.is_sample = False
        #: What the parts have made of it
        self.zone: Any = None
        #: The pool that must know if the drone goes down
        self.owner: Any = None
        #: Told whenever a job comes or goes
        self.watcher: Callable[[Drone], None] | None = None
        #: The methods that a user's subclass overrides
        self.own_hooks: frozenset[str] = frozenset()
        self._empty = empty
        self._is_down = False
        self._boots = 1

    def __repr__(self) -> str:
        return f"<Drone {self.name}>"

    def __getitem__(self, name: str) -> Any:
        """An attribute as ClassAd expressions see it."""
        return self.context.trace.ad_value(self, name)

    @property
    def context(self) -> Context:
        return self.scheduler.context

    @property
    def pool_resources(self) -> dict[str, float]:
        return dict(self.total)

    @property
    def machine(self) -> str:
        """Its name in its first life."""
        return self.name.removesuffix(f"~{self._boots}")

    def fits(self, request: Resources) -> bool:
        """Whether there is room now; for a job, also whether the scenario lets it start here."""
        if not self.has_room(request):
            return False
        is_free = not isinstance(request, Job) or request.conditions is None
        return is_free or self.scheduler.allowed_cores(request, self) >= request.cores  # type: ignore[arg-type]

    def room_for(self, piece: Resources) -> int:
        """How many of `job.piece` it could take now, as far as the scenario lets the job."""
        room, job = self.count_of(piece), getattr(piece, "job", piece)
        if not room or not isinstance(job, Job) or job.conditions is None:
            return room
        return int(min(room, self.scheduler.allowed_cores(job, self) / piece.cores))

    def empty(self) -> bool:
        return self._empty(self) if self._empty else not self.jobs

    @property
    def allocation(self) -> float:
        """The claimed fraction of the most-claimed resource, disk aside."""
        return max(self._claimed_fractions())

    @property
    def utilisation(self) -> float:
        """The claimed fraction of the least-claimed resource, disk aside."""
        return min(self._claimed_fractions())

    def _claimed_fractions(self) -> list[float]:
        return [
            1 - free / self.total[name]
            for name, free in self.free.items()
            if name != "disk" and free < inf and self.total[name]
        ]

    @property
    def cached_data(self) -> float:
        """The GB that `look_up_cached_data` found; in `_match_job`, for the job being matched."""
        match = self._match()
        if match is not None and match is not self._cached_for:
            self._cached_for = match
            self._look_up(match.job)
        return self._cached_data

    @cached_data.setter
    def cached_data(self, amount: float) -> None:
        self._cached_data, self._cached_for = amount, self._match()

    def _match(self) -> Match | None:
        return self.context.match if hasattr(getattr(self, "scheduler", None), "context") else None

    def look_up_cached_data(self, job: Job) -> float | None:
        """Set `cached_data` to the GB of the job's input that its site has, or is expected to."""
        source = self._data_source()
        self._cached_data = source.cached_data(job, self) if source else 0.0
        self._cached_for = self.context.match
        return None

    def _look_up(self, job: Job) -> None:
        if (returned := self.look_up_cached_data(job)) is not None:
            self.cached_data = returned

    def cached_data_for(self, job: Job | None) -> float:
        if job is None:
            return 0.0
        if (match := self.context.match) is None or match.job is not job:
            self._look_up(job)
        return self.cached_data

    @property
    def jobs_with_cached_data(self) -> int:
        """How many of its running jobs found input in a cache when they started."""
        source = self._data_source()
        return source.jobs_with_cached_data(self) if source else 0

    def _data_source(self) -> Any:
        own = self.connection
        return own if hasattr(own, "cached_data") else self.context.connection

    def announce_hooks(self) -> None:
        if self.connection is not None and hasattr(self.connection, "cached_data"):
            self.context.looks_up_by_hook = True
        if not (own := self.scheduler.own_hooks_of(self)):
            return
        self.own_hooks, context = own, self.context
        if "_run_job" in own and context.starts is None:
            context.starts = HookedStarts(self.scheduler)
            self.scheduler.expect_late_starts()
        if own & {"look_up_cached_data", "cached_data", "jobs_with_cached_data"}:
            context.looks_up_by_hook = True

    async def run(self) -> None:
        """Boot, then register with the scheduler. It returns once the boot is over."""
        if self.owner is not None:
            return await self.owner.lives.await_boot(self)  # type: ignore[no-any-return]
        self.announce_hooks()
        self.request()
        await (usim.time + self.scheduling_duration)
        self.come_up()

    def request(self) -> None:
        """From now on the drone is paid for."""
        recorder = self.context.recorder
        if self not in recorder.drones:
            self.index = len(recorder.drones)
            self.connection = self.connection or self.context.connection
            self.name = self.name or f"drone-{self.index + 1}"
            if not self.pool_name:
                self.context.offer.add(self)
            recorder.drone_requested(self)

    def come_up(self) -> None:
        if not self._is_down:
            self.zone = None  # from now on its life has an end
            if "shutdown" in self.own_hooks:
                self.shutdown_is_due = True
            self.context.recorder.drone_up(self)
            self.take_jobs(True)

    def take_jobs(self, takes: bool) -> None:
        if takes != self.takes_jobs:
            self.takes_jobs = takes
            (self.scheduler.register_drone if takes else self.scheduler.unregister_drone)(self)

    def successor(self) -> "Drone":
        """The same machine, to be booted again."""
        drone = copy(self)
        Capacity.__init__(drone, self.total, self.ignored)
        drone.jobs, drone.watcher, drone.retire_time, drone._is_down = {}, None, inf, False
        drone._boots += 1
        drone.name = f"{self.machine}~{drone._boots}"
        return drone

    async def shutdown(self) -> None:
        """Leave the scheduler. Jobs that still run here are lost, and requeued."""
        self.shutdown_is_due = False
        if self.owner is None:
            self.go_down("shut down")
        else:
            self.owner.shut_down(self)

    def go_down(self, reason: str) -> None:
        if self._is_down:
            return
        self._is_down = True
        self.take_jobs(False)
        for job in list(self.jobs):
            self.evict(job, f"drone lost: {reason}")
        self.context.recorder.drone_down(self, reason)

    def book(self, job: Job, share: Resources) -> None:
        """Hold resources for a job. The scheduler has made sure that they are free."""
        self.take(share)
        self.jobs[job] = share
        self.scheduler.update_drone(self)
        if self.watcher is not None:
            self.watcher(self)

    def set_aside(self, share: Resources, aside: bool) -> None:
        """Hold resources for no job, or give them back."""
        (self.take if aside else self.give_back)(share)
        if self.takes_jobs:
            self.scheduler.update_drone(self)
        if self.watcher is not None:
            self.watcher(self)

    def _unbook(self, job: Job) -> None:
        self.give_back(self.jobs.pop(job))
        if self.takes_jobs:
            self.scheduler.update_drone(self)
        if self.watcher is not None:
            self.watcher(self)

    async def _run_job(self, job: Job, kill: bool) -> None:
        """Run a job that is booked, and return when it has left the drone.

        :param kill: whether the job dies if it uses more than it requested
        """
        starts = self.context.starts
        if starts is None:
            raise PolicyError(f"job {job.name} is started by the scheduler's `start`")
        if (start := starts.consent(job, self, kill)) is not None:
            if not start.awaited:
                Drone.begin(job.drone, job, start.kill)
            await starts.end_of(start)

    def begin(self, job: Job, _kill: bool | None = None) -> None:
        """Run a job that is booked."""
        context = self.scheduler.context
        clock = context.clock
        if context.setups and job._timer is None and (setup := context.setups[job.row]) > 0:
            job._timer = clock.call_at(clock.time + setup / job.speed, END, self.begin, job)
            return
        if context.starts is not None and _kill is None and context.starts.take(job):
            return
        context.life.run(job)
        takes_over = self.connection is not None and self.connection.start_job(job, self)
        if job.state is not RUNNING:  # a monitor has ended it
            return
        if (context.kills_for_use or _kill) and (overuse := context.overuse.verdict(job, _kill)):
            job._timer = clock.call_at(clock.time, END, partial(self._kill, overuse), job)
        elif not takes_over:
            runtime = job._runtime if job._runtime < job.limit else job.limit
            if context.setups and job._runtime > job.limit - context.setups[job.row] > 0:
                runtime = job.limit - context.setups[job.row]
            job._timer = clock.call_at(clock.time + runtime / job.speed, END, self._time_is_up, job)

    def _kill(self, overuse: str, job: Job) -> None:
        # One that kept to its request has died of what the others use.
        asked = job.resources
        is_modest = all(n <= asked.get(name, 0) for name, n in job.used_resources.items())
        self.context.recorder.lost += is_modest
        self.finish(job, KILLED, overuse)

    def _time_is_up(self, job: Job) -> None:
        context, job._timer = self.scheduler.context, None
        if job._runtime > job.limit or (
            context.setups and job._runtime + context.setups[job.row] > job.limit
        ):
            self.finish(job, KILLED, "ran past its limit")
        else:
            self.finish(job)

    def evict(self, job: Job, reason: str = "preempted") -> None:
        """Stop a job. It is requeued and starts from the beginning, a bounded number of times."""
        if job.attempts <= self.scheduler.max_requeues:
            self.finish(job, EVICTED, reason)
        else:
            self.context.recorder.lost += job.state is RUNNING
            self.finish(job, KILLED, reason + NO_REQUEUE)

    def finish(self, job: Job, state: str = COMPLETED, reason: str = "") -> None:
        """End a job here, and on every other drone that it spans."""
        context = self.scheduler.context
        if job._timer is not None:
            context.clock.cancel(job._timer)
            job._timer = None
        if context.starts is not None:
            context.starts.job_left(job)
        for drone in job.spanned or (self,):
            drone._unbook(job)
        if job.state is not STARTING:
            if job.drone.connection is not None:
                job.drone.connection.stop_job(job, state)
            context.life.end(job, state, reason)
        self.scheduler.job_left(job)


def _lower_case(attributes: Mapping[str, Value]) -> Mapping[str, Value]:
    """Drones of one row share its attributes, so they are copied only if they must be."""
    if all(name == name.lower() for name in attributes):
        return attributes
    return {name.lower(): value for name, value in attributes.items()}
