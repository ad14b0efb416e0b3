"""What each pool supplied, and what that cost."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from math import fsum
from typing import Any

from lapis_sim.pools.pool import Pool
from lapis_sim.recording.series import Intervals, Level
from lapis_sim.recording.tables import floats, integers
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Columns, DroneLife


def _held(context: Context, end: float) -> Iterator[tuple[Any, float]]:
    """Drones, and core-seconds that jobs held on them."""
    recorder, cores = context.recorder, context.trace.column("cores")
    parts: dict[tuple[int, int], list[tuple[Any, float]]] = {}
    for part in recorder.allocations:
        parts.setdefault((part.row, part.attempt), []).append((part.drone, part.share.cores))
    earlier = Counter(attempt.row for attempt in recorder.attempts)
    runs = [(a.row, a.number, a.start, a.end, a.drone) for a in recorder.attempts]
    for row, drone in enumerate(recorder.drone):
        if drone is not None:
            runs.append(
                (row, earlier[row] + 1, recorder.start[row], min(end, recorder.finish[row]), drone)
            )
    for row, number, start, finish, drone in runs:
        for each, held in parts.get((row, number)) or [(drone, cores[row])]:
            yield each, (finish - start) * held


def lives_by_pool(context: Context, pools: Sequence[Pool]) -> dict[Pool, list[DroneLife]]:
    by_name: dict[str, list[DroneLife]] = {pool.name: [] for pool in pools}
    for life in context.recorder.drones.values():
        by_name.get(life.drone.pool_name, []).append(life)
    return {pool: by_name[pool.name] for pool in pools}


def pools_table(context: Context, lives: dict[Pool, list[DroneLife]], end: float) -> Columns:
    """A drone draws its idle power from its request on, and more with each core that is held."""
    busy_hours: defaultdict[str, float] = defaultdict(float)
    if any(pool.terms.busy_watts is not None for pool in lives):
        for drone, seconds in _held(context, end):
            busy_hours[drone.pool_name] += seconds / drone.cores / 3600
    hours = {
        pool: fsum(life.paid_seconds(end) for life in own) / 3600 for pool, own in lives.items()
    }

    def energy(pool: Pool) -> float:
        idle, busy = pool.terms.idle_watts, pool.terms.busy_watts
        return (
            idle * hours[pool] + (0 if busy is None else busy - idle) * busy_hours[pool.name]
        ) / 1000

    def ended_by(reason: str) -> Sequence[int]:
        return integers(sum(life.reason == reason for life in own) for own in lives.values())

    return {
        "pool": [pool.name for pool in lives],
        "drones": integers(map(len, lives.values())),
        "boot_failures": ended_by("boot failed"),
        "failures": ended_by("failed"),
        "drone_hours": floats(hours.values()),
        "cost": floats(hours[pool] * pool.terms.price for pool in lives),
        "energy_kwh": floats(map(energy, lives)),
    }


def pool_series(lives: dict[Pool, list[DroneLife]], intervals: Intervals) -> Columns:
    """The mean demand and number of drones that are up, in each interval."""
    demand, supply, cost = [], [], []
    for pool, own in lives.items():
        times, steps = zip(*pool.demand_steps, strict=True)
        demand += Level(intervals).step(times, steps).means()
        ups, paid = [life for life in own if life.up >= 0], Level(intervals)
        up = Level(intervals).step([life.up for life in ups], repeat(1.0))
        supply += up.step([life.down for life in ups], repeat(1.0), -1).means()
        paid.step([life.requested for life in own], repeat(pool.terms.price / 3600))
        cost += paid.step(
            [life.down for life in own], repeat(pool.terms.price / 3600), -1
        ).integrals()
    return {
        "time": floats(intervals.starts * len(lives)),
        "pool": [pool.name for pool in lives for _ in intervals.starts],
        "demand": floats(demand),
        "supply": floats(supply),
        "cost": floats(cost),
    }
