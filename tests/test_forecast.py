"""When each waiting job will start."""

import random
from pathlib import Path
from statistics import median

import pytest
import slurm_cases
from hypothesis import given, settings
from hypothesis import strategies as st
from sacct_records import cancelled, record, sacct
from slurm_files import date
from support import DATA, EPOCH, cli, job, machine, needs_data, simulate, swf, table, write

import lapis_sim
from lapis_sim.studies.forecast.bands import Band, Outcome, Widening

WEEK = 7 * 86400
TIMES = "start", "start_low", "start_high", "start_by_limits"


def log(jobs, procs=4, name="log.swf"):
    """Jobs are (submit, wait, run, processors, limit, user), and optionally the status."""
    lines = [f"; MaxProcs: {procs}"]
    for number, (submit, wait, run, cores, limit, user, *status) in enumerate(jobs, 1):
        fields = number, submit, wait, run, cores, -1, -1, cores, limit, -1, *(status or [1]), user
        lines.append(" ".join(map(str, fields)) + " -1" * 6)
    return write(name, "\n".join(lines) + "\n")


def forecast(jobs, at, **options):
    return lapis_sim.forecast(jobs=jobs, at=at, **{"draws": 19, "backtest": 0} | options)


def history(*runs, cores=4, limit=1000, user=1):
    """Long ago, so that none of them is drawn to come."""
    return [(1000 * n, 0, run, cores, limit, user) for n, run in enumerate(runs)]


NOW = 10 * WEEK + 86400


def test_jobs_run_as_their_likes_did_and_not_to_their_limits():
    queue = [(NOW - 30, 0, 777, 4, 1000, 1), (NOW - 20, 757, 5, 4, 1000, 1)]
    found = forecast(log([*history(*[100] * 20), *queue, (NOW, 742, 5, 4, 50, 2)]), NOW)
    assert found.jobs.select("job_id", *TIMES, "waited_before").rows() == [
        ("22", 70, 70, 70, 970, 20),
        ("23", 170, 170, 170, 1970, 0),
    ]
    assert (found.summary["jobs_running"], found.summary["jobs_waiting"]) == (1, 2)


@pytest.mark.parametrize(("ran", "expected"), [(50, (50, 550)), (200, (400, 400))])
def test_only_runs_longer_than_a_jobs_age_count(ran, expected):
    queue = [(NOW - ran, 0, 900, 4, 1000, 1), (NOW, 900, 5, 4, 1000, 2)]
    found = forecast(log([*history(*[100, 600] * 10), *queue]), NOW, draws=99)
    assert found.jobs.select("start_low", "start_high").row(0) == expected


def test_the_owners_jobs_tell_more_than_others_and_lend_their_part_of_a_limit():
    past = sorted([*history(*[900] * 30, user=2), *history(*[100] * 30)])
    queue = [(NOW, 0, 900, 4, 3000, 1), (NOW, 900, 5, 4, 1000, 2)]
    assert forecast(log([*past, *queue]), NOW).jobs["start"][0] == 300


def test_without_a_history_a_job_ends_anywhere_up_to_its_limit():
    found = forecast(
        log([(0, 0, 900, 4, 1100, 1), (0, 900, 5, 4, 10, 2)]), 100, draws=400, until=5000
    )
    assert found.jobs.select(TIMES).row(0) == pytest.approx((500, 100, 900, 1000), abs=60)


def test_jobs_come_as_at_that_time_of_earlier_weeks():
    """Each week a short job comes 10 s later, and passes the waiting one under SJF."""
    weekly = [(NOW - n * WEEK + 10, 0, 500, 4, 500, 3) for n in (4, 3, 2, 1)]
    queue = [(NOW - 30, 0, 777, 4, 1000, 1), (NOW, 757, 5, 4, 1000, 1)]
    jobs = log([*history(*[100] * 50), *weekly, *queue])
    assert forecast(jobs, NOW, settings={"scheduler.score": "sjf"}).jobs["start"][0] == 570
    assert forecast(jobs, NOW).jobs["start"][0] == 70


def schedule(seed):
    draw = random.Random(seed).randrange
    submits = sorted([0, *(draw(3000) for _ in range(60))])
    jobs = [(time, draw(10, 300), draw(1, 9), draw(300, 600), draw(3)) for time in submits]
    waits = simulate(swf(jobs, 8), scheduler="easy").jobs["waiting_time"]
    return [(job[0], int(wait), *job[1:]) for job, wait in zip(jobs, waits, strict=True)]


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_nothing_after_the_instant_changes_a_forecast(seed):
    jobs, at, draw = schedule(seed), 2000, random.Random(seed).randrange
    changed, unwritten = [], []
    for submit, wait, run, *rest in jobs:
        if submit > at:
            changed.append((submit + draw(500), draw(500), draw(1, 900), 1, 77, 9))
        elif submit + wait > at:
            fate = (-1, *rest, 5) if draw(2) else (draw(2000), *rest)
            changed.append((submit, at - submit + draw(1, 900), *fate))
            unwritten.append((submit, -1, -1, *rest, -1))
        else:
            runs = submit + wait + run > at
            changed.append((submit, wait, run + draw(2000) * runs, *rest))
            unwritten.append((submit, wait, -1 if runs else run, *rest))
    found = [forecast(log(each, 8), at, draws=3, backtest=2) for each in (jobs, changed, unwritten)]
    assert found[0].jobs["job_id"].to_list() == [
        str(n) for n, job in enumerate(jobs, 1) if job[0] <= at < job[0] + job[1]
    ]
    for other in found[1:]:
        assert other.jobs.equals(found[0].jobs)
        assert other.backtest.equals(found[0].backtest)


@pytest.mark.parametrize("scheduler", ["slurm", "easy"])
def test_nor_does_a_later_cancel_release_or_failure(scheduler):
    def at_500(*later):
        past = [record(n, run=100, cores=4) for n in (1, 2)]
        jobs = sacct(*past, *later)
        return forecast(jobs, EPOCH + 500, procs=4, scheduler=scheduler, draws=3).jobs

    after = {"Dependency": "afterok:3", "cores": 4}
    one = at_500(
        record(3, 450, run=300, cores=4),
        record(4, 460, start=750, cores=4),
        record(5, 470, eligible=900),
        record(6, 480, eligible=750, start=850, **after),
    )
    other = at_500(
        record(3, 450, run=60, cores=4, State="FAILED"),
        cancelled(4, 460, 505, cores=4),
        record(5, 470, eligible=501),
        record(6, 480, eligible=600, start=2000, run=7, **after),
    )
    assert one.equals(other)
    starts = dict(one.select("job_id", "start").rows())
    assert 50 <= starts["4"] < starts["6"]
    assert starts.get("5") is None


def test_a_job_that_is_held_or_too_large_has_a_reason_and_no_start():
    jobs = [slurm_cases.job(run=500), slurm_cases.job(eligible=900), slurm_cases.job(64)]
    jobs[2] |= {"Start": date(600), "End": date(700)}
    found = lapis_sim.forecast(slurm_cases.site(jobs), at=date(100), draws=3)
    assert found.jobs["start"].to_list() == [None, None]
    assert found.jobs["reason"][0] == "still held: it was not yet eligible in the record"
    assert "64 cores" in found.jobs["reason"][1]
    assert "No start" in repr(found)


def test_jobs_without_limits_are_forecast_under_htcondor():
    def ran(submit, start, run):
        return job(submit, run, 4, JobCurrentStartDate=EPOCH + start) | {"RequestWalltime": None}

    jobs = [*(ran(0, 200 * n, 200) for n in range(5)), ran(NOW, NOW, 999), ran(NOW, NOW + 999, 5)]
    files = {"jobs": table("jobs.csv", jobs), "pool": table("pool.csv", [machine(4)])}
    assert forecast(at=EPOCH + NOW + 50, **files).jobs.select(TIMES).rows() == [(150,) * 4]


def test_a_band_has_the_quantiles_of_its_draws():
    assert Band.of(range(9, 0, -1)) == (1, 5, 9)
    assert Band.of(range(1, 100)) == (10, 50, 90)
    assert Band.of([1, 2, float("inf")]) == (1, 2, float("inf"))


def test_a_band_is_widened_by_a_factor_or_by_a_time_whichever_is_less():
    sizes = [10_000 * 2**n for n in range(10)]
    tripled = Widening.to_hold([Outcome(Band(n, n, n), 3 * n, 0, 1) for n in sizes])
    assert tripled.of(Band(1e5, 1e5, 1e5)) == pytest.approx((1e5, 1e5, 3e5), rel=0.01)
    sizes = range(0, 1000, 100)
    delayed = Widening.to_hold([Outcome(Band(n, n, n), n + 500, 0, 1) for n in sizes])
    assert delayed.of(Band(100, 100, 100)) == pytest.approx((100, 100, 600), rel=0.01)
    early = Widening.to_hold([Outcome(Band(100, 100, 100), n, 0, 1) for n in range(5, 105, 5)])
    assert early == (pytest.approx(0.15), 1, 0)


def test_the_back_test_finds_a_delay_that_the_model_lacks():
    """The real scheduler leaves each job waiting for ten minutes on an idle machine."""
    jobs = log([(3600 * n, 600, 100, 1, 100, 1) for n in range(50)])
    found = forecast(jobs, 49 * 3600, backtest=20, draws=3)
    assert (found.summary["drawn_band_held"], len(found.backtest)) == (0, 20)
    assert found.summary["band_held"] == pytest.approx(0.9)
    assert found.summary["mean_error_time"] == pytest.approx(300, abs=30)
    assert found.jobs.select(TIMES).row(0) == pytest.approx((0, 0, 540, 0), abs=40)


def test_without_a_back_test_the_band_is_widened_all_the_same():
    queue = [(NOW - 30, 0, 777, 4, 1000, 1), (NOW, 757, 5, 4, 1000, 1)]
    found = forecast(log([*history(*[100] * 20), *queue]), NOW, backtest=None)
    assert found.jobs.select(TIMES).row(0) == (70, 35, 140, 970)


def test_the_effort_bounds_the_draws():
    jobs = log(schedule(1), 8)
    few, more = (lapis_sim.forecast(jobs=jobs, at=2000, effort=e).summary for e in (1e-6, 0.03))
    assert (few["draws"], few["backtest_instants"]) == (3, 0)
    assert more["draws"] > 3
    assert more["backtest_instants"] > 0


def test_the_command_writes_a_folder_that_repeats_and_is_not_replaced():
    words = "--at", "1970-01-01 00:33:20", "--draws", 5, "--backtest", 2, "--out"
    assert "Back-test    at 2 past" in cli("forecast", "--jobs", log(schedule(1), 8), *words, "a")
    cli("forecast", "a/scenario.toml", *words, "b")
    text = Path("a/forecast.csv").read_text()
    assert text.startswith("job_id,start,start_low,start_high,start_by_limits,")
    assert text == Path("b/forecast.csv").read_text()
    assert len(lapis_sim.Forecast.load("a").jobs) == text.count("\n") - 1 > 0
    assert "holds results already" in cli("forecast", "a/scenario.toml", *words, "a", status=2)
    assert "holds a forecast, not a run" in cli("check", "a", status=2)
    assert "0 jobs run and 0 wait" in cli("forecast", "a/scenario.toml")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"at": "1969-01-01"}, "no job had come by"),
        ({"at": "soon"}, "--at 'soon'"),
        ({"draws": 0}, "draws cannot be"),
        ({"backtest": 10**6}, "at most 10,000"),
        ({"settings": {"workload.since": 5}}, "give the instant as --at"),
        ({"settings": {"workload.density": 0.5}}, "without workload.density"),
    ],
)
def test_what_makes_no_sense_is_refused(options, words):
    with pytest.raises(lapis_sim.InputError, match=words):
        lapis_sim.forecast(jobs=log(schedule(1), 8), **options)


def test_a_log_without_waits_is_refused():
    with pytest.raises(lapis_sim.InputError, match="does not say when its jobs started"):
        forecast(swf([(0, 100, 1, 100)], 4), 50)


@needs_data
def test_on_a_real_log_it_beats_the_limits():
    whole = simulate(next(DATA.glob("swf/CTC*")), scheduler="easy", workload__count=8000)
    lapis_sim.export(whole, "swf", "easy.swf")
    real, ours, limits = dict(whole.jobs.select("job_id", "starting_time").rows()), [], []
    for at in range(1_000_000, 2_800_000, 300_000):
        for name, start, _, _, by_limits in (
            forecast("easy.swf", at).jobs.select("job_id", *TIMES).rows()
        ):
            ours.append(abs(at + start - real[name]))
            limits.append(abs(at + by_limits - real[name]))
    assert len(ours) > 50
    assert sum(ours) < sum(limits) / 2
    assert median(ours) < median(limits) / 2


def test_a_limit_that_nobody_typed_is_like_other_such_limits():
    """An export has the run time in place of a limit that was missing."""
    past = sorted(
        [*history(*[60] * 30, limit=1200), *((40 * n, 0, n, 4, n, 1) for n in range(601, 611))]
    )
    queue = [(NOW, 0, 1201, 4, 1201, 1), (NOW, 1201, 5, 4, 1000, 2)]
    assert forecast(log([*past, *queue]), NOW).jobs["start"][0] == 1201
