"""The `lapis-sim` command."""

import gc
from typing import Any

import click

from lapis_sim._version import __version__
from lapis_sim.cli.cqsim import cqsim
from lapis_sim.cli.results import check, export
from lapis_sim.cli.run import run
from lapis_sim.cli.traces import filter_
from lapis_sim.core.errors import LapisError, printable
from lapis_sim.core.process_state import rare_collections


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LapisError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands,
    commands=[run, check, export, filter_, cqsim],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="lapis-sim")
def main() -> None:
    """Simulate batch systems and data grids."""


def command() -> None:
    """The entry point of a process."""
    with rare_collections():
        try:
            main(prog_name="lapis-sim")
        finally:
            gc.freeze()  # spares the collections at exit
