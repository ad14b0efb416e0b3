"""The jobs of Slurm's `sacct --parsable2`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from math import nan
from pathlib import Path

from lapis_sim.formats.cells import to_amount, whole_ids
from lapis_sim.formats.columns import letters, renames
from lapis_sim.formats.detect import Reader
from lapis_sim.formats.job_records import JobRecords, TraceFile, first_positive
from lapis_sim.formats.records import Batch
from lapis_sim.formats.sacct_cells import (
    counts,
    durations,
    generic_resources,
    in_tres,
    requested_memory,
)
from lapis_sim.formats.sacct_steps import Steps
from lapis_sim.formats.sacct_submissions import Submissions
from lapis_sim.formats.sacct_table import SacctTable
from lapis_sim.formats.sacct_times import read_times
from lapis_sim.model.resources import KIB
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo

_COLUMNS = frozenset(
    "jobid jobidraw user submit eligible start end elapsed elapsedraw state nnodes allocnodes "
    "ncpus alloccpus reqcpus reqmem reqgres allocgres reqtres alloctres timelimit timelimitraw "
    "totalcpu partition account".split()
)
#: These tell no table from another, but may be spelled as `Submit Line`
_OF_SEVERAL_WORDS = frozenset("jobname nodelist reqnodes submitline".split())
#: Other tables have those too
_COMMON = frozenset("jobid user submit start end state partition account".split())
_SLURMS_WORDS = re.compile(
    r"\d\.(batch|extern)\b|\b(COMPLETED|CANCELLED|TIMEOUT|RUNNING|PENDING)\b"
)
#: The states of an attempt that another may follow
CUT_SHORT = frozenset("REQUEUED RQ PREEMPTED PR NODE_FAIL NF RESIZING RS".split())
PREEMPTED = ("PREEMPTED", "PR")
_LABELS = {
    "partition": "Partition",
    "group": "Account",
    "features": "Constraints",
    "reservation": "Reservation",
    "qos": "QOS",
}
_DEPENDENCY = re.compile(r"""\s(?:--depend\w*[= ]|-d ?(?=after|singleton))\s*["']?([\w:,?+*]+)""")
#: With one of these, more than its dependency kept a job from being eligible
_OTHER_GATES = re.compile(r"\s(--begin|-b |--hold|-H\b|(--array|-a)[= ]*[\d,:-]+%)")
_FAILED = frozenset("FAILED TIMEOUT CANCELLED OUT_OF_MEMORY NODE_FAIL BOOT_FAIL DEADLINE".split())
#: Columns, and options of a SubmitLine, that would change the schedule
_UNUSED = {
    "jobs_with_priority_not_applied": ("Priority", ""),
    "jobs_with_suspended_time_left_out": ("Suspended", ""),
}
#: A `Submission` has these
_UNUSED_REQUESTS = {
    "jobs_with_licences_not_counted": ("AllocTRES", r"(^|,)(license|bb)/"),
    "jobs_with_array_throttle_not_applied": ("SubmitLine", r" (--array|-a)[= ]*[\d,:-]+%"),
    "jobs_with_named_nodes_not_applied": ("SubmitLine", r" (--nodelist|--exclude|-w|-x)[= ]"),
    "jobs_with_exclusive_use_not_applied": ("SubmitLine", r" --exclusive=(user|mcs)"),
}


def find_sacct(path: Path, start: str, columns: Mapping[str, str]) -> TraceFile | None:
    table = sacct_table(path, start, columns)
    return None if table is None else sacct_file(path, table.batches)


def sacct_table(path: Path, start: str, columns: Mapping[str, str]) -> SacctTable | None:
    table = SacctTable.find(
        path, start, _COLUMNS | _OF_SEVERAL_WORDS, renames(columns, for_sacct=True)
    )
    if table is None or not {"jobid", "jobidraw"} & set(table.names) or "qdate" in table.names:
        return None
    own = _COLUMNS.intersection(map(letters, table.header))
    if len(own) < 3 or (own <= _COMMON and not columns and not {"submit", "start", "end"} <= own):
        return None
    if columns and own <= _COMMON | {"elapsed"} and not _SLURMS_WORDS.search(start):
        return None
    table.note_quotes(start)
    if re.search(r"^-{4,} -{4,}", start, re.MULTILINE):
        raise InputError.at(path, table.skip, "sacct cuts these columns short; add --parsable2")
    for what, ours, names in (
        ("submit time", "submit", {"submit", "eligible"}),
        ("run time", "runtime", {"elapsed", "elapsedraw", "end"}),
        ("number of cores", "cores", {"ncpus", "alloccpus", "reqcpus", "alloctres"}),
    ):
        if names.isdisjoint(table.names):
            cause = (
                f"the jobs have no {what}; name its column, as in --set workload.columns.{ours}="
                f"NAME, or if sacct wrote this, add one of {', '.join(sorted(names))} to --format"
            )
            raise InputError.at(path, table.skip, cause)
    return table


def sacct_file(path: Path, read: Reader) -> TraceFile:
    """For records with the names of sacct's columns."""
    dated = ("Submit", "Eligible", "Start", "End", "BeginTime")
    submitted = partial(_SacctJobs, as_submitted=True)
    return TraceFile(path, "slurm", read, _SacctJobs, dated, as_submitted=submitted)


class _SacctJobs:
    """Takes the batches of one file in turn."""

    def __init__(self, as_submitted: bool = False) -> None:
        self._steps = Steps()
        self._submissions = Submissions() if as_submitted else None

    def __call__(self, batch: Batch, before: int) -> JobRecords:
        jobs, submissions = self._steps.identified(batch), self._submissions
        jobs.spellings["state"] = [text.partition(" by ")[0] for text in batch.texts("State")]
        states = [state.upper() for state in jobs.spellings["state"]]
        submits = read_times(batch, jobs, states, self._steps, submissions is not None)
        cores = _counted(batch, "cpu", "NCPUS", ("AllocCPUS", "NCPUS", "ReqCPUS"))
        nodes = _counted(batch, "node", "NNodes", ("AllocNodes", "NNodes"))
        if jobs.may_not_have_run:
            cores = first_positive(cores, in_tres(batch, "ReqTRES", "cpu"))
            asked = counts(batch, "ReqNodes"), in_tres(batch, "ReqTRES", "node")
            nodes = first_positive(nodes, *asked)
        cores = jobs.request(jobs.positive(cores, "number of cores", bounds.CORES), "cores")
        jobs.numbers["cpu_time"] = durations(batch, "TotalCPU")
        _read_memory(batch, jobs, cores, nodes)
        amounts = {"cores": list(cores), **_named(batch, jobs, nodes)}
        jobs.labels |= {ours: batch.texts(name) for ours, name in _LABELS.items() if name in batch}
        if submissions is None:
            jobs.split_over_nodes(amounts, nodes)
            _note_unused(batch, jobs, states, _UNUSED | _UNUSED_REQUESTS)
            _read_typed_dependencies(batch, jobs, submits, states)
        else:
            jobs.split_over_nodes(amounts, submissions.add(batch, jobs, cores, nodes, submits))
            _note_unused(batch, jobs, states, _UNUSED)
            _read_dependencies(batch, jobs, jobs.labels["after"])
            jobs.labels["state"] = states
            jobs.numbers["failed"] = [float(s in _FAILED or s in CUT_SHORT) for s in states]
        _read_mapped(batch, jobs)
        return jobs


def _counted(batch: Batch, tres: str, mapped: str, names: Sequence[str]) -> Sequence[float]:
    """What the job held, unless `workload.columns` names the column to take."""
    if batch.is_renamed(mapped.lower()):
        return counts(batch, mapped)
    held = in_tres(batch, "AllocTRES", tres)
    return first_positive(held, *(counts(batch, name) for name in names if name in batch))


def _read_mapped(batch: Batch, jobs: JobRecords) -> None:
    """What `workload.columns` can give, and sacct has no column for."""
    numbers = jobs.numbers
    if batch.is_renamed("requestdisk"):
        disk = batch.parsed("RequestDisk", partial(to_amount, plain=KIB))
        numbers["disk"] = jobs.request(disk, "disk")
    if batch.is_renamed("waittime"):
        numbers["recorded_wait"] = [w if w >= 0 else nan for w in batch.durations("WaitTime")]
    if batch.is_renamed("begintime"):
        jobs.begin_at(batch.times("BeginTime"))


def _read_dependencies(batch: Batch, jobs: JobRecords, typed: Sequence[str]) -> list[str]:
    """`typed` has those of the submit lines."""
    after = [
        stated if stated != "(null)" and stated else text
        for stated, text in zip(batch.texts("Dependency"), typed, strict=True)
    ]
    jobs.labels |= {"after": after, "raw_id": whole_ids(batch.texts("JobIDRaw"))}
    jobs.assumed["jobs_with_dependencies_not_followed"] = [i for i, t in enumerate(after) if t]
    return after


def _read_typed_dependencies(
    batch: Batch, jobs: JobRecords, submits: Sequence[float], states: list[str]
) -> None:
    """For jobs that otherwise arrive when they became eligible."""
    if "SubmitLine" not in batch and "Dependency" not in batch:
        return
    lines = batch.texts("SubmitLine")
    typed = [found[1] if found else "" for found in map(_DEPENDENCY.search, lines)]
    after = _read_dependencies(batch, jobs, typed)
    jobs.numbers["failed"] = [float(state in _FAILED) for state in states]
    if any(after):
        times = zip(jobs.numbers["submit"], submits, strict=True)
        held = jobs.numbers["held_as_recorded"] = [eligible - submit for eligible, submit in times]
        jobs.numbers["begin"] = [
            delay if text and _OTHER_GATES.search(line) else nan
            for delay, text, line in zip(held, after, lines, strict=True)
        ]
        if holds := jobs.numbers.get("recorded_hold"):  # its dependency explains that
            gated = zip(holds, after, lines, strict=True)
            jobs.numbers["recorded_hold"] = [
                nan if text and not _OTHER_GATES.search(line) else hold
                for hold, text, line in gated
            ]
            jobs.numbers["held_as_recorded"] = first_positive(holds, held)


def _note_unused(
    batch: Batch, jobs: JobRecords, states: list[str], unused: Mapping[str, tuple[str, str]]
) -> None:
    for assumption, (name, pattern) in unused.items():
        if not pattern:
            jobs.assumed[assumption] = batch.marked(name)
        elif name in batch and (texts := batch.texts(name)):
            found = set(filter(re.compile(pattern).search, set(texts)))
            jobs.assumed[assumption] = [i for i, text in enumerate(texts) if text in found]
    jobs.assumed["jobs_with_priority_not_applied"] += batch.marked("QOS")
    jobs.assumed["lost_attempts_run_as_jobs"] = [i for i, s in enumerate(states) if s in CUT_SHORT]
    jobs.assumed["heterogeneous_parts_run_apart"] = [i for i, n in enumerate(jobs.ids) if "+" in n]


def _named(batch: Batch, jobs: JobRecords, nodes: Sequence[float]) -> dict[str, list[float]]:
    """The job's total of each generic resource, by the name of its column in the trace."""
    amounts: dict[str, list[float]] = {}
    unknown: Sequence[int] = range(len(batch))
    for column in ("AllocTRES", "AllocGRES", "ReqTRES", "ReqGRES"):
        texts, lacking = batch.texts(column) if column in batch else (), []
        parsed: Memo[str, list[tuple[str, float, bool]]] = Memo(
            partial(generic_resources, "TRES" in column)
        )
        for index in unknown if texts else ():
            for name, amount, per_node in parsed[texts[index]]:
                totals = amounts.get(name) or amounts.setdefault(name, [0.0] * len(batch))
                totals[index] += amount * (nodes[index] if per_node and nodes[index] > 0 else 1)
            if not parsed[texts[index]]:
                lacking.append(index)
        unknown = lacking if texts else unknown
    for name in batch.renames.values():
        if name.startswith("request") and name != "requestdisk":
            amounts[name.removeprefix("request")] = list(batch.numbers(name))
    return {f"request:{name}": list(jobs.request(each, name)) for name, each in amounts.items()}


def _read_memory(
    batch: Batch, jobs: JobRecords, cores: Sequence[float], nodes: Sequence[float]
) -> None:
    """What the job held, else what it asked for: with `c` for each core, with `n` for each node."""
    asked = [
        amount * (cpus if unit == "c" else count if unit == "n" and count > 0 else 1)
        for amount, unit, cpus, count in zip(*requested_memory(batch), cores, nodes, strict=True)
    ]
    held, requested = (in_tres(batch, name, "mem") for name in ("AllocTRES", "ReqTRES"))
    totals = asked if batch.is_renamed("reqmem") else first_positive(held, asked, requested)
    jobs.assumed["jobs_without_memory_request"] = [i for i, t in enumerate(totals) if not t > 0]
    jobs.numbers["memory"] = jobs.request([total / KIB for total in totals], "ReqMem", KIB)
