"""The figures of `summary.json`."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, compress
from math import ceil, fsum, inf, isnan
from typing import Any

from lapis_sim.model.job import FINAL_STATES, REMOVED, SUSPENDED
from lapis_sim.model.trace import Trace
from lapis_sim.recording.estimates import estimate_figures
from lapis_sim.recording.series import Intervals, Load
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Columns, DroneLife

#: Run times count as at least this long in the bounded slowdown
SLOWDOWN_BOUND = 10.0
_REASONS = 10


def summarise(context: Context, jobs: Columns, load: Load, warmup: float) -> dict[str, Any]:
    trace, recorder, end = context.trace, context.recorder, load.intervals.end
    states = Counter(recorder.state)
    waits, runs = jobs["waiting_time"], jobs["execution_time"]
    counted = in_means(context, jobs, warmup)
    if not all(counted):
        waits, runs = list(compress(waits, counted)), list(compress(runs, counted))
        if warmup and not waits:
            recorder.warnings.append("results.warmup leaves no job for the means")
    if len(trace) > states["completed"]:
        waits = [wait for wait, run in zip(waits, runs, strict=True) if run >= 0]
        runs = [run for run in runs if run >= 0]
    lives = list(recorder.drones.values())
    held = fsum(load.held.integrals())
    # After `workload.before` no jobs come, so the machine only runs empty.
    in_span = load if trace.span >= end else Load(context, Intervals(trace.span))
    used, up = fsum(in_span.held.integrals()), fsum(in_span.up.integrals())
    cores = trace.column("cores")
    lost = [attempt for attempt in recorder.attempts if attempt.reason != SUSPENDED]
    return {
        "jobs_read": len(trace) + len(trace.skipped),
        "jobs_skipped": len(trace.skipped),
        **{f"jobs_{state}": states[state] for state in FINAL_STATES},
        "jobs_in_means": len(waits),
        "makespan": max([time for time in recorder.finish if time >= 0], default=0.0),
        "end_time": end,
        **_span(trace),
        **trace.figures,
        **wait_figures(waits, runs),
        **(estimate_figures(jobs, counted) if "estimate_error" in jobs else {}),
        "utilisation": min(used / up, 1.0) if up else 0.0,
        "cores": _most_cores(lives),
        "core_hours": held / 3600,
        "drone_hours": fsum(life.paid_seconds(end) for life in lives) / 3600,
        **(_removed(context) if states[REMOVED] else {}),
        "jobs_lost": recorder.lost,
        "requeues": len(lost),
        "wasted_core_hours": fsum((a.end - a.start) * cores[a.row] for a in lost) / 3600,
        **recorder.figures,
        "assumptions": assumptions_made(context),
        "skipped_for": dict(Counter(each.reason for each in trace.skipped).most_common(_REASONS)),
        "warnings": trace.warnings + recorder.warnings,
    }


def assumptions_made(context: Context) -> dict[str, float]:
    assumptions = context.trace.assumptions | context.recorder.assumptions
    return {name: amount for name, amount in sorted(assumptions.items()) if amount}


def in_means(context: Context, jobs: Columns, warmup: float) -> list[bool]:
    """For each job, whether it counts in the means, provided that it ran to an end."""
    if not (warmup or context.trace.past):
        return [True] * len(context.trace)
    times = zip(jobs["submission_time"], context.trace.column("waited_before"), strict=True)
    return [time >= warmup and isnan(earlier) for time, earlier in times]


def wait_figures(
    waits: Sequence[float], runs: Sequence[float] | None = None
) -> dict[str, float | None]:
    """With the same jobs' run times, their slowdown too."""
    ordered = sorted(waits)
    figures = {
        "mean_waiting_time": _mean(ordered),
        "median_waiting_time": percentile(ordered, 50),
        "p95_waiting_time": percentile(ordered, 95),
        "max_waiting_time": percentile(ordered, 100),
    }
    if runs is not None:
        slowdowns = [
            (wait + run) / run if run > SLOWDOWN_BOUND else max(1.0, (wait + run) / SLOWDOWN_BOUND)
            for wait, run in zip(waits, runs, strict=True)
        ]
        figures["mean_bounded_slowdown"] = _mean(slowdowns)
    return figures


def _span(trace: Trace) -> dict[str, float]:
    figures = {"span_time": trace.span} if trace.span < inf else {}
    if trace.past:
        carried, running = (
            sum(seconds >= 0 for seconds in trace.numbers[name])
            for name in ("waited_before", "ran_before")
        )
        figures |= {"jobs_running_at_start": running, "jobs_waiting_at_start": carried - running}
    return figures


def _removed(context: Context) -> dict[str, float]:
    recorder, cores = context.recorder, context.trace.column("cores")
    held = (
        (recorder.finish[row] - recorder.start[row]) * cores[row]
        for row, state in enumerate(recorder.state)
        if state is REMOVED and row not in recorder.removals
    )
    return {
        "jobs_removed_without_a_run": len(recorder.removals),
        "removed_core_hours": fsum(held) / 3600,
    }


def _mean(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def percentile(ordered: Sequence[float], percent: int) -> float | None:
    """By nearest rank, so it is the wait of a real job."""
    return ordered[ceil(len(ordered) * percent / 100) - 1] if ordered else None


def _most_cores(lives: list[DroneLife]) -> int:
    steps = [(life.up, life.drone.cores) for life in lives if life.up >= 0]
    steps += [(life.down, -life.drone.cores) for life in lives if life.down >= life.up]
    return int(max(accumulate(cores for _, cores in sorted(steps)), default=0))
