"""Run times for the jobs that have not ended, from what like jobs did."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, islice
from math import isnan
from typing import TYPE_CHECKING

from lapis_sim.model.past import Past
from lapis_sim.model.trace import Trace
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.workload.removed import SHORTEST

if TYPE_CHECKING:
    from random import Random

#: The attributes that name what a job does
NAMES = ("jobname", "cmd")
#: So many of the jobs that ended last are looked at, and so many of each kind
_LOOKED_AT, _OF_A_KIND = 5000, 200
#: The chance that a like job is taken, and not one that ended before it
_RECENCY = 0.2
#: The chance that a kind is passed over for a wider one, with one like job; half that with two
_DOUBT = 0.25

#: A job's run time, and its limit or 0
_Run = tuple[float, float]


def _limit(trace: Trace, row: int) -> float:
    limit = trace.number("limit", row)
    return limit if 0 < limit <= bounds.TIME else 0.0


def _kinds(trace: Trace, rows: Iterable[int]) -> Iterator[list[Hashable]]:
    """For each job, from its closest likes to all jobs."""
    names = [column for column in map(trace.attribute, NAMES) if column]
    for row in rows:
        owner, limit, cores = trace.owners[row], _limit(trace, row), trace.numbers["cores"][row]
        kinds: list[Hashable] = [(owner, limit, cores), (owner, limit), owner, limit, None]
        yield [(owner, limit, cores, str(names[0][row])), *kinds] if names else kinds


class LikeJobs:
    """The runs that had ended by a busy start. Of each kind, the latest is first."""

    def __init__(self, past: Past | None) -> None:
        self._runs: defaultdict[Hashable, deque[_Run]] = defaultdict(deque)
        if past:
            jobs, rows = past.jobs, past.ended()[: -_LOOKED_AT - 1 : -1]
            for row, kinds in zip(rows, _kinds(jobs, rows), strict=True):
                run = jobs.numbers["runtime"][row], _limit(jobs, row)
                for kind in kinds:
                    if len(self._runs[kind]) < _OF_A_KIND:
                        self._runs[kind].append(run)

    def draw(self, trace: Trace, random: "Random") -> list[int]:
        """Gives each job without a run time one, and returns their rows.

        A drawn run is itself a like job for the next, so a user's jobs are short or long together.
        """
        rows, drawn = _unknown(trace), defaultdict[Hashable, deque[_Run]](deque)
        for row, kinds in zip(rows, _kinds(trace, rows), strict=True):
            limit, ran = _limit(trace, row), max(0.0, trace.number("ran_before", row))
            for kind in kinds:
                runs = chain(islice(drawn[kind], 2), self._runs.get(kind, ()))
                if time := _pick(_scaled(runs, limit, ran), random, is_last=kind is None):
                    break
            else:
                time = _without_likes(trace, row, limit, ran, random.random())
            trace.numbers["runtime"][row] = time
            drawn[kinds[0]].appendleft((time, limit))
        return rows

    def give_limits(self, trace: Trace) -> None:
        """Each job without a run time runs to its limit, or else as long as its longest like."""
        rows = _unknown(trace)
        for row, kinds in zip(rows, _kinds(trace, rows), strict=True):
            time, ran = _limit(trace, row), max(0.0, trace.number("ran_before", row))
            for kind in kinds if not time else ():
                if time := max(_scaled(self._runs.get(kind, ()), 0, ran), default=0):
                    break
            time = time or _without_likes(trace, row, 0.0, ran, 1.0)
            trace.numbers["runtime"][row] = max(time, ran + SHORTEST)


def _unknown(trace: Trace) -> list[int]:
    return [row for row, time in enumerate(trace.numbers["runtime"]) if isnan(time)]


def _scaled(runs: Iterable[_Run], limit: float, ran: float) -> Iterator[float]:
    """A job with another limit lends the part of it that it used. Only longer runs count."""
    for time, own in runs:
        if limit and own != limit:
            time = min(time * limit / own if own else time, limit)
        if time > ran:
            yield time


def _pick(times: Iterator[float], random: "Random", is_last: bool) -> float | None:
    place = 0
    while random.random() > _RECENCY:
        place += 1
    seen = list(islice(times, max(place + 1, 8)))
    if not seen or (not is_last and random.random() < _DOUBT / len(seen)):
        return None
    return seen[place % len(seen)]


def _without_likes(trace: Trace, row: int, limit: float, ran: float, part: float) -> float:
    """Anywhere up to its limit, or else up to twice its age."""
    if not (limit or ran):
        raise InputError(
            f"job {trace.ids[row]} has not ended and has no limit, and no job has ended before it; "
            "give a history, from which its run time can be drawn"
        )
    return ran + max(part * (limit - ran if limit > ran else ran), SHORTEST)
