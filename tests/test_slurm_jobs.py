"""Slurm's jobs as they were submitted, from sacct's table and its JSON."""

import json
import tracemalloc
from pathlib import Path
from random import Random

import msgspec
import pytest
from sacct_records import cancelled, record, sacct
from support import DATA, EPOCH, column, needs_data, refusal, scenario, simulate, starts, write

import lapis_sim
from lapis_sim import GIB, MIB, JobScheduler, Scenario, Simulator
from lapis_sim.formats.submit_line import options_of
from lapis_sim.model.submission import ALL_MEMORY, Submission
from lapis_sim.parts.gates.gates import BEGIN, DEPENDENCY, RECORDED, REQUEUE, THROTTLE
from lapis_sim.scheduling.registry import find_scheduler

BACKFILL = ["fcfs", "easy", "easy-sjbf", "conservative"]


def replay(*records, procs=1, scheduler="easy", **settings):
    settings = {"workload__as_submitted": True} | settings
    settings |= {} if "pools" in settings else {"procs": procs}
    return simulate(sacct(*records), None, scheduler, **settings)


def trace_of(file, as_submitted=True):
    built = scenario(file, procs=64, workload__as_submitted=as_submitted)
    return Simulator(built).context.trace


def assumed(result):
    return result.summary["assumptions"]


def holds(result):
    return result.table("holds").select("job_id", "start", "end", "reason").rows()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sbatch --ntasks=4 --mem 1G job.sh --time=5 7", {"ntasks": "4", "mem": "1G"}),
        (
            "/usr/bin/sbatch -n4 -c 2 -Hpbig a",
            {"ntasks": "4", "cpus-per-task": "2", "hold": "", "partition": "big"},
        ),
        (
            "sbatch --part=a,b --dep afterok:1 --mem-per-c=1G --no a",
            {"partition": "a,b", "dependency": "afterok:1", "mem-per-cpu": "1G"},
        ),
        (
            "sbatch --exclusive --nice -W -N 2 a",
            {"exclusive": "", "nice": "", "wait": "", "nodes": "2"},
        ),
        ("srun -W 5 --pty -N2 bash -c 3", {"wait": "5", "nodes": "2", "interactive": ""}),
        ("sbatch -J 'a b' -C \"x|y\" a", {"job-name": "a b", "constraint": "x|y"}),
        ("sbatch -n2 --wrap=srun -n 1 sleep 9 --dependency=5", {"ntasks": "2", "dependency": "5"}),
        ("python submit.py -n 4", {}),
    ],
)
def test_options_of_a_line(line, expected):
    assert options_of(line) == expected


def test_each_part_has_its_own_options():
    line = "sbatch -n1 --mem=1G -d afterok:3 : -n8 job.sh"
    assert options_of(line, 1) == {"dependency": "afterok:3", "ntasks": "8"}


def on_nodes(count, tasks_per_node):
    return {"min_nodes": count, "max_nodes": count, "tasks_per_node": tasks_per_node}


GPUS = (("gpus", 2.0),)
#: The line; CPUs and nodes, each as asked and held; other columns; and the submission
REQUESTS = {
    "threads": (
        "-c4 --mem=8G -t5",
        (4, 4, 1, 1),
        {"ReqMem": "8G"},
        on_nodes(1, 1)
        | {
            "cpus_per_task": 4,
            "memory_per_node": 8 * GIB,
            "states_memory": True,
            "states_limit": True,
        },
    ),
    "bare tasks": ("-n 24", (24, 24, 1, 1), {"ReqMem": "48G"}, {"memory_per_cpu": 2 * GIB}),
    "tasks whose size is in the script": ("-n3", (12, 12, 1, 2), {}, {"cpus_per_task": 4}),
    "tasks on given nodes": ("-N2 -n16", (16, 16, 2, 2), {}, on_nodes(2, 0)),
    "a range of nodes": ("-N2-4 -n16", (16, 16, 2, 3), {}, {"min_nodes": 2, "max_nodes": 4}),
    "a line that the site overruled": (
        "-N4 --mem=1G",
        (8, 8, 2, 2),
        {"ReqMem": "16G"},
        on_nodes(2, 4) | {"memory_per_cpu": 2 * GIB},
    ),
    "more nodes than asked": ("", (40, 40, 1, 3), {}, {}),
    "nodes that do not divide": ("", (40, 40, 3, 3), {}, on_nodes(3, 0)),
    "more CPUs than asked": (
        "",
        (2, 16, 1, 1),
        {"ReqMem": "4G", "AllocTRES": "mem=32G"},
        on_nodes(1, 2) | {"exclusive": "node", "memory_per_cpu": 2 * GIB},
    ),
    "exclusive with memory for the node": (
        "",
        (2, 16, 1, 1),
        {"ReqMem": "4G", "AllocTRES": "mem=4G"},
        on_nodes(1, 2) | {"exclusive": "node", "memory_per_node": 4 * GIB},
    ),
    "exclusive where memory is not counted": (
        "",
        (1, 8, 1, 1),
        {"ReqMem": "32G"},
        on_nodes(1, 1) | {"exclusive": "node", "memory_per_node": 32 * GIB},
    ),
    "whole cores on one of its nodes": ("-n8", (8, 9, 1, 2), {}, {"cpus": 9}),
    "whole cores": ("", (3, 4, 1, 1), {}, on_nodes(1, 4) | {"cpus": 4}),
    "a core for each task": ("-n8", (8, 16, 1, 1), {}, {"cpus": 16, "cpus_per_task": 2}),
    "CPUs that came with GPUs": (
        "",
        (1, 24, 1, 1),
        {"ReqTRES": "gres/gpu=2", "AllocTRES": "gres/gpu=2"},
        on_nodes(1, 24) | {"cpus": 24, "gres_per_node": GPUS},
    ),
    "GPUs that came with the node": (
        "--exclusive",
        (1, 24, 1, 1),
        {"ReqTRES": "cpu=1", "AllocTRES": "gres/gpu=4"},
        on_nodes(1, 1) | {"exclusive": "node"},
    ),
    "memory for each CPU": (
        "",
        (8, 8, 2, 2),
        {"ReqMem": "500Mc"},
        on_nodes(2, 4) | {"memory_per_cpu": 500 * MIB},
    ),
    "memory for each node": (
        "",
        (8, 8, 2, 2),
        {"ReqMem": "3Gn"},
        on_nodes(2, 4) | {"memory_per_node": 3 * GIB},
    ),
    "all memory": (
        "--mem=0",
        (1, 1, 1, 1),
        {"ReqMem": "64G"},
        on_nodes(1, 1) | {"memory_per_node": ALL_MEMORY, "states_memory": True},
    ),
    "a type of GPU": (
        "--gres=gpu:a100:2",
        (2, 2, 2, 2),
        {"ReqTRES": "gres/gpu=4,gres/gpu:a100=4"},
        on_nodes(2, 1) | {"gres_per_node": (("gpu:a100", 2.0), *GPUS)},
    ),
    "any GPUs of the job": (
        "-G2",
        (2, 2, 2, 2),
        {"AllocTRES": "gres/gpu=2,gres/gpu:a100=2"},
        on_nodes(2, 1) | {"gres_per_job": GPUS},
    ),
    "GPUs for each task": ("-n2 --gpus-per-task=1", (2, 2, 1, 1), {}, {"gres_per_job": GPUS}),
    "the rest": (
        "-L Ansys:2,x --nice=50 -w n[1-2] -x n3 --no-requeue --contiguous",
        (2, 2, 2, 2),
        {"AllocTRES": "license/y=3"},
        on_nodes(2, 1)
        | {
            "licences": (("ansys", 2.0), ("x", 1.0), ("y", 3.0)),
            "nice": 50,
            "nodelist": "n[1-2]",
            "exclude": "n3",
            "requeue": False,
            "contiguous": True,
        },
    ),
}


@pytest.mark.parametrize("case", REQUESTS)
def test_what_a_job_asked_for(case):
    line, sizes, columns, expected = REQUESTS[case]
    sized = dict(zip(("ReqCPUS", "NCPUS", "ReqNodes", "NNodes"), sizes, strict=True))
    trace = trace_of(sacct(record(1, SubmitLine=f"sbatch {line} job.sh -N9", **sized | columns)))
    found = Submission.from_text(trace.labels["submission"][0])
    assert found == Submission(**{"cpus": sizes[0]} | expected)
    assert (trace.numbers["cores"][0], trace.numbers["nodes"][0]) == (sizes[1], sizes[3])


def test_twice_the_cpus_are_a_whole_node_where_single_ones_are_to_be_had():
    twice = [record(n, ReqCPUS=8, cores=16, NNodes=1, NodeList=name) for n, name in enumerate("ab")]
    texts = trace_of(sacct(*twice, record(2, NNodes=1, NodeList="b"))).labels["submission"]
    found = map(Submission.from_text, texts[:2])
    assert [(each.cpus, each.exclusive) for each in found] == [(16, ""), (8, "node")]


def test_labels_come_from_the_line_where_the_columns_lack_them():
    line = "sbatch -p a,b -C fast --reservation=class job.sh"
    file = sacct(
        record(1, Partition="b", QOS="high", SubmitLine=line),
        record(2, Partition="c", QOS="low", SubmitLine=line, Constraints="slow"),
    )
    labels = trace_of(file).labels
    assert [labels[name] for name in ("partition", "features", "reservation", "qos")] == [
        ["a,b", "c"],
        ["fast", "slow"],
        ["class", "class"],
        ["high", "low"],
    ]
    labels = trace_of(file, as_submitted=False).labels
    assert (labels["partition"], labels["qos"]) == (["b", "c"], ["high", "low"])


def test_a_header_may_have_its_words_apart():
    file = sacct(record(1, **{"Submit Line": "sbatch --nice=5 a", "req_nodes": 1, "NNodes": 1}))
    assert Submission.from_text(trace_of(file).labels["submission"][0]).nice == 5


def test_options_that_are_not_modelled_are_counted():
    lines = ["--deadline=noon --time-min=5", "--switches=1 -O", "--prefer=a -L x", "--time-min 1"]
    result = replay(*(record(n, SubmitLine=f"sbatch {line} a") for n, line in enumerate(lines)))
    counts = {"deadline": 1, "time_min": 2, "topology": 1, "overcommit": 1}
    counts |= {"preferred_features": 1, "licences": 1}
    expected = {f"jobs_with_{name}_not_applied": count for name, count in counts.items()}
    assert assumed(result) == expected | {"jobs_without_memory_request": 4}


def test_a_throttled_tasks_recorded_wait_begins_when_its_place_came_free():
    # Slurm made the third eligible at 100 s too, since one of the two could then start.
    line = {"SubmitLine": "sbatch -a 0-2%1 a"}
    times = (0, 0), (100, 130), (100, 250)
    tasks = [record(f"1_{n}", eligible=e, start=s, **line) for n, (e, s) in enumerate(times)]
    assert column(replay(*tasks), "recorded_waiting_time") == [0, 30, 20]


def test_gates_stand_for_the_time_until_a_job_was_eligible():
    records = (
        record(1, start=400),
        record(2, eligible=500, SubmitLine="sbatch -d afterok:1 a"),
        record(3, eligible=60, start=70, SubmitLine="sbatch --begin=16:00 a"),
        record(4, eligible=500, SubmitLine="sbatch -d afterok:1 -b now+3minutes a"),
        record(5, eligible=30, SubmitLine="sbatch a -d afterok:1"),
        record("6_0", eligible=3),
    )
    result = replay(*records, procs=9)
    assert (column(result, "submission_time"), starts(result)) == (
        [0] * 6,
        [0, 100, 60, 180, 30, 0],
    )
    assert column(result, "recorded_waiting_time") == [400, 0, 10, 0, 0, 0]
    assert [hold[3] for hold in holds(result)] == [DEPENDENCY, BEGIN, DEPENDENCY, RECORDED]
    assert assumed(result)["jobs_held_as_recorded"] == 1
    as_recorded = replay(*records, procs=9, workload__dependencies=False)
    assert starts(as_recorded) == [0, 500, 60, 500, 30, 0]


def test_equal_submits_are_in_the_order_of_ids_and_tasks():
    names = ["10", "9_10", "9_2", "8"]
    assert column(replay(*map(record, names)), "job_id") == ["8", "9_2", "9_10", "10"]


def tasks(**columns):
    """Two at a time, on a machine that made the first two wait."""
    times = [(0, 500, 100), (0, 500, 30), (530, 530, 100), (600, 600, 100)]
    return [
        record(f"7_{n}", eligible=eligible, start=start, run=run, **columns)
        for n, (eligible, start, run) in enumerate(times)
    ]


@pytest.mark.parametrize(
    "columns", [{"SubmitLine": "sbatch -a 0-3%2 a"}, {"Reason": "JobArrayTaskLimit"}]
)
def test_a_throttle_lets_the_next_task_in_when_one_ends(columns):
    result = replay(*tasks(**columns), procs=9)
    assert starts(result) == [0, 0, 30, 100]
    assert holds(result) == [("7_2", 0, 30, THROTTLE), ("7_3", 0, 100, THROTTLE)]


def test_a_throttle_is_a_hold_of_its_own_after_a_dependency():
    result = replay(record(1), *tasks(SubmitLine="sbatch -a 0-3%2 -d 1 a"), procs=9)
    assert starts(result) == [0, 100, 100, 130, 200]
    assert [hold[1:] for hold in holds(result) if hold[0] == "7_2"] == [
        (0, 100, DEPENDENCY),
        (100, 130, THROTTLE),
    ]


def test_a_throttle_of_jobs_that_show_no_array_is_counted():
    result = replay(record(1), record(2, eligible=500, SubmitLine="sbatch -a 0-3%1 a"))
    assert (starts(result), assumed(result)["jobs_with_array_throttle_not_applied"]) == (
        [0, 500],
        1,
    )


@pytest.mark.parametrize("scheduler", [*BACKFILL, "classad", "htcondor"])
def test_a_job_of_no_time_and_no_limit_is_simulated(scheduler):
    records = (
        record(1, run=60),
        record(2, run=0, TimelimitRaw="UNLIMITED"),
        record(3, run=0, cores=2),
    )
    more = {"scheduler__estimates": "exact", "scheduler__score": "wfp"}
    result = replay(*records, scheduler=scheduler, **more if scheduler in BACKFILL else {})
    assert (starts(result), column(result, "execution_time")) == ([0, 60, None], [60, 0, None])
    assert column(result, "final_state") == ["completed", "completed", "rejected"]


def test_a_job_that_was_cancelled_while_pending_blocks_others_until_then():
    records = record(1), cancelled(2, 0, 50, cores=2), record(3, submit=1)
    result = replay(*records, procs=2, scheduler="fcfs")
    assert (starts(result), column(result, "removal_time")) == ([0, None, 50], [None, 50, None])
    for off in "workload__removals", "workload__as_submitted":
        result = replay(*records, procs=2, scheduler="fcfs", **{off: False})
        assert (starts(result), result.skipped["job_id"].to_list()) == ([0, 1], ["2"])


def test_such_a_job_runs_until_its_cancel_or_its_limit():
    old_release = {"Start": EPOCH + 5000, "NodeList": "None assigned"}
    result = replay(cancelled(1, 0, 50), cancelled(2, 0, 5000, **old_release), procs=2)
    assert (column(result, "finish_time"), column(result, "requested_time")) == (
        [50, 600],
        [600] * 2,
    )
    assert column(result, "final_state") == ["removed"] * 2


def test_one_that_was_never_eligible_never_waits():
    result = replay(cancelled(1, 0, 50, Eligible="Unknown"))
    assert (starts(result), holds(result)) == ([None], [("1", 0, 50, RECORDED)])


def test_one_that_asked_for_bare_tasks_may_take_any_nodes():
    waiting = cancelled(1, 0, 50, cores=12, NNodes=1, SubmitLine="sbatch -n12 a")
    assert starts(replay(waiting, pools={"a": {"cores": 8, "count": 2}})) == [0]


def test_pending_tasks_share_a_record():
    result = replay(record("8_0", run=30), cancelled("8_[1,4-8:2%2]", 0, 50), procs=9)
    assert column(result, "job_id") == ["8_0", "8_1", "8_4", "8_6", "8_8"]
    assert starts(result) == [0, 0, 30, None, None]
    assert assumed(replay(cancelled("8_[1,3,...]", 0, 50)))["jobs_with_task_list_cut_short"] == 2


def unfinished(name, state, **columns):
    pending = {"Start": "Unknown", "run": 0} if state == "PENDING" else {}
    return record(name, End="Unknown", State=state, **pending | columns)


def test_unfinished_jobs_hold_what_the_record_shows():
    runaway = unfinished(4, "RUNNING", run=10**7)
    result = replay(unfinished(1, "RUNNING", run=300), unfinished(2, "PENDING", submit=9), runaway)
    assert (column(result, "finish_time"), column(result, "removal_time")) == (
        [300, None],
        [None, 300],
    )
    assert column(result, "reason")[1] == "still pending when sacct ran"
    assert result.skipped["reason"].to_list() == ["it had not ended when sacct ran"]
    assert assumed(result)["running_jobs_ended_at_export"] == 1


def test_a_later_export_replaces_unfinished_records():
    earlier = unfinished("1_0", "RUNNING", run=20), unfinished("1_[1]", "PENDING")
    later = record("1_0"), record("1_1", start=100)
    result = replay(*earlier, *later)
    assert (column(result, "finish_time"), len(result.skipped)) == ([100, 200], 2)


def attempts(state):
    """Job 1 loses 50 s, and is eligible 120 s later. Job 2 depends on it."""
    return (
        record(1, start=1000, run=50, cores=2, State=state),
        record(2, submit=5, eligible=1300, SubmitLine="sbatch -d afterok:1 a"),
        record(1, submit=1050, eligible=1170, start=1200, cores=2),
    )


def test_preempted_attempts_are_joined():
    result = replay(*attempts("PREEMPTED"), procs=9)
    assert (starts(result), column(result, "finish_time")) == ([0, 100], [100, 200])
    assert column(result, "recorded_waiting_time") == [1030, 0]
    assert assumed(result)["core_hours_of_earlier_attempts"] == pytest.approx(100 / 3600)
    assert "jobs_held_as_recorded" not in assumed(result)


@pytest.mark.parametrize("state", ["NODE_FAIL", "REQUEUED"])
def test_other_attempts_follow_each_other(state):
    result = replay(*attempts(state), procs=9)
    assert (column(result, "job_id"), starts(result)) == (["1", "1", "2"], [0, 170, 270])
    assert holds(result)[0] == ("1", 0, 170, REQUEUE)


def test_an_id_that_came_round_is_another_job():
    result = replay(record(1, State="PREEMPTED"), record(1, submit=10**6))
    assert starts(result) == [0, 10**6]


def wrapped(number):
    return {"set": number is not None, "infinite": False, "number": number or 0}


def json_job(number, release, start=60, state="COMPLETED", **more):
    wrap, listed = (wrapped, lambda x: [x]) if release >= 23 else (lambda x: x, lambda x: x)
    time = {"submission": EPOCH, "eligible": EPOCH, "end": EPOCH + 160, "limit": wrap(10)}
    time |= {"elapsed": 100 if start else 0, "start": start and EPOCH + start * (release > 21)}
    tres = [{"type": "cpu", "name": None, "count": 4}, {"type": "node", "name": "", "count": 1}]
    tres += [{"type": "mem", "count": 2048}, {"type": "gres", "name": "gpu", "count": 2}]
    memory = {"memory_per_cpu": wrap(None), "memory_per_node": wrap(2048)}
    return {
        "job_id": number,
        "user": "ann",
        "qos": "high",
        "array": {"job_id": 0, "task_id": wrap(None), "task": ""},
        "het": {"job_id": 0, "job_offset": wrap(None)},
        "time": time,
        "state": {"current": listed(state)},
        "required": {"CPUs": 4} | (memory if release >= 23 else {"memory": 2048}),
        "reservation": {"id": 0, "name": "" if release >= 23 else 0},
        "steps": [{"step": {"id": f"{number}.batch"}}],
        "tres": {"allocated": tres if start else [], "requested": tres},
    } | more


def sacct_json(*jobs, indent=1):
    return write("sacct.json", json.dumps({"jobs": jobs, "meta": {"slurm": {}}}, indent=indent))


@pytest.mark.parametrize("release", [21, 22, 23])
def test_json_of_each_release(release):
    trace = trace_of(sacct_json(json_job(1, release)))
    names = "runtime", "recorded_wait", "limit", "cores", "memory", "request:gpus"
    assert [trace.numbers[name][0] for name in names] == [100, 60, 600, 4, 2 * GIB, 2]
    assert (trace.ids, trace.labels["qos"], "reservation" in trace.labels) == (
        ["1"],
        ["high"],
        False,
    )
    expected = Submission(cpus=4, memory_per_node=2 * GIB, gres_per_node=GPUS, **on_nodes(1, 4))
    assert Submission.from_text(trace.labels["submission"][0]) == expected


def test_json_has_arrays_parts_and_lines():
    throttled = {"job_id": 5, "task": "0x1A", "limits": {"max": {"running": {"tasks": 2}}}}
    requeued = json_job(20, 23) | {"state": {"current": ["PENDING", "REQUEUED"]}}
    file = sacct_json(
        json_job(6, 23, array={"job_id": 5, "task_id": wrapped(0), "task": ""}),
        json_job(5, 23, None, "CANCELLED", array=throttled),
        *(json_job(10 + n, 23, het={"job_id": 10, "job_offset": wrapped(n)}) for n in (0, 1)),
        requeued | {"submit_line": "sbatch -d afterok:10 a"},
    )
    trace = trace_of(file)
    assert trace.ids == ["5_0", "5_1", "5_3", "5_4", "10+0", "10+1", "20"]
    assert (list(trace.numbers["throttle"][:4]), trace.labels["after"][-1]) == (
        [2] * 4,
        "afterok:10",
    )
    assert trace.assumptions["lost_attempts_run_as_jobs"] == 1
    assert trace_of(file, as_submitted=False).ids == ["5_0", "10+0", "10+1", "20"]


def test_json_is_read_without_holding_its_steps():
    steps = [{"step": {"id": n, "name": "x" * 500}} for n in range(40_000)]
    file = sacct_json(json_job(1, 23), json_job(2, 23, steps=steps), json_job(3, 23), indent=None)
    tracemalloc.start()
    trace = trace_of(file)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (trace.ids, most < Path(file).stat().st_size / 2) == (["1", "2", "3"], True)


def test_damaged_json_is_refused_with_its_line():
    text = Path(sacct_json(json_job(1, 23), json_job(2, 23))).read_text()
    line = text[: text.rindex('"qos"')].count("\n") + 1
    for damaged in text[: text.rindex('"qos"')], "qos".join(text.rsplit('"qos"', 1)):
        message = refusal(write("sacct.json", damaged), procs=4)
        assert f"line {line}: the JSON is malformed" in message
    assert "has no job_id" in refusal(sacct_json(json_job(None, 23)), procs=4)
    assert "holds no jobs" in refusal(sacct_json(), procs=4)


@needs_data
@pytest.mark.parametrize("site", ["plain", "site"])
def test_a_real_json_has_the_jobs_of_the_table(site):
    table, of_json = (
        trace_of(str(DATA / "slurm" / site / n)) for n in ("sacct.txt", "sacct.json.gz")
    )
    assert (table.ids, table.owners) == (of_json.ids, of_json.owners)
    for name in "submit runtime limit recorded_wait cores memory removal throttle".split():
        assert table.column(name).tobytes() == of_json.column(name).tobytes(), name
    assert table.assumptions["jobs_held_as_recorded"] == 0
    for texts in zip(table.labels["submission"], of_json.labels["submission"], strict=True):
        one, other = (msgspec.structs.asdict(Submission.from_text(text)) for text in texts)
        assert (one["cpus"], one["min_nodes"]) == (other["cpus"], other["min_nodes"])


def part(name, cores, **columns):
    return record(name, cores=cores, **{"run": 600} | columns)


#: On 8 cores: job 3 would delay the parts, and job 4 would not
AROUND_PARTS = (
    part(1, 3),
    part("2+0", 4),
    part("2+1", 3),
    part(3, 2, run=1200, TimelimitRaw=20),
    part(4, 1, run=1200, TimelimitRaw=20),
)


@pytest.mark.parametrize("as_submitted", [False, True])
@pytest.mark.parametrize("scheduler", BACKFILL)
def test_the_parts_of_a_job_have_one_reservation(scheduler, as_submitted):
    result = replay(
        *AROUND_PARTS, procs=8, scheduler=scheduler, workload__as_submitted=as_submitted
    )
    assert starts(result) == [0, 600, 600, 1200, 1200 if scheduler == "fcfs" else 0]
    assert "heterogeneous_parts_run_apart" not in assumed(result)


def test_parts_are_backfilled_only_if_together_they_delay_nobody():
    long = {"run": 1200, "TimelimitRaw": 20}
    jobs = part(1, 4), part(2, 7), part("3+0", 1, **long), part("3+1", 1, **long)
    result = replay(*jobs, part("4+0", 1, **long), part("4+1", 2), procs=8)
    assert starts(result) == [0, 600, 1200, 1200, 0, 0]


def test_a_policy_that_only_matches_starts_parts_together():
    class Matching(JobScheduler):
        pass

    assert starts(replay(*AROUND_PARTS[:3], procs=8, scheduler=Matching)) == [0, 600, 600]


@pytest.mark.parametrize(
    "settings",
    [
        {"scheduler": "classad"},
        {"workload__heterogeneous": False},
        *({"scheduler": name, "limits__per_user": {"cores": 6}} for name in BACKFILL),
        *({"scheduler": name, "procs": 6} for name in BACKFILL),
    ],
)
def test_parts_that_run_apart_are_counted(settings):
    result = replay(*AROUND_PARTS[:3], **{"procs": 8} | settings)
    assert len(set(starts(result)[1:]) - {None}) == 2
    assert assumed(result)["heterogeneous_parts_run_apart"] == 2


def test_parts_run_apart_in_a_scenario_of_format_1():
    tables = {"format": 1, "procs": 8, "workload": {"files": [sacct(*AROUND_PARTS[:3])]}}
    assert starts(lapis_sim.run(Scenario.from_dict(tables))) == [0, 0, 600]


@pytest.mark.parametrize("scheduler", BACKFILL)
def test_parts_start_together_on_random_sites(scheduler, seeds):
    class Own(find_scheduler(scheduler)):
        def _match_job(self, job, drones):
            return super()._match_job(job, drones)

    for seed in seeds(12):
        random, records = Random(seed), []
        for number in range(random.choice([15, 15, 70])):
            submit, count = random.randrange(300), random.choice([1, 1, 2, 3])
            for offset in range(count):
                columns = {"Partition": "pqq"[offset] if count > 1 else random.choice("pq")}
                columns |= {"User": f"u{number % 3}", "TimelimitRaw": random.randint(2, 9)}
                name = f"{number}+{offset}" if count > 1 else number
                run, cores = random.randint(0, 120), random.randint(1, 4)
                records.append(record(name, submit, run=run, cores=cores, **columns))
        pools = {name: {"cores": 4, "count": 2, "partitions": [name]} for name in "pq"}
        settings = random.choice([{"pools": pools}, {"procs": 14}])
        settings |= random.choice(
            [{}, {"scheduler__score": "wfp"}, {"scheduler__window": 3}, {"scheduler__interval": 7}]
        )
        settings |= random.choice([{}, {"limits__per_user": {"cores": 12}}])
        result = replay(*records, scheduler=scheduler, **settings)
        assert set(column(result, "final_state")) == {"completed"}, seed
        assert "heterogeneous_parts_run_apart" not in assumed(result), seed
        assert starts(replay(*records, scheduler=Own, **settings)) == starts(result), seed
