"""Advance reservations of cores, storage and bandwidth."""

from array import array
from collections.abc import Iterable
from math import inf
from operator import itemgetter

from lapis_sim.engine.clock import PROCESS
from lapis_sim.grid.reservable import UNLIMITED, Part, Reservation, Resource
from lapis_sim.grid.services import GridWithServices, SynchronousService
from lapis_sim.support.errors import PolicyError


class ReservationService(SynchronousService):
    """Holds, commits and releases parts of resources, and never overbooks one."""

    def __init__(self, grid: GridWithServices) -> None:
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
        """Its holder has begun, so it can no longer be cancelled."""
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


class GridWithReservations(GridWithServices):
    """The layers up to the reservation service."""

    reservations: ReservationService
