"""The turnaround of each workflow, simulated and recorded."""

from collections import defaultdict
from math import fsum, isnan, nan
from typing import Any

from lapis_sim.model.job import COMPLETED, REJECTED, UNFINISHED
from lapis_sim.recording.tables import floats, integers
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Columns


def workflows_table(context: Context) -> Columns:
    """From the first submit of a node to the last end. A workflow that lost a job has no end."""
    trace, recorder = context.trace, context.recorder
    members: defaultdict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(trace.labels["workflow"]):
        if name:
            members[name].append(row)
    submits, recorded, spans = map(trace.column, ("submit", "recorded_submit", "recorded_end"))

    def last_end(rows: list[int]) -> float:
        if any(recorder.state[row] in (REJECTED, UNFINISHED) for row in rows):
            return nan
        return max(recorder.removals.get(row, recorder.finish[row]) for row in rows)

    groups = members.values()
    firsts = floats(min(submits[row] for row in rows) for rows in groups)
    lasts = floats(map(last_end, groups))
    return {
        "workflow": list(members),
        "owner": [trace.owners[rows[0]] for rows in groups],
        "jobs": integers(map(len, groups)),
        "jobs_completed": integers(
            sum(recorder.state[row] is COMPLETED for row in rows) for rows in groups
        ),
        "submission_time": firsts,
        "finish_time": lasts,
        "turnaround_time": floats(last - first for first, last in zip(firsts, lasts, strict=True)),
        "recorded_turnaround_time": floats(
            max(recorded[row] + spans[row] for row in rows)
            - max(min(recorded[row] for row in rows), trace.origin)
            for rows in groups
        ),
    }


def workflow_figures(table: Columns, warmup: float) -> dict[str, Any]:
    times = zip(table["submission_time"], table["turnaround_time"], strict=True)
    counted = [n for n, (submit, span) in enumerate(times) if submit >= warmup and not isnan(span)]

    def mean(column: str) -> float | None:
        return fsum(table[column][n] for n in counted) / len(counted) if counted else None

    return {
        "workflows": len(table["workflow"]),
        "workflows_in_means": len(counted),
        "mean_workflow_turnaround_time": mean("turnaround_time"),
        "recorded_workflow_turnaround_time": mean("recorded_turnaround_time"),
    }
