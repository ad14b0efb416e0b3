"""Charts of the load and the waits. Each function's docstring is its title and caption."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, StrMethodFormatter

from lapis_sim.recording.summary import SLOWDOWN_BOUND
from lapis_sim.reporting.drawing import (
    Chart,
    Runs,
    colour,
    having,
    legend,
    log_times,
    measured_jobs,
    new_chart,
    text,
    time_axis,
    time_unit,
)

_RECORDED = "recorded_waiting_time"
_MOST_OWNERS = 12
_MOST_STEPS = 400


def load(runs: Runs) -> Chart | None:
    """Utilisation and queue

    Means over even steps of time.
    """
    if not (runs := having(runs, "timeseries")):
        return None
    chart, (used, queue) = new_chart(2, height=2.2, sharex=True)
    unit, span = time_axis(queue, runs), pl.col("duration")
    for name, run in runs.items():
        steps = (
            run.timeseries.group_by(pl.int_range(pl.len()) * _MOST_STEPS // pl.len())
            .agg(
                pl.col("time").min(),
                (pl.col("queue_length", "used_cores", "cores") * span).sum() / span.sum(),
            )
            .sort("time")
        )
        edges = [*steps["time"] / unit, run.summary["end_time"] / unit]
        shares = (100 * steps["used_cores"] / steps["cores"]).fill_nan(0)
        used.stairs(shares, edges, baseline=None, label=text(name), linewidth=1.2)
        queue.stairs(steps["queue_length"], edges, baseline=None, linewidth=1.2)
    used.set(ylabel="Cores in use (%)", ylim=(0, 103))
    queue.set(ylabel="Waiting jobs", ylim=(0, None))
    legend(chart, [used])
    return chart


class _Waits(NamedTuple):
    jobs: pl.DataFrame
    style: dict[str, Any]


def _waits(runs: Runs) -> Iterator[_Waits]:
    """Each run's simulated waits, and then each different set of recorded ones."""
    recorded: dict[str, pl.DataFrame] = {}
    for number, (name, run) in enumerate(runs.items()):
        if len(jobs := measured_jobs(run)):
            yield _Waits(jobs, {"label": text(name), "color": colour(number)})
        if _RECORDED in jobs.columns and jobs[_RECORDED].count():
            real = jobs.drop_nulls(_RECORDED).with_columns(waiting_time=_RECORDED)
            if not any(real[_RECORDED].equals(other[_RECORDED]) for other in recorded.values()):
                recorded[name] = real
    for number, (name, real) in enumerate(recorded.items()):
        label = "recorded" + f" ({text(name)})" * (len(recorded) > 1)
        yield _Waits(real, {"label": label, "color": str(0.55 + 0.1 * (number % 4))})


def _distribution(panel: Axes, values: pl.Series, style: dict[str, Any]) -> None:
    shares = np.linspace(0, 1, 501)
    steps = np.quantile(values.to_numpy(), shares, method="inverted_cdf")
    panel.plot(np.maximum(steps, 1), 100 * shares, drawstyle="steps-post", **style)


def distributions(runs: Runs) -> Chart | None:
    """Waits and slowdowns

    The share of the jobs at or below each value. Higher curves are better.
    """
    if not (series := list(_waits(runs))):
        return None
    chart, (waits, slowdowns) = new_chart(1, 2, height=3.3, sharey=True)
    for jobs, style in series:
        wait, run = jobs["waiting_time"], jobs["execution_time"]
        _distribution(waits, wait, style)
        _distribution(slowdowns, (wait + run) / run.clip(SLOWDOWN_BOUND), style)
    log_times(waits)
    waits.set(xlabel="Wait (under 1 s is drawn as 1 s)", ylabel="Jobs (%)", ylim=(0, 102))
    waits.tick_params("x", labelsize=8, rotation=45)
    slowdowns.set(xlabel="Bounded slowdown (factor)", xscale="log")
    slowdowns.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    slowdowns.xaxis.set_minor_locator(NullLocator())
    for panel in waits, slowdowns:
        panel.set_xlim(0.9, max(panel.get_xlim()[1], 11))
    legend(chart, [waits])
    return chart


def _mean_waits(series: list[_Waits], group: pl.Expr, names: dict[Any, str], title: str) -> Chart:
    means = [dict(jobs.group_by(group).agg(pl.mean("waiting_time")).rows()) for jobs, _ in series]
    unit, unit_name = time_unit(max(each.get(key, 0) for each in means for key in names))
    chart, (panel,) = new_chart(height=1 + len(names) * (0.12 + 0.1 * len(series)) + 0.3)
    thickness = 0.8 / len(series)
    for number, (found, (_, style)) in enumerate(zip(means, series, strict=True)):
        places = np.arange(len(names)) - 0.4 + (number + 0.5) * thickness
        panel.barh(places, [found.get(key, 0) / unit for key in names], thickness, **style)
    panel.set_yticks(range(len(names)), list(names.values()))
    panel.invert_yaxis()
    panel.grid(False, axis="y")
    panel.set(xlabel=f"Mean wait ({unit_name})", ylabel=title, xlim=(0, None))
    legend(chart, [panel])
    return chart


def waits_by_size(runs: Runs) -> Chart | None:
    """Waits by job size"""
    series = list(_waits(runs))
    size = pl.col("requested_number_of_resources").log(2).round(9).ceil().cast(pl.Int64)
    powers = sorted({p for jobs, _ in series for p in jobs.select(size.unique()).to_series()})
    names = {p: f"{2 ** (p - 1) + 1:,} to {2**p:,}" if p > 1 else str(2**p) for p in powers}
    return _mean_waits(series, size, names, "Cores") if len(names) > 1 else None


def waits_by_owner(runs: Runs) -> Chart | None:
    """Waits by owner

    The owners with the most jobs come first; at most twelve are shown.
    """
    if not (series := list(_waits(runs))):
        return None
    owners = pl.concat([jobs["owner"].drop_nulls() for jobs, _ in series]).value_counts()
    top = owners.sort("count", "owner", descending=[True, False])["owner"].head(_MOST_OWNERS)
    names = {owner: text(owner) for owner in top}
    return _mean_waits(series, pl.col("owner"), names, "Owner") if len(names) > 1 else None
