"""Durations and sizes as people write and read them."""

import re

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    "ms": 1e-3,
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400.0),
    **dict.fromkeys(("y", "year", "years"), 365 * 86400.0),
}
_BYTES = {
    "b": 1.0,
    **{f"{prefix}b": 1000.0**power for power, prefix in enumerate("kmgtp", 1)},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgtp", 1)},
}
_RATES = {
    **{f"{name}/s": factor for name, factor in _BYTES.items()},
    **{f"{prefix}bit/s": 1000.0**power / 8 for power, prefix in enumerate("kmgt", 1)},
}
_TERM = re.compile(r"\s*(\d+(?:\.\d*)?(?:e[+-]?\d+)?|\.\d+)\s*([a-z/]+)\s*")


def to_unit(text: str, unit: str) -> float:
    """Convert "90 min", "1 h 30 min", "2 GiB" or "10 Gbit/s" to a number of `unit`."""
    factors = next(table for table in (_SECONDS, _BYTES, _RATES) if unit.lower() in table)
    terms = _TERM.findall(text.lower())
    if not terms or _TERM.sub("", text.lower()) or any(name not in factors for _, name in terms):
        example = "90 min" if factors is _SECONDS else "2 GiB" if factors is _BYTES else "5 GB/s"
        raise ValueError(
            f"expected a number of {unit}, or an amount with a unit such as {example!r}"
        )
    return sum(float(number) * factors[name] for number, name in terms) / factors[unit.lower()]


def duration(seconds: float) -> str:
    """A time in the unit that reads best."""
    for unit, least in (("d", 2), ("h", 2), ("min", 2)):
        if seconds >= least * _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:,.1f} {unit}"
    return f"{seconds:.3g} s"


def moment(seconds: float) -> str:
    """A time on the clock, to the second."""
    days, rest = divmod(round(seconds), 86400)
    return f"day {days:,}, {rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
