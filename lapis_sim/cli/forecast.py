"""`lapis-sim forecast`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from lapis_sim.cli.options import PATH, parse_settings, scenario_options


@click.command()
@scenario_options
@click.option("--at", metavar="TIME", help="A past instant: a date, or the trace's own seconds.")
@click.option("--draws", type=int, metavar="N", help="Simulate so many futures.")
@click.option("--backtest", type=int, metavar="N", help="Try the band at so many past instants.")
@click.option("--effort", default=1.0, metavar="FACTOR", help="On the time that it may take.")
@click.option("--out", type=PATH, metavar="DIR", help="The folder [results/forecast-N].")
@click.option("--overwrite", is_flag=True, help="Replace the results in that folder.")
def forecast(settings: tuple[str, ...], out: Path | None, **flags: Any) -> None:
    """Say when each waiting job will start, with a 10 to 90% band."""
    from lapis_sim.results.folder import claim_next
    from lapis_sim.studies.forecast import forecasting

    with _status() as tell:
        found = forecasting.forecast(
            settings=parse_settings(settings), out=out, on_progress=tell, **flags
        )
    folder = found.folder or found.save(claim_next(Path("results"), "forecast"))
    click.echo(f"{found!r}\n{'Results':<12} {folder}")


@contextmanager
def _status() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console

    with Console(stderr=True).status("") as status:
        yield status.update
