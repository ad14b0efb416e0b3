"""One negotiation cycle: dividing the pool among groups, and among their submitters."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from math import inf
from typing import Protocol

import msgspec

from lapis_sim.scheduling.condor.accountant import Accountant, Submitter
from lapis_sim.scheduling.condor.groups import ROOT, Groups
from lapis_sim.scheduling.condor.queues import SubmitterQueue
from lapis_sim.scheduling.condor.settings import GROUP_SORT, NegotiatorSettings

_CRUMB = 1e-6


class Slice(msgspec.Struct):
    """The slot weight that one submitter may be matched to in one spin of the pie."""

    limit: float
    #: The limit on idle slots alone, which the group's quota bounds too
    idle_limit: float
    ceiling: float
    #: Whether slots that prefer a job are to be had beyond the limit
    by_rank: bool
    used: float = 0.0
    idle_used: float = 0.0
    #: Whether a limit kept a job from a match
    exhausted: bool = False

    @property
    def is_used_up(self) -> bool:
        return self.most(idle=False) < 0

    def most(self, idle: bool) -> float:
        """The highest cost that the next match may have. The first may go over the limit."""
        limit, used = (self.idle_limit, self.idle_used) if idle else (self.limit, self.used)
        if self.used >= self.limit - _CRUMB or self.used >= self.ceiling - _CRUMB:
            return -1.0
        return inf if limit > _CRUMB and not used else limit - used + _CRUMB


class Slots(Protocol):
    """The pool, as a cycle sees it."""

    pool_weight: float

    def serve(self, queue: SubmitterQueue, piece: Slice) -> None:
        """Make the queue's matches within the slice, and add their costs to it."""

    def has_slots(self) -> bool: ...

    def lightest_slot(self) -> float: ...


class Negotiation:
    def __init__(
        self,
        slots: Slots,
        settings: NegotiatorSettings,
        accountant: Accountant,
        tie_break: Callable[[Submitter], float],
    ) -> None:
        self._slots, self._settings, self._tie_break = slots, settings, tie_break
        self._usage = accountant.group_usage
        #: Those that have had what they can get in a group, and sit out its later rounds
        self._satisfied: set[tuple[SubmitterQueue, str | None]] = set()

    @cached_property
    def _lightest(self) -> float:
        return self._slots.lightest_slot()

    def run(self, queues: list[SubmitterQueue], groups: Groups) -> None:
        """`queues` are those that are known to have jobs, waiting or running."""
        if not groups:
            return self._divide(queues, None, inf)
        members: dict[str, list[SubmitterQueue]] = {ROOT: []}
        for queue in queues:
            members.setdefault(queue.submitter.group, []).append(queue)
        demand = {name: sum(queue.known_demand for queue in own) for name, own in members.items()}
        members[ROOT] += [queue for queue in queues if queue.submitter.group in groups.regrouping]
        for _ in range(self._settings.allocation_rounds):
            allocations = groups.allocate(self._slots.pool_weight, demand)
            for name in sorted(members, key=lambda name: self._place(name, groups, allocations)):
                if name == ROOT and groups.regrouping:
                    self._divide(members[name], None, inf)
                elif allocations[name] > (0 if self._settings.preemption else self._usage[name]):
                    self._divide(members[name], name, groups.most(name, self._usage))
            # What a group could not use goes to the others in the next round.
            short = [name for name in members if self._usage[name] < allocations[name] - _CRUMB]
            if not short:
                break
            demand |= {name: self._usage[name] for name in short}

    def _place(
        self, name: str, groups: Groups, allocations: dict[str, float]
    ) -> tuple[bool, float, int, str]:
        quota, used = groups.quota(name), self._usage[name]
        if self._settings.group_sort == GROUP_SORT:
            key = inf if name == ROOT else used / quota if quota else 1e38
        else:
            key = group_sort(self._settings.group_sort)(name, quota, used, allocations[name])
        return name == ROOT and bool(groups.regrouping), key, name.count("."), name

    def _divide(self, queues: list[SubmitterQueue], group: str | None, quota: float) -> None:
        """Those below their floors have a spin of their own first."""
        queues = [each for each in queues if (each, group) not in self._satisfied]
        if not any(queue.known_idle for queue in queues):
            return
        if low := [each for each in queues if each.submitter.usage < each.submitter.floor]:
            self._spin(low, group, quota, is_first=True, to_floor=True)
        is_first = True
        while queues and self._slots.has_slots():
            queues, is_first = self._spin(queues, group, quota, is_first), False

    def _spin(
        self,
        queues: list[SubmitterQueue],
        group: str | None,
        quota: float,
        is_first: bool,
        to_floor: bool = False,
    ) -> list[SubmitterQueue]:
        """Returns those that want more, or none if another spin would change nothing.

        Where preemption is considered, submitters whose jobs all run have their slices at first.
        """
        preempts = self._settings.preemption
        by_rank, queues = is_first and preempts, [q for q in queues if q.known_idle or preempts]
        headroom = inf if group is None else max(quota - self._usage[group], 0.0)
        pie = min(self._slots.pool_weight, quota)
        shares = _shares(pie, (queue.submitter for queue in queues))

        def limit_of(submitter: Submitter) -> float:
            share = min(shares[submitter], submitter.floor) if to_floor else shares[submitter]
            return min(max(share - submitter.usage, 0.0), inf if preempts else headroom)

        pie_left = whole_pie = sum(limit_of(queue.submitter) for queue in queues)
        wanting = [queue for queue in queues if queue.known_idle]
        if is_first and len(wanting) > 1:
            wanting.sort(key=lambda queue: self._turn(queue.submitter, shares[queue.submitter]))
        unsatisfied = []
        for queue in wanting:
            if group is not None and not by_rank and self._usage[group] >= quota - _CRUMB:
                return []
            submitter = queue.submitter
            limit, ceiling = limit_of(submitter), submitter.ceiling - submitter.usage
            piece = Slice(min(limit, pie_left), min(limit, headroom), ceiling, by_rank)
            if ceiling <= 0:
                continue
            if is_first or (piece.limit > _CRUMB and piece.limit >= self._lightest - _CRUMB):
                self._slots.serve(queue, piece)
            else:
                piece.exhausted = True
            pie_left -= piece.used
            if piece.exhausted or piece.is_used_up:
                unsatisfied.append(queue)
        if not to_floor:
            self._satisfied.update((each, group) for each in set(queues).difference(unsatisfied))
        return unsatisfied if pie_left < whole_pie or len(unsatisfied) < len(queues) else []

    def _turn(self, submitter: Submitter, share: float) -> tuple[float, float, float]:
        starved = min(submitter.usage / share, 1) if share else 1
        return submitter.effective_priority, starved, self._tie_break(submitter)


def _shares(pie: float, submitters: Iterable[Submitter]) -> dict[Submitter, float]:
    weights = {each: 1 / each.effective_priority for each in submitters}
    total = sum(weights.values())
    return {each: pie * weight / total for each, weight in weights.items()}


@cache
def group_sort(text: str) -> Callable[[str, float, float, float], float]:
    """Lower goes first."""
    from lapis_sim.matching import library
    from lapis_sim.matching.config import read_expression
    from lapis_sim.matching.text import to_source

    names = "accountinggroup", "groupquota", "groupresourcesinuse", "groupresourcesallocated"
    evaluate = library.Evaluator(read_expression(text, "scheduler.group_sort") or "0", names, ())

    def key(name: str, *amounts: float) -> float:
        sources = [to_source(name or "<none>"), *(repr(float(amount)) for amount in amounts)]
        number = library.as_number(evaluate(sources))
        return inf if number is None else number

    return key
