"""Small grids for the tests."""

import json

from support import job, simulate, write

MODELS = ["central", "hierarchical", "distributed"]
GB = 1e9


def task(submit=0, run=10, within=1000, files="", **fields):
    return job(submit, run, RelativeDeadline=within, Inputfiles=list(files), **fields)


def links(**bandwidths):
    """As a_b=2, or a_b=(2, latency)."""
    pairs = {
        name: value if isinstance(value, tuple) else (value, 0)
        for name, value in bandwidths.items()
    }
    return {
        name: {"sites": name.split("_"), "bandwidth": b, "latency": delay}
        for name, (b, delay) in pairs.items()
    }


def on_grid(jobs, sites, wires=None, files=None, processes=(), more=None, **grid):
    """Files are name=(GB, site). `more` has the scenario's other keys."""
    stated = {name: {"size": size, "sites": site} for name, (size, site) in (files or {}).items()}
    grid = {"sites": sites, "files": stated, **grid}
    return simulate(
        write("jobs.json", json.dumps(jobs)),
        None,
        "grid",
        processes=processes,
        grid=grid,
        data__links=wires or {},
        **more or {},
    )


def placed(result):
    return result.jobs.select("site", "starting_time").rows()


ONE = {"a": {"cores": 1}}
#: A store with the files, and one site behind a link of 1 GB/s
STORE = {"a": {"cores": 2, "storage": 10}, "s": {}}
WIRE, FILES = links(s_a=1), dict.fromkeys("xyz", (4, "s"))
PAIR = {"a": {"cores": 1}, "b": {"cores": 1}}
