"""More demand or less, by resampling users and weeks."""

import random
from collections import Counter, defaultdict
from math import isnan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    DATA,
    EPOCH,
    ROOT,
    ad,
    ads,
    cli,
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

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400


def office(days, users=("ann", "bob", "cem"), jobs=600, **attributes):
    """Jobs that come in the first eight hours of each day."""
    draw = random.Random(1)
    times = [draw.randrange(days) * DAY + draw.randrange(8 * HOUR) for _ in range(jobs)]
    return [
        job(
            time,
            draw.randrange(10, 999),
            draw.choice([1, 4]),
            Owner=draw.choice(users),
            **attributes,
        )
        for time in sorted([0, *times])
    ]


def grown(jobs, growth, **more):
    built = scenario(jobs, procs=1000, workload__growth=growth, **more)
    return lapis_sim.Simulator(built).context.trace


def work(trace, chosen=lambda row: True):
    return sum(trace.work(row) for row in range(len(trace)) if chosen(row))


def moves(trace):
    """For each copy its row, its original's row, and the seconds between the two."""
    rows, submit = {name: row for row, name in enumerate(trace.ids)}, trace.column("submit")
    copies = [(row, rows[of]) for row, of in enumerate(trace.labels["copy_of"]) if of]
    return [(row, of, submit[row] - submit[of]) for row, of in copies]


def test_doubling_two_weeks_swaps_them():
    times = [0, 100, WEEK + 50, 2 * WEEK]
    log = swf([(time, 10, 1, 10, user) for time, user in zip(times, (1, 1, 2, 2), strict=True)], 8)
    result = simulate(log, None, "easy", workload__growth__factor=2)
    assert list(
        result.jobs.select("job_id", "copy_of", "submission_time", "owner").iter_rows()
    ) == [
        ("1", None, 0, "1"),
        ("14", "4", 0, "2"),
        ("13", "3", 50, "2"),
        ("2", None, 100, "1"),
        ("11", "1", WEEK, "1"),
        ("3", None, WEEK + 50, "2"),
        ("12", "2", WEEK + 100, "1"),
        ("4", None, 2 * WEEK, "2"),
    ]
    summary = result.summary
    assert (summary["jobs_read"], summary["jobs_added"], summary["growth_reached"]) == (8, 4, 2)
    assert summary["core_hours_added"] == pytest.approx(40 / 3600)


@given(st.floats(0, 3.5), st.sampled_from([1, 5, 13, 17, 60]), st.integers(0, 99), st.booleans())
@settings(max_examples=30)
def test_the_factor_is_reached_within_the_span(factor, days, seed, has_users):
    jobs = office(days, ("ann", "bob", "cem") if has_users else (None,))
    before, after = grown(jobs, None), grown(jobs, {"factor": factor}, seed=seed)
    reached = work(after) / work(before)
    assert reached == pytest.approx(factor, abs=0.005 * abs(factor - 1) + 0.002)
    assert after.figures["growth_reached"] == pytest.approx(reached)
    assert len(set(after.ids)) == len(after)
    assert len(after) + len(after.skipped) == len(before) + after.figures["jobs_added"]
    times = [after.epoch - before.epoch + time for time in after.column("submit")]
    assert times == sorted(times)
    assert all(0 <= time <= before.column("submit")[-1] for time in times)
    assert all(time % DAY < 8 * HOUR for time in times)


def test_users_are_copied_in_whole_weeks_and_each_grows():
    jobs = office(140, jobs=3000)
    before, after = grown(jobs, None), grown(jobs, {"factor": 1.5})
    submit, copied = after.column("submit"), moves(after)
    assert all(shift and shift % WEEK == 0 for _, _, shift in copied)
    weeks = Counter(zip(before.owners, (t // WEEK for t in before.column("submit")), strict=True))
    taken = Counter((after.owners[of], submit[of] // WEEK) for _, of, _ in copied)
    assert sum(count != weeks[week] for week, count in taken.items()) <= 1
    for user in "ann", "bob", "cem":
        own = [work(t, lambda row, t=t, user=user: t.owners[row] == user) for t in (before, after)]
        assert own[1] / own[0] == pytest.approx(1.5, abs=0.08)


def test_a_short_trace_keeps_its_weekends_and_a_very_short_one_its_hours():
    def is_weekend(time):
        return (int(EPOCH + time) // DAY + 3) % 7 >= 5

    trace = grown(office(10), {"factor": 2})
    submit = trace.column("submit")
    assert all(shift % DAY == 0 for _, _, shift in moves(trace))
    assert all(shift for _, of, shift in moves(trace) if not is_weekend(submit[of]))
    assert all(is_weekend(submit[row]) == is_weekend(submit[of]) for row, of, _ in moves(trace))
    trace = grown(office(1), {"factor": 2})
    submit = trace.column("submit")
    assert all(submit[row] // HOUR == submit[of] // HOUR for row, of, _ in moves(trace))
    assert sum(shift != 0 for _, _, shift in moves(trace)) > 590
    assert trace.figures["growth_period"] == "hour"


def test_the_seed_repeats_it_and_a_larger_factor_keeps_the_copies():
    def copies(factor, seed=0):
        trace = grown(office(140, jobs=2000), {"factor": factor}, seed=seed)
        return {(trace.ids[row], shift) for row, _, shift in moves(trace)}

    assert copies(1.3) == copies(1.3) != copies(1.3, seed=1)
    assert copies(1.3) < copies(1.6) < copies(2.2)


def test_each_job_follows_the_first_rule_that_chooses_it():
    jobs = office(60, jobs=2000)
    rules = {
        "Wide": {"users": "ann, BOB", "classes": ["cores>1"], "factor": 2.5},
        "gone": {"classes": ["owner=cem"], "factor": 0},
        "same": {"users": ["bob"]},
    }
    before, after = grown(jobs, None), grown(jobs, {"factor": 0.5, "rules": rules})

    def reached(users, cores):
        old, new = (
            work(t, lambda r, t=t: t.owners[r] in users and t.numbers["cores"][r] in cores)
            for t in (before, after)
        )
        return round(new / old, 2)

    found = [(["ann", "bob"], [4]), (["cem"], [1, 4]), (["bob"], [1]), (["ann"], [1])]
    assert [reached(*each) for each in found] == [2.5, 0, 1, 0.5]
    stated = {name: round(own["reached"], 2) for name, own in after.figures["growth"].items()}
    assert stated == {"Wide": 2.5, "gone": 0, "same": 1, "workload.growth": 0.5}


def test_the_summary_tells_what_was_dropped_and_added():
    built = scenario(office(30), procs=64)
    write("s.toml", built.to_toml())
    keys = ["rules.Ann.users=ann", "rules.Ann.factor=2", "factor=0.5"]
    text = cli("run", "s.toml", *(f"--set=workload.growth.{key}" for key in keys), "--out", "one")
    result = lapis_sim.Result.load("one")
    added, dropped = result.summary["jobs_added"], result.summary["jobs_dropped"]
    assert f"Ann: 2.000 times the work of {added} jobs; {added} jobs added" in text
    assert result.skipped["reason"].to_list() == ["dropped by workload.growth"] * dropped
    assert result.summary["jobs_read"] == 601 + added
    assert lapis_sim.check(result) == []
    assert lapis_sim.run("one/scenario.toml").jobs.equals(result.jobs)
    assert cli("explain", "one", result.jobs.drop_nulls("copy_of")["job_id"][0])


def test_copies_have_their_originals_attributes_but_no_recorded_wait():
    jobs = [job(n, name=f"j{n}", Site="ab"[n % 2], WaitTime=5, Owner="ann") for n in range(6)]
    pool = [machine(99, sitename="a"), machine(99, sitename="b")]
    own = {"scheduler__job_ad": "Requirements = TARGET.sitename == MY.Site"}
    result = simulate(jobs, pool, workload__growth={"factor": 3, "classes": ["site=b"]}, **own)
    copies = result.jobs.drop_nulls("copy_of")
    assert sorted(copies["job_id"]) == [f"j{n}~{copy}" for n in (1, 3, 5) for copy in (1, 2)]
    assert set(copies["site"]) == {"b"}
    assert copies["recorded_waiting_time"].null_count() == 6


def test_dependencies_hold_among_the_copies():
    jobs = [
        job(0, name="1", JobName="x", Dependency="singleton"),
        job(0, name="2", JobName="x", Dependency="singleton"),
        job(0, name="first", JobName="y"),
        job(0, name="4", JobName="y", Dependency="afterok:2,after:first+5"),
    ]
    result = simulate(jobs, None, "fcfs", procs=99, workload__growth__factor=2)
    assert column(result, "job_id") == ["1", "2", "first", "4", "11", "12", "first~1", "14"]
    assert starts(result) == [0, 100, 0, 300] * 2


def test_tied_jobs_are_dropped_together():
    jobs = [
        job(n * DAY, name=2 * n + m, Dependency=f"afterok:{2 * n}" if m else None)
        for n in range(20)
        for m in (0, 1)
    ]
    kept = {int(name) for name in grown(jobs, {"factor": 0.5}).ids}
    assert len(kept) == 20
    assert kept == {name ^ 1 for name in kept}


def test_a_copy_thinks_after_the_copy_of_its_preceding_job():
    text = "; MaxProcs: 9\n1 0 -1 50 1 -1 -1 1 50 -1 1 1 -1 -1 -1 -1 -1 -1\n"
    text += "2 9 -1 50 1 -1 -1 1 50 -1 1 1 -1 -1 -1 -1 1 7\n"
    own = {"workload__think_time": True, "workload__growth__factor": 2}
    result = simulate(write("log.swf", text), None, "fcfs", procs=1, **own)
    submits = dict(result.jobs.select("job_id", "submission_time").iter_rows())
    assert submits == {"1": 0, "11": 0, "2": 57, "12": 107}


def test_jobs_from_before_a_busy_start_are_left_alone():
    jobs = [job(0, 40 * DAY, WaitTime=0, Owner="ann", name="old")]
    jobs += [each | {"QDate": each["QDate"] + DAY, "WaitTime": 0} for each in office(30)]
    own = {"workload__since": EPOCH + HOUR, "workload__before": EPOCH + 22 * DAY}
    for factor in 0, 3:
        trace = grown(jobs, {"factor": factor}, **own)
        assert [time for time in trace.column("submit") if not 0 <= time < trace.span] == [-HOUR]
        assert "old" not in trace.labels.get("copy_of", ())
        assert trace.figures["growth_reached"] == pytest.approx(factor)


def test_a_factor_that_cannot_be_met_is_told_of():
    assert "reaches 1, not 1.2" in grown([job()], {"factor": 1.2}).warnings[0]


@pytest.mark.parametrize(
    ("growth", "cause"),
    [
        ({"users": ["anne"]}, "did you mean"),
        ({"classes": ["colour=red"]}, "no column"),
        ({"classes": ["cores"]}, "is no class such as"),
        ({"factor": -1}, "factor cannot be"),
        (1.5, "is a table of keys"),
    ],
)
def test_bad_rules_are_refused(growth, cause):
    assert cause in refusal(office(3, jobs=9), None, procs=9, workload__growth=growth)


def test_too_many_copies_are_refused():
    log = swf([(n, 1, 1, 1) for n in range(10_100)], 9)
    assert "more than 10,000,000 jobs" in refusal(log, workload__growth__factor=1000)


def test_a_user_may_be_missing_from_a_slice():
    jobs = [job(0, Owner="ann"), job(9, Owner="bob")]
    trace = grown(jobs, {"factor": 2, "users": ["bob"]}, workload__slices=2)
    assert len(trace) == 1
    assert "owner=bob" in trace.warnings[0]


def test_the_factor_is_a_key_of_sweeps_and_plans():
    base = scenario([job(0, Owner=f"u{n}") for n in range(10)], None, "fcfs", procs=15)
    found = lapis_sim.sweep(base, {"workload.growth.factor": [0.5, 1, 2]}, out="study", workers=1)
    assert found.runs["jobs_completed"].to_list() == [5, 10, 20]
    assert found.runs["growth_reached"].to_list() == pytest.approx([0.5, 1, 2])
    plan = lapis_sim.plan(base, "workload.growth.factor", "max_waiting_time > 0", step=0.1, high=3)
    assert plan.value == 1.6


RECORDINGS = [
    pytest.param(ROOT / "examples" / "slurm-site", id="sample"),
    *(
        pytest.param(DATA / name, id=name, marks=needs_data)
        for name in ("slurm/site", "htcondor/workflows", "htcondor/groups")
    ),
]


@pytest.mark.parametrize("folder", RECORDINGS)
def test_a_copy_of_a_site_keeps_all_that_its_original_has(folder):
    built = lapis_sim.Scenario.build(folder, settings={"workload.growth.factor": 2})
    trace = lapis_sim.Simulator(built).context.trace
    own = {"submit", "record", "copy", "copy_of", "clusterid", "raw_id", "after", "workflow"}
    own |= {"array", "heterogeneous", "recorded_wait", "recorded_submit"}
    halves = defaultdict(Counter)
    for row, (copy, place) in enumerate(zip(trace.numbers["copy"], trace.places(), strict=True)):
        cells = [
            cells[row] for name, cells in (trace.numbers | trace.labels).items() if name not in own
        ]
        name = trace.labels["copy_of"][row] or trace.ids[row]
        halves[copy][repr([name, trace.owners[row], trace.holds.get(place), *cells])] += 1
        assert not copy or isnan(trace.number("recorded_wait", row))
    assert halves[0] == halves[1]
    for name in "array", "heterogeneous", "workflow":
        cells = zip(
            (trace.numbers | trace.labels).get(name, ()), trace.numbers["copy"], strict=False
        )
        groups = Counter((cell, copy) for cell, copy in cells if cell != "" and cell == cell)
        assert len({cell for cell, _ in groups}) == len(groups)
        sizes = [sorted(n for (_, copy), n in groups.items() if copy == half) for half in (0, 1)]
        assert sizes[0] == sizes[1]
    result = lapis_sim.run(built.replace({"workload.count": 150}))
    assert lapis_sim.check(result) == []
    assert result.summary["jobs_unfinished"] == 0


@needs_data
def test_a_copy_of_a_workflow_takes_as_long_as_its_original_where_there_is_room():
    history = next((DATA / "htcondor" / "workflows").glob("history*long*"))
    own = {"workload__growth__factor": 2, "pools__p": {"cores": 9999}}
    result = simulate(history, None, "fcfs", **own)
    times = sorted(result.table("workflows")["turnaround_time"])
    assert times[::2] == pytest.approx(times[1::2])
    assert len(times) > 2


@needs_data
def test_a_real_log_keeps_its_weekly_rhythm():
    log = DATA / "swf" / "KTH-SP2-1996-2.swf.gz"
    trace = grown(log, {"factor": 1.5})
    assert trace.figures["growth_reached"] == pytest.approx(1.5, abs=0.003)
    assert {shift % WEEK for _, _, shift in moves(trace)} == {0}
    assert trace.figures["jobs_added"] / (
        len(trace) - trace.figures["jobs_added"]
    ) == pytest.approx(0.5, abs=0.1)


def test_a_dag_moves_as_a_whole_and_follows_its_own_parents():
    def node(cluster, submit, name, parents=""):
        own = {"DAGManJobId": 1, "DAGNodeName": f'"{name}"', "DAGParentNodeNames": f'"{parents}"'}
        times = {"JobCurrentStartDate": EPOCH + submit, "CompletionDate": EPOCH + submit + 100}
        return ad(cluster, submit, **own, **times)

    others = [ad(4, WEEK, 500, Owner='"bob"'), ad(5, 2 * WEEK, Owner='"bob"')]
    history = write(
        "history", ads(node(2, 10, "a"), node(3, 115, "b", "a"), *others, ad(6, 0, Owner='"bob"'))
    )
    growth = {"factor": 2, "users": ["ann"]}
    result = simulate(history, [machine()], "fcfs", workload__growth=growth)
    submits = dict(result.jobs.select("job_id", "submission_time").iter_rows())
    assert [submits[f"{n}.0"] for n in (2, 3, 12, 13)] == [10, 205, WEEK + 10, WEEK + 605]
    assert result.table("workflows")["workflow"].to_list() == ["1", "11"]


def test_a_forecast_refuses_growth():
    site = ROOT / "examples" / "slurm-site"
    text = cli("forecast", site, "--at=2026-01-07", "--set=workload.growth.factor=2", status=2)
    assert "workload.growth" in text
