"""May a job start now, and where? Both passes ask this."""

from collections import Counter
from collections.abc import Callable
from enum import Enum

from lapis_sim.engine.clock import Clock
from lapis_sim.model.resources import Resources, total
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.limits import Allowance, Needs, blocking
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.slurm.closures import Closures
from lapis_sim.scheduling.slurm.evictions import Evictions
from lapis_sim.scheduling.slurm.limits import SiteLimits
from lapis_sim.scheduling.slurm.masks import mask_of, nodes_in
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.preemption import Preemption
from lapis_sim.scheduling.slurm.runs import Runs
from lapis_sim.scheduling.slurm.selection import parts_of


class Shares(dict[Drone, Resources]):
    """What Slurm gives a job, which may be more or less than it had in the record."""


class Outcome(Enum):
    STARTED = "started"
    BUSY = "its nodes are busy"


def needs_of_all(entries: list[Entry]) -> Needs:
    """What their first jobs together take of the limits."""
    sums: Counter[Allowance] = Counter()
    for entry in entries:
        own = entry.bunch.sample.conditions
        needs = (*entry.rules.jobs, *entry.needs, *entry.licences, *(own.needs if own else ()))
        sums.update(dict(needs))
    return tuple(sums.items())


class Allocator:
    """:param start: starts the entry's first job
    :param match: a user's own choice among these nodes, if there is one
    """

    def __init__(
        self,
        clock: Clock,
        nodes: Nodes,
        parts: Parts,
        closures: Closures,
        limits: SiteLimits,
        runs: Runs,
        preemption: Preemption,
        evictions: Evictions,
        start: Callable[[Entry, Placement], None],
        match: Callable[[Entry, int], Placement | None] | None,
    ) -> None:
        self._clock, self._nodes, self._parts, self._closures = clock, nodes, parts, closures
        self._limits, self._runs, self._preemption = limits, runs, preemption
        self._evictions, self.start, self._match = evictions, start, match or self.shares

    def job_limit(self, entry: Entry) -> Allowance | None:
        """A limit that needs no look at the nodes: on the number of jobs, or the scenario's."""
        return blocking(entry.rules.jobs) or self._parts.blocking(entry.bunch.sample)

    def tres_limit(self, entry: Entry) -> Allowance | None:
        for _, _, allowance, binds in entry.rules.nodes:
            shared = (allowance.mask & entry.demand.room()).bit_count()
            new = entry.demand.fewest - shared
            if binds and new > 0 and allowance.used + new > allowance.limit:
                return allowance
        return blocking(entry.needs)

    def lacking_licence(self, entry: Entry) -> Allowance | None:
        now = self._clock.time
        for name, amount in entry.demand.submission.licences if entry.licences else ():
            reserved = self._closures.reserved_licences(entry, name, now, now + entry.limit)
            licence = self._limits.licences.get(name)
            if licence and licence.used + reserved + amount > licence.limit:
                return licence
        return None

    def awaits_reservation(self, entry: Entry) -> bool:
        start = self._closures.next_start(entry.bunch.reservation)
        return start is not None and start > self._clock.time

    def unreserved(self, entry: Entry, start: float) -> int:
        """The nodes that the job may have from then on, up to its limit."""
        mask = entry.demand.area.mask & self._nodes.up
        if self._closures.exist:
            mask &= self._closures.open_nodes(entry, start, start + entry.duration)
        return mask

    def of_others(self, entry: Entry) -> int:
        """The nodes that are closed to the job for as long as certain others are there."""
        owner, mask = entry.branch.association.user, 0
        if entry.keeps_others_off:
            mask = self._nodes.where(lambda run: run.entry.branch.association.user != owner)
        for run in self._runs.owning:
            mask |= run.mask if run.entry.branch.association.user != owner else 0
        return mask | self._evictions.off_limits(entry) if self._evictions.suspended else mask

    def shares(self, entry: Entry, mask: int) -> Shares | None:
        demand = entry.demand
        room = demand.room() & mask
        if room.bit_count() < demand.fewest:
            return None
        # Under a limit on nodes, those that count already come first.
        counted = [rule.allowance for rule in entry.rules.nodes if rule.binds]
        preferred = counted[0].mask if counted else 0
        choice = demand.choose_now(room, preferred)
        if choice is None:
            return None
        return self._shares_of(entry, parts_of(demand.layout, choice, demand.offers.cpus))

    def _shares_of(self, entry: Entry, parts: dict[int, int]) -> Shares:
        share, drones = entry.demand.offers.share, self._nodes.drones
        return Shares({drones[node]: share(node, parts[node]) for node in sorted(parts)})

    def try_to_start(self, entry: Entry, mask: int) -> Outcome | Allowance:
        """Returns the limit, if what the job would get is over one."""
        mask &= ~self.of_others(entry)
        placement = self._match(entry, mask)
        if placement is None and self._preemption.is_on:
            victims, parts = self._preemption.victims(entry, mask)
            if victims and (limit := self._exceeded(entry, self._shares_of(entry, parts))):
                return limit
            if victims and self._evictions.preempt(victims):
                placement = self._match(entry, mask)
        if placement is None:
            return Outcome.BUSY
        if isinstance(placement, Shares) and (limit := self._exceeded(entry, placement)):
            return limit
        self.start(entry, placement)
        return Outcome.STARTED

    def pretend_to_start(self, entry: Entry, mask: int) -> Outcome | Allowance:
        """The same answer, with nothing started or preempted."""
        mask &= ~self.of_others(entry)
        if shares := self.shares(entry, mask):
            return self._exceeded(entry, shares) or Outcome.STARTED
        victims, parts = self._preemption.victims(entry, mask)
        limit = self._exceeded(entry, self._shares_of(entry, parts)) if victims else None
        return limit or Outcome.BUSY

    def _exceeded(self, entry: Entry, shares: Shares) -> Allowance | None:
        rules = entry.rules
        if not (rules.tres or rules.nodes):
            return None
        mask = mask_of(map(self._nodes.places.__getitem__, shares))
        for _, _, allowance, binds in rules.nodes:
            if binds and (allowance.mask | mask).bit_count() > allowance.limit:
                return allowance
        tres = entry.demand.tres(total(shares.values()), len(shares))
        needs = rules.needs(self._limits.with_billing(tres, entry.partition), entry.limit)
        return blocking(needs)

    def admits_all(self, entries: list[Entry]) -> bool:
        """Whether the limits leave enough for these jobs together."""
        return blocking(needs_of_all(entries)) is None

    def drones(self, mask: int) -> list[Drone]:
        return [self._nodes.drones[node] for node in nodes_in(mask)]
