"""Commands that work on traces."""

from pathlib import Path
from typing import Any

import click

from lapis_sim.cli.options import (
    PATH,
    build_scenario,
    input_options,
    overwrite_files_option,
    parse_settings,
    set_option,
)
from lapis_sim.support.errors import printable


@click.command("filter")
@input_options
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder to write to.")
@overwrite_files_option
def filter_(out: Path, overwrite: bool, **flags: Any) -> None:
    """Write the cleaned trace and machine, and say what was dropped or corrected.

    Select and scale with --set workload.anchor=, .count=, .density=, .start= and .start_date=.
    """
    from lapis_sim.analysis.filtering import filter_trace

    click.echo(printable("\n".join(filter_trace(build_scenario(**flags), out, overwrite))))


@click.command()
@click.argument("file", type=PATH)
@set_option
def inspect(file: Path, settings: tuple[str, ...]) -> None:
    """Say what a trace or pool file holds, and what would be skipped or assumed."""
    from lapis_sim.analysis.inspecting import inspect_file

    click.echo(inspect_file(file, parse_settings(settings)))
