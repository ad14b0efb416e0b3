"""Replay a recorded run of a real HTCondor pool, and compare. See docs/validation.md."""

import argparse
from pathlib import Path

import polars as pl

import lapis_sim

SETTINGS = {"scheduler.claim_worklife": 240, "scheduler.priority_halflife": 600}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[2] / "shared" / "data" / "htcondor"
    parser.add_argument("--recording", type=Path, default=default, help="the folder of the run")
    folder = parser.parse_args().recording
    files = {"jobs": folder / "history.long.gz", "pool": folder / "status.long.gz"}
    real = pl.read_csv(folder / "observed.csv")
    runs = [
        lapis_sim.run(**files, settings=SETTINGS),
        lapis_sim.run(**files, scheduler="classad"),
    ]
    tables = [real.rename({"user": "owner"}), *(run.jobs for run in runs)]
    print("| | Jobs | Real | `htcondor` | `classad` |\n|---|---|---|---|---|")
    for user in [*sorted(real["user"].unique()), None]:
        own = [table.filter(pl.col("owner") == user) if user else table for table in tables]
        waits = " | ".join(f"{table['waiting_time'].mean():.1f} s" for table in own)
        print(f"| Mean wait, {user or 'all'} | {len(own[0])} | {waits} |")
    ends = " | ".join(f"{table['finish_time'].max():.0f} s" for table in tables)
    print(f"| Makespan | | {ends} |")


if __name__ == "__main__":
    main()
