"""Which class a job is of: by a column's values, in bins, or by a condition such as `gpus>0`."""

import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from lapis_sim.formats.columns import letters
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.model.trace import Trace
from lapis_sim.settings.typed import Mebibytes, Number, Scalar, Seconds, convert
from lapis_sim.support.errors import InputError, excerpt, suggest

Column = Sequence[Any]
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
#: The upper ends of the bins that need not be asked for
_USUAL_EDGES: dict[str, Sequence[Scalar]] = {
    "size": [4**power for power in range(8)],
    "length": ["1 min", "10 min", "1 h", "6 h", "1 d"],
}
#: Names that hold where the trace has no column of its own that is called so
_NUMBERS = {
    "cores": "size cores cpus requested_number_of_resources",
    "runtime": "length runtime",
    "limit": "limit requested_time",
    "nodes": "nodes",
}
_OTHER_WORDS = {"user": "owner", "account": "group"}
_TIMES = ("length", "runtime", "limit", "deadline", "requestwalltime")
_TIME_UNITS = (86400, "d"), (3600, "h"), (60, "min")


class JobClass(NamedTuple):
    """The jobs for which a condition holds."""

    by: str
    relation: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "JobClass | None":
        """None if the text is only a column's name."""
        found = re.fullmatch(r"\s*([^<>=!]+?)\s*([<>!=]=|[<>=])\s*(.*?)\s*", text, re.DOTALL)
        return found and cls(found[1], found[2].replace("==", "="), found[3].strip("\"'"))

    def __str__(self) -> str:
        return f"{self.by.lower()}{self.relation}{self.value}"


class Classifier:
    """Sorts the rows of a trace into classes. Names are taken in any letter case.

    :param key: the setting that messages name
    :param bins: for columns of numbers, the upper end of each bin
    :param columns: more columns, which go before the trace's own
    """

    def __init__(
        self,
        trace: Trace,
        key: str,
        bins: Mapping[str, Sequence[Scalar]] = {},
        columns: Mapping[str, Column] = {},
    ) -> None:
        self._trace, self._key = trace, key
        self._readers = _readers(trace, columns)
        self._names = {letters(name): name for name in self._readers}
        own = {*trace.attribute_names, *columns}
        given = {name: edges for name, edges in _USUAL_EDGES.items() if name not in own}
        given |= {self.known_as(name): edges for name, edges in bins.items()}
        self._edges = {
            name: sorted({self._amount(name, edge) for edge in edges})
            for name, edges in given.items()
        }

    def knows(self, by: str) -> bool:
        return letters(by.strip()) in self._names

    def known_as(self, by: str) -> str:
        """The column's name here. An unknown one is refused."""
        name = by.strip().lower()
        if not self.knows(name):
            hint = suggest(name, sorted(self._readers))
            hint = hint if len(hint) < 600 else "`lapis-sim inspect` lists the trace's columns"
            raise InputError(f"{self._key}: the jobs have no column {excerpt(by)}; {hint}")
        return name if name in self._readers else self._names[letters(name)]

    def load(self, names: Sequence[str]) -> None:
        """Fetch what these columns need in one reading of the files."""
        known = map(self.known_as, names)
        self._trace.load_attributes(name for name in known if self._readers[name] is None)

    def classes(self, by: str) -> dict[str, list[int]]:
        """The rows of each value or bin that occurs: numbers first, rising. No value is ""."""
        name = self.known_as(by)
        cells: dict[Any, list[int]] = {}
        for row, cell in enumerate(self._column(name)):
            # NaN equals nothing, and a list of a JSON file can be no key.
            key = str(cell) if isinstance(cell, list | dict) else cell if cell == cell else None
            cells.setdefault(key, []).append(row)
        label = self._binning(name, list(cells)) if self._edges.get(name) else _text
        found: dict[str, list[int]] = {}
        for cell in sorted(cells, key=_rank):
            found.setdefault(label(cell), []).extend(cells[cell])
        return found

    def rows(self, chosen: JobClass) -> list[int]:
        """Those of one class, rising. A value that no job has is tried in any letter case."""
        name = self.known_as(chosen.by)
        if chosen.relation in ORDERINGS:
            holds, bound = ORDERINGS[chosen.relation], self._amount(name, chosen.value)
            numbers = self._numbers(name, self._column(name))
            return [row for row, n in enumerate(numbers) if n is not None and holds(n, bound)]
        classes, value = self.classes(name), chosen.value
        same = [value] if value in classes else [v for v in classes if v.lower() == value.lower()]
        rows = {row for each in same for row in classes[each]}
        if not rows:
            rows = self._rows_with_amount(name, value)
        wanted = chosen.relation == "="
        return [row for row in range(len(self._trace)) if (row in rows) == wanted]

    def why_empty(self, chosen: JobClass) -> str:
        """For a class without a job."""
        values = [value for value in self.classes(chosen.by) if value]
        hint = suggest(chosen.value, values)
        helps = chosen.relation == "=" and len(hint) < 300
        return f"no job is of the class {excerpt(chosen)}" + f"; {hint}" * helps

    def _rows_with_amount(self, name: str, value: str) -> set[int]:
        try:
            amount = self._amount(name, value)
        except InputError:
            return set()
        return {row for row, cell in enumerate(self._column(name)) if _number(cell) == amount}

    def _column(self, name: str) -> Column:
        read = self._readers[name]
        return read() if read else self._trace.attribute(name) or [None] * len(self._trace)

    def _numbers(self, name: str, cells: Column) -> list[float | None]:
        numbers = list(map(_number, cells))
        for cell, number in zip(cells, numbers, strict=True):
            if number is None and _text(cell):
                cause = f"{name} has {excerpt(cell)}, which is no number"
                raise InputError(f"{self._key}: {cause}, so it has no bins and no < or >")
        return numbers

    def _amount(self, name: str, given: Scalar) -> float:
        """In the column's own unit."""
        key = f"{self._key}: {name}"
        if name.endswith(("memory", "disk")) and _number(given) is None:
            mebibytes: float = convert(given, Mebibytes, key)
            return mebibytes * (MIB / KIB if name.endswith("disk") else 1)
        return convert(given, Seconds if _is_time(name) else Number, key)

    def _binning(self, name: str, cells: Column) -> Callable[[Any], str]:
        edges, numbers = self._edges[name], self._numbers(name, cells)
        shown = _time_text if _is_time(name) else _text
        counts = name in _NUMBERS["cores"].split() and all(edge % 1 == 0 for edge in edges)
        labels = ["1" if counts and edges[0] == 1 else f"up to {shown(edges[0])}"]
        for low, high in pairwise(edges):
            span = shown(low + counts), shown(high)
            labels.append(" to ".join(dict.fromkeys(span)))
        labels.append(f"over {shown(edges[-1])}")
        return {
            cell: "" if number is None else labels[bisect_left(edges, number)]
            for cell, number in zip(cells, numbers, strict=True)
        }.__getitem__


def _readers(trace: Trace, columns: Mapping[str, Column]) -> dict[str, Callable[[], Column] | None]:
    """None stands for an attribute, which is still in the files."""

    def held(column: Column) -> Callable[[], Column]:
        return lambda: column

    def amounts(name: str, unit: float = 1) -> Callable[[], Column]:
        return lambda: [amount / unit for amount in trace.column(name)]

    def attribute(name: str) -> Callable[[], Column]:
        return lambda: trace.attribute(name) or ()

    found: dict[str, Callable[[], Column] | None] = {}
    for name, words in _NUMBERS.items():
        found |= dict.fromkeys(words.split() if name in trace.numbers else (), amounts(name))
    found |= dict.fromkeys(trace.attribute_names)
    units = {"memory": MIB, "disk": KIB}
    for name in trace.numbers:
        if name in units or name.startswith("request:"):
            word, read = name.removeprefix("request:"), amounts(name, units.get(name, 1))
            found |= {word: read, f"requested_{word}": read}
    own = {**trace.labels, "owner": trace.owners, "job_id": trace.ids, **columns}
    found |= {name.lower(): held(column) for name, column in own.items()}
    for word, name in _OTHER_WORDS.items():
        if word not in found and name in found:
            found[word] = found[name] or attribute(name)
    return found


def _is_time(name: str) -> bool:
    return name in _TIMES or name.endswith("time")


def _number(cell: Any) -> float | None:
    try:
        number = float(cell)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number == number else None


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell) if cell.is_integer() else cell)
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def _time_text(seconds: float) -> str:
    whole = ((size, unit) for size, unit in _TIME_UNITS if seconds and seconds % size == 0)
    size, unit = next(whole, (1, "s"))
    return f"{_text(seconds / size)} {unit}"


def _rank(cell: Any) -> tuple[bool, bool, float, str]:
    number, text = _number(cell), _text(cell)
    return not text, number is None, number or 0.0, text
