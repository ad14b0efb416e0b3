"""The indices of the calendar and the lines, against versions that remember and skip nothing."""

import json
from contextlib import ExitStack
from math import inf
from random import Random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import job, scenario, write

import lapis_sim
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Capacity, Resources
from lapis_sim.parts.calendar.drone_calendar import DroneCalendar
from lapis_sim.parts.calendar.drone_profile import DroneProfile
from lapis_sim.parts.calendar.packing import Packing
from lapis_sim.parts.priority import lines
from lapis_sim.scheduling.backfill import easy

SECONDS = 60
amounts = st.tuples(st.integers(1, 3), st.integers(0, 5), st.integers(0, 1))
bookings = st.tuples(st.integers(0, 20), st.integers(1, 12), amounts, st.booleans())


def resources(cores, memory, gpus, kind=Resources, **more):
    return kind(cores, memory * 2.0**40, 7.0, (("gpus", gpus),) * bool(gpus), **more)


@given(st.lists(bookings, max_size=8), amounts, st.integers(0, 20), st.integers(1, 12))
def test_a_drones_profile_equals_a_list_of_seconds(booked, piece, after, duration):
    """Disk is unlimited, and a resource that is overbooked stops only those who want it."""
    packing, free = Packing(["cores", "disk", "gpus", "memory"]), [(8, 12, 2)] * SECONDS
    profile = DroneProfile(packing.idle(Capacity({"cores": 8, "memory": 12 * 2**40, "gpus": 2})))
    for start, length, taken, _ in booked:
        profile.reserve(start, start + length, packing.pack(resources(*taken)))
    for start, length, taken, stays in booked:
        if not stays:
            profile.reserve(start, start + length, -packing.pack(resources(*taken)))
        for second in range(start, start + length) if stays else ():
            free[second] = tuple(a - b for a, b in zip(free[second], taken, strict=True))
    rooms = [max(min(a // b for a, b in zip(each, piece, strict=True) if b), 0) for each in free]
    demand = packing.demand(resources(*(3 * each for each in piece), Job, pieces=3))
    assert profile.room(demand, after, after + duration) == min(3, *rooms[after:][:duration])
    first = next(start for start in range(after, SECONDS) if all(rooms[start:][:duration]))
    assert profile.first_fit(demand, duration, after, inf) == first
    assert profile.first_fit(demand, duration, after, 15) == min(first, 15)
    assert len(profile.times) == 2 + sum(a != b for a, b in zip([(8, 12, 2), *free], free))  # noqa: B905


def protect(plan, head):
    booking = plan.earliest(head, plan._clock.time)
    if booking is None:
        return inf, inf
    plan.book(head, booking)
    return booking.start, plan.cores.at(booking.start)


def pull_forward(plan, jobs, freed_until):
    for each in jobs:
        old = plan.cancel(each)
        new = plan.earliest(each, plan._clock.time)
        plan.book(each, new if new and new.start < old.start else old)


def crowded_site(seed, policy):
    """Batches of jobs of one node, of several, and that span freely, with memory and GPUs."""
    random, pools, jobs, now = Random(seed), {}, [], 0
    has = {part: random.random() < 0.3 for part in "speeds partitions losses limits".split()}
    for name in "pq":
        cores = random.choice([1, 4, 8])
        pools[name] = {"count": random.randint(2, 6), "cores": cores, "memory": cores * 2000}
        pools[name] |= {"partitions": [name]} if has["partitions"] else {}
    pools["q"] |= {"resources": {"gpus": 4}, "speed": 1 + has["speeds"]}
    pools["p"] |= {"mtbf": 900} if has["losses"] else {}
    style, burst = random.choice([None, "Nodes", "Pieces"]), random.random() < 0.5
    while len(jobs) < (40 if policy == "conservative" else 90):
        name, limit = random.choice("pq"), random.choice([20, 50, 100])
        count = random.randint(1, pools[name]["count"]) if style and random.random() < 0.4 else 1
        cores = count * random.randint(1, pools[name]["cores"])
        more = {"RequestGPUs": count * random.randrange(3) * (name == "q"), "Partition": name}
        more |= {style: count} if style else {}
        memory = cores * random.choice([500, 1000, 2000])
        for _ in range(random.choice([1, 2, 6])):
            owner, run = random.choice(["ann", "bob"]), random.randint(1, limit)
            jobs.append(job(now, run, cores, memory, limit=limit, Owner=owner, **more))
        now += random.randrange(2 if burst else 15)
    return scenario(
        write("jobs.json", json.dumps(jobs)),
        None,
        policy,
        pools=pools,
        scheduler__score=random.choice(["", "", "sjf", "wfp", "f", "w * n / t + z"]),
        limits__per_user={"jobs": 6} if has["limits"] else {},
    )


def schedule(built, long, **methods):
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(easy, "LONG_QUEUE", long))
        patches.enter_context(mock.patch.object(lines, "LONG_LINE", long))
        for name, method in methods.items():
            patches.enter_context(mock.patch.object(DroneCalendar, name, method))
        return lapis_sim.run(built).jobs.select("starting_time", "drone", "final_state").rows()


@pytest.mark.parametrize("policy", ["fcfs", "easy", "easy-sjbf", "conservative"])
def test_indices_change_no_schedule_on_crowded_nodes(policy, seeds):
    for seed in seeds(50 if policy == "easy" else 12):
        built = crowded_site(seed, policy)
        plain = schedule(built, 10**6, protect=protect, pull_forward=pull_forward)
        assert schedule(built, 3) == plain, seed
        assert {state for *_, state in plain} == {"completed"}, seed
