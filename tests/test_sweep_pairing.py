"""Differences are taken between runs of the same jobs only."""

import pytest
from support import cli, scenario, swf, write

import lapis_sim
from lapis_sim import SweepResult, sweep


@pytest.fixture(autouse=True)
def base():
    swf([(0, 900, 1, 900)] * 4, name="b.swf")
    jobs = [(0, run, 1, run, user) for run, user in [(100, 1)] * 4 + [(900, 2)] * 4]
    return scenario(swf(jobs), procs=1).replace({"workload.count": 4})


def differences(result):
    return result.comparison.filter(metric="makespan").select("pairs", "difference").rows()


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("workload.files", ["log.swf", "b.swf"]),
        ("workload.anchor", [0, 4]),
        ("workload.where", [{"Owner": [1]}, {"Owner": [2]}]),
        ("workload", [{"files": ["log.swf"], "count": 4}, {"files": ["b.swf"]}]),
    ],
)
def test_by_default_like_is_compared_with_like(base, key, values):
    result = sweep(base, {key: values, "procs": [1, 4]}, seeds=[1, 2], out="s", workers=1)
    assert differences(result) == [(2, 0), (2, -300), (2, 0), (2, -2700)]
    assert result.manifest["baseline"] == {"procs": 1}


def test_each_case_is_set_against_the_first_with_its_jobs(base):
    cases = {
        f"{count} on {procs}": {"workload.count": count, "procs": procs}
        for procs in (1, 4)
        for count in (4, 8)
    }
    result = sweep(base, cases=cases, slices=2, out="s", workers=1)
    assert differences(result) == [(2, 0), (2, 0), (2, -100), (2, -1500)]


def test_the_same_jobs_at_another_load_are_pairs(base):
    result = sweep(base, {"workload.density": [1, 2]}, slices=2, out="s", workers=1)
    assert differences(result) == [(2, 0), (2, 0)]
    assert result.manifest["baseline"] == {"workload.density": 1}


def test_a_stated_baseline_has_no_pairs_with_another_trace():
    study = 'study = {slices = 2, baseline = {"workload.files" = "b.swf", procs = 1}}\n'
    write("s.toml", study + 'sweep = {"workload.files" = ["log.swf", "b.swf"], procs = [1, 2]}')
    assert "the baseline's have no differences: 2." in cli("sweep", "s.toml", "--out", "s")
    assert differences(SweepResult("s")) == [(0, None), (0, None), (2, 0), (2, -900)]
    assert "differences" in lapis_sim.charts(SweepResult("s"))
