"""The reader behind every delimited format."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from math import nan
from pathlib import Path
from typing import Any

from lapis_sim.core.errors import InputError
from lapis_sim.core.memo import Memo
from lapis_sim.core.values import Value
from lapis_sim.formats.cells import AMBIGUOUS, MISSING, decimal_mark, to_number, to_value
from lapis_sim.formats.records import Batch
from lapis_sim.formats.text import blocks

#: Runs of spaces and tabs
BLANKS = " "
_SEPARATORS = (",", ";", "\t", "|", BLANKS)
_QUOTED_WORD = re.compile(r"""'([^']*)'(?!\S)|"((?:[^"]|"")*)"(?!\S)|(\S+)""")
_HEADER_LINES = 200
_BATCH = 1024

Row = list[str]


def _split_words(line: str) -> Row:
    return [a or b.replace('""', '"') or c for a, b, c in _QUOTED_WORD.findall(line)]


def _letters(name: str) -> str:
    """`Request Cpus` and `request_cpus` both mean RequestCpus."""
    return re.sub(r"[ _-]", "", name.lower())


def _split(line: str, separator: str) -> Row:
    if separator == BLANKS:
        return _split_words(line)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


@dataclass
class Table:
    """How one file is laid out."""

    path: Path
    #: Column names as the file spells them
    header: Row
    #: The number of lines before the first record
    skip: int = 0
    separator: str = BLANKS
    comment: str = "#"
    #: The decimal mark, once a cell has shown it
    mark: str | None = None
    #: Whether a cell may stand in quotes. If not, the place of one that may hold the separator
    quoted: bool = True
    free_text: int | None = None
    #: The names by which the columns are asked for
    names: Row = field(init=False)

    def __post_init__(self) -> None:
        self.names = [name.lower() for name in self.header]

    @classmethod
    def find(cls, path: Path, start: str, known: Collection[str]) -> "Table | None":
        """The table whose header is the line at the start of the file with the most known names."""
        best, most = None, 0
        by_letters = {_letters(name): name for name in known}
        for number, line in enumerate(start.split("\n", _HEADER_LINES)[:_HEADER_LINES], 1):
            letters = _letters(line)
            if not any(name in letters for name in by_letters):
                continue
            for separator in _SEPARATORS:
                header = [cell.strip().strip("'") for cell in _split(line.lstrip("#"), separator)]
                count = sum(_letters(name) in by_letters for name in header)
                if count > most:
                    best, most = cls(path, header, number, separator), count
                    best.names = [by_letters.get(_letters(n), n.lower()) for n in header]
        if best is not None:
            best._check_header(start)
        return best

    def _check_header(self, start: str) -> None:
        if repeated := [name for name in self.names if name and self.names.count(name) > 1]:
            raise InputError.at(self.path, self.skip, f"the column {repeated[0]} appears twice")
        rows = [row for row in start.split("\n")[self.skip :] if row.strip()]
        if self.separator == "\t" and rows and "\t" not in rows[0]:
            self.separator = BLANKS

    def batches(self) -> Iterator["TableBatch"]:
        read = self._words if self.separator == BLANKS else self._delimited
        for lines, rows in read():
            faults: dict[int, str] = {}
            if not self._is_regular(rows):
                lines, rows, faults = self._tidy(lines, rows)
            if rows:
                batch = TableBatch(self, lines, rows)
                batch.faults.update(faults)
                yield batch

    def _words(self) -> Iterator[tuple[Sequence[int], list[Row]]]:
        for first, block in blocks(self.path, self.skip):
            split = _split_words if "'" in block or '"' in block else str.split
            rows = list(map(split, block.removesuffix("\n").split("\n")))
            yield range(first, first + len(rows)), rows

    def _delimited(self) -> Iterator[tuple[Sequence[int], list[Row]]]:
        lines = chain.from_iterable(io.StringIO(text) for _, text in blocks(self.path, self.skip))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True
        )
        try:
            while read := [(reader.line_num + self.skip, row) for row in islice(reader, _BATCH)]:
                yield [line for line, _ in read], [row for _, row in read]
        except csv.Error as error:
            cause = f"the quotes do not pair up ({error})"
            raise InputError.at(self.path, reader.line_num + self.skip, cause) from None

    def _is_regular(self, rows: list[Row]) -> bool:
        if set(map(len, rows)) != {len(self.header)} or not all(map(any, rows)):
            return False
        starts = "\n" + "\n".join([row[0] for row in rows])
        return f"\n{self.comment}" not in starts and f"\n{self.header[0] or '#'}" not in starts

    def _tidy(
        self, lines: Sequence[int], rows: list[Row]
    ) -> tuple[list[int], list[Row], dict[int, str]]:
        """Without empty rows, comments and repeats of the header, and all of one width."""
        width = len(self.header)
        named = max(index for index, name in enumerate(self.header, 1) if name)
        kept_lines: list[int] = []
        kept: list[Row] = []
        faults = {}
        for line, row in zip(lines, rows, strict=True):
            if not any(row) or row == self.header or self._is_comment(row):
                continue
            if len(row) > width and self.free_text is not None:
                cells = slice(self.free_text, self.free_text + len(row) - width + 1)
                row[cells] = [self.separator.join(row[cells])]
            if len(row) != width:
                if len(row) < named or any(row[width:]):
                    faults[len(kept)] = f"expected {named} fields, found {len(row)}"
                row = (row + [""] * width)[:width]
            kept_lines.append(line)
            kept.append(row)
        return kept_lines, kept, faults

    def _is_comment(self, row: Row) -> bool:
        if not row[0].startswith(self.comment):
            return False
        # A full row whose name happens to be "#12" is a record.
        return self.comment != "#" or row[0] == "#" or len(row) != len(self.header)


class TableBatch(Batch):
    def __init__(self, table: Table, lines: Sequence[int], rows: list[Row]) -> None:
        self._places = {name: place for place, name in enumerate(table.names) if name}
        super().__init__(table.path, lines, self._places)
        self._table = table
        self._flat = list(chain.from_iterable(rows))
        self._width = len(table.header)

    def _cells(self, name: str) -> list[str]:
        place = self._places.get(name.lower())
        return [""] * len(self) if place is None else self._flat[place :: self._width]

    def _mark(self) -> str | None:
        table = self._table
        if table.mark is None:
            table.mark = decimal_mark(self._flat)
        return table.mark

    def values(self, name: str) -> list[Value]:
        if name.lower() in ("owner", "sitename", "acctgroupuser", "acctgroup"):
            return [text or None for text in self.texts(name)]
        mark = self._mark()
        typed: Memo[str, Value] = Memo(lambda cell: to_value(cell.strip(), mark))
        return list(map(typed.__getitem__, self._cells(name)))

    def texts(self, name: str) -> Sequence[str]:
        cells = self._cells(name)
        distinct = set(cells)
        if (
            self._table.separator == BLANKS
            and len(distinct) > len(cells) / 2
            and distinct.isdisjoint(("None", "undefined"))
        ):
            return cells
        # Equal texts become one object, which keeps a column of owners small.
        texts = {cell: cell.strip() for cell in distinct}
        texts.update((cell, "") for cell in ("None", "undefined") if cell in texts)
        return list(map(texts.__getitem__, cells))

    def numbers(self, name: str) -> Sequence[float]:
        if name not in self:
            return [nan] * len(self)
        cells, separator = self._cells(name), self._table.separator
        if cells[0] == "-1" and cells.count("-1") == len(cells):  # a field that an SWF log lacks
            return [-1.0] * len(cells)
        if separator in (BLANKS, ",") or not AMBIGUOUS.search(" ".join(cells)):
            try:
                return list(map(float, cells))
            except ValueError:
                pass
        read: dict[str, float] = {}
        numbers = []
        for index, cell in enumerate(cells):
            if cell not in read:
                try:
                    read[cell] = self._number(cell)
                except ValueError as error:
                    numbers.append(self.fault(index, name, cell, str(error)))
                    continue
            numbers.append(read[cell])
        return numbers

    def _number(self, cell: str) -> float:
        if not AMBIGUOUS.search(cell):
            return nan if cell.lower() in MISSING else to_number(cell, None)
        # Semicolons come from countries with a decimal comma, so there a point is in doubt too.
        plain = "," not in cell and self._table.separator != ";"
        return to_number(cell, self._mark() or ("." if plain else None))
