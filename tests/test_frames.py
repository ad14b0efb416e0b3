"""Jobs and pools from memory give what their files give, and their results repeat."""

import csv
import gc
import gzip
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, EPOCH, ROOT, cli, job, machine, needs_data, swf, table, write

import lapis_sim
from lapis_sim import InputError, Result, Scenario, Simulator, run
from lapis_sim.support import copies

# On 128 cores: the third job needs all, and the fourth ends before that one can start.
ROWS = [
    {"submit": 0, "runtime": 100, "cores": 64, "limit": 100, "owner": 1},
    {"submit": 1, "runtime": 50, "cores": 40, "limit": 50, "owner": 2},
    {"submit": 2, "runtime": 10, "cores": 128, "limit": 10, "owner": 1},
    {"submit": 3, "runtime": 20, "cores": 24, "limit": 30, "owner": 3},
]
STARTS = [0, 1, 100, 3]
NODES = [{"count": 8, "cores": 16}]
each_kind = pytest.mark.parametrize("kind", [list, pl.DataFrame, pd.DataFrame])


def starts(result):
    return result.jobs["starting_time"].to_list()


def changed(name, values, rows=ROWS):
    return [row | {name: value} for row, value in zip(rows, values, strict=True)]


@pytest.mark.parametrize(
    "kind",
    [
        list,
        iter,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).astype("float32").set_index("submit"),
        lambda rows: {name: np.array([row[name] for row in rows]) for name in rows[0]},
        lambda rows: [{name: np.int32(cell) for name, cell in row.items()} for row in rows],
        lambda rows: [{name.title(): str(cell) for name, cell in row.items()} for row in rows],
    ],
)
@pytest.mark.parametrize("place", [{"procs": 128}, {"pool": NODES}])
def test_plain_names_give_what_the_swf_log_gives(kind, place):
    result = run(jobs=kind(ROWS), **place)
    assert (starts(result), result.summary["scheduler"]) == (STARTS, "easy")
    log = run(jobs=swf([row.values() for row in ROWS]), **place)
    assert result.jobs.select(log.jobs.columns).equals(log.jobs)


def test_jobs_with_memory_keep_to_their_nodes_as_in_a_table():
    rows = changed("memory", [10, "1G", 10, 10])
    rows = changed("nodes", [4, 1, 8, 2], rows)
    mapping = {"workload.columns": {name: name for name in rows[0]}}
    result = run(jobs=rows, pool=NODES)
    assert result.jobs.equals(run(jobs=table("t", rows), pool=NODES, settings=mapping).jobs)
    assert result.jobs["final_state"].to_list() == ["completed", "rejected", *["completed"] * 2]


@each_kind
def test_htcondors_names(kind):
    jobs = [job(n, 100, 2, 900, Owner="ab"[n % 2], ClusterId=7, ProcId=n) for n in range(6)]
    slots = [machine(4, 2000, sitename="x")]
    result = run(jobs=kind(jobs), pool=kind(slots))
    assert result.summary["scheduler"] == "htcondor"
    assert result.jobs.equals(run(jobs=table("jobs", jobs), pool=table("pool", slots)).jobs)


def test_classads_of_htcondors_library():
    pytest.importorskip("htcondor2")
    from classad2 import ClassAd

    ads = [
        ClassAd("[QDate = 0; RemoteWallClockTime = 9; RequestCpus = undefined]"),
        ClassAd("[qdate = 0; RemoteWallClockTime = 9; RequestCpus = 2 * Half; Half = 2]"),
    ]
    assert run(jobs=ads, procs=8).jobs["requested_number_of_resources"].to_list() == [1, 4]


@needs_data
def test_real_exports_as_frames():
    files = {"jobs": DATA / "htcondor/history.json.gz", "pool": DATA / "htcondor/status.json.gz"}
    frames = {
        k: pd.DataFrame(json.loads(gzip.decompress(f.read_bytes()))) for k, f in files.items()
    }
    assert run(**frames).jobs.equals(run(**files).jobs)
    file, site = (
        DATA / "slurm/site/sacct-steps.txt",
        {"scheduler.config": DATA / "slurm/site/slurm.conf"},
    )
    frame = pd.read_csv(file, sep="|")
    assert run(jobs=frame, settings=site).jobs.equals(run(jobs=file, settings=site).jobs)


SACCT = """JobID|User|Group|Submit|Start|End|Elapsed|Timelimit|State|NCPUS|NNodes|ReqMem
11|ann|g|2024-01-01T10:00:00|2024-01-01T10:00:00|2024-01-01T11:00:00|01:00:00|1-00:00:00|COMPLETED|32|2|4G
11.batch|||2024-01-01T10:00:00|2024-01-01T10:00:00|2024-01-01T11:00:00|01:00:00||COMPLETED|16|1|
12|bob|g|2024-01-01T10:10:00|2024-01-01T11:00:00|2024-01-01T11:02:00|00:02:00|00:05:00|FAILED|128|8|1G
"""


def test_saccts_names():
    expected = run(jobs=write("sacct", SACCT), pool=NODES).jobs
    assert expected["starting_time"].to_list() == [0, 3600]
    typed = pd.read_csv("sacct", sep="|", parse_dates=["Submit", "Start", "End"])
    typed["Elapsed"] = pd.to_timedelta(typed["Elapsed"])
    typed["Timelimit"] = pd.to_timedelta(["1 day", None, "5 min"])
    texts = list(csv.DictReader(SACCT.splitlines(), delimiter="|"))
    seconds = typed.assign(Elapsed=[3600, 3600, 120])
    for frame in typed, seconds, texts, pl.read_csv("sacct", separator="|", try_parse_dates=True):
        assert run(jobs=frame, pool=NODES).jobs.equals(expected)


@pytest.mark.parametrize("files", [["hpc.swf"], ["jobs"]])
def test_the_jobs_of_a_result_run_again(files):
    if files == ["jobs"]:
        jobs = [job(n, 50, 1, 600, 7, RequestGPUs=n % 2, RequestFpga=1) for n in range(9)]
        given = {"jobs": table("jobs", jobs), "scheduler": "easy"}
        pool = [{"cores": 4, "memory": 2000, "gpus": 1, "resources": {"fpga": 2}}]
    else:
        given = {"jobs": ROOT / "job_traces/hpc.swf", "settings": {"workload.count": 200}}
        pool = NODES
    first = run(**given, pool=pool).jobs.filter(final_state="completed")
    same = first.drop("row", "recorded_waiting_time", strict=False)
    assert run(jobs=first, pool=pool).jobs.select(same.columns).equals(same)
    assert first["waiting_time"].sum() > 0


@each_kind
@pytest.mark.parametrize("zone", [None, UTC, ZoneInfo("Europe/Berlin")])
def test_dates_and_durations(kind, zone):
    first = datetime(2024, 6, 1, 12, tzinfo=zone)
    rows = changed("submit", [first + timedelta(seconds=n / 2) for n in range(4)])
    rows = changed("runtime", [timedelta(seconds=row["runtime"]) for row in ROWS], rows)
    result = run(jobs=kind(rows), procs=128, settings={"workload.timezone": "Asia/Tokyo"})
    assert starts(result) == [0, 0.5, 100, 1.5]
    assert (
        result.summary["epoch"] == first.replace(tzinfo=zone or ZoneInfo("Asia/Tokyo")).timestamp()
    )


def test_numpys_times_and_text_with_units():
    rows = changed("submit", np.datetime64(EPOCH * 10**9, "ns") + np.arange(4) * 10**9)
    rows = changed("runtime", [np.timedelta64(100 * 10**9, "ns"), "50 s", "00:00:10", 20.0], rows)
    result = run(jobs=rows, procs=128)
    assert (starts(result), result.summary["epoch"]) == (STARTS, EPOCH)


def test_seconds_are_not_taken_for_a_spreadsheets_days():
    assert starts(run(jobs=[{"submit": 45000.123456, "runtime": 5}], procs=1)) == [0]


@pytest.mark.parametrize("none", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT])
def test_what_is_missing_is_reported(none):
    rows = changed("limit", [none, 50, 10, 30], changed("runtime", [100, 50, none, 20]))
    rows = [*changed("owner", ["a", none, "b", "c"], rows), dict.fromkeys(ROWS[0], none)]
    for frame in rows, pd.DataFrame(rows):
        result = run(jobs=frame, procs=128)
        assert result.skipped["line"].to_list() == [3, 5]
        assert result.jobs["owner"].to_list() == ["a", None, "c"]
        assert result.summary["assumptions"]["limits_missing"] == 1


def test_categoricals_and_an_index():
    frame = pd.DataFrame(changed("owner", "abab"), index=pd.Index([9, 8, 7, 6], name="id"))
    frame["name"] = "program"
    polars = pl.DataFrame(changed("id", [9, 8, 7, 6], changed("owner", "abab")))
    for each in frame.astype({"owner": "category"}), polars.cast({"owner": pl.Categorical}):
        jobs = run(jobs=each, procs=128).jobs
        assert ("".join(jobs["job_id"]), "".join(jobs["owner"])) == ("9876", "abab")
    assert run(jobs=pd.DataFrame(ROWS)[2:], procs=128).jobs["job_id"].to_list() == ["1", "2"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.text(min_size=1) | st.sampled_from(['a,"b"\r\nc', "# x", "None", "007", "NodeName=a"]))
def test_text_stays_as_it_is(text):
    rows = [{"note": text, "owner": text, "submit": 0, "runtime": 9}]
    simulator = Simulator(jobs=rows, pool=[{"cores": 1, "note": text}])
    simulator.advance(1)
    simulator.context.trace.load_attributes(["note"])
    assert (simulator.job(1).owner, simulator.job(1).attribute("note")) == (text, text)
    simulator.close()


@each_kind
def test_lists_of_files_dependencies_and_features(kind):
    files = [[{"name": "a", "filesize": 2.0}, {"name": "b", "filesize": 1.0}], []]
    rows = [
        {"id": n, "submit": 0, "runtime": 1, "input_files": files[n - 1], "after": [1][: n - 1]}
        for n in (1, 2)
    ]
    rows = changed("features", [["big", "fast"], []], rows)
    pool = [{"name": "x", "cores": 2}, {"name": "y", "cores": 2, "features": ["fast", "big"]}]
    jobs = run(jobs=kind(rows), pool=pool, settings={"data.remote_throughput": 1}).jobs
    assert jobs["bytes_from_remote"].to_list() == [3e9, 0]
    assert jobs["starting_time"][1] == jobs["finish_time"][0] >= 3
    assert jobs["drone"][0] == "y"


def test_frames_go_with_files_and_with_named_columns():
    other = pl.DataFrame(ROWS[2:]).rename({"runtime": "took", "cores": "width"})
    mapping = {"workload.columns": {"runtime": "took", "cores": "width"}}
    assert starts(run(jobs=[ROWS[:2], other], procs=128, settings=mapping)) == STARTS
    log = swf([row.values() for row in ROWS[:2]])
    assert starts(run(jobs=[log, pd.DataFrame(ROWS[2:])], procs=128)) == STARTS


def test_a_pool_has_the_names_and_units_of_a_scenarios():
    rows = [{"submit": 0, "runtime": 5, "memory": 600, "disk": 1024}] * 4
    for short in {"memory": 1200}, {"disk": 2}:
        jobs = run(jobs=rows, pool={"cores": 8, "site": "here", **short}).jobs
        assert (jobs["starting_time"].to_list(), *set(jobs["site"])) == ([0, 0, 5, 5], "here")
    assert run(jobs=rows, dynamic_pool=[{"cores": 1, "count": None}]).summary["cores"] == 4


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"jobs": changed("runtime", [1, 2, "x", 4])}, r"jobs in memory, row 3 .*: runtime 'x' is"),
        ({"jobs": changed("owner", [1, object(), 3, 4])}, r"jobs in memory, row 2 .*: owner"),
        ({"jobs": [ROWS[0], (1, 2)]}, "row 2 .*expected a dictionary"),
        ({"jobs": [{"runtime": 1}]}, "jobs in memory: there is no `submit` among .*runtime"),
        ({"jobs": pl.DataFrame(ROWS).clear()}, "jobs in memory: there are no rows"),
        ({"jobs": changed("Cores", [1] * 4)}, "'cores' appears twice"),
        ({"jobs": {"submit": [1], "runtime": [1, 2]}}, "differ in length"),
        ({"jobs": 5}, "expected a path, a Polars or pandas frame"),
        ({"pool": [{"cores": 4}, {"cores": -4}]}, "pool in memory, row 2 .*cannot be -4"),
        ({"pool": [{"cores": 4, "speed": 2}]}, "speed holds for a whole pool"),
        ({"pool": [{"size": 4}]}, "pool in memory, row 1 .*needs"),
    ],
)
def test_errors_name_the_row(given, message):
    with pytest.raises(InputError, match=message):
        run(**{"jobs": ROWS, "pool": NODES} | given)


def test_a_result_repeats_elsewhere_and_leaves_nothing(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(Path("none").resolve()))  # which is not there
    frame = pd.DataFrame(changed("owner", ["kept"] * 4))
    result = run(jobs=frame, pool=NODES)
    frame["runtime"] = 1
    gc.collect()
    assert "started after 98 s" in lapis_sim.explain(result, 3)
    pickle.loads(pickle.dumps(result)).save("first")
    shutil.move("first", "moved")
    command = [sys.executable, "-m", "lapis_sim", "run", "moved/scenario.toml", "--out", "second"]
    subprocess.run(command, check=True, capture_output=True)
    assert Path("second/jobs.csv").read_bytes() == Path("moved/jobs.csv").read_bytes()
    shutil.rmtree("moved")
    Result.load("second").save("third")
    assert starts(run("third/scenario.toml", out="third", overwrite=True)) == STARTS
    assert "started after 98 s" in cli("explain", "third", "3")
    cli("check", "third")
    run(jobs=ROWS[:1], procs=64, out="third", overwrite=True)
    assert len(list(Path("third").glob("*.*.json"))) == 1


def test_a_copy_goes_with_its_result():
    result = run(jobs=changed("owner", ["gone"] * 4), procs=128)
    path = result.settings["workload"]["files"][0]
    gc.collect()
    assert copies.held(path)
    del result
    gc.collect()
    with pytest.raises(InputError, match="use a saved result's"):
        run(jobs=path, procs=128)


def test_a_sweep_resumes_with_the_same_frame_and_notices_another():
    def swept(jobs):
        grid = {"scheduler.name": ["fcfs", "easy"]}
        return lapis_sim.sweep(
            grid=grid, jobs=jobs, pool=NODES, out="s", workers=1, keep_tables=True
        )

    found = swept(pl.DataFrame(ROWS))
    assert found.runs["mean_waiting_time"].to_list() == [(98 + 107) / 4, 98 / 4]
    assert starts(run(found.result(found.runs["point"][1]).folder / "scenario.toml")) == STARTS
    assert swept(pd.DataFrame(ROWS)).manifest["ran_last_time"] == 0
    assert swept(changed("runtime", [99, 50, 10, 20])).manifest["ran_last_time"] == 2
    assert len(list(Path("s/inputs").iterdir())) == 3


def test_frames_as_the_values_of_a_sweep():
    cases = {"all": {"workload.files": pd.DataFrame(ROWS)}, "two": {"workload.files": ROWS[:2]}}
    grid = {"pools.a.file": [pl.DataFrame(NODES), [{"cores": 256}]]}
    found = lapis_sim.sweep(Scenario(), grid, cases=cases, out="s", workers=1)
    assert found.runs["mean_waiting_time"].to_list() == [98 / 4, 0, 0, 0]


def test_plans_and_forecasts():
    found = lapis_sim.plan(
        jobs=ROWS, key="procs", goal="max_waiting_time <= 0", low=128, step=64, workers=1
    )
    assert found.value == 256
    assert starts(run(found.save("plan") / "scenario.toml")) == [0, 1, 2, 3]
    jobs = pl.DataFrame(changed("start", STARTS))
    told = lapis_sim.forecast(jobs=jobs, procs=128, at=60, draws=1, backtest=0, out="told")
    assert told.jobs.select("job_id", "start_by_limits").rows() == [("3", 40)]
    assert starts(run("told/scenario.toml")) == STARTS


def test_dictionaries_need_no_library_of_frames():
    code = f"import sys, lapis_sim; lapis_sim.run(jobs={ROWS}, pool={NODES}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "pandas", "numpy"} & set(loaded)
