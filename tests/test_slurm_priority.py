"""Multifactor priority, usage and fair share."""

import csv
from math import log
from pathlib import Path

import pytest
from slurm_cases import cases, job, run, tasks
from support import column, starts

import lapis_sim
from lapis_sim.scheduling.slurm.scheduler import SlurmScheduler

AGE = {"PriorityWeightAge": 1200, "PriorityMaxAge": 20}
SIZE = {"PriorityWeightJobSize": 1000}
PARTITION = {"PriorityWeightPartition": 1000}
PARTITION |= {"partitions": ["a Nodes=ALL PriorityJobFactor=2", "b Nodes=ALL PriorityJobFactor=8"]}
QOS = {"PriorityWeightQOS": 1000, "qoses__normal__Priority": 2, "qoses__high__Priority": 8}
ASSOC = {"PriorityWeightAssoc": 1000, "accounts__x__Priority": 2, "users__bob__Priority": 8}
TRES = {"PriorityWeightTRES": "cpu=1000,mem=160"}
FULL = job(8, run=700, limit=20, User="bob", Account="y", QOS="high")
WAITS, LATE = [FULL, job(2)], [FULL, job(2, "--begin=now+200", eligible=200)]


@cases({
    "basic counts down": (WAITS, {"PriorityType": "priority/basic"}, 4294901758),
    "at least 1": (WAITS, {}, 1),
    "age at the last calculation": (WAITS, AGE, 600),
    "passes go before a calculation": ([job(8, run=600), job()], AGE, 300),
    "counted from the boot": (WAITS, AGE | {"boot": -50}, 550),
    "PriorityCalcPeriod": (WAITS, AGE | {"PriorityCalcPeriod": 1}, 660),
    "PriorityMaxAge": (WAITS, AGE | {"PriorityMaxAge": 5}, 1200),
    "age since eligible": (LATE, AGE, 400),
    "ACCRUE_ALWAYS": (LATE, AGE | {"PriorityFlags": "ACCRUE_ALWAYS"}, 600),
    "age under a limit": ([job(1, run=400), job(1)], AGE | {"users__ann__MaxJobs": 1}, 300),
    "age under a throttle": (tasks(1, 2, 1, "-a 0-1%1", run=400), AGE, 300),
    "size": (WAITS, SIZE, 375),
    "PriorityFavorSmall": (WAITS, SIZE | {"PriorityFavorSmall": "YES"}, 625),
    "SMALL_RELATIVE_TO_TIME": (WAITS, SIZE | {"PriorityFlags": "SMALL_RELATIVE_TO_TIME"}, 50),
    "exclusive, not yet tried": ([job(2, "--exclusive")], SIZE, 375),
    "exclusive, once tried": ([FULL, job(2, "--exclusive")], SIZE, 500),
    "nice": ([job(2, "--nice=75")], SIZE, 300),
    "partition": (WAITS, PARTITION, 250),
    "QOS": (WAITS, QOS, 250),
    "association": (WAITS, ASSOC, 250),
    "TRES": ([job(2, "--mem=1G")], TRES, 260),
    "NO_NORMAL_PART": (WAITS, PARTITION | QOS | {"PriorityFlags": "NO_NORMAL_PART"}, 2250),
    "NO_NORMAL_QOS": (WAITS, PARTITION | QOS | {"PriorityFlags": "NO_NORMAL_QOS"}, 2250),
    "NO_NORMAL_ASSOC": (WAITS, ASSOC | QOS | {"PriorityFlags": "NO_NORMAL_ASSOC"}, 2250),
    "NO_NORMAL_TRES": ([job(2, "--mem=10M")], TRES | {"PriorityFlags": "NO_NORMAL_TRES"}, 3600),
    "NO_NORMAL_ALL": (WAITS, ASSOC | QOS | {"PriorityFlags": "NO_NORMAL_ALL"}, 4000),
    "fair share, rounded down": ([job(8, run=400), job()], {"PriorityWeightFairshare": 1001}, 500),
})  # fmt: skip
def test_priority_at_the_start(jobs, settings, expected):
    assert column(run(jobs, **settings), "priority")[-1] == expected


def test_explain_gives_the_terms():
    said = lapis_sim.explain(run(WAITS, **AGE | SIZE | QOS), 2)
    assert "priority 1,225 in the partition a: age 600, job size 375, QOS 250." in said


def test_explain_gives_the_other_terms():
    settings = PARTITION | ASSOC | TRES | {"PriorityWeightFairshare": 300}
    said = lapis_sim.explain(run([FULL, job(2, "--mem=1G --nice=60")], **settings), 2)
    terms = "fair share 300, association 250, partition 250, TRES 260, nice -60."
    assert f"priority 1,000 in the partition a: {terms}" in said


@pytest.mark.parametrize("kind", ["multifactor", "basic"])
def test_site_factor(kind):
    class Favouring(SlurmScheduler):
        def site_factor(self, job):
            return 50 * (job.name == "3" and self.now > 200)

    result = run([job(8, run=400), job(8), job(8)], Favouring, PriorityType=f"priority/{kind}")
    assert starts(result) == [0, 500, 400]


def at(result, time, name):
    return dict(result.table("fair_share").filter(time=time).select("owner", name).rows())


def using(**accounts):
    """In each account, the CPUs of users a, b, c and so on."""
    users = iter("abcd")
    each = [(account, cpus) for account, sizes in accounts.items() for cpus in sizes]
    return [job(cpus, run=400, User=next(users), Account=account) for account, cpus in each]


UNEVEN = using(x=[1, 3], y=[4])
CLASSIC = {"PriorityFlags": "NO_FAIR_TREE"}
#: Of user a, who is below its share in an account that is above its own
OBLIVIOUS = 1.5 * 0.5 ** (1 / (1 + (5 * log(1.5)) ** 2))


@cases({
    "root has a rank": (using(x=[2], y=[1]), {}, [1 / 3, 2 / 3]),
    "shares": (using(x=[2], y=[1]), {"accounts__x__Fairshare": 3}, [2 / 3, 1 / 3]),
    "depth first": (using(x=[1, 4], y=[3]), {}, [2 / 4, 1 / 4, 3 / 4]),
    "tied users": (using(x=[1, 1, 2]), {}, [3 / 4, 3 / 4, 1 / 4]),
    "tied accounts": (using(x=[1, 3], y=[2, 2]), {}, [4 / 5, 1 / 5, 3 / 5, 3 / 5]),
    "parent": (using(x=[1, 4]), {"users__b__Fairshare": "parent"}, [1 / 3, 2 / 3]),
    "classic": (UNEVEN, CLASSIC, [2 ** (-15 / 8), 2 ** (-21 / 8), 2**-1.5]),
    "dampened": (UNEVEN, CLASSIC | {"FairShareDampeningFactor": 3}, [2 ** (-5 / 8), 2 ** (-7 / 8), 2**-0.5]),
    "DEPTH_OBLIVIOUS": (UNEVEN, {"PriorityFlags": "DEPTH_OBLIVIOUS"}, [2**-OBLIVIOUS, 2**-2.25, 2**-1.5]),
})  # fmt: skip
def test_fair_share_factors(jobs, settings, expected):
    factors = at(run(jobs, **settings), 300, "factor")
    assert [factors[user] for user in sorted(factors)] == pytest.approx(expected)


def test_an_association_of_a_partition_has_its_own_usage():
    rows = [{"Account": "x", "User": "ann", "Partition": name, "Share": 1} for name in "ab"]
    jobs = [job(1, run=400), job(3, "-p b", run=400)]
    result = run(jobs, associations=rows, PriorityDecayHalfLife=0, **PARTITION)
    shares = result.table("fair_share").filter(time=300)
    assert shares.select("usage", "factor").rows() == [(300, 2 / 3), (900, 1 / 3)]


def test_the_file_of_a_long_run_has_evenly_spaced_calculations():
    run([job(1, run=400_000, limit=7000)], PriorityDecayHalfLife=0).save("out")
    header, *lines = Path("out/fair_share.csv").read_text().splitlines()
    rows = [(float(time), float(usage)) for time, _, _, usage, _ in csv.reader(lines)]
    assert header == "time,account,owner,usage,factor"
    assert rows == [(time, time) for time in range(0, 400_000, 600)]


WEIGHTS = {"partitions__a__TRESBillingWeights": "cpu=2,mem=1G"}


@pytest.mark.parametrize(
    ("settings", "billed"),
    [
        ({}, 2),
        ({"qoses__normal__UsageFactor": 1.5}, 3),
        (WEIGHTS, 7),
        (WEIGHTS | {"PriorityFlags": "MAX_TRES"}, 4),
    ],
)
def test_usage_is_charged_and_decays(settings, billed):
    jobs = [job(2, "--mem=3G", run=400), job(at=600, User="bob")]
    result, second = run(jobs, PriorityDecayHalfLife=10, **settings), 1 - 0.693 / 600
    first = billed * 300 * second**300
    then = (first + billed * 100 * second**100) * second**300
    assert [at(result, time, "usage")["ann"] for time in (300, 600)] == pytest.approx([first, then])


@pytest.mark.parametrize(
    ("period", "day", "left"),
    [
        ("WEEKLY", "2025-06-07", 0),
        ("MONTHLY", "2025-06-07", 400),
        ("MONTHLY", "2025-05-31", 0),
        ("QUARTERLY", "2025-05-31", 400),
        ("QUARTERLY", "2025-06-30", 0),
        ("YEARLY", "2025-06-30", 400),
        ("YEARLY", "2025-12-31", 0),
    ],
)
def test_longer_periods_of_usage(period, day, left):
    settings = {"PriorityDecayHalfLife": 0, "more": {"workload.start_date": f"{day}T23:00:00"}}
    result = run([job(), job(at=3600, User="bob")], PriorityUsageResetPeriod=period, **settings)
    assert at(result, 3600, "usage")["ann"] == left


@pytest.mark.parametrize(("period", "left"), [("DAILY", 0), ("WEEKLY", 400)])
def test_usage_is_reset_at_midnight(period, left):
    midnight = 16 * 3600
    jobs = [job(), job(at=midnight, User="bob")]
    result = run(jobs, PriorityDecayHalfLife=0, PriorityUsageResetPeriod=period)
    assert [at(result, time, "usage")["ann"] for time in (midnight - 300, midnight)] == [400, left]
