"""A site of the grid, and what a job would take there. All of it is passive."""

from dataclasses import dataclass, field
from math import inf, nan

import msgspec

from lapis_sim.data.cache import Cache
from lapis_sim.data.network import Channel
from lapis_sim.engine.clock import Timer
from lapis_sim.grid.reservable import Part, Reservation, Resource, earliest_open
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity
from lapis_sim.parts.calendar.profile import Profile, earliest_in_all
from lapis_sim.pools.drone import Drone
from lapis_sim.support.errors import PolicyError


class Node:
    """A machine, with its resources as reservations see them. `drone` is its latest life."""

    def __init__(self, drone: Drone) -> None:
        self.drone = drone
        self.idle = Capacity(drone.total, drone.ignored)
        self.resources = {
            name: Resource(name, drone.machine, amount)
            for name, amount in self.idle.free.items()
            if amount < inf
        }
        self.cores = self.resources["cores"]

    def needs(self, job: Job) -> list[tuple[Resource, float]]:
        if len(self.resources) == 1:
            return [(self.cores, job.cores)]
        wanted = job.as_dict()
        return [
            (resource, wanted[name])
            for name, resource in self.resources.items()
            if wanted.get(name)
        ]

    def duration(self, job: Job) -> float:
        return job.limit / self.drone.speed

    def stays_up(self, start: float, end: float) -> bool:
        """As far as is known."""
        gaps = (closure for closure in self.cores.closures if not closure.is_reservation)
        return not any(next(gap.windows(start, end), None) for gap in gaps)

    def earliest(self, job: Job, after: float, cores: Profile | None = None) -> float:
        """The job's first start; by that profile of the cores alone, if one is given."""
        duration = job.limit / self.drone.speed
        if cores is not None or len(self.resources) == 1:
            cores = cores or self.cores.profile
            if self.cores.table is None:
                return cores.earliest(job.cores, duration, after)
            free: list[tuple[Profile, float]] = [(cores, job.cores)]
        else:
            free = [(resource.profile, amount) for resource, amount in self.needs(job)]
        if self.cores.table is None:
            return earliest_in_all(free, duration, after)
        return earliest_open(free, [(self.cores, job.cores)], duration, after, job)


@dataclass(slots=True, eq=False)
class Lease:
    """The storage that is reserved for one file at one site. All who need the file share it."""

    #: From when the file is whole, and until when its room is reserved
    ready: float
    end: float
    users: int = 0
    parts: list[tuple[Reservation, Part]] = field(default_factory=list)
    #: Whether the file stays when the last user is done
    kept: bool = True
    #: The transfer that will bring the file, until it begins
    awaited: "Move | None" = None


class Site:
    def __init__(self, name: str, store: Cache) -> None:
        self.name = name
        self.store = store
        self.space = Resource("storage", store.name, store.size)
        self.nodes: list[Node] = []
        self.leases: dict[str, Lease] = {}

    def __repr__(self) -> str:
        return f"<Site {self.name}>"

    def clear(self, size: float, purpose: str) -> None:
        """Evict copies, so that reserved room is really there."""
        store = self.store
        if store.make_room(size):
            return
        # A reservation goes before a policy that would keep a copy for good.
        for file in [file for file in store.files.values() if not file.pins]:
            store.remove(file)
            store.evictions += 1
            if store.make_room(size):
                return
        raise PolicyError(f"the storage reserved at {self.name} for {purpose} is not there")

    def occupy(self, size: float) -> None:
        """Fill reserved room with what is no input file, or with a negative size empty it."""
        if size > 0:
            self.clear(size, "output or a reservation")
        self.store.used += size


@dataclass(slots=True)
class Way:
    """A path from one site's storage to another's, or between a site's storage and its drones."""

    source: Site
    channels: tuple[Channel, ...]
    #: Each channel's resource, and the bytes a second that a transfer takes of it
    resources: list[Resource]
    speed: float
    delay: float
    #: Lower is nearer, by the grid's routing
    distance: tuple[float, float]
    _free: list[tuple[Profile, float]] = field(init=False)
    _has_closures: bool = field(init=False)

    def __post_init__(self) -> None:
        self._free = [(resource.profile, self.speed) for resource in self.resources]
        self._has_closures = any(resource.closures for resource in self.resources)

    def earliest(self, duration: float, after: float) -> float:
        if not self._has_closures:
            return earliest_in_all(self._free, duration, after)
        needs = [(resource, self.speed) for resource in self.resources]
        return earliest_open(self._free, needs, duration, after)

    def move(self, file: str, size: float, start: float, end: float) -> "Move":
        parts = [Part(resource, start, end, self.speed) for resource in self.resources]
        return Move(file, self, start, end, parts, size)

    def duration(self, size: float) -> float:
        return self.delay + size / self.speed


class Transfer(msgspec.Struct, eq=False, gc=False):
    """A row of `transfers.csv`, and the handle of a request. `size` is in bytes."""

    #: "stage", "push", "request", "read" or "write"
    kind: str
    file: str
    source: str
    target: str
    size: float
    holder: str
    requested: float
    deadline: float = nan
    start: float = nan
    end: float = nan
    #: "queued", "booked" and "moving"; then "completed", "late", "refused" or "cancelled"
    state: str = "booked"
    reason: str = ""


class Move(msgspec.Struct, eq=False):
    """A transfer as it is planned."""

    file: str
    way: Way
    start: float
    end: float
    parts: list[Part]
    size: float
    #: Once it is ordered: its record, who pays for it, and the timer of its start or end
    transfer: Transfer | None = None
    reservation: Reservation | None = None
    timer: Timer | None = None


@dataclass(slots=True)
class Proposal:
    """All that a job needs at one site. It is feasible, but nothing is reserved yet."""

    site: Site
    node: Node
    start: float
    end: float
    computing: list[Part]
    moves: list[Move]
    #: (site, file, the part that extends its lease if one is needed), for sources and inputs
    storing: list[tuple[Site, str, Part | None]]
    #: Where the site's storage takes time: from it before the start, and to it after the end
    reading: Move | None = None
    writing: Move | None = None
    #: The room for its output
    output: Part | None = None

    @property
    def parts(self) -> list[Part]:
        stored = [part for _, _, part in self.storing if part is not None]
        parts = [*self.computing, *(part for move in self.moves for part in move.parts), *stored]
        for move in self.reading, self.writing:
            if move is not None:
                parts += move.parts
        return parts if self.output is None else [*parts, self.output]
