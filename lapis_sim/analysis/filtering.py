"""Writing out the trace and the machine as a run would see them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from typing import Any

from lapis_sim.formats.csv_out import csv_text
from lapis_sim.formats.traces_out import as_json, as_swf
from lapis_sim.model.resources import MIB
from lapis_sim.pools.pool import StaticPool
from lapis_sim.recording.tables import skipped_table
from lapis_sim.results.folder import write_outputs
from lapis_sim.scenario import Scenario
from lapis_sim.simulator import Simulator
from lapis_sim.support.errors import InputError
from lapis_sim.workload.feeder import jobs_of


def filter_trace(scenario: Scenario, out: Path, overwrite: bool = False) -> list[str]:
    """Write the cleaned trace, the pools and `skipped.csv`; returns what was done, in words."""
    for key in scenario.workload.differing("snapshot", "since"):
        raise InputError(f"`filter` cleans a history, and takes no workload.{key}")
    simulator = Simulator(scenario)
    resources, context = simulator.prepare(), simulator.context
    trace, kept = context.trace, []
    for job in jobs_of(trace, resources):
        if refusal := context.offer.refusal(job):
            trace.skip([job.row], refusal)
        else:
            kept.append(job.row)
    corrections = dict(trace.assumptions)
    samples = {p.sample: p.capacity for p in simulator.pools if not isinstance(p, StaticPool)}
    trace.take(kept)
    static = [drone for drone in context.offer.drones if drone not in samples]
    if {file.origin for file in simulator.trace_files} == {"swf"} and not any(trace.inputs):
        most = sum(shape.cores * count for shape, count in context.offer.counts.items())
        name, text = "trace.swf", as_swf(trace, int(most) if most < inf else None)
    else:
        name, text = "jobs.json", as_json(trace, simulator.trace_files[0])
    files = {name: text, "skipped.csv": csv_text(skipped_table(trace))}
    if static:
        files["pool.csv"] = _pool((drone, 1) for drone in static)
    if samples:
        files["dynamic-pool.csv"] = _pool(samples.items())
    paths = {out / file: content for file, content in files.items()}
    write_outputs(paths, overwrite, scenario.inputs)
    dropped = Counter(record.reason for record in trace.skipped)
    return [
        f"Kept {len(trace):,} of {len(trace) + len(trace.skipped):,} records in {out / name}",
        *(f"Dropped {count:,}: {reason}" for reason, count in dropped.most_common(20)),
        *(
            f"Assumed {key.replace('_', ' ')}: {round(n, 1):,}"
            for key, n in corrections.items()
            if n
        ),
    ]


def _pool(drones: Iterable[tuple[Any, float]]) -> Iterator[str]:
    """A LAPIS pool table, with a row for each run of equal drones."""
    rows: list[dict[str, Any]] = []
    for drone, count in drones:
        counted = {
            name: amount for name, amount in drone.total.items() if name not in drone.ignored
        }
        row = {"TotalSlotCpus": int(counted.pop("cores")), "sitename": drone.sitename}
        for name, amount in counted.items():
            row[f"TotalSlot{name.title()}"] = amount / (MIB if name in ("memory", "disk") else 1)
        if rows and rows[-1] | row == rows[-1] and len(rows[-1]) == len(row) + 1:
            rows[-1]["Count"] += count
        else:
            rows.append({"Count": count} | row)
    for row in rows:
        row["Count"] = int(row["Count"]) if row["Count"] < inf else None
    names = dict.fromkeys(name for row in rows for name in row)
    return csv_text({name: [row.get(name) for row in rows] for name in names})
