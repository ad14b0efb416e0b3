"""Where a job goes: one drone, or several that share its pieces."""

from collections.abc import Iterable, Mapping
from functools import partial
from operator import attrgetter

from lapis_sim.model.job import Job
from lapis_sim.model.resources import Resources
from lapis_sim.pools.drone import Drone

#: A drone, or for each of several the number of the job's pieces that it takes, or else its share
Placement = Drone | Mapping[Drone, int] | Mapping[Drone, Resources]
#: Drones in order of preference, each with the number of pieces that it has room for
Rooms = Iterable[tuple[Drone, int]]

in_pool_order = partial(sorted, key=attrgetter("index"))


class NoMatch(Exception):
    """A job could not be matched to any drone."""


def shares_of(job: Job, parts: Mapping[Drone, int | Resources]) -> dict[Drone, Resources]:
    """Drones with as many pieces have the same object."""
    shares = {
        part: part if isinstance(part, Resources) else job.portion(part, job.pieces)
        for part in set(parts.values())
    }
    return {drone: shares[part] for drone, part in parts.items()}


def spread(job: Job, drones: Iterable[Drone]) -> Placement | None:
    """`divide`, by what is free now."""
    piece = job.piece
    return placed(divide(job, ((d, d.count_of(piece)) for d in drones if d.free_cores)))


def placed(pieces: dict[Drone, int] | None) -> Placement | None:
    return pieces if pieces is None or len(pieces) > 1 else next(iter(pieces))


def divide(job: Job, rooms: Rooms) -> dict[Drone, int] | None:
    """Fill the drones in turn until they hold all pieces of the job; None if they cannot."""
    if job.nodes > 1:
        return _over_nodes(job, rooms)
    left, pieces = job.pieces, {}
    for drone, room in rooms:
        if room:
            pieces[drone] = min(room, left)
            left -= room
            if left <= 0:
                return pieces
    return None


def divide_in_pool_order(job: Job, rooms: Mapping[Drone, int]) -> dict[Drone, int] | None:
    return divide(job, [(drone, rooms[drone]) for drone in in_pool_order(rooms)])


def _over_nodes(job: Job, rooms: Rooms) -> dict[Drone, int] | None:
    """The first drones, of which the one with least room gives way while they are too small."""
    chosen: dict[Drone, int] = {}
    total, (least, most) = 0, job.per_node
    for drone, room in rooms:
        if room < least:
            continue
        if room > most:
            room = most
        if len(chosen) == job.nodes:
            smallest = min(reversed(chosen), key=chosen.__getitem__)
            if room <= chosen[smallest]:
                continue
            total -= chosen.pop(smallest)
        chosen[drone] = room
        total += room
        if len(chosen) == job.nodes and total >= job.pieces:
            extra = job.pieces - least * job.nodes
            for each, usable in chosen.items() if total > job.pieces else ():
                chosen[each] = least + min(usable - least, extra)
                extra -= chosen[each] - least
            return chosen
    return None
