"""Small runs under `slurm`.

The controller booted a whole hour before the first submit. So full main passes fall at 0, 60, ...,
backfill passes at 0, 30, ... while jobs wait, and calculations of priority at 0, 300, ...
"""

import re

import pytest
from slurm_files import date
from support import dotted, write

import lapis_sim

CLUSTER = "SelectType=select/cons_tres\nPriorityType=priority/multifactor\n"
CLUSTER += "AccountingStorageEnforce=limits\nLicenses=x:2\n"
NO_BACKFILL = {"SchedulerType": "sched/builtin"}


def job(cpus=4, options="", at=0, run=100, limit=10, eligible=None, command="sbatch", **columns):
    """A record of `sbatch -n CPUS OPTIONS`. The limit is in minutes, and all else in seconds."""
    start = at if eligible is None else eligible
    nodes, step = (int((re.findall(rf"-{letter}(\d+)", options) or [1])[0]) for letter in "Nc")
    times = {"Submit": at, "Eligible": start, "Start": start, "End": start + run}
    own = {
        "User": "ann",
        "Account": "x",
        "State": "COMPLETED",
        "NCPUS": cpus,
        "NNodes": nodes if "-N" in options else -(-cpus // 4),
    }
    own |= {"ElapsedRaw": run, "TimelimitRaw": limit} | {k: date(t) for k, t in times.items()}
    return own | {"SubmitLine": f"{command} -n{cpus // step} {options} a.sh"} | columns


def tasks(number, count, cpus=4, options="", at=0, run=100, **more):
    """The record keeps a throttle that the options have."""
    throttle = int(options.partition("%")[2] or count)
    times = {f"{number}_{task}": at + task // throttle * run for task in range(count)}
    return [job(cpus, options, at, run, eligible=times[id], JobID=id, **more) for id in times]


def reservation(nodes, start, end, flags="", tres="", name="r"):
    times = {"Start": date(start), "End": date(end)}
    return {"Cluster": "c", "Name": name, "Nodenames": nodes, "Flags": flags, "TRES": tres} | times


def listing(name, rows):
    names = list(dict.fromkeys(key for row in rows for key in row))
    lines = [names, *([row.get(key, "") for key in names] for row in rows)]
    return write(name, "".join("|".join(map(str, line)) + "\n" for line in lines))


def site(jobs, nodes=2, partitions=("a Nodes=ALL",), boot=-3600, more=(), **changes):
    """Nodes have 4 CPUs unless each is described. `changes` are the keys under `scheduler`."""
    nodes = [""] * nodes if isinstance(nodes, int) else nodes
    lines = ["NodeName=DEFAULT CPUs=4 RealMemory=8192"]
    lines += [f"NodeName=n{number} {each}" for number, each in enumerate(nodes, 1)]
    lines += [f"PartitionName={each}" for each in (f"{partitions[0]} Default=YES", *partitions[1:])]
    changes["config"] = [write("slurm.conf", CLUSTER + "\n".join(lines) + "\n")]
    changes["config"] += [write("config.txt", f"BOOT_TIME = {date(boot)}\n")]
    for key in changes.keys() & {"reservations", "associations"}:
        changes[key] = listing(f"{key}.txt", changes[key])
    records = [{"JobID": number} | each for number, each in enumerate(jobs, 1)]
    settings = {f"scheduler.{key}": value for key, value in dotted(changes).items()} | dict(more)
    return lapis_sim.Scenario.build(jobs=listing("sacct.txt", records), settings=settings)


def run(jobs, scheduler=None, **settings):
    return checked(lapis_sim.run(site(jobs, **settings), scheduler=scheduler))


def checked(result):
    assert lapis_sim.check(result) == []
    return result


def nodes_of(result):
    """For each job, the CPUs that it last had on each node, by the node's number."""
    spread = result.table("allocations") if "allocations" in result.table_names else None
    found = []
    for each in result.jobs.iter_rows(named=True):
        parts = [(each["drone"], each["requested_number_of_resources"])]
        if spread is not None and len(own := spread.filter(row=each["row"])):
            parts = own.filter(attempt=own["attempt"].max()).select("drone", "cores").rows()
        found.append({int(re.search(r"\d+", name)[0]): cpus for name, cpus in parts if name})
    return found


def cases(table):
    """From a name to jobs, the settings of `site`, and what is expected."""
    return pytest.mark.parametrize(("jobs", "settings", "expected"), table.values(), ids=table)
