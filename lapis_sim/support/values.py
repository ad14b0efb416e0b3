"""The values that attributes of jobs and drones can have."""

from typing import Any


class Expression(str):
    """ClassAd source text, as opposed to a string."""

    __slots__ = ()


#: None stands for ClassAd's `undefined`. JSON files can also hold lists and records.
Value = int | float | str | bool | list[Any] | dict[str, Any] | None

#: The attributes of real ads that state a site's policy
POLICY_ATTRIBUTES = frozenset({"requirements", "rank", "start"})
