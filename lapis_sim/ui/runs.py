"""Runs in the background."""

from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from lapis_sim.results.folder import claim_next
from lapis_sim.scenario import Scenario
from lapis_sim.settings import plugins
from lapis_sim.simulator import Interrupted, Simulator


class BackgroundRun(Thread):
    def __init__(self, scenario: Scenario, results: Path) -> None:
        super().__init__(daemon=True)
        self._scenario, self.folder = scenario, claim_next(results, "run")
        self._simulator: Simulator | None = None
        self._cancelled, self._error = False, ""

    def run(self) -> None:
        try:
            with plugins.built_in_only(), suppress(Interrupted):
                self._simulator = Simulator(self._scenario)
                if self._cancelled:
                    self._simulator.interrupt()
                self._simulator.run(self.folder)
        except Exception as error:
            self._error = str(error) or type(error).__name__
            with suppress(OSError):
                self.folder.rmdir()
        self._simulator = None

    def cancel(self) -> None:
        self._cancelled = True
        if simulator := self._simulator:
            simulator.interrupt()

    @property
    def status(self) -> dict[str, Any]:
        simulator = self._simulator
        ended, jobs = simulator.progress if simulator else (0, 0)
        return {"running": self.is_alive(), "ended": ended, "jobs": jobs, "error": self._error}
