"""The values of one key, as the points of a plan."""

from decimal import Decimal
from math import ceil
from typing import Any

from lapis_sim.scenario import Scenario
from lapis_sim.settings.typed import Quantity, Seconds, convert
from lapis_sim.studies.planning.search import Axis, Point, Search
from lapis_sim.support.errors import InputError

#: Without an upper end, the search stops after this many doublings
_DOUBLINGS = 16
Amount = float | str


class OneKey:
    """`low`, `low + step` and so on. Without `high`, the value doubles until it suffices."""

    has_running_cost = False

    def __init__(
        self, base: Scenario, key: str, low: Amount, high: Amount | None, step: Amount
    ) -> None:
        self._base, self._key = base, key
        first, stride = self._first, self._stride = self._amount(low), self._amount(step)
        last = self._last = None if high is None else self._amount(high)
        if stride <= 0 or (last is not None and last < first):
            raise InputError("a plan needs a positive step, and an end above its start")
        if last is None:
            size = max(first / stride, Decimal(1))
            self._ends = [ceil(size * (2**doublings - 1)) for doublings in range(_DOUBLINGS + 1)]
        else:
            self._ends = [ceil((last - first) / stride)]
        self.axes = [Axis(self._ends[-1], 1.0)]

    def _amount(self, given: Amount) -> Decimal:
        """A number in the key's own unit."""
        try:
            return Decimal(str(convert(given, Quantity, self._key)))
        except InputError:
            value: Any = self._base.replace({self._key: given}).to_dict()
            for part in self._key.split("."):
                value = value.get(part, value.get(part.lower(), {}))
            return Decimal(str(convert(value, Seconds, self._key)))

    def value(self, point: Point) -> float:
        exact = self._first + point[0] * self._stride
        exact = exact if self._last is None else min(exact, self._last)
        return int(exact) if exact == int(exact) else float(exact)

    def scenario(self, point: Point) -> Scenario:
        return self._base.replace({self._key: self.value(point)})

    def explore(self, search: Search) -> None:
        search.least(lambda place: (place,), self._ends)
