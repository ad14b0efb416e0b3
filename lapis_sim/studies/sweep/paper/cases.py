"""A sweep's cases, in the blocks within which they compete."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from lapis_sim.support.errors import InputError, suggest

if TYPE_CHECKING:
    import polars as pl

Labels = tuple[Any, ...]
#: In a sweep that was stored without `jobs_digest`, only these show that its jobs differ
_COUNTS = ("jobs_in_means", "jobs_completed", "jobs_killed", "jobs_rejected", "jobs_unfinished")


@dataclass
class Case:
    labels: dict[str, Any]
    #: The rows of `runs.csv` that are done, by their replicates
    runs: dict[Labels, dict[str, Any]] = field(default_factory=dict)
    #: Whether it finished other jobs than the rest of its block, and how many fewer in all
    has_other_jobs: bool = False
    fewer_jobs: int = 0

    def values(self, figure: str) -> dict[Labels, float]:
        return {name: run[figure] for name, run in self.runs.items() if run[figure] is not None}


def compared_keys(manifest: Mapping[str, Any], among: Sequence[str]) -> list[str]:
    """The keys among whose values the best is sought. Each value of the others has a block."""
    keys: list[str] = manifest["case_keys"]
    for key in among:
        if key not in keys:
            raise InputError(f"among: {key} does not tell cases apart; {suggest(key, keys)}")
    is_stated = len(manifest["baseline"]) < len(keys) and not manifest.get("baseline_by_jobs")
    choices = (
        [key for key in keys if key in among],
        [key for key in keys if is_stated and key in manifest["baseline"]],
        [key for key in keys if key == "case" or key.startswith("scheduler.")],
        [key for key in keys if not key.startswith("workload.")],
    )
    return next(filter(None, choices), keys)


def blocks_of(
    manifest: Mapping[str, Any], runs: "pl.DataFrame", compared: Sequence[str]
) -> list[list[Case]]:
    keys = manifest["case_keys"]
    outer = [key for key in keys if key not in compared]
    repeating = [key for key in manifest["swept"] if key not in keys]
    blocks: dict[Labels, dict[Labels, Case]] = {}
    for row in runs.iter_rows(named=True):
        block, name, replicate = (tuple(map(row.get, k)) for k in (outer, compared, repeating))
        labels = {key: row[key] for key in (*outer, *compared)}
        case = blocks.setdefault(block, {}).setdefault(name, Case(labels))
        if row["status"] == "done":
            case.runs[replicate] = row
    found = [list(block.values()) for block in blocks.values()]
    for cases in found:
        _compare_jobs(cases)
    return found


def _compare_jobs(block: list[Case]) -> None:
    """In each replicate, the run that completed most is the measure, if there is just one such."""
    for replicate in {replicate for case in block for replicate in case.runs}:
        runs = [(case, case.runs[replicate]) for case in block if replicate in case.runs]
        most = max(run["jobs_completed"] for _, run in runs)
        fullest = {_jobs(run) for _, run in runs if run["jobs_completed"] == most}
        for case, run in runs:
            case.has_other_jobs |= fullest != {_jobs(run)}
            case.fewer_jobs += most - run["jobs_completed"]


def _jobs(run: Mapping[str, Any]) -> object:
    return run.get("jobs_digest") or tuple(map(run.get, _COUNTS))
