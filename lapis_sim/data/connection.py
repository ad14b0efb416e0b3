"""Finds the best source for each file of a running job, and moves it."""

from collections import Counter
from collections.abc import Callable
from math import inf
from typing import Any

from lapis_sim.data.cache import Cache
from lapis_sim.data.file_access import FileAccess
from lapis_sim.data.job_io import JobIO
from lapis_sim.data.sites import Sites
from lapis_sim.engine.clock import ARRIVAL
from lapis_sim.model.files import GB
from lapis_sim.model.job import COMPLETED, Job
from lapis_sim.running.context import Context


class Connection(FileAccess):
    """One for all drones of a run. It is also what ClassAds ask about data."""

    def __init__(self, context: Context, sites: Sites, warmup: float, kills: bool) -> None:
        super().__init__(context, sites, warmup)
        self._kills = kills
        self._running: dict[Job, JobIO] = {}
        self._cores_held: Counter[str] = Counter()
        self._with_cached_data: dict[Job, Any] = {}
        self._cached_jobs_on: Counter[Any] = Counter()
        self._columns = context.recorder.job_columns
        for name in "bytes_from_cache", "bytes_from_remote", "bytes_written":
            context.recorder.add_column(name, 0.0)
        context.recorder.add_column("cpu_efficiency")
        self._number = context.trace.number

    def start_job(self, job: Job, drone: Any) -> bool:
        """False if it runs for its recorded time: without files, or from before a busy start."""
        settings, clock, row = self.sites.settings, self.context.clock, job.row
        self._cores_held[drone.sitename or ""] += job.cores
        output, cpu_time = self._number("output", row), self._number("cpu_time", row)
        output = output if output >= 0 else settings.output_size * GB
        if not (job.inputs or output) or (job.done and job.attempts == 1):
            return False
        compute = job._runtime
        by_cpu = settings.compute_time == "cpu" or settings.calculation_efficiency
        if by_cpu and job.inputs and cpu_time > 0:
            compute = cpu_time / (job.cores * (settings.calculation_efficiency or 1))
        site, cached = drone.sitename or "", self.sources.cached
        if any(cached(file, site)[1] for file in job.inputs):
            self._with_cached_data[job] = drone
            self._cached_jobs_on[drone] += 1
        self._running[job] = run = JobIO(self, job, drone, compute / job.speed, output)
        if self._kills and row not in self.context.trace.without_limit:
            # After the ends of that instant: a job that is done at its limit has not overrun.
            clock.call_at(clock.time + job.limit / job.speed, ARRIVAL, run.kill)
        run.start()
        return True

    def stop_job(self, job: Job, state: str) -> None:
        """The job has left its drone: end its transfers, and record what it moved."""
        self._cores_held[job.drone.sitename or ""] -= job.cores
        if job in self._with_cached_data:
            self._cached_jobs_on[self._with_cached_data.pop(job)] -= 1
        ran, run = self.context.clock.time - job.start_time, self._running.pop(job, None)
        if state is COMPLETED and ran > 0:
            cpu_time = self._number("cpu_time", job.row) / job.speed
            self._columns["cpu_efficiency"][job.row] = cpu_time / (
                job.cores * (ran + job.done / job.speed)
            )
        if run is None:
            return
        run.stop()
        for name, amount in run.moved.items():
            self._columns[name][job.row] = amount
        self.statistics.job_ended(run.moved, run.found_cached)
        limit = self.context.trace.numbers["limit"]
        if state is COMPLETED and ran * job.speed > limit[job.row]:
            limit[job.row] = ran * job.speed
            self.context.recorder.assumptions["limits_raised_for_slow_data"] += 1

    def finish_run(self, end: float) -> None:
        """Write the data model's tables and figures."""
        self.context.clock.time = max(self.context.clock.time, end)
        self.statistics.finish(end)

    def cached_data(self, job: Job | None, drone: Any) -> float:
        """The GB of the job's input that are at the drone's site, or are to be expected there."""
        site, cached = drone.sitename or "", self.sources.cached
        return sum([cached(file, site)[1] for file in job.inputs]) / GB if job else 0.0

    def site_attributes(self) -> dict[str, Callable[[Job | None, Any], float]]:
        """ClassAd attributes of a drone that only its site and the job decide."""

        def caches(drone: Any) -> list[Cache]:
            return self.sites.caches_at.get(drone.sitename or "", [])

        def demand(_: Job | None, drone: Any) -> float:
            readers = [max([1, *(c.transfers for c in cache.reading)]) for cache in caches(drone)]
            return sum(readers) / len(readers) if readers else 1.0

        def per_core(_: Job | None, drone: Any) -> float:
            speeds = (
                cache.reading[0].bandwidth if cache.reading else inf for cache in caches(drone)
            )
            return sum(speeds) / GB / max(self._cores_held[drone.sitename or ""], 1)

        return {
            "cached_data": self.cached_data,
            "cache_demand": demand,
            "cache_scale": lambda job, drone: 1 / demand(job, drone),
            "cache_throughput_per_core": per_core,
        }

    def jobs_with_cached_data(self, drone: Any) -> int:
        """How many of the drone's running jobs found input in a cache when they started."""
        return self._cached_jobs_on[drone]
