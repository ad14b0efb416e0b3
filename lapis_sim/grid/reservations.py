"""Advance reservations of cores, storage and bandwidth."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from operator import itemgetter
from typing import TYPE_CHECKING

import msgspec

from lapis_sim.engine.clock import PROCESS
from lapis_sim.grid.services import SynchronousService
from lapis_sim.parts.calendar.profile import Profile
from lapis_sim.support.errors import PolicyError

if TYPE_CHECKING:
    from lapis_sim.grid.grid import Grid

#: Stands for a capacity without a limit, and still sums exactly with whole amounts
UNLIMITED = float(2**53)


class Resource:
    """What can be reserved: a drone's cores, a storage's bytes, a link's bytes a second."""

    __slots__ = ("capacity", "kind", "name", "profile")

    def __init__(self, kind: str, name: str, capacity: float) -> None:
        self.kind, self.name, self.capacity = kind, f"{kind}:{name}", capacity
        self.profile = Profile(min(capacity, UNLIMITED))


class Part(msgspec.Struct, eq=False, gc=False):
    """An amount of one resource, from `start` until `end`."""

    resource: Resource
    start: float
    end: float
    amount: float

    @property
    def duration(self) -> float:
        return self.end - self.start

    def is_free(self) -> bool:
        return (
            self.start == self.end
            or self.resource.profile.lowest(self.start, self.end) >= self.amount
        )

    def enter(self, sign: int = 1) -> None:
        if self.amount and self.start < self.end:
            self.resource.profile.reserve(self.start, self.end, sign * self.amount)


@dataclass(slots=True, eq=False)
class Reservation:
    """The handle of a set of parts, which are taken all together or not at all."""

    #: Those that are not yet released
    parts: list[Part]
    #: What `reservations.csv` calls its holder
    holder: str = ""
    #: "held", then "committed", "in use" and "released"; or "cancelled" or "expired"
    state: str = "held"


class ReservationService(SynchronousService):
    def __init__(self, grid: "Grid") -> None:
        super().__init__(grid)
        self._open: dict[Reservation, None] = {}
        self._kept: list[tuple[Resource, float, float, float, str]] = []

    def create(self, parts: Iterable[Part], holder: str = "") -> Reservation | None:
        """Hold the parts for `grid.hold_time`. If one is not free, none is held."""
        reservation = Reservation([], holder)
        for part in parts:
            if not (
                self.clock.time <= part.start <= part.end and part.amount >= 0 and part.is_free()
            ):
                self._drop(reservation, "cancelled")
                return None
            part.enter()
            reservation.parts.append(part)
        self.clock.call_at(self.clock.time, PROCESS, self._watch, reservation)
        return reservation

    def _watch(self, reservation: Reservation) -> None:
        # Most are committed at once, and then need no timer.
        if reservation.state == "held":
            self.clock.call_at(
                self.clock.time + self.grid.settings.hold_time, PROCESS, self._expire, reservation
            )

    def _expire(self, reservation: Reservation) -> None:
        if reservation.state == "held":
            self._drop(reservation, "expired")

    def commit(self, reservation: Reservation) -> bool:
        """Make it binding. False if it has expired or was cancelled."""
        if reservation.state != "held":
            return False
        reservation.state = "committed"
        self._open[reservation] = None
        return True

    def cancel(self, reservation: Reservation) -> None:
        """Undo one that is not in use, as if it had never been."""
        self._expect(reservation, "cancelled", "held", "committed", "expired")
        self._drop(reservation, "cancelled")

    def use(self, reservation: Reservation) -> None:
        self._expect(reservation, "used", "committed", "in use")
        reservation.state = "in use"

    def release(self, reservation: Reservation, parts: Iterable[Part] | None = None) -> None:
        """Some parts, or all, are done with. What is left of their time is given back."""
        self._expect(reservation, "released", "committed", "in use")
        for part in list(reservation.parts if parts is None else parts):
            reservation.parts.remove(part)
            part.enter(-1)
            self._keep(part, min(part.end, self.clock.time), reservation.holder)
        if not reservation.parts:
            self._drop(reservation, "released")

    def _expect(self, reservation: Reservation, action: str, *states: str) -> None:
        if reservation.state not in states:
            raise PolicyError(f"a reservation that is {reservation.state} cannot be {action}")

    def _drop(self, reservation: Reservation, state: str) -> None:
        while reservation.parts:
            reservation.parts.pop().enter(-1)
        reservation.state = state
        self._open.pop(reservation, None)

    def _keep(self, part: Part, end: float, holder: str) -> None:
        if part.amount and part.start < end:
            self._kept.append((part.resource, part.start, end, part.amount, holder))

    def finish(self, end: float) -> None:
        """Write the table of all that were kept. One without an end lasts as long as the run."""
        for reservation in self._open:
            for part in reservation.parts:
                self._keep(
                    part,
                    part.end if part.end < inf else max(end, self.clock.time),
                    reservation.holder,
                )
        resources, starts, ends, amounts, holders = (
            list(map(itemgetter(place), self._kept)) for place in range(5)
        )
        self.grid.context.recorder.tables["reservations"] = {
            "resource": [resource.name for resource in resources],
            "start": array("d", starts),
            "end": array("d", ends),
            "amount": array("d", amounts),
            "capacity": array("d", [min(resource.capacity, UNLIMITED) for resource in resources]),
            "holder": holders,
        }
