"""Telling the form of a file from its content."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from lapis_sim.formats.column_files import OPENING, read_columns
from lapis_sim.formats.json_ads import read_json
from lapis_sim.formats.long_ads import ATTRIBUTE, read_long
from lapis_sim.formats.records import Batch
from lapis_sim.formats.table import Table
from lapis_sim.formats.text import open_text

Reader = Callable[[], Iterator[Batch]]


def start_of(path: Path) -> str:
    """Enough whole lines to tell the form."""
    length = 1 << 16
    with open_text(path) as file:
        start = file.read(length)
    if start.startswith(OPENING):  # users' text in it must not pass for a sign of another format
        return OPENING
    return start if len(start) < length or "\n" not in start else start[: start.rindex("\n")]


def find_reader(
    path: Path, start: str, known: Collection[str], renames: Mapping[str, str] = {}
) -> Reader | None:
    """The reader for JSON, for `-long` ads, or for a table with some of the `known` columns."""
    if start.startswith(OPENING):
        return lambda: read_columns(path, known, renames)
    opening = "".join(start[:4096].split())
    if opening.startswith(("[{", "[]", '{"')) or opening == "[":
        return lambda: read_json(path, renames)
    lines = start.split("\n", 200)[:200]
    attributes = [number for number, line in enumerate(lines) if ATTRIBUTE.match(line)]
    if len(attributes) > sum(map(bool, lines)) / 2:
        return lambda: read_long(path, attributes[0], renames)
    table = Table.find(path, start, known, renames)
    return table.batches if table else None
