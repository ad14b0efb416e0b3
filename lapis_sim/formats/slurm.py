"""The output of Slurm's `sacct --parsable2`."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, gcd, isnan, nan
from pathlib import Path

from lapis_sim.core import limits
from lapis_sim.core.errors import InputError
from lapis_sim.core.resources import KIB, MIB
from lapis_sim.formats.cells import MISSING
from lapis_sim.formats.job_records import JobRecords, TraceFile
from lapis_sim.formats.records import Batch
from lapis_sim.formats.table import Table

_COLUMNS = frozenset(
    "jobid jobidraw user submit eligible start end elapsed elapsedraw state nnodes allocnodes "
    "ncpus alloccpus reqcpus reqmem reqgres allocgres reqtres alloctres timelimit timelimitraw "
    "totalcpu partition account".split()
)
#: sacct does not quote, and these may hold its separator
_FREE_TEXT = ("jobname", "comment", "submitline", "constraints", "workdir")
_NOT_ENDED = ("PENDING", "RUNNING", "SUSPENDED", "PD", "R", "S")
_FIRST_DATE = 1e6
_NO_LIMIT = ("unlimited", "partition_limit", "invalid")
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_AMOUNT = re.compile(r"(\d+(?:[.,]\d*)?)([kmgtp]?)([cn?]?)")
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::(?!\d+$)([^:=]+))?(?:[:=](\d+))?")


def find_sacct(path: Path, start: str) -> TraceFile | None:
    if not re.search("job.?id", start, re.IGNORECASE) or start.lstrip()[:1] in ("[", "{"):
        return None
    table = Table.find(path, start, _COLUMNS)
    if table is None or not {"jobid", "jobidraw"} & set(table.names):
        return None
    if len(_COLUMNS.intersection(table.names)) < 3 or "qdate" in table.names:
        return None
    if table.separator == "|" and '"' not in start.split("\n")[table.skip - 1]:
        table.quoted = False
        free = [place for place, name in enumerate(table.names) if name in _FREE_TEXT]
        table.free_text = free[0] if len(free) == 1 else None
    if re.search(r"^-{4,} -{4,}", start, re.MULTILINE):
        raise InputError.at(path, table.skip, "sacct cuts these columns short; add --parsable2")
    for what, names in (
        ("submit time", {"submit", "eligible"}),
        ("run time", {"elapsed", "elapsedraw", "end"}),
        ("number of cores", {"ncpus", "alloccpus", "reqcpus"}),
    ):
        if names.isdisjoint(table.names):
            advice = f"add one of {', '.join(sorted(names))} to sacct's --format"
            raise InputError.at(path, table.skip, f"the jobs have no {what}; {advice}")
    return TraceFile(path, "slurm", table.batches, _slurm_jobs)


def _slurm_jobs(batch: Batch, before: int) -> JobRecords:
    ids = batch.texts("JobID" if "JobID" in batch else "JobIDRaw")
    jobs = JobRecords(ids, batch.texts("User"))
    jobs.skip([i for i, name in enumerate(ids) if "." in name], "a step of a job")
    starts, ends = batch.times("Start"), batch.times("End")
    jobs.spellings["state"] = [state.partition(" by ")[0] for state in batch.texts("State")]
    states = [state.upper() in _NOT_ENDED for state in jobs.spellings["state"]]
    open_ended = [i for i, end in enumerate(ends) if states[i] or (isnan(end) and "End" in batch)]
    jobs.skip(open_ended, "it had not ended when sacct ran")
    runtime = _first(
        batch.numbers("ElapsedRaw"),
        _parsed(batch, "Elapsed", _seconds),
        [end - start for start, end in zip(starts, ends, strict=True)],
    )
    submit = _first(batch.times("Eligible"), batch.times("Submit"))
    for index in [index for index, time in enumerate(submit) if 0 < time < _FIRST_DATE]:
        cause = "looks like a spreadsheet's count of days; format the dates as YYYY-MM-DD hh:mm:ss"
        batch.fault(index, "Submit", submit[index], cause)
    cores = _first(
        _parsed(batch, "AllocTRES", partial(_tres, "cpu", _count)),
        *(_parsed(batch, name, _count) for name in ("AllocCPUS", "NCPUS", "ReqCPUS")),
    )
    nodes = _first(*(_parsed(batch, name, _count) for name in ("AllocNodes", "NNodes")))
    numbers = jobs.numbers
    numbers["runtime"] = jobs.positive(runtime, "run time", limits.TIME)
    numbers["submit"] = jobs.positive(submit, "submit time", limits.TIME)
    numbers["cores"] = cores = jobs.request(
        jobs.positive(cores, "number of cores", limits.CORES), "cores"
    )
    minutes = [60 * limit for limit in _parsed(batch, "TimelimitRaw", _count)]
    numbers["limit"] = _first(minutes, _parsed(batch, "Timelimit", _seconds))
    numbers["cpu_time"] = _parsed(batch, "TotalCPU", _seconds)
    numbers["recorded_wait"] = [
        a - b if a >= b else nan for a, b in zip(starts, submit, strict=True)
    ]
    _read_memory(batch, jobs, cores, nodes)
    per_node = _first(*(_parsed(batch, name, _gpus) for name in ("AllocGRES", "ReqGRES")))
    gpus = _first(
        *(_parsed(batch, name, _gpus) for name in ("AllocTRES", "ReqTRES")),
        [each * (count if count > 0 else 1) for each, count in zip(per_node, nodes, strict=True)],
    )
    _split_over_nodes(jobs, list(cores), list(jobs.request(gpus, "GPUs")), nodes)
    return jobs


def _split_over_nodes(
    jobs: JobRecords, cores: list[float], gpus: list[float], nodes: Sequence[float]
) -> None:
    """Pieces are equal, so cores and GPUs that do not divide among the nodes are rounded up."""
    pieces, rounded = [], []
    for index, count in enumerate(nodes):
        most = gcd(int(cores[index]), int(gpus[index]))
        if most < count <= cores[index]:
            most = int(count)
            cores[index], gpus[index] = (ceil(n[index] / most) * most for n in (cores, gpus))
            rounded.append(index)
        pieces.append(1 if count == 1 else most)
    jobs.assumed["jobs_rounded_up_to_equal_nodes"] = rounded
    jobs.numbers |= {"cores": cores, "pieces": pieces}
    if any(gpus):
        jobs.numbers["request:gpus"] = gpus


def _read_memory(
    batch: Batch, jobs: JobRecords, cores: Sequence[float], nodes: Sequence[float]
) -> None:
    """With `c` for each core, with `n` for each node, else for the whole job."""
    amounts, totals = _parsed(batch, "ReqMem", _bytes), []
    for amount, text, cpus, count in zip(amounts, batch.texts("ReqMem"), cores, nodes, strict=True):
        unit = text[-1:].lower()
        totals.append(amount * (cpus if unit == "c" else count if unit == "n" and count > 0 else 1))
    totals = list(_first(totals, _parsed(batch, "AllocTRES", partial(_tres, "mem", _bytes))))
    jobs.assumed["jobs_without_memory_request"] = [i for i, t in enumerate(totals) if not t > 0]
    jobs.numbers["memory"] = jobs.request([total / KIB for total in totals], "ReqMem", KIB)


def _first(*columns: Sequence[float]) -> Sequence[float]:
    """For each record, the first positive value."""
    values = columns[0]
    for others in columns[1:]:
        values = [a if a > 0 else b for a, b in zip(values, others, strict=True)]
    return values


def _parsed(batch: Batch, name: str, parse: Callable[[str], float]) -> list[float]:
    texts, read, causes = batch.texts(name), {}, {}
    for text in set(texts):
        try:
            word = text.lower()
            read[text] = nan if word in MISSING or word in _NO_LIMIT else parse(word)
        except (ValueError, OverflowError) as error:
            causes[text] = str(error)
    return [
        read[text] if text in read else batch.fault(index, name, text, causes[text])
        for index, text in enumerate(texts)
    ]


def _seconds(text: str) -> float:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError("is not a duration such as 5-00:00:00, 01:30:00 or 02:15")
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    if found[1] and not found[2]:  # days-hours:minutes
        hours, minutes, seconds = minutes, seconds, 0.0
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _amount(text: str, plain: float) -> float:
    if not (found := _AMOUNT.fullmatch(text)):
        raise ValueError("is not an amount such as 12, 2800Mc or 4Gn")
    unit = KIB ** ("kmgtp".index(found[2]) + 1) if found[2] else plain
    return float(found[1].replace(",", ".")) * unit


def _bytes(text: str) -> float:
    return _amount(text, MIB)


def _count(text: str) -> float:
    """Of a range of nodes, the least."""
    return _amount(text.partition("-")[0], 1.0)


def _tres(name: str, parse: Callable[[str], float], text: str) -> float:
    found = re.search(rf"(?:^|,){name}=([^,]+)", text)
    return parse(found[1]) if found else nan


def _gpus(text: str) -> float:
    """A list of TRES gives the total, and then each type again."""
    items = [found for item in text.split(",") if (found := _GPUS.fullmatch(item.strip()))]
    totals = [found for found in items if not found[1] and "=" in found[0]]
    return float(sum(int(found[2] or 1) for found in totals or items))
