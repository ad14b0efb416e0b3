"""The summary's figures, as people read them."""

from collections.abc import Mapping
from typing import Any

from lapis_sim.support.units import duration

_SHARES = ("utilisation", "hit_ratio", "byte_hit_ratio", "satisfiability")
_TITLES = {
    "p95_waiting_time": "95th percentile of the wait",
    "energy_kwh": "Energy (kWh)",
    "hit_ratio": "Hit ratio by reads",
    "byte_hit_ratio": "Hit ratio by bytes",
    "satisfiability": "Deadlines met",
    "drone_hours": "Drone-hours",
    "wasted_core_hours": "Wasted core-hours",
}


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


def is_duration(figure: str) -> bool:
    return split(figure)[0].endswith("_time") or figure == "makespan"


def is_share(figure: str) -> bool:
    return figure in _SHARES


def title(figure: str) -> str:
    figure, job_class = split(figure)
    if job_class:
        return f"{title(figure)}, {job_class}"
    plain = figure.replace("waiting_time", "wait").replace("bytes_", "data_").replace("_", " ")
    return _TITLES.get(figure, plain.capitalize())


def shown(figure: str, value: float | None) -> str:
    if value is None:
        return "none"
    if is_duration(figure):
        return "-" * (value < 0) + duration(abs(value))
    if is_share(figure):
        return f"{value:.1%}"
    if figure.startswith("bytes_"):
        return f"{value / 1e9:,.1f} GB"
    return f"{value:,.0f}" if value == int(value) or abs(value) >= 1000 else f"{value:,.2f}"
