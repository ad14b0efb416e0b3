"""Worker processes. Each has one point at a time, so its death fails that point alone.

They are not `multiprocessing`'s: those run the user's script again, and Dask's workers may not
start any.
"""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from lapis_sim.studies.sweep.performer import Performer
from lapis_sim.studies.sweep.task import Outcome, Task

#: The search path may no longer lead to this lapis-sim: its "" follows the working directory.
_START = (
    f"import sys; sys.path.insert(0, {str(Path(__file__).parents[3])!a}); import lapis_sim; "
    f"del sys.path[0]; from {__name__} import serve; serve()"
)


class Workers:
    """As many processes as there are threads that call `perform`."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()

    def perform(self, task: Task) -> Outcome:
        process = self._take()
        assert process.stdin is not None and process.stdout is not None  # noqa: PT018
        try:
            pickle.dump(task, process.stdin)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            status = self._stop(process)
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Outcome(error=f"its worker died ({cause})")
        self._idle.append(process)
        return outcome

    def _take(self) -> "subprocess.Popen[bytes]":
        with suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                self._stop(process)
            return process
        process = subprocess.Popen(
            # With -P it finds modules where the sweep does, and not first in the working directory.
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the sweep, which then stops its workers
        )
        self._all.add(process)
        return process

    def _stop(self, process: "subprocess.Popen[bytes]") -> int:
        self._all.discard(process)
        with suppress(OSError), process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            process.kill()
        return process.wait()

    def close(self) -> None:
        """Those at work are killed, and then tidied by the threads that wait for them."""
        for process in list(self._all):
            process.kill()
        while self._idle:
            self._stop(self._idle.pop())


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what users' code prints must not get among the answers
    tasks: SimpleQueue[Task] = SimpleQueue()

    def listen() -> None:
        """The pipe closes however the sweep ends, so no worker outlives it."""
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    performer = Performer()
    try:
        while True:
            pickle.dump(performer.perform(tasks.get()), answers)
            sys.stdout.flush()
            answers.flush()
    finally:
        os._exit(1)
