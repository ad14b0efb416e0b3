"""What a job demands of the nodes of one partition, with the site's defaults filled in."""

from collections.abc import Callable, Hashable
from functools import partial
from math import ceil, gcd, inf, nan
from typing import Any

from msgspec.structs import replace

from lapis_sim.model.job import Job
from lapis_sim.model.resources import Named, Resources, total
from lapis_sim.model.submission import ALL_MEMORY, Submission
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.masks import mask_of, nodes_in
from lapis_sim.scheduling.slurm.nodes import Area, Nodes
from lapis_sim.scheduling.slurm.offers import NodeNeed, Offers
from lapis_sim.scheduling.slurm.selection import Choice, Layout, choose, nodes_of
from lapis_sim.scheduling.slurm.site import Partition, Site, Tres
from lapis_sim.support.memo import Bounded, Memo

GivesWay = Callable[[Any], bool] | None
_MEMORY_COLUMNS = frozenset({"reqmem", "reqtres", "alloctres"})


class Demand:
    """Like jobs share one."""

    def __init__(
        self,
        submission: Submission,
        layout: Layout,
        area: Area,
        offers: Offers,
        nodes: Nodes,
        largest: float,
    ) -> None:
        self.submission, self.layout, self.area, self.offers = submission, layout, area, offers
        self._nodes = nodes
        #: With fewer nodes than this, there is no need to look closer
        self.fewest = max(layout.min_nodes, ceil(layout.cpus / largest))
        self._last: tuple[tuple[int, ...], Choice] = (), []
        self._last_offer = 0
        self._chosen: Bounded[Hashable, int] = Bounded(512)

    def room(self) -> int:
        """The nodes that are up and have an offer now."""
        return self.offers.now() & self.area.mask & self._nodes.up

    def has_hope(self, mask: int) -> bool:
        """False only if the job cannot start on these nodes now, even by preemption."""
        offers = self.offers
        if offers.gives_way:
            return offers.ready.soonest(mask & self.area.mask & self._nodes.up, self.fewest) == -inf
        room = self.room() & mask
        return room.bit_count() >= self.fewest and not self.layout.required & ~room

    def choose(self, mask: int, offers: list[int], preferred: int = 0) -> Choice | None:
        tiers = self._nodes.tiers
        if preferred:
            tiers = [part for tier in tiers for part in (tier & preferred, tier & ~preferred)]
        return choose(self.layout, mask, offers, tiers, self._nodes.sizes)

    def choose_now(self, room: int, preferred: int) -> Choice | None:
        """The node that has just taken a like job is then the best fit all the more."""
        nodes, (before, choice) = self._nodes, self._last
        is_again = choice and before == (room, preferred, nodes.version - 1)
        if not (is_again and self.offers.cpus[choice[0].start] < self._last_offer):
            choice = self.choose(room, self.offers.cpus, preferred) or []
        if choice and self.layout.max_nodes == 1 and self.layout.order == "best fit":
            self._last = (room, preferred, nodes.version), choice
            self._last_offer = self.offers.cpus[choice[0].start]
        return choice or None

    def if_idle(self, mask: int, but: tuple[tuple[int, int], ...] = ()) -> int:
        """Those of the nodes that the job would get if nothing ran there.

        :param but: nodes that offer less, each with its offer
        """
        key = mask, but, self._nodes.generation
        if (chosen := self._chosen.get(key)) is None:
            chosen = self._chosen.remember(key, self.chosen(mask, but))
        return chosen

    def chosen(self, mask: int, but: tuple[tuple[int, int], ...], preferred: int = 0) -> int:
        having, offers = self.offers.idle()
        offers, mask = offers[:] if but else offers, mask & having
        for node, cpus in but:
            offers[node] = cpus
            mask &= -1 if cpus else ~(1 << node)
        return nodes_of(self.choose(mask, offers, preferred) or [])

    def tres(self, held: Resources | None = None, nodes: int = 0) -> Tres:
        """What the job holds on so many nodes, or else what it asks for."""
        if held is None:
            need, nodes = self.offers.need, self.layout.min_nodes
            memory = max(need.memory, 0) * nodes + need.memory_per_cpu * self.layout.cpus
            gres = tuple((name, amount * nodes) for name, amount in need.gres)
            held = Resources(self.layout.cpus, memory, 0, gres)
        licences = {f"license/{name}": amount for name, amount in self.submission.licences}
        return tres_of(held, nodes) | licences

    def expected_tres(self) -> Tres:
        """What the job would hold on an idle machine; more than it asks for, if it is exclusive."""
        need = self.offers.need
        is_larger = need.is_exclusive or need.memory == ALL_MEMORY
        if not (nodes := is_larger and nodes_in(self.if_idle(self.area.mask))):
            return self.tres()
        each = ceil(self.layout.cpus / len(nodes))
        return self.tres(total(self.offers.share(node, each) for node in nodes), len(nodes))


def tres_of(held: Resources, nodes: float) -> Tres:
    tres = {"cpu": held.cores, "mem": held.memory, "node": nodes}
    return tres | {tres_name(name): amount for name, amount in held.named}


def tres_name(resource: str) -> str:
    return "gres/gpu" if resource == "gpus" else f"gres/{resource}"


class Demands:
    def __init__(self, site: Site, nodes: Nodes, parts: Parts, context: Context) -> None:
        self._site, self._nodes, self._parts, self._context = site, nodes, parts, context
        self._submissions: Memo[str, Submission] = Memo(Submission.from_text)
        self._demands: Bounded[Hashable, Demand] = Bounded()
        self._offers: Bounded[Hashable, Offers] = Bounded(1 << 12)
        self._areas: dict[tuple[Wish, str], Area] = {}
        self._is_one_machine = sum(context.offer.counts.values()) == 1
        self._records_memory = not _MEMORY_COLUMNS.isdisjoint(context.trace.attribute_names)

    def submission_of(self, job: Job) -> Submission:
        if text := job.label("submission"):
            return self._submissions[text]
        # Another system's job: its pieces are its tasks.
        nodes, step = job.nodes or (job.pieces == 1), job.cores // job.pieces
        equal = job.nodes > 1 and job.per_node[0] == job.per_node[1]
        spread = nodes or ceil(job.cores / self._context.offer.largest("cores"))
        return Submission(
            cpus=job.cores,
            cpus_per_task=step,
            tasks_per_node=job.per_node[0] if equal else 0,
            min_nodes=int(spread if job.named else max(nodes, 1)),
            max_nodes=int(spread if job.named else nodes),
            memory_per_cpu=float(ceil(job.memory / job.cores)) if job.pieces > 1 else 0.0,
            memory_per_node=job.memory if job.pieces == 1 else 0.0,
            states_memory=bool(job.memory),
            states_limit=True,
            gres_per_job=job.named,
        )

    def loosen(self, job: Job) -> None:
        """One that may take more nodes than it had is not to be rejected for its recorded shape."""
        if text := job.label("submission"):
            asked = self._submissions[text]
            if asked.max_nodes != asked.min_nodes and not (job.named or asked.gres_per_job):
                job.pieces = job.cores // gcd(job.cores, asked.cpus_per_task)
                if nodes := job.trace.numbers.get("nodes"):
                    nodes[job.row] = nan

    def area(self, wish: Wish, exclude: str = "") -> Area:
        if (wish, exclude) not in self._areas:
            admits = partial(self._admits, wish, _hosts(exclude))
            self._areas[wish, exclude] = self._nodes.area(admits)
        return self._areas[wish, exclude]

    def _admits(self, wish: Wish, excluded: frozenset[str], drone: Drone) -> bool:
        return self._parts.zone(drone).meets[wish] and drone.machine not in excluded

    def of(
        self, job: Job, asked: Submission, partition: Partition, wish: Wish, gives_way: GivesWay
    ) -> Demand:
        had = job.trace.number("nodes", job.row) if asked.gres_per_job else 0
        key = (asked, partition, wish, gives_way, job.disk, had if had > 1 else 0)
        if (demand := self._demands.get(key)) is None:
            asked = self._with_defaults(asked, partition, int(key[-1]))
            area = self.area(wish, asked.exclude)
            layout, need = self._lay_out(asked, partition, job.disk)
            offers = self._offers.get((need, area, gives_way)) or self._offers.remember(
                (need, area, gives_way), Offers(self._nodes, area, need, gives_way)
            )
            largest = self._context.offer.largest("cores")
            demand = Demand(asked, layout, area, offers, self._nodes, largest)
            self._demands.remember(key, demand)
        return demand

    def _with_defaults(self, asked: Submission, partition: Partition, had: int) -> Submission:
        if asked.gres_per_job:
            nodes = max(asked.min_nodes, had)
            parts = tuple((name, float(ceil(n / nodes))) for name, n in asked.gres_per_job)
            cpus = max(asked.cpus, nodes * asked.cpus_per_task)
            asked = replace(asked, cpus=cpus, min_nodes=nodes, max_nodes=nodes, gres_per_job=())
            asked = replace(asked, gres_per_node=(*asked.gres_per_node, *parts))
        if self._takes_default_memory(asked, partition):
            memory = partition.memory
            per_cpu, per_node = memory.default_per_cpu, memory.default_per_node
            if not (per_cpu or per_node) and self._records_memory and self._site.partitions:
                per_node = ALL_MEMORY
            asked = replace(
                asked, memory_per_cpu=per_cpu, memory_per_node=0 if per_cpu else per_node
            )
        if self._is_one_machine and (nodes := asked.min_nodes) > 1:
            gres = tuple((name, amount * nodes) for name, amount in asked.gres_per_node)
            memory_per_node = max(asked.memory_per_node * nodes, ALL_MEMORY)
            asked = replace(asked, min_nodes=1, tasks_per_node=0, gres_per_node=gres)
            asked = replace(asked, memory_per_node=memory_per_node)
        return _within_memory_limit(asked, partition.memory.most_per_cpu)

    def _takes_default_memory(self, asked: Submission, partition: Partition) -> bool:
        """Also if it shows the site's default, and the scenario changes that."""
        amounts = asked.memory_per_cpu, asked.memory_per_node
        if asked.states_memory or not self._site.counts_memory:
            return False
        if not any(amounts) or not (before := self._site.exported):
            return not any(amounts)
        memory = before.partitions.get(partition.name, before.other_partition).memory
        return amounts in ((memory.default_per_cpu, 0), (0, memory.default_per_node))

    def _lay_out(self, asked: Submission, part: Partition, disk: float) -> tuple[Layout, NodeNeed]:
        named = [self._nodes.by_name.get(name) for name in _hosts(asked.nodelist)]
        required = mask_of(node for node in named if node is not None)
        min_nodes = max(asked.min_nodes, required.bit_count())
        step, cpus = asked.cpus_per_task, asked.cpus
        max_nodes = max(asked.max_nodes or cpus // step, min_nodes)
        least = asked.tasks_per_node * step or (cpus if max_nodes == 1 else step)
        step = step if least % step == 0 else 1
        is_whole = "node" in (asked.exclusive, part.exclusive, self._site.allocates)
        need = NodeNeed(
            least,
            step,
            asked.memory_per_cpu,
            asked.memory_per_node,
            float(ceil(disk / min_nodes)),
            self._counted(asked.gres_per_node),
            is_whole,
            part if part.max_cpus_per_node < inf else None,
        )
        if asked.tasks_per_node:
            min_nodes = max_nodes = max(min_nodes, ceil(cpus / least))
        most = least if asked.tasks_per_node or cpus <= least * min_nodes else cpus
        layout = Layout(cpus, least, most, step, min_nodes, max_nodes, required)
        if asked.contiguous:
            layout = layout._replace(order="contiguous")
        elif part.least_loaded:
            layout = layout._replace(order="least loaded")
        elif self._site.passes.pack_serial_at_end and cpus == 1:
            layout = layout._replace(order="from the end")
        return layout, need

    def _counted(self, gres: Named) -> Named:
        offered = self._context.offer.named | {"gpus"}
        return tuple(sorted(dict(each for each in gres if each[0] in offered).items()))


def _within_memory_limit(asked: Submission, most: float) -> Submission:
    """Slurm gives a job more CPUs where it asks for more memory than MaxMemPerCPU allows."""
    per_cpu = max(asked.memory_per_cpu, asked.memory_per_node * asked.min_nodes / asked.cpus)
    if not 0 < most < per_cpu:
        return asked
    step = ceil(asked.cpus_per_task * per_cpu / most)
    cpus = ceil(asked.cpus / asked.cpus_per_task) * step
    memory = float(ceil(asked.memory_per_cpu * asked.cpus / cpus))
    return replace(asked, cpus=cpus, cpus_per_task=step, memory_per_cpu=memory)


def _hosts(ranges: str) -> frozenset[str]:
    if not ranges:
        return frozenset()
    from lapis_sim.formats.host_ranges import expand

    return frozenset(expand(ranges))
