"""`classad` and `condor` against reference schedules, brute force and cases worked out by hand."""

import brute_matching
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    EPOCH,
    column,
    expected_waits,
    job,
    machine,
    make_htc_workload,
    needs_data,
    refusal,
    simulate,
    starts,
    swf,
    waits_by_id,
)

JOB_CLAUSES = [
    "TARGET.Memory >= RequestMemory",
    "TARGET.Memory >= 2 * RequestMemory",
    "TARGET.Cpus < 4",
    "TARGET.Cpus % 2 == 1",
    "Cpus == TotalSlotCpus",
    "TARGET.Disk > 3000 || TARGET.Speed == 1",
    'TARGET.sitename != "a" || Owner == "x"',
    'stringListMember(TARGET.sitename, "a,c")',
    "time() - QDate > 70",
    "(CurrentTime / 60 + TARGET.Cpus) % 3 != 0",
    "Speed >= Level",
    "Level =!= 1.0",
    "Wanted",
    "TARGET.GPUs < 2",
    "TARGET.Memory < 3000 ? Level : true",
]
MACHINE_CLAUSES = [
    "TARGET.RequestCpus <= MY.Cpus",
    'TARGET.Owner != "y" || Speed > 1',
    "Memory - RequestMemory != 1000",
    "time() % 180 < 120",
    "Cpus > 2 || TARGET.RequestCpus == 1",
    "TARGET.Level isnt undefined",
]
DRONE_RANKS = [
    "0",
    "My.Cpus",
    "-100000 * Cpus - Memory",
    "Speed",
    "Memory - TARGET.RequestMemory * Speed",
    "Disk % 7",
    "(time() / 60 + Speed) % 2",
    'TARGET.Owner == "x" ? Cpus : -Cpus',
    "GPUs",
]
JOB_RANKS = [
    "0",
    "TARGET.Memory",
    "TARGET.Speed * Level",
    'sitename == "b"',
    "-TARGET.Disk / RequestCpus",
]

jobs = st.lists(
    st.builds(
        job,
        submit=st.sampled_from([0, 0, 10, 60, 61, 200]),
        run=st.sampled_from([5, 60, 130, 300]),
        cores=st.sampled_from([1, 1, 1, 2, 4]),
        memory=st.sampled_from([500, 1000, 1000, 2500]),
        disk=st.sampled_from([0, 1024, 3000]),
        Owner=st.sampled_from("xy"),
        Level=st.sampled_from([None, 1, 1.0, 2]),
        RequestGPUs=st.sampled_from([0, 0, 0, 1]),
    ),
    min_size=8,
    max_size=24,
).map(lambda drawn: sorted([job(memory=1), *drawn], key=lambda each: each["QDate"]))
pools = st.lists(
    st.builds(
        machine,
        cores=st.sampled_from([1, 4, 8]),
        memory=st.sampled_from([2000, 4000, 8000]),
        disk=st.sampled_from([4, 16]),
        count=st.integers(1, 2),
        sitename=st.sampled_from("abc"),
        Speed=st.sampled_from([None, 1, 2]),
        TotalSlotGPUs=st.sampled_from([0, 2]),
    ),
    min_size=1,
    max_size=3,
)


def requirements(clauses):
    listed = st.lists(st.sampled_from(clauses), max_size=2)
    return listed.map(
        lambda some: {"Requirements": " && ".join(f"({c})" for c in some)} if some else {}
    )


def placed(result):
    numbers = [name and int(name.split("-")[1]) - 1 for name in column(result, "drone")]
    return list(zip(starts(result), numbers, strict=True))


def text(ad):
    return "\n".join(f"{name} = {value}" for name, value in ad.items())


@given(
    jobs,
    pools,
    requirements(JOB_CLAUSES),
    requirements(MACHINE_CLAUSES),
    st.sampled_from(JOB_RANKS),
    st.tuples(st.sampled_from(DRONE_RANKS), st.sampled_from(DRONE_RANKS)),
)
def test_classad_equals_brute_force(jobs, pool, job_ad, machine_ad, rank, drone_ranks):
    job_ad = job_ad | {"Rank": rank, "Wanted": "TARGET.Spare >= RequestCpus"}
    machine_ad = machine_ad | {"Spare": "Cpus - 1"}
    judge = brute_matching.by_classads(job_ad, machine_ad, *drone_ranks)
    expected = brute_matching.schedule(jobs, pool, judge, 60, 900)
    for autocluster in True, False:
        result = simulate(
            jobs,
            pool,
            until=900,
            scheduler__job_ad=text(job_ad),
            scheduler__machine_ad=text(machine_ad),
            scheduler__pre_job_rank=drone_ranks[0],
            scheduler__post_job_rank=drone_ranks[1],
            scheduler__autocluster=autocluster,
        )
        assert placed(result) == expected


@given(jobs, pools)
def test_condor_equals_brute_force(jobs, pool):
    pool = [row | {"TotalSlotGPUs": 0} for row in pool]
    expected = brute_matching.schedule(jobs, pool, brute_matching.by_cost(pool), 45, 2000)
    assert placed(simulate(jobs, pool, "condor", until=2000, scheduler__interval=45)) == expected


@needs_data
@pytest.mark.parametrize("autocluster", [True, False])
@pytest.mark.parametrize(("name", "rank"), [("default", ""), ("spread", "My.Cpus")])
def test_reference_schedules(name, rank, autocluster):
    folder = make_htc_workload("--jobs", 2000, "--drones", 20)
    settings = {"scheduler__pre_job_rank": rank, "scheduler__autocluster": autocluster}
    result = simulate(folder / "jobs.csv", folder / "pool.csv", **settings)
    assert waits_by_id(result) == expected_waits(f"htc-2000x20.{name}")


@needs_data
def test_autoclustering_changes_nothing_in_a_long_queue_of_distinct_jobs():
    folder = make_htc_workload("--jobs", 1500, "--drones", 20, "--load", 4, "--distinct")
    results = [
        simulate(folder / "jobs.csv", folder / "pool.csv", scheduler__autocluster=autocluster)
        for autocluster in (True, False)
    ]
    assert results[0].jobs.equals(results[1].jobs)


def test_jobs_start_at_cycles_and_a_blocked_one_blocks_no_other():
    result = simulate([job(0, 100, 3), job(0, 100, 2), job(1, 10, 1)], [machine(4)])
    assert starts(result) == [0, 120, 60]


def test_a_job_that_ends_at_a_cycle_frees_its_cores_for_that_cycle():
    assert starts(simulate([job(0, 60), job(0, 60), job(120)], [machine(1)])) == [0, 60, 120]


def test_many_jobs_fill_one_drone_in_one_cycle():
    assert starts(simulate([job()] * 65, [machine(64)])) == [0] * 64 + [120]


def test_condor_weighs_what_is_left_of_every_resource():
    # 4/8 + 16000/16000 = 1.5 against 8/8 + 4000/16000 = 1.25
    pool = [machine(4, 16000), machine(8, 4000)]
    assert column(simulate([job()], pool, "condor"), "drone") == ["pool-2"]
    assert column(simulate([job()], pool, "classad"), "drone") == ["pool-1"]


def test_condor_keeps_plain_jobs_off_gpus():
    result = simulate([job()], [machine(4, TotalSlotGPUs=2), machine(4)], "condor")
    assert column(result, "drone") == ["pool-2"]


def test_an_swf_job_spans_drones_in_order_of_preference():
    result = simulate(swf([(0, 10, 7, 10), (0, 10, 9, 10)]), [machine(4), machine(2, count=2)])
    parts = result.table("allocations").select("drone", "cores").rows()
    assert parts == [("pool-2", 2), ("pool-3", 2), ("pool-1", 3)]
    assert column(result, "final_state") == ["completed", "rejected"]


def test_time_is_the_traces_epoch_plus_the_clock_and_strings_stay():
    ad = (
        f'Requirements = time() >= {EPOCH + 500} && size("time()") == 6 && MY.CurrentTime == time()'
    )
    assert starts(simulate([job()], [machine()], scheduler__job_ad=ad)) == [540]


def test_the_clock_attributes_follow_the_simulation():
    # The epoch is a Tuesday, 22:13:20 UTC; the first cycle of Wednesday is 107 minutes on.
    ad = "START = ClockDay == 3 && ClockMin == 0"
    assert starts(simulate([job()], [machine()], scheduler__machine_ad=ad)) == [107 * 60]


def test_lapis_job_attributes():
    for ad in "Requirements = failed_matches == 3", "Requirements = current_waiting_time >= 180":
        assert starts(simulate([job()], [machine()], scheduler__job_ad=ad)) == [180]


@pytest.mark.parametrize("key", ["post_job_rank", "job_ad"])
def test_random_follows_the_seed_and_not_the_clustering(key):
    expression = "random(100)" if key == "post_job_rank" else "Rank = random()"

    def drones(**settings):
        jobs = [job(60 * n, 10) for n in range(200)]
        settings[f"scheduler__{key}"] = expression
        return column(simulate(jobs, [machine(count=4)], **settings), "drone")

    first = drones()
    assert first == drones(scheduler__autocluster=False)
    assert first != drones(seed=1)
    assert all(30 < first.count(f"pool-{n}") < 70 for n in (1, 2, 3, 4))


def test_a_pasted_configuration_works():
    machine_ad = r"""
        # Only long-waiting jobs of the group
        MinWait = (2 * $(MINUTE))
        IsOurs = regexp("^cms\d+\.x$", TARGET.Owner)
        STARTD_ATTRS = $(STARTD_ATTRS), IsOurs
        START = IsOurs
        START = ($(START)) && \
            (CurrentTime - QDate >= $(MinWait))
    """
    result = simulate(
        [job(Owner="cms12.x"), job(Owner="cms12yx")],
        [machine(2), machine(4)],
        scheduler__machine_ad=machine_ad,
        scheduler__pre_job_rank="NEGOTIATOR_PRE_JOB_RANK = (10000000 * My.Rank) + \\\n Cpus",
        stall_horizon=1000,
    )
    assert placed(result) == [(120, 1), (None, None)]
    assert result.summary["ended_by"] == "stall"


@pytest.mark.parametrize(
    "ad",
    [
        "Requirements = Cpus > 2; Rank = 1",
        "[ Requirements = Cpus > 2; Rank = 1 ]",
        '+A = "x;y"\nrequirements = eval("Cp" ?: "") =!= 1 && eval("Cpus") > 2',
    ],
)
def test_other_ways_to_write_an_ad(ad):
    result = simulate([job()], [machine(2), machine(4)], scheduler__job_ad=ad)
    assert column(result, "drone") == ["pool-2"]


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("job_ad", "Requirements = Cpus >", "not a ClassAd expression"),
        ("job_ad", "Requirements = Cpus 4", "not a ClassAd expression"),
        ("job_ad", "Cpus > 4", "Name = expression"),
        ("job_ad", "RequestMemory = 5", "come from the trace"),
        ("machine_ad", "START = $(Idle)", "$(Idle) is not defined"),
        ("machine_ad", "A = $(B)$(B)\nB = $(A)$(A)", "longer than"),
        ("pre_job_rank", "1) + (2", "not a ClassAd expression"),
        ("pre_job_rank", "ifThenEls(true, 1, 2)", "calls ifThenEls()"),
        ("post_job_rank", "(" * 5000 + "1" + ")" * 5000, "nests deeper"),
    ],
)
def test_bad_expressions_are_refused_before_the_run(key, text, cause):
    message = refusal([job()], [machine()], **{f"scheduler__{key}": text})
    assert f"scheduler.{key}" in message
    assert cause in message


def test_an_expression_that_matches_nothing_is_named_with_its_undefined_attribute():
    ad = "Requirements = TARGET.Cpus > 0 && Fast\nFast = TARGET.KFlopz > 5"
    result = simulate([job(), job()], [machine(count=3)], scheduler__job_ad=ad)
    reason = (
        "the job requirement `Fast` fails on 3 of the 3 drones that are large enough: "
        "TARGET.KFlopz is undefined"
    )
    assert column(result, "reason") == [reason] * 2
    assert result.summary["warnings"] == [f"2 jobs never matched: {reason}"]


def test_a_rank_that_is_never_a_number_is_named():
    result = simulate([job()], [machine()], scheduler__pre_job_rank="My.Cpuz")
    assert result.summary["warnings"] == [
        "scheduler.pre_job_rank never gave a number: cpuz is undefined"
    ]


FUNCTIONS = """
isUndefined isError isString isInteger isReal isList isClassAd isBoolean isAbstime isReltime member
identicalMember size sum avg min max anyCompare allCompare time currentTime timeZoneOffset dayTime
getYear getMonth getDayOfYear getDayOfMonth getDayOfWeek getHours getMinutes getSeconds splitTime
formatTime strcat join toUpper toLower substr strcmp stricmp versioncmp versionLE versionLT versionGE
versionGT versionEQ version_in_range regexp regexpMember regexps replace replaceAll int real string
bool absTime relTime unparse unresolved floor ceil ceiling round pow quantize random ifThenElse
interval eval stringListsIntersect debug envV1ToV2 mergeEnvironment listToArgs argsToList
stringListSize stringListSum stringListAvg stringListMin stringListMax stringListMember
stringListIMember stringListSubsetMatch stringListISubsetMatch stringList_regexpMember userHome userMap
splitUserName splitSlotName split evalInEachContext countMatches
"""


def test_no_function_of_htcondor_is_refused():
    ad = "\n".join(f"Use{n} = {name}(a)" for n, name in enumerate(FUNCTIONS.split()))
    assert starts(simulate([job()], [machine()], scheduler__job_ad=ad)) == [0]
