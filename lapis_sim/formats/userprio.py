"""What `condor_userprio -long` says of each submitter."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from lapis_sim.formats.text import read_text
from lapis_sim.support.errors import InputError

_LINE = re.compile(r"^\s*([A-Za-z]+)(\d*)\s*=\s*\"?(.*?)\"?\s*$", re.MULTILINE)


class Standing(NamedTuple):
    factor: float | None = None
    floor: float | None = None
    ceiling: float | None = None
    real_priority: float | None = None
    #: The Unix time of that priority
    date: float | None = None


def read_userprio(path: Path) -> dict[str, Standing]:
    """By name, without the domain. The file is one ad with numbered attributes, or an ad each."""
    found = {}
    for ad in re.split(r"\n\s*\n", read_text(path)):
        entries: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name, number, value in _LINE.findall(ad):
            entries[number][name.lower()] = value
        date = _positive(entries[""].get("lastupdate"))
        for entry in entries.values():
            if "name" in entry and "priorityfactor" in entry:
                factor, floor, priority = (
                    _positive(entry.get(name)) for name in ("priorityfactor", "floor", "priority")
                )
                ceiling = 0.0 if entry.get("ceiling") == "0" else _positive(entry.get("ceiling"))
                real = priority / factor if priority and factor else None
                name = entry["name"].rpartition("@")[0]  # empty for a group
                found[name] = Standing(factor, floor, ceiling, real, date)
    if not found:
        raise InputError.at(path, None, "holds no submitter; expected condor_userprio -long")
    found.pop("", None)
    return found


def _positive(text: str | None) -> float | None:
    is_number = text and re.fullmatch(r"\d+\.?\d*(e[+-]?\d{1,2})?", text, re.IGNORECASE)
    return (float(text) or None) if text and is_number else None
