"""Whole-process CPU time and peak memory of a command."""

import os
import subprocess
import sys
from dataclasses import dataclass


@dataclass
class Measurement:
    seconds: float
    mebibytes: float


def measure(command, repeats=1):
    """The best of some runs: on a shared machine, noise only ever adds time."""
    return min((_once(command) for _ in range(repeats)), key=lambda run: run.seconds)


def _once(command):
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed with status {process.returncode}: {' '.join(map(str, command))}")
    return Measurement(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
