"""The summary's figures, as people read them."""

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


def is_duration(figure: str) -> bool:
    return figure.endswith("_time") or figure == "makespan"


def is_share(figure: str) -> bool:
    return figure in _SHARES


def title(figure: str) -> str:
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
