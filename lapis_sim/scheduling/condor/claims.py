"""Claims: the part of a drone that a submitter holds, for one job after another."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import ceil, inf

import msgspec

from lapis_sim.model.job import Job
from lapis_sim.model.resources import KIB, MIB, Resources
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.condor.queues import SubmitterQueue
from lapis_sim.support.memo import Memo


class Claim(msgspec.Struct, eq=False):
    queue: SubmitterQueue
    drone: Drone
    size: Resources
    weight: float
    since: float
    #: The concurrency limits of the jobs that it can take
    limits: str = ""
    #: False once the claim must end with its job
    reusable: bool = True
    #: Whether it was taken from another job, and so not cut from what was free
    is_taken_over: bool = False
    #: For how long it may wait for a job, as its first job has asked, and so until when
    patience: float = 0.0
    kept_until: float = 0.0


class SlotCutter:
    """Decides how large a slot a job gets."""

    def __init__(self, memory_mib: float, disk_kib: float) -> None:
        self._memory, self._disk = (
            Memo[float, float](partial(_round_up, step=float(ceil(step))))
            for step in (memory_mib * MIB, disk_kib * KIB)
        )

    def size(self, job: Job, drone: Drone) -> Resources:
        memory, disk = drone.free_memory, drone.free_disk
        if not drone.partitionable:
            named = tuple((name, free) for name, free in drone.free_named.items() if 0 < free < inf)
            return Resources(
                drone.free_cores,
                memory if memory < inf else job.memory,
                disk if disk < inf else job.disk,
                tuple((dict(job.named) | dict(named)).items()),
            )
        rounded = Resources(job.cores, self._memory[job.memory], self._disk[job.disk], job.named)
        # As in HTCondor, a request that fits only as it was made is not rounded.
        return rounded if rounded.memory <= memory and rounded.disk <= disk else job


def _round_up(amount: float, step: float) -> float:
    return max(ceil(amount / step), 1) * step if step else amount


@contextmanager
def seen_as_slot(drone: Drone, size: Resources) -> Iterator[Drone]:
    """The drone with a claim's size as its free amounts, like the ad of a dynamic slot."""
    free = drone.free_cores, drone.free_memory, drone.free_disk, drone.free_named
    drone.free_cores = size.cores
    drone.free_memory = size.memory if drone.free_memory < inf else inf
    drone.free_disk = size.disk if drone.free_disk < inf else inf
    drone.free_named = {
        name: dict(size.named).get(name, 0) if amount < inf else inf
        for name, amount in free[3].items()
    }
    try:
        yield drone
    finally:
        drone.free_cores, drone.free_memory, drone.free_disk, drone.free_named = free
