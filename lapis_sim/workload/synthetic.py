"""Seeded workloads that offer a chosen load."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from math import log2
from random import Random

EPOCH = 1_735_689_600
_USERS = 30
_QUEUE_LIMITS = (600, 1800, 3600, 4 * 3600, 12 * 3600, 86400, 2 * 86400)


@dataclass(slots=True)
class SyntheticJob:
    user: int
    cores: int
    runtime: int
    limit: int
    #: MiB for each core
    memory: int = 0
    cpu_time: int = 0
    #: In any unit, since the last job; scaled to the load afterwards
    gap: float = 0.0
    submit: int = 0


def _user(random: Random) -> int:
    return random.choices(range(1, _USERS + 1), [1 / rank for rank in range(1, _USERS + 1)])[0]


def _limit(runtime: float) -> int:
    return next((limit for limit in _QUEUE_LIMITS if limit >= runtime), _QUEUE_LIMITS[-1])


def _high_throughput(random: Random, widest: int) -> Iterator[SyntheticJob]:
    """Batches of similar jobs, most with one core."""
    while True:
        user, cores = _user(random), min(random.choices((1, 4, 8), (80, 8, 12))[0], widest)
        typical, memory = (
            min(random.lognormvariate(8, 0.8), 40_000),
            random.choice((1500, 2000, 3000)),
        )
        efficiency, gap = random.uniform(0.6, 0.98), random.expovariate(1)
        for _ in range(1 + int(random.expovariate(1 / 15))):
            limit = _limit(3 * typical)
            runtime = min(max(round(typical * random.lognormvariate(0, 0.3)), 30), limit)
            yield SyntheticJob(
                user, cores, runtime, limit, memory, round(runtime * cores * efficiency), gap
            )
            gap = 0.0


def _parallel(random: Random, widest: int) -> Iterator[SyntheticJob]:
    """Single jobs of a power of two in width, with limits that users overestimate."""
    while True:
        cores = 2 ** int(random.triangular(0, int(log2(widest)) + 1, 0))
        runtime = min(max(round(random.lognormvariate(6.8, 1.6)), 10), _QUEUE_LIMITS[-1])
        limit = _limit(runtime * random.uniform(1, 4))
        yield SyntheticJob(_user(random), cores, runtime, limit, gap=random.expovariate(1))


def generate(
    kind: str, count: int, cores: int, widest: int, load: float, seed: int
) -> list[SyntheticJob]:
    """The submits span the time in which `cores` would do the jobs' work at this load."""
    make = _high_throughput if kind == "htc" else _parallel
    jobs = list(islice(make(Random(seed), widest), count))
    times = list(accumulate((job.gap for job in jobs[1:]), initial=0.0))
    span = sum(job.cores * job.runtime for job in jobs) / (cores * load)
    for job, time in zip(jobs, times, strict=True):
        job.submit = round(time * span / (times[-1] or 1))
    return jobs
