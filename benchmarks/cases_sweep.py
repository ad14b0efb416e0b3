"""Sweeps."""

import resource
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

COMMAND = Path(sys.executable).with_name("lapis-sim")
GRID = {
    "scheduler.name": ["fcfs", "easy", "easy-sjbf"],
    "workload.density": [0.9, 1, 1.1, 1.2],
    "workload.overrun": ["kill", "extend"],
}


def study(bench, files, grid, more=""):
    axes = "".join(f'"{key}" = {values}\n' for key, values in grid.items())
    path = bench.work / "study.toml"
    path.write_text(f'[workload]\nfiles = ["{files}"]\n{more}\n[sweep]\n{axes}')
    return path


def wall_and_cpu(bench, *words):
    """Of a command that starts without results, with the processes that it starts."""
    shutil.rmtree(bench.out, ignore_errors=True)
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([COMMAND, *words, "--out", bench.out], check=True, capture_output=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return time.perf_counter() - start, cpu


def sweeps(bench):
    log = bench.log("CTC-SP2")
    alone = sum(
        wall_and_cpu(bench, "run", "--jobs", log, *map("--set={}={}".format, GRID, values))[1]
        for values in product(*GRID.values())
    )
    path = study(bench, log, GRID)
    one, two = (wall_and_cpu(bench, "sweep", path, "--workers", count) for count in "12")
    bench.report(
        "Sweep of 24 points on CTC-SP2: wall time, 2 workers / 1", two[0] / one[0], "x", 0.6
    )
    bench.report("... its CPU time / 24 commands", two[1] / alone, "x", 1)
    bench.report_time("... repeated", bench.command("sweep", path, "--out", bench.out), 1.5)
    tiny = bench.work / "tiny.swf"
    tiny.write_text("".join(f"{n} {n * 9} -1 50 2 -1 -1 2 60{' -1' * 9}\n" for n in range(1, 21)))
    path = study(bench, tiny, {"procs": list(range(2, 22)), "seed": list(range(100))})
    seconds = wall_and_cpu(bench, "sweep", path, "--workers", "2")[0]
    bench.report("Sweep of 2,000 tiny points: wall time for each", seconds / 2, "ms", 20)


CASES = [sweeps]
