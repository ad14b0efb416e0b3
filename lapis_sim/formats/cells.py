"""Numbers, durations and other values as people and spreadsheets spell them."""

import re
from collections.abc import Iterable, Sequence
from math import isfinite, nan

from lapis_sim.support.values import Value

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
_DURATION = re.compile(r"(?:(\d+)(?:[-+]| days?,? ))?(?:(\d+):)?(\d+):(\d+(?:[.,]\d*)?)")
_AMOUNT = re.compile(r"(\d+(?:[.,]\d*)?) ?(?:([kmgtp])(?:i?b)?)?")
_SPREADSHEET_ID = re.compile(r"(\d{1,3}(?:[,' ]\d{3})+|\d+)(?:[.,]0+)?")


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


def to_seconds(text: str) -> float:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError("is not a duration such as 5-00:00:00, 01:30:00 or 02:15")
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    if found[1] and not found[2]:  # days-hours:minutes
        hours, minutes, seconds = minutes, seconds, 0.0
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def to_amount(text: str, plain: float = 1.0) -> float:
    """K, M, G and so on are powers of 1,024, as in Slurm and HTCondor; no letter means `plain`."""
    if not (found := _AMOUNT.fullmatch(text.lower())):
        raise ValueError("is not an amount such as 12, 2800M or 4G")
    unit = 1024.0 ** ("kmgtp".index(found[2]) + 1) if found[2] else plain
    return float(found[1].replace(",", ".")) * unit


def whole_ids(texts: Sequence[str]) -> Sequence[str]:
    """For a column of whole numbers, which a spreadsheet may have written as 1001.0 or 1,001."""
    if not any(map("".join(texts).__contains__, "., '")):
        return texts
    found = map(_SPREADSHEET_ID.fullmatch, texts)
    return [
        re.sub(r"\D", "", number[1]) if number else text
        for text, number in zip(texts, found, strict=True)
    ]
