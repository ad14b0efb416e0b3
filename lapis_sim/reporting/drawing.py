"""What all charts share: the figure, colours, units and labels."""

import io
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from lapis_sim.results.result import Result
from lapis_sim.support.errors import printable

Runs = Mapping[str, Result]
#: Okabe and Ito's, which colour-blind readers can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#333333")
GREY = "#BBBBBB"
_TIMES = {1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 21600: "6 h"}
_TIMES |= {86400 * days: f"{days} d" for days in (1, 7, 30, 365)}


class Chart(Figure):
    """A Matplotlib figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def new_chart(
    rows: int = 1, columns: int = 1, height: float = 3.0, **options: Any
) -> tuple[Chart, list[Axes]]:
    """A figure as wide as the report, and its panels. `height` is in inches, for each row."""
    chart = Chart(figsize=(10, height * rows), layout="constrained")
    panels: list[Axes] = list(chart.subplots(rows, columns, squeeze=False, **options).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
        panel.set_axisbelow(True)
        panel.grid(color="#EEEEEE")
    return chart, panels


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def text(name: object, length: int = 32) -> str:
    """Users' text as a label. Matplotlib reads $ as mathematics, and hides a leading _."""
    shown = printable(str(name)).replace("\n", " ")
    if len(shown) > length:
        shown = f"{shown[: length // 2]}…{shown[1 - length // 2 :]}"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def time_unit(longest: float) -> tuple[float, str]:
    """Seconds in the unit that reads best, and its name."""
    units = (86400.0, "days"), (3600.0, "hours"), (60.0, "minutes")
    return next((unit for unit in units if longest >= 3 * unit[0]), (1.0, "seconds"))


def time_axis(panel: Axes, runs: Runs) -> float:
    end = max(run.summary["end_time"] for run in runs.values())
    seconds, name = time_unit(end)
    panel.set_xlabel(f"Time ({name})")
    panel.set_xlim(0, end / seconds or 1)
    return seconds


def log_times(panel: Axes) -> None:
    panel.set_xscale("log")
    panel.xaxis.set_major_locator(FixedLocator(list(_TIMES)))
    panel.xaxis.set_minor_locator(NullLocator())
    panel.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: _TIMES[int(seconds)]))


def legend(chart: Figure, panels: Iterable[Axes], least: int = 2, title: str | None = None) -> None:
    """Beside the panels, where it hides nothing."""
    entries: dict[str, Any] = {}
    for panel in panels:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if len(entries) >= least:
        chart.legend(
            entries.values(), entries, loc="outside right upper", frameon=False, title=title
        )


def having(runs: Runs, table: str) -> dict[str, Result]:
    return {n: run for n, run in runs.items() if table in run.table_names and len(run.table(table))}


def measured_jobs(run: Result) -> pl.DataFrame:
    """The jobs that count in the summary's means."""
    warmup = run.settings.get("results", {}).get("warmup", 0)
    jobs = run.jobs.filter(pl.col("finish_time").is_not_null(), pl.col("submission_time") >= warmup)
    return jobs.filter(pl.col("waited_before").is_null()) if "waited_before" in jobs else jobs
