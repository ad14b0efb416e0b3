"""Forecasts for a long queue."""

import shutil

import polars as pl

import lapis_sim

QUEUE = 2_000


def _overloaded(bench, *options):
    """The site with the record of a run, and the first instant at which so many jobs wait."""
    made = bench.slurm(30_000 - 20_000 * bool(options), 500, "--load", "2", *options)
    folder = made.with_name(made.name + "-run")
    if not folder.exists():
        shutil.copytree(made, folder)
        _record(lapis_sim.run(made), folder)
    return folder, (folder / ".instant").read_text()


def _record(result, folder):
    epoch, series = result.summary["epoch"], result.timeseries
    times = result.jobs.select(
        JobID="job_id",
        Start=(pl.col("starting_time") + epoch).cast(int),
        End=(pl.col("finish_time") + epoch).cast(int),
    )
    rows = pl.read_csv(folder / "sacct.txt", separator="|", infer_schema=False)
    rows.drop("Start", "End").join(times, on="JobID").write_csv(folder / "sacct.txt", separator="|")
    instant = series.filter(pl.col("queue_length") >= QUEUE)["time"][0] + epoch
    (folder / ".instant").write_text(f"{instant:.0f}")


def _time(bench, case, at, *words):
    shutil.rmtree(bench.out, ignore_errors=True)
    taken = bench.command("forecast", *words, "--at", at, "--out", bench.out, "--overwrite")
    bench.report_time(case, taken, 20)


def forecast_whole_nodes(bench):
    folder, at = _overloaded(bench, "--whole-nodes")
    _time(bench, "`forecast`, 2,000 jobs of whole nodes wait for 500, `slurm`", at, folder)
    _time(bench, "... `easy`", at, folder, "--scheduler", "easy")


def forecast_shared_nodes(bench):
    folder, at = _overloaded(bench)
    _time(bench, "`forecast`, 2,000 jobs wait for 500 shared nodes, `slurm`", at, folder)
    for scheduler in "easy", "htcondor":
        _time(bench, f"... `{scheduler}`", at, folder, "--scheduler", scheduler)


CASES = [forecast_whole_nodes, forecast_shared_nodes]
