"""A log of a run for people to read. It is a monitor, so a run without it pays nothing."""

import sys
from collections.abc import Iterator
from inspect import currentframe
from pathlib import Path
from typing import IO, Any

from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.running.monitor import Monitor
from lapis_sim.settings.plugins import FILE_MODULE_PREFIX
from lapis_sim.support.errors import printable

#: These only pass on what other code has brought about.
_MESSENGERS = (
    __name__,
    "lapis_sim.running.life_cycle",
    "lapis_sim.running.recorder",
    "lapis_sim.engine.clock",
    "usim.",
    "contextlib",
)


def _callers() -> Iterator[str]:
    """Innermost first, out to the clock's event or to the step that begins or ends the run."""
    frame = currentframe()
    while frame := frame and frame.f_back:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if code.co_qualname == "Clock.advance":
            return
        if not module.startswith(_MESSENGERS):
            is_file = module.startswith(FILE_MODULE_PREFIX)
            yield f"{Path(code.co_filename).name if is_file else module}:{code.co_qualname}"
        if code.co_qualname in ("Simulator._begin", "Simulator.close"):
            return


class DebugLog(Monitor):
    """Level 1 logs the run and its adaptations, 2 adds jobs, and 3 adds reservations and drones.

    Level 5 names the module and method behind each line, and 6 the calls that led there too.
    """

    def __init__(self, level: int, stream: IO[str] | None = None) -> None:
        self._level = level
        self._stream = stream

    def _log(self, level: int, text: str) -> None:
        if level <= self._level:
            if self._level >= 5:
                callers = list(_callers())
                text += f"  [{' < '.join(callers if self._level > 5 else callers[:1])}]"
            line = printable(text).replace("\n", "\\n")
            print(f"{self._context.clock.time:12.1f}  {line}", file=self._stream or sys.stderr)

    def run_started(self, context: Context) -> None:
        self._context = context
        self._log(1, f"run starts: {len(context.trace)} jobs, {len(context.trace.skipped)} skipped")

    def run_ended(self) -> None:
        self._log(1, f"run ends: {self._context.recorder.open} jobs are left")

    def parameter_changed(self, parameter: str, value: float, cause: str) -> None:
        self._log(1, f"{parameter} becomes {value:g} ({cause})")

    def job_submitted(self, job: Job) -> None:
        self._log(2, f"job {job.name} arrives: {job.cores} cores, limit {job.limit:g} s")

    def job_held(self, job: Job) -> None:
        self._log(2, f"job {job.name} is held: {self._context.life.held[job].reason}")

    def job_released(self, job: Job) -> None:
        self._log(2, f"job {job.name} is released")

    def job_started(self, job: Job) -> None:
        self._log(2, f"job {job.name} starts on {job.drone.name}")

    def job_ended(self, job: Job) -> None:
        self._log(
            2, f"job {job.name} is {job.state} {self._context.recorder.reason[job.row]}".strip()
        )

    def job_reserved(self, job: Job, start: float) -> None:
        self._log(3, f"job {job.name} has a reservation for {start:.1f}")

    def drone_registered(self, drone: Any) -> None:
        self._log(3, f"drone {drone.name} is up")

    def drone_unregistered(self, drone: Any) -> None:
        self._log(3, f"drone {drone.name} is down")
