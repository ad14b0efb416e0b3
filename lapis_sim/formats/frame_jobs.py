"""Which reader takes the jobs of a frame, and by what names."""

import re
from collections.abc import Mapping
from pathlib import Path

from lapis_sim.formats import condor_jobs
from lapis_sim.formats.column_files import Columns, known_names
from lapis_sim.formats.columns import (
    SYNONYMS,
    is_htcondors,
    letters,
    refuse_unknown,
    renames,
)
from lapis_sim.formats.condor_flows import history_jobs
from lapis_sim.formats.job_records import JobRecords, TraceFile
from lapis_sim.formats.records import Batch
from lapis_sim.formats.slurm import sacct_file, sacct_table
from lapis_sim.support.errors import InputError, excerpt

#: So many rows show whether a frame has Slurm's states or steps
_SAMPLE = 200
#: Names that only frames have, and ours for them
_OWN = {"at": "submit", "inputs": "Inputfiles", "inputfiles": "Inputfiles"}
#: sacct has these with another meaning than the plain one, or beside it
_OF_SACCT = ("group", "alloccpus")
#: Job ads have more names than anybody lists, so only these are taken as plain ones among them
_BESIDE_ADS = ("runtime", "cores", "memory", "disk", "gpus", "limit", "inputs", "inputfiles")
_IN_SECONDS = {"elapsed": "runtime", "totalcpu": "cpu_time"}
_LISTED = {letters(name) for names in SYNONYMS for name in names}
_PER_NODE = re.compile(r"request(?!cpus$|walltime$)[a-z\d]+|nodes|pieces|inputfiles|m(ax|in)hosts")


def open_frame(path: Path, stated: Mapping[str, str]) -> TraceFile:
    """`stated` is `workload.columns`, which applies if the frame has any of its columns."""
    frame = Columns(path)
    if renames(stated).keys().isdisjoint(map(letters, frame.header)):
        stated = {}
    refuse_unknown(stated, frame.header)
    found = _with_sacct_names(frame, stated) or _with_other_names(frame, stated)
    found.columns = stated
    return found


def _implied(header: list[str], stated: Mapping[str, str], for_sacct: bool) -> dict[str, str]:
    """What `workload.columns` would have to say, for the columns whose names tell it."""
    changes = renames(stated)
    free = {letters(name): name for name in header if letters(name) not in changes}
    implied = {}
    for names in SYNONYMS:
        plain, own = names[0], letters(names[1 + for_sacct])
        choices = [own, *names, *(name for name in _OWN if _OWN[name] == plain)]
        choices.sort(key="name".__eq__)  # last, since it may be that of the program
        chosen = next((each for each in map(letters, choices) if each in free), None)
        if (
            chosen
            and names[1].lower() not in changes.values()
            and not (for_sacct and chosen == own)
        ):
            implied[plain] = free[chosen]
    for key, name in free.items():
        if name in implied.values() or key in _LISTED:
            continue
        if _OWN.get(key) == "Inputfiles" and "inputfiles" not in changes.values():
            implied["Inputfiles"] = name
        elif resource := re.fullmatch(r"request(?:ed)?_([a-z\d]+)", name.lower()):
            implied[f"Request{resource[1]}"] = name
    return implied


def _with_sacct_names(frame: Columns, stated: Mapping[str, str]) -> TraceFile | None:
    if not any(re.fullmatch("jobid(raw)?", letters(name)) for name in (*frame.header, *stated)):
        return None
    implied = _implied(frame.header, stated, for_sacct=True)
    columns = {ours: name for ours, name in implied.items() if letters(name) not in _OF_SACCT}
    for name in frame.header:
        ours = _IN_SECONDS.get(letters(name))
        if ours and ours not in stated and str not in map(type, frame[name]):
            columns[ours] = name  # as a mapped column, it may have plain numbers
    columns |= stated
    cells = [[name, *frame[name][:_SAMPLE]] for name in frame.header]
    rows = ([re.sub(r"[^\w.]+", "_", str(cell)) for cell in row] for row in zip(*cells))  # noqa: B905
    table = sacct_table(frame.path, "\n".join(map("|".join, rows)), columns)
    if table is None:
        return None
    path, names, changes = frame.path, table.names, table.renames
    return sacct_file(path, lambda: Columns(path).batches(names, changes))


def _with_other_names(frame: Columns, stated: Mapping[str, str]) -> TraceFile:
    path, implied = frame.path, _implied(frame.header, stated, for_sacct=False)
    are_ads = "qdate" in map(letters, frame.header)
    if are_ads:
        implied = {ours: name for ours, name in implied.items() if letters(name) in _BESIDE_ADS}
    changes = renames(implied | dict(stated))
    names = known_names(frame.header, condor_jobs.COLUMNS, changes)
    _refuse_untimed(frame, names)
    is_ads = are_ads and all(map(is_htcondors, (*implied, *stated)))
    # What an SWF log can say of a job is then all that is said of it.
    spans = not (are_ads or is_htcondors(implied.get("cores", "RequestCpus"))) and not any(
        _PER_NODE.fullmatch(name) and any(frame[written])
        for name, written in zip(names, frame.header, strict=True)
    )
    return TraceFile(
        path,
        "htcondor" if is_ads else "table",
        lambda: Columns(path).batches(names, changes),
        lambda: _spanning_jobs if spans else history_jobs,
        condor_jobs.DATES,
    )


def _refuse_untimed(frame: Columns, names: list[str]) -> None:
    timed = {"remotewallclocktime", "lastremotewallclocktime", "completiondate", "jobstatus"}
    if "qdate" not in names or timed.isdisjoint(names):
        lacking = "runtime" if "qdate" in names else "submit"
        cause = (
            f"there is no `{lacking}` among the columns {excerpt(', '.join(frame.header), 300)}; "
            f"rename one, or name it as workload.columns.{lacking}"
        )
        raise InputError.at(frame.path, None, cause)


def _spanning_jobs(batch: Batch, before: int) -> JobRecords:
    jobs = history_jobs(batch, before)
    jobs.numbers["pieces"] = jobs.numbers["cores"]
    jobs.assumed.pop("jobs_without_memory_request", None)
    return jobs
