"""When the clocks go back an hour comes twice, and the order of the jobs shows which was which."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from lapis_sim.formats.job_records import JobRecords, Twice
from lapis_sim.model.trace import Trace

_DAY = 86400
#: Jobs that come at once may get their numbers in either order
_JITTER = 5
_NUMBER = re.compile(r"(\d+)(?:$|[_.+\[])")


class _Job(NamedTuple):
    #: Its row in the trace, unless it is skipped
    row: int | None
    record: int
    #: The number that its submission got, if the ids are numbers
    number: int | None
    twice: Twice


class RepeatedHours:
    """Takes the batches of one file, whose rows begin at `first_row`."""

    def __init__(self, first_row: int) -> None:
        self._first_row = first_row
        #: By cluster and autumn
        self._hours: defaultdict[tuple[str, float], list[_Job]] = defaultdict(list)
        self._arrays: dict[tuple[str, float], int] = {}
        self._in_doubt: set[int] = set()

    def note(self, first_row: int, before: int, jobs: JobRecords) -> None:
        if not (jobs.twice or jobs.in_doubt):
            return
        kept = [index for index in range(len(jobs.ids)) if index not in jobs.skips]
        rows = {index: row for row, index in enumerate(kept, first_row)}
        self._in_doubt.update(rows[index] for index in jobs.in_doubt if index in rows)
        for index, twice in jobs.twice.items():
            number = _number(jobs.ids[index]) if jobs.has_ids else None
            if jobs.has_raw_ids and number is not None:
                number = self._arrays.setdefault((jobs.owners[index], twice.shown), number)
            hour = jobs.sources[index] if jobs.sources else "", twice.shown // (7 * _DAY)
            self._hours[hour].append(_Job(rows.get(index), before + index, number, twice))

    def settle(self, trace: Trace) -> int:
        """Moves the jobs of the second hour there. Returns how many jobs stay in doubt."""
        for jobs in self._hours.values():
            places = self._places(trace, jobs)
            early, late = _cuts(sorted(places.items()))
            second = {job.record for place in late for job in places[place]}
            settled = second | {job.record for place in early for job in places[place]}
            for row, record, _, twice in jobs:
                if row is None or twice.later is None or not twice.may_be_first:
                    continue
                if record in second:
                    for name in twice.later.keys() & trace.numbers.keys():
                        trace.numbers[name][row] += twice.later[name]
                    self._in_doubt.discard(row)
                elif record not in settled:
                    self._in_doubt.add(row)
        return len(self._in_doubt)

    def _places(self, trace: Trace, jobs: list[_Job]) -> dict[tuple[int, float], list[_Job]]:
        """The jobs whose place in the order of submission is known, by that and the time shown."""
        submits = trace.column("submit")[self._first_row :]
        begin = min(job.twice.shown for job in jobs)
        places = defaultdict(list)
        if all(job.number is not None for job in jobs):
            # A requeued job has a new submit under its old number.
            rows = enumerate(submits, self._first_row)
            before = [_number(trace.ids[row]) or 0 for row, t in rows if begin - _DAY < t < begin]
            last = max(job.number or 0 for job in jobs)
            used = max((number for number in before if number < last), default=-1)
            shown: dict[int, float] = {}
            for job in jobs:
                number = job.number or 0
                if number > used and shown.setdefault(number, job.twice.shown) == job.twice.shown:
                    places[number, job.twice.shown].append(job)
        elif direction := _direction([t for t in submits if not begin <= t < begin + 7200]):
            places.update({(direction * job.record, job.twice.shown): [job] for job in jobs})
        return places


def _number(name: str) -> int | None:
    """The tasks of an array share theirs."""
    found = _NUMBER.match(name[:20])
    return int(found[1]) if found else None


def _direction(submits: Sequence[float]) -> int:
    """1 if the records are listed oldest first, -1 if newest first, else 0."""
    up, down = sum(a < b for a, b in pairwise(submits)), sum(a > b for a, b in pairwise(submits))
    return 1 if up >= 20 * down else -1 if down >= 20 * up else 0


def _cuts(
    places: Sequence[tuple[tuple[int, float], list[_Job]]],
) -> tuple[list[tuple[int, float]], list[tuple[int, float]]]:
    """The places that surely lie before the change, and those that surely lie after it."""
    order = [place for place, _ in places]
    drops = [0.0, *(a[1] - b[1] for a, b in pairwise(order)), 0.0][: len(order) + 1]
    drops = [drop if drop > _JITTER else 0.0 for drop in drops]
    if sum(map(bool, drops)) > 1 + len(order) / 10:  # this is not the order of submission
        return [], []
    # What a record itself shows outweighs any drop of the time.
    votes = [
        any(job.twice.later is None for job in jobs)
        - any(not job.twice.may_be_first for job in jobs)
        for _, jobs in places
    ]
    scores = list(zip(accumulate(votes, initial=0), drops, strict=True))
    top = max(scores)
    best = [cut for cut, score in enumerate(scores) if score == top]
    return order[: best[0]], order[best[-1] :]
