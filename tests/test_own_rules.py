"""Scores over columns, and scores, window orders and adaptations that are the user's own code."""

from functools import partial
from pathlib import Path

import pytest
from support import ROOT, cli, job, machine, refusal, scenario, simulate, starts, swf, write
from test_forecast import NOW, WEEK, forecast, history, log

import lapis_sim
from lapis_sim import EasyScheduler, FcfsScheduler, InputError, PolicyError, Simulator

HPC = ROOT / "job_traces" / "hpc.swf"
OWN = """
def short(job, k=1): return -k * job.estimate
def long(job): return job.estimate
def backward(jobs, state): return reversed(jobs)
def deeper(state): return {"depth": state.waiting_jobs}
async def slow(job): return 0
"""


def four(**third):
    """One core. The first job runs while the others come."""
    return [
        job(0, 100, Prio=0, Kind="cpu"),
        job(1, 20, Prio=1, Kind="cpu"),
        job(2, 30, **{"Prio": 2, "Kind": "GPU"} | third),
        job(3, 10, Prio=0, Kind="cpu"),
    ]


def order(result):
    return result.jobs.sort("starting_time")["row"].to_list()[1:]


def run(jobs, scheduler="fcfs", **settings):
    """With functions among the settings."""
    settings = {f"scheduler.{key}": value for key, value in settings.items()}
    built = scenario(jobs, [machine()] if isinstance(jobs, list) else None)
    result = lapis_sim.run(built, scheduler=scheduler, settings=settings)
    assert lapis_sim.check(result) == []
    return result


def test_a_score_reads_the_queue_of_a_log():
    text = Path(swf([(0, 100, 1, 100), (1, 20, 1, 20), (2, 30, 1, 30)], 1)).read_text()
    header, *lines = text.splitlines()
    fields = [
        [*line.split()[:14], queue, *["-1"] * 3] for line, queue in zip(lines, "112", strict=True)
    ]
    write("log.swf", "\n".join([header, *map(" ".join, fields)]) + "\n")
    assert starts(run("log.swf", "easy", score="w + 1000*Queue")) == [0, 130, 100]


@pytest.mark.parametrize("scheduler", ["fcfs", "easy", "classad"])
@pytest.mark.parametrize(
    ("score", "expected"),
    [
        ("PRIO", [2, 1, 3]),
        ("w - 9 * prio", [3, 1, 2]),
        ("Kind == 'gpu'", [2, 1, 3]),
        ('(Kind != "a:b") * (t <= 10)', [3, 1, 2]),
    ],
)
def test_columns_and_comparisons_by_hand(scheduler, score, expected):
    assert order(run(four(), scheduler, score=score)) == expected


def test_an_empty_cell_goes_last_unless_it_has_a_default():
    result = run(four(Prio=None), score="max(0, Prio)")
    assert (order(result), result.summary["assumptions"]["scores_without_a_value"]) == (
        [1, 3, 2],
        1,
    )
    assert order(run(four(Prio=None), score="default(Prio, t)")) == [2, 1, 3]


@pytest.mark.parametrize(
    "score", ["w + 1e6 * Prio", lambda job, state: state.wait(job) + 1e6 * job.attribute("Prio")]
)
def test_jobs_of_a_long_queue_that_differ_in_a_column_alone(score):
    jobs = [job(0, 10, Prio=number * 37 % 150) for number in range(150)]
    assert starts(run(jobs, "easy", score=score)) == [(149 - each["Prio"]) * 10 for each in jobs]


def test_columns_follow_their_jobs_into_a_forecast():
    """Each week a job of user 3 comes 10 s later, and passes the waiting one if it may."""
    weekly = [(NOW - n * WEEK + 10, 0, 500, 4, 500, 3) for n in (4, 3, 2, 1)]
    queue = [(NOW - 30, 0, 777, 4, 1000, 1), (NOW, 757, 5, 4, 1000, 1)]
    jobs = log([*history(*[100] * 50), *weekly, *queue])
    for score, start in ("Owner == '3'", 570), ("Owner != '3'", 70):
        assert forecast(jobs, NOW, settings={"scheduler.score": score}).jobs["start"][0] == start


def test_a_submitted_job_has_its_columns_too():
    simulator = Simulator(scenario(four(), [machine()], "fcfs", scheduler__score="Prio"))
    simulator.submit(at=50, runtime=5, Prio=9)
    assert order(simulator.run()) == [4, 2, 1, 3]


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        ("-RemoteWallClockTime", "tells how a job turned out"),
        ("prios", "unknown name 'prios'; did you mean 'prio'"),
        ("2 * Kind", "no job has a number there: compare it, as Kind == 'cpu'"),
        ("w > 1 ? t : n", "is not a formula"),
        ("own.py", "name a function as FILE.py:NAME"),
        ("t == 'a'", "cannot contain"),
        ("own.py:shrt", "did you mean 'short'"),
        ("own.py:slow", "cannot be `async`"),
        ("own.py:backward", None),
    ],
)
def test_bad_scores_are_refused(score, cause):
    write("own.py", OWN)
    more = {"scheduler__score_parameters": {"x": 1}} if cause is None else {}
    said = refusal(four(), [machine()], "easy", scheduler__score=score, **more)
    assert (cause or "unexpected keyword argument 'x'") in said


def test_outcomes_are_seen_only_when_foreseen():
    def peek(job):
        return -(job.attribute("RemoteWallClockTime") or 0)

    def peek_at_all(jobs, state=None):
        return sorted(jobs, key=peek, reverse=True)

    for settings in {"score": peek}, {"window": 3, "window_order": peek_at_all}:
        blind = run(four(), **settings)
        assert order(blind) == [1, 2, 3]
        assert "got no remotewallclocktime" in " ".join(blind.summary["warnings"])
    for score in peek, "-RemoteWallClockTime":
        settings = {"scheduler.score": score, "workload.foresee": "*"}
        seeing = lapis_sim.run(scenario(four(), [machine()], "fcfs"), settings=settings)
        assert order(seeing) == [3, 1, 2]
        assert "see the future" in " ".join(seeing.summary["warnings"])


@pytest.mark.parametrize("scheduler", ["fcfs", "easy", "easy-sjbf", "conservative"])
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("saf", lambda job: -job.estimate * job.cores),
        ("wfp", lambda job, state: (state.wait(job) / job.estimate) ** 3 * job.cores),
        ("f", lambda job, fair_share: fair_share.factor(job.owner)),
    ],
)
def test_a_function_schedules_as_its_formula(scheduler, formula, function):
    def schedule(score):
        settings = {"scheduler.score": score, "workload.count": 200, "workload.density": 0.3}
        return starts(Simulator(jobs=HPC, scheduler=scheduler, settings=settings).run())

    assert schedule(function) == schedule(formula) != schedule("")


def test_a_function_of_the_job_alone_is_asked_once():
    asked = []
    result = run(four(), score=lambda job: asked.append(job.name) or None)
    assert (asked, result.summary["assumptions"]["scores_without_a_value"]) == (list("1234"), 4)
    assert "lacks the function scheduler.score" in result.summary["warnings"][-1]
    with pytest.raises(InputError, match="made in Python, which no name can load"):
        lapis_sim.explain(result, 2)
    with pytest.raises(PolicyError, match="gave job 1 'high', which is no number"):
        run(four(), score=lambda job: "high")


def test_the_parameter_of_a_function_is_tuned():
    write("own.py", OWN)
    settings = {"scheduler__score": "own.py:short", "scheduler__score_parameters": {"k": 1}}
    assert order(simulate(four(), [machine()], "fcfs", **settings)) == [3, 1, 2]
    events = [{"at": 50, "set": {"k": -1}}]
    assert order(simulate(four(), [machine()], "fcfs", events=events, **settings)) == [2, 1, 3]


class Backward(FcfsScheduler):
    def order_window(self, jobs):
        return jobs[::-1]


@pytest.mark.parametrize(
    ("scheduler", "settings", "expected"),
    [
        (Backward, {"window": 3}, [3, 2, 1]),
        (Backward, {"window": 50}, [3, 2, 1]),
        ("easy", {"window": 50, "window_order": "own.py:backward"}, [3, 2, 1]),
        # Of 1 and 2, 2 goes first; then of 1 and 3, 3.
        ("fcfs", {"window": 3, "window_permuted": 2, "window_order": "own.py:backward"}, [2, 3, 1]),
    ],
)
def test_a_window_in_the_users_order(scheduler, settings, expected):
    write("own.py", OWN)
    assert order(run(four(), scheduler, **settings)) == expected


def test_overrides_that_only_call_super_change_nothing():
    class Same(EasyScheduler):
        def order_window(self, jobs):
            return super().order_window(jobs)

        def choose_parameters(self, state):
            return super().choose_parameters(state)

    settings = {"scheduler.window": 3, "workload.count": 300, "workload.density": 0.3}
    plain, same = (lapis_sim.run(jobs=HPC, scheduler=s, settings=settings) for s in ("easy", Same))
    assert starts(plain) == starts(same)
    with pytest.raises(InputError, match="too many orders"):
        lapis_sim.run(jobs=HPC, scheduler=Same, settings=settings | {"scheduler.window": 50})


def test_a_window_order_that_cannot_work():
    for answer in None, [], "abc":
        with pytest.raises(PolicyError, match="window_order must return each of its 3 jobs once"):
            run(four(), window=3, window_order=lambda jobs, state, answer=answer: answer)
    with pytest.raises(InputError, match=r"must take \(jobs, state\)"):
        run(four(), window=3, window_order=lambda jobs: jobs)
    with pytest.raises(InputError, match="conservative delays no reservation"):
        run(four(), "conservative", window=3, window_order=lambda jobs, state: jobs)
    idle = run(four(), window_order=lambda jobs, state: jobs)
    assert "window_order has no effect" in idle.summary["warnings"][0]


#: Job 2 waits until 1000. At depth 0, job 3 cannot pass it.
BLOCKED = [(0, 1000, 2, 1000), (1, 50, 4, 50), (2, 90, 2, 90)]


class Deeper(EasyScheduler):
    def choose_parameters(self, state):
        self.context.recorder.add_row(
            "seen", depth=state.parameters["depth"], mean=state.mean_utilisation("10 min")
        )
        return {"depth": state.waiting_jobs}


@pytest.mark.parametrize(
    ("scheduler", "settings", "cause"),
    [
        (Deeper, {}, "code"),
        ("easy", {"adapt_with": "own.py:deeper"}, "code"),
        ("conservative", {"adapt_with": lambda state: {"depth": 2}}, "code"),
        *(
            (
                "easy",
                {"adapt": [{"parameter": "depth", "observe": name, "low": value, "set": 2}]},
                f"{name} {value}",
            )
            for name, value in {
                "waiting_jobs": 2,
                "waiting_cores": 6,
                "running_jobs": 1,
                "longest_wait": 599,
            }.items()
        ),
    ],
)
def test_adaptation_lets_a_job_pass(scheduler, settings, cause):
    write("own.py", OWN)
    result = run(swf(BLOCKED, 4), scheduler, depth=0, **settings)
    assert starts(result) == [0, 1000, 600]
    assert result.table("adaptations").rows() == [(600, "depth", 0, 2, cause)]
    if scheduler is Deeper:
        assert result.table("seen").rows() == [(0, 0.5)]


@pytest.mark.parametrize(
    ("scheduler", "answer", "cause"),
    [
        ("easy", 3, "must return None, or numbers"),
        ("easy", {"depth": "deep"}, "must return None, or numbers"),
        ("easy", {"dept": 1}, "did you mean 'depth'"),
        ("easy", {"window": 20}, "too many orders"),
        ("fcfs", {"depth": 1}, "fcfs does not backfill"),
    ],
)
def test_a_bad_answer_of_an_adaptation(scheduler, answer, cause):
    with pytest.raises(lapis_sim.LapisError, match=cause):
        run(swf(BLOCKED, 4), scheduler, adapt_with=lambda state: answer)


def test_a_window_and_its_permuted_part_change_together():
    chosen = {"window": 20, "window_permuted": 3}
    result = run(swf(BLOCKED, 4), "easy", adapt_with=lambda state: chosen)
    assert dict(result.table("adaptations").select("parameter", "new").rows()) == chosen


@pytest.mark.parametrize(
    "lines",
    [
        'score = "own.py:short"',
        'window = 3\nwindow_order = "own.py:backward"',
        'adapt_with = "own.py:deeper"',
    ],
)
def test_named_code_is_stored_and_explain_loads_it_only_when_told(lines):
    Path("site").mkdir()
    write("site/own.py", OWN)
    write("site/run.toml", f"[scheduler]\n{lines}\n")
    jobs = swf([(0, 100, 1, 100), (1, 20, 1, 20), (2, 10, 1, 10)], 1)
    cli("run", "site/run.toml", "--jobs", jobs, "--out", "out")
    cli("run", "out/scenario.toml", "--out", "again")
    assert Path("again/jobs.csv").read_text() == Path("out/jobs.csv").read_text()
    write("site/own.py", OWN + "open('loaded', 'w').close()\n")
    assert "--run-code" in cli("explain", "out", 2, status=2)
    assert not Path("loaded").exists()
    assert "Why it waited" in cli("explain", "out", 2, "--run-code")


def test_functions_are_swept_and_an_edit_runs_them_again():
    write("own.py", OWN)
    base = scenario(four(), [machine()], "fcfs")

    def waits(axes, out):
        return lapis_sim.sweep(base, axes, out=out, workers=1).runs["mean_waiting_time"].to_list()

    scores = {"scheduler.score": ["own.py:short", "own.py:long"]}
    assert waits(scores, "named") == [334 / 4, 374 / 4]
    write("own.py", OWN.replace("-k", "k"))
    assert waits(scores, "named") == [374 / 4, 374 / 4]
    shortest = partial(FcfsScheduler, score=lambda job: -job.estimate)
    assert waits({"scheduler.name": [shortest]}, "objects") == [334 / 4]
    with pytest.raises(InputError, match=r"functools\.partial\(EasyScheduler, score="):
        waits({"scheduler.score": [lambda job: 0]}, "refused")


@pytest.mark.parametrize("key", ["score", "window_order", "adapt_with"])
def test_each_function_of_the_example_changes_the_schedule(key):
    example = lapis_sim.Scenario.load(ROOT / "examples" / "own_rules.toml")
    example = example.replace({"workload.count": 300, "workload.density": 0.3})
    without = {f"scheduler.{key}": "k" if key == "score" else None}
    assert starts(lapis_sim.run(example)) != starts(lapis_sim.run(example, settings=without))
