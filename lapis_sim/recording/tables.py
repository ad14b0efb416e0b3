"""The tables of jobs and drones, from what a run recorded."""

from array import array
from collections.abc import Collection, Iterable, Sequence
from math import nan, trunc
from operator import sub
from typing import Any

from lapis_sim.model.resources import KIB, MIB
from lapis_sim.model.trace import Trace
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Attempt, Columns, Hold

#: Amounts are written in HTCondor's units
UNITS = {"memory": MIB, "disk": KIB}


def floats(values: Iterable[float]) -> "array[float]":
    return array("d", list(values))


def integers(values: Iterable[float]) -> "array[int]":
    return array("q", list(map(trunc, values)))


def jobs_table(context: Context, resources: Collection[str]) -> Columns:
    trace, recorder = context.trace, context.recorder
    names = {None: ""} | {drone: drone.name for drone in recorder.drones}
    sites = {None: ""} | {drone: drone.sitename or "" for drone in recorder.drones}
    submit = trace.column("submit")
    waits = floats(map(sub, recorder.start, submit))
    spans: list[Attempt | Hold] = [*recorder.attempts, *recorder.holds]
    for span in spans:
        waits[span.row] = max(waits[span.row] - (span.end - span.start), 0.0)
    table: Columns = {
        "job_id": trace.ids,
        "submission_time": submit,
        "starting_time": recorder.start,
        "finish_time": recorder.finish,
        "waiting_time": waits,
        "execution_time": floats(map(sub, recorder.finish, recorder.start)),
        "requested_number_of_resources": integers(trace.column("cores")),
        "requested_time": trace.column("limit"),
        "final_state": recorder.state,
        "reason": recorder.reason,
        "owner": trace.owners,
        "drone": list(map(names.__getitem__, recorder.drone)),
        "site": list(map(sites.__getitem__, recorder.drone)),
        "row": array("q", range(len(trace))),
    }
    for name, unit in UNITS.items():
        if name in trace.numbers:
            table[f"requested_{name}"] = floats([amount / unit for amount in trace.numbers[name]])
    table |= {f"requested_{name}": trace.column(f"request:{name}") for name in resources}
    if any(wait >= 0 for wait in trace.column("recorded_wait")):
        table["recorded_waiting_time"] = trace.column("recorded_wait")
    if trace.past:
        table |= {name: trace.numbers[name] for name in ("waited_before", "ran_before")}
    table |= {name: trace.labels[name] for name in ("workflow", "copy_of") if name in trace.labels}
    if recorder.removals:
        table["removal_time"] = floats(recorder.removals.get(row, nan) for row in range(len(trace)))
    return table | recorder.job_columns


def skipped_table(trace: Trace) -> Columns:
    order = {str(file): number for number, file in enumerate(trace.files)}
    skipped = sorted(trace.skipped, key=lambda record: (order[record.file], record.line))
    return {
        "file": [record.file for record in skipped],
        "line": integers(record.line for record in skipped),
        "job_id": [record.job_id for record in skipped],
        "reason": [record.reason for record in skipped],
        "core_hours": floats(record.core_hours for record in skipped),
    }


def _jobs_named(context: Context, records: Sequence[Any]) -> Columns:
    return {
        "job_id": [context.trace.ids[record.row] for record in records],
        "row": integers(record.row for record in records),
    }


def attempts_table(context: Context) -> Columns:
    attempts = context.recorder.attempts
    return _jobs_named(context, attempts) | {
        "attempt": integers(attempt.number for attempt in attempts),
        "starting_time": floats(attempt.start for attempt in attempts),
        "finish_time": floats(attempt.end for attempt in attempts),
        "drone": [attempt.drone.name for attempt in attempts],
        "reason": [attempt.reason for attempt in attempts],
    }


def holds_table(context: Context) -> Columns:
    holds = context.recorder.holds
    return _jobs_named(context, holds) | {
        "start": floats(hold.start for hold in holds),
        "end": floats(hold.end for hold in holds),
        "reason": [hold.reason for hold in holds],
    }


def allocations_table(context: Context, resources: Collection[str]) -> Columns:
    parts = context.recorder.allocations
    shares = [part.share for part in parts]
    table = _jobs_named(context, parts) | {
        "attempt": integers(part.attempt for part in parts),
        "drone": [part.drone.name for part in parts],
        "cores": integers(share.cores for share in shares),
    }
    if "memory" in context.trace.numbers:
        table["memory"] = floats(share.memory / MIB for share in shares)
    for name in resources:
        table[name] = floats(dict(share.named).get(name, 0) for share in shares)
    return table


def drones_table(context: Context) -> Columns:
    lives = list(context.recorder.drones.values())
    drones = [life.drone for life in lives]
    table: Columns = {
        "drone": [drone.name for drone in drones],
        "pool": [drone.pool_name for drone in drones],
        "site": [drone.sitename or "" for drone in drones],
        "request_time": floats(life.requested for life in lives),
        "up_time": floats(life.up for life in lives),
        "down_time": floats(life.down for life in lives),
        "reason": [life.reason for life in lives],
        "cores": integers(drone.cores for drone in drones),
    }
    for name in ("memory", "disk", *sorted(context.offer.named)):
        absent, unit = nan if name in UNITS else 0, UNITS.get(name, 1)
        table[name] = floats(
            nan if name in drone.ignored else drone.total.get(name, absent) / unit
            for drone in drones
        )
    return table
