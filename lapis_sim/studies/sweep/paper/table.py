"""What a table says, in any markup: its cells, which of them are best, and its remarks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING, Any

from lapis_sim.results.figures import SHARE, Look, look_of, split
from lapis_sim.studies.sweep.comparison import interval
from lapis_sim.studies.sweep.paper.cases import Case, blocks_of, compared_keys
from lapis_sim.studies.sweep.paper.scales import Scale, scale_for
from lapis_sim.support.errors import InputError, suggest

if TYPE_CHECKING:
    import polars as pl

#: The signs of the remarks
OTHER_JOBS, FEWER_RUNS, CLOSE = "a", "b", "†"
#: These judge the very jobs that a case did not finish
_OF_ALL_JOBS = ("jobs_", "satisfiability")
_MOST_DIGITS = 12


@dataclass
class Cell:
    """`mean` is empty if no run has the figure, and `half` if there is no interval."""

    mean: str = ""
    half: str = ""
    is_best: bool = False
    signs: list[str] = field(default_factory=list)


@dataclass
class Row:
    labels: list[str]
    signs: list[str]
    cells: list[Cell]


@dataclass
class Table:
    keys: list[str]
    #: The title and the scale of each figure
    columns: list[tuple[str, Scale]]
    blocks: list[list[Row]]
    #: Each with the sign that it explains, if any
    notes: list[tuple[str, str]]


class Tabulator:
    def __init__(
        self,
        manifest: Mapping[str, Any],
        runs: "pl.DataFrame",
        own: Mapping[str, Look],
        among: Sequence[str],
        names: Mapping[str, str],
    ) -> None:
        self._manifest, self._runs, self._own = manifest, runs, own
        self._compared, self._names = compared_keys(manifest, among), names
        self._blocks = blocks_of(manifest, runs, self._compared)
        self._cases = [case for block in self._blocks for case in block]
        repeats = (v for key, v in manifest["swept"].items() if key not in manifest["case_keys"])
        self._replicates: int = prod(map(len, repeats))

    def table(
        self, figures: Sequence[str], digits: int, differences: "pl.DataFrame | None"
    ) -> Table:
        """With `differences`, the comparison, cells are those from the baseline."""
        self._check(figures, digits, differences)
        columns, cells = [], []
        for figure in figures:
            look = look_of(figure, self._own)
            estimates = self._estimates(figure, differences)
            scale, column = self._column(figure, look, estimates, digits)
            if differences is not None and look.unit == SHARE:
                scale = scale._replace(unit="% points")
            columns.append((self._names.get(figure, look.title), scale))
            cells.append(column)
        rows = map(self._row, self._cases, zip(*cells, strict=True))
        blocks = [[next(rows) for _ in block] for block in self._blocks]
        notes = list(self._notes([row for block in blocks for row in block], differences))
        return Table(list(map(self._named, self._cases[0].labels)), columns, blocks, notes)

    def _check(
        self, figures: Sequence[str], digits: int, differences: "pl.DataFrame | None"
    ) -> None:
        if not self._manifest["points"]["done"]:
            raise InputError("no run of the sweep is done, so there is nothing for a table")
        if digits not in range(2, _MOST_DIGITS + 1):
            raise InputError(f"digits is a number from 2 to {_MOST_DIGITS}")
        numeric = [name for name, kind in self._runs.schema.items() if kind.is_numeric()]
        known = numeric if differences is None else list(dict.fromkeys(differences["metric"]))
        for figure in figures:
            if figure not in known:
                raise InputError(f"the sweep has no figure {figure!r}; {suggest(figure, known)}")
        labels = (
            str(text) for case in self._cases for pair in case.labels.items() for text in pair
        )
        shown = dict.fromkeys([*labels, *figures])
        for name in self._names.keys() - shown.keys():
            raise InputError(f"the table has no {name!r} to rename; {suggest(name, shown)}")

    def _named(self, label: object) -> str:
        return self._names.get(str(label), "" if label is None else str(label))

    def _estimates(
        self, figure: str, differences: "pl.DataFrame | None"
    ) -> list[tuple[float | None, float | None]]:
        """For each case, the mean and half of its interval."""
        ends: list[Sequence[Any]]
        if differences is None:
            confidence = self._manifest["confidence"]
            ends = [interval([*case.values(figure).values()], confidence) for case in self._cases]
        else:
            names = *self._cases[0].labels, "difference", "difference_low", "difference_high"
            rows = differences.filter(metric=figure).select(names).rows()
            found = {row[:-3]: row[-3:] for row in rows}
            ends = [found.get(tuple(case.labels.values()), [None] * 3) for case in self._cases]
        return [(mean, None if high is None else high - mean) for mean, _, high in ends]

    def _column(
        self,
        figure: str,
        look: Look,
        estimates: list[tuple[float | None, float | None]],
        digits: int,
    ) -> tuple[Scale, list[Cell]]:
        means, halves = (
            [v for v in each if v is not None] for each in zip(*estimates, strict=True)
        )
        scale = scale_for(look.unit, means, halves, digits)
        cells = [Cell(scale.text(mean), scale.text(half)) for mean, half in estimates]
        for case, cell in zip(self._cases, cells, strict=True):
            cell.signs += [FEWER_RUNS] * (0 < len(case.values(figure)) < len(case.runs))
        remaining = iter(cells)
        for block in self._blocks:
            entries = [(case, next(remaining)) for case in block]
            if look.better:
                self._mark_best(figure, look.better, [each for each in entries if each[1].mean])
        return scale, cells

    def _mark_best(self, figure: str, better: str, entries: list[tuple[Case, Cell]]) -> None:
        """No case is best by leaving out jobs or replicates."""
        sign, most = -1 if better == "higher" else 1, 0
        ranked = []
        for case, cell in entries:
            values = case.values(figure)
            most = max(most, len(values))
            ranked.append((sign * sum(values.values()) / len(values), values, case, cell))
        ranked.sort(key=lambda entry: entry[0])
        any_jobs = split(figure)[0].startswith(_OF_ALL_JOBS)
        fit = [e for e in ranked if len(e[1]) == most and (any_jobs or not e[2].has_other_jobs)]
        rivals = fit if len(fit) > 1 else ranked
        if not fit or rivals[0] is not fit[0] or len({cell.mean for *_, cell in rivals}) < 2:
            return
        _, best, _, best_cell = fit[0]
        for _, values, _, cell in fit:
            cell.is_best = cell.mean == best_cell.mean
            if not cell.is_best and self._may_be_chance(values, best):
                cell.signs.append(CLOSE)

    def _may_be_chance(self, values: Mapping[Any, float], best: Mapping[Any, float]) -> bool:
        """By pairs, since slices make intervals overlap even where one case always wins."""
        gaps = [value - best[name] for name, value in values.items() if name in best]
        _, low, high = interval(gaps, self._manifest["confidence"])
        if low is None or high is None:
            return self._replicates > 1
        return low <= 0 <= high

    def _row(self, case: Case, cells: Iterable[Cell]) -> Row:
        signs = [OTHER_JOBS] * case.has_other_jobs
        signs += [FEWER_RUNS] * (len(case.runs) < self._replicates)
        return Row(list(map(self._named, case.labels.values())), signs, list(cells))

    def _notes(
        self, rows: list[Row], differences: "pl.DataFrame | None"
    ) -> Iterator[tuple[str, str]]:
        cells = [cell for row in rows for cell in row.cells]
        level = f"{self._manifest['confidence'] * 100:g}%"
        if differences is not None:
            baseline = [" = ".join(map(self._named, p)) for p in self._manifest["baseline"].items()]
            first = "the first case with the same jobs"
            yield "", f"Differences from {', '.join(baseline) or first}, paired by replicate."
        if self._replicates == 1:
            yield "", "Each case ran once, so there are no intervals."
        else:
            yield "", f"Means of {self._replicates:,} replicates, with Student's {level} intervals."
            if not any(cell.half.strip("0.") for cell in cells) and any(c.half for c in cells):
                yield "", "The replicates do not differ."
        if any(cell.is_best for cell in cells):
            where = " in its block" * (len(self._blocks) > 1)
            yield "", f"Bold: the best{where}, and what equals it in the digits shown."
            if self._replicates > 1:
                yield "", "Cases are tested against it by paired differences, not by overlap."
        if any(CLOSE in cell.signs for cell in cells):
            why = f"the {level} interval of their paired differences includes zero"
            yield CLOSE, f"Not told apart from the best: {why}."
        if others := [case.fewer_jobs for case in self._cases if case.has_other_jobs]:
            fewer = f", and completed up to {max(others):,} fewer in all" * any(others)
            counts = "" if "jobs_digest" in self._runs else ", going by their counts"
            yield (
                OTHER_JOBS,
                f"Did not finish the same jobs as the other cases{counts}{fewer}. "
                "Its figures are not comparable, and are not marked.",
            )
        if any(FEWER_RUNS in each.signs for each in rows) or any(
            FEWER_RUNS in c.signs for c in cells
        ):
            counted = sorted({len(case.runs) for case in self._cases} - {self._replicates})
            some = f" ({' or '.join(map(str, counted))} of {self._replicates:,})" * bool(counted)
            why = "runs failed, are missing or lack the figure"
            yield FEWER_RUNS, f"Has fewer replicates{some}, since {why}."
