"""Batsim's JSON workloads."""

import re
from collections.abc import Iterator
from math import isnan, nan
from pathlib import Path
from typing import Any

from lapis_sim.formats.ads import AdBatch, Syntax
from lapis_sim.formats.job_records import JobRecords, TraceFile
from lapis_sim.formats.json_ads import decode_json
from lapis_sim.formats.records import Batch
from lapis_sim.formats.text import read_text
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.memo import Memo

_KEYS = re.compile(r'"(nb_res|subtime|profiles)"\s*:', re.IGNORECASE)
_BATCH = 2048


def find_batsim(path: Path, start: str) -> TraceFile | None:
    if not (start.lstrip().startswith("{") and _KEYS.search(start)):
        return None
    size = re.search(r'"nb_res"\s*:\s*(\d{1,9})\b', read_text(path, most=bounds.JSON), re.I)
    procs = int(size[1]) if size else None
    return TraceFile(path, "batsim", lambda: _read(path), lambda: _batsim_jobs, procs=procs)


def _lower(path: Path, value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError.at(path, None, f"{what} must be a JSON object")
    return {key.lower(): item for key, item in value.items()}


def _read(path: Path) -> Iterator[AdBatch]:
    text = read_text(path, most=bounds.JSON)
    workload = _lower(path, decode_json(path, text.encode(), 1, dict), "the workload")
    jobs, profiles = workload.get("jobs"), workload.get("profiles")
    if not (isinstance(jobs, list) and isinstance(profiles, dict)):
        raise InputError.at(path, None, "a Batsim workload has a list `jobs`, and `profiles`")

    def delay_of(name: str) -> Any:
        if name not in profiles:
            raise InputError.at(path, None, f"`profiles` lacks {excerpt(name)}, which a job names")
        profile = _lower(path, profiles.get(name), f"the profile {name!r}")
        if not isinstance(parts := profile.get("seq"), list):
            return profile.get("delay")
        times = [
            *(delays[str(part)] for part in parts),
            profile.get("repeat", profile.get("nb", 1)),
        ]
        return sum(times[:-1]) * times[-1] if all(type(t) in (int, float) for t in times) else None

    delays: Memo[str, Any] = Memo(delay_of)
    lines, line, counted = [], 1, 0
    for found in re.finditer(r'"subtime"', text, re.IGNORECASE):
        line += text.count("\n", counted, counted := found.start())
        lines.append(line)
    lines += [line] * (len(jobs) - len(lines))
    for first in range(0, len(jobs), _BATCH):
        ads = [_lower(path, job, "each job") for job in jobs[first : first + _BATCH]]
        try:
            for ad in ads:
                ad["delay"] = delays[str(ad.get("profile"))]
        except RecursionError:
            raise InputError.at(path, None, "a profile contains itself") from None
        yield AdBatch(path, lines[first : first + len(ads)], ads, Syntax())


def _batsim_jobs(batch: Batch, before: int) -> JobRecords:
    ids = [name or str(n) for n, name in enumerate(batch.texts("id"), before + 1)]
    jobs, delays = JobRecords(ids, batch.texts("user")), batch.numbers("delay")
    timeless = [index for index, delay in enumerate(delays) if isnan(delay)]
    jobs.skip(timeless, "its profile is no delay, so its run time depends on a platform")
    submit, numbers = batch.numbers("subtime"), jobs.numbers
    jobs.skip([index for index, time in enumerate(submit) if isnan(time)], "no subtime")
    numbers["submit"] = jobs.within(submit, "subtime", bounds.TIME)
    numbers["runtime"] = jobs.positive(delays, "run time", bounds.TIME)
    cores = jobs.positive(batch.numbers("res"), "number of resources", bounds.CORES)
    numbers["cores"] = numbers["pieces"] = jobs.request(cores, "res")
    numbers["limit"] = [time if time > 0 else nan for time in batch.numbers("walltime")]
    return jobs
