"""The unit and the digits of a column."""

from collections.abc import Sequence
from math import floor, log10
from statistics import median
from typing import NamedTuple

from lapis_sim.results.figures import BYTES, SECONDS, SHARE

#: Each unit's size, and from how much on it is taken
_LADDERS = {
    SECONDS: [("d", 86400.0, 2), ("h", 3600.0, 2), ("min", 60.0, 2), ("s", 1.0, 0)],
    BYTES: [
        *((f"{prefix}B", 1000.0 ** (5 - n), 1) for n, prefix in enumerate("PTGMk")),
        ("B", 1.0, 0),
    ],
}
#: A column has at most so many more digits than are asked for, however small some of its cells are
_SPAN = 3


class Scale(NamedTuple):
    unit: str
    size: float
    decimals: int
    #: The unit is multiplied by ten to this power
    power: int = 0

    def text(self, value: float | None) -> str:
        """What is not zero never reads as zero."""
        if value is None:
            return ""
        text = f"{abs(value) / self.size:,.{self.decimals}f}"
        if value and not text.strip("0."):
            return ("<" if value > 0 else ">-") + f"{10.0**-self.decimals:.{self.decimals}f}"
        return "-" * (value < 0) + text


def scale_for(unit: str, means: Sequence[float], halves: Sequence[float], digits: int) -> Scale:
    """The least mean gets its `digits`, but none past the second of the narrowest interval."""
    sizes = [abs(mean) for mean in means if mean]
    usual, size, power = median(sizes or [0]), 1.0, 0
    if unit in _LADDERS:
        unit, size = next((u, n) for u, n, least in _LADDERS[unit] if usual >= least * n)
    elif unit == SHARE:
        unit, size = "%", 0.01
    if usual and not 1e-3 <= usual / size < 1e7:
        power = 3 * floor(log10(usual / size) / 3)
        size *= 10.0**power
    if not sizes or (size == 1 and all(value == int(value) for value in (*means, *halves))):
        return Scale(unit, size, 0, power)

    def decimals_for(value: float, significant: int) -> int:
        return significant - 1 - floor(log10(value / size) + 1e-9)

    decimals = min(decimals_for(min(sizes), digits), decimals_for(max(sizes), digits + _SPAN))
    if widths := [half for half in halves if half]:
        useful = max(decimals_for(min(widths), digits - 1), decimals_for(min(sizes), 1))
        decimals = min(decimals, useful)
    return Scale(unit, size, max(decimals, 0), power)
