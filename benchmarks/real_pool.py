"""Replay the recorded runs of real HTCondor pools, and compare. See docs/validation.md."""

import argparse
from pathlib import Path

import polars as pl

import lapis_sim

#: The first recording has no dump of its configuration
PLAIN = {"scheduler.claim_worklife": 240, "scheduler.priority_halflife": 600}
NUDGES = [1 + step / 1000 for step in range(-5, 6)]


def replay(folder, speed=1.0):
    if (folder / "config.dump.gz").exists():
        scenario = lapis_sim.Scenario.load(folder)
    else:
        files = {"jobs": folder / "history.long.gz", "pool": folder / "status.long.gz"}
        scenario = lapis_sim.Scenario.build(**files, settings=PLAIN)
    return lapis_sim.run(
        scenario.replace({f"pools.{name}.speed": speed for name in scenario.pools})
    )


def row(label, jobs):
    real, own = jobs["waiting_time"].mean(), jobs["waiting_time_right"].mean()
    print(f"| | {label} | {len(jobs)} | {real:.1f} s | {own:.1f} s | {own / real - 1:+.0%} |")


def compare(name, folder):
    everything = pl.read_csv(folder / "observed.csv", schema_overrides={"job_id": str})
    everything = everything.rename({"user": "submitter"}, strict=False)
    real = everything.filter(outcome="completed") if "outcome" in everything else everything
    result = replay(folder)
    jobs = real.join(result.jobs, on="job_id")
    end, makespan = real["finish_time"].max(), result.summary["makespan"]
    print(f"| `{name}` | Makespan | | {end:.0f} s | {makespan:.0f} s | {makespan / end - 1:+.1%} |")
    if "starts" in everything and (lost := (everything["starts"] - 1).clip(0).sum()):
        print(f"| | Requeues | | {lost} | {result.summary['requeues']} | |")
    row("**Mean wait**", jobs)
    names = sorted(jobs["submitter"].unique())
    for group in sorted({each.partition(".")[0] for each in names if "." in each}):
        row(group, jobs.filter(pl.col("submitter").str.starts_with(group + ".")))
    for submitter in names:
        row(submitter, jobs.filter(submitter=submitter))
    nudged = (real.join(replay(folder, speed).jobs, on="job_id") for speed in NUDGES)
    errors = [
        each["waiting_time_right"].mean() / each["waiting_time"].mean() - 1 for each in nudged
    ]
    spread = f"{min(errors):+.0%} to {max(errors):+.0%}, mean {sum(errors) / len(errors):+.0%}"
    print(f"| | Mean wait, nudged | | | | {spread} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared" / "data" / "htcondor"
    parser.add_argument("--recordings", type=Path, default=default, help="their folder")
    folder = parser.parse_args().recordings
    print("| Run | Of | Jobs | Real | Simulated | Difference |\n|---|---|---|---|---|---|")
    compare("plain", folder)
    for observed in sorted(folder.glob("*/observed.csv")):
        compare(observed.parent.name, observed.parent)


if __name__ == "__main__":
    main()
