"""Dependencies as Slurm writes them, such as `afterok:12:13,afterany:14`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import msgspec

from lapis_sim.model.job import COMPLETED, UNFINISHED
from lapis_sim.model.trace import Trace
from lapis_sim.running.recorder import Recorder

_KINDS = ("after", "afterany", "afterok", "afternotok", "aftercorr", "afterburstbuffer")


class _Term(msgspec.Struct):
    kind: str
    rows: Sequence[int]
    delay: float = 0.0
    #: So many of the rows are known to have done their part, the last of them at this time
    done: int = 0
    since: float = 0.0


class Verdict(NamedTuple):
    #: From when the dependency is met; infinite if it never will be, or if that is still open
    time: float
    #: The rows of the jobs whose next start or end could settle it
    awaited: Sequence[int] = ()


class Dependency(msgspec.Struct):
    terms: list[_Term]
    any_will_do: bool
    #: Whether it names a job that is not in the run
    is_incomplete: bool


def _index(trace: Trace, first: int, rows: defaultdict[str, list[int]]) -> None:
    raw = trace.labels.get("raw_id")
    for row in range(first, len(trace)):
        name = trace.ids[row]
        whole = re.sub(r"^(\d+)[_+]\d+$", r"\1", name)
        for each in {name, whole, raw[row] if raw else name}:
            rows[each].append(row)


class Dependencies:
    def __init__(self, trace: Trace, recorder: Recorder) -> None:
        self._trace, self._recorder = trace, recorder
        #: By each name that stands for them: an array's id stands for all its tasks
        self._rows: defaultdict[str, list[int]] = defaultdict(list)
        self._namesakes: defaultdict[tuple[str, str, float], list[int]] = defaultdict(list)
        self._indexed = self._named = 0

    def of(self, row: int, text: str) -> Dependency:
        _index(self._trace, self._indexed, self._rows)
        self._indexed = len(self._trace)
        terms, incomplete = [], False
        for part in filter(None, re.split(r"[,?\s]+", text)):
            kind, *names = re.sub(r"\(\w+\)", "", part).split(":")
            if kind.lower() == "singleton":
                terms.append(_Term("afterany", self._earlier_namesakes(row)))
                continue
            kind, names = (kind.lower(), names) if kind.lower() in _KINDS else ("afterany", [part])
            for name in names:
                name, _, minutes = name.partition("+") if kind == "after" else (name, "", "")
                rows = self._named_by(row, kind, name)
                if not rows and self._was_met(kind, name):
                    terms.append(_Term("afterany", ()))
                    continue
                incomplete |= not rows
                terms += [
                    _Term(kind, rows, 60.0 * int(minutes) if minutes.isdigit() else 0)
                ] * bool(rows)
        return Dependency(terms, "?" in text, incomplete)

    def _was_met(self, kind: str, name: str) -> bool:
        """By jobs that had ended before a busy start."""
        rows = self._past_rows.get(name.removesuffix("_*"))
        if not rows or kind not in ("afterok", "aftercorr", "afternotok"):
            return bool(rows)
        failed = any(self._trace.past.jobs.number("failed", row) > 0 for row in rows)
        return failed == (kind == "afternotok")

    @cached_property
    def _past_rows(self) -> dict[str, list[int]]:
        rows: defaultdict[str, list[int]] = defaultdict(list)
        if self._trace.past:
            _index(self._trace.past.jobs, 0, rows)
        return rows

    def on_attempt_before(self, row: int, delay: float) -> Dependency:
        """The attempts of a requeued job have their rows next to each other."""
        ids = self._trace.ids
        is_there = row > 0 and ids[row - 1] == ids[row]
        return Dependency([_Term("afterany", [row - 1], delay)] * is_there, False, not is_there)

    def _named_by(self, row: int, kind: str, name: str) -> list[int]:
        trace = self._trace
        if (
            kind == "aftercorr"
            and (task := f"{name}_{trace.ids[row].partition('_')[2]}") in self._rows
        ):
            name = task
        # A spreadsheet or a data frame writes 12 as 12.0.
        rows = self._rows.get(name.removesuffix("_*")) or self._rows.get(
            name.removesuffix(".0"), []
        )
        if len(rows) > 1 and len({trace.ids[each] for each in rows}) < len(rows):
            # Of a job's attempts, or of ids that came round, the last before this job is meant.
            rows = list({trace.ids[each]: each for each in rows if each < row}.values()) or rows[:1]
        return [each for each in rows if each != row] if row in rows else rows

    def _earlier_namesakes(self, row: int) -> list[int]:
        """Those before the last singleton have ended when that has."""
        trace = self._trace
        names, after = trace.attribute("jobname") or [""] * len(trace), trace.labels["after"]

        def namesakes(row: int) -> list[int]:
            copy = max(0.0, trace.number("copy", row))
            return self._namesakes[trace.owners[row], str(names[row]), copy]

        for each in range(self._named, row):
            earlier = namesakes(each)
            earlier[:] = [each] if "singleton" in after[each].lower() else [*earlier, each]
        self._named = max(self._named, row)
        return [each for each in namesakes(row) if each < row]

    def judge(self, dependency: Dependency, now: float) -> Verdict:
        verdicts = [self._judge(term, now) for term in dependency.terms]
        awaited = [row for verdict in verdicts for row in verdict.awaited]
        if dependency.any_will_do:
            time = min((verdict.time for verdict in verdicts), default=now)
            return Verdict(time, awaited if time > now else ())
        if any(verdict == (inf, ()) for verdict in verdicts):
            return Verdict(inf)
        return Verdict(max((verdict.time for verdict in verdicts), default=now), awaited[:1])

    def _judge(self, term: _Term, now: float) -> Verdict:
        recorder = self._recorder
        while term.done < len(term.rows):
            row = term.rows[term.done]
            has_started = term.kind == "after" and recorder.start[row] >= 0
            if recorder.state[row] is UNFINISHED and not has_started:
                return Verdict(inf, [row])
            if term.kind in ("afterok", "aftercorr") and not self._went_well(row):
                return Verdict(inf)
            term.done += 1
            term.since = max(term.since, recorder.start[row] if has_started else now)
        if term.kind == "afternotok" and all(map(self._went_well, term.rows)):
            return Verdict(inf)
        return Verdict(term.since + term.delay)

    def _went_well(self, row: int) -> bool:
        failed = self._trace.numbers.get("failed")
        return self._recorder.state[row] is COMPLETED and not (failed and failed[row] > 0)
