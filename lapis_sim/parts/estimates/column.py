"""Predictions that were made elsewhere, and that the trace has as a column."""

from math import inf
from typing import Literal

from lapis_sim.formats.cells import MISSING, to_number, to_seconds
from lapis_sim.model.job import Job
from lapis_sim.model.trace import Trace
from lapis_sim.parts.estimates.estimator import Correction, Estimator
from lapis_sim.parts.foresight import require_attribute
from lapis_sim.running.context import Context
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.units import to_unit


class FromColumn(Estimator):
    """A column of the trace, at most the requested time.

    :param unit: that of plain numbers
    :param missing: what a job without a positive value gets: its requested time, or an error
    """

    def __init__(
        self,
        column: str,
        unit: Literal["ms", "s", "min", "h", "d"] = "s",
        missing: Literal["requested", "error"] = "requested",
        correction: Correction = "limit",
    ) -> None:
        super().__init__(correction)
        self._column, self._missing = column, missing
        self._unit = to_unit(f"1 {unit}", "s")
        #: By row; 0 where there is none
        self._seconds: list[float] = []

    def attach(self, context: Context) -> None:
        trace, name = context.trace, self._column.lower()
        require_attribute(trace, self._column, "scheduler.estimates.column")
        self._assumptions = context.recorder.assumptions
        texts = [value for value in trace.attribute(name) or () if isinstance(value, str)]
        self._shows_hours = any(text.count(":") > 1 for text in texts)
        self._seconds = []
        self._read_new_rows(trace)
        if len(trace) and not any(self._seconds):
            raise InputError(f"scheduler.estimates.column: no job has a value of {self._column}")
        if name == "field19" and "field20" not in trace.attribute_names:
            self._assumptions["jobs_with_extra_fields_not_used"] = 0

    def _read_new_rows(self, trace: Trace) -> None:
        values = trace.attribute(self._column.lower()) or []
        for row in range(len(self._seconds), len(trace)):
            try:
                seconds = self._in_seconds(values[row])
                if not seconds > 0 and self._missing == "error":
                    raise ValueError("is no positive time")
            except ValueError as error:
                cell = "" if values[row] is None else values[row]
                cause = f"{self._column} {excerpt(cell)} {error}"
                if row in trace.added:
                    raise InputError(f"job {trace.ids[row]}: {cause}") from None
                file, line = (int(trace.number(name, row)) for name in ("file", "line"))
                raise InputError.at(trace.files[file], line, cause) from None
            self._seconds.append(seconds if seconds > 0 else 0.0)
            self._assumptions["jobs_without_a_prediction"] += not seconds > 0
            is_cut = seconds > trace.number("limit", row)
            self._assumptions["predictions_cut_to_limit"] += is_cut

    def _in_seconds(self, value: object) -> float:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return value * self._unit
        text = "" if value is None else str(value).strip()
        if text.lower() in MISSING:
            return 0.0
        if text.count(":") == 1 and "-" not in text and not self._shows_hours:
            raise ValueError("could be hours and minutes, or minutes and seconds; write hh:mm:ss")
        if ":" in text:
            return to_seconds(text)
        if not text[-1].isalpha():
            return to_number(text, None) * self._unit
        try:
            return to_unit(text, "s")
        except ValueError:
            raise ValueError("is not a time such as 5400, 90 min or 01:30:00") from None

    def estimate(self, job: Job) -> float:
        if job.row >= len(self._seconds):
            self._read_new_rows(job.trace)
        return min(self._seconds[job.row] or inf, job.limit)
