"""Figures of your own, for `--figure examples/figures.py:NAME` in a sweep or a plan."""

import polars as pl


def wide_wait(result):
    """The mean wait of the jobs with at least 32 cores, in seconds."""
    return result.jobs.filter(pl.col("requested_number_of_resources") >= 32)["waiting_time"].mean()


def prompt_starts(result):
    """The share of all jobs that started within ten minutes."""
    return (result.jobs["waiting_time"] <= 600).fill_null(False).mean()
