"""Options that several commands take."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from lapis_sim.scenario import Scenario

Command = Callable[..., Any]
PATH = click.Path(path_type=Path)


def together(*options: Any) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


set_option = click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Any scenario key."
)
overwrite_files_option = click.option(
    "--overwrite", is_flag=True, help="Replace files of the same names."
)
input_options = together(
    click.argument("scenario", required=False, type=PATH, metavar="[SCENARIO.toml|FOLDER]"),
    click.option(
        "--jobs", multiple=True, metavar="FILE", help="A job trace; several merge by time."
    ),
    click.option("--pool", multiple=True, metavar="FILE", help="A pool of machines."),
    click.option(
        "--dynamic-pool", multiple=True, metavar="FILE", help="A pool that follows the demand."
    ),
    click.option("--procs", type=int, metavar="N", help="One machine with N processors."),
    set_option,
)
scenario_options = together(
    input_options,
    click.option("--storage", metavar="FILE", help="A table of caches."),
    click.option("--scheduler", metavar="NAME", help="A policy, MODULE:CLASS or FILE.py:CLASS."),
    click.option("--seed", type=int, metavar="N", help="The seed of all random numbers."),
    click.option("--until", metavar="SECONDS", help="Stop at this simulated time."),
)

output_options = together(
    click.option("--out", type=PATH, metavar="DIR", help="The result folder [results/run-N]."),
    click.option("--overwrite", is_flag=True, help="Replace the results in that folder."),
    click.option(
        "-v", "--verbose", count=True, help="Log the run; -vv adds jobs, -vvv reservations."
    ),
)


def parse_settings(texts: tuple[str, ...]) -> dict[str, Any]:
    if not texts:
        return {}
    from lapis_sim.scenario import parse_setting

    return dict(map(parse_setting, texts))


def build_scenario(settings: tuple[str, ...] = (), **flags: Any) -> "Scenario":
    """For a command that prints no run's summary, and so tells of a folder's files here."""
    from lapis_sim.results.printing import labelled, of_folder
    from lapis_sim.scenario import build_with_findings

    scenario, findings = build_with_findings(**flags, settings=parse_settings(settings))
    if findings:
        click.echo(labelled(of_folder(findings.account(scenario.inputs))))
    return scenario
