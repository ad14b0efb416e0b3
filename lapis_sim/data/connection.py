"""Finds the best source for each file of a running job, and moves it."""

from array import array
from collections import Counter
from collections.abc import Callable
from math import inf
from typing import Any

from lapis_sim.data.cache import Cache
from lapis_sim.data.job_io import JobIO
from lapis_sim.data.sites import Sites
from lapis_sim.data.sources import Sources
from lapis_sim.data.statistics import DataStatistics
from lapis_sim.engine.clock import ARRIVAL
from lapis_sim.model.files import GB, FileUse
from lapis_sim.model.job import COMPLETED, Job
from lapis_sim.model.trace import missing
from lapis_sim.running.context import Context


class Connection:
    """One for all drones of a run. It is also what ClassAds ask about data."""

    def __init__(self, context: Context, sites: Sites, warmup: float, kills: bool) -> None:
        self.context, self.sites = context, sites
        self.sources = Sources(sites)
        self.statistics = DataStatistics(context, sites, warmup)
        self._kills = kills
        self._running: dict[Job, JobIO] = {}
        self._cores_held: Counter[str] = Counter()
        self._with_cached_data: dict[Job, Any] = {}
        self._cached_jobs_on: Counter[Any] = Counter()
        jobs, self._columns = len(context.trace), context.recorder.job_columns
        for name in "bytes_from_cache", "bytes_from_remote", "bytes_written":
            self._columns[name] = array("d", [0.0]) * jobs
        self._columns["cpu_efficiency"] = missing(jobs)
        self._cpu_time = context.trace.column("cpu_time")
        self._outputs = context.trace.column("output")

    def start_job(self, job: Job, drone: Any) -> bool:
        """False if the job has no files, and so runs for its recorded time."""
        settings, clock, row = self.sites.settings, self.context.clock, job.row
        self._cores_held[drone.sitename or ""] += job.cores
        output = self._outputs[row] if self._outputs[row] >= 0 else settings.output_size * GB
        if not (job.inputs or output):
            return False
        compute = job._runtime
        by_cpu = settings.compute_time == "cpu" or settings.calculation_efficiency
        if by_cpu and job.inputs and self._cpu_time[row] > 0:
            compute = self._cpu_time[row] / (job.cores * (settings.calculation_efficiency or 1))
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
        self._cores_held[job.drone.sitename or ""] -= job.cores
        if job in self._with_cached_data:
            self._cached_jobs_on[self._with_cached_data.pop(job)] -= 1
        ran, run = self.context.clock.time - job.start_time, self._running.pop(job, None)
        if state is COMPLETED and ran > 0:
            cpu_time = self._cpu_time[job.row] / job.speed
            self._columns["cpu_efficiency"][job.row] = cpu_time / (job.cores * ran)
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
        self.context.clock.time = max(self.context.clock.time, end)
        self.statistics.finish(end)

    def look_up(self, job: Job, index: int, file: FileUse, site: str) -> tuple[Cache | None, float]:
        """A job is about to read a file: the cache that has it, or a part, and how many bytes."""
        cache, amount = self.sources.cached(file, site)
        if cache is not None and self.sites.settings.mode == "hitrate":
            # By job and file, so that the same reads hit wherever and whenever a job runs.
            hit = self.context.random.draw("hit", job.row, index) < self.sources.hit_chance(
                file, cache
            )
            cache, amount = (cache, file.used) if hit else (None, 0.0)
        self.statistics.requested(site, file, cache, amount)
        return cache, amount

    def keep(self, file: FileUse, cache: Cache) -> None:
        """A miss has been read. Readers that missed at the same time store it once."""
        holder, _ = self.sources.cached(file, cache.site)
        cache = holder or cache
        if cache.store(file.name, file.used, self.context.clock.time):
            self.statistics.stored(cache)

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
        return self._cached_jobs_on[drone]
