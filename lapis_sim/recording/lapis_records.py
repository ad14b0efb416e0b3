"""LAPIS's monitoring records."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lapis_sim.engine.clock import OBSERVE
from lapis_sim.formats.log_lines import Fields, Tags
from lapis_sim.model.job import REJECTED, Job
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.pool import Pool
from lapis_sim.recording.sinks import Sink
from lapis_sim.running.context import Context
from lapis_sim.running.monitor import Monitor


class LapisRecords(Monitor):
    """Events are recorded as they happen; states once in an instant, for whatever changed in it."""

    def __init__(
        self, sinks: Sequence[Sink], pools: Iterable[Pool], waiting: Callable[[], int], dated: bool
    ) -> None:
        self._sinks, self._waiting, self._dated = sinks, waiting, dated
        self._pools = {pool.name: pool for pool in pools}
        #: What the jobs on each drone use, and how many there are in each pool
        self._used: dict[Drone, dict[Job, dict[str, float]]] = {}
        self._job_counts: Counter[str] = Counter()
        self._changed: dict[Any, None] = {}
        self._last: dict[Any, Any] = {}
        self._due = False

    def run_started(self, context: Context) -> None:
        self._context = context
        self._offset = context.trace.epoch if self._dated else 0.0
        for pool in self._pools.values():
            pool.listeners.append(self._note)
        if context.connection is not None:
            context.connection.statistics.report_to(self.record)

    def record(self, name: str, tags: Tags, fields: Fields) -> None:
        for sink in self._sinks:
            sink.write(self._context.clock.time + self._offset, name, tags, fields)

    def _note(self, *changed: Any) -> None:
        self._changed.update(dict.fromkeys(changed))
        if not self._due:
            self._due = True
            self._context.clock.call_at(self._context.clock.time, OBSERVE, self._record_states)

    def job_submitted(self, job: Job) -> None:
        self._note()

    job_held = job_released = job_submitted

    def job_started(self, job: Job) -> None:
        waited = job.start_time - job.submit_time - job.not_waited
        self._job_event(job, {"queue_time": job.submit_time + self._offset, "waiting_time": waited})
        used = job.resources | job.used_resources
        for drone in job.spanned or (job.drone,):
            part = drone.jobs[job].cores / job.cores if job.spanned else 1
            self._used.setdefault(drone, {})[job] = {name: used[name] * part for name in used}
            self._job_counts[drone.pool_name] += 1
            self._note(drone, self._pools.get(drone.pool_name))

    def job_ended(self, job: Job) -> None:
        if job.state is REJECTED or job not in self._used.get(job.drone, ()):
            return self._note()
        ran = self._context.clock.time - job.start_time
        self._job_event(job, {"wall_time": ran, "success": int(job.successful)})
        for drone in job.spanned or (job.drone,):
            del self._used[drone][job]
            self._job_counts[drone.pool_name] -= 1
            self._note(drone, self._pools.get(drone.pool_name))

    def _job_event(self, job: Job, fields: Fields) -> None:
        self.record(
            "job_event", {"pool_type": "drone", "pool": job.drone.name, "job": job.name}, fields
        )

    def drone_registered(self, drone: Any) -> None:
        self._note(drone)

    def drone_unregistered(self, drone: Any) -> None:
        self._used.pop(drone, None)
        self._note(drone)

    def _record_states(self, _: object) -> None:
        changed, self._changed, self._due = self._changed, {}, False
        self._record_if_new(None, "user_demand", {}, {"value": self._waiting()})
        for item in changed:
            if isinstance(item, Drone):
                self._record_drone(item)
            elif isinstance(item, Pool):
                status = _status(item, item.demand, item.supply, self._job_counts[item.name])
                self._record_if_new(
                    item, "cobald_status", {"pool_type": "pool", "pool": item.name}, status
                )

    def _record_if_new(self, subject: Any, name: str, tags: Tags, fields: Fields) -> None:
        if self._last.get(subject) != fields:
            self._last[subject] = fields
            self.record(name, tags, fields)

    def _record_drone(self, drone: Drone) -> None:
        tags = {"pool_type": "drone", "pool": drone.name}
        self.record(
            "cobald_status", tags, _status(drone, 1, int(drone.takes_jobs), len(drone.jobs))
        )
        held = [share.as_dict() for share in drone.jobs.values()]
        used = self._used.get(drone, {}).values()
        for name, total in drone.total.items():
            if total:
                ratios = {
                    "used_ratio": sum(amounts.get(name, 0) for amounts in used) / total,
                    "requested_ratio": sum(amounts.get(name, 0) for amounts in held) / total,
                }
                self.record("resource_status", {"resource_type": name, **tags}, ratios)

    def run_ended(self) -> None:
        for sink in self._sinks:
            sink.flush()
        if errors := [sink.error for sink in self._sinks if sink.error]:
            self._context.recorder.figures["monitoring_error"] = "; ".join(errors)


def _status(subject: Drone | Pool, demand: float, supply: float, jobs: int) -> Fields:
    load = {"allocation": subject.allocation, "utilisation": subject.utilisation}
    return {**load, "demand": demand, "supply": supply, "job_count": jobs}
