"""The settings of `slurm`, and what they change in a site's files."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import msgspec

from lapis_sim.formats import slurm_nodes
from lapis_sim.formats.slurm_config import NODE_ALIASES, SlurmConfig
from lapis_sim.formats.slurm_values import Fields, Source, Stated
from lapis_sim.scheduling.slurm import parameters
from lapis_sim.scheduling.slurm.unmodelled import WELL_KNOWN
from lapis_sim.settings.typed import Settings, normal_key
from lapis_sim.support.errors import InputError, excerpt, suggest


def _spellings(table: parameters.Table, limits: Mapping[str, tuple[str, Any]]) -> dict[str, str]:
    return {key: each.name for key, each in table.items()} | {k: v[0] for k, v in limits.items()}


_OF_CLUSTER = _spellings(parameters.CLUSTER | parameters.PASSES, {})
_OF_NODES = {name.lower(): name for name in slurm_nodes.FIELDS if name != "Procs"}
_OF_ASSOCIATIONS = _spellings(parameters.ASSOCIATION, parameters.ASSOCIATION_LIMITS)
#: For each table of the scenario, Slurm's name for each lower-case spelling
_TABLES = {
    "partitions": _spellings(parameters.PARTITION, {}),
    "nodes": _OF_NODES | {"procs": "CPUs"} | {k: _OF_NODES[v] for k, v in NODE_ALIASES.items()},
    "accounts": _OF_ASSOCIATIONS,
    "users": _OF_ASSOCIATIONS,
    "qoses": _spellings(parameters.QOS, parameters.QOS_LIMITS),
}
#: None is as the files say. They take any value, since Slurm's NONE is not that.
SlurmSettings: Any = msgspec.defstruct(
    "SlurmSettings",
    [(name, Any, None) for name in (*_OF_CLUSTER, *_TABLES)],
    bases=(Settings,),
    module=__name__,
    frozen=True,
    kw_only=True,
)


def refuse_unmodelled(keys: Collection[str]) -> None:
    for key in sorted(WELL_KNOWN.intersection(keys)):
        raise InputError(f"scheduler.{key} is not modelled, so it cannot be set")


@dataclass
class Changes:
    cluster: Fields = field(default_factory=dict)
    #: By table, and by the name of the partition, range of nodes, account, user or QOS
    tables: dict[str, dict[str, Fields]] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Changes":
        changes = cls()
        for key, value in settings.items():
            if value is not None and key in _TABLES:
                changes.tables[key] = _table(key, value)
            elif value is not None:
                changes.cluster[key] = _stated("scheduler", _OF_CLUSTER[key], value)
        return changes

    def __bool__(self) -> bool:
        return bool(self.cluster or any(self.tables.values()))

    def among(self, table: str, known: Collection[str]) -> dict[str, Fields]:
        """The table's changes, by the site's own names. Letter case counts only if it must."""
        changes: dict[str, Fields] = {}
        stated = self.tables.get(table, {})
        loosely = {normal_key(name): name for name in known} if stated else {}
        for name, fields in stated.items():
            if (own := name if name in known else loosely.get(normal_key(name))) is None:
                hint = suggest(name, sorted(known)[:1000])
                raise InputError(f"scheduler.{table}: the site has no {name!r}; {hint[:300]}")
            changes[own] = changes.get(own, {}) | fields
        return changes

    @property
    def of_machine(self) -> Stated | None:
        """One of those that need a pool of Slurm's own nodes."""
        stated = [each for own in self.tables.get("nodes", {}).values() for each in own.values()]
        stated += [f["nodes"] for f in self.tables.get("partitions", {}).values() if "nodes" in f]
        return next(iter(stated), None)

    def machine(self, config: SlurmConfig) -> SlurmConfig:
        """The configuration, with all changes that bear on its nodes."""
        nodes, partitions = dict(config.nodes), dict(config.partitions)
        for names, fields in self.tables.get("nodes", {}).items():
            listed = Stated("nodes", names, "scheduler", Source.SCENARIO)
            for name in config.names_in(listed):
                if name not in nodes:
                    raise listed.fault(f"has {name}, which is no node of the site")
                nodes[name] = nodes[name] | fields
        if any("nodes" in fields for fields in self.tables.get("partitions", {}).values()):
            for name, fields in self.among("partitions", partitions).items():
                partitions[name] = partitions[name] | fields
        changed = config.parameters | self.cluster
        return replace(config, parameters=changed, nodes=nodes, partitions=partitions)


def _table(table: str, value: Any) -> dict[str, Fields]:
    found: dict[str, Fields] = {}
    names = _TABLES[table]
    for path, item in _leaves(value, ()):
        if len(path) < 2:
            key = ".".join(("scheduler", table, *path))
            raise InputError(f"{key} is a table; set scheduler.{table}.NAME.PARAMETER")
        # A dot in a name has split it like any key.
        owner, spelling = ".".join(path[:-1]), normal_key(path[-1])
        place = f"scheduler.{table}.{owner}"
        if spelling not in names:
            hint = suggest(spelling, names)[:300]
            raise InputError(f"{place}.{path[-1]} is unknown or not modelled; {hint}")
        name = names[spelling]
        found.setdefault(owner, {})[name.lower()] = _stated(place, name, item)
    return found


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*path, str(key)))
    elif value is not None:
        yield path, value


def _stated(place: str, name: str, value: Any) -> Stated:
    if isinstance(value, Mapping):
        raise InputError(f"{place}.{name} takes a value as in slurm.conf, not {excerpt(value)}")
    return Stated(name, _text(value), place, Source.SCENARIO)


def _text(value: Any) -> str:
    """What TOML has made of a value, as it was typed."""
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    if isinstance(value, bool):
        return "YES" if value else "NO"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "INFINITE" if value == inf else str(value).strip()
