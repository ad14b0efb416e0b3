"""A Slurm site is read from its own files, and changed under Slurm's own names."""

import tomllib
from math import inf
from pathlib import Path

import pytest
from slurm_files import ASSOCIATIONS, CONF, CONFIGURED, MORNING, QOS, date, sacct, save
from support import DATA, cli, needs_data

import lapis_sim
from lapis_sim import GIB, MIB, InputError, Scenario, Simulator
from lapis_sim.formats.host_ranges import expand
from lapis_sim.formats.pool_files import read_pool
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.scenario import parse_setting
from lapis_sim.scheduling.slurm.site import Memory, Passes

NODES = """NodeName=n1 Arch=x86_64 CoresPerSocket=4
   CPUAlloc=0 CPUEfctv=14 CPUTot=16 CPULoad=0.78
   AvailableFeatures=Fast,ib
   Gres=gpu:a100:2(S:0,1)
   OS=Linux 5.14 #1 SMP
   RealMemory=64000 AllocMem=0 Sockets=2 Boards=1
   CoreSpecCount=1 CPUSpecList=0-1 MemSpecLimit=4000
   State=IDLE+DRAIN ThreadsPerCore=2 TmpDisk=0 Weight=10
   Partitions=batch,gpu
   Reason=was Weight=3 [root@2025-01-01T00:00:00]

NodeName=n2 CPUTot=8 RealMemory=1000 Gres=(null) State=MIXED Partitions=batch
"""
SHOWN = f"""Configuration data as of {date(900)}
BOOT_TIME               = {date(-100)}
KillWait                = 45 sec
MaxMemPerNode           = UNLIMITED
SLURM_VERSION           = 22.05.8
TopologyPlugin          = topology/none

Cgroup Support Configuration:
ConstrainCores          = yes
"""


def pool(text):
    noted = Assumptions()
    machines = read_pool(Path(save("pool.conf", text)), noted)
    return {each.name: each for each in machines}, {k: n for k, n in noted.items() if n}


def simulator(conf=CONF, *changes, jobs=None, scheduler=CONFIGURED, **listings):
    """The changes are written as for --set."""
    settings = {f"scheduler.{key}": save(f"{key}.txt", text) for key, text in listings.items()}
    if conf:
        texts = [conf] if isinstance(conf, str) else conf
        settings["scheduler.config"] = [save(f"{n}.conf", text) for n, text in enumerate(texts)]
    settings |= dict(map(parse_setting, changes))
    trace = save("sacct.txt", jobs or sacct())
    return Simulator(Scenario.build(jobs=trace, scheduler=scheduler, settings=settings))


def site(*arguments, **listings):
    return simulator(*arguments, **listings).scheduler.site


def summary(*arguments, **listings):
    return simulator(*arguments, **listings).run().summary


def refusal(*arguments, **listings):
    with pytest.raises(InputError) as caught:
        simulator(*arguments, **listings).prepare()
    return str(caught.value)


def tree(found):
    return [(a.parent, a.account, a.user, a.shares) for a in found.associations]


# Syntax and nodes


def test_host_ranges():
    assert expand("r[1-2]n[08-09],login,a@b") == [
        "r1n08",
        "r1n09",
        "r2n08",
        "r2n09",
        "login",
        "a@b",
    ]
    assert expand("n[9-10,098-100]-ib") == [f"n{n}-ib" for n in ("9", "10", "098", "099", "100")]


def test_syntax():
    nodes, _ = pool(
        "\ufeff# a comment\r\nnodename=DEFAULT procs=2 RealMemory = 100 Feature=old\r\n"
        'NODENAME=a1 \\  # goes on\r\n   Features="x\\#1,y" Reason="two words" weight= 7\r\n'
        "NodeName=DEFAULT RealMemory=200\r\nNodeName=a2 Gres= State=idle"
    )
    assert [each.resources for each in nodes.values()] == [
        {"cores": 2, "memory": 100 * MIB},
        {"cores": 2, "memory": 200 * MIB},
    ]
    shown = [(each.attributes["features"], each.attributes["weight"]) for each in nodes.values()]
    assert shown == [("x#1,y", 7), ("old", 1)]


def test_nodes_are_in_slurms_order():
    assert list(pool("NodeName=n10,n9,m1,n010,n02")[0]) == ["m1", "n010", "n02", "n9", "n10"]


@pytest.mark.parametrize(
    ("layout", "cpus", "per_core", "per_socket"),
    [
        ("", 1, 1, 1),
        ("CPUs=12", 12, 1, 1),
        ("Sockets=2 CoresPerSocket=4 ThreadsPerCore=2", 16, 2, 8),
        ("CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2", 8, 1, 4),
        ("CPUs=7 Sockets=2 CoresPerSocket=4", 8, 1, 4),
        ("CPUs=28 CoresPerSocket=14", 28, 1, 14),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=3", 12, 1, 3),
        ("Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 CoreSpecCount=2", 12, 2, 8),
        ("Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 CpuSpecList=0-2", 12, 2, 8),
    ],
)
def test_cpus(layout, cpus, per_core, per_socket):
    node = pool(f"NodeName=a {layout}")[0]["a"]
    sizes = node.attributes["cpus_per_core"], node.attributes["cpus_per_socket"]
    assert (node.resources["cores"], *sizes) == (cpus, per_core, per_socket)


@pytest.mark.parametrize(
    ("select", "memory"),
    [
        ("", 900 * MIB),
        ("SelectTypeParameters=CR_Core", None),
        ("SelectType=select/linear", None),
        ("SelectType=select/linear SelectTypeParameters=CR_Memory", 900 * MIB),
        ("FastSchedule=1", None),
    ],
)
def test_memory_counts_where_it_is_consumable(select, memory):
    nodes, _ = pool(f"{select}\nNodeName=a RealMemory=1000 MemSpecLimit=100")
    assert nodes["a"].resources.get("memory") == memory


def test_generic_resources():
    conf = "NodeName=a Gres=gpu:p100:2,gpu:v100,tmp:2K,fs:no_consume:1\nNodeName=b Gres=gpu:4\n"
    gres = (
        "NodeName=b Name=gpu Type=A100 File=/dev/nvidia[0-3] Cores=0-3\nNodeName=b Name=mps Count=9"
    )
    run = simulator([conf, gres])
    a, b = (drone.total for drone in run.context.offer.drones)
    assert a.pop("fs") > 1e12
    assert a == {"cores": 1, "gpus": 3, "gpu:p100": 2, "gpu:v100": 1, "tmp": 2048}
    assert b == {"cores": 1, "gpus": 4, "gpu:a100": 4}
    assert run.run().summary["config_not_used"] == [
        "gres.conf's mps on nodes without that Gres",
        "gres.Cores",
    ]


def test_partitions_node_sets_and_nodes_that_run_nothing():
    nodes, noted = pool(
        "NodeName=DEFAULT RealMemory=10\nNodeName=a[1-2] Features=big\nNodeName=b[1-3]\n"
        "NodeName=c State=FUTURE\nNodeName=d State=CLOUD\nNodeName=e State=DRAIN\nNodeName=login\n"
        "DownNodes=b3 Reason=power\nNodeSet=large Feature=big Nodes=d\n"
        "PartitionName=DEFAULT Nodes=b[1-3],c,e\nPartitionName=One\nPartitionName=two Nodes=large,b1"
    )
    assert {name: each.attributes["partition"] for name, each in nodes.items()} == {
        "a1": "two",
        "a2": "two",
        "b1": "one,two",
        "b2": "one",
        "d": "two",
    }
    assert noted == {"nodes_out_of_service_left_out": 3, "nodes_in_no_partition_left_out": 1}
    returning = "ReturnToService=2\nNodeName=a State=DOWN\nPartitionName=p Nodes=ALL"
    assert list(pool(returning)[0]) == ["a"]


def test_includes():
    save("main-nodes.conf", "NodeName=a\ninclude more/*.conf")
    save("more/1.conf", "NodeName=b")
    save("more/2.conf", "NodeName=c")
    save("parts.conf", "PartitionName=p Nodes=ALL")
    text = "ClusterName=Main\nInclude %c-nodes.conf\nInclude /no/such/slurm/parts.conf"
    assert [each.attributes["partition"] for each in pool(text)[0].values()] == ["p"] * 3
    assert summary(CONF + "Include local.conf")["config_not_used"] == ["Include local.conf"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ClusterName=a\nInclude nodes.conf", "line 2: Include 'nodes.conf' is not there"),
        ("NodeName=a\nInclude b.conf\nPartitionName=p Nodes=a,b", "Include 'b.conf' is not there"),
        ("NodeName=a\nInclude 0.conf", "line 2: Include '0.conf' includes a file that includes it"),
        ("NodeName=a\nPartitionName=p Nodes=a,b", "line 2: Nodes 'a,b' has b, which no NodeName"),
        ("NodeName=a\nNodeName=a", "line 2: NodeName 'a' has a again"),
        ("NodeName=a[1-2", "bracket"),
        ("NodeName=a[3-1]", "is not a range"),
        ("NodeName=a[1-99999]b[1-99999]", "more than 1,000,000"),
        ("NodeName=a CPUs=many", "line 1: CPUs 'many' is not a number"),
        ("NodeName=a State=asleep", "is none of"),
        ("NodeName=a 4 CPUs", "line 1: expected NAME=VALUE"),
        ("NodeName=a\nPriorityMaxAge=1 week", "line 2: expected NAME=VALUE"),
        ("NodeName=a\nPriorityMaxAge=week", "line 2: PriorityMaxAge 'week' is not a time"),
        ("Dear colleague", "not a Slurm configuration"),
    ],
)
def test_bad_configurations(text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize("text", [NODES, NODES.replace("\n   ", " "), SHOWN + NODES + NODES])
def test_scontrols_nodes(text):
    nodes, noted = pool(text)
    assert nodes["n1"].attributes == {
        "features": "fast,ib",
        "weight": 10,
        "cpus_per_core": 2,
        "cpus_per_socket": 8,
        "partition": "batch,gpu",
    }
    assert [nodes[name].resources["cores"] for name in nodes] == [14, 8]
    assert nodes["n1"].resources["gpu:a100"] == 2
    assert noted == {"nodes_down_in_scontrol_taken_as_up": 1}
    assert "2 drones with 22 cores" in cli("inspect", "pool.conf")


# Parameters


def test_parameters():
    found = site(
        CONF + "PriorityDecayHalfLife=1-12\nPriorityCalcPeriod=0:30\nPriorityFlags=NO_FAIR_TREE\n"
        "PriorityWeightTRES=CPU=10,GRES/gpu=5\nAccountingStorageEnforce=safe\nLicenses=ansys:4,x\n"
        "SchedulerParameters=bf_window=60,defer,sched_interval=-1,sched_min_interval=500000\n"
        "PreemptType=preempt/qos\nPreemptMode=REQUEUE\nPreemptParameters=youngest_first\n"
        "DefMemPerCPU=100\nMaxMemPerNode=900\nOverTimeLimit=2\nEpilog=/bin/true\n"
        "PartitionName=own Nodes=n1 Priority=9 DefMemPerNode=300 Shared=EXCLUSIVE State=DOWN "
        'PreemptMode=OFF TRESBillingWeights="CPU=2,Mem=0.25G" AllowQos=High DefaultTime=1:30:00'
    )
    priorities, batch, own = found.priorities, *found.partitions.values()
    assert (priorities.decay_half_life, priorities.calc_period) == (36 * 3600, 60)
    assert (priorities.flags, priorities.weight_tres) == (
        {"no_fair_tree"},
        {"cpu": 10, "gres/gpu": 5},
    )
    assert (found.enforces_limits, found.enforces_safe, found.has_epilog) == (True, True, True)
    assert (found.licences, found.preempt_type) == ({"ansys": 4, "x": 1}, "qos")
    assert found.passes == Passes(
        bf_window=3600,
        defer=True,
        sched_interval=inf,
        sched_min_interval=0.5,
        preempt_youngest_first=True,
    )
    assert (batch.max_time, batch.over_time_limit, batch.preempt_mode) == (3600, 120, "requeue")
    assert batch.memory == Memory(default_per_cpu=100 * MIB, most_per_node=900 * MIB)
    assert own.memory == Memory(default_per_node=300 * MIB, most_per_node=900 * MIB)
    assert (own.tier, own.job_factor, own.exclusive, own.starts_jobs) == (9, 9, "node", False)
    assert (own.preempt_mode, own.allow_qos, own.default_time) == ("off", {"high"}, 5400)
    assert own.billing_weights == {"cpu": 2, "mem": 0.25 / GIB}
    assert found.exported is None


@pytest.mark.parametrize(
    ("conf", "allocates", "is_multifactor", "rounds_up", "said"),
    [
        ([], "core", True, False, "no scheduler.config"),
        (["ClusterName=a"], "core", True, False, "since 23.11"),
        (["SelectType=select/cons_res"], "core", False, False, "PriorityType=priority/basic"),
        ([SHOWN], "node", False, False, "SelectType=select/linear"),
        ([SHOWN.replace("22.05.8", "24.05.3")], "core", True, False, "since 23.11"),
        ([SHOWN.replace("22.05.8", "24.05.4-1")], "core", True, True, "since 23.11"),
        ([SHOWN.replace("22.05.8", "25.05.1")], "core", True, True, "since 23.11"),
    ],
)
def test_defaults_follow_the_release(conf, allocates, is_multifactor, rounds_up, said):
    run = simulator(conf, "procs=1")
    found = run.scheduler.site
    assert (found.allocates, found.priorities.is_multifactor) == (allocates, is_multifactor)
    assert found.passes.rounds_plans_up == rounds_up
    assert said in run.run().summary["warnings"][0]


def test_slurm_conf_goes_before_scontrol_which_adds_to_it():
    shown = "PartitionName=extra\n  Nodes=n2 MaxTime=00:05:00 PreemptMode=OFF TotalCPUs=4\n"
    files = [SHOWN + NODES + NODES.replace("=n2", "=n3") + shown, CONF + "KillWait=10"]
    run = simulator(files, "scheduler.PreemptType=preempt/qos", "scheduler.PreemptMode=CANCEL")
    found, outcome = run.scheduler.site, run.run().summary
    assert (found.kill_wait, found.boot_time) == (10, MORNING.timestamp() - 100)
    assert (found.partitions["extra"].max_time, found.partitions["extra"].preempt_mode) == (
        300,
        "cancel",
    )
    assert (outcome["cores"], outcome["config_not_used"]) == (8, [])
    assert outcome["assumptions"]["nodes_only_in_scontrol_left_out"] == 1
    assert "slurm.conf and scontrol differ in KillWait; slurm.conf is used" in outcome["warnings"]


def test_weights_have_slurms_units():
    found = site(
        CONF + "PriorityWeightTRES=CPU=2k,Mem=-1024G\n"
        "PartitionName=p Nodes=ALL TRESBillingWeights=Mem=0.25GB\n"
        "PartitionName=q Nodes=ALL TRESBillingWeights=Mem=3K\n"
    )
    assert found.priorities.weight_tres == {"cpu": 2 / 1024, "mem": -1}
    assert [found.partitions[name].billing_weights["mem"] for name in "pq"] == [0.25 / GIB, 3 / MIB]


def test_values_past_slurms_bounds_leave_the_default():
    conf = CONF + "SchedulerParameters=bf_window=43201,bf_resolution=3600"
    assert site(conf).passes == Passes(bf_resolution=3600)
    assert summary(conf)["config_not_used"] == ["bf_window=43201"]
    assert "from 1 to 43,200" in refusal(CONF, "scheduler.bf_window=43201")


@pytest.mark.parametrize(("jobs", "warns"), [("", False), ("-1", False), ("3", True)])
def test_only_limits_that_are_set_bring_a_warning_if_not_enforced(jobs, warns):
    listing = f"Name|Priority|GrpTRES|MaxJobsPU\nnormal|0||{jobs}\n"
    said = summary(CONF, "scheduler.AccountingStorageEnforce=none", qos=listing)["warnings"]
    assert any("do not hold" in each for each in said) == warns


def test_the_printed_summary_lists_the_parameters():
    result = simulator(associations=ASSOCIATIONS, qos=QOS).run()
    used, said = result.summary["config_used"], str(result)
    assert len(", ".join(used)) > 100
    assert all(name in said for name in used)


def test_every_parameter_is_used_or_listed():
    outcome = summary(
        CONF + "TopologyPlugin=topology/tree\nCompleteWait=0\nSlurmUser=slurm\nNewKnob=3\n"
        "PreemptMode=SUSPEND,GANG\nSchedulerParameters=bf_continue,bf_interval=0,bf_window=90\n"
        "PriorityFlags=MAX_TRES,INCR_ONLY\nPartitionName=p OverSubscribe=FORCE:2 AllowGroups=ALL",
        qos="Name|Priority|UsageThres|MaxJobsAccruePU|Flags\nlow|1|0.5|0|RequiresReservation\n",
    )
    assert sorted(outcome["config_not_used"]) == [
        "NewKnob",
        "PreemptMode=GANG",
        "PriorityFlags=INCR_ONLY",
        "TopologyPlugin",
        "bf_continue",
        "bf_interval=0",
        "partitions.OverSubscribe=FORCE:2",
        "qoses.Flags=REQUIRESRESERVATION",
        "qoses.MaxJobsAccruePU",
        "qoses.UsageThres",
    ]
    used = outcome["config_used"]
    assert (used["bf_window"], used["partitions.MaxTime"]) == (90, "batch: 60")


# Listings


def test_listings():
    other = "other|root|||1||\nother|bio|root||99||\n"
    jobs = sacct((1, 0), (2, 0, "bob", "Bio", "High"), (3, 0, "cy", "new", "odd"))
    run = simulator(associations=ASSOCIATIONS + other, qos=QOS, jobs=jobs)
    found, outcome = run.scheduler.site, run.run().summary
    assert tree(found) == [
        ("", "root", "", 1),
        ("root", "science", "", 40),
        ("science", "bio", "", 10),
        ("bio", "bio", "ann", None),
        ("bio", "bio", "bob", 1),
        ("root", "root", "root", 1),
        ("root", "new", "", 1),
        ("new", "new", "cy", 1),
    ]
    assert [each.limits for each in found.associations[1:4]] == [
        {("MaxJobs", "jobs"): 5},
        {("GrpTRES", "cpu"): 8, ("GrpTRES", "mem"): GIB},
        {},
    ]
    assert sorted(found.qos) == ["high", "normal", "odd"]
    assert (found.qos["high"].priority, found.qos["high"].flags) == (100, {"denyonlimit"})
    assert found.qos["high"].limits == {
        ("MaxJobsPU", "jobs"): 2,
        ("MaxTRESPU", "gres/gpu"): 1,
        ("GrpTRESMins", "cpu"): 600,
    }
    assert outcome["assumptions"]["associations_not_listed_given_one_share"] == 3
    assert "AccountingStorageEnforce lacks `limits`" in outcome["warnings"][0]


@pytest.mark.parametrize(
    "text",
    [
        ASSOCIATIONS.replace("\n", "|\r\n"),
        "$ sacctmgr\n\n" + ASSOCIATIONS.replace("cpu=8,mem=1G", '"cpu=8,mem=1G"').replace("|", ","),
        "".join('"' + line.replace("|", '";"') + '"\n' for line in ASSOCIATIONS.splitlines()),
        "Account|User|Share\nroot||1\n science||40\n  bio||10\n   bio|ann|parent\n",
        "# To edit\nCluster - 'main':Fairshare=1\nParent - 'root'\n"
        "Account - 'science':Description='a: b=c':Fairshare=40\nParent - 'science'\n"
        "Account - 'bio':GrpTRES=gres/gpu:a100=2:MaxWallDurationPerJob=1:00:00:Fairshare=10\n"
        "Parent - 'bio'\nUser - 'ann':DefaultAccount='bio':Fairshare=2147483647\n",
    ],
)
def test_other_forms_of_the_associations(text):
    assert tree(site(associations=text)) == tree(site(associations=ASSOCIATIONS))


def test_a_dump_with_qos():
    dump = "QOS - 'gpu':Priority=5:MaxTRESPerUser=gres/gpu:a100=2:MaxWallDurationPerJob=90\nCluster - 'main'\n"
    limits = site(associations=dump).qos["gpu"].limits
    assert limits == {("MaxTRESPU", "gres/gpu:a100"): 2, ("MaxWall", "wall"): 5400}


def test_associations_that_lack_parents_or_a_listing():
    flat = summary(associations="Account|User|Share\nbio||1\nbio|ann|1\nmath||2\n")
    assert "ParentName" in flat["warnings"][0]
    assert summary()["assumptions"]["associations_from_the_trace_with_equal_shares"] == 2


@pytest.mark.parametrize(
    ("listings", "cause"),
    [
        ({"qos": ASSOCIATIONS}, "line 1: this lists `assoc`"),
        ({"qos": "      Name   Priority\n---------- ----------\n    normal  0\n"}, "sacctmgr -P"),
        ({"qos": "normal|0\n"}, "with its header"),
        ({"qos": QOS + "low|1\n"}, "line 3: expected 6 cells"),
        ({"qos": "Name|GrpTRES\nlow|64\n"}, "line 2: GrpTRES '64' is not a list"),
        ({"associations": "Account|User|ParentName\na||b\nb||a\n"}, "circle"),
        ({"associations": "Cluster|Account|User\nx|a|\ny|a|\n"}, "none is the ClusterName main"),
    ],
)
def test_bad_listings(listings, cause):
    assert cause in refusal(**listings)


RESERVED = f"Name|NodeName|Flags|TRES|TimeStart|TimeEnd\nFix|n[1-2]|DAILY|cpu=3,license/x=2|{date(100)}|{date(300)}\n"


@pytest.mark.parametrize(
    ("changes", "times"),
    [
        ([], (100, 300, -100)),
        (["workload.timezone=Asia/Tokyo"], (100, 300, -100)),
        (["workload.density=0.5", "workload.start=10"], (60, 160, -40)),
        (["workload.start_date=2030-01-01", "workload.density=2"], (200, 600, -200)),
    ],
)
def test_dates_move_with_the_submits(changes, times):
    run = simulator([CONF, SHOWN], *changes, reservations=RESERVED)
    found, epoch = run.scheduler.site, run.context.trace.epoch
    (own,) = found.reservations
    assert (own.start - epoch, own.end - epoch, found.boot_time - epoch) == times
    assert (own.name, own.nodes, own.cpus, own.every) == ("fix", {"n1", "n2"}, 3, None)
    assert own.licences == {"x": 2}


def test_dates_are_in_the_zone_that_the_trace_shows():
    jobs = "JobID|Submit|Start|End|Elapsed|NCPUS\n1|2025-03-30T01:00:00|2025-03-30T01:30:00|2025-03-30T03:30:00|01:00:00|1\n"
    run = simulator([CONF, "BOOT_TIME = 2025-03-30T00:00:00"], jobs=jobs)
    assert run.scheduler.site.boot_time - run.context.trace.epoch == -3600


def test_scontrols_reservations_repeat():
    text = f"ReservationName=class StartTime={date(0)} EndTime={date(60)}\n  Nodes=n1 Flags=WEEKEND,MAGNETIC\n  TRES=cpu=4\n"
    run = simulator(reservations=text)
    found = [
        (r.start - MORNING.timestamp(), r.every, r.cpus) for r in run.scheduler.site.reservations
    ]
    assert found == [(5 * 86400, 7 * 86400, None), (6 * 86400, 7 * 86400, None)]
    assert run.run().summary["config_not_used"] == ["reservations.Flags=MAGNETIC"]
    no_nodes = summary(reservations=f"Name|TimeStart|TimeEnd\nfix|{date(0)}|{date(9)}\n")
    assert "Nodenames" in no_nodes["config_not_used"][0]


# Changes


def test_changes():
    changes = """PriorityWeightFairshare=2e4 prioritydecayhalflife=00:05:00 PriorityUsageResetPeriod=NONE
    SchedulerParameters=bf_interval=60,defer bf_interval=90 DefMemPerCPU=10 partitions.Batch.MaxTime=7-0
    partitions.batch.PriorityTier=3 partitions.batch.Nodes=n2 nodes.n[1-2].Weight=5 nodes.n2.CPUs=6
    accounts.bio.GrpTRES=cpu=64 accounts.science.MaxJobs=-1 users.ann.Share=7 users.j.Doe-x.MaxWall=30
    qoses.high.MaxJobsPerUser=9 qoses.high.MaxTRESPU=-1 qoses.high.GrpCPUMins=-1""".split()
    conf = (
        CONF.replace("MaxTime", "Priority=8 MaxTime")
        + "PriorityUsageResetPeriod=DAILY DefMemPerNode=5"
    )
    jobs = sacct((1, 0), (2, 0, "j.Doe-x"))
    run = simulator(
        conf, *(f"scheduler.{c}" for c in changes), associations=ASSOCIATIONS, qos=QOS, jobs=jobs
    )
    for found in run.scheduler.site, Simulator(run.scenario).scheduler.site:
        priorities, batch = found.priorities, found.partitions["batch"]
        assert (priorities.weight_fair_share, priorities.decay_half_life) == (20000, 300)
        assert priorities.usage_reset_period == "none"
        assert found.passes == Passes(bf_interval=90, defer=True)
        assert (batch.max_time, batch.tier, batch.job_factor) == (7 * 86400, 3, 8)
        assert batch.memory == Memory(default_per_cpu=10 * MIB)
        science, bio, ann, doe = found.associations[1:5]
        assert (science.limits, ann.limits, ann.shares) == ({}, {}, 7)
        assert bio.limits == {("GrpTRES", "cpu"): 64, ("GrpTRES", "mem"): GIB}
        assert doe.limits == {("MaxWall", "wall"): 1800}
        assert found.qos["high"].limits == {("MaxJobsPU", "jobs"): 9}
        assert found.exported.partitions["batch"].max_time == 3600
    (drone,) = run.context.offer.drones
    assert (drone.name, drone.cores, drone.attributes["weight"]) == ("n2", 6, 5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("PriorityWeightFairshar=1", "did you mean 'priorityweightfairshare'"),
        ("TopologyPlugin=topology/tree", "is not modelled"),
        ("SchedulerParameters=bf_licenses", "has bf_licenses, which is unknown or not modelled"),
        ("PriorityFlags=INCR_ONLY", "not modelled"),
        ("PriorityType=priority/best", "not modelled"),
        ("bf_interval=0", "scheduler.bf_interval '0' must be from 1 to 10,800"),
        ("PriorityWeightAge=-1", "is not a number"),
        ("partitions.bach.MaxTime=1", "did you mean 'batch'"),
        ("partitions.batch.MaxTim=1", "did you mean 'maxtime'"),
        ("partitions.batch.OverSubscribe=FORCE", "not modelled"),
        ("partitions.batch.QOS=new", "no QOS of the site"),
        ("partitions.batch.Nodes=n[1-3]", "has n3"),
        ("partitions.batch=3", "NAME.PARAMETER"),
        ("nodes.n3.Weight=1", "no node of the site"),
        ("accounts.nobody.Fairshare=1", "the site has no 'nobody'"),
        ("accounts.bio.GrpTRES=cpus=1", "no TRES"),
        ("qoses.normal.UsageThres=1", "not modelled"),
        ("interval=30", "sched_interval"),
    ],
)
def test_changes_that_would_do_nothing_are_refused(change, cause):
    assert cause in refusal(CONF, f"scheduler.{change}")


def test_changes_that_need_something_else():
    assert "needs a pool" in refusal(CONF, "scheduler.nodes.n1.Weight=2", "procs=4")
    basic = summary(CONF, "scheduler.PriorityType=priority/basic", "scheduler.PriorityWeightAge=1")
    assert "scheduler.PriorityWeightAge has no effect" in basic["warnings"][0]
    repeated = site(
        CONF + "SchedulerParameters=bf_continue", "scheduler.SchedulerParameters=bf_continue,defer"
    )
    assert repeated.passes.defer


def test_a_run_repeats_and_can_be_varied():
    simulator(CONF, "scheduler.KillWait=5", associations=ASSOCIATIONS).run("first")
    written = tomllib.loads(Path("first/scenario.toml").read_text())
    assert Path(written["pools"]["slurm"]["file"]).name == "0.conf"
    assert (written["scheduler"]["killwait"], "prioritytype" in written["scheduler"]) == (5, False)

    def cores(**settings):
        return lapis_sim.run("first/scenario.toml", settings=settings).summary["cores"]

    assert cores(**{"pools.new.cores": 3}) == 11
    assert cores(**{"scheduler.config": save("big.conf", CONF.replace("1-2", "1-3"))}) == 12
    assert cores(**{"scheduler.SelectTypeParameters": "CR_Core"}) == 8


@pytest.mark.parametrize("other", ["easy", "htcondor"])
def test_another_scheduler_takes_the_nodes(other):
    gres = "NodeName=n1 Name=gpu Type=a100 Count=1"
    simulator([CONF.replace("CPUs=4", "CPUs=4 Gres=gpu"), gres], qos=QOS).run("first")
    run = Simulator(Scenario.build("first/scenario.toml", scheduler=other))
    assert [drone.total.get("gpu:a100") for drone in run.context.offer.drones] == [1, None]
    assert (
        f"`{other}` takes only the nodes from Slurm's configuration"
        in run.run().summary["warnings"]
    )


def test_a_pool_of_slurms_nodes_follows_the_configuration():
    save("nodes.txt", NODES)
    run = simulator(CONF + "SelectTypeParameters=CR_CPU", "pools.nodes.File=nodes.txt")
    assert [(d.cores, d.free_memory) for d in run.context.offer.drones] == [(14, inf), (8, inf)]
    alone = simulator(None, f"pools.own.file={save('slurm.conf', CONF)}")
    assert alone.scheduler.site.partitions["batch"].max_time == 3600


def test_a_slurm_conf_makes_slurm_the_default():
    assert summary(scheduler=None)["scheduler"] == "slurm"
    for text, name in (CONF, "slurm"), (NODES, "easy"):
        assert lapis_sim.run(jobs="sacct.txt", pool=save("pool", text)).summary["scheduler"] == name


def test_the_form_keeps_a_sites_changes():
    from lapis_sim.ui.form import to_scenario, to_texts

    changes = "scheduler.PriorityMaxAge=7-0", "scheduler.nodes.n[1-2].Weight=5"
    texts = to_texts(simulator(CONF, *changes, scheduler="slurm").scenario, Path.cwd())
    run = Simulator(to_scenario(texts, Path.cwd()))
    assert texts["scheduler.prioritymaxage"] == "7-0"
    assert [drone.attributes["weight"] for drone in run.context.offer.drones] == [5, 5]


@needs_data
@pytest.mark.parametrize("name", ["site", "plain"])
def test_all_forms_of_a_real_site_agree(name):
    def described(conf, associations):
        files = {"config": [str(folder / file) for file in conf]}
        files["associations"] = str(folder / associations)
        settings = {f"scheduler.{key}": value for key, value in files.items()}
        run = Simulator(
            Scenario.build(jobs=folder / "sacct.txt", scheduler=CONFIGURED, settings=settings)
        )
        found = run.scheduler.site
        return (
            [(drone.name, drone.total, drone.attributes) for drone in run.context.offer.drones],
            [vars(each) for each in found.partitions.values()],
            {(a.account, a.user): vars(a) for a in found.associations},
            (found.passes, found.priorities, found.allocates, found.enforces_limits),
        )

    folder = DATA / "slurm" / name
    shown = [f"scontrol-{what}.txt" for what in ("config", "nodes", "partitions")]
    assert described(["slurm.conf"], "sacctmgr-assoc.txt") == described(shown, "sacctmgr-dump.cfg")
