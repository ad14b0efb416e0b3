"""The settings of the `htcondor` scheduler, with HTCondor's defaults."""

from typing import Annotated

import msgspec

from lapis_sim.scheduling.condor.defrag import DefragSettings
from lapis_sim.scheduling.condor.groups import GroupSettings
from lapis_sim.settings.typed import (
    Count,
    Factor,
    FilePath,
    Mebibytes,
    Period,
    Quantity,
    Seconds,
    Settings,
)
from lapis_sim.support import bounds

PRE_JOB_RANK = (
    "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory"
)
POST_JOB_RANK = (
    "(RemoteOwner =?= UNDEFINED) * "
    "(ifthenElse(isUndefined(KFlops), 1000, Kflops) - SlotID - 1.0e10*(Offline=?=True))"
)
PREEMPTION_RANK = (
    "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)"
)
GROUP_SORT = (
    'ifThenElse(AccountingGroup=?="<none>",3.4e+38,'
    "ifThenElse(GroupQuota>0,GroupResourcesInUse/GroupQuota,3.3e+38))"
)

Rounds = Annotated[int, msgspec.Meta(ge=1, le=1000)]
#: -1 stands for "for ever"
Worklife = Annotated[float, msgspec.Meta(ge=-1, le=bounds.TIME, extra={"unit": "s"})]
Kibibytes = Annotated[float, msgspec.Meta(ge=0, le=bounds.AMOUNT, extra={"unit": "KiB"})]


class NegotiatorSettings(Settings, frozen=True, kw_only=True):
    config: tuple[FilePath, ...] = ()
    userprio: FilePath | None = None
    interval: Period = 60.0
    cycle_delay: Seconds = 20.0
    pre_job_rank: str = PRE_JOB_RANK
    post_job_rank: str = POST_JOB_RANK
    memory_quantum: Mebibytes = 128.0
    disk_quantum: Kibibytes = 1024.0
    consumption_policy: bool = False
    claim_leftovers: bool = True
    claim_worklife: Worklife = 1200.0
    limits_reuse_claims: bool | None = None
    schedd_interval: Period = 300.0
    schedd_min_interval: Seconds = 5.0
    max_jobs_running: Count | None = None
    slot_weight: str | None = None
    slot_constraint: str | None = None
    pool_size_constraint: str | None = None
    priority_halflife: Period = 86400.0
    priority_factor: Factor = 1000.0
    priority_factors: dict[str, Factor] = msgspec.field(default_factory=dict)
    floors: dict[str, Quantity] = msgspec.field(default_factory=dict)
    ceilings: dict[str, Quantity] = msgspec.field(default_factory=dict)
    nice_user_group: str = "nice-user"
    nice_user_factor: Factor = 1e10
    groups: dict[str, GroupSettings] = msgspec.field(default_factory=dict)
    accept_surplus: bool = False
    autoregroup: bool = False
    group_sort: str = GROUP_SORT
    allocation_rounds: Rounds = 3
    quota_oversubscription: bool = True
    concurrency_limits: dict[str, Quantity] = msgspec.field(default_factory=dict)
    defrag: DefragSettings = msgspec.field(default_factory=DefragSettings)
    preemption: bool = True
    preemption_requirements: str = "false"
    preemption_rank: str = PREEMPTION_RANK
    retirement_time: Seconds | None = None
    retirement: str | None = None
    preempt: str | None = None
    polling_interval: Period = 5.0
