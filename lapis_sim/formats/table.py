"""The reader behind every delimited format."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Self

from lapis_sim.formats.cells import AMBIGUOUS, decimal_mark, to_number, to_value
from lapis_sim.formats.columns import letters, renamed
from lapis_sim.formats.records import Batch
from lapis_sim.formats.text import blocks
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo
from lapis_sim.support.values import Value

#: Runs of spaces and tabs
BLANKS = " "
_SEPARATORS = (",", ";", "\t", "|", BLANKS)
_QUOTED_WORD = re.compile(r"""'([^']*)'(?!\S)|"((?:[^"]|"")*)"(?!\S)|(\S+)""")
_HEADER_LINES = 200
_BATCH = 1024

Row = list[str]
#: Rows with their lines, and why some of those lines cannot be understood
Rows = tuple[Sequence[int], list[Row], dict[int, str]]


def _split_words(line: str) -> Row:
    return [a or b.replace('""', '"') or c for a, b, c in _QUOTED_WORD.findall(line)]


def split_line(line: str, separator: str) -> Row:
    if separator == BLANKS:
        return _split_words(line)
    if len(separator) > 1:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def separators(line: str) -> list[str]:
    """The usual ones, and whatever follows the first name of a header."""
    own = re.match(r"""\w+([^\w"']+)\w""", line)
    return [*_SEPARATORS, own[1]] if own and own[1].strip() else list(_SEPARATORS)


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
    #: How many cells a row needs, if not all; and how many past the header's it may have
    least: int | None = None
    spare: int = 0
    renames: Mapping[str, str] = field(default_factory=dict)
    #: The names by which the columns are asked for
    names: Row = field(init=False)

    def __post_init__(self) -> None:
        self.names = [name.lower() for name in self.header]

    @classmethod
    def find(
        cls, path: Path, start: str, known: Collection[str], renames: Mapping[str, str] = {}
    ) -> Self | None:
        """The table whose header is the line at the start of the file with the most known names."""
        best, most = None, 0
        by_letters = {letters(name): name for name in known}
        wanted = {*by_letters, *renames}
        for number, line in enumerate(start.split("\n", _HEADER_LINES)[:_HEADER_LINES], 1):
            line, spelled = line.lstrip("#"), letters(line)
            if not any(name in spelled for name in wanted):
                continue
            for separator in separators(line):
                header = [cell.strip().strip("'") for cell in split_line(line, separator)]
                count = sum(letters(name) in wanted for name in header)
                if count > most:
                    best, most = cls(path, header, number, separator), count
        if best is not None:
            names = [by_letters.get(letters(name), name.lower()) for name in best.header]
            best.names, best.renames = renamed(names, renames), renames
            best._check_header(start)
        return best

    def _check_header(self, start: str) -> None:
        if repeated := [name for name in self.names if name and self.names.count(name) > 1]:
            raise InputError.at(self.path, self.skip, f"the column {repeated[0]} appears twice")
        if self.separator == BLANKS and re.search("[,;|]", "".join(self.header)):
            raise InputError.at(
                self.path, self.skip, "the header mixes spaces with another separator"
            )
        rows = [row for row in start.split("\n")[self.skip :] if row.strip()]
        if self.separator == "\t" and rows and "\t" not in rows[0]:
            self.separator = BLANKS

    def batches(self) -> Iterator["TableBatch"]:
        for lines, rows, faults in self._rows():
            if not self._is_regular(rows):
                lines, rows = self._tidy(lines, rows, faults)
            if rows:
                batch = TableBatch(self, lines, rows)
                if faults:
                    batch.faults = {i: faults[n] for i, n in enumerate(lines) if n in faults}
                yield batch

    def _rows(self) -> Iterator[Rows]:
        if self.separator != BLANKS and len(self.separator) == 1:
            yield from self._quoted_rows()
            return
        for first, block in blocks(self.path, self.skip):
            lines = block.removesuffix("\n").split("\n")
            if self.separator != BLANKS:
                rows = [line.split(self.separator) for line in lines]
            else:
                rows = list(map(_split_words if "'" in block or '"' in block else str.split, lines))
            yield range(first, first + len(rows)), rows, {}

    def _quoted_rows(self) -> Iterator[Rows]:
        lines = chain.from_iterable(io.StringIO(text) for _, text in blocks(self.path, self.skip))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            while read := [(reader.line_num + self.skip, row) for row in islice(reader, _BATCH)]:
                yield [line for line, _ in read], [row for _, row in read], {}
        except csv.Error as error:
            cause = f"the quotes do not pair up ({error})"
            raise InputError.at(self.path, reader.line_num + self.skip, cause) from None

    def _is_regular(self, rows: list[Row]) -> bool:
        if set(map(len, rows)) != {len(self.header)} or not all(map(any, rows)):
            return False
        starts = "\n" + "\n".join([row[0] for row in rows])
        return f"\n{self.comment}" not in starts and f"\n{self.header[0] or '#'}" not in starts

    def _tidy(
        self, lines: Sequence[int], rows: list[Row], faults: dict[int, str]
    ) -> tuple[list[int], list[Row]]:
        """Without empty rows, comments and repeats of the header, and all of one width."""
        width = len(self.header)
        named = self.least or max(index for index, name in enumerate(self.header, 1) if name)
        kept_lines: list[int] = []
        kept: list[Row] = []
        for line, row in zip(lines, rows, strict=True):
            if not any(map(str.strip, row)) or row == self.header or self._is_comment(row):
                continue
            if len(row) != width:
                if len(row) < named or any(row[width + self.spare :]):
                    faults.setdefault(line, f"expected {named} fields, found {len(row)}")
                row = (row + [""] * width)[:width]
            kept_lines.append(line)
            kept.append(row)
        return kept_lines, kept

    def _is_comment(self, row: Row) -> bool:
        if not row[0].startswith(self.comment):
            return False
        # A full row whose name happens to be "#12" is a record.
        return self.comment != "#" or row[0] == "#" or len(row) != len(self.header)


class TableBatch(Batch):
    def __init__(self, table: Table, lines: Sequence[int], rows: list[Row]) -> None:
        self._places = {name: place for place, name in enumerate(table.names) if name}
        super().__init__(table.path, lines, self._places)
        self._table, self.renames = table, table.renames
        self._flat = list(chain.from_iterable(rows))
        self._width, self.first_column = len(table.header), table.header[0]
        self._added: dict[str, list[str]] = {}

    def add(self, name: str, cells: list[str]) -> None:
        """A column that the file has only as a part of another."""
        self._added[name] = cells
        self.names = [*self.names, name]

    def _cells(self, name: str) -> list[str]:
        if name.lower() in self._added:
            return self._added[name.lower()]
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

    def _plain_numbers(self, name: str) -> Sequence[float] | None:
        cells, separator = self._cells(name), self._table.separator
        if cells[0] == "-1" and cells.count("-1") == len(cells):  # a field that an SWF log lacks
            return [-1.0] * len(cells)
        if separator in (BLANKS, ",") or not AMBIGUOUS.search(" ".join(cells)):
            with suppress(ValueError):
                return list(map(float, cells))
        return None

    def _number(self, cell: str) -> float:
        if not AMBIGUOUS.search(cell):
            return to_number(cell, None)
        # Semicolons come from countries with a decimal comma, so there a point is in doubt too.
        plain = "," not in cell and self._table.separator != ";"
        return to_number(cell, self._mark() or ("." if plain else None))
