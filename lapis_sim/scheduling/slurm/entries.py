"""From a job that joins the queue to its entries, or to the reason why it could never start."""

from collections.abc import Callable, Hashable
from math import ceil, inf

from msgspec.structs import replace

from lapis_sim.model.job import Job
from lapis_sim.model.submission import Submission
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.placement.wishes import Wish
from lapis_sim.running.context import Context
from lapis_sim.scheduling.slurm.closures import Closures
from lapis_sim.scheduling.slurm.demands import Demands, GivesWay
from lapis_sim.scheduling.slurm.fair_share import Branch, FairShare
from lapis_sim.scheduling.slurm.limits import SiteLimits
from lapis_sim.scheduling.slurm.nodes import Area
from lapis_sim.scheduling.slurm.pending import Bunch, Entry, Pending
from lapis_sim.scheduling.slurm.site import DAY, MINUTE, Partition, Qos, Site

#: What Slurm plans with where nothing limits a job
_YEAR = 365 * DAY


class Refused(Exception):
    """The message is Slurm's reason."""


class Entries:
    """:param gives_way: for a partition and a QOS, whom their jobs may preempt
    :param predicts: whether `job.estimate` is something else than the job's limit
    """

    def __init__(
        self,
        site: Site,
        context: Context,
        parts: Parts,
        demands: Demands,
        shares: FairShare,
        limits: SiteLimits,
        closures: Closures,
        gives_way: Callable[[Partition, Qos], GivesWay],
        predicts: bool,
    ) -> None:
        self._site, self._context, self._parts, self._demands = site, context, parts, demands
        self._shares, self._limits, self._closures = shares, limits, closures
        self._gives_way, self._predicts = gives_way, predicts
        self._default = site.default_partition
        self._grows = any(drone.is_sample for drone in context.offer.drones)
        #: For each array, when its first task became eligible
        self._arrays: dict[float, float] = {}
        #: The nodes of each partition that a job has named
        self.areas: dict[Area, None] = {}
        #: Whether each job but the task of an array is an entry of its own
        self.keeps_apart = False

    def bunch_for(self, job: Job, pending: Pending, parts: tuple[int, ...]) -> Bunch:
        """:raises Refused:"""
        trace, row, now = job.trace, job.row, self._context.clock.time
        stated = trace.stated_limits.get(row) or trace.numbers["limit"][row]
        stated = 0.0 if row in trace.without_limit else stated
        array = trace.number("array", row)
        is_array = array == array and not job.attempts
        since = now if now or job.attempts else -max(0.0, trace.number("waited_before", row))
        since = self._arrays.setdefault(array, since) if is_array else since
        submit = now if job.attempts else job.submit_time
        if "accrue_always" in self._site.priorities.flags:
            since = submit
        labels = tuple([column[row] for column in self._labels(job)])
        size = None if "submission" in trace.labels and labels[0] else job.as_dict().values()
        own = array if is_array else job if parts or self.keeps_apart else None
        estimate = job.estimate if self._predicts else 0.0
        likeness: Hashable = (
            labels,
            job.owner,
            job.conditions,
            stated,
            estimate,
            since,
            submit,
            own,
        )
        likeness = likeness if size is None else (likeness, *size, job.pieces, job.nodes, job.group)
        if bunch := pending.like(job, likeness):
            return bunch
        reservation = job.label("reservation").lower()
        reservation = reservation if reservation in self._closures.names else ""
        bunch = Bunch(likeness, job, submit, since, row, row, is_array, reservation, parts)
        asked, reasons = self._demands.submission_of(job), []
        for partition, wish in self._partitions(job):
            entry = self._entry(bunch, asked, partition, wish, stated, estimate)
            if reason := self._refusal(entry):
                reasons.append(reason)
            else:
                bunch.entries.append(entry)
        if not bunch.entries:
            raise Refused(reasons[0])
        return bunch

    @staticmethod
    def _labels(job: Job) -> list[list[str]]:
        labels = job.trace.labels
        names = ("submission", "partition", "group", "qos", "features", "reservation")
        return [labels[name] for name in names if name in labels]

    def _partitions(self, job: Job) -> list[tuple[Partition, Wish]]:
        site, wish = self._site, self._parts.placer.wish_of(job)[0]
        named = [name.strip() for name in job.label("partition").lower().split(",") if name.strip()]
        is_placed = bool(wish.partitions) or not named
        return [
            (
                site.partitions.get(name, site.other_partition),
                wish._replace(partitions=frozenset([name] if name and is_placed else ())),
            )
            for name in dict.fromkeys(named or [self._default])
        ]

    def first_partition(self, job: Job) -> Partition:
        name = job.label("partition").lower().partition(",")[0].strip() or self._default
        return self._site.partitions.get(name, self._site.other_partition)

    def charged(self, job: Job, partition: Partition) -> tuple[Branch, Qos]:
        site = self._site
        account = job.group.lower() or site.default_accounts.get(job.owner, "")
        branch = self._shares.find(job.owner, account, partition.name)
        defaults = (each.association.default_qos for each in branch.upwards())
        name = job.label("qos").lower() or next(filter(None, defaults), "normal")
        return branch, site.qos.get(name) or site.qos.setdefault(name, Qos(name=name))

    def _entry(
        self,
        bunch: Bunch,
        asked: Submission,
        partition: Partition,
        wish: Wish,
        stated: float,
        estimate: float,
    ) -> Entry:
        job = bunch.sample
        branch, qos = self.charged(job, partition)
        if partition.min_nodes > 1 or partition.max_nodes < inf:
            asked = _within_node_limits(asked, partition, qos)
        demand = self._demands.of(job, asked, partition, wish, self._gives_way(partition, qos))
        whole = self._demands.area(wish._replace(features=""))
        self.areas[whole] = None
        rules = self._limits.rules[branch, qos, partition]
        if not stated or self._had_default_time(asked, partition, stated):
            stated = min(partition.default_time or partition.max_time, rules.longest, _YEAR)
        limit = ceil(stated / MINUTE) * MINUTE
        estimate = ceil(estimate / MINUTE) * MINUTE or limit
        entry = Entry(bunch, partition, whole, demand, branch, qos, rules, limit, estimate)
        entry.keeps_others_off = "user" in (asked.exclusive, partition.exclusive)
        if rules.tres:
            tres = self._limits.with_billing(demand.expected_tres(), partition)
            entry.needs = rules.needs(tres, limit)
        known = self._limits.licences
        entry.licences = tuple([(known[name], n) for name, n in asked.licences if name in known])
        return entry

    def _had_default_time(self, asked: Submission, partition: Partition, stated: float) -> bool:
        """Where the scenario changes the site, such a job gets the new default."""
        if asked.states_limit or not (before := self._site.exported):
            return False
        old = before.partitions.get(partition.name, before.other_partition)
        return stated == (old.default_time or old.max_time)

    def _refusal(self, entry: Entry) -> str | None:
        partition, demand = entry.partition, entry.demand
        if reason := _against_partition(entry):
            return f"{reason} (partition {partition.name})"
        for licence, amount in entry.licences:
            if amount > licence.limit:
                return licence.name
        if entry.rules.exist:
            tres = self._limits.with_billing(demand.expected_tres(), partition)
            if limit := entry.rules.refusal(tres, entry.limit):
                return limit
        if not self._grows and not demand.if_idle(demand.area.mask):
            return "BadConstraints (the nodes that it may have could not hold it if they were idle)"
        return None


def _within_node_limits(asked: Submission, partition: Partition, qos: Qos) -> Submission:
    """Narrows a range of node counts, as far as the job allows."""
    least, most = asked.min_nodes, asked.max_nodes or asked.cpus // asked.cpus_per_task
    if "partitionminnodes" not in qos.flags:
        least = max(least, min(partition.min_nodes, most))
    if "partitionmaxnodes" not in qos.flags:
        most = int(min(most, partition.max_nodes))
    return replace(asked, min_nodes=least, max_nodes=max(most, least))


def _against_partition(entry: Entry) -> str | None:
    partition, layout, flags = entry.partition, entry.demand.layout, entry.qos.flags
    need, accounts = (
        entry.demand.offers.need,
        [b.association.account for b in entry.branch.upwards()],
    )
    if entry.limit > partition.max_time and "partitiontimelimit" not in flags:
        return "PartitionTimeLimit"
    if layout.min_nodes > partition.max_nodes and "partitionmaxnodes" not in flags:
        return "PartitionNodeLimit"
    if layout.max_nodes < partition.min_nodes and "partitionminnodes" not in flags:
        return "PartitionNodeLimit"
    if need.memory + need.memory_per_cpu * layout.least > (partition.memory.most_per_node or inf):
        return "MaxMemPerLimit"
    if not _is_allowed(accounts, partition.allow_accounts, partition.deny_accounts):
        return "AccountNotAllowed"
    is_allowed = _is_allowed([entry.qos.name], partition.allow_qos, partition.deny_qos)
    return None if is_allowed else "QOSNotAllowed"


def _is_allowed(names: list[str], allowed: frozenset[str] | None, denied: frozenset[str]) -> bool:
    return names[0] not in denied if allowed is None else not allowed.isdisjoint(names)
