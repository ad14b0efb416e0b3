"""Predictors: their settings, what they see, where they come from, and their figures."""

import json
import tomllib
from collections import defaultdict
from functools import partial
from math import cos, log, sin, sqrt, tau
from pathlib import Path
from random import Random

import pytest
import slurm_cases
import usim
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, column, job, machine, refusal, scenario, simulate, starts, swf, write

import lapis_sim
from lapis_sim.parts.estimates.regression import Regression
from lapis_sim.scheduling.registry import find_scheduler

PLANNERS = ["fcfs", "easy", "easy-sjbf", "conservative"]
#: One user's jobs, each after the other
IN_TURN = [(0, 100, 1, 5000), (1000, 300, 1, 5000), (2000, 100, 1, 5000), (3000, 600, 1, 5000)]
OWN = """
import lapis_sim

class Share(lapis_sim.Estimator):
    def __init__(self, share: float = 0.5, **settings):
        super().__init__(**settings)
        self.share = share
    def estimate(self, job):
        return job.limit * self.share

class Old(lapis_sim.Estimator):
    def __init__(self):
        self.seconds = 7
    def estimate(self, job):
        return self.seconds
"""


def predict(jobs, estimates, scheduler="easy", pool=None, **settings):
    return simulate(jobs, pool, scheduler, scheduler__estimates=estimates, **settings)


def with_predictor(predictor, jobs, pool=None, **settings):
    built = scenario(jobs, pool, **settings)
    return lapis_sim.Simulator(built, scheduler=lapis_sim.EasyScheduler(estimates=predictor)).run()


def first(result):
    return column(result, "first_estimate")


# Figures


@pytest.mark.parametrize("scheduler", PLANNERS)
def test_figures_by_hand(scheduler):
    result = predict(swf(IN_TURN, 4), "last-two-stepped", scheduler)
    assert first(result) == [5000, 5000, 200, 200]
    assert column(result, "estimate_error") == [4900, 4700, 100, -400]
    assert column(result, "corrections") == [0, 0, 0, 3]  # to 260, 500 and 1100 s
    expected = {
        "jobs_estimated": 4,
        "estimate_accuracy": (0.02 + 0.06 + 0.5 + 1 / 3) / 4,
        "request_accuracy": 1100 / 5000 / 4,
        "mean_estimate_error": 10_100 / 4,
        "jobs_underestimated": 1,
        "underestimated_share": 0.25,
        "estimate_corrections": 3,
    }
    assert {name: result.summary[name] for name in expected} == pytest.approx(expected)


def test_slurm_has_the_figures_too():
    jobs = [slurm_cases.job(at=at, run=run, limit=100) for at, run, _, _ in IN_TURN]
    result = slurm_cases.run(jobs, estimates={"name": "last-two", "correction": "steps"})
    assert first(result) == [6000, 6000, 200, 200]
    assert column(result, "corrections") == [0, 0, 0, 3]
    assert result.summary["jobs_underestimated"] == 1


def test_the_figures_are_printed_and_leave_out_the_warm_up():
    log = swf(IN_TURN, 4)
    text = cli("run", "--jobs", log, "--set", "scheduler.estimates=last-two", "--out", "out",
               "--set", "results.warmup=1500")  # fmt: skip
    assert "accuracy 41.7% (requests 7.0%), mean error 4.2 min; 50.0% too short, 1 corr" in text
    assert json.loads(Path("out/summary.json").read_text())["jobs_estimated"] == 2


def test_a_plain_run_has_none_of_it():
    result = simulate(swf(IN_TURN, 4), None, "easy")
    assert not [name for name in (*result.summary, *result.jobs.columns) if "estimate" in name]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.floats(0, 1e7), st.floats(0.01, 1e4)), min_size=1, max_size=8))
def test_exact_estimates_have_no_error_on_a_drone_of_any_speed(jobs):
    trace = [job(round(submit), run, limit=20_000) for submit, run in jobs]
    result = predict(trace, "exact", pools={"fast": {"cores": 2, "speed": 1.7}})
    assert result.summary["estimate_accuracy"] == pytest.approx(1)
    assert result.summary["jobs_underestimated"] == result.summary["estimate_corrections"] == 0


@pytest.mark.parametrize(
    ("correction", "count", "passes"),
    [("limit", 1, True), ("steps", 3, False), ("doubling", 4, False)],
)
def test_corrections_by_hand(correction, count, passes):
    """At 350 s job 1 is due at 5000, 950 or 400 s, and job 3 would end at 1000 s."""
    jobs = [job(0, 500, 1, limit=5000, Guess=50), job(1, 9, 2, Guess=9), job(350, 650, Guess=650)]
    result = predict(jobs, {"column": "Guess", "correction": correction}, pool=[machine(2)])
    assert column(result, "corrections") == [count, 0, 0]
    assert starts(result)[2] == (350 if passes else 509)


# Settings


def test_settings_of_last_two():
    log = swf([*IN_TURN, (4000, 10, 2, 5000), (4100, 10, 1, 5000, 2)], 4)
    assert first(predict(log, {"name": "last-two", "jobs": 3}))[2:] == pytest.approx(
        [5000, 500 / 3, 1000 / 3, 5000]
    )
    by_size = {"name": "last-two", "jobs": 1, "by": "Cores"}
    assert first(predict(log, by_size)) == [5000, 100, 300, 100, 5000, 600]


def test_like_jobs_by_an_attribute():
    names = ["a", "b", "a", None, None]
    jobs = [job(100 * n, 10 + n, limit=90, Cmd=name) for n, name in enumerate(names)]
    result = predict(jobs, {"name": "last-two", "jobs": 1, "by": ["cmd"]}, pool=[machine()])
    assert first(result) == [90, 90, 10, 90, 90]


@pytest.mark.parametrize("order", [1, -1])
def test_settings_by_flag_are_stored_and_repeat(order):
    write("own.py", OWN)
    flags = ["--set=scheduler.estimates=own.py:Share", "--set=scheduler.estimates.Share=0,1"]
    cli("run", "--jobs", swf(IN_TURN, 4), *flags[::order], "--out", "a")
    stored = tomllib.loads(Path("a/scenario.toml").read_text())["scheduler"]["estimates"]
    assert stored == {"name": f"{Path('own.py').resolve()}:Share", "share": 0.1}
    cli("run", "a/scenario.toml", "--out", "b")
    assert first(lapis_sim.Result.load("b")) == [500] * 4
    for name in "jobs.csv", "scenario.toml":
        assert Path("a", name).read_text() == Path("b", name).read_text()


def test_a_scenario_names_its_predictor_from_its_own_folder():
    Path("site").mkdir()
    write("site/own.py", OWN)
    swf(IN_TURN, 4, "site/log.swf")
    text = '[workload]\nfiles = "log.swf"\n[scheduler.estimates]\nname = "own.py:Share"\n'
    assert first(lapis_sim.run(write("site/a.toml", text + "share = 0.2"))) == [1000] * 4


def test_a_stored_run_takes_another_predictor_with_only_the_chosen_settings():
    flags = "--set=scheduler.estimates=regression", "--set=scheduler.estimates.rate=1"
    cli("run", "--jobs", swf(IN_TURN, 4), flags[0], "--out", "a")
    cli("run", "a/scenario.toml", "--set=scheduler.estimates=last-two", "--out", "b")
    assert column(lapis_sim.Result.load("b"), "corrections") == [0, 0, 0, 1]
    cli("run", "b/scenario.toml", "--set=scheduler.estimates=requested")
    cli("run", "a/scenario.toml", flags[1], "--out", "c")
    assert "rate" in cli("run", "c/scenario.toml", "--set=scheduler.estimates=exact", status=2)


def test_a_stored_plain_run_takes_a_column():
    cli("run", "--jobs", swf(IN_TURN, 4), "--out", "a")
    flag = "--set=scheduler.estimates.column=RequestWalltime"
    assert "accuracy 5.5%" in cli("run", "a/scenario.toml", flag)


def test_sweeps_over_settings_and_predictors():
    base = scenario(swf(IN_TURN, 4))
    axes = {"scheduler.estimates.jobs": [1, 2], "scheduler.estimates": ["last-two-stepped"]}
    assert lapis_sim.sweep(base, axes, out="a").runs["jobs_underestimated"].to_list() == [2, 1]
    axes = {"scheduler.estimates": ["requested", {"name": "last-two", "jobs": 1}, "exact"]}
    assert lapis_sim.sweep(base, axes, out="b").runs["jobs_underestimated"].to_list() == [
        None,
        2,
        0,
    ]


def test_a_predictor_as_an_object():
    class Fixed(lapis_sim.Estimator):
        def estimate(self, job):
            return 200

    log, policy = swf(IN_TURN, 4), partial(lapis_sim.EasyScheduler, estimates=Fixed())
    assert first(lapis_sim.run(jobs=log, scheduler=policy)) == [200] * 4
    found = lapis_sim.sweep(scenario(log), {"scheduler.name": [policy]}, out="a")
    assert found.runs["jobs_underestimated"].to_list() == [2]
    assert "functools.partial" in refusal(log, None, "easy", scheduler__estimates=Fixed)


def test_a_job_that_is_submitted_during_the_run_has_its_column():
    simulator = lapis_sim.Simulator(
        scenario(guesses("50"), None, "easy", procs=4, scheduler__estimates={"column": "My Guess"})
    )
    simulator.advance(10)
    simulator.submit(runtime=5, limit=900, **{"My Guess": "2 min"})
    assert first(simulator.run()) == [50, 120]


def test_a_predictor_that_does_not_call_its_base():
    write("own.py", OWN)
    assert column(predict(swf(IN_TURN, 4), "own.py:Old"), "corrections") == [1] * 4


@pytest.mark.parametrize(
    ("estimates", "words"),
    [
        ({"name": "last-two", "job": 3}, "unknown key 'scheduler.estimates.job'"),
        ({"name": "last-two", "jobs": 0}, "scheduler.estimates.jobs cannot be"),
        ({"name": "last-two", "by": "Quue"}, "no column 'Quue'"),
        ({"name": "last-two", "by": "Status"}, "workload.foresee"),
        ({"name": "regression", "over": "cubic"}, "scheduler.estimates.over cannot be"),
        ({"name": "exact", "correction": "steps"}, "exact has no settings"),
        ({"jobs": 3}, "scheduler.estimates.name is missing"),
        ("column", "scheduler.estimates.column is missing"),
        ({"column": "RunTime"}, "workload.foresee"),
        ({"column": "ThinkTime"}, "no job has a value"),
        ("regresion", "regression"),
    ],
)
def test_wrong_settings(estimates, words):
    assert words in refusal(swf(IN_TURN, 4), None, "easy", scheduler__estimates=estimates)


@pytest.mark.parametrize("answer", [None, 0, float("nan"), "soon"])
def test_an_estimate_must_be_a_positive_number(answer):
    class Wrong(lapis_sim.Estimator):
        def estimate(self, job):
            return answer

    with pytest.raises(lapis_sim.PolicyError, match="its estimate is"):
        with_predictor(Wrong(), swf(IN_TURN, 4))


# What a predictor sees


class Curious(lapis_sim.Estimator):
    def __init__(self):
        self.before, self.after = [], []

    def estimate(self, job):
        self.before.append((job.attribute("Owner"), job.attribute("RunTime"), job.used_resources))
        return job.limit

    def learn(self, job, runtime):
        self.after.append(job.attribute("RunTime"))


def test_outcomes_are_hidden_until_the_end():
    log = write("log.swf", "; MaxProcs: 1\n1 0 0 100 1 50 -1 1 900 -1 1 7" + " -1" * 6)
    result = with_predictor(predictor := Curious(), log)
    assert (predictor.before, predictor.after) == ([("7", None, {})], [100])
    assert "the predictor got no runtime" in result.summary["warnings"][0]


@pytest.mark.parametrize("foresee", ["RunTime", "*"])
def test_foresight_is_warned_of(foresee):
    result = with_predictor(predictor := Curious(), swf(IN_TURN, 4), workload__foresee=foresee)
    assert predictor.before[0][1] == 100
    assert any("see the future: runtime" in warning for warning in result.summary["warnings"])
    result = predict(swf(IN_TURN, 4), {"column": "RunTime"}, workload__foresee=foresee)
    assert result.summary["estimate_accuracy"] == 1
    assert any("see the future: runtime" in warning for warning in result.summary["warnings"])


# A column


def guesses(*cells, separator=","):
    head = ["QDate", "RemoteWallClockTime", "RequestCpus", "RequestWalltime", "My Guess"]
    rows = [head, *([str(1_700_000_000 + n), "60", "1", "9000", c] for n, c in enumerate(cells))]
    return write("jobs.csv", "".join(separator.join(row) + "\n" for row in rows))


def test_a_column_as_people_write_it():
    cells = "2", "1.5", "90 s", "01:30:00", "02:30", "1h 5min", "", "NA", "-1", "0", "1e6"
    result = predict(guesses(*cells), {"column": "my guess", "unit": "min"}, procs=4)
    assert first(result) == [120, 90, 90, 5400, 150, 3900, *[9000] * 5]
    assumed = result.summary["assumptions"]
    assert (assumed["jobs_without_a_prediction"], assumed["predictions_cut_to_limit"]) == (4, 1)
    hours = {"column": "My Guess", "unit": "H"}
    assert first(predict(guesses("0,5", "2", separator=";"), hours, procs=4)) == [1800, 7200]


@pytest.mark.parametrize(
    ("cell", "more", "words"),
    [
        ("soon", {}, "is not a time"),
        ("5 GB", {}, "is not a time"),
        ("02:30", {}, "hours and minutes"),
        ("", {"missing": "error"}, "is no positive time"),
    ],
)
def test_a_bad_cell_is_named_by_its_line(cell, more, words):
    estimates = {"column": "My Guess", **more}
    message = refusal(guesses("5", cell), None, "easy", procs=4, scheduler__estimates=estimates)
    assert words in message
    assert "jobs.csv, line 3" in message


def test_an_extra_field_of_swf():
    header, *lines = Path(swf(IN_TURN, 4)).read_text().splitlines()
    extended = map(" ".join, zip(lines, ("90", "-1", "120.5", "700"), strict=True))
    log = write("log.swf", "\n".join([header, *extended]))
    result = predict(log, {"column": "Field19"}, workload__anchor=1)
    assert first(result) == [5000, 120.5, 700]
    assert result.summary["assumptions"] == {"jobs_without_a_prediction": 1}


# A busy start


def recorded(jobs, procs):
    """Jobs are (submit, wait, run, processors, limit, user)."""
    lines = (
        f"{number} {s} {wait} {run} {n} -1 -1 {n} {limit} -1 1 {user}" + " -1" * 6 + "\n"
        for number, (s, wait, run, n, limit, user) in enumerate(jobs, 1)
    )
    return write("log.swf", f"; MaxProcs: {procs}\n; UnixStartTime: 864000\n" + "".join(lines))


def test_the_past_is_told_in_its_order_and_on_the_runs_clock():
    told = []

    class Diary(lapis_sim.Estimator):
        def job_queued(self, job):
            told.append((self.now, "queued", job.name, job.limit, job.attribute("runtime")))

        def job_started(self, job):
            told.append((self.now, "started", job.name))

        def estimate(self, job):
            told.append((self.now, "estimate", job.name))
            return 20

        def learn(self, job, runtime):
            told.append((self.now, "learn", job.name, runtime))

    log = recorded([(0, 10, 50, 1, -1, 1), (20, 0, 10, 1, 30, 1), (70, 0, 80, 1, 500, 1)], 2)
    result = with_predictor(Diary(), log, workload__since=100)
    assert told == [
        (-100, "queued", "1", 50, None),
        (-90, "started", "1"),
        (-80, "queued", "2", 30, None),
        (-80, "started", "2"),
        (-70, "learn", "2", 10),
        (-40, "learn", "1", 50),
        (0, "queued", "3", 500, None),
        (0, "estimate", "3"),
        (0, "started", "3"),
        (50, "learn", "3", 80),
    ]
    assert result.jobs.select("first_estimate", "estimate_error", "corrections").row(0) == (
        20,
        -60,
        1,
    )
    assert result.summary["jobs_estimated"] == 0


def seeded_jobs(count, gap):
    random, submit, jobs = Random(5), 0, []
    for _ in range(count):
        submit, user = submit + random.randint(1, gap), random.randint(1, 3)
        run = user * 300 + random.randint(0, 200) + 0.5
        jobs.append((submit, 0, run, random.randint(1, 4), 3600 * user, user))
    return jobs


@pytest.mark.parametrize("name", ["regression", "last-two"])
def test_a_busy_start_predicts_as_a_run_from_the_beginning(name):
    before = seeded_jobs(150, 400)
    since = before[-1][0] + 5000
    log = recorded([*before, *((since + s, *rest) for s, *rest in seeded_jobs(20, 400))], 100)
    whole = first(predict(log, name))[150:]
    assert first(predict(log, name, workload__since=since)) == pytest.approx(whole, rel=1e-6)
    assert min(whole) < 3600


# The regression


def plain_regression(jobs, over, under, weight):
    """For jobs that never wait: everything is worked out anew, a term at a time."""

    def terms(job):
        now, _, _, cores, limit, user = job
        mine = [j for j in jobs if j[5] == user and j[0] < now]
        ended = sorted((j for j in mine if j[0] + j[2] <= now), key=lambda j: -j[0] - j[2])
        running = [j for j in mine if j not in ended]
        last, ages = [j[2] for j in ended[:3]] or [limit], [now - j[0] for j in running]
        x = [1, limit, cores, *[*last, limit, limit][:3], mean(last[:2]), mean(last)]
        x += [mean([j[2] for j in ended]), now - ended[0][0] - ended[0][2]] if ended else [0, 0]
        x += [cores / mean([j[3] for j in ended]) if ended else 0]
        x += [len(running), sum(j[3] for j in running), sum(ages), max(ages, default=0)]
        x += [f(tau * (864000 + now) / span) for span in (86400, 604800) for f in (cos, sin)]
        return [a * b for n, a in enumerate(x) for b in x[n:]]

    def mean(values):
        return sum(values) / len(values)

    w, scale, squares = (defaultdict(float) for _ in range(3))
    steps, norms, estimates = 0, 0, []
    for _, arrives, each in sorted(
        [(j[0], 1, j) for j in jobs] + [(j[0] + j[2], 0, j) for j in jobs]
    ):
        x = terms(each)
        for i, value in enumerate(x):
            if not arrives and abs(value) > scale[i]:
                w[i], scale[i] = w[i] * scale[i] / abs(value), abs(value)
        guess = sum(w[i] * value for i, value in enumerate(x))
        if arrives:
            estimates.append(min(max(abs(guess), 1), each[4]) if steps else each[4])
            continue
        steps += 1
        norms += sum((value / scale[i]) ** 2 for i, value in enumerate(x) if value)
        error = guess - each[2]
        slope = 2 * error if (over if error > 0 else under) == "square" else error / abs(error)
        for i, value in enumerate(x):
            if gradient := weight(each[2], each[3]) * slope * value + 1e3 * w[i]:
                squares[i] += gradient**2
                w[i] -= 50 * sqrt(steps / norms) * gradient / (scale[i] * sqrt(squares[i]))
    return estimates


@pytest.mark.parametrize(
    ("over", "under", "name", "weight"),
    [
        ("square", "linear", "large", lambda r, n: 1 + log(r * n)),
        ("linear", "square", "small", lambda r, n: 11 + log(1 / (r * n))),
        ("square", "square", "long", lambda r, n: 5 + log(r / n)),
        ("linear", "linear", "wide", lambda r, n: max(5 + log(n / r), 0)),
        ("square", "square", "equal", lambda r, n: 1),
    ],
)
def test_the_regression_against_a_plain_version(over, under, name, weight):
    jobs = seeded_jobs(60, 400)
    settings = {"over": over, "under": under, "weight": name, "rate": 50, "ridge": 1e3}
    result = predict(recorded(jobs, 100), {"name": "regression", **settings})
    assert first(result) == pytest.approx(plain_regression(jobs, over, under, weight), rel=1e-5)


def test_the_regression_learns_and_its_loss_makes_it_aim_low():
    log = recorded(seeded_jobs(3000, 400), 100)
    late = {"results__warmup": 300_000}
    gentle = {"name": "regression", "rate": 50, "ridge": 0}
    even = predict(log, gentle | {"under": "square"}, **late).summary
    assert even["estimate_accuracy"] > 0.8 > 0.15 > even["request_accuracy"]
    low = predict(log, gentle, **late).summary
    assert low["underestimated_share"] > even["underestimated_share"] + 0.1


@pytest.mark.parametrize("scheduler", PLANNERS)
def test_the_regression_keeps_nothing_of_jobs_that_were_evicted_or_removed(scheduler):
    async def trouble(simulator):
        await (usim.time + 3000)
        policy = simulator.scheduler
        running = next(iter(policy.drone_list[0].jobs))
        policy.hold_job(running)
        policy.release_job(running)
        policy.remove_job(next(iter(policy.job_queue)))

    predictor = Regression()
    policy = find_scheduler(scheduler)(estimates=predictor)
    built = scenario(recorded(seeded_jobs(60, 100), 4))
    summary = lapis_sim.Simulator(built, scheduler=policy, processes=[trouble]).run().summary
    assert (summary["requeues"], summary["jobs_removed"], summary["jobs_estimated"]) == (1, 1, 59)
    assert not predictor._features
    assert not any(owner._running for owner in predictor._owners.values())
