"""From a finished run to its result."""

from collections.abc import Collection, Mapping
from typing import Any

from lapis_sim._version import __version__
from lapis_sim.core.context import Context
from lapis_sim.results import tables
from lapis_sim.results.result import Result
from lapis_sim.results.series import Intervals, Load
from lapis_sim.results.settings import ResultSettings
from lapis_sim.results.summary import summarise


def collect(
    context: Context,
    settings: ResultSettings,
    end: float,
    resources: Collection[str],
    heading: Mapping[str, Any],
    scenario_toml: str,
) -> Result:
    """`resources` are the named ones that counted, and `heading` opens the summary."""
    jobs = tables.jobs_table(context, resources)
    load = Load(context, Intervals(end, settings.series_interval))
    summary = {"version": __version__, **heading, **summarise(context, jobs, load, settings.warmup)}
    standard = {
        "jobs": jobs,
        "skipped": tables.skipped_table(context),
        "attempts": tables.attempts_table(context),
        "allocations": tables.allocations_table(context),
        "drones": tables.drones_table(context),
        "timeseries": load.table(),
    }
    own = {
        f"own_{name}" if name in standard else name: table
        for name, table in context.recorder.tables.items()
    }
    return Result.of_tables(summary, scenario_toml, standard | own)
