"""The `lapis-sim` command."""

import gc
from typing import Any

import click

from lapis_sim._version import __version__
from lapis_sim.cli import lapis
from lapis_sim.cli.cqsim import cqsim
from lapis_sim.cli.forecast import forecast
from lapis_sim.cli.generate import generate
from lapis_sim.cli.results import check, export
from lapis_sim.cli.run import run
from lapis_sim.cli.studies import plan, sweep, table
from lapis_sim.cli.traces import filter_, inspect
from lapis_sim.cli.viewing import explain, report, ui
from lapis_sim.support.errors import LapisError, printable
from lapis_sim.support.process_state import rare_collections


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LapisError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(2)
        except MemoryError:
            click.echo("Error: out of memory; try a part of the trace, by workload.count", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands,
    commands=[
        run,
        sweep,
        table,
        plan,
        forecast,
        report,
        explain,
        ui,
        check,
        export,
        inspect,
        filter_,
        cqsim,
        generate,
        lapis.static,
        lapis.dynamic,
        lapis.hybrid,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="lapis-sim")
@lapis.group_options
@click.pass_context
def main(context: click.Context, /, **for_lapis: Any) -> None:
    """Simulate batch systems and data grids."""
    given = [name for name, value in for_lapis.items() if value is not None and value is not False]
    if given and context.invoked_subcommand not in ("static", "dynamic", "hybrid"):
        flag = given[0].replace("_", "-")
        raise click.UsageError(f"--{flag} goes before static, dynamic and hybrid only")


def command() -> None:
    """The entry point of a process."""
    with rare_collections():
        try:
            main(prog_name="lapis-sim")
        finally:
            gc.freeze()  # spares the collections at exit
