"""ClassAds in `-long` form, and history files."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain, pairwise
from operator import methodcaller
from pathlib import Path
from typing import Any

from lapis_sim.formats.ads import Ad, AdBatch, Syntax
from lapis_sim.formats.text import blocks
from lapis_sim.matching.text import from_old_syntax
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.memo import Memo
from lapis_sim.support.values import Expression, Value

ATTRIBUTE = re.compile(r"^[ \t]*([A-Za-z_][\w.]*)[ \t]*=")
#: An empty line or a history file's banner
_BETWEEN_ADS = re.compile(r"(\n(?=[\n* \t])(?:(?:\*\*\*.*|[ \t]*)\n)+)")
_NOT_DATA = re.compile(r"\s*(?:$|#|--|\*\*\*)")
_VALUE = re.compile(r'\s*(?:(-?\d{1,18})|(-?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?)|"((?:[^"]|\\")*)")\s*')
_WORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None}
#: Each ad has one of these, once
_ANCHORS = ("globaljobid", "clusterid", "name", "qdate", "totalslotcpus")
_BLOCK = 1 << 18
_LINES_KEPT = 1 << 13


def _from_long(cell: str | None) -> Value:
    if cell is None:
        return None
    if found := _VALUE.fullmatch(cell):
        integer, real, string = found.groups()
        return int(integer) if integer else float(real) if real else string.replace('\\"', '"')
    cell = cell.strip()
    return _WORDS[cell.lower()] if cell.lower() in _WORDS else Expression(from_old_syntax(cell))


def read_long(path: Path, skip: int = 0, renames: Mapping[str, str] = {}) -> Iterator[AdBatch]:
    """Of an attribute that an ad repeats, the last value holds, as in HTCondor."""
    decode: Memo[str | None, Value] = Memo(_from_long)
    syntax = Syntax(decode.__getitem__, renames, raw_numbers=True)
    # Most lines of an ad are the same as in others.
    pairs: Memo[str, Any] = Memo(methodcaller("split", "=", 1), size=_LINES_KEPT)
    for texts in _paragraphs(path, skip):
        ads: list[Ad] = []
        lines, faults = [], {}
        for start, text in texts:
            rows = text.split("\n")
            try:
                ad = dict(map(pairs.__getitem__, rows))
            except ValueError:
                ad = {}
            if len(ad) == len(rows):
                lines.append(start)
                ads.append(ad)
                continue
            for first, end in pairwise([0, *_joints(rows), len(rows)]):
                line, ad, fault = _untidy_ad(start + first, rows[first:end])
                if fault:
                    faults[len(ads)] = fault
                if ad or fault:
                    lines.append(line)
                    ads.append(ad)
        if ads:
            batch = AdBatch(path, lines, ads, syntax)
            batch.faults.update(faults)
            yield batch


def _paragraphs(path: Path, skip: int) -> Iterator[list[tuple[int, str]]]:
    """The texts between empty lines or banners, each with the number of its first line."""
    line, rest = skip + 1, ""
    for _, block in chain(blocks(path, skip, size=_BLOCK), [(0, "\n\n")]):
        *parts, rest = _BETWEEN_ADS.split(rest + block)
        if len(rest) > _BLOCK and (joints := _joints(rows := rest.split("\n"))[:-1]):
            parts += ["\n".join(rows[: joints[-1]]), "\n"]
            rest = "\n".join(rows[joints[-1] :])
        if len(rest) > 4 * bounds.LINE_LENGTH:
            raise InputError.at(path, line, "the ad does not end; put an empty line between ads")
        *starts, line = accumulate([part.count("\n") for part in parts], initial=line)
        yield list(zip(starts[::2], parts[::2], strict=True))


def _joints(rows: list[str]) -> list[int]:
    """Where a new ad begins, in ads that were joined without an empty line."""
    names = [row.partition("=")[0].strip().lower() if "=" in row else "" for row in rows]
    counts = Counter(filter(None, names))
    anchor = next((name for name in _ANCHORS if counts[name] > 1), None)
    # One ad may restate a few attributes, while two share most of theirs.
    if anchor is None or sum(n for n in counts.values() if n > 1) * 2 <= counts.total():
        return []
    joints = [0]
    for before, after in pairwise(place for place, name in enumerate(names) if name == anchor):
        joints.append(joints[-1] + _joint(names[joints[-1] : after + 1], before - joints[-1]))
    return joints[1:]


def _joint(names: list[str], anchor: int) -> int:
    """`names` reach from the start of an ad to the anchor of the next."""
    order = [name or before for before, name in pairwise(["", *names])]
    descents = [place for place in range(1, len(order)) if order[place] < order[place - 1]]
    if len(descents) == 1 and descents[0] > anchor:  # HTCondor sorts the names
        return descents[0]
    seen = set(names[: anchor + 1])
    for place in range(anchor + 1, len(names)):
        if names[place] and names[place] in seen:
            return place
        seen.add(names[place])
    return len(names) - 1


def _untidy_ad(start: int, rows: list[str]) -> tuple[int, Ad, str | None]:
    """The ad without comments, with its first line; or the line of a fault, and the fault."""
    data = {number: row for number, row in enumerate(rows, start) if not _NOT_DATA.match(row)}
    ad = dict(row.split("=", 1) for row in data.values() if "=" in row)
    for number, row in data.items():
        if "=" not in row:
            return number, ad, f"{excerpt(row)} is not of the form `Name = value`"
    return min(data, default=start), ad, None
