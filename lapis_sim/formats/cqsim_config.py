"""CQSim's config files: lines of `key=value`, with `;` before a comment."""

from math import isfinite, isnan
from pathlib import Path
from typing import Any

from lapis_sim.formats.text import read_text
from lapis_sim.support.errors import InputError, excerpt, suggest

_PARAMETERS = {
    "size": "depth",
    "win_size": "window",
    "check_size": "window_permuted",
    "check_size_in": "window_permuted",
    "max_start_size": "window_started",
    "start_max_size": "window_started",
}
_ELEMENT = "element"
#: The numbers of the lines that may be repeated
_ITEMS = {
    "adapt_item": "parameter, 0 to set or 1 to add, amount, low, high",
    "bound_item": "parameter, min, max",
}
_SINGLE = ("adapt_data_name", "adapt_data_para", "check_data_name", "check_data_para", "avg_uti")
#: Under each module's own name, CQSim keeps the trend
_TRENDS = ("ad_bf", "ad_win", "ad_alg")


def read_config(path: Path) -> list[tuple[int, str, str]]:
    """Line, key and value of each setting."""
    settings = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith((";", "#")):
            key, equals, value = line.partition("=")
            if not equals:
                raise InputError.at(path, number, f"{excerpt(line)} is not of the form key=value")
            settings.append((number, key.strip().lower(), value.strip()))
    return settings


def read_rules(path: Path) -> list[dict[str, Any]]:
    """The rules of an adaptation file. A number in the score is called p0, p1, ... by its place."""
    return _RuleFile(path).rules()


class _RuleFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, list[tuple[int, list[str]]]] = {k: [] for k in (*_SINGLE, *_ITEMS)}
        #: The line that is being read, for errors
        self._line: int | None = None
        for self._line, written, value in read_config(path):
            key = _respelled(written)
            if key not in self._lines:
                raise self._error(f"unknown key {excerpt(written)}; {suggest(key, self._lines)}")
            if key in _SINGLE and self._lines[key]:
                raise self._error(f"{written} is given twice")
            if cells := [cell.strip().lower() for cell in value.rstrip(", ").split(",") if value]:
                self._lines[key].append((self._line, cells))

    def _error(self, cause: str) -> InputError:
        return InputError.at(self._path, self._line, cause)

    def _cells(self, key: str, *default: str) -> list[str]:
        self._line, cells = next(iter(self._lines[key]), (None, list(default)))
        return cells

    def _numbers(self, key: str, cells: list[str]) -> list[float]:
        try:
            if not any(map(isnan, numbers := list(map(float, cells)))):
                return numbers
        except ValueError:
            pass
        raise self._error(f"{key} takes numbers, not {excerpt(','.join(cells))}")

    def rules(self) -> list[dict[str, Any]]:
        names, observed = self._parameters(), self._observed()
        bounds: dict[str, dict[str, float]] = {}
        for self._line, cells in self._lines["bound_item"]:  # noqa: B020
            name, (least, most) = self._item("bound_item", cells, names)
            if name in bounds or least > most:
                raise self._error("a parameter has one bound_item, whose min is not above its max")
            bounds[name] = {"min": least, "max": most}
        rules = []
        for self._line, cells in self._lines["adapt_item"]:  # noqa: B020
            name, (adds, amount, low, high) = self._item("adapt_item", cells, names)
            if adds not in (0, 1):
                raise self._error(f"the second number is 0 to set or 1 to add, not {adds:g}")
            if low >= high:
                raise self._error(f"the rule never fires, as no value is in [{low:g}, {high:g})")
            if name == "depth" and not adds and amount < 1:
                raise self._error("a size counts the head of the queue, so it is at least 1")
            rule = {"add" if adds else "set": amount, "low": low, "high": high}
            numbers = {k: v for k, v in (rule | bounds.get(name, {})).items() if isfinite(v)}
            rules.append({"parameter": name, **observed, **numbers})
        if not rules:
            raise InputError.at(self._path, None, "there is no adapt_item, so nothing would adapt")
        return rules

    def _item(self, key: str, cells: list[str], names: list[str]) -> tuple[str, list[float]]:
        index, *numbers = self._numbers(key, cells)
        if len(numbers) != _ITEMS[key].count(","):
            raise self._error(f"{key} takes these numbers: {_ITEMS[key]}")
        if index not in range(len(names)):
            raise self._error(f"adapt_data_name has no parameter {index:g}; they count from 0")
        return names[int(index)], numbers

    def _parameters(self) -> list[str]:
        if not (names := self._cells("adapt_data_name")):
            raise self._error("adapt_data_name is missing: it lists the parameters that adapt")
        for name in names:
            if name not in (known := [*_PARAMETERS, _ELEMENT]):
                raise self._error(f"{excerpt(name)} is no parameter; {suggest(name, known)}")
        places = dict(enumerate(self._cells("adapt_data_para")))
        if any(
            name == _ELEMENT and not places.get(i, "").isdecimal() for i, name in enumerate(names)
        ):
            raise self._error("adapt_data_para must give each element's place in the score, from 0")
        return [_PARAMETERS.get(name) or f"p{int(places[i])}" for i, name in enumerate(names)]

    def _observed(self) -> dict[str, Any]:
        spans = self._numbers("avg_uti", self._cells("avg_uti", "600", "3600"))
        if not all(span > 0 and isfinite(span) for span in spans):
            raise self._error("avg_uti lists spans of time, each above 0")
        name = _respelled(",".join(self._cells("check_data_name")))
        if name not in ("", "avg_uti", *_TRENDS):
            raise self._error(
                f"check_data_name is one of {', '.join(_TRENDS)} for the trend, or avg_uti; not "
                f"{excerpt(name)}. To observe the queue, give rules in scheduler.adapt"
            )
        which = ",".join(self._cells("check_data_para", "0" if name == "avg_uti" else "1"))
        if name == "avg_uti" or (not name and which == "0"):
            if which not in map(str, range(len(spans))):
                raise self._error("check_data_para is the place of a span in avg_uti, from 0")
            return {"observe": "utilisation", "span": spans[int(which)]}
        if which != "1":
            raise self._error(f"check_data_para is 1 for the trend, not {excerpt(which)}")
        self._cells("avg_uti")
        short, long, *more = spans if len(spans) > 1 else (*spans, 3600.0)
        if more or short >= long:
            raise self._error("for the trend, avg_uti is a short span and then a longer one")
        return {"observe": "trend", "span": short, "long_span": long}


def _respelled(key: str) -> str:
    """Older versions of CQSim write `ave_uti`."""
    return "avg_uti" if key == "ave_uti" else key
