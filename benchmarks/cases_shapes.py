"""Backfilling on many drones, and with long queues: the shapes of `make_shape.py`."""

import subprocess
import sys


def _run(bench, shape, jobs):
    scenario = bench.work / f"{shape}_{jobs}_{bench.seed}" / "scenario.toml"
    if not scenario.exists():
        words = [bench.shared / "tools" / "make_shape.py", shape, jobs, scenario.parent, bench.seed]
        subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
    return bench.run(scenario)


def _time(bench, case, shape, jobs, most):
    taken = _run(bench, shape, jobs)
    bench.report_time(case, taken, most)
    bench.report(
        "... over a tenth of the jobs", taken.y / _run(bench, shape, jobs // 10).y, "x", 15
    )


def gpu_nodes(bench):
    _time(bench, "`easy`, 40,000 jobs, 2,000 nodes of which 200 have GPUs", "gpu_nodes", 40_000, 8)


def memory_nodes(bench):
    case = "`easy`, 5,000 jobs of LANL-CM5, 1,024 nodes with memory"
    _time(bench, case, "memory_nodes", 5_000, 1.5)


def burst_scored(bench):
    _time(bench, "`easy`, WFP score, 10,000 jobs at once, 100 nodes", "burst_scored", 10_000, 4)


def burst_conservative(bench):
    taken = _run(bench, "burst_conservative", 2_000)
    bench.report_time("`conservative`, 2,000 jobs at once, 20 nodes", taken, 12)


CASES = [gpu_nodes, memory_nodes, burst_scored, burst_conservative]
