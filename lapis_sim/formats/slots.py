"""From the ad of a slot at one moment to the machine that it describes."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, filterfalse
from math import log2

from lapis_sim.matching.text import references
from lapis_sim.model.assumptions import Assumptions
from lapis_sim.support.values import Expression, Value

Ad = dict[str, Value]

#: What a snapshot says about its moment and not about the machine
_MOMENTARY = re.compile(
    r"state|activity|currentrank|clockmin|clockday|mycurrenttime|timetolive|accountinggroup"
    r"|remote.*|child.*|jobid|globaljobid|jobstart|total(job|claim)(run|suspend)time"
    r"|retirementtimeremaining|claimendtime|clientmachine|preempting.*|concurrencylimits"
    r"|draining|drainingrequestid|drainreason|acceptedwhiledraining|offline|resourceconflict"
)
#: What goes on changing on a real machine, and here stays as it was
_FROZEN = re.compile(r".*loadavg|keyboardidle|consoleidle|cpu(is)?busy(time)?")
_CLOSED_FOR_NOW = ("drained", "matched", "preempting")
_DYNAMIC_NAME = re.compile(r"([^@]*\d)_\d+(@.*)")


def why_no_machine(ad: Ad) -> str | None:
    """The assumption under which the ad is passed over, if it is."""
    if str(ad.get("mytype", "machine")).lower() not in ("machine", "slot"):
        return "pool_ads_that_are_not_machines"
    if is_dynamic(ad):
        return "dynamic_slots_passed_over"
    if ad.get("backfillslot") is True:  # its cores are those of the machine's other slots
        return "backfill_slots_passed_over"
    return "absent_slots_passed_over" if ad.get("absent") is True else None


def is_dynamic(ad: Ad) -> bool:
    """Without SlotType, as in `-af` output, only a name such as slot1_3@host tells."""
    if "slottype" in ad:
        return str(ad["slottype"]).lower() == "dynamic"
    return ad.get("dynamicslot") is True or bool(re.match(r"slot\d+@", parent_of(ad) or ""))


def is_partitionable(ad: Ad) -> bool:
    is_static = str(ad.get("slottype")).lower() == "static"
    return not is_static and ad.get("partitionableslot") is not False


def startd_of(ad: Ad) -> str:
    """Whose slot it is. The name says more than Machine, since glideins share a host."""
    return (str(ad.get("name", "")).partition("@")[2] or str(ad.get("machine", ""))).lower()


def parent_of(ad: Ad) -> str | None:
    found = _DYNAMIC_NAME.fullmatch(str(ad.get("name")))
    return found[1] + found[2] if found else None


def is_closed_for_now(ad: Ad) -> bool:
    closed = ad.get("requirements") is False or ad.get("draining") is True
    return closed or str(ad.get("state")).lower() in _CLOSED_FOR_NOW


def reopen(slots: Sequence[tuple[Ad, Mapping[str, float]]], assumptions: Assumptions) -> None:
    """A slot that drains or changes hands says for that moment that it takes no job."""
    closed = [slot for slot in slots if is_closed_for_now(slot[0])]
    starts: dict[Hashable, Counter[tuple[Value, frozenset[str]]]] = {}
    for ad, resources in slots if closed else ():
        start = ad.get("start")
        if not is_closed_for_now(ad) and (start is True or isinstance(start, Expression)):
            needs = frozenset(filterfalse(_MOMENTARY.fullmatch, _read_by_start(ad) & ad.keys()))
            for company in _companies(ad, resources):
                starts.setdefault(company, Counter())[start, needs - {"start"}] += 1
    for ad, resources in closed:
        was_closed = ad.get("requirements") is False
        if was_closed:
            limited = "withinresourcelimits" in ad
            ad["requirements"] = Expression("START" + " && WithinResourceLimits" * limited)
        # A drain either closes the Requirements, or puts a START of its own in place.
        drains = ad.get("draining") is True or str(ad.get("state")).lower() == "drained"
        replaced = ad.get("start") is False or (drains and not was_closed)
        if replaced or "start" not in ad:
            usual = (
                starts.get(each, Counter()).most_common() for each in _companies(ad, resources)
            )
            fitting = (start for (start, needs), _ in chain(*usual) if needs <= ad.keys())
            ad["start"] = next(fitting, True)
        assumptions["slots_opened_again"] += was_closed or replaced
    for ad, _ in slots:
        broken = type(ad.get("requirements")) is str
        assumptions["slots_that_take_no_job"] += broken or ad.get("start") is False
        assumptions["slots_with_start_on_frozen_load"] += any(
            map(_FROZEN.fullmatch, _read_by_start(ad))
        )


def _companies(ad: Ad, resources: Mapping[str, float]) -> tuple[Hashable, Hashable]:
    """Keys that slots with one policy are likely to share: on a machine, and in the pool."""
    # Equal machines report slightly different memory, and disk is whatever is free.
    size = frozenset(
        (name, round(log2(amount)) if name == "memory" else amount)
        for name, amount in resources.items()
        if amount > 0 and name != "disk"
    )
    kind = (
        size,
        is_partitionable(ad),
        *(str(ad.get(name)) for name in ("arch", "opsys", "sitename")),
    )
    host = str(ad.get("machine", startd_of(ad))).lower()
    # Numbered hosts form a series, and cpu1 is not of gpu1's.
    series, numbers = re.subn(r"\d+", "0", host)
    return (kind, host, None), (kind, None, series if numbers else "")


def _read_by_start(ad: Ad) -> set[str]:
    pending, seen = ["start"], {"start"}
    while pending:
        if isinstance(text := ad.get(pending.pop()), Expression):
            names = {each.name for each in references(text) if each.scope != "target"} - seen
            seen |= names
            pending += names
    return seen


def as_idle(ad: Ad, resources: Mapping[str, float]) -> Ad:
    """The ad as it is when the slot runs no job."""
    idle = {name: ad[name] for name in ad if not _MOMENTARY.fullmatch(name)}
    taken, minute = snapshot_time(ad), ad.get("clockmin")
    if taken is not None and type(minute) is int:
        ahead = (minute - taken // 60 + 720) % 1440 - 720
        idle["utcoffset"] = round(ahead / 15) * 900
    for resource in resources:
        if f"available{resource}" in ad and (devices := _devices(ad, resource)):
            idle[f"available{resource}"] = Expression("{" + ", ".join(devices) + "}")
    return idle


def _devices(ad: Ad, resource: str) -> list[str]:
    """The attributes that describe each GPU or the like. AvailableGPUs has only the free ones."""

    def listed(name: str) -> list[str]:
        ids = re.findall(r"[^\s,]+", str(ad.get(name + resource, "")).lower())
        return [resource + "_" + re.sub(r"\W", "_", each) for each in ids]

    described = [
        name
        for name, value in ad.items()
        if name.startswith(f"{resource}_")
        and (isinstance(value, dict) or (isinstance(value, Expression) and value[:1] == "["))
    ]
    own = [name for name in listed("assigned") if name in described] or described
    return [name for name in own if name not in listed("offline")]


def snapshot_time(ad: Ad) -> int | None:
    taken = ad.get("mycurrenttime", ad.get("lastheardfrom"))
    return taken if type(taken) is int else None
