"""The copy of a frame: a JSON object with a list for each column, in which types survive."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from lapis_sim.formats.ads import AdBatch, Syntax
from lapis_sim.formats.columns import letters, renamed
from lapis_sim.formats.json_ads import from_json
from lapis_sim.formats.records import Batch
from lapis_sim.formats.table import Table, TableBatch
from lapis_sim.formats.text import read_text
from lapis_sim.support import bounds
from lapis_sim.support.copies import held
from lapis_sim.support.errors import InputError
from lapis_sim.support.units import to_unit
from lapis_sim.support.values import Value

OPENING = '{"lapis_sim_frame": 1, "columns": '
_BATCH = 2048


class _File(msgspec.Struct):
    columns: dict[str, msgspec.Raw]


class Columns:
    """A column is decoded when it is first asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = copy.content if (copy := held(path)) else read_text(path, bounds.JSON)
        self._raw = self._decoded(content, _File).columns
        self.header = list(self._raw)
        self._cells: dict[str, list[Any]] = {}
        self.rows = len(self[self.header[0]]) if self.header else 0

    def _decoded(self, data: Any, kind: Any) -> Any:
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError.at(self.path, None, f"the copy is damaged: {error}") from None

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._cells:
            self._cells[name] = self._decoded(self._raw[name], list)
            if len(set(map(len, self._cells.values()))) > 1:
                raise InputError.at(self.path, None, "its columns differ in length")
        return self._cells[name]

    def batches(self, names: Sequence[str], renames: Mapping[str, str]) -> Iterator[Batch]:
        """`names` are those by which a reader knows the columns."""
        parts = (range(n, min(n + _BATCH, self.rows)) for n in range(0, self.rows, _BATCH))
        if all(set(map(type, self[name])) <= {str, type(None)} for name in self.header):
            # As from csv.DictReader: its numbers are text too, like the cells of a table.
            table = Table(self.path, self.header, separator=",", renames=renames)
            table.names = list(names)
            for part in parts:
                rows = [[self[name][row] or "" for name in self.header] for row in part]
                yield TableBatch(table, range(part.start + 1, part.stop + 1), rows)
            return
        spellings = dict(zip(names, self.header, strict=True))
        has_expressions = any(b"/Expr(" in bytes(raw) for raw in self._raw.values())
        syntax = Syntax(from_json)
        for part in parts:
            batch = _ColumnBatch(self, spellings, part, syntax, has_expressions)
            batch.renames = renames
            yield batch


def known_names(header: Sequence[str], known: Any, renames: Mapping[str, str]) -> list[str]:
    by_letters = {letters(name): name for name in known}
    return renamed([by_letters.get(letters(name), name.lower()) for name in header], renames)


def read_columns(path: Path, known: Any, renames: Mapping[str, str]) -> Iterator[Batch]:
    columns = Columns(path)
    return columns.batches(known_names(columns.header, known, renames), renames)


class _ColumnBatch(AdBatch):
    def __init__(
        self,
        columns: Columns,
        spellings: dict[str, str],
        part: range,
        syntax: Syntax,
        has_expressions: bool,
    ) -> None:
        super().__init__(columns.path, range(part.start + 1, part.stop + 1), [spellings], syntax)
        self._columns, self._written = columns, spellings
        self._part, self._has_expressions = slice(part.start, part.stop), has_expressions

    def _cells(self, name: str) -> list[Any]:
        written = self._written.get(name.lower())
        return [None] * len(self) if written is None else self._columns[written][self._part]

    def values(self, name: str) -> list[Value]:
        if name.lower() == "owner":  # a name, even if the frame numbers its users
            return [text or None for text in self.texts(name)]
        return super().values(name) if self._has_expressions else self._cells(name)

    def texts(self, name: str) -> Sequence[str]:
        cells = self._cells(name)
        if self._has_expressions and name.lower() != "owner":
            cells = self._evaluated(name)
        # Equal texts become one object, which keeps a column of owners small.
        texts: dict[str, str] = {}
        return [texts.setdefault(text, text) for text in map(_text, cells)]

    def durations(self, name: str) -> Sequence[float]:
        def spelled(text: str) -> float | None:
            with suppress(ValueError):
                return to_unit(text, "s")
            return self.dates.duration(text) if ":" in text else None

        return self.numbers(name, spelled)

    def refuse_day_counts(self, name: str, times: Sequence[float]) -> None:
        """No spreadsheet has had these numbers."""

    def fault(self, index: int, name: str, cell: object, cause: str = "is not a number") -> float:
        return super().fault(index, self._written.get(name.lower(), name), cell, cause)


def _text(cell: Any) -> str:
    """Partitions, features and dependencies may be lists."""
    return "" if cell is None else ",".join(map(str, cell)) if type(cell) is list else str(cell)
