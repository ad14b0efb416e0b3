"""The state of the system after each event, worked out from a result."""

from collections.abc import Iterator

import polars as pl

from lapis_sim.analysis.check import attempts_and_runs
from lapis_sim.results.result import Result

_CORES = pl.col("requested_number_of_resources")


def system_series(result: Result) -> pl.DataFrame:
    """A row for each submit, end and monitor event, with the state once its instant is over."""
    end, interval = result.summary["end_time"], result.settings.get("monitor_interval")
    jobs = result.jobs.filter(pl.col("final_state") != "rejected", pl.col("submission_time") <= end)
    runs = attempts_and_runs(result)
    again = (pl.col("attempt") < pl.col("attempts")).cast(pl.Int64)
    ticks = pl.int_range(1, int(end / interval) + 1 if interval else 1) * float(interval or 0)
    drones = result.drones.filter(pl.col("up_time").is_not_null())
    changes = [
        runs.select(
            time="finish_time", event=pl.lit("end"), held=-_CORES, jobs=again, wanted=again * _CORES
        ),
        jobs.select(
            time="submission_time", event=pl.lit("submit"), jobs=pl.lit(1, pl.Int64), wanted=_CORES
        ),
        pl.select(time=ticks).with_columns(event=pl.lit("monitor")),
        runs.select(time="starting_time", held=_CORES, jobs=pl.lit(-1, pl.Int64), wanted=-_CORES),
        *_out_of_the_queue(result),
        drones.select(time="up_time", up="cores"),
        drones.select(time="down_time", up=-pl.col("cores")),
    ]
    levels = pl.col("held", "jobs", "wanted", "up")
    return (
        pl.concat(changes, how="diagonal")
        .drop_nulls("time")
        .sort("time", maintain_order=True)
        .with_columns(levels.fill_null(0).cum_sum())
        .with_columns(levels.last().over("time"))
        .drop_nulls("event")
        .select(
            "time",
            "event",
            utilisation=pl.when(pl.col("up") > 0)
            .then(pl.col("held") / pl.col("up"))
            .otherwise(0.0),
            used_cores="held",
            waiting_jobs="jobs",
            waiting_cores="wanted",
        )
    )


def _out_of_the_queue(result: Result) -> Iterator[pl.DataFrame]:
    steps: list[tuple[pl.DataFrame, str, int]] = []
    if "holds" in result.table_names:
        holds = result.table("holds").join(result.jobs.select("row", _CORES), on="row")
        steps += (holds, "start", -1), (holds, "end", 1)
    if "removal_time" in result.jobs.columns:
        steps.append((result.jobs, "removal_time", -1))
    for table, time, sign in steps:
        yield table.select(time=time, jobs=pl.lit(sign, pl.Int64), wanted=sign * _CORES)
