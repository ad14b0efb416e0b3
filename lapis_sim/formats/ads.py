"""Records of named values: ClassAds in `-long` form, history files, and JSON."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from math import nan
from pathlib import Path
from typing import Any

import msgspec

from lapis_sim.core import limits
from lapis_sim.core.errors import InputError, excerpt
from lapis_sim.core.memo import Memo
from lapis_sim.core.values import Expression, Value
from lapis_sim.formats.cells import to_number
from lapis_sim.formats.records import Batch
from lapis_sim.formats.text import blocks, read_text
from lapis_sim.matching.text import NOW, from_old_syntax, references, to_source

ATTRIBUTE = re.compile(r"^[ \t]*([A-Za-z_][\w.]*)[ \t]*=")
#: An empty line or a history file's banner
_BETWEEN_ADS = re.compile(r"(\n(?=[\n* \t])(?:(?:\*\*\*.*|[ \t]*)\n)+)")
_NOT_DATA = re.compile(r"\s*(?:$|#|--|\*\*\*)")
_INTEGER = re.compile(r"-?\d{1,18}")
_REAL = re.compile(r"-?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?")
_STRING = re.compile(r'"((?:[^"]|\\")*)"')
_WORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None}
_BATCH = 2048

Ad = dict[str, Any]


class AdBatch(Batch):
    def __init__(
        self, path: Path, lines: Sequence[int], ads: list[Ad], decode: Callable[[Any], Value]
    ) -> None:
        self._spellings: dict[str, list[str]] = {}
        for spelling in sorted(set().union(*ads)):
            if not spelling.lstrip().startswith("#"):
                self._spellings.setdefault(spelling.strip().lower(), []).append(spelling)
        super().__init__(path, lines, self._spellings)
        self._ads = ads
        self._decode = decode
        self.real_ads = "mytype" in self.names or "requirements" in self.names

    def _cells(self, name: str) -> list[Any]:
        spellings = self._spellings.get(name.lower(), [name])
        if len(spellings) == 1:
            spelling = spellings[0]
            return [ad.get(spelling) for ad in self._ads]
        return [
            next((ad[key] for key in reversed(ad) if key in spellings), None) for ad in self._ads
        ]

    def values(self, name: str) -> list[Value]:
        return list(map(self._decode, self._cells(name)))

    def texts(self, name: str) -> Sequence[str]:
        return ["" if value is None else str(value) for value in self._evaluated(name)]

    def numbers(self, name: str) -> Sequence[float]:
        return [
            float(value) if type(value) in (int, float) else self._number(index, name, value)
            for index, value in enumerate(self._evaluated(name))
        ]

    def _number(self, index: int, name: str, value: Value) -> float:
        if value is None:
            return nan
        try:
            return to_number(str(value), None if "," in str(value) else ".")
        except ValueError as error:
            return self.fault(index, name, value, str(error))

    def _evaluated(self, name: str) -> list[Any]:
        """The column, with each expression replaced by its value in its own ad."""
        values = self.values(name)
        texts = {value for value in values if type(value) is Expression}
        if not texts:
            return values
        from lapis_sim.matching import library

        columns: dict[str, list[Any]] = {}
        pending = {name.lower()}
        while pending:
            needed = pending.pop()
            # An expression that reads the clock is taken at the time of the submit.
            source = "QDate" if needed == NOW.lower() else needed
            inputs = self.values(source)
            columns[needed] = list(map(to_source, inputs))
            for text in {to_source(value) for value in inputs if type(value) is Expression}:
                named = {reference.name for reference in references(text)}
                pending |= (set(self.names) if "*" in named else named) - columns.keys()
        results: Memo[Any, Any] = Memo(library.Evaluator(name, list(columns), ()))
        for index, sources in enumerate(zip(*columns.values(), strict=True)):
            if type(values[index]) is Expression:
                try:
                    result = results[sources]
                except InputError as error:
                    self.faults.setdefault(index, f"{name}: {error}")
                    result = None
                unknown = result is library.UNDEFINED or result is library.ERROR
                values[index] = None if unknown else result
        return values


def _from_long(cell: str | None) -> Value:
    if cell is None:
        return None
    cell = cell.strip()
    if _INTEGER.fullmatch(cell):
        return int(cell)
    if _REAL.fullmatch(cell):
        return float(cell)
    if string := _STRING.fullmatch(cell):
        return string[1].replace('\\"', '"')
    if cell.lower() in _WORDS:
        return _WORDS[cell.lower()]
    return Expression(from_old_syntax(cell))


def _from_json(cell: Any) -> Value:
    if type(cell) is str and cell.startswith("/Expr(") and cell.endswith(")/"):
        return Expression(cell[6:-2])
    return cell  # type: ignore[no-any-return]


def read_long(path: Path, skip: int = 0) -> Iterator[AdBatch]:
    """Of an attribute that an ad repeats, the last value holds, as in HTCondor."""
    decode: Memo[str | None, Value] = Memo(_from_long)
    line, rest = skip + 1, ""
    for _, block in chain(blocks(path, skip, size=1 << 19), [(0, "\n\n")]):
        *parts, rest = _BETWEEN_ADS.split(rest + block)
        if len(rest) > 4 * limits.LINE_LENGTH:
            raise InputError.at(path, line, "the ad does not end; put an empty line between ads")
        lengths = [part.count("\n") for part in parts]
        *starts, line = accumulate(lengths, initial=line)
        ads: list[Ad] = []
        lines, faults = [], {}
        for start, text in zip(starts[::2], parts[::2], strict=True):
            try:
                ad = dict([line.split("=", 1) for line in text.split("\n")])
            except ValueError:
                start, ad, fault = _untidy_ad(start, text)
                if fault:
                    faults[len(ads)] = fault
                elif not ad:
                    continue
            lines.append(start)
            ads.append(ad)
        if ads:
            batch = AdBatch(path, lines, ads, decode.__getitem__)
            batch.faults.update(faults)
            yield batch


def _untidy_ad(start: int, text: str) -> tuple[int, Ad, str | None]:
    """The ad without comments, with its first line; or the line of a fault, and the fault."""
    numbered = enumerate(text.split("\n"), start)
    data = {number: line for number, line in numbered if not _NOT_DATA.match(line)}
    ad = dict(line.split("=", 1) for line in data.values() if "=" in line)
    for number, line in data.items():
        if "=" not in line:
            return number, ad, f"{excerpt(line)} is not of the form `Name = value`"
    return min(data, default=start), ad, None


def read_json(path: Path) -> Iterator[AdBatch]:
    """A list of objects, or one object a line."""
    data = read_text(path, limits.JSON).encode()
    records: list[bytes | msgspec.Raw]
    if data.lstrip().startswith(b"["):
        records = decode_json(path, data, 1, list[msgspec.Raw])
    elif data.split(b"\n", 1)[0].rstrip().endswith(b"}"):
        records = [line for line in data.split(b"\n") if line.strip()]
    else:
        records = [data]
    line, position, counted = 1, 0, 0
    for first in range(0, len(records), _BATCH):
        lines, ads = [], []
        for record in records[first : first + _BATCH]:
            position = data.index(record, position)
            line += data.count(b"\n", counted, position)
            counted, position = position, position + len(record)
            lines.append(line)
            ads.append(decode_json(path, record, line, dict))
        yield AdBatch(path, lines, ads, _from_json)


def decode_json(path: Path, data: Any, line: int, kind: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        raise InputError.at(path, line, f"expected an object for each record ({error})") from None
    except msgspec.DecodeError as error:
        place = re.search(r" \(byte (\d+)\)", str(error))
        line += bytes(data).count(b"\n", 0, int(place[1]) if place else len(data))
        raise InputError.at(path, line, re.sub(r" \(byte \d+\)", "", str(error))) from None
    except RecursionError:
        raise InputError.at(path, line, "the JSON nests too deeply") from None
