"""Numbers, dates and other values as people and spreadsheets spell them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from math import isfinite, nan

from lapis_sim.core.values import Value

MISSING = frozenset({"", "none", "undefined", "null", "nan", "na", "n/a", "#n/a", "unknown", "-"})

_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
#: 1.234 or 1,234: a fraction in some countries and a thousand in others
AMBIGUOUS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,eE])")
_SPELLINGS = {
    mark: re.compile(
        rf"(?:{_GROUPED.format(f'[{group} ’]')}|[+-]?\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"  # noqa: RUF001
    )
    for mark, group in ((".", ",'\u00a0\u202f"), (",", ".'\u00a0\u202f"))
}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4})\b,?(.*)")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_YEAR_FIRST = re.compile(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})(?!\d)(.*)")
_TIME_OF_DAY = re.compile(r"[ T]*(?:(\d{1,2})(:\d\d(?::[\d.,]+)?))? *([AP]M)? *(.*)")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first cell shows which can be read in one way only."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def to_number(cell: str, mark: str | None) -> float:
    """Raises ValueError with the cause. `mark` is the file's decimal mark, if it is known."""
    cell = cell.strip()
    if cell.lower() in MISSING:
        return nan
    if AMBIGUOUS.fullmatch(cell.lstrip("+-")):
        if mark is None:
            raise ValueError("could be a fraction or thousands; write numbers without grouping")
    else:
        mark = decimal_mark([cell]) or "."
    try:
        if _SPELLINGS[mark].fullmatch(cell):
            return float(re.sub(rf"[^\deE+{mark}-]", "", cell).replace(",", "."))
        return float(cell)
    except ValueError:
        raise ValueError("is not a number") from None


def to_value(cell: str, mark: str | None) -> Value:
    """A cell of a column whose type is not known."""
    word = cell.lower()
    if word in MISSING:
        return None
    if word in ("true", "false"):
        return word == "true"
    if re.fullmatch(r"[+-]?\d{1,18}", cell):
        return int(cell)
    if _SPELLINGS[mark or "."].fullmatch(cell) and re.match(r"[+-]?[.,]?\d", cell):
        number = to_number(cell, mark or ".")
        if isfinite(number):
            return number if (mark or ".") in cell or "e" in word else int(number)
    return cell


def to_dates(cells: list[str]) -> list[float | str]:
    """For each cell its Unix time, or why it has none. A date without a zone is taken as UTC."""
    found = [match for match in map(_DAY_AND_MONTH.fullmatch, cells) if match]
    day_first = any(match[2] == "." or int(match[1]) > 12 for match in found)
    month_first = any(int(match[3]) > 12 for match in found)
    return [_to_date(cell, day_first, month_first) for cell in cells]


def _to_date(cell: str, day_first: bool, month_first: bool) -> float | str:
    if cell.lower() in MISSING:
        return nan
    if match := _DAY_AND_MONTH.fullmatch(cell):
        first, _, second, year, rest = match.groups()
        if day_first == month_first and int(first) != int(second):
            return "could have the day or the month first; write it as YYYY-MM-DD"
        month, day = (second, first) if day_first else (first, second)
    elif _ISO.fullmatch(cell):
        return _timestamp(cell)
    elif match := _YEAR_FIRST.fullmatch(cell):
        year, month, day, rest = match.groups()
    else:
        return "is neither a number of seconds nor a date such as 2024-01-31 12:00:00"
    clock = _TIME_OF_DAY.fullmatch(rest.upper())
    hour, minutes, half, zone = clock.groups("") if clock else ("", "", "", rest)
    hours = int(hour or 0) % 12 + 12 * (half == "PM") if half else int(hour or 0)
    zone = zone.removeprefix("UTC").removeprefix("GMT")
    return _timestamp(f"{year}-{month:0>2}-{day:0>2}T{hours:02}{minutes or ':00'}{zone}")


def _timestamp(iso: str) -> float | str:
    try:
        date = datetime.fromisoformat(iso)
    except ValueError:
        return "is not a valid date"
    return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
