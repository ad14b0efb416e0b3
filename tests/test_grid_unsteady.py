"""What holds in any grid, under failures, delays, reservations, requests and output."""

import json
from collections import Counter
from math import inf

import pytest
import usim
from grid_support import MODELS, links, on_grid, task
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EPOCH, scenario, starts, write

import lapis_sim
from lapis_sim.grid import algorithms, replication

TROUBLES = {
    "pools.a.mtbf": 150,
    "pools.a.repair_time": 20,
    "pools.a.boot_delay": 3,
    "pools.b.downtimes": [{"start": 40, "duration": 25, "every": 170}],
    "pools.b.drain_notice": 10,
    "pools.b.lifetime": 110,
    "pools.c.downtimes": [{"start": 90, "duration": 30, "announced": False}],
    "grid.message_delay": 1.5,
    "grid.hold_time": 2,
    "grid.batch_interval": 7,
    "grid.bandwidth_share": 0.4,
    "grid.routing": "earliest",
    "grid.late_transfers": "refuse",
    "data.storages.a": {"read_speed": 2, "write_speed": 0.5, "access_time": 0.3},
    "data.output_size": 1,
}
RESERVATIONS = [
    {"start": 30, "duration": 40, "every": 130, "site": "a", "cores": 2, "users": ["ann"]},
    {"start": 50, "duration": 60, "site": "a", "cores": 1, "name": "x"},
    {"start": 100, "duration": 30, "site": "c"},
    {"start": 20, "duration": 15, "every": 70, "link": "s_a", "bandwidth": 0.5},
    {"start": 60, "duration": 50, "every": 150, "site": "b", "storage": 5},
]
FILES = {name: {"size": size, "sites": "s"} for size, name in enumerate("uvwxy")}
SITES = {
    "a": {"cores": 4, "storage": 12},
    "b": {"cores": 3, "storage": 9, "speed": 1.3},
    "c": {"cores": 2, "storage": 8},
    "s": {},
}


def meddler(draw):
    async def meddle(simulator):
        grid = simulator.scheduler.grid
        for _ in range(15):
            await (usim.time + draw.randrange(30))
            kind, name = draw.choice([("cores", "a"), ("storage", "c"), ("link", "s_b")])
            own = grid.reserve(kind, name, usim.time.now + draw.randrange(20), 15, 1)
            grid.request_transfer(draw.choice(list(FILES)), draw.choice("abc"), usim.time.now + 9)
            if own and draw.random() < 0.3:
                grid.reservations.cancel(own)
            if grid.admitted:
                job = draw.choice(list(grid.admitted))
                if draw.random() < 0.7:
                    grid.reservations.cancel(grid.reservation_of(job))
                else:
                    simulator.remove(job)

    return meddle


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=max(settings().max_examples // 4, 5))
@given(st.randoms(use_true_random=True))
def test_no_job_is_late_or_lost_and_nothing_is_overbooked_or_left(model, draw):
    jobs = [
        task(
            draw.randrange(300),
            run := draw.randint(1, 40),
            draw.randint(40, 300),
            draw.sample(list(FILES), draw.randrange(3)),
            cores=draw.randint(1, 3),
            limit=run + draw.randrange(15),
            Owner=draw.choice(["ann", "bob"]),
        )
        for _ in range(40)
    ]
    grid = {
        "model": model,
        "algorithm": draw.choice(list(algorithms.BUILT_IN)),
        "replication": draw.choice(list(replication.BUILT_IN)),
        "push_interval": 40,
        "sites": SITES,
        "files": FILES,
    }
    if model != "central" and draw.random() < 0.5:
        grid["site_algorithm"] = draw.choice(list(algorithms.BUILT_IN))
    troubles = {key: value for key, value in TROUBLES.items() if draw.random() < 0.6}
    built = scenario(
        write("jobs.json", json.dumps(jobs)),
        grid=grid,
        data__links=links(s_a=1, s_b=(1, 0.2), a_c=0.7, b_c=2),
        reservations=[each for each in RESERVATIONS if draw.random() < 0.5],
        seed=draw.randrange(99),
        **troubles,
    )
    simulator = lapis_sim.Simulator(built, processes=[meddler(draw)] * draw.randrange(2))

    class Audit(lapis_sim.Monitor):
        def job_started(self, job):
            site, now = simulator.scheduler.grid.sites[job.drone.sitename], usim.time.now
            assert all(site.leases[file.name].ready <= now for file in job.inputs)
            assert all(file.name in site.store.files for file in job.inputs)
            assert site.store.used <= site.store.size

    simulator.add_monitor(Audit())
    result, grid = simulator.run(), simulator.scheduler.grid
    assert lapis_sim.check(result) == []
    assert (result.summary["deadline_misses"], result.summary["jobs_unfinished"]) == (0, 0)
    assert result.attempts.filter(reason="drone lost: expired").is_empty()
    assert grid.admitted == grid.deferred == {}
    # What was begun for a job that gave it up may still be moving.
    later = result.summary["end_time"] + 100
    assert all(
        each.profile.lowest(later, inf) == each.profile.steps[0]
        for each in grid.bandwidths.values()
    )
    held = {part for each in grid.reservations._open if each.holder != "own" for part in each.parts}
    assert not [part for part in held if part.job]
    if result.table("transfers").filter(kind="stage", state="unfinished").is_empty():
        assert all(part.end == inf for part in held)


def covers(window, second):
    since = second - window["start"]
    return since >= 0 and since % window["every"] < window["duration"]


def starts_second_by_second(jobs, down, held):
    """Each job takes its first place on 4 cores. Ann may use the reservation."""
    used, by_ann, found = Counter(), Counter(), []
    for each in jobs:
        submit, run, cores = each["QDate"] - EPOCH, each["RequestWalltime"], each["RequestCpus"]
        as_guest = cores * (each["Owner"] == "ann")

        def fits(second, cores=cores, as_guest=as_guest):
            kept = max(held["cores"] - by_ann[second] - as_guest, 0) * covers(held, second)
            return used[second] + cores + kept <= 4 and not covers(down, second)

        places = range(submit, submit + each["RelativeDeadline"] - run + 1)
        start = next((t for t in places if all(map(fits, range(t, t + run)))), None)
        for second in range(start, start + run) if start is not None else ():
            used[second] += cores
            by_ann[second] += as_guest
        found.append(start)
    return found


@settings(max_examples=max(settings().max_examples // 3, 5))
@given(st.randoms(use_true_random=True))
def test_jobs_start_where_a_search_of_every_second_puts_them(draw):
    jobs = [
        task(
            submit,
            draw.randint(1, 25),
            draw.randint(20, 200),
            cores=draw.randint(1, 4),
            Owner=draw.choice(["ann", "bob"]),
        )
        for submit in [0, *sorted(draw.sample(range(1, 150), 20))]
    ]
    down, held = (
        {
            "start": draw.randint(1, 60),
            "duration": draw.randint(1, 25),
            "every": draw.choice([40, 60, 120]),
        }
        for _ in range(2)
    )
    held |= {"cores": draw.randint(1, 4), "users": ["ann"]}
    result = on_grid(
        jobs, {"a": {"cores": 4}}, more={"pools__a__downtimes": [down], "reservations": [held]}
    )
    assert starts(result) == starts_second_by_second(jobs, down, held)
