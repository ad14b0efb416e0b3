"""The listings of `sacctmgr --parsable2 show`, and the file of `sacctmgr dump`."""

import csv
import re
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from lapis_sim.formats.columns import letters
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.lookalikes import refuse_lookalike
from lapis_sim.formats.slurm_values import Fields, Stated
from lapis_sim.formats.text import blocks
from lapis_sim.support.errors import InputError, excerpt


class Listing(Enum):
    """By the word after `sacctmgr show`."""

    ASSOCIATIONS = "assoc"
    QOS = "qos"
    RESERVATIONS = "reservation"


_HEADER_LINES = 50
_DUMP_LINE = re.compile(r"^[ \t]*(Cluster|Parent|Account|User|QOS) +- +(.*)", re.I | re.MULTILINE)
_COLUMNS = {
    "parname": "parentname",
    "nodename": "nodes",
    "nodenames": "nodes",
    "timestart": "start",
    "timeend": "end",
}
_NOT_LISTED = frozenset("jobid jobidraw submit rawusage normshares".split())


def is_dump(start: str) -> bool:
    return bool(re.search(r"^[ \t]*(Cluster|Parent) +- +\S", start, re.I | re.MULTILINE))


def listing_in(start: str) -> Listing | None:
    if is_dump(start):
        return Listing.ASSOCIATIONS
    header = _header(start)
    return header[0] if header else None


def _header(start: str) -> tuple[Listing, int, str] | None:
    """What is listed, the header's line, and the separator."""
    for number, line in enumerate(start.split("\n", _HEADER_LINES)[:_HEADER_LINES], 1):
        for separator in "|\t;,":
            names = {_column(cell) for cell in line.split(separator)}
            if len(names) < 2 or names & _NOT_LISTED:
                continue
            has_limits = any(name.startswith(("grp", "max")) for name in names)
            if {"name", "start", "end"} <= names:
                return Listing.RESERVATIONS, number, separator
            if {"account", "user"} <= names and not names & {"start", "end"}:
                return Listing.ASSOCIATIONS, number, separator
            if "name" in names and (has_limits or names & {"priority", "usagefactor", "preempt"}):
                return Listing.QOS, number, separator
    return None


def _column(cell: str) -> str:
    name = letters(cell.strip().strip('"'))
    return _COLUMNS.get(name, name)


def read_listing(path: Path, wanted: Listing) -> list[Fields]:
    """A row's `indent` has the blanks before its account, by which `tree` shows the depth."""
    start = start_of(path)
    if is_dump(start) and wanted is not Listing.RESERVATIONS:
        return [row for row in _dumped(path) if ("name" in row) == (wanted is Listing.QOS)]
    listing, line, separator = _header(start) or (None, 0, "")
    if listing is wanted:
        return list(_rows(path, line, separator))
    command = f"`sacctmgr -P show {wanted.value}`"
    if listing:
        raise InputError.at(path, line, f"this lists `{listing.value}`; expected {command}")
    if re.search(r"^ *-{4,} -{4,}", start, re.MULTILINE):
        raise InputError.at(path, None, f"sacctmgr cuts these columns short; export with {command}")
    if "|" not in start:
        refuse_lookalike(path, start)
    raise InputError.at(path, 1, f"expected the output of {command}, with its header")


def _lines(path: Path, skip: int = 0) -> Iterator[tuple[str, str]]:
    for first, block in blocks(path, skip):
        for number, line in enumerate(block.split("\n"), first):
            if line.strip() and not line.lstrip().startswith("#"):
                yield f"{path}, line {number}", line


def _rows(path: Path, header_line: int, separator: str) -> Iterator[Fields]:
    header: list[str] = []
    for place, line in _lines(path, header_line - 1):
        try:
            cells = next(csv.reader([line], delimiter=separator))
        except csv.Error as error:
            raise InputError(f"{place}: {error}") from None
        texts = [cell.strip().strip('"') for cell in cells]
        header = header or texts
        if texts == header or not any(texts):
            continue
        if len(texts) < len(header) - header.count("") or any(texts[len(header) :]):
            raise InputError(f"{place}: expected {len(header)} cells, not {excerpt(line)}")
        row = {
            _column(n): Stated(n, text, place) for n, text in zip(header, texts, strict=False) if n
        }
        if "account" in row:
            account = cells[header.index(row["account"].name)]
            row["indent"] = Stated("", account[: len(account) - len(account.lstrip())], place)
        yield row


def _dumped(path: Path) -> Iterator[Fields]:
    """As the rows of a listing."""
    cluster, parent = "", "root"
    for place, line in _lines(path):
        if not (found := _DUMP_LINE.match(line)):
            raise InputError(
                f"{place}: expected a line such as Account - 'name', not {excerpt(line)}"
            )
        name, *options = _split_options(found[2].strip())
        kind, name = found[1].lower(), name.strip("'\"")
        if kind == "parent":
            parent = name
            continue
        cluster = name if kind == "cluster" else cluster
        own = {
            "cluster": {"Account": "root"},
            "account": {"Account": name, "ParentName": parent},
            "user": {"Account": parent, "User": name},
            "qos": {"Name": name},
        }[kind]
        pairs = (option.partition("=") for option in options)
        own |= {key: text.strip("'\"") for key, _, text in pairs} | {"Cluster": cluster}
        yield {_column(key): Stated(key, text, place) for key, text in own.items()}


def _split_options(text: str) -> list[str]:
    """A colon within quotes, a time or a GRES with a type ends no option."""
    options: list[str] = []
    for part in re.findall(r"""(?:'[^']*'|"[^"]*"|[^:])+""", text):
        is_type = options and re.search(r"gres/\w+$", options[-1], re.IGNORECASE)
        if options and (is_type or "=" not in part):
            options[-1] += f":{part}"
        else:
            options.append(part)
    return options
