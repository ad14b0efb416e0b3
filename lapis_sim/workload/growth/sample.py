"""Drawing so much work from some jobs, in whole weeks of one user as far as that goes."""

from collections.abc import Hashable, Iterable, Mapping
from math import fsum
from random import Random

from lapis_sim.workload.growth.bundles import Bundle

#: The share of the wanted work that a draw may be off by
_TOLERANCE = 0.005


class Population:
    """:param bundles: each with its user and its week
    :param work: that of each bundle
    """

    def __init__(
        self, bundles: Iterable[tuple[Bundle, Hashable, int]], work: Mapping[Bundle, float]
    ) -> None:
        self._work = work
        self.total = fsum(work.values())
        #: For each user, the bundles of each week
        self.users: dict[Hashable, dict[int, list[Bundle]]] = {}
        for bundle, user, week in bundles:
            self.users.setdefault(user, {}).setdefault(week, []).append(bundle)

    def draw(self, wanted: float, random: Random) -> list[Bundle]:
        """With the same random numbers, more work means the same weeks and then others."""
        if wanted >= self.total * (1 - 1e-9):
            return list(self._work)
        work, slack = self._work, _TOLERANCE * wanted
        drawn: list[Bundle] = []
        passed_over: list[Bundle] = []
        for week, its_work in self._weeks_in_turn(random):
            if wanted <= slack:
                break
            if its_work <= wanted + slack:
                drawn += week
                wanted -= its_work
                continue
            for bundle in random.sample(week, len(week)):
                if wanted > slack and work[bundle] <= wanted + slack:
                    drawn.append(bundle)
                    wanted -= work[bundle]
                else:
                    passed_over.append(bundle)
        if wanted > slack and passed_over:
            least = min(passed_over, key=work.__getitem__)
            drawn += [least] * (work[least] < 2 * wanted)
        return drawn

    def _weeks_in_turn(self, random: Random) -> list[tuple[list[Bundle], float]]:
        """Any first part of the order holds about the same share of each user's work."""
        turns = []
        for weeks in self.users.values():
            own = [(week, fsum(map(self._work.__getitem__, week))) for week in weeks.values()]
            random.shuffle(own)
            total, before = fsum(work for _, work in own), 0.0
            for week, work in own:
                place = random.random()
                turns.append(((before + place * work) / total if total else place, week, work))
                before += work
        turns.sort(key=lambda turn: turn[0])
        return [(week, work) for _, week, work in turns]
