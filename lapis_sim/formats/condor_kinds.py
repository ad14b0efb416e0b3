"""Telling HTCondor's exports apart by their content."""

import re
from enum import Enum
from pathlib import Path

from lapis_sim.formats import condor_jobs
from lapis_sim.formats.detect import Reader, find_reader
from lapis_sim.formats.records import Batch


class Kind(Enum):
    HISTORY = "the history"
    SLOTS = "the slots"
    CONFIG = "the configuration"
    PRIORITIES = "the users' priorities"
    EVENTS = "the event log"
    QUEUE = "a snapshot of the queue, whose jobs had not ended"
    DAEMON_LOG = "a daemon's log, which a run does not need"


#: The header of a dump, with the daemon or machine that it comes from, and its host's address
DUMP_HEADER = re.compile(r"\A\s*# Configuration from (.*?)(?: <(.*?):\d+[?>].*)?$", re.MULTILINE)
_PATTERNS = {
    Kind.EVENTS: re.compile(
        r'\A\s*(\d{3} \(-?\d+\.-?\d+\.-?\d+\) \d|[{<](?s:.)*?"EventTypeNumber")'
    ),
    Kind.DAEMON_LOG: re.compile(r"\A\s*\d\d/\d\d/\d\d \d\d:\d\d:\d\d[.\d]* "),
    Kind.CONFIG: DUMP_HEADER,
    # In the sorted listing of many users, the factors come long after these.
    Kind.PRIORITIES: re.compile(
        r"^(AccountingGroup1|AccumulatedUsage1?|PriorityFactor1?) = ", re.MULTILINE
    ),
}
#: For a config file, or a part of a dump. Ads and TOML do not spell their names like this.
_KNOB = re.compile(
    r"^[ \t]*(\w+\.)?((NEGOTIATOR|GROUP|PREEMPTION|CLAIM|DEFRAG|CONCURRENCY|PRIORITY)_[\w.]+"
    r"|\w+_(LIMIT|PRIO_FACTOR)|MAXJOBRETIREMENTTIME|MAX_JOBS_RUNNING|SLOT_WEIGHT)"
    r"[ \t]*@?=",
    re.MULTILINE,
)
_STATEMENT = re.compile(r"\s*([\w.]+\s*@?=|(use|include|if|elif|else|endif)\b)", re.IGNORECASE)
_NAMES = r"\b(q[ _-]?date|(totalslot)?cpus|cpus_per_node|slottype)\b"
#: Ads, JSON, or a table by its header. Prose and code would only make the readers complain.
_RECORDS = re.compile(
    r"\A(\s*+(#|--|\*\*\*).*\n)*+\s*+"
    rf'((?=[\w.]+ *=)(?s:.)*?^ *{_NAMES} *=|[\[{{](?s:.)*?"{_NAMES}"\s*:|(?![<\[{{]).*{_NAMES})',
    re.MULTILINE | re.IGNORECASE,
)
_SLOT_COLUMNS = ("totalslotcpus", "cpus_per_node", "slottype")
_COLUMNS = frozenset({*condor_jobs.COLUMNS, *_SLOT_COLUMNS, "cpus", "memory"})
_NOT_ENDED = frozenset("12567")


def reader_of(path: Path, start: str) -> Reader | None:
    return find_reader(path, start, _COLUMNS)


def kind_of(path: Path, start: str) -> Kind | None:
    for kind, pattern in _PATTERNS.items():
        if pattern.search(start):
            return kind
    reader = reader_of(path, start) if _RECORDS.search(start) else None
    first = next(reader(), None) if reader else None
    if first is not None and (of_records := _kind_of_records(first)):
        return of_records
    return Kind.CONFIG if _is_config_file(start) else None


def _is_config_file(start: str) -> bool:
    """Notes and scripts may mention a knob too."""
    if start.startswith("#!") or not _KNOB.search(start):
        return False
    lines = re.findall(r"^[ \t]*[^#\s].*", re.sub(r"\\[ \t]*\n", "", start), re.MULTILINE)
    return sum(bool(_STATEMENT.match(line)) for line in lines) > len(lines) / 2


def _kind_of_records(batch: Batch) -> Kind | None:
    if "QDate" in batch:
        # A queue may keep ended jobs for long, but only condor_q stamps all its ads.
        active = sum(state in _NOT_ENDED for state in batch.texts("JobStatus"))
        is_queue = active > len(batch) / 2 or (active and all(batch.texts("ServerTime")))
        return Kind.QUEUE if is_queue else Kind.HISTORY
    if any(name in batch for name in _SLOT_COLUMNS) or ("Name" in batch and "Cpus" in batch):
        return Kind.SLOTS
    return None
