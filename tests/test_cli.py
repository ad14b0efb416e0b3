"""The commands, scenario files and result folders."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import usim
from support import ROOT, cli, column, job, machine, scenario, simulate, starts, table, write

import lapis_sim
from lapis_sim import Result, Scenario


@pytest.fixture
def files():
    jobs = [job(0, 100, 2, 500, Owner="a"), job(0, 50, 2, 600, Owner="b"), job(10, 0), job(20, 30)]
    return ["--jobs", table("jobs.csv", jobs), "--pool", table("pool.csv", [machine(3, 1000)])]


def test_run_prints_a_summary_and_never_replaces_results(files):
    assert "4 read: 3 completed, 1 skipped" in cli("run", *files)
    assert "results/run-2" in cli("run", *files)
    assert "holds results already" in cli("run", *files, "--out", "results/run-1", status=2)
    write("results/run-1/notes.txt", "mine")
    cli("run", *files, "--out", "results/run-1", "--overwrite", "--until", "1 min")
    assert Result.load("results/run-1").summary["ended_by"] == "until"
    assert Path("results/run-1/notes.txt").read_text() == "mine"
    assert "not an empty folder" in cli("run", *files, "--out", ".", "--overwrite", status=2)


def test_the_written_scenario_repeats_the_run_under_any_hash_seed(files):
    rank = "scheduler.post_job_rank=random(9) + size(TARGET.Owner)"
    cli("run", *files, "--scheduler", "classad", "--set", rank, "--seed", 3, "--out", "first")
    for seed in "12":
        command = [sys.executable, "-m", "lapis_sim", "run", "first/scenario.toml", "--out", seed]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONHASHSEED": seed})
        for file in Path("first").iterdir():
            assert file.read_bytes() == Path(seed, file.name).read_bytes()


def test_a_results_scenario_runs_under_another_scheduler(files):
    cli("run", *files, "--scheduler", "classad", "--out", "first")
    assert "condor" in cli("run", "first/scenario.toml", "--scheduler", "condor")


def test_flags_override_the_file_and_its_paths_are_relative_to_it():
    Path("study").mkdir()
    table("study/jobs.csv", [job(), job(1)])
    write(
        "study/s.toml",
        '[workload]\nfiles = "jobs.csv"\n[Scheduler]\nname = "classad"\nInterval = "2 min"\n'
        '[pools.Main]\ncores = 2\nmemory = "2 GiB"\nsite = "x"\n',
    )
    result = lapis_sim.run("study/s.toml")
    assert starts(result) == [0, 120]
    assert result.drones.select("drone", "memory", "site").rows() == [("Main-1", 2048, "x")]
    cli(
        "run",
        "study/s.toml",
        "--set",
        "scheduler.interval=7",
        "--set",
        "pools.Main.site=y z",
        "--out",
        "o",
    )
    assert Result.load("o").jobs.select("starting_time", "site").rows() == [(0, "y z"), (7, "y z")]
    assert lapis_sim.run("study/s.toml", procs=5).summary["cores"] == 5


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("workload.densty=2", "did you mean 'density'"),
        ("workload.density=0", "workload.density cannot be '0'"),
        ("workload.density=nan", "expected a number"),
        ("workload.overrun=kil", "did you mean 'kill'"),
        ("until=-1", "until cannot be"),
        ("until=inf", "until cannot be"),
        ("until=5 parsecs", "with a unit"),
        ("scheduler.autocluster=maybe", "expected bool"),
        ("workload=3", "table of keys"),
        ("format=3", "newer release"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_bad_settings_exit_with_2(files, setting, message):
    assert message in cli("run", *files, "--set", setting, status=2)
    assert not Path("results").exists()


def test_a_bad_scenario_names_its_line():
    write("s.toml", "seed = 1\n[workload]\ncont = 5\n")
    assert "s.toml, line 3: unknown key 'workload.cont'" in cli("run", "s.toml", status=2)
    write("s.toml", "seed = \n")
    assert "line 1" in cli("run", "s.toml", status=2)


def test_ctrl_c_keeps_what_was_simulated():
    async def press(_):
        await (usim.time + 130)
        signal.raise_signal(signal.SIGINT)

    built = scenario([job()] * 3, [machine()], "classad")
    with pytest.raises(KeyboardInterrupt) as caught:
        lapis_sim.run(built, processes=[press], out="out")
    assert column(caught.value.result, "final_state") == ["completed", "unfinished", "unfinished"]
    assert json.loads(Path("out/summary.json").read_text())["partial"] is True
    assert "PARTIAL" in cli("check", "out")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_full_disk_leaves_nothing_that_looks_complete(files, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    assert "No space left" in cli("run", *files, "--out", "out", status=2)
    assert list(Path("out").iterdir()) == []


def test_a_run_works_inside_a_notebooks_event_loop():
    async def cell():
        return simulate([job()], [machine()])

    assert isinstance(asyncio.run(cell()).jobs, pl.DataFrame)


def test_text_from_a_trace_stays_text():
    owners = ["=1+1", "'=x", 'a,"b"\nc', "@x", "\x1b[31m", "007"]
    trace = write("jobs.json", json.dumps([job(Owner=owner) for owner in owners]))
    folder = simulate(trace, [machine(8)]).save("out")
    assert ",'=1+1," in (folder / "jobs.csv").read_text()
    assert column(Result.load(folder), "owner") == owners
    bad = write("bad.json", json.dumps([job(cores="\x1b[2J")]))
    assert "\x1b" not in cli("run", "--jobs", bad, "--procs", 1, status=2)


def shifted(**changes):
    return lambda jobs: jobs.with_columns(
        **{name: pl.col(name) + pl.Series(by) for name, by in changes.items()}
    )


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda jobs: jobs.head(2), "jobs_read is 4, but the tables have 3"),
        (lambda jobs: jobs[[0, 1, 1]], "job 2 appears twice"),
        (shifted(submission_time=[0, 0, 50]), "job 4 starts at 60.0, before its submit"),
        (
            shifted(starting_time=[0, -60, 0], finish_time=[0, -60, 0]),
            "overbooked at 60.0: cores 5 of 3",
        ),
        (shifted(requested_memory=[0, 0, 501]), "overbooked at 60.0: memory 1001 of 1000"),
        (shifted(waiting_time=[0, 0, 1]), "mean_waiting_time is"),
        (lambda jobs: jobs.with_columns(drone=pl.lit("ghost")), "while it is not up"),
    ],
)
def test_check_finds_tampering(files, tamper, fault):
    cli("run", *files, "--scheduler", "classad", "--out", "out")
    assert "OK" in cli("check", "out")
    tamper(Result.load("out").jobs).write_csv("out/jobs.csv")
    assert fault in cli("check", "out", status=1)


def test_check_refuses_what_is_no_result():
    assert "not a result folder" in cli("check", ".", status=2)


def test_a_plain_run_loads_no_heavy_library(files):
    code = (
        "import sys; from lapis_sim.cli.main import main\n"
        f"main(['run', *{files!r}, '--scheduler', 'classad'], standalone_mode=False)\n"
        "assert not {'classad2', 'polars', 'rich'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("folder", sorted((ROOT / "tests" / "stored").glob("result-*")), ids=str)
def test_stored_results_keep_opening(folder):
    result = Result.load(folder)
    assert lapis_sim.check(result) == []
    assert Scenario.load(folder / "scenario.toml").workload.files
