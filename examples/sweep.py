"""A scripted sweep that compares a scheduler of your own with a built-in one."""

from pathlib import Path

import lapis_sim


class NarrowFirst(lapis_sim.EasyScheduler):
    def __init__(self, job_queue, **settings):
        super().__init__(job_queue, score="-n", **settings)


log = Path(__file__).parents[1] / "job_traces" / "hpc.swf"
found = lapis_sim.sweep(
    lapis_sim.Scenario.build(jobs=log),
    {"scheduler.name": ["easy", NarrowFirst], "workload.density": [1.0, 0.8]},
    slices=4,
    baseline={"scheduler.name": "easy"},
    out="results/narrow-first",
)
waits = found.comparison.filter(metric="mean_waiting_time")
print(waits.select("scheduler.name", "workload.density", "mean", "^difference.*$"))
