"""Start the recorded runs from their snapshots, and compare. See docs/validation.md."""

import argparse
import gzip
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean, median

import polars as pl

import lapis_sim

SLURM_FILES = {"associations": "sacctmgr-assoc.txt", "qos": "sacctmgr-qos.txt"}
SLURM_FILES |= {"reservations": "sacctmgr-reservations.txt"}


def waiting_starts(result):
    """Of the jobs that were in the queue and not running. One that ran twice has its first."""
    jobs = result.jobs.filter(pl.col("waited_before").is_not_null(), pl.col("ran_before").is_null())
    starts = dict(jobs.drop_nulls("starting_time").select("job_id", "starting_time").iter_rows())
    for name, start in result.attempts.select("job_id", "starting_time").iter_rows():
        if name in starts:
            starts[name] = min(starts[name], start)
    return starts


def row(label, pairs, of_trace):
    real, own = (fmean(each) for each in zip(*pairs, strict=True))
    errors = [abs(a - b) for a, b in pairs]
    figures = real, own, median(errors), fmean(errors), fmean(abs(a - b) for a, b in of_trace)
    print(f"| {label} | {len(pairs)} | " + " | ".join(f"{each:.0f} s" for each in figures) + " |")


def paired(real, result):
    return [(real[name], start) for name, start in waiting_starts(result).items() if name in real]


def htcondor(folder):
    """Of the jobs that ran once, were never held, and started after the snapshot."""
    result = lapis_sim.run(folder, settings={"workload.snapshot": True})
    instant = result.summary["epoch"]
    since = instant - lapis_sim.run(folder).summary["epoch"]
    jobs = pl.read_csv(folder / "observed.csv", schema_overrides={"job_id": str})
    jobs = jobs.filter(outcome="completed", starts=1, holds=0)
    starts = jobs["submission_time"] + jobs["waiting_time"] - since
    real = dict(zip(jobs["job_id"], starts, strict=True))
    of_trace = lapis_sim.run(folder, settings={"workload.since": instant})
    row(f"`{folder.name}`", paired(real, result), paired(real, of_trace))


def slurm(folder):
    """Over all samples of the queue."""
    jobs = pl.read_csv(folder / "sacct.txt", separator="|", quote_char=None, infer_schema=False)
    starts = {
        name: datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
        for name, start in jobs.select("JobID", "Start").iter_rows()
        if start[0].isdigit()
    }
    files = {f"scheduler.{key}": str(folder / name) for key, name in SLURM_FILES.items()}
    files["scheduler.config"] = [str(folder / "slurm.conf"), str(folder / "scontrol-config.txt")]
    pairs, of_trace = [], []
    for queue in sorted(folder.glob("evidence/squeue-*")):
        if b"PENDING" not in gzip.decompress(queue.read_bytes()):
            continue
        sample = [queue, queue.with_name(queue.name.replace("squeue", "sshare"))]
        given = {"workload.snapshot": [str(path) for path in sample if path.exists()]}
        result = lapis_sim.run(jobs=folder / "sacct.txt", settings=files | given)
        instant = result.summary["epoch"]
        real = {name: start - instant for name, start in starts.items()}
        pairs += paired(real, result)
        given = {"workload.since": instant}
        of_trace += paired(real, lapis_sim.run(jobs=folder / "sacct.txt", settings=files | given))
    row(f"Slurm's `{folder.name}`", pairs, of_trace)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    parser.add_argument("--recordings", type=Path, default=default, help="their folder")
    folder = parser.parse_args().recordings
    print("| Run | Jobs | Real | Simulated | Median error | Mean error | From the history alone |")
    print("|---|---|---|---|---|---|---|")
    for queue in sorted(folder.glob("htcondor/*/snapshot-queue.long.gz")):
        htcondor(queue.parent)
    for evidence in sorted(folder.glob("slurm/*/evidence")):
        slurm(evidence.parent)


if __name__ == "__main__":
    main()
