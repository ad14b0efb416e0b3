"""Runs and forecasts from squeue and sshare, and from the jobs that sacct has as not ended."""

import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from sacct_records import cancelled, record, sacct
from support import DATA, EPOCH, needs_data, refusal, simulate, write

import lapis_sim
from lapis_sim.formats.trace_files import open_traces
from lapis_sim.workload.selection import read_record
from lapis_sim.workload.settings import Workload

NOW = 1000
CONF = """SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
PriorityType=priority/multifactor
PriorityWeightFairshare=1000
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=n[1-2] CPUs=4 RealMemory=8192 Gres=gpu:2
PartitionName=a Nodes=ALL Default=YES
"""
GIB = 2**30
both = pytest.mark.parametrize("scheduler", ["easy", "slurm"])


def date(seconds):
    return f"{datetime.fromtimestamp(EPOCH + seconds, UTC):%Y-%m-%dT%H:%M:%S}"


def listed(name, submit=0, start=None, cpus=4, limit=10, node="n1", **more):
    used = 0 if start is None else NOW - start
    return {
        "JOBID": name,
        "NAME": "two words",
        "USER": "ann",
        "STATE": "PENDING" if start is None else "RUNNING",
        "REASON": "Priority" if start is None else "None",
        "SUBMIT_TIME": date(submit),
        "START_TIME": "N/A" if start is None else date(start),
        "TIME": f"{used // 60}:{used % 60:02}",
        "TIME_LIMIT": f"{limit}:00",
        "NODES": 1,
        "CPUS": cpus,
        "NODELIST": "" if start is None else node,
        "DEPENDENCY": "(null)",
    } | more


def squeue(*jobs, mark="|", is_dated=True):
    names = list(dict.fromkeys(key for each in jobs for key in each))
    rows = [names, *([each.get(key, "N/A") for key in names] for each in jobs)]
    if mark is None:
        lines = ["".join(f"{cell:<20}" for cell in row) for row in rows]
    else:
        lines = [mark.join(map(str, row)) for row in rows]
    return write("squeue.txt", f"# {date(NOW)} squeue\n" * is_dated + "\n".join(lines) + "\n")


def start(history, *files, scheduler="easy", **keys):
    jobs = sacct(*history) if history else ()
    return simulate(jobs, write("slurm.conf", CONF), scheduler, workload__snapshot=files, **keys)


def starts(result):
    """To ten seconds, since `slurm` starts jobs in its passes."""
    rows = result.jobs.select("job_id", "starting_time").rows()
    return {name: None if time is None else time // 10 * 10 for name, time in rows}


def read(*files, jobs=(), **keys):
    return read_record(open_traces(jobs), Workload(snapshot=files, **keys), None, True, True)


QUEUE = [listed(1, 0, 500, node="n2"), listed(2, 0, 900), listed(3, 950)]


@both
@pytest.mark.parametrize("mark", ["|", ",", ";", "\t", "^|^", None])
def test_every_layout_gives_the_same_start(scheduler, mark):
    result = start([], squeue(*QUEUE, mark=mark, is_dated=False), scheduler=scheduler)
    assert starts(result) == {"1": 0, "2": 0, "3": 100}
    assert result.jobs["drone"].to_list() == ["n2", "n1", "n2"]
    assert result.jobs["waited_before"].to_list() == [500, 900, 50]
    assert result.summary["epoch"] == EPOCH + NOW


DEFAULT = """\
             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)
                 3         a two word      ann PD       0:00      1 (ReqNodeNotAvail, UnavailableNodes:n1)
                 1         a     wrap      ann  R       8:20      1 n2
                 2         a     wrap      ann  R       1:40      1 n1
                 9         a     wrap      ann CG       0:10      1 n1
"""


@both
def test_the_default_layout_needs_a_history(scheduler):
    history = [record(1, 0, 500, 530, cores=4), record(2, 0, 900, 600, cores=4)]
    file = write("squeue.txt", DEFAULT)
    result = start([*history, record(3, 950, 1500, cores=4)], file, scheduler=scheduler)
    assert (starts(result), result.summary["epoch"]) == ({"1": 0, "2": 0, "3": 30}, EPOCH + NOW)
    with pytest.raises(lapis_sim.InputError, match="no CPUS, and no history has job 3"):
        start(history, file)
    with pytest.raises(lapis_sim.InputError, match="no CPUS; add a history"):
        start([], file)


def test_headings_that_come_twice_and_a_name_with_the_separator():
    header = "JOBID|NAME|PRIORITY||ST|USER|JOBID|CPUS|PRIORITY|STATE|SUBMIT_TIME|TIME_LIMIT\n"
    row = f'14|"a|b|0.9||PD|ann|3_1|2|42|PENDING|{date(5)}|1-00:00:00\n'
    trace = read(write("all", header + row))
    assert (trace.ids, trace.attribute("jobname")) == (["3_1"], ['"a|b'])
    assert (trace.numbers["cores"][0], trace.numbers["limit"][0]) == (2, 86400)
    assert "does not say when it was written" in trace.warnings[0]


@pytest.mark.parametrize("is_new", [False, True])
def test_json(is_new):
    def job(state, name, **numbers):
        if is_new:
            state = [state]
            numbers = {k: {"set": True, "infinite": False, "number": n} for k, n in numbers.items()}
        own = {"job_id": 5, "job_state": state, "user_name": "ann", "nodes": "n1"}
        return own | {"array_task_string": name, "tres_req_str": "cpu=2,mem=2G"} | numbers

    same = {"submit_time": EPOCH, "cpus": 2, "time_limit": 3, "memory_per_cpu": 1024}
    jobs = [job("RUNNING", "", array_job_id=5, array_task_id=0, start_time=EPOCH + 9, **same)]
    jobs.append(job("PENDING", "1-2%1", array_job_id=5, start_time=EPOCH + 900, **same))
    trace = read(write("q.json", json.dumps({"meta": {}, "jobs": jobs}, indent=1)))
    assert (trace.ids, trace.labels["hosts"]) == (["5_0", "5_1", "5_2"], ["n1", "", ""])
    names = "memory", "limit", "throttle"
    assert [set(trace.numbers[name]) for name in names] == [{2 * GIB}, {180}, {1}]
    assert trace.known_until == EPOCH + 9


def test_requests():
    trace = read(
        squeue(
            listed(1, MIN_MEMORY="1G", TRES_ALLOC="cpu=4,mem=4G,node=1", TRES_PER_JOB="gres:gpu:2"),
            listed(
                2,
                MIN_MEMORY="1G",
                TRES_ALLOC="cpu=4,mem=1G,node=1",
                TASKS=2,
                TRES_PER_TASK="cpu=2,gres/gpu=1",
            ),
            listed(3, MIN_MEMORY="1G", NODES=2, TRES_PER_NODE="gres/gpu:a100:2"),
        )
    )
    assert list(trace.numbers["memory"]) == [4 * GIB, GIB, 2 * GIB]
    assert list(trace.numbers["request:gpus"]) == [2, 2, 4]
    assert trace.assumed_sums({trace.numbers["assumed"][2]: 1})["jobs_with_uncertain_request"]


@both
def test_begin_times_holds_dependencies_and_throttles(scheduler):
    file = squeue(
        listed("1_0", 0, 980, 1, 1),
        listed("1_[1-3%2]", 0, None, 1, 1, REASON="JobArrayTaskLimit"),
        listed(5, cpus=1, REASON="BeginTime", START_TIME=date(1300)),
        listed(6, cpus=1, REASON="JobHeldUser"),
        listed(7, cpus=1, REASON="Dependency", DEPENDENCY="afterok:1_*(unfulfilled)"),
        listed(8, cpus=1, REASON="DependencyNeverSatisfied", DEPENDENCY="afterok:99(failed)"),
    )
    result = start([], file, scheduler=scheduler)
    tasks = {"1_0": 0, "1_1": 0, "1_2": 40, "1_3": 60}
    assert starts(result) == tasks | {"5": 300, "6": None, "7": 120, "8": None}


@both
def test_the_snapshot_explains_what_the_history_only_dates(scheduler):
    history = [record(1, 0, 900, 130), record(2, 10, eligible=1500), record(3, 20, eligible=1700)]
    history += [record(4, 30, 1900), record(5, 1200), record(6, 40, eligible=1600)]
    file = squeue(
        listed(1, 0, 900),
        listed(2, 10, REASON="Dependency", DEPENDENCY="afterany:1(unfulfilled)"),
        listed(3, 20, REASON="JobHeldUser"),
        listed(4, 30, REASON="BeginTime", START_TIME=date(1100)),
        listed(6, 40),
    )
    result = start(history, file, scheduler=scheduler)
    assert starts(result) == {"1": 0, "2": 30, "3": 700, "4": 100, "5": 200, "6": 0}


def test_a_history_in_another_zone_is_noticed():
    history = [record(1, -3600, -3100, 4800)]
    with pytest.raises(lapis_sim.InputError, match=r"\+1 h off.*workload.timezone"):
        start(history, squeue(QUEUE[0]))
    result = start(history, "squeue.txt", workload__timezone="Europe/Berlin")
    assert result.jobs["finish_time"].to_list() == [4300]


SHARES = [
    ("root", "", "", 900),
    (" x", "", 1, 900),
    ("  x", "ann", 1, 100),
    ("  x", "robert_longname", 1, 800),
]


@pytest.mark.parametrize("is_parsable", [True, False])
def test_sshare_replaces_the_usage_of_the_past(is_parsable):
    rows = [("Account", "User", "RawShares", "RawUsage"), *SHARES]
    lines = ["|".join(map(str, row)) for row in rows]
    if not is_parsable:
        cut = [(a, u if len(u) <= 10 else u[:9] + "+", s, r) for a, u, s, r in rows]
        lines = ["{:<20} {:>10} {:>10} {:>11} ".format(*row) for row in cut]
        lines.insert(1, " ".join("-" * n for n in (20, 10, 10, 11)))
    history = [record(1, 0, 0, 400, cores=4, Account="x")]
    jobs = [
        listed(n, 900, cpus=8, NODES=2, USER=u, ACCOUNT="x")
        for n, u in enumerate(["robert_longname", "ann"], 2)
    ]

    def first(*files):
        result = start(history, squeue(*jobs), *files, scheduler="slurm")
        assert "snapshot_usage_not_applied" not in result.summary["assumptions"]
        return result.jobs.sort("starting_time")["owner"][0]

    assert first() == "robert_longname"
    assert first(write("sshare", "\n".join(lines) + "\n")) == "ann"


def test_bad_listings_are_refused():
    for text, words in [
        ("JOBID|TIME_LIMIT\n1|2:00\n", "line 1: the jobs have no STATE"),
        ("JOBID|ST|CPUS|TIME\n1|R|2|soon\n", "line 2: 'soon' is not a duration"),
        ("JOBID|ST|CPUS\n1|R\n", "line 2: expected 3 fields"),
        ("JOBID|ST|CPUS\n1|R|1\nJOBID|ST|CPUS\n", "another listing begins"),
        ("JOBID|ST|CPUS\n1|R|1\n", "give that as workload.since"),
    ]:
        assert words in refusal(
            (), write("slurm.conf", CONF), workload__snapshot=[write("q", text)]
        )


def unended(name, submit, start=None, **more):
    own = {"End": "Unknown", "State": "RUNNING", "NodeList": "n2", "cores": 4}
    if start is None:
        own |= {"Start": "Unknown", "State": "PENDING", "NodeList": "None assigned"}
    return record(name, submit, start, 0 if start is None else NOW - start, **own | more)


TODAY = [
    record(1, 0, 0, 600, cores=4),
    cancelled(2, 10, 20, cores=4),
    unended(3, 100, 500),
    unended("4_[1-3%1]", 200, Eligible=EPOCH + 200),
    unended(5, 300, Eligible=EPOCH + 4000),
    unended(6, 300, Eligible="Unknown"),
    unended(7, 400, Eligible="Unknown", SubmitLine="sbatch -d afterany:3 a.sh"),
]


@pytest.mark.parametrize("as_submitted", [False, True])
def test_sacct_keeps_the_jobs_that_had_not_ended(as_submitted):
    older = sacct(unended(1, 0), unended(3, 100), name="older.txt")
    trace = read(jobs=[older, sacct(*TODAY)], as_submitted=as_submitted)

    def having(name):
        pairs = zip(trace.ids, trace.column(name), strict=True)
        return {job: value for job, value in pairs if value == value}

    assert (trace.known_until, len(trace.skipped)) == (EPOCH + NOW, 2)
    assert having("open").keys() == {"3", "4_1", "4_2", "4_3", "5", "6", "7"}
    assert (having("runtime"), having("removal")) == ({"1": 600, "2": 0}, {"2": 10})
    assert having("recorded_start") == {"1": EPOCH, "3": EPOCH + 500}
    assert (having("begin"), having("recorded_hold")) == ({"5": 3700}, {"6": float("inf")})
    assert trace.labels["hosts"][trace.ids.index("3")] == "n2"


@both
def test_a_forecast_from_sacct_alone(scheduler):
    files = {"jobs": sacct(*TODAY), "pool": write("slurm.conf", CONF)}
    lapis_sim.forecast(**files, scheduler=scheduler, draws=1, backtest=0, out="out")
    rows = pl.read_csv("out/forecast.csv", schema_overrides={"job_id": str})
    found = dict(rows.select("job_id", pl.col("start_by_limits") // 10 * 10).rows())
    assert found == {"4_1": 0, "4_2": 600, "4_3": 1200, "5": 3000, "6": None, "7": 100}


@needs_data
def test_a_real_queue_and_its_shares():
    folder = DATA / "slurm" / "site"
    files = [str(folder / "evidence" / f"{name}-0600.txt.gz") for name in ("squeue", "sshare")]
    given = {"pool": folder / "slurm.conf", "settings": {"workload.snapshot": files}}
    result = lapis_sim.run(**given)
    summary = result.summary
    assert (summary["jobs_running_at_start"], summary["jobs_waiting_at_start"]) == (24, 22)
    assert "running_jobs_that_had_to_wait" not in summary["assumptions"]
    assert lapis_sim.check(result) == []
    # The FairShare column of that sshare, whose nine users Fair Tree ranks
    ranks = {"dave": 1, "heidi": 2, "carol": 3, "grace": 4, "frank": 5, "bob": 6, "alice": 7}
    simulator = lapis_sim.Simulator(lapis_sim.Scenario.build(**given))
    simulator.advance(0)
    slurm = simulator.scheduler._slurm
    shares = slurm.entries._shares
    users = {each.association.user: each for each in shares.branches}
    found = {name: shares.factor(users[name], slurm.periods.last) * 9 for name in ranks}
    assert found == pytest.approx(ranks)
    simulator.close()


@pytest.mark.parametrize("as_submitted", [False, True])
def test_tasks_behind_a_full_throttle_are_not_held(as_submitted):
    tasks = [unended("1_0", 0, 5), *(unended(f"{n}_[1%1]", 0, Eligible="Unknown") for n in (1, 2))]
    trace = read(jobs=[sacct(*tasks)], as_submitted=as_submitted)
    holds = dict(zip(trace.ids, trace.column("recorded_hold"), strict=True))
    assert [name for name, hold in holds.items() if hold > 0] == ["2_1"]


def test_time_in_suspension_is_no_run_time():
    result = start([], squeue(listed(1, 0, 900), listed(2, 0, 100, node="n2", TIME="5:00")))
    assert result.jobs["finish_time"].to_list() == [500, 300]


@both
@pytest.mark.parametrize("rows", ["", "7|COMPLETING|4\n"])
def test_an_empty_queue(scheduler, rows):
    file = write("squeue.txt", f"# {EPOCH + NOW}\nJOBID|ST|CPUS\n{rows}")
    result = start([record(1, 0, 0, 5000), record(2, 1200)], file, scheduler=scheduler)
    assert starts(result) == {"2": 200}
    assert result.summary["assumptions"]["jobs_not_in_snapshot"] == 1
    with pytest.raises(lapis_sim.InputError, match="no job in the queue"):
        start([], file)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "The queue\n\n" + text.lower().replace("n/a", "N/A") + "\n\n",
        lambda text: '"' + text.strip().replace("|", '";"').replace("\n", '"\n"') + '"\n',
        lambda text: text.replace("|", "  | "),
        lambda text: "CLUSTER: alpha\n" + text.replace("\n", "|\n"),
    ],
)
def test_a_listing_as_it_may_be_saved(saved):
    text = Path(squeue(*QUEUE, is_dated=False)).read_text()
    assert starts(start([], write("saved", saved(text)))) == {"1": 0, "2": 0, "3": 100}


def test_other_keys_of_the_workload_apply():
    history = [record(1, 0, 500, 700, cores=4), record(4, 1100), record(5, 1400), record(6, 1900)]
    file = squeue(QUEUE[0], listed(2, USER="bob"))
    keys = {"workload__before": EPOCH + 1500, "workload__density": 0.5}
    result = start(history, file, workload__where={"User": ["ann"]}, **keys)
    assert starts(result) == {"1": 0, "4": 50, "5": 200}
    assert starts(start(history, file, workload__since=EPOCH + 1300)).keys() == set("256")


def test_a_folder_gives_its_last_queue_and_the_usage_of_that_moment():
    write("slurm.conf", CONF)
    squeue(*QUEUE)
    write("before", f"# {date(0)}\nJOBID|ST|CPUS\n9|PD|1\n")
    for name, time in ("old", 0), ("new", NOW):
        write(name, f"# {date(time)}\nAccount|User|RawUsage\nroot||5\n")
    result = lapis_sim.run(".")
    assert starts(result) == {"1": 0, "2": 0, "3": 100}
    assert result.summary["folder"]["left"].keys() == {"before", "old"}
    sacct(record(1, 0, 500, 700))
    assert starts(lapis_sim.run(".")) == {"1": 0}
    assert lapis_sim.forecast(".", draws=1, backtest=0).summary["jobs_waiting"] == 1
