"""Run times for the jobs that have not ended, from what like jobs did."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import isnan
from typing import TYPE_CHECKING, NamedTuple

from lapis_sim.model.past import Past
from lapis_sim.model.trace import Trace
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo
from lapis_sim.workload.removed import SHORTEST

if TYPE_CHECKING:
    from random import Random

#: The attributes that name what a job does
NAMES = ("jobname", "cmd")
#: The jobs that ended last lend their run times: so many of the owner's, and of everybody's
_OWN, _OTHERS = 100, 200
#: The owner's last job weighs 1 if it was just the same, and the job so many before it a half
_HALF_AFTER = 8
#: What is left of that weight with another limit, size or name
_OTHER_LIMIT, _OTHER_SIZE, _OTHER_NAME = 0.2, 0.5, 0.3
#: What is left of any weight if only one of the two limits was typed, and closer jobs exist
_OTHER_MAKER = 0.01
#: The weight of everybody's jobs together, and that of any time up to the limit
_OF_OTHERS, _OF_ANY = 0.5, 0.02
#: The chance that a job is as short or as long as its likes in the same draw
_TOGETHER = 0.5


class NoHistoryError(InputError):
    """Nothing tells how long a job will run."""


class _Kind(NamedTuple):
    owner: str
    #: 0 if it has none
    limit: float
    cores: float
    name: str


class _Times(NamedTuple):
    """In rising order, with the sums of the weights before each, and of all."""

    times: Sequence[float]
    sums: Sequence[float]


def _kinds(trace: Trace, rows: Iterable[int]) -> Iterator[_Kind]:
    names, numbers = next(filter(None, map(trace.attribute, NAMES)), None), trace.numbers
    limits = trace.column("limit")
    for row in rows:
        limit = limits[row] if 0 < limits[row] <= bounds.TIME else 0.0
        yield _Kind(trace.owners[row], limit, numbers["cores"][row], str(names and names[row]))


def _nearness(one: float, other: float) -> float:
    return 1.0 if one == other else min(one, other) / max(one, other) or 0.1


def _is_typed(kind: _Kind) -> bool:
    """People mostly type whole minutes. Other limits were computed, or raised to the run time."""
    return not kind.limit % 60


def _scaled(time: float, lender: _Kind, limit: float) -> float:
    """A job with another limit lends the part of it that it used."""
    if not limit or lender.limit == limit:
        return time
    return min(time * limit / lender.limit if lender.limit else time, limit)


class LikeJobs:
    """The runs that had ended by a busy start, and how much each tells of a job."""

    def __init__(self, past: Past | None) -> None:
        self._jobs, ended = (past.jobs, past.ended()) if past else (Trace(), [])
        by_owner: defaultdict[str, list[int]] = defaultdict(list)
        for row in reversed(ended):
            by_owner[self._jobs.owners[row]].append(row)
        self._all = self._runs(ended[-_OTHERS:])
        #: The latest first
        self._own: Memo[str, list[tuple[_Kind, float]]] = Memo(
            lambda owner: self._runs(by_owner[owner][:_OWN])
        )
        self._times: Memo[_Kind, _Times] = Memo(self._weigh)

    def _runs(self, rows: list[int]) -> list[tuple[_Kind, float]]:
        times = (self._jobs.numbers["runtime"][row] for row in rows)
        return list(zip(_kinds(self._jobs, rows), times, strict=True))

    def _weigh(self, kind: _Kind) -> _Times:
        _, limit, cores, name = kind
        weighed = []
        for age, (lender, time) in enumerate(self._own[kind.owner]):
            weight = _HALF_AFTER / (age + _HALF_AFTER)
            if lender.limit != limit:
                weight *= _OTHER_LIMIT * _nearness(lender.limit, limit) ** 0.5
            if lender.cores != cores:
                weight *= _OTHER_SIZE * _nearness(lender.cores, cores) ** 0.25
            weight *= 1 if lender.name == name else _OTHER_NAME
            weighed.append((lender, time, weight))
        weights = [
            _nearness(lender.limit, limit) * _nearness(lender.cores, cores) ** 0.5
            for lender, _ in self._all
        ]
        scale = _OF_OTHERS / (sum(weights) or 1)
        for (lender, time), weight in zip(self._all, weights, strict=True):
            weighed.append((lender, time, weight * scale))
        is_like = [_is_typed(lender) == _is_typed(kind) for lender, _, _ in weighed]
        left = _OTHER_MAKER if any(is_like) else 1.0
        runs = sorted(
            (_scaled(time, lender, limit), weight if like else weight * left)
            for (lender, time, weight), like in zip(weighed, is_like, strict=True)
        )
        return _Times([time for time, _ in runs], [0.0, *accumulate(w for _, w in runs)])

    def draw(self, trace: Trace, random: "Random") -> list[int]:
        """Gives each job without a run time one that is longer than it has run. Returns them."""
        rows, common = _unknown(trace), Memo[_Kind, float](lambda kind: random.random())
        for row, kind in zip(rows, _kinds(trace, rows), strict=True):
            ran, (times, sums) = max(0.0, trace.number("ran_before", row)), self._times[kind]
            share = common[kind] if random.random() < _TOGETHER else random.random()
            shorter = sums[bisect_right(times, ran)]
            longer = sums[-1] - shorter
            if random.random() * (longer + _OF_ANY * (kind.limit > ran)) >= longer:
                time = _without_likes(trace, row, kind.limit, ran, share)
            else:
                time = times[min(bisect_right(sums, shorter + share * longer), len(times)) - 1]
            trace.numbers["runtime"][row] = time
        return rows

    def give_limits(self, trace: Trace) -> None:
        """Each job without a run time runs to its limit, or else as long as the longest lender."""
        rows = _unknown(trace)
        for row, kind in zip(rows, _kinds(trace, rows), strict=True):
            ran = max(0.0, trace.number("ran_before", row))
            time = kind.limit or max(self._times[kind].times, default=0.0)
            if not kind.limit and time <= ran:
                time = _without_likes(trace, row, 0.0, ran, 1.0)
            trace.numbers["runtime"][row] = max(time, ran + SHORTEST)


def _unknown(trace: Trace) -> list[int]:
    return [row for row, time in enumerate(trace.numbers["runtime"]) if isnan(time)]


def _without_likes(trace: Trace, row: int, limit: float, ran: float, share: float) -> float:
    """Anywhere up to its limit, or else up to twice its age."""
    if not (limit or ran):
        raise NoHistoryError(
            f"job {trace.ids[row]} has not ended and has no limit, and no job has ended before it; "
            "give a history, from which its run time can be drawn"
        )
    return ran + max(share * (limit - ran if limit > ran else ran), SHORTEST)
