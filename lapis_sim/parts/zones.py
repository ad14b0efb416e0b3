"""Drones and jobs as the parts tell them apart."""

import msgspec

from lapis_sim.parts.closures.timetable import Timetable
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
