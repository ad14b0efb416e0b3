"""Runs and forecasts from condor_q, condor_status and condor_userprio."""

import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, EPOCH, ad, ads, cli, needs_data, refusal, simulate, slot, write

import lapis_sim

NOW = 1000
IDLE, RUNNING, HELD = 1, 2, 5


def done(cluster, submit, start, run, cores=1, schedd="s", **more):
    times = {"JobCurrentStartDate": EPOCH + start, "CompletionDate": EPOCH + start + run}
    name = f'"{schedd}#{cluster}.{more.get("ProcId", 0)}#{EPOCH + submit}"'
    return ad(cluster, submit, run, cores, GlobalJobId=name, **times | more)


def queued(cluster, submit, start=None, cores=1, host="slot1_1@a", schedd="s", **more):
    own = {"JobStatus": IDLE, "ServerTime": EPOCH + NOW}
    own["GlobalJobId"] = f'"{schedd}#{cluster}.{more.get("ProcId", 0)}#{EPOCH + submit}"'
    if start is not None:
        own |= {"JobStatus": RUNNING, "JobCurrentStartDate": EPOCH + start}
        own["RemoteHost"] = f'"{host}"'
    return ad(cluster, submit, 0, cores, **own | more)


def slots(*more, cores=2):
    whole = [
        slot(f"slot1@{host}", cores, SlotType='"Partitionable"', MyCurrentTime=EPOCH + NOW - 20)
        for host in "ab"
    ]
    return write("status", ads(*whole, *more))


def claimed(name, job, start, cores=2, schedd="far"):
    own = {"SlotType": '"Dynamic"', "State": '"Claimed"', "Activity": '"Busy"', "Cpus": cores}
    own |= {"JobId": f'"{job}"', "GlobalJobId": f'"{schedd}#{job}#{EPOCH}"'}
    own |= {"RemoteOwner": '"eve@x"', "AccountingGroup": '"g.eve@x"', "RemoteGroup": '"g"'}
    return slot(name, cores, JobStart=EPOCH + start, **own)


def priorities(date=NOW, **real):
    lines = [f"LastUpdate = {EPOCH + date}"]
    for number, (name, value) in enumerate(real.items(), 1):
        lines += [f'Name{number} = "{name}@x"', f"PriorityFactor{number} = 1000.0"]
        lines += [f"Priority{number} = {1000 * value}"]
    return write("userprio", "\n".join(lines) + "\n")


def start(history, queue, *others, scheduler="fcfs", pool=None, **keys):
    files = [write("queue", ads(*queue)), *others] if queue else list(others)
    jobs = write("history", ads(*history)) if history else ()
    return simulate(jobs, pool or slots(), scheduler, workload__snapshot=files, **keys)


def times(result):
    rows = result.jobs.select("job_id", "starting_time", "finish_time").rows()
    return {name.removesuffix(".0"): (begin, end) for name, begin, end in rows}


def assumed(result):
    return result.summary["assumptions"]


def test_the_snapshot_says_who_runs_and_the_history_for_how_long():
    # The history has only the second attempt of job 1, and job 2 as running.
    history = [done(1, 0, 1500, 400, 2), done(2, 10, 990, 50, 2), done(3, 20, 700, 500, 2)]
    history += [done(4, 1300, 1300, 10), done(5, 0, 0, 10)]
    queue = [queued(1, 0, 900, 2, "slot1_4@b"), queued(2, 10, cores=2), queued(3, 20, 700, 2)]
    result = start(history, queue)
    assert times(result) == {"1": (0, 300), "2": (200, 250), "3": (0, 200), "4": (300, 310)}
    assert result.jobs["drone"].to_list()[:3] == ["slot1@b", "slot1@a", "slot1@a"]
    assert result.jobs["ran_before"].to_list() == [100, None, 300, None]
    assert (result.summary["epoch"], result.summary["jobs_read"]) == (EPOCH + NOW, 8)


def test_a_job_that_the_history_lacks_gets_the_run_time_of_its_likes():
    result = start([done(1, 0, 0, 300)], [queued(2, 800, 900), queued(3, 950)])
    assert times(result) == {"2": (0, 200), "3": (0, 300)}
    assert assumed(result)["run_times_drawn"] == 2


def test_without_a_history_jobs_run_to_their_limits_on_the_snapshots_slots():
    queue = [
        queued(n, n, 900, 2, f"slot1_1@{h}", RequestWalltime=t)
        for n, h, t in [(1, "a", 400), (2, "b", 150)]
    ]
    queue.append(queued(3, 950, RequestWalltime=60))
    files = [write("queue", ads(*queue)), slots()]
    result = lapis_sim.run(scheduler="fcfs", settings={"workload.snapshot": files}, out="out")
    assert times(result) == {"1": (0, 300), "2": (0, 50), "3": (50, 110)}
    assert assumed(result)["run_times_taken_from_limits"] == 3
    cli("run", "out/scenario.toml", "--out", "again")
    assert "no workload.snapshot" in cli("filter", "out/scenario.toml", "--out", "clean", status=2)
    assert Path("again/jobs.csv").read_text() == Path("out/jobs.csv").read_text()
    with pytest.raises(lapis_sim.InputError, match=r"job 3\.0 has not ended and has no limit"):
        start([], [queued(3, 950)])


def test_held_and_deferred_jobs():
    history = [done(1, 0, 0, 50), done(2, 100, 1400, 50)]
    queue = [queued(n, 100, JobStatus=HELD, HoldReason='"why"') for n in (2, 3)]
    result = start(history, [*queue, queued(4, 200, DeferralTime=EPOCH + 1070)])
    assert times(result) == {"2": (400, 450), "3": (None, None), "4": (70, 120)}
    assert "still held" in result.jobs["reason"][1]
    assert result.jobs["waited_before"].to_list() == [0, 0, 0]


def test_a_job_of_the_last_second_is_in_the_queue():
    result = start([done(1, 0, 0, 50)], [queued(2, NOW), queued(3, NOW, NOW)])
    assert (result.summary["jobs_waiting_at_start"], result.summary["jobs_running_at_start"]) == (
        1,
        1,
    )


def test_what_the_snapshot_lacks_had_ended_unless_it_is_of_another_schedd():
    history = [done(1, 0, 0, 2000), done(2, 0, 0, 1100, schedd="t"), done(3, 998, 1010, 7)]
    result = start(history, [queued(2, 900, RequestWalltime=9000), queued(8, 900)])
    assert sorted(result.jobs["job_id"]) == ["2.0", "2.0", "3.0", "8.0"]
    assert assumed(result)["jobs_not_in_snapshot"] == 1
    assert times(result)["3"] == (0, 7)


def test_a_listing_of_one_users_jobs_removes_no_others():
    history = [done(n, 0, 0, 1100, Owner='"bob"') for n in (1, 2)] + [done(3, 0, 0, 1050)]
    result = start(history, [queued(3, 0, 0)])
    assert times(result) == {"1": (0, 100), "2": (0, 100), "3": (0, 50)}
    assert "only some users" in result.summary["warnings"][0]


def test_an_id_that_came_round_is_another_job():
    result = start([done(1, 0, 0, 70), done(1, 5000, 5000, 9)], [queued(1, 900)])
    assert result.jobs.select("starting_time", "finish_time").rows() == [(0, 70), (4000, 4009)]


def test_slots_show_the_jobs_of_other_schedds():
    stale = claimed("slot1_2@b", "1.0", 0, schedd="s")
    status = slots(claimed("slot1_1@a", "7.3", 900), stale)
    queue = [queued(2, 800, 950, 2, "slot1_1@b"), queued(3, 950)]
    result = start([done(1, 0, 0, 300)], queue, status, pool=status)
    assert times(result) == {"7.3": (0, 200), "2": (0, 250), "3": (200, 500)}
    assert result.jobs.row(0, named=True)["owner"] == "eve"
    assert assumed(result)["jobs_known_from_their_slots"] == 1


@pytest.mark.parametrize("in_history", [0, 6])
def test_a_factory_goes_on_in_order_and_within_its_limit(in_history):
    factory = {"JobMaterializeLimit": 2, "TotalSubmitProcs": 6, "JobMaterializeNextProcId": 3}
    history = [done(1, 0, 0, 100)]
    history += [done(2, 900, 900 + 40 * n, 100, ProcId=n, **factory) for n in range(in_history)][
        :0:-1
    ]
    queue = [queued(2, 900, begin, ProcId=n, **factory) for n, begin in [(2, 980), (1, 940)]]
    result = start(history, queue)
    starts = {name: begin for name, (begin, _) in times(result).items()}
    assert starts == {"2.1": 0, "2.2": 0, "2.3": 40, "2.4": 80, "2.5": 140}


def test_a_dags_nodes_to_come_are_counted():
    dagman = queued(2, 0, 0, JobUniverse=7, DAG_NodesUnready=3, DAG_NodesReady=1)
    node = queued(3, 900, 950, DAGManJobId=2, DAGNodeName='"b"', DAGParentNodeNames='"a"')
    parent = done(1, 10, 10, 100, DAGManJobId=2, DAGNodeName='"a"')
    result = start([parent], [dagman, node])
    assert times(result) == {"3": (0, 50)}
    assert assumed(result)["dag_nodes_not_yet_submitted"] == 4
    assert "running_jobs_that_had_to_wait" not in assumed(result)


def test_expressions_see_the_attributes_of_both_files():
    wish = '(TARGET.Machine == "{}")'.format
    history = [
        done(1, 0, 0, 50, Requirements="true"),
        done(2, 1100, 1100, 5, Requirements=wish("a")),
    ]
    result = start(history, [queued(3, 900, Requirements=wish("b"))], scheduler="classad")
    assert result.jobs["drone"].to_list() == ["slot1@b", "slot1@a"]


@pytest.mark.parametrize("date", [NOW - 30, NOW + 5])
def test_stated_priorities_replace_those_of_the_past(date):
    history = [done(1, 0, 0, 900, 2, Owner='"ann"'), done(2, 0, 0, 900, Owner='"bob"')]
    queue = [queued(3, 950, Owner='"ann"'), queued(4, 950, Owner='"bob"')]
    keys = {"scheduler": "htcondor", "pool": write("one", ads(slot("slot1@a")))}
    keys["scheduler__priority_halflife"] = 600

    def first(result):
        return result.jobs.sort("starting_time")["owner"][0]

    assert first(start(history, queue, **keys)) == "bob"
    result = start(history, queue, priorities(date, ann=2, bob=30), **keys)
    assert first(result) == "ann"
    assert "snapshot_usage_not_applied" not in assumed(result)
    assert assumed(start(history, queue, "userprio"))["snapshot_usage_not_applied"] == 1


def test_files_that_are_no_snapshot_are_refused():
    history, queue = write("history", ads(done(1, 0, 0, 5))), write("queue", ads(queued(2, 0)))
    later = write("later", ads(queued(3, 0, ServerTime=EPOCH + 9000)))
    short = write("short", "-- Schedd: s\nOWNER BATCH_NAME SUBMITTED\n")
    for files, words in [
        ([history], "looks like the history"),
        ([short], "condor_q -long"),
        ([queue, later], "give one moment"),
        ([queue, write("squeue", "JOBID|ST\n")], "both HTCondor and Slurm"),
        (["."], "is a folder"),
        ([write("empty", "")], "workload.since"),
    ]:
        assert words in refusal(history, slots(), workload__snapshot=files)


def test_a_folders_snapshot_is_used_when_asked_for_and_by_a_forecast():
    write("history", ads(done(1, 0, 0, 300)))
    write("queue", ads(queued(2, 800, 900, 2), queued(3, 800, 950, 2, "slot1_1@b"), queued(4, 950)))
    write("older", ads(queued(1, 0, 0, ServerTime=EPOCH + 100)))
    slots()
    whole = lapis_sim.run(".")
    assert list(times(whole)) == ["1"]
    assert "--set workload.snapshot=true" in whole.summary["folder"]["left"]["queue"]
    assert times(lapis_sim.run(".", settings={"workload.snapshot": "true"})).keys() == set("234")
    for flags in (
        ["."],
        ["--jobs", "history", "--jobs", "queue", "--jobs", "older", "--pool", "status"],
    ):
        cli("forecast", *flags, "--scheduler", "fcfs", "--draws", 3, "--out", "out", "--overwrite")
        table = pl.read_csv("out/forecast.csv", schema_overrides={"job_id": str})
        assert table.select("job_id", "start_by_limits").rows() == [("4.0", 200)]
        assert json.loads(Path("out/summary.json").read_text())["epoch"] == EPOCH + NOW


@settings(max_examples=15, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 1400), st.integers(1, 900), st.integers(1, 2)),
        min_size=1,
        max_size=12,
    )
)
def test_a_run_goes_on_from_its_own_snapshot(jobs):
    jobs = sorted([(0, 1001, 1), *jobs])
    whole = simulate(
        write("all", ads(*(ad(n, *job) for n, job in enumerate(jobs, 1)))), slots(), "fcfs"
    )
    history, queue, expected = [], [], {}
    rows = whole.jobs.select("starting_time", "finish_time", "drone").rows()
    for number, ((submit, run, cores), (begin, end, drone)) in enumerate(
        zip(jobs, rows, strict=True), 1
    ):
        # Only the snapshot has the true starts of the jobs in the queue.
        history.append(done(number, submit, int(begin) if end <= NOW else 3000, run, cores))
        if submit <= NOW < end:
            queue.append(queued(number, submit, int(begin) if begin <= NOW else None, cores, drone))
        if end > NOW:
            expected[str(number)] = (max(begin - NOW, 0), end - NOW)
    assert times(start(history, queue)) == expected


@needs_data
@pytest.mark.parametrize(
    ("name", "running", "idle"), [("groups", 37, 38), ("preemption", 10, 10), ("workflows", 13, 43)]
)
def test_the_recordings_start_from_their_snapshots(name, running, idle):
    """`workflows` has 2 idle jobs, 31 held ones, and 10 that a factory has yet to make."""
    folder = DATA / "htcondor" / name
    result = lapis_sim.run(folder, settings={"workload.snapshot": True})
    summary = result.summary
    assert abs(summary["epoch"] - int((folder / "snapshot-time.txt").read_text())) <= 1
    assert (summary["jobs_running_at_start"], summary["jobs_waiting_at_start"]) == (running, idle)
    assert not {"running_jobs_that_had_to_wait", "run_times_drawn"} & summary["assumptions"].keys()
    assert lapis_sim.check(result) == []


@pytest.mark.parametrize("form", ["json", "table", "titled"])
def test_other_forms_of_the_queue(form):
    queue = [queued(2, 800, 900), queued(3, 950)]
    names = [name for name in queue[0] if name not in ("RemoteWallClockTime", "MyType")]
    rows = [{name: json.loads(str(job[name])) for name in names if name in job} for job in queue]
    lines = [names, *([row.get(name, "undefined") for name in names] for row in rows)]
    texts = {
        "json": json.dumps(rows, indent=1),
        "table": "".join(" ".join(map(str, line)) + "\n" for line in lines),
        "titled": "\n\n-- Schedd: s : <10.0.0.1:9618?...\n" + ads(*queue),
    }
    result = start([done(1, 0, 0, 300)], [], write("queue", texts[form]))
    assert times(result) == {"2": (0, 200), "3": (0, 300)}


def test_slots_alone_leave_the_historys_queue():
    status = slots(claimed("slot1_1@a", "7.3", 900), claimed("slot1_1@b", "2.0", 0, schedd="s"))
    history = [done(1, 0, 0, 300), done(2, 0, 0, 300), done(3, 900, 1500, 10, 2)]
    result = start(history, [], status, pool=status)
    assert (times(result), result.summary["epoch"]) == (
        {"7.3": (0, 220), "3": (0, 10)},
        EPOCH + 980,
    )
