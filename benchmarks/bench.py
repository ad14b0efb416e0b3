"""What a benchmark case is given: inputs, the command, the ruler, and a way to report."""

import shutil
import sys
from pathlib import Path

from inputs import Inputs
from measure import measure


class Bench(Inputs):
    def __init__(self, shared, work, seed, repeats, lapis):
        super().__init__(shared, work, seed)
        self.repeats, self.lapis = repeats, lapis
        self.out = work / "out"
        self.missed = 0

    def measure(self, command, ruler="SDSC-BLUE", repeats=None):
        return measure(command, self.yardstick(ruler), repeats or self.repeats)

    def command(self, *words, ruler="SDSC-BLUE"):
        return self.measure([Path(sys.executable).with_name("lapis-sim"), *words], ruler)

    def run(self, *words, ruler="SDSC-BLUE", **settings):
        """Time `lapis-sim run`. In the names of the settings, __ stands for a dot."""
        sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        shutil.rmtree(self.out, ignore_errors=True)
        return self.command("run", *words, *sets, "--out", self.out, "--overwrite", ruler=ruler)

    def run_htc(self, folder, scheduler, *words, jobs="jobs.csv", **settings):
        files = ["--jobs", folder / jobs, "--pool", folder / "pool.csv"]
        return self.run(*files, "--scheduler", scheduler, *words, **settings)

    def python(self, code):
        return self.measure([sys.executable, "-c", code])

    def report(self, case, value, unit, most=None):
        verdict = "" if most is None else "met" if value <= most else "MISSED"
        self.missed += verdict == "MISSED"
        target = "" if most is None else f"{most:g} {unit}".strip()
        shown = (
            f"{value:,.0f}" if value >= 100 else f"{value:.2f}" if value < 10 else f"{value:.1f}"
        )
        print(f"| {case} | {f'{shown} {unit}'.strip()} | {target} | {verdict} |", flush=True)

    def report_time(self, case, measurement, most=None, most_memory=None):
        self.report(case, measurement.y, "Y", most)
        if most_memory:
            self.report("... its peak memory", measurement.mebibytes, "MiB", most_memory)
