"""`lapis-sim static`, `dynamic` and `hybrid`: LAPIS's flags, translated into a scenario."""

from pathlib import Path
from typing import Any

import click

from lapis_sim.cli.options import output_options, set_option, together
from lapis_sim.support.errors import InputError

#: They come before the command
group_options = together(
    click.option("--seed", type=int, help="For LAPIS's commands: the seed."),
    click.option("--until", metavar="SECONDS", help="For LAPIS's commands: when to stop."),
    click.option(
        "--log-file", metavar="FILE", help="For LAPIS's commands: JSON lines; - prints them."
    ),
    click.option("--log-tcp", is_flag=True, help="The same, to localhost:9020."),
    click.option("--log-telegraf", is_flag=True, help="Influx lines, to localhost:9021 by UDP."),
)
_SCHEDULERS = {"condor_simplified": "condor", "condor_classad": "classad"}
_POOL: dict[str, Any] = {
    "type": (str, click.Choice(["htcondor"])),
    "multiple": True,
    "metavar": "PATH htcondor",
}
_static = click.option("--static-pool-file", "--static-pool-files", "static_files", **_POOL)
_dynamic = click.option("--dynamic-pool-file", "--dynamic-pool-files", "dynamic_files", **_POOL)
_common = together(
    click.option(
        "--job-file",
        type=(str, click.Choice(["htcondor", "swf"])),
        required=True,
        metavar="PATH htcondor|swf",
    ),
    click.option("--scheduler-type", type=click.Choice(list(_SCHEDULERS))),
    click.option("--pre-job-rank", metavar="EXPRESSION"),
    click.option("--machine-ads", metavar="TEXT"),
    click.option("--job-ads", metavar="TEXT"),
    click.option(
        "--storage-files",
        type=(str, str, click.Choice(["standard", "filehitrate"])),
        metavar="STORAGE CONTENT standard|filehitrate",
    ),
    click.option("--remote-throughput", metavar="GB/S"),
    click.option("--filebased-caching", is_flag=True),
    click.option("--cache-hitrate", metavar="FRACTION"),
    click.option("--calculation-efficiency", metavar="FRACTION"),
    set_option,
    output_options,
)


@click.command()
@click.option("--pool-file", "--pool-files", "--static-pool-files", "static_files", **_POOL)
@_common
def static(**flags: Any) -> None:
    """LAPIS's command for static pools."""
    _simulate(**flags)


@click.command()
@click.option("--pool-file", "--pool-files", "--dynamic-pool-files", "dynamic_files", **_POOL)
@_common
def dynamic(**flags: Any) -> None:
    """LAPIS's command for pools that follow the demand."""
    _simulate(**flags)


@click.command()
@_static
@_dynamic
@_common
def hybrid(**flags: Any) -> None:
    """LAPIS's command for static and dynamic pools together."""
    _simulate(**flags)


def _simulate(
    job_file: tuple[str, str],
    settings: tuple[str, ...],
    out: Path | None,
    overwrite: bool,
    verbose: int,
    static_files: tuple[tuple[str, str], ...] = (),
    dynamic_files: tuple[tuple[str, str], ...] = (),
    **flags: Any,
) -> None:
    from lapis_sim.cli.run import simulate, watchers
    from lapis_sim.formats.trace_files import open_trace
    from lapis_sim.scenario import Scenario, parse_setting

    if (origin := open_trace(Path(job_file[0])).origin) != job_file[1]:
        raise InputError(f"{job_file[0]} is in the {origin} format, not {job_file[1]}")
    scenario = Scenario.build(
        jobs=job_file[0],
        pool=[path for path, _ in static_files],
        dynamic_pool=[path for path, _ in dynamic_files],
    )
    keys = _keys(click.get_current_context().find_root().params | flags)
    for name in (name for name, pool in scenario.pools.items() if pool.dynamic):
        keys[f"pools.{name}.boot_delay"] = 10
    simulate(
        scenario.replace(keys).replace(dict(map(parse_setting, settings))),
        out,
        overwrite,
        watchers(verbose),
    )


def _keys(flags: dict[str, Any]) -> dict[str, Any]:
    has_ads = flags["pre_job_rank"] or flags["machine_ads"] or flags["job_ads"]
    keys = {
        "seed": flags["seed"],
        "until": flags["until"],
        "monitoring.file": flags["log_file"],
        "monitoring.tcp": "localhost:9020" if flags["log_tcp"] else None,
        "monitoring.telegraf": "localhost:9021" if flags["log_telegraf"] else None,
        "scheduler.name": _SCHEDULERS.get(
            flags["scheduler_type"], "classad" if has_ads else "condor"
        ),
        "scheduler.pre_job_rank": flags["pre_job_rank"],
        "scheduler.machine_ad": flags["machine_ads"],
        "scheduler.job_ad": flags["job_ads"],
        "data.remote_throughput": flags["remote_throughput"],
        "data.hitrate": flags["cache_hitrate"],
        "data.calculation_efficiency": flags["calculation_efficiency"],
    }
    if flags["remote_throughput"]:
        keys["data.compute_time"] = "cpu"
    if flags["storage_files"] or flags["filebased_caching"]:
        storage, content, kind = flags["storage_files"] or (None, None, "standard")
        by_files = flags["filebased_caching"] or (kind == "standard" and not flags["cache_hitrate"])
        keys |= {"data.storage": storage, "data.mode": "files" if by_files else "hitrate"}
        keys["data.content"] = content if by_files else None
    return {key: value for key, value in keys.items() if value is not None}
