"""Plans from end to end, against answers worked out by hand and against running every mix."""

import csv
from functools import partial
from itertools import product
from pathlib import Path

import pytest
from support import (
    DATA,
    ROOT,
    ad,
    ads,
    cli,
    job,
    machine,
    needs_data,
    scenario,
    slot,
    swf,
    write,
)

import lapis_sim
from lapis_sim import InputError, Result, Scenario, plan

SITE = ROOT / "examples/slurm-site"
NO_WAIT = "max_waiting_time < 100"
THIN_AND_FAT = {"thin": {"cores": 2, "price_each": 1500}, "fat": {"cores": 8, "price_each": 5000}}


def crowd(jobs=14):
    """They come at once, to a machine of 4 cores."""
    return scenario(swf([(0, 1000, 1, 1000)] * jobs, procs=4))


def test_the_cheapest_mix_on_top_of_a_logs_machine():
    # Ten more cores: 5 thin cost 7,500, 2 fat 10,000, and one of each 6,500.
    found = plan(crowd(), goal=NO_WAIT, offers=THIN_AND_FAT)
    assert (found.value, found.purchase_price, found.cost) == ({"thin": 1, "fat": 1}, 6500, 1300)
    assert found.result.summary["cores"] == 14
    assert lapis_sim.check(found.result) == []
    assert found.trials[0].figures == {"max_waiting_time": 3000}
    assert "All mixes that could be cheaper within the range were run" in repr(found)


def test_steps_limits_lives_and_running_costs_count():
    offers = {
        "thin": {"cores": 2, "price_each": 100, "service_life": "2 y", "step": 2, "most": 3},
        "fat": {"cores": 4, "price_each": 5000, "price_per_hour": 0.1},
    }
    found = plan(crowd(), goal=NO_WAIT, offers=offers)
    assert (found.value, found.cost) == ({"thin": 2, "fat": 2}, 2 * 50 + 2 * (1000 + 876))


@pytest.mark.parametrize(("price", "bought"), [(4000, 1), (5000, 0)])
def test_a_cloud_costs_what_the_run_used_as_if_the_trace_lasted_a_year(price, bought):
    # The second core is needed for 1 of 10 hours: 876 hours a year, against a fifth of the price.
    base = scenario([job(run=36000), job(run=3600)], [machine()], "fcfs")
    cloud = {"cores": 1, "memory": 1000, "dynamic": True, "idle_timeout": 0}
    node = {"cores": 1, "memory": 1000, "price_each": price}
    found = plan(base, goal=NO_WAIT, offers={"node": node, "cloud": cloud | {"price_per_hour": 1}})
    assert found.value == {"node": bought, "cloud": 1 - bought}
    assert found.cost == pytest.approx(800 if bought else 876)
    # The site's own cloud pool is spared by a node in just the same way.
    owned = base.replace({"pools.cloud": cloud | {"price": 1}})
    assert plan(owned, goal=NO_WAIT, offers={"node": node}).cost == pytest.approx(found.cost)


@pytest.fixture
def erratic():
    """A part of a log on which more processors can make waits longer."""
    settings = {"workload.count": 150, "workload.density": 0.5}
    return Scenario.build(jobs=ROOT / "job_traces/hpc.swf", procs=128, settings=settings)


def mean_wait(base, cores):
    return lapis_sim.run(base, procs=cores).summary["mean_waiting_time"]


def test_an_erratic_schedule_against_running_every_mix(erratic):
    offers = {
        "a": {"cores": 8, "price_each": 45, "most": 6},
        "b": {"cores": 20, "price_each": 100, "most": 4},
    }
    waits = {
        (a, b): mean_wait(erratic, 128 + 8 * a + 20 * b) for a, b in product(range(7), range(5))
    }
    upsets = [mix for mix in waits if waits.get((mix[0] + 1, mix[1]), 0) > waits[mix]]
    assert upsets
    for bound in waits[upsets[0]], waits[upsets[-1]]:
        found = plan(erratic, goal=f"mean_waiting_time <= {bound}", offers=offers)
        cheapest = min(45 * a + 100 * b for (a, b), wait in waits.items() if wait <= bound)
        assert found.purchase_price == cheapest
        assert found.result.summary["mean_waiting_time"] <= bound


def test_one_keys_neighbours_show_that_more_can_be_worse(erratic):
    waits = {cores: mean_wait(erratic, cores) for cores in range(128, 200, 4)}
    lucky = next(
        n
        for n in waits
        if waits[n] < waits.get(n + 4, 0) and all(waits[n] < waits[m] for m in waits if m < n)
    )
    goal = f"mean_waiting_time <= {waits[lucky]}"
    found = plan(erratic, "procs", goal, low=128, step=4, checks=50)
    assert found.value == lucky
    assert (lucky + 4, False) in [(trial.value, trial.meets) for trial in found.neighbours]
    assert f"larger neighbours (procs = {lucky + 4}" in repr(found)


@pytest.mark.parametrize("question", [{"offers": THIN_AND_FAT}, {"key": "procs"}])
def test_any_number_of_workers_tries_the_same(question):
    one, many = (plan(crowd(30), goal=NO_WAIT, workers=n, **question) for n in (1, 3))
    assert one.table.equals(many.table)
    assert repr(one) == repr(many)


def test_points_run_side_by_side_and_a_guess_that_fails_does_no_harm():
    write(
        "meet.py",
        "import os, pathlib, time, lapis_sim\n"
        "class Meet(lapis_sim.FcfsScheduler):\n"
        "    def register_drone(self, drone):\n"
        "        pathlib.Path(f'pid-{os.getpid()}').touch()\n"
        "        for _ in range(600):\n"
        "            time.sleep(0.05 * (len(list(pathlib.Path().glob('pid-*'))) < 2))\n"
        "        assert len(list(pathlib.Path().glob('pid-*'))) > 1 and drone.cores == 14\n"
        "        super().register_drone(drone)\n",
    )
    base = crowd().replace({"scheduler.name": "meet.py:Meet"})
    assert plan(base, "procs", NO_WAIT, low=14, neighbours=0, workers=2).value == 14
    with pytest.raises(lapis_sim.LapisError, match="AssertionError"):
        plan(base, "procs", NO_WAIT, low=15, workers=1)


def test_a_scheduler_given_as_an_object():
    policy = partial(lapis_sim.EasyScheduler, window=2)
    assert plan(crowd(), "procs", NO_WAIT, scheduler=policy).value == 14


def test_a_goal_for_a_class_needs_no_other_setting():
    base = scenario(swf([(0, 1000, 1, 1000, user) for user in (1, 1, 1, 2, 2)], procs=1))
    assert plan(base, "procs", "max_waiting_time[Owner = 1] < 100").value == 3
    for goal, message in (
        ("max_waiting_time[owner=11] < 1", "no job is of the class 'owner=11'; did you mean '1'"),
        ("max_waiting_time[ownr=1] < 1", "did you mean 'owner'"),
        ("utilisation[owner=1] < 1", "classes have no figure 'utilisation'"),
        ("max_waiting_time[owner] < 1", "a goal reads like"),
    ):
        with pytest.raises(InputError, match=message):
            plan(base, "procs", goal)


def test_each_partition_of_a_slurm_conf_gets_its_own_nodes():
    write(
        "slurm.conf",
        "NodeName=c1 CPUs=2\nNodeName=g1 CPUs=8 Gres=gpu:1\nGresTypes=gpu\n"
        "PartitionName=cpu Nodes=c1 Default=YES\nPartitionName=gpu Nodes=g1\n",
    )
    rows = ["cpu|cpu=2,node=1"] * 3 + ["gpu|cpu=1,gres/gpu=1,node=1"] * 5
    times = "2026-01-01T00:00:00|2026-01-01T00:00:00|2026-01-01T01:00:00|01:00:00|COMPLETED"
    lines = [f"{n}|ann|{times}|{row}\n" for n, row in enumerate(rows, 1)]
    write(
        "sacct",
        "JobID|User|Submit|Start|End|Timelimit|State|Partition|AllocTRES\n" + "".join(lines),
    )
    base = Scenario.build(jobs="sacct", settings={"scheduler.config": "slurm.conf"})
    offers = {
        "cpu": {"cores": 2, "partitions": "cpu", "price_each": 1},
        "gpu": {"cores": 8, "resources": {"gpus": 2}, "partitions": "gpu", "price_each": 1},
    }
    assert plan(base, goal=NO_WAIT, offers=offers).value == {"cpu": 2, "gpu": 2}
    only_gpus = plan(base, goal="max_waiting_time[partition=gpu] < 100", offers=offers)
    assert only_gpus.value == {"cpu": 0, "gpu": 2}


def test_nodes_beside_an_htcondor_snapshot():
    history = write("history", ads(*(ad(n, run=3000) for n in range(1, 8))))
    status = write("status", ads(slot("slot1@a", 1, TotalSlotMemory=1000)))
    offers = {"new": {"cores": 4, "memory": 250, "price_each": 10}}
    # Memory lets each take two jobs.
    assert plan(scenario(history, status), goal=NO_WAIT, offers=offers).value == {"new": 3}


def test_a_site_without_a_machine_buys_all():
    found = plan(scenario([job(run=1000)] * 9, None, "fcfs"), goal=NO_WAIT, offers=THIN_AND_FAT)
    assert found.value == {"thin": 1, "fat": 1}


def test_a_grid_may_refuse_jobs_as_far_as_its_satisfiability_allows():
    # With no slack, each core keeps one of the ten deadlines.
    grid = {"laxity": 1.5, "sites": {"a": {"cores": 2}}}
    base = scenario(swf([(0, 100, 1, 100)] * 10), grid=grid)
    offer = {"cores": 2, "site": "a", "price_each": 10}
    found = plan(base, goal="satisfiability >= 70%", offers={"new": offer})
    assert (found.value, found.result.summary["jobs_rejected"]) == ({"new": 3}, 2)
    with pytest.raises(InputError, match="the grid has no 'b'"):
        plan(base, goal="satisfiability >= 70%", offers={"new": offer | {"site": "b"}})


def test_jobs_that_nothing_can_run_are_named_and_can_be_allowed():
    base = scenario([job(), job(), job(cores=99)], [machine()], "fcfs")
    offers = {"new": {"cores": 1, "price_each": 10, "most": 3}}
    hopeless = plan(base, goal=NO_WAIT, offers=offers)
    assert hopeless.value is None
    assert "at least 1 jobs that did not run" in repr(hopeless)
    assert plan(base, goal=[NO_WAIT, "jobs_rejected <= 1"], offers=offers).value == {"new": 1}


@pytest.mark.parametrize(
    ("offer", "message"),
    [
        ("x cores=32 memory=9 price_each=1", "needs `partitions`; choose from batch, gpu"),
        ("x cores=32 memory=9 partitions=batch,gup price_each=1", "did you mean 'gpu'"),
        ("x cores=32 partitions=gpu price_each=1", "needs `memory`"),
        ("x cores=32 resources.gpu=1 price_each=1", "did you mean 'gpus'"),
        ("slurm cores=32 price_each=1", "has a pool of that name"),
        ("x cores=32 price=9000", "give `price_each`"),
        ("x cores=32 count=3 price_each=1", "`most` sets a limit"),
        ("x cores=32", "needs `price_each` or"),
        ("x cores=32 dynamic=true price_each=1", "a cloud pool has"),
        ("x cores=32 price_each=9,000", "the comma could"),
        ("x cores=1 cores=2", "given twice"),
        ("x cors=1", "did you mean 'cores'"),
        ("cores=32 price_each=1", "an offer reads like"),
    ],
)
def test_an_offer_that_could_mislead_is_refused(offer, message):
    assert message in cli("plan", SITE, "--offer", offer, "--goal", NO_WAIT, status=2)
    assert not Path("results").exists()


def test_the_command_keeps_the_run_the_table_and_the_chart_and_replaces_nothing():
    crowd()
    write("o.toml", '[offers."=a$b$"]\ncores = 4\nprice_each = 500\n')
    flags = ["plan", "--jobs", "log.swf", "--goal", NO_WAIT, "--offers", "o.toml"]
    assert "The cheapest is 3 =a$b$, at 300 a year (1,500 to buy)" in cli(*flags)
    assert "results/plan-2" in cli(*flags, "--checks", 0, "--neighbours", 0)
    assert "holds results already" in cli(*flags, "--out", "results/plan-1", status=2)
    again = lapis_sim.run("results/plan-1/scenario.toml")
    assert again.jobs.equals(Result.load("results/plan-1").jobs)
    assert Path("results/plan-1/plan.png").read_bytes().startswith(b"\x89PNG")
    with open("results/plan-1/plan.csv") as file:
        rows = {int(row["offers.=a$b$"]): row for row in csv.DictReader(file)}
    for count, wait in (0, 3000), (1, 1000), (2, 1000), (3, 0):
        cells = [float(rows[count][name]) for name in ("yearly_cost", "max_waiting_time")]
        assert cells == [100 * count, wait]
    assert [count for count, row in rows.items() if row["answer"] == "true"] == [3]


def test_a_plan_without_an_answer_still_shows_what_it_tried():
    crowd()
    flags = ["plan", "--jobs", "log.swf", "--goal", NO_WAIT, "--out", "p", "--offer"]
    assert "No mix that was tried" in cli(*flags, "n cores=1 most=2 price_each=5", status=1)
    assert sorted(file.name for file in Path("p").iterdir()) == ["plan.csv", "plan.png", "plan.txt"]
    assert "not an empty folder" in cli(*flags, "n cores=1 price_each=5", status=2)
    assert "give one of" in cli(*flags, "n cores=1 price_each=5", "--vary", "procs", status=2)


def test_the_chart_has_cost_against_wait():
    found = plan(crowd(), goal=NO_WAIT, offers={"n": {"cores": 4, "price_each": 500}})
    lines = {line.get_label(): line for line in lapis_sim.plan_chart(found).axes[0].lines}
    assert lines["3 n"].get_xydata().tolist() == [[300, 0]]
    assert sorted(lines["Misses a goal"].get_xydata().tolist()) == [
        [0, 3000],
        [100, 1000],
        [200, 1000],
    ]


@needs_data
@pytest.mark.parametrize(
    ("folder", "more"), [("slurm/site", {"partitions": "gpu"}), ("htcondor/groups", {})]
)
def test_gpus_for_a_recorded_site_against_running_every_count(folder, more):
    node = {"cores": 8, "memory": "32 GiB", "resources": {"gpus": 2}, **more}
    base = Scenario.build(DATA / folder, settings={"results.by": "gpus>0"})
    runs = (lapis_sim.run(base.replace({"pools.new": node | {"count": n}})) for n in range(4))
    waits = [run.summary["classes"]["gpus>0"]["mean_waiting_time"] for run in runs]
    goal = f"mean_waiting_time[gpus>0] <= {waits[2]}"
    found = plan(DATA / folder, goal=goal, offers={"new": node | {"price_each": 1, "most": 3}})
    assert found.value["new"] == next(n for n in range(4) if waits[n] <= waits[2]) > 0


def test_an_offer_may_be_a_slot_that_the_pool_has_already():
    history = write("history", ads(ad(1, run=3000), ad(2, run=3000, Requirements="TARGET.HasX")))
    own = slot("slot1@a", 1, TotalSlotMemory=1000)
    write("with-x", ads(own | {"HasX": "true"}))
    offers = {
        "plain": {"file": write("plain", ads(own)), "price_each": 1},
        "x": {"file": "with-x", "price_each": 5},
    }
    found = plan(scenario(history, write("status", ads(own))), goal=NO_WAIT, offers=offers)
    assert found.value == {"plain": 0, "x": 1}


@pytest.mark.parametrize("scheduler", ["slurm", "easy"])
@pytest.mark.parametrize("partitions", [[], ["MAIN"]])
def test_a_lone_partition_needs_no_name_and_any_letter_case_will_do(scheduler, partitions):
    write("slurm.conf", "NodeName=c1 CPUs=2\nPartitionName=Main Nodes=c1 Default=YES\n")
    jobs = [job(run=1000, cores=2, Partition="Main")] * 3
    base = scenario(jobs, "slurm.conf", scheduler)
    offer = {"cores": 2, "partitions": partitions, "price_each": 1, "most": 4}
    assert plan(base, goal=NO_WAIT, offers={"new": offer}).value == {"new": 2}


def test_on_dask():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    with distributed.Client(dashboard_address=None, local_directory="dask", **options) as client:
        assert plan(crowd(), "procs", NO_WAIT, dask=client).value == 14


@needs_data
def test_the_tutorials_figures_for_a_real_log():
    log = DATA / "swf/KTH-SP2-1996-2.swf.gz"
    base = Scenario.build(jobs=log, settings={"results.by": "size>16"})
    today = lapis_sim.run(base).summary["classes"]["size>16"]
    assert round(today["p95_waiting_time"] / 3600) == 27
    assert round(today["recorded_p95_waiting_time"] / 86400, 1) == 3.2
    pools = {"a": {"cores": 100}, "b": {"cores": 4, "count": 4}, "c": {"cores": 32, "count": 2}}
    bought = lapis_sim.run(base.replace({"pools": pools})).summary["classes"]["size>16"]
    assert round(bought["p95_waiting_time"] / 3600, 1) == 3.9
