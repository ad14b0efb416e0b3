"""Figures by class, against schedules worked out by hand and against `jobs.csv`."""

import csv
import gzip
import json
from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, cli, job, machine, needs_data, refusal, simulate, swf, write

import lapis_sim

# On one core they start at 0, 100, 300 and 600. The last is too wide.
QUEUE = [
    job(run=100, Owner="ann", Project="x", WaitTime=5),
    job(run=200, Owner="bob", Project="x", WaitTime=50),
    job(run=300, Owner="ann", Project="Y"),
    job(submit=10, run=3600, Owner="ann", WaitTime=7),
    job(submit=10, cores=2, Owner="cy", Project="x", WaitTime=1),
]


def classes(*columns, jobs=QUEUE, **settings):
    result = simulate(jobs, [machine()], "fcfs", **settings)
    return result.table("classes").select("value", *columns).rows()


def test_each_class_has_its_figures_and_its_jobs_that_did_not_run():
    names = "jobs", "jobs_not_run", "mean_waiting_time", "p95_waiting_time", "core_hours"
    assert classes(*names, results__by="owner") == [
        ("ann", 3, 0, pytest.approx(890 / 3), 590, pytest.approx(4000 / 3600)),
        ("bob", 1, 0, 100, 100, pytest.approx(200 / 3600)),
        ("cy", 0, 1, None, None, 0),
    ]


def test_recorded_and_simulated_waits_are_over_the_same_jobs():
    names = "jobs_compared", "recorded_mean_waiting_time", "compared_mean_waiting_time"
    assert classes(*names, results__by="user")[0] == ("ann", 2, 6, 295)


def test_the_warm_up_leaves_the_same_jobs_out_as_in_the_summary():
    found = classes("jobs", "jobs_not_run", results__by="owner", results__warmup=5)
    assert found == [("ann", 1, 0), ("bob", 0, 0), ("cy", 0, 1)]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("PROJECT", [("Y", 1), ("x", 2), (None, 1)]),
        ("final_state", [("completed", 4), ("rejected", 0)]),
        ("Requested Number of Resources", [("1", 4), ("2", 0)]),
        ("size", [("1", 4), ("2 to 4", 0)]),
        ("length", [("1 min to 10 min", 3), ("10 min to 1 h", 1)]),
        ("project=y", [("y", 1)]),
        ("project != x", [("!=x", 2)]),
        ("project=", [(None, 1)]),
        ("length >= 5 min", [(">=5 min", 2)]),
        ("length=10 min to 1 h", [("10 min to 1 h", 1)]),
        ("limit=1 h", [("1 h", 1)]),
        (["owner=bob", "Owner"], [("bob", 1), ("ann", 3), ("cy", 0)]),
        ("[cores, site]", [("1", 4), ("2", 0), (None, 4)]),
    ],
)
def test_what_tells_jobs_apart(by, expected):
    assert classes("jobs", results__by=by) == expected


def test_bins_of_ones_own_include_their_upper_ends():
    found = classes("jobs", results__bins__length=["5 min", 100])
    assert found == [("up to 100 s", 1), ("100 s to 5 min", 2), ("over 5 min", 1)]
    jobs = [job(memory=size) for size in (1024, 1025, 5000)]
    found = classes("jobs", jobs=jobs, results__bins__memory=["1 GiB", 4096])
    assert found == [("up to 1024", 1), ("1024 to 4096", 1), ("over 4096", 1)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"results__by": "projcet"}, "did you mean 'project'"),
        ({"results__by": "owner>3"}, "'ann', which is no number"),
        ({"results__by": "length<soon"}, "cannot be 'soon'"),
        ({"results__bins__owner": [1]}, "no number"),
        ({"results__bins__sise": [1]}, "did you mean 'size'"),
        ({"results__bins__size": []}, "at least one bin"),
    ],
)
def test_bad_classes_are_refused_before_the_run(settings, message):
    async def must_not_run(simulator):
        raise AssertionError

    assert message in refusal(QUEUE, [machine()], processes=[must_not_run], **settings)


def test_a_fault_that_only_the_run_shows_costs_no_result():
    result = simulate(QUEUE, [machine()], results__by=["drone>3", "owner=anne"])
    assert "no number" in result.summary["warnings"][0]
    assert "did you mean 'ann'" in result.summary["warnings"][1]


def test_the_summary_keeps_the_largest_classes_and_all_conditions():
    jobs = [job(Owner=f"u{n}") for n in [*range(70), 69]]
    result = simulate(jobs, [machine()], "fcfs", results__by=["owner", "owner=u60"])
    assert len(result.table("classes")) == 70
    assert len(result.summary["classes"]) == 51
    assert result.summary["classes"]["owner=u60"]["mean_waiting_time"] == 6000
    assert "owner=u69" in repr(result)
    assert "more are in classes.csv" in repr(result)


def test_users_text_stays_text():
    write("t.csv", 'QDate,RemoteWallClockTime,RequestCpus,Owner\n0,5,1,"=1+1"\n0,5,1,"a\x1b[2Jb"\n')
    shown = cli("run", "--jobs", "t.csv", "--procs", 1, "--set", "results.by=owner", "--out", "r")
    assert "\x1b" not in shown
    with open("r/classes.csv") as file:
        assert next(csv.DictReader(file))["value"] == "'=1+1"


def assert_as_in_jobs_csv(result, by, column):
    rows = result.table("classes").filter(by=by).rows_by_key("value", named=True, unique=True)
    groups = {}
    for value, wait in zip(column, result.jobs["waiting_time"], strict=True):
        groups.setdefault(value, []).append(wait)
    assert rows.keys() == groups.keys()
    for value, waits in groups.items():
        assert rows[value]["jobs"] == len(waits)
        assert rows[value]["mean_waiting_time"] == pytest.approx(sum(waits) / len(waits))
        assert rows[value]["p95_waiting_time"] == sorted(waits)[ceil(len(waits) * 0.95) - 1]


@given(st.lists(st.tuples(*(st.integers(1, n) for n in (50, 90, 4, 99, 3))), min_size=1))
def test_classes_divide_the_jobs(jobs):
    result = simulate(swf(jobs, 4), scheduler="easy", results__by="owner")
    assert_as_in_jobs_csv(result, "owner", result.jobs["owner"])
    total = result.table("classes")["core_hours"].sum()
    assert total == pytest.approx(result.summary["core_hours"])


def test_the_partitions_of_a_slurm_site():
    site = ROOT / "examples/slurm-site"
    result = lapis_sim.run(site, settings={"results.by": ["Account", "group", "gpus>0"]})
    with open(site / "sacct.txt") as file:
        records = {row["JobID"]: row for row in csv.DictReader(file, delimiter="|")}
    for by in "Account", "group":
        assert_as_in_jobs_csv(result, by, [records[n]["Account"] for n in result.jobs["job_id"]])
    with_gpus = sum("gpu" in row["AllocTRES"] for row in records.values())
    assert result.summary["classes"]["gpus>0"]["jobs"] == with_gpus > 0


@needs_data
def test_the_queues_of_a_real_log():
    log = DATA / "swf/CTC-SP2-1996-3.1-cln.swf.gz"
    result = lapis_sim.run(jobs=log, settings={"results.by": "queue", "workload.count": 3000})
    with gzip.open(log, "rt") as file:
        queues = {f[0]: f[14] for f in map(str.split, file) if f and not f[0].startswith(";")}
    assert_as_in_jobs_csv(result, "queue", [queues[name] for name in result.jobs["job_id"]])


def test_a_sweep_compares_classes():
    log = swf([(0, 100, 1, 100, 1), (0, 100, 1, 100, 2), (0, 100, 1, 100, 2)])
    write("s.toml", f'workload.files = "{log}"\nresults.by = "owner"\n[sweep]\nprocs = [1, 2]\n')
    assert "95th percentile of the wait, owner=2" in cli("sweep", "s.toml", "--out", "s")
    found, name = lapis_sim.SweepResult("s"), "mean_waiting_time[owner=2]"
    assert found.runs[name].to_list() == [150, 50]
    assert found.comparison.filter(metric=name)["difference"].to_list() == [0, -100]
    assert "classes" not in json.dumps(found.runs.columns)
    assert len(lapis_sim.charts(found)["curves"].axes) == 6
