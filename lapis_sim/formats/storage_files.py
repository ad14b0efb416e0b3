"""LAPIS's tables of caches, and of what they hold at the start."""

from collections.abc import Iterator
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

from lapis_sim.formats.detect import find_reader, start_of
from lapis_sim.model.files import whole_bytes
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError


class Content(NamedTuple):
    line: int
    file: str
    storage: str
    stored: float
    since: float
    last_use: float
    uses: int


def _rows(
    path: Path, texts: list[str], numbers: list[str], required: list[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    start = start_of(path)
    reader = find_reader(path, start, [name.lower() for name in texts + numbers])
    if reader is None and start.strip():
        raise InputError.at(path, 1, f"expected a table with the columns {', '.join(required)}")
    for batch in reader() if reader else ():
        columns: dict[str, Any] = {name: batch.texts(name) for name in texts}
        columns |= {name: batch.numbers(name) for name in numbers}
        batch.refuse_faults()
        for index, line in enumerate(batch.lines):
            row = {name: column[index] for name, column in columns.items()}
            row = {n: v for n, v in row.items() if v != "" and not (n in numbers and isnan(v))}
            for name in required:
                if name not in row:
                    raise InputError.at(path, line, f"{name} is missing")
            for name in numbers:
                least = -bounds.TIME if name in ("cachedsince", "lastaccessed") else 0
                if not least <= row.get(name, 0) <= bounds.AMOUNT:
                    raise InputError.at(path, line, f"{name} cannot be {row[name]:g}")
            yield line, row


def read_caches(path: Path) -> dict[str, dict[str, Any]]:
    """By name, with the keys of a scenario's `[data.storages.NAME]`."""
    caches: dict[str, dict[str, Any]] = {}
    numbers = ["cachesizeGB", "throughput_limit", "hitrate"]
    for line, row in _rows(path, ["name", "sitename"], numbers, ["name", "cachesizeGB"]):
        if row["name"] in caches or row.get("throughput_limit") == 0 or row.get("hitrate", 0) > 1:
            raise InputError.at(
                path,
                line,
                "a cache needs a name of its own, some throughput, and a hitrate up to 1",
            )
        keys = {
            "site": "sitename",
            "size": "cachesizeGB",
            "read_speed": "throughput_limit",
            "hitrate": "hitrate",
        }
        caches[row["name"]] = {key: row[column] for key, column in keys.items() if column in row}
    if not caches:
        raise InputError.at(path, None, "the file describes no cache")
    return caches


def read_content(path: Path) -> Iterator[Content]:
    numbers = ["filesize", "storedsize", "cachedsince", "lastaccessed", "numberofaccesses"]
    for line, row in _rows(
        path, ["filename", "cachename"], numbers, ["filename", "cachename", "filesize"]
    ):
        since = row.get("cachedsince", 0.0)
        yield Content(
            line,
            row["filename"],
            row["cachename"],
            whole_bytes(row.get("storedsize", row["filesize"])),
            since,
            row.get("lastaccessed", since),
            int(row.get("numberofaccesses", 1)),
        )
