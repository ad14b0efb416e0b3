"""HTCondor's job event logs, as text, JSON or XML.

The library's `JobEventLog` does not serve here. It gives a date without a year the present one,
reads it in this machine's zone, takes no compressed file, and stops in silence at a damaged event.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from html import unescape
from pathlib import Path
from typing import Any, Final, NamedTuple

import msgspec

from lapis_sim.formats.detect import start_of
from lapis_sim.formats.text import blocks
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt

SUBMIT: Final = 0
EXECUTE: Final = 1
EVICTED: Final = 4
TERMINATED: Final = 5
SHADOW_EXCEPTION: Final = 7
ABORTED: Final = 9
HELD: Final = 12
RELEASED: Final = 13
RECONNECT_FAILED: Final = 24
FACTORY_SUBMIT: Final = 35

#: A date without a year is kept in this one, which has every day
LEAP_YEAR: Final = 2000

_HEAD = re.compile(r"(\d{3}) \((-?\d{1,12})\.(-?\d{1,12})\.-?\d+\) (\S+[ T]\d\d:\S+)")
_XML_ATTRIBUTE = re.compile(r'<a n="(\w+)">\s*<\w>([^<]*)<')
_NO_LOG = "not an HTCondor job event log, whose events begin like `000 (12.000.000) 01/31 12:00:00`"


class Event(NamedTuple):
    kind: int
    cluster: int
    proc: int
    #: As the log's clock showed it, in seconds since 1970
    shown: float
    has_year: bool
    has_zone: bool
    #: Of a hold
    reason: str


def read_events(path: Path) -> list[Event]:
    """In the file's order. A last event that is still being written is left out."""
    start = start_of(path).lstrip()
    if start.startswith("<"):
        return _read_ads(path, "<c>", "</c>")
    return _read_ads(path, "{", "}") if start.startswith("{") else _read_text(path)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for first, block in blocks(path):
        yield from enumerate(block.removesuffix("\n").split("\n"), first)


def _read_text(path: Path) -> list[Event]:
    events: list[Event] = []
    lines, is_open = _lines(path), False
    for number, line in lines:
        if head := _HEAD.match(line):
            kind, cluster, proc, date = head.groups()
            events.append(_event(path, number, kind, cluster, proc, date, ""))
            is_open = True
        elif line.startswith("..."):
            is_open = False
        elif is_open:
            if events[-1].kind == HELD and not events[-1].reason:
                events[-1] = events[-1]._replace(reason=line.strip())
        elif line.strip() and (not events or next(lines, None)):
            cause = f"{excerpt(line)} begins no event" if events else _NO_LOG
            raise InputError.at(path, number, cause)
    return events


def _read_ads(path: Path, opening: str, closing: str) -> list[Event]:
    """Each event is an ad, which ends with a line."""
    events: list[Event] = []
    parts: list[str] = []
    first = size = 0
    for number, line in _lines(path):
        if not parts:
            if not line.lstrip().startswith(opening):
                if opening == "{" and line.strip(". \t,"):
                    raise InputError.at(path, number, f"{excerpt(line)} begins no event")
                continue
            first, size = number, 0
        parts.append(line)
        if (size := size + len(line)) > bounds.LINE_LENGTH:
            raise InputError.at(path, first, "the event does not end")
        if line.rstrip().endswith(closing) and (ad := _ad("\n".join(parts), opening)) is not None:
            if not {"EventTypeNumber", "EventTime"} <= ad.keys():
                raise InputError.at(path, first, _NO_LOG)
            ids = ad["EventTypeNumber"], ad.get("Cluster", -1), ad.get("Proc", -1)
            reason = str(ad.get("HoldReason", ""))
            events.append(_event(path, first, *ids, str(ad["EventTime"]), reason))
            parts = []
    if parts and (not events or "".join(parts).count('"EventTypeNumber"') > 1):
        raise InputError.at(path, first, "the event cannot be read" if events else _NO_LOG)
    if not events and "classads" not in start_of(path):
        raise InputError.at(path, 1, _NO_LOG)
    return events


def _ad(text: str, opening: str) -> dict[str, Any] | None:
    """None if it is not whole yet: what has closed was an ad within it."""
    if opening == "<c>":
        attributes = {name: unescape(value) for name, value in _XML_ATTRIBUTE.findall(text)}
        return attributes if text.count("<c>") == text.count("</c>") else None
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None


def _event(
    path: Path, line: int, kind: Any, cluster: Any, proc: Any, date: str, reason: str
) -> Event:
    has_year = date[2:3] != "/"
    try:
        moment = datetime.fromisoformat(date if has_year else f"{LEAP_YEAR}-{date[:2]}-{date[3:]}")
    except ValueError:
        raise InputError.at(path, line, f"{excerpt(date)} is not a valid date") from None
    has_zone = moment.tzinfo is not None
    shown = (moment if has_zone else moment.replace(tzinfo=UTC)).timestamp()
    try:
        return Event(int(kind), int(cluster), int(proc), shown, has_year, has_zone, reason)
    except (ValueError, TypeError):
        raise InputError.at(path, line, "the event's type or job is not a number") from None
