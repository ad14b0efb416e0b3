"""From the ad of a slot at one moment to the machine that it describes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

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
_DYNAMIC_NAME = re.compile(r"(slot\d+)_\d+(@.*)")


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
    return ad.get("dynamicslot") is True or parent_of(ad) is not None


def parent_of(ad: Ad) -> str | None:
    found = _DYNAMIC_NAME.fullmatch(str(ad.get("name")))
    return found[1] + found[2] if found else None


def is_closed_for_now(ad: Ad) -> bool:
    closed = ad.get("requirements") is False or ad.get("draining") is True
    return closed or str(ad.get("state")).lower() in _CLOSED_FOR_NOW


def reopen(ads: Sequence[Ad], assumptions: Assumptions) -> None:
    """A slot that drains or changes hands says for that moment that it takes no job."""
    starts: dict[Value, Counter[Any]] = {}
    for ad in ads:
        if not is_closed_for_now(ad) and isinstance(start := ad.get("start"), Expression | bool):
            for company in str(ad.get("machine")), None:
                starts.setdefault(company, Counter())[start] += start is not False
    for ad in filter(is_closed_for_now, ads):
        was_closed = ad.get("requirements") is False
        if was_closed:
            limited = "withinresourcelimits" in ad
            ad["requirements"] = Expression("START" + " && WithinResourceLimits" * limited)
        # A drain either closes the Requirements, or puts a START of its own in place.
        drains = ad.get("draining") is True or str(ad.get("state")).lower() == "drained"
        replaced = ad.get("start") is False or (drains and not was_closed)
        if replaced or "start" not in ad:
            usual = +(starts.get(str(ad.get("machine"))) or starts.get(None) or Counter())
            ad["start"] = usual.most_common(1)[0][0] if usual else True
        assumptions["slots_opened_again"] += was_closed or replaced
    for ad in ads:
        broken = type(ad.get("requirements")) is str
        assumptions["slots_that_take_no_job"] += broken or ad.get("start") is False
        assumptions["slots_with_start_on_frozen_load"] += _reads_load(ad)


def _reads_load(ad: Ad) -> bool:
    pending, seen = ["start"], {"start"}
    while pending:
        if isinstance(text := ad.get(pending.pop()), Expression):
            names = {each.name for each in references(text) if each.scope != "target"} - seen
            seen |= names
            pending += names
    return any(map(_FROZEN.fullmatch, seen))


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
