"""Commands that make many runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lapis_sim.cli.options import (
    PATH,
    build_scenario,
    overwrite_files_option,
    scenario_options,
    together,
)
from lapis_sim.support.errors import InputError, printable

if TYPE_CHECKING:
    from lapis_sim.studies.planning.answer import Plan
    from lapis_sim.studies.sweep.store import SweepResult

_MOST_SHOWN = 40
_executor_options = together(
    click.option("--workers", type=int, metavar="N", help="Local processes [one for each core]."),
    click.option("--dask", metavar="ADDRESS", help="Run on the Dask scheduler at this address."),
)
_figure_option = click.option(
    "--figure",
    "figures",
    multiple=True,
    metavar="TEXT",
    help="A function of a result, as 'FILE.py:NAME unit=s better=lower'.",
)


@click.command()
@click.argument("study", type=PATH, metavar="STUDY.toml")
@click.option("--out", type=PATH, metavar="DIR", help="The sweep folder [results/STUDY].")
@_figure_option
@_executor_options
def sweep(study: Path, out: Path | None, **options: Any) -> None:
    """Run a scenario for many values, seeds or slices, and compare.

    Only what the folder lacks is run. Exits with status 1 if a point failed.
    """
    from lapis_sim.studies.sweep.running import sweep

    result = sweep(study, out=out or Path("results", study.stem), **options)
    click.echo(printable(_overview(result)))
    if result.manifest["points"]["failed"]:
        raise click.exceptions.Exit(1)


def _overview(result: "SweepResult") -> str:
    from lapis_sim.studies.sweep.overview import failures, overview

    rows, notes = overview(result, _MOST_SHOWN)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    last = f"{result!r}; {result.manifest['ran_last_time']:,} ran now"
    return "\n".join([*lines, *notes, *failures(result), last])


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option(
    "--format",
    "form",
    type=click.Choice(["latex", "markdown"], case_sensitive=False),
    help="[latex for a FILE.tex, else markdown]",
)
@click.option("--out", type=PATH, metavar="FILE", help="[the table is printed]")
@click.option(
    "--column", "columns", multiple=True, metavar="FIGURE", help="[those that sweep prints]"
)
@click.option(
    "--among", multiple=True, metavar="KEY", help="Mark the best among this key's values."
)
@click.option("--differences", is_flag=True, help="Show the differences from the baseline.")
@click.option("--digits", default=3, metavar="N", help="Significant digits [3].")
@click.option(
    "--rename", nargs=2, multiple=True, metavar="OLD NEW", help="For a key, value or figure."
)
@click.option("--caption", default="", metavar="TEXT", help="Plain text.")
@click.option("--label", default="", metavar="NAME", help="For LaTeX's \\ref.")
@overwrite_files_option
def table(
    folder: Path, form: str | None, out: Path | None, label: str, overwrite: bool, **options: Any
) -> None:
    """Write a sweep's comparison as a table for a paper."""
    from lapis_sim.results.folder import write_outputs
    from lapis_sim.studies.sweep.store import SweepResult

    is_latex = form == "latex" or (not form and out is not None and out.suffix.lower() == ".tex")
    if label and not is_latex:
        raise click.UsageError("--label is for LaTeX")
    found, options["rename"] = SweepResult(folder), dict(options["rename"])
    text = found.to_latex(label=label, **options) if is_latex else found.to_markdown(**options)
    if out is None:
        click.echo(text, nl=False)
    else:
        write_outputs({out: [text]}, overwrite)
        click.echo(printable(f"Wrote {out}"))


@click.command()
@scenario_options
@click.option(
    "--goal",
    required=True,
    multiple=True,
    metavar="TEXT",
    help="As 'p95_waiting_time < 1 h', or 'p95_waiting_time[partition=gpu] < 1 h'.",
)
@click.option(
    "--offer",
    multiple=True,
    metavar="TEXT",
    help="As 'fat cores=64 memory=256GiB price_each=9000'.",
)
@click.option("--offers", type=PATH, metavar="FILE", help="A TOML file of [offers.NAME] tables.")
@click.option("--vary", metavar="KEY", help="In place of offers: procs, pools.NAME.count or so.")
@click.option("--from", "low", metavar="VALUE", help="The key's least value [1].")
@click.option("--to", "high", metavar="VALUE", help="Its greatest [found by doubling].")
@click.option("--step", metavar="VALUE", help="The precision of its answer [1].")
@click.option(
    "--neighbours", default=2, metavar="N", help="Steps to try on each side of the answer [2]."
)
@click.option(
    "--checks", type=int, metavar="N", help="Runs for what could be cheaper [100; with --vary, 0]."
)
@_figure_option
@_executor_options
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="For the answer's run, the table and the chart [with offers, results/plan-N].",
)
def plan(
    goal: tuple[str, ...],
    offer: tuple[str, ...],
    offers: Path | None,
    vary: str | None,
    out: Path | None,
    **flags: Any,
) -> None:
    """Find the cheapest mix of offers, or the least value of a key, that meets all goals.

    Exits with status 1 if there is none in the range.
    """
    from lapis_sim.results.folder import check_target
    from lapis_sim.studies.planning.answer import trial_line
    from lapis_sim.studies.planning.offers import parse_offers
    from lapis_sim.studies.planning.planner import plan
    from lapis_sim.studies.sweep.own_figures import looks_of, read_figures

    if sum(map(bool, (offer, offers, vary))) != 1:
        raise click.UsageError("give one of --offer, --offers and --vary")
    if out is not None:
        check_target(out, overwrite=False)
    names = "low", "high", "step", "neighbours", "checks", "workers", "dask"
    options = {name: flags.pop(name) for name in names}
    figures = read_figures(flags.pop("figures"))
    found = plan(
        build_scenario(**flags),
        vary,
        goal,
        offers=parse_offers(offer) if offer else offers,
        on_trial=lambda trial: click.echo(trial_line(vary, trial, looks_of(figures))),
        figures=figures,
        **options,
    )
    if found.result is not None:
        click.echo(repr(found) if vary else f"\n{found.result!r}\n\n{found!r}")
    if out or not vary:
        click.echo(printable(f"The table and the chart are in {_keep(found, out)}"))
    if found.result is None:
        raise click.ClickException(repr(found))


def _keep(found: "Plan", out: Path | None) -> Path:
    """A folder that was taken meanwhile stays as it is, and the plan goes beside it."""
    from lapis_sim.reporting.page import picture
    from lapis_sim.reporting.plan_chart import plan_chart
    from lapis_sim.results.folder import check_target, claim_next, write_files

    folder = out or claim_next(Path("results"), "plan")
    try:
        check_target(folder, overwrite=False)
    except InputError:
        folder = claim_next(folder.resolve().parent, folder.resolve().name)
    found.save(folder)
    write_files({folder / "plan.png": picture(plan_chart(found), "png")})
    return folder
