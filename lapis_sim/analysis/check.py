"""Verifying a result from its files alone, without any code of the simulation."""

import os
from collections.abc import Iterator
from math import inf, isclose

import polars as pl

from lapis_sim.analysis.check_grid import grid_faults
from lapis_sim.model.job import FINAL_STATES
from lapis_sim.results.result import Result

_SUBMIT, _START, _FINISH = (pl.col(f"{name}_time") for name in ("submission", "starting", "finish"))
_CORES = pl.col("requested_number_of_resources")
_NOT_RESOURCES = ("drone", "pool", "site", "request_time", "up_time", "down_time", "reason")


def check(result: Result | str | os.PathLike[str]) -> list[str]:
    """Everything that is wrong with a result, in words. An empty list means that it holds."""
    if not isinstance(result, Result):
        result = Result.load(result)
    faults = [*_accounting(result), *_times(result), *_bookings(result), *_figures(result)]
    faults += [*_removals(result), *_workflows(result)]
    return [*faults, *grid_faults(result)] if "reservations" in result.table_names else faults


def _offenders(rows: pl.DataFrame, condition: pl.Expr, fault: str) -> Iterator[str]:
    found = rows.filter(condition)
    if len(found):
        more = f" (and {len(found) - 1:,} more)" if len(found) > 1 else ""
        yield fault.format(**found.row(0, named=True)) + more


def _differs(column: str, expected: pl.Expr) -> pl.Expr:
    given = pl.col(column)
    return (given.is_null() != expected.is_null()) | ((given - expected).abs() > 1e-6)


def _accounting(result: Result) -> Iterator[str]:
    summary, jobs = result.summary, result.jobs
    counts = {state: int((jobs["final_state"] == state).sum()) for state in FINAL_STATES}
    counts |= {"skipped": len(result.skipped), "read": len(jobs) + len(result.skipped)}
    for name, count in counts.items():
        if summary.get(f"jobs_{name}") != count:
            yield f"jobs_{name} is {summary.get(f'jobs_{name}')}, but the tables have {count}"
    state, unexplained = pl.col("final_state"), pl.col("reason").is_null()
    known = state.is_in(FINAL_STATES).fill_null(False)
    yield from _offenders(jobs, ~known, "job {job_id} has the unknown state {final_state}")
    yield from _offenders(jobs, pl.col("row").is_duplicated(), "job {job_id} appears twice")
    yield from _offenders(jobs, (state != "completed") & unexplained, "job {job_id} has no reason")


def _times(result: Result) -> Iterator[str]:
    ended = pl.col("final_state").is_in(["completed", "killed"])
    rejected = pl.col("final_state") == "rejected"
    lost = result.attempts.group_by("row").agg(lost=(_FINISH - _START).sum())
    jobs, wait = result.jobs.join(lost, on="row", how="left"), _START - _SUBMIT
    if result.summary["format"] > 1:  # in format 1, lost attempts count as waiting
        wait -= pl.col("lost").fill_null(0)
    if "holds" in result.table_names:
        holds = result.table("holds")
        held = holds.group_by("row").agg(held=(pl.col("end") - pl.col("start")).sum())
        jobs, wait = jobs.join(held, on="row", how="left"), wait - pl.col("held").fill_null(0)
        during = (_START < pl.col("end").fill_null(inf)) & (
            _FINISH.fill_null(inf) > pl.col("start")
        )
        runs = attempts_and_runs(result).join(holds.select("row", "start", "end"), on="row")
        yield from _offenders(runs, during, "job {job_id} runs while it is held")
    for condition, fault in (
        (_SUBMIT.is_null() | _CORES.is_null() | (_CORES < 1), "has no submit time or no cores"),
        (_START < _SUBMIT, "starts at {starting_time}, before its submit at {submission_time}"),
        (_FINISH < _START, "finishes before it starts"),
        (_FINISH > result.summary["end_time"], "finishes after the end of the run"),
        (ended & (_START.is_null() | _FINISH.is_null()), "is {final_state} but did not run"),
        (
            ~ended & (pl.col("final_state") != "removed") & _FINISH.is_not_null(),
            "is {final_state} but has a finish time",
        ),
        (rejected & _START.is_not_null(), "is rejected but started"),
        (_differs("waiting_time", wait), "has a wait that is not its time in the queue"),
        (_differs("execution_time", _FINISH - _START), "has a run that is not finish less start"),
    ):
        yield from _offenders(jobs, condition, "job {job_id} " + fault)
    runs = attempts_and_runs(result).sort("row", "attempt")
    earlier = _FINISH.shift().over("row").fill_null(_SUBMIT)
    repeated = runs.filter(pl.col("row").is_duplicated() | (pl.col("attempt") < pl.col("attempts")))
    yield from _offenders(repeated, _START < earlier, "job {job_id} runs twice at once, or early")


def _left(jobs: pl.DataFrame) -> pl.Expr:
    """When a job finished, or was removed while it did not run."""
    return pl.coalesce(_FINISH, "removal_time") if "removal_time" in jobs.columns else _FINISH


def _removals(result: Result) -> Iterator[str]:
    jobs, removed = result.jobs, pl.col("final_state") == "removed"
    untimely = removed & (_left(jobs) < _SUBMIT).fill_null(True)
    yield from _offenders(jobs, untimely, "job {job_id} is removed, but not after its submit")


def _workflows(result: Result) -> Iterator[str]:
    if "workflows" not in result.table_names:
        return
    ended = ~pl.col("final_state").is_in(["rejected", "unfinished"])
    by_jobs = result.jobs.drop_nulls("workflow").group_by("workflow", maintain_order=True)
    span = pl.when(ended.all()).then(_left(result.jobs).max() - _SUBMIT.min())
    table = result.table("workflows").join(
        by_jobs.agg(span=span, count=pl.len()), on="workflow", how="full", coalesce=True
    )
    wrong = _differs("turnaround_time", pl.col("span")) | _differs("jobs", pl.col("count"))
    yield from _offenders(table, wrong, "workflow {workflow} does not follow from its jobs")


def attempts_and_runs(result: Result) -> pl.DataFrame:
    """Every time that a job ran, with the job's requests. A run in progress ends with the run."""
    timing = ["row", "attempt", "starting_time", "finish_time", "drone"]
    earlier = result.attempts.group_by("row").agg(attempts=pl.len().cast(pl.Int64) + 1)
    jobs = result.jobs.join(earlier, on="row", how="left").with_columns(
        pl.col("attempts").fill_null(1)
    )
    last = jobs.filter(_START.is_not_null()).with_columns(attempt=pl.col("attempts"))
    cut = result.attempts.select(timing).join(jobs.drop(timing[2:]), on="row")
    return pl.concat([last, cut], how="diagonal")


def _bookings(result: Result) -> Iterator[str]:
    parts = result.table("allocations").select(
        "row", "attempt", pl.exclude("job_id", "row", "attempt").name.prefix("part_")
    )
    runs = attempts_and_runs(result).join(parts, on=["row", "attempt"], how="left")
    runs = runs.with_columns(
        _FINISH.fill_null(inf),
        drone=pl.coalesce("part_drone", "drone"),
        requested_cores=_CORES,
        share=pl.coalesce("part_cores", _CORES) / _CORES,
    )
    whole = pl.col("share").sum().over("row", "attempt")
    # A job that gets whole nodes may have had others, of another size, in an earlier attempt.
    lacking = ((whole - 1).abs() > 1e-9) & (pl.col("attempt") == pl.col("attempts"))
    yield from _offenders(runs, lacking, "job {job_id} lacks some of its cores")
    drones = result.drones
    yield from _offenders(drones, pl.col("drone").is_duplicated(), "drone {drone} appears twice")
    lives = runs.join(drones.select("drone", "up_time", "down_time"), on="drone", how="left")
    absent = pl.col("up_time").is_null() | (_START < pl.col("up_time"))
    absent |= _FINISH > pl.col("down_time").fill_null(inf)
    yield from _offenders(lives, absent, "job {job_id} runs on drone {drone} while it is not up")
    runs = runs.filter(_FINISH > _START)
    for resource in drones.columns:
        if resource not in _NOT_RESOURCES and f"requested_{resource}" in runs.columns:
            yield from _overbooking(runs, drones, resource)


def _overbooking(runs: pl.DataFrame, drones: pl.DataFrame, resource: str) -> Iterator[str]:
    # Whole bytes sum exactly, where MiB with a fraction would not.
    scale = {"memory": 2**20, "disk": 2**10}.get(resource, 1)
    held = pl.col(f"requested_{resource}") * pl.col("share")
    if f"part_{resource}" in runs.columns:
        held = pl.coalesce(f"part_{resource}", held)
    amount = (held * scale).round().cast(pl.Int64)
    steps = pl.concat(
        [
            runs.select("job_id", "drone", time=_START, step=amount),
            runs.select("job_id", "drone", time=_FINISH, step=-amount),
        ]
    )
    levels = (
        steps.sort("time", "step")
        .with_columns(held=pl.col("step").cum_sum().over("drone") / scale)
        .join(drones.select("drone", has=resource), on="drone")
    )
    fault = f"drone {{drone}} is overbooked at {{time}}: {resource} {{held:g}} of {{has:g}}"
    over = (pl.col("held") > pl.col("has")) & (pl.col("step") > 0)
    yield from _offenders(levels, over, fault + ", with job {job_id}")


def _figures(result: Result) -> Iterator[str]:
    summary, end = result.summary, result.summary["end_time"]
    warmup = result.settings.get("results", {}).get("warmup", 0)
    ran = result.jobs.filter(_FINISH.is_not_null(), _SUBMIT >= warmup)
    if "waited_before" in ran.columns:
        ran = ran.filter(pl.col("waited_before").is_null())
    end = min(end, summary.get("span_time", inf))
    wait, run = pl.col("waiting_time"), pl.col("execution_time")
    slowdown = ((wait + run) / run.clip(lower_bound=10)).clip(lower_bound=1)
    in_span = _FINISH.fill_null(end).clip(upper_bound=end) - _START.clip(upper_bound=end)
    held = attempts_and_runs(result).select((in_span * _CORES).sum())
    uptime = pl.col("down_time").fill_null(end).clip(upper_bound=end) - pl.col("up_time")
    up = result.drones.select((uptime.clip(lower_bound=0) * pl.col("cores")).sum()).item()
    of_workflows = {}
    if "workflows" in result.table_names:
        turnaround = result.table("workflows").filter(_SUBMIT >= warmup)["turnaround_time"]
        of_workflows["mean_workflow_turnaround_time"] = turnaround.mean()
    for name, value in {
        **of_workflows,
        "makespan": result.jobs.select(_FINISH.max()).item() or 0.0,
        "mean_waiting_time": ran.select(wait.mean()).item(),
        "mean_bounded_slowdown": ran.select(slowdown.mean()).item(),
        "utilisation": held.item() / up if up else 0.0,
    }.items():
        stated = summary.get(name)
        numbers = isinstance(stated, int | float) and value is not None
        if stated != value and not (numbers and isclose(stated or 0, value, rel_tol=1e-6)):
            yield f"{name} is {stated}, but the tables give {value}"
