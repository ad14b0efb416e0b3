"""A scenario's advance reservations: which drones they take, and who may use them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from math import inf

from lapis_sim.model.job import Job
from lapis_sim.parts.closures.timetable import Closure, horizon, most_at_once
from lapis_sim.parts.placement.wishes import partitions_of
from lapis_sim.parts.settings import AdvanceReservation
from lapis_sim.pools.drone import Drone
from lapis_sim.support.errors import InputError, PoolTooSmall, suggest


class AdvanceReservations:
    """:param drones: those of the static pools, in order"""

    def __init__(self, settings: Sequence[AdvanceReservation], drones: Sequence[Drone]) -> None:
        self.all = {
            f"the reservation {each.name or number}": each
            for number, each in enumerate(settings, 1)
        }
        if len(self.all) < len(settings):
            raise InputError("two reservations have the same name")
        self.of_data = {name: each for name, each in self.all.items() if each.is_of_data}
        self.all = {name: each for name, each in self.all.items() if not each.is_of_data}
        #: By the name of a drone's first life
        self.closures: defaultdict[str, list[Closure]] = defaultdict(list)
        for name, each in self.all.items():
            self._place(name, each, drones)

    def _place(self, name: str, wanted: AdvanceReservation, drones: Sequence[Drone]) -> None:
        whole = Closure(wanted.start, wanted.duration, wanted.every, name, inf, True)
        cores, count = wanted.cores or inf, wanted.count or inf
        for drone in _candidates(name, wanted, drones):
            others = self.closures[drone.machine]
            free = drone.cores - min(_taken_during(others, whole), drone.cores)
            if free < drone.cores and not (wanted.cores or wanted.count):
                raise InputError(f"{name} and an earlier one both have the drone {drone.name}")
            if cores and count and free >= (1 if wanted.cores else drone.cores):
                others.append(whole._replace(cores=min(free, cores)))
                cores, count = cores - others[-1].cores, count - 1
        if (wanted.cores and cores) or (wanted.count and count):
            lacking = f"{cores:g} cores" if wanted.cores else f"{count:g} drones"
            raise PoolTooSmall(f"{name} lacks {lacking}: the static pools have too few")

    def access(self, job: Job) -> frozenset[str]:
        """The reservations that the job may use."""
        named = job.label("reservation")
        return frozenset(
            name
            for name, each in self.all.items()
            if job.owner in each.users
            or (named and named == each.name)
            or (each.groups and job.group in each.groups)
        )


def _candidates(name: str, wanted: AdvanceReservation, drones: Sequence[Drone]) -> list[Drone]:
    names = {drone.name for drone in drones}
    for unknown in [each for each in wanted.drones if each not in names]:
        hint = suggest(unknown, sorted(names)[:20])
        raise InputError(f"{name}: no static pool has the drone {unknown!r}; {hint}")
    found = [
        drone
        for drone in drones
        if wanted.pool in (None, drone.pool_name)
        and wanted.site in (None, drone.sitename)
        and (not wanted.drones or drone.name in wanted.drones)
        and (not wanted.partition or wanted.partition.lower() in partitions_of(drone))
    ]
    if not found:
        raise InputError(f"{name} names no drone of a static pool")
    return found


def _taken_during(others: list[Closure], new: Closure) -> float:
    start = min([new.start, *(closure.start for closure in others)])
    windows = islice(new.windows(start, horizon([new, *others], start)), 1000)
    return max(most_at_once(others, *window) for window in windows) if others else 0
