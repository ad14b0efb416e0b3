"""What `check` verifies of a grid run."""

from collections.abc import Iterator
from math import isclose
from typing import Any

import polars as pl

from lapis_sim.results.result import Result

_START, _END, _STATE, _KIND = map(pl.col, ("start", "end", "state", "kind"))
_ARRIVED = _STATE.is_in(["completed", "late"])
#: So many of the first times of a reservation that repeats are looked for
_MOST_WINDOWS = 1000


def grid_faults(result: Result) -> Iterator[str]:
    yield from _deadlines(result)
    yield from _reservations(result)
    if "transfers" in result.table_names:
        yield from _transfers(result)
        for number, stated in enumerate(result.settings.get("reservations", ()), 1):
            yield from _own_reservation(result, stated.get("name") or number, stated)


def _disagreements(result: Result, figures: dict[str, Any]) -> Iterator[str]:
    for name, value in figures.items():
        if not isclose(result.summary.get(name) or 0, value):
            yield f"{name} is {result.summary.get(name)}, but the tables give {value}"


def _deadlines(result: Result) -> Iterator[str]:
    jobs, deadline = result.jobs, pl.col("deadline")
    if "transfers" in result.table_names:  # results without it count all jobs
        is_open = (pl.col("final_state") == "unfinished") & (deadline > result.summary["end_time"])
        jobs = jobs.filter(~is_open)
    late = jobs.filter(pl.col("finish_time") > deadline)
    if len(late):
        yield f"job {late['job_id'][0]} was admitted, and ends after its deadline"
    met = jobs.filter(pl.col("finish_time") <= deadline, final_state="completed")
    figures = {"deadline_misses": len(late), "satisfiability": len(met) / (len(jobs) or 1)}
    yield from _disagreements(result, figures)


def _reservations(result: Result) -> Iterator[str]:
    kept = result.table("reservations")
    steps = pl.concat(
        [
            kept.select("resource", "capacity", time="start", step="amount"),
            kept.select("resource", "capacity", time="end", step=-pl.col("amount")),
        ]
    ).sort("time", "step")
    over = steps.filter(pl.col("step").cum_sum().over("resource") > pl.col("capacity"))
    if len(over):
        yield f"{over['resource'][0]} is reserved beyond its capacity at {over['time'][0]}"
    # All lives of a drone share one resource.
    life = r"~\d+$"
    cores = kept.with_columns(pl.col("resource").str.replace(life, ""), job_id="holder")
    keys = ["job_id", "row", "starting_time", "finish_time", "drone"]
    ran = (
        pl.concat([result.jobs.select(keys), result.attempts.select(keys)], how="vertical_relaxed")
        .filter(pl.col("finish_time") > pl.col("starting_time"))
        .join(result.jobs.select("row", cores="requested_number_of_resources"), on="row")
        .with_columns(resource="cores:" + pl.col("drone").str.replace(life, ""))
    )
    covered = ran.join(cores, on=["job_id", "resource"]).filter(
        _START <= pl.col("starting_time"),
        pl.col("finish_time") <= _END,
        pl.col("amount") >= pl.col("cores"),
    )
    if len(bare := ran.join(covered, on=["row", "starting_time"], how="anti")):
        yield f"job {bare['job_id'][0]} runs outside any reservation of cores"


def _own_reservation(result: Result, name: object, stated: dict[str, Any]) -> Iterator[str]:
    """Each of its times is in the table, which no job overbooks. Its guests may have used it up."""
    if stated.get("users") or stated.get("groups"):
        return
    holder, kept = f"the reservation {name}", result.table("reservations")
    rows, duration = kept.filter(holder=holder), stated["duration"]
    is_of_cores = "storage" not in stated and "link" not in stated
    amount = stated.get("cores") or round(1e9 * stated.get("storage", stated.get("bandwidth", 0)))
    for count in range(_MOST_WINDOWS if "every" in stated else 1):
        start = stated["start"] + count * stated.get("every", 0)
        if start >= result.summary["end_time"]:
            return
        time = start + duration / 2
        held = rows.filter(_START <= time, _END > time)["amount"].sum()
        if is_of_cores and stated.get("name"):  # jobs may have named it
            jobs = kept.filter(_START <= time, _END > time, pl.col("holder") != holder)
            held += jobs.filter(pl.col("resource").str.starts_with("cores:"))["amount"].sum()  # type: ignore[operator]
        if not held or held < amount:
            yield f"{holder} is not kept at {time:g}"
            return


def _transfers(result: Result) -> Iterator[str]:
    transfers, end = result.table("transfers").with_row_index(), result.summary["end_time"]
    arrived, is_late = transfers.filter(_ARRIVED), (_END > pl.col("deadline")).fill_null(False)
    staged = arrived.filter(_KIND.is_in(["stage", "request"]))
    bandwidth = result.table("reservations").filter(
        pl.col("resource").str.starts_with("bandwidth:")
    )
    # All links of a path are reserved at one speed.
    carried = pl.col("amount") * (_END - _START + 1e-6) * (1 + 1e-9) >= pl.col("bytes")
    reserved = arrived.join(bandwidth, on=["holder", "start", "end"]).filter(carried)
    needs_links = staged.filter(_END > _START).vstack(
        arrived.filter(_KIND == "write", _END > _START)
    )
    lone = result.jobs.filter(pl.col("job_id").is_unique())
    of_jobs = arrived.join(
        lone.select("starting_time", "site", holder="job_id", due="deadline"), on="holder"
    )
    inputs = of_jobs.filter(_KIND.is_in(["stage", "read"]), pl.col("target") == pl.col("site"))
    early = pl.col("starting_time") < _END
    for rows, fault in (
        (arrived.filter(_START.is_null() | _END.is_null()), "has arrived, but has no times"),
        (transfers.filter((_START < pl.col("requested")) | (_END < _START)), "runs backwards"),
        (arrived.filter(is_late != (_STATE == "late")), "is {state}, against its deadline"),
        (arrived.filter(_KIND == "request", _END > end), "ends after the run"),
        (needs_links.join(reserved, on="index", how="anti"), "moves outside any reservation"),
        (inputs.filter(early), "ends after its job has started"),
        (of_jobs.filter(_KIND == "write", _END > pl.col("due")), "ends after its job's deadline"),
        (transfers.filter(_STATE == "refused", pl.col("reason").is_null()), "has no reason"),
    ):
        if len(rows):
            row = rows.row(0, named=True)
            yield (
                f"the transfer ({row['kind']}) to {row['target']} for {row['holder']} "
                + fault.format(**row)
            )
    pushed = arrived.filter(kind="push")
    sums = {"bytes_staged": staged["bytes"].sum(), "bytes_pushed": pushed["bytes"].sum()}
    yield from _disagreements(result, sums)
    states = dict(transfers.filter(kind="request")["state"].value_counts().iter_rows())
    if states != (stated := result.summary.get("transfer_requests", {})):
        yield f"transfer_requests is {stated}, but the tables give {states}"
