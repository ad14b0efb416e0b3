"""Which jobs are killed for what they use. A trace has only peaks, so a start settles that."""

from math import fsum, inf
from typing import Any

from lapis_sim.model.job import Job
from lapis_sim.model.resources import describe
from lapis_sim.running.listener import Listener


class Overuse(Listener):
    """A job may not use more than it requested, nor the jobs of a drone more than that has."""

    def __init__(self, over_request: tuple[str, ...], over_drone: tuple[str, ...]) -> None:
        self._over_request, self._over_drone = over_request, over_drone
        #: On each drone, what each job that runs there uses
        self._in_use: dict[Any, dict[Job, dict[str, float]]] = {}

    def verdict(self, job: Job, kill: bool | None) -> str | None:
        """Why a job that has just started must die. `kill` is a hook's word on its request."""
        used, requested = job.used_resources, job.resources
        names = self._over_request or (tuple(requested) if kill else ())
        for name in () if kill is False else names:
            if name not in job.drone.ignored and used.get(name, 0) > (requested.get(name) or inf):
                return f"used {describe({name: used[name]})}, more than it requested"
        return self._overflow(job, requested | used) if self._over_drone else None

    def _overflow(self, job: Job, used: dict[str, float]) -> str | None:
        parts = {}
        for drone in job.spanned or (job.drone,):
            fraction = drone.jobs[job].cores / job.cores if job.spanned else 1
            part = parts[drone] = {name: used.get(name, 0) * fraction for name in self._over_drone}
            others = self._in_use.get(drone, {}).values()
            for name, amount in part.items():
                left = drone.total.get(name, inf) - fsum(other[name] for other in others)
                if amount > left and name not in drone.ignored:
                    return (
                        f"used {describe({name: amount})}, "
                        f"but {drone.name} had {describe({name: left})} left"
                    )
        for drone, part in parts.items():
            self._in_use.setdefault(drone, {})[job] = part
        return None

    def job_ended(self, job: Job) -> None:
        for drone in job.spanned or (job.drone,):
            if (jobs := self._in_use.get(drone)) and jobs.pop(job, None) and not jobs:
                del self._in_use[drone]
