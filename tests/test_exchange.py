"""`export`, `filter` and `cqsim`."""

from itertools import combinations
from pathlib import Path

import polars as pl
import pytest
from support import DATA, ROOT, cli, job, machine, needs_data, simulate, starts, swf, write

import lapis_sim
from lapis_sim import Result

JOBS = [(0, 10, 2, 10), (1, 5, 4, 5), (2, 9, 2, 8), (3, 7, 2, 7), (3, 0, 1, 1), (4, 1, 9, 1)]


def test_batsim_gives_no_processor_to_two_jobs_at_once():
    pool = [machine(8, count=10), machine(16, count=3)]
    result = simulate(ROOT / "job_traces" / "hpc.swf", pool, "easy", workload__count=300)
    lapis_sim.export(result, "batsim", "jobs.csv")
    runs = []
    for row in pl.read_csv("jobs.csv").iter_rows(named=True):
        ends = [[int(n) for n in span.split("-")] for span in row["allocated_resources"].split()]
        held = {n for span in ends for n in range(span[0], span[-1] + 1)}
        assert len(held) == row["requested_number_of_resources"]
        assert max(held) < 128
        runs.append((row["starting_time"], row["finish_time"], held))
    assert len(runs) == 300
    assert not any(a[0] < b[1] and b[0] < a[1] and a[2] & b[2] for a, b in combinations(runs, 2))


def test_swf_and_parquet_read_back():
    result = simulate(
        [job(0, 70, 2, 100, Owner="b"), job(5, 9, 2, name="x", Owner="a")], [machine(2)], "easy"
    )
    result.save("out")
    cli("export", "out", "--format", "swf", "--out", "again.swf")
    again = simulate("again.swf", None, "easy").jobs
    assert again.select(
        "recorded_waiting_time", "waiting_time", "requested_memory", "owner"
    ).rows() == [(0, 0, 100, "1"), (65, 65, 0, "2")]
    assert "exists" in cli("export", "out", "--format", "parquet", "--out", "again.swf", status=2)
    cli("export", "out", "--format", "parquet", "--out", "all/")
    assert pl.read_parquet("all/jobs.parquet").equals(result.jobs)
    assert pl.read_parquet("all/drones.parquet").equals(result.drones)
    assert "result's own" in cli(
        "export", "out", "--format", "batsim", "--out", "out", "--overwrite", status=2
    )


def test_cqsim_writes_its_three_files():
    swf(JOBS, 4)
    cli("cqsim", "-j", "log.swf", "-n", "log.swf", "-b", 1, "-m", 20, "-v", 2)
    assert Path("log.rst").read_text().split() == [
        "1;2;2;10;10;0;0;0;10",
        "2;4;4;5;5;9;1;10;15",
        "3;2;2;8;8;0;2;2;10",
        "4;2;2;7;7;12;3;15;22",
    ]
    system = Path("log.ult").read_text().splitlines()
    assert (system[1], system[-2]) == (
        "1;S;1;uti=0.5 waitNum=1 waitSize=4",
        "20;Q;20;uti=0.5 waitNum=0 waitSize=0",
    )
    assert "job 3 is killed" in Path("debug_log.log").read_text()
    assert "exists" in cli("cqsim", "-j", "log.swf", status=2)
    cli("export", "log.result", "--format", "cqsim", "--out", "copy")
    assert Path("copy.ult").read_text() == Path("log.ult").read_text()


def test_cqsim_config_files_and_flags_that_win():
    Path("Config").mkdir()
    write(
        "Config/names.set",
        f"path_in={ROOT / 'job_traces'}\npath_out=Results/\next_si=.uti\next_fmt_j=.csv\n",
    )
    write(
        "Config/system.set",
        "; a comment\njob_trace=hpc.swf\nread_num=500\nstart_date=None\nalg=w,*,t,**,-1\nalg_sign= 0,0,0,0,1\n"
        "backfill=2\nbf_para=3\nwin=1\nwin_para=3,0,0\nad_alg=1\nad_alg_para=alg.set\nmonitor=500\nconfig_n=names.set\n",
    )
    rule = "adapt_data_name={}\nadapt_data_para={}\ncheck_data_para=1\navg_uti=600,3600\n"
    rule += "adapt_item=0,1,-1,-1,0\nadapt_item=0,1,1,1,2\nbound_item=0,{}\n"
    write("Config/alg.set", rule.format("element", 4, "-2,0"))
    write("depth.set", rule.format("size", -1, "1,4"))
    cli(
        "cqsim",
        "-C",
        "system.set",
        "-b",
        1,
        "-R",
        300,
        "-S",
        "01/02/2024",
        "-l",
        1,
        "-L",
        "depth.set",
        "-o",
        "x",
    )
    result = Result.load("Results/x.result")
    scheduler = result.settings["scheduler"]
    assert [scheduler[key] for key in ("name", "depth", "window", "score")] == [
        "easy",
        2,
        3,
        "w*t**p4",
    ]
    assert (len(result.jobs), result.summary["epoch"]) == (300, 1704153600)
    adapted = {tuple(line.split(";")[1:]) for line in Path("Results/x.adp").read_text().split()}
    assert {depth for depth, _ in adapted} == {"1", "2", "3", "4"}
    assert {power for _, power in adapted} == {"-2", "-1", "0"}
    assert Path("Results/x.uti").exists()


def test_filter_says_what_it_dropped_and_corrected():
    said = cli(
        "filter",
        "--jobs",
        swf(JOBS, 4),
        "--set",
        "workload.anchor=1",
        "--set",
        "workload.density=2",
        "--out",
        "clean",
    )
    for line in (
        "Kept 3 of 6",
        "Dropped 1: no positive run time",
        "Dropped 1: needs 9 cores",
        "limits raised: 1",
    ):
        assert line in said
    again = simulate("clean/trace.swf", "clean/pool.csv", "easy")
    assert again.jobs.select("job_id", "submission_time", "requested_time").rows() == [
        ("2", 0, 5),
        ("3", 2, 9),
        ("4", 4, 7),
    ]
    assert again.summary["assumptions"] == {}


@needs_data
@pytest.mark.parametrize("history", ["history.long.gz", "history.af"])
def test_a_filtered_history_gives_the_same_schedule(history):
    files = [DATA / "htcondor" / history, DATA / "htcondor" / "status.long.gz"]
    cli(
        "filter",
        "--jobs",
        files[0],
        "--pool",
        files[1],
        "--set",
        "workload.density=0.5",
        "--out",
        "clean",
    )
    assert starts(simulate("clean/jobs.json", "clean/pool.csv")) == starts(
        simulate(*files, workload__density=0.5)
    )
