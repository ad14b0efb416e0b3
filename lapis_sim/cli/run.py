"""`lapis-sim run`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lapis_sim.cli.options import output_options, parse_settings, scenario_options

if TYPE_CHECKING:
    from lapis_sim.exports.findings import Findings
    from lapis_sim.results.result import Result
    from lapis_sim.running.monitor import Monitor
    from lapis_sim.scenario import Scenario
    from lapis_sim.simulator import Simulator


@click.command()
@scenario_options
@output_options
def run(
    out: Path | None, overwrite: bool, verbose: int, settings: tuple[str, ...], **flags: Any
) -> None:
    """Simulate a trace on a pool, and write the results.

    FOLDER holds HTCondor's or Slurm's exports under any names. Flags override it or the scenario
    file, which override the defaults.
    """
    from lapis_sim.scenario import build_with_findings

    scenario, findings = build_with_findings(**flags, settings=parse_settings(settings))
    simulate(scenario, out, overwrite, watchers(verbose), findings)


def watchers(verbose: int) -> list["Monitor"]:
    from lapis_sim.recording.debug_log import DebugLog

    return [DebugLog(verbose)] if verbose else []


def simulate(
    scenario: "Scenario",
    out: Path | None,
    overwrite: bool,
    monitors: Iterable["Monitor"] = (),
    findings: "Findings | None" = None,
) -> "Result":
    """Run with progress, write the result folder and print the summary."""
    from lapis_sim.results.folder import check_target, claim_next
    from lapis_sim.simulator import Interrupted, Simulator

    if out is not None:
        check_target(out, overwrite, scenario.inputs)
    with _progress() as watched:
        simulator = Simulator(scenario, monitors=monitors, findings=findings)
        watched.append(simulator)
        folder = out or claim_next(Path("results"), "run")
        try:
            result = simulator.run(folder, overwrite)
        except Interrupted as interrupted:
            result = interrupted.result
        finally:
            if out is None:
                with suppress(OSError):
                    folder.rmdir()  # only if the run failed and left it empty
    click.echo(f"{result!r}\n{'Results':<12} {result.folder}", err=scenario.monitoring.file == "-")
    if "monitoring_error" in result.summary:
        raise click.ClickException(f"{result.summary['monitoring_error']}; the results are whole")
    if result.summary["partial"]:
        raise KeyboardInterrupt
    return result


@contextmanager
def _progress() -> Iterator[list["Simulator"]]:
    """A bar on a terminal. Its own thread asks the simulator, so the run pays nothing for it."""
    watched: list[Simulator] = []
    if not sys.stderr.isatty():
        yield watched
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    bar = Progress("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    task = bar.add_task("Reading", total=None)

    def refreshed() -> Any:
        for simulator in watched:
            ended, jobs = simulator.progress
            bar.update(task, description=_glance(simulator), completed=ended, total=jobs)
        return bar.get_renderable()

    console = Console(stderr=True)
    with Live(console=console, transient=True, redirect_stdout=False, get_renderable=refreshed):
        yield watched


def _glance(simulator: "Simulator") -> str:
    from lapis_sim.support.units import duration

    state = simulator.state
    jobs = f"{state.waiting_jobs:>5,} wait, {state.running_jobs:>5,} run"
    return f"At {duration(state.now):>9}: {jobs}, {state.utilisation:>4.0%} used"
