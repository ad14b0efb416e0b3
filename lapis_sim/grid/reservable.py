"""What can be reserved, and the handle of a reservation. All of it is passive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

import msgspec

from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.profile import Profile, earliest_in_all
from lapis_sim.parts.closures.timetable import Closure, Holding, Timetable, horizon
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.parts.zones import Conditions

#: Stands for a capacity without a limit, and still sums exactly with whole amounts
UNLIMITED = float(2**53)
#: Stands for a holder who may use none of the scenario's reservations
_OUTSIDER = Job(1, conditions=Conditions((), Wish(), frozenset(), 0, False))


class Resource:
    """What can be reserved: a drone's cores, a storage's bytes, a link's bytes a second."""

    __slots__ = ("capacity", "closures", "entered", "kind", "name", "notices", "profile", "table")

    def __init__(self, kind: str, name: str, capacity: float) -> None:
        self.kind, self.name, self.capacity = kind, f"{kind}:{name}", capacity
        self.profile = Profile(min(capacity, UNLIMITED))
        #: What is known in advance to take it. These may repeat for ever, so no profile has them.
        self.closures: Sequence[Closure] = ()
        #: The times in which no part may begin
        self.notices: Sequence[Closure] = ()
        self.table: Timetable | None = None
        #: The parts in the profile, where a closure leaves some of the resource to them
        self.entered: dict[Part, None] | None = None

    def close(self, closures: Sequence[Closure], notices: Sequence[Closure] = ()) -> None:
        self.closures, self.notices, self.table = closures, notices, None
        if closures:
            # A grid promises, so no job takes its chance with a downtime.
            binding = [closure._replace(is_reservation=True) for closure in closures]
            self.table = Timetable(binding, int(min(self.capacity, UNLIMITED)))
            if self.table.is_partial and self.entered is None:
                self.entered = {}

    def room(self, start: float, end: float, job: Job | None = None) -> float:
        """The most that can be reserved for the whole interval."""
        free = self.profile.lowest(start, end)
        if self.table is None:
            return free
        if end == inf:
            end = horizon(self.closures, max(start, self.profile.times[-1])) + 1
        return min(free, self._spare(self.table, start, end, job))

    def _spare(self, table: Timetable, start: float, end: float, job: Job | None) -> float:
        return table.spare(job or _OUTSIDER, start, end, self._holdings)

    def _holdings(self) -> Iterator[Holding]:
        for part in self.entered or ():
            yield part.start, part.end, int(part.amount), part.job or _OUTSIDER

    def reopening(self, start: float, end: float, amount: float, job: Job | None) -> float:
        """`start` if the closures allow the amount, else the next time at which they might."""
        for notice in self.notices:
            for begin, until in notice.windows(start, start + 1):
                if begin <= start:
                    return until
        table = self.table
        if table is None or self._spare(table, start, end, job) >= amount:
            return start
        closures = table.binding(job or _OUTSIDER, start, end)
        ends = [next(closure.windows(start, end))[1] for closure in closures]
        return min(ends + [part.end for part in self.entered or () if part.end > start])


def earliest_open(
    free: Sequence[tuple[Profile, float]],
    needs: Sequence[tuple[Resource, float]],
    duration: float,
    after: float,
    job: Job | None = None,
) -> float:
    """The first start at which the profiles have the amounts, and no closure is in the way."""
    settled = max([after, *(profile.times[-1] for profile, _ in free)])
    last = horizon([each for resource, _ in needs for each in resource.closures], settled)
    while (start := earliest_in_all(free, duration, after)) <= last:
        after = max(each.reopening(start, start + duration, amount, job) for each, amount in needs)
        if after == start:
            return start
    return inf


class Part(msgspec.Struct, eq=False):
    """An amount of one resource, from `start` until `end`."""

    resource: Resource
    start: float
    end: float
    amount: float
    #: The job that computes on it, and may be a guest of the scenario's reservations
    job: Job | None = None

    @property
    def duration(self) -> float:
        return self.end - self.start

    def is_free(self) -> bool:
        return (
            self.start == self.end
            or self.resource.room(self.start, self.end, self.job) >= self.amount
        )

    def enter(self, sign: int = 1) -> None:
        if self.amount and self.start < self.end:
            resource = self.resource
            resource.profile.reserve(self.start, self.end, sign * self.amount)
            if resource.entered is None:
                return
            if sign > 0:
                resource.entered[self] = None
            else:
                del resource.entered[self]


@dataclass(slots=True, eq=False)
class Reservation:
    """The handle of a set of parts, which are taken all together or not at all."""

    #: Those that are not yet released
    parts: list[Part]
    #: What `reservations.csv` calls its holder
    holder: str = ""
    #: "held", then "committed", "in use" and "released"; or "cancelled" or "expired"
    state: str = "held"
    #: Tells its holder that it is about to be cancelled, to expire, or to be released as a whole
    on_withdrawal: Callable[[], None] | None = None
    #: What has taken over its parts, for the files that others need too
    heir: "Reservation | None" = None
