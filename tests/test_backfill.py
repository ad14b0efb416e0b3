"""The backfill policies against reference schedules, brute force, and their promises."""

import csv
import io
from collections import Counter
from math import inf
from unittest import mock

import polars as pl
import pytest
import usim
from brute_backfill import Machine
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    DATA,
    ROOT,
    column,
    expected_waits,
    job,
    machine,
    needs_data,
    refusal,
    scenario,
    simulate,
    starts,
    swf,
    waits_by_id,
    write,
)

import lapis_sim
from lapis_sim import DebugLog, Monitor, Simulator
from lapis_sim.parts.calendar.profile import Profile
from lapis_sim.scheduling.backfill import easy

POLICIES = ["fcfs", "easy", "easy-sjbf", "conservative"]
SCORES = {
    "": None,
    "sjf": lambda job, now: -job[3],
    "n - s / 4": lambda job, now: job[2] - job[0] / 4,
    "wfp": lambda job, now: ((now - job[0]) / job[3]) ** 3 * job[2],
}


@st.composite
def logs(draw, most=14):
    jobs = []
    for submit in [0, *sorted(draw(st.lists(st.integers(0, 12), min_size=4, max_size=most)))]:
        run = draw(st.integers(1, 8))
        jobs.append(
            (submit, run, draw(st.integers(1, 8)), run + draw(st.sampled_from([0, 0, 2, 7])))
        )
    return jobs


#: One machine, nodes that jobs span, and the same with memory that is stated but never short
MACHINES = st.sampled_from([[machine(8)], [machine(2, count=4)], [machine(3), machine(5)]])


def indexed(long_queue):
    return mock.patch.object(easy, "LONG_QUEUE", long_queue)


@given(
    logs(),
    MACHINES,
    st.sampled_from(POLICIES),
    st.sampled_from(list(SCORES)),
    st.sampled_from([2, 100]),
)
@settings(max_examples=max(settings().max_examples, 250))
def test_each_policy_equals_brute_force(jobs, pool, policy, score, long_queue):
    brute = Machine(jobs, 8, SCORES[score])
    if policy == "conservative":
        expected = brute.conservative()
    else:
        expected = brute.easy(0 if policy == "fcfs" else None, policy == "easy-sjbf")
    with indexed(long_queue):
        assert starts(simulate(swf(jobs), pool, policy, scheduler__score=score)) == expected


@given(
    logs(9),
    st.none() | st.integers(0, 3),
    st.integers(1, 4),
    st.none() | st.integers(1, 4),
    st.none() | st.integers(1, 2),
)
def test_depth_and_window_equal_brute_force(jobs, depth, window, permuted, started):
    keys = {
        "depth": depth,
        "window": window,
        "window_permuted": permuted,
        "window_started": started,
    }
    result = simulate(swf(jobs, 8), None, "easy", **{f"scheduler__{k}": v for k, v in keys.items()})
    assert starts(result) == Machine(jobs, 8).easy(depth, False, window, permuted, started)


@given(logs(), st.sampled_from(POLICIES), st.sampled_from([2, 100]))
def test_memory_on_one_node_plans_as_processors_do(jobs, policy, long_queue):
    expected = starts(simulate(swf(jobs, 8), None, policy))
    by_memory = [job(submit, run, 1, size, limit=limit) for submit, run, size, limit in jobs]
    with indexed(long_queue):
        assert starts(simulate(by_memory, [machine(99, memory=8)], policy)) == expected


class Promises(Monitor):
    def __init__(self):
        self.first = {}

    def job_reserved(self, job, start):
        self.first.setdefault(job.row, start)


@given(logs(20), st.data(), st.sampled_from(["easy", "easy-sjbf", "conservative"]), st.booleans())
def test_no_promised_start_is_missed_on_nodes_with_memory(jobs, data, policy, spanning):
    sizes = st.sampled_from([0, 1, 2])
    if spanning:
        trace = swf([(*each, 1, 1024 * data.draw(sizes)) for each in jobs])
    else:
        trace = [
            job(
                s, r, (c + 1) // 2, 3 * data.draw(sizes), limit=t, RequestGPUs=data.draw(sizes) // 2
            )
            for s, r, c, t in jobs
        ]
    pool = [machine(4, 6, count=2), machine(4, 8, TotalSlotGPUs=1)]
    window = data.draw(st.sampled_from([1, 3])) if policy == "conservative" else 1
    result = simulate(
        trace, pool, policy, monitors=[promises := Promises()], scheduler__window=window
    )
    assert result.summary["jobs_completed"] == len(jobs)
    assert all(starts(result)[row] <= start for row, start in promises.first.items())
    with indexed(2):
        assert simulate(trace, pool, policy, scheduler__window=window).jobs.equals(result.jobs)


@given(
    logs(),
    st.sampled_from(POLICIES),
    st.sampled_from(["last-two", "requested"]),
    st.integers(1, 15),
    st.sampled_from([0, 1024]),
)
def test_every_job_ends_when_estimates_fail_and_a_node_is_lost(
    jobs, policy, estimates, when, memory
):
    async def outage(simulator):
        await (usim.time + when)
        await simulator.scheduler.drone_list[0].shutdown()

    trace = swf([(*each, 1, memory) for each in jobs])
    result = simulate(
        trace, [machine(4, 4, count=3)], policy, processes=[outage], scheduler__estimates=estimates
    )
    assert result.summary["jobs_completed"] == len(jobs)


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(1, 9), st.integers(1, 4)), max_size=8),
    st.integers(0, 25),
    st.integers(1, 9),
    st.integers(1, 6),
)
def test_the_profile_equals_a_list_of_seconds(reservations, after, duration, amount):
    profile, free = Profile(6), [6] * 50
    for start, length, size in reservations:
        profile.reserve(start, start + length, size)
        free[start : start + length] = [each - size for each in free[start : start + length]]
    fitting = (t for t in range(after, 40) if min(free[t : t + duration]) >= amount)
    assert profile.earliest(amount, duration, after) == next(fitting)
    assert profile.earliest(7, duration, after) == inf
    assert profile.lowest(after, after + duration) == min(free[after : after + duration])
    for start, length, size in reservations:
        profile.release(start, start + length, size)
    assert profile.steps == [6]


REFERENCES = [
    p.name[:-7] for p in sorted(DATA.glob("expected/*.gz")) if not p.name.startswith("htc")
]


@needs_data
@pytest.mark.parametrize("name", REFERENCES)
def test_reference_schedules(name):
    log, policy, *kill = name.split(".")
    variants = {"wfp": {"scheduler.score": "wfp"}, "easy-exact": {"scheduler.estimates": "exact"}}
    keys = {"workload.overrun": "kill" if kill else "extend", **variants.get(policy, {})}
    trace = next(DATA.glob(f"swf/{log}*"))
    result = lapis_sim.run(
        jobs=trace, scheduler="easy" if policy in variants else policy, settings=keys
    )
    assert waits_by_id(result) == expected_waits(name)


# On 4 processors: job 1 runs to 10, job 2 needs all, 3 is too long to pass it, 4 and 5 are not.
BY_HAND = [(0, 10, 2, 10), (1, 5, 4, 5), (2, 9, 2, 9), (3, 7, 2, 7), (3, 2, 2, 2)]


@pytest.mark.parametrize(
    ("policy", "depth", "expected"),
    [
        ("fcfs", None, [0, 10, 15, 15, 22]),
        ("easy", None, [0, 10, 15, 3, 15]),
        ("easy", 1, [0, 10, 15, 15, 22]),
        ("easy-sjbf", None, [0, 10, 15, 15, 3]),
        ("conservative", None, [0, 10, 15, 3, 15]),
        ("conservative", 1, [0, 10, 15, 15, 22]),
    ],
)
def test_by_hand(policy, depth, expected):
    assert starts(simulate(swf(BY_HAND, 4), None, policy, scheduler__depth=depth)) == expected


@pytest.mark.parametrize("policy", POLICIES)
def test_back_to_back_full_machine_jobs_and_two_ends_with_an_arrival(policy):
    jobs = [(0, 5, 4, 5), (0, 5, 4, 9), (0, 5, 2, 5), (0, 5, 2, 5), (15, 1, 4, 1)]
    assert starts(simulate(swf(jobs, 4), None, policy)) == [0, 5, 10, 10, 15]


def test_easy_is_the_default_for_swf():
    assert lapis_sim.run(jobs=swf(BY_HAND, 4)).summary["scheduler"] == "easy"


def test_the_window_takes_the_order_that_ends_first():
    # In queue order the last job ends at 21. With job 3 beside job 1, it ends at 11.
    log = swf([(0, 10, 2, 10), (0, 1, 4, 1), (0, 10, 2, 10)], 4)
    assert starts(simulate(log, None, "fcfs", scheduler__window=3)) == [0, 10, 0]
    assert "too many orders" in refusal(log, None, "easy", scheduler__window=12)
    assert starts(
        simulate(log, None, "fcfs", scheduler__window=12, scheduler__window_permuted=2)
    ) == [1, 0, 1]


def test_a_prediction_is_the_mean_of_the_last_two_and_is_corrected_to_the_request():
    # Job 3 is expected to take 3 s, so job 5 may not pass job 4 at first. At 24 job 3 has outlived
    # that, the shadow time moves to 120, and the pass for job 6 lets job 5 in.
    jobs = [
        (0, 2, 1, 100),
        (0, 4, 1, 100),
        (20, 50, 2, 100),
        (21, 5, 4, 5, 2),
        (21, 10, 1, 10, 3),
        (24, 1, 4, 1, 4),
    ]
    assert starts(simulate(swf(jobs, 4), None, "easy", scheduler__estimates="last-two"))[4] == 24
    assert starts(simulate(swf(jobs, 4), None, "easy"))[4] == 21


def test_a_users_estimator():
    write(
        "guess.py",
        "import lapis_sim\nclass Tiny(lapis_sim.Estimator):\n    def estimate(self, job): return 1.0\n",
    )
    assert (
        starts(simulate(swf(BY_HAND, 4), None, "easy", scheduler__estimates="guess.py:Tiny"))[2]
        == 2
    )


@pytest.mark.parametrize(
    ("score", "order"),
    [
        ("ljf", [2, 1, 3]),
        ("unicep", [3, 1, 2]),
        ("w / z + l / t", [3, 1, 2]),
        ("t / (n - 4)", [1, 2, 3]),
        ("sqrt(t - 15)", [2, 1, 3]),
        ("9 ** 9 ** 9 ** 9", [1, 2, 3]),
    ],
)
def test_scores_by_hand(score, order):
    log = swf([(0, 100, 4, 100), (1, 20, 4, 20), (2, 30, 4, 30), (3, 10, 4, 10)], 4)
    assert (
        simulate(log, None, "fcfs", scheduler__score=score)
        .jobs.sort("starting_time")["row"]
        .to_list()[1:]
        == order
    )


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        ("__import__('os').getcwd()", "cannot contain"),
        ("w.real", "cannot contain"),
        ("w ^ 2", "cannot contain"),
        ("wait", "unknown name"),
        ("w +", "not a formula"),
        ("log2(w, 2)", "number of arguments"),
        ("-" * 990 + "w", "not a formula"),
    ],
)
def test_a_score_is_only_arithmetic(score, cause):
    assert cause in refusal(swf(BY_HAND, 4), None, "easy", scheduler__score=score)


def test_adaptation_by_hand():
    # Half of the machine is busy, so the tick at 4 allows job 4 to pass. The machine is full from
    # 4 on: the last 2 s first beat the last 8 at the tick at 8.
    log = swf([(0, 20, 2, 20), (1, 5, 4, 5), (1, 30, 2, 30), (1, 9, 2, 9)], 4)
    rules = [
        {"parameter": "depth", "span": 2, "high": 0.75, "add": 5, "max": 2},
        {"parameter": "window", "observe": "trend", "span": 2, "long_span": 8, "low": 1, "set": 2},
    ]
    result = simulate(
        log, None, "easy", scheduler__depth=0, scheduler__adapt=rules, monitor_interval=4
    )
    assert result.table("adaptations").rows() == [
        (4, "depth", 0, 2, "utilisation 0.5"),
        (8, "window", 1, 2, "trend 1"),
    ]
    assert starts(result)[3] == 4
    growing = [{"parameter": "window", "add": 1}]
    assert "needs a `max`" in refusal(log, None, "easy", scheduler__adapt=growing)
    assert "did you mean 'depth'" in refusal(
        log, None, "easy", scheduler__adapt=[{"parameter": "dept", "set": 1}]
    )


@pytest.mark.parametrize("kept", [slice(0, 2), slice(2, 4)])
def test_each_adaptation_of_the_example_changes_the_schedule(kept):
    example = lapis_sim.Scenario.load(ROOT / "examples" / "adaptive.toml")
    fixed, adapting = (
        lapis_sim.run(example, settings={"scheduler.adapt": rules})
        for rules in ([], example.scheduler["adapt"][kept])
    )
    assert starts(fixed) != starts(adapting)


def test_events_from_a_scenario_and_from_python():
    write(
        "note.py",
        "def note(simulator): simulator.context.recorder.add_row('n', t=simulator.scheduler.now)\n",
    )
    events = [{"at": 3, "set": {"depth": 5}}, {"at": 1, "every": "10 s", "call": "note.py:note"}]
    simulator = Simulator(scenario(swf(BY_HAND, 4), scheduler__depth=0, events=events))
    seen = []
    simulator.add_event(lambda simulator: seen.append(len(simulator.scheduler.job_queue)), at=3)
    result = simulator.run()
    assert (starts(result)[3], seen, result.table("n")["t"].to_list()) == (3, [4], [1, 11, 21])


def test_the_debug_log_has_levels():
    def lines(level):
        simulate(swf(BY_HAND, 4), None, "easy", monitors=[DebugLog(level, stream := io.StringIO())])
        return stream.getvalue()

    assert [lines(level).count("\n") for level in (1, 2)] == [2, 17]
    assert "job 2 has a reservation for 10.0" in lines(3)


def test_the_system_series_by_hand():
    series = lapis_sim.system_series(
        simulate(swf(BY_HAND[:2], 4), None, "easy", monitor_interval=8)
    )
    assert series.drop("used_cores").rows() == [
        (0, "submit", 0.5, 0, 0),
        (1, "submit", 0.5, 1, 4),
        (8, "monitor", 0.5, 1, 4),
        (10, "end", 1, 0, 0),
        (15, "end", 0, 0, 0),
    ]


def test_a_parallel_job_spans_nodes_within_their_memory():
    result = simulate(swf([(0, 5, 6, 5, 1, 2048)]), [machine(4, 4, count=2), machine(4, 9)], "easy")
    assert Counter(result.table("allocations")["cores"]) == {2: 3}
    assert column(simulate(swf([(0, 5, 9, 5, 1, 2048)]), "pool.csv", "easy"), "final_state") == [
        "rejected"
    ]
    assert result.jobs.select(pl.col("requested_memory")).item() == 12


def test_the_reference_log_of_the_repository():
    """Its waits come from an independent EASY program."""
    folder = ROOT / "tests" / "reference"
    with (folder / "hpc.easy.csv").open() as file:
        expected = {row["job_id"]: float(row["waiting_time"]) for row in csv.DictReader(file)}
    assert waits_by_id(lapis_sim.run(jobs=folder / "hpc.swf")) == expected
