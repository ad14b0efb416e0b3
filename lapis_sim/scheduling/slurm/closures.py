"""Reservations and announced downtimes: which nodes a job must keep off, and when."""

from bisect import bisect_left
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.closures.timetable import Closure, Timetable
from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.masks import mask_of
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.site import Reservation
from lapis_sim.support.errors import InputError


class _Reserved(NamedTuple):
    closure: Closure
    mask: int
    reservation: Reservation


class Closures:
    """The site's reservations, and those of the scenario with its downtimes."""

    def __init__(
        self, reservations: list[Reservation], nodes: Nodes, parts: Parts, context: Context
    ) -> None:
        self._nodes, self._parts, self._clock = nodes, parts, context.clock
        #: In order of their first starts, less those that are over
        self._reserved = [self._place(each, context.trace.epoch) for each in reservations]
        self._reserved.sort(key=lambda each: each.closure.start)
        self.names = {each.name for each in reservations}
        self._flags = {each.name: each.flags for each in reservations}
        self._generation, self._pruned = -1, -inf
        self._timetables: dict[Timetable, int] = {}
        self.exist = bool(reservations) or parts.has_closures
        context.be_patient(sum(each.closure.duration for each in self._reserved))
        if partial := sorted({each.name for each in reservations if each.cpus}):
            warning = "these reservations have only some CPUs, but are given their whole nodes"
            context.recorder.warnings.append(f"{warning}: {', '.join(partial)}")
        if any(timetable.is_partial for timetable in self._own()):
            raise InputError("slurm reserves whole nodes; give the reservation a `count`")

    def _place(self, each: Reservation, epoch: float) -> _Reserved:
        places = (self._nodes.by_name.get(name) for name in each.nodes)
        closure = Closure(each.start - epoch, each.end - each.start, each.every, each.name)
        return _Reserved(closure, mask_of(node for node in places if node is not None), each)

    def _own(self) -> dict[Timetable, int]:
        if self._generation != self._nodes.generation and self._parts.has_closures:
            self._generation, self._timetables = self._nodes.generation, {}
            for node, drone in enumerate(self._nodes.drones):
                if timetable := self._parts.zone(drone).timetable:
                    self._timetables[timetable] = self._timetables.get(timetable, 0) | 1 << node
        return self._timetables

    def _current(self) -> list[_Reserved]:
        if (now := self._clock.time) > self._pruned:
            self._reserved = [r for r in self._reserved if next(r.closure.windows(now, inf), None)]
            once = (r.closure for r in self._reserved if not r.closure.every)
            self._pruned = min((each.start + each.duration for each in once), default=inf) - 1e-9
        return self._reserved

    def _during(self, start: float, end: float) -> Iterator[_Reserved]:
        current = self._current()
        begun = current[: bisect_left(current, end, key=lambda each: each.closure.start)]
        return (each for each in begun if next(each.closure.windows(start, end), None))

    def next_start(self, name: str) -> float | None:
        """When the reservation next begins, or last began if it is on.

        None if it is over, or if its jobs are not bound to its nodes and times.
        """
        if "flex" in self._flags.get(name, ()):
            return None
        own = (each.closure for each in self._current() if each.closure.name == name)
        return min((next(each.windows(self._clock.time, inf))[0] for each in own), default=None)

    def open_nodes(self, entry: Entry, start: float, end: float) -> int:
        """A job that names a reservation has its nodes alone, and only while it is on.

        It keeps off other reservations too, unless its own goes before them.
        """
        name, mask, own = entry.bunch.reservation, -1, 0
        flags = self._flags.get(name, ())
        for closure, nodes, other in self._during(start, end):
            if closure.name != name:
                may_overlap = "maint" in flags or (
                    "overlap" in flags and "maint" not in other.flags
                )
                mask &= -1 if may_overlap or (name and other.cpus) else ~nodes
            elif next(closure.windows(start, start + 1e-6), None):
                own |= nodes or -1
        if name and self.next_start(name) is not None:
            mask &= own
        for timetable, nodes in self._own().items():
            if next(timetable.binding(entry.bunch.sample, start, end), None):
                mask &= ~nodes
        return mask

    def reopening(self, mask: int, after: float) -> float:
        """The next time at which one of these nodes is given back."""
        closures = [each.closure for each in self._current() if each.mask & mask]
        closures += [
            c for each, nodes in self._own().items() if nodes & mask for c in each.closures
        ]
        windows = (next(closure.windows(after, inf), (inf, inf)) for closure in closures)
        return min((end for _, end in windows), default=inf)

    def reserved_licences(self, entry: Entry, name: str, start: float, end: float) -> float:
        others = (r.reservation for r in self._during(start, end))
        return sum(r.licences.get(name, 0) for r in others if r.name != entry.bunch.reservation)
