"""A chart of your own: lapis-sim report DIR --chart examples/own_chart.py:waits_by_hour"""

import polars as pl

import lapis_sim


def waits_by_hour(runs):
    """Waits by hour of the submit"""
    chart, (panel,) = lapis_sim.new_chart()
    for name, run in runs.items():
        hour = (pl.col("submission_time") + run.summary["epoch"]) // 3600 % 24
        waits = run.jobs.group_by(hour=hour).agg(pl.mean("waiting_time")).sort("hour")
        panel.plot(waits["hour"], waits["waiting_time"] / 60, label=name)
    panel.set(xlabel="Hour (UTC)", ylabel="Mean wait (minutes)")
    panel.legend()
    return chart
