"""The settings of `htcondor` that the output of `condor_config_val -dump` gives."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lapis_sim.formats.text import read_text
from lapis_sim.matching.config import expand, read_dump
from lapis_sim.support.errors import InputError, excerpt

_VALUES = {
    "NEGOTIATOR_INTERVAL": "interval",
    "NEGOTIATOR_CYCLE_DELAY": "cycle_delay",
    "CLAIM_WORKLIFE": "claim_worklife",
    "CLAIM_PARTITIONABLE_LEFTOVERS": "claim_leftovers",
    "CONSUMPTION_POLICY": "consumption_policy",
    "PRIORITY_HALFLIFE": "priority_halflife",
    "DEFAULT_PRIO_FACTOR": "priority_factor",
    "NEGOTIATOR_CONSIDER_PREEMPTION": "preemption",
    "MAXJOBRETIREMENTTIME": "retirement_time",
    "GROUP_ACCEPT_SURPLUS": "accept_surplus",
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "quota_oversubscription",
    "CONCURRENCY_LIMIT_DEFAULT": "concurrency_limits default",
    "DEFRAG_INTERVAL": "defrag interval",
    "DEFRAG_DRAINING_MACHINES_PER_HOUR": "defrag machines_per_hour",
    "DEFRAG_MAX_CONCURRENT_DRAINING": "defrag max_draining",
    "DEFRAG_MAX_WHOLE_MACHINES": "defrag max_whole",
}
_EXPRESSIONS = {
    "NEGOTIATOR_PRE_JOB_RANK": "pre_job_rank",
    "NEGOTIATOR_POST_JOB_RANK": "post_job_rank",
    "PREEMPTION_REQUIREMENTS": "preemption_requirements",
    "PREEMPTION_RANK": "preemption_rank",
}
#: Expressions of which only one usual form is modelled: its number is the setting
_FORMS = {
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": (
        "memory_quantum",
        r"quantize\(RequestMemory,\{?(\d+)\}?\)",
    ),
    "MODIFY_REQUEST_EXPR_REQUESTDISK": ("disk_quantum", r"quantize\(RequestDisk,\{?(\d+)\}?\)"),
    "DEFRAG_WHOLE_MACHINE_EXPR": ("defrag whole_cores", r"\(?Cpus>=(\d+)\)?"),
}
_OF_GROUP = {
    "GROUP_QUOTA": "quota",
    "GROUP_QUOTA_DYNAMIC": "dynamic_quota",
    "GROUP_ACCEPT_SURPLUS": "accept_surplus",
    "GROUP_PRIO_FACTOR": "priority_factor",
}


class Knob(NamedTuple):
    name: str
    #: The keys that lead to the setting
    path: tuple[str, ...]
    #: None if the file has a value that cannot be modelled
    value: Any


def read_knobs(path: Path) -> list[Knob]:
    macros = read_dump(read_text(path))
    try:
        knobs = list(_knobs(macros))
    except InputError as error:
        raise InputError.at(path, None, str(error)) from None
    if not knobs:
        raise InputError.at(
            path, None, "holds no setting that is known; expected condor_config_val -dump"
        )
    return knobs


def _knobs(macros: Mapping[str, str]) -> Iterator[Knob]:
    def text(name: str) -> str:
        return expand(macros.get(name.lower(), ""), macros).strip()

    values = {name: tuple(setting.split()) for name, setting in _VALUES.items()}
    for name, value in macros.items():
        if name.endswith("_limit") and re.fullmatch(r"[\d.]+", value):
            values[name.upper()] = ("concurrency_limits", name.removesuffix("_limit"))
    for group in re.findall(r"[^,\s]+", text("GROUP_NAMES").lower()):
        yield Knob("GROUP_NAMES", ("groups", group), {})
        values |= {f"{knob}_{group}": ("groups", group, key) for knob, key in _OF_GROUP.items()}
    for name, path in values.items():
        unlimited = path[-1].startswith("max_") and text(name) == "-1"
        if text(name) and not unlimited:
            yield Knob(name, path, _constant(name, text(name)))
    for name, setting in _EXPRESSIONS.items():
        if text(name):
            yield Knob(name, (setting,), text(name))
    for name, (setting, form) in _FORMS.items():
        if text(name):
            match = re.fullmatch(form, text(name).replace(" ", ""), re.IGNORECASE)
            yield Knob(name, tuple(setting.split()), int(match[1]) if match else None)


def _constant(name: str, text: str) -> Any:
    from lapis_sim.matching import library

    try:
        value = library.Evaluator(text, (), ())(())
    except InputError:
        raise InputError(f"{name} = {excerpt(text)} is not a number or a truth value") from None
    return value if type(value) in (bool, int, float) else None


def with_knobs(settings: dict[str, Any], knobs: list[Knob]) -> dict[str, Any]:
    """The settings, filled in from the knobs wherever they are silent."""
    for knob in knobs:
        table = settings
        for key in knob.path[:-1]:
            table = table.setdefault(key, {})
        if knob.value is not None:
            table.setdefault(knob.path[-1], knob.value)
    return settings


def usage(settings: Any, knobs: list[Knob], limits: Collection[str]) -> dict[str, Any]:
    """For the summary: the knobs that were used, with their values, and those that were not.

    Many knobs end in _LIMIT; only the `limits` that jobs name are concurrency limits.
    """
    used: dict[str, Any] = {}
    unused = []
    for knob in knobs:
        if knob.name.endswith("_LIMIT") and knob.path[-1] not in limits:
            continue
        value: Any = settings
        for key in knob.path:
            value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
        if knob.name == "GROUP_NAMES":
            used[knob.name] = f"{used.get(knob.name, '')} {knob.path[-1]}".strip()
        elif knob.value is not None and value == knob.value:
            used[knob.name] = knob.value
        else:
            unused.append(knob.name)
    return {"config_used": used, "config_not_used": unused}
