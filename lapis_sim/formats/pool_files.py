"""Pools: LAPIS's pool and machines tables, `condor_status` output, and Slurm's nodes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf, isnan
from pathlib import Path
from typing import TYPE_CHECKING

from lapis_sim.formats import slot_sizes, slots
from lapis_sim.formats.detect import find_reader, start_of
from lapis_sim.formats.lookalikes import refuse_lookalike
from lapis_sim.formats.records import Batch
from lapis_sim.formats.slurm_kinds import kind_of
from lapis_sim.formats.swf import find_swf
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.support.values import Value

if TYPE_CHECKING:
    from lapis_sim.formats.slurm_config import SlurmConfig

#: For a file of Slurm's nodes, the whole configuration that they are part of
Configure = Callable[[Path], "SlurmConfig"]

_COLUMNS = frozenset(
    "count totalslotcpus totalslotmemory totalslotdisk sitename name cpus memory disk "
    "cluster_name number_of_nodes cpus_per_node ram_per_node_in_kb "
    "totalslotgpus gpus_per_node totalcpus totalmemory".split()
)
_NOT_A_TIME = re.compile(r"disk|memory|bytes|kb|size|swap|flops|space|id$")
_YEAR = 365 * 86400


@dataclass
class Machines:
    """One record of a pool file: `count` drones that are alike."""

    count: float
    #: Cores, bytes of memory and disk, and named resources
    resources: dict[str, float]
    name: str = ""
    site: str = ""
    attributes: dict[str, Value] = field(default_factory=dict)
    partitionable: bool = True
    real_ad: bool = False
    #: The Unix time at which the ad was written
    snapshot: int | None = None
    line: int = 0

    @property
    def slot_name(self) -> str:
        """In lower case, if the record is one slot, which a joined snapshot may list again."""
        is_slot = self.count == 1 and (self.real_ad or "@" in self.name)
        return self.name.lower() if is_slot else ""

    def attributes_at(self, epoch: float) -> dict[str, Value]:
        """The attributes, with the snapshot's timestamps moved to the start of the run."""
        if self.snapshot is None:
            return self.attributes
        earliest, latest = self.snapshot - 10 * _YEAR, self.snapshot + 2 * _YEAR
        return self.attributes | {
            name: value + int(epoch) - self.snapshot
            for name, value in self.attributes.items()
            if type(value) is int and earliest < value < latest and not _NOT_A_TIME.search(name)
        }


def read_pool(
    path: Path, assumptions: Assumptions, configure: Configure | None = None
) -> list[Machines]:
    start = start_of(path)
    if kind_of(start):
        return _read_nodes(path, assumptions, configure)
    if (log := find_swf(path, start)) and log.procs:
        return [Machines(1, {"cores": log.procs}, "machine")]
    refuse_lookalike(path, start)
    found = _read_machines(path, start, assumptions)
    slots.reopen([(each.attributes, each.resources) for each in found if each.real_ad], assumptions)
    for each in found:
        if each.real_ad:
            each.snapshot = slots.snapshot_time(each.attributes)
            each.attributes = slots.as_idle(each.attributes, each.resources)
    return found


def _read_nodes(
    path: Path, assumptions: Assumptions, configure: Configure | None
) -> list[Machines]:
    from lapis_sim.formats.slurm_config import read_config
    from lapis_sim.formats.slurm_nodes import nodes_of

    config = configure(path) if configure else read_config([path])
    if not config.nodes and not config.missing_includes:
        cause = "has no NodeName line; give a whole slurm.conf, or `scontrol show nodes`"
        raise InputError.at(path, None, cause)
    nodes = list(nodes_of(config, assumptions))
    if not nodes:
        raise InputError.at(path, None, "none of its nodes is in service and in a partition")
    return [Machines(1, node.resources, node.name, "", node.attributes) for node in nodes]


def _read_machines(path: Path, start: str, assumptions: Assumptions) -> list[Machines]:
    reader = find_reader(path, start, _COLUMNS)
    if reader is None:
        refuse_lookalike(path, start, headless=True)
        raise InputError.at(
            path,
            1,
            "not a pool: expected condor_status output, slurm.conf, or a table with TotalSlotCPUs",
        )
    found: list[Machines] = []
    whole: list[slot_sizes.Slot] = []
    carved: list[slot_sizes.Slot] = []
    for batch in reader():
        is_slot = "TotalSlotCpus" in batch or "SlotType" in batch or batch.real_ads
        if ("JobID" in batch and not is_slot) or "RequestCpus" in batch:
            raise InputError.at(path, None, "this looks like a job trace; give it with --jobs")
        for machines in _read(batch):
            ad = machines.attributes
            number = len(whole) + len(carved)
            slot = slot_sizes.Slot(
                number, machines.line, machines.slot_name, ad, machines.resources
            )
            if reason := slots.why_no_machine(ad):
                assumptions[reason] += 1
                if slots.is_dynamic(ad):
                    carved.append(slot)
            else:
                found.append(machines)
                whole.append(slot)
    if not found:
        raise InputError.at(path, None, "the file describes no machine")
    assumptions["partitionable_slots_missing"] += slot_sizes.restore(path, whole, carved)
    found = without_repeats(found, {}, assumptions)
    for machines in found:
        if machines.resources.get("cores", 0) < 1:
            raise InputError.at(path, machines.line, "a machine needs TotalSlotCpus of at least 1")
    return found


def without_repeats(
    rows: list[Machines], seen: dict[str, Machines], assumptions: Assumptions
) -> list[Machines]:
    """Snapshots that were joined list a slot again. `seen` has the slots so far, by name."""
    kept = []
    for row in rows:
        if row.slot_name and seen.setdefault(row.slot_name, row) is not row:
            assumptions["repeated_slots_passed_over"] += 1
        else:
            kept.append(row)
    return kept


def _resource_columns(batch: Batch) -> dict[str, list[tuple[str, float]]]:
    """For each resource, the columns that may state it and their units, best first."""
    disk_unit = MIB if "Count" in batch else KIB
    columns = {
        "cores": [("TotalSlotCpus", 1.0), ("CPUs_per_node", 1.0), ("Cpus", 1.0)],
        "memory": [("TotalSlotMemory", MIB), ("RAM_per_node_in_KB", KIB), ("Memory", MIB)],
        "disk": [("TotalSlotDisk", disk_unit), ("Disk", disk_unit)],
        "gpus": [("TotalSlotGPUs", 1.0), ("GPUs_per_node", 1.0), ("GPUs", 1.0)],
    }
    for name in batch.names:
        resource = name.removeprefix("totalslot")
        if resource not in (name, "s", "cpus", "swap", ""):
            columns.setdefault(resource, [(name, 1.0)])
    return {
        resource: present
        for resource, choices in columns.items()
        if (present := [choice for choice in choices if choice[0] in batch])
    }


def _read(batch: Batch) -> Iterator[Machines]:
    amounts = {
        resource: [(name, unit, batch.numbers(name)) for name, unit in choices]
        for resource, choices in _resource_columns(batch).items()
    }
    count_name = "number_of_nodes" if "number_of_nodes" in batch else "Count"
    counts = batch.numbers(count_name) if count_name in batch else [1.0] * len(batch)
    names = batch.texts("cluster_name" if "cluster_name" in batch else "Name")
    sites = batch.texts("sitename")
    columns = {name: batch.values(name) for name in batch.names}
    batch.refuse_faults()
    for index, line in enumerate(batch.lines):
        ad = {name: column[index] for name, column in columns.items() if column[index] is not None}
        resources = {}
        for resource, choices in amounts.items():
            stated = [(n, unit, values[index]) for n, unit, values in choices]
            for name, unit, amount in [each for each in stated if not isnan(each[2])][:1]:
                if not 0 <= amount <= (bounds.CORES if resource == "cores" else bounds.AMOUNT):
                    raise InputError.at(batch.path, line, f"{name} cannot be {amount:g}")
                resources[resource] = amount * unit
        count = inf if isnan(counts[index]) else counts[index]
        if count < 0 or not (count == inf or count.is_integer()):
            raise InputError.at(batch.path, line, f"{count_name} cannot be {count:g}")
        machines = Machines(count, resources, names[index], sites[index], ad, line=line)
        machines.partitionable = slots.is_partitionable(ad)
        machines.real_ad = batch.real_ads
        yield machines
