"""The queue, the main pass, the backfill pass, and what keeps jobs out of them."""

import pytest
from slurm_cases import NO_BACKFILL, cases, job, reservation, run, site, tasks
from slurm_files import date
from support import column, starts, write

import lapis_sim
from lapis_sim.parts.estimates import Estimator

ONE = {"nodes": 1}
TIERS = ONE | {"partitions": ["a Nodes=ALL", "b Nodes=ALL PriorityTier=2"]}
SPLIT = {"partitions": ["a Nodes=n1", "b Nodes=n2"]}
BY_QOS = {"PriorityWeightQOS": 100, "qoses__high__Priority": 1}
FLEX = [reservation("n1", 500, 900, "FLEX")]


@cases({
    "by submit": ([job(), job(at=20), job(at=10)], ONE, [0, 100, 200]),
    "by id": ([job(JobID=9), job(JobID=10), job(JobID=8)], ONE, [0, 100, 200]),
    "by index": (tasks(1, 3), ONE, [0, 100, 200]),
    "by priority": ([job(), job(QOS="high")], ONE | BY_QOS, [100, 0]),
    "basic": ([job(), job(QOS="high")], ONE | BY_QOS | {"PriorityType": "priority/basic"}, [0, 100]),
    "tier before priority": ([job(QOS="high"), job(4, "-p b")], TIERS | BY_QOS, [100, 0]),
    "reservation before tier": (
        [job(4, "-p b -L x:2"), job(4, "-L x:2 --reservation=r")],
        TIERS | {"nodes": 2, "reservations": [reservation("n2", 0, 900)]},
        [100, 0],
    ),
    "preemptors before priority": (
        [job(QOS="high"), job(QOS="rude")],
        ONE | BY_QOS | {"PreemptType": "preempt/qos", "qoses__rude__Preempt": "high"},
        [100, 0],
    ),
    "in each partition": ([job(4, "-p a,b")] * 3, SPLIT, [0, 0, 100]),
    "begin": ([job(4, "--begin=now+200", eligible=200), job()], ONE, [200, 0]),
    "hold": ([job(4, "--hold", eligible=200), job()], ONE, [200, 0]),
    "dependency": ([job(2), job(4, "-d afterok:1", eligible=900), job(2)], ONE, [0, 100, 0]),
    "all tasks": ([*tasks(1, 3), job(1, "-d afterok:1", JobID=5)], {}, [0, 0, 100, 200]),
    "throttle": ([*tasks(1, 3, 1, "-a 0-2%2"), job(1, JobID=5)], ONE, [0, 0, 100, 0]),
    "after a failure": ([job(State="FAILED"), job(4, "-d afterok:1")], {}, [0, None]),
    "afternotok": ([job(State="FAILED"), job(4, "-d afternotok:1", eligible=100)], {}, [0, 100]),
    "after": ([job(8), job(), job(1, "-d after:2", eligible=100)], {}, [0, 100, 103]),
    "aftercorr": (
        [job(1, JobID="1_0"), job(1, JobID="1_1", run=200), *tasks(3, 2, 1, "-d aftercorr:1")],
        {},
        [0, 0, 100, 200],
    ),
    "singleton": ([job(1, "-d singleton", JobName=name) for name in "aab"], {}, [0, 100, 0]),
    "a job of no time": ([job(run=0), job()], ONE, [0, 3]),
    "cancelled while pending": (
        [job(run=600), job(8, State="CANCELLED by 1", Start="None", End=date(200), ElapsedRaw=0), job(limit=20)],
        {},
        [0, None, 210],
    ),
    "partition draining": ([job()], {"partitions__a__State": "DRAIN"}, [0]),
    "partition down": ([job(), job(4, "-p b")], SPLIT | {"partitions__a__State": "DOWN", "more": {"until": 900}}, [None, 0]),
})  # fmt: skip
def test_queue(jobs, settings, expected):
    assert starts(run(jobs, **settings)) == expected


TRICKLE = [job(1, at=time) for time in (0, 1, 2, 4)]
BURST = [job(1, run=1), *[job(1, at=10, run=500)] * 4]
SHORT = [job(8, run=1), job(8)]
LONG = job(run=600)
OVERLAP = {"nodes": 3, "partitions": ["a Nodes=n[1-2]", "b Nodes=n[2-3]"]}
RESERVED = {"reservations": [reservation("n1", 0, 600)]}
CAPPED = {"users__ann__GrpTRES": "cpu=4"}


@cases({
    "delay": (TRICKLE, {}, [0, 3, 3, 6]),
    "batch_sched_delay": (TRICKLE, {"batch_sched_delay": 10}, [0, 10, 10, 10]),
    "sched_min_interval": (TRICKLE, {"sched_min_interval": 5_000_000}, [0, 5, 5, 5]),
    "an end asks": (SHORT, {}, [0, 3]),
    "Epilog": (SHORT, {"Epilog": "/bin/true"}, [0, 1]),
    "defer": (SHORT, {"Epilog": "/bin/true", "defer": True}, [0, 3]),
    "a kill": ([job(8, run=61, limit=1, State="TIMEOUT"), job(8)], {}, [0, 61]),
    "no kill": ([job(8, run=61), job(8)], {}, [0, 63]),
    "srun": ([job(), job(at=1, command="srun")], {}, [0, 1]),
    "srun deferred": ([job(), job(at=1, command="srun")], {"defer": True}, [0, 3]),
    "srun behind another": ([job(), job(8), job(at=1, command="salloc")], {}, [0, 100, 200]),
    "default_queue_depth": (BURST, {"default_queue_depth": 1}, [0, 10, 10, 60, 60]),
    "sched_interval": (BURST, {"default_queue_depth": 0, "sched_interval": 40}, [0, 10, 40, 40, 40]),
    "the boot's phase": (BURST, {"default_queue_depth": 0, "boot": -15}, [0, 10, 45, 45, 45]),
    "sched_max_job_start": (BURST, {"sched_max_job_start": 1}, [0, 10, 60, 120, 180]),
    "partition_job_depth": (BURST, {"partition_job_depth": 3}, [0, 10, 10, 10, 60]),
    "an array fails once": (
        [job(), *tasks(2, 3, at=10), job(4, "-p b", at=10, JobID=9)],
        SPLIT | {"default_queue_depth": 1},
        [0, 100, 200, 300, 10],
    ),
    "closes its partition": ([LONG, job(8), job(1)], {}, [0, 600, 700]),
    "and its nodes": ([LONG, job(8), job(4, "-p b"), job(4, "-p b")], OVERLAP, [0, 600, 0, 100]),
    "too few nodes": ([LONG, job(8), job(2, "-p b -N2"), job(1, "-p b")], OVERLAP, [0, 600, 700, 700]),
    "too big": ([LONG, job(8), job(8, "-p b"), job(1, "-p b")], OVERLAP, [0, 600, 700, 0]),
    "too big beside a reservation": ([job(8), job(1)], RESERVED, [600, 0]),
    "over a limit": ([job(), job(), job(User="bob")], CAPPED, [0, 100, 0]),
    "assoc_limit_stop": ([job(), job(), job(User="bob")], CAPPED | {"assoc_limit_stop": True}, [0, 100, 100]),
    "licences": ([job(1, "-L x:2"), job(1, "-L x"), job(1)], {}, [0, 100, 0]),
    "nodelist": ([job(3, "-N1 -w n1"), job(4, "-N1 -w n1"), job(), job(1)], {}, [0, 100, 0, 100]),
    "closes its reservation": ([*(job(n, "--reservation=r") for n in (3, 4, 1)), job()], RESERVED, [0, 100, 200, 0]),
})  # fmt: skip
def test_main_pass(jobs, settings, expected):
    assert starts(run(jobs, **NO_BACKFILL | settings)) == expected


FITS, TOO_LONG = ([LONG, job(8), job(limit=minutes)] for minutes in (9, 10))
OF_BOB = [LONG, job(8), job(limit=9, User="bob")]
ELSEWHERE = [LONG, job(8), job(4, "-p b", limit=9)]
TWINS = {"partitions": ["a Nodes=ALL", "b Nodes=ALL"]}
GAP = [LONG, job(run=40), job(8), job(limit=5)]
OFF_GRID = [job(1, run=1), job(at=10, run=600), job(8, at=10), job(at=60, limit=9)]
CHAIN = [job(1, run=1), job(8, at=10, run=600), job(4, "-N1 -w n1", at=10), job(12, "-N3", at=10), job(at=60, limit=19)]  # fmt: skip
STAIRS = [LONG, job(run=780, limit=13), job(run=840, limit=14), job(12), job(limit=20)]
OVERDUE = [job(run=300, limit=1, State="TIMEOUT"), job(8), job(at=90, limit=2)]
SECOND = [LONG, job(4, "-N1 -w n1"), job(12, "-N3"), job(limit=60)]
ARRAY = [LONG, *tasks(2, 2, 4, "-N1 -w n1"), job(12, "-N3"), job(limit=25)]
EITHER = [LONG, job(3, "-p b", run=600), job(4, "-p a,b"), job(1, "-p b", limit=20)]
BESIDE = [job(8, "-N2 -w n[2-3]", run=600), job(8), job(limit=20)]
UNLIMITED = [job(run=600, limit="Partition_Limit"), job(8), job(limit=15)]
BRIEF = [LONG, job(4, "-N1 -w n1", limit=2), job(12, "-N3"), job(limit=19)]
DEFAULTED, TYPED = ([LONG, job(8), job(4, typed, limit=20)] for typed in ("", "-t20"))
OLD_DEFAULT = {"partitions": ["a Nodes=ALL DefaultTime=20"]}
THREE = {"nodes": 3}


@cases({
    "ends before the plan": (FITS, {}, [0, 600, 0]),
    "the end is included": (TOO_LONG, {}, [0, 600, 700]),
    "builtin": (FITS, NO_BACKFILL, [0, 600, 700]),
    "whole nodes": ([LONG, job(2, "-N2"), job(1, limit=20)], {}, [0, 600, 600]),
    "by limits, not run times": ([job(limit=20), job(8), job(limit=15, run=500)], {}, [0, 500, 0]),
    "limits in minutes": ([LONG, job(8), job(limit="", Timelimit="00:09:01")], {}, [0, 600, 700]),
    "DefaultTime": (UNLIMITED, {"partitions": ["a Nodes=ALL DefaultTime=10 MaxTime=20"]}, [0, 600, 700]),
    "MaxTime": (UNLIMITED, {"partitions": ["a Nodes=ALL MaxTime=20"]}, [0, 600, 0]),
    "not at ends": (GAP, {}, [0, 0, 600, 60]),
    "bf_interval": (GAP, {"bf_interval": 25}, [0, 0, 600, 50]),
    "after the last": ([LONG, job(8, at=10), job(at=10, limit=5)], {}, [0, 600, 30]),
    "at the first change": ([LONG, job(8, at=70), job(at=70, limit=5)], {}, [0, 600, 70]),
    "alone": ([job(), job(at=10)], {"sched_interval": -1}, [0, 30]),
    "the main pass ignores plans": ([job(8), job(at=10, limit=60)], RESERVED, [600, 10]),
    "a start rounds down": (OFF_GRID, {}, [0, 10, 610, 710]),
    "bf_resolution": (OFF_GRID, {"bf_resolution": 1}, [0, 10, 610, 60]),
    "an end rounds down": (CHAIN, THREE, [0, 10, 610, 710, 810]),
    "rounds_plans_up": (CHAIN, THREE | {"rounds_plans_up": True}, [0, 10, 610, 710, 60]),
    "one batch": ([LONG, job(run=660, limit=11), job(8), job(limit=20)], THREE, [0, 0, 600, 0]),
    "two batches": ([LONG, job(run=720, limit=12), job(8), job(limit=20)], THREE, [0, 0, 600, 700]),
    "batches double": (STAIRS, {"nodes": 4}, [0, 0, 0, 780, 0]),
    "bf_window_linear": (STAIRS, {"nodes": 4, "bf_window_linear": 30}, [0, 0, 0, 780, 600]),
    "overdue": (OVERDUE, {}, [0, 300, 400]),
    "KillWait": (OVERDUE, {"KillWait": 600}, [0, 300, 90]),
    "one slot at least": (BRIEF, THREE | {"bf_resolution": 600}, [0, 600, 700, 0]),
    "exact estimates": ([LONG, job(8), job(limit=20)], {"estimates": "exact"}, [0, 600, 0]),
    "a changed DefaultTime": (DEFAULTED, OLD_DEFAULT | {"partitions__a__DefaultTime": 5}, [0, 600, 0]),
    "a limit that was typed stays": (TYPED, OLD_DEFAULT | {"partitions__a__DefaultTime": 5}, [0, 600, 700]),
    "bf_window": (TOO_LONG, {"bf_window": 9}, [0, 600, 0]),
    "bf_min_age_reserve": (TOO_LONG, {"bf_min_age_reserve": 1}, [0, 600, 0]),
    "old enough": ([LONG, job(8), job(at=10)], {"bf_min_age_reserve": 10}, [0, 600, 700]),
    "bf_min_prio_reserve": (TOO_LONG, {"bf_min_prio_reserve": 2}, [0, 600, 0]),
    "NoReserve": (TOO_LONG, {"qoses__normal__Flags": "NoReserve"}, [0, 600, 0]),
    "no plan over a limit": ([LONG, job(8), job(User="bob")], {"users__ann__GrpTRES": "cpu=8", "sched_interval": -1}, [0, 600, 0]),
    "none at a job count": ([LONG, job(8), job(User="bob")], {"users__ann__MaxJobs": 1, "sched_interval": -1}, [0, 600, 0]),
    **{
        name: (FITS, {name: 1}, [0, 600, 700])
        for name in (f"bf_max_job_{each}" for each in ("test", "user", "part", "user_part", "assoc"))
    },
    "another user": (OF_BOB, {"bf_max_job_user": 1, "bf_max_job_user_part": 1}, [0, 600, 0]),
    "another partition": (ELSEWHERE, TWINS | {"bf_max_job_part": 1, "bf_max_job_user_part": 1}, [0, 600, 0]),
    "another association": ([LONG, job(8), job(limit=9, Account="y")], {"bf_max_job_assoc": 1}, [0, 600, 0]),
    "which goes before the user": ([LONG, job(8), job(limit=9, Account="y")], {"bf_max_job_assoc": 1, "bf_max_job_user": 1}, [0, 600, 0]),
    "bf_max_job_start": ([LONG, job(8), *[job(2, limit=5)] * 2], {"bf_max_job_start": 1}, [0, 600, 0, 30]),
    "a second plan": (SECOND, THREE, [0, 600, 700, 800]),
    "bf_job_part_count_reserve": (SECOND, THREE | {"bf_job_part_count_reserve": 1}, [0, 600, 700, 0]),
    "a plan for each task": (ARRAY, THREE, [0, 600, 700, 800, 0]),
    "bf_max_job_array_resv": (ARRAY, THREE | {"bf_max_job_array_resv": 1}, [0, 600, 700, 800, 900]),
    "a plan in each partition": (EITHER, SPLIT, [0, 0, 600, 600]),
    "bf_one_resv_per_job": (EITHER, SPLIT | {"bf_one_resv_per_job": True}, [0, 0, 600, 0]),
    "plans idle nodes": (BESIDE, THREE, [0, 600, 600]),
    "bf_busy_nodes": (BESIDE, THREE | {"bf_busy_nodes": True}, [0, 600, 0]),
})  # fmt: skip
def test_backfill_pass(jobs, settings, expected):
    assert starts(run(jobs, **settings)) == expected


SOON = ONE | {"reservations": [reservation("n1", 300, 900)]}
PARTS = [job(JobID="2+0"), job(JobID="2+1")]
INSIDE = [job(4, "--reservation=r")]


def beside(own, other):
    second = reservation("n1", 300, 540, other, name="s")
    return ONE | {"reservations": [reservation("n1", 0, 9000, own), second]}


@cases({
    "by its limit": ([job(1, limit=6), job(1, limit=4)], SOON, [900, 0]),
    "awaits its own": ([job(4, "--reservation=r")], SOON, [300]),
    "only its own nodes": ([job(4, "--reservation=r")] * 2, RESERVED, [0, 100]),
    "its own is over": ([job(1, limit=1, run=9), job(4, "--reservation=r", at=1000)], SOON, [0, 1000]),
    "before maintenance": (INSIDE, beside("", "MAINT"), [540]),
    "OVERLAP": (INSIDE, beside("OVERLAP", ""), [0]),
    "OVERLAP before maintenance": (INSIDE, beside("OVERLAP", "MAINT"), [540]),
    "MAINT": (INSIDE, beside("MAINT", "MAINT"), [0]),
    "FLEX keeps off others": (INSIDE, beside("FLEX", ""), [540]),
    "some CPUs take the node": ([job(1)], ONE | {"reservations": [reservation("n1", 0, 600, tres="cpu=1")]}, [600]),
    "not killed at its end": ([job(4, "--reservation=r", run=900, limit=20), job()], ONE | RESERVED, [0, 900]),
    "FLEX": ([job(8, "--reservation=r")], {"reservations": FLEX}, [0]),
    "licences": ([job(1, "-L x")] * 2, {"reservations": [reservation("n2", 0, 900, tres="license/x=1")]}, [0, 100]),
    "parts start together, by backfilling": ([job(), *PARTS], {}, [0, 120, 120]),
    "parts are planned": ([LONG, *PARTS, job(limit=20)], {}, [0, 600, 600, 700]),
    "parts that never fit together": ([job(), *PARTS], ONE, [0, 100, 200]),
    "parts over a limit together": ([job(), *PARTS], {"users__ann__MaxJobs": 1}, [0, 100, 200]),
    "parts are submitted as one": ([job(), *PARTS], {"users__ann__MaxSubmit": 1}, [0, 100, 100]),
    "parts without backfilling": ([job(), *PARTS], NO_BACKFILL, [0, 0, 100]),
})  # fmt: skip
def test_reservations_and_heterogeneous_jobs(jobs, settings, expected):
    assert starts(run(jobs, **settings)) == expected


KILL = {"more": {"workload.overrun": "kill"}, "boot": -10}
OVERRUN = [job(run=500, limit=1, State="TIMEOUT")]


@cases({
    "as recorded": (OVERRUN, {}, (500, "completed")),
    "at the next check": (OVERRUN, KILL, (80, "killed")),
    "done before it": ([job(run=70, limit=1)], KILL, (70, "completed")),
    "OverTimeLimit": (OVERRUN, KILL | {"OverTimeLimit": 2}, (200, "killed")),
    "the partition's": (OVERRUN, KILL | {"partitions__a__OverTimeLimit": "UNLIMITED"}, (500, "completed")),
})  # fmt: skip
def test_time_outs(jobs, settings, expected):
    assert run(jobs, **settings).jobs.select("finish_time", "final_state").rows() == [expected]


def test_a_reservation_comes_again():
    times = f"StartTime={date(300)} EndTime={date(600)}"
    shown = write("shown.txt", f"ReservationName=r {times} Nodes=n1 Flags=HOURLY\n")
    built = site([job(limit=2), job(at=3600)], nodes=1, more={"scheduler.reservations": shown})
    assert starts(lapis_sim.run(built)) == [0, 4200]


def test_time_at_a_limit_is_waiting_and_time_at_a_throttle_is_not():
    jobs = [*tasks(1, 2, 1, "-a 0-1%1"), *(job(1, User="bob", JobID=n) for n in (5, 6))]
    assert column(run(jobs, users__bob__MaxJobs=1), "waiting_time") == [0, 0, 0, 100]


class Hopeful(Estimator):
    def estimate(self, job):
        return 60

    def correct(self, job):
        return 600


def test_plans_follow_a_corrected_estimate():
    result = run([LONG, job(8), job(run=50)], estimates=f"{__name__}:Hopeful")
    assert starts(result) == [0, 600, 60]
    assert column(result, "backfilled") == [0, 0, 1]


@pytest.mark.parametrize(
    ("jobs", "settings", "said"),
    [
        ([LONG, job(8)], {}, "Resources: "),
        (TOO_LONG, {}, "Priority: "),
        ([job(8)] * 3, {}, "Priority: "),
        ([job(8)], RESERVED, "ReqNodeNotAvail: "),
        ([job(4, "--reservation=r")], SOON, "Reservation: "),
        ([job(1, "-L x:2")] * 2, {}, "Licenses (x)"),
        ([job()], {"partitions__a__State": "DOWN", "more": {"until": 90}}, "PartitionDown: "),
        (TRICKLE[:2], {}, "None: "),
        ([job(4, "--begin=now+200", eligible=200)], {}, "BeginTime, "),
        ([job(eligible=200)], {}, "BeginTime, Dependency or JobHeldUser, "),
        ([job(), job(4, "-d afterany:1")], {}, "Dependency, "),
        (tasks(1, 2, 1, "-a 0-1%1"), {}, "JobArrayTaskLimit, "),
        (GAP, {}, "started by the backfill pass"),
        ([job()], {"PriorityType": "priority/basic"}, "by the main pass, with the priority of its"),
    ],
)
def test_explain_gives_slurms_reason(jobs, settings, said):
    result = run(jobs, **settings)
    assert said in lapis_sim.explain(result, column(result, "job_id")[-1])
