"""A sweep's main figures, for people."""

from typing import Any

from lapis_sim.results.figures import shown, title
from lapis_sim.studies.sweep.store import MOST_CLASSES, SweepResult
from lapis_sim.studies.sweep.study import describe


def overview(sweep: SweepResult, most: int) -> tuple[list[list[str]], list[str]]:
    """A header and a row for each case, and notes on them."""
    manifest, keys = sweep.manifest, sweep.manifest["case_keys"]
    table, metrics = sweep.comparison, sweep.telling_metrics()
    own = sweep.own_figures
    cases: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in table.filter(table["metric"].is_in(metrics)).iter_rows(named=True):
        metric, mean = row["metric"], row["mean"]
        spread = "" if row["high"] is None else f" ± {shown(metric, row['high'] - mean, own)}"
        case = cases.setdefault(tuple(row[key] for key in keys), {})
        case[metric] = shown(metric, mean, own) + spread
    rows = [[*keys, *(title(metric, own) for metric in metrics)]]
    rows += [[*map(str, case), *(each.get(m, "") for m in metrics)] for case, each in cases.items()]
    notes = [f"{len(cases) - most:,} more cases are in comparison.csv."] * (len(cases) > most)
    if (more := len(sweep.class_metrics()) - MOST_CLASSES) > 0:
        notes.append(f"{more:,} more classes of jobs are in comparison.csv.")
    if table["high"].count():
        notes.append(f"± is the {manifest['confidence']:.0%} interval of the mean over replicates.")
    if "warnings" in (runs := sweep.runs) and len(warned := runs["warnings"].drop_nulls()):
        notes.append(f"{len(warned):,} runs have warnings, such as: {warned[0]}.")
    baseline = describe(manifest["baseline"])
    if manifest.get("baseline_by_jobs"):
        alike = f" ({baseline})" if baseline else ""
        notes.append(f"The baseline of each case is the first with the same jobs{alike}.")
    elif baseline:
        notes.append(f"The baseline is {baseline}.")
    if unpaired := manifest.get("unpaired_cases"):
        notes.append(
            f"Cases with other jobs than the baseline's have no differences: {unpaired:,}."
        )
    if doubt := manifest.get("doubt"):
        notes.append(f"Some points will run again each time, since {doubt}.")
    return rows[: most + 1], notes


def failures(sweep: SweepResult) -> list[str]:
    """The first few."""
    keys = sweep.manifest["swept"]
    return [
        f"FAILED with {describe({key: row[key] for key in keys})}: {row['error']}"
        for row in sweep.runs.filter(status="failed").head(5).iter_rows(named=True)
    ]
