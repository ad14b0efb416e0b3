"""Running what a study still lacks, and tabulating it."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from inspect import signature
from pathlib import Path
from typing import Any

from lapis_sim.formats.traces import TraceCache
from lapis_sim.results.figures import with_classes
from lapis_sim.results.result import column_type
from lapis_sim.scenario import Scenario
from lapis_sim.simulator import Simulator
from lapis_sim.studies.sweep import comparison
from lapis_sim.studies.sweep.executors import Dask, Local, check_workers, open_executor, outcomes
from lapis_sim.studies.sweep.identity import Identities
from lapis_sim.studies.sweep.own_figures import looks_of, read_figures
from lapis_sim.studies.sweep.pairing import pair
from lapis_sim.studies.sweep.store import Row, Store, SweepResult
from lapis_sim.studies.sweep.study import Point, Study, describe, label
from lapis_sim.studies.sweep.task import Task
from lapis_sim.support.errors import InputError
from lapis_sim.support.process_state import rare_collections


def sweep(
    study: Scenario | str | os.PathLike[str] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    out: str | os.PathLike[str],
    cases: Mapping[str, Mapping[str, Any]] | None = None,
    figures: Any = (),
    workers: int | None = None,
    dask: Any = None,
    **keys: Any,
) -> SweepResult:
    """`lapis-sim sweep`, from Python.

    :param study: a study file; or a scenario or its file, with the rest given here
    :param figures: functions of a result, or `OwnFigure`s, in a list or by name
    :param dask: a client, or a scheduler's address
    :param keys: the keys of `[study]`, and the flags of `Scenario.build`, such as `jobs`
    """
    flags = {name: keys.pop(name) for name in signature(Scenario.build).parameters if name in keys}
    if study is None or isinstance(study, Scenario) or grid or cases:
        planned = Study(Scenario.build(study, **flags), grid, cases, keys)
    else:
        planned = Study.load(study, flags, **keys)
    planned.figures |= read_figures(figures)
    check_workers(workers, dask)
    store = Store(Path(out))
    run = _Sweep(planned, store)
    missing = run.survey()
    with ExitStack() as stack:
        executor = open_executor(workers, dask, stack)
        store.begin()
        try:
            run.perform(missing, executor)
        except KeyboardInterrupt:
            stack.close()
            run.tabulate()
            raise
    run.tabulate()
    return SweepResult(out)


class _Sweep:
    def __init__(self, study: Study, store: Store) -> None:
        self._study, self._store = study, store
        self._identities = Identities(study.figures)
        self._keys: list[str] = []
        #: Which jobs each case runs, in its first replicate
        self._jobs: dict[comparison.Labels, Hashable] = {}
        self._ran: set[str] = set()
        self._doubt: str | None = None

    def survey(self) -> list[Sequence[Any]]:
        """Check every point that has to run, and return them with those of one trace together."""
        traces, keep = TraceCache(), self._study.settings.keep_tables
        missing: dict[tuple[str, ...], dict[str, Sequence[Any]]] = {}
        with _progress("Checking", len(self._study)) as advance, rare_collections():
            for values in self._study.combinations():
                try:
                    point = self._study.point(values)
                    key = self._task(point).key
                    if not self._store.is_done(key, keep):
                        Simulator(point.scenario, scheduler=point.factory, traces=traces).prepare()
                        missing.setdefault(point.scenario.workload.files, {})[key] = values
                except InputError as error:
                    where = describe(self._study.labels(values))
                    raise InputError(f"with {where}: {error}") from None
                self._keys.append(key)
                case = tuple(point.labels[name] for name in self._study.case_keys)
                if case not in self._jobs:
                    self._jobs[case] = point.jobs
                advance()
        return [values for points in missing.values() for values in points.values()]

    def perform(self, missing: list[Sequence[Any]], executor: Local | Dask) -> None:
        tasks = map(self._task, map(self._study.point, missing))
        with _progress("Running", len(missing)) as advance:
            for task, outcome in outcomes(tasks, executor):
                self._store.keep(task.key, task.settings, outcome)
                self._ran.add(task.key)
                self._doubt = self._doubt or outcome.doubt
                advance()

    def _task(self, point: Point) -> Task:
        keep_tables = self._study.settings.keep_tables
        return self._identities.task(point.scenario.to_dict(), point.factory, keep_tables)

    def _rows(self) -> Iterator[Row]:
        for values, key in zip(self._study.combinations(), self._keys, strict=True):
            record = self._store.record(key)
            if record.get("doubt") and key not in self._ran:
                record = {"status": "missing"}
            row = self._study.labels(values) | {"status": record["status"]}
            for name, value in _flat(with_classes(record.get("summary", {}))):
                row.setdefault(name, value)
            yield row | {"error": record.get("error"), "point": key}

    def tabulate(self) -> None:
        study, store = self._study, self._store
        samples: dict[str, dict[type, Any]] = {}
        figures: dict[comparison.Labels, dict[comparison.Labels, dict[str, float]]] = {}
        statuses = Counter(done=0, failed=0, missing=0)
        for row in self._rows():
            statuses[row["status"]] += 1
            for name, value in row.items():
                samples.setdefault(name, {})[type(value)] = value
            labels, split = tuple(row[key] for key in study.axes), len(study.case_keys)
            runs = figures.setdefault(labels[:split], {})
            runs[labels[split:]] = {
                name: value
                for name, value in row.items()
                if value is not None and (comparison.is_metric(name) or name in study.figures)
            }
        names = sorted(samples, key=lambda name: name in ("error", "point"))
        types = {name: column_type(list(samples[name].values())) for name in names}
        compared = {key: types[key] for key in study.case_keys} | comparison.COLUMNS
        confidence = study.settings.confidence
        pairing = pair(self._jobs, study.case_keys, study.baseline)
        store.write_table("runs", types, self._rows())
        store.write_table(
            "comparison",
            compared,
            comparison.compare(figures, study.case_keys, pairing.partners, confidence),
        )
        store.write_manifest(
            {
                "swept": {key: list(map(label, values)) for key, values in study.axes.items()},
                "case_keys": study.case_keys,
                "baseline": pairing.baseline,
                "baseline_by_jobs": pairing.by_jobs,
                "unpaired_cases": len(self._jobs) - len(pairing.partners),
                "confidence": confidence,
                "figures": {name: look._asdict() for name, look in looks_of(study.figures).items()},
                "points": statuses,
                "ran_last_time": len(self._ran),
                "doubt": self._doubt,
                "tables": {"runs": types, "comparison": compared},
            }
        )


def _flat(summary: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in summary.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield prefix + name, "; ".join(map(str, value)) or None
        elif name != "format":
            yield prefix + name, value if value is None else label(value)


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    if not (total and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
