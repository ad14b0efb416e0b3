"""Telling the files of a snapshot apart by their content."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from lapis_sim.formats.condor_kinds import Kind, kind_of
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.lookalikes import refuse_lookalike
from lapis_sim.formats.squeue import is_squeue
from lapis_sim.formats.sshare import is_sshare
from lapis_sim.support.errors import InputError

_EXPECTED = "condor_q -long, condor_status -long, condor_userprio -long, squeue or sshare"


@dataclass
class SnapshotFiles:
    #: "htcondor" or "slurm"
    origin: str = "htcondor"
    queues: list[Path] = field(default_factory=list)
    slots: list[Path] = field(default_factory=list)
    #: Of condor_userprio or sshare
    usage: Path | None = None


def sort_snapshot(paths: Iterable[str]) -> SnapshotFiles:
    found, origins = SnapshotFiles(), set()
    for path in map(Path, dict.fromkeys(paths)):
        if path.is_dir() or (path.name.lower() == "true" and not path.exists()):
            raise InputError(
                "workload.snapshot takes files; it may be `true` only where the scenario itself "
                "is a folder of exports"
            )
        start = start_of(path)
        if start.strip() in ("", "[]", "[\n]"):  # condor_q, of an empty queue
            continue
        of_slurm = Kind.QUEUE if is_squeue(start) else Kind.PRIORITIES if is_sshare(start) else None
        kind = of_slurm or kind_of(path, start)
        origins.add("slurm" if of_slurm else "htcondor")
        if kind is Kind.PRIORITIES and found.usage:
            cause = f"{found.usage.name} and {path.name} both give the users' usage"
            raise InputError(f"workload.snapshot: {cause}; give one")
        if kind is Kind.PRIORITIES:
            found.usage = path
        elif kind in (Kind.QUEUE, Kind.SLOTS):
            (found.queues if kind is Kind.QUEUE else found.slots).append(path)
        elif kind is Kind.HISTORY and "ServerTime" in start:  # all its jobs had ended
            found.queues.append(path)
        else:
            _refuse(path, start, kind)
    if len(origins) > 1:
        raise InputError("workload.snapshot has files of both HTCondor and Slurm")
    found.origin = min(origins, default=found.origin)
    if found.origin == "slurm" and len(found.queues) > 1:
        names = " and ".join(path.name for path in found.queues[:2])
        raise InputError(f"workload.snapshot: {names} both list the queue; give one")
    return found


def _refuse(path: Path, start: str, kind: Kind | None) -> None:
    try:
        refuse_lookalike(path, start)
        what = f"this looks like {kind.value}" if kind else "not a part of a snapshot"
    except InputError as error:
        what = str(error).removeprefix(f"{path}: ").partition(";")[0]
    raise InputError.at(path, None, f"{what}; workload.snapshot takes the output of {_EXPECTED}")
