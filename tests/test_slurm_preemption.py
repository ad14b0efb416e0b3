"""Who is preempted, and what becomes of them."""

import pytest
from slurm_cases import cases, checked, job, run, site
from support import column, starts

from lapis_sim import Simulator, explain

TIERS = {"nodes": 1, "PreemptType": "preempt/partition_prio", "PreemptMode": "REQUEUE"}
TIERS["partitions"] = [f"{name} Nodes=ALL PriorityTier={n}" for n, name in enumerate("abc", 1)]
BY_QOS = TIERS | {"PreemptType": "preempt/qos", "qoses__high__Preempt": "normal"}
CANCEL, SUSPEND = (TIERS | {"PreemptMode": mode} for mode in ("CANCEL", "SUSPEND,GANG"))


def low(cpus=4, options="", **more):
    return job(cpus, options, **{"run": 1000, "limit": 20} | more)


def high(cpus=4, options="", at=100, **more):
    return job(cpus, f"-p c {options}", at=at, run=50, QOS="high", **more)


PAIR = [low(), high()]
UNTOUCHED, REQUEUED = [(0, 1000), (1000, 1050)], [(221, 1221), (100, 150)]
CANCELLED = [(0, 100), (100, 150)]


@cases({
    "none": (PAIR, TIERS | {"PreemptType": "preempt/none"}, UNTOUCHED),
    "OFF": (PAIR, TIERS | {"partitions__a__PreemptMode": "OFF"}, UNTOUCHED),
    "the same tier": ([low(4, "-p c"), high()], TIERS, UNTOUCHED),
    "REQUEUE": (PAIR, TIERS, REQUEUED),
    "CANCEL": (PAIR, CANCEL, CANCELLED),
    "JobRequeue": (PAIR, TIERS | {"JobRequeue": 0}, CANCELLED),
    "--requeue": ([low(4, "--requeue"), high()], TIERS | {"JobRequeue": 0}, REQUEUED),
    "--no-requeue": ([low(4, "--no-requeue"), high()], TIERS, CANCELLED),
    "srun": ([low(command="srun"), high()], TIERS, CANCELLED),
    "SUSPEND": (PAIR, SUSPEND, [(150, 1050), (100, 150)]),
    "twice": ([*PAIR, high(at=200)], SUSPEND, [(250, 1100), (100, 150), (200, 250)]),
    "memory stays held": ([low(4, "--mem=5G"), high(4, "--mem=5G")], SUSPEND, UNTOUCHED),
    "licences stay held": (
        [low(4, "-w n1 -L x:2"), high(4, "-w n1"), job(1, "-L x", at=110)],
        SUSPEND | {"nodes": 2},
        [(150, 1050), (100, 150), (1050, 1150)],
    ),
    "it still counts": (
        [low(4, "-w n1"), high(4, "-w n1", User="bob"), job(1, at=110)],
        SUSPEND | {"nodes": 2, "users__ann__MaxJobs": 1},
        [(150, 1050), (100, 150), (1050, 1150)],
    ),
    "GraceTime": (PAIR, CANCEL | {"partitions__a__GraceTime": 30}, [(0, 130), (130, 180)]),
    "PreemptExemptTime": (PAIR, CANCEL | {"PreemptExemptTime": "5:00"}, [(0, 300), (300, 350)]),
    "by QOS": (PAIR, BY_QOS, REQUEUED),
    "not listed": ([low(QOS="other"), high()], BY_QOS, UNTOUCHED),
    "the QOS's mode": (PAIR, BY_QOS | {"qoses__normal__PreemptMode": "cancel"}, CANCELLED),
    "its grace": (PAIR, BY_QOS | {"qoses__normal__GraceTime": 30}, [(251, 1251), (130, 180)]),
    "its exemption": (PAIR, BY_QOS | {"qoses__normal__PreemptExemptTime": "30:00"}, UNTOUCHED),
    "by backfilling": (PAIR, CANCEL | {"sched_interval": -1}, CANCELLED),
    "not for a job over a limit": (
        [low(2, "-N2 --mem=1G"), high(8, "--mem=1G")],
        CANCEL | {"nodes": 2, "qoses__high__GrpTRES": "mem=1G", "more": {"until": 1100}},
        [(0, 1000), (None, None)],
    ),
})  # fmt: skip
def test_last_starts_and_ends(jobs, settings, expected):
    assert run(jobs, **settings).jobs.select("starting_time", "finish_time").rows() == expected


def test_a_resumed_job_keeps_the_priority_of_its_start():
    result = run(PAIR, **SUSPEND, PriorityWeightPartition=70)
    assert column(result, "priority") == [70, 70]
    assert "from where it had been suspended" in explain(result, 1)


@pytest.mark.parametrize("first", [low(2, "-N2 --mem=1G"), job(1, run=1)])
def test_explain_names_the_limit_that_the_chosen_nodes_would_pass(first):
    limited = {"nodes": 2, "qoses__high__GrpTRES": "mem=1G", "more": {"until": 900}}
    result = run([first, high(8, "--mem=1G")], **CANCEL | limited)
    assert "QOSGrpMemLimit (QOS high)" in explain(result, 2)


AGES = [low(2), low(2, at=10), high(2)]
RANKED = {"qoses__high__Preempt": "normal,other", "qoses__normal__Priority": 1}
UNEVEN = [low(1), low(2), low(1), low(3), high(5, "-N1")]
WIDE = [
    low(1, "-w n1"),
    low(1, "-w n2"),
    *(low(2 * n, f"-N2 --ntasks-per-node={n}") for n in (1, 2)),
]
WIDE += [high(6, "-N2 --ntasks-per-node=3")]
ACROSS = [low(2, "-w n1"), low(4, "-N2 --ntasks-per-node=2"), low(2, "-w n2"), high(2, "-N1")]


@cases({
    "the lowest tier": ([low(2, "-p b"), low(2), high(2)], {}, [2]),
    "the lowest QOS": ([low(2), low(2, QOS="other"), high(2)], BY_QOS | RANKED, [2]),
    "the fewest nodes": (ACROSS[1:2] + ACROSS[::2] + ACROSS[3:], {"nodes": 2}, [2]),
    "none if it fits": ([low(2), high(2)], {}, []),
    "none if that is not enough": ([low(2), low(2, "-p c"), high()], {}, []),
    "only on its nodes": ([low(2, "-w n1"), low(2, "-p c -w n1"), low(4, "-w n2"), high(4, "-N1")], {"nodes": 2}, [3]),
    "trimmed": ([low(1), low(3), high(3)], {}, [2]),
    "trimmed twice": (UNEVEN, {"nodes": ["CPUs=7"]}, [2, 4]),
    "preempt_reorder_count": (UNEVEN, {"nodes": ["CPUs=7"], "preempt_reorder_count": 0}, [1, 2, 4]),
    "those on most of its nodes": (WIDE, {"nodes": 2}, [3, 4]),
    "preempt_strict_order": (WIDE, {"nodes": 2, "preempt_strict_order": True}, [1, 2, 4]),
    "the oldest": (AGES, {}, [1]),
    "preempt_youngest_first": (AGES, {"preempt_youngest_first": True}, [2]),
})  # fmt: skip
def test_victims(jobs, settings, expected):
    states = column(run(jobs, **TIERS | settings | {"PreemptMode": "CANCEL"}), "final_state")
    assert [number for number, state in enumerate(states, 1) if state == "killed"] == expected


@pytest.mark.parametrize("holds", [False, True])
def test_a_suspended_job_that_is_queued_again_starts_afresh(holds):
    simulator = Simulator(site([*PAIR, high(at=200)], **SUSPEND))
    simulator.advance(210)
    if holds:
        simulator.hold(1)
    simulator.release(1)
    result = checked(simulator.run())
    assert (starts(result)[0], column(result, "finish_time")[0]) == (250, 1250)
