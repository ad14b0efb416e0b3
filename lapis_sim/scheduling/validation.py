"""Why a policy's decision cannot be carried out."""

from collections.abc import Container, Mapping

from lapis_sim.model.job import Job
from lapis_sim.model.resources import Resources, describe, total
from lapis_sim.parts.assembly import Parts
from lapis_sim.pools.drone import Drone


def fault_of_pieces(job: Job, placement: object) -> str | None:
    if not isinstance(placement, Mapping):
        return f"{placement!r} is neither a drone nor {{drone: pieces}}"
    counts = list(placement.values())
    if counts and all(isinstance(share, Resources) and share.cores > 0 for share in counts):
        whole = total(counts)
        is_whole = whole.cores == job.cores and whole.covers(job)
        return None if is_whole else f"its shares add up to {describe(whole.as_dict())}"
    if not all(type(count) is int and count > 0 for count in counts) or sum(counts) != job.pieces:
        return f"it has {job.pieces} piece(s), not {counts}"
    return None


def fault_of_room(shares: Mapping[Drone, Resources], registered: Container[Drone]) -> str | None:
    for drone, share in shares.items():
        if drone not in registered:
            return f"{drone!r} is not registered"
        if not drone.has_room(share):
            lacking, wanted, free = drone.lacks(share), share.as_dict(), drone.free
            return (
                f"it needs {describe({name: wanted[name] for name in lacking})} and drone "
                f"{drone.name} has {describe({name: free.get(name, 0) for name in lacking})} free"
            )
    return None


def fault_of_parts(job: Job, cores: Mapping[Drone, int], parts: Parts) -> str | None:
    """A policy may run a job into a downtime, but not over a limit or into a reservation."""
    if limit := parts.blocking(job):
        return f"{limit.name} is used up"
    speed = min(drone.speed for drone in cores)
    for drone, count in cores.items():
        if not parts.zone(drone).meets[job.conditions.wish]:
            return f"it needs a drone that {job.conditions.wish.described}, unlike {drone.name}"
        if parts.spare(job, drone, speed, binding_only=True) < count:
            return f"it would reach into a reservation on drone {drone.name}"
    return None
