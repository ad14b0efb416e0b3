"""Forecast at past instants of SWF logs, and compare with what came. See docs/forecast.md."""

import argparse
import tempfile
from pathlib import Path

import polars as pl

import lapis_sim


def compared(log, instants, **options):
    """A row for each job that waited at an instant, with its forecast and its `real` start."""
    jobs = lapis_sim.run(jobs=log, scheduler="fcfs", until=0, settings={"workload.since": 0}).jobs
    real = jobs.select("job_id", real=pl.col("submission_time") + pl.col("recorded_waiting_time"))
    length, found = jobs["submission_time"].max(), []
    for number in range(instants):
        at = round(length * (0.1 + 0.85 * number / instants))
        rows = lapis_sim.forecast(jobs=log, at=at, **options).jobs.join(real, on="job_id")
        found.append(rows.with_columns(pl.col("real") - at, at=at))
    return pl.concat(found, how="vertical_relaxed").drop_nulls(["real", "start", "start_by_limits"])


def row(name, rows):
    real = pl.col("real")
    ours, limits, held = rows.select(
        (pl.col("start") - real).abs().mean() / 3600,
        (pl.col("start_by_limits") - real).abs().mean() / 3600,
        real.is_between("start_low", pl.col("start_high").fill_null(real)).mean(),
    ).row(0)
    errors = f"{ours:.1f} h | {limits:.1f} h | {ours / limits:.2f}"
    return f"| {name} | {len(rows):,} | {errors} | {held:.0%} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--instants", type=int, default=20)
    parser.add_argument("--as-recorded", action="store_true", help="not as `easy` runs them")
    parser.add_argument("--draws", type=int)
    parser.add_argument("--backtest", type=int)
    given = parser.parse_args()
    print(
        "| Log | Jobs | Mean error | By the limits | Ratio | Band held |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for log in given.logs:
            name = log.name.partition(".")[0]
            if not given.as_recorded:
                result = lapis_sim.run(jobs=log, scheduler="easy")
                (log,) = lapis_sim.export(result, "swf", Path(folder, f"{name}.swf"))
            rows = compared(log, given.instants, draws=given.draws, backtest=given.backtest)
            print(row(name, rows), flush=True)


if __name__ == "__main__":
    main()
