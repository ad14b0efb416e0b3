"""Whole-process CPU time and peak memory of a command."""

import os
import subprocess
import sys
from dataclasses import dataclass
from statistics import median


@dataclass
class Measurement:
    seconds: float
    mebibytes: float
    #: The ruler's time, taken in between
    ruler: float = 0.0

    @property
    def y(self):
        return self.seconds / self.ruler


def measure(command, ruler, repeats):
    """Median times, with the ruler run before and after each run: a shared machine drifts."""
    rulers, runs = [_once(ruler)], []
    for _ in range(repeats):
        runs.append(_once(command))
        rulers += [_once(ruler) for _ in range(1 if runs[-1].seconds < 3 else 3)]
    return Measurement(
        median(run.seconds for run in runs),
        max(run.mebibytes for run in runs),
        median(run.seconds for run in rulers),
    )


def _once(command):
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed with status {process.returncode}: {' '.join(map(str, command))}")
    return Measurement(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
