"""Accounting groups: from quotas and demand to the cores that each may claim in a cycle."""

from collections.abc import Mapping
from operator import itemgetter

import msgspec

from lapis_sim.settings.typed import Factor, Fraction, Quantity, Settings
from lapis_sim.support.errors import InputError

#: The root, which is also the group of all jobs that have none
ROOT = ""
_CRUMB = 1e-9


class GroupSettings(Settings, frozen=True, kw_only=True):
    quota: Quantity | None = None
    dynamic_quota: Fraction | None = None
    accept_surplus: bool | None = None
    autoregroup: bool | None = None
    priority_factor: Factor | None = None

    def __post_init__(self) -> None:
        if self.quota is not None and self.dynamic_quota is not None:
            raise InputError("a group has a `quota` or a `dynamic_quota`, not both")


class _Group(msgspec.Struct, eq=False):
    settings: GroupSettings
    accepts_surplus: bool
    children: list["_Group"] = msgspec.field(default_factory=list)
    #: Of the whole subtree, and of the group's own submitters
    subtree_quota: float = 0.0
    quota: float = 0.0
    unmet: float = 0.0
    allocation: float = 0.0

    def wants(self) -> float:
        """How much surplus the subtree could use."""
        return self.unmet + sum(child.wants() for child in self.children if child.accepts_surplus)


class Groups:
    """A tree by dotted names, which are taken in any letter case."""

    def __init__(
        self,
        settings: Mapping[str, GroupSettings],
        accept_surplus: bool,
        oversubscribe: bool,
        autoregroup: bool = False,
    ) -> None:
        #: The groups whose submitters compete once more, with those that have no group
        self.regrouping = {
            name.lower()
            for name, own in settings.items()
            if (autoregroup if own.autoregroup is None else own.autoregroup)
        }
        self._oversubscribe = oversubscribe
        self._groups = {ROOT: _Group(GroupSettings(), True)}
        for name, own in sorted(
            ((n.lower(), own) for n, own in settings.items()), key=itemgetter(0)
        ):
            parent = name.rpartition(".")[0]
            if parent not in self._groups or name in self._groups:
                raise InputError(
                    f"scheduler.groups: {name!r} needs a parent group, and a name of its own"
                )
            accepts = accept_surplus if own.accept_surplus is None else own.accept_surplus
            self._groups[name] = _Group(own, accepts)
            self._groups[parent].children.append(self._groups[name])

    def __bool__(self) -> bool:
        return len(self._groups) > 1

    def group_of(self, dotted: str) -> str:
        """The deepest group with which a name such as `physics.cms.alice` begins."""
        name = dotted.lower().rpartition(".")[0]
        while name not in self._groups:
            name = name.rpartition(".")[0]
        return name

    def priority_factor(self, name: str) -> float | None:
        return self._groups[name].settings.priority_factor

    def quota(self, name: str) -> float:
        """The group's own quota at the last allocation."""
        return self._groups[name].quota

    def allowance(self, name: str) -> float:
        """Its quota or, with the surplus that it got at the last allocation, more."""
        return max(self._groups[name].quota, self._groups[name].allocation)

    def most(self, name: str, usage: Mapping[str, float]) -> float:
        """Its allowance, within the quotas of all groups above it that take no surplus."""
        most, above = self.allowance(name), name
        while above != ROOT:
            group = self._groups[above]
            if not group.accepts_surplus:
                held = sum(n for each, n in usage.items() if f"{each}.".startswith(f"{above}."))
                left = (group.settings.quota or group.subtree_quota) - held
                most = min(most, usage.get(name, 0) + max(left, 0))
            above = above.rpartition(".")[0]
        return most

    def allocate(self, cores: float, demand: Mapping[str, float]) -> dict[str, float]:
        """Demand and allocations include what is claimed already."""
        root = self._groups[ROOT]
        self._assign_quotas(root, cores)
        for name, group in self._groups.items():
            group.allocation = min(demand.get(name, 0), group.quota)
            group.unmet = demand.get(name, 0) - group.allocation
        self._share_upward(root)
        return {name: self._groups[name].allocation for name in demand}

    def _assign_quotas(self, group: _Group, quota: float) -> None:
        static = sum(child.settings.quota or 0 for child in group.children)
        fractions = sum(child.settings.dynamic_quota or 0 for child in group.children)
        scale = 1.0 if self._oversubscribe or static <= quota else quota / static
        left = max(quota - static, 0) / max(fractions, 1)
        for child in group.children:
            own = child.settings
            share = (own.quota or 0) * scale + (own.dynamic_quota or 0) * left
            self._assign_quotas(child, share if quota > 0 else 0.0)
        group.subtree_quota = quota
        group.quota = max(quota - sum(child.subtree_quota for child in group.children), 0)
        if self._oversubscribe and group is not self._groups[ROOT]:
            group.quota = quota

    def _share_upward(self, group: _Group) -> float:
        """Surplus goes to siblings first; returns what the subtree cannot use."""
        surplus = group.quota - group.allocation + sum(map(self._share_upward, group.children))
        return self._share_downward(group, surplus)

    def _share_downward(self, group: _Group, surplus: float) -> float:
        """The group's own submitters compete with its children, in proportion to their quotas."""
        takers = [child for child in group.children if child.accepts_surplus]
        wants = {child: child.wants() for child in takers} | {group: group.unmet}
        quotas = {child: child.subtree_quota for child in takers} | {group: group.quota}
        given = dict.fromkeys(wants, 0.0)
        for weights in quotas, dict.fromkeys(wants, 1.0):  # those without a quota come last
            while surplus > _CRUMB and (
                hungry := [g for g in wants if weights[g] and wants[g] - given[g] > _CRUMB]
            ):
                portion = surplus / sum(weights[each] for each in hungry)
                for each in hungry:
                    amount = min(portion * weights[each], wants[each] - given[each])
                    given[each] += amount
                    surplus -= amount
        for child in takers:
            self._share_downward(child, given[child])
        group.allocation += given[group]
        group.unmet -= given[group]
        return surplus
