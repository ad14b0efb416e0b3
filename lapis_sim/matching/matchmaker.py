"""What the search for a drone needs to know about preferences and requirements."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from lapis_sim.model.job import Job
from lapis_sim.support.memo import Memo

#: Lower is better
Order = tuple[float, ...]


class Rank(NamedTuple):
    #: What a warning calls it; empty for a default, of which none warns
    label: str
    text: str
    of_job: bool
    #: The rank where the expression gives no number
    failed: float = -inf
    rounded: Callable[[float], float] = float


@dataclass(slots=True, eq=False)
class JobView:
    """Stands for all jobs that no expression tells apart."""

    #: For each kind of drone, whether the requirements that ignore its load hold
    admits: Mapping[Any, bool]
    #: Equal among views that admit the same kinds
    family: Hashable = None
    #: Tests the remaining requirements; None if there are none
    accepts: Callable[[Job, Any], bool] | None = None
    #: The drone's place in this job's order; None if that is the order of all jobs
    order: Callable[[Job, Any], Order] | None = None
    #: Whether a start on one drone can change what `accepts` says of another
    entangled: bool = False
    #: Divides a job among drones, where `accepts` speaks only of the whole job
    spread: Callable[[Job, Any], Any] | None = None


class Matchmaker:
    """Every job suits every drone, and no drone is preferred. Subclasses say more."""

    #: Whether a match can come about by time alone
    reads_clock = False
    #: Whether `order` and `variant` can change by time alone
    reorders_with_time = False
    #: How many places of `order` go before those of a job's own order; None if all do
    leading: int | None = None

    def __init__(self) -> None:
        self.any_job = JobView(Memo(lambda kind: True))

    def view(self, job: Job) -> JobView:
        return self.any_job

    def kind(self, drone: Any) -> Hashable:
        """Equal among drones that only their load tells apart."""
        return None

    def variant(self, drone: Any) -> Hashable:
        """The part of the drone's load on which a job's own order depends."""
        return None

    def order(self, drone: Any) -> Order:
        """The drone's place, as far as that is the same for all jobs."""
        return ()

    def knows(self, drone: Any) -> bool:
        """False for a new drone that calls for a new matchmaker."""
        return True

    def knows_job(self, row: int) -> bool:
        """False for a job that was added to the trace, and calls for a new matchmaker."""
        return True

    def suits(self, job: Job, drone: Any) -> bool:
        view = self.view(job)
        return view.admits[self.kind(drone)] and (view.accepts is None or view.accepts(job, drone))

    def forget(self, drone: Any) -> None:
        """The drone is gone."""

    def time_passed(self) -> None:
        """Forget what held only at the earlier time."""

    def objection(self, job: Job, drones: list[Any], live: bool) -> str | None:
        """The requirement that keeps the job off all these drones; if `live`, as they are now."""
        return None

    def warnings(self) -> list[str]:
        """What the user should know about expressions that had no effect."""
        return []
