"""The usage ledger: what has each user or account had, with older use counting less?"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Generic, TypeVar

from lapis_sim.engine.clock import Clock
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener
from lapis_sim.support.memo import Memo


@dataclass(slots=True, eq=False, kw_only=True)
class Account:
    #: What it holds now, such as cores
    usage: float = 0
    #: The mean of that over the past, in which time counts half for each half-life ago
    average: float = 0.0
    #: When `average` was last updated, and the usage times seconds from then until `summed`
    updated: float = 0.0
    accrued: float = 0.0
    summed: float = 0.0


_A = TypeVar("_A", bound=Account)


class Ledger(Generic[_A]):
    """:param period: averages are updated so often, also when nobody asks; with 0, at every change
    :param floor: no average falls below this
    """

    def __init__(self, clock: Clock, halflife: float, period: float = 0, floor: float = 0) -> None:
        self._clock, self._halflife, self._period, self._floor = clock, halflife, period, floor
        #: The accounts whose averages can still change
        self.active: dict[_A, None] = {}

    def charge(self, account: _A, amount: float) -> None:
        """From now on the account holds so much more, or less."""
        now = self._clock.time
        if account not in self.active:
            self.active[account] = None
            account.updated = account.summed = now
        elif now - account.updated > self._period:
            self._catch_up(account, now)
        account.accrued += account.usage * (now - account.summed)
        account.summed = now
        account.usage += amount

    def update(self) -> None:
        """Bring every average up to now."""
        now = self._clock.time
        for account in list(self.active):
            self._catch_up(account, now)
            self._update(account, now)
            if not account.usage and account.average == self._floor:
                del self.active[account]

    def _catch_up(self, account: _A, now: float) -> None:
        if not self._period:
            return self._update(account, now)
        skipped = ceil((now - account.updated) / self._period) - 1
        if skipped > 0:
            self._update(account, account.updated + self._period)
            # The usage was steady through the others, so one step stands for them all.
            self._update(account, account.updated + (skipped - 1) * self._period)

    def _update(self, account: _A, time: float) -> None:
        elapsed = time - account.updated
        if elapsed > 0:
            mean = (account.accrued + account.usage * (time - account.summed)) / elapsed
            kept = 0.5 ** (elapsed / self._halflife)
            account.average = max(self._floor, kept * account.average + (1 - kept) * mean)
            account.updated = account.summed = time
            account.accrued = 0.0

    def average(self, account: _A) -> float:
        """As of now. Asking changes nothing, so it may be done at any time."""
        kept: float = 0.5 ** ((self._clock.time - account.updated) / self._halflife)
        return kept * account.average + (1 - kept) * account.usage


class FairShare(Listener):
    """The cores that each owner's jobs have held, against the owner's share."""

    def __init__(self, context: Context, halflife: float, shares: Mapping[str, float]) -> None:
        self._context, self._shares = context, shares
        self._ledger: Ledger[Account] = Ledger(context.clock, halflife)
        self._accounts: Memo[str, Account] = Memo(lambda owner: Account(), size=1 << 62)
        self._all, self._all_shares = Account(), 0.0
        self._owners: set[str] = set()
        self._running: set[Job] = set()
        if past := context.trace.past:
            for row, cores in past.mean_cores(halflife).items():
                self._count_in(owner := past.jobs.owners[row])
                for account in self._accounts[owner], self._all:
                    self._ledger.charge(account, 0)
                    account.average += cores

    def job_submitted(self, job: Job) -> None:
        self._count_in(job.owner)

    def _count_in(self, owner: str) -> None:
        if owner not in self._owners:
            self._owners.add(owner)
            self._all_shares += self._shares.get(owner, 1.0)

    def job_started(self, job: Job) -> None:
        self._running.add(job)
        self._charge(job, job.cores)

    def job_ended(self, job: Job) -> None:
        if job in self._running:
            self._running.remove(job)
            self._charge(job, -job.cores)

    def _charge(self, job: Job, cores: int) -> None:
        self._ledger.charge(self._accounts[job.owner], cores)
        self._ledger.charge(self._all, cores)

    def cores(self, owner: str) -> float:
        """The mean number of cores that the owner has held, with older use counting less."""
        return self._ledger.average(self._accounts[owner])

    def usage(self, owner: str) -> float:
        """The owner's part of all usage, from 0 to 1."""
        everyone = self._ledger.average(self._all)
        # Rounded, so that owners who have had the same are equal.
        return round(self.cores(owner) / everyone, 9) if everyone else 0.0

    def factor(self, owner: str) -> float:
        """2 to the power of -usage / share: 1 without usage, and 0.5 at exactly the owner's share.

        The share is the owner's part of the shares of all who have submitted so far.
        """
        return float(0.5 ** (self.usage(owner) * self._all_shares / self._shares.get(owner, 1.0)))
