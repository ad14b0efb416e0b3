"""Batsim's table of jobs, which needs a number for each processor that a job held."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate

import polars as pl

from lapis_sim.results.result import Result

#: First and one past the last
Span = tuple[int, int]


class _Processors:
    """The free processors of one drone, as spans in order. The lowest are given out first."""

    def __init__(self, first: int, end: int) -> None:
        self._free = [(first, end)]

    def take(self, count: int) -> list[Span]:
        taken = []
        while count:
            first, end = self._free[0]
            last = min(end, first + count)
            taken.append((first, last))
            count -= last - first
            self._free[:1] = [(last, end)] if last < end else []
        return taken

    def give_back(self, spans: list[Span]) -> None:
        free = self._free
        for first, end in spans:
            low = high = bisect_left(free, (first, end))
            if high < len(free) and free[high][0] == end:
                end, high = free[high][1], high + 1
            if low and free[low - 1][1] == first:
                first, low = free[low - 1][0], low - 1
            free[low:high] = [(first, end)]


def processor_spans(result: Result, jobs: pl.DataFrame) -> dict[int, list[Span]]:
    """For each row of these ended jobs, its processors. Drones are numbered in turn."""
    edges = list(accumulate(result.drones["cores"], initial=0))
    drones = {name: _Processors(*edges[n : n + 2]) for n, name in enumerate(result.drones["drone"])}
    parts = result.table("allocations").filter(
        pl.col("attempt") == pl.col("attempt").max().over("row")
    )
    parts = parts.join(result.attempts, on=["row", "attempt"], how="anti")
    runs = (
        jobs.join(parts.select("row", part="drone", cores="cores"), on="row", how="left")
        .with_columns(
            drone=pl.coalesce("part", "drone"),
            cores=pl.coalesce("cores", "requested_number_of_resources"),
        )
        .with_row_index("part_number")
    )
    # At one time: ends, then jobs that end as they start, then the other starts.
    momentary = pl.col("execution_time") == 0
    steps = pl.concat(
        [
            runs.with_columns(time="finish_time", turn=momentary.cast(pl.Int8), takes=False),
            runs.with_columns(time="starting_time", turn=2 - momentary.cast(pl.Int8), takes=True),
        ]
    ).sort("time", "turn", "part_number", "takes", descending=[False, False, False, True])
    spans: dict[int, list[Span]] = defaultdict(list)
    held: dict[int, list[Span]] = {}
    for part, row, drone, cores, takes in steps.select(
        "part_number", "row", "drone", "cores", "takes"
    ).iter_rows():
        if takes:
            held[part] = drones[drone].take(cores)
            spans[row] += held[part]
        else:
            drones[drone].give_back(held.pop(part))
    return spans


def batsim_jobs(result: Result) -> pl.DataFrame:
    """The jobs that ran to an end: evalys cannot read the others."""
    jobs = result.jobs.drop_nulls("finish_time")
    spans = processor_spans(result, jobs)
    allocated = [
        " ".join(str(a) if b == a + 1 else f"{a}-{b - 1}" for a, b in sorted(spans[row]))
        for row in jobs["row"]
    ]
    success, run = pl.col("final_state") == "completed", pl.col("execution_time")
    turnaround = pl.col("finish_time") - pl.col("submission_time")
    return jobs.select(
        "job_id",
        workload_name=pl.lit("w0"),
        profile=pl.lit("recorded"),
        submission_time="submission_time",
        requested_number_of_resources="requested_number_of_resources",
        requested_time="requested_time",
        success=success.cast(pl.Int8),
        final_state=pl.when(success)
        .then(pl.lit("COMPLETED_SUCCESSFULLY"))
        .when(pl.col("reason") == "ran past its limit")
        .then(pl.lit("COMPLETED_WALLTIME_REACHED"))
        .otherwise(pl.lit("COMPLETED_KILLED")),
        starting_time="starting_time",
        execution_time=run,
        finish_time="finish_time",
        waiting_time=pl.col("starting_time") - pl.col("submission_time"),
        turnaround_time=turnaround,
        stretch=pl.when(run > 0).then(turnaround / run),
        allocated_resources=pl.Series(allocated, dtype=pl.String),
        consumed_energy=pl.lit(-1),
        metadata=pl.lit(""),
    )
