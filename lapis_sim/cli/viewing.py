"""Commands that help to see and understand runs."""

from pathlib import Path

import click

from lapis_sim.cli.options import PATH, overwrite_files_option
from lapis_sim.support.errors import InputError


@click.command()
@click.argument("folders", nargs=-1, required=True, type=PATH, metavar="DIR...")
@click.option("--out", type=PATH, default="report.html", metavar="FILE", help="[report.html]")
@click.option("--chart", multiple=True, metavar="FILE.py:FUNCTION", help="A chart of your own.")
@click.option("--images", type=PATH, metavar="DIR", help="Also save each chart in this folder.")
@click.option("--image-format", type=click.Choice(["png", "svg", "pdf"], case_sensitive=False))
@overwrite_files_option
def report(
    folders: tuple[Path, ...],
    out: Path,
    chart: tuple[str, ...],
    images: Path | None,
    image_format: str | None,
    overwrite: bool,
) -> None:
    """Write one HTML page on a run, several runs or a sweep."""
    from lapis_sim.reporting.page import report
    from lapis_sim.settings import plugins

    if image_format and not images:
        raise click.UsageError("--image-format goes with --images")
    extra, kind = [plugins.load(name, "chart") for name in chart], image_format or "png"
    report(folders, out, extra=extra, images=images, image_format=kind, overwrite=overwrite)
    click.echo(f"Wrote {out}")


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.argument("job_id")
@click.option("--run-code", is_flag=True, help="Load the code that the result's scenario names.")
def explain(folder: Path, job_id: str, run_code: bool) -> None:
    """Say why a job waited, was refused or never ran.

    This replays the run. Give --run-code only for a result that you trust.
    """
    from lapis_sim.analysis.explain import explain

    click.echo(explain(folder, job_id, run_code=run_code))


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[any free one]")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
def ui(port: int, browser: bool) -> None:
    """Edit and run scenarios in the browser, on the files of this folder."""
    try:
        from lapis_sim.ui.app import FrontEnd
    except ModuleNotFoundError:
        raise InputError("`ui` needs an extra: pip install 'lapis-gridsim[ui]'") from None

    front_end = FrontEnd(Path())
    server = front_end.server(port)
    address = f"http://127.0.0.1:{server.port}{front_end.path}"
    click.echo(f"Open {address} (Ctrl-C ends it)")
    if browser:
        click.launch(address)
    server.serve_forever()
