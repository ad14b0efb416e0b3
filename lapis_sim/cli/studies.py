"""Commands that make many runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lapis_sim.cli.options import PATH, build_scenario, scenario_options
from lapis_sim.support.errors import printable

if TYPE_CHECKING:
    from lapis_sim.studies.planning import Trial
    from lapis_sim.studies.sweep.store import SweepResult

_MOST_SHOWN = 40


@click.command()
@click.argument("study", type=PATH, metavar="STUDY.toml")
@click.option("--out", type=PATH, metavar="DIR", help="The sweep folder [results/STUDY].")
@click.option("--workers", type=int, metavar="N", help="Local processes [one for each core].")
@click.option("--dask", metavar="ADDRESS", help="Run on the Dask scheduler at this address.")
def sweep(study: Path, out: Path | None, workers: int | None, dask: str | None) -> None:
    """Run a scenario for many values, seeds or slices, and compare.

    Only what the folder lacks is run. Exits with status 1 if a point failed.
    """
    from lapis_sim.studies.sweep.running import sweep

    result = sweep(study, out=out or Path("results", study.stem), workers=workers, dask=dask)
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
@scenario_options
@click.option("--vary", required=True, metavar="KEY", help="Such as procs or pools.NAME.count.")
@click.option(
    "--goal", required=True, multiple=True, metavar="TEXT", help="As 'p95_waiting_time < 1 h'."
)
@click.option("--from", "low", default="1", metavar="VALUE", help="The least value to try [1].")
@click.option("--to", "high", metavar="VALUE", help="The greatest [found by doubling].")
@click.option("--step", default="1", metavar="VALUE", help="The precision of the answer [1].")
@click.option("--out", type=PATH, metavar="DIR", help="Keep the answer's run in this folder.")
def plan(
    vary: str,
    goal: tuple[str, ...],
    low: str,
    high: str | None,
    step: str,
    out: Path | None,
    **flags: Any,
) -> None:
    """Find the least value of a key that meets a goal.

    Exits with status 1 if there is none in the range.
    """
    from lapis_sim.results.figures import shown
    from lapis_sim.results.folder import check_target
    from lapis_sim.studies.planning import plan

    def show(trial: "Trial") -> None:
        facts = [f"{name} {shown(name, value)}" for name, value in trial.figures.items()]
        facts += [f"{trial.not_run:,} jobs rejected, killed or unfinished"] * bool(trial.not_run)
        verdict = "meets " if trial.meets else "misses"
        click.echo(printable(f"{vary} = {trial.value:<8} {verdict}  {', '.join(facts)}"))

    if out is not None:
        check_target(out, overwrite=False)
    found = plan(build_scenario(**flags), vary, goal, low=low, high=high, step=step, on_trial=show)
    if found.result is None:
        raise click.ClickException(
            f"{vary} = {found.trials[-1].value}, the end of the range, misses the goal. "
            "The search takes it that less does no better; if it may, as for a cost, make a sweep."
        )
    if out is not None:
        found.result.save(out)
    click.echo(printable(f"The least is {vary} = {found.value}, by {len(found.trials)} runs"))
    if killed := found.result.summary["jobs_killed"]:
        click.echo(f"{killed:,} jobs are killed for their own recorded use, on any pool")
    if all(trial.meets for trial in found.trials):
        click.echo("That is the start of the range, so less may do: lower --from")
