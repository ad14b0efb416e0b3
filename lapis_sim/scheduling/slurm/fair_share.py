"""The tree of associations, and each user's fair-share factor: by Fair Tree or the classic rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from math import inf, log
from operator import itemgetter

from lapis_sim.scheduling.slurm.meters import Meter, Periods
from lapis_sim.scheduling.slurm.site import Association, Priorities


@dataclass(slots=True, eq=False)
class Branch:
    """An association in its place."""

    association: Association
    meter: Meter
    parent: "Branch | None"
    #: The nearest above it that has shares of its own, and those for which it is that
    above: "Branch | None" = None
    below: list["Branch"] = field(default_factory=list)
    #: Its part of the shares at its level
    fraction: float = 1.0
    users: int = 0
    priority: int = 0
    #: Its own, and those of all above it
    meters: list[Meter] = field(default_factory=list)

    def upwards(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch is not None:
            yield branch
            branch = branch.parent


#: Accounts that tie, the rank that comes next, and the rank of a user with whom they tie
_Pool = tuple[list[Branch], int, int | None]


class FairShare:
    def __init__(
        self, associations: list[Association], periods: Periods, rules: Priorities
    ) -> None:
        self._periods, self._rules = periods, rules
        self._is_tree = rules.flags.isdisjoint(("no_fair_tree", "depth_oblivious"))
        self._accounts: dict[str, Branch] = {}
        self._users: dict[tuple[str, str, str], Branch] = {}
        self.branches: list[Branch] = []
        self._number: int | None = None
        self._ranks: dict[Branch, int] = {}
        self._pools: dict[Branch, _Pool] = {}
        self._effective: dict[Branch, tuple[float, float]] = {}
        for association in associations or [Association(account="root")]:
            self._add(association)
        self._root = self.branches[0]
        for branch in self.branches:
            self._divide(branch)

    def _add(self, association: Association) -> Branch:
        parent = self._accounts.get(association.parent)
        branch = Branch(association, Meter(self._periods), parent)
        own = association.priority
        branch.priority = own if own is not None else parent.priority if parent else 0
        branch.meters = [each.meter for each in branch.upwards()]
        self.branches.append(branch)
        if association.user:
            self._users[association.user, association.account, association.partition] = branch
            for each in branch.upwards():
                each.users += 1
        else:
            self._accounts[association.account] = branch
        if parent is not None:
            owners = (
                b for b in parent.upwards() if b.association.shares is not None or not b.parent
            )
            branch.above = next(owners)
            if association.user or association.shares is not None:
                branch.above.below.append(branch)
        return branch

    @staticmethod
    def _divide(account: Branch) -> None:
        shares = sum(each.association.shares or 0 for each in account.below)
        for each in account.below:
            each.fraction = (each.association.shares or 0) / shares if shares else 0.0

    def find(self, user: str, account: str, partition: str) -> Branch:
        """One that the site lacks, as for a job that code has submitted, is made with one share."""
        root = self._root.association.account
        user, account = user or "nobody", account or root
        found = self._users.get((user, account, partition)) or self._users.get((user, account, ""))
        if found is None:
            if account not in self._accounts:
                self._add(Association(account=account, parent=root))
            found = self._add(Association(account=account, user=user, parent=account))
            for each in found.upwards():
                self._divide(each)
            self._number = None
        return found

    def factor(self, user: Branch, number: int) -> float:
        """As of that calculation, which must be the last."""
        if number != self._number:
            self._number, self._ranks, self._effective = number, {}, {}
            self._pools = {self._root: ([self._root], self._root.users, None)}
        if self._is_tree:
            if user not in self._ranks:
                self._rank_below(user.above or user, number)
            return self._ranks[user] / self._root.users
        own = user if user.association.shares is not None else user.above or user
        usage, shares = self._classic(own, number)
        return float(2 ** (-usage / shares / self._rules.fair_share_dampening)) if shares else 0.0

    def _rank_below(self, account: Branch, number: int) -> None:
        """Only the accounts on the way to a user are opened; of others, the users are counted."""
        if account not in self._pools and account.above:
            self._rank_below(account.above, number)
        accounts, rank, tied = self._pools[account]
        levels = [
            (_level(each, number), bool(each.association.user), each)
            for pooled in accounts
            for each in pooled.below
        ]
        levels.sort(key=itemgetter(0, 1), reverse=True)
        for _, group in groupby(levels, itemgetter(0)):
            pool: list[Branch] = []
            for _, is_user, each in group:
                if is_user:
                    tied = self._ranks[each] = rank if tied is None else tied
                    rank -= 1
                else:
                    pool.append(each)
            for each in pool:
                self._pools[each] = pool, rank, tied
            rank, tied = rank - sum([each.users for each in pool]), None

    def _classic(self, branch: Branch, number: int) -> tuple[float, float]:
        """Its effective usage and its normalised shares."""
        if branch.above is None:
            return 1.0, 1.0
        if branch not in self._effective:
            above, above_shares = self._classic(branch.above, number)
            everyone = self._root.meter.usage(number)
            usage = branch.meter.usage(number) / everyone if everyone else 0.0
            shares = above_shares * branch.fraction
            if branch.above.above is None:
                effective = usage
            elif "depth_oblivious" not in self._rules.flags:
                effective = usage + (above - usage) * branch.fraction
            elif usage and shares and above:
                level = (b for b in branch.above.below if b.association.shares is not None)
                siblings = sum(each.meter.usage(number) for each in level) / everyone
                effective = shares * _oblivious(
                    above / above_shares, usage / siblings / branch.fraction
                )
            else:
                effective = usage
            self._effective[branch] = effective, shares
        return self._effective[branch]


def _level(branch: Branch, number: int) -> float:
    if branch.association.shares is None:
        return inf
    usage, above = branch.meter.usage(number), branch.above or branch
    if not (usage and branch.fraction):
        return inf if branch.fraction else 0.0
    return branch.fraction * above.meter.usage(number) / usage


def _oblivious(parent: float, local: float) -> float:
    """Usage over shares. A level counts less where it would bring its parent's ratio back to 1."""
    weight = 1 if log(parent) * log(local) >= 0 else 1 / (1 + (5 * log(parent)) ** 2)
    return float(parent * local**weight)
