"""The rows of `sacct --parsable2`, which quotes nothing: a cell may hold `|` and line breaks."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from lapis_sim.formats.table import BLANKS, Row, Rows, Table
from lapis_sim.formats.text import blocks

_FREE_TEXT = frozenset(
    "jobname comment admincomment systemcomment submitline constraints workdir extra container "
    "stdin stdout stderr licenses".split()
)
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
        ("user account partition qos group cluster", r"[\w.,@$\\-]*"),
        ("reqtres alloctres", r"(\w.*=.*)?"),
        ("constraints", r"([\w\[(!].*[\w\])]|\w)?"),
        ("workdir", r"(/.*)?"),
    )
    for name in names.split()
}
#: A line that has more separators too many is refused without a search
_MOST_EXTRA = 40


class SacctTable(Table):
    #: False once a spreadsheet has saved the file, and so put quotes where they are needed
    unquoted = False

    @cached_property
    def _free(self) -> list[int]:
        return [place for place, name in enumerate(self.names) if name in _FREE_TEXT]

    def _rows(self) -> Iterator[Rows]:
        if not self.unquoted or self.separator == BLANKS:
            yield from super()._rows()
            return
        # The last record of a block is held back, since the next block may go on with it.
        held: list[tuple[int, str]] = []
        for first, block in chain(blocks(self.path, self.skip), [(0, "")]):
            records = held + list(enumerate(block.removesuffix("\n").split("\n"), first))
            rows = [text.split(self.separator) for _, text in records]
            is_regular = set(map(len, rows)) == {len(self.header)}
            if self._free and not is_regular:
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
            is_open = 1 < cells < width or (cells >= width and self._free[-1] == width - 1)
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
        return len(row) > 1 and self._free[0] > 0 and bool(shape and shape(row[0]))

    def _aligned(self, row: Row, line: int, faults: dict[int, str]) -> Row:
        readings = list(islice(self._readings(row), 50))
        fixed = {
            tuple(cell for place, cell in enumerate(reading) if place not in self._free)
            for reading in readings
        }
        if len(fixed) != 1:
            faults[line] = (
                f"a text holds the separator {self.separator!r}, and it is not clear which; "
                "export with another, such as sacct --delimiter '^|^'"
            )
        return readings[0] if readings else row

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
