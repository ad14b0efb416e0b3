"""The sweep folder."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lapis_sim.formats.csv_out import csv_text
from lapis_sim.formats.text import read_text
from lapis_sim.results.figures import Look
from lapis_sim.results.folder import SUMMARY, check_target, write_files
from lapis_sim.results.result import Result, read_table
from lapis_sim.studies.sweep.paper.markup import as_latex, as_markdown
from lapis_sim.studies.sweep.paper.table import Table, Tabulator
from lapis_sim.studies.sweep.task import Outcome, map_texts
from lapis_sim.support.copies import MEMORY, Copy
from lapis_sim.support.errors import InputError

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1
MANIFEST = "sweep.json"
#: An overview shows so many classes of jobs
MOST_CLASSES = 4
Row = dict[str, Any]
Names = str | Sequence[str]


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a sweep folder: it has no {MANIFEST}")
    try:
        manifest: dict[str, Any] = json.loads(read_text(folder / MANIFEST))
        version = manifest["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError.at(folder / MANIFEST, None, f"not a sweep's manifest ({error})") from None
    if version != FORMAT:
        raise InputError(f"{folder} has format {version}, which needs a newer lapis-sim")
    return manifest


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if (folder / MANIFEST).exists():
            _read_manifest(folder)
        else:
            if (folder / SUMMARY).exists():
                raise InputError(f"{folder} holds the results of a single run; choose another")
            check_target(folder, overwrite=False)

    def begin(self) -> None:
        """Tables of an earlier study must not pass for this one's. They come back at the end."""
        self.write_manifest({})
        for name in "runs.csv", "comparison.csv":
            (self.folder / name).unlink(missing_ok=True)

    def write_manifest(self, facts: Row) -> None:
        text = json.dumps({"format": FORMAT, **facts}, indent=2) + "\n"
        write_files({self.folder / MANIFEST: [text]}, overwrite=True)

    def record(self, key: str) -> Row:
        try:
            record: Row = json.loads((self.folder / "points" / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {"status": "missing"}
        return record

    def is_done(self, key: str, with_tables: bool) -> bool:
        has_tables = not with_tables or (self.folder / "runs" / key / SUMMARY).exists()
        record = self.record(key)
        return has_tables and record["status"] == "done" and not record.get("doubt")

    def keep(self, key: str, settings: Row, outcome: Outcome) -> None:
        if (tables := self.folder / "runs" / key).exists():
            shutil.rmtree(tables, ignore_errors=True)
        if outcome.files:
            names = sorted(outcome.files, key=lambda name: name == SUMMARY)
            write_files({tables / Path(name).name: outcome.files[name] for name in names})
        record = {
            "status": "done" if outcome.error is None else "failed",
            "error": outcome.error,
            "traceback": outcome.trace,
            "doubt": outcome.doubt,
            "scenario": map_texts(settings, self._saved),
            "summary": outcome.summary,
        }
        write_files({self.folder / "points" / f"{key}.json": [json.dumps(record)]}, overwrite=True)

    def _saved(self, text: str) -> str:
        """Jobs and pools from memory are written once, and named by their path in the folder."""
        if not isinstance(text, Copy):
            return text
        name = f"inputs/{text.removeprefix(MEMORY)}"
        if not (self.folder / name).exists():
            write_files({self.folder / name: text.content})
        return name

    def write_table(self, name: str, types: dict[str, str], rows: Iterable[Row]) -> None:
        def pieces(rows: Iterator[Row]) -> Iterator[str]:
            yield from csv_text(dict.fromkeys(types, ()))
            while chunk := list(islice(rows, 256)):
                yield from islice(csv_text({c: [r.get(c) for r in chunk] for c in types}), 1, None)

        write_files({self.folder / f"{name}.csv": pieces(iter(rows))}, overwrite=True)


class SweepResult:
    """A sweep folder. The tables are Polars data frames."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        #: The swept keys, the baseline, the counts of points by status, the tables' columns
        self.manifest = _read_manifest(self.folder)
        if "tables" not in self.manifest:
            raise InputError(f"the sweep in {folder} has not ended; start it again to finish it")

    def __repr__(self) -> str:
        counts = ", ".join(f"{n:,} {status}" for status, n in self.manifest["points"].items() if n)
        return f"Sweep in {self.folder}: {counts}"

    @cached_property
    def runs(self) -> "pl.DataFrame":
        return read_table("runs", self.folder / "runs.csv", self.manifest["tables"]["runs"])

    @cached_property
    def comparison(self) -> "pl.DataFrame":
        types = self.manifest["tables"]["comparison"]
        return read_table("comparison", self.folder / "comparison.csv", types)

    @cached_property
    def own_figures(self) -> dict[str, Look]:
        return {name: Look(**look) for name, look in self.manifest.get("figures", {}).items()}

    def to_latex(
        self, columns: Names = (), *, caption: str = "", label: str = "", **options: Any
    ) -> str:
        """The comparison as a booktabs table. The options are those of `to_markdown`."""
        return as_latex(self._table(columns, **options), caption, label)

    def to_markdown(self, columns: Names = (), *, caption: str = "", **options: Any) -> str:
        """The comparison as a Markdown table.

        :param columns: the figures; by default those that `lapis-sim sweep` prints
        :param options: `among`, `differences`, `digits` and `rename`, as for `lapis-sim table`
        """
        return as_markdown(self._table(columns, **options), caption)

    def _table(
        self,
        columns: Names,
        among: Names = (),
        differences: bool = False,
        digits: int = 3,
        rename: Mapping[Any, str] = {},
    ) -> Table:
        columns, among = ([each] if isinstance(each, str) else each for each in (columns, among))
        names = {str(old): new for old, new in rename.items()}
        return Tabulator(self.manifest, self.runs, self.own_figures, among, names).table(
            columns or self.telling_metrics(), digits, self.comparison if differences else None
        )

    def telling_metrics(self) -> list[str]:
        """The figures that an overview shows: usual and own ones, and others unless all zero."""
        usual = "mean_waiting_time", "p95_waiting_time", "mean_bounded_slowdown", "utilisation"
        more = "satisfiability", "hit_ratio", "cost", "jobs_rejected", "jobs_unfinished"
        means = dict(self.comparison.select("metric", "mean").group_by("metric").sum().rows())
        return [
            *(name for name in usual if name in means),
            *(name for name in more if means.get(name)),
            *(name for name in self.own_figures if name in means),
            *self.class_metrics()[:MOST_CLASSES],
        ]

    def class_metrics(self) -> list[str]:
        """The 95th percentile of the wait, for each class of jobs."""
        metrics = self.comparison["metric"].unique(maintain_order=True)
        return [name for name in metrics if name.startswith("p95_waiting_time[")]

    def result(self, point: str) -> Result:
        """The whole result of a row's `point`, if the study kept its tables."""
        return Result.load(self.folder / "runs" / point)
