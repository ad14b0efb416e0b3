"""Charts of pools, caches, links and grids."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap

from lapis_sim.reporting.drawing import (
    COLOURS,
    GREY,
    Chart,
    Runs,
    colour,
    having,
    legend,
    new_chart,
    text,
    time_axis,
)
from lapis_sim.results.result import Result

_MOST_LINES = len(COLOURS)
_MOST_LABELS = 40
_LOAD = LinearSegmentedColormap.from_list("load", ["#DDDDDD", COLOURS[4], "#990000"])


def _label(runs: Runs, name: str, part: object) -> str:
    return f"{text(name, 16)}: " * (len(runs) > 1) + text(part, 24)


def _lines(runs: Runs, table: str, key: str, size: str) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """A label, a colour and the rows, for each of the largest few pools, caches or links."""
    found = [
        (_label(runs, name, part), rows)
        for name, run in runs.items()
        for (part,), rows in run.table(table).group_by(key, maintain_order=True)
    ]
    found.sort(key=lambda line: -(line[1].select(pl.mean(size)).item() or 0))
    for number, (label, rows) in enumerate(found[:_MOST_LINES]):
        yield label, colour(number), rows


def pools(runs: Runs) -> Chart | None:
    """Pools

    Supply is drawn solid and demand dotted, for the eight largest pools.
    """
    if not (runs := having(runs, "pool_series")):
        return None
    costs = any(run.summary["cost"] for run in runs.values())
    chart, panels = new_chart(1 + costs, height=2.6, sharex=True)
    unit = time_axis(panels[-1], runs)
    for label, shade, rows in _lines(runs, "pool_series", "pool", "supply"):
        times = rows["time"] / unit
        panels[0].step(times, rows["supply"], where="post", color=shade, label=label)
        panels[0].step(times, rows["demand"], where="post", color=shade, linestyle=":")
        if costs:
            ends = [*times, max(run.summary["end_time"] for run in runs.values()) / unit]
            panels[1].plot(ends, [0, *rows["cost"].cum_sum()], color=shade)
            panels[1].set_ylabel("Cost so far (as priced)")
    panels[0].set(ylabel="Drones", ylim=(0, None))
    legend(chart, panels[:1], least=1)
    return chart


def fair_share(runs: Runs) -> Chart | None:
    """Fair share

    The factor of the eight users who have used the most. A job of a user with 1 gets the whole
    of PriorityWeightFairshare.
    """
    if not (runs := having(runs, "fair_share")):
        return None
    chart, panels = new_chart(len(runs), height=2.6, sharex=True)
    unit = time_axis(panels[-1], runs)
    tables = [run.table("fair_share") for run in runs.values()]
    used = pl.concat(tables).group_by("owner", "account").agg(pl.sum("usage"))
    largest = used.sort("usage", "owner", "account", descending=True).head(_MOST_LINES)
    for panel, name, table in zip(panels, runs, tables, strict=True):
        for number, (owner, account, _) in enumerate(largest.iter_rows()):
            rows = table.filter(owner=owner, account=account)
            label = text(f"{owner} ({account})", 24)
            panel.plot(rows["time"] / unit, rows["factor"], color=colour(number), label=label)
        panel.set(ylabel="Factor", ylim=(0, 1.05))
        panel.set_title(text(name) if len(runs) > 1 else "", loc="left", fontsize=10)
    legend(chart, panels[:1], least=1)
    return chart


def caches(runs: Runs) -> Chart | None:
    """Caches

    Hit ratios by reads (dark) and by bytes (light), and how full the eight fullest caches were.
    """
    if not (runs := having(having(runs, "caches"), "cache_series")):
        return None
    chart, (hits, fill) = new_chart(1, 2, width_ratios=[1, 2])
    unit, labels = time_axis(fill, runs), []
    ratios = {
        _label(runs, name, row["cache"]): row
        for name, run in runs.items()
        for row in run.table("caches").iter_rows(named=True)
    }
    for place, (label, shade, rows) in enumerate(_lines(runs, "cache_series", "cache", "used_gb")):
        fill.plot(rows["time"] / unit, rows["used_gb"], color=shade, label=label)
        for shift, column, alpha in (-0.2, "hit_ratio", 1), (0.2, "byte_hit_ratio", 0.45):
            ratio = ratios.get(label, {}).get(column) or 0
            hits.barh(place + shift, 100 * ratio, 0.4, color=shade, alpha=alpha)
        labels.append(label)
    hits.set_yticks(range(len(labels)), labels)
    hits.invert_yaxis()
    hits.set(xlabel="Hit ratio (%)", xlim=(0, 100))
    fill.set(ylabel="Stored (GB)", ylim=(0, None))
    return chart


def links(runs: Runs) -> Chart | None:
    """Load of the links

    The eight busiest.
    """
    if not (runs := having(runs, "link_series")):
        return None
    lines = list(_lines(runs, "link_series", "link", "load"))
    chart, (panel,) = new_chart(height=1.6 + 0.25 * len(lines))
    unit = time_axis(panel, runs)
    for place, (_, _, rows) in enumerate(lines):
        edges = np.append(rows["time"], rows["time"][-1] + rows["duration"][-1]) / unit
        loads, band = [100 * rows["load"].to_numpy()], [place - 0.4, place + 0.4]
        mesh = panel.pcolormesh(edges, band, loads, cmap=_LOAD, vmin=0, vmax=100, rasterized=True)
    panel.set_yticks(range(len(lines)), [label for label, _, _ in lines])
    panel.set_ylim(len(lines) - 0.5, -0.5)
    panel.grid(False)
    chart.colorbar(mesh, label="In use (%)")
    return chart


def topology(runs: Runs) -> Chart | None:
    """Sites and links

    A site's area shows its cores, and a link's width its bandwidth. Grey sites have no cores.
    """
    joined = {n: r for n, r in having(runs, "links").items() if r.table("links")["site_a"].count()}
    if not joined:
        return None
    chart, panels = new_chart(len(joined), height=4.6)
    for panel, (name, run) in zip(panels, joined.items(), strict=True):
        _network(chart, panel, run)
        panel.set_title(text(name) if len(runs) > 1 else "", loc="left", fontsize=10)
    return chart


def _network(chart: Chart, panel: Axes, run: Result) -> None:
    import networkx

    wires = run.table("links").drop_nulls("site_a")
    ends = wires.select("site_a", "site_b").rows()
    graph = networkx.Graph(ends)
    if len(graph) <= 200 and networkx.is_connected(graph):
        places = networkx.kamada_kawai_layout(graph)
    else:
        places = networkx.circular_layout(graph)
    lines = LineCollection(
        [[places[a], places[b]] for a, b in ends],
        linewidths=(1 + 4 * wires["bandwidth"] / wires["bandwidth"].max()).to_list(),
        zorder=1,
    )
    panel.add_collection(lines)
    if run.summary["end_time"]:
        lines.set(array=100 * wires["load"].fill_null(0).to_numpy(), cmap=_LOAD, clim=(0, 100))
        chart.colorbar(lines, ax=panel, label="Mean load of the link (%)", shrink=0.7)
    else:
        lines.set_color(GREY)
    up = run.drones.filter(pl.col("down_time").is_null())
    cores = dict(up.group_by("site").agg(pl.sum("cores")).rows())
    most, scale = max(cores.values(), default=1), min(1, _MOST_LABELS / len(graph))
    panel.scatter(
        *zip(*(places[site] for site in graph), strict=True),
        s=[scale * (40 + 400 * cores.get(site, 0) / most) for site in graph],  # type: ignore[misc]
        c=[COLOURS[0] if site in cores else GREY for site in graph],
        zorder=2,
    )
    plate = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
    for site in graph if len(graph) <= _MOST_LABELS else ():
        label = text(site, 20) + (f" ({cores[site]:,} cores)" if site in cores else "")
        shift = (0, 13)
        panel.annotate(
            label, places[site], shift, textcoords="offset points", ha="center", size=8, bbox=plate
        )
    panel.margins(0.12)
    panel.set_axis_off()


def machines(runs: Runs) -> Chart | None:
    """Pools at the start"""
    (run,) = runs.values()
    first = run.drones.filter(request_time=0)
    kinds = first.group_by("pool", "cores", "memory", maintain_order=True).len()
    rows = [
        (
            f"{text(pool, 20)}: {count:,} drones of {cores:,} cores"
            + (f", {ceil(memory / 1024):,} GiB" if memory else ""),
            count * cores,
        )
        for pool, cores, memory, count in kinds.iter_rows()
    ]
    rows += [
        (f"{text(pool, 20)}: on demand", 0)
        for pool in run.table("pools")["pool"]
        if pool not in first["pool"]
    ]
    rows = sorted(rows, key=lambda row: -row[1])[:_MOST_LABELS]
    chart, (panel,) = new_chart(height=0.9 + 0.3 * len(rows))
    panel.barh(range(len(rows)), [cores for _, cores in rows])
    panel.set_yticks(range(len(rows)), [label for label, _ in rows])
    panel.invert_yaxis()
    panel.set_xlabel("Cores")
    return chart
