"""Jobs, drones, limits and the end of a run."""

import heapq
import random
import tracemalloc
from functools import partial

import pytest
import usim
from support import column, job, machine, refusal, scenario, simulate, starts, swf, table

from lapis_sim import GIB, Drone, JobScheduler, Simulator, StaticPool, check


def test_a_job_larger_than_any_drone_is_rejected_on_arrival():
    jobs = [job(cores=9), job(memory=9000), job(cores=8, memory=8000), job(RequestGPUs=1)]
    result = simulate(jobs, [machine(8, 1000), machine(1, 8000)])
    assert column(result, "reason") == [
        "needs 9 cores; no drone has more than 8 cores",
        "needs 9000 MiB memory; no drone has more than 8000 MiB memory",
        "needs 8 cores, 8000 MiB memory; no drone has all of that at once",
        "needs 1 gpus; no drone has more than 0 gpus",
    ]
    summary = result.summary
    assert (summary["jobs_rejected"], summary["makespan"], summary["mean_waiting_time"]) == (
        4,
        0,
        None,
    )


def test_one_long_last_job_outlasts_the_stall_horizon():
    result = simulate([job(run=10**8), job(cores=1)], [machine()])
    assert starts(result) == [0, 100_000_020]


def test_named_resources_limit_what_runs_at_once():
    jobs = [job(RequestGPUs=1, RequestLicenses=n) for n in (0, 2, 1, 0)]
    result = simulate(jobs, [machine(8, TotalSlotGPUs=3, TotalSlotLicenses=2)])
    assert starts(result) == [0, 0, 120, 0]


def test_a_request_that_no_pool_states_is_counted_as_an_assumption():
    result = simulate([job(RequestIoSlots=1, RequestedChroot="sl7")], [machine()])
    assert result.summary["assumptions"] == {"jobs_with_ioslots_not_counted": 1}


def test_a_drone_can_ignore_resources():
    jobs = [job(disk=5000, RequestGPUs=1)] * 2
    result = simulate(jobs, [machine(2, disk=1)], pools__pool__ignore_resources=["Disk", "gpus"])
    assert starts(result) == [0, 0]
    assert "did you mean 'disk'" in refusal(jobs, [machine()], pools__pool__ignore_resources="dsk")


def test_limits_are_raised_by_default_and_kill_on_request():
    jobs = [job(run=7200, cores=2, limit=3600), job(run=50) | {"RequestWalltime": None}]
    extended = simulate(jobs, [machine(4)])
    assert column(extended, "requested_time") == column(extended, "execution_time") == [7200, 50]
    assert extended.summary["assumptions"] == {"limits_missing": 1, "limits_raised": 1}
    killed = simulate(jobs, [machine(4)], workload__overrun="kill")
    assert killed.jobs.select("final_state", "execution_time").rows() == [
        ("killed", 3600),
        ("completed", 50),
    ]
    assert killed.summary["assumptions"]["core_hours_cut"] == 2


def test_the_only_running_job_is_killed():
    result = simulate([job(run=99, limit=10), job()], [machine()], workload__overrun="kill")
    assert starts(result) == [0, 60]


def test_usage_above_the_request_kills_only_if_the_scenario_says_so():
    jobs = [job(memory=100, MemoryUsage=101), job(memory=100, MemoryUsage=100, RemoteUserCpu=500)]
    assert simulate(jobs, [machine(2)]).summary["jobs_completed"] == 2
    result = simulate(jobs, [machine(2)], workload__kill_over="memory")
    assert column(result, "reason") == ["used 101 MiB memory, more than it requested", None]
    assert (
        simulate(jobs, [machine(2)], workload__kill_over=["memory", "cores"]).summary["jobs_killed"]
        == 2
    )


def test_until_leaves_every_job_accounted_for():
    result = simulate([job(0, 60), job(0, 500), job(0), job(900)], [machine()], until=100)
    assert column(result, "reason") == [
        None,
        "still running when the run ended",
        "still waiting when the run ended",
        "not submitted when the run ended",
    ]
    assert (result.summary["utilisation"], result.summary["jobs_in_means"]) == (1, 1)


def test_summary_and_series_by_hand():
    result = simulate(
        [job(0, 90, 2), job(30, 5, 2)],
        [machine(2, count=1), machine(1)],
        results__series_interval=50,
    )
    summary = result.summary
    assert (summary["makespan"], summary["cores"], summary["mean_waiting_time"]) == (125, 3, 45)
    assert summary["mean_bounded_slowdown"] == (1 + 9.5) / 2
    assert summary["utilisation"] == pytest.approx(190 / 375)
    assert summary["drone_hours"] == pytest.approx(250 / 3600)
    series = result.timeseries.select("time", "queue_length", "used_cores").rows()
    assert series == [(0, 0.4, 2), (50, 1, 1.6), (100, 0.8, 0.4)]


def test_the_warmup_leaves_early_jobs_out_of_the_means():
    result = simulate([job(0), job(30)], [machine()], results__warmup=10)
    assert (result.summary["mean_waiting_time"], result.summary["jobs_in_means"]) == (90, 1)


def test_a_lost_job_is_requeued_and_its_attempt_recorded():
    async def outage(simulator):
        await (usim.time + 30)
        await simulator.scheduler.drone_list[0].shutdown()

    result = simulate([job(cores=2)], [machine(2, count=2)], processes=[outage])
    assert result.jobs.select("starting_time", "drone").rows() == [(60, "pool-2")]
    assert result.attempts.select("finish_time", "reason").rows() == [(30, "drone lost: shut down")]
    assert result.summary["wasted_core_hours"] == pytest.approx(60 / 3600)


def test_requeues_are_bounded():
    async def preempt(simulator):
        async for _ in usim.interval(70):
            (drone,) = simulator.scheduler.drone_list
            for running in list(drone.jobs):
                drone.evict(running)

    result = simulate([job()], [machine()], processes=[preempt], scheduler__max_requeues=2)
    assert result.attempts["starting_time"].to_list() == [0, 120]
    assert result.jobs.select("final_state", "reason").row(0) == (
        "killed",
        "preempted; no requeue left",
    )


def test_drones_and_pools_made_in_python():
    simulator = Simulator(scenario([job(memory=3072, disk=1), job(cores=2)], scheduler="classad"))
    resources = {"cores": 4, "memory": 4 * GIB, "disk": 1024}
    make = partial(
        Drone, simulator.scheduler, pool_resources=resources, scheduling_duration=100, sitename="a"
    )
    simulator.add_pool(pool := StaticPool(make_drone=make, capacity=2))
    seen = []

    async def watch(_):
        for time in 110, 150:
            await (usim.time == time)
            drone = next(iter(pool.drones))
            seen.append((drone.allocation, drone.utilisation, pool.allocation, drone.empty()))

    simulator.add_process(watch)
    result = simulator.run()
    assert seen == [(0, 0, 0, True), (0.75, 0.75, 0.375, False)]
    assert result.jobs.select("starting_time", "site").rows() == [(120, "a")] * 2
    assert check(result) == []


def test_selection_and_scale():
    log = swf([(100 * n, 1, 1, 1) for n in range(1, 6)], procs=1)
    result = simulate(log, workload={"anchor": 1, "count": 3, "density": 0.5, "start": "1 min"})
    assert result.jobs.select("job_id", "submission_time").rows() == [
        ("2", 60),
        ("3", 110),
        ("4", 160),
    ]
    assert result.skipped["reason"].to_list() == ["before workload.anchor", "past workload.count"]


def test_traces_merge_by_time_and_keep_file_order_among_equals():
    first = table("a.csv", [job(50, name="a1"), job(10, name="a2"), job(10, name="a3")])
    second = table("b.csv", [job(10, name="b1"), job(0, name="b2", RequestGPUs=1)])
    result = simulate((first, second), [machine(8, TotalSlotGPUs=1)])
    assert column(result, "job_id") == ["b2", "a2", "a3", "b1", "a1"]
    assert column(result, "requested_gpus") == [1, 0, 0, 0, 0]


def test_mean_wait_agrees_with_erlang_c():
    # M/M/4 at load 0.7: the chance to wait is 0.4287, the mean wait 0.4287 / (4 - 2.8) services.
    draw, now, jobs = random.Random(1), 0.0, []
    for _ in range(60_000):
        now += draw.expovariate(2.8 / 100)
        jobs.append(job(round(now, 3), round(draw.expovariate(1 / 100), 3) + 0.001))
    result = simulate(jobs, [machine(2, count=2)], scheduler__interval=0)
    # The mean of 60,000 correlated waits has a standard error of about 4%.
    assert result.summary["mean_waiting_time"] == pytest.approx(100 * 0.4287 / 1.2, rel=0.1)
    free_at, expected = [0.0] * 4, []
    for each in jobs:
        expected.append(max(free_at[0], each["QDate"] - jobs[0]["QDate"]))
        heapq.heapreplace(free_at, expected[-1] + each["RemoteWallClockTime"])
    assert starts(result) == expected
    assert result.summary["utilisation"] == pytest.approx(0.7, rel=0.02)


def test_the_base_class_alone_is_first_fit():
    result = simulate([job(0, 10, 2), job(0, 10, 2), job(5, 10, 1)], [machine(3)], JobScheduler)
    assert starts(result) == [0, 10, 5]


def test_a_trace_is_held_in_columns_and_not_as_objects():
    jobs = 20_000
    built = scenario(swf([(10 * n, 5, 1, 5) for n in range(jobs)], 4))
    simulator, sizes = Simulator(built), []
    simulator.add_event(lambda _: sizes.append(tracemalloc.get_traced_memory()[0]), at=5 * jobs)
    simulator.prepare()
    tracemalloc.start()
    try:
        simulator.run()
    finally:
        tracemalloc.stop()
    # A job object takes over 150 bytes, and by then half of the jobs have come and gone.
    assert sizes[0] < 20 * jobs
