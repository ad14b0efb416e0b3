"""Puts the jobs that were running at a busy start on their drones, before the first pass."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from lapis_sim.engine.clock import CONTROL, PASS
from lapis_sim.formats.host_ranges import expand
from lapis_sim.model.job import HELD, WAITING, Job
from lapis_sim.pools.drone import Drone
from lapis_sim.running.listener import Listener
from lapis_sim.scheduling.base import JobScheduler

_HAD_TO_WAIT = "running_jobs_that_had_to_wait"


class BusyStart(Listener):
    def __init__(self, scheduler: JobScheduler) -> None:
        self._scheduler, self._context = scheduler, scheduler.context
        #: Those that were running, and have no drone yet
        self._standing: dict[Job, None] = {}
        self._assumptions = self._context.recorder.assumptions
        self._context.recorder.listeners.append(self)
        # The first of its phase, so all that are to come at once have come.
        self._is_due = True
        self._context.clock.call_at(0.0, PASS, self._seat)

    def job_submitted(self, job: Job) -> None:
        context, row = self._context, job.row
        if (waited := context.trace.number("waited_before", row)) >= 0:
            job.not_waited = -job.submit_time - waited
        if (ran := context.trace.number("ran_before", row)) >= 0:
            if context.setups:
                ran, context.setups[row] = max(ran - context.setups[row], 0.0), 0.0
            job.keep_work(ran)
            self._assumptions[_HAD_TO_WAIT] += 1
            self._standing[job] = None
            self._try_again()

    def drone_registered(self, drone: Drone) -> None:
        self._try_again()

    def _try_again(self) -> None:
        """Within the first instant, a workflow may submit more jobs, and a pool get its drones."""
        if self._standing and not (self._is_due or self._context.clock.time):
            self._is_due = True
            self._context.clock.call_at(0.0, CONTROL, self._seat)

    def job_started(self, job: Job) -> None:
        if job in self._standing:
            del self._standing[job]
            self._assumptions[_HAD_TO_WAIT] -= not self._context.clock.time

    def _seat(self, _: object) -> None:
        scheduler, jobs, self._is_due = self._scheduler, list(self._standing), False
        for job in jobs:
            if job.state is HELD:
                scheduler.release_job(job)
        # Those that have the least choice go first.
        jobs.sort(key=lambda job: (job.pieces == 1, _size(job)), reverse=True)
        drones, recorded = scheduler.drone_list, _Hosts(scheduler.drone_list)
        for job in jobs:
            if job.state is WAITING and (own := recorded.of(job)):
                scheduler.start_as_running(job, own)
        jobs.sort(key=_size, reverse=True)
        for _, alike in groupby((job for job in jobs if job.state is WAITING), _size):
            drones = [drone for drone in drones if drone.free_cores]
            roomy = dict.fromkeys(drones)
            for job in alike:
                scheduler.start_as_running(job, _with_room(job, roomy))


def _size(job: Job) -> tuple[object, ...]:
    least = job.portion(job.per_node[0] if job.nodes > 1 else 1, job.pieces)
    return least.named, least.cores, least.memory, least.disk, job.cores, job.pieces


def _with_room(job: Job, roomy: dict[Drone, None]) -> Iterator[Drone]:
    """Drones that are found full are forgotten, for the like jobs that follow."""
    piece, full = job.portion(1, job.pieces), []
    try:
        for drone in roomy:
            if drone.has_room(piece):
                yield drone
            else:
                full.append(drone)
    finally:
        for drone in full:
            del roomy[drone]


class _Hosts:
    """Finds the drones that a record names: as Slurm's nodes, or as HTCondor's slots."""

    def __init__(self, drones: list[Drone]) -> None:
        self._drones: defaultdict[str, list[Drone]] = defaultdict(list)
        for drone in drones:
            name = drone.machine.lower()
            for each in {name, name.partition("@")[2]}:
                self._drones[each].append(drone)

    def of(self, job: Job) -> list[Drone]:
        text, known = job.label("hosts").lower(), self._drones
        if "@" in text:
            slot, _, host = text.partition("@")
            parent = f"{slot.partition('_')[0]}@{host}"
            return known.get(text) or known.get(parent) or known.get(host, [])
        with suppress(ValueError):
            return [drone for name in expand(text) for drone in known.get(name, ())]
        return []
