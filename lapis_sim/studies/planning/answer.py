"""What a plan found: as an object, in words, and in files."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lapis_sim.formats.csv_out import csv_text
from lapis_sim.results.figures import Look, shown
from lapis_sim.results.folder import check_target, write_files
from lapis_sim.results.result import Result, column_type, read_table
from lapis_sim.running.recorder import Columns
from lapis_sim.studies.planning.goals import Goal
from lapis_sim.studies.planning.search import MOST_LISTED, Untried
from lapis_sim.support.errors import printable

if TYPE_CHECKING:
    import polars as pl

#: A key's value, or the count of each offer
Choice = float | dict[str, int]
_MOST_NAMED = 3


class Trial(NamedTuple):
    value: Choice
    #: The figures that the goals name
    figures: dict[str, float | None]
    #: Jobs that were rejected, left unfinished, or killed for want of a drone or of bandwidth
    not_run: int
    meets: bool
    #: Of a mix, for a year
    cost: float | None = None


@dataclass(repr=False)
class Plan:
    """The answer of `plan`. Printed, it says what was found and how sure that is.

    `value` is the key's least value, or the count of each offer in the cheapest mix, and `result`
    is its run; both are None if nothing met the goals. A mix has its `cost` for a year, and its
    `purchase_price`. `trials` are the runs of the search, `checks` those that followed, and
    `neighbours` the ones next to the answer.
    """

    #: None in a plan over offers
    key: str | None
    goals: list[Goal]
    value: Choice | None = None
    result: Result | None = None
    #: Of the mix: for a year, and to buy its nodes
    cost: float | None = None
    purchase_price: float | None = None
    trials: list[Trial] = field(default_factory=list)
    checks: list[Trial] = field(default_factory=list)
    neighbours: list[Trial] = field(default_factory=list)
    #: What the search had found before the checks
    first_value: Choice | None = None
    #: The two ends of the range
    least: Choice = 0
    most: Choice = 0
    #: None if they are too many to count
    untried: Untried | None = None
    #: Those of `plan.csv`, but for the column `answer`
    rows: list[dict[str, Any]] = field(default_factory=list)
    own_figures: Mapping[str, Look] = field(default_factory=dict)

    @property
    def table(self) -> "pl.DataFrame":
        """A row for each run, as in `plan.csv`."""
        columns = self._columns()
        return read_table("plan", columns, {n: column_type(cells) for n, cells in columns.items()})

    def _columns(self) -> Columns:
        columns: Columns = {name: [row[name] for row in self.rows] for name in self.rows[0]}
        is_answer = (trial.value == self.value for trial in self.trials + self.checks)
        return columns | {"answer": [str(each).lower() for each in is_answer]}

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the answer's result folder, with `plan.csv` and `plan.txt`. Nothing is replaced."""
        check_target(folder := Path(folder), overwrite=False)
        if self.result is not None:
            self.result.save(folder)
        table, words = csv_text(self._columns()), [f"{self!r}\n"]
        write_files({folder / "plan.csv": table, folder / "plan.txt": words})
        return folder

    def __repr__(self) -> str:
        lines = self._failure() if self.value is None else self._success(self.value)
        return printable("\n".join(lines))

    def _failure(self) -> Iterator[str]:
        end = named(self.key, self.most)
        if self.key is None:
            yield f"No mix that was tried meets the goals, up to {end}."
            yield from self._doubt("mixes")
        else:
            yield (
                f"{end}, the end of the range, misses the goal. The search takes it that less "
                "does no better; if it may, as for a cost, make a sweep."
            )
        if fewest := min(trial.not_run for trial in self.trials + self.checks):
            yield (
                f"Every run had at least {fewest:,} jobs that did not run. To allow them, add a "
                "goal for jobs_rejected, jobs_unfinished or jobs_lost."
            )

    def _success(self, value: Choice) -> Iterator[str]:
        runs = f"by {len(self.rows):,} runs"
        if self.key is None:
            cost = f"{shown('cost', self.cost)} a year"
            cost += f" ({shown('cost', self.purchase_price)} to buy)" * bool(self.purchase_price)
            yield f"The cheapest is {named(self.key, value)}, at {cost}, {runs}"
        else:
            yield f"The least is {named(self.key, value)}, {runs}"
        summary = self.result.summary if self.result else {}
        if killed := summary.get("jobs_killed", 0) - summary.get("jobs_lost", 0):
            yield f"{killed:,} jobs are killed for their own recorded use, on any pool"
        if self.key is not None and value == self.least:
            yield "That is the start of the range, so less may do: lower --from"
        if self.first_value != value:
            first = "none" if self.first_value is None else named(self.key, self.first_value)
            yield f"The checks found it; the search before them had found {first}."
        yield from self._around(value)
        yield from self._doubt("lesser values" if self.key else "mixes that could be cheaper")

    def _around(self, value: Choice) -> Iterator[str]:
        """Whether the answer owes anything to luck."""
        larger = [trial for trial in self.neighbours if _exceeds(trial.value, value)]
        worse = [named(self.key, trial.value) for trial in larger if not trial.meets]
        if worse:
            names = "; ".join(worse[:_MOST_NAMED]) + "; ..." * (len(worse) > _MOST_NAMED)
            yield (
                f"More can be worse here: the goals are missed by {len(worse)} of its "
                f"{len(larger)} larger neighbours ({names}). Leave a margin."
            )
        elif self.neighbours:
            steady = ", and every larger one meets them" * bool(larger)
            lesser, count = "lesser" if self.key else "cheaper", len(self.neighbours)
            yield f"Of its {count} neighbours, no {lesser} one meets the goals{steady}."

    def _doubt(self, what: str) -> Iterator[str]:
        if self.untried is None:
            yield f"Over {MOST_LISTED:,} {what} were not run."
        elif not self.untried.points:
            yield f"All {what} within the range were run."
        else:
            points, below = self.untried
            words = f"{points:,} {what} were not run."
            if below:
                some = "All" if below == points else f"{below:,}"
                words += f" {some} are smaller than one that missed, and could meet only by luck."
            yield f"{words} To run all: --checks {points + len(self.checks)}"


def named(key: str | None, value: Choice) -> str:
    if not isinstance(value, Mapping):
        return f"{key} = {value}"
    return " + ".join(f"{n:,} {name}" for name, n in value.items() if n) or "nothing new"


def trial_line(key: str | None, trial: Trial, own: Mapping[str, Look] = {}) -> str:
    if isinstance(trial.value, Mapping):
        choice = "  ".join(f"{count:>3} {name}" for name, count in trial.value.items())
    else:
        choice = f"{key} = {trial.value:<8}"
    facts = [f"{shown('cost', trial.cost)} a year"] * (trial.cost is not None)
    facts += [f"{name} {shown(name, value, own)}" for name, value in trial.figures.items()]
    facts += [f"{trial.not_run:,} jobs rejected, killed or unfinished"] * bool(trial.not_run)
    return printable(f"{choice} {'meets ' if trial.meets else 'misses'}  {', '.join(facts)}")


def _exceeds(one: Choice, other: Choice) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(one[name] >= count for name, count in other.items())
    return one > other  # type: ignore[operator]
