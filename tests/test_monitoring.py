"""LAPIS's records and commands. Every listener is the test's own, on loopback."""

import json
import socket
import threading
from pathlib import Path

import pytest
from line_protocol_parser import parse_line
from support import EPOCH, cli, job, machine, refusal, simulate, swf, table, write

from lapis_sim import Result

JOBS = [
    job(0, 100, 2, 1000, MemoryUsage=500, RemoteUserCpu=100, name="a"),
    job(10, 50, 4, name="b"),
]
POOL = [machine(4, 4000)]


def listener(kind):
    server = socket.socket(socket.AF_INET, kind)
    server.bind(("127.0.0.1", 0))
    server.settimeout(20)
    return server, f"127.0.0.1:{server.getsockname()[1]}"


def named(records, name, **tags):
    return [r for r in records if r["message"] == name and tags.items() <= r.items()]


def test_the_records_by_hand():
    simulate(JOBS, POOL, monitoring__file="log.json")
    records = [json.loads(line) for line in Path("log.json").read_text().splitlines()]
    assert [(r["time"], r["value"]) for r in named(records, "user_demand")] == [
        (0, 0),
        (10, 1),
        (120, 0),
    ]
    start, end = named(records, "job_event", job="b")
    assert (start["time"], start["queue_time"], start["waiting_time"]) == (120, 10, 110)
    assert (end["time"], end["wall_time"], end["success"], end["pool"]) == (170, 50, 1, "pool-1")
    first = {
        r["resource_type"]: (r["used_ratio"], r["requested_ratio"])
        for r in named(records, "resource_status", time=0)
    }
    assert first == {"cores": (0.25, 0.5), "memory": (0.125, 0.25), "disk": (0, 0)}
    status = named(records, "cobald_status", pool_type="pool")[0]
    assert [
        status[key] for key in ("allocation", "utilisation", "demand", "supply", "job_count")
    ] == [0.5, 0.25, 1, 1, 1]
    assert "exists" in refusal(JOBS, POOL, monitoring__file="log.json")


def test_tcp_gets_what_the_file_gets():
    server, address = listener(socket.SOCK_STREAM)
    with server:
        server.listen()
        simulate(JOBS, POOL, monitoring__file="log.json", monitoring__tcp=address)
        with server.accept()[0] as connection, connection.makefile("rb") as stream:
            assert stream.read() == Path("log.json").read_bytes()


def test_telegraf_lines_parse_whatever_the_names():
    names = ["a b,c=d", 'it\'s "é"', "two\nlines", "ends\\"]
    trace = write("jobs.json", json.dumps([job(0, 0.25, name=name) for name in names]))
    server, address = listener(socket.SOCK_DGRAM)
    with server:
        simulate(
            trace, POOL, monitoring={"telegraf": address, "calendar_time": True, "file": "log.json"}
        )
        points, count = [], len(Path("log.json").read_bytes().splitlines())
        while len(points) < count:
            points += map(parse_line, server.recv(1500).decode().splitlines())
    ends = [point for point in points if "success" in point["fields"]]
    assert [point["tags"]["job"] for point in ends][:3] == [names[0], names[1], "two\\nlines"]
    assert ends[3]["tags"]["job"] == "ends/"
    assert {(p["measurement"], p["time"], p["tags"]["pool"]) for p in ends} == {
        ("job_event", EPOCH * 10**9 + 250_000_000, "pool-1")
    }


def test_a_collector_that_is_down_is_refused_before_the_run():
    server, address = listener(socket.SOCK_STREAM)
    with server:
        assert f"cannot reach the collector at {address}" in refusal(
            JOBS, POOL, monitoring__tcp=address
        )


@pytest.mark.parametrize("key", ["tcp", "telegraf"])
def test_a_collector_that_goes_away_loses_no_result(key):
    server, address = listener(socket.SOCK_STREAM if key == "tcp" else socket.SOCK_DGRAM)
    with server:
        if key == "tcp":
            server.listen()
            threading.Thread(target=lambda: server.accept()[0].close()).start()
        else:
            server.close()
        files = ["--jobs", table("j.csv", [job(99 * n, 5) for n in range(3000)]), "--procs", 1]
        said = cli("run", *files, "--set", f"monitoring.{key}={address}", "--out", "out", status=1)
    assert f"monitoring to {address} broke off" in said
    assert Result.load("out").summary["jobs_completed"] == 3000


def test_lapis_commands():
    jobs = ["--job-file", table("jobs.csv", JOBS), "htcondor"]
    pool = [table("pool.csv", POOL), "htcondor"]
    said = cli(
        "--seed",
        5,
        "--until",
        110,
        "--log-file",
        "-",
        "static",
        *jobs,
        "--pool-file",
        *pool,
        "--out",
        "s",
    )
    assert '"message":"job_event"' in said
    static = Result.load("s")
    assert (
        static.settings["seed"],
        static.summary["scheduler"],
        static.summary["jobs_completed"],
    ) == (5, "condor", 1)
    cli(
        "dynamic",
        "--job-file",
        swf([(0, 5, 1, 5)]),
        "swf",
        "--pool-file",
        *pool,
        "--pre-job-rank",
        "Cpus",
        "--out",
        "d",
    )
    assert Result.load("d").drones["up_time"].to_list() == [10]
    cli("hybrid", *jobs, "--static-pool-file", *pool, "--dynamic-pool-files", *pool, "--out", "h")
    assert Result.load("h").summary["cores"] == 8
    assert "not swf" in cli("static", *jobs[:2], "swf", "--pool-file", *pool, status=2)
    assert "goes before static" in cli("--seed", 1, "run", status=2)
