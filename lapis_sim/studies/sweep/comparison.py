"""Means over replicates, and differences from the baseline, with Student's intervals."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from math import fsum, sqrt
from typing import Any

from lapis_sim.results.figures import split

#: Figures that are compared, where runs have them
METRICS = (
    "mean_waiting_time median_waiting_time p95_waiting_time max_waiting_time mean_bounded_slowdown "
    "utilisation makespan jobs_completed jobs_killed jobs_rejected jobs_unfinished drone_hours "
    "wasted_core_hours cost energy_kwh hit_ratio byte_hit_ratio bytes_from_remote satisfiability "
    "bytes_staged"
).split()
#: And those of each class of jobs
CLASS_METRICS = (
    "mean_waiting_time median_waiting_time p95_waiting_time max_waiting_time mean_bounded_slowdown "
    "jobs_not_run"
).split()
COLUMNS = {
    "metric": "text",
    "replicates": "integer",
    **dict.fromkeys(("mean", "low", "high"), "number"),
    "pairs": "integer",
    **dict.fromkeys(("difference", "difference_low", "difference_high"), "number"),
}
Labels = tuple[Any, ...]
#: For each case and replicate, the value of each metric
Figures = Mapping[Labels, Mapping[Labels, Mapping[str, float]]]


def is_metric(figure: str) -> bool:
    plain, job_class = split(figure)
    return plain in (CLASS_METRICS if job_class else METRICS)


@cache
def _quantile(freedom: int, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def interval(values: Sequence[float], confidence: float) -> tuple[float | None, ...]:
    """The mean, and the ends of its interval."""
    count = len(values)
    if count < 2:
        return next(iter(values), None), None, None
    mean = fsum(values) / count if min(values) < max(values) else values[0]
    error = sqrt(fsum((value - mean) ** 2 for value in values) / (count - 1) / count)
    half = error and error * _quantile(count - 1, confidence)
    return mean, mean - half, mean + half


def compare(
    figures: Figures, keys: Sequence[str], partners: Mapping[Labels, Labels], confidence: float
) -> Iterator[dict[str, Any]]:
    """Each case's differences are from its partner, if it has one."""
    for case, runs in figures.items():
        labels = dict(zip(keys, case, strict=True))
        base = figures[partners[case]] if case in partners else {}
        for metric in dict.fromkeys(chain(METRICS, *runs.values())):
            own, other = (
                {name: row[metric] for name, row in each.items() if metric in row}
                for each in (runs, base)
            )
            if own:
                gaps = [value - other[name] for name, value in own.items() if name in other]
                cells = [metric, len(own), *interval(list(own.values()), confidence)]
                cells += [len(gaps), *interval(gaps, confidence)]
                yield labels | dict(zip(COLUMNS, cells, strict=True))
