"""Writing out the trace and the machine as a run would see them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lapis_sim.core.resources import MIB
from lapis_sim.formats.csv_out import csv_text
from lapis_sim.formats.traces_out import as_json, as_swf
from lapis_sim.results.folder import write_files
from lapis_sim.results.tables import skipped_table
from lapis_sim.scenario import Scenario
from lapis_sim.simulator import Simulator
from lapis_sim.workload.feeder import jobs_of


def filter_trace(scenario: Scenario, out: Path, overwrite: bool = False) -> list[str]:
    """Write the cleaned trace, `pool.csv` and `skipped.csv`; returns what was done, in words."""
    simulator = Simulator(scenario)
    resources, context = simulator.prepare(), simulator.context
    trace, kept = context.trace, []
    for job in jobs_of(trace, resources):
        if refusal := context.offer.refusal(job):
            trace.skip([job.row], refusal)
        else:
            kept.append(job.row)
    corrections = dict(trace.assumptions)
    trace.take(kept)
    drones = context.offer.drones
    if {file.origin for file in simulator.trace_files} == {"swf"} and not any(trace.inputs):
        name, text = "trace.swf", as_swf(trace, sum(drone.cores for drone in drones))
    else:
        name, text = "jobs.json", as_json(trace)
    files = {name: text, "pool.csv": _pool(drones), "skipped.csv": csv_text(skipped_table(trace))}
    write_files({out / file: content for file, content in files.items()}, overwrite)
    dropped = Counter(record.reason for record in trace.skipped)
    return [
        f"Kept {len(trace):,} of {len(trace) + len(trace.skipped):,} records in {out / name}",
        *(f"Dropped {count:,}: {reason}" for reason, count in dropped.most_common(20)),
        *(
            f"Corrected {key.replace('_', ' ')}: {round(n, 1):,}"
            for key, n in corrections.items()
            if n
        ),
    ]


def _pool(drones: Iterable[Any]) -> Iterator[str]:
    """A LAPIS pool table, with a row for each run of equal drones."""
    rows: list[dict[str, Any]] = []
    for drone in drones:
        counted = {
            name: amount for name, amount in drone.total.items() if name not in drone.ignored
        }
        row = {"TotalSlotCpus": int(counted.pop("cores")), "sitename": drone.sitename}
        for name, amount in counted.items():
            row[f"TotalSlot{name.title()}"] = amount / (MIB if name in ("memory", "disk") else 1)
        if rows and rows[-1] | row == rows[-1] and len(rows[-1]) == len(row) + 1:
            rows[-1]["Count"] += 1
        else:
            rows.append({"Count": 1} | row)
    names = dict.fromkeys(name for row in rows for name in row)
    return csv_text({name: [row.get(name) for row in rows] for name in names})
