"""Choosing the files of a folder that show its queue at one moment."""

import re
from collections.abc import Mapping
from math import isnan
from pathlib import Path

from lapis_sim.exports.findings import Findings
from lapis_sim.formats.condor_kinds import Kind, reader_of
from lapis_sim.formats.squeue import is_squeue
from lapis_sim.formats.squeue_jobs import Squeue, dated_above
from lapis_sim.formats.sshare import is_sshare
from lapis_sim.formats.text import blocks
from lapis_sim.model.trace import ONE_MOMENT
from lapis_sim.support.errors import InputError

#: The start of each file
Starts = Mapping[Path, str]
_STAMP = re.compile(r'^\s*"?(?:MyCurrentTime|LastUpdate)"? ?[=:] (\d{1,18}),?$', re.MULTILINE)
_AT_WORK = re.compile(r'^\s*"?JobStart"? ?[=:] \d', re.MULTILINE)
_QUEUE = "the queue at one moment"


def choose_of_htcondor(kinds: Mapping[Kind | None, Starts], found: Findings) -> None:
    """The last queue that has slots or priorities of its time, or else the last of all."""
    queues = {path: _queue(path, start) for path, start in kinds.get(Kind.QUEUE, {}).items()}
    if not queues:
        return
    slots = {path: _stamp(path) for path in kinds.get(Kind.SLOTS, ()) if _has_jobs(path)}
    priorities = {path: _stamp(path) for path in kinds.get(Kind.PRIORITIES, ())}

    def near(files: Mapping[Path, float], time: float) -> list[Path]:
        close = [path for path in files if abs(files[path] - time) <= ONE_MOMENT]
        return sorted(close, key=lambda path: abs(files[path] - time))

    times = {path: time for path, (time, _) in queues.items()}
    instant = max(times.values(), key=lambda time: (bool(near(slots | priorities, time)), time))
    schedds: set[str] = set()
    for path in near(times, instant):
        if schedds.isdisjoint(queues[path][1]):
            schedds |= queues[path][1]
            found.snapshot[path] = _QUEUE
    found.left |= {p: "the queue at another moment" for p in queues if p not in found.snapshot}
    found.snapshot |= dict.fromkeys(near(slots, instant)[:1], "the slots with their jobs")
    found.snapshot |= dict.fromkeys(near(priorities, instant)[:1], Kind.PRIORITIES.value)


def _queue(path: Path, start: str) -> tuple[float, set[str]]:
    """Its time and its schedds, as its first ads show them."""
    reader = reader_of(path, start)
    for batch in reader() if reader else ():
        stamps = (t for name in ("ServerTime", "QDate") for t in batch.numbers(name) if t > 0)
        schedds = {name.partition("#")[0] for name in batch.texts("GlobalJobId")}
        return max(stamps, default=0.0), schedds
    return 0.0, set()


def _stamp(path: Path) -> float:
    return max((int(t) for _, block in blocks(path) for t in _STAMP.findall(block)), default=0)


def _has_jobs(path: Path) -> bool:
    return any(_AT_WORK.search(block) for _, block in blocks(path))


def choose_of_slurm(starts: Starts, found: Findings) -> None:
    """The last queue, and the usage that is nearest to it."""
    shares = {path: dated_above(start, None) for path, start in starts.items() if is_sshare(start)}
    queues = {path: (0.0, False) for path, start in starts.items() if is_squeue(start)}
    has_choice = len(queues) > 1 or not all(map(isnan, shares.values()))
    for path in list(queues) if has_choice else ():  # else reading it would tell nothing
        try:
            squeue = Squeue(path, None)
            times = squeue.instant(), squeue.last_time(), 0.0
            queues[path] = next(time for time in times if not isnan(time)), squeue.has("ncpus")
        except InputError as error:
            found.left[path] = str(error).removeprefix(str(path)).lstrip(",: ")
            del queues[path]
    found.left |= dict.fromkeys(shares, "the usage at a moment whose queue is not here")
    found.left |= dict.fromkeys(queues, "the queue at another moment, or in another layout")
    if queues:
        last = max(queues, key=queues.__getitem__)
        found.snapshot[last] = _QUEUE
        gaps = {p: 0 if isnan(time) else abs(time - queues[last][0]) for p, time in shares.items()}
        if gaps and gaps[nearest := min(gaps, key=gaps.__getitem__)] <= ONE_MOMENT:
            found.snapshot[nearest] = "the users' usage"
