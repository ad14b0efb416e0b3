"""Each documented hook is overridden and has its effect, unless another test file shows that."""

import json
import random

import pytest
import usim
from support import column, job, machine, scenario, simulate, starts, swf, write
from test_drone_hooks import named, on

import lapis_sim
from lapis_sim import (
    Connection,
    Drone,
    EasyScheduler,
    Estimator,
    Eviction,
    Hindrance,
    JobScheduler,
    Monitor,
    Pool,
    PoolGroup,
    Simulator,
)
from lapis_sim.scheduling.registry import BUILT_IN, find_scheduler

SCHEDULERS = [JobScheduler, *map(find_scheduler, BUILT_IN)]
every_scheduler = pytest.mark.parametrize("base", SCHEDULERS)
GB = 1e9
TOLD = "on_job_queued on_job_dequeued on_drones_freed register_drone unregister_drone update_drone"

# Schedulers


def passing_on(base, names, seen):
    """A subclass whose hooks note their calls, and do nothing but call `super()`."""

    def hook(name):
        def method(self, *arguments):
            seen.append((name, self.now, *(getattr(each, "name", None) for each in arguments)))
            return getattr(base, name)(self, *arguments)

        return method

    return type("Same", (base,), {name: hook(name) for name in names.split()})


@every_scheduler
def test_a_scheduler_hears_of_jobs_and_drones(base):
    seen, pools = [], {"p": {"cores": 1, "lifetime": 1000}}
    simulate([job(), job(1200)], None, passing_on(base, TOLD, seen), pools=pools)
    assert sorted(seen[:7]) == [
        ("on_drones_freed", 100, "1"),
        ("on_job_dequeued", 0, "1"),
        ("on_job_queued", 0, "1"),
        ("register_drone", 0, "p-1"),
        ("unregister_drone", 1000, "p-1"),
        ("update_drone", 0, "p-1"),
        ("update_drone", 100, "p-1"),
    ]


@every_scheduler
def test_a_scheduler_hears_of_reservations(base):
    seen, held = [], [{"name": "r", "start": 200, "duration": 100, "count": 1}]
    simulate(
        [job(), job(600)],
        [machine(count=2)],
        passing_on(base, "on_room_changed", seen),
        reservations=held,
    )
    assert {200, 300} <= {time for _, time in seen}


@every_scheduler
@pytest.mark.parametrize("hook", ["_schedule_jobs", "schedule", "make_pass"])
def test_each_step_of_a_pass_can_hold_it_back(base, hook):
    async def nothing():
        pass

    def late(self):
        if self.now >= 300:
            return getattr(base, hook)(self)
        return None if hook == "make_pass" else nothing()

    result = simulate([job(), job(300)], [machine(2)], type("Late", (base,), {hook: late}))
    assert 300 <= starts(result)[0] <= 360


@every_scheduler
def test_run_may_begin_later(base):
    class Sleepy(base):
        async def run(self):
            await (usim.time + 600)
            await super().run()

    assert starts(simulate([job()], [machine()], Sleepy))[0] in range(600, 661)


@every_scheduler
def test_queue_priority_orders_the_queue_or_is_refused(base):
    class Newest(base):
        def queue_priority(self, job):
            return int(job.name)

    if "scores" in base.unsupported:
        with pytest.raises(lapis_sim.InputError, match="does not model scores"):
            simulate([job()], [machine()], Newest)
    else:
        assert starts(simulate([job(run=60)] * 3, [machine()], Newest)) == [120, 60, 0]


@every_scheduler
def test_a_drone_that_register_drone_keeps_back_gets_no_job(base):
    class Choosy(base):
        def register_drone(self, drone):
            if drone.name != "pool-1":
                super().register_drone(drone)

    assert column(simulate([job()] * 2, [machine(count=2)], Choosy), "drone") == ["pool-2"] * 2


@every_scheduler
def test_scheduler_hooks_that_only_call_super_change_nothing(base, seeds):
    steps = "run _collect_jobs _schedule_jobs schedule make_pass _match_job _execute_job"
    same = passing_on(base, f"{TOLD} {steps} job_finished on_room_changed enqueue", [])
    terms = [{}, {"mtbf": 900, "repair_time": 50}, {"dynamic": True, "boot_delay": 40}]
    for seed in seeds(6):
        draw = random.Random(seed).randint
        jobs = ((draw(0, 900), draw(1, 400), draw(1, 6), draw(1, 400)) for _ in range(14))
        trace, more = swf(sorted(jobs)), {"workload__overrun": "kill"}
        more["pools"] = {"p": {"cores": 4, "count": 3, **terms[seed % 3]}}
        plain, own = (simulate(trace, None, each, **more) for each in (base, same))
        assert own.jobs.equals(plain.jobs), seed


def test_scan_key_chooses_what_is_backfilled():
    class Newest(EasyScheduler):
        def scan_key(self, job):
            return -int(job.name)

    jobs = [job(0, 100), job(0, 100, 2), job(0, 90), job(0, 90)]
    assert starts(simulate(jobs, [machine(2)], Newest)) == [0, 100, 200, 0]
    assert starts(simulate(jobs, [machine(2)], "easy")) == [0, 100, 0, 200]


def test_suits_tells_controllers_which_pool_to_grow():
    class OnlyB(JobScheduler):
        def suits(self, job, drone):
            return drone.pool_name == "b"

    pools = {name: {"cores": 1, "dynamic": True} for name in "ab"}
    assert column(simulate([job()], None, OnlyB, pools=pools), "drone") == ["b-1"]


def test_a_policy_has_its_say_in_settings_results_and_explanations():
    class Wordy(JobScheduler):
        @classmethod
        def complete_settings(cls, given):
            return {"interval": 50, **given}

        def make_pass(self):
            for waiting in self.job_queue:
                if waiting.name == "2":
                    self.start(waiting, self.drone_list[0])
                elif waiting.name == "3":
                    self.reject(waiting, "unlucky")

        def hindrance(self, job, roomy):
            return Hindrance("the moon was full")

        def standing(self, job):
            return "it had no friends"

        def why_refused(self, job):
            return ["three is one too many"]

        def why_waiting(self, job):
            return "nobody wants it"

        def finish_run(self, end):
            super().finish_run(end)
            self.context.recorder.figures["last_word"] = end

    result = simulate([job(), job(10), job(10)], [machine()], Wordy, stall_horizon=500)
    assert (starts(result), result.summary["last_word"]) == ([None, 50, None], 150)
    assert "nobody wants it" in result.jobs["reason"][0]
    told = {name: str(lapis_sim.explain(result, name, scheduler=Wordy)) for name in "23"}
    assert "it had no friends" in told["2"]
    assert "the moon was full" in told["2"]
    assert "three is one too many" in told["3"]


# Estimators and monitors


def test_an_estimator_hears_of_each_step_and_corrects():
    seen = []

    class Hopeful(Estimator):
        def attach(self, context):
            seen.append(("attach", len(context.trace)))

        def estimate(self, job):
            return 40

        def correct(self, job):
            return job.estimate + 25

        def job_started(self, job):
            seen.append(("started", self.now))

        def job_ended(self, job):
            seen.append(("ended", self.now))

    result = simulate([job()], [machine()], "easy", scheduler__estimates=named(Hopeful))
    assert seen == [("attach", 1), ("started", 0), ("ended", 100)]
    assert result.jobs.select("first_estimate", "corrections").rows() == [(40, 3)]


def test_a_monitor_hears_of_everything():
    seen = {}
    names = [n for kind in Monitor.__mro__[:-1] for n, v in vars(kind).items() if callable(v)]

    def hook(name):
        return lambda self, *_: seen.setdefault(name, usim.time.now)

    async def meddle(simulator):
        await (usim.time + 10)
        simulator.hold("2")
        await (usim.time + 10)
        simulator.release("2")

    everything = type("Everything", (Monitor,), {name: hook(name) for name in names})
    simulate(
        [job(), job(5, 100), job(700)],
        None,
        "conservative",
        monitors=[everything()],
        processes=[meddle],
        pools={"p": {"cores": 1, "lifetime": 650}},
        events=[{"at": 30, "set": {"depth": 3}}],
    )
    assert seen.keys() == set(names)
    assert (
        seen.items()
        >= {
            **dict.fromkeys(("run_started", "drone_registered", "job_submitted", "job_started"), 0),
            "job_held": 10,
            "job_released": 20,
            "parameter_changed": 30,
            "job_ended": 100,
            "tick": 600,
            "drone_unregistered": 650,
            "run_ended": 800,
        }.items()
    )


# Drones, pools and controllers


def test_a_drone_that_is_never_empty_is_not_retired():
    class Busy(Drone):
        def empty(self):
            return False

    for kind, drones in (Drone, 2), (Busy, 1):
        assert len(on(kind, [job(), job(1000)], dynamic=True).drones) == drones


def test_evict_decides_what_becomes_of_a_lost_job():
    class Unforgiving(Drone):
        def evict(self, job, reason="preempted"):
            self.finish(job, "killed", f"{reason}, for good")

    result = on(Unforgiving, [job(run=500)], "classad", lifetime=200)
    assert column(result, "reason") == ["drone lost: expired, for good"]


class Reader:
    """A controller that notes what it sees."""

    interval = 50

    def __init__(self, target):
        self.target = target

    def regulate(self, interval):
        pool = self.target
        self.seen.append((pool.allocation, pool.utilisation, pool.supply))


def test_controllers_see_the_figures_of_own_drones_and_pools():
    class Shy(Drone):
        allocation, utilisation = 0.5, 0.25

    class Boastful(Pool):
        allocation, utilisation, supply = 0.75, 0.125, 7

    for kind, pool, expected in (Shy, Pool, (0.5, 0.25, 1)), (Drone, Boastful, (0.75, 0.125, 7)):
        reader = type("Own", (Reader,), {"seen": []})
        on(kind, [job()], dynamic=True, init=1, controller=named(reader), pool_class=named(pool))
        assert reader.seen[1] == expected


def test_a_pools_demand_may_be_bent():
    class Doubling(Pool):
        @Pool.demand.setter
        def demand(self, value):
            Pool.demand.fset(self, 2 * value)

    result = on(Drone, [job()], dynamic=True, count=9, pool_class=named(Doubling))
    assert result.summary["cores"] == 2


def test_a_built_in_controller_does_not_rest_on_figures_that_change_with_time():
    class Waking(Pool):
        allocation = utilisation = property(lambda self: 0.5 if usim.time.now < 100 else 1.0)

    more = {"controller": "linear", "init": 1, "count": 2, "pool_class": named(Waking)}
    assert on(Drone, [job(run=500)], dynamic=True, **more).drones["up_time"].to_list() == [0, 100]


def test_a_group_may_share_its_demand_in_its_own_way():
    class LastOnly(PoolGroup):
        @PoolGroup.demand.setter
        def demand(self, value):
            self.members[-1].demand = value

    class Two(Reader):
        def regulate(self, interval):
            self.target.demand = 2

    simulator = Simulator(scenario([job(), job()], None, "easy"))
    pools = [Pool(lambda: Drone(simulator.scheduler, {"cores": 1}), name=name) for name in "ab"]
    simulator.add_pool(LastOnly(pools), controller=Two)
    assert column(simulator.run(), "drone") == ["b-1", "b-2"]


# Data


def reading(names, pool=None, scheduler="easy", more=None, **data):
    """A job for each name, one after the other. Each reads 10 GB, in 10 s or from a cache in 1."""
    files = [{name: {"filesize": 10, "usedsize": 10}} for name in names]
    jobs = [job(120 * n, 1, Inputfiles=each) for n, each in enumerate(files)]
    cache = {"c": {"site": "s", "size": 20, "read_speed": 10}}
    data = {"remote_throughput": 1, "storages": cache, **data}
    trace, pool = write("jobs.json", json.dumps(jobs)), pool or [machine(sitename="s")]
    return simulate(trace, pool, scheduler, data=data, **(more or {}))


def durations(result):
    return column(result, "execution_time")


def test_an_eviction_chooses_what_comes_in_and_what_goes():
    class Newest(Eviction):
        def key(self, file):
            return -file.since

    class NotA(Eviction):
        def admits(self, file, requests):
            return file.name != "a"

    assert durations(reading("abca")) == [10, 10, 10, 10]
    assert durations(reading("abca", eviction=named(Newest))) == [10, 10, 10, 1]
    assert durations(reading("abab", eviction=named(NotA))) == [10, 10, 10, 1]


@pytest.mark.parametrize(
    ("hook", "answer", "expected"),
    [("look_up", (None, 0.0), [10, 10]), ("keep", None, [10, 10]), ("start_job", False, [1, 1])],
)
def test_a_connection_decides_what_is_moved(hook, answer, expected):
    own = type("Own", (Connection,), {hook: lambda *_: answer})
    assert durations(reading("aa", connection=named(Connection))) == [10, 1]
    assert durations(reading("aa", connection=named(own))) == expected


def test_a_connection_hears_of_ends():
    seen = []

    class Watching(Connection):
        def stop_job(self, job, state):
            seen.append((job.name, state))
            super().stop_job(job, state)

        def finish_run(self, end):
            seen.append(end)
            super().finish_run(end)

    reading("a", connection=named(Watching))
    assert seen == [("1", "completed"), 10]


@pytest.mark.parametrize("rank", ["cached_data", "jobs_with_cached_data", "Luck"])
def test_expressions_see_what_a_connection_says(rank):
    class Partial(Connection):
        def cached_data(self, job, drone):
            return drone.index

        def jobs_with_cached_data(self, drone):
            return drone.index

        def site_attributes(self):
            return super().site_attributes() | {"luck": lambda job, drone: drone.index}

    pool, more = [machine(count=3, sitename="s")], {"scheduler__job_ad": f"Rank = TARGET.{rank}"}
    result = reading("a", pool, "classad", more, connection=named(Partial))
    assert column(result, "drone") == ["pool-3"]


def test_a_drone_may_have_a_connection_of_its_own():
    class Courier:
        def start_job(self, job, drone):
            drone.context.clock.spawn(self.deliver(job, drone))
            return True

        async def deliver(self, job, drone):
            await (usim.time + 33)
            drone.finish(job)

        def stop_job(self, job, state):
            self.state = state

    simulator, courier = Simulator(scenario([job()], None, "easy")), Courier()
    drone = Drone(simulator.scheduler, {"cores": 1}, connection=courier)
    simulator.add_pool(lapis_sim.StaticPool(lambda: drone, 1))
    assert (durations(simulator.run()), courier.state) == ([33], "completed")
