"""What trace and pools say about partitions, features and node counts, where both speak."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from math import ceil, inf

from lapis_sim.model.job import Job
from lapis_sim.model.resources import describe
from lapis_sim.parts.placement.wishes import (
    Wish,
    features_of,
    names_in,
    partitions_of,
    sections,
)
from lapis_sim.parts.settings import PlacementSettings
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.support.memo import Bounded, Memo


class Placer:
    def __init__(
        self,
        context: Context,
        settings: PlacementSettings,
        zone: Callable[[Drone], Hashable],
        siblings: Mapping[int, Sequence[int]],
    ) -> None:
        self._siblings = siblings
        self._context, self._settings, self._zone = context, settings, zone
        self.in_use: set[str] = set()
        self._sections: dict[str, int] = {}
        self._wanted: set[str] = set()
        self._wishes: Memo[tuple[str, str], tuple[Wish, int]] = Memo(self._new_wish)
        self._splits: Bounded[Hashable, tuple[int, int]] = Bounded()
        self._linked: set[frozenset[str]] = set()
        #: The longest time for which such a job can run, and the shortest for which it cannot
        self._durations: Bounded[Hashable, tuple[float, float]] = Bounded()

    def review(self, row: int | None = None) -> bool:
        """Look at the whole trace, or at a new row. Returns whether any job's wish may differ."""
        trace, offer, settings = self._context.trace, self._context.offer, self._settings
        rows = slice(row, None)
        before = set(self.in_use)
        wanted = set(trace.labels.get("partition", ())[rows]) if settings.partitions else set()
        is_new = any(wanted) and "partitions" not in self.in_use
        if is_new and any(offered := set(map(partitions_of, offer.drones))):
            self.in_use.add("partitions")
            self._linked, self._sections = offered, sections(offered) if all(offered) else {}
        asked = settings.features and any(trace.labels.get("features", ())[rows])
        if asked and any(map(features_of, offer.drones)):
            self.in_use.add("features")
        several = settings.node_counts and any(n > 1 for n in trace.numbers.get("nodes", ())[rows])
        if several and sum(offer.counts.values()) > 1:  # one drone stands for a whole machine
            self.in_use.add("node counts")
        if changed := before != self.in_use:
            self._wishes.clear()
        return changed

    def wish_of(self, job: Job) -> tuple[Wish, int]:
        """With the number of the job's section."""
        return self._wishes[job.label("partition"), job.label("features")]

    def _new_wish(self, labels: tuple[str, str]) -> tuple[Wish, int]:
        partitions = names_in(labels[0] if "partitions" in self.in_use else "")
        wish = Wish(partitions, labels[1] if "features" in self.in_use else "")
        return wish, min((self._sections[n] for n in partitions if n in self._sections), default=0)

    @cached_property
    def _kinds(self) -> dict[Drone, float]:
        """A drone for all that are alike when idle, and how many of them there could be."""
        offer = self._context.offer
        samples: dict[Hashable, Drone] = {}
        counts: defaultdict[Drone, float] = defaultdict(float)
        for drone, count in zip(offer.drones, offer.numbers, strict=True):
            counts[samples.setdefault((offer.shape_of(drone), self._zone(drone)), drone)] += count
        return dict(counts)

    def count_nodes(self, job: Job, can_host: Callable[[Drone], bool]) -> None:
        """Its nodes get equal parts where the pools have such nodes, and else any parts."""
        nodes = job.trace.numbers["nodes"][job.row] if "node counts" in self.in_use else 0
        if not nodes > 1:
            return
        job.nodes = count = min(int(nodes), job.pieces)
        key = (_size(job), self.wish_of(job))
        if key not in self._splits:
            job.per_node = job.pieces // count, ceil(job.pieces / count)
            if not self._has_room(job, lambda _, drone: inf if can_host(drone) else 0):
                job.per_node = 1, job.pieces - count + 1
            self._splits.remember(key, job.per_node)
        job.per_node = self._splits[key]

    def _has_room(self, job: Job, cores: Callable[[Job, Drone], float]) -> bool:
        piece, shape_of = job.piece, self._context.offer.shape_of
        rooms = [
            (min(shape_of(drone).count_of(piece), max(cores(job, drone), 0) / piece.cores), count)
            for drone, count in self._kinds.items()
        ]
        pieces, drones_left = 0.0, job.nodes if job.nodes > 1 else job.pieces
        for room, count in sorted(rooms, reverse=True):
            if usable := job.usable(int(room)):
                pieces += usable * min(count, drones_left)
                drones_left -= int(min(count, drones_left))
        return pieces >= job.pieces and not (job.nodes > 1 and drones_left)

    def can_ever_run(
        self, job: Job, cores: Callable[[Job, Drone], float], purpose: Hashable, seconds: float
    ) -> bool:
        """`cores` gives the most that it could ever have of a drone, for so many seconds."""
        key = (purpose, _size(job), job.conditions.wish, job.conditions.access)
        possible, impossible = self._durations.get(key, (-inf, inf))
        if possible < seconds < impossible:
            can = self._has_room(job, cores)
            self._durations.remember(key, (seconds, impossible) if can else (possible, seconds))
            return can
        return seconds <= possible

    def joins_sections(self, job: Job) -> bool:
        """Whether this job is the first that may use partitions of several sections."""
        label = job.label("partition")
        if self._sections and job.row in self._siblings:
            labels = [job.trace.labels["partition"][row] for row in self._siblings[job.row]]
            label = ",".join(labels) if all(labels) else ""
        if not self._sections or label in self._wanted:
            return False
        self._wanted.add(label)
        names, before = names_in(label), self._sections
        if names and len({before.get(name) for name in names} - {None}) < 2:
            return False
        self._linked.add(names)
        self._sections = sections(self._linked) if names else {}
        self._wishes.clear()
        return True


def _size(job: Job) -> Hashable:
    return job.cores, job.memory, job.disk, job.named, job.pieces, job.nodes


def lack(job: Job, timed: bool) -> str:
    wanted = describe({name: amount for name, amount in job.as_dict().items() if amount})
    nodes = f" on {job.nodes} nodes" * (job.nodes > 1)
    wish = job.conditions.wish.described
    which = f"what {wish}" if wish else "the pools"
    between = ", or not for long enough between reservations" * timed
    return f"needs {wanted}{nodes}; that is not to be had of {which}{between}"
