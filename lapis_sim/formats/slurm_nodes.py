"""The nodes of a Slurm configuration that can run jobs, sized as Slurm sizes them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from lapis_sim.formats.host_ranges import natural_order, numbers_in
from lapis_sim.formats.slurm_config import SlurmConfig
from lapis_sim.formats.slurm_gres import Gres, gres_by_node, gres_in, resources_of
from lapis_sim.formats.slurm_values import Fields, Source, count, mebibytes, text_of, words
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.resources import MIB
from lapis_sim.support import bounds
from lapis_sim.support.values import Value

_LAYOUT = ("Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore")
#: What is read of a node
FIELDS = (
    *_LAYOUT,
    *"CPUs Procs CoreSpecCount CpuSpecList RealMemory MemSpecLimit Gres Features Weight".split(),
    "State",
)
_OUT_OF_SERVICE = frozenset("down drain drained draining fail failing".split())
_IN_SERVICE = frozenset("unknown idle cloud up resume alloc allocated mixed".split())


class Node(NamedTuple):
    name: str
    resources: dict[str, float]
    attributes: dict[str, Value]


class Cpus(NamedTuple):
    #: Less those that are kept for the system
    for_jobs: int
    per_core: int
    per_socket: int


def cpus_of(fields: Fields) -> Cpus:
    def stated(*names: str) -> int:
        return next((max(fields[n].read(count), 1) for n in names if text_of(fields, n)), 0)

    boards, cores, threads = (
        stated(n) or 1 for n in ("boards", "corespersocket", "threadspercore")
    )
    cpus, sockets = stated("cpus", "procs"), boards * stated("socketsperboard") or stated("sockets")
    if not sockets:
        sockets = cpus // (cores * threads) if cpus and not cpus % (cores * threads) else boards
    # slurmctld overrules a count that fits no layout. What it shows has been through that.
    source = fields["cpus"].source if "cpus" in fields else Source.CONF
    laid_out = (fields[name.lower()].source for name in _LAYOUT if name.lower() in fields)
    is_final = cpus and source is not Source.CONF and source >= max(laid_out, default=source)
    if not is_final and cpus not in (sockets, sockets * cores):
        cpus = sockets * cores * threads
    if cpus > bounds.CORES:
        raise fields["nodename"].fault(f"has more than {bounds.CORES:,} CPUs")
    per_core = 1 if cpus in (sockets, sockets * cores) or cpus % threads else threads
    if text_of(fields, "cpuspeclist"):
        kept = len({int(cpu) // per_core for cpu in fields["cpuspeclist"].read(numbers_in)})
    else:
        kept = fields["corespeccount"].read(count) if text_of(fields, "corespeccount") else 0
    kept = kept if kept * per_core < cpus else 1
    return Cpus(cpus - kept * per_core, per_core, cpus if cpus % sockets else cpus // sockets)


def nodes_of(config: SlurmConfig, assumptions: Assumptions) -> Iterator[Node]:
    """In Slurm's order."""
    partitions, devices = _partitions_by_node(config), gres_by_node(config.gres)
    returns = text_of(config.parameters, "returntoservice") == "2"
    counts_memory = config.counts_memory
    sized: dict[int, tuple[dict[str, float], Gres, dict[str, Value]]] = {}
    assumptions["nodes_only_in_scontrol_left_out"] += config.nodes_passed_over
    for name in sorted(config.nodes, key=natural_order):
        fields = config.nodes[name]
        if id(fields) not in sized:
            sized[id(fields)] = _size(fields)
        resources, gres, attributes = sized[id(fields)]
        is_out = _is_out_of_service(fields, returns)
        if not resources["cores"] or (is_out and not _is_out_for_now(fields)):
            assumptions["nodes_out_of_service_left_out"] += 1
        elif config.partitions and name not in partitions:
            assumptions["nodes_in_no_partition_left_out"] += 1
        else:
            assumptions["nodes_down_in_scontrol_taken_as_up"] += is_out
            assumptions["nodes_without_real_memory"] += counts_memory and "memory" not in resources
            own = resources | resources_of(gres, devices.get(name) or devices.get("", Counter()))
            if not counts_memory:
                own.pop("memory", None)
            yield Node(name, own, attributes | {"partition": ",".join(partitions.get(name, ()))})


def _size(fields: Fields) -> tuple[dict[str, float], Gres, dict[str, Value]]:
    cpus = cpus_of(fields)
    memory, kept = (
        fields[name].read(mebibytes) if text_of(fields, name) else 0.0
        for name in ("realmemory", "memspeclimit")
    )
    resources: dict[str, float] = {"cores": cpus.for_jobs}
    if memory > MIB:  # Slurm's stand-in for an unknown size
        resources["memory"] = memory - kept if kept < memory else memory
    attributes: dict[str, Value] = {
        "features": ",".join(words(text_of(fields, "features"))),
        "weight": fields["weight"].read(_weight) if text_of(fields, "weight") else 1,
        "cpus_per_core": cpus.per_core,
        "cpus_per_socket": cpus.per_socket,
    }
    return resources, fields["gres"].read(gres_in) if "gres" in fields else Counter(), attributes


def _weight(text: str) -> int:
    return 2**32 - 2 if text.lower() in ("infinite", "unlimited") else count(text)


def _is_out_of_service(fields: Fields, returns: bool) -> bool:
    """:param returns: a node that is down comes back as soon as it registers"""
    if "state" not in fields:
        return False
    state = fields["state"]
    flags = set(re.findall(r"[a-z_]+", state.text.lower()))
    if state.source and not flags <= _IN_SERVICE | _OUT_OF_SERVICE | {"future"}:
        raise state.fault("is none of UNKNOWN, IDLE, CLOUD, DOWN, DRAIN, FAIL and FUTURE")
    if returns and state.source is Source.CONF:
        flags.discard("down")
    return "future" in flags or not flags.isdisjoint(_OUT_OF_SERVICE)


def _is_out_for_now(fields: Fields) -> bool:
    """scontrol shows one moment, which says little about the time of the trace."""
    state = fields["state"]
    return state.source is Source.LISTING and "future" not in state.text.lower()


def _partitions_by_node(config: SlurmConfig) -> dict[str, list[str]]:
    partitions = defaultdict(list)
    lacking = None
    strict = (Source.CONF, Source.SCENARIO) if config.is_whole else (Source.SCENARIO,)
    for partition, fields in config.partitions.items():
        stated = fields.get("nodes")
        for name in dict.fromkeys(config.names_in(stated)) if stated else ():
            partitions[name].append(partition)
            if stated and stated.source in strict and name not in config.nodes:
                lacking = lacking or stated.fault(f"has {name}, which no NodeName line defines")
    if config.missing_includes and (lacking or not config.nodes):
        raise config.lack_of_includes()
    if lacking:
        raise lacking
    return partitions
