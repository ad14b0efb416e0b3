"""Matching within what the parts allow."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

from lapis_sim.matching.matchmaker import JobView, Matchmaker, Order
from lapis_sim.model.job import Job
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.parts.zones import Zone
from lapis_sim.pools.drone import Drone
from lapis_sim.support.memo import Memo


class _Admits(dict[tuple[Hashable, Zone], bool]):
    """It keeps nothing, since the policy's own answers may change with time."""

    def __init__(self, own: Mapping[Any, bool], wish: Wish) -> None:
        self._own, self._wish = own, wish

    def __missing__(self, kind: tuple[Hashable, Zone]) -> bool:
        return kind[1].meets[self._wish] and self._own[kind[0]]


class ZonedMatchmaker(Matchmaker):
    """A policy's matchmaker, held to partitions, features, reservations and downtimes."""

    def __init__(self, own: Matchmaker, parts: Parts) -> None:
        super().__init__()
        self._own, self._parts = own, parts
        self.reads_clock, self.reorders_with_time = own.reads_clock, own.reorders_with_time
        self.leading = own.leading
        self._views: Memo[tuple[JobView, Any, float], JobView] = Memo(self._new_view)

    def view(self, job: Job) -> JobView:
        estimate = job.estimate if self._parts.has_closures else 0.0
        return self._views[self._own.view(job), job.conditions, estimate]

    def _new_view(self, key: tuple[JobView, Any, float]) -> JobView:
        own, wish = key[0], key[1].wish
        admits, family = _Admits(own.admits, wish), (own.family, wish)
        view = JobView(admits, family, own.accepts, own.order, own.entangled)
        if self._parts.has_closures:
            view.accepts, view.spread = partial(self._accepts, own), partial(self._spread, own)
        return view

    def _accepts(self, own: JobView, job: Job, drone: Drone) -> bool:
        in_time = self._parts.spare(job, drone) >= job.cores
        return in_time and (own.accepts is None or own.accepts(job, drone))

    def _spread(self, own: JobView, job: Job, drones: Iterable[Drone]) -> Placement | None:
        accepted = filter(partial(own.accepts, job), drones) if own.accepts else drones
        return self._parts.spread(job, accepted)

    def suits(self, job: Job, drone: Any) -> bool:
        return self._own.suits(job, drone)

    def kind(self, drone: Any) -> Hashable:
        return self._own.kind(drone), self._parts.zone(drone)

    def variant(self, drone: Any) -> Hashable:
        return self._own.variant(drone)

    def order(self, drone: Any) -> Order:
        return self._own.order(drone)

    def knows(self, drone: Any) -> bool:
        return self._own.knows(drone)

    def knows_job(self, row: int) -> bool:
        return self._own.knows_job(row)

    def forget(self, drone: Any) -> None:
        self._own.forget(drone)

    def time_passed(self) -> None:
        self._own.time_passed()

    def objection(self, job: Job, drones: list[Any], live: bool) -> str | None:
        wish = job.conditions.wish
        allowed = [drone for drone in drones if self._parts.zone(drone).meets[wish]]
        return self._own.objection(job, allowed, live)

    def warnings(self) -> list[str]:
        return self._own.warnings()
