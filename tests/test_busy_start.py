"""A span of a trace, which begins with the jobs that the record shows running and waiting."""

import random

import pytest
import slurm_cases
from hypothesis import given, settings
from hypothesis import strategies as st
from sacct_records import record, sacct
from slurm_files import date
from support import (
    DATA,
    EPOCH,
    column,
    job,
    machine,
    needs_data,
    refusal,
    scenario,
    simulate,
    starts,
    swf,
    write,
)

import lapis_sim
from lapis_sim.reporting.drawing import measured_jobs


def log(*jobs, procs=4):
    """Jobs are (submit, wait, run, processors, limit), and optionally the user."""
    lines = [f"; MaxProcs: {procs}", "; UnixStartTime: 1700000000"]
    for number, (submit, wait, run, cores, limit, *user) in enumerate(jobs, 1):
        fields = number, submit, wait, run, cores, -1, -1, cores, limit, -1, 1, *(user or [1])
        lines.append(" ".join(map(str, fields)) + " -1" * 6)
    return write("log.swf", "\n".join(lines) + "\n")


def ran(submit, start, run, cores=1, **more):
    return job(submit, run, cores, JobCurrentStartDate=EPOCH + start, **more)


def assumed(result):
    return result.summary["assumptions"]


BUSY = [(0, 0, 50, 4, 60), (10, 40, 200, 3, 300), (20, 230, 100, 4, 100), (120, 0, 50, 1, 100)]


@pytest.mark.parametrize("since", [100, "100", "100 s", "2023-11-14T22:15:00", "14 Nov 2023 22:15"])
def test_running_jobs_run_on_and_waiting_ones_wait(since):
    result = simulate(log(*BUSY), scheduler="easy", workload__since=since)
    names = "job_id", "submission_time", "starting_time", "finish_time", "waited_before"
    assert result.jobs.select(*names, "ran_before", "recorded_waiting_time").rows() == [
        ("2", 0, 0, 150, 40, 50, 0),
        ("3", 0, 150, 250, 80, None, 150),
        ("4", 20, 20, 70, None, None, 0),
    ]
    summary = result.summary
    assert (summary["jobs_in_means"], summary["mean_waiting_time"]) == (1, 0)
    assert (summary["jobs_running_at_start"], summary["jobs_waiting_at_start"]) == (1, 1)
    assert summary["epoch"] == 1_700_000_100
    assert result.skipped["reason"].to_list() == ["it had ended by workload.since"]
    assert "had waited for 80 s by time 0" in lapis_sim.explain(result, 3)
    assert "its limit was 5.0 min.\nIt ran on" in lapis_sim.explain(result, 2)
    assert measured_jobs(result)["job_id"].to_list() == ["4"]


def test_the_rest_of_a_limit_is_what_plans_count():
    """Job 2 is due by 250, so job 4 would delay job 3 with a limit of 231 s, but not with 230."""
    for limit, start in (230, 20), (231, 250):
        jobs = log(*BUSY[:3], (120, 0, 50, 1, limit))
        assert starts(simulate(jobs, scheduler="easy", workload__since=100))[2] == start


def test_utilisation_ends_with_the_span():
    span = {"workload__since": 100, "workload__before": 120}
    result = simulate(log(*BUSY), scheduler="easy", **span)
    assert column(result, "job_id") == ["2", "3"]
    assert (result.summary["utilisation"], result.summary["span_time"]) == (0.75, 20)
    alone = simulate(log(*BUSY), scheduler="easy", workload__before=20)
    assert (starts(alone), alone.summary["utilisation"]) == ([0, 50], 1)


def test_count_and_density_are_of_the_jobs_to_come():
    jobs = log(*BUSY, (140, 0, 5, 1, 5), (160, 0, 5, 1, 5))
    result = simulate(
        jobs, scheduler="fcfs", workload__since=100, workload__count=2, workload__density=0.5
    )
    assert column(result, "submission_time") == [0, 0, 10, 20]
    assert column(result, "waited_before") == [40, 80, None, None]


def test_a_smaller_pool_makes_running_jobs_wait_with_their_work():
    jobs = log((0, 0, 200, 2, 300), (0, 0, 150, 2, 300))
    result = simulate(jobs, scheduler="easy", procs=3, workload__since=100)
    assert result.jobs.select("starting_time", "finish_time").rows() == [(0, 100), (100, 150)]
    assert assumed(result)["running_jobs_that_had_to_wait"] == 1


@pytest.mark.parametrize("scheduler", ["classad", "htcondor", "condor", "conservative", "slurm"])
def test_the_largest_are_packed_first_under_any_scheduler(scheduler):
    jobs = [ran(0, 0, 500, cores) for cores in (1, 1, 3, 3)]
    pool = [machine(4, count=2)]
    result = simulate(jobs, pool, scheduler, workload__since=EPOCH + 100)
    assert result.jobs.select("starting_time", "finish_time").rows() == [(0, 400)] * 4


def test_jobs_are_put_on_their_recorded_machines():
    jobs = [ran(0, 0, 500, LastRemoteHost=f'"slot1_{n}@{host}"') for n, host in enumerate("bab")]
    pool = [machine(4, Name=f"slot1@{host}") for host in "ab"]
    result = simulate(jobs, pool, "htcondor", workload__since=EPOCH + 100)
    assert column(result, "drone") == ["slot1@b", "slot1@a", "slot1@b"]
    jobs = [slurm_cases.job(2, run=500, NodeList="n3"), slurm_cases.job(8, "-N2", run=500)]
    jobs[1]["NodeList"] = "n[1,4]"
    result = slurm_cases.run(jobs, nodes=4, more={"workload.since": date(100)})
    assert slurm_cases.nodes_of(result) == [{3: 2}, {1: 4, 4: 4}]


def test_an_evicted_job_starts_afresh():
    simulator = lapis_sim.Simulator(scenario(log((0, 0, 200, 4, 300)), workload__since=150))
    simulator.advance(10)
    simulator.hold(1)
    simulator.release(1)
    assert column(simulator.run(), "finish_time") == [210]


def test_drones_need_no_boot_and_running_jobs_no_data():
    jobs = [ran(0, 0, 500, 4)]
    pool = {"pools__a__cores": 4, "pools__a__boot_delay": 300, "workload__since": EPOCH + 100}
    for kind in {"pools__a__count": 1}, {"pools__a__count": 5, "pools__a__dynamic": True}:
        assert column(simulate(jobs, **pool, **kind), "finish_time") == [400]
    data = {"data__remote_throughput": 1, "data__output_size": 1000}
    assert column(simulate(jobs, **pool, **kind, **data), "finish_time") == [400]


def test_a_job_without_a_recorded_start_began_when_it_came():
    result = simulate(swf([(0, 200, 1, 300)], 4), scheduler="easy", workload__since=50)
    assert column(result, "finish_time") == [150]
    assert assumed(result)["jobs_taken_to_start_at_their_submit"] == 1


def test_earlier_usage_counts_for_a_score():
    """User 1 has had the machine, so user 2 goes first though later."""
    jobs = log((0, 0, 900, 4, 900, 1), (1000, 0, 10, 4, 10, 1), (1000, 10, 10, 4, 10, 2))
    fair = {"scheduler": "easy", "scheduler__score": "f", "workload__since": 1000}
    assert starts(simulate(jobs, **fair)) == [10, 0]


def test_earlier_usage_gives_htcondor_its_priorities():
    """8 cores for one half-life that ended one half-life ago leave a quarter of them."""
    jobs = [ran(0, 0, 1000, 8, Owner="ann"), ran(2000, 2000, 10, 8, Owner="ann")]
    jobs += [ran(2000, 2100, 10, 8, Owner="bob")]
    busy = {"scheduler__priority_halflife": 1000, "workload__since": EPOCH + 2000}
    result = simulate(jobs, [machine(8)], "htcondor", **busy)
    first = result.table("priorities").unique("submitter", keep="first", maintain_order=True)
    assert dict(first.select("submitter", "real_priority").rows()) == {
        "ann": pytest.approx(2, rel=0.01),
        "bob": 0.5,
    }
    assert starts(result)[1] < starts(result)[0]


def test_earlier_usage_and_age_count_under_slurm():
    job = slurm_cases.job
    past, since = job(4, run=1000, limit=20), {"workload.since": date(1200)}
    jobs = [past, job(at=1200), job(at=1200, User="bob")]
    fair = {"nodes": 1, "PriorityWeightFairshare": 1000, "PriorityDecayHalfLife": 0}
    fair["PriorityUsageResetPeriod"] = "NONE"
    result = slurm_cases.run(jobs, more=since, **fair)
    assert starts(result)[1] < starts(result)[0]
    assert result.table("fair_share").filter(owner="ann")["usage"][0] == 4000
    late = job(at=200) | {"Start": date(1300), "End": date(1400)}
    aged = {"PriorityWeightAge": 10_000, "PriorityMaxAge": "10000"}
    result = slurm_cases.run([late], boot=-3601, more=since, **aged)
    assert column(result, "priority") == [(1000 - 1) // 60]


def test_predictors_have_learnt_and_count_the_time_run():
    """Two runs of 100 s make job 3 due at 40, so job 5 of user 2 does not pass job 4."""
    past = [(0, 0, 100, 1, 900)] * 2
    jobs = log(*past, (140, 0, 90, 3, 900), (150, 80, 10, 4, 10, 2), (200, 40, 10, 1, 41, 2))
    busy = {"scheduler__estimates": "last-two", "workload__since": 200}
    assert starts(simulate(jobs, scheduler="easy", **busy)) == [0, 30, 40]


def test_dependencies_on_ended_jobs_are_met_and_on_running_ones_followed():
    jobs = sacct(
        record(1, run=50),
        record(2, run=300),
        record(3, eligible=900, Dependency="afterok:1:2"),
        record(4, eligible=50, start=60, run=400, Dependency="afterok:1"),
    )
    result = simulate(jobs, scheduler="fcfs", procs=4, workload__since=EPOCH + 100)
    assert starts(result) == [0, 200, 0]
    assert "jobs_without_their_preceding_job" not in assumed(result)


@pytest.mark.parametrize(
    ("span", "words"),
    [
        ({"workload__since": 5000}, "came from 2023-11-14 22:13:20 (0 s) to"),
        ({"workload__since": "1990-01-01"}, "workload.since is 1990-01-01"),
        ({"workload__since": 100, "workload__before": 100}, "must be later"),
        ({"workload__since": "last March"}, "workload.since 'last March'"),
        ({"workload__since": 100, "workload__anchor": 1}, "so do anchor"),
    ],
)
def test_a_span_that_makes_no_sense_is_refused(span, words):
    assert words in refusal(log(*BUSY), scheduler="easy", **span)


def same_as_whole(whole, since, **given):
    lapis_sim.export(whole, "swf", "whole.swf", overwrite=True)
    part = simulate("whole.swf", workload__since=since, **given)
    real = whole.jobs.filter(whole.jobs["finish_time"] > since)
    assert column(part, "job_id") == real["job_id"].to_list()
    assert starts(part) == [max(start - since, 0) for start in real["starting_time"]]
    assert column(part, "finish_time") == [end - since for end in real["finish_time"]]


POLICIES = [{"scheduler": "fcfs"}, {"scheduler": "easy"}]
POLICIES += [{"scheduler": "easy", "scheduler__score": "-t * n - 9 * log10(s + 1)"}]


@settings(max_examples=40)
@given(st.integers(0, 10_000), st.sampled_from(POLICIES))
def test_a_run_goes_on_from_any_instant_as_it_did(seed, policy):
    draw = random.Random(seed).randrange
    submits = sorted([0, *(draw(0, 300, 10) for _ in range(30))])
    jobs = [(time, draw(10, 90, 10), draw(1, 9), draw(10, 150, 10)) for time in submits]
    same_as_whole(simulate(swf(jobs, 8), **policy), draw(0, 300, 5), **policy)


@needs_data
def test_kth_goes_on_from_any_instant_as_it_did():
    whole = simulate(DATA / "swf" / "KTH-SP2-1996-2.swf.gz", scheduler="easy")
    for since in whole.jobs["starting_time"][20_000], 25_000_000.5:
        same_as_whole(whole, since, scheduler="easy")


@needs_data
@pytest.mark.parametrize("folder", ["groups", "preemption", "workflows", "../slurm/site"])
def test_a_real_recording_starts_busy(folder):
    whole = lapis_sim.run(DATA / "htcondor" / folder)
    for share in 0.2, 0.5:
        since = whole.summary["epoch"] + round(share * whole.summary["makespan"])
        result = lapis_sim.run(DATA / "htcondor" / folder, settings={"workload.since": since})
        assert lapis_sim.check(result) == []
        running = result.jobs.drop_nulls("ran_before")
        assert len(running) > 3
        assert "running_jobs_that_had_to_wait" not in assumed(result)
        assert not result.summary["jobs_unfinished"]
