"""A result in other tools' formats."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from lapis_sim.analysis.batsim import batsim_jobs
from lapis_sim.analysis.system import system_series
from lapis_sim.formats.csv_out import csv_text, guard
from lapis_sim.formats.swf_out import number, numbered, swf_text
from lapis_sim.results.folder import write_outputs
from lapis_sim.results.result import Result
from lapis_sim.support.errors import InputError, suggest

#: The contents of files, by the ending of their names
Files = dict[str, Iterable[str] | bytes]


def export(
    result: Result | str | os.PathLike[str],
    format: str,
    out: str | os.PathLike[str],
    overwrite: bool = False,
) -> list[Path]:
    """Write the result as `batsim`, `swf`, `cqsim` or `parquet`, and return the files.

    `out` is the file, or for `cqsim` the files' name without its ending. If it is a folder, or
    ends in a slash, the files go into it; `parquet` then writes every table.
    """
    if format not in _FORMATS:
        raise InputError(f"unknown format {format!r}; {suggest(format, _FORMATS)}")
    if not isinstance(result, Result):
        result = Result.load(result)
    path, contents = Path(out), _FORMATS[format](result)
    if path.is_dir() or os.fspath(out).endswith("/"):
        files = {path / f"jobs{ending}": content for ending, content in contents.items()}
        for name in result.table_names[1:] if format == "parquet" else ():
            files[path / f"{name}.parquet"] = _parquet(result.table(name))
    elif len(contents) == 1:
        files = dict(zip([path], contents.values(), strict=True))
    else:
        files = {Path(f"{path}{ending}"): content for ending, content in contents.items()}
    write_outputs(files, overwrite, result.inputs)
    return list(files)


def _parquet(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def _swf(result: Result) -> Iterator[str]:
    """The simulated schedule as a log. Jobs that did not run to an end have no run time."""
    jobs, cores = result.jobs, pl.col("requested_number_of_resources")
    status = {"completed": 1, "killed": 0, "removed": 5, "rejected": 5}
    memory = pl.col("requested_memory") if "requested_memory" in jobs.columns else pl.lit(0)
    fields = jobs.select(
        SubmitTime="submission_time",
        WaitTime=pl.col("starting_time") - pl.col("submission_time"),
        RunTime="execution_time",
        AllocatedProcessors=pl.when(pl.col("starting_time").is_not_null()).then(cores),
        RequestedProcessors=cores,
        RequestWalltime="requested_time",
        RequestedMemory=pl.when(memory > 0).then(memory * 1024 / cores),
        Status=pl.col("final_state").replace_strict(status, default=-1),
    ).to_dict(as_series=False)
    fields["JobNumber"] = numbered(jobs["job_id"].to_list())
    fields["Owner"] = numbered(jobs["owner"].to_list())
    header = {
        "Computer": "simulated by lapis-sim",
        "UnixStartTime": int(result.summary["epoch"]),
        "MaxProcs": result.summary["cores"],
    }
    return swf_text(header, fields)


def cqsim_files(result: Result) -> Files:
    return {".rst": _job_results(result), ".ult": _system_log(result), ".adp": _adaptations(result)}


def _job_results(result: Result) -> Iterator[str]:
    columns = "job_id requested_number_of_resources requested_time execution_time waiting_time"
    ran = result.jobs.drop_nulls("finish_time")
    rows = ran.select(*columns.split(), "submission_time", "starting_time", "finish_time")
    for name, cores, *times in rows.iter_rows():
        text = guard(" ".join(name.replace(";", ",").split()))
        yield ";".join([text, str(cores), str(cores), *map(number, times)]) + "\n"


def _system_log(result: Result) -> Iterator[str]:
    letters = {"submit": "S", "end": "E", "monitor": "Q"}
    for time, event, utilisation, _, jobs, cores in system_series(result).iter_rows():
        state = f"uti={utilisation} waitNum={jobs} waitSize={cores}"
        yield f"{number(time)};{letters[event]};{number(time)};{state}\n"


def _adaptations(result: Result) -> Iterator[str]:
    """At each time of a change, all parameters that ever change, in the order of their names."""
    if "adaptations" not in result.table_names:
        return
    with_head = pl.col("old", "new") + (pl.col("parameter") == "depth")  # as CQSim counts
    changes = result.table("adaptations").with_columns(with_head)
    values = dict(
        sorted(changes.unique("parameter", keep="first").select("parameter", "old").rows())
    )
    for (time,), at_once in changes.group_by("time", maintain_order=True):
        values.update(at_once.select("parameter", "new").rows())
        shown = ("-1" if value == float("inf") else number(value) for value in values.values())
        yield ";".join([number(time), *shown]) + "\n"


_FORMATS: dict[str, Callable[[Result], Files]] = {
    "batsim": lambda result: {".csv": csv_text(batsim_jobs(result).to_dict(as_series=False))},
    "swf": lambda result: {".swf": _swf(result)},
    "cqsim": cqsim_files,
    "parquet": lambda result: {".parquet": _parquet(result.jobs)},
}
