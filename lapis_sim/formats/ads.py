"""Records of named values, which may be ClassAd expressions."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from math import inf, nan
from pathlib import Path
from typing import Any

from lapis_sim.formats.columns import renamed
from lapis_sim.formats.records import Batch
from lapis_sim.matching.outcomes import outcomes_among
from lapis_sim.matching.text import NOW, Source, references, to_source
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo
from lapis_sim.support.values import Expression, Value

Ad = dict[str, Any]

#: A slot that is like no real one, to find out whether an expression reads it
_PROBE = {
    prefix + resource: 1_000_003
    for prefix in ("", "total", "totalslot", "detected")
    for resource in ("cpus", "memory", "disk", "gpus")
}
#: These are text, which `-af:l` prints without quotes
_TEXTS = frozenset(
    "owner user acctgroup acctgroupuser accountinggroup globaljobid name machine cmd iwd "
    "jobbatchname concurrencylimits opsys arch".split()
)
_BARE_TEXT = re.compile(r'(?!(?:my|target)\.)[^"()?]+', re.IGNORECASE)


class Syntax:
    """What the batches of one file share.

    :param decode: gives a cell's value; by default the cell is one
    :param raw_numbers: whether `float` reads a cell as `decode` would
    """

    def __init__(
        self,
        decode: Callable[[Any], Value] = lambda cell: cell,
        renames: Mapping[str, str] = {},
        raw_numbers: bool = False,
    ) -> None:
        self.decode, self.renames, self.raw_numbers = decode, renames, raw_numbers
        self.results: Memo[tuple[str, ...], Memo[Any, Any]] = Memo(_results_of)


def _results_of(names: tuple[str, ...]) -> Memo[Any, Any]:
    """The values of the first attribute, by the sources of all and then those of the probe."""
    from lapis_sim.matching import library

    evaluate = library.Evaluator(f"MY.{names[0]}", names, list(_PROBE))

    def value(sources: tuple[Source, ...]) -> Any:
        result = evaluate((*sources, *[None] * (len(names) + len(_PROBE) - len(sources))))
        return None if result is library.UNDEFINED or result is library.ERROR else result

    return Memo(value)


class AdBatch(Batch):
    def __init__(self, path: Path, lines: Sequence[int], ads: list[Ad], syntax: Syntax) -> None:
        written = sorted(key for key in set().union(*ads) if not key.lstrip().startswith("#"))
        names = [key.strip().lower() for key in written]
        self._spellings: dict[str, list[str]] = {}
        for key, name in zip(written, renamed(names, syntax.renames), strict=True):
            self._spellings.setdefault(name, []).append(key)
        self._spellings.pop("", None)
        super().__init__(path, lines, self._spellings)
        self._ads, self._syntax, self.renames = ads, syntax, syntax.renames
        self.real_ads = "mytype" in self.names or "requirements" in self.names

    def _cells(self, name: str) -> list[Any]:
        spellings = self._spellings.get(name.lower())
        if spellings is None:
            return [None] * len(self)
        if len(spellings) == 1:
            return list(map(dict.get, self._ads, repeat(spellings[0])))
        return [
            next((ad[key] for key in reversed(ad) if key in spellings), None) for ad in self._ads
        ]

    def values(self, name: str) -> list[Value]:
        values = list(map(self._syntax.decode, self._cells(name)))
        if name.lower() in _TEXTS and Expression in set(map(type, values)):
            return [str(value) if self._is_bare_text(value) else value for value in values]
        return values

    def _is_bare_text(self, value: Value) -> bool:
        return type(value) is Expression and value not in self and bool(_BARE_TEXT.fullmatch(value))

    def texts(self, name: str) -> Sequence[str]:
        if name not in self:
            return [""] * len(self)
        return ["" if value is None else str(value) for value in self._evaluated(name)]

    def _plain_numbers(self, name: str) -> Sequence[float] | None:
        if self._syntax.raw_numbers:
            with suppress(TypeError, ValueError):
                return list(map(float, self._cells(name)))
        values = self._evaluated(name)
        if set(map(type, values)) <= {int, float, type(None)}:
            return [nan if value is None else float(value) for value in values]
        return None

    def _evaluated(self, name: str, waiting: bool = False, on_probe: bool = False) -> list[Any]:
        """The column, with each expression replaced by its value in its own ad.

        While waiting, the ad is as it was before the job ran. On the probe, it faces a slot.
        """
        values = self.values(name)
        if Expression not in set(map(type, values)):
            return values
        columns = self._inputs(name.lower())
        slot = tuple(_PROBE.values()) if on_probe else ()
        for outcome in outcomes_among(set(columns)) if waiting else ():
            columns[outcome] = [None] * len(self)
        results = self._syntax.results[tuple(columns)]
        for index, sources in enumerate(zip(*columns.values(), strict=True)):
            if type(values[index]) is Expression:
                try:
                    values[index] = results[sources + slot]
                except InputError as error:
                    self.faults.setdefault(index, f"{name}: {error}")
                    values[index] = None
        return values

    def _inputs(self, name: str) -> dict[str, list[Source]]:
        """The column, and after it those that its expressions lead to."""
        columns: dict[str, list[Source]] = {}
        pending = {name}
        while pending:
            pending.remove(needed := min(pending))
            # An expression that reads the clock is taken at the time of the submit.
            inputs = self.values("QDate" if needed == NOW.lower() else needed)
            columns[needed] = list(map(to_source, inputs))
            for text in {value for value in inputs if type(value) is Expression}:
                named = {reference.name for reference in references(str(to_source(text)))}
                pending |= (set(self.names) if "*" in named else named) - columns.keys()
        return columns

    def reads_slot_or_outcome(self, name: str) -> dict[int, float]:
        if Expression not in set(map(type, self.values(name))):
            return {}
        final, probed = self._evaluated(name), self._evaluated(name, waiting=True, on_probe=True)
        if final == probed:
            return {}
        names_slot = not _PROBE.keys().isdisjoint(self._inputs(name.lower()))
        first = self._evaluated(name, waiting=True) if names_slot else probed
        amounts = [float(value) if type(value) in (int, float) else 0.0 for value in first]
        return {
            index: amounts[index] if on_slot == alone else inf
            for index, (last, on_slot, alone) in enumerate(zip(final, probed, first, strict=True))
            if last != on_slot
        }
