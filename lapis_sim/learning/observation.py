"""The built-in observation: a table with a row for each visible job."""

from collections.abc import Callable
from enum import IntEnum
from itertools import filterfalse
from math import inf, log, log1p
from struct import Struct
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from lapis_sim.learning.decision import Decision
from lapis_sim.model.job import Job
from lapis_sim.model.resources import MIB

Observation = Callable[[Decision], Any]


class Column(IntEnum):
    """The columns of the built-in observation. The last three are the same for every job."""

    PRESENT = 0
    WAIT = 1
    ESTIMATE = 2
    CORES = 3
    MEMORY = 4
    GPUS = 5
    SHARE = 6
    FITS = 7
    FREE_CORES = 8
    FREE_MEMORY = 9
    QUEUE = 10


#: Amounts are shown as log10(1 + x) / 10, and no value is above 1
_SCALE = 1 / log(1e10)
_WAIT, _SHARE, _FITS, _FREE_CORES, _FREE_MEMORY, _QUEUE = (
    int(Column[name]) for name in "WAIT SHARE FITS FREE_CORES FREE_MEMORY QUEUE".split()
)
_WIDTH, _ONE = len(Column), np.array(1.0)
#: A job's row; but with the time from which it has waited, and with its cores for its share
_NOTE = Struct(f"{_SHARE + 1}d{8 * (_WIDTH - _SHARE - 1)}x")


def _scaled(amount: float) -> float:
    return log1p(amount) * _SCALE


def unscaled(values: ArrayLike) -> NDArray[np.float64]:
    """The seconds, cores, MiB or jobs for which an observation's values stand."""
    amounts: NDArray[np.float64] = np.expm1(np.asarray(values, np.float64) / _SCALE)
    return amounts


def table_space(queue_size: int) -> Box:
    return Box(0.0, 1.0, (queue_size, _WIDTH), np.float32)


def job_table(decision: Decision) -> NDArray[np.float32]:
    """The built-in observation."""
    table = np.zeros((decision.queue_size, _WIDTH), np.float32)
    jobs, scheduler = decision.jobs, decision.scheduler
    if not jobs:
        return table
    notes, now, waiting = scheduler.notes, scheduler.now, len(scheduler.job_queue.jobs)
    if len(notes) < waiting:
        for job in filterfalse(notes.__contains__, jobs):
            notes[job] = _note(decision, job, now)
    packed = bytearray().join(map(notes.__getitem__, jobs))
    rows = np.ndarray((len(jobs), _WIDTH), np.float64, packed)
    free, up, free_memory = _machine(decision)
    cores = rows[:, _SHARE]
    rows[:, _WAIT] = np.log1p(now - rows[:, _WAIT]) * _SCALE
    rows[:, _FITS] = _fitting(decision) if scheduler.plan.tells_drones_apart else cores <= free
    rows[:, _SHARE] = cores / up
    rows[:, _FREE_CORES] = free / up
    rows[:, _FREE_MEMORY] = free_memory
    rows[:, _QUEUE] = _scaled(waiting)
    table[: len(jobs)] = np.minimum(rows, _ONE, out=rows)
    return table


def _note(decision: Decision, job: Job, now: float) -> bytes:
    return _NOTE.pack(
        1.0,
        min(job.submit_time + job.not_waited, now),
        _scaled(decision.estimate(job)),
        _scaled(job.cores),
        _scaled(job.memory / MIB) if job.memory else 0.0,
        _scaled(dict(job.named).get("gpus", 0)) if job.named else 0.0,
        job.cores,
    )


def _machine(decision: Decision) -> tuple[float, float, float]:
    """The cores that are free and up, and the free share of the memory that drones state."""
    free, up, free_memory, memory = 0, 0, 0.0, 0.0
    for drone in decision.scheduler.drone_list:
        free += drone.free_cores
        up += drone.cores
        if drone.free_memory < inf:
            free_memory += drone.free_memory
            memory += drone.total["memory"]
    return float(free), float(up or 1), free_memory / memory if memory else 1.0


def _fitting(decision: Decision) -> list[bool]:
    """Jobs come in batches, so one answer serves all that ask for the same."""
    by_time = not decision.scheduler.plan.is_uniform
    answers: dict[tuple[Any, ...], bool] = {}
    fitting = []
    for job in decision.jobs:
        request = job.cores, job.memory, job.disk, job.named, job.pieces, id(job.conditions)
        key = (*request, by_time and job.estimate)
        if key not in answers:
            answers[key] = decision.fits(job)
        fitting.append(answers[key])
    return fitting
