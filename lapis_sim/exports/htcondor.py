"""Choosing among HTCondor's exports, so that no job, slot or event counts twice."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lapis_sim.exports.findings import POOLS, Findings
from lapis_sim.exports.snapshots import choose_of_htcondor
from lapis_sim.formats.cells import whole_ids
from lapis_sim.formats.condor_kinds import DUMP_HEADER, Kind, kind_of, reader_of
from lapis_sim.formats.pool_files import read_pool
from lapis_sim.formats.text import blocks, read_text
from lapis_sim.model.assumptions import Assumptions

#: The start of each file
Starts = Mapping[Path, str]
_LOG_HEADER = re.compile(r"JobLog: ctime=(\d{1,18}) id=(\S+) sequence=(\d{1,9})")


def sort_files(starts: Starts, found: Findings) -> None:
    kinds: defaultdict[Kind | None, dict[Path, str]] = defaultdict(dict)
    for path, start in starts.items():
        kinds[kind_of(path, start)][path] = start
    for kind, files in kinds.items():
        if kind in _CHOICES:
            _CHOICES[kind](files, found)
        elif kind is not None:
            found.left |= dict.fromkeys(files, kind.value)
    choose_of_htcondor(kinds, found)


def _is_json(start: str) -> bool:
    """Of two forms, `-long` is the one that is read in little memory."""
    return start.lstrip()[0] in "[{"


class _History(NamedTuple):
    path: Path
    real_ads: bool
    #: For each job the hashes of its submit, of that and its id, and of those and its schedd,
    #: as far as the file has them
    jobs: list[tuple[int, ...]]


def _read_history(path: Path, start: str) -> _History:
    reader, real_ads, jobs = reader_of(path, start), False, []
    for batch in reader() if reader else ():
        real_ads |= batch.real_ads
        numbers = (whole_ids(batch.texts(name)) for name in ("QDate", "ClusterId", "ProcId"))
        names = batch.texts("name"), batch.texts("GlobalJobId")
        for submit, cluster, proc, name, source in zip(*numbers, *names, strict=True):
            facts = [submit, name or (cluster and f"{cluster}.{proc}"), source.partition("#")[0]]
            known = max((*facts, "").index(""), 1)
            jobs.append(tuple(hash(tuple(facts[: n + 1])) for n in range(known)))
    return _History(path, real_ads, jobs)


def _choose_histories(files: Starts, found: Findings) -> None:
    """Whole ads before tables, and each file that adds a job. A run skips single repeats."""
    chosen = list(files)
    if len(files) > 1:  # else reading the file an extra time would tell nothing
        histories = [_read_history(path, start) for path, start in files.items()]
        histories.sort(key=lambda h: (not h.real_ads, -len(h.jobs), _is_json(files[h.path])))
        homes: dict[int, Path] = {}
        for path, _, jobs in histories:
            others = {homes.get(job[-1]) for job in jobs}
            if None in others:
                homes |= {key: path for job in jobs for key in job if key not in homes}
            else:
                names = ", ".join(sorted(other.name for other in others if other))
                found.left[path] = f"all its jobs are in {names}"
                chosen.remove(path)
    for path in chosen:
        found.take(path, "workload.files", Kind.HISTORY.value)


class _Snapshot(NamedTuple):
    path: Path
    real_ads: bool
    #: Empty for a table of kinds of machines
    slots: set[str]
    carved: float


def _read_snapshot(path: Path) -> _Snapshot:
    rows = read_pool(path, passed_over := Assumptions())
    names = {row.name.lower() for row in rows if row.name and (row.real_ad or "@" in row.name)}
    return _Snapshot(path, rows[0].real_ad, names, passed_over["dynamic_slots_passed_over"])


def _choose_slots(files: Starts, found: Findings) -> None:
    """Files that share a slot show one pool at two moments; their sum may never have been up."""
    if len(files) == 1:
        return found.take(next(iter(files)), POOLS, Kind.SLOTS.value)
    snapshots = sorted(
        map(_read_snapshot, files),
        key=lambda s: (not s.real_ads, -len(s.slots), s.carved, _is_json(files[s.path])),
    )
    taken: list[_Snapshot] = []
    for each in snapshots:
        same = next((other for other in taken if other.slots & each.slots), None)
        if not each.slots:
            found.left[each.path] = "machines that another file may have too; choose with --pool"
        elif same:
            more = len(each.slots.difference(*(other.slots for other in taken)))
            found.left[each.path] = f"another listing of the slots in {same.path.name}" + (
                f"; to add the {more:,} that only it has, give both with --pool" if more else ""
            )
        else:
            taken.append(each)
            found.take(each.path, POOLS, Kind.SLOTS.value)


def _choose_configs(files: Starts, found: Findings) -> None:
    texts: dict[str, Path] = {}
    sources: dict[tuple[str, ...], Path] = {}
    for path in files:
        header = DUMP_HEADER.search(files[path])
        if (same := texts.setdefault(read_text(path), path)) != path:
            found.left[path] = f"a copy of {same.name}"
        elif header and (other := sources.setdefault(header.groups(), path)) != path:
            cause = f"{other.name} and {path.name} are different dumps from {header[1]}"
            found.undecided["scheduler.config"] = found.left[path] = cause
        else:
            daemon = re.match(r"(\w+) on ", header[1]) if header else None
            what = f"the {daemon[1]}'s configuration" if daemon else Kind.CONFIG.value
            found.take(path, "scheduler.config", what)
    if "scheduler.config" in found.undecided:
        del found.keys["scheduler.config"]


def _choose_priorities(files: Starts, found: Findings) -> None:
    def written(path: Path) -> int:
        times = re.findall(r"^Last(?:Update|UsageTime\d*) = (\d{1,18})$", read_text(path), re.M)
        return max(map(int, times), default=0)

    latest = max(files, key=written) if len(files) > 1 else next(iter(files))
    found.take(latest, "scheduler.userprio", Kind.PRIORITIES.value, alone=True)
    reason = f"priorities that are no later than those in {latest.name}"
    found.left |= {path: reason for path in files if path != latest}


def _choose_events(files: Starts, found: Findings) -> None:
    """A log only grows, so of two copies that begin alike the longer has all events."""

    def length(path: Path) -> int:
        return sum(len(block) for _, block in blocks(path))

    def begun(path: Path) -> tuple[int, int, str]:
        """The rest of a header changes when the log is rotated. Users' logs have none."""
        header = _LOG_HEADER.search(files[path], 0, 2000)
        return (int(header[1]), int(header[3]), header[2]) if header else (0, 0, files[path])

    copies = (list(paths) for _, paths in groupby(sorted(files, key=begun), begun))
    for paths in copies:
        longest = max(paths, key=length) if len(paths) > 1 else paths[0]
        found.take(longest, "workload.event_log", Kind.EVENTS.value)
        found.left |= {p: f"its events are in {longest.name}" for p in paths if p != longest}


_CHOICES: dict[Kind | None, Callable[[Starts, Findings], None]] = {
    Kind.HISTORY: _choose_histories,
    Kind.SLOTS: _choose_slots,
    Kind.CONFIG: _choose_configs,
    Kind.PRIORITIES: _choose_priorities,
    Kind.EVENTS: _choose_events,
}
