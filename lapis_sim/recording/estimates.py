"""How good a predictor's first estimates were."""

from collections.abc import Sequence
from itertools import compress
from math import fsum, isnan

from lapis_sim.running.recorder import Columns

_COLUMNS = ("first_estimate", "estimate_error", "requested_time", "corrections")


def estimate_figures(jobs: Columns, counted: Sequence[bool]) -> dict[str, float | None]:
    """Over the counted jobs that completed or were killed."""
    errors = jobs["estimate_error"]
    judged = [counts and not isnan(error) for counts, error in zip(counted, errors, strict=True)]
    estimates, errors, limits, corrections = (list(compress(jobs[c], judged)) for c in _COLUMNS)
    runs = [estimate - error for estimate, error in zip(estimates, errors, strict=True)]
    too_short = sum(error < 0 for error in errors)

    def mean(total: float) -> float | None:
        return total / len(runs) if runs else None

    return {
        "jobs_estimated": len(runs),
        "estimate_accuracy": mean(fsum(map(_accuracy, estimates, runs))),
        "request_accuracy": mean(fsum(map(_accuracy, limits, runs))),
        "mean_estimate_error": mean(fsum(map(abs, errors))),
        "jobs_underestimated": too_short,
        "underestimated_share": mean(too_short),
        "estimate_corrections": int(sum(corrections)),
    }


def _accuracy(estimate: float, run: float) -> float:
    """As Tsafrir, Etsion and Feitelson (2007) define it."""
    return run / estimate if run < estimate else estimate / run if run else 1.0
