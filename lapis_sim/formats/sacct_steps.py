"""Telling sacct's steps from its jobs, also after a spreadsheet took the ids for numbers."""

import re
from collections.abc import Sequence
from itertools import compress
from math import nan

from lapis_sim.formats.cells import whole_ids
from lapis_sim.formats.job_records import JobRecords
from lapis_sim.formats.records import Batch

_STEP = "a step of a job"
#: A job has these, and a step has not
_OF_JOBS = ("User", "Partition", "Timelimit", "TimelimitRaw", "QOS", "UID")
_ZERO_FRACTION = re.compile(r"[.,]0+$")


class Steps:
    """Takes the batches of one file in turn.

    `1001.0` is the first step of job 1001. A spreadsheet may write both as `1001`, or as `1001,0`.
    """

    def __init__(self) -> None:
        #: Whether a spreadsheet has written every id with a fraction, as far as is known
        self._fractions = True
        self._has_steps = False
        #: A column that is empty for steps only, once the file has shown one
        self._marker = ""
        self._last_id = ""
        #: The cluster and id of the last job, and until when it ran
        self._running = ("", ""), nan

    def identified(self, batch: Batch) -> JobRecords:
        """The records with their ids; those that show themselves to be steps are skipped."""
        written = batch.texts("JobID" if "JobID" in batch else "JobIDRaw")
        self._fractions = self._fractions and not any(map(str.isdigit, written))
        ids = list(whole_ids(written))
        # The tasks of an array that never started share a record, as in `8_[2,5-9]`.
        steps = {
            i for i, name in enumerate(ids) if ("." in name or "," in name) and "[" not in name
        }
        zeros = [] if ids == written else _with_zero_fraction(written, ids)
        users = batch.texts("User")
        filled = (name for name in _OF_JOBS if name in batch and any(batch.texts(name)))
        self._marker = self._marker or next(filled, "")
        marks = users if self._marker == "User" else self._marker and batch.texts(self._marker)
        if not self._fractions:
            steps.update(zeros)
        elif marks:
            steps.update(index for index in zeros if not marks[index])
        else:
            earlier = [self._last_id, *map(_job_of, ids)]
            steps.update(index for index in zeros if ids[index] == earlier[index])
        self._has_steps |= bool(steps)
        if marks and not all(marks):
            known = {self._last_id, *compress(ids, marks)}
            steps.update(
                index
                for index, name in enumerate(ids)
                if not marks[index] and (self._has_steps or name in known)
            )
        self._last_id = _job_of(ids[-1])
        for index in steps:
            ids[index] = written[index]
        jobs = JobRecords(ids, users, sources=batch.texts("Cluster"))
        jobs.has_raw_ids = "JobID" not in batch
        jobs.skip(sorted(steps), _STEP, work=False)
        return jobs

    def skip_by_time(
        self, jobs: JobRecords, begins: Sequence[float], runs: Sequence[float]
    ) -> None:
        """Where no column tells, a step begins while its job runs, and a later attempt after it."""
        if self._marker:
            return
        ids, clusters = jobs.ids, jobs.sources or ()
        # Where each record is a job of its own, only the last bears on the next batch.
        plain = not self._has_steps and len({self._running[0][1], *ids}) > len(ids)
        for index in range(len(ids) - 1 if plain else 0, len(ids)):
            job, end = (clusters[index], _job_of(ids[index])), begins[index] + runs[index]
            last, until = self._running
            if jobs.skips.get(index) == _STEP:
                self._running = last, max(until, end) if job == last else until
            elif job == last and begins[index] < until:
                jobs.skip([index], _STEP, work=False)
            else:
                self._running = job, nan if index in jobs.skips else end


def _job_of(name: str) -> str:
    return name.replace(",", ".").partition(".")[0]


def _with_zero_fraction(written: Sequence[str], ids: Sequence[str]) -> list[int]:
    """Not those whose zeros are grouped thousands."""
    return [
        index
        for index, (text, name) in enumerate(zip(written, ids, strict=True))
        if text != name and _ZERO_FRACTION.search(text) and re.sub(r"\D", "", text) != name
    ]
