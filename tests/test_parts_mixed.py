"""Seeded sites that mix the parts: against brute force, in steps, and under hooks that do nothing."""

import json
from inspect import iscoroutinefunction
from random import Random

import pytest
from brute_parts import Brute, random_site
from support import ROOT, job, scenario, write

import lapis_sim
from lapis_sim import Scenario, Simulator
from lapis_sim.scheduling.registry import BUILT_IN, find_scheduler

HALFLIFE = 20
POLICIES = [name for name in BUILT_IN if name != "grid"]
HOOKS = """
    run _collect_jobs _schedule_jobs schedule make_pass _match_job _execute_job job_finished
    register_drone unregister_drone update_drone on_job_queued on_job_dequeued on_drones_freed
    on_room_changed queue_priority scan_key
""".split()


def span(times):
    return {"start": times.start, "duration": len(times)}


def scenario_of(site, policy, **more):
    jobs = [
        job(task.submit, task.run, task.cores, limit=task.limit, Owner=task.owner, Name=task.number)
        | {"Partition": task.partition, "Constraints": task.feature}
        | ({"Dependency": f"afterany:{task.after.number}"} if task.after else {})
        | ({"BeginTime": job(task.begin)["QDate"]} if task.begin else {})
        for task in site.tasks
    ]
    pools = {
        node.name: {"cores": node.cores, "speed": node.speed, "partitions": [node.partition]}
        | {"features": [node.feature], "downtimes": [span(node.down)] if node.down else []}
        for node in site.nodes
    }
    reserved = [node for node in site.nodes if node.reserved]
    settings = {
        "pools": pools,
        "reservations": [
            span(n.reserved) | {"pool": n.name, "users": site.guest} for n in reserved
        ],
        "limits__per_user": site.caps,
        "fair_share__halflife": HALFLIFE,
    }
    takes_score = "scores" not in find_scheduler(policy).unsupported
    settings |= {"scheduler__score": site.score} if site.score and takes_score else {}
    return scenario(write("jobs.json", json.dumps(jobs)), None, policy, **settings | more)


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative", "classad"])
def test_brute_force_agrees(policy, seeds):
    for seed in seeds(120):
        site = random_site(seed)
        result = lapis_sim.run(scenario_of(site, policy, scheduler__interval=0))
        nodes = result.jobs["drone"].str.slice(0, 2)
        found = list(zip(result.jobs["starting_time"], nodes, strict=True))
        assert found == Brute(site, HALFLIFE).schedule(policy), seed


def passing_on(parent, hooks):
    def override(name):
        def plain(self, *arguments):
            return getattr(super(subclass, self), name)(*arguments)

        async def awaited(self, *arguments):
            return await plain(self, *arguments)

        return awaited if iscoroutinefunction(getattr(parent, name)) else plain

    hooks = [name for name in hooks if hasattr(parent, name)]
    if "scores" in parent.unsupported:
        hooks = [name for name in hooks if name != "queue_priority"]
    subclass = type("PassingOn", (parent,), {name: override(name) for name in hooks})
    return subclass


def jobs_csv(result):
    return (result.save("out", overwrite=True) / "jobs.csv").read_text()


def in_steps(built, seed, end):
    simulator, random = Simulator(built), Random(seed)
    for _ in range(40):
        until = simulator.now + random.choice([0, 1, round(end / 20), random.uniform(0, end / 10)])
        simulator.advance(until, to_decision=random.random() < 0.3)
        assert simulator.now <= until
    return simulator.run()


def assert_one_path(built, seed, hook_sets):
    result = lapis_sim.run(built)
    expected, parent = jobs_csv(result), find_scheduler(result.summary["scheduler"])
    assert jobs_csv(in_steps(built, seed, result.summary["end_time"])) == expected, seed
    for hooks in hook_sets:
        again = Simulator(built, scheduler=passing_on(parent, hooks)).run()
        assert jobs_csv(again) == expected, (seed, hooks)
    return result


@pytest.mark.parametrize("policy", POLICIES)
def test_steps_and_idle_hooks_change_nothing_on_random_sites(policy, seeds):
    for seed in seeds(len(HOOKS)):
        random = Random(seed)
        more = {"scheduler__interval": random.choice([3, 10] + [0] * (policy != "htcondor"))}
        more = {} if policy == "slurm" else more
        if random.random() < 0.3:
            more["pools__n0__mtbf"] = 30
        if random.random() < 0.3:
            more["pools__cloud"] = {"dynamic": True, "cores": 4, "count": 2, "lifetime": 40}
        built = scenario_of(random_site(seed), policy, **more)
        result = assert_one_path(built, seed, [HOOKS, [HOOKS[seed % len(HOOKS)]]])
        assert lapis_sim.check(result) == [], seed


def examples():
    for file in sorted((ROOT / "examples").glob("*.toml")):
        if file.stem not in ("study", "offers"):
            for policy in ["grid"] if "grid" in file.stem else POLICIES:
                yield pytest.param(file, policy, id=f"{file.stem}-{policy}")


@pytest.mark.parametrize(("file", "policy"), list(examples()))
def test_steps_and_idle_hooks_change_nothing_on_the_examples(file, policy):
    tables = Scenario.load(file).to_dict()
    own = find_scheduler(tables["scheduler"].get("name", policy))
    if own is not find_scheduler(policy):
        tables["scheduler"] = {"name": policy}
    tables["workload"]["count"] = 300
    assert_one_path(Scenario.from_dict(tables), 1, [HOOKS])
