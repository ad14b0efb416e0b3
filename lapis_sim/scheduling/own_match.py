"""What a user's `_match_job` is called through."""

from collections.abc import Callable, Iterator
from typing import Any

from lapis_sim.matching.wrapped import unwrapped
from lapis_sim.model.job import Job
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context, Match

#: The hooks by which a drone turns a job away
REFUSALS = frozenset({"fits", "room_for"})


def match_by_hook(context: Context, hook: Callable[..., Any]) -> Callable[..., Any]:
    """While the hook runs, the drones know which job is being matched."""

    def match(job: Any, *candidates: Any, **named: Any) -> Any:
        job = unwrapped(job)
        outer = context.match
        context.match = outer if outer is not None and outer.job is job else Match(job)
        try:
            return unwrapped(hook(job, *candidates, **named))
        finally:
            context.match = outer

    return match


def among_the_willing(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Drones whose own `fits` or `room_for` turns the job away are no candidates."""

    def match(job: Job, candidates: Any) -> Any:
        candidates = list(candidates) if isinstance(candidates, Iterator) else candidates
        refusing: list[Drone] = []
        willing = _willing(job, candidates, refusing)
        return hook(job, willing if refusing else candidates)

    return match


def _willing(job: Job, candidates: Any, refusing: list[Drone]) -> list[Any]:
    """Of drones, or of groups of them."""
    kept: list[Any] = []
    for each in map(unwrapped, candidates):
        if isinstance(each, Drone):
            (refusing if _turns_away(each, job) else kept).append(each)
        else:
            kept.append(_willing(job, each, refusing))
    return kept


def _turns_away(drone: Drone, job: Job) -> bool:
    """Whether the drone's own code says no where the built-in code says yes."""
    if "fits" in drone.own_hooks and Drone.fits(drone, job) and not drone.fits(job):
        return True
    if "room_for" not in drone.own_hooks:
        return False
    return not drone.room_for(piece := job.piece) and Drone.room_for(drone, piece) > 0
