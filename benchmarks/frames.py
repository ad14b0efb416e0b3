"""CPU seconds for a million jobs from memory, and from a CSV file: python benchmarks/frames.py"""

import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import polars as pl

import lapis_sim

JOBS = 1_000_000


def measure(name, **flags):
    start = process_time()
    simulator = lapis_sim.Simulator(procs=640, **flags)
    read = process_time() - start
    wait = simulator.run().summary["mean_waiting_time"]
    print(
        f"{name:13} read {read:5.1f} s, in all {process_time() - start:5.1f} s; wait {wait:.3f} s"
    )


random = np.random.default_rng(1)
runs = random.integers(10, 3000, JOBS)
frame = pl.DataFrame(
    {
        "submit": np.cumsum(random.integers(0, 80, JOBS)),
        "runtime": runs,
        "cores": 2 ** random.integers(0, 6, JOBS),
        "limit": 2 * runs,
        "owner": [f"user{number}" for number in random.integers(0, 100, JOBS)],
    }
)
with tempfile.TemporaryDirectory() as folder:
    frame.write_csv(file := Path(folder, "jobs.csv"))
    measure("CSV file", jobs=file, settings={"workload.columns": {n: n for n in frame.columns}})
measure("Polars", jobs=frame)
measure("pandas", jobs=pd.DataFrame(frame.to_dict(as_series=False)))
measure("Dictionaries", jobs=frame.to_dicts())
