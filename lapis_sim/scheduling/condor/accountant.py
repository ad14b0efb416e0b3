"""Submitters, and the priorities that their past use of the pool gives them."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf

from lapis_sim.engine.clock import Clock
from lapis_sim.parts.ledger import Account, Ledger

BEST_PRIORITY = 0.5


@dataclass(slots=True, eq=False)
class Submitter(Account):
    """Its `usage` is the slot weight that it is charged for, and `average` its real priority."""

    #: As HTCondor has it, such as physics.cms.alice
    name: str
    user: str
    #: The configured group that it belongs to, or "" for none
    group: str
    factor: float
    floor: float = 0.0
    ceiling: float = inf
    #: The weight of its claims
    claimed: float = 0
    average: float = field(default=BEST_PRIORITY, kw_only=True)

    @property
    def effective_priority(self) -> float:
        """Lower is better."""
        return self.average * self.factor


class Accountant(Ledger[Submitter]):
    """It hears of matches at once, but sees what came of them only at the next cycle.

    Until then a whole partitionable slot is charged, and so is a claim that has been given up.
    """

    def __init__(self, clock: Clock, halflife: float, interval: float) -> None:
        super().__init__(clock, halflife, interval, BEST_PRIORITY)
        self.group_usage: defaultdict[str, float] = defaultdict(float)
        #: Those whose charge may differ from their claims
        self.unchecked: dict[Submitter, None] = {}

    def charge(self, account: Submitter, amount: float) -> None:
        super().charge(account, amount)
        self.group_usage[account.group] += amount
        self.unchecked[account] = None

    def claim(self, submitter: Submitter, weight: float) -> None:
        """The submitter has claimed so much more, or less."""
        submitter.claimed += weight
        self.unchecked[submitter] = None

    def begin_cycle(self) -> None:
        self.update()
        for submitter in list(self.unchecked):
            submitter.claimed = round(submitter.claimed, 9)
            self.charge(submitter, submitter.claimed - submitter.usage)
            submitter.usage = submitter.claimed
        self.unchecked.clear()
