"""What `check` verifies of a grid run."""

from collections.abc import Iterator
from math import isclose

import polars as pl

from lapis_sim.results.result import Result


def grid_faults(result: Result) -> Iterator[str]:
    jobs, kept, summary = result.jobs, result.table("reservations"), result.summary
    late = jobs.filter(pl.col("finish_time") > pl.col("deadline"))
    if len(late):
        yield f"job {late['job_id'][0]} was admitted, and ends after its deadline"
    met = jobs.filter(pl.col("finish_time") <= pl.col("deadline"), final_state="completed")
    figures = {"deadline_misses": len(late), "satisfiability": len(met) / (len(jobs) or 1)}
    for name, value in figures.items():
        if not isclose(summary.get(name) or 0, value):
            yield f"{name} is {summary.get(name)}, but the tables give {value}"
    steps = pl.concat(
        [
            kept.select("resource", "capacity", time="start", step="amount"),
            kept.select("resource", "capacity", time="end", step=-pl.col("amount")),
        ]
    ).sort("time", "step")
    over = steps.filter(pl.col("step").cum_sum().over("resource") > pl.col("capacity"))
    if len(over):
        yield f"{over['resource'][0]} is reserved beyond its capacity at {over['time'][0]}"
    cores = kept.select(
        job_id="holder", resource="resource", reserved_from="start", until="end", amount="amount"
    )
    ran = jobs.filter(pl.col("execution_time") > 0).with_columns(
        resource="cores:" + pl.col("drone")
    )
    covered = ran.join(cores, on=["job_id", "resource"]).filter(
        pl.col("reserved_from") <= pl.col("starting_time"),
        pl.col("finish_time") <= pl.col("until"),
        pl.col("amount") >= pl.col("requested_number_of_resources"),
    )
    if len(bare := ran.join(covered, on="row", how="anti")):
        yield f"job {bare['job_id'][0]} runs outside any reservation of cores"
