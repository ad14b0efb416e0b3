"""Killed jobs that are queued again, and jobs that Python code feeds to a run."""

import random

import pytest
import usim
from support import column, job, machine, simulate, starts

from lapis_sim import (
    MIB,
    EasyScheduler,
    InputError,
    Job,
    Monitor,
    PolicyError,
    job_to_queue_scheduler,
)
from lapis_sim.scheduling.registry import BUILT_IN, find_scheduler

every_scheduler = pytest.mark.parametrize("base", [*map(find_scheduler, BUILT_IN)])
KILL = {"workload__overrun": "kill"}
OVERFLOW = {"workload__kill_overflow": ["memory"]}


def retrying(base, pause=0):
    class Retrying(base):
        async def job_finished(self, job):
            if job.state == "killed":
                if pause:
                    await (usim.time + pause)
                self.enqueue(job)
            await super().job_finished(job)

    return Retrying


@every_scheduler
@pytest.mark.parametrize("pause", [0, 120])
def test_a_hook_resubmits_a_killed_job_within_max_requeues(base, pause):
    own, jobs = retrying(base, pause), [job(run=900, limit=120)]
    result = simulate(jobs, [machine()], own, scheduler__max_requeues=2, **KILL)
    assert result.attempts["reason"].to_list() == ["ran past its limit"] * 2
    assert result.jobs.select("final_state", "reason").rows() == [
        ("killed", "ran past its limit; no requeue left")
    ]
    if issubclass(base, EasyScheduler):
        assert starts(result) == [2 * (120 + pause)]


@every_scheduler
@pytest.mark.parametrize(("resubmits", "most", "attempts"), [(2, 10, 2), (5, 1, 1), (0, 10, 0)])
def test_the_setting_resubmits_so_often(base, resubmits, most, attempts):
    more = {"scheduler__resubmits": resubmits, "scheduler__max_requeues": most}
    result = simulate([job(run=900, limit=120)], [machine()], base, **more, **KILL)
    assert (len(result.attempts), result.summary["jobs_killed"]) == (attempts, 1)


def neighbours():
    """The second dies as long as the first runs, and the third needs it to go well."""
    return [
        job(0, 100, 1, 1000, MemoryUsage=1500, name="a"),
        job(10, 100, 1, 1000, MemoryUsage=900, name="b"),
        job(10, 100, name="c", Dependency="afterok:b"),
    ]


@pytest.mark.parametrize("estimates", ["requested", "last-two"])
def test_a_job_that_goes_well_at_last_is_not_lost_and_lets_its_dependents_run(estimates):
    seen = []

    class Ends(Monitor):
        def job_ended(self, job):
            seen.append((usim.time.now, job.name, job.state))

    own, pool = retrying(EasyScheduler, 60), [machine(2, memory=2000)]
    more = {"monitors": [Ends()], "scheduler__estimates": estimates}
    result = simulate(neighbours(), pool, own, **more, **OVERFLOW)
    assert starts(result) == [0, 130, 230]
    assert (result.summary["jobs_completed"], result.summary["jobs_lost"]) == (3, 0)
    assert [each for each in seen if each[1] == "b"] == [
        (10, "b", "killed"),
        (70, "b", "killed"),
        (230, "b", "completed"),
    ]
    assert starts(simulate(neighbours(), pool, "easy", **OVERFLOW)) == [0, 10, None]


def test_a_kill_stands_if_the_job_is_removed_or_the_run_ends_while_the_hook_waits():
    jobs, own, killed = [job(run=900, limit=100)], retrying(EasyScheduler, 500), []

    class Noting(Monitor):
        job_ended = staticmethod(killed.append)

    async def remove(simulator):
        await (usim.time + 200)
        simulator.remove(killed[-1])

    for more in {"until": 300}, {"processes": [remove], "monitors": [Noting()]}:
        result = simulate(jobs, [machine()], own, **more, **KILL)
        assert result.jobs.select("final_state", "finish_time").rows() == [("killed", 100)]


def test_a_completed_job_cannot_be_queued_again():
    class Again(EasyScheduler):
        async def job_finished(self, job):
            self.enqueue(job)

    with pytest.raises(PolicyError, match="it is completed"):
        simulate([job()], [machine()], Again)


@every_scheduler
def test_a_finish_hook_that_only_calls_super_changes_nothing_for_killed_jobs(base, seeds):
    class Same(base):
        async def job_finished(self, job):
            await super().job_finished(job)

    for seed in seeds(4):
        draw = random.Random(seed).randint
        jobs = [
            job(20 * n, draw(1, 400), draw(1, 3), limit=60 * draw(1, 5), name=f"j{n}")
            | {"Dependency": f"{('afterany', 'afternotok', 'afterok')[n % 3]}:j{draw(0, n - 1)}"}
            if n % 2
            else job(20 * n, draw(1, 400), draw(1, 3), limit=60 * draw(1, 5), name=f"j{n}")
            for n in range(16)
        ]
        more = {"scheduler__resubmits": seed % 2, "limits__per_user__jobs": 2, **KILL}
        plain, own = (simulate(jobs, [machine(4)], each, **more) for each in (base, Same))
        assert own.jobs.equals(plain.jobs), seed


# Jobs made in Python


def feeding(*jobs):
    async def feed(simulator):
        await job_to_queue_scheduler(jobs, simulator.scheduler.arrivals)

    return [feed]


@every_scheduler
@pytest.mark.parametrize("collects", [False, True])
def test_jobs_made_in_python_get_rows_of_their_own(base, collects):
    seen = []

    class Collecting(base):
        async def _collect_jobs(self):
            async for arrived in self.arrivals:
                seen.append(arrived.name)
                self.enqueue(arrived)

    early = Job(2, 300 * MIB, submit_time=60, limit=70)
    processes = feeding(early, {"at": 600, "runtime": 30, "owner": "ann", "name": "late"})
    kind = Collecting if collects else base
    result = simulate([job(0), job(240)], [machine(4)], kind, processes=processes)
    names = "job_id", "submission_time", "execution_time", "requested_number_of_resources"
    assert sorted(result.jobs.select(names).rows()) == [
        ("1", 0, 100, 1),
        ("2", 240, 100, 1),
        ("added-1", 60, 70, 2),
        ("late", 600, 30, 1),
    ]
    assert (starts(result)[0], result.summary["jobs_completed"]) == (0, 4)
    assert (early.state, early.memory) == ("completed", 300 * MIB)
    assert seen == ["1", "added-1", "2", "late"] * collects


def test_a_job_that_is_put_or_queued_directly_gets_a_row_too():
    async def push(simulator):
        await (usim.time + 10)
        simulator.scheduler.enqueue(Job(1, limit=5))
        await simulator.scheduler.arrivals.put(Job(1, named=(("gpus", 1),), limit=7))

    pool = [machine(4, TotalSlotGPUs=1)]
    result = simulate([job(), job(50)], pool, "easy", processes=[push])
    assert column(result, "finish_time") == [100, 150, 15, 17]


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [([Job(1)], "needs a `limit`"), ([Job(1, limit=5)] * 2, "a new Job"), ([5], "a new Job")],
)
def test_what_is_no_new_job_is_refused(jobs, cause):
    with pytest.raises(InputError, match=cause):
        simulate([job()], [machine()], processes=feeding(*jobs))


def test_a_job_that_was_failed_is_resubmitted_in_a_grid_too():
    async def fail(simulator):
        await (usim.time + 40)
        simulator.fail("1")

    own, grid = retrying(find_scheduler("grid"), 10), {"sites": {"a": {"cores": 1}}}
    result = simulate([job()], None, own, grid=grid, processes=[fail])
    assert result.jobs.select("starting_time", "final_state").rows() == [(50, "completed")]
