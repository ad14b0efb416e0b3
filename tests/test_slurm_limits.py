"""The limits of associations, QOS and partitions."""

import pytest
from slurm_cases import cases, job, run
from support import column, starts

import lapis_sim

GPUS = {"nodes": ["Gres=gpu:2"] * 2}
ASKING = job(3, "-N1 --mem=2G --gres=gpu:1 -L x")
TREE = [
    {"Cluster": "c", "Account": account, "ParentName": parent, "User": "", "Share": 1}
    for account, parent in (("root", ""), ("top", "root"), ("x", "top"), ("y", "top"))
]


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("accounts.x.GrpJobs", 1, "AssocGrpJobsLimit"),
        ("accounts.x.GrpSubmit", 1, "AssocGrpSubmitJobsLimit"),
        ("accounts.x.GrpTRES", "cpu=5", "AssocGrpCpuLimit"),
        ("accounts.x.GrpTRES", "mem=3G", "AssocGrpMemLimit"),
        ("accounts.x.GrpTRES", "node=1", "AssocGrpNodeLimit"),
        ("accounts.x.GrpTRES", "gres/gpu=1", "AssocGrpGRES"),
        ("accounts.x.GrpTRES", "license/x=1", "AssocGrpLicense"),
        ("accounts.x.GrpTRES", "billing=5", "AssocGrpBilling"),
        ("accounts.x.GrpTRESRunMins", "cpu=50", "AssocGrpCPURunMinutesLimit"),
        ("accounts.x.MaxJobs", 1, "AssocMaxJobsLimit"),
        ("users.ann.MaxSubmit", 1, "AssocMaxSubmitJobLimit"),
        ("qoses.normal.GrpJobs", 1, "QOSGrpJobsLimit"),
        ("qoses.normal.GrpTRES", "mem=3G", "QOSGrpMemLimit"),
        ("qoses.normal.MaxJobsPU", 1, "QOSMaxJobsPerUserLimit"),
        ("qoses.normal.MaxJobsPA", 1, "MaxJobsPerAccount"),
        ("qoses.normal.MaxSubmitPU", 1, "QOSMaxSubmitJobPerUserLimit"),
        ("qoses.normal.MaxSubmitPA", 1, "MaxSubmitJobsPerAccount"),
        ("qoses.normal.MaxTRESPU", "cpu=5", "QOSMaxCpuPerUserLimit"),
        ("qoses.normal.MaxTRESPU", "mem=3G", "QOSMaxMemoryPerUser"),
        ("qoses.normal.MaxTRESPA", "cpu=5", "MaxCpuPerAccount"),
    ],
)
def test_a_limit_delays(key, value, reason):
    result = run([ASKING] * 2, **GPUS, **{key: value})
    assert starts(result) == [0, 100]
    assert f"{reason} (" in lapis_sim.explain(result, 2)


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("accounts.x.MaxTRES", "cpu=2", "AssocMaxCpuPerJobLimit"),
        ("accounts.x.MaxTRESPerNode", "mem=1G", "AssocMaxMemPerNode"),
        ("accounts.x.MaxTRESMins", "cpu=29", "AssocMaxCpuMinutesPerJobLimit"),
        ("accounts.x.MaxWall", 9, "AssocMaxWallDurationPerJobLimit"),
        ("accounts.x.GrpTRES", "cpu=2", "AssocGrpCpuLimit"),
        ("users.ann.MaxJobs", 0, "AssocMaxJobsLimit"),
        ("qoses.normal.MaxTRES", "gres/gpu=0", "QOSMaxGRESPerJob"),
        ("qoses.normal.MinTRES", "cpu=4", "QOSMinCpuNotSatisfied"),
        ("qoses.normal.MinTRES", "bb/cray=4", "QOSMinBB"),
        ("qoses.normal.MinTRES", "fs/disk=4", "QOSMinUnknown"),
        ("partitions.a.MaxTime", 9, "PartitionTimeLimit"),
        ("partitions.a.MinNodes", 2, "PartitionNodeLimit"),
        ("partitions.a.MaxMemPerNode", 1024, "MaxMemPerLimit"),
        ("partitions.a.AllowAccounts", "y", "AccountNotAllowed"),
        ("partitions.a.DenyAccounts", "x", "AccountNotAllowed"),
        ("partitions.a.AllowQos", "high", "QOSNotAllowed"),
        ("partitions.a.DenyQos", "normal", "QOSNotAllowed"),
        ("partitions.a.MaxCPUsPerNode", 2, "BadConstraints"),
        ("Licenses", "x:0", "Licenses"),
    ],
)
def test_a_job_that_could_never_keep_a_limit_is_rejected(key, value, reason):
    result = run([ASKING], **GPUS, **{key: value})
    assert column(result, "final_state") == ["rejected"]
    assert column(result, "reason")[0].startswith(f"{reason} (")


PAIR = [job(2)] * 2
ONE_EACH = {"qoses__normal__MaxJobsPU": 1}
OF_PARTITION = {"partitions": ["a Nodes=ALL QOS=part"], "qoses__part__MaxJobsPU": 2}
SAFE = {"AccountingStorageEnforce": "safe"}
#: The first job uses up 800 CPU-seconds, which a half-life of 5 minutes soon brings below 600
SPENT = [job(run=200, limit=4), job(1, at=210, limit=4)]
DECAY = {"PriorityDecayHalfLife": 5, "qoses__normal__GrpTRESMins": "cpu=10", "more": {"until": 999}}
WIDE = [job(8, "-N2")]


@cases({
    "not enforced": (PAIR, ONE_EACH | {"AccountingStorageEnforce": "associations"}, [0, 0]),
    "for each user": ([job(2), job(2, User="bob")], ONE_EACH, [0, 0]),
    "in that QOS": ([job(2, QOS="high"), job(2)], ONE_EACH, [0, 0]),
    "the partition's QOS first": (PAIR * 2, ONE_EACH | OF_PARTITION, [0, 0, 100, 100]),
    "OverPartQOS": (PAIR, ONE_EACH | OF_PARTITION | {"qoses__normal__Flags": "OverPartQOS"}, [0, 100]),
    "the QOS before the user": (PAIR, {"qoses__normal__MaxJobsPU": 2, "users__ann__MaxJobs": 1}, [0, 0]),
    "exempt, but counted": (
        [job(2, QOS="high"), job(2, QOS="high"), job(1)],
        {"qoses__high__GrpTRES": "cpu=4", "accounts__x__GrpTRES": "cpu=2"},
        [0, 0, 100],
    ),
    "at every level": (
        [job(2), job(2, User="bob", Account="y")],
        {"associations": TREE, "accounts__top__GrpJobs": 1, "accounts__y__GrpJobs": 5},
        [0, 100],
    ),
    "the nearest Max": (PAIR, {"accounts__x__MaxJobs": 1, "users__ann__MaxJobs": 2}, [0, 0]),
    "a Max is each user's": ([job(2), job(2, User="bob")], {"accounts__x__MaxJobs": 1}, [0, 0]),
    "DefaultQOS": (
        [*PAIR, job(1, QOS="high", User="bob")],
        {"users__ann__DefaultQOS": "high", "qoses__high__MaxJobsPU": 1},
        [0, 100, 0],
    ),
    "a node counts once": (PAIR, {"accounts__x__GrpTRES": "node=1"}, [0, 0]),
    "whole nodes count": ([job(1, "--exclusive")] * 2, {"accounts__x__GrpTRES": "cpu=7"}, [0, 100]),
    "GrpTRESMins": (SPENT, DECAY | {"qoses__normal__GrpTRESMins": "cpu=8"}, [0, 320]),
    "NoDecay": (SPENT, DECAY | {"qoses__normal__Flags": "NoDecay"}, [0, None]),
    "GrpWall": (SPENT, DECAY | {"qoses__normal__GrpTRESMins": "-1", "users__ann__GrpWall": 2}, [0, 320]),
    "not safe": (PAIR, {"accounts__x__GrpTRESMins": "cpu=30"}, [0, 0]),
    "safe": (PAIR, SAFE | {"accounts__x__GrpTRESMins": "cpu=30"}, [0, 100]),
    "MaxNodes": (WIDE, {"partitions__a__MaxNodes": 1}, [None]),
    "PartitionMaxNodes": (WIDE, {"partitions__a__MaxNodes": 1, "qoses__normal__Flags": "PartitionMaxNodes"}, [0]),
    "PartitionMaxNodes, bare -n": ([job(8)], {"partitions__a__MaxNodes": 1, "qoses__normal__Flags": "PartitionMaxNodes"}, [0]),
    "PartitionMinNodes": ([job(1)], {"partitions__a__MinNodes": 2, "qoses__normal__Flags": "PartitionMinNodes"}, [0]),
    "PartitionTimeLimit": ([job()], {"partitions__a__MaxTime": 5, "qoses__normal__Flags": "PartitionTimeLimit"}, [0]),
    "an account above is allowed": ([job()], {"associations": TREE, "partitions__a__AllowAccounts": "top"}, [0]),
})  # fmt: skip
def test_which_limit_holds(jobs, settings, expected):
    assert starts(run(jobs, **settings)) == expected
