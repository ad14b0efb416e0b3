"""Commands that work on a result folder."""

from pathlib import Path

import click

from lapis_sim.cli.options import PATH, overwrite_files_option
from lapis_sim.support.errors import printable


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
def check(folder: Path) -> None:
    """Verify a finished run from its files alone.

    Exits with status 1 if something is wrong.
    """
    from lapis_sim.analysis.check import check
    from lapis_sim.results.result import Result

    result = Result.load(folder)
    if faults := check(result):
        click.echo(printable("\n".join(f"FAILED: {fault}" for fault in faults)))
        raise click.exceptions.Exit(1)
    partial = " of a PARTIAL run" if result.summary["partial"] else ""
    click.echo(
        f"OK: all {result.summary['jobs_read']:,} records{partial} are accounted for, "
        "no job starts early, and nothing is overbooked"
    )


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option(
    "--format",
    "kind",
    required=True,
    type=click.Choice(["batsim", "swf", "cqsim", "parquet"], case_sensitive=False),
)
@click.option("--out", required=True, metavar="PATH", help="A file, or a folder for the files.")
@overwrite_files_option
def export(folder: Path, kind: str, out: str, overwrite: bool) -> None:
    """Write a result in another tool's format."""
    from lapis_sim.analysis.export import export

    click.echo("\n".join(f"Wrote {path}" for path in export(folder, kind, out, overwrite)))
