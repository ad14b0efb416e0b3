"""What can be reserved, and the handle of a reservation. All of it is passive."""

from dataclasses import dataclass

import msgspec

from lapis_sim.parts.calendar.profile import Profile

#: Stands for a capacity without a limit, and still sums exactly with whole amounts
UNLIMITED = float(2**53)


class Resource:
    """What can be reserved: a drone's cores, a storage's bytes, a link's bytes a second."""

    __slots__ = ("capacity", "kind", "name", "profile")

    def __init__(self, kind: str, name: str, capacity: float) -> None:
        self.kind, self.name, self.capacity = kind, f"{kind}:{name}", capacity
        self.profile = Profile(min(capacity, UNLIMITED))


class Part(msgspec.Struct, eq=False):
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
