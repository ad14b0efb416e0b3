"""What real histories and snapshots hold beside plain jobs and idle slots."""

import json

import pytest
from support import (
    DATA,
    EPOCH,
    ad,
    ads,
    cli,
    column,
    machine,
    needs_data,
    refusal,
    simulate,
    slot,
    starts,
    write,
)

import lapis_sim

REMOVED = {"JobStatus": 3, "NumJobStarts": 3, "EnteredCurrentStatus": EPOCH + 4500}


def run(history, pool=None, **settings):
    pool = pool if pool is not None else [machine(64)]
    return simulate(write("history", history), pool, "classad", **settings)


def reasons(result):
    return dict(result.skipped.select("job_id", "reason").rows())


def test_jobs_that_hold_no_slot_or_have_not_ended_are_listed_with_their_work():
    result = run(
        ads(
            ad(1, run=7200, JobUniverse=7),
            ad(2, JobUniverse=12),
            ad(3, JobUniverse=9),
            ad(4, RoutedToJobId='"5.0"'),
            ad(5, RoutedFromJobId='"4.0"'),
            *(ad(5 + n, JobStatus=n) for n in (1, 2, 3, 5)),
        )
    )
    assert column(result, "job_id") == ["5.0", "8.0"]
    assert "DAGMan" in reasons(result)["1.0"]
    assert "routed" in reasons(result)["4.0"]
    assert "not ended" in reasons(result)["7.0"]
    assert result.skipped["core_hours"][0] == 2


@pytest.mark.parametrize("order", [sorted, list])
@pytest.mark.parametrize("count", [3, 6000])
def test_ads_that_were_joined_without_an_empty_line(order, count):
    jobs = [ad(n, n, 100 + n, **({"Zone": 1} if n % 2 else {})) for n in range(count)]
    if order is sorted:
        jobs[1]["AcctGroupUser"] = '"first of its ad"'
    jobs = [{name: each[name] for name in order(each)} for each in jobs]
    joined = run(ads(*jobs).replace("\n\n", "\n"), [machine(count)])
    assert column(joined, "execution_time") == [100 + n for n in range(count)]
    assert joined.jobs.equals(run(ads(*jobs), [machine(count)]).jobs)


def test_a_parallel_job_holds_its_request_on_each_host():
    fits = "TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus"
    job = ad(1, cores=2, JobUniverse=11, MinHosts=3, MaxHosts=3, Requirements=fits)
    pool = write("pool", ads(*(slot(f"slot1@n{n}", 2, TotalSlotMemory=150) for n in range(3))))
    result = run(ads(job), pool)
    assert result.jobs.select("requested_number_of_resources", "requested_memory").row(0) == (
        6,
        300,
    )
    assert result.table("allocations")["cores"].to_list() == [2, 2, 2]
    cli("filter", "--jobs", "history", "--pool", "pool", "--out", "clean")
    assert simulate("clean/jobs.json", "pool").jobs.equals(result.jobs)


def test_a_job_arrives_when_it_could_first_run():
    result = run(
        ads(
            ad(1),
            ad(2, JobMaterializeDate=EPOCH + 600, JobCurrentStartDate=EPOCH + 630),
            ad(3, DeferralTime="QDate + 1200", JobCurrentStartDate=EPOCH + 1210),
            ad(4, DeferralTime=EPOCH + 9000, JobCurrentStartDate=EPOCH + 8700),
            ad(5, StageInFinish=EPOCH + 9600),
        )
    )
    assert column(result, "submission_time") == [0, 600, 1200, 8700, 9600]
    assert column(result, "recorded_waiting_time") == [None, 30, 10, 0, None]


@pytest.mark.parametrize(
    ("facts", "runtime"),
    [
        ({"LastRemoteWallClockTime": 500}, 500),
        ({"CommittedTime": 500}, 500),
        ({"CompletionDate": EPOCH + 4500, "NumJobStarts": 2}, 500),
        (REMOVED | {"CompletionDate": 0, "CommittedTime": 0, "LastVacateTime": EPOCH + 3900}, 500),
        (REMOVED, 500),
        (REMOVED | {"LastVacateTime": EPOCH + 4500, "EnteredCurrentStatus": EPOCH + 90000}, 500),
        ({"LastRemoteWallClockTime": 500, "CommittedTime": 2300}, 2300),  # it had checkpoints
    ],
)
def test_earlier_attempts_are_neither_waiting_nor_running(facts, runtime):
    result = run(
        ads(ad(1, run=3500, JobCurrentStartDate=EPOCH + 4000, **facts)), workload__removals=False
    )
    assert result.jobs.select("execution_time", "recorded_waiting_time").row(0) == (runtime, 1000)
    lost = result.summary["assumptions"]["core_hours_of_earlier_attempts"]
    assert lost == pytest.approx((3500 - runtime) / 3600)


def test_a_job_that_was_removed_long_after_it_ran_keeps_its_run_time():
    job = ad(1, run=300, JobCurrentStartDate=EPOCH, **REMOVED)
    assert column(run(ads(job), workload__removals=False), "execution_time") == [300]


@pytest.mark.parametrize(
    ("at_first", "given", "memory", "is_uncertain"),
    [
        ("(ImageSize + 1023) / 1024", 128000, 489, True),
        ("(ImageSize + 1023) / 1024", 512, 512, False),
        ("2000", 128000, 2000, True),
        ("2000", 2048, 2048, False),
        ("TARGET.Memory / TARGET.Cpus", 4000, 4000, False),
    ],
)
def test_a_slot_that_was_larger_than_the_request_is_not_the_request(
    at_first, given, memory, is_uncertain
):
    request = f"ifThenElse(MemoryUsage =!= undefined, MemoryUsage, {at_first})"
    job = ad(1, RequestMemory=request, MemoryUsage=489, ImageSize=2000, MemoryProvisioned=given)
    result = run(ads(job), [machine(8, 32000)])
    assert result.jobs.select("requested_memory", "final_state").row(0) == (memory, "completed")
    assert ("jobs_with_uncertain_request" in result.summary["assumptions"]) == is_uncertain


def test_requests_that_follow_the_slot_or_the_usage():
    gateway = "WantWholeNode =?= true && !isUndefined(TotalCpus) ? TotalCpus : 2"
    default = "ifThenElse(MemoryUsage =!= undefined, MemoryUsage, (ImageSize + 1023) / 1024)"
    result = run(
        ads(
            ad(1, cores=gateway, CpusProvisioned=4),  # in a larger claim than it asked for
            ad(2, cores=gateway, CpusProvisioned=32, WantWholeNode="true"),
            ad(3, cores="TARGET.Cpus", MachineAttrCpus0=8),
            ad(4, cores="TARGET.Cpus"),
            ad(5, RequestMemory=default, MemoryUsage=9000, MemoryProvisioned=256),
            ad(6, RequestDisk="DiskUsage", DiskUsage=75, DiskProvisioned=10**9),
        )
    )
    assert column(result, "requested_number_of_resources") == [2, 32, 8, 1, 1, 1]
    assert (result.jobs["requested_memory"][4], result.jobs["requested_disk"][5]) == (256, 75)
    assert result.summary["assumptions"]["jobs_with_uncertain_request"] == 1


@pytest.mark.parametrize(
    "holds",
    [
        "TARGET.Machine =!= MachineAttrMachine0 && isUndefined(LastRemoteHost)",
        "RemoteWallClockTime == 0 && isUndefined(MemoryUsage) && isUndefined(JobCurrentStartDate)",
        "ImageSize == 40 && isUndefined(Twice)",
    ],
)
def test_expressions_see_a_job_as_it_waited(holds):
    after = {"MachineAttrMachine0": '"n"', "LastRemoteHost": '"slot1@n"', "MemoryUsage": 50}
    after |= {"ImageSize": 9000, "ExecutableSize": 40, "Twice": "2 * MemoryUsage"}
    job = ad(1, Requirements=holds, JobCurrentStartDate=EPOCH, **after)
    assert starts(run(ads(job), write("pool", ads(slot("slot1@n"))))) == [0]


def test_foresight_must_be_asked_for():
    history, start = ads(ad(1, run=50), ad(2, run=5000)), "START = TARGET.RemoteWallClockTime < 100"
    assert starts(run(history, scheduler__machine_ad=start)) == [0, 0]
    oracle = run(history, scheduler__machine_ad=start, workload__foresee=["RemoteWallClockTime"])
    assert starts(oracle) == [0, None]
    assert "see the future" in oracle.summary["warnings"][0]


def test_a_job_in_two_dumps_runs_once_and_other_jobs_with_its_id_run_too():
    one, other = ad(1, GlobalJobId='"a#1.0#1"'), ad(1, GlobalJobId='"b#1.0#1"')
    files = [write("jan", ads(one, ad(2))), write("feb", ads(one, other, ad(2, 900), ad(2, 900)))]
    result = lapis_sim.run(jobs=files, procs=8)
    assert result.jobs.select("job_id", "submission_time").rows() == [
        ("1.0", 0),
        ("2.0", 0),
        ("1.0", 0),
        ("2.0", 900),
    ]
    assert result.summary["skipped_for"] == {"it repeats an earlier record": 2}


def test_what_would_change_the_schedule_is_used_or_counted():
    facts = {"NumHolds": 1, "NiceUser": "true", "ConcurrencyLimits": '"db"', "JobPrio": 5}
    history = ads(ad(1, run=3600, cores=2, **facts), ad(2, NumHolds=0, NiceUser="false"), ad(3, 9))
    names = "holds_not_simulated nice_user_not_applied concurrency_limits_not_applied".split()
    counted = run(history).summary["assumptions"]
    assert [counted[f"jobs_with_{name}"] for name in [*names, "priority_not_applied"]] == [1] * 4
    used = simulate("history", [machine(4)], "htcondor", scheduler__concurrency_limits={"db": 1})
    assert not {f"jobs_with_{name}" for name in [names[2], "priority_not_applied"]} & set(
        used.summary["assumptions"]
    )
    assert (
        "jobs_with_holds_not_simulated"
        not in run(history, workload__anchor=1).summary["assumptions"]
    )
    assert "holds not simulated: 1 (2.0 core-hours)" in cli("inspect", "history")


@pytest.mark.parametrize(
    "moment",
    [
        {"State": '"Drained"', "Start": "false", "Draining": "true"},
        {"Draining": "true", "Start": "TARGET.RunsInDrain =?= true"},
        {"State": '"Matched"', "Requirements": "false"},
        {"State": '"Preempting"', "Requirements": "false"},
    ],
)
def test_a_slot_that_was_closed_for_a_moment_keeps_its_policy(moment):
    policy = 'TARGET.Owner == "ann"'
    pool = ads(slot("slot1@a", Start=policy), slot("slot1@b", Start=policy) | moment)
    result = run(ads(ad(1, Owner='"bob"'), ad(2), ad(3)), write("pool", pool))
    assert starts(result) == [None, 0, 0]
    assert "slots opened again: 1" in cli("inspect", "pool")


def test_a_slot_that_its_owner_closed_stays_closed():
    pool = ads(slot("slot1@a"), slot("slot1@b", Start="false", State='"Owner"'))
    result = run(ads(ad(1), ad(2)), write("pool", pool))
    assert starts(result) == [0, 120]
    assert result.summary["assumptions"]["slots_that_take_no_job"] == 1


def test_no_core_counts_twice():
    first = ads(slot("slot1@a", 8), slot("slot2@a", 8, BackfillSlot="true"), slot("slot1@a", 8))
    second = ads(slot("slot1@a", 8), slot("slot1@b", 4), slot("slot1@c", 4, Absent="true"))
    jobs, pools = write("history", ads(ad(1))), [write("mon", first), write("tue", second)]
    assert lapis_sim.run(jobs=jobs, pool=pools).summary["cores"] == 12
    assert lapis_sim.run(jobs=jobs, pool=pools[:1] * 2).summary["cores"] == 16


def test_a_busy_slot_without_totals_gets_back_what_its_children_hold():
    listed = "Name Cpus Memory\nslot1@a 0 100\nslot1_1@a 3 200\nslot1_2@a 1 300\n"
    assert run(ads(ad(1)), write("pool", listed)).drones.select("cores", "memory").row(0) == (
        4,
        600,
    )


NAMED, TYPED = "Name Cpus Memory\n", "Machine SlotType Cpus Memory\n"
TOTALS = "Name Cpus Memory TotalCpus TotalMemory\n"


@pytest.mark.parametrize(
    ("listed", "sizes"),
    [
        (NAMED + "slot1@a 4 40\nslot1_1@a 4 40\n" + NAMED + "slot1@a 0 0\nslot1_2@a 8 80", [8]),
        (NAMED + "slot1@a 8 80\nslot1_1@a 4 40\nslot1@a 4 40", [8]),
        (NAMED + "slot1_1@a 2 20\nslot1@a 6 60\nslot1_2@a 3 30\nslot1@a 5 50", [8]),
        (NAMED + "slot1@a 4 40\nslot1_1@a 4 40\nslot1@a 15 150\nslot1_1@a 1 10", [8]),
        (TYPED + "a Partitionable 2 20\nb Partitionable 3 30\na Dynamic 6 60", [8, 3]),
        (TYPED + "a Static 1 10\na Dynamic 4 40\na Dynamic 4 40\na Partitionable 0 0", [1, 8]),
        ("SlotType Cpus Memory\nPartitionable 2 20\nDynamic 6 60", [8]),
        ("Name SlotType Cpus Memory\ngpu1@a Partitionable 2 20\ngpu1_1@a Dynamic 6 60", [8]),
        (TOTALS + "slot1@a 2 20 8 80\nslot1@b 0 0 4 40\nslot1@a 3 30 8 80", [8, 4]),
        (TOTALS + "slot1@a 2 20 8 80\nslot1_1@a 1 10 8 80", [8]),
        (TOTALS + "slot1@a 4 40 8 99\nslot2@a 4 40 8 99", [4, 4]),
        ("Name SlotType Cpus Memory TotalCpus\nslot1@a Static 1 10 8", [1]),
        ("Name Cpus Memory TotalCpus NumDynamicSlots\nslot1@a 4 40 8 0", [4]),
        ("Name TotalSlotCpus Memory TotalMemory\nslot1@a 8 20 80", [8]),
        ("Machine TotalCpus TotalMemory\na 8 80", [8]),
        (
            'Name = "slot1@a"\nCpus = 2\nMemory = 20\nChildCpus = { 4,2 }\nChildMemory = { 40,20 }',
            [8],
        ),
    ],
)
def test_the_size_of_a_slot_without_totals(listed, sizes):
    drones = run(ads(ad(1, RequestMemory=1)), write("pool", listed + "\n")).drones
    assert drones.select("cores", "memory").rows() == [(size, 10 * size) for size in sizes]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        (TYPED + "a Partitionable 2 20\na Partitionable 2 20\na Dynamic 4 40", "without Name"),
        (TOTALS + "slot1@a 1 10 8 80\nslot2@a 1 10 8 80", "fewer Cpus than its TotalCpus"),
        ("Cpus TotalCpus\n1 2\n1 2", "fewer Cpus than its TotalCpus"),
        ("Machine TotalCpus\na 8\na 8", "TotalCpus"),
        ("Name Cpus NumDynamicSlots\nslot1@a 2 3", "only what this slot has left"),
        (NAMED + "slot1_1@a 1 1\nslot1@a 1 1\nslot1_2@a 1 1\nslot1@a 9 1", "listed again"),
    ],
)
def test_a_size_that_the_snapshot_does_not_show_is_not_guessed(listed, cause):
    message = refusal(write("history", ads(ad(1))), write("pool", listed + "\n"))
    assert cause in message
    assert "TotalSlotCpus" in message


@pytest.mark.parametrize(
    ("name", "other", "start"),
    [
        ("cpu2", {}, None),
        ("cpu2", {"TotalSlotMemory": 31900}, None),
        ("gpu1", {}, 0),
        ("cpu2", {"TotalSlotGPUs": 1}, 0),
        ("cpu1", {"TotalSlotGPUs": 1}, 0),
        ("cpu2", {"TotalSlotMemory": 512000}, 0),
        ("cpu2", {"TotalSlotCpus": 64}, 0),
        ("cpu2", {"Start": "TARGET.Owner == Buyer", "Buyer": '"bob"'}, 0),
    ],
)
def test_a_draining_slot_borrows_its_start_only_from_like_machines(name, other, start):
    draining = slot("slot1@cpu1", TotalSlotMemory=32000, Start="false", Draining="true")
    working = slot(f"slot2@{name}", TotalSlotMemory=32000, Start='TARGET.Owner == "bob"') | other
    assert starts(run(ads(ad(1)), write("pool", ads(draining, working)))) == [start]


@pytest.mark.parametrize("form", ["long", "json"])
def test_gpus_count_whether_or_not_they_were_busy(form):
    needs = "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs"
    jobs = [ad(n, RequestGPUs=n, RequireGPUs="Capability > 7", Requirements=needs) for n in (2, 3)]
    stated = {"MyType": "Machine", "Name": "slot1@g", "TotalSlotCpus": 4, "TotalSlotGPUs": 3}
    stated |= {"AssignedGPUs": "GPU-a,GPU-b,GPU-c", "AvailableGPUs": ["/Expr(GPUs_GPU_c)/"]}
    devices = {f"GPUs_GPU_{name}": level for name, level in zip("abc", (8, 8, 6), strict=True)}
    if form == "json":
        pool = json.dumps([stated | {name: {"Capability": n} for name, n in devices.items()}])
    else:
        spelled = {name: json.dumps(value) for name, value in stated.items()}
        spelled |= {name: f"[ Capability = {n} ]" for name, n in devices.items()}
        pool = ads(spelled | {"AvailableGPUs": "{ GPUs_GPU_c }"})
    assert starts(run(ads(*jobs), write("pool", pool))) == [0, None]


@needs_data
@pytest.mark.parametrize("name", ["groups", "workflows", "preemption"])
def test_a_busy_snapshot_gives_the_pool_that_an_idle_one_does(name):
    folder = DATA / "htcondor" / name
    idle, busy = (
        simulate(folder / "history.long.gz", folder / file, None)
        for file in ("status.long.gz", "snapshot-status.long.gz")
    )
    assert idle.summary["jobs_unfinished"] == busy.summary["jobs_unfinished"] == 0
    assert sorted(idle.drones["cores"]) == sorted(busy.drones["cores"])
