"""`workload.columns`: the names by which a table's own columns become ours."""

import re
from collections.abc import Collection, Mapping

from lapis_sim.support.errors import InputError, excerpt, suggest

#: A plain name, HTCondor's, sacct's, and others that mean the same
SYNONYMS = [
    line.split()
    for line in (
        "id name JobID job job_id JobNumber",
        "submit QDate Submit submission_time SubmitTime",
        "runtime RemoteWallClockTime Elapsed execution_time",
        "cores RequestCpus NCPUS cpus AllocCPUS requested_number_of_resources RequestedProcessors",
        "memory RequestMemory ReqMem requested_memory",
        "disk RequestDisk RequestDisk requested_disk",
        "gpus RequestGPUs RequestGPUs requested_gpus",
        "nodes Nodes NNodes",
        "limit RequestWalltime Timelimit requested_time",
        "owner Owner User",
        "group AcctGroup Account",
        "start JobCurrentStartDate Start starting_time",
        "end CompletionDate End finish_time",
        "wait WaitTime WaitTime waiting_time recorded_wait",
        "cpu_time RemoteUserCpu TotalCPU",
        "partition Partition Partition",
        "features Constraints Constraints constraint",
        "reservation Reservation Reservation",
        "after Dependency Dependency dependencies",
        "begin BeginTime BeginTime",
    )
]


def letters(name: str) -> str:
    """`Request Cpus` and `request_cpus` both mean RequestCpus."""
    return re.sub(r"[ _\0-]|\x1b\[[\d;]*m", "", name.lower())


def renames(columns: Mapping[str, str], for_sacct: bool = False) -> dict[str, str]:
    """For the letters of each of the file's columns, the name by which its reader knows it."""
    found: dict[str, str] = {}
    for ours, theirs in columns.items():
        same = (names for names in SYNONYMS if letters(ours) in map(letters, names))
        name = next((names[1 + for_sacct] for names in same), ours).lower()
        if letters(theirs) in found or name in found.values():
            raise InputError(f"workload.columns gives {ours} or {excerpt(theirs)} twice")
        found[letters(theirs)] = name
    return found


def with_sacct_names(columns: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """A table that has a JobID need not map the columns that are named as in sacct."""
    present = set(map(letters, names))
    if "jobid" not in present or "qdate" in present:
        return dict(columns)
    changes = renames(columns)
    taken = {*changes.values(), *present - changes.keys() - {"name"}}
    return {
        plain: sacct
        for plain, condor, sacct, *_ in SYNONYMS
        if letters(sacct) in present - changes.keys() and condor.lower() not in taken
    } | dict(columns)


def is_htcondors(name: str) -> bool:
    """Whether a name of ours is spelled as HTCondor has it, or has no other spelling."""
    same = [names for names in SYNONYMS if letters(name) in map(letters, names)]
    return not same or letters(name) == letters(same[0][1])


def renamed(names: Collection[str], changes: Mapping[str, str]) -> list[str]:
    """A column that has the new name of another makes way for it, and loses its own."""
    if not changes:
        return list(names)
    new = {changes[letters(name)] for name in names if letters(name) in changes}
    return [changes.get(letters(name), "" if name in new else name) for name in names]


def refuse_unknown(columns: Mapping[str, str], names: Collection[str]) -> None:
    present = set(map(letters, names))
    for ours, theirs in columns.items():
        if letters(theirs) not in present:
            hint = suggest(theirs, sorted(filter(None, names))[:60])
            raise InputError(f"workload.columns.{ours}: no column is {excerpt(theirs)}; {hint}")
