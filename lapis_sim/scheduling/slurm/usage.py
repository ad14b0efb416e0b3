"""Putting stated values into a site, and keeping account of what is used and what is not."""

import re
from collections import defaultdict
from collections.abc import Collection, Container
from functools import reduce
from typing import Any

from lapis_sim.formats.slurm_values import Fields, Source, Stated, words
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.scheduling.slurm.parameters import Parameter, Table
from lapis_sim.scheduling.slurm.unmodelled import bears

_MOST_SHOWN = 10


class Usage:
    """:param excused: what the files leave unused too, so that a scenario may repeat it"""

    def __init__(self, excused: Collection[str] = ()) -> None:
        self._excused = excused
        #: By name, the value for each partition, account or QOS that states one
        self._used: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.not_used: dict[str, None] = {}
        self.assumptions = Assumptions()
        self.warnings: list[str] = []

    def use(self, name: str, text: str, table: str = "", owner: str = "") -> None:
        self._used[f"{table}.{name}".lstrip(".")][owner] = text

    def leave(self, label: str, stated: Stated, cause: str = "is not modelled") -> None:
        """The files may state what has no effect here, and the scenario may not."""
        if stated.source is Source.SCENARIO and label not in self._excused:
            raise stated.fault(cause)
        self.not_used[label] = None

    def apply(
        self,
        target: object,
        fields: Fields,
        parameters: Table,
        table: str = "",
        owner: str = "",
        others: Container[str] = (),
    ) -> None:
        """:param others: the names that the caller reads itself"""
        prefix = f"{table}." * bool(table)
        for name, stated in fields.items():
            if name not in parameters and name not in others and bears(table, name, stated):
                self.leave(prefix + stated.name, stated)
        modelled = [(fields[name], each) for name, each in parameters.items() if name in fields]
        for stated, parameter in sorted(modelled, key=lambda pair: pair[0].source):
            if stated.is_empty and stated.source is not Source.SCENARIO:
                continue
            assign(target, parameter, stated)
            listed = words(stated.text) if parameter.known else []
            unknown = [word for word in listed if not re.fullmatch(parameter.known or "", word)]
            for word in unknown:
                # Slurm suspends only with GANG, so that may be written although nothing is sliced.
                is_needed = word == "gang" and "suspend" in listed
                own = stated._replace(source=Source.CONF) if is_needed else stated
                cause = f"has {word}, which is unknown or not modelled"
                self.leave(f"{prefix}{parameter.name}={word.upper()}", own, cause)
            if not unknown or unknown != listed:
                self.use(parameter.name, stated.text, table, owner)

    @property
    def figures(self) -> dict[str, Any]:
        used = {name: _shown(values) for name, values in self._used.items()}
        return {"config_used": used, "config_not_used": list(self.not_used)}


def assign(target: object, parameter: Parameter, stated: Stated) -> None:
    value = stated.read(parameter.parse)
    values = dict.fromkeys(parameter.fields.split(), value)
    if value and parameter.excludes:
        values[parameter.excludes] = 0.0
    for path, each in values.items():
        *within, name = path.split(".")
        setattr(reduce(getattr, within, target), name, each)


def _shown(values: dict[str, str]) -> str | int:
    if "" in values:
        return int(values[""]) if re.fullmatch(r"\d{1,15}", values[""]) else values[""]
    shown = [f"{owner}: {text[:200]}" for owner, text in list(values.items())[:_MOST_SHOWN]]
    more = len(values) - len(shown)
    return "; ".join(shown + [f"and {more:,} more"] * bool(more))
