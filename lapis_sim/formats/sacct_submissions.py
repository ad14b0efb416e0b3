"""The columns that replay sacct's jobs as they were submitted.

What takes several records to settle is left to `workload.submitted`, in these columns:

- `state`, `cluster` and `nodelist`, as labels
- `without_threads`, a label: the submission if its node does not round CPUs up to whole cores
- `queued_until`: so many seconds after its submit the job ended; infinite if it had not
- `never_ran`, `never_eligible`: 1 if that is so
- `stated_begin`: the delay of its `--begin`; infinite if only its Eligible can tell
- `throttle`: the `%N` of its array; 0 if the record only shows that there was one
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf, nan
from typing import NamedTuple

from lapis_sim.formats.job_records import JobRecords, first_positive
from lapis_sim.formats.records import Batch
from lapis_sim.formats.sacct_cells import counts, in_tres, requested_memory
from lapis_sim.formats.sacct_requests import REQUEST_OPTIONS, Recorded, submission_of
from lapis_sim.formats.submit_line import options_of
from lapis_sim.support.memo import Memo

#: What options would change in the schedule, by the name in `jobs_with_NAME_not_applied`
_NOT_MODELLED = {
    option: fact
    for fact, options in {
        "deadline": "deadline immediate",
        "time_min": "time-min",
        "topology": "switches segment",
        "preferred_features": "prefer",
        "overcommit": "overcommit oversubscribe",
        "node_layout": "core-spec cores-per-socket extra-node-info mincpus nodefile "
        "ntasks-per-socket sockets-per-node spread-job thread-spec tmp use-min-nodes",
        "node_setup": "bb bbf reboot",
        "stated_priority": "priority",
    }.items()
    for option in options.split()
}
#: The labels that the line gives where the columns do not
_LABELS = {"features": "constraint", "reservation": "reservation", "group": "account", "qos": "qos"}
_READ = REQUEST_OPTIONS | {*_NOT_MODELLED, *_LABELS.values(), "partition"}
_RELATIVE = re.compile(r"now(?:\+([0-9]{1,10})([smhdw]?)[a-z]*)?")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_THROTTLE = re.compile(r"%([0-9]{1,9})")

_Options = tuple[tuple[str, str], ...]


class _Line(NamedTuple):
    #: Those that like jobs share
    options: _Options
    after: str
    begin: str
    is_held: bool
    throttle: float


class _Request(NamedTuple):
    submission: str
    without_threads: str
    may_grow: bool
    assumed: tuple[str, ...]
    options: Mapping[str, str]


class Submissions:
    """Takes the batches of one file in turn."""

    def __init__(self) -> None:
        self._lines: Memo[tuple[str, int], _Line] = Memo(lambda key: _line(*key), 1 << 12)
        self._requests: Memo[tuple[_Options, tuple[object, ...]], _Request] = Memo(
            lambda key: _request(dict(key[0]), Recorded._make(key[1]))
        )

    def add(
        self,
        batch: Batch,
        jobs: JobRecords,
        cores: Sequence[float],
        nodes: Sequence[float],
        submits: Sequence[float],
    ) -> Sequence[float]:
        """Returns the nodes, less those of the jobs that never ran and might have taken more."""
        parts = [_part(name) if "+" in name else 0 for name in jobs.ids]
        lines = list(
            map(self._lines.__getitem__, zip(batch.texts("SubmitLine"), parts, strict=True))
        )
        has_run = [index not in jobs.may_not_have_run for index in range(len(batch))]
        keys = zip(
            [line.options for line in lines],
            zip(has_run, *_columns(batch, cores, nodes), strict=True),
            strict=True,
        )
        requests = list(map(self._requests.__getitem__, keys))
        jobs.labels["submission"] = [request.submission for request in requests]
        jobs.labels["without_threads"] = [request.without_threads for request in requests]
        jobs.labels |= {"cluster": batch.texts("Cluster"), "nodelist": batch.texts("NodeList")}
        for index, request in enumerate(requests):
            for name in request.assumed:
                jobs.assumed.setdefault(name, []).append(index)
        if any(line.options for line in lines):
            _add_labels(jobs, [request.options for request in requests])
        _add_gates(batch, jobs, lines, submits)
        if not (free := {index for index in jobs.may_not_have_run if requests[index].may_grow}):
            return nodes
        return [nan if index in free else count for index, count in enumerate(nodes)]


def _part(name: str) -> int:
    offset = name.rpartition("+")[2]
    return int(offset) if re.fullmatch(r"[0-9]{1,4}", offset) else 0


def _line(text: str, part: int) -> _Line:
    options = options_of(text, part)
    throttle = _THROTTLE.search(options["array"]) if "array" in options else None
    return _Line(
        tuple([option for option in options.items() if option[0] in _READ]),
        options.get("dependency", ""),
        options.get("begin", ""),
        "hold" in options,
        float(throttle[1]) or nan if throttle else nan,
    )


def _columns(
    batch: Batch, cores: Sequence[float], nodes: Sequence[float]
) -> tuple[Sequence[object], ...]:
    """The fields of `Recorded`, from `cpus` on."""

    def known(values: Sequence[float]) -> list[float]:
        return [value if 1 <= value < inf else 0.0 for value in values]

    def asked(values: Sequence[float], tres: str) -> list[float]:
        has_tres = "ReqTRES" in batch
        return known(
            first_positive(values, in_tres(batch, "ReqTRES", tres)) if has_tres else values
        )

    memory, units = requested_memory(batch)
    if "ReqTRES" in batch:  # where that stands in, it is the job's total
        units = [unit if amount > 0 else "" for amount, unit in zip(memory, units, strict=True)]
    return (
        [count or 1.0 for count in cores],
        known(nodes),
        known(in_tres(batch, "AllocTRES", "mem")),
        asked(counts(batch, "ReqCPUS"), "cpu"),
        asked(counts(batch, "ReqNodes"), "node"),
        asked(memory, "mem"),
        units,
        *map(batch.texts, ("AllocTRES", "ReqTRES", "AllocGRES", "ReqGRES", "Licenses")),
    )


def _request(options: Mapping[str, str], record: Recorded) -> _Request:
    submission = submission_of(options, record, has_threads=True)
    has_surplus = record.cpus > record.asked_cpus > 0
    other = submission_of(options, record, has_threads=False).text if has_surplus else ""
    holds = {
        "named_nodes": submission.nodelist or submission.exclude,
        "exclusive_use": submission.exclusive == "user",
        "licences": submission.licences,
        "nice": submission.nice,
        "contiguous": submission.contiguous,
        "security_label": options.get("exclusive") == "mcs",
        "topology": options.get("exclusive") == "topo",
        "node_layout": "/" in options.get("nodelist", "") + options.get("exclude", ""),
        "node_setup": re.search(r"(^|,)bb/", record.held_tres),
    }
    facts = {fact for fact, is_so in holds.items() if is_so}
    facts.update(_NOT_MODELLED[name] for name in options if name in _NOT_MODELLED)
    assumed = tuple(f"jobs_with_{fact}_not_applied" for fact in sorted(facts))
    return _Request(
        submission.text, other, submission.max_nodes != submission.min_nodes, assumed, options
    )


def _add_labels(jobs: JobRecords, options: Sequence[Mapping[str, str]]) -> None:
    labels, nothing = jobs.labels, [""] * len(options)
    for label, name in _LABELS.items():
        recorded = zip(labels.get(label, nothing), options, strict=True)
        labels[label] = [text or each.get(name, "") for text, each in recorded]
    typed = (each.get("partition", "") for each in options)
    labels["partition"] = [
        names if not ran_in or ("," in names and ran_in in names.split(",")) else ran_in
        for ran_in, names in zip(labels.get("partition", nothing), typed, strict=True)
    ]


def _add_gates(
    batch: Batch, jobs: JobRecords, lines: Sequence[_Line], submits: Sequence[float]
) -> None:
    jobs.labels["after"] = [line.after for line in lines]
    jobs.numbers["stated_begin"] = [
        inf if line.is_held else _delay(batch, line.begin, submit) if line.begin else nan
        for line, submit in zip(lines, submits, strict=True)
    ]
    shown = [0.0 if reason == "JobArrayTaskLimit" else nan for reason in batch.texts("Reason")]
    recorded = [n if n > 0 else nan for n in counts(batch, "ArrayTaskThrottle")]
    jobs.numbers["throttle"] = first_positive(recorded, [line.throttle for line in lines], shown)


def _delay(batch: Batch, begin: str, submit: float) -> float:
    if found := _RELATIVE.fullmatch(begin.lower()):
        return float(int(found[1] or 0) * _SECONDS[found[2] or ""])
    # It is in the site's local time, which only a file with such dates can be held against.
    if re.match(r"\d{4}-\d\d-\d\d", begin) and batch.dates.are_local:
        with suppress(ValueError):
            return max(batch.dates.read(begin) - submit, 0.0)
    return inf
