"""Charts of a sweep."""

from math import ceil
from typing import Any

import polars as pl
from matplotlib.axes import Axes

from lapis_sim.reporting.drawing import COLOURS, Chart, colour, legend, new_chart, text, time_unit
from lapis_sim.results import figures
from lapis_sim.studies.sweep.store import SweepResult

_MOST_LINES = 2 * len(COLOURS)
_MOST_TICKS = 20


def curves(sweep: SweepResult) -> Chart | None:
    """Figures by case

    Bars are confidence intervals of the mean over the replicates.
    """
    return _panels(sweep, "mean", "low", "high")


def differences(sweep: SweepResult) -> Chart | None:
    """Differences from the baseline

    Paired by replicate. A bar that does not reach zero shows a difference beyond chance.
    """
    if not sweep.comparison["difference"].abs().sum():
        return None
    return _panels(sweep, "difference", "difference_low", "difference_high")


def _panels(sweep: SweepResult, *columns: str) -> Chart | None:
    table, keys, metrics = sweep.comparison, sweep.manifest["case_keys"], sweep.telling_metrics()
    if not (keys and metrics):
        return None
    swept = sweep.manifest["swept"]
    across = max(keys, key=lambda key: (table[key].dtype.is_numeric(), len(swept[key])))
    others = [key for key in keys if key != across]
    names, numeric = table[across].unique(maintain_order=True), table[across].dtype.is_numeric()
    places = {name: name if numeric else place for place, name in enumerate(names)}
    chart, panels = new_chart(ceil(len(metrics) / 2), 2, height=2.9)
    for panel, metric in zip(panels, metrics, strict=False):
        rows = table.filter(metric=metric).drop_nulls(columns[0])
        _draw(panel, rows, metric, across, places, others, columns, sweep.own_figures)
        if not numeric:
            ticks = range(0, len(names), ceil(len(names) / _MOST_TICKS))
            panel.set_xticks(ticks, [text(names[n], 20) for n in ticks], rotation=30, ha="right")
    for panel in panels[len(metrics) :]:
        panel.set_axis_off()
    lines = table.select(others).n_unique() if others else 1
    note = f"\n(first {_MOST_LINES} of {lines:,})" * (lines > _MOST_LINES)
    legend(chart, panels, title="\n".join(map(text, others)) + note)
    return chart


def _draw(
    panel: Axes,
    rows: pl.DataFrame,
    metric: str,
    across: str,
    places: dict[Any, float],
    others: list[str],
    columns: tuple[str, ...],
    own: dict[str, figures.Look],
) -> None:
    is_difference = columns[0] != "mean"
    unit, name = 1.0, ""
    if figures.is_duration(metric, own):
        unit, name = time_unit(rows.select(pl.col(columns[0]).abs().max()).item() or 0)
    elif figures.is_share(metric, own):
        unit, name = 0.01, "% points" if is_difference else "%"
    numeric = rows[across].dtype.is_numeric()
    lines = rows.partition_by(others)[:_MOST_LINES] if others else [rows]
    width = (max(places.values(), default=0) - min(places.values(), default=0)) or 1
    for number, line in enumerate(lines):
        line = line.sort(across) if numeric else line
        mean, low, high = (line[c].fill_null(line[columns[0]]) / unit for c in columns)
        # Lines are set a little apart, so that their bars do not hide each other.
        shift = 0.012 * width * (number - (len(lines) - 1) / 2) * bool(line[columns[1]].count())
        panel.errorbar(
            [places[value] + shift for value in line[across]],
            mean.to_numpy(),
            [
                (mean - (low if is_difference or metric in own else low.clip(0))).to_numpy(),
                (high - mean).to_numpy(),
            ],
            fmt="os"[number // len(COLOURS)] + "-" * numeric,
            color=colour(number),
            markersize=4,
            capsize=2,
            label=text(", ".join(map(str, line.select(others).row(0)))) if others else None,
        )
    if is_difference:
        panel.axhline(0, color="black", linewidth=0.6)
    panel.set_title(text(figures.title(metric, own), 56), loc="left", fontsize=10)
    panel.set(
        xlabel=text(across, 50), ylabel=name.capitalize() or text(figures.title(metric, own), 56)
    )
