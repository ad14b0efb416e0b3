"""Figures of the user's own, in sweeps and plans."""

from functools import partial
from pathlib import Path

import pytest
from support import cli, swf, write

import lapis_sim
from lapis_sim import InputError, LapisError, OwnFigure, SweepResult

# On two cores, `fcfs` starts these at 0, 600 and 1200, and `easy` the last one at 0.
JOBS = [{"submit": 0, "runtime": t, "cores": n} for t, n in ((600, 1), (600, 2), (60, 1))]
GRID = {"scheduler.name": ["fcfs", "easy"]}
CODE = """
from helper import ROW

def last(result):
    return result.jobs["waiting_time"][ROW]
"""
STUDY = """
procs = 2
workload.files = ["../log.swf"]
sweep."scheduler.name" = ["fcfs", "easy"]
[study.figures.mine]
function = "own figures.py:last"
unit = "s"
better = "{}"
"""


def swept(figures, **options):
    options = options or {"workers": 1}
    return lapis_sim.sweep(grid=GRID, jobs=JOBS, procs=2, figures=figures, out="s", **options)


def files():
    Path("study").mkdir()
    swf([(0, job["runtime"], job["cores"], job["runtime"]) for job in JOBS])
    write("study/own figures.py", CODE)
    write("study/helper.py", "ROW = 2")


def stated(name, result):
    return result.summary[name]


class Stated:
    def __call__(self, result):
        return result.summary["makespan"]


def test_callables_of_every_kind():
    figures = {
        "late": OwnFigure(
            lambda run: (run.jobs["waiting_time"].to_numpy() > 0).mean(), "share", "lower"
        ),
        "part": {"function": partial(stated, "makespan"), "unit": "kWh", "title": "A part"},
        "whole": Stated(),
        "framed": lambda run: run.jobs.select("waiting_time").sum(),
        "some": lambda run: 1 if run.summary["scheduler"] == "easy" else float("nan"),
    }
    found = swept(figures)
    assert found.runs.select(*figures).rows() == [
        (2 / 3, 1260, 1260, 1800, None),
        (1 / 3, 1200, 1200, 600, 1),
    ]
    assert found.comparison.filter(metric="framed")["difference"].to_list() == [0, -1200]
    text = " ".join(SweepResult("s").to_markdown().split())
    assert "| Late (%) | A part (kWh) | Whole | Framed | Some |" in text
    assert "| **33.3** | 1,200 | 1,200 | 600 | 1 |" in text
    assert swept(figures).manifest["ran_last_time"] == 0


def test_resuming_notices_another_function_or_value():
    def times(factor):
        return {"mine": lambda run: factor * run.summary["makespan"]}

    assert swept(times(1)).runs["mine"].to_list() == [1260, 1200]
    assert swept(times(1)).manifest["ran_last_time"] == 0
    assert swept(times(2)).runs["mine"].to_list() == [2520, 2400]
    assert swept({"mine": lambda run: -run.summary["makespan"]}).runs["mine"].to_list() == [
        -1260,
        -1200,
    ]
    assert "mine" not in swept([]).runs


def test_a_study_file_and_the_command_line():
    files()
    words = "sweep", write("study/s.toml", STUDY.format("lower")), "--out", "s", "--workers", 1
    assert "20.0 min" in cli(*words)
    assert "**0.0**" in cli("table", "s", "--column", "mine")
    write("study/s.toml", STUDY.format("higher"))
    assert "0 ran now" in cli(*words)
    assert "**20.0**" in cli("table", "s", "--column", "mine")
    write("study/helper.py", "ROW = 1")
    cli(*words, "--figure", "study/own figures.py:last unit=min title='Its $ wait'")
    assert SweepResult("s").runs.select("mine", "last").rows() == [(600, 600)] * 2
    Path("study/own figures.py").unlink()
    assert r"Its \$ wait (min)" in cli("table", "s")
    cli("report", "s")
    assert "Its $ wait (min)" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda run: 1 / 0, "the figure mine failed with ZeroDivisionError"),
        (lambda run: "7", "must be a finite number, and is '7'"),
        (lambda run: float("inf"), "must be a finite number"),
    ],
)
def test_a_faulty_function_fails_its_points(function, message):
    assert all(message in error for error in swept({"mine": function}).runs["error"])


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ([lambda run: 1], "cannot be called '<lambda>'"),
        ({"cost": len}, "cost already"),
        ([len, len], "len already"),
        ({"x": 5}, "not a function"),
        ({"x": OwnFigure(len, better="less")}, "figures.x.better"),
        (["none.py:x"], "no such file"),
        (["math:sin units=s"], "did you mean 'unit'"),
        (["math:sin unit='s"], "a figure reads like"),
    ],
)
def test_refusals_come_before_any_run(figures, message):
    with pytest.raises(InputError, match=message):
        swept(figures)
    assert not Path("s").exists()


@pytest.mark.parametrize(
    ("unit", "factor", "bound"),
    [
        ("s", 1, "5 min"),
        ("min", 1 / 60, "0.1 h"),
        ("share", 1e-3, "30%"),
        ("%", 0.1, "30 %"),
        ("kWh", 1, "300 kWh"),
    ],
)
def test_goals(unit, factor, bound):
    # The last job waits for 1200 s on two cores, 600 s on three, and not at all on four.
    last = OwnFigure(lambda run: run.summary["max_waiting_time"] * factor, unit)
    given = {"jobs": JOBS, "scheduler": "fcfs", "low": 2, "high": 5, "workers": 1}
    found = lapis_sim.plan(key="procs", goal=f"Last < {bound}", figures={"last": last}, **given)
    assert found.value == 4
    assert found.table.filter(procs=2)["last"].item() == pytest.approx(1200 * factor)


def test_plans_on_the_command_line():
    files()
    words = ["plan", "--jobs", "log.swf", "--scheduler", "fcfs", "--vary", "procs", "--from", 2]
    words += ["--workers", 1, "--figure", "study/own figures.py:last unit=s", "--goal"]
    printed = cli(*words, "last < 15 min", "--out", "p")
    assert "The least is procs = 3" in printed
    assert "last 20.0 min" in printed
    assert "must choose the jobs" in cli(*words, "last[owner=1] < 1", status=2)
    with pytest.raises(LapisError, match="runs have a figure cores already"):
        lapis_sim.plan(
            jobs=JOBS, key="procs", low=2, goal="cores < 1", figures={"cores": len}, workers=1
        )


def test_figures_and_frames_travel_to_dask():
    distributed = pytest.importorskip("distributed")
    files()
    figures = {"last": "study/own figures.py:last", "end": lambda run: run.summary["makespan"]}
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=1, local_directory="dask", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        found = swept(figures, dask=client, keep_tables=True)
        assert all(list(Path("dask").rglob(name)) for name in ("helper.py", "jobs.*.json"))
    assert found.runs.select("last", "end").rows() == [(1200, 1260), (0, 1200)]
    again = lapis_sim.run(found.result(found.runs["point"][0]).folder / "scenario.toml")
    assert again.summary["makespan"] == 1260
    assert swept(figures).manifest["ran_last_time"] == 0
