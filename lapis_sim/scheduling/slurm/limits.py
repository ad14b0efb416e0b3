"""The limits of associations and QOS, and licences."""

from collections import Counter
from collections.abc import Hashable, Iterator
from math import inf
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from lapis_sim.parts.limits import Allowance, Needs
from lapis_sim.scheduling.slurm.fair_share import Branch
from lapis_sim.scheduling.slurm.masks import nodes_in
from lapis_sim.scheduling.slurm.meters import Meter, Periods
from lapis_sim.scheduling.slurm.reasons import reason_of
from lapis_sim.scheduling.slurm.site import Limits, Partition, Qos, Site, Tres
from lapis_sim.support.memo import Memo

_A = TypeVar("_A", bound=Allowance)
_PER_JOB = ("MaxTRES", "MaxTRESPerNode", "MaxTRESMins", "MaxWall", "MinTRES")
#: A QOS's limit takes the place of these of associations
_REPLACES = {
    "MaxJobsPU": "MaxJobs",
    "MaxJobsPA": "MaxJobs",
    "MaxSubmitPU": "MaxSubmit",
    "MaxSubmitPA": "MaxSubmit",
}
_OF_THE_NODE = ("cpu", "mem", "node", "gres")


class NodeAllowance(Allowance):
    """A node counts once, however many of the jobs are on it."""

    jobs: Counter[int] = msgspec.field(default_factory=Counter)
    mask: int = 0

    def count(self, mask: int, sign: int) -> None:
        for node in nodes_in(mask):
            self.jobs[node] += sign
            self.mask = self.mask | 1 << node if self.jobs[node] else self.mask & ~(1 << node)
        self.used = self.mask.bit_count()


class TimeAllowance(Allowance):
    """TRES times seconds: those that running jobs still may take, and with a meter those taken."""

    meter: Meter | None = None
    counts_running: bool = True
    #: For each running job, its TRES, its start and the end of its limit
    running: dict[Hashable, tuple[float, float, float]] = msgspec.field(default_factory=dict)

    def update(self, periods: Periods) -> None:
        number = periods.last
        calculated = periods.time_of(number)
        # One that has none left stops even a job that would add nothing.
        self.used = self.meter.raw(number) + 1e-6 if self.meter else 0.0
        for amount, start, end in self.running.values() if self.counts_running else ():
            self.used += amount * max(end - max(start, calculated), 0)


class _Rule(NamedTuple, Generic[_A]):
    name: str
    tres: str
    allowance: _A
    #: False if another limit takes its place. The job counts towards it all the same.
    binds: bool


def _of_kind(rules: list[_Rule[Any]], kind: type[_A]) -> list[_Rule[_A]]:
    return [rule for rule in rules if type(rule.allowance) is kind]


class Rules:
    """All that holds for the jobs of one association, QOS and partition."""

    def __init__(self, rules: list[_Rule[Allowance]], usage_factor: float) -> None:
        self.usage_factor, self.exist = usage_factor, bool(rules)
        self.per_job = [rule for rule in rules if rule.name in _PER_JOB and rule.binds]
        self.longest = min(
            (r.allowance.limit for r in self.per_job if r.name == "MaxWall"), default=inf
        )
        self.submits = [rule for rule in rules if "Submit" in rule.name]
        self.nodes = _of_kind(rules, NodeAllowance)
        self.timed = _of_kind(rules, TimeAllowance)
        self.counted = [
            rule
            for rule in rules
            if type(rule.allowance) is Allowance
            and not (rule.name in _PER_JOB or rule in self.submits)
        ]
        #: What a start takes of the limits on the number of jobs
        self.jobs: Needs = tuple(
            (rule.allowance, 1) for rule in self.counted if rule.binds and rule.tres == "jobs"
        )
        amounts: list[_Rule[Any]] = [*self.counted, *self.timed]
        self.tres = [rule for rule in amounts if rule.binds and rule.tres != "jobs"]

    def needs(self, tres: Tres, limit: float) -> Needs:
        """What must be left of the limits on TRES, but for nodes."""
        needs = []
        for _, name, allowance, _ in self.tres:
            amount = tres.get(name, 0)
            if isinstance(allowance, TimeAllowance):
                amount *= limit * self.usage_factor * allowance.counts_running
            if tres.get(name):
                needs.append((allowance, amount))
        return tuple(needs)

    def refusal(self, tres: Tres, limit: float) -> str | None:
        """The limit that the job could never keep."""
        for name, kind, allowance, _ in self.per_job:
            amount = limit if name == "MaxWall" else tres.get(kind, 0)
            amount *= {"MaxTRESMins": limit, "MaxTRESPerNode": 1 / tres["node"]}.get(name, 1)
            if amount < allowance.limit if name == "MinTRES" else amount > allowance.limit + 1e-9:
                return allowance.name
        nodes = [(rule.allowance, tres["node"]) for rule in self.nodes if rule.binds]
        submits = [(rule.allowance, 1) for rule in self.submits if rule.binds]
        alone = (*self.jobs, *self.needs(tres, limit), *nodes, *submits)
        return next((each.name for each, amount in alone if amount > each.limit + 1e-9), None)


class SiteLimits:
    def __init__(self, site: Site, periods: Periods) -> None:
        self._site, self._periods = site, periods
        self._allowances: dict[Hashable, Allowance] = {}
        self.timed: list[TimeAllowance] = []
        self.licences = {
            name: Allowance(f"Licenses ({name})", count) for name, count in site.licences.items()
        }
        self.rules: Memo[tuple[Branch, Qos, Partition], Rules] = Memo(self._rules, size=1 << 62)

    def update(self) -> None:
        for allowance in self.timed:
            allowance.update(self._periods)

    def with_billing(self, tres: Tres, partition: Partition) -> Tres:
        """With `billing`, and the `wall` of 1 by which a job's time counts."""
        weighed = [(n, weight * tres.get(n, 0)) for n, weight in partition.billing_weights.items()]
        billing = sum(amount for _, amount in weighed) if weighed else tres["cpu"]
        if weighed and "max_tres" in self._site.priorities.flags:
            on_node = [amount for name, amount in weighed if name.startswith(_OF_THE_NODE)]
            billing += max(on_node, default=0) - sum(on_node)
        return tres | {"billing": billing, "wall": 1, "jobs": 1}

    def _rules(self, key: tuple[Branch, Qos, Partition]) -> Rules:
        branch, own, partition = key
        found = list(self._found(branch, own, partition)) if self._site.enforces_limits else []
        return Rules(found, own.usage_factor)

    def _found(self, branch: Branch, own: Qos, partition: Partition) -> Iterator[_Rule[Allowance]]:
        """For each kind of limit the first holds: the partition's QOS, the job's, associations."""
        order = [self._site.qos.get(partition.qos, own), own]
        user, account = branch.association.user, branch.association.account
        taken: set[tuple[str, str]] = set()
        for qos in dict.fromkeys(order[::-1] if "overpartqos" in own.flags else order):
            for name, tres in qos.limits:
                whose = {"PU": f", user {user}", "PA": f", account {account}"}.get(name[-2:], "")
                allowance = self._allowance(qos, f"QOS {qos.name}{whose}", qos.limits, name, tres)
                yield _Rule(name, tres, allowance, (name, tres) not in taken)
            taken |= {(_REPLACES.get(name, name), tres) for name, tres in qos.limits} | {
                *qos.limits
            }
        inherited: set[tuple[str, str]] = set()
        for each in branch.upwards():
            for name, tres in (limits := each.association.limits):
                holder = each if name.startswith("Grp") else branch
                if holder is each or (name, tres) not in inherited:
                    one = holder.association
                    whose = f"user {one.user}, " * bool(one.user) + f"account {one.account}"
                    allowance = self._allowance(holder, whose, limits, name, tres)
                    yield _Rule(name, tres, allowance, (name, tres) not in taken)
            inherited.update(limits)

    def _allowance(
        self, holder: Qos | Branch, whose: str, limits: Limits, name: str, tres: str
    ) -> Allowance:
        key = holder, whose, name, tres
        if key in self._allowances:
            return self._allowances[key]
        label = f"{reason_of(name, tres, isinstance(holder, Qos))} ({whose})"
        allowance = Allowance(label, limits.get((name, tres), inf))
        if name in ("GrpTRESMins", "GrpWall", "GrpTRESRunMins"):
            self.timed.append(allowance := TimeAllowance(label, allowance.limit))
            if name != "GrpTRESRunMins":
                lasts = isinstance(holder, Qos) and "nodecay" in holder.flags
                allowance.meter = Meter(self._periods.without_decay() if lasts else self._periods)
                allowance.counts_running = self._site.enforces_safe
        elif tres == "node" and name not in _PER_JOB:
            allowance = NodeAllowance(label, allowance.limit)
        self._allowances[key] = allowance
        return allowance
