"""Records in JSON, as from `condor_history -json`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from lapis_sim.formats.ads import AdBatch, Syntax
from lapis_sim.formats.text import read_text
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.support.values import Expression

_BATCH = 2048


def from_json(cell: Any) -> Any:
    kind = type(cell)
    if kind is str and cell.startswith("/Expr(") and cell.endswith(")/"):
        return Expression(cell[6:-2])
    if kind is list:
        return list(map(from_json, cell))
    if kind is dict and b"/Expr(" in msgspec.json.encode(cell):
        return {name: from_json(item) for name, item in cell.items()}
    return cell


def read_json(path: Path, renames: Mapping[str, str] = {}) -> Iterator[AdBatch]:
    """A list of objects, or one object a line."""
    data = read_text(path, bounds.JSON).encode()
    records: list[bytes | msgspec.Raw]
    if data.lstrip().startswith(b"["):
        records = decode_json(path, data, 1, list[msgspec.Raw])
    elif data.split(b"\n", 1)[0].rstrip().endswith(b"}"):
        records = [line for line in data.split(b"\n") if line.strip()]
    else:
        records = [data]
    line, position, counted = 1, 0, 0
    syntax = Syntax(from_json, renames)
    for first in range(0, len(records), _BATCH):
        lines, ads = [], []
        for record in records[first : first + _BATCH]:
            position = data.index(record, position)
            line += data.count(b"\n", counted, position)
            counted, position = position, position + len(record)
            lines.append(line)
            ads.append(decode_json(path, record, line, dict))
        yield AdBatch(path, lines, ads, syntax)


def decode_json(path: Path, data: Any, line: int, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        raise InputError.at(path, line, f"expected an object for each record ({error})") from None
    except msgspec.DecodeError as error:
        place = re.search(r" \(byte (\d+)\)", str(error))
        line += bytes(data).count(b"\n", 0, int(place[1]) if place else len(data))
        raise InputError.at(path, line, re.sub(r" \(byte \d+\)", "", str(error))) from None
    except RecursionError:
        raise InputError.at(path, line, "the JSON nests too deeply") from None
