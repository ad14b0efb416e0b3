"""The summary's figures, as people read them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lapis_sim.support.units import duration

#: The units that are converted for people
SECONDS, BYTES, SHARE = "s", "B", "share"
_GOOD_SHARES = ("utilisation", "hit_ratio", "byte_hit_ratio", "satisfiability", "estimate_accuracy")
_SHARES = (*_GOOD_SHARES, "request_accuracy", "underestimated_share")
_HIGHER = (*_GOOD_SHARES, "jobs_completed")
_LOWER = (
    "mean_bounded_slowdown makespan jobs_killed jobs_rejected jobs_unfinished jobs_lost requeues "
    "jobs_not_run drone_hours wasted_core_hours cost dynamic_pool_cost energy_kwh deadline_misses "
    "bytes_from_remote bytes_staged mean_estimate_error jobs_underestimated underestimated_share "
    "estimate_corrections"
).split()
_TITLES = {
    "p95_waiting_time": "95th percentile of the wait",
    "energy_kwh": "Energy (kWh)",
    "hit_ratio": "Hit ratio by reads",
    "byte_hit_ratio": "Hit ratio by bytes",
    "satisfiability": "Deadlines met",
    "drone_hours": "Drone-hours",
    "wasted_core_hours": "Wasted core-hours",
}


class Look(NamedTuple):
    title: str
    unit: str
    #: "lower", "higher", or None if neither is
    better: str | None


def of_class(figure: str, job_class: str) -> str:
    """The name of a class's figure, such as `p95_waiting_time[partition=gpu]`."""
    return f"{figure}[{job_class}]"


def split(figure: str) -> tuple[str, str]:
    """The plain figure, and its class or nothing."""
    plain, _, job_class = figure.partition("[")
    return plain, job_class[:-1]


def with_classes(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The summary's fields, with each figure of a class as one of them."""
    return {name: value for name, value in summary.items() if name != "classes"} | {
        of_class(name, job_class): value
        for job_class, own in summary.get("classes", {}).items()
        for name, value in own.items()
    }


def look_of(figure: str, own: Mapping[str, Look] = {}) -> Look:
    """`own` has the user's own figures."""
    if figure in own:
        return own[figure]
    plain, job_class = split(figure)
    words = plain.replace("waiting_time", "wait").replace("bytes_", "data_").replace("_", " ")
    name = _TITLES.get(plain, words.capitalize()) + f", {job_class}" * bool(job_class)
    is_time = plain.endswith("_time") or plain in ("makespan", "mean_estimate_error")
    unit = SECONDS if is_time else SHARE if plain in _SHARES else BYTES * plain.startswith("bytes_")
    is_lower = plain in _LOWER or plain.endswith(("waiting_time", "turnaround_time"))
    return Look(name, unit, "higher" if plain in _HIGHER else "lower" if is_lower else None)


def is_duration(figure: str, own: Mapping[str, Look] = {}) -> bool:
    return look_of(figure, own).unit == SECONDS


def is_share(figure: str, own: Mapping[str, Look] = {}) -> bool:
    return look_of(figure, own).unit == SHARE


def title(figure: str, own: Mapping[str, Look] = {}) -> str:
    """With a unit that the values are not converted from."""
    name, unit, _ = look_of(figure, own)
    return name + f" ({unit})" * (unit not in ("", SECONDS, SHARE, BYTES))


def shown(figure: str, value: float | None, own: Mapping[str, Look] = {}) -> str:
    unit = look_of(figure, own).unit
    if value is None:
        return "none"
    if unit == SECONDS:
        return "-" * (value < 0) + duration(abs(value))
    if unit == SHARE:
        return f"{value:.1%}"
    if unit == BYTES:
        return f"{value / 1e9:,.1f} GB"
    if figure in own and abs(value) < 1:
        return f"{value:.3g}"
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:,.2f}"
