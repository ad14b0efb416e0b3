"""Dynamic pools, their controllers, and the lives of drones."""

from functools import partial
from statistics import fmean, stdev

import polars as pl
import pytest
import usim
from hypothesis import given
from hypothesis import strategies as st
from support import (
    cli,
    column,
    job,
    machine,
    refusal,
    scenario,
    simulate,
    starts,
    swf,
    table,
    write,
)

from lapis_sim import Drone, Monitor, Pool, Result, Simulator, Terms
from lapis_sim.scheduling.registry import BUILT_IN

YEAR = 365 * 86400


def cloud(jobs, scheduler="easy", others=None, settings=None, **keys):
    pools = {"cloud": {"dynamic": True, "cores": 4, **keys}, **(others or {})}
    return simulate(jobs, None, scheduler, pools=pools, **(settings or {}))


def lives(result, *columns):
    return result.drones.select(*columns or ("request_time", "up_time", "down_time")).rows()


def test_a_pool_grows_from_zero_and_lets_go():
    result = cloud([job(0, 100)] * 6 + [job(1000, 10)], boot_delay=30, idle_timeout=50)
    assert starts(result) == [30] * 6 + [1030]
    assert lives(result) == [(0, 30, 180), (0, 30, 180), (1000, 1030, None)]
    assert result.summary["drone_hours"] == pytest.approx(400 / 3600)
    assert result.summary["cores"] == 8


@pytest.mark.parametrize("scheduler", BUILT_IN)
@pytest.mark.parametrize("controller", ["queue", "linear", "relative-supply", "cost"])
def test_growth_from_zero_after_a_long_gap(scheduler, controller):
    jobs = [job(time, 3600, 4) for time in (0, 10 * YEAR) for _ in range(5)]
    result = cloud(jobs, scheduler, controller=controller, count=8, boot_delay=100)
    assert result.summary["jobs_completed"] == 10
    assert result.summary["drone_hours"] < 30


def test_jobs_that_fit_the_static_pool_or_no_drone_request_none():
    campus = {"campus": {"cores": 8}}
    result = cloud(
        [job(0, 100, 8), job(0, 100, 8), job(30, 10, 1)], "classad", campus, boot_delay=10
    )
    assert lives(result, "pool", "request_time") == [("campus", 0), ("cloud", 60)]


def test_requirements_decide_which_jobs_a_pool_grows_for():
    settings = {
        "scheduler__machine_ad": 'START = Owner == "a" && time() - QDate >= 600',
        "stall_horizon": 3600,
    }
    result = cloud([job(cores=4, Owner="a"), job(cores=4, Owner="b")], "classad", settings=settings)
    assert (lives(result, "request_time"), starts(result)) == ([(600,)], [660, None])


def test_several_pools_do_not_provision_for_the_same_jobs():
    cheap = {"cheap": {"dynamic": True, "cores": 4, "count": 2, "price": 1, "boot_delay": 10}}
    result = cloud([job(cores=4)] * 5, others=cheap, price=2, boot_delay=10)
    assert result.table("pools").select("pool", "drones").rows() == [("cloud", 3), ("cheap", 2)]


@pytest.mark.parametrize("controller", ["queue", "linear"])
def test_demand_does_not_pile_up_at_a_capped_pool(controller):
    result = cloud([job(0, 1000, 4)] * 50 + [job(99_000, 1)], controller=controller, count=2)
    assert result.table("pool_series")["demand"].max() == pytest.approx(2)
    assert max(down for _, _, down in lives(result) if down) < 25_100


def test_a_job_longer_than_the_drones_remaining_life():
    jobs, terms = [job(0, 500, 4), job(0, 600, 4)], {"count": 1, "lifetime": 1000}
    soft = cloud(jobs, **terms, soft_lifetime=True)
    assert (starts(soft), soft.attempts.is_empty()) == ([0, 500], True)
    planned = cloud(jobs, **terms)
    assert (starts(planned), planned.attempts.is_empty()) == ([0, 1000], True)
    unplanned = {"placement__lifetimes": False}
    forced = cloud(jobs, settings=unplanned, **terms)
    assert column(forced, "waiting_time") == [0, 500]
    assert (starts(forced), forced.summary["wasted_core_hours"]) == (
        [0, 1000],
        pytest.approx(2000 / 3600),
    )
    assert starts(cloud(jobs, **terms, drain="forced", drain_notice=600)) == [0, 500]
    careful = {"scheduler__machine_ad": "START = TimeToLive > TARGET.RequestWalltime"}
    aware = cloud(
        [job(0, 500, 4), job(0, 9000, 4)],
        "classad",
        settings=careful,
        count=1,
        lifetime=9300,
        drain="forced",
    )
    assert aware.attempts.is_empty()
    assert 560 < starts(aware)[1] < 800


def test_a_job_longer_than_any_life_is_requeued_a_bounded_number_of_times():
    result = cloud(
        [job(0, 2000)], lifetime=1000, drain="forced", settings={"scheduler__max_requeues": 2}
    )
    assert (len(result.attempts), column(result, "final_state")) == (2, ["killed"])


def test_boots_that_always_fail_back_off_and_the_run_ends():
    result = cloud(
        [job()],
        boot_delay=10,
        boot_failure=1,
        backoff=100,
        max_backoff=400,
        settings={"stall_horizon": 1500},
    )
    assert [time for (time,) in lives(result, "request_time")] == [0, 110, 320, 730, 1140]
    assert (result.summary["boot_failures"], result.summary["jobs_unfinished"]) == (5, 1)
    assert result.summary["drone_hours"] == pytest.approx(50 / 3600)


def test_another_pool_steps_in_for_one_that_cannot_boot():
    dear = {"dear": {"dynamic": True, "cores": 4, "price": 9}}
    assert starts(cloud([job()], others=dear, boot_delay=10, boot_failure=1)) == [10]


@pytest.mark.parametrize("scheduler", BUILT_IN)
def test_a_drone_lost_mid_job_in_a_downtime(scheduler):
    downtime = {"downtimes": [{"start": 50, "duration": 550, "announced": False}]}
    result = simulate([job(0, 100)], [machine()], scheduler, pools__pool=downtime)
    assert result.attempts.select("finish_time", "reason").rows() == [(50, "drone lost: downtime")]
    assert result.jobs.select("starting_time", "drone").rows() == [(600, "pool-1~2")]


def test_downtimes_repeat_and_give_notice():
    terms = {"downtimes": [{"start": 100, "duration": 50, "every": 200}], "drain_notice": 30}
    result = simulate(
        [job(time, 20) for time in (0, 65, 75, 280)], [machine(2)], "easy", pools__pool=terms
    )
    assert (starts(result), result.attempts.is_empty()) == ([0, 65, 150, 350], True)


def test_failures_and_boot_delays_follow_their_distributions():
    terms = {
        "mtbf": 1000,
        "repair_time": 500,
        "boot_delay": {"distribution": "lognormal", "mean": 100, "sd": 50},
    }
    result = simulate([job(0, 1), job(300_000, 1)], [machine(count=20)], "fcfs", pools__pool=terms)
    past = result.drones.drop_nulls("down_time")
    boots = (past["up_time"] - past["request_time"]).to_list()
    assert (fmean(boots), stdev(boots)) == pytest.approx((100, 50), rel=0.05)
    assert (past["down_time"] - past["up_time"]).mean() == pytest.approx(1000, rel=0.05)
    assert result.timeseries["cores"].mean() == pytest.approx(20 * 1000 / 1600, rel=0.03)


def test_cost_and_energy_by_hand():
    # Paid for 2 hours. Half of the cores are busy for 1.5 of them: 2 * 100 + 0.75 * 400 Wh.
    result = cloud([job(0, 5400, 2)], boot_delay=1800, price=0.4, idle_watts=100, busy_watts=500)
    assert (result.summary["cost"], result.summary["energy_kwh"]) == pytest.approx((0.8, 0.5))
    assert result.table("pool_series")["cost"].sum() == pytest.approx(0.8)


def test_a_wide_job_waits_for_enough_drones():
    delay = {"distribution": "uniform", "low": 10, "high": 500}
    result = cloud(swf([(0, 10, 10, 10)]), boot_delay=delay, idle_timeout=0)
    assert (len(result.drones), starts(result)) == (3, [result.drones["up_time"].max()])


@pytest.mark.parametrize(("drain", "attempts"), [("graceful", 0), ("forced", 1)])
def test_a_pool_follows_a_demand_set_by_hand(drain, attempts):
    simulator = Simulator(scenario([job(0, 300, 4, 1024), job(0, 100, 1, 3072)], scheduler="fcfs"))
    make = partial(Drone, simulator.scheduler, {"cores": 4, "memory": 2**32})
    pool = Pool(make, capacity=3, init=1, terms=Terms(idle_timeout=0, drain=drain))
    simulator.add_pool(pool, controller=None)
    seen = []

    async def steer(_):
        for demand in 99, 1, 1:
            pool.demand = demand
            await (usim.time + 10)
            seen.append(
                (pool.demand, pool.supply, round(pool.allocation, 3), round(pool.utilisation, 3))
            )

    simulator.add_process(steer)
    result = simulator.run()
    assert seen[0] == (3, 3, round(1.75 / 3, 3), round(0.5 / 3, 3))
    assert (seen[1][:2], len(result.attempts), result.summary["jobs_completed"]) == (
        (1, 1),
        attempts,
        2,
    )


def test_cobalds_linear_controller_and_decorators():
    settings = {"controller": "linear", "controller_settings": {"rate": 0.01, "interval": 100}}
    jobs = [job(0, 5000, 4)] * 9
    assert starts(cloud(jobs, **settings))[:4] == [0, 100, 200, 300]
    limited = cloud(
        jobs, **settings, decorators=[{"name": "standardiser", "settings": {"maximum": 2}}]
    )
    assert limited.summary["cores"] == 8
    buffered = cloud(jobs, **settings, decorators=[{"name": "buffer", "settings": {"window": 250}}])
    assert starts(buffered)[:4] == [250, 250, 250, 500]
    assert "refuses" in refusal(
        jobs,
        pools={
            "c": {
                "cores": 4,
                "dynamic": True,
                "controller": "linear",
                "controller_settings": {"rate": -1},
            }
        },
    )


def test_a_resting_controller_acts_as_one_that_never_rests():
    write(
        "mine.py",
        "from cobald.controller.linear import LinearController\nclass Same(LinearController): pass\n",
    )
    jobs = [job(35 * n * n % 5000, 50 + 20 * (n % 11), 1 + n % 4) for n in range(60)]
    keys = {"count": 3, "boot_delay": 20, "controller_settings": {"interval": 10, "rate": 0.1}}
    resting, restless = (
        cloud(jobs, "classad", controller=name, **keys) for name in ("linear", "mine.py:Same")
    )
    assert resting.drones.equals(restless.drones)


def test_the_cost_controller_takes_growing_steps():
    result = cloud([job(0, 5000, 4)] * 10, controller="cost", count=10)
    assert starts(result) == [0, 60, 60, 120, 120, 120, 180, 180, 180, 180]


def test_a_users_controller_sleeps_on_the_simulated_clock():
    write(
        "mine.py",
        "import trio\n"
        "class Late:\n"
        "    def __init__(self, target, after: float): self.target, self.after = target, after\n"
        "    async def run(self):\n"
        "        await trio.sleep(self.after)\n"
        "        self.target.demand = 1\n",
    )
    assert starts(
        cloud([job()], controller="mine.py:Late", controller_settings={"after": 9999})
    ) == [9999]


def test_a_group_shares_its_controllers_demand():
    others = {
        "small": {"dynamic": True, "cores": 4, "count": 1},
        "both": {"members": ["cloud", "small"], "controller": "cost"},
    }
    result = cloud([job(0, 5000, 4)] * 6, others=others, count=5)
    assert result.table("pools").select("pool", "drones").rows() == [("cloud", 5), ("small", 1)]


def test_the_flag_for_dynamic_pools_and_an_unlimited_count():
    pool = table("cloud.csv", [machine(1, count=None), machine(8, count=1)])
    cli(
        "run",
        "--jobs",
        table("jobs.csv", [job()] * 5 + [job(cores=8)]),
        "--procs",
        1,
        "--dynamic-pool",
        pool,
        "--out",
        "o",
    )
    assert Result.load("o").table("pools").select("pool", "drones").rows() == [
        ("machine", 1),
        ("cloud.1", 4),
        ("cloud.2", 1),
    ]
    assert "dynamic = true" in refusal([job()], [machine()], pools__pool__controller="linear")


class Audit(Monitor):
    def __init__(self):
        self.running, self.down = set(), set()

    def job_started(self, job):
        assert job not in self.running
        assert self.down.isdisjoint(job.spanned or [job.drone])
        self.running.add(job)

    def job_ended(self, job):
        self.running.discard(job)

    def drone_unregistered(self, drone):
        assert not any(drone in (job.spanned or [job.drone]) for job in self.running)
        self.down.add(drone)


@given(
    st.lists(
        st.tuples(st.integers(0, 2000), st.integers(1, 500), st.integers(1, 4)),
        min_size=5,
        max_size=25,
    ),
    st.sampled_from(list(BUILT_IN)),
    st.booleans(),
    st.integers(0, 99),
    st.fixed_dictionaries(
        {"mtbf": st.sampled_from([300, 3000]), "boot_delay": st.sampled_from([0, 70])},
        optional={
            "boot_failure": st.just(0.4),
            "lifetime": st.just(700),
            "drain": st.just("forced"),
            "drain_notice": st.just(100),
            "repair_time": st.just(90),
            "downtimes": st.just([{"start": 400, "duration": 200, "every": 1500}]),
        },
    ),
    st.sampled_from(["queue", "cost"]),
)
def test_no_job_is_lost_run_twice_or_left_on_a_dead_drone(
    jobs, scheduler, spanning, seed, terms, controller
):
    jobs = sorted(jobs)
    trace = (
        swf([(s, r, 2 * c, r + 50) for s, r, c in jobs])
        if spanning
        else [job(s, r, c, 900) for s, r, c in jobs]
    )
    size = {"cores": 4, "memory": 3000}
    pools = {
        "campus": size | terms,
        "cloud": size | terms | {"dynamic": True, "count": 3, "controller": controller},
    }
    result = simulate(
        trace,
        None,
        scheduler,
        monitors=[Audit()],
        pools=pools,
        seed=seed,
        scheduler__max_requeues=3,
        stall_horizon=50_000,
    )
    completed = result.jobs.with_columns(run=pl.Series([run for _, run, _ in jobs])).filter(
        final_state="completed"
    )
    assert (completed["execution_time"] - completed["run"]).abs().sum() < 1e-6
    assert set(result.jobs.filter(final_state="killed")["row"]) <= set(
        result.attempts.filter(attempt=3)["row"]
    )
    assert result.summary["jobs_unfinished"] == 0
