"""Drones and jobs as the parts tell them apart."""

from collections.abc import Callable, Iterable
from math import inf

import msgspec

from lapis_sim.model.job import Job
from lapis_sim.parts.closures.timetable import Holding, Timetable
from lapis_sim.parts.limits import Needs
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.support.memo import Memo


class Conditions(msgspec.Struct, eq=False):
    """What the parts ask of a job. Jobs of which they ask the same share one."""

    needs: Needs
    wish: Wish
    #: The names of the reservations that it may use
    access: frozenset[str]
    #: Jobs of different sections can never have the same drone
    section: int
    #: Whether no drone stays up for long enough, so that it need not wait for one that does
    takes_chance: bool


class Zone:
    """Drones that no part tells apart."""

    __slots__ = ("meets", "speed", "timetable")

    def __init__(
        self,
        partitions: frozenset[str],
        features: frozenset[str],
        speed: float,
        timetable: Timetable | None,
    ) -> None:
        self.speed, self.timetable = speed, timetable
        self.meets: Memo[Wish, bool] = Memo(lambda wish: wish.is_met(partitions, features))

    def suits(self, wish: Wish | None, speed: float) -> bool:
        """Closures aside, for a job that is planned with no drone slower than `speed`."""
        return self.speed >= speed and (wish is None or self.meets[wish])

    def spare(
        self,
        job: Job,
        start: float,
        speed: float,
        holdings: Callable[[], Iterable[Holding]],
        binding_only: bool = False,
    ) -> float:
        """The cores of such a drone that the job may have from `start` on; see `Parts.spare`."""
        if not self.suits(job.conditions and job.conditions.wish, speed):
            return 0
        if self.timetable is None:
            return inf
        end = start + job.estimate / (speed or self.speed)
        return self.timetable.spare(job, start, end, holdings, binding_only)
