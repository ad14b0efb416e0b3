"""Which running jobs make way for a waiting one."""

from collections import defaultdict
from functools import partial

from lapis_sim.engine.clock import Clock
from lapis_sim.model.job import RUNNING
from lapis_sim.model.resources import Resources
from lapis_sim.scheduling.slurm.demands import GivesWay
from lapis_sim.scheduling.slurm.masks import mask_of, nodes_in
from lapis_sim.scheduling.slurm.nodes import Holding, Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.runs import Run
from lapis_sim.scheduling.slurm.selection import parts_of
from lapis_sim.scheduling.slurm.site import Partition, PreemptMode, Qos, Site
from lapis_sim.support.memo import Memo


class Preemption:
    def __init__(self, site: Site, nodes: Nodes, clock: Clock) -> None:
        self._site, self._nodes, self._clock = site, nodes, clock
        self._by_qos = site.preempt_type == "qos"
        self.is_on = site.preempt_type != "none"
        self._rules: Memo[int | Qos, GivesWay] = Memo(self._rule)

    def gives_way(self, partition: Partition, qos: Qos) -> GivesWay:
        """Tells whom their jobs may preempt; None if nobody."""
        return self._rules[qos if self._by_qos else partition.tier] if self.is_on else None

    def _rule(self, own: int | Qos) -> GivesWay:
        if isinstance(own, Qos):
            return partial(self._yields_to, own) if own.preempts else None
        lower = (p for p in self._site.partitions.values() if p.tier < own)
        return (
            partial(self._yields_to, own) if any(p.preempt_mode != "off" for p in lower) else None
        )

    def _yields_to(self, own: int | Qos, run: Run) -> bool:
        entry = run.entry
        is_lower = (
            entry.qos.name in own.preempts if isinstance(own, Qos) else entry.partition.tier < own
        )
        return is_lower and self.mode(run) != "off"

    def precedes(self, one: Entry, other: Entry) -> bool:
        """In the queue, since it could preempt the other."""
        if self._by_qos:
            return other.qos.name in one.qos.preempts
        return one.partition.tier > other.partition.tier and bool(one.whole.mask & other.whole.mask)

    def mode(self, run: Run) -> PreemptMode:
        if self._by_qos:
            return run.entry.qos.preempt_mode or self._site.preempt_mode
        return run.partition.preempt_mode

    def grace_time(self, run: Run) -> float:
        own = run.entry.qos if self._by_qos else run.partition
        return 0.0 if self.mode(run) == "suspend" else own.grace_time

    def _is_exempt(self, run: Run) -> bool:
        order = [self._site.qos.get(run.partition.qos), run.entry.qos]
        order = order[::-1] if "overpartqos" in run.entry.qos.flags else order
        own = (
            qos.preempt_exempt_time for qos in order if qos and qos.preempt_exempt_time is not None
        )
        is_young = self._clock.time < run.start + next(own, self._site.preempt_exempt_time)
        return run.job.state is not RUNNING or (is_young and self.mode(run) != "suspend")

    def victims(self, entry: Entry, mask: int) -> tuple[list[Run], dict[int, int]]:
        """The least important jobs whose going makes room; then the needless ones are spared.

        With them, the CPUs that the job would get on each node.
        """
        gives_way, settings = entry.demand.offers.gives_way, self._site.passes
        if gives_way is None or not entry.demand.has_hope(mask):
            return [], {}
        runs = self._nodes.holders(nodes_in(mask))
        order = sorted((r for r in runs if gives_way(r) and not self._is_exempt(r)), key=self._rank)
        victims: list[Run] = []
        parts: dict[int, int] = {}
        for _ in range(min(settings.preempt_reorder_count + 2, len(order))):
            if not (enough := self._enough(entry, mask, order)):
                break
            count, parts = enough
            chosen = mask_of(parts)
            *earlier, last = order[:count]
            victims = [run for run in order[:count] if run.mask & chosen]
            if not settings.preempt_strict_order:
                earlier.sort(key=lambda run, chosen=chosen: -(run.mask & chosen).bit_count())  # type: ignore[misc]
            order = [last, *earlier, *order[count:]]
        return victims, parts

    def _rank(self, run: Run) -> tuple[float, int, int]:
        if self._site.passes.preempt_youngest_first:
            return -run.start, 0, run.job.row
        level = run.entry.qos.priority if self._by_qos else run.partition.tier
        return level, len(run.shares), run.job.row

    def _enough(
        self, entry: Entry, mask: int, order: list[Run]
    ) -> tuple[int, dict[int, int]] | None:
        """How many of these must go, and the CPUs that the job would then get on each node."""
        demand = entry.demand
        room, cpus = demand.room() & mask, demand.offers.cpus[:]
        gone: defaultdict[int, list[Holding]] = defaultdict(list)
        for count, run in enumerate(order, 1):
            keeps_the_rest = self.mode(run) == "suspend"
            for node, share in run.shares.items():
                gone[node].append(
                    (run.end, Resources(share.cores) if keeps_the_rest else share, run)
                )
                cpus[node] = demand.offers.offer(node, gone[node])
                room |= mask & bool(cpus[node]) << node
            if room.bit_count() >= demand.fewest and (choice := demand.choose(room, cpus)):
                return count, parts_of(demand.layout, choice, cpus)
        return None
