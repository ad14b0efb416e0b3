"""Amounts of resources: what a job asks for, and what a machine has left."""

from collections.abc import Iterable, Mapping
from math import ceil, inf

import msgspec

from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

KIB = 1024.0
MIB = 1024.0 * KIB
GIB = 1024.0 * MIB

#: Names and amounts of resources such as GPUs, without those whose amount is zero
Named = tuple[tuple[str, float], ...]


class Resources(msgspec.Struct, eq=False, gc=False):
    """Cores, bytes of memory and disk, and named resources. All are whole, so sums are exact."""

    cores: int
    memory: float = 0.0
    disk: float = 0.0
    named: Named = ()

    def as_dict(self) -> dict[str, float]:
        return {"cores": self.cores, "memory": self.memory, "disk": self.disk, **dict(self.named)}

    def portion(self, pieces: int, of: int) -> "Resources":
        """So many out of `of` equal pieces."""
        return Resources(
            self.cores // of * pieces,
            float(ceil(self.memory / of) * pieces),
            float(ceil(self.disk / of) * pieces),
            tuple((name, amount // of * pieces) for name, amount in self.named),
        )

    def covers(self, other: "Resources") -> bool:
        if other.cores > self.cores or other.memory > self.memory or other.disk > self.disk:
            return False
        return not other.named or all(dict(self.named).get(n, 0) >= a for n, a in other.named)


def total(shares: Iterable[Resources]) -> Resources:
    cores, memory, disk = 0, 0.0, 0.0
    named: dict[str, float] = {}
    for share in shares:
        cores, memory, disk = cores + share.cores, memory + share.memory, disk + share.disk
        for name, amount in share.named:
            named[name] = named.get(name, 0) + amount
    return Resources(cores, memory, disk, tuple(sorted(named.items())) if named else ())


def describe(amounts: Mapping[str, float]) -> str:
    """Amounts in words, as in "8 cores, 4000 MiB memory"."""
    return ", ".join(
        f"{amount / MIB:.10g} MiB {name}" if name in ("memory", "disk") else f"{amount:.10g} {name}"
        for name, amount in amounts.items()
    )


class Capacity:
    """The resources of one machine, and how much of each is free.

    Memory or disk that is not stated is unlimited, and so is any resource that is ignored.
    """

    __slots__ = (
        "cores",
        "free_cores",
        "free_disk",
        "free_memory",
        "free_named",
        "ignored",
        "total",
    )

    def __init__(self, total: Mapping[str, float], ignored: Iterable[str] = ()) -> None:
        for name, amount in total.items():
            if not 0 <= amount <= bounds.AMOUNT * MIB:
                raise InputError(f"a drone cannot have {amount} {name}")
        self.total = {name.lower(): float(int(amount)) for name, amount in total.items()}
        self.ignored = frozenset(name.lower() for name in ignored)
        self.cores = self.free_cores = int(self.total.get("cores", 0))
        if self.cores < 1 or "cores" in self.ignored:
            raise InputError("a drone needs at least one core, and cannot ignore cores")
        free = self.total | dict.fromkeys(sorted(self.ignored), inf)
        del free["cores"]
        self.free_memory = free.pop("memory", inf)
        self.free_disk = free.pop("disk", inf)
        self.free_named = free

    @property
    def free(self) -> dict[str, float]:
        """What is left of each resource; infinite where there is no limit."""
        return {
            "cores": self.free_cores,
            "memory": self.free_memory,
            "disk": self.free_disk,
            **self.free_named,
        }

    def has_room(self, request: Resources) -> bool:
        """Whether the whole request fits into what is free."""
        if (
            request.cores > self.free_cores
            or request.memory > self.free_memory
            or request.disk > self.free_disk
        ):
            return False
        return not request.named or self.has_named(request.named)

    def has_named(self, named: Named) -> bool:
        return all(amount <= self.free_named.get(name, 0) for name, amount in named)

    def count_of(self, piece: Resources) -> int:
        """How many times the piece fits into what is free."""
        room: float = self.free_cores // piece.cores
        if piece.memory:
            room = min(room, self.free_memory / piece.memory)
        if piece.disk:
            room = min(room, self.free_disk / piece.disk)
        for name, amount in piece.named:
            room = min(room, self.free_named.get(name, 0) / amount)
        return int(room)

    def lacks(self, request: Resources) -> list[str]:
        """The resources of which the request wants more than is free."""
        free = self.free
        return [name for name, amount in request.as_dict().items() if amount > free.get(name, 0)]

    def take(self, share: Resources) -> None:
        self.free_cores -= share.cores
        self.free_memory -= share.memory
        self.free_disk -= share.disk
        for name, amount in share.named:
            self.free_named[name] -= amount

    def give_back(self, share: Resources) -> None:
        self.free_cores += share.cores
        self.free_memory += share.memory
        self.free_disk += share.disk
        for name, amount in share.named:
            self.free_named[name] += amount
