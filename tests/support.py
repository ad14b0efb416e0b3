"""Small inputs and runs for the tests. Each test works in a folder of its own."""

import csv
import gzip
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

import lapis_sim
from lapis_sim.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
EPOCH = 1_700_000_000
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the reference data is not there")


def job(submit=0, run=100, cores=1, memory=0, disk=0, limit=None, **attributes):
    return {
        "QDate": EPOCH + submit,
        "RemoteWallClockTime": run,
        "RequestCpus": cores,
        "RequestMemory": memory,
        "RequestDisk": disk,
        "RequestWalltime": limit or run,
        **attributes,
    }


def machine(cores=1, memory=1_000_000, disk=1_000_000, count=1, **attributes):
    sizes = {"TotalSlotCPUs": cores, "TotalSlotMemory": memory, "TotalSlotDisk": disk}
    return {"Count": count, **sizes, **attributes}


def write(name, text):
    Path(name).write_text(text, newline="")
    return name


def table(name, rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([row.get(column) for column in columns] for row in rows)]
    return write(name, "".join(" ".join(map(str, line)) + "\n" for line in lines))


def swf(jobs, procs=None, name="log.swf"):
    """Jobs are (submit, run, processors, limit), and optionally the user and KiB per processor."""
    lines = [f"; MaxProcs: {procs}"] if procs else []
    for number, (submit, run, cores, limit, *more) in enumerate(jobs, 1):
        user, memory = [*more, *(1, -1)[len(more) :]]
        lines.append(
            f"{number} {submit} -1 {run} {cores} -1 -1 {cores} {limit} {memory} 1 {user}"
            + " -1" * 6
        )
    return write(name, "\n".join(lines) + "\n")


def dotted(settings):
    """In keyword arguments, __ stands for a dot."""
    return {key.replace("__", "."): value for key, value in settings.items()}


def scenario(jobs, pool=None, scheduler=None, **settings):
    return lapis_sim.Scenario.build(
        jobs=table("jobs.csv", jobs) if isinstance(jobs, list) else jobs,
        pool=table("pool.csv", pool) if isinstance(pool, list) else pool or (),
        scheduler=scheduler,
        settings=dotted(settings),
    )


def simulate(jobs, pool=None, scheduler="classad", *, processes=(), monitors=(), **settings):
    """Run, and hold the result to `check`."""
    built = scenario(jobs, pool, **settings)
    result = lapis_sim.run(built, scheduler=scheduler, processes=processes, monitors=monitors)
    assert lapis_sim.check(result) == []
    return result


def column(result, name):
    return result.jobs[name].to_list()


def starts(result):
    return column(result, "starting_time")


def waits_by_id(result):
    return dict(result.jobs.select("job_id", "waiting_time").iter_rows())


def expected_waits(name):
    with gzip.open(DATA / "expected" / f"{name}.csv.gz", "rt") as file:
        return {row["job_id"]: float(row["waiting_time"]) for row in csv.DictReader(file)}


def make_htc_workload(*options):
    tool = SHARED / "tools" / "make_htc_workload.py"
    subprocess.run([sys.executable, tool, "htc", *map(str, options)], check=True)
    return Path("htc")


def cli(*words, status=0):
    outcome = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def refusal(*arguments, **settings):
    """The message with which a run is refused."""
    with pytest.raises(lapis_sim.InputError) as caught:
        simulate(*arguments, **settings)
    return str(caught.value)


def ad(cluster, submit=0, run=100, cores=1, **attributes):
    """A job of a history. Values are ClassAd source."""
    own = {"ClusterId": cluster, "ProcId": 0, "MyType": '"Job"', "Owner": '"ann"', "JobStatus": 4}
    own |= {"QDate": EPOCH + submit, "RemoteWallClockTime": run, "RequestCpus": cores}
    return own | {"RequestMemory": 100, "JobUniverse": 5} | attributes


def slot(name, cores=1, **attributes):
    own = {"MyType": '"Machine"', "Name": f'"{name}"', "Machine": f'"{name.partition("@")[2]}"'}
    return own | {"TotalSlotCpus": cores, "Start": "true", "Requirements": "START"} | attributes


def ads(*records):
    return "".join("".join(f"{k} = {v}\n" for k, v in each.items()) + "\n" for each in records)


def events(*happenings, date="%m/%d %H:%M:%S", zone=UTC, epoch=EPOCH):
    """An event log. Each event is its number, the job's id and the seconds since the epoch."""
    text = ""
    for kind, name, time in happenings:
        cluster, proc = map(int, name.split("."))
        shown = datetime.fromtimestamp(epoch + time, zone).strftime(date)
        text += f"{kind:03} ({cluster:03}.{proc:03}.000) {shown} Something happened.\n"
        text += "\tdisk full\n\tCode 1 Subcode 0\n" * (kind == 12) + "...\n"
    return text
