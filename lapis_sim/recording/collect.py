"""From a finished run to its result."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from lapis_sim._version import __version__
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.recording import tables
from lapis_sim.recording.pools import lives_by_pool, pool_series, pools_table
from lapis_sim.recording.series import Intervals, Load
from lapis_sim.recording.settings import ResultSettings
from lapis_sim.recording.summary import summarise
from lapis_sim.recording.workflows import workflow_figures, workflows_table
from lapis_sim.results.result import Result
from lapis_sim.running.context import Context


def check_settings(context: Context, settings: ResultSettings, resources: Collection[str]) -> None:
    """Before the run, so that none is lost to a misspelt name."""
    if settings.classes:
        from lapis_sim.recording.classes import check_classes

        check_classes(context, tables.jobs_table(context, resources), settings)


def collect(
    context: Context,
    pools: Sequence[Pool],
    settings: ResultSettings,
    end: float,
    resources: Collection[str],
    heading: Mapping[str, Any],
    scenario_toml: str,
) -> Result:
    """`resources` are the named ones that counted, and `heading` opens the summary."""
    jobs = tables.jobs_table(context, resources)
    load = Load(context, Intervals(end, settings.series_interval))
    lives = lives_by_pool(context, pools)
    by_pool = pools_table(context, lives, end)
    for name in "boot_failures", "cost", "energy_kwh":
        context.recorder.figures[name] = sum(by_pool[name])
    costs = zip(pools, by_pool["cost"], strict=True)
    if dynamic := [cost for pool, cost in costs if not isinstance(pool, StaticPool)]:
        context.recorder.figures["dynamic_pool_cost"] = sum(dynamic)
    workflows = workflows_table(context) if "workflow" in context.trace.labels else None
    if workflows:
        context.recorder.figures |= workflow_figures(workflows, settings.warmup)
    classes = None
    if settings.classes:
        from lapis_sim.recording.classes import by_class

        classes, context.recorder.figures["classes"] = by_class(context, jobs, settings)
    summary = {"version": __version__, **heading, **summarise(context, jobs, load, settings.warmup)}
    standard = {
        "jobs": jobs,
        "skipped": tables.skipped_table(context.trace),
        "attempts": tables.attempts_table(context),
        "allocations": tables.allocations_table(context, resources),
        "drones": tables.drones_table(context),
        "timeseries": load.table(),
        "pools": by_pool,
    }
    if not all(pool.is_steady and len(lives[pool]) <= pool.capacity for pool in pools):
        standard["pool_series"] = pool_series(lives, load.intervals)
    if context.recorder.holds:
        standard["holds"] = tables.holds_table(context)
    if workflows:
        standard["workflows"] = workflows
    if classes:
        standard["classes"] = classes
    own = {
        f"own_{name}" if name in standard else name: table
        for name, table in context.recorder.tables.items()
    }
    return Result.of_tables(summary, scenario_toml, standard | own)
