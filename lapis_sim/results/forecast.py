"""The outcome of a forecast, in memory or in a folder."""

from typing import TYPE_CHECKING

from lapis_sim.results.printing import assumed, labelled, of_folder
from lapis_sim.results.result import Result
from lapis_sim.support.units import duration

if TYPE_CHECKING:
    import polars as pl


class Forecast(Result):
    """`summary` is a dictionary, and the tables are Polars data frames."""

    _kind = "forecast"

    @property
    def jobs(self) -> "pl.DataFrame":
        """A row for each waiting job."""
        return self.table("forecast")

    @property
    def backtest(self) -> "pl.DataFrame":
        """A row for each past instant."""
        return self.table("backtest")

    def __repr__(self) -> str:
        summary = self.summary
        queue = f"{summary['jobs_running']:,} jobs run and {summary['jobs_waiting']:,} wait"
        rows = [*of_folder(summary.get("folder", {})), ("At", f"{summary['date']}: {queue}")]
        if summary["jobs_waiting"]:
            rows += [("Scheduler", f"{summary['scheduler']}, in {summary['draws']:,} draws")]
            rows += [*self._starts(), ("Back-test", self._accuracy())]
            factors = f"{summary['low_factor']:.2f} and {summary['high_factor']:.2f}"
            added = f", and {duration(summary['high_added_time'])} is added to the later"
            ends = f"its ends are {factors} times those that were drawn"
            rows.append(("Band", ends + added * bool(summary["high_added_time"])))
            if (end := summary["arrivals_end_time"]) is not None:
                cause = f"end after {duration(end)}, so later starts may be too early"
                rows.append(("Arrivals", f"{cause}; give a larger --effort"))
        else:
            rows.append(("No forecast", "for an earlier instant, give --at"))
        rows += assumed(summary["assumptions"])
        return labelled([*rows, *(("Warning", warning) for warning in summary["warnings"])])

    def _starts(self) -> list[tuple[str, str]]:
        known = self.jobs.drop_nulls("start").sort("start", maintain_order=True)
        rows = []
        for label, place in ("First", 0), ("Middle", len(known) // 2), ("Last", len(known) - 1):
            if (
                len(known) > 2
                or (label == "First" and len(known))
                or (label == "Last" and place > 0)
            ):
                job = known.row(place, named=True)
                start, low, high, by_limits = (
                    "never" if job[name] is None else duration(job[name])
                    for name in ("start", "start_low", "start_high", "start_by_limits")
                )
                when = f"in {start} ({low} to {high}); by the limits, {by_limits}"
                rows.append((label, f"job {job['job_id']} {when}"))
        for reason, jobs in self.jobs["reason"].drop_nulls().value_counts(sort=True).head(3).rows():
            rows.append(("No start", f"{jobs:,}: {reason}"))
        return rows

    def _accuracy(self) -> str:
        summary = self.summary
        if not summary["backtest_instants"]:
            return (
                "none; it needs a history, and for a long queue --backtest N or a larger --effort"
            )
        held = f"the band held for {summary['drawn_band_held']:.0%} of jobs"
        if summary["band_held"] != summary["drawn_band_held"]:
            held += f", and as widened for {summary['band_held']:.0%}"
        ours, limits = (duration(summary[f"{n}_error_time"]) for n in ("mean", "by_limits"))
        errors = f"mean error {ours}, by the limits {limits}"
        return f"at {summary['backtest_instants']:,} past instants {held}; {errors}"
