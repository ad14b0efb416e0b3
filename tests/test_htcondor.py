"""Each modelled rule of HTCondor's negotiation, worked out by hand, and a real pool's run."""

from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    cli,
    column,
    job,
    machine,
    refusal,
    simulate,
    starts,
    swf,
    table,
    write,
)

import lapis_sim
from lapis_sim.scheduling.condor.groups import Groups, GroupSettings


def condor(jobs, pool, until=None, **settings):
    own = {key if "__" in key else f"scheduler__{key}": value for key, value in settings.items()}
    return simulate(jobs, pool, "htcondor", until=until, **own)


def of(owner, count, **fields):
    return [job(Owner=owner, **fields) for _ in range(count)]


def started_at(result, time):
    return Counter(result.jobs.filter(pl.col("starting_time") == time)["owner"])


def test_it_is_the_default_for_htcondor_traces():
    assert lapis_sim.run(jobs=table("j.csv", [job()]), procs=1).summary["scheduler"] == "htcondor"


def test_a_submit_brings_the_next_cycle_forward_down_to_the_delay():
    jobs = [job(0, 30, Owner="a"), job(3, 999, Owner="b"), job(4, 999, Owner="c")]
    result = condor(jobs, [machine(1, count=2)], priority_factors={"c": 2000})
    assert starts(result) == [0, 20, 80]


def test_idle_cycles_keep_their_rhythm():
    # Cycles fall at 0, 60, ..., 600, so the submit at 605 waits for the delay and that at 700 not.
    assert starts(condor([job(0, 1), job(605, 1), job(701, 1)], [machine()])) == [0, 620, 701]


def test_the_default_is_best_fit_and_job_rank_only_breaks_its_ties():
    pool = [
        machine(8, 1000, Speed=9),
        machine(4, 2000, Speed=8),
        machine(4, 1000, Speed=1),
        machine(4, 1000, Speed=2),
    ]
    assert column(condor([job()], pool), "drone") == ["pool-3"]
    assert column(condor([job()], pool, job_ad="Rank = Speed"), "drone") == ["pool-4"]
    assert column(condor([job()], pool, machine_ad="Rank = Speed"), "drone") == ["pool-1"]


def test_the_post_job_rank_prefers_fast_machines_and_low_slot_ids():
    pool = [machine(KFlops=5, SlotID=1), machine(KFlops=9, SlotID=3), machine(KFlops=9, SlotID=2)]
    assert column(condor([job()], pool), "drone") == ["pool-3"]


def test_ranks_are_rounded_to_32_bits_and_a_failed_one_loses():
    pool = [machine(2, Speed=None), machine(4, Speed=16777216), machine(8, Speed=16777217)]
    assert column(condor([job()], pool, pre_job_rank="Speed"), "drone") == ["pool-2"]
    assert column(simulate([job()], pool, scheduler__pre_job_rank="Speed"), "drone") == ["pool-3"]


def test_requests_are_rounded_up_when_the_slot_is_cut():
    assert started_at(condor(of("a", 3, memory=1000), [machine(3, 3000)]), 0) == {"a": 2}
    assert started_at(condor(of("a", 3, memory=1000), [machine(3, 3000)], memory_quantum=1), 0) == {
        "a": 3
    }
    assert started_at(condor(of("a", 3, disk=1100), [machine(3, disk=4)]), 0) == {"a": 2}
    assert starts(condor([job(memory=1000)], [machine(1, 1000)])) == [0]


def test_two_equal_users_split_slots_of_4_and_8_cores_as_4_to_8():
    result = condor(of("a", 12) + of("b", 12), [machine(4), machine(8)])
    assert sorted(started_at(result, 0).values()) == [4, 8]


def test_with_a_consumption_policy_they_split_evenly():
    result = condor(of("a", 12) + of("b", 12), [machine(4), machine(8)], consumption_policy=True)
    assert started_at(result, 0) == {"a": 6, "b": 6}


def test_a_partitionable_slot_is_matched_once_a_cycle():
    assert starts(condor(of("a", 1) + of("b", 1), [machine(8)], priority_factors={"b": 2000})) == [
        0,
        60,
    ]
    assert starts(condor(of("a", 3, run=999), [machine(8)], claim_leftovers=False)) == [0, 60, 120]


def test_leftovers_are_filled_a_slot_at_a_time_as_observed():
    assert column(condor(of("a", 5), [machine(4), machine(2)]), "drone") == [
        f"pool-{n}" for n in (2, 1, 2, 1, 1)
    ]


def test_a_static_slot_holds_one_job():
    result = condor(of("a", 2), [machine(4)], pools__pool__partitionable=False)
    assert (starts(result), column(result, "claimed_cores")) == ([0, 100], [4, 4])


@pytest.mark.parametrize(
    ("worklife", "expected"),
    [(0, [0, 120, 240, 360]), (200, [0, 100, 240, 340]), (-1, [0, 100, 200, 300])],
)
def test_claims_are_reused_until_their_worklife(worklife, expected):
    assert starts(condor(of("a", 4), [machine()], claim_worklife=worklife)) == expected


def test_a_claim_keeps_its_size_and_its_unused_cores_are_reported():
    result = condor([job(0, 10, 4), *[job(0, 10)] * 3], [machine(4)])
    assert starts(result) == [0, 10, 20, 30]
    assert result.summary["claimed_unused_core_hours"] == pytest.approx(3 * 30 / 3600)


def test_a_reused_claim_shows_its_own_size_to_requirements():
    jobs = [job(0, 10, 2, Most=9), job(1, 10, 1, Most=2)]
    assert starts(
        condor(jobs, [machine(4)], job_ad="Requirements = Cpus <= Most", cycle_delay=60)
    ) == [0, 10]


def test_released_cores_wait_for_the_next_cycle():
    assert starts(condor([job(0, 58, Owner="a"), job(5, Owner="b")], [machine()])) == [0, 80]


def test_a_submitters_jobs_go_by_priority_then_cluster_and_process():
    keys = [(0, 0, 2, 1), (0, 0, 2, 0), (0, 5, 3, 0), (1, -5, 4, 0), (0, 0, 1, 9)]
    jobs = [
        job(
            run=10, **dict(zip(("PreJobPrio1", "JobPrio", "ClusterId", "ProcId"), key, strict=True))
        )
        for key in keys
    ]
    assert starts(condor(jobs, [machine()])) == [40, 30, 10, 0, 20]


def test_an_unmatched_request_blocks_no_later_one():
    assert starts(condor([job(0, 500), job(30, 9, 2), job(30, 9)], [machine(2)])) == [0, 510, 30]


def test_real_priority_follows_usage_with_the_half_life():
    # 8 cores for one half-life, then nothing for one: (0.5 + 8) / 2, and half of that.
    jobs = [job(0, 600, 8, Owner="a"), job(600, 1, Owner="b"), job(1200, 1, Owner="b")]
    result = condor(jobs, [machine(8)], priority_halflife=600, priority_factors={"a": 10})
    priorities = result.table("priorities").filter(submitter="a")
    at = {
        time: (real, effective)
        for time, real, effective in priorities.select(
            "time", "real_priority", "effective_priority"
        ).rows()
    }
    assert at[0] == (0.5, 5)
    assert at[600] == pytest.approx((4.25, 42.5))
    assert at[1200] == pytest.approx((2.125, 21.25))


def test_the_submitter_is_the_accounting_user():
    jobs = of("pilot", 4, AcctGroupUser="a") + of("pilot", 4, AcctGroupUser="b")
    assert started_at(condor(jobs, [machine(count=4)]), 0) == {"a": 2, "b": 2}


def test_slices_are_inverse_to_priority_and_what_one_leaves_is_spun_again():
    # In the second case, b's limit in the second spin is 14 * 2/3 - 4, so it takes 5 of the last 6.
    pool, factors = [machine(count=14)], {"a": 1, "b": 2, "c": 4}
    assert started_at(
        condor(of("a", 20) + of("b", 20) + of("c", 20), pool, priority_factors=factors), 0
    ) == {"a": 8, "b": 4, "c": 2}
    assert started_at(
        condor(of("a", 2) + of("b", 20) + of("c", 20), pool, priority_factors=factors), 0
    ) == {"a": 2, "b": 9, "c": 3}


def test_factors_of_1_to_2_settle_at_shares_of_root_2_to_1():
    # A share is inverse to usage times factor, so usage settles inverse to the factor's root.
    jobs = of("a", 9000, run=110) + of("b", 9000, run=110)
    result = condor(
        jobs,
        [machine(count=100)],
        15000,
        priority_halflife=600,
        claim_worklife=0,
        priority_factors={"b": 2000},
    )
    late = Counter(result.jobs.filter(pl.col("starting_time") > 8000)["owner"])
    assert late["a"] / late["b"] == pytest.approx(2**0.5, rel=0.03)


def allocate(cores, demand, oversubscribe=True, **groups):
    settings = {name.replace("_", "."): GroupSettings(**own) for name, own in groups.items()}
    return Groups(settings, False, oversubscribe).allocate(cores, demand)


def test_static_quotas_come_first_and_dynamic_ones_scale_down_but_never_up():
    wanted = {"a": 99, "b": 99, "c": 99}
    assert allocate(
        100, wanted, a={"quota": 20}, b={"dynamic_quota": 0.25}, c={"dynamic_quota": 0.5}
    ) == {"a": 20, "b": 20, "c": 40}
    assert allocate(
        100, wanted, a={"quota": 20}, b={"dynamic_quota": 1}, c={"dynamic_quota": 1}
    ) == {"a": 20, "b": 40, "c": 40}


def test_static_quotas_are_scaled_only_without_oversubscription():
    groups = {"a": {"quota": 10}, "b": {"quota": 30}}
    assert allocate(20, {"a": 99, "b": 99}, **groups) == {"a": 10, "b": 30}
    assert allocate(20, {"a": 99, "b": 99}, False, **groups) == {"a": 5, "b": 15}


def test_surplus_goes_to_siblings_first_by_quota_and_to_zero_quotas_last():
    takes = {"accept_surplus": True}
    tree = {
        "p": {"quota": 60},
        "p_x": {"quota": 30},
        "p_y": {"quota": 10, **takes},
        "p_z": {"quota": 20, **takes},
    }
    tree |= {"q": {"quota": 40, **takes}, "r": takes}
    assert allocate(100, {"p.x": 0, "p.y": 99, "p.z": 99, "q": 99}, False, **tree) == {
        "p.x": 0,
        "p.y": 20,
        "p.z": 40,
        "q": 40,
    }
    # p accepts no surplus, so it caps its children
    assert allocate(100, {"p.y": 99, "q": 0}, False, **tree) == {"p.y": 60, "q": 0}
    assert allocate(100, {"p.y": 10, "q": 70, "r": 99}, False, **tree) == {
        "p.y": 10,
        "q": 70,
        "r": 20,
    }


def test_groups_in_a_run():
    jobs = (
        of("a", 9, AccountingGroup="Big.a", AcctGroupUser="a")
        + of("b", 9, AcctGroup="big")
        + of("c", 9, AcctGroup="small")
        + of("d", 9)
    )
    groups = {"big": {"quota": 4}, "small": {"dynamic_quota": 0.5}}
    assert started_at(condor(jobs, [machine(count=10)], groups=groups), 0) == {
        "a": 2,
        "b": 2,
        "c": 3,
        "d": 3,
    }
    assert started_at(condor(jobs[:18], [machine(count=10)], groups=groups), 0) == {"a": 2, "b": 2}
    assert started_at(
        condor(jobs[:18], [machine(count=10)], groups=groups, accept_surplus=True), 0
    ) == {"a": 5, "b": 5}
    assert "needs a parent" in refusal(jobs, [machine()], "htcondor", scheduler__groups={"a.b": {}})


def test_the_most_starved_group_goes_first_and_the_groupless_last():
    jobs = of("a", 1, AcctGroup="a", run=999) + [
        job(30, AcctGroup=name, Owner=name) for name in ("none", "a", "b")
    ]
    groups = {"a": {"quota": 2}, "b": {"quota": 2}}
    assert started_at(condor(jobs, [machine(count=2)], groups=groups, accept_surplus=True), 30) == {
        "b": 1
    }


def test_what_a_group_cannot_use_goes_to_others_in_the_next_round():
    jobs = of("a", 4, AcctGroup="a", Fits=False) + of("b", 4, AcctGroup="b", Fits=True)
    groups = {"a": {"quota": 2}, "b": {"quota": 2, "accept_surplus": True}}
    assert started_at(
        condor(jobs, [machine(count=4)], groups=groups, job_ad="Requirements = Fits"), 0
    ) == {"b": 4}


def test_a_group_without_quota_is_named_as_the_reason():
    result = condor(of("a", 1, AcctGroup="g"), [machine()], groups={"g": {}})
    assert column(result, "reason") == ["its group g has no quota, and gets no surplus"]


def test_concurrency_limits():
    jobs = [job(ConcurrencyLimits=limits) for limits in ("'DB:2, x'", "db:2", "Db", None, "db:4")]
    result = condor(jobs, [machine(8)], concurrency_limits={"db": 3})
    # The slot is matched once a cycle, and its leftovers are for jobs with the same limits.
    assert starts(result) == [0, 120, 60, 180, None]
    assert "concurrency limit db" in column(result, "reason")[-1]


#: One-core jobs of another user keep every claim busy, and a four-core job waits
STARVING = [
    *(job(0, 500 + 70 * n, Owner="small") for n in range(40)),
    job(10, 100, 4, Owner="wide"),
]


def test_draining_makes_room_for_a_multi_core_job():
    assert starts(condor(STARVING, [machine(4, count=2)]))[-1] > 9000
    settings = {
        "defrag": {"machines_per_hour": 6, "max_draining": 1},
        "priority_factors": {"wide": 1},
    }
    evicting = condor(STARVING, [machine(4, count=2)], 700, **settings)
    assert evicting.attempts["reason"].to_list() == ["drained"] * 4
    assert starts(evicting)[-1] == 620
    graceful = condor(STARVING, [machine(4, count=2)], 2000, retirement_time="1 d", **settings)
    _, since, until = graceful.table("drains").row(0)
    assert (since, graceful.attempts.is_empty()) == (600, True)
    assert 0 <= starts(graceful)[-1] - until <= 60


def test_the_machine_with_the_least_badput_drains_and_stops_when_whole_enough():
    jobs = [job(0, 9999, 2), job(0, 9999, 2), job(0, 650), job(0, 9999)]
    defrag = {"machines_per_hour": 6, "whole_cores": 3}
    result = condor(
        jobs,
        [machine(4, count=2)],
        700,
        defrag=defrag,
        retirement_time=800,
        consumption_policy=True,
    )
    assert result.table("drains").rows() == [("pool-2", 600, 650)]


HOG = [job(0, 1000, Owner="hog"), job(0, 1000, Owner="hog"), job(300, 50, Owner="new")]
BY_PRIORITY = {
    "preemption_requirements": "RemoteUserPrio > SubmitterUserPrio * 1.2",
    "priority_halflife": 300,
}


def test_preemption_by_priority_needs_requirements_and_can_be_switched_off():
    assert starts(condor(HOG, [machine(2)], preemption=False, **BY_PRIORITY))[2] == 1020
    assert starts(condor(HOG, [machine(2)]))[2] == 1020


def test_priority_preemption_and_retirement_time():
    result = condor(HOG, [machine(2)], preemption=True, **BY_PRIORITY)
    assert (starts(result)[2], result.attempts["reason"].to_list()) == (300, ["preempted"])
    assert (
        starts(condor(HOG, [machine(2)], preemption=True, retirement_time=400, **BY_PRIORITY))[2]
        == 420
    )
    slots = [machine(2, MaxJobRetirementTime=500)]
    assert starts(condor(HOG, slots, preemption=True, **BY_PRIORITY))[2] == 540


def test_the_preemption_rank_takes_the_job_that_has_run_least():
    jobs = [job(0, 999, Owner="hog"), job(100, 999, Owner="hog"), job(400, 50, Owner="new")]
    assert condor(jobs, [machine(count=2)], preemption=True, **BY_PRIORITY).attempts[
        "job_id"
    ].to_list() == ["2"]


def test_rank_preemption_ignores_the_share_and_beats_an_idle_slot():
    pool = [machine(Mine=1), machine(Mine=0)]
    jobs = [job(0, 999, Owner="guest"), job(100, 50, Owner="boss")]
    settings = {
        "machine_ad": 'Rank = Mine * (1 + (Owner == "boss"))',
        "priority_factors": {"boss": 1e9},
    }
    result = condor(jobs, pool, preemption=True, **settings)
    assert result.jobs.select("starting_time", "drone").rows() == [(160, "pool-1"), (100, "pool-1")]


DUMP = """\
# Configuration from machine: cm.example
CLAIM_WORKLIFE = 4 * $(MINUTE)
MINUTE = 60
PRIORITY_HALFLIFE = 600
NEGOTIATOR_INTERVAL = 45
NEGOTIATOR_PRE_JOB_RANK = Cpus
DEFRAG_MAX_WHOLE_MACHINES = -1
MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {256})
MODIFY_REQUEST_EXPR_REQUESTDISK = RequestDisk * 2
GROUP_NAMES = group_a, group_a.X
GROUP_QUOTA_group_a = 5
GROUP_QUOTA_DYNAMIC_group_a.X = 0.5
DB_LIMIT = 3
CONDOR_Q_LIMIT = 7
SUBMIT_ATTRS =
LOG = $ENV(HOME)/log (unbalanced
"""


def test_settings_come_from_a_config_dump_and_the_run_lists_them():
    files = ["--jobs", table("j.csv", [job(ConcurrencyLimits="db")]), "--procs", 9]
    config = ["--set", f"scheduler.config={write('dump', DUMP)}", "--set", "scheduler.interval=30"]
    assert "CLAIM_WORKLIFE" in cli("run", *files, *config, "--out", "out")
    result = lapis_sim.Result.load("out")
    assert result.summary["config_used"] == {
        "GROUP_NAMES": "group_a group_a.x",
        "CLAIM_WORKLIFE": 240,
        "PRIORITY_HALFLIFE": 600,
        "DB_LIMIT": 3,
        "GROUP_QUOTA_group_a": 5,
        "GROUP_QUOTA_DYNAMIC_group_a.x": 0.5,
        "NEGOTIATOR_PRE_JOB_RANK": "Cpus",
        "MODIFY_REQUEST_EXPR_REQUESTMEMORY": 256,
    }
    assert result.summary["config_not_used"] == [
        "NEGOTIATOR_INTERVAL",
        "MODIFY_REQUEST_EXPR_REQUESTDISK",
    ]
    assert lapis_sim.run("out/scenario.toml").summary == result.summary


def test_swf_jobs_span_drones():
    assert starts(condor(swf([(0, 10, 6, 10), (0, 10, 6, 10)]), [machine(4, count=2)])) == [0, 60]


@given(
    st.lists(
        st.builds(
            job,
            submit=st.integers(0, 300),
            run=st.integers(1, 400),
            cores=st.sampled_from([1, 1, 2, 4]),
            memory=st.sampled_from([100, 1000, 3000]),
            Owner=st.sampled_from("abc"),
            JobPrio=st.integers(0, 1),
            AcctGroup=st.sampled_from("gh"),
            ConcurrencyLimits=st.sampled_from([None, "db"]),
        ),
        min_size=10,
        max_size=30,
    ),
    st.fixed_dictionaries(
        {"max_requeues": st.just(1)},
        optional={
            "consumption_policy": st.just(True),
            "claim_worklife": st.just(100),
            "groups": st.just(
                {"g": {"quota": 4}, "h": {"dynamic_quota": 0.5, "accept_surplus": True}}
            ),
            "concurrency_limits": st.just({"db": 1}),
            "defrag": st.just({"machines_per_hour": 30, "interval": 120}),
            "retirement_time": st.just(150),
            "preemption": st.just(True),
            "preemption_requirements": st.just("true"),
            "job_ad": st.just("Requirements = Cpus != 3; Rank = Memory % 7"),
        },
    ),
)
def test_every_job_ends_and_autoclustering_changes_nothing(jobs, settings):
    pool = [machine(4, 4096, count=2), machine(6, 8000)]
    result = condor(jobs, pool, **settings)
    assert result.summary["jobs_unfinished"] == 0
    assert condor(jobs, pool, autocluster=False, **settings).jobs.equals(result.jobs)
