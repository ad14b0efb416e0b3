"""The rows of `sacct --parsable2`, which quotes nothing: a cell may hold `|` and line breaks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice

from lapis_sim.formats.table import BLANKS, Row, Rows, Table
from lapis_sim.formats.text import blocks
from lapis_sim.support.errors import InputError

_FREE_TEXT = frozenset(
    "jobname comment admincomment systemcomment submitline constraints workdir extra container "
    "stdin stdout stderr licenses".split()
)
#: These hold commas
_LISTS = frozenset("reqtres alloctres reqgres allocgres partition nodelist flags".split())
#: Where these end may stay in doubt, as long as the other cells are in place
_LOOSE = _FREE_TEXT | {"nodelist", "flags"}
#: A spreadsheet saves with these, and then puts quotes where they are needed
_OF_SPREADSHEETS = (",", ";", "\t")
#: What the cells of some columns look like, by which the others are put in their places
_SHAPES = {
    name: re.compile(shape, re.IGNORECASE | re.DOTALL).fullmatch
    for names, shape in (
        ("jobid jobidraw", r"\d[\w.+\[\],%-]*"),
        ("submit eligible start end", r".*\d.*\d.*|unknown|none|"),
        ("elapsed timelimit totalcpu cputime suspended", r"[\d:.,-]*|unlimited|\w+_limit|invalid"),
        ("nnodes ncpus alloccpus reqcpus reqnodes allocnodes elapsedraw", r"[\d.]+[km]?"),
        ("priority", r"\d*"),
        ("state", r"[a-z_]+( by \d+)?\+?"),
        ("user account qos group cluster", r"[\w.@$\\-]*"),
        ("partition", r"([\w.@$\\-]+(,[\w.@$\\-]+)*)?"),
        ("reqtres alloctres", r"(?!(.*,)?([^,=]+)=.*,\2=)(\w[^,=]*=[^,=]*(,\w[^,=]*=[^,=]*)*)?"),
        ("nodelist", r"(\w([\w. -]|\[[\d,-]+\]|,(?=\w))*)?"),
        ("flags", r"(?-i:[A-Z]\w*(,[A-Z]\w*)*)?"),
        ("constraints", r"([\w\[(!].*[\w\])]|\w)?"),
        ("workdir", r"(/.*)?"),
    )
    for name in names.split()
}
#: A line that has more separators too many is refused without a search
_MOST_EXTRA = 40


class SacctTable(Table):
    #: Whether the start of the file shows that a spreadsheet has put quotes where they are needed
    _quoted = False

    def note_quotes(self, start: str) -> None:
        lines = start.split("\n")[self.skip - 1 :]
        mark = re.escape(self.separator)
        cell = re.compile(rf'(?:^|{mark}) *"(?:[^"]|"")*"(?:{mark}|$)')
        self._quoted = '"' in lines[0] or (
            self.separator in _OF_SPREADSHEETS and any(map(cell.search, lines))
        )

    @cached_property
    def _texts(self) -> list[int]:
        return [place for place, name in enumerate(self.names) if name in _FREE_TEXT]

    @cached_property
    def _free(self) -> list[int]:
        """The columns that may hold the separator."""
        names = _FREE_TEXT | _LISTS if self.separator == "," else _FREE_TEXT
        return [place for place, name in enumerate(self.names) if name in names]

    def _rows(self) -> Iterator[Rows]:
        if self._quoted or self.separator == BLANKS:
            yield from super()._rows()
            return
        done = self.skip
        if self.separator in _OF_SPREADSHEETS:
            # Either may have written the file, until a row shows that nothing is quoted.
            with suppress(InputError):
                for lines, rows, faults in super()._rows():
                    if self._free and any(map(self._is_broken, rows)):
                        break
                    yield lines, rows, faults
                    done = lines[-1]
                else:
                    return
        yield from self._unquoted_rows(done)

    def _is_broken(self, row: Row) -> bool:
        return len(row) != len(self.header) and any(row) and not self._is_comment(row)

    def _unquoted_rows(self, skip: int) -> Iterator[Rows]:
        # The last record of a block is held back, since the next block may go on with it.
        held: list[tuple[int, str]] = []
        for first, block in chain(blocks(self.path, skip), [(0, "")]):
            records = held + list(enumerate(block.removesuffix("\n").split("\n"), first))
            rows = [text.split(self.separator) for _, text in records]
            is_regular = set(map(len, rows)) == {len(self.header)}
            if self._texts and not is_regular:
                records = self._joined(records)
                rows = [text.split(self.separator) for _, text in records]
            held = [records.pop()] if first else []
            del rows[len(records) :]
            faults: dict[int, str] = {}
            for index, row in enumerate(rows) if self._free and not is_regular else ():
                if len(row) > len(self.header):
                    rows[index] = self._aligned(row, records[index][0], faults)
            yield [line for line, _ in records], rows, faults

    def _joined(self, lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
        """With each line that goes on with a text added to its record."""
        records: list[tuple[int, list[str]]] = []
        cells, width = 0, len(self.header)
        for number, line in lines:
            row = line.split(self.separator)
            is_open = 1 < cells < width or (cells >= width and self._texts[-1] == width - 1)
            if is_open and not self._begins_record(row):
                records[-1][1].append(line)
                cells += len(row) - 1
            else:
                records.append((number, [line]))
                cells = len(row)
        return [(number, "\n".join(parts).rstrip("\n")) for number, parts in records]

    def _begins_record(self, row: Row) -> bool:
        if row == self.header or (len(row) >= len(self.header) and any(self._readings(row))):
            return True
        shape = _SHAPES.get(self.names[0])
        return len(row) > 1 and self._texts[0] > 0 and bool(shape and shape(row[0]))

    def _aligned(self, row: Row, line: int, faults: dict[int, str]) -> Row:
        readings = list(islice(self._readings(row), 50))
        if self.separator == "," and readings:  # `cpu=4` is no part of a text next to its list
            most = max(map(self._tres_length, readings))
            readings = [reading for reading in readings if self._tres_length(reading) == most]
        fixed = {
            tuple(
                cell for name, cell in zip(self.names, reading, strict=True) if name not in _LOOSE
            )
            for reading in readings
        }
        if len(fixed) != 1:
            faults[line] = (
                f"a text holds the separator {self.separator!r}, and it is not clear which; "
                "export with another, such as sacct --delimiter '^|^'"
            )
        return readings[0] if readings else row

    def _tres_length(self, row: Row) -> int:
        return sum(len(cell) for name, cell in zip(self.names, row, strict=True) if "tres" in name)

    def _readings(self, row: Row) -> Iterator[Row]:
        """The ways to read the cells as the columns, with the extra ones as late as can be."""
        dead_ends: set[tuple[int, int]] = set()

        def onward(place: int, first: int) -> Iterator[Row]:
            if place == len(self.names):
                yield from [[]] * (first == len(row))
                return
            extra = len(row) - first - (len(self.names) - place) if place in self._free else 0
            least = extra if place == self._free[-1] else 0
            shape, found = _SHAPES.get(self.names[place]), False
            for end in range(first + least + 1, first + min(extra, least + _MOST_EXTRA) + 2):
                cell = self.separator.join(row[first:end])
                if (place + 1, end) not in dead_ends and (shape is None or shape(cell)):
                    for rest in onward(place + 1, end):
                        found = True
                        yield [cell, *rest]
            if not found:
                dead_ends.add((place, first))

        return onward(0, 0)
