"""How many processors keep 95% of the waits under an hour?"""

from pathlib import Path

import lapis_sim

log = Path(__file__).parents[1] / "job_traces" / "hpc.swf"
found = lapis_sim.plan(
    lapis_sim.Scenario.build(jobs=log), "procs", "p95_waiting_time < 1 h", low=128, step=8
)
for trial in found.trials:
    print(trial)
print(f"{found.value} processors, used to {found.result.summary['utilisation']:.0%}")
