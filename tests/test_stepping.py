"""A run that is advanced, looked at and changed."""

import gc
import weakref

import pytest
from support import column, job, machine, scenario, starts, swf

import lapis_sim
from lapis_sim import InputError, Simulator
from lapis_sim.scheduling.registry import BUILT_IN

POLICIES = [name for name in BUILT_IN if name != "grid"]


def stepped(scheduler="easy", **settings):
    """Three jobs of two minutes on one core."""
    jobs = [job(0, 120, Name=name) for name in "abc"]
    return Simulator(scenario(jobs, [machine()], scheduler, **settings))


def finished(simulator):
    result = simulator.run()
    assert lapis_sim.check(result) == []
    return result


def test_a_step_includes_its_last_instant():
    simulator = stepped()
    assert simulator.advance("2 min")
    (drone,) = simulator.scheduler.drone_list
    assert [each.name for each in (*drone.jobs, *simulator.scheduler.job_queue)] == ["b", "c"]
    assert (simulator.now, simulator.advance(500), simulator.now) == (120, False, 500)
    assert finished(simulator).summary["end_time"] == 360


def test_it_stops_at_each_decision():
    simulator, seen = stepped(), []
    while simulator.advance(to_decision=True):
        seen.append((simulator.now, len(simulator.scheduler.job_queue)))
    assert seen == [(0, 3), (120, 2), (240, 1)]


@pytest.mark.parametrize("scheduler", POLICIES)
def test_jobs_are_removed_in_any_state(scheduler):
    simulator = stepped(scheduler)
    simulator.advance(30)
    simulator.remove("b")
    simulator.remove("a", "cancelled")
    result = finished(simulator)
    assert column(result, "final_state") == ["removed", "removed", "completed"]
    assert (column(result, "finish_time")[:2], column(result, "reason")[0]) == (
        [30, None],
        "cancelled",
    )
    assert starts(result)[2] == (60 if scheduler in ("classad", "condor") else 30)


@pytest.mark.parametrize("scheduler", POLICIES)
def test_a_hold_is_no_wait(scheduler):
    simulator = stepped(scheduler)
    simulator.advance(30)
    simulator.hold("b")
    simulator.advance(200)
    simulator.release("b")
    result = finished(simulator)
    assert (starts(result), column(result, "waiting_time")) == ([0, 240, 120], [0, 70, 120])


@pytest.mark.parametrize("scheduler", POLICIES)
def test_jobs_are_submitted_even_after_the_last_has_ended(scheduler):
    simulator = stepped(scheduler)
    simulator.submit(runtime=60, name="first", after="c", owner="ann")
    assert not simulator.advance(590)
    simulator.submit(at=600, runtime="1 min", memory=100)
    simulator.submit(runtime=5, cores=2)
    result = finished(simulator)
    assert starts(result) == [0, 120, 240, 360, 600, None]
    assert column(result, "final_state")[3:] == ["completed", "completed", "rejected"]
    assert "made in Python" in result.summary["warnings"][-1]


def test_two_runs_are_stepped_in_turn():
    one, other = stepped(), stepped("conservative")
    for time in range(0, 400, 50):
        one.advance(time), other.advance(time)
    assert starts(finished(one)) == starts(finished(other)) == [0, 120, 240]


def test_mistakes_are_named_and_the_run_goes_on():
    simulator = stepped()
    simulator.advance(130)
    for mistake, words in [
        (lambda: simulator.advance(5), "cannot go back"),
        (lambda: simulator.remove("a"), "no job 'a' is held, waits or runs"),
        (lambda: simulator.submit(cores=1), "needs a `runtime`"),
        (lambda: simulator.submit(runtime=-1), "cannot be submitted"),
        (lambda: simulator.submit(at=5, runtime=1), "cannot arrive at 5 s"),
    ]:
        with pytest.raises(InputError, match=words):
            mistake()
    assert starts(finished(simulator)) == [0, 120, 240]
    with pytest.raises(RuntimeError, match="runs once"):
        simulator.advance(999)


def test_a_submitted_job_counts_its_begin_in_run_time_and_spans_as_the_logs_do():
    simulator = Simulator(scenario(swf([(0, 10, 4, 10)]), [machine(2, count=2)]))
    simulator.submit(runtime=10, cores=4, begin=500)
    assert starts(finished(simulator)) == [0, 500]


def test_an_event_is_waited_for_while_a_job_is_held_and_else_reported():
    simulator = stepped()
    simulator.hold("a")
    simulator.add_event(lambda _: simulator.release("a"), at=1e6)
    simulator.add_event(lambda _: simulator.submit(runtime=1), at=2e6)
    result = finished(simulator)
    assert starts(result) == [1e6, 0, 120]
    assert "the last job had ended before the event at 2e+06 s" in result.summary["warnings"]


@pytest.mark.parametrize(("release", "start"), [(20, 100), (150, 150)])
def test_a_hold_and_a_dependency_must_both_be_over(release, start):
    jobs = [job(0, 100, Name=1), job(0, Name=2, Dependency="afterok:1")]
    simulator = Simulator(scenario(jobs, [machine(2)], "easy"))
    simulator.hold(2)
    simulator.advance(release)
    simulator.release(2)
    assert starts(finished(simulator)) == [0, start]


@pytest.mark.parametrize("scheduler", ["easy", "conservative", "classad", "htcondor", "slurm"])
def test_a_run_that_ends_with_running_jobs_leaves_nothing_behind(scheduler):
    jobs = [job(cores=3, memory=10) for _ in range(4)]
    simulator = lapis_sim.Simulator(scenario(jobs, [machine(4, count=2)], scheduler, until=70))
    simulator.run()
    context = weakref.ref(simulator.context)
    del simulator
    gc.collect()
    assert context() is None


def test_run_takes_a_ready_scheduler():
    result = lapis_sim.run(
        scenario([job(), job()], [machine()]), scheduler=lapis_sim.FcfsScheduler()
    )
    assert starts(result) == [0, 100]
