"""The chart of a plan."""

from math import ceil, inf
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from lapis_sim.reporting.drawing import COLOURS, GREY, Chart, legend, new_chart, text, time_unit
from lapis_sim.results import figures
from lapis_sim.studies.planning.answer import Plan, named

#: A search overshoots. What lies so many times beyond the answer would squeeze the rest.
_VIEW = 3


def plan_chart(found: Plan) -> Chart:
    """What a plan tried: each goal's figure and the wait, against the cost or the key."""
    across, table = found.key or "yearly_cost", found.table
    names = list(dict.fromkeys(goal.figure for goal in found.goals))
    names += ["mean_waiting_time"] * (not any("waiting_time" in name for name in names))
    end = _VIEW * (table.filter(answer="true")[across].sum() or inf)
    seen = table.filter(pl.col(across) <= end)
    chart, panels = new_chart(ceil(len(names) / 2), min(len(names), 2), height=4.0)
    for panel, name in zip(panels, names, strict=False):
        _draw(panel, found, seen.drop_nulls(name), across, name)
        beyond = f" ({len(table) - len(seen)} more runs lie to the right)" * (
            len(seen) < len(table)
        )
        panel.set_xlabel(text(found.key or "Cost a year", 50) + beyond)
    for panel in panels[len(names) :]:
        panel.set_axis_off()
    legend(chart, panels)
    return chart


def _draw(panel: Axes, found: Plan, rows: pl.DataFrame, across: str, name: str) -> None:
    bounds = [goal.bound for goal in found.goals if goal.figure == name]
    looks = found.own_figures
    highest = rows.select(pl.col(name).max()).item() or 0
    unit, label = (0.01, "%") if figures.is_share(name, looks) else (1.0, "")
    if figures.is_duration(name, looks):
        unit, label = time_unit(max(bounds, default=0) or highest)
    meets, drops = pl.col("meets") == "true", pl.col("jobs_not_run") > 0
    answer = "" if found.value is None else named(found.key, found.value).replace(" + ", "\n+ ")
    whole = rows.filter(~drops).sort(across)
    lowest = all(goal.relation[0] == "<" for goal in found.goals if goal.figure == name)
    front = whole[name].cum_min() if lowest else whole[name].cum_max()
    panel.step(whole[across], front / unit, where="post", color=GREY, label="Best up to there")
    for chosen, words, style in (
        (meets, "Meets all goals", {"marker": "o", "color": COLOURS[0]}),
        (~meets & ~drops, "Misses a goal", {"marker": "o", "color": "#888888", "mfc": "none"}),
        (drops, "Does not run every job", {"marker": "x", "color": "#888888"}),
        (pl.col("answer") == "true", answer, {"marker": "*", "color": COLOURS[1], "ms": 15}),
    ):
        if len(own := rows.filter(chosen)):
            words = "\n".join(map(text, words.split("\n")))
            dots: dict[str, Any] = {"ms": 5, "ls": "", "clip_on": False} | style
            panel.plot(own[across], own[name] / unit, label=words, **dots)
    for bound in bounds:
        panel.axhline(bound / unit, color="black", linewidth=0.8, linestyle="--", label="Goal")
    plain = FuncFormatter(lambda value, _: f"{value:,.10g}")
    if bounds and 0 < 10 * max(bounds) < highest:
        panel.set_yscale("symlog", linthresh=max(bounds) / unit)
        factors = (0, 0.5, *(n * 10**power for power in range(9) for n in (1, 3)))
        panel.set_yticks([factor * max(bounds) / unit for factor in factors])
        panel.minorticks_off()
        label += " (logarithmic above the goal)"
        panel.set_ylim(top=1.3 * highest / unit)
        panel.yaxis.set_major_formatter(plain)
    if not figures.is_share(name, looks) and not (rows[name] < 0).any():
        panel.set_ylim(bottom=0)
    panel.xaxis.set_major_formatter(plain)
    panel.locator_params(axis="x", nbins=6)
    panel.set_title(text(figures.title(name, looks), 56), loc="left", fontsize=10)
    panel.set_ylabel(label.strip().capitalize())
