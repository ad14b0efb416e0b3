"""A Slurm site, as far as it bears on scheduling. Its nodes are the run's drones.

Times are in seconds and memory is in bytes. Names are in lower case, except those of users.
"""

from dataclasses import dataclass, field
from math import inf
from typing import Literal

#: Amounts by the names `cpu`, `mem`, `node`, `billing`, `gres/gpu`, `gres/gpu:a100`, `license/x`
Tres = dict[str, float]
PreemptMode = Literal["off", "cancel", "requeue", "suspend"]
MINUTE, DAY = 60.0, 86400.0


@dataclass(kw_only=True)
class Passes:
    """The items of SchedulerParameters, under their own names. A count of 0 is any number."""

    batch_sched_delay: float = 3.0
    #: Infinite where the site switches the main pass off
    sched_interval: float = 60.0
    sched_min_interval: float = 2e-6
    sched_max_job_start: int = 0
    default_queue_depth: int = 100
    partition_job_depth: int = 0
    defer: bool = False
    assoc_limit_stop: bool = False
    #: Infinite with sched/builtin, and where the site switches backfilling off
    bf_interval: float = 30.0
    bf_resolution: float = 60.0
    bf_window: float = DAY
    bf_window_linear: float = 0.0
    bf_max_job_test: int = 500
    bf_max_job_start: int = 0
    bf_max_job_array_resv: int = 20
    bf_max_job_user: int = 0
    bf_max_job_part: int = 0
    bf_max_job_user_part: int = 0
    bf_max_job_assoc: int = 0
    bf_job_part_count_reserve: int = 0
    bf_min_age_reserve: float = 0.0
    bf_min_prio_reserve: int = 0
    bf_one_resv_per_job: bool = False
    bf_busy_nodes: bool = False
    pack_serial_at_end: bool = False
    preempt_youngest_first: bool = False
    preempt_strict_order: bool = False
    preempt_reorder_count: int = 1
    #: Whether a plan's end is rounded up, as in later releases
    rounds_plans_up: bool = False


@dataclass(kw_only=True)
class Priorities:
    """The parameters whose names begin with Priority."""

    is_multifactor: bool = False
    #: 0 is no decay
    decay_half_life: float = 7 * DAY
    calc_period: float = 5 * MINUTE
    max_age: float = 7 * DAY
    usage_reset_period: Literal["none", "daily", "weekly", "monthly", "quarterly", "yearly"] = (
        "none"
    )
    favor_small: bool = False
    #: Those of PriorityFlags, in lower case
    flags: frozenset[str] = frozenset()
    fair_share_dampening: float = 1.0
    weight_age: float = 0.0
    weight_assoc: float = 0.0
    weight_fair_share: float = 0.0
    weight_job_size: float = 0.0
    weight_partition: float = 0.0
    weight_qos: float = 0.0
    weight_tres: Tres = field(default_factory=dict)


@dataclass(kw_only=True)
class Memory:
    """DefMemPer and MaxMemPer, CPU and Node. 0 is not set."""

    default_per_cpu: float = 0.0
    default_per_node: float = 0.0
    most_per_cpu: float = 0.0
    most_per_node: float = 0.0


@dataclass(kw_only=True, eq=False)
class Partition:
    """Its nodes are the drones that name it. What it leaves to the cluster is filled in."""

    name: str
    is_default: bool = False
    #: Whether its state is UP, or DRAIN, in which jobs that it has still start
    starts_jobs: bool = True
    tier: int = 1
    job_factor: int = 1
    default_time: float | None = None
    max_time: float = inf
    over_time_limit: float = 0.0
    min_nodes: int = 0
    max_nodes: float = inf
    max_cpus_per_node: float = inf
    memory: Memory = field(default_factory=Memory)
    #: By OverSubscribe=EXCLUSIVE, and by ExclusiveUser
    exclusive: Literal["", "node", "user"] = ""
    least_loaded: bool = False
    qos: str = ""
    #: TRESBillingWeights, that of memory for each byte; empty bills CPUs
    billing_weights: Tres = field(default_factory=dict)
    preempt_mode: PreemptMode = "off"
    grace_time: float = 0.0
    #: None allows all
    allow_accounts: frozenset[str] | None = None
    allow_qos: frozenset[str] | None = None
    deny_accounts: frozenset[str] = frozenset()
    deny_qos: frozenset[str] = frozenset()


#: Limits that are set, by sacctmgr's name and a TRES. The TRES is `jobs` for counts of jobs, and
#: `wall` for times. Limits whose names end in Mins are in TRES-seconds. The names are GrpTRES,
#: GrpTRESMins, GrpTRESRunMins, GrpJobs, GrpSubmit, GrpWall, MaxTRES, MaxTRESPerNode, MaxTRESMins,
#: MaxWall, MinTRES; for associations MaxJobs and MaxSubmit; for a QOS MaxTRESPU, MaxJobsPU,
#: MaxSubmitPU, MaxTRESPA, MaxJobsPA and MaxSubmitPA.
Limits = dict[tuple[str, str], float]


@dataclass(kw_only=True, eq=False)
class Qos:
    name: str
    priority: int = 0
    usage_factor: float = 1.0
    #: In lower case, such as `overpartqos`
    flags: frozenset[str] = frozenset()
    preempts: frozenset[str] = frozenset()
    #: None leaves these to the cluster
    preempt_mode: PreemptMode | None = None
    preempt_exempt_time: float | None = None
    grace_time: float = 0.0
    limits: Limits = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class Association:
    """An account, or a user in an account. A user's `parent` is that account."""

    account: str
    user: str = ""
    partition: str = ""
    #: Empty for the root
    parent: str = ""
    #: None for `parent`
    shares: float | None = 1.0
    #: None takes the parent's
    priority: int | None = None
    default_qos: str = ""
    #: Its own. The Max limits of its parents hold where it has none.
    limits: Limits = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class Reservation:
    name: str
    #: Unix times
    start: float
    end: float
    #: The period with which it comes again. A listing of past ones has each time apart.
    every: float | None = None
    nodes: frozenset[str] = frozenset()
    #: If it has only some CPUs of its nodes, how many in all
    cpus: int | None = None
    licences: dict[str, float] = field(default_factory=dict)
    #: In lower case, such as `flex`
    flags: frozenset[str] = frozenset()


@dataclass(kw_only=True)
class Site:
    passes: Passes = field(default_factory=Passes)
    priorities: Priorities = field(default_factory=Priorities)
    #: BOOT_TIME, as a Unix time
    boot_time: float | None = None
    #: What jobs get whole: `node` with select/linear, else as SelectTypeParameters says
    allocates: Literal["cpu", "core", "socket", "node"] = "core"
    counts_memory: bool = True
    #: Whether AccountingStorageEnforce has limits, and safe
    enforces_limits: bool = False
    enforces_safe: bool = False
    has_epilog: bool = False
    kill_wait: float = 30.0
    job_requeue: bool = True
    preempt_type: Literal["none", "partition_prio", "qos"] = "none"
    preempt_mode: PreemptMode = "off"
    preempt_exempt_time: float = 0.0
    licences: dict[str, float] = field(default_factory=dict)
    partitions: dict[str, Partition] = field(default_factory=dict)
    #: Stands for every partition that the site does not have, with the cluster's own settings
    other_partition: Partition = field(default_factory=lambda: Partition(name=""))
    qos: dict[str, Qos] = field(default_factory=dict)
    #: Parents before their children. It has the root, and one for each job of the trace.
    associations: list[Association] = field(default_factory=list)
    #: By user, the account of a job that names none
    default_accounts: dict[str, str] = field(default_factory=dict)
    reservations: list[Reservation] = field(default_factory=list)
    #: The site as its files have it, if the scenario changes anything
    exported: "Site | None" = None

    @property
    def default_partition(self) -> str:
        return next((each.name for each in self.partitions.values() if each.is_default), "")
