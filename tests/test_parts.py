"""Each part under each scheduler, on schedules that were worked out by hand."""

import json
import re

import pytest
from sacct_records import record, sacct
from support import (
    EPOCH,
    ROOT,
    column,
    events,
    job,
    refusal,
    scenario,
    simulate,
    starts,
    swf,
    write,
)

import lapis_sim
from lapis_sim import JobScheduler, PolicyError
from lapis_sim.scheduling.registry import BUILT_IN, GRID, find_scheduler

ONE, TWO = {"a": {"cores": 1}}, {"a": {"cores": 2}}
PAUSE = {"start": 60, "duration": 60}


def pair(**keys):
    return {name: {"cores": 1} | {k: v[n] for k, v in keys.items()} for n, name in enumerate("ab")}


#: For each part: jobs, pools, settings, and the starts. Without the part they would differ.
CASES = {
    "dependencies": ([job(0, 120), job(0, Dependency="afterok:1")], TWO, {}, [0, 120]),
    "begin times": ([job(0), job(0, BeginTime=EPOCH + 180)], TWO, {}, [0, 180]),
    "think time": (
        [job(0, 120), job(0, PrecedingJob=1, ThinkTime=60)],
        TWO,
        {"workload__think_time": True},
        [0, 180],
    ),
    "workflows": (
        [
            job(0, 120, ClusterId=2, CompletionDate=EPOCH + 840, DAGManJobId=1, DAGNodeName="A"),
            job(900, ClusterId=3, DAGManJobId=1, DAGNodeName="B", DAGParentNodeNames="A"),
        ],
        TWO,
        {},
        [0, 180],
    ),
    "late materialisation": (
        [job(0, 120, ClusterId=1, ProcId=n, JobMaterializeLimit=1) for n in (0, 1)],
        TWO,
        {},
        [0, 120],
    ),
    "recorded holds": (
        [job(0, ClusterId=1, NumHolds=1)],
        ONE,
        {"workload__event_log": "events.log"},
        [120],
    ),
    "removals": (
        [job(0, 0, limit=120, JobStatus=3, EnteredCurrentStatus=EPOCH + 120), job(0)],
        ONE,
        {},
        [0, 120],
    ),
    "array throttles": (
        [record(f"1_{n}", start=120 * n, run=120, SubmitLine="sbatch -a 0-1%1 a") for n in (0, 1)],
        TWO,
        {"workload__as_submitted": True},
        [0, 120],
    ),
    "heterogeneous jobs": (
        [record(name, run=120, TimelimitRaw=2) for name in ("1", "2+0", "2+1")],
        TWO,
        {},
        [0, 120, 120],
    ),
    "limits": (
        [job(0, 120, Owner=owner) for owner in ("ann", "ann", "bob")],
        {"a": {"cores": 1, "count": 3}},
        {"limits__per_user": {"jobs": 1}},
        [0, 120, 0],
    ),
    "partitions": ([job(0, 120, Partition="q")] * 2, pair(partitions="pq"), {}, [0, 120]),
    "features": ([job(0, 120, Constraints="y|z")] * 2, pair(features="xy"), {}, [0, 120]),
    "node counts": (
        [job(0, 120, 2), job(60, 60, 2, Nodes=2)],
        {"a": {"cores": 2, "count": 2}},
        {},
        [0, 120],
    ),
    "reservations": ([job(0, 100)], ONE, {"reservations": [PAUSE]}, [120]),
    "downtimes": ([job(0, 100)], {"a": {"cores": 1, "downtimes": [PAUSE]}}, {}, [120]),
    "speeds": ([job(0, 240), job(0)], {"a": {"cores": 1, "speed": 2}}, {}, [0, 120]),
    "scores": ([job(0, 120), job(0, 60)], ONE, {"scheduler__score": "sjf"}, [60, 0]),
}
STANDS_FOR = {"fcfs": "easy", "easy-sjbf": "easy", "conservative": "easy", "condor": "classad"}


def table_of_the_manual():
    text = (ROOT / "docs" / "parts.md").read_text().split("## ")[1]
    header, _, *rows = (
        re.findall(r"\| *`?([^|`]+?)`? *(?=\|)", line)
        for line in text.splitlines()
        if line.startswith("|")
    )
    return {part: dict(zip(header[1:], cells, strict=True)) for part, *cells in rows}


def on(jobs, pools, scheduler="easy", **settings):
    named = [each | {"Name": number} for number, each in enumerate(jobs, 1)]
    if scheduler == "grid":
        settings["grid"] = {"sites": {"s": {}}, "laxity": 100}
        pools = {name: keys | {"site": "s"} for name, keys in pools.items()}
    settings["pools"] = pools
    file = sacct(*jobs) if "JobID" in jobs[0] else write("jobs.json", json.dumps(named))
    return simulate(file, None, scheduler, **settings)


def test_the_manuals_table_has_every_part():
    assert table_of_the_manual().keys() == CASES.keys()


@pytest.mark.parametrize("scheduler", BUILT_IN | GRID)
@pytest.mark.parametrize("part", CASES)
def test_what_works_with_what(part, scheduler):
    jobs, pools, settings, expected = CASES[part]
    write("events.log", events((0, "1.0", 0), (13, "1.0", 120)))
    if (part, scheduler) == ("heterogeneous jobs", "slurm"):  # only a backfill pass starts them
        settings = settings | {"scheduler__bf_interval": 1}
    cell = table_of_the_manual()[part][STANDS_FOR.get(scheduler, scheduler)]
    if cell == "counted":
        assumed = on(jobs, pools, scheduler, **settings).summary["assumptions"]
        assert [name for name in assumed if name.startswith(part.split()[0])]
    elif cell == "yes":
        result = on(jobs, pools, scheduler, **settings)
        assert (starts(result), result.attempts.is_empty()) == (expected, True)
        assert [name for name in result.summary["assumptions"] if "_not_" in name] == []
    else:
        with pytest.raises(lapis_sim.InputError, match=part.rstrip("s").replace(" ", ".")):
            on(jobs, pools, scheduler, **settings)


@pytest.mark.parametrize(
    ("after", "start"),
    [
        ("1", 100),
        ("afterany:1:2", 200),
        ("afterok:1,afterok:2", 200),
        ("afterok:1?afterok:2", 100),
        ("after:2+1", 60),
        ("AFTEROK:1(unfulfilled)", 100),
        ("singleton", 200),
    ],
)
def test_dependencies(after, start):
    result = on([job(0, 100), job(0, 200), job(10, Dependency=after)], {"a": {"cores": 3}})
    assert (starts(result)[2], column(result, "waiting_time")[2]) == (start, 0)
    assert result.holds.select("job_id", "start", "end").rows() == [("3", 10, start)]


def test_a_dependency_that_can_never_be_met_removes_the_chain():
    jobs = [job(0, 100), job(0, Dependency="afternotok:1"), job(0, Dependency="afterok:2")]
    result = on([*jobs, job(0, Dependency="afterany:3")], TWO)
    assert column(result, "final_state") == ["completed", "removed", "removed", "completed"]
    assert (column(result, "removal_time"), starts(result)[3]) == ([None, 100, 100, None], 100)


def test_a_circle_of_dependencies_ends_the_run():
    result = on([job(0, Dependency="2"), job(0, Dependency="1")], TWO)
    assert column(result, "final_state") == ["unfinished"] * 2
    assert "depends on" in column(result, "reason")[0]


def test_caps_of_one_user_and_of_a_group():
    limits = {"per_user": {"cores": 2}, "users": {"ann": {"cores": 3}}, "per_group": {"jobs": 2}}
    jobs = [job(0, 100, 3, Owner=owner, AcctGroup="g") for owner in ("ann", "bob")]
    jobs += [job(0, 100, Owner=owner, AcctGroup="g") for owner in ("bob", "cy")]
    result = on(jobs, {"a": {"cores": 9}}, limits=limits)
    assert starts(result) == [0, None, 0, 100]
    assert "the cap on the cores of user bob" in column(result, "reason")[1]
    assert "100 s (100%): the cap on the jobs of group g was used up" in lapis_sim.explain(
        result, 4
    )


def test_a_cap_that_fits_nobody_is_reported():
    result = on([job(Owner="ann")], ONE, limits__users={"anne": {"jobs": 1}})
    assert result.summary["warnings"] == ["limits: no job is of the user anne"]


@pytest.mark.parametrize("scheduler", ["fcfs", "easy", "conservative", "classad"])
def test_a_cap_serves_partitions_in_the_order_of_the_queue(scheduler):
    jobs = [job(0, 60, Owner="ann", Partition=name) for name in "pqpq"]
    result = on(jobs, pair(partitions="pq"), scheduler, limits__per_user={"jobs": 1})
    assert starts(result) == [0, 60, 120, 180]


@pytest.mark.parametrize("scheduler", ["easy", "conservative", "classad", "htcondor"])
def test_a_reservation_of_some_cores(scheduler):
    jobs = [job(0, 240, 2, Owner="bob"), job(0, 240, Owner="bob"), job(60, 60, 2, Owner="ann")]
    reservation = PAUSE | {"cores": 2, "users": ["ann"]}
    result = on(jobs, {"a": {"cores": 4}}, scheduler, reservations=[reservation])
    assert starts(result) == [0, 120, 60]
    assert "it would have reached into the reservation 1" in lapis_sim.explain(result, 2)


def test_a_job_that_no_gap_between_reservations_can_hold_is_rejected():
    result = on([job(0, 100), job(0, 101)], ONE, reservations=[PAUSE | {"every": 160}])
    assert (starts(result), column(result, "final_state")[1]) == ([120, None], "rejected")


def test_backfilling_counts_a_fast_drones_time():
    """Job 3 takes 100 s on the fast drone, and so ends before the head needs both."""
    jobs = [job(0, 100), job(1, 10, 2, Nodes=2), job(1, 198)]
    assert starts(on(jobs, pair(speed=[1, 2]))) == [0, 100, 1]
    jobs[2] = job(1, 200)
    assert starts(on(jobs, pair(speed=[1, 2]))) == [0, 100, 110]


def test_fair_share_follows_shares():
    """Ann has had two thirds. That is over an equal share, and under one of three quarters."""
    jobs = [job(0, run, Owner=owner) for run, owner in [(200, "ann"), (100, "bob")]]
    jobs += [job(250, 10, Owner=owner) for owner in ("ann", "bob")]
    assert starts(on(jobs, ONE, scheduler__score="f")) == [0, 200, 310, 300]
    shares = {"fair_share__shares": {"ann": 3}}
    assert starts(on(jobs, ONE, scheduler__score="f", **shares)) == [0, 200, 300, 310]


def test_the_example_policy_has_fair_share_and_caps():
    jobs = [job(0, 100, 2, Owner="ann")] * 3 + [job(10, 50, 3, Owner="bob")]
    policy = f"{ROOT}/examples/fair_backfill.py:FairBackfill"
    settings = {"scheduler__name": policy, "scheduler__user_cores": 3}
    result = on(jobs, {"a": {"cores": 4}}, policy, **settings)
    assert starts(result) == [0, 150, 250, 100]


@pytest.mark.parametrize("part", ["limits", "partitions", "reservations"])
def test_a_policy_cannot_break_a_rule(part):
    class Careless(JobScheduler):
        async def schedule(self):
            for each in list(self.job_queue):
                self.start(each, self.drone_list[0])

    jobs, pools, settings, _ = CASES[part]
    with pytest.raises(PolicyError, match=r"is used up|partition q|into a reservation"):
        on(jobs, TWO if part == "limits" else pools, Careless, **settings)


@pytest.mark.parametrize(
    ("reservation", "words"),
    [
        ({"pool": "b"}, "names no drone"),
        ({"drones": ["a-2"]}, "no static pool has the drone 'a-2'"),
        ({"cores": 2}, "lacks 1 cores"),
        ({"every": 60}, "shorter than its period"),
    ],
)
def test_reservations_that_cannot_be(reservation, words):
    assert words in refusal([job()], pools=ONE, reservations=[PAUSE | reservation])


def every(start, duration, period, **keys):
    return {"start": start, "duration": duration, "every": period, **keys}


@pytest.mark.parametrize("scheduler", ["easy", "conservative"])
@pytest.mark.parametrize(
    "terms",
    [
        {"downtimes": [{"start": 100, "duration": 100}]},
        {"downtimes": [{"start": 150, "duration": 20}], "drain_notice": 50, "boot_delay": 30},
    ],
)
def test_the_head_keeps_its_place_while_a_drone_is_away(scheduler, terms):
    jobs = [job(0, 10), job(50, 500, 2, Nodes=2), job(110, 5000), job(110, 50)]
    result = on(jobs, {"a": {"cores": 1, **terms}, "b": {"cores": 1}}, scheduler)
    assert starts(result)[1:] == [200, 700, 110]


@pytest.mark.parametrize("scheduler", ["easy", "classad"])
def test_a_job_waits_for_a_closure_beyond_the_stall_horizon(scheduler):
    pause = {"start": "10 d", "duration": "4 h"}
    assert starts(on([job(0, 14 * 86400)], ONE, scheduler, reservations=[pause])) == [878400]


def test_a_job_takes_its_chance_only_if_no_drone_lives_long_enough():
    mortal = {"a": {"cores": 1, "lifetime": 1000}}
    assert column(on([job(0, 2000)], mortal | {"b": {"cores": 1}}), "drone") == ["b-1"]
    assert column(on([job(0, 2000)], mortal), "final_state") == ["killed"]


def test_a_cap_that_binds_nobody_changes_nothing():
    log = swf([(0, 10, 2, 10), (0, 100, 2, 100), (15, 100, 3, 100), (20, 1000, 1, 1000)])
    settings = {"pools": {"a": {"cores": 2, "count": 2}}, "limits__per_user": {"jobs": 99}}
    assert starts(simulate(log, None, "easy", **settings)) == [0, 0, 100, 20]


def test_a_later_job_does_not_join_partitions_before_it_comes():
    jobs = [
        job(time, Partition=name) for time, name in [(0, "p"), (1, "p"), (2, "q"), (999, "p,q")]
    ]
    assert starts(on(jobs, pair(partitions="pq"), "fcfs")) == [0, 100, 2, 999]


def test_a_job_may_run_before_a_reservation_first_comes_and_is_rejected_if_it_misses_that():
    jobs = [job(0, 2000), job(0, 2000), job(0, 10)]
    result = on(jobs, ONE, "fcfs", reservations=[every(3000, 100, 1000)])
    assert (starts(result), column(result, "final_state")[1]) == ([0, None, 3100], "rejected")


def test_reservations_count_together_only_where_they_meet():
    apart = [every(start, 100, 1000, cores=3) for start in (0, 500)]
    assert starts(on([job(0, 2000, 5)], {"a": {"cores": 8}}, reservations=apart)) == [0]
    whole = [every(start, 100, 1000) for start in (0, 500)]
    result = on([job(0, 401), job(0, 400)], ONE, "fcfs", reservations=whole)
    assert starts(result) == [None, 100]


@pytest.mark.parametrize("parent", BUILT_IN)
def test_a_policy_gets_the_parts_from_room_for_and_start_if_matched(parent):
    class Own(find_scheduler(parent)):
        parts = None

        async def schedule(self):
            self.parts = "its own"
            for each in list(self.job_queue):
                roomy = [drone for drone in self.drone_list if drone.room_for(each.piece)]
                assert [drone.name for drone in roomy] in ([], ["b-1"])
                self.start_if_matched(each, self.drone_list)

    jobs, pools, _, expected = CASES["partitions"]
    assert starts(on(jobs, pools, Own)) == expected


def test_settings_that_apply_to_nothing_are_named():
    assert "no resource 'gpu'" in refusal([job()], pools=ONE, limits__per_user__resources__gpu=1)
    settings = {"fair_share__shares": {"x": 2}, "reservations": [PAUSE | {"users": "y"}]}
    assert [text[:17] for text in on([job()], ONE, **settings).summary["warnings"]] == [
        "[fair_share] has ",
        "fair_share.shares",
        "reservations: no ",
    ]


def test_a_plan_passes_over_sizes_that_cannot_hold_a_reservation():
    built = scenario(swf([(0, 10, 1, 10)]), procs=1, reservations=[PAUSE | {"cores": 5}])
    assert lapis_sim.plan(built, "procs", "mean_waiting_time <= 0").value == 5


def test_a_dependency_names_exactly_its_job():
    jobs = [job(0, run, Name=name) for run, name in [(5, "prep"), (500, "prep_big"), (50, "7")]]
    jobs += [job(1, Name="a", Dependency="afterok:prep"), job(1, Name="b", Dependency=7.0)]
    result = simulate(write("jobs.json", json.dumps(jobs)), None, "easy", procs=5)
    assert starts(result)[3:] == [5, 50]
