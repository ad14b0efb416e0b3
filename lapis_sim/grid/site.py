"""A site of the grid, and what a job would take there. All of it is passive."""

from dataclasses import dataclass, field
from math import inf

from lapis_sim.data.cache import Cache
from lapis_sim.data.network import Channel
from lapis_sim.grid.reservable import Part, Reservation, Resource
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity
from lapis_sim.pools.drone import Drone


class Node:
    """A drone, with its resources as reservations see them."""

    def __init__(self, drone: Drone) -> None:
        self.drone = drone
        self.idle = Capacity(drone.total, drone.ignored)
        self.resources = {
            name: Resource(name, drone.name, amount)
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


class Site:
    def __init__(self, name: str, store: Cache) -> None:
        self.name = name
        self.store = store
        self.space = Resource("storage", store.name, store.size)
        self.nodes: list[Node] = []
        self.leases: dict[str, Lease] = {}

    def __repr__(self) -> str:
        return f"<Site {self.name}>"


@dataclass(slots=True)
class Way:
    """A path from one site's storage to another's."""

    source: Site
    channels: tuple[Channel, ...]
    #: Each channel's resource, and the bytes a second that a transfer takes of it
    resources: list[Resource]
    speed: float
    delay: float
    #: Lower is nearer, by the grid's routing
    distance: tuple[float, float]

    def duration(self, size: float) -> float:
        return self.delay + size / self.speed


@dataclass(slots=True)
class Move:
    file: str
    way: Way
    start: float
    end: float
    parts: list[Part]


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

    @property
    def parts(self) -> list[Part]:
        stored = [part for _, _, part in self.storing if part is not None]
        return [*self.computing, *(part for move in self.moves for part in move.parts), *stored]
