"""The Gantt chart."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from lapis_sim.analysis.batsim import processor_spans
from lapis_sim.reporting.drawing import COLOURS, GREY, Chart, Runs, new_chart, text, time_unit
from lapis_sim.results.result import Result

_MOST_STARTS = 1500


def gantt(runs: Runs) -> Chart | None:
    """Who ran where

    A box for each job's last run. Of a long run, the time around the first run's longest queue.
    Cores are numbered drone by drone.
    """
    runs = {name: run for name, run in runs.items() if run.jobs["finish_time"].count()}
    if not runs:
        return None
    first, last = _window(next(iter(runs.values())))
    within = (pl.col("finish_time") >= first) & (pl.col("starting_time") <= last)
    shown = {name: run.jobs.filter(within) for name, run in runs.items()}
    work = pl.col("execution_time") * pl.col("requested_number_of_resources")
    owners = pl.concat([jobs.select("owner", work=work) for jobs in shown.values()]).drop_nulls()
    ranked = owners.group_by("owner").sum().sort("work", "owner", descending=True)["owner"]
    colours = dict(zip(ranked, COLOURS[:-1], strict=False))
    chart, panels = new_chart(len(runs), height=3.2, sharex=True)
    unit, unit_name = time_unit(last - first)
    origin = first if last > 100 * (last - first) else 0.0
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        _boxes(panel, run, shown[name], colours, origin, unit)
        panel.set_title(text(name) if len(runs) > 1 else "", loc="left", fontsize=10)
    since = f" since day {origin / 86400:,.2f}" if origin else ""
    panels[-1].set_xlabel(f"Time ({unit_name}{since})")
    panels[-1].set_xlim((first - origin) / unit, (last - origin) / unit)
    keys = [Patch(color=value, label=text(owner)) for owner, value in colours.items()]
    keys += [Patch(color=GREY, label="others")] * (len(ranked) > len(colours))
    if keys:
        chart.legend(handles=keys, loc="outside right upper", frameon=False, title="Owner")
    return chart


def _window(run: Result) -> tuple[float, float]:
    starts = run.jobs["starting_time"].drop_nulls().sort()
    if len(starts) <= _MOST_STARTS:
        return 0.0, run.summary["end_time"] or 1.0
    peak = run.timeseries["time"][run.timeseries["queue_length"].arg_max() or 0]
    place = int((starts < peak).sum()) - _MOST_STARTS // 2
    place = min(max(place, 0), len(starts) - _MOST_STARTS)
    first, last = starts[place], starts[place + _MOST_STARTS - 1]
    return first, max(last, first + 2 * run.jobs.select(pl.median("execution_time")).item() + 1)


def _boxes(
    panel: Axes, run: Result, jobs: pl.DataFrame, colours: dict[str, str], since: float, unit: float
) -> None:
    spans, boxes, faces = processor_spans(run, jobs), [], []
    times = (pl.col("starting_time", "finish_time") - since) / unit
    for row, owner, start, end in jobs.select("row", "owner", times).iter_rows():
        for low, high in spans[row]:
            boxes.append([(start, low), (start, high), (end, high), (end, low)])
            faces.append(colours.get(owner, GREY))
    lines = 0.2 if len(boxes) < 5000 else 0
    panel.add_collection(
        PolyCollection(boxes, facecolors=faces, edgecolors="w", linewidths=lines, rasterized=True)
    )
    panel.set(ylabel="Core (number)", ylim=(0, max((box[1][1] for box in boxes), default=1)))
    panel.grid(False)
