"""`lapis-sim generate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from lapis_sim.cli.options import PATH, overwrite_files_option, together

_output = together(
    click.option("--seed", default=0, show_default=True),
    click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder to write to."),
    overwrite_files_option,
)
_workload = together(
    click.option(
        "--jobs", "count", type=click.IntRange(1, 50_000_000), default=10_000, show_default=True
    ),
    click.option(
        "--load",
        type=click.FloatRange(0.001, 1000),
        default=0.9,
        show_default=True,
        help="Offered work over capacity.",
    ),
    _output,
)


@click.group()
def generate() -> None:
    """Make a seeded workload, or attach file access to a trace."""


def _write(out: Path, files: dict[str, Iterable[str]], overwrite: bool, *inputs: Path) -> None:
    from lapis_sim.results.folder import write_outputs

    write_outputs({out / name: text for name, text in files.items()}, overwrite, inputs)
    click.echo("\n".join(f"Wrote {out / name}" for name in files))


@generate.command()
@click.option("--drones", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
@click.option(
    "--cores", type=click.IntRange(1, 4096), default=16, show_default=True, help="Of each drone."
)
@_workload
def htc(
    drones: int, cores: int, count: int, load: float, seed: int, out: Path, overwrite: bool
) -> None:
    """Batches of HTCondor jobs, and a pool for them."""
    from lapis_sim.formats.csv_out import csv_text
    from lapis_sim.workload import synthetic

    jobs = synthetic.generate("htc", count, drones * cores, cores, load, seed)
    trace: dict[str, Any] = {
        "Owner": [f"user{job.user}" for job in jobs],
        "QDate": [synthetic.EPOCH + job.submit for job in jobs],
        "RequestCpus": [job.cores for job in jobs],
        "RequestMemory": [job.cores * job.memory for job in jobs],
        "RequestWalltime": [job.limit for job in jobs],
        "RemoteWallClockTime": [job.runtime for job in jobs],
        "RemoteUserCpu": [job.cpu_time for job in jobs],
    }
    pool = {"Count": [drones], "TotalSlotCPUs": [cores], "TotalSlotMemory": [cores * 3072]}
    _write(out, {"jobs.csv": csv_text(trace), "pool.csv": csv_text(pool)}, overwrite)


@generate.command()
@click.option("--procs", type=click.IntRange(1, 100_000_000), default=256, show_default=True)
@_workload
def hpc(procs: int, count: int, load: float, seed: int, out: Path, overwrite: bool) -> None:
    """Parallel jobs, as an SWF log."""
    from lapis_sim.formats.swf_out import swf_text
    from lapis_sim.workload import synthetic

    jobs = synthetic.generate("hpc", count, procs, procs, load, seed)
    fields: dict[str, Any] = {
        "JobNumber": range(1, count + 1),
        "SubmitTime": [job.submit for job in jobs],
        "RunTime": [job.runtime for job in jobs],
        "RequestedProcessors": [job.cores for job in jobs],
        "RequestWalltime": [job.limit for job in jobs],
        "Owner": [job.user for job in jobs],
    }
    header = {"Computer": "synthetic", "UnixStartTime": synthetic.EPOCH, "MaxProcs": procs}
    _write(out, {"trace.swf": swf_text(header, fields)}, overwrite)


@generate.command()
@click.argument("trace", type=PATH)
@click.option("--pattern", help="uniform, geometric or zipf.  [default: zipf]")
@click.option("--files", help="How many there are.  [default: 1000]")
@click.option("--per-job", help="[default: 3]")
@click.option("--file-size", help="In GB, or with a unit.  [default: 2]")
@click.option("--size-spread", help="Sizes vary by up to this fraction.  [default: 0]")
@click.option("--read-fraction", help="The part of a file that a job reads.  [default: 1]")
@click.option("--exponent", help="Of Zipf's law.  [default: 1]")
@click.option("--ratio", help="Of the geometric pattern.  [default: 0.99]")
@_output
def access(trace: Path, seed: int, out: Path, overwrite: bool, **keys: str | None) -> None:
    """Write TRACE as JSON, with input files for each job."""
    from lapis_sim.engine.streams import RandomStreams
    from lapis_sim.formats.csv_out import csv_text
    from lapis_sim.formats.trace_files import open_trace
    from lapis_sim.formats.traces_out import as_json
    from lapis_sim.recording.tables import skipped_table
    from lapis_sim.scenario import Scenario
    from lapis_sim.workload.selection import load_trace

    given = {key: value for key, value in keys.items() if value is not None}
    workload = Scenario.from_dict({"workload.access": given, "workload.overrun": "kill"}).workload
    file = open_trace(trace)
    loaded = load_trace([file], workload, RandomStreams(seed))
    _write(
        out,
        {"jobs.json": as_json(loaded, file), "skipped.csv": csv_text(skipped_table(loaded))},
        overwrite,
        trace,
    )
