"""The parameters of a backfill policy that may change during a run."""

from collections.abc import Iterable
from math import inf

from lapis_sim.scheduling.backfill.adaptation import Rule
from lapis_sim.scheduling.backfill.window import MOST_JOBS, MOST_PERMUTED
from lapis_sim.support.errors import InputError, suggest

#: The least value of each; they are whole numbers, and infinite where there is no limit
COUNTS = {"depth": 0, "window": 1, "window_permuted": 1, "window_started": 1}


def check_window(
    values: dict[str, float], rules: Iterable[Rule] = (), is_searched: bool = True
) -> None:
    """Refuse a window that could not finish, also one to which the rules could lead."""
    most = dict(values)
    for rule in rules:
        if rule.parameter not in values:
            hint = suggest(rule.parameter, values)
            raise InputError(f"scheduler.adapt: there is no parameter {rule.parameter!r}; {hint}")
        reach = rule.applied_to(inf if (rule.add or 0) > 0 else values[rule.parameter])
        most[rule.parameter] = max(most[rule.parameter], reach)
    permuted = min(most["window"], most["window_permuted"]) if is_searched else 0
    if most["window"] > MOST_JOBS or permuted > MOST_PERMUTED:
        raise InputError(
            f"a window of {most['window']:g} jobs has too many orders to try. It holds at most "
            f"{MOST_JOBS}, of which scheduler.window_permuted at most {MOST_PERMUTED}; "
            "a rule that raises it needs a `max`"
        )


def settled(name: str, value: float) -> float:
    """The nearest value that the parameter can have."""
    return value if name not in COUNTS or value == inf else max(round(value), COUNTS[name])
