"""Each parameter of a Slurm site that is modelled: its name, its place in `Site`, its spelling.

The settings of a scenario are made from these tables too.
"""

import re
from collections.abc import Callable, Iterable
from math import inf
from typing import Any, NamedTuple

from lapis_sim.formats.slurm_values import (
    count,
    count_or_endless,
    is_endless,
    mebibytes,
    number,
    seconds,
    tres_items,
    truth,
    whole_minutes,
    words,
)
from lapis_sim.model.resources import MIB
from lapis_sim.scheduling.slurm.site import MINUTE, Tres


class Parameter(NamedTuple):
    name: str
    #: The attributes that get the value. Without any, the code that builds the site looks it up.
    fields: str = ""
    parse: Callable[[str], Any] = str
    #: For a list of words, a pattern for those that are modelled or have no bearing
    known: str | None = None
    aliases: str = ""
    #: An attribute that a value other than 0 clears
    excludes: str = ""


#: By each lower-case name, in the order in which they are applied
Table = dict[str, Parameter]


def _table(parameters: Iterable[Parameter]) -> Table:
    return {
        name.lower(): each for each in parameters for name in (each.name, *each.aliases.split())
    }


def _first(choices: str, otherwise: str | None) -> Callable[[str], str | None]:
    return lambda text: next((w for w in choices.split() if w in text.lower()), otherwise)


def _has(*wanted: str) -> Callable[[str], bool]:
    return lambda text: not set(wanted).isdisjoint(words(text))


def _set(text: str) -> frozenset[str]:
    return frozenset(words(text)) - {"none"}


def _set_or_all(text: str) -> frozenset[str] | None:
    return None if words(text) in ([], ["all"]) else _set(text)


def _unless(word: str, parse: Callable[[str], float]) -> Callable[[str], float | None]:
    return lambda text: None if text.lower() == word else parse(text)


def _positive(parse: Callable[[str], float]) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not 0 < (value := parse(text)) < inf:
            raise ValueError("must be above 0, and finite")
        return value

    return read


def _within(least: int, most: int, unit: float = 1) -> Callable[[str], float]:
    def read(text: str) -> float:
        if not least <= (value := count(text)) <= most:
            raise ValueError(f"must be from {least} to {most:,}, as in Slurm")
        return value * unit

    return read


def _interval(text: str) -> float:
    return inf if text == "-1" else max(count(text), 1.0)


def _finite(parse: Callable[[str], float]) -> Callable[[str], float]:
    return lambda text: 0.0 if is_endless(text) or text.lower() == "none" else parse(text)


def _grace(text: str) -> float:
    """sacctmgr takes seconds, and shows a time."""
    return seconds(text) if ":" in text else count(text)


def _weight(name: str, text: str) -> float:
    """For each unit, and of memory for each MiB. A letter names a larger unit."""
    digits, letter = re.findall("^(.*?)(?:([kmgtp])i?b?)?$", text)[0]
    steps = " kmgtp".index(letter or " ") - (2 if name == "mem" else 0)
    return number(digits) / (1 << 10 * max(steps, 0))


def _billing_weights(text: str) -> Tres:
    return {n: _weight(n, w) / (MIB if n == "mem" else 1) for n, w in tres_items(text).items()}


def _tres_weights(text: str) -> Tres:
    items = tres_items(text).items()
    return {n: -_weight(n, w[1:]) if w[0] == "-" else _weight(n, w) for n, w in items}


def licences(text: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for word in words(text):
        name, *amount = re.split("[:*=]", word, maxsplit=1)
        found[name] = found.get(name, 0) + (count(amount[0]) if amount else 1)
    return found


def _is_set(text: str) -> bool:
    return bool(_set(text))


_preempt_mode = _first("cancel requeue suspend off", None)
_MODES = "off|cancel|requeue|suspend|cluster"
_MEMORY = [
    Parameter(f"{kind}MemPer{unit}", f"memory.{own}_per_{unit.lower()}", mebibytes, excludes=other)
    for kind, own in (("Def", "default"), ("Max", "most"))
    for unit, other in (("CPU", f"memory.{own}_per_node"), ("Node", f"memory.{own}_per_cpu"))
]
_WEIGHTS = {
    "Age": "age",
    "Assoc": "assoc",
    "Fairshare": "fair_share",
    "JobSize": "job_size",
    "Partition": "partition",
    "QOS": "qos",
}

CLUSTER = _table(
    [
        Parameter("SchedulerType", known="(sched/)?(backfill|builtin)"),
        Parameter("SchedulerParameters"),
        Parameter("SelectType", known="(select/)?(linear|cons_res|cons_tres|cray_aries|cray)"),
        Parameter(
            "SelectTypeParameters",
            "allocates",
            _first("cpu socket", "core"),
            "cr_(cpu|core|socket)(_memory)?|cr_memory|cr_lln|cr_core_default_dist_block|none"
            "|other_cons_t?res|nhc_\\w+",
        ),
        Parameter(
            "PriorityType",
            "priorities.is_multifactor",
            lambda text: "multifactor" in text.lower(),
            "(priority/)?(basic|multifactor)",
        ),
        Parameter("PriorityDecayHalfLife", "priorities.decay_half_life", _finite(whole_minutes)),
        Parameter("PriorityCalcPeriod", "priorities.calc_period", _positive(whole_minutes)),
        Parameter("PriorityMaxAge", "priorities.max_age", whole_minutes),
        Parameter(
            "PriorityUsageResetPeriod",
            "priorities.usage_reset_period",
            _first("daily weekly monthly quarterly yearly", "none"),
            "none|now|daily|weekly|monthly|quarterly|yearly",
        ),
        Parameter("PriorityFavorSmall", "priorities.favor_small", truth),
        Parameter(
            "PriorityFlags",
            "priorities.flags",
            _set,
            "(no_)?fair_tree|depth_oblivious|accrue_always|small_relative_to_time|max_tres|none"
            "|no_normal_(all|assoc|part|qos|tres)",
        ),
        Parameter("FairShareDampeningFactor", "priorities.fair_share_dampening", _positive(number)),
        *(
            Parameter(f"PriorityWeight{name}", f"priorities.weight_{field}", count)
            for name, field in _WEIGHTS.items()
        ),
        Parameter("PriorityWeightTRES", "priorities.weight_tres", _tres_weights),
        Parameter(
            "AccountingStorageEnforce",
            "enforces_limits",
            _has("limits", "safe", "all", "2"),
            "associations?|limits|safe|qos|wckeys|all|nojobs|nosteps|none|[012]",
        ),
        Parameter("Epilog", "has_epilog", _is_set),
        Parameter("KillWait", "kill_wait", count),
        Parameter("JobRequeue", "job_requeue", truth),
        Parameter(
            "PreemptType",
            "preempt_type",
            _first("partition_prio qos", "none"),
            "(preempt/)?(none|partition_prio|qos)",
        ),
        Parameter("PreemptMode", "preempt_mode", lambda text: _preempt_mode(text) or "off", _MODES),
        Parameter("PreemptExemptTime", "preempt_exempt_time", _finite(seconds)),
        Parameter("PreemptParameters"),
        Parameter("Licenses", "licences", licences),
        Parameter("OverTimeLimit", "other_partition.over_time_limit", whole_minutes),
        *(
            each._replace(
                fields=f"other_partition.{each.fields}", excludes=f"other_partition.{each.excludes}"
            )
            for each in _MEMORY
        ),
    ]
)

_COUNTS = (
    "batch_sched_delay sched_max_job_start default_queue_depth partition_job_depth "
    "bf_window_linear bf_max_job_user bf_max_job_part bf_max_job_user_part bf_max_job_assoc "
    "bf_min_prio_reserve preempt_reorder_count"
)
_SWITCHES = (
    "defer assoc_limit_stop bf_one_resv_per_job bf_busy_nodes pack_serial_at_end "
    "preempt_youngest_first preempt_strict_order rounds_plans_up"
)
#: The items of SchedulerParameters. Those of PreemptParameters lack the first word.
PASSES = _table(
    Parameter(name, name, parse)
    for name, parse in {
        **dict.fromkeys(_COUNTS.split(), count),
        **dict.fromkeys(_SWITCHES.split(), truth),
        "sched_interval": _interval,
        "sched_min_interval": lambda text: count(text) / 1e6,
        "bf_interval": lambda text: inf if text == "-1" else _within(1, 10_800)(text),
        "bf_resolution": _within(1, 3600),
        "bf_window": _within(1, 30 * 1440, MINUTE),
        "bf_max_job_test": _within(1, 1_000_000),
        "bf_max_job_start": _within(0, 10_000),
        "bf_max_job_array_resv": _within(0, 1000),
        "bf_job_part_count_reserve": _within(0, 100_000),
        "bf_min_age_reserve": _within(0, 30 * 86400),
    }.items()
)

PARTITION = _table(
    [
        Parameter("Nodes"),
        Parameter("Default", "is_default", truth),
        Parameter("State", "starts_jobs", _has("up", "drain"), "up|down|drain|inactive"),
        Parameter("PriorityTier", "tier", count),
        Parameter("PriorityJobFactor", "job_factor", count),
        Parameter("Priority", "tier job_factor", count),
        Parameter("DefaultTime", "default_time", _unless("none", whole_minutes)),
        Parameter("MaxTime", "max_time", whole_minutes),
        Parameter("OverTimeLimit", "over_time_limit", _unless("none", whole_minutes)),
        Parameter("MinNodes", "min_nodes", count),
        Parameter("MaxNodes", "max_nodes", count_or_endless),
        Parameter("MaxCPUsPerNode", "max_cpus_per_node", count_or_endless),
        *_MEMORY,
        Parameter(
            "OverSubscribe",
            "exclusive",
            lambda text: "node" * (text.lower() == "exclusive"),
            "no|exclusive|force:1",
            aliases="Shared",
        ),
        Parameter("ExclusiveUser", parse=truth),
        Parameter("LLN", "least_loaded", truth),
        Parameter("QOS", "qos", lambda text: "".join(_set(text))),
        Parameter("TRESBillingWeights", "billing_weights", _billing_weights),
        Parameter("PreemptMode", "preempt_mode", _preempt_mode, _MODES),
        Parameter("GraceTime", "grace_time", count),
        Parameter("AllowAccounts", "allow_accounts", _set_or_all),
        Parameter("AllowQos", "allow_qos", _set_or_all),
        Parameter("DenyAccounts", "deny_accounts", _set),
        Parameter("DenyQos", "deny_qos", _set),
    ]
)


class Limit(NamedTuple):
    """As the keys of `Limits` have it."""

    name: str
    #: Empty where the value is a list of TRES
    tres: str = ""


def _limits(spellings: dict[str, str]) -> dict[str, tuple[str, Limit]]:
    """By each lower-case spelling. Older releases have CPUs, Nodes or Memory in place of TRES."""
    found = {}
    for name, aliases in spellings.items():
        tres = "" if "TRES" in name else "wall" if "Wall" in name else "jobs"
        for spelling in name, *aliases.split():
            found[spelling.lower()] = spelling, Limit(name, tres)
            for word, old in _OLD_TRES.items() if not tres else ():
                older = spelling.replace("TRES", word)
                found[older.lower()] = older, Limit(name, old)
    return found


_OLD_TRES = {"CPUs": "cpu", "CPU": "cpu", "Nodes": "node", "Mem": "mem", "Memory": "mem"}
_SHARED_LIMITS = {
    "GrpTRES": "",
    "GrpTRESMins": "",
    "GrpTRESRunMins": "",
    "GrpJobs": "",
    "GrpSubmit": "GrpSubmitJobs",
    "GrpWall": "",
    "MaxTRES": "MaxTRESPerJob MaxTRESPJ",
    "MaxTRESPerNode": "MaxTRESPN",
    "MaxTRESMins": "MaxTRESMinsPerJob MaxTRESMinsPJ",
    "MaxWall": "MaxWallDurationPerJob MaxWallDuration",
}
ASSOCIATION_LIMITS = _limits(_SHARED_LIMITS | {"MaxJobs": "", "MaxSubmit": "MaxSubmitJobs"})
QOS_LIMITS = _limits(
    _SHARED_LIMITS
    | {
        "MinTRES": "MinTRESPerJob",
        "MaxTRESPU": "MaxTRESPerUser",
        "MaxJobsPU": "MaxJobsPerUser MaxJobs",
        "MaxSubmitPU": "MaxSubmitJobsPerUser MaxSubmitJobsPU MaxSubmitJobs MaxSubmit",
        "MaxTRESPA": "MaxTRESPerAccount MaxTRESPerAcct",
        "MaxJobsPA": "MaxJobsPerAccount MaxJobsPerAcct",
        "MaxSubmitPA": "MaxSubmitJobsPerAccount MaxSubmitJobsPerAcct MaxSubmitJobsPA",
    }
)


def _shares(text: str) -> float | None:
    """A dump has the largest number for `parent`."""
    return (
        None if text.lower() in ("parent", str(2**31 - 1)) else 1 if text == "-1" else count(text)
    )


ASSOCIATION = _table(
    [
        Parameter("Fairshare", "shares", _shares, aliases="Share Shares"),
        Parameter("Priority", "priority", _unless("-1", count)),
        Parameter(
            "DefaultQOS", "default_qos", lambda t: "" if t == "-1" else t.lower(), aliases="DefQOS"
        ),
    ]
)
QOS = _table(
    [
        Parameter("Priority", "priority", lambda text: 0 if text == "-1" else count(text)),
        Parameter(
            "UsageFactor", "usage_factor", lambda text: 1.0 if text == "-1" else number(text)
        ),
        Parameter(
            "Flags",
            "flags",
            lambda text: _set(text) - {"-1"},
            "overpartqos|partition(timelimit|maxnodes|minnodes)|nodecay|noreserve|denyonlimit|-1",
        ),
        Parameter("Preempt", "preempts", lambda text: _set(text) - {"-1"}),
        Parameter("PreemptMode", "preempt_mode", _preempt_mode, f"{_MODES}|-1"),
        Parameter("PreemptExemptTime", "preempt_exempt_time", _unless("-1", _finite(seconds))),
        Parameter("GraceTime", "grace_time", _finite(_grace)),
    ]
)
