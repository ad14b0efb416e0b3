"""A grid whose drones differ, come and go."""

import pytest
import usim
from grid_support import FILES, MODELS, ONE, PAIR, STORE, WIRE, links, on_grid, placed, task
from support import column, refusal, simulate, starts, write

import lapis_sim
from lapis_sim import Drone

SLOW_AND_FAST = {"a": {"cores": 1}, "b": {"cores": 1, "speed": 2}}
JOINED = links(a_b=1)
PAUSE = {"start": 60, "duration": 60}


def runs(result):
    return result.jobs.select("site", "starting_time", "finish_time").rows()


def shut_down(site, at):
    async def process(simulator):
        await (usim.time + at)
        await simulator.scheduler.grid.sites[site].nodes[0].drone.shutdown()

    return process


@pytest.mark.parametrize("model", MODELS)
def test_no_job_is_planned_on_a_drone_that_is_down(model):
    jobs = [task(0, 1, Site="b"), task(20, 100, Site="b")]
    result = on_grid(jobs, SLOW_AND_FAST, JOINED, None, [shut_down("b", 10)], model=model)
    assert runs(result)[1] == ("a", 20, 120)


@pytest.mark.parametrize("model", MODELS)
def test_a_lost_job_is_planned_anew(model):
    jobs = [task(0, 100, Site="b")]
    result = on_grid(jobs, SLOW_AND_FAST, JOINED, None, [shut_down("b", 10)], model=model)
    assert runs(result) == [("a", 10, 110)]
    assert (result.attempts["drone"].to_list(), result.summary["reservations_lost"]) == (["b-1"], 1)


def test_a_job_that_waited_for_a_lost_drone_moves_and_its_transfer_is_called_off():
    sites, wires = SLOW_AND_FAST | {"s": {}}, links(s_a=1, s_b=1)
    jobs = [task(0, 100, files="xy")]
    result = on_grid(jobs, sites, wires, FILES, [shut_down("b", 1)])
    assert runs(result) == [("a", 9, 109)]
    assert result.table("transfers").select("file", "target", "end", "state").rows() == [
        ("x", "b", 4, "completed"),
        ("y", "b", None, "cancelled"),
        ("x", "a", 5, "completed"),
        ("y", "a", 9, "completed"),
    ]


@pytest.mark.parametrize("model", ["central", "hierarchical"])
@pytest.mark.parametrize("site", ["a", "new"])
def test_a_drone_that_is_started_during_the_run_is_used(model, site):
    async def start(simulator):
        await (usim.time + 10)
        await Drone(simulator.scheduler, {"cores": 1}, 5, sitename=site, name="late").run()

    result = on_grid([task(0, 100), task(20, 100, 100)], ONE, processes=[start], model=model)
    assert (column(result, "drone"), starts(result)) == (["a-1", "late"], [0, 20])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("pool", "jobs", "expected"),
    [
        ({"downtimes": [PAUSE]}, [task(0, 100), task(1, 59), task(2, 50, 100)], [120, 1, None]),
        ({"downtimes": [PAUSE]}, [task(70, 10), task(0, 1)], [0, 120]),
        (
            {"downtimes": [PAUSE | {"every": 100}]},
            [task(0, 40)] * 3 + [task(1, 41)],
            [0, 120, 220, None],
        ),
        ({"downtimes": [PAUSE], "boot_delay": 7}, [task(0, 50), task(0, 50)], [7, 127]),
        ({"downtimes": [PAUSE], "drain_notice": 20}, [task(0, 45), task(0, 5)], [0, 120]),
        (
            {"downtimes": [PAUSE | {"announced": False}]},
            [task(0, 100), task(0, 10, 125)],
            [120, None],
        ),
        ({"lifetime": 100}, [task(0, 60)] * 3 + [task(0, 101)], [0, 100, 200, None]),
    ],
)
def test_downtimes_boots_and_lifetimes(model, pool, jobs, expected):
    result = on_grid(jobs, ONE, more={"pools__a": pool}, model=model)
    assert starts(result) == expected
    is_surprise = any(not each.get("announced", True) for each in pool.get("downtimes", ()))
    assert ("reservations_lost" in result.summary) == is_surprise


def test_a_failed_drone_loses_its_job_which_runs_again_after_the_repair():
    pool = {"mtbf": 300, "repair_time": 50}
    result = on_grid(
        [task(0, 600, 10**5)], ONE, more={"pools__a": pool, "scheduler__max_requeues": 99}
    )
    assert starts(result) == [pytest.approx(result.attempts["finish_time"][-1] + 50)]
    assert result.summary["satisfiability"] == 1


def test_a_job_waits_for_a_drone_only_as_long_as_that_could_help():
    gone = {"downtimes": [{"start": 5, "duration": 500, "announced": False}]}
    ended = []

    class Watch(lapis_sim.Monitor):
        def job_ended(self, job):
            ended.append((usim.time.now, job.state))

    result = on_grid([task(0, 10, 100)], ONE, more={"pools__a": gone, "monitors": [Watch()]})
    assert ended == [(5, "evicted"), (90, "rejected")]
    assert column(result, "reason") == ["the drones that could run it are down"]


def test_a_start_that_is_weeks_away_is_no_stall():
    long = {"start": 1, "duration": "30 d"}
    result = on_grid(
        [task(0, 10, 10**7, "x")],
        STORE,
        WIRE,
        FILES,
        more={"reservations": [long | {"link": "s_a"}]},
    )
    assert starts(result) == [30 * 86400 + 5]


@pytest.mark.parametrize("model", MODELS)
def test_slower_drones_are_no_candidates(model):
    jobs = [task(MinSpeed=3), *[task(MinSpeed=2)] * 3, task(MaxSpeed=1.5)]
    result = on_grid(jobs, SLOW_AND_FAST, JOINED, model=model)
    assert column(result, "site") == [None, "b", "b", "b", "a"]
    assert column(result, "reason")[0] == "no site offers what it needs"


def jsdl(speed):
    return write(
        "job.jsdl",
        '<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription>'
        f"<Resources><IndividualCPUSpeed>{speed}</IndividualCPUSpeed></Resources>"
        "<WallTimeLimit>60</WallTimeLimit></JobDescription></JobDefinition>",
    )


@pytest.mark.parametrize(
    ("speed", "rate", "site"),
    [
        ("<LowerBoundedRange>9e99</LowerBoundedRange>", None, None),
        ("<LowerBoundedRange>3</LowerBoundedRange>", None, None),
        ("<LowerBoundedRange>3e9</LowerBoundedRange>", None, None),
        ("<Exact>3e9</Exact>", 2e9, "b"),
        ("<UpperBoundedRange>3e9</UpperBoundedRange>", 2e9, "a"),
        ("<Range><LowerBound>5e8</LowerBound><UpperBound>1e9</UpperBound></Range>", None, "a"),
    ],
)
def test_jsdl_asks_for_a_clock_rate(speed, rate, site):
    grid = {"sites": SLOW_AND_FAST} | ({"clock_rate": rate} if rate else {})
    result = simulate(jsdl(speed), None, "grid", grid=grid)
    assert column(result, "site") == [site]
    is_assumed = rate is None and "e9" in speed
    assert result.summary["assumptions"].get("jobs_with_speed_1_as_1_ghz", 0) == is_assumed


def test_a_speed_is_a_number_and_is_reported_where_it_is_not_applied():
    with pytest.raises(lapis_sim.InputError, match="is no MinSpeed"):
        on_grid([task(MinSpeed="fast")], ONE)
    result = simulate(jsdl("<Exact>3</Exact>"), None, "fcfs", procs=1)
    assert result.summary["assumptions"]["jobs_with_speed_not_applied"] == 1


def test_tables_of_one_site_add_to_each_other():
    topology = {"kind": "tiered", "branching": 1, "cores": 1, "speed": 2, "storage": 5}
    result = on_grid([task()], {"t1-1": {"storage": 7}}, topology=topology)
    assert result.table("sites").select("cores", "storage_gb").row(1) == (1, 7)
    assert column(result, "finish_time") == [5]
    assert placed(on_grid([task()], PAIR, more={"pools__a": {"boot_delay": 5}})) == [("b", 0)]
    assert "named after a site" in refusal(
        "jobs.json", None, "grid", grid__sites=PAIR, pools__a={"site": "b", "cores": 1}
    )


def test_keys_of_a_site_without_cores_are_reported():
    sites = ONE | {"b": {"speed": 2, "algorithm": "edf"}}
    warnings = on_grid([task()], sites, model="hierarchical").summary["warnings"]
    assert [each.split()[0] for each in warnings] == [
        "grid.sites.b.algorithm",
        "grid.sites.b.speed",
    ]
