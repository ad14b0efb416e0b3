"""Replay the recorded runs of real Slurm clusters, and compare. See docs/validation.md."""

import argparse
import re
from pathlib import Path
from statistics import mean

import polars as pl

import lapis_sim

SEEDS = range(1, 11)
#: Without the output of scontrol, whose BOOT_TIME would give the phases of the timers
FILES = {
    "config": "slurm.conf",
    "associations": "sacctmgr-assoc.txt",
    "qos": "sacctmgr-qos.txt",
    "reservations": "sacctmgr-reservations.txt",
}


def recorded(file):
    """For each job in order of the ids, its first submit and its last start, as Unix times."""
    times = pl.col("Submit", "Start").str.to_datetime("%FT%T", strict=False).dt.epoch("s")
    rows = pl.read_csv(
        file, separator="|", quote_char=None, infer_schema=False, truncate_ragged_lines=True
    )
    jobs = rows.with_columns(times).group_by("JobID")
    jobs = jobs.agg(pl.first("Submit"), pl.last("Start")).rows()
    return sorted(jobs, key=lambda job: [int(n) for n in re.findall(r"\d+", job[0])])


def simulated(folder, seed, scheduler):
    """Each job's start as sacct would show it, which a suspension does not move."""
    files = {f"scheduler.{key}": str(folder / name) for key, name in FILES.items()}
    result = lapis_sim.run(
        jobs=folder / "sacct.txt", seed=seed, settings=files, scheduler=scheduler
    )
    paused = result.attempts.filter(reason="suspended").reverse()
    runs = (table.select("job_id", "starting_time") for table in (result.jobs, paused))
    starts = pl.concat(runs, how="vertical_relaxed").drop_nulls()
    return {name: start + result.summary["epoch"] for name, start in starts.iter_rows()}


def compare(folder, scheduler="slurm"):
    """Means in seconds: of the times from submit to start, and of the differences job by job."""
    real, again = (recorded(folder / name) for name in ("sacct.txt", "sacct-repeat.txt"))
    pairs = [(a[2] - a[1], b[2] - b[1]) for a, b in zip(real, again, strict=True) if a[2] and b[2]]
    waits, differences = [], []
    for seed in SEEDS:
        starts = simulated(folder, seed, scheduler)
        both = [(submit, start, starts[n]) for n, submit, start in real if start and n in starts]
        waits.append(mean(own - submit for submit, _, own in both))
        differences.append(mean(abs(own - start) for _, start, own in both))
    return {
        "real": mean(start - submit for _, submit, start in real if start),
        "repeat": mean(start - submit for _, submit, start in again if start),
        "simulated": mean(waits),
        "range": (min(waits), max(waits)),
        "own difference": mean(abs(a - b) for a, b in pairs),
        "difference": mean(differences),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared" / "data" / "slurm"
    parser.add_argument("--recordings", type=Path, default=default, help="their folder")
    print("| Run | Real | Repeat | `slurm` | Its seeds | `easy` | Repeat's difference | Ours |")
    print("|---|---|---|---|---|---|---|---|")
    for repeat in sorted(parser.parse_args().recordings.glob("*/sacct-repeat.txt")):
        found, easy = compare(repeat.parent), compare(repeat.parent, "easy")["simulated"]
        real, own, ours = found["real"], found["own difference"], found["difference"]
        print(
            f"| `{repeat.parent.name}` | {real:.0f} s | {found['repeat']:.0f} s "
            f"| {found['simulated']:.0f} s ({found['simulated'] / real - 1:+.0%}) "
            f"| {found['range'][0]:.0f} to {found['range'][1]:.0f} s | {easy:.0f} s "
            f"| {own:.1f} s | {ours:.1f} s ({ours / own:.2f} times) |"
        )


if __name__ == "__main__":
    main()
