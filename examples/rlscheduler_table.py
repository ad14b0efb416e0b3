"""RLScheduler's table of heuristics: python examples/rlscheduler_table.py lublin_256.swf

The log is that of Lublin's model which comes with RLScheduler. See docs/validation.md.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy

import lapis_sim

JOBS = 1024
#: The first jobs of the ten sequences, as RLScheduler draws them with its seed 1
ANCHORS = (1981, 2756, 4299, 8850, 3316, 2714, 5228, 7762, 4022, 7085)
PRESETS = {name: name for name in ("FCFS", "WFP3", "UNICEF", "SJF", "F1")}
#: RLScheduler takes a job's wait as its start less its submit, and the start is -1 until then
AS_CODED = PRESETS | {
    "WFP3": "((-1 - s) / t) ** 3 * n",
    "UNICEF": "(-1 - s) / (log2(n + 1e-15) * t)",
}
PUBLISHED = {
    False: (7273.77, 19753.53, 22274.74, 277.35, 258.37),
    True: (235.82, 133.87, 307.23, 73.31, 75.07),
}


class KeptHead(lapis_sim.JobScheduler):
    """RLScheduler's rules: the best job stays the head until it starts, whatever comes later.

    Others pass it in order of arrival, and only if they end before it is due.
    """

    def __init__(self, job_queue, backfill: bool = False, **settings):
        super().__init__(job_queue, **settings)
        self.backfill, self.head = backfill, None

    def make_pass(self):
        (machine,) = self.drone_list
        while self.job_queue:
            self.head = self.head or self.queue_in_order()[0]
            if not machine.fits(self.head):
                break
            self.start(self.head, machine)
            self.head = None
        if self.head and self.backfill:
            due = self.head_is_due(machine)
            for job in list(self.job_queue):
                if self.now + job.estimate < due and machine.fits(job):
                    self.start(job, machine)

    def head_is_due(self, machine):
        free = machine.free_cores
        for end, cores in sorted((j.start_time + j.estimate, j.cores) for j in machine.jobs):
            free += cores
            if free >= self.head.cores:
                return end


def slowdown(log, submits, scheduler, settings):
    """The mean over the sequences. Each keeps the log's own times, on which F1 depends."""
    return fmean(
        lapis_sim.run(
            jobs=log,
            scheduler=scheduler,
            settings={"workload": {"anchor": anchor, "count": JOBS, "start": submits[anchor]}}
            | settings,
        ).summary["mean_bounded_slowdown"]
        for anchor in ANCHORS
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = Path(__file__).resolve().parents[2] / "shared" / "data" / "swf" / "lublin_256.swf.gz"
    parser.add_argument("log", type=Path, nargs="?", default=usual)
    if not (log := parser.parse_args().log).is_file():
        parser.error(f"there is no log {log}")
    submits = numpy.loadtxt(log, comments=";", usecols=1, ndmin=1).tolist()
    if len(submits) < max(ANCHORS) + JOBS:
        parser.error(f"{log} has too few jobs for RLScheduler's sequences")

    def show(backfill, label, figures):
        cells = ["With" if backfill else "Without", label, *(f"{x:,.2f}" for x in figures)]
        print(f"| {' | '.join(cells)} |", flush=True)

    print(f"| Backfilling | Rules | {' | '.join(PRESETS)} |\n|{'---|' * (len(PRESETS) + 2)}")
    for backfill, ours in (False, "fcfs"), (True, "easy"):
        theirs = {"scheduler.backfill": backfill}
        for label, scheduler, settings, scores in (
            (f"Our `{ours}`", ours, {}, PRESETS),
            ("Their policy", KeptHead, theirs, PRESETS),
            ("Their policy and waits", KeptHead, theirs, AS_CODED),
        ):
            runs = (settings | {"scheduler.score": score} for score in scores.values())
            show(backfill, label, [slowdown(log, submits, scheduler, each) for each in runs])
        show(backfill, "Published", PUBLISHED[backfill])


if __name__ == "__main__":
    main()
