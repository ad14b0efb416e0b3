"""What keeps a waiting job from starting at this instant."""

from collections import Counter

from lapis_sim.model.job import Job
from lapis_sim.model.resources import describe
from lapis_sim.parts.placement.pieces import divide
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.base import Hindrance, JobScheduler, parts_of


def hindrance(scheduler: JobScheduler, job: Job) -> Hindrance:
    parts, drones = parts_of(scheduler), scheduler.drone_list
    if limit := parts.blocking(job):
        return Hindrance(f"{limit.name} was used up")
    if job.conditions is not None:
        drones = [drone for drone in drones if parts.zone(drone).meets[job.conditions.wish]]
    roomy = _with_room(job, drones)
    if roomy and parts.has_closures and not parts.spread(job, roomy):
        slowest = min(drone.speed for drone in roomy) if job.pieces > 1 else 0
        found = (parts.closure_in_the_way(job, each, slowest or each.speed) for each in roomy)
        closures = filter(None, found)
        for name, _ in Counter(closure.name for closure in closures).most_common(1):
            return Hindrance(f"there was room, but it would have reached into {name}")
    if own := scheduler.hindrance(job, roomy):
        return own
    if roomy:
        return Hindrance("there was room, but the policy did not start it")
    return _shortage(scheduler, job, drones)


def _with_room(job: Job, drones: list[Drone]) -> list[Drone]:
    """Those that have room for a part of the job, if together they hold all of it."""
    rooms = [(drone, room) for drone in drones if (room := drone.count_of(job.piece))]
    return [drone for drone, _ in rooms] if divide(job, rooms) else []


def _shortage(scheduler: JobScheduler, job: Job, drones: list[Drone]) -> Hindrance:
    offer = scheduler.context.offer
    large = [drone for drone in drones if offer.shape_of(drone).has_room(job.piece)]
    if not large:
        wish = job.conditions.wish.described if job.conditions else ""
        return Hindrance(f"no drone that is large enough {wish and f'and {wish} '}was up")
    if job.pieces > 1 or len(large) == 1:
        free = {name: sum(d.free.get(name, 0) for d in large) for name in job.resources}
        short = [name for name, amount in job.resources.items() if amount > free[name]]
        state = f"it could have had {describe({name: free[name] for name in short})}"
        if not short:
            return Hindrance("enough was free, but not together on the drones")
    else:
        lacks = Counter(name for drone in large for name in drone.lacks(job))
        short = [name for name, count in lacks.items() if count == max(lacks.values())]
        counts = " and ".join(f"{count:,} lacked {name}" for name, count in lacks.most_common())
        state = f"of {len(large):,} drones that are large enough, {counts}"
    held = Counter[str]()
    for drone in large:
        for other, share in drone.jobs.items():
            held[other.owner] += share.cores
    holder = "".join(f"; owner {owner} held the most" for owner, _ in held.most_common(1) if owner)
    return Hindrance(f"not enough {' and '.join(short)} free", state + holder)
