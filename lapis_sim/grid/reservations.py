"""Advance reservations of cores, storage and bandwidth."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from math import inf
from operator import itemgetter

from lapis_sim.engine.clock import CONTROL, PROCESS
from lapis_sim.grid.reservable import UNLIMITED, Part, Reservation, Resource
from lapis_sim.grid.services import GridWithServices, SynchronousService
from lapis_sim.parts.calendar.profile import Profile
from lapis_sim.parts.closures.timetable import Closure
from lapis_sim.support.errors import PolicyError

#: Resource, start, end, amount and holder
_Row = tuple[Resource, float, float, float, str]


class ReservationService(SynchronousService):
    """Holds, commits and releases parts of resources, and never overbooks one."""

    def __init__(self, grid: GridWithServices) -> None:
        super().__init__(grid)
        self._open: dict[Reservation, None] = {}
        self._kept: list[_Row] = []
        #: The parts of guests, by their resource and the scenario's reservation that they may use
        self._guests: dict[tuple[Resource, str], list[_Row]] = {}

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
            # A commit that comes in the last instant is in time.
            expiry = self.clock.time + self.grid.settings.holds_for
            self.clock.call_at(expiry, CONTROL, self._expire, reservation)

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
        """Undo one that is not in use. A job's can always be undone: the job is planned anew."""
        if not any(part.job is not None for part in reservation.parts):
            self._expect(reservation, "cancelled", "held", "committed", "expired", "cancelled")
        self._drop(reservation, "cancelled")

    def use(self, reservation: Reservation) -> None:
        """Its holder has begun."""
        self._expect(reservation, "used", "committed", "in use")
        reservation.state = "in use"

    def release(self, reservation: Reservation, parts: Iterable[Part] | None = None) -> None:
        """Some parts, or all, are done with. What is left of their time is given back."""
        self._expect(reservation, "released", "committed", "in use")
        if parts is None:
            self._tell_holder(reservation)
        for part in list(reservation.parts if parts is None else parts):
            reservation.parts.remove(part)
            part.enter(-1)
            self._keep(part, min(part.end, self.clock.time), reservation.holder)
        if not reservation.parts:
            self._drop(reservation, "released")

    def _expect(self, reservation: Reservation, action: str, *states: str) -> None:
        if reservation.state not in states:
            raise PolicyError(f"a reservation that is {reservation.state} cannot be {action}")

    def hand_on(self, reservation: Reservation) -> None:
        # For the admission alone: other jobs may need the files of one that is withdrawn.
        reservation.heir = Reservation(reservation.parts, reservation.holder, "committed")
        reservation.parts = []
        self._open[reservation.heir] = None

    def _tell_holder(self, reservation: Reservation) -> None:
        tell, reservation.on_withdrawal = reservation.on_withdrawal, None
        if tell is not None:
            tell()

    def _drop(self, reservation: Reservation, state: str) -> None:
        if reservation.on_withdrawal is not None:
            self._tell_holder(reservation)
        while reservation.parts:
            reservation.parts.pop().enter(-1)
        reservation.state = state
        self._open.pop(reservation, None)

    def _keep(self, part: Part, end: float, holder: str) -> None:
        if part.amount and part.start < end:
            self._kept.append(row := (part.resource, part.start, end, part.amount, holder))
            if part.job is not None and part.job.conditions is not None:
                for name in part.job.conditions.access:
                    self._guests.setdefault((part.resource, name), []).append(row)

    def _windows(self, resource: Resource, closure: Closure, end: float) -> Iterator[_Row]:
        """What its guests have left of one of the scenario's reservations, until the run's end."""
        left = Profile(0.0)
        for window in closure.windows(0.0, end):
            left.release(*window, min(closure.cores, resource.capacity))
        for _, start, until, amount, _ in self._guests.get((resource, closure.name), ()):
            left.reserve(start, until, amount)
        for span, amount in zip(pairwise(left.times), accumulate(left.steps), strict=False):
            if amount > 0:
                yield resource, *span, amount, closure.name

    def finish(self, end: float) -> None:
        """Write the table of all that were kept. One without an end lasts as long as the run."""
        for reservation in self._open:
            for part in reservation.parts:
                self._keep(
                    part,
                    part.end if part.end < inf else max(end, self.clock.time),
                    reservation.holder,
                )
        for resource in self.grid.resources():
            for closure in resource.closures:
                self._kept += (
                    self._windows(resource, closure, end) if closure.is_reservation else ()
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

    def commit_or_cancel(self, reservation: Reservation) -> bool:
        """A reservation whose commit is refused holds nothing from then on."""
        if self.reservations.commit(reservation):
            return True
        if reservation.state in ("held", "committed"):
            self.reservations.cancel(reservation)
        return False
