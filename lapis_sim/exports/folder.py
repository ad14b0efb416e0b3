"""Going through a folder, and handing its files to the system that knows them."""

from collections.abc import Mapping
from pathlib import Path

from lapis_sim.exports import htcondor, slurm
from lapis_sim.exports.findings import Findings
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.lookalikes import refuse_lookalike
from lapis_sim.formats.trace_files import open_trace
from lapis_sim.results.folder import files_of_result
from lapis_sim.support.errors import InputError

#: Each gets the start of every file, and takes or leaves those that it knows. The first that
#: finds jobs has the folder.
_SYSTEMS = (htcondor.sort_files, slurm.sort_files)


def read_folder(folder: Path) -> Findings:
    """Files are told by their content. Folders within and hidden files are not read."""
    starts, left = {}, {}
    for path in _entries(folder):
        if path.is_dir():
            left[path] = "a folder; those within are not read"
        elif not path.is_file():
            left[path] = "not a regular file"
        elif (start := start_of(path)).strip():  # a damaged file is refused: it may hold jobs
            starts[path] = start
        else:
            left[path] = "empty"
    found = _sorted(folder, starts)
    for path in starts.keys() - found.taken.keys() - found.left.keys() - found.snapshot.keys():
        left[path] = _what_else(path, starts[path])
    found.left |= left
    return found


def _entries(folder: Path) -> list[Path]:
    if own := files_of_result(folder):
        if "scenario.toml" in own:
            advice = f"to repeat the run, give {folder / 'scenario.toml'}"
            raise InputError(f"{folder} holds a run's results, not exports; {advice}")
        raise InputError(f"{folder} holds a sweep's results, not exports; give the study's file")
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError.at(folder, None, f"cannot be read: {error.strerror}") from None
    if not entries:
        raise InputError(f"{folder} is empty; examples/export_htcondor.sh exports a pool")
    return entries


def _sorted(folder: Path, starts: Mapping[Path, str]) -> Findings:
    tried = []
    for sort_files in _SYSTEMS:
        sort_files(starts, found := Findings(folder))
        if "workload.files" in found.keys:
            return found
        tried.append(found)
    return max(tried, key=lambda found: len(found.taken) + len(found.snapshot))


def _what_else(path: Path, start: str) -> str:
    try:
        if open_trace(path).origin != "htcondor":
            return "a trace of another kind than this folder's; give it with --jobs"
    except InputError:
        pass
    try:
        refuse_lookalike(path, start)
        refuse_lookalike(path, start, headless=True)
    except InputError as error:
        return str(error).removeprefix(f"{path}: this ")
    return "not an export that a run reads"
