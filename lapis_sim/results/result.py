"""The outcome of a run, in memory or in a folder."""

import io
import json
import os
import re
import tomllib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lapis_sim.formats.csv_out import FORMULA, csv_text
from lapis_sim.formats.text import read_text
from lapis_sim.results.folder import (
    SUMMARY,
    check_target,
    claim_next,
    files_of_result,
    whole_folder,
)
from lapis_sim.results.printing import summary_text
from lapis_sim.running.recorder import Columns
from lapis_sim.support.copies import NAME, Copy, held, is_copy, read_copy
from lapis_sim.support.errors import InputError, suggest

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2


class Result:
    """`summary` is a dictionary, and the tables are Polars data frames."""

    _kind = "run"

    def __init__(
        self, summary: dict[str, Any], scenario_toml: str, tables: Mapping[str, Columns | Path]
    ) -> None:
        self.summary = summary
        #: The complete scenario, which repeats the run
        self.scenario_toml = scenario_toml
        #: Where the result was last saved to or loaded from
        self.folder: Path | None = None
        self._tables = tables
        self._frames: dict[str, pl.DataFrame] = {}
        #: The copies of jobs and pools from memory, by their paths in the scenario
        self._copies: dict[str, Copy | Path] = {}

    @classmethod
    def of_tables(
        cls, summary: dict[str, Any], scenario_toml: str, tables: Mapping[str, Columns]
    ) -> Self:
        types = {
            name: {column: column_type(values) for column, values in table.items()}
            for name, table in tables.items()
        }
        result = cls({"format": FORMAT, **summary, "tables": types}, scenario_toml, tables)
        result._copies = {path: _in_memory(path) for path in result._paths_of_copies()}
        return result

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        folder = Path(folder)
        if not (folder / SUMMARY).is_file():
            raise InputError(f"{folder} is not a result folder: it has no {SUMMARY}")
        try:
            summary = json.loads(read_text(folder / SUMMARY))
            version, names = summary["format"], list(summary["tables"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError.at(folder / SUMMARY, None, f"not a run's summary ({error})") from None
        if version not in range(1, FORMAT + 1):
            raise InputError(f"{folder} has format {version}, which needs a newer lapis-sim")
        if (kind := summary.get("kind", "run")) != cls._kind:
            raise InputError(f"{folder} holds a {kind}, not a {cls._kind}")
        tables = {name: folder / f"{name}.csv" for name in names if name.isidentifier()}
        result = cls({"jobs_removed": 0} | summary, read_text(folder / "scenario.toml"), tables)
        result.folder = folder
        result._copies = {path: (folder / path).resolve() for path in result._paths_of_copies()}
        return result

    def _paths_of_copies(self) -> list[str]:
        return [*filter(is_copy, self._paths())] if re.search(NAME, self.scenario_toml) else []

    def _toml_with(self, paths: Mapping[str, object]) -> str:
        """The scenario, with other paths in place of these."""
        text = self.scenario_toml
        for old, new in paths.items():
            quoted = [json.dumps(str(each), ensure_ascii=False) for each in (old, new)]
            text = text.replace(quoted[0], quoted[1])
        return text

    def __repr__(self) -> str:
        return summary_text(self.summary)

    @property
    def settings(self) -> dict[str, Any]:
        """The scenario's keys, as nested dictionaries."""
        try:
            return tomllib.loads(self._toml_with(self._copies))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"scenario.toml cannot be read: {error}") from None

    @property
    def is_own(self) -> bool:
        """Whether this process made the result, which then names no code of somebody else."""
        return not any(isinstance(table, Path) for table in self._tables.values())

    @property
    def inputs(self) -> set[Path]:
        """The traces, event logs and pool files of the run."""
        return set(map(Path, self._paths()))

    def _paths(self) -> list[str]:
        settings = self.settings
        files = [pool.get("file") for pool in settings.get("pools", {}).values()]
        for key in "files", "event_log":
            files += settings.get("workload", {}).get(key, [])
        return list(filter(None, files))

    @property
    def table_names(self) -> list[str]:
        return list(self._tables)

    def table(self, name: str) -> "pl.DataFrame":
        """The table that is NAME.csv in the result folder."""
        if name not in self._tables:
            raise InputError(f"the result has no table {name!r}; {suggest(name, self._tables)}")
        if name not in self._frames:
            self._frames[name] = read_table(name, self._tables[name], self.summary["tables"][name])
        return self._frames[name]

    @property
    def jobs(self) -> "pl.DataFrame":
        return self.table("jobs")

    @property
    def skipped(self) -> "pl.DataFrame":
        return self.table("skipped")

    @property
    def attempts(self) -> "pl.DataFrame":
        return self.table("attempts")

    @property
    def holds(self) -> "pl.DataFrame":
        """It is empty, and has no file, if no job was held."""
        import polars as pl

        empty = {"job_id": str, "row": int, "start": float, "end": float, "reason": str}
        return self.table("holds") if "holds" in self._tables else pl.DataFrame(schema=empty)

    @property
    def drones(self) -> "pl.DataFrame":
        return self.table("drones")

    @property
    def timeseries(self) -> "pl.DataFrame":
        return self.table("timeseries")

    def states(self) -> Iterator[tuple[str, str]]:
        """Each job's id and final state. A run of this process needs no Polars for them."""
        table = self._tables["jobs"]
        jobs = self.jobs if isinstance(table, Path) else table
        return zip(jobs["job_id"], jobs["final_state"], strict=True)

    def _text(self, name: str) -> Iterator[str]:
        table = self._tables[name]
        return iter([table.read_bytes().decode()]) if isinstance(table, Path) else csv_text(table)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> Path:
        """Write the result folder. `overwrite` replaces an earlier result, and no other file."""
        folder = Path(folder)
        check_target(folder, overwrite, self.inputs)
        return self._write(folder)

    def keep(self, folder: Path, overwrite: bool) -> Path:
        """Save a run that has just ended; beside the folder, if that is taken or cannot be written.

        What appeared in the folder meanwhile stays, and a partial result replaces no whole one.
        """
        with suppress(InputError):
            if not (folder / SUMMARY).exists() or (
                overwrite
                and (not self.summary["partial"] or Result.load(folder).summary["partial"])
            ):
                return self._write(folder)
        folder = folder.resolve() if folder.name in ("", "..") else folder
        beside = claim_next(folder.parent, folder.name + "-partial" * self.summary["partial"])
        self.summary["warnings"].append(f"{folder} was taken, so the results are in {beside}")
        return self._write(beside)

    def _write(self, folder: Path) -> Path:
        with whole_folder(folder, files_of_result(folder)) as draft:
            for name in self._tables:
                with (draft / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
                    file.writelines(self._text(name))
            for copy in self._copies.values():
                content = copy.read_bytes() if isinstance(copy, Path) else copy.content
                (draft / Path(copy).name).write_bytes(content)
            beside = self._toml_with({path: Path(copy).name for path, copy in self._copies.items()})
            (draft / "scenario.toml").write_text(beside, encoding="utf-8")
            (draft / SUMMARY).write_text(json.dumps(self.summary, indent=2) + "\n")
        self.folder = folder
        return folder


def _in_memory(path: str) -> Copy:
    """The folder that a repeated run took its copy from may go before the result is saved."""
    return held(path) or read_copy(path)


def read_table(name: str, table: Columns | Path, kinds: Mapping[str, str]) -> "pl.DataFrame":
    import polars as pl

    source = table if isinstance(table, Path) else io.BytesIO("".join(csv_text(table)).encode())
    types = {"text": pl.String, "integer": pl.Int64, "number": pl.Float64}
    schema = {column: types[kind] for column, kind in kinds.items()}
    try:
        frame = pl.read_csv(source, schema_overrides=schema, glob=False).select(list(schema))
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name}.csv cannot be read: {str(error).splitlines()[0]}") from None
    return frame.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "$1"))


def column_type(column: Sequence[Any]) -> str:
    if isinstance(column, array):
        return "number" if column.typecode == "d" else "integer"
    if not column or isinstance(column[0], str):
        return "text"
    types = set(map(type, column)) - {type(None)}
    return "integer" if types == {int} else "number" if types <= {int, float} else "text"
