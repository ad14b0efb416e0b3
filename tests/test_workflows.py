"""DAGs, job factories, removals and event logs, on schedules that were worked out by hand."""

import bz2
import gzip
import json
import random
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from support import (
    DATA,
    EPOCH,
    ad,
    ads,
    cli,
    column,
    events,
    needs_data,
    scenario,
    simulate,
    write,
)

import lapis_sim
from lapis_sim.formats.event_log import read_events
from lapis_sim.scheduling.registry import BUILT_IN, GRID

SUBMIT, EXECUTE, EVICTED, ENDED, ABORTED, HELD, RELEASED = 0, 1, 4, 5, 9, 12, 13


def ran(cluster, submit, start, end, **more):
    dates = {"JobCurrentStartDate": EPOCH + start, "CompletionDate": EPOCH + end}
    return ad(cluster, submit, end - start, **dates | more)


def node(cluster, name, parents, *times, dag=1, **more):
    names = {"DAGNodeName": f'"{name}"', "DAGParentNodeNames": f'"{parents}"'}
    return ran(cluster, *times, DAGManJobId=dag, **names | more)


def dagman(cluster, submit, end, **more):
    return ran(cluster, submit, submit, end, JobUniverse=7, **more)


def removed(cluster, submit, removal, run=0, **more):
    facts = {
        "JobStatus": 3,
        "LastJobStatus": 1 + bool(run),
        "EnteredCurrentStatus": EPOCH + removal,
    }
    return ad(cluster, submit, run, **facts | more)


def run(history, cores=8, scheduler="fcfs", log=None, **settings):
    if log is not None:
        settings["workload__event_log"] = write("events.log", log)
    pools = {"a": {"cores": cores} | ({} if scheduler == "grid" else {"memory": 10**6})}
    settings |= (
        {"grid": {"sites": pools, "laxity": 1000}} if scheduler == "grid" else {"pools": pools}
    )
    return simulate(write("history", ads(*history)), None, scheduler, **settings)


def by_id(result, name="submission_time"):
    return dict(result.jobs.select("job_id", name).rows())


def assumed(result):
    return {k: n for k, n in result.summary["assumptions"].items() if k != "limits_missing"}


# DAGs

#: Each node waited 100 s, and was submitted 5, 7 or 10 s after its last parent had ended.
DIAMOND = [
    node(2, "A", "", 0, 100, 200),
    node(3, "B", "A", 205, 305, 355),
    node(4, "C", "A", 207, 307, 387),
    node(5, "D", "B,C", 397, 497, 517),
]


def test_a_faster_pool_finishes_a_workflow_sooner():
    result = run([dagman(1, -3, 520), *DIAMOND])
    assert column(result, "submission_time") == [0, 105, 107, 197]
    assert column(result, "waiting_time") == [0] * 4
    assert column(result, "recorded_waiting_time") == [100] * 4
    assert result.table("workflows").rows() == [("1", "ann", 4, 4, 0, 217, 217, 517)]
    assert result.summary["mean_workflow_turnaround_time"] == 217
    assert result.summary["recorded_workflow_turnaround_time"] == 517
    assert assumed(result) == {}
    assert "mean turnaround 3.6 min, recorded 8.6 min" in repr(result)


def test_a_slower_pool_submits_nodes_later():
    result = run([ad(9, -1, 1001), *DIAMOND], cores=1, workload__start=0)
    assert column(result, "submission_time") == [0, 1, 1106, 1108, 1246]
    assert column(result, "waiting_time") == [0, 1000, 0, 48, 0]


def test_without_dependencies_nodes_come_as_recorded():
    result = run(DIAMOND, workload__dependencies=False)
    assert column(result, "submission_time") == [0, 205, 207, 397]
    assert assumed(result) == {"jobs_with_dependencies_not_followed": 3}
    assert result.summary["mean_workflow_turnaround_time"] == 417


def test_a_node_ends_with_the_last_of_its_procs():
    procs = [node(2, "A", "", 0, 50, 60), node(2, "A", "", 0, 0, 40, ProcId=1)]
    children = [node(3, "B", "A", 65, 65, 75, ProcId=proc) for proc in (0, 1)]
    assert column(run(procs + children), "submission_time") == [0, 0, 45, 45]


def test_a_retry_follows_the_try_before_and_children_the_last():
    tries = [node(2, "A", "", 0, 100, 110), node(3, "A", "", 115, 215, 245)]
    result = run([*tries, node(4, "B", "A", 251, 251, 260)])
    assert column(result, "submission_time") == [0, 15, 51]


def test_a_sub_dag_begins_after_its_parents_and_ends_after_its_nodes():
    inner = node(3, "S", "A", 205, 205, 430, JobUniverse=7)
    history = [
        DIAMOND[0],
        inner,
        node(4, "A", "", 208, 408, 420, dag=3),
        node(5, "B", "S", 436, 436, 440),
    ]
    result = run(history)
    assert by_id(result) == {"2.0": 0, "4.0": 108, "5.0": 136}
    assert result.table("workflows").select("workflow", "jobs").rows() == [("1", 3)]


def test_a_parent_that_held_no_slot_takes_as_long_as_it_did():
    local = node(3, "B", "A", 205, 210, 300, JobUniverse=12)
    result = run([DIAMOND[0], local, node(4, "C", "B", 305, 305, 310)])
    assert (by_id(result)["4.0"], assumed(result)) == (205, {})


def test_missing_parents_are_counted():
    history = [DIAMOND[0], node(3, "B", "X", 50, 50, 60), node(4, "C", "A, X", 230, 230, 240)]
    result = run(history)
    assert column(result, "submission_time") == [0, 50, 130]
    assert assumed(result) == {"jobs_without_their_preceding_job": 2}


def test_a_join_node_stands_for_the_nodes_that_had_ended():
    parents = [
        node(2, "A", "", 0, 100, 200),
        node(3, "B", "", 0, 0, 120),
        node(4, "Z", "", 0, 0, 900),
    ]
    children = [node(n, f"C{n}", "_condor_join_node1", 205, 205, 210) for n in (5, 6)]
    result = run(parents + children)
    assert column(result, "submission_time") == [0, 0, 0, 125, 125]
    assert assumed(result) == {"jobs_with_parents_inferred": 2}


def test_circles_are_cut_where_the_record_contradicts_them():
    history = [node(2, "A", "B", 0, 100, 200), node(3, "B", "A,B", 205, 205, 210)]
    own_managers = [
        node(7, "X", "", 0, 0, 9, dag=8, JobUniverse=7),
        node(8, "Y", "", 1, 1, 9, dag=7, JobUniverse=7),
    ]
    result = run([*history, *own_managers, node(9, "Z", "", 2, 2, 5, dag=8)])
    assert by_id(result) == {"2.0": 0, "9.0": 2, "3.0": 105}
    assert assumed(result) == {"jobs_with_dependencies_not_followed": 2}


def test_each_schedd_has_its_own_dags():
    def at(schedd, record):
        return record | {"GlobalJobId": f'"{schedd}#{record["ClusterId"]}.0#1"'}

    other = [node(2, "A", "", 1, 1, 31), node(3, "B", "A", 40, 40, 50)]
    result = run([at("x", each) for each in DIAMOND[:2]] + [at("y", each) for each in other])
    assert column(result, "submission_time") == [0, 1, 40, 105]
    assert column(result, "workflow") == ["x#1", "y#1", "y#1", "x#1"]


def test_a_repeated_record_does_not_hold_a_child_back():
    assert column(run(DIAMOND + DIAMOND), "submission_time") == [0, 105, 107, 197]


def test_a_node_that_was_removed_after_it_completed_has_completed():
    late = DIAMOND[0] | {"JobStatus": 3, "LastJobStatus": 4, "EnteredCurrentStatus": EPOCH + 900}
    del late["CompletionDate"]
    result = run([late, DIAMOND[1]])
    assert column(result, "final_state") == ["completed"] * 2
    assert column(result, "submission_time") == [0, 105]


def test_a_node_whose_removal_is_past_is_removed_as_it_comes():
    names = {"DAGManJobId": 1, "DAGNodeName": '"B"', "DAGParentNodeNames": '"A"'}
    result = run([ad(9, 0, 1000), node(2, "A", "", 1, 1, 101), removed(3, 105, 150, **names)], 1)
    assert result.jobs.select("submission_time", "removal_time").row(2) == (1104, 1104)
    assert result.table("workflows")["turnaround_time"].to_list() == [1103]


def test_the_children_of_a_rejected_node_still_run():
    result = run([DIAMOND[0] | {"RequestCpus": 99}, DIAMOND[1]])
    assert column(result, "starting_time") == [None, 5]
    assert assumed(result) == {"failed_nodes_taken_as_done": 1}
    assert result.summary["mean_workflow_turnaround_time"] is None


def test_nodes_that_never_came_are_unfinished():
    result = run(DIAMOND, until=150)
    assert column(result, "reason")[3] == "not submitted when the run ended"
    assert result.summary["workflows_in_means"] == 0
    assert "was not submitted" in lapis_sim.explain(result, "5.0")


def test_dagmans_limit_on_jobs_is_kept():
    times = [(0, 100, 110), (0, 100, 130), (115, 215, 225), (135, 235, 245)]
    nodes = [node(n, f"N{n}", "", *each) for n, each in enumerate(times, 2)]
    assert column(run([dagman(1, 0, 250, DAGMan_MaxJobs=2), *nodes]), "submission_time") == [
        0,
        0,
        15,
        30,
    ]
    assert column(run([dagman(1, 0, 250, DAGMan_MaxJobs=0), *nodes]), "submission_time") == [
        0,
        0,
        115,
        135,
    ]


def test_dagmans_limit_on_idle_jobs_is_kept():
    times = [(0, 100, 150), (105, 205, 255), (210, 310, 360)]
    history = [dagman(1, 0, 400, DAGMan_MaxIdle=1)]
    history += [node(n, f"N{n}", "", *each) for n, each in enumerate(times, 2)]
    assert column(run(history), "submission_time") == [0, 5, 10]
    assert column(run(history, cores=1), "submission_time") == [0, 5, 55]


def test_nodes_with_missing_parents_take_no_room_before_their_time():
    late = [node(n, f"N{n}", "X", 100 * n, 100 * n, 100 * n + 10) for n in (8, 9)]
    result = run([dagman(1, 0, 999, DAGMan_MaxJobs=1), *DIAMOND[:2], *late])
    assert column(result, "submission_time") == [0, 105, 800, 900]


def test_density_moves_a_workflow_as_a_whole():
    history = [
        ad(9, -1000),
        *DIAMOND,
        node(6, "E", "", 20, 20, 30),
        ad(10, 100),
        removed(11, 200, 260),
    ]
    result = run(history, workload__density=0.5)
    expected = {"9.0": 0, "2.0": 500, "6.0": 520, "10.0": 550, "11.0": 600, "3.0": 605, "4.0": 607}
    assert by_id(result) == expected | {"5.0": 697}
    assert by_id(result, "finish_time")["11.0"] == 660


def test_anchor_and_count_cut_a_workflow():
    # C is left out, and so ends when it did: 182 s after B's submit.
    assert by_id(run(DIAMOND, workload__anchor=1)) == {"3.0": 0, "4.0": 2, "5.0": 92}
    assert by_id(run(DIAMOND, workload__where={"ClusterId": [3, 5]})) == {"3.0": 0, "5.0": 192}
    assert by_id(run(DIAMOND, workload__count=2)) == {"2.0": 0, "3.0": 105}


def test_a_long_chain_needs_no_recursion():
    chain = [node(n, n, n - 1, 10 * n, 10 * n, 10 * n + 5, JobUniverse=12) for n in range(2, 3000)]
    assert by_id(run([*chain, node(3000, "Z", 2999, 30000, 30000, 30005)])) == {"3000.0": 0}


# Late materialisation


def factory(runs, **limits):
    return [ad(1, 0, time, ProcId=proc, **limits) for proc, time in enumerate(runs)][::-1]


def test_the_next_job_is_materialised_when_one_leaves():
    result = run(factory([100, 30, 50, 10], JobMaterializeLimit=2))
    assert by_id(result) == {"1.0": 0, "1.1": 0, "1.2": 30, "1.3": 80}
    assert (column(result, "waiting_time"), assumed(result)) == ([0] * 4, {})


def test_the_next_job_is_materialised_when_one_starts():
    limits = {"JobMaterializeLimit": 2**31 - 1, "JobMaterializeMaxIdle": 1}
    result = run(factory([100, 30, 50, 10], **limits), cores=2)
    assert by_id(result) == {"1.0": 0, "1.1": 0, "1.2": 0, "1.3": 30}
    assert by_id(result, "starting_time") == {"1.0": 0, "1.1": 0, "1.2": 30, "1.3": 80}


def test_a_recorded_materialisation_is_an_outcome():
    first, second = ran(1, 0, 500, 600), ran(1, 0, 640, 700, ProcId=1)
    history = [each | {"JobMaterializeLimit": 1} for each in (first, second)]
    assert by_id(run(history), "recorded_waiting_time") == {"1.0": 500, "1.1": 40}
    log = events((SUBMIT, "1.0", 0), (SUBMIT, "1.1", 602))
    dated = [history[0], history[1] | {"JobMaterializeDate": EPOCH + 602}]
    for result in run(history, log=log), run(dated):
        assert result.jobs.select("submission_time", "recorded_waiting_time").row(1) == (102, 38)
    assert by_id(run(history, log=log, workload__dependencies=False))["1.1"] == 602


# Removals


def test_a_removed_job_competes_until_it_is_removed():
    history = [removed(1, 0, 300), removed(2, 10, 200, run=50), ad(3, 20, 10)]
    result = run(history, cores=1)
    assert result.jobs.select(
        "final_state", "starting_time", "finish_time", "removal_time"
    ).rows() == [
        ("removed", 0, 300, None),
        ("removed", None, None, 200),
        ("completed", 300, 310, None),
    ]
    summary = result.summary
    assert (summary["jobs_in_means"], summary["jobs_removed_without_a_run"]) == (2, 1)
    assert summary["removed_core_hours"] == 300 / 3600
    assert assumed(result) == {"removed_jobs_run_until_removal": 2}
    assert "It was removed: removed as recorded" in lapis_sim.explain(result, "2.0")
    assert "2 jobs, of which 1 never ran" in cli("inspect", "history")


@pytest.mark.parametrize(
    ("scheduler", "estimates"),
    [(name, "requested") for name in BUILT_IN]
    + [(name, kind) for name in ("easy", "conservative") for kind in ("exact", "last-two")],
)
def test_a_removed_job_outlives_its_limit_on_any_drone(scheduler, estimates):
    history = write(
        "history", ads(removed(1, 0, 600, RequestWalltime=60), ad(2, 0, 30), ad(3, 0, 30))
    )
    pools = {"a": {"cores": 1, "speed": 3}}
    result = simulate(history, None, scheduler, pools=pools, scheduler__estimates=estimates)
    assert result.jobs.select("final_state", "finish_time", "requested_time").row(0) == (
        "removed",
        600,
        60,
    )
    assert result.summary["jobs_completed"] == 2


def test_a_stated_limit_ends_a_removed_job_where_limits_bind():
    history = [removed(1, 0, 600, RequestWalltime=60), removed(2, 0, 600)]
    ends = "final_state", "finish_time"
    assert run(history, workload__overrun="kill").jobs.select(ends).rows() == [
        ("killed", 60),
        ("removed", 600),
    ]
    assert run(history, scheduler="grid").jobs.select(ends).rows() == [
        ("removed", 60),
        ("removed", 600),
    ]


def test_a_job_that_was_held_when_it_was_removed_holds_no_slot_meanwhile():
    facts = {"LastJobStatus": 5, "NumHolds": 1}
    history = [
        removed(1, 0, 10**6, 50, JobCurrentStartDate=EPOCH + 20, **facts),
        removed(2, 0, 500, **facts),
    ]
    result = run(history)
    assert result.holds.select("job_id", "start", "end").sort("job_id").rows() == [
        ("1.0", 70, 10**6),
        ("2.0", 0, 500),
    ]
    assert result.summary["core_hours"] == pytest.approx(70 / 3600)
    assert assumed(result)["jobs_with_holds_not_simulated"] == 2


def test_a_removed_job_with_data_and_usage():
    history = [
        removed(1, 0, 300, RemoteUserCpu=0, MemoryUsage=1),
        removed(2, 0, 300, 9, RemoteUserCpu=5),
    ]
    data = {"remote_throughput": 1, "output_size": 1, "compute_time": "cpu"}
    result = run(history, data=data, workload__kill_over="memory", monitoring__file="records")
    assert result.jobs.select("final_state", "finish_time").rows() == [("removed", 300)] * 2


def test_a_removal_needs_a_date():
    history = [ad(1, 0, 0, JobStatus=3), ad(2, 0, 40, JobStatus=3)]
    result = run(history)
    assert (by_id(result, "finish_time"), assumed(result)) == (
        {"2.0": 40},
        {"jobs_with_removal_not_applied": 1},
    )
    log = events((SUBMIT, "1.0", 0), (SUBMIT, "2.0", 0), (ABORTED, "1.0", 70), (ABORTED, "2.0", 90))
    assert by_id(run(history, log=log), "finish_time") == {"1.0": 70, "2.0": 90}


def test_a_job_that_no_pool_could_ever_run_spoils_no_plan():
    history = write("history", ads(removed(1, 0, 50, cores=999), ad(2), ad(3)))
    built = scenario(history, None, "fcfs", pools={"a": {"cores": 1}})
    found = lapis_sim.plan(built, "pools.a.count", "max_waiting_time < 1")
    assert (found.value, found.result.summary["jobs_removed"]) == (2, 1)


def test_a_scenario_of_format_1_keeps_its_meaning():
    write("history", ads(*DIAMOND[:2], removed(7, 0, 900), removed(8, 0, 900, run=30)))
    write(
        "old.toml",
        'format = 1\nprocs = 8\n[workload]\nfiles = ["history"]\n[scheduler]\nname = "fcfs"',
    )
    result = lapis_sim.run("old.toml")
    assert by_id(result, "finish_time") == {"2.0": 100, "8.0": 30, "3.0": 255}
    assert result.summary["skipped_for"] == {"no positive wall-clock time": 1}


def test_filter_keeps_workflows_and_removals():
    jobs = [ran(7, 50, 60 + 20 * n, 80 + 20 * n, ProcId=n, JobMaterializeLimit=1) for n in range(3)]
    history = [ad(9, -1000), *DIAMOND, removed(6, 40, 900), *jobs]
    direct = run(history, workload__density=0.5)
    cli(
        "filter",
        "--jobs",
        "history",
        "--procs",
        8,
        "--set",
        "workload.density=0.5",
        "--out",
        "clean",
    )
    again = simulate("clean/jobs.json", None, "fcfs", procs=8)
    for name in "submission_time", "finish_time", "final_state", "recorded_waiting_time":
        assert by_id(again, name) == by_id(direct, name)


# Event logs

HOLDS = [
    (SUBMIT, "1.0", 0),
    (SUBMIT, "2.0", 0),
    (SUBMIT, "3.0", 0),
    (EXECUTE, "1.0", 0),
    (HELD, "3.0", 10),
    (EVICTED, "1.0", 40),
    (HELD, "1.0", 40),
    (RELEASED, "2.0", 50),
    (RELEASED, "3.0", 200),
    (RELEASED, "1.0", 400),
]
WERE_HELD = [ad(n, NumHolds=1) for n in (1, 2, 3)]


def assert_held_as_logged(result):
    assert result.holds.select("job_id", "start", "end", "reason").rows() == [
        ("2.0", 0, 50, "submitted on hold"),
        ("3.0", 10, 200, "held as recorded: disk full"),
        ("1.0", 40, 400, "held as recorded: disk full"),
    ]
    assert result.attempts.select("job_id", "finish_time", "reason").rows() == [("1.0", 40, "held")]
    assert result.jobs.select("starting_time", "waiting_time").rows() == [
        (400, 0),
        (50, 0),
        (200, 10),
    ]
    assert (assumed(result), result.summary["warnings"]) == ({}, [])


@pytest.mark.parametrize(
    "zone", ["UTC", "Asia/Kathmandu", "America/Los_Angeles", "Pacific/Auckland"]
)
@pytest.mark.parametrize("date", ["%m/%d %H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000%z"])
def test_holds_happen_as_logged(zone, date):
    assert_held_as_logged(run(WERE_HELD, 1, log=events(*HOLDS, date=date, zone=ZoneInfo(zone))))


def test_without_a_log_holds_are_counted():
    assert assumed(run(WERE_HELD)) == {"jobs_with_holds_not_simulated": 3}


def as_ads():
    for kind, name, time in HOLDS:
        date = datetime.fromtimestamp(EPOCH + time, UTC).strftime("%Y-%m-%dT%H:%M:%S")
        own = {"EventTypeNumber": kind, "Cluster": int(name[0]), "Proc": 0, "EventTime": date}
        yield own | ({"HoldReason": "disk full"} if kind == HELD else {})


def as_xml(event):
    tags = {name: "i" if isinstance(value, int) else "s" for name, value in event.items()}
    lines = (f'    <a n="{n}"><{tags[n]}>{value}</{tags[n]}></a>\n' for n, value in event.items())
    return f"<c>\n{''.join(lines)}</c>\n"


@pytest.mark.parametrize(
    "log",
    [
        "".join(json.dumps({"ToE": {"How": "}"}} | each, indent=2) + "\n" for each in as_ads()),
        "".join(json.dumps(each) + "\n...\n" for each in as_ads()) + '{"Clus',
        '<?xml version="1.0"?>\n<classads>\n' + "".join(map(as_xml, as_ads())),
        events(*HOLDS).replace("\n", "\r\n") + "001 (001.0",
    ],
    ids=["json", "json lines", "xml", "cut off"],
)
def test_other_forms_of_the_log(log):
    assert_held_as_logged(run(WERE_HELD, 1, log=log))


def test_several_logs_may_overlap_and_be_compressed():
    Path("new.gz").write_bytes(gzip.compress(events(*HOLDS[5:]).encode()))
    Path("old.bz2").write_bytes(bz2.compress(events(*HOLDS[:8]).encode()))
    logs = ["new.gz", "old.bz2", write("user", events(*(e for e in HOLDS if e[1] == "1.0")))]
    assert_held_as_logged(run(WERE_HELD, 1, workload__event_log=logs))


def test_a_log_without_submits_or_ends_takes_its_zone_from_the_scenario():
    log = events((HELD, "1.0", 40), (RELEASED, "1.0", 400), zone=ZoneInfo("Europe/Berlin"))
    assert "give workload.timezone" in run(WERE_HELD, log=log).summary["warnings"][0]
    result = run(WERE_HELD, log=log, workload__timezone="Europe/Berlin")
    assert column(result, "starting_time") == [400, 0, 0]


@pytest.mark.parametrize(
    "date", ["2023-12-31 22:58", "2024-02-28 22:58", "2024-03-31 00:58", "2024-10-27 00:58"]
)
def test_dates_cross_years_leap_days_and_changes_of_the_clocks(date):
    at = int(datetime.fromisoformat(date + "Z").timestamp()) - EPOCH
    story = [(SUBMIT, "1.0", 0), (HELD, "1.0", 60), (RELEASED, "1.0", 300), (ENDED, "1.0", 400)]
    log = events(*story, zone=ZoneInfo("Europe/Berlin"), epoch=EPOCH + at)
    result = run([ran(1, at, at + 300, at + 400)], log=log)
    assert result.holds.select("start", "end").rows() == [(60, 300)]
    assert column(result, "recorded_waiting_time") == [60]


def test_what_log_and_trace_do_not_share_is_counted():
    earlier_job = (SUBMIT, "1.0", -5000), (HELD, "1.0", -4990)
    log = events(*earlier_job, (SUBMIT, "1.0", 0), (SUBMIT, "77.0", 5))
    result = run([ad(1), ad(2, NumHolds=1)], log=log)
    counts = {"jobs_not_in_event_log": 1, "jobs_with_holds_not_simulated": 1}
    assert (assumed(result), len(result.holds)) == (counts | {"logged_events_of_other_jobs": 3}, 0)
    assert "has no event of any job" in run([ad(5)], log=log).summary["warnings"][0]


def test_a_log_belongs_to_the_schedd_whose_submits_it_has():
    history = [ad(1, 50 * n, GlobalJobId=f'"{name}#1.0#1"') for n, name in enumerate("xy")]
    log = events((SUBMIT, "1.0", 0), (HELD, "1.0", 60), (RELEASED, "1.0", 90))
    assert column(run(history, log=log), "starting_time") == [90, 50]


def test_a_hold_that_the_log_never_ends():
    log = events((SUBMIT, "1.0", 0), (SUBMIT, "2.0", 0), (HELD, "1.0", 10), (HELD, "2.0", 10))
    result = run([ran(1, 0, 500, 600), removed(2, 0, 900, run=10, LastJobStatus=5)], log=log)
    assert result.holds.select("start", "end").rows() == [(10, 500), (10, 900)]


def test_a_job_that_the_history_has_completed_is_not_held_for_ever():
    log = events((SUBMIT, "1.0", 0), (HELD, "1.0", 10), (ABORTED, "1.0", 600))
    assert column(run([ran(1, 0, 500, 600)], log=log), "finish_time") == [600]


def test_holds_that_the_log_lacks_stay_counted():
    result = run([ad(1, NumHolds=2), *WERE_HELD[1:]], log=events(*HOLDS))
    assert assumed(result) == {"jobs_with_holds_not_simulated": 1}


def test_a_hold_keeps_its_time_when_its_job_comes_sooner_or_later():
    log = events(
        (SUBMIT, "2.0", 0), (SUBMIT, "3.0", 205), (HELD, "3.0", 210), (RELEASED, "3.0", 300)
    )
    assert by_id(run(DIAMOND[:2], log=log), "finish_time")["3.0"] == 155
    result = run([ad(1, 0, 150), *DIAMOND[:2]], 1, log=log)
    assert result.holds.select("start", "end").rows() == [(255, 300)]


def test_a_hold_and_a_dependency_must_both_be_over():
    log = events(
        (SUBMIT, "2.0", 0),
        (HELD, "2.0", 10),
        (RELEASED, "2.0", 20),
        (HELD, "2.0", 90),
        (RELEASED, "2.0", 150),
    )
    assert column(run([ad(1), ad(2, Dependency='"1.0"')], log=log), "starting_time") == [0, 150]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (ads(ad(1)), "line 1: not an HTCondor job event log"),
        ('{"ClusterId": 1}', "line 1: not an HTCondor job event log"),
        ("<html></html>", "not an HTCondor job event log"),
        (events(*HOLDS[:1]) + "junk\n" + events(*HOLDS), "line 3: 'junk' begins no event"),
        (
            "000 (001.000.000) 13/45 10:00:00 Job\n...\n",
            "line 1: '13/45 10:00:00' is not a valid date",
        ),
        ('{"EventTypeNumber": "x", "EventTime": "2024-01-01T00:00:00"}', "is not a number"),
    ],
)
def test_bad_logs_are_refused(log, message):
    with pytest.raises(lapis_sim.InputError, match=message):
        run(WERE_HELD, log=log)


def test_a_log_needs_a_history():
    write("table.csv", "QDate,RemoteWallClockTime\n0,10\n")
    with pytest.raises(lapis_sim.InputError, match="with ClusterId and ProcId"):
        simulate("table.csv", procs=1, workload__event_log=write("log", events(*HOLDS)))


# All together


def production(seed):
    """A history and its log, from a pool in which nobody waited."""
    draw, history, log = random.Random(seed), [], []

    def add(record, submit):
        history.append(record)
        log.append((SUBMIT, f"{record['ClusterId']}.{record['ProcId']}", submit))

    for first in range(100, 1000, 100):
        begin, ends = draw.randrange(2000), {}
        history.append(dagman(first, begin, begin + 9999, DAGMan_MaxJobs=draw.choice([0, 8])))
        for n in range(1, draw.randrange(2, 9)):
            parents = draw.sample(sorted(ends), min(len(ends), draw.randrange(3)))
            submit = max([begin, *map(ends.get, parents)]) + draw.randrange(1, 10)
            ends[f"N{n}"] = end = submit + draw.randrange(1, 200)
            add(node(first + n, f"N{n}", ",".join(parents), submit, submit, end, dag=first), submit)
        submit, time = begin, begin
        for proc in range(draw.randrange(5)):
            limits = {"ProcId": proc, "JobMaterializeLimit": 1, "JobMaterializeMaxIdle": 1}
            add(ran(first + 20, submit, time, end := time + draw.randrange(1, 99), **limits), time)
            time = end
        add(
            removed(first + 30, begin, begin + draw.randrange(300), cores=draw.choice([1, 3])),
            begin,
        )
        hold, release = sorted(draw.sample(range(begin + 1, begin + 90), 2))
        add(ran(first + 40, begin, release, release + 100, NumHolds=1), begin)
        log += [(HELD, f"{first + 40}.0", hold)] * draw.randrange(2) + [
            (RELEASED, f"{first + 40}.0", release)
        ]
    return history, events(*sorted(log, key=lambda event: event[2]))


def test_the_pool_of_the_record_repeats_the_record(seeds):
    for seed in seeds(10):
        history, log = production(seed)
        result = run(history, 500, log=log)
        ends = {
            f"{each['ClusterId']}.{each['ProcId']}": each.get("CompletionDate")
            or each["EnteredCurrentStatus"]
            for each in history
        }
        for job in result.jobs.iter_rows(named=True):
            left = job["removal_time"] if job["finish_time"] is None else job["finish_time"]
            assert result.summary["epoch"] + left == ends[job["job_id"]]


@pytest.mark.parametrize("scheduler", BUILT_IN | GRID)
def test_every_scheduler_runs_it_all_and_steps_change_nothing(scheduler, seeds):
    for seed in seeds(3):
        history, log = production(seed)
        whole = run(history, 3, scheduler, log=log)
        assert whole.summary["jobs_unfinished"] == whole.summary["jobs_killed"] == 0
        simulator = lapis_sim.Simulator(lapis_sim.Scenario.from_dict(whole.settings))
        while simulator.advance(simulator.now + 37, to_decision=bool(seed % 2)):
            pass
        stepped = simulator.run()
        assert stepped.jobs.equals(whole.jobs)
        assert stepped.holds.equals(whole.holds)


def test_check_finds_a_wrong_turnaround():
    run(DIAMOND).save("out")
    write("out/workflows.csv", Path("out/workflows.csv").read_text().replace("217", "200"))
    assert "workflow 1 does not follow from its jobs" in lapis_sim.check("out")


def replay(name):
    folder = DATA / "htcondor" / name
    settings = {
        "scheduler__config": folder / "config.dump.gz",
        "workload__event_log": folder / "events.log.gz",
    }
    result = simulate(folder / "history.long.gz", folder / "status.long.gz", "htcondor", **settings)
    observed = pl.read_csv(folder / "observed.csv", schema_overrides={"job_id": pl.String})
    return result, result.jobs.join(observed, on="job_id", suffix="_real")


@needs_data
@pytest.mark.parametrize("name", ["workflows", "groups", "preemption"])
def test_the_recorded_waits_are_the_observed_ones(name):
    result, jobs = replay(name)
    errors = jobs["recorded_waiting_time"] - jobs["waiting_time_real"]
    assert errors.abs().max() <= 2
    assert "jobs_not_in_event_log" not in result.summary["assumptions"]


@needs_data
def test_the_recording_of_workflows():
    result, jobs = replay("workflows")
    summary, done = result.summary, jobs.filter(outcome="completed")
    assert (summary["jobs_completed"], summary["jobs_removed"], summary["workflows"]) == (
        520,
        65,
        15,
    )
    assert done["waiting_time"].mean() == pytest.approx(done["waiting_time_real"].mean(), rel=0.2)
    assert summary["makespan"] == pytest.approx(jobs["finish_time_real"].max(), rel=0.08)
    real = summary["recorded_workflow_turnaround_time"]
    assert summary["mean_workflow_turnaround_time"] == pytest.approx(real, rel=0.2)
    assert not [
        name
        for name in summary["assumptions"]
        if "holds" in name or "depend" in name or "materialise" in name
    ]
    result.save("out")
    for format in "batsim", "swf", "cqsim", "parquet":
        assert lapis_sim.export("out", format, f"{format}/")
    cli("report", "out", "--out", "report.html")
    assert "Mean workflow turnaround time" in Path("report.html").read_text()
    assert "node of the workflow 186" in cli("explain", "out", "231.0")


@needs_data
def test_the_log_is_read_as_htcondors_library_reads_it():
    import htcondor2

    Path("log").write_bytes(
        gzip.decompress((DATA / "htcondor/workflows/events.log.gz").read_bytes())
    )
    theirs = [
        (
            int(event.type),
            event.cluster,
            event.proc,
            event["EventTime"][5:],
            event.get("HoldReason", ""),
        )
        for event in htcondor2.JobEventLog("log").events(0)
    ]
    ours = [
        (*event[:3], f"{datetime.fromtimestamp(event.shown, UTC):%m-%dT%H:%M:%S}", event.reason)
        for event in read_events(Path("log"))
    ]
    assert ours[-len(theirs) :] == theirs
    assert len(ours) - len(theirs) <= 1  # the log's header
