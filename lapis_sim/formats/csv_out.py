"""Writing tables as CSV, a column at a time, which is several times faster than by rows."""

import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

import msgspec

#: Text that a spreadsheet would run, and text that looks as if it had been guarded already
FORMULA = r"'*[=+\-@\t\r]"
_FORMULA = re.compile(FORMULA)
_ROWS = 1024


def guard(text: str) -> str:
    """The text with an apostrophe before it, if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _text_cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None or value != value else str(value)
    text = guard(value)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def _numbers(values: Sequence[float]) -> list[str]:
    """JSON's numbers are the shortest that read back exactly, and it writes NaN as null."""
    return msgspec.json.encode(values).decode()[1:-1].replace("null", "").split(",")


def _cells(column: Sequence[Any]) -> Sequence[str]:
    if isinstance(column, array):
        return _numbers(column.tolist())
    types = set(map(type, column))
    if types <= {int, float} and isfinite(sum(column)):
        return _numbers(column)
    if types != {str}:
        return list(map(_text_cell, column))
    if not re.search(r"""[",;\t\r\n'=+\-@]""", "".join(column)):
        return column
    cells = {text: _text_cell(text) for text in set(column)}
    return list(map(cells.__getitem__, column))


def csv_text(table: Mapping[str, Sequence[Any]]) -> Iterator[str]:
    """The table's text, in pieces. Missing values are empty cells."""
    yield ",".join(map(_text_cell, table)) + "\n"
    for start in range(0, len(next(iter(table.values()), ())), _ROWS):
        columns = [_cells(column[start : start + _ROWS]) for column in table.values()]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"
