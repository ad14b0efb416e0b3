"""The report's text and tables."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import polars as pl

from lapis_sim.reporting.drawing import Runs, measured_jobs
from lapis_sim.results import figures
from lapis_sim.results.result import Result
from lapis_sim.studies.sweep.overview import failures, overview
from lapis_sim.studies.sweep.store import SweepResult

Rows = list[list[str]]
_ALWAYS = (
    "jobs_read jobs_completed mean_waiting_time median_waiting_time p95_waiting_time "
    "max_waiting_time mean_bounded_slowdown utilisation cores makespan"
).split()
_UNLESS_ZERO = (
    "jobs_killed jobs_removed jobs_rejected jobs_unfinished jobs_skipped requeues cost energy_kwh "
    "hit_ratio byte_hit_ratio bytes_from_remote satisfiability bytes_staged "
    "mean_workflow_turnaround_time recorded_workflow_turnaround_time"
).split()
_MOST_ROWS = 200
_MOST_REASONS = 15


class Content(NamedTuple):
    title: str
    alerts: list[str]
    #: The first row is the header
    headline: Rows
    note: str
    #: Tables by title, after the charts
    details: dict[str, Rows]
    scenarios: dict[str, str]


def of_runs(runs: Runs) -> Content:
    summaries = [run.summary for run in runs.values()]
    headline = [["", *runs], ["Scheduler", *(s["scheduler"].rpartition("/")[2] for s in summaries)]]
    for name in _ALWAYS + [n for n in _UNLESS_ZERO if any(s.get(n) for s in summaries)]:
        headline.append(
            [figures.title(name), *(figures.shown(name, s.get(name)) for s in summaries)]
        )
        if name == "mean_waiting_time" and any(real := list(map(_recorded_wait, runs.values()))):
            headline.append(["Mean wait as recorded", *(figures.shown(name, w) for w in real)])
    alerts = [f"{n} is PARTIAL: it was interrupted" for n in runs if runs[n].summary["partial"]]
    alerts += [f"{n}: {warning}" for n in runs for warning in runs[n].summary["warnings"]]
    details = {
        "Jobs that did not complete": _by_run(runs, _not_completed),
        "Records that were skipped": _by_run(runs, lambda run: _count(run.skipped["reason"])),
        "What was assumed": _by_run(runs, _assumed),
    }
    return Content(
        " and ".join(runs),
        alerts,
        headline,
        "Waits and slowdowns are over the jobs that ran to an end, after any warm-up.",
        {title: rows for title, rows in details.items() if len(rows) > 1},
        {name: run.scenario_toml for name, run in runs.items()},
    )


def _recorded_wait(run: Result) -> Any:
    jobs = measured_jobs(run)
    return jobs["recorded_waiting_time"].mean() if "recorded_waiting_time" in jobs else None


def _count(reasons: pl.Series) -> dict[str, float]:
    counts = reasons.rename("why").value_counts().sort("count", "why", descending=True)
    rest = int(counts["count"][_MOST_REASONS:].sum())
    return dict(counts.head(_MOST_REASONS).rows()) | ({"other reasons": rest} if rest else {})


def _not_completed(run: Result) -> dict[str, float]:
    jobs = run.jobs.filter(pl.col("final_state") != "completed")
    return _count(jobs["final_state"] + ": " + jobs["reason"])


def _assumed(run: Result) -> dict[str, float]:
    return {name.replace("_", " "): amount for name, amount in run.summary["assumptions"].items()}


def _by_run(runs: Runs, amounts: Callable[[Result], Mapping[str, float]]) -> Rows:
    found = list(map(amounts, runs.values()))
    names = dict.fromkeys(name for each in found for name in each)
    return [["", *runs], *([n, *(f"{each.get(n, 0):,.0f}" for each in found)] for n in names)]


def of_sweep(sweep: SweepResult) -> Content:
    rows, notes = overview(sweep, _MOST_ROWS)
    points = sweep.manifest["points"]
    alerts = [f"{points[s]:,} points are {s}" for s in ("failed", "missing") if points[s]]
    return Content(
        sweep.folder.resolve().name,
        alerts + failures(sweep),
        rows,
        " ".join(notes),
        {},
        {},
    )
