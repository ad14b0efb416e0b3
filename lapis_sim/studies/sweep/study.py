"""Which runs a sweep consists of."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any

import msgspec

from lapis_sim.scenario import STUDY_TABLES, Scenario, normal_path, read_toml, with_copies
from lapis_sim.settings.typed import PositiveCount, Settings, convert, normal_key
from lapis_sim.studies.sweep.own_figures import read_figures
from lapis_sim.support import bounds
from lapis_sim.support.copies import MEMORY, Copy
from lapis_sim.support.errors import InputError, suggest

#: Keys whose values repeat a case, and are no cases themselves
REPLICATE_KEYS = ("seed", "workload.slice")


class StudySettings(Settings, frozen=True, kw_only=True):
    """The `[study]` table."""

    seeds: tuple[int, ...] = ()
    slices: PositiveCount | None = None
    baseline: dict[str, Any] = msgspec.field(default_factory=dict)
    confidence: Annotated[float, msgspec.Meta(ge=0.5, le=0.9999)] = 0.95
    keep_tables: bool = False
    figures: Any = ()


@dataclass(frozen=True)
class Point:
    #: The value of each swept key, as it is shown
    labels: dict[str, Any]
    scenario: Scenario
    #: A scheduler class that was given as an object
    factory: Any

    @property
    def jobs(self) -> Hashable:
        """Equal for points that take the same jobs from the same trace."""
        given = self.scenario.workload
        where = frozenset((name, frozenset(values)) for name, values in given.where.items())
        part = given.since, given.before, given.anchor, given.count, given.slices, given.slice
        return given.files, where, given.bad_records, given.removals, given.as_submitted, part


class Study:
    """Every case, with every combination of the grid's values, for every replicate."""

    def __init__(
        self,
        scenario: Scenario,
        grid: Mapping[str, Any] | None = None,
        cases: Mapping[str, Mapping[str, Any]] | None = None,
        settings: Mapping[str, Any] | None = None,
        folder: Path = Path(),
    ) -> None:
        self._scenario, self._folder = scenario, folder
        self.settings: StudySettings = convert(settings or {}, StudySettings, "study")
        self.figures = read_figures(self.settings.figures, folder)
        listed: dict[str, Any] = convert(cases or {}, dict[str, dict[str, Any]], "cases")
        self._cases = {
            name: {key: with_copies(key, value) for key, value in _dotted(keys)}
            for name, keys in listed.items()
        }
        self.axes: dict[str, list[Any]] = {"case": list(self._cases)} if cases else {}
        for key, values in _dotted(convert(grid or {}, dict[str, Any], "sweep")):
            self._add_axis(key, values)
        if self.settings.seeds:
            self._add_axis("seed", self.settings.seeds)
        if slices := self.settings.slices:
            self._scenario = scenario.replace({"workload.slices": slices})
            self._add_axis("workload.slice", range(1, slices + 1))
        self.axes = dict(sorted(self.axes.items(), key=lambda axis: axis[0] in REPLICATE_KEYS))
        self.case_keys: list[str] = [key for key in self.axes if key not in REPLICATE_KEYS]
        self._check()
        #: As it was stated; empty for the default
        self.baseline: dict[str, Any] = self._baseline()

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], flags: Mapping[str, Any] = {}, **overrides: Any
    ) -> "Study":
        """`flags` are those of `Scenario.build`, and `overrides` keys of `[study]`."""
        path = Path(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder; run it, and add [sweep] to its scenario.toml")
        tables = {normal_key(name): table for name, table in read_toml(path).items()}
        grid, cases, settings = map(tables.get, STUDY_TABLES)
        scenario = Scenario.build(Scenario.load(path, ignore=STUDY_TABLES), **flags)
        try:
            settings = convert(settings or {}, dict[str, Any], "study") | overrides
            return cls(scenario, grid, cases, settings, path.parent)
        except InputError as error:
            raise InputError.at(path, None, str(error)) from None

    def _add_axis(self, key: str, values: Any) -> None:
        if key in self.axes:
            raise InputError(f"{key} is swept twice")
        if hasattr(values, "tolist"):  # from NumPy
            values = values.tolist()
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise InputError(f"sweep: {key} takes a list of one or more values")
        _refuse_size(len(values))
        self.axes[key] = values = [with_copies(key, value) for value in values]
        if len({label(value) for value in values}) < len(values):
            hint = "; classes go by their __name__" * any(map(callable, values))
            raise InputError(f"sweep: {key} lists a value twice{hint}")

    def _check(self) -> None:
        if not self.axes:
            raise InputError("nothing is swept: add [sweep], [cases.NAME], or seeds or slices")
        _refuse_size(len(self))
        fixed = {*self.axes, *["workload.slices"] * bool(self.settings.slices)}
        if self.settings.slices and "workload.slices" in self.axes:
            raise InputError("workload.slices is swept, and set by study.slices too")
        for name, keys in self._cases.items():
            if both := keys.keys() & fixed:
                raise InputError(f"{min(both)} is swept, and set by the case {name} too")

    def _baseline(self) -> dict[str, Any]:
        given = {key: label(value) for key, value in _dotted(self.settings.baseline)}
        for key, value in given.items():
            if key not in self.case_keys:
                raise InputError(f"study.baseline: {key} is not swept; {suggest(key, self.axes)}")
            if value not in (known := [label(each) for each in self.axes[key]]):
                hint = suggest(str(value), map(str, known))
                raise InputError(f"study.baseline: {key} is never {value}; {hint}")
        return given

    def __len__(self) -> int:
        return prod(map(len, self.axes.values()))

    def combinations(self) -> Iterator[tuple[Any, ...]]:
        return product(*self.axes.values())

    def labels(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.axes, map(label, values), strict=True))

    def point(self, values: Sequence[Any]) -> Point:
        changes = dict(zip(self.axes, values, strict=True))
        if self._cases:
            changes = {**self._cases[changes.pop("case")], **changes}
        factory = changes.get("scheduler.name")
        if callable(factory):
            changes["scheduler.name"] = label(factory)
        scenario = self._scenario.replace(changes, self._folder, whole=self.axes)
        if scenario.monitoring.differing():
            raise InputError("[monitoring] follows a single run; remove it from a sweep")
        return Point(self.labels(values), scenario, factory if callable(factory) else None)


def label(value: Any) -> Any:
    """A swept value, as a table's cell."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Copy):
        return value.removeprefix(MEMORY)
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Copy):
        return label(value[0])
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | Mapping):
        return msgspec.json.encode(value, enc_hook=str).decode()
    if isinstance(value, partial):
        given = [*map(label, value.args), *(f"{k}={label(v)}" for k, v in value.keywords.items())]
        return f"{label(value.func)}({', '.join(map(str, given))})"
    return getattr(value, "__name__", str(value))


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in labels.items())


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A dotted key that lacks its quotes is a nested table in TOML."""
    for name, value in table.items():
        key = prefix + name
        if isinstance(value, Mapping) and value and normal_path(key) != "workload.files":
            yield from _dotted(value, f"{key}.")
        else:
            values = value if isinstance(value, list) else [value]
            is_name = normal_key(key) == "scheduler" and not any(
                isinstance(v, dict) for v in values
            )
            yield "scheduler.name" if is_name else normal_path(key), value


def _refuse_size(points: int) -> None:
    if points > bounds.SWEEP_POINTS:
        raise InputError(f"a sweep has at most {bounds.SWEEP_POINTS:,} points, not {points:,}")
