"""The sizes of partitionable slots, in a snapshot that shows only what they have left."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from lapis_sim.formats import slots
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.support.errors import InputError

#: Our name for a resource, HTCondor's, and its unit there
_RESOURCES = {
    "cores": ("cpus", 1.0),
    "memory": ("memory", MIB),
    "disk": ("disk", KIB),
    "gpus": ("gpus", 1.0),
}
_ADVICE = "export TotalSlotCpus, TotalSlotMemory and TotalSlotDisk too"


class Slot(NamedTuple):
    #: Its place among the file's records; in JSON, several may share a line
    number: int
    line: int
    #: In lower case, if a second record with this name would be the same slot again
    name: str
    ad: slots.Ad
    resources: dict[str, float]

    @property
    def cores(self) -> float:
        return self.resources.get("cores", 0)

    @property
    def remainders(self) -> list[str]:
        """The resources of which the ad may give only what is free."""
        if "count" in self.ad or "cpus_per_node" in self.ad or not slots.is_partitionable(self.ad):
            return []
        return [ours for ours, (name, _) in _RESOURCES.items() if f"totalslot{name}" not in self.ad]

    @property
    def is_partial(self) -> bool:
        return not self.resources.keys().isdisjoint(self.remainders)

    def add(self, amounts: Mapping[str, float]) -> None:
        for name in amounts.keys() & self.remainders:
            self.resources[name] = self.resources.get(name, 0) + amounts[name]


def restore(path: Path, machines: Sequence[Slot], dynamic: Sequence[Slot]) -> int:
    """Give each slot back what it had handed out. Returns how many have only dynamic slots."""
    copies: defaultdict[str | int, list[Slot]] = defaultdict(list)
    for slot in machines:
        copies[slot.name or slot.number].append(slot)
    hosts: defaultdict[str | int, list[Slot]] = defaultdict(list)
    for key, (first, *_) in copies.items():
        hosts[slots.startd_of(first.ad) or key].append(first)
    children, orphans = _by_parent(path, dynamic, copies, hosts)
    in_doubt = set()
    for listed in copies.values():
        if not _add_children(path, listed, children.get(listed[0].number, [])):
            in_doubt.add(listed[0].number)
    for company in hosts.values():
        _fill_machine(path, company, [slot for slot in company if slot.number in in_doubt])
    return len(orphans)


def _by_parent(
    path: Path,
    dynamic: Sequence[Slot],
    copies: Mapping[str | int, list[Slot]],
    hosts: Mapping[str | int, list[Slot]],
) -> tuple[dict[int, list[Slot]], set[str]]:
    """Dynamic slots by the number of their parent, and the parents that are not listed."""
    children: defaultdict[int, list[Slot]] = defaultdict(list)
    orphans, everywhere = set(), [listed[0] for listed in copies.values()]
    if not any(slot.is_partial for slot in everywhere):
        everywhere = []  # no size is in doubt, so the search is spared
    for child in dynamic:
        name, host = slots.parent_of(child.ad), slots.startd_of(child.ad)
        if name and child.name:
            candidates = copies.get(name.lower(), [])[:1]
        else:
            near = hosts.get(host, []) if host else everywhere
            candidates = [slot for slot in near if _may_hold(slot.ad, child.ad)]
        if not candidates:
            orphans.add(name or host)
        elif len(candidates) == 1:
            children[candidates[0].number].append(child)
        elif any(slot.is_partial for slot in candidates):
            cause = "without Name, it is not known which slot this dynamic slot is a part of"
            raise InputError.at(path, child.line, f"{cause}; export Name, or {_ADVICE}")
    return children, orphans - {""}


def _may_hold(parent: slots.Ad, child: slots.Ad) -> bool:
    return slots.is_partitionable(parent) and parent.get("slotid") == child.get("slotid")


def _add_children(path: Path, copies: list[Slot], children: list[Slot]) -> bool:
    """To the first copy of a slot. Returns whether they are known to be all its children."""
    slot = copies[0]
    summed = {
        ours: unit * sum(map(float, re.findall(r"\d[\d.]*(?:[eE]\+?\d+)?", str(amounts))))
        for ours, (name, unit) in _RESOURCES.items()
        if ours in slot.resources and (amounts := slot.ad.get(f"child{name}")) is not None
    }
    slot.add(summed)
    if not (unknown := [name for name in slot.remainders if name not in summed]):
        return True
    shown = [name for name in unknown if name in slot.resources]
    if shown and len(copies) > 1:
        children = _of_first_snapshot(path, copies, children, shown[0])
    children = list({child.name or child.number: child for child in children}.values())
    for child in children:
        slot.add({name: amount for name, amount in child.resources.items() if name in unknown})
    if "cores" in summed:
        return True
    if "cores" not in unknown and isinstance(free := slot.ad.get("cpus"), int):
        return free + sum(child.cores for child in children) >= slot.cores
    return slot.ad.get("numdynamicslots") == len(children)


def _listed_with_first(copies: list[Slot], children: list[Slot]) -> list[Slot]:
    """The children up to where the slot, or one of them, is listed again."""
    seen: set[str] = set()

    def is_new(child: Slot) -> bool:
        known = child.name in seen
        seen.add(child.name)
        return child.number < copies[1].number and not known

    return list(takewhile(is_new, children))


def _of_first_snapshot(
    path: Path, copies: list[Slot], children: list[Slot], resource: str
) -> list[Slot]:
    """The collector lists ads in any order, but each snapshot adds up to the same size."""
    size = sum(slot.resources.get(resource, 0) for slot in copies + children) / len(copies)
    most = _listed_with_first(copies, children)
    least = sum(child.number < copies[0].number for child in most)
    for count in range(least, len(most) + 1):
        if sum(slot.resources.get(resource, 0) for slot in [copies[0], *most[:count]]) == size:
            return most[:count]
    # The size changed. Only a file that has each slot before its children shows where they belong.
    if least in (0, len(most)):
        return most
    cause = f"{copies[0].name} is listed again, and it is not known which dynamic slots go with it"
    raise InputError.at(path, copies[1].line, f"{cause}; give one snapshot, or {_ADVICE}")


def _fill_machine(path: Path, company: list[Slot], in_doubt: list[Slot]) -> None:
    """What a machine has and no listed slot shows is held by dynamic slots that were left out."""
    if not in_doubt:
        return
    slot = in_doubt[0]
    missing = dict(_missing(slot, company))
    if "cores" in slot.remainders and "totalcpus" in slot.ad and "cores" not in missing:
        # All cores are accounted for, so the slots were given no more than they show.
        missing = {name: amount for name, amount in missing.items() if name not in slot.resources}
    # A record that names neither itself nor its kind may be one of a machine's many static slots.
    is_anonymous = slot.ad.keys().isdisjoint(("name", "machine", "slottype", "partitionableslot"))
    if len(in_doubt) == 1 and not is_anonymous:
        slot.add(missing)
    elif "cores" in missing:
        cause = "this machine's slots have fewer Cpus than its TotalCpus"
        raise InputError.at(
            path, slot.line, f"{cause}, and none shows that it has the rest; {_ADVICE}"
        )
    for slot in in_doubt:
        handed_out = slot.ad.get("numdynamicslots") and "cores" in slot.remainders
        if handed_out and "totalcpus" not in slot.ad and slot.cores == slot.ad.get("cpus"):
            cause = "Cpus is only what this slot has left, and its dynamic slots are not listed"
            raise InputError.at(path, slot.line, f"{cause}; {_ADVICE}")


def _missing(slot: Slot, company: list[Slot]) -> Iterator[tuple[str, float]]:
    # A slot that is only a part of its machine may have none of a resource, such as the GPUs.
    is_whole = len(company) == 1 and "cores" in slot.remainders
    for ours in (
        name for name in slot.remainders if is_whole or name in ("cores", *slot.resources)
    ):
        name, unit = _RESOURCES[ours]
        if isinstance(total := slot.ad.get(f"total{name}"), int | float):
            amount = total * unit - sum(each.resources.get(ours, 0) for each in company)
            if amount > 0:
                yield ours, amount
