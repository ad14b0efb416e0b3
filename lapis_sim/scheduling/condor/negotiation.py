"""One negotiation cycle: dividing the pool among groups, and among their submitters."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf

from lapis_sim.scheduling.condor.accountant import Submitter
from lapis_sim.scheduling.condor.groups import ROOT, Groups

_ROUNDS = 3
_CRUMB = 1e-6


@dataclass(slots=True)
class Slice:
    """What one submitter may claim in one spin of the pie."""

    limit: float
    used: float = 0.0
    #: Whether the limit kept a job from a match
    exhausted: bool = False

    @property
    def most(self) -> float:
        """The highest cost that the next match may have. The first may go over the limit."""
        return inf if self.limit > _CRUMB and not self.used else self.limit - self.used + _CRUMB


class Negotiation:
    """`serve` makes a submitter's matches within a slice, and adds their costs to `Slice.used`."""

    def __init__(
        self,
        submitters: Iterable[Submitter],
        pool_cores: int,
        serve: Callable[[Submitter, Slice], None],
        has_slots: Callable[[], bool],
        tie_break: Callable[[Submitter], float],
    ) -> None:
        self._submitters = list(submitters)
        self._pool_cores = pool_cores
        self._serve, self._has_slots, self._tie_break = serve, has_slots, tie_break
        #: Until the cycle ends, a whole partitionable slot counts, whatever is claimed of it.
        self._unclaimed: defaultdict[Submitter, float] = defaultdict(int)

    def _usage(self, submitters: Iterable[Submitter]) -> float:
        return sum(each.usage + self._unclaimed[each] for each in submitters)

    def run(self, groups: Groups) -> None:
        if not groups:
            return self._spin(self._submitters, inf)
        members: dict[str, list[Submitter]] = {}
        for submitter in self._submitters:
            members.setdefault(submitter.group, []).append(submitter)
        demand: dict[str, float] = {
            name: sum(each.usage + each.idle_cores for each in group)
            for name, group in members.items()
        }

        def starvation(name: str) -> tuple[bool, float, str]:
            quota = groups.quota(name)
            return name == ROOT, self._usage(members[name]) / quota if quota else inf, name

        for _ in range(_ROUNDS):
            allocations = groups.allocate(self._pool_cores, demand)
            for name in sorted(members, key=starvation):
                self._spin(members[name], allocations[name])
            # What a group could not use goes to the others in the next round.
            usage = {name: self._usage(group) for name, group in members.items()}
            short = {
                name: usage[name] for name in members if usage[name] < allocations[name] - _CRUMB
            }
            if not short:
                break
            demand |= short

    def _spin(self, group: list[Submitter], quota: float) -> None:
        """Spin the pie until it, the submitters or the slots run out."""
        hungry = [submitter for submitter in group if submitter.idle_cores]
        pie = min(self._pool_cores, quota)
        while hungry and self._has_slots():
            headroom = quota - self._usage(group)
            per_weight = pie / sum(1 / each.effective_priority for each in hungry)
            shares = {each: per_weight / each.effective_priority for each in hungry}
            limits = {each: max(shares[each] - self._usage([each]), 0.0) for each in hungry}
            pie_left = whole_pie = min(sum(limits.values()), headroom)
            order = {
                each: (
                    each.effective_priority,
                    1 - limits[each] / (shares[each] or 1),
                    self._tie_break(each),
                )
                for each in hungry
            }
            unsatisfied = []
            for submitter in sorted(hungry, key=order.__getitem__):
                piece, before = Slice(min(limits[submitter], pie_left)), submitter.usage
                self._serve(submitter, piece)
                self._unclaimed[submitter] += max(int(piece.used) - (submitter.usage - before), 0)
                pie_left -= piece.used
                if piece.exhausted and submitter.idle_cores:
                    unsatisfied.append(submitter)
            if pie_left == whole_pie and len(unsatisfied) == len(hungry):
                return
            hungry = unsatisfied
