import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT, cli, job, machine, scenario, swf, write

import lapis_sim
from lapis_sim import InputError, Scenario, SweepResult, plan, sweep
from lapis_sim.studies.sweep.comparison import interval

JOBS = [(40 * n, 100 + 37 * (n % 7), 1 + n * 5 % 4, 400) for n in range(60)]
GRID = {"scheduler.name": ["fcfs", "easy"], "procs": [4, 6]}
POLICY = """
import os, time
import lapis_sim
from helper import SCORE

class Odd(lapis_sim.EasyScheduler):
    def __init__(self, job_queue, mode="fine", nap=0.0, **settings):
        super().__init__(job_queue, score=SCORE, **settings)
        self.mode, self.nap = mode, nap

    def finish_run(self, end):
        print("noise")
        time.sleep(self.nap)
        if self.mode == "raise":
            raise RuntimeError("no luck")
        if self.mode == "die":
            os.kill(os.getpid(), 9)
        super().finish_run(end)
"""


@pytest.fixture
def base():
    return scenario(swf(JOBS, 4))


@pytest.fixture
def odd(base):
    write("helper.py", "SCORE = '-n'")
    yield base.replace({"scheduler.name": write("odd.py", POLICY) + ":Odd"})
    sys.modules.pop("helper", None)


def ran(result):
    return result.manifest["ran_last_time"]


def assert_rows_equal_single_runs(result, base):
    for row in result.runs.iter_rows(named=True):
        alone = lapis_sim.run(base.replace({key: row[key] for key in result.manifest["swept"]}))
        plain = {k: v for k, v in alone.summary.items() if type(v) in (int, float, str)}
        del plain["format"]
        assert {key: row[key] for key in plain} == plain


@pytest.mark.parametrize("workers", [1, 3])
def test_every_row_equals_the_run_made_alone(base, workers):
    grid = GRID | {"workload.overrun": ["kill", "extend"], "workload.density": [1.0, 0.5]}
    result = sweep(base, grid, slices=2, workers=workers, out="s")
    assert result.runs.height == 32
    assert_rows_equal_single_runs(result, base.replace({"workload.slices": 2}))


def test_points_that_read_attributes_and_draw_numbers_do_not_touch_each_other():
    base = Scenario.load(ROOT / "examples/cache.toml").replace({"workload.count": 150})
    grid = {"scheduler.job_ad": ["Rank = 1", "Requirements = RequestWalltime > 4000"]}
    result = sweep(base, grid | {"workload.anchor": [0, 9]}, seeds=[1, 2], workers=1, out="s")
    assert_rows_equal_single_runs(result, base)


def test_slices_share_out_the_jobs(base):
    parts = [
        lapis_sim.run(base, settings={"workload.slices": 7, "workload.slice": n + 1})
        for n in range(7)
    ]
    assert [i for part in parts for i in part.jobs["job_id"]] == [str(n + 1) for n in range(60)]
    assert {part.summary["jobs_read"] for part in parts} == {60}


def test_intervals_follow_students_table_and_differences_are_paired(base):
    # Mean 5, standard error sqrt(20 / 3 / 4), and t(0.975, 3) = 3.1824
    assert interval([2, 4, 6, 8], 0.95) == pytest.approx((5, 0.8915, 9.1085), abs=1e-3)
    result = sweep(base, GRID, slices=3, baseline={"scheduler.name": "fcfs"}, out="s")
    easy, fcfs = (
        result.runs.filter(**{"scheduler.name": name, "procs": 6})["mean_waiting_time"]
        for name in ("easy", "fcfs")
    )
    where = {"scheduler.name": "easy", "procs": 6, "metric": "mean_waiting_time"}
    row, gaps = result.comparison.filter(**where).row(0, named=True), easy - fcfs
    assert (row["mean"], row["difference"]) == pytest.approx((easy.mean(), gaps.mean()))
    half = 4.3027 * gaps.std() / 3**0.5
    assert row["difference_high"] == pytest.approx(gaps.mean() + half, abs=1e-2)


def test_only_what_is_missing_or_changed_runs(odd):
    def again(values=(4, 5), **more):
        return ran(sweep(odd, {"procs": list(values)}, workers=1, out="s", **more))

    assert [again(), again(), again((4, 5, 6)), again((6,))] == [2, 0, 1, 0]
    os.utime("log.swf")
    assert again() == 0
    swf(JOBS[1:], 4)
    assert again() == 2
    write("helper.py", "SCORE = 'n'")
    assert [again(), again(keep_tables=True), again(keep_tables=True)] == [2, 2, 0]
    result = SweepResult("s")
    assert lapis_sim.check(result.result(result.runs["point"][0])) == []


def test_a_class_without_a_file_runs_and_is_known_by_what_it_does(base):
    def made(score):
        class Own(lapis_sim.EasyScheduler):
            def __init__(self, job_queue):
                super().__init__(job_queue, score=score)

        return Own

    results = [sweep(base, {"scheduler": [made(s)]}, out="s") for s in ("n", "n", "-n")]
    assert list(map(ran, results)) == [1, 0, 1]
    alone = lapis_sim.run(base, settings={"scheduler.score": "-n"}).summary
    assert results[2].runs["mean_waiting_time"][0] == alone["mean_waiting_time"]


def test_a_point_that_raises_or_dies_stops_no_other(odd):
    result = sweep(odd, {"scheduler.mode": ["raise", "die", "fine"]}, workers=1, out="s")
    assert result.runs.select("status", "error").rows() == [
        ("failed", "RuntimeError: no luck"),
        ("failed", "its worker died (Killed)"),
        ("done", None),
    ]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"procs": [4, -1]}, "with procs = -1: procs cannot be"),
        ({"scheduler.windw": [2]}, "did you mean 'window'"),
        ({"workload.files": ["log.swf", "nope.swf"]}, "no such file"),
        ({"procs": 4}, "takes a list"),
        ({"procs": [4, 4]}, "twice"),
        ({"procs": range(1, 1000), "seed": range(1000)}, "at most 200,000"),
        ({"seed": range(10**12)}, "at most 200,000"),
    ],
)
def test_a_bad_point_is_refused_before_any_runs(base, grid, message):
    with pytest.raises(InputError, match=message):
        sweep(base, grid, out="s")
    assert not Path("s").exists()


def test_a_swept_table_replaces_the_scenarios_and_clashes_are_refused(base):
    chosen = base.replace({"workload.where": {"JobNumber": [1, 2]}})
    result = sweep(chosen, {"workload.where": [{}, {"Owner": [1]}, {"Owner": [2]}]}, out="s")
    assert result.runs["jobs_completed"].to_list() == [60, 60, 0]
    assert "no job is left to simulate" in result.runs["warnings"][2]
    for key in "Workload.Density", "workload.slices":
        with pytest.raises(InputError, match="set by the case a too"):
            sweep(base, {"workload.density": [1]}, cases={"a": {key: 2}}, slices=2, out="t")


def test_a_study_file_has_cases_and_paths_of_its_own():
    Path("in").mkdir()
    swf(JOBS, 4, "in/a.swf"), swf(JOBS[:9], 4, "in/b.swf")
    text = '[Sweep]\nworkload.files = ["a.swf", "b.swf"]\n[cases.old]\nscheduler = "fcfs"\n'
    write("in/s.toml", text + '[cases."=new"]\n"scheduler.window" = 2\n')
    assert "4 done" in cli("sweep", "in/s.toml")
    assert SweepResult("results/s").runs.select("case", "scheduler", "jobs_read").rows() == [
        ("old", "fcfs", 60),
        ("old", "fcfs", 9),
        ("=new", "easy", 60),
        ("=new", "easy", 9),
    ]
    assert "\n'=new," in Path("results/s/runs.csv").read_text()
    assert sweep("in/s.toml", seeds=[0, 1], out="results/s").manifest["ran_last_time"] == 4
    assert "use `lapis-sim sweep`" in cli("run", "in/s.toml", status=2)
    assert "not an empty folder" in cli("sweep", "in/s.toml", "--out", "in", status=2)


def wait_for_points(count):
    deadline = time.monotonic() + 60
    while len(list(Path("s/points").glob("[!.]*.json"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_slow_sweep(odd, *flags):
    text = odd.replace({"scheduler.nap": 0.2}).to_toml()
    write("s.toml", f"{text}\n[sweep]\nprocs = {list(range(4, 16))}\n")
    words = [sys.executable, "-m", "lapis_sim", "sweep", "s.toml", "--out", "s", *flags]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_goes_on_where_it_was(odd, stop):
    process = start_slow_sweep(odd, "--workers", "1")
    wait_for_points(2)
    process.send_signal(stop)
    assert process.wait(20) == (130 if stop == signal.SIGINT else -9)
    stored = len(list(Path("s/points").glob("[!.]*.json")))
    if stop == signal.SIGINT:
        assert SweepResult("s").manifest["points"]["missing"] == 12 - stored
    else:
        with pytest.raises(InputError, match="has not ended"):
            SweepResult("s")
    assert 0 < ran(sweep("s.toml", out="s")) == 12 - stored


def test_on_dask_with_a_worker_killed_and_no_shared_files(odd):
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, local_directory="dask", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        process = start_slow_sweep(odd, "--dask", cluster.scheduler_address)
        wait_for_points(2)
        os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        assert process.wait(120) == 0
        assert_rows_equal_single_runs(SweepResult("s"), odd)
        assert list(Path("dask").rglob("helper.py"))
        assert list(Path("dask").rglob("log.swf"))
        grid = {"scheduler.mode": ["die", "fine"]}
        result = sweep(odd, grid, dask=client, keep_tables=True, out="t")
    assert result.runs["status"].to_list() == ["failed", "done"]
    assert (
        result.result(result.runs["point"][1]).scenario_toml
        == lapis_sim.run(odd, settings={"scheduler.mode": "fine"}).scenario_toml
    )


def test_a_stored_sweep_opens():
    result = SweepResult(ROOT / "tests/stored/sweep-1")
    assert result.runs["status"].to_list() == ["done"] * 4
    assert result.comparison.filter(metric="jobs_completed")["mean"].to_list() == [10, 10]
    shutil.copytree(result.folder, "s")
    write("s/sweep.json", json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer"):
        SweepResult("s")


@pytest.mark.parametrize("limits", [{}, {"high": 500}, {"low": 37}, {"low": 5, "high": 37}])
def test_a_plan_finds_the_least_value_in_few_runs(limits):
    # 37 jobs come at once, so only 37 drones start all of them at once.
    crowd = scenario([job(run=1000)] * 37, [machine()], "classad")
    found = plan(crowd, "pools.pool.count", "max_waiting_time < 5 min", **limits)
    assert found.value == found.result.summary["cores"] == 37
    assert len(found.trials) <= 12


def test_rejected_and_unfinished_jobs_meet_no_goal():
    wide = scenario(swf([(0, 10, 1, 10), (100, 10, 20, 10)]))
    assert plan(wide, "procs", "mean_waiting_time <= 0", step=4, low=4).value == 20
    assert plan(wide.replace({"until": 50}), "procs", "makespan < 1 d", high=64).value is None
    flags = ["plan", "--jobs", "log.swf", "--vary", "procs", "--goal"]
    assert "procs = 8, the end of the range, misses" in cli(
        *flags, "utilisation > 1%", "--to", 8, status=1
    )
    assert "did you mean 80%" in cli(*flags, "utilisation > 80", status=2)
    assert "lower --from" in cli(*flags, "makespan < 1 d", "--from", 30)
    assert "did you mean 'makespan'" in cli(*flags, "makespn < 3", status=2)


@pytest.mark.parametrize(("script", "word"), [("sweep", "NarrowFirst"), ("plan", "processors")])
def test_the_scripted_examples(script, word):
    words = [sys.executable, ROOT / "examples" / f"{script}.py"]
    assert word in subprocess.run(words, capture_output=True, text=True, check=True).stdout
