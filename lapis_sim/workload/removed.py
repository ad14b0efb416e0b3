"""Jobs that were removed. They keep the run time that they had, but it is not what they needed."""

from math import inf, nan

from lapis_sim.model.flows import RecordedHold
from lapis_sim.model.trace import Trace

#: A limit must be positive, however soon the job ended
SHORTEST = 1.0


def removed_rows(trace: Trace) -> list[int]:
    return [row for row, time in enumerate(trace.numbers.get("removal", ())) if time == time]


def settle_removals(trace: Trace, follows: bool) -> None:
    """A removal that is not followed, or has no date, leaves a job that runs as long as it did."""
    if not (rows := removed_rows(trace)):
        return
    removals, runs, places = trace.numbers["removal"], trace.numbers["runtime"], trace.places()
    followed = [row for row in rows if follows and 0 <= removals[row] < inf]
    others = sorted(set(rows).difference(followed))
    for row in followed:
        if "cpu_time" in trace.numbers:
            trace.numbers["cpu_time"][row] = nan  # that of a part of its work
        if not trace.number("limit", row) > 0:
            trace.numbers["limit"][row] = nan
        # A job that was held at the end left its slot then, and may have lain there for weeks.
        holds = trace.holds.get(places[row], [])
        if (start := trace.number("last_hold", row)) >= 0 and not (holds and holds[-1].end == inf):
            start = max(start or -inf, holds[-1].end if holds else -inf)
            trace.holds[places[row]] = [*holds, RecordedHold(start, inf, "held until its removal")]
    for row in others:
        removals[row] = nan
        for hold in trace.holds.get(places[row], [])[-1:]:
            if hold.end == inf:
                trace.holds[places[row]].pop()
    trace.assume("removed_jobs_run_until_removal", followed)
    trace.assume("jobs_with_removal_not_applied", others)
    if not followed:
        del trace.numbers["removal"]
    of_slurm = trace.labels.get("submission")
    trace.leave_out(
        {
            row: "it never started" if of_slurm and of_slurm[row] else "no positive wall-clock time"
            for row in others
            if not runs[row]
        }
    )


def fill_in_limits(trace: Trace) -> None:
    """A removed job without a limit gets the longest that it could run."""
    for row in trace.without_limit.intersection(removed_rows(trace)):
        limits = trace.numbers["limit"]
        limits[row] = max(limits[row], trace.numbers["removal"][row], SHORTEST)
