"""Applies `workload.growth` to a trace whose submits are still Unix times."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import ceil, fsum
from typing import Any

from lapis_sim.engine.streams import RandomStreams
from lapis_sim.formats.dates import time_zone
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
    # Attributes that were read by now would not be those of the copies.
    twin = trace.subset(range(len(trace)))
    twin.warnings = trace.warnings
    chosen = rows_by_rule(twin, rules, is_part)
    resampling = _Resampling(trace, bundles_of(twin, workload.think_time), random)
    for key, rule in rules.items():
        resampling.apply(key, rule.factor, chosen[key])
    by_rule = {
        key: {"factor": rules[key].factor} | resampling.figures(chosen[key]) for key in rules
    }
    for key, figures in by_rule.items():
        if not chosen[key]:
            trace.warnings.append(f"{key} chooses no job")
        elif abs(figures["reached"] - figures["factor"]) > _CLOSE * figures["factor"]:
            trace.warnings.append(
                f"{key} reaches {figures['reached']:.3g}, not {figures['factor']:g}: its jobs are "
                "too few, or too much tied to each other"
            )
    whole = resampling.figures(range(len(trace)))
    trace.figures |= {
        **{name: whole[name] for name in ("jobs_added", "jobs_dropped", "core_hours_added")},
        "growth_reached": resampling.figures([r for rows in chosen.values() for r in rows])[
            "reached"
        ],
        "growth_period": resampling.shifts.period,
        "growth": {key.removeprefix(f"{KEY}.rules."): own for key, own in by_rule.items()},
    }
    trace.skip(sorted(resampling.dropped), f"dropped by {KEY}")
    if resampling.copies or resampling.dropped:
        enter(trace, resampling.copies, resampling.dropped)


class _Resampling:
    def __init__(self, trace: Trace, bundles: list[Bundle], random: RandomStreams) -> None:
        self._trace, self._random = trace, random
        self._submits = submits = trace.column("submit")
        start = trace.origin if trace.past else min(submits[:1], default=0.0)
        zone = time_zone(trace.timezone) if trace.timezone else None
        self.shifts = Shifts(start, max([start, *submits[-1:]]), zone)
        self._work = list(map(trace.work, range(len(trace))))
        self._has_users = len(set(trace.owners)) > 1
        #: Those that no rule has had, less those that began before a busy start
        self._free = [bundle for bundle in bundles if submits[bundle.rows[0]] >= start]
        self.copies: list[Copy] = []
        self.dropped: set[int] = set()
        self._times_copied: Counter[int] = Counter()

    def apply(self, key: str, factor: float, rows: Sequence[int]) -> None:
        """A bundle follows the first rule that chose one of its jobs."""
        weights = self._weights(rows)
        own = {
            bundle: sum(weights.get(row, 0.0) for row in bundle.rows)
            for bundle in self._free
            if not weights.keys().isdisjoint(bundle.rows)
        }
        self._free = [bundle for bundle in self._free if bundle not in own]
        period_of, submits = self.shifts.period_of, self._submits
        placed = ((each, self._user_of(each), period_of(submits[each.rows[0]])) for each in own)
        population = Population(placed, own)
        if factor == 1 or not population.total:
            return
        wanted = (factor - 1) * fsum(weights.values()) - self._change(weights)
        if factor < 1 and wanted < 0:
            drawn = population.draw(-wanted, self._random.stream(f"{key}/drop"))
            self.dropped.update(row for bundle in drawn for row in bundle.rows)
        elif factor > 1 and wanted > 0:
            self._add(key, population, wanted, sum(len(bundle.rows) for bundle in own))

    def _add(self, key: str, population: Population, wanted: float, jobs: int) -> None:
        """Each round copies all users once more, and the last as much as is lacking."""
        rounds, submits = wanted / population.total, self._submits
        if self._times_copied.total() + rounds * jobs > MOST_COPIES:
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
                self._times_copied.update(rows)

    def _user_of(self, bundle: Bundle) -> Hashable:
        """Where the trace tells no users apart, what came in one instant is taken for one."""
        row = bundle.rows[0]
        return (self._has_users and self._trace.owners[row]) or self._submits[row]

    def _weights(self, rows: Iterable[int]) -> dict[int, float]:
        """Core-hours, unless these jobs never ran."""
        weights = {row: self._work[row] for row in rows}
        return weights if any(weights.values()) else dict.fromkeys(weights, 1.0)

    def _change(self, weights: dict[int, float]) -> float:
        copied, dropped = self._times_copied.get, self.dropped
        return fsum(work * (copied(row, 0) - (row in dropped)) for row, work in weights.items())

    def figures(self, rows: Sequence[int]) -> dict[str, Any]:
        weights = self._weights(rows)
        return {
            "reached": 1 + self._change(weights) / fsum(weights.values()) if rows else 1.0,
            "jobs": len(rows),
            "jobs_added": sum(self._times_copied.get(row, 0) for row in rows),
            "jobs_dropped": len(self.dropped.intersection(rows)),
            "core_hours_added": self._change({row: self._work[row] for row in rows}),
        }
