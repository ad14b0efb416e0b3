"""`lapis-sim forecast`, from Python."""

import gc
import os
from array import array
from collections.abc import Callable, Iterable, Sequence
from math import fsum, inf, isnan, nan
from pathlib import Path
from typing import Any

from lapis_sim._version import __version__
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.traces import TraceCache
from lapis_sim.model.trace import Trace
from lapis_sim.recording.summary import assumptions_made
from lapis_sim.results.folder import check_target
from lapis_sim.results.forecast import Forecast
from lapis_sim.running.recorder import Columns
from lapis_sim.scenario import Scenario, build_with_findings
from lapis_sim.scheduling import registry
from lapis_sim.settings.typed import Count, Factor, PositiveCount, convert
from lapis_sim.studies.forecast.backtest import BackTest
from lapis_sim.studies.forecast.bands import USUAL_WIDENING, Band, Outcome, Widening
from lapis_sim.studies.forecast.effort import USUAL
from lapis_sim.studies.forecast.knowledge import known_at, last_instant
from lapis_sim.studies.forecast.trials import Queue, Trial
from lapis_sim.support.errors import InputError
from lapis_sim.support.process_state import rare_collections
from lapis_sim.workload.run_times import NAMES
from lapis_sim.workload.selection import read_record
from lapis_sim.workload.settings import Workload
from lapis_sim.workload.span import date_of, extent, instant_of

#: Unless they are given: the fewest and the most draws, and past instants
_DRAWS, _INSTANTS = (3, 99), (5, 30)
#: The part of the effort that the jobs which come in one draw may take
_FOR_ARRIVALS = 0.02
_MOST = 10_000
#: These would change what had happened by the instant
_REFUSED = (
    "since before anchor count slices density growth start start_date think_time setup_times "
    "access foresee"
)


def forecast(
    scenario: Scenario | str | os.PathLike[str] | None = None,
    *,
    at: float | str | None = None,
    draws: int | None = None,
    backtest: int | None = None,
    effort: float = 1,
    scheduler: str | registry.SchedulerFactory | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    on_progress: Callable[[str], None] = lambda step: None,
    **flags: Any,
) -> Forecast:
    """When each waiting job will start. The `flags` are those of `Scenario.build`.

    :param at: a date or the trace's own seconds; by default the snapshot's or the trace's last
    :param draws: how many futures are simulated; by default as many as the effort allows
    :param backtest: at how many past instants the band is tried, likewise; 0 leaves it as drawn
    :param effort: with 1, about ten seconds are spent at most
    :param on_progress: is told of each step, in words
    """
    name, factory = (scheduler, None) if isinstance(scheduler, str) else (None, scheduler)
    built, findings = build_with_findings(
        scenario, from_snapshot=at is None, scheduler=name, **flags
    )
    draws, backtest = (
        convert(draws, PositiveCount | None, "draws"),
        convert(backtest, Count | None, "backtest"),
    )
    if max(draws or 0, backtest or 0) > _MOST:
        raise InputError(f"a forecast makes at most {_MOST:,} draws, and tries as many instants")
    allowed = USUAL * convert(effort, Factor, "effort")
    _refuse_unfit(built)
    if out is not None:
        check_target(Path(out), overwrite, built.inputs)
    with rare_collections():
        found = _Forecaster(built, factory, at, allowed, on_progress).forecast(draws, backtest)
    if findings:
        found.summary["folder"] = findings.account(built.inputs)
    if out is not None:
        found.keep(Path(out), overwrite)
    return found


def _refuse_unfit(scenario: Scenario) -> None:
    for key in scenario.workload.differing(*_REFUSED.split()):
        advice = "give the instant as --at" if key in ("since", "before") else "remove it"
        raise InputError(f"a forecast takes the jobs as they are, without workload.{key}; {advice}")
    if scenario.monitoring.differing():
        raise InputError("[monitoring] follows a single run; remove it to forecast")
    if scenario.grid is not None:
        raise InputError("a grid tells each job its start when it comes, so it needs no forecast")


class _Forecaster:
    def __init__(
        self,
        scenario: Scenario,
        scheduler: registry.SchedulerFactory | None,
        at: float | str | None,
        allowed: float,
        tell: Callable[[str], None],
    ) -> None:
        self._allowed = allowed
        self._scheduler, self._at, self._tell = scheduler, at, tell
        tell("Reading")
        # How the files are read depends on the scheduler, which a run without jobs settles.
        self._complete = Trial(scenario, scheduler, self._read).scenario
        self._scenario = scenario.replace({"workload.setup_times": False, "results.by": ()})

    def _read(self, files: Sequence[TraceFile], workload: Workload) -> Trace:
        record = read_record(
            files, workload, TraceCache(), with_starts=True, keeps_open=True, at=self._at
        )
        if all(map(isnan, record.numbers["recorded_start"])) and "open" not in record.numbers:
            raise InputError("the trace does not say when its jobs started, so not which waited")
        for name in workload.where if self._at is not None else ():
            if name.lower() in record.outcomes:
                cause = f"{name} tells how a job turned out, which was not known at --at"
                raise InputError(f"workload.where: {cause}")
        record.load_attributes(NAMES)
        instant = last_instant(record) if self._at is None else instant_of(record, self._at, "--at")
        if instant < min(record.column("submit")):
            raise InputError(f"no job had come by {date_of(record, instant)}; {extent(record)}")
        self._known = known_at(record, instant)
        none = record.subset([])
        none.epoch = none.origin = instant
        return none

    def forecast(self, draws: int | None, instants: int | None) -> Forecast:
        known, scenario = self._known, self._scenario
        until = inf if scenario.until is None else scenario.until
        queue = Queue(known.copy(), scenario, self._scheduler, until)
        trial = queue.run_to_limits()
        futures = self._draw(queue, draws, self._allowed / 2)
        # Where the queue is too long for a back-test, the draws get its share.
        for_each = queue.effort / (len(futures) + 1)
        is_tested = bool(queue.waiting) and (instants is not None or for_each < self._allowed / 20)
        tested, spent = self._back_test(instants) if is_tested else ({}, 0.0)
        futures += self._draw(queue, draws, self._allowed - spent, len(futures))
        outcomes = [each for found in tested.values() for each in found]
        widening = Widening.to_hold(outcomes)
        if instants is None and len(tested) < _INSTANTS[0]:
            widening = widening.at_least(USUAL_WIDENING)
        bands = [widening.of(Band.of(starts)) for starts in zip(*futures, strict=True)]
        recorder, trace = trial.context.recorder, trial.context.trace
        summary = {
            "version": __version__,
            "kind": "forecast",
            "partial": False,
            "scheduler": self._complete.scheduler["name"],
            "epoch": known.known_until,
            "date": date_of(known, known.known_until),
            "jobs_running": len(queue.jobs) - len(queue.waiting),
            "jobs_waiting": len(queue.waiting),
            "draws": len(futures),
            "arrivals_end_time": queue.arrivals_end if queue.arrivals_end < inf else None,
            "backtest_instants": len(tested),
            **_accuracy(outcomes, widening),
            "low_factor": widening.low,
            "high_factor": widening.high,
            "high_added_time": widening.added,
            "assumptions": assumptions_made(trial.context),
            "warnings": trace.warnings + recorder.warnings,
        }
        tables = {
            "forecast": _forecast_table(queue, bands, trial.reasons(), known),
            "backtest": _backtest_table(tested, widening, known),
        }
        return Forecast.of_tables(summary, self._complete.to_toml(), tables)

    def _draw(
        self, queue: Queue, given: int | None, allowed: float, done: int = 0
    ) -> list[list[float]]:
        fewest, most = _DRAWS if given is None else (given, given)
        futures = []
        for number in range(done, most if queue.waiting else 0):
            if number >= fewest and queue.effort * (number + 2) / (number + 1) > allowed:
                break
            self._tell(f"Draw {number + 1}")
            futures.append(queue.draw(number, self._allowed * _FOR_ARRIVALS))
        return futures

    def _back_test(self, given: int | None) -> tuple[dict[float, list[Outcome]], float]:
        """The outcomes by their instants, and the effort."""
        # What the scenario plans counts from the forecast's own instant.
        keys: dict[str, Any] = {"events": (), "reservations": (), "until": None}
        keys |= {f"pools.{name}.downtimes": () for name in self._scenario.pools}
        plain = self._scenario.replace(keys)
        test = BackTest(self._known, lambda known, end: Queue(known, plain, self._scheduler, end))
        allowed = self._allowed / 2 if given is None else inf
        for number in range(_INSTANTS[1] if given is None else given):
            self._tell(f"Back-test {number + 1}")
            if not test.add_instant(allowed, self._allowed * _FOR_ARRIVALS):
                break
            gc.collect(1)  # its trials hold on to a copy of the record
        return {time: found for time, found in sorted(test.outcomes.items()) if found}, test.effort


def _accuracy(outcomes: Sequence[Outcome], widening: Widening) -> dict[str, float | None]:
    def mean(figure: Callable[[Outcome], float]) -> float | None:
        weight = fsum(each.weight for each in outcomes)
        return fsum(figure(each) * each.weight for each in outcomes) / weight if weight else None

    return {
        "drawn_band_held": mean(lambda each: each.band.holds(each.start)),
        "band_held": mean(lambda each: widening.of(each.band).holds(each.start)),
        "mean_error_time": mean(lambda each: abs(each.band.median - each.start)),
        "by_limits_error_time": mean(lambda each: abs(each.by_limits - each.start)),
    }


def _seconds(times: Iterable[float]) -> "array[float]":
    return array("d", [round(time, 3) if time < inf else nan for time in times])


def _forecast_table(queue: Queue, bands: list[Band], reasons: list[str], known: Trace) -> Columns:
    jobs, rows, instant = queue.jobs, queue.waiting, known.known_until
    return {
        "job_id": [jobs.ids[row] for row in rows],
        "start": _seconds(band.median for band in bands),
        "start_low": _seconds(band.low for band in bands),
        "start_high": _seconds(band.high for band in bands),
        "start_by_limits": _seconds(queue.by_limits),
        "date": [date_of(known, instant + b.median) if b.median < inf else "" for b in bands],
        "owner": [jobs.owners[row] for row in rows],
        "requested_number_of_resources": array("q", [int(jobs.numbers["cores"][r]) for r in rows]),
        "waited_before": _seconds(jobs.numbers["waited_before"][row] for row in rows),
        "reason": [
            "" if band.median < inf else reasons[row] or "it did not start in most draws"
            for row, band in zip(rows, bands, strict=True)
        ],
    }


def _backtest_table(
    tested: dict[float, list[Outcome]], widening: Widening, known: Trace
) -> Columns:
    rows = [_accuracy(outcomes, widening) for outcomes in tested.values()]
    return {
        "time": array("d", [round(instant - known.known_until, 3) for instant in tested]),
        "date": [date_of(known, instant) for instant in tested],
        "jobs": array("q", map(len, tested.values())),
        **{name: array("d", [row[name] or 0 for row in rows]) for name in _accuracy((), widening)},
    }
