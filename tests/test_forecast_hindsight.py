"""What a history learnt after the instant must not change a forecast."""

import pytest
from sacct_records import cancelled, record, sacct
from support import EPOCH, ad, ads, machine, scenario, write

import lapis_sim

NOW = 1000
RUNNING, WAITING = record(10, 900, run=300, cores=4), record(20, 950, start=1500, cores=4)


def forecast(jobs, scheduler, **settings):
    built = scenario(jobs, [machine(4)], scheduler, **settings)
    return lapis_sim.forecast(built, at=EPOCH + NOW, draws=3, backtest=0).jobs


def of_slurm(*jobs, scheduler="slurm", **settings):
    past = [record(n, n, start=100 * n, run=40 + 9 * n, cores=4) for n in range(1, 7)]
    return forecast(sacct(*past, *jobs), scheduler, **settings)


def ran(cluster, submit, start, run, **more):
    dates = {"JobStartDate": start, "JobCurrentStartDate": start, "CompletionDate": start + run}
    return ad(cluster, submit, run, 4, **{k: EPOCH + t for k, t in dates.items()} | more)


def of_htcondor(*jobs, scheduler="htcondor"):
    past = [ran(n, n, 100 * n, 40 + 9 * n) for n in range(1, 7)]
    return forecast(write("history.txt", ads(*past, *jobs)), scheduler)


def by_limits(jobs):
    return dict(jobs.select("job_id", "start_by_limits").rows())


def test_a_job_that_is_preempted_later_still_runs():
    again = record(10, 1200, start=1700, cores=4)
    found = of_slurm(RUNNING | {"State": "PREEMPTED"}, WAITING, again)
    assert found.equals(of_slurm(RUNNING, WAITING))
    assert by_limits(found) == {"20": pytest.approx(500, abs=3)}


def test_a_throttle_that_is_raised_later_still_holds():
    def with_next_at(time):
        line = {"run": 200, "SubmitLine": "sbatch --array=0-3%2 job.sh"}
        times = enumerate([900, 900, time, time])
        return of_slurm(*(record(f"30_{n}", 900, eligible=t, **line) for n, t in times))

    assert with_next_at(1050).equals(with_next_at(1100))
    assert by_limits(with_next_at(1050)) == {"30_2": 500, "30_3": 500}


@pytest.mark.parametrize("scheduler", ["slurm", "easy"])
def test_a_job_that_is_suspended_has_not_ended(scheduler):
    paused = record(10, 900, run=50, cores=4, End=EPOCH + 1500, Suspended="00:09:10")
    found = of_slurm(paused, WAITING, scheduler=scheduler)
    assert found.equals(of_slurm(RUNNING, WAITING, scheduler=scheduler))


@pytest.mark.parametrize("scheduler", ["slurm", "easy"])
def test_a_held_job_is_listed_whether_it_is_released_or_cancelled(scheduler):
    fates = record(21, 960, eligible=1400), cancelled(21, 960, 1300, Eligible="Unknown")
    one, other = (of_slurm(RUNNING, fate, scheduler=scheduler) for fate in fates)
    assert one.equals(other)
    assert one.select("job_id", "start", "waited_before").rows() == [("21", None, 0)]


@pytest.mark.parametrize("scheduler", ["htcondor", "easy"])
def test_the_order_in_which_a_cluster_ends_does_not_count(scheduler):
    def ending(*procs):
        jobs = [ran(20, 950, 1500 + 100 * n, 100, ProcId=proc) for n, proc in enumerate(procs)]
        return of_htcondor(ran(10, 900, 900, 150), *jobs, scheduler=scheduler)

    assert ending(1, 0).equals(ending(0, 1))
    assert ending(1, 0).sort("start")["job_id"].to_list() == ["20.0", "20.1"]


def test_a_job_that_is_held_and_removed_at_unknown_times_waits():
    gone = ad(20, 950, 0, 4, JobStatus=3, LastJobStatus=5, EnteredCurrentStatus=EPOCH + 3000)
    running = ran(10, 900, 900, 150)
    assert of_htcondor(running, gone).equals(of_htcondor(running, ran(20, 950, 1500, 100)))


def test_a_job_that_is_evicted_later_still_runs():
    twice = {"JobStartDate": EPOCH + 900, "NumJobStarts": 2, "RemoteWallClockTime": 300}
    waiting = ran(20, 950, 1500, 100)
    found = of_htcondor(waiting, ran(10, 900, 2000, 100, **twice))
    assert found.equals(of_htcondor(ran(10, 900, 900, 150), waiting))
    assert found["job_id"].to_list() == ["20.0"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"workload__foresee": ["ElapsedRaw"]}, "without workload.foresee"),
        ({"workload__where": {"State": "COMPLETED"}}, "State tells how a job turned out"),
    ],
)
def test_settings_that_read_outcomes_are_refused(settings, words):
    with pytest.raises(lapis_sim.InputError, match=words):
        of_slurm(RUNNING, WAITING, **settings)


def test_the_back_test_passes_over_instants_before_any_job_had_ended():
    history = ads(ran(1, 0, 0, 900), ran(2, 0, 900, 900), ran(3, 950, 1800, 900))
    built = scenario(write("history.txt", history), [machine(4)], "easy")
    found = lapis_sim.forecast(built, at=EPOCH + NOW, draws=3, backtest=2)
    assert found.jobs.select("job_id", "start").rows() == [("3.0", 800)]
    assert found.summary["backtest_instants"] == 0


def test_a_job_without_a_begin_time_is_not_said_to_wait_for_one():
    failed = record(9, 800, run=20, State="FAILED")
    stuck = cancelled(21, 810, 1300, Eligible="Unknown", Dependency="afterok:9")
    reasons = of_slurm(failed, stuck)["reason"].to_list()
    assert reasons == ["still held: it was not yet eligible in the record"]
