"""A Slurm site's configuration as text, gathered from slurm.conf, gres.conf and scontrol."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from lapis_sim.formats.detect import start_of
from lapis_sim.formats.host_ranges import expand
from lapis_sim.formats.lookalikes import refuse_lookalike
from lapis_sim.formats.scontrol import read_scontrol
from lapis_sim.formats.slurm_conf import ConfFile
from lapis_sim.formats.slurm_kinds import Kind, kind_of
from lapis_sim.formats.slurm_values import Fields, Source, Stated, text_of, words
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

#: The release that made cons_tres and multifactor the defaults
NEW_DEFAULTS = (23, 11)
#: Releases with those defaults refuse these.
_OLD_NAMES = (
    "fastschedule cachegroups checkpointtype schedulerport accountingstorejobcomment "
    "accountingstorageloc sallocdefaultcommand memlimitenforce"
).split()
#: Other spellings of a node's fields, scontrol's among them
NODE_ALIASES = {"feature": "features", "availablefeatures": "features", "cputot": "cpus"}


@dataclass
class SlurmConfig:
    files: tuple[Path, ...] = ()
    parameters: Fields = field(default_factory=dict)
    #: The nodes of one line share their fields.
    nodes: dict[str, Fields] = field(default_factory=dict)
    node_sets: dict[str, Fields] = field(default_factory=dict)
    #: By lower-case name
    partitions: dict[str, Fields] = field(default_factory=dict)
    #: The lines of gres.conf
    gres: list[Fields] = field(default_factory=list)
    reservations: list[Fields] = field(default_factory=list)
    missing_includes: list[Stated] = field(default_factory=list)
    #: The first file that has the nodes
    node_file: Path | None = None
    #: What scontrol shows of the parameters that slurm.conf states too
    overridden: Fields = field(default_factory=dict)
    #: The nodes that scontrol shows and slurm.conf lacks
    nodes_passed_over: int = 0
    #: Whether the partitions were written for these nodes, so that they name no others
    is_whole: bool = True

    @property
    def version(self) -> tuple[int, ...] | None:
        found = re.match(r"\d{1,4}(\.\d{1,4}){1,2}", text_of(self.parameters, "slurm_version"))
        return tuple(map(int, found[0].split("."))) if found else None

    @property
    def has_old_defaults(self) -> bool:
        if self.version:
            return self.version < NEW_DEFAULTS
        select = self.parameters.get("selecttype")
        is_old = select and select.source != Source.SCENARIO and "cons_res" in select.text.lower()
        return bool(is_old) or any(name in self.parameters for name in _OLD_NAMES)

    @property
    def selects_whole_nodes(self) -> bool:
        select = text_of(self.parameters, "selecttype").lower()
        if select or "_core" in (unit := self._select_parameters) or "_cpu" in unit:
            return select.endswith("linear")
        return self.has_old_defaults

    @property
    def counts_memory(self) -> bool:
        stated = self._select_parameters
        has_unit = {"cr_cpu", "cr_core", "cr_socket"}.intersection(words(stated))
        return "memory" in stated or not (has_unit or self.selects_whole_nodes)

    @property
    def _select_parameters(self) -> str:
        return text_of(self.parameters, "selecttypeparameters").lower()

    def names_in(self, stated: Stated) -> list[str]:
        """The nodes of a list that may have ranges, node sets and ALL."""
        names: list[str] = []
        for name in [] if stated.is_empty else stated.read(expand):
            if name in self.node_sets and name not in self.nodes:
                names += self._of_set(self.node_sets[name])
            else:
                names += self.nodes if name.upper() == "ALL" else [name]
            if len(names) > bounds.DRONES:
                raise stated.fault(f"has more than {bounds.DRONES:,} names")
        return names

    def _of_set(self, node_set: Fields) -> list[str]:
        listed = node_set["nodes"].read(expand) if "nodes" in node_set else []
        if text_of(node_set, "nodes").upper() == "ALL":
            return list(self.nodes)
        if wanted := set(words(text_of(node_set, "feature", "features"))):
            nodes = self.nodes.items()
            listed += [
                n for n, own in nodes if wanted.intersection(words(text_of(own, "features")))
            ]
        return listed

    def lack_of_includes(self) -> InputError:
        first, *others = self.missing_includes
        more = f" (nor are {', '.join(each.text for each in others[:5])})" if others else ""
        return first.fault(f"is not there{more}, and nodes are lacking; put a copy beside the file")

    def with_nodes_of(self, path: Path) -> "SlurmConfig":
        """For a pool file, which may be another than the configuration's own."""
        if path in self.files:
            return self
        pool = read_config([path])
        return replace(
            pool,
            parameters=pool.parameters | self.parameters,
            node_sets=self.node_sets | pool.node_sets,
            partitions=self.partitions | pool.partitions,
            gres=self.gres,
            is_whole=pool.is_whole and not self.partitions,
        )


def read_config(paths: Iterable[Path]) -> SlurmConfig:
    """slurm.conf goes first, since that is what people edit. scontrol adds what it lacks."""
    files = tuple(dict.fromkeys(paths))
    kinds = {path: _kind(path) for path in files}
    confs = [ConfFile(path) for path in files if kinds[path] is not Kind.SCONTROL]
    included = {path for conf in confs for path in conf.included}
    written, shown = SlurmConfig(files), SlurmConfig()
    for conf in confs:
        if conf.path.resolve() not in included:
            written.missing_includes += conf.missing
            if kinds[conf.path] is Kind.GRES:
                written.gres += [line for line in conf.lines if "name" in line]
            else:
                _take(written, conf.path, conf.lines)
    for path in files:
        if kinds[path] is Kind.SCONTROL:
            _take(shown, path, read_scontrol(path))
    _add_partitions_of_nodes(shown)
    return _joined(written, shown)


def _kind(path: Path) -> Kind:
    if kind := kind_of(start := start_of(path)):
        return kind
    if path.name.startswith("gres"):  # many have nothing but comments
        return Kind.GRES
    refuse_lookalike(path, start)
    expected = "slurm.conf, gres.conf, or the output of `scontrol show`"
    raise InputError.at(path, None, f"not a Slurm configuration: expected {expected}")


def _take(config: SlurmConfig, path: Path, records: Iterable[Fields]) -> None:
    defaults: defaultdict[str, Fields] = defaultdict(dict)
    down = []
    for fields in records:
        kind, head = next(iter(fields.items()))
        if kind == "nodename":
            fields = {NODE_ALIASES.get(name, name): each for name, each in fields.items()}
        if kind in ("nodename", "partitionname") and head.text.upper() == "DEFAULT" and head.source:
            defaults[kind] |= fields
        elif kind == "nodename":
            _add_nodes(config, head, defaults[kind] | fields)
            config.node_file = config.node_file or path
        elif kind == "partitionname":
            config.partitions[head.text.lower()] = defaults[kind] | fields
        elif kind == "nodeset":
            config.node_sets[head.text] = fields
        elif kind == "downnodes":
            down.append(fields)
        elif kind == "reservationname":
            config.reservations.append(fields)
        elif kind != "frontendname":
            config.parameters |= fields
    for fields in down:
        state = fields.get("state") or fields["downnodes"]._replace(name="State", text="DOWN")
        for name in config.nodes.keys() & config.names_in(fields["downnodes"]):
            config.nodes[name] = config.nodes[name] | {"state": state}


def _add_nodes(config: SlurmConfig, head: Stated, fields: Fields) -> None:
    for name in head.read(expand):
        # Listings that were joined may show a node again.
        if name in config.nodes and head.source is Source.CONF:
            raise head.fault(f"has {name} again, after {config.nodes[name]['nodename'].place}")
        config.nodes[name] = fields
    if len(config.nodes) > bounds.DRONES:
        raise head.fault(f"makes more than {bounds.DRONES:,} nodes")


def _add_partitions_of_nodes(shown: SlurmConfig) -> None:
    members = defaultdict(list)
    for name, fields in shown.nodes.items():
        for partition in words(text_of(fields, "partitions")):
            members[partition].append(name)
    for partition, names in members.items():
        nodes = Stated("Nodes", ",".join(names), shown.nodes[names[0]]["partitions"].place)
        shown.partitions.setdefault(partition, {"nodes": nodes})


def _joined(written: SlurmConfig, shown: SlurmConfig) -> SlurmConfig:
    lacking = {name: own for name, own in shown.nodes.items() if name not in written.nodes}
    if written.nodes and not written.missing_includes:
        added = {n: own for n, own in lacking.items() if "DYNAMIC" in text_of(own, "state").upper()}
    else:
        added = lacking
    if text_of(written.parameters, "fastschedule") == "0":  # nodes then have what they report
        added |= {name: own for name, own in shown.nodes.items() if name in written.nodes}
    return replace(
        written,
        parameters=shown.parameters | written.parameters,
        overridden={n: each for n, each in shown.parameters.items() if n in written.parameters},
        nodes=written.nodes | added,
        nodes_passed_over=len(lacking.keys() - added.keys()),
        partitions=written.partitions
        | {name: own for name, own in shown.partitions.items() if name not in written.partitions},
        reservations=shown.reservations,
        node_file=written.node_file or shown.node_file,
        is_whole=not shown.nodes,
    )
