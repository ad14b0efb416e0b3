"""The figures by class of job: `classes.csv`, and its part in the summary."""

from collections.abc import Iterator, Sequence
from math import fsum, nan
from typing import Any

from lapis_sim.recording.settings import ResultSettings
from lapis_sim.recording.summary import in_means, wait_figures
from lapis_sim.recording.tables import floats, integers
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Columns
from lapis_sim.support.errors import InputError
from lapis_sim.workload.classes import ORDERINGS, Classifier, JobClass

#: Of a column's classes, the summary has so many: those with the most jobs
MOST_IN_SUMMARY = 50
_RECORDED = "recorded_waiting_time"
#: Columns of jobs.csv that a run may turn out not to have
_OCCASIONAL = ("removal_time",)
Figures = dict[str, Any]


def classifier(context: Context, jobs: Columns, settings: ResultSettings) -> Classifier:
    lacking = {name: [nan] * len(context.trace) for name in _OCCASIONAL}
    return Classifier(context.trace, "results.by", settings.bins, lacking | jobs)


def check_classes(context: Context, jobs: Columns, settings: ResultSettings) -> None:
    """`jobs` is the table as it is before the run."""
    sorter = classifier(context, jobs, settings)
    for text in settings.classes:
        chosen = JobClass.parse(text)
        sorter.known_as(chosen.by if chosen else text)
        if chosen and chosen.relation in ORDERINGS:
            sorter.rows(chosen)
    for name in settings.bins:
        sorter.classes(name)


def by_class(
    context: Context, jobs: Columns, settings: ResultSettings
) -> tuple[Columns, dict[str, Figures]]:
    """The table, and what the summary keeps of it."""
    counted = in_means(context, jobs, settings.warmup)
    rows: dict[str, Figures] = {}
    kept: dict[str, Figures] = {}
    for chosen, members, is_main in _classes(context, jobs, settings):
        figures = _figures(jobs, [row for row in members if counted[row]])
        value = chosen.value if chosen.relation == "=" else chosen.relation + chosen.value
        rows.setdefault(str(chosen), {"by": chosen.by, "value": value} | figures)
        if is_main:
            kept[str(chosen)] = figures
    table: Columns = {name: [row[name] for row in rows.values()] for name in ("by", "value")}
    for name in _figures(jobs, []):
        cells = (nan if row[name] is None else row[name] for row in rows.values())
        table[name] = integers(cells) if name.startswith("jobs") else floats(cells)
    return table, kept


def _classes(
    context: Context, jobs: Columns, settings: ResultSettings
) -> Iterator[tuple[JobClass, list[int], bool]]:
    sorter, warnings = classifier(context, jobs, settings), context.recorder.warnings
    asked = {text: JobClass.parse(text) for text in settings.classes}
    sorter.load([chosen.by if chosen else text for text, chosen in asked.items()])
    for text, chosen in asked.items():
        try:
            if chosen:
                if not (members := sorter.rows(chosen)):
                    warnings.append(f"results.by: {sorter.why_empty(chosen)}")
                yield chosen, members, True
                continue
            classes = sorter.classes(text)
        except InputError as error:  # only the run showed it, and its other results must stay
            warnings.append(str(error))
            continue
        largest = set(sorted(classes, key=lambda value: -len(classes[value]))[:MOST_IN_SUMMARY])
        for value, members in classes.items():
            yield JobClass(text, "=", value), members, value in largest


def _figures(jobs: Columns, rows: Sequence[int]) -> Figures:
    waits, runs = jobs["waiting_time"], jobs["execution_time"]
    cores = jobs["requested_number_of_resources"]
    ran = [row for row in rows if runs[row] >= 0]
    figures = {
        "jobs": len(ran),
        "jobs_not_run": len(rows) - len(ran),
        **wait_figures([waits[row] for row in ran], [runs[row] for row in ran]),
        "core_hours": fsum(runs[row] * cores[row] for row in ran) / 3600,
    }
    if _RECORDED in jobs:
        both = [row for row in ran if jobs[_RECORDED][row] >= 0]
        figures["jobs_compared"] = len(both)
        for kind, column in ("recorded", jobs[_RECORDED]), ("compared", waits):
            own = wait_figures([column[row] for row in both])
            figures |= {
                f"{kind}_{n}_waiting_time": own[f"{n}_waiting_time"] for n in ("mean", "p95")
            }
    return figures
