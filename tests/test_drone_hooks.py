"""Subclasses of drones and pools, and LAPIS's ways of calling the hooks."""

import json
import random
from itertools import count

import pytest
import usim
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, job, machine, refusal, scenario, simulate, starts, swf, write

import lapis_sim
from lapis_sim import (
    CondorClassadJobScheduler,
    Drone,
    NoMatch,
    PolicyError,
    Pool,
    Simulator,
    StaticPool,
)
from lapis_sim.scheduling.registry import BUILT_IN, find_scheduler

every_scheduler = pytest.mark.parametrize("name", BUILT_IN)
every_sort_of_pool = pytest.mark.parametrize(
    "sort", [{}, {"dynamic": True, "init": 1}, {"supply": [{"time": 0, "drones": 1}]}]
)
NUMBERS = count()


def named(kind):
    """The name by which a scenario finds a class of a test."""
    globals()[name := f"Own{next(NUMBERS)}"] = kind
    return f"{__name__}:{name}"


def on(kind, jobs, scheduler="easy", others=None, more=None, **pool):
    own = {"cores": 1, "count": 1, "drone_class": named(kind), **pool}
    return simulate(jobs, None, scheduler, pools={**(others or {}), "p": own}, **(more or {}))


def lives(result):
    return result.drones.select("up_time", "down_time").rows()


class Late(Drone):
    async def run(self):
        await (usim.time + 500)
        await super().run()


@every_scheduler
@every_sort_of_pool
def test_a_drone_whose_run_waits_is_up_later(name, sort):
    result = on(Late, [job()], name, **sort)
    assert lives(result)[0][0] == 500
    assert 500 <= starts(result)[0] <= 560


def test_run_returns_after_the_boot_and_is_called_for_each_replacement():
    seen = []

    class Watched(Late):
        async def run(self):
            await super().run()
            seen.append((self.name, usim.time.now, self.takes_jobs))

    result = on(Watched, [job(), job(1700)], boot_delay=20, lifetime=1000)
    assert seen == [("p-1", 520, True), ("p-1~2", 2040, True)]
    assert starts(result) == [520, 2040]


def test_a_run_that_leaves_the_base_class_out_is_refused():
    class Idle(Drone):
        async def run(self):
            pass

    class Direct(Drone):
        async def run(self):
            self.scheduler.register_drone(self)
            await usim.eternity

    for kind in Idle, Direct:
        with pytest.raises(PolicyError, match=rf"{kind.__name__}\.run .*super\(\)\.run\(\)"):
            on(kind, [job()])


@every_scheduler
def test_run_job_may_wait_and_returns_when_the_job_has_ended(name):
    seen = []

    class Staging(Drone):
        async def _run_job(self, job, kill):
            await (usim.time + 20)
            await super()._run_job(job, kill)
            seen.append((usim.time.now, job.state, kill))

    assert starts(on(Staging, [job(), job()], name)) == [20, 140]
    assert seen == [(120, "completed", False), (240, "completed", False)]


@pytest.mark.parametrize("kill_over", [[], ["memory"]])
@pytest.mark.parametrize(("word", "state"), [(True, "killed"), (False, "completed"), (None, None)])
def test_kill_decides_on_overuse(kill_over, word, state):
    class Judge(Drone):
        async def _run_job(self, job, kill):
            await super()._run_job(job, kill if word is None else word)

    jobs = [job(memory=100, MemoryUsage=200), job(memory=100, MemoryUsage=100)]
    result = on(Judge, jobs, more={"workload__kill_over": kill_over})
    usual = "killed" if kill_over else "completed"
    assert column(result, "final_state") == [state or usual, "completed"]


@pytest.mark.parametrize("name", ["easy", "conservative", "classad", "slurm"])
def test_a_spanning_job_runs_when_the_hooks_of_all_its_drones_agree(name):
    seen = []

    class Staging(Drone):
        async def _run_job(self, job, kill):
            await (usim.time + 10 * self.index)
            await super()._run_job(job, kill)
            seen.append((self.name, usim.time.now))

    plain = {"a": {"cores": 1}}
    assert starts(on(Staging, swf([(0, 100, 3, 100)]), name, plain, count=2)) == [20]
    assert seen == [("p-1", 120), ("p-2", 120)]


def test_a_hook_that_outlasts_its_attempt_does_not_begin_the_next():
    class Staging(Drone):
        async def _run_job(self, job, kill):
            await (usim.time + 100)
            await super()._run_job(job, kill)

    async def disturb(simulator):
        await (usim.time + 60)
        simulator.hold("1")
        simulator.release("1")

    assert starts(on(Staging, [job()], more={"processes": [disturb]})) == [160]


def test_run_job_may_decline_or_cut_a_job_short():
    class Picky(Drone):
        async def _run_job(self, job, kill):
            if usim.time.now >= 120:
                async with usim.until(usim.time + 30):
                    await super()._run_job(job, kill)
                self.finish(job, "killed", "out of patience")

    result = on(Picky, [job()], "classad")
    assert result.jobs.select("starting_time", "finish_time", "reason").rows() == [
        (120, 150, "out of patience")
    ]


def test_backfilling_plans_around_a_start_that_was_put_off():
    class Staging(Drone):
        async def _run_job(self, job, kill):
            await (usim.time + 50 * (job.name == "1"))
            await super()._run_job(job, kill)

    jobs = [job(0, 100, 1), job(0, 100, 2), job(120, 500, 1)]
    assert starts(on(Staging, jobs, "conservative", cores=2)) == [50, 150, 250]


def test_a_retired_drone_is_paid_for_while_its_shutdown_waits():
    class Tidy(Drone):
        async def shutdown(self):
            await (usim.time + 300)
            await super().shutdown()

    result = on(Tidy, [job(), job(200)], dynamic=True, idle_timeout=60)
    assert lives(result)[0] == (0, 460)
    assert result.drones["reason"][0] == "retired"
    assert starts(result) == [0, 460]


def test_shutdown_hears_once_of_each_drone_that_goes():
    seen = []

    class Tidy(Drone):
        async def shutdown(self):
            seen.append((self.name, usim.time.now))
            await super().shutdown()

    async def outage(simulator):
        await (usim.time + 250)
        await simulator.scheduler.drone_list[0].shutdown()

    on(Tidy, [job(run=10), job(400)], lifetime=200, more={"processes": [outage]})
    assert seen == [("p-1", 200), ("p-1~2", 250)]


@every_scheduler
@pytest.mark.parametrize("hook", ["fits", "room_for"])
def test_a_drone_may_turn_jobs_away(name, hook):
    def answer(self, request):
        return getattr(Drone, hook)(self, request) if self.name == "p-2" else 0

    result = on(type("Picky", (Drone,), {hook: answer}), [job(), job()], name, count=2)
    assert column(result, "drone") == ["p-2", "p-2"]


@every_scheduler
@every_sort_of_pool
def test_init_pool_is_called_once_and_makes_the_first_drones(name, sort):
    seen = []

    class Watched(Pool):
        def _init_pool(self, scope, init=0):
            before = len(self.drones)
            super()._init_pool(scope, init)
            seen.append((before, init, len(self.drones)))

    on(Drone, [job(), job()], name, pool_class=named(Watched), **sort)
    assert seen == [(0, 1, 1)]


def test_init_pool_may_change_the_number_or_wait_or_start_its_own_drones():
    class Fewer(StaticPool):
        def _init_pool(self, scope, init=0):
            super()._init_pool(scope, init - 1)

    class Slow(StaticPool):
        async def _init_pool(self, scope, init=0):
            await (usim.time + 70)
            super()._init_pool(scope, init)

    class ByHand(StaticPool):
        def _init_pool(self, scope, init=0):
            for _ in range(init + 1):
                scope.do(self.make_drone().run())

    for kind, expected in (Fewer, [0, 100, 200]), (Slow, [70, 70, 170]), (ByHand, [0, 0, 0]):
        assert starts(on(Drone, [job()] * 3, count=2, pool_class=named(kind))) == expected


def test_subclasses_made_in_python_are_honoured_too():
    class Lazy(StaticPool):
        async def run(self):
            await (usim.time + 7)
            await super().run()

    simulator = Simulator(scenario([job()], None, "easy"))
    simulator.add_pool(Lazy(lambda: Late(simulator.scheduler, {"cores": 1}), 1))
    assert starts(simulator.run()) == [507]


def test_a_scenario_names_the_classes_and_their_settings():
    write(
        "mine.py",
        "import usim, lapis_sim\n"
        "class Late(lapis_sim.Drone):\n"
        "    def __init__(self, *args, wait: float = 1, **kwargs):\n"
        "        super().__init__(*args, **kwargs)\n"
        "        self.wait = wait\n"
        "    async def run(self):\n"
        "        await (usim.time + self.wait)\n"
        "        await super().run()\n"
        "class Narrow(lapis_sim.Drone):\n"
        "    def __init__(self, scheduler): pass\n",
    )
    pool = {"cores": 1, "drone_class": "mine.py:Late", "drone_settings": {"wait": 40}}
    simulate([job()], None, "easy", pools={"p": pool}).save("out")
    assert starts(lapis_sim.run("out/scenario.toml")) == [40]
    for change, cause in (
        ({"drone_settings": {"wiat": 1}}, "did you mean 'wait'"),
        ({"drone_class": None}, "drone_settings needs a drone_class"),
        ({"drone_class": "pathlib:Path"}, "not a subclass of lapis_sim.Drone"),
        ({"drone_class": "mine.py:Narrow", "drone_settings": {}}, "*args, **kwargs"),
        ({"pool_class": "lapis_sim:StaticPool", "dynamic": True}, "the pool is dynamic"),
    ):
        assert cause in refusal([job()], pools={"p": pool | change})


# Cached data

CACHE = {"remote_throughput": 1, "mode": "hitrate", "storages": {"c": {"site": "b", "size": 100}}}


def reader(**more):
    files = {"f": {"filesize": 10, "usedsize": 10, "hitrates": {"b": 0.5}}}
    return job(Inputfiles=files, **more)


def two_sites(kind, scheduler, jobs=None, **more):
    trace = write("jobs.json", json.dumps(jobs or [reader()]))
    other = {"b": {"cores": 4, "site": "b"}}
    return on(kind, trace, scheduler, other, {"data": CACHE, **more}, cores=4, site="a")


@pytest.mark.parametrize("name", ["classad", "htcondor"])
@pytest.mark.parametrize("ad", ["Rank = TARGET.cached_data", "Requirements = cached_data > 4"])
def test_expressions_see_what_a_drone_says_it_has_cached(name, ad):
    class Boastful(Drone):
        def look_up_cached_data(self, job):
            self.cached_data = 99 if job.name == "2" else 0

    more = {"scheduler__job_ad": ad, "scheduler__pre_job_rank": "0"}
    more["scheduler__post_job_rank"] = 'SiteName == "a"'
    assert column(two_sites(Drone, name, **more), "site") == ["b"]
    jobs = [reader(submit=at, Owner=owner) for at, owner in ((0, "x"), (300, "y"))]
    assert column(two_sites(Boastful, name, jobs, **more), "site") == ["b", "a"]


def test_a_drone_may_have_cached_data_where_no_data_is_simulated():
    class Second(Drone):
        def look_up_cached_data(self, job):
            return self.index

    result = on(Second, [job()], "classad", count=2, more={"scheduler__job_ad": "Rank=cached_data"})
    assert column(result, "drone") == ["p-2"]


@every_scheduler
def test_python_sees_the_cached_data_of_the_job_being_matched(name):
    seen = {}

    class Looking(find_scheduler(name)):
        def _match_job(self, job, candidates):
            (drone,) = (each for each in self.drone_list if each.sitename == "b")
            seen[job.name] = drone.cached_data, drone["cached_data"], drone.jobs_with_cached_data
            if isinstance(self, CondorClassadJobScheduler):
                assert self.classad(drone)["cached_data"] == drone.cached_data
            return drone

    two_sites(Drone, Looking, [reader(), job(60)])
    assert seen == {"1": (5, 5, 0), "2": (0, 0, 1)}


# LAPIS's ways of calling


@pytest.mark.parametrize("name", ["classad", "htcondor"])
@pytest.mark.parametrize("narrows", [False, True])
def test_a_static_match_may_delegate_and_read_ads(name, narrows):
    class Static(find_scheduler(name)):
        @staticmethod
        def _match_job(job, pre_job_clusters):
            if job["requestcpus"] == 3:
                raise NoMatch
            assert job["Double"] == 2 * job["RequestCpus"]
            if narrows:
                pre_job_clusters = (
                    [{d for d in cluster if d["cpus"] > 4} for cluster in bucket]
                    for bucket in pre_job_clusters
                )
            return CondorClassadJobScheduler._match_job(job, pre_job_clusters)

    more = {"scheduler__job_ad": "Double = 2 * RequestCpus", "stall_horizon": 600}
    result = simulate([job(), job(cores=3)], [machine(4), machine(8)], Static, **more)
    assert column(result, "drone") == ["pool-2" if narrows else "pool-1", None]


def test_wrapped_ads_may_stand_for_jobs_and_drones():
    class Wrapping(CondorClassadJobScheduler):
        def _match_job(self, job, pre_job_clusters):
            last = self.classad(self.drone_list[-1])
            return self.classad(super()._match_job(self.classad(job), [[{last}]]))

        async def _execute_job(self, job, drone):
            with pytest.raises(KeyError):
                job["NoSuchThing"]
            await super()._execute_job(self.classad(job), self.classad(drone))

    assert column(simulate([job()], [machine(count=2)], Wrapping), "drone") == ["pool-2"]


# Killing for what a drone lacks


@every_scheduler
def test_only_the_job_that_overflows_its_drone_dies(name):
    jobs = [job(memory=1000, MemoryUsage=used) for used in (1500, 3000)]
    for rule, states in (
        ({}, ["completed", "completed"]),
        ({"workload__kill_over": ["memory"]}, ["killed", "killed"]),
        ({"workload__kill_overflow": ["memory"]}, ["completed", "killed"]),
    ):
        result = simulate(jobs, [machine(2, memory=2000)], name, **rule)
        assert column(result, "final_state") == states
    assert result.jobs["reason"][1].startswith("used 3000 MiB memory, but pool-1 had ")


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 30), st.integers(0, 12)), min_size=1, max_size=12))
def test_overflows_are_those_of_a_running_sum(drawn):
    jobs = [job(10 * n, run, 1, 1, MemoryUsage=used) for n, (run, used) in enumerate(drawn)]
    result = simulate(jobs, [machine(9, memory=10)], "easy", workload__kill_overflow=["memory"])
    alive, expected = [], []
    for n, (run, used) in enumerate(drawn):
        dies = used + sum(amount for end, amount in alive if end > 10 * n) > 10
        alive += [(10 * n + run, used)] * (not dies)
        expected.append("killed" if dies else "completed")
    assert column(result, "final_state") == expected


def test_a_modest_job_that_overflows_counts_as_lost():
    jobs = [job(memory=1000, MemoryUsage=used) for used in (1500, 900)]
    pool = [machine(2, memory=2000)]
    assert simulate(jobs, pool, workload__kill_overflow=["Memory"]).summary["jobs_lost"] == 1
    assert "did you mean 'memory'" in refusal(jobs, pool, workload__kill_overflow=["memroy"])


# An override that only calls the base class changes nothing


class SameDrone(Drone):
    async def run(self):
        await super().run()

    async def _run_job(self, job, kill):
        await super()._run_job(job, kill)

    async def shutdown(self):
        await super().shutdown()

    def look_up_cached_data(self, job):
        super().look_up_cached_data(job)


class SameAnswers(SameDrone):
    def fits(self, request):
        return super().fits(request)

    def room_for(self, piece):
        return super().room_for(piece)

    @property
    def utilisation(self):
        return super().utilisation


class SamePool(Pool):
    async def run(self):
        await super().run()

    def _init_pool(self, scope, init=0):
        super()._init_pool(scope, init)


POOLS = [
    {},
    {"mtbf": 900, "repair_time": 50, "boot_delay": 30},
    {"lifetime": 700, "drain_notice": 100},
    {"dynamic": True, "boot_delay": 40, "boot_failure": 0.2},
    {"dynamic": True, "controller": "cost", "drain": "forced"},
    {"supply": [{"time": t, "drones": n} for t, n in ((0, 3), (150, 1), (600, 3))]},
]


@every_scheduler
def test_drones_and_pools_that_only_call_super_change_nothing(name, seeds):
    for seed in seeds(12):
        draw = random.Random(seed).randint
        trace = swf(
            sorted((draw(0, 900), draw(1, 400), draw(1, 6), draw(1, 400)) for _ in range(14))
        )
        pool, kind = (
            {"cores": 4, "count": 3, **POOLS[seed % 6]},
            (SameDrone, SameAnswers)[seed // 6 % 2],
        )
        more = {"workload__overrun": "kill", "stall_horizon": 5000}
        plain = simulate(trace, None, name, pools={"p": pool}, **more)
        own = on(kind, trace, name, more=more, pool_class=f"{__name__}:SamePool", **pool)
        assert own.jobs.equals(plain.jobs), seed
        assert own.drones.equals(plain.drones), seed


@every_scheduler
def test_a_busy_start_goes_through_the_hooks(name):
    seen = []

    class Watched(SameDrone):
        async def _run_job(self, job, kill):
            seen.append(job.name)
            await super()._run_job(job, kill)

    lines = [f"{n} {at} 0 500 1 -1 -1 1 500 -1 1 1" + " -1" * 6 for n, at in ((1, 0), (2, 150))]
    trace, more = write("log.swf", "\n".join(lines) + "\n"), {"workload__since": 100}
    result = on(Watched, trace, name, more=more, boot_delay=60)
    plain = on(Drone, trace, name, more=more, boot_delay=60)
    assert seen == ["1", "2"]
    assert result.jobs.equals(plain.jobs)
    assert column(result, "finish_time")[0] == 400


def test_a_grids_drones_go_through_the_hooks():
    class Staging(Late):
        async def _run_job(self, job, kill):
            await (usim.time + 30)
            await super()._run_job(job, kill)

    def in_grid(kind):
        grid, pools = {"sites": {"a": {"cores": 1}}}, {"a": {"drone_class": named(kind)}}
        return lapis_sim.run(scenario([job(), job(600)], None, "grid", grid=grid, pools=pools))

    assert in_grid(SameDrone).jobs.equals(in_grid(Drone).jobs)
    late = in_grid(Staging)
    assert starts(late) == [None, 630]
    assert lapis_sim.check(late) == ["job 2 runs outside any reservation of cores"]
