"""Finding the reader for a trace."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from lapis_sim.formats import condor_jobs
from lapis_sim.formats.batsim import find_batsim
from lapis_sim.formats.column_files import OPENING
from lapis_sim.formats.columns import (
    is_htcondors,
    letters,
    refuse_unknown,
    renames,
    with_sacct_names,
)
from lapis_sim.formats.condor_flows import history_jobs
from lapis_sim.formats.detect import Reader, find_reader, start_of
from lapis_sim.formats.id_column import with_job_ids
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.lookalikes import header_of, refuse_lookalike, unknown_columns
from lapis_sim.formats.swf import find_swf
from lapis_sim.formats.traces_out import made_from
from lapis_sim.support.errors import InputError


def open_traces(paths: Iterable[str], columns: Mapping[str, str] = {}) -> list[TraceFile]:
    """`columns` applies to the files that have any of its columns."""
    files = [open_trace(Path(path), columns) for path in paths]
    if columns and files and not any(file.columns for file in files):
        refuse_unknown(columns, next(files[0].read()).names)
        raise InputError(f"workload.columns is for tables, and {files[0].path} is none")
    return files


def open_trace(path: Path, columns: Mapping[str, str] = {}) -> TraceFile:
    start = start_of(path)
    if not start.strip():
        raise InputError.at(path, None, "the file is empty")
    if start == OPENING:
        from lapis_sim.formats.frame_jobs import open_frame

        return open_frame(path, columns)
    # An SWF header is prose, in which any word may occur.
    data = "\n".join("" if line.lstrip()[:1] == ";" else line for line in start.split("\n"))
    if columns and (mapped := _find_mapped(path, data, columns)):
        return mapped
    try:
        if found := _find_known(path, start, data):
            return found
    except InputError:
        refuse_lookalike(path, data)
        raise
    refuse_lookalike(path, data)
    if names := header_of(data):
        refuse_unknown(columns, [name.lower() for name in names])
    else:
        refuse_lookalike(path, data, headless=True)
    if reader := find_reader(path, data, [*condor_jobs.COLUMNS, "totalslotcpus", "cpus_per_node"]):
        return _with_condor_names(path, reader)  # which says what its records lack
    expected = "SWF, the output of condor_history or sacct, a Batsim workload, or a table"
    cause = unknown_columns(names, "QDate") if names else f"not a job trace: expected {expected}"
    raise InputError.at(path, 1, cause)


def _find_known(path: Path, start: str, data: str) -> TraceFile | None:
    if start.lstrip().startswith("<") and "JobDe" in start:
        from lapis_sim.formats.jsdl import read_jsdl

        return _with_condor_names(path, lambda: read_jsdl(path))
    if found := find_batsim(path, start) or _find_sacct(path, data, {}):
        return found
    # XML and new ClassAds have the names too.
    if re.search("q[ _-]?date", data, re.IGNORECASE) and not re.match(r"[\s{]*(<|\[\s*\w)", data):
        reader = find_reader(path, data, condor_jobs.COLUMNS)
        found = _with_condor_names(path, with_job_ids(reader)) if reader else None
        if found and (origin := made_from(data)):
            found.origin, found.made_from = "table", origin
        return found
    return find_swf(path, start)


def _find_sacct(path: Path, start: str, columns: Mapping[str, str]) -> TraceFile | None:
    if start.lstrip().startswith("{") and '"jobs"' in start and not columns:
        from lapis_sim.formats.sacct_json import find_sacct_json

        return find_sacct_json(path, start)
    if start.lstrip()[:1] in ("[", "{") or not (columns or re.search("job.?id", start, re.I)):
        return None
    from lapis_sim.formats.slurm import find_sacct

    return find_sacct(path, start, columns)


def _find_mapped(path: Path, data: str, columns: Mapping[str, str]) -> TraceFile | None:
    changes = renames(columns)
    plain = find_reader(path, data, [*condor_jobs.COLUMNS, *changes])
    first = next(plain(), None) if plain else None
    if not (first and changes.keys() & set(map(letters, first.names))):
        return None
    refuse_unknown(columns, first.names)
    found = _find_sacct(path, data, columns)
    if found is None:
        whole = with_sacct_names(columns, first.names)
        reader = find_reader(path, data, condor_jobs.COLUMNS, renames(whole))
        if reader is None:
            return None
        found = _with_condor_names(path, with_job_ids(reader))
        if made_from(data) or not (first.real_ads or all(map(is_htcondors, whole))):
            found.origin, found.made_from = "table", made_from(data)
    found.columns = columns
    return found


def _with_condor_names(path: Path, reader: Reader) -> TraceFile:
    return TraceFile(path, "htcondor", reader, lambda: history_jobs, condor_jobs.DATES)
