"""Applies `workload.growth` to a trace whose submits are still Unix times."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain
from math import ceil, fsum
from operator import mul
from typing import Any

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.dates import zone_if_named
from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError
from lapis_sim.workload.growth.bundles import Bundle, bundles_of
from lapis_sim.workload.growth.choice import rows_by_rule
from lapis_sim.workload.growth.copies import Copy, enter
from lapis_sim.workload.growth.sample import Population
from lapis_sim.workload.growth.settings import Growth, GrowthRule
from lapis_sim.workload.growth.shifts import Shifts
from lapis_sim.workload.settings import Workload

KEY = "workload.growth"
MOST_COPIES = 10_000_000
#: The share by which a factor may be missed without a warning
_CLOSE = 0.02


def resample(trace: Trace, growth: Growth, workload: Workload, random: RandomStreams) -> None:
    rules: dict[str, GrowthRule] = {f"{KEY}.rules.{n}": rule for n, rule in growth.rules.items()}
    if growth.differing("factor", "users", "classes") or not rules:
        rules[KEY] = growth
    is_part = bool(workload.differing("anchor", "count", "slices", "since", "before"))
    twin = trace
    if workload.think_time or any(rule.classes for rule in rules.values()):
        # The trace would keep the attributes that these read, with the originals' ids in them.
        twin = trace.subset(range(len(trace)))
        twin.warnings = trace.warnings
    chosen = rows_by_rule(twin, rules, is_part)
    resampling = _Resampling(trace, bundles_of(twin, workload.think_time), random)
    for key, rule in rules.items():
        resampling.apply(key, rule.factor, chosen[key])
    by_rule = {}
    for key, rows in chosen.items():
        factor, reached = rules[key].factor, resampling.reached(rows)
        own = {"factor": factor, "reached": reached, "jobs": len(rows), **resampling.figures(rows)}
        by_rule[key.removeprefix(f"{KEY}.rules.")] = own
        if not rows:
            trace.warnings.append(f"{key} chooses no job")
        elif abs(reached - factor) > _CLOSE * factor:
            trace.warnings.append(
                f"{key} reaches {reached:.3g}, not {factor:g}: its jobs are too few, "
                "or too much tied to each other"
            )
    trace.figures |= {
        **resampling.figures(range(len(trace))),
        "growth_reached": resampling.reached(list(chain.from_iterable(chosen.values()))),
        "growth_period": resampling.shifts.period,
        "growth": by_rule,
    }
    trace.skip(sorted(resampling.dropped), f"dropped by {KEY}")
    if resampling.copies or resampling.dropped:
        enter(trace, resampling.copies, resampling.dropped)


class _Resampling:
    def __init__(self, trace: Trace, bundles: list[Bundle], random: RandomStreams) -> None:
        self._trace, self._random = trace, random
        self._submits = submits = trace.column("submit")
        start = trace.origin if trace.past else min(submits[:1], default=0.0)
        zone = zone_if_named(trace.timezone)
        self.shifts = Shifts(start, max([start, *submits[-1:]]), zone)
        self._work = list(map(trace.work, range(len(trace))))
        self._has_users = len(set(trace.owners)) > 1
        self._bundles = {row: bundle for bundle in bundles for row in bundle.rows}
        #: Those that a rule has had, and those that began before a busy start
        self._settled = {bundle for bundle in bundles if submits[bundle.rows[0]] < start}
        self.copies: list[Copy] = []
        self.dropped: set[int] = set()
        #: For each row its number of copies, or -1 if it is dropped
        self._changes = [0] * len(trace)

    def apply(self, key: str, factor: float, rows: Sequence[int]) -> None:
        """A bundle follows the first rule that chose one of its jobs."""
        if not rows:
            return
        weights = self._weights(rows)
        own: dict[Bundle, float] = {}
        for bundle, weight in zip(map(self._bundles.__getitem__, rows), weights, strict=True):
            if bundle not in self._settled:
                own[bundle] = own.get(bundle, 0.0) + weight
        self._settled.update(own)
        if factor == 1 or not any(own.values()):
            return
        period_of, submits = self.shifts.period_of, self._submits
        placed = ((each, self._user_of(each), period_of(submits[each.rows[0]])) for each in own)
        population = Population(placed, own)
        wanted = (factor - 1) * fsum(weights) - self._change(rows, weights)
        if factor < 1 and wanted < 0:
            drawn = population.draw(-wanted, self._random.stream(f"{key}/drop"))
            for row in (row for bundle in drawn for row in bundle.rows):
                self.dropped.add(row)
                self._changes[row] = -1
        elif factor > 1 and wanted > 0:
            self._add(key, population, wanted, sum(len(bundle.rows) for bundle in own))

    def _add(self, key: str, population: Population, wanted: float, jobs: int) -> None:
        """Each round copies all users once more, and the last as much as is lacking."""
        rounds, submits = wanted / population.total, self._submits
        if sum(self._changes) + len(self.dropped) + rounds * jobs > MOST_COPIES:
            raise InputError(f"{key} would add more than {MOST_COPIES:,} jobs")
        reservations = self._trace.labels.get("reservation")
        for number in range(1, ceil(rounds - 1e-9) + 1):
            random = self._random.stream(f"{key}/{number}")
            draws = {user: random.random() for user in population.users}
            for bundle in population.draw(wanted - (number - 1) * population.total, random):
                rows, shift = bundle.rows, 0.0
                # A reservation has its dates.
                if not (reservations and any(map(reservations.__getitem__, rows))):
                    draw = draws[self._user_of(bundle)]
                    shift = self.shifts.shift(submits[rows[0]], submits[rows[-1]], draw)
                self.copies.append(Copy(bundle, number, shift))
                for row in rows:
                    self._changes[row] += 1

    def _user_of(self, bundle: Bundle) -> Hashable:
        """Where the trace tells no users apart, what came in one instant is taken for one."""
        row = bundle.rows[0]
        return (self._has_users and self._trace.owners[row]) or self._submits[row]

    def _weights(self, rows: Sequence[int]) -> list[float]:
        """Core-hours, unless these jobs never ran."""
        weights = list(map(self._work.__getitem__, rows))
        return weights if any(weights) else [1.0] * len(rows)

    def _change(self, rows: Sequence[int], weights: Iterable[float]) -> float:
        return fsum(map(mul, map(self._changes.__getitem__, rows), weights))

    def reached(self, rows: Sequence[int]) -> float:
        weights = self._weights(rows)
        return 1 + self._change(rows, weights) / fsum(weights) if rows else 1.0

    def figures(self, rows: Sequence[int]) -> dict[str, Any]:
        changes = list(map(self._changes.__getitem__, rows))
        return {
            "jobs_added": sum(changes) + changes.count(-1),
            "jobs_dropped": changes.count(-1),
            "core_hours_added": self._change(rows, map(self._work.__getitem__, rows)),
        }
