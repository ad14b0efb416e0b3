"""Where a job goes: one drone, or several that share its pieces."""

from collections.abc import Iterable, Mapping

from lapis_sim.model.job import Job
from lapis_sim.pools.drone import Drone

#: A drone, or for each of several the number of the job's pieces that it takes
Placement = Drone | Mapping[Drone, int]


class NoMatch(Exception):
    """A job could not be matched to any drone."""


def spread(job: Job, drones: Iterable[Drone]) -> Placement | None:
    """Fill the drones in turn until they hold all pieces of the job; None if they cannot."""
    piece, left = job.piece, job.pieces
    placement = {}
    for drone in drones:
        if drone.free_cores and (room := min(drone.room_for(piece), left)):
            placement[drone] = room
            left -= room
            if not left:
                return placement if len(placement) > 1 else drone
    return None
