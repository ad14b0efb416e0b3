"""HTCondor's knobs that bear on scheduling: their defaults, and the settings that they give."""

import re
from typing import NamedTuple

from lapis_sim.scheduling.condor.settings import (
    GROUP_SORT,
    POST_JOB_RANK,
    PRE_JOB_RANK,
    PREEMPTION_RANK,
)

#: How a knob's text becomes a setting. An override is an expression that the slots' ads state too,
#: so it is taken only if it is not the default. Any other kind is the one form that is modelled.
VALUE, TEXT, OVERRIDE = "value", "text", "override"


class Rule(NamedTuple):
    #: The keys that lead to the setting, with spaces between
    setting: str
    default: str = ""
    kind: str = VALUE


MODELLED = {
    "negotiator": {
        "NEGOTIATOR_INTERVAL": Rule("interval", "60"),
        "NEGOTIATOR_CYCLE_DELAY": Rule("cycle_delay", "20"),
        "NEGOTIATOR_PRE_JOB_RANK": Rule("pre_job_rank", PRE_JOB_RANK, TEXT),
        "NEGOTIATOR_POST_JOB_RANK": Rule("post_job_rank", POST_JOB_RANK, TEXT),
        "NEGOTIATOR_SLOT_CONSTRAINT": Rule("slot_constraint", "", TEXT),
        "NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT": Rule("pool_size_constraint", "", TEXT),
        "GROUP_DYNAMIC_MACH_CONSTRAINT": Rule("pool_size_constraint", "", TEXT),
        "PRIORITY_HALFLIFE": Rule("priority_halflife", "86400"),
        "DEFAULT_PRIO_FACTOR": Rule("priority_factor", "1000"),
        "NICE_USER_PRIO_FACTOR": Rule("nice_user_factor", "1e10"),
        "NICE_USER_ACCOUNTING_GROUP_NAME": Rule("nice_user_group", "nice-user", TEXT),
        "NEGOTIATOR_CONSIDER_PREEMPTION": Rule("preemption", "true"),
        "PREEMPTION_REQUIREMENTS": Rule("preemption_requirements", "false", TEXT),
        "PREEMPTION_RANK": Rule("preemption_rank", PREEMPTION_RANK, TEXT),
        "GROUP_ACCEPT_SURPLUS": Rule("accept_surplus", "false"),
        "GROUP_AUTOREGROUP": Rule("autoregroup", "false"),
        "GROUP_SORT_EXPR": Rule("group_sort", GROUP_SORT, TEXT),
        "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": Rule("allocation_rounds", "3"),
        "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": Rule("quota_oversubscription", "true"),
        "CONCURRENCY_LIMIT_DEFAULT": Rule("concurrency_limits default", "2308032"),
    },
    "schedd": {
        "CLAIM_PARTITIONABLE_LEFTOVERS": Rule("claim_leftovers", "true"),
        "SCHEDD_INTERVAL": Rule("schedd_interval", "300"),
        "SCHEDD_MIN_INTERVAL": Rule("schedd_min_interval", "5"),
        "MAX_JOBS_RUNNING": Rule("max_jobs_running", "MIN({$(DETECTED_MEMORY:10000), 10000})"),
    },
    "startd": {
        "CLAIM_WORKLIFE": Rule("claim_worklife", "1200"),
        "CONSUMPTION_POLICY": Rule("consumption_policy", "false"),
        "POLLING_INTERVAL": Rule("polling_interval", "5"),
        "SLOT_WEIGHT": Rule("slot_weight", "Cpus", OVERRIDE),
        "MAXJOBRETIREMENTTIME": Rule("retirement", "0", OVERRIDE),
        "PREEMPT": Rule("preempt", "false", OVERRIDE),
        "MODIFY_REQUEST_EXPR_REQUESTMEMORY": Rule(
            "memory_quantum",
            "quantize(RequestMemory,{128})",
            r"quantize\(RequestMemory,\{?(\d+)\}?\)",
        ),
        "MODIFY_REQUEST_EXPR_REQUESTDISK": Rule(
            "disk_quantum", "quantize(RequestDisk,{1024})", r"quantize\(RequestDisk,\{?(\d+)\}?\)"
        ),
    },
    "defrag": {
        "DEFRAG_INTERVAL": Rule("defrag interval", "600"),
        "DEFRAG_DRAINING_MACHINES_PER_HOUR": Rule("defrag machines_per_hour", "0"),
        "DEFRAG_MAX_CONCURRENT_DRAINING": Rule("defrag max_draining", "-1"),
        "DEFRAG_MAX_WHOLE_MACHINES": Rule("defrag max_whole", "-1"),
        "DEFRAG_WHOLE_MACHINE_EXPR": Rule(
            "defrag whole_cores", "Cpus == TotalSlotCpus", r"\(?Cpus>=(\d+)\)?"
        ),
    },
}
#: What it means to set one of these to nothing
WHEN_EMPTY = dict.fromkeys(
    ("NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK", "PREEMPTION_RANK"), "0"
) | {"PREEMPTION_REQUIREMENTS": "true"}
OF_GROUP = {
    "GROUP_QUOTA": "quota",
    "GROUP_QUOTA_DYNAMIC": "dynamic_quota",
    "GROUP_ACCEPT_SURPLUS": "accept_surplus",
    "GROUP_AUTOREGROUP": "autoregroup",
    "GROUP_PRIO_FACTOR": "priority_factor",
}
#: The slots' own ads have these
IN_SLOT_ADS = ("start", "rank")

#: A knob of such a name bears on scheduling, unless it is one of the harmless
BEARING = re.compile(
    r"(negotiator|group|hfs|defrag|preempt|preemption|claim|consumption|concurrency|match|flock"
    r"|modify_request|must_modify|system_periodic|job_start|job_stop|slot_?weight)(_.*)?"
    r"|dagman_(max_jobs_(idle|submitted)|submit_delay)|max_jobs_submitted|schedd_interval_timeslice"
    r"|max_(jobs_running|jobs_per_owner|running_.*|next_job_start_delay|concurrent_.*loads)"
    r"|start|rank|suspend|continue|kill|is_owner|want_(suspend|vacate|hold)|machinemaxvacatetime"
    r"|allow_pslot_preemption|use_global_job_prios|curb_matchmaking|remote_prio_factor"
    r"|accountant_local_domain|schedd_(use_)?slot_weight"
    r"|enable_(backfill|claimable_partitionable_slots)|startd_noclaim_shutdown"
)
#: Before a knob that is meant for one kind of slot, or for a daemon with a name of its own
NARROWING = re.compile(r"slot(_type_)?\d+_|(?!group_)\w+\.")
HARMLESS = re.compile(
    r"negotiator|defrag|.*_(log|debug|debug_wait|file|name|hosts?|args|timeout|cache_size|attrs)"
    r"|.*_(update_interval|update_after_cycle|num_threads|environment|users|user_map_names)"
    r"|negotiator_(prefetch.*|matchlist_caching|inform_startd|use_nonblocking.*|read_config.*)"
    r"|flock_(by_default|increment|from)|claim_id.*|system_periodic_.*_(reason|subcode)"
)
#: Of the knobs that are not modelled: the values at which they change nothing
_NEUTRAL = {
    "true": "START CONTINUE WANT_VACATE CLAIM_RECYCLING_CONSIDER_LIMITS SCHEDD_USE_SLOT_WEIGHT "
    "NEGOTIATOR_USE_SLOT_WEIGHTS NEGOTIATOR_USE_WEIGHTED_DEMAND NEGOTIATOR_STRICT_ENFORCE_QUOTA "
    "PREEMPTION_REQUIREMENTS_STABLE PREEMPTION_RANK_STABLE",
    "graceful": "DEFRAG_DRAINING_SCHEDULE DEFRAG_SCHEDULE",
    "1": "JOB_START_COUNT JOB_STOP_COUNT",
    "5": "NEGOTIATOR_MIN_INTERVAL",
    "60": "NEGOTIATOR_MAX_TIME_PER_SUBMITTER",
    "100": "MAX_CONCURRENT_DOWNLOADS MAX_CONCURRENT_UPLOADS",
    "120": "NEGOTIATOR_MAX_TIME_PER_PIESPIN NEGOTIATOR_MAX_TIME_PER_SCHEDD",
    "200": "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER",
    "600": "MACHINEMAXVACATETIME MAX_NEXT_JOB_START_DELAY",
    "1000": "DAGMAN_MAX_JOBS_IDLE",
    "2147483647": "MAX_JOBS_SUBMITTED",
    "0.05": "SCHEDD_INTERVAL_TIMESLICE",
    "1200": "NEGOTIATOR_MAX_TIME_PER_CYCLE",
    "100000": "MAX_JOBS_PER_OWNER",
    "1e7": "REMOTE_PRIO_FACTOR",
    "1e100": "GROUP_QUOTA_ROUND_ROBIN_RATE",
    "-ExpectedMachineGracefulDrainingBadput": "DEFRAG_RANK",
    "$(DEFRAG_WHOLE_MACHINE_EXPR)": "DEFRAG_CANCEL_REQUIREMENTS",
    "quantize(RequestCpus,{1})": "MODIFY_REQUEST_EXPR_REQUESTCPUS",
    "quantize(target.RequestCpus,{1})": "CONSUMPTION_CPUS",
    "quantize(target.RequestMemory,{128})": "CONSUMPTION_MEMORY",
    "quantize(target.RequestDisk,{1024})": "CONSUMPTION_DISK",
    "(RecentDaemonCoreDutyCycle > 0.98) || "
    "(TransferQueueNumWaitingToUpload > TransferQueueMaxUploading)": "CURB_MATCHMAKING",
}
#: By lower-case name. A knob that is not here is by default false, 0 or empty.
DEFAULTS = {name.lower(): text for text, names in _NEUTRAL.items() for name in names.split()}
DEFAULTS |= {name.lower(): rule.default for own in MODELLED.values() for name, rule in own.items()}
DEFAULTS |= {"minute": "60", "hour": "3600"}
