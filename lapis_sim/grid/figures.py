"""What a grid adds to the summary of a run, and its tables of sites and transfers."""

from array import array
from collections import Counter
from math import inf, nan
from operator import attrgetter

from lapis_sim.grid.admission import GridWithAdmission
from lapis_sim.model.description import LEAST_HERTZ, SPEEDS, stated_speed
from lapis_sim.model.job import COMPLETED, REJECTED, UNFINISHED
from lapis_sim.support.errors import suggest

_MOST_NAMES = 5
_UNDER_WAY = ("queued", "booked", "moving")


def record_figures(grid: GridWithAdmission, end: float) -> None:
    recorder = grid.context.recorder
    # Where a run is cut short, a job whose deadline is still to come has neither met nor missed it.
    ended = [
        (f <= d and s is COMPLETED, f > d)
        for f, d, s in zip(recorder.finish, grid.deadlines, recorder.state, strict=True)
        if s is not UNFINISHED or d <= end
    ]
    displaced = [*grid.displaced, *(attempt.row for attempt in recorder.attempts)]
    masters = sum(map(len, grid.catalogue.masters.values()))
    recorder.figures |= {
        "satisfiability": sum(met for met, _ in ended) / len(ended) if ended else None,
        "deadline_misses": sum(late for _, late in ended),
        "refusals": dict(grid.refusals.most_common()),
        "bytes_staged": grid.transfers.staged,
        "bytes_pushed": grid.transfers.pushed,
        "replicas_made": grid.transfers.copies,
        "replicas_at_end": sum(len(site.store.files) for site in grid.sites.values()) - masters,
    }
    if displaced:
        recorder.figures["reservations_lost"] = len(displaced)
        refused = sum(recorder.state[row] is REJECTED for row in set(displaced))
        recorder.figures["jobs_refused_after_admission"] = refused
    if grid.written:
        recorder.figures["bytes_written"] = grid.written
    _record_transfers(grid)
    _report_input(grid)
    for site in grid.sites.values():
        recorder.add_row(
            "sites",
            site=site.name,
            cores=sum(node.drone.cores for node in site.nodes if not node.drone.is_sample),
            storage_gb=site.store.size / 1e9 if site.store.size < inf else None,
            used_gb=site.store.used / 1e9,
            files=len(site.store.files),
            evictions=site.store.evictions,
        )


def _record_transfers(grid: GridWithAdmission) -> None:
    recorder, log = grid.context.recorder, grid.transfers.log
    for each in [each for each in log if each.state in _UNDER_WAY]:
        each.start = each.start if each.state == "moving" else nan
        each.end, each.state = nan, UNFINISHED
    texts = {
        name: list(map(attrgetter(name), log))
        for name in ("kind", "file", "source", "target", "holder")
    }
    recorder.tables["transfers"] = {
        **texts,
        "bytes": array("d", map(attrgetter("size"), log)),
        **{
            name: array("d", map(attrgetter(name), log))
            for name in ("requested", "deadline", "start", "end")
        },
        **{name: list(map(attrgetter(name), log)) for name in ("state", "reason")},
    }
    if requests := Counter(each.state for each in log if each.kind == "request"):
        recorder.figures["transfer_requests"] = dict(requests.most_common())


def _report_input(grid: GridWithAdmission) -> None:
    """What the trace and the scenario left open, or stated in vain."""
    recorder, trace, catalogue = grid.context.recorder, grid.context.trace, grid.catalogue
    if unknown := list(catalogue.unknown):
        hint = f" ({suggest(unknown[0], grid.settings.files)})" if grid.settings.files else ""
        recorder.warnings.append(
            f"no site has {_some(unknown)}{hint}, so jobs that read such files are refused; "
            'list them in grid.files, or set grid.unlisted_files = "scatter"'
        )
    if catalogue.sizeless:
        recorder.warnings.append(f"nothing states the size of {_some(catalogue.sizeless)}")
    for name, site in grid.settings.sites.items():
        if site.algorithm and not grid.sites[name].nodes:
            recorder.warnings.append(f"grid.sites.{name}.algorithm has no effect: it has no drones")
        if site.speed not in (None, 1) and all(
            node.drone.pool_name != name for node in grid.sites[name].nodes
        ):
            recorder.warnings.append(f"grid.sites.{name}.speed has no effect without `cores`")
    assumptions = recorder.assumptions
    assumptions["files_placed_by_chance"] = len(catalogue.scattered)
    assumptions["jobs_with_output_of_no_size"] = trace.numbers.get("output", array("d")).count(0)
    if grid.settings.clock_rate is None:
        assumptions["jobs_with_speed_1_as_1_ghz"] = len(
            {
                row
                for name in SPEEDS
                for row, cell in enumerate(trace.attribute(name) or ())
                if (stated_speed(cell, trace.ids[row]) or 0) >= LEAST_HERTZ
            }
        )


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)
