"""The jobs of Slurm's `sacct --parsable2`."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import isnan, nan
from pathlib import Path

from lapis_sim.formats.cells import to_amount, whole_ids
from lapis_sim.formats.columns import letters, renames
from lapis_sim.formats.job_records import JobRecords, TraceFile, first_positive
from lapis_sim.formats.job_times import Times, across_clock_changes, run_times, skip_unset
from lapis_sim.formats.records import Batch
from lapis_sim.formats.sacct_steps import Steps
from lapis_sim.formats.sacct_table import SacctTable
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo

_COLUMNS = frozenset(
    "jobid jobidraw user submit eligible start end elapsed elapsedraw state nnodes allocnodes "
    "ncpus alloccpus reqcpus reqmem reqgres allocgres reqtres alloctres timelimit timelimitraw "
    "totalcpu partition account".split()
)
#: Other tables have those too
_COMMON = frozenset("jobid user submit start end state partition account".split())
_SLURMS_WORDS = re.compile(
    r"\d\.(batch|extern)\b|\b(COMPLETED|CANCELLED|TIMEOUT|RUNNING|PENDING)\b"
)
_NOT_ENDED = frozenset("PENDING RUNNING SUSPENDED PD R S".split())
_CUT_SHORT = frozenset("REQUEUED RQ PREEMPTED PR NODE_FAIL NF RESIZING RS".split())
_NO_LIMIT = ("unlimited", "partition_limit", "invalid")
#: Slurm marks a request for each core by the top bit of 32 or 64, which some releases print
_PER_CORE_BIT = 2**31 * MIB
_GRES = re.compile(
    r"(per_node:|per_\w+:)?(?:gres[:/])?(\w+)(?::(?!\d+[kmgt]?$)([^:=]+))?(?:[:=]([\d.]+[kmgt]?))?"
)
_NUMBER = re.compile(r"-?[\d.,' ]+")
_LABELS = {
    "partition": "Partition",
    "group": "Account",
    "features": "Constraints",
    "reservation": "Reservation",
}
_DEPENDENCY = re.compile(r"""\s(?:--depend\w*[= ]|-d ?(?=after|singleton))\s*["']?([\w:,?+*]+)""")
#: With one of these, more than its dependency kept a job from being eligible
_OTHER_GATES = re.compile(r"\s(--begin|-b |--hold|-H\b|(--array|-a)[= ]*[\d,:-]+%)")
_FAILED = frozenset("FAILED TIMEOUT CANCELLED OUT_OF_MEMORY NODE_FAIL BOOT_FAIL DEADLINE".split())
#: Columns, and options of a SubmitLine, that would change the schedule
_UNUSED = {
    "jobs_with_priority_not_applied": ("Priority", ""),
    "jobs_with_suspended_time_left_out": ("Suspended", ""),
    "jobs_with_licences_not_counted": ("AllocTRES", r"(^|,)(license|bb)/"),
    "jobs_with_array_throttle_not_applied": ("SubmitLine", r" (--array|-a)[= ]*[\d,:-]+%"),
    "jobs_with_named_nodes_not_applied": ("SubmitLine", r" (--nodelist|--exclude|-w|-x)[= ]"),
    "jobs_with_exclusive_use_not_applied": ("SubmitLine", r" --exclusive=(user|mcs)"),
}


def find_sacct(path: Path, start: str, columns: Mapping[str, str]) -> TraceFile | None:
    table = SacctTable.find(path, start, _COLUMNS, renames(columns, for_sacct=True))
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
    dated = ("Submit", "Eligible", "Start", "End", "BeginTime")
    return TraceFile(path, "slurm", table.batches, _SacctJobs, dated)


class _SacctJobs:
    """Takes the batches of one file in turn."""

    def __init__(self) -> None:
        self._steps = Steps()

    def __call__(self, batch: Batch, before: int) -> JobRecords:
        jobs = self._steps.identified(batch)
        jobs.spellings["state"] = [text.partition(" by ")[0] for text in batch.texts("State")]
        states = [state.upper() for state in jobs.spellings["state"]]
        submits = self._read_times(batch, jobs, states)
        cores = _counted(batch, "cpu", "NCPUS", ("AllocCPUS", "NCPUS", "ReqCPUS"))
        nodes = _counted(batch, "node", "NNodes", ("AllocNodes", "NNodes"))
        cores = jobs.request(jobs.positive(cores, "number of cores", bounds.CORES), "cores")
        limits = _durations(batch, "Timelimit")
        if "TimelimitRaw" in batch and not batch.is_renamed("timelimit"):
            limits = first_positive([60 * n for n in _counts(batch, "TimelimitRaw")], limits)
        jobs.numbers["limit"] = limits
        jobs.numbers["cpu_time"] = _durations(batch, "TotalCPU")
        _read_memory(batch, jobs, cores, nodes)
        jobs.split_over_nodes({"cores": list(cores), **_named(batch, jobs, nodes)}, nodes)
        _note_unused(batch, jobs, states)
        jobs.labels = {ours: batch.texts(name) for ours, name in _LABELS.items() if name in batch}
        _read_dependencies(batch, jobs, submits, states)
        _read_mapped(batch, jobs)
        return jobs

    def _read_times(self, batch: Batch, jobs: JobRecords, states: list[str]) -> Sequence[float]:
        """Returns the submits."""
        times = Times(*map(batch.times, ("Submit", "Eligible", "Start", "End")))
        first = ("Submit", times.submits) if "Submit" in batch else ("Eligible", times.eligible)
        batch.refuse_day_counts(*first)
        elapsed = took = run_times(batch, partial(_elapsed, batch), times)
        if "Suspended" in batch:
            paused = _durations(batch, "Suspended")
            took = [a + b if b > 0 else a for a, b in zip(elapsed, paused, strict=True)]
        submits, eligible, starts, ends = across_clock_changes(batch, jobs, times, took)
        open_ended = [i for i, end in enumerate(ends) if isnan(end)] if "End" in batch else []
        open_ended += [index for index, state in enumerate(states) if state in _NOT_ENDED]
        jobs.skip(open_ended, "it had not ended when sacct ran")
        arrivals = [
            submit if isnan(time) or time < submit or time > start > submit else time
            for submit, time, start in zip(submits, eligible, starts, strict=True)
        ]
        jobs.submits = submits if "Eligible" in batch else None
        skip_unset(jobs, arrivals, starts)
        runtime = [
            took if took >= 0 else end - start
            for took, start, end in zip(elapsed, starts, ends, strict=True)
        ]
        self._steps.skip_by_time(jobs, starts if "Start" in batch else arrivals, runtime)
        jobs.numbers["runtime"] = jobs.positive(runtime, "run time", bounds.TIME)
        jobs.numbers["submit"] = jobs.positive(arrivals, "submit time", bounds.TIME)
        jobs.numbers["recorded_wait"] = [
            start - time if start >= time else nan
            for start, time in zip(starts, arrivals, strict=True)
        ]
        return submits


def _elapsed(batch: Batch) -> Sequence[float]:
    written = _durations(batch, "Elapsed")
    if "ElapsedRaw" not in batch or batch.is_renamed("elapsed"):
        return written
    return first_positive(batch.numbers("ElapsedRaw"), written)


def _counted(batch: Batch, tres: str, mapped: str, names: Sequence[str]) -> Sequence[float]:
    """What the job held, unless `workload.columns` names the column to take."""
    if batch.is_renamed(mapped.lower()):
        return _counts(batch, mapped)
    held = batch.parsed("AllocTRES", partial(_tres, tres, _count))
    return first_positive(held, *(_counts(batch, name) for name in names if name in batch))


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


def _read_dependencies(
    batch: Batch, jobs: JobRecords, submits: Sequence[float], states: list[str]
) -> None:
    if "SubmitLine" not in batch and "Dependency" not in batch:
        return
    lines = batch.texts("SubmitLine")
    after = [
        stated if stated != "(null)" and stated else found[1] if found else ""
        for stated, found in zip(
            batch.texts("Dependency"), map(_DEPENDENCY.search, lines), strict=True
        )
    ]
    jobs.labels |= {"after": after, "raw_id": whole_ids(batch.texts("JobIDRaw"))}
    jobs.numbers["failed"] = [float(state in _FAILED) for state in states]
    if any(after):
        times = zip(jobs.numbers["submit"], submits, strict=True)
        held = jobs.numbers["held_as_recorded"] = [eligible - submit for eligible, submit in times]
        jobs.numbers["begin"] = [
            delay if text and _OTHER_GATES.search(line) else nan
            for delay, text, line in zip(held, after, lines, strict=True)
        ]
        jobs.assumed["jobs_with_dependencies_not_followed"] = [i for i, t in enumerate(after) if t]


def _note_unused(batch: Batch, jobs: JobRecords, states: list[str]) -> None:
    for assumption, (name, pattern) in _UNUSED.items():
        if not pattern:
            jobs.assumed[assumption] = batch.marked(name)
        elif name in batch and (texts := batch.texts(name)):
            found = set(filter(re.compile(pattern).search, set(texts)))
            jobs.assumed[assumption] = [i for i, text in enumerate(texts) if text in found]
    jobs.assumed["jobs_with_priority_not_applied"] += batch.marked("QOS")
    jobs.assumed["lost_attempts_run_as_jobs"] = [i for i, s in enumerate(states) if s in _CUT_SHORT]
    jobs.assumed["heterogeneous_parts_run_apart"] = [i for i, n in enumerate(jobs.ids) if "+" in n]


def _named(batch: Batch, jobs: JobRecords, nodes: Sequence[float]) -> dict[str, list[float]]:
    """The job's total of each generic resource, by the name of its column in the trace."""
    amounts: dict[str, list[float]] = {}
    unknown: Sequence[int] = range(len(batch))
    for column in ("AllocTRES", "AllocGRES", "ReqTRES", "ReqGRES"):
        texts, lacking = batch.texts(column) if column in batch else (), []
        parsed: Memo[str, list[tuple[str, float, bool]]] = Memo(partial(_gres, "TRES" in column))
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


def _gres(is_tres: bool, text: str) -> list[tuple[str, float, bool]]:
    """Names, amounts, and whether they are for each node. TRES give a total, and then each type."""
    items = [item.strip() for item in text.lower().split(",")]
    matches = map(_GRES.fullmatch, (item for item in items if not is_tres or item[:5] == "gres/"))
    found = [match for match in matches if match and match[2] not in ("gpumem", "gpuutil")]
    totals = {match[2] for match in found if not match[3]} if is_tres else set()
    listed = []
    for scope, name, kind, count in (match.groups() for match in found):
        # Some releases print the number by which Slurm knows "gpu".
        plain, amount = "gpus" if name in ("gpu", "7696487") else name, to_amount(count or "1")
        names = [plain] * (not kind or name not in totals) + [f"{name}:{kind}"] * bool(kind)
        listed += [(each, amount, scope == "per_node:") for each in names if amount]
    return listed


def _read_memory(
    batch: Batch, jobs: JobRecords, cores: Sequence[float], nodes: Sequence[float]
) -> None:
    """What the job held, else what it asked for: with `c` for each core, with `n` for each node."""
    amounts, asked = batch.parsed("ReqMem", _bytes), []
    for amount, text, cpus, count in zip(amounts, batch.texts("ReqMem"), cores, nodes, strict=True):
        unit = text[-1:].lower()
        if amount >= _PER_CORE_BIT:
            amount, unit = amount % _PER_CORE_BIT, "c"
        asked.append(amount * (cpus if unit == "c" else count if unit == "n" and count > 0 else 1))
    held, requested = (
        batch.parsed(name, partial(_tres, "mem", _bytes)) for name in ("AllocTRES", "ReqTRES")
    )
    totals = asked if batch.is_renamed("reqmem") else first_positive(held, asked, requested)
    jobs.assumed["jobs_without_memory_request"] = [i for i, t in enumerate(totals) if not t > 0]
    jobs.numbers["memory"] = jobs.request([total / KIB for total in totals], "ReqMem", KIB)


def _durations(batch: Batch, name: str) -> Sequence[float]:
    """sacct writes no plain numbers here, but a column that is mapped to one may have seconds."""
    duration = batch.dates.duration

    def read(text: str) -> float:
        return nan if text.lower() in _NO_LIMIT else duration(text)

    if batch.is_renamed(name.lower()):
        return batch.numbers(name, lambda text: None if _NUMBER.fullmatch(text) else read(text))
    return batch.parsed(name, read)


def _counts(batch: Batch, name: str) -> Sequence[float]:
    return batch.numbers(name, lambda text: None if _NUMBER.fullmatch(text) else _count(text))


def _bytes(text: str) -> float:
    return to_amount(text.rstrip("cCnN?"), MIB)


def _count(text: str) -> float:
    """Of a range of nodes, the least."""
    return nan if text.lower() in _NO_LIMIT else to_amount(text.partition("-")[0])


def _tres(name: str, parse: Callable[[str], float], text: str) -> float:
    found = re.search(rf"(?:^|,){name}=([^,]+)", text, re.IGNORECASE)
    return parse(found[1]) if found else nan
