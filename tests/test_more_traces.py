"""Slurm, Batsim, think times and `inspect`."""

import contextlib
import gzip
import json
import resource
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DATA,
    ROOT,
    cli,
    column,
    job,
    machine,
    needs_data,
    refusal,
    simulate,
    starts,
    write,
)

import lapis_sim

SACCT = """\
JobID|JobName|User|Partition|Submit|Eligible|Start|End|Elapsed|State|NNodes|NCPUS|ReqMem|ReqGRES|AllocTRES|Timelimit
1|"odd | name|ann|cpu|2024-01-31T12:00:00|2024-01-31T12:00:00|2024-01-31T12:00:30|2024-02-01T13:00:30|1-01:00:00|COMPLETED|1|2|2800Mc|||5-00:00:00
1.batch|batch|||2024-01-31T12:00:30|2024-01-31T12:00:30|2024-01-31T12:00:30|2024-02-01T13:00:30|1-01:00:00|COMPLETED|1|2|2800Mc|||
2_7|b|bob|gpu|2024-01-31T12:00:10|2024-01-31T12:05:00|2024-01-31T12:05:00|2024-01-31T12:06:30|01:30|TIMEOUT|2|12|4Gn|gpu:v100:2||UNLIMITED
3|c|bob|gpu|2024-01-31T12:10:00|Unknown|2024-01-31T12:10:00|2024-01-31T12:11:00|00:01:00|CANCELLED by 5|1|1|1.50G||cpu=1,gres/gpu:a100=1,gres/gpu=1|Partition_Limit
4|d|bob|cpu|2024-01-31T12:20:00|2024-01-31T12:20:00|2024-01-31T12:20:00|Unknown|00:09:00|RUNNING|1|1|0n|||10:00
5|e|bob|cpu|2024-01-31T12:30:00|2024-01-31T12:30:00|None|2024-01-31T12:31:00|00:00:00|CANCELLED|1|0|0?|||10:00
"""
NODES = [machine(8, count=2, TotalSlotGPUs=2)]
BATSIM = {
    "nb_res": 4,
    "jobs": [
        {"id": "a", "subtime": 0, "res": 4, "profile": "ten", "walltime": -1},
        {"id": 2, "subtime": 1.5, "res": 2, "profile": "loop", "walltime": 100},
        {"id": 3, "subtime": 2, "res": 2, "profile": "flops"},
    ],
    "profiles": {
        "ten": {"type": "delay", "delay": 10},
        "loop": {"type": "composed", "repeat": 3, "seq": ["ten", "ten"]},
        "flops": {"type": "parallel_homogeneous", "cpu": 1e9, "com": 0},
    },
}


def test_sacct_by_hand():
    result = simulate(write("s.txt", SACCT), NODES, None)
    assert result.summary["scheduler"] == "easy"
    names = "job_id submission_time execution_time requested_time requested_memory requested_gpus"
    assert result.jobs.select(*names.split(), "recorded_waiting_time").rows() == [
        ("1", 0, 90000, 432000, 5600, 0, 30),
        ("2_7", 300, 90, 90, 8192, 2, 0),
        ("3", 600, 60, 60, 1536, 1, 0),
    ]
    assert result.table("allocations")["cores"].to_list() == [6, 6]
    assert result.skipped.select("job_id", "reason").rows() == [
        ("1.batch", "a step of a job"),
        ("4", "it had not ended when sacct ran"),
        ("5", "no positive run time"),
    ]
    chosen = simulate("s.txt", None, None, procs=16, workload__where={"Partition": ["gpu"]})
    assert column(chosen, "owner") == ["bob", "bob"]
    assert chosen.summary["assumptions"]["jobs_with_gpus_not_counted"] == 2
    assert column(
        simulate("s.txt", NODES, None, workload__where={"State": "cancelled"}), "job_id"
    ) == ["3"]


def test_a_job_with_unequal_nodes_still_fits_them():
    text = "JobID|Submit|Elapsed|NNodes|NCPUS|AllocTRES\n1|2024-01-01|01:00|2|0.01K|cpu=15,mem=2G,gres/gpu=1\n"
    result = simulate(write("s", text), NODES, None)
    assert result.table("allocations")["cores"].to_list() == [8, 8]
    assert column(result, "requested_memory") == [2048]
    assert result.summary["assumptions"]["jobs_rounded_up_to_equal_nodes"] == 1


@pytest.mark.parametrize("separator", ["|", "\t", ";"])
def test_sacct_as_people_save_it(separator):
    clean = SACCT.replace('"odd | name', "a")
    saved = "\ufeffJanuary\r\n\r\n" + clean.replace("|", separator).replace("\n", "\r\n").lower()
    expected = simulate(write("a.txt", clean), NODES, None).jobs
    assert simulate(write("b.txt", saved), NODES, None).jobs.equals(expected)


def test_bad_sacct_names_the_cause():
    assert "line 4: Elapsed '1h' is not a duration" in refusal(
        write("s", SACCT.replace("|01:30|", "|1h|")), NODES
    )
    assert "add one of alloccpus" in refusal(
        write("s", "JobID|Submit|Elapsed\n1|2024-01-01|01:00\n"), NODES
    )
    assert "count of days" in refusal(
        write("s", "JobID,Submit,Elapsed,NCPUS\n1,45322.5,01:00,1\n"), NODES
    )
    assert "--parsable2" in refusal(
        write("s", "JobID  Submit Elapsed\n------ ------ -------\n"), NODES
    )


def test_batsim_by_hand():
    result = simulate(write("w.json", json.dumps(BATSIM, indent=1)), None, None)
    assert result.jobs.select("job_id", "starting_time", "finish_time").rows() == [
        ("a", 0, 10),
        ("2", 10, 70),
    ]
    assert "no delay" in result.skipped["reason"][0]
    looped = BATSIM | {"profiles": {"ten": {"seq": ["ten"]}}}
    assert "contains itself" in refusal(write("w.json", json.dumps(looped)))


@needs_data
@pytest.mark.parametrize(
    ("file", "procs", "completed", "skipped"),
    [
        ("sacct/micro_cluster-slurm_acct.out", 120, 444, 56),
        ("sacct/slurm2sql-test-data1.csv", 8, 1, 4),
        ("batsim/example_workload_hpc_seed4_jobs250.json", None, 250, 0),
    ],
)
def test_real_samples(file, procs, completed, skipped):
    summary = simulate(DATA / file, None, None, procs=procs).summary
    assert (summary["jobs_completed"], summary["jobs_skipped"]) == (completed, skipped)


def chain(*jobs):
    """Jobs are (submit, run, processors, preceding job, think time)."""
    lines = (
        f"{n} {at} -1 {run} {size} -1 -1 {size} {run}{' -1' * 7} {before} {pause}\n"
        for n, (at, run, size, before, pause) in enumerate(jobs, 1)
    )
    return write("log.swf", "; MaxProcs: 2\n" + "".join(lines))


@pytest.mark.parametrize("policy", ["easy", "conservative", "htcondor"])
def test_think_time_by_hand(policy):
    month = 30 * 86400
    log = chain(
        (0, 60, 2, -1, -1),
        (600, 60, 1, 1, 60),
        (660, 60, 9, 2, 60),
        (720, 60, 1, 3, month),
        (780, 60, 1, 99, 5),
    )
    assert column(simulate(log, None, policy), "submission_time") == [0, 600, 660, 720, 780]
    result = simulate(log, None, policy, workload__think_time=True, results__warmup=700)
    assert column(result, "submission_time") == [0, 120, 240, 240 + month, 780]
    assert starts(result)[:3] == [0, 120, None]
    assert (result.summary["jobs_completed"], result.summary["jobs_in_means"]) == (4, 2)
    assert result.summary["assumptions"]["jobs_without_their_preceding_job"] == 1


def test_a_job_whose_preceding_job_never_ends_is_not_submitted():
    log = chain((0, 60, 1, -1, -1), (5, 9, 1, 1, 0))
    result = simulate(log, None, "easy", workload__think_time=True, until=30)
    assert column(result, "reason")[1] == "not submitted when the run ended"
    assert result.timeseries["queue_length"].sum() == 0


def test_inspect():
    told = cli("inspect", write("s.txt", SACCT))
    assert "Slurm: 3 jobs in 6 records" in told
    assert "over 10.0 min from 2024-01-31 12:00 UTC" in told
    assert "1: a step of a job (0.0 core-hours; first on line 3)" in told
    assert "8 drones with 160 cores" in cli("inspect", ROOT / "pool_configs/two-sites.csv")
    assert "not a job trace" in cli("inspect", write("x.txt", "hello\n"), status=2)


def test_decimal_commas_in_settings():
    settings = {"workload.density": "0,5", "until": "1,5 h"}
    built = lapis_sim.Scenario.build(settings=settings)
    assert (built.workload.density, built.until) == (0.5, 5400)
    with pytest.raises(lapis_sim.InputError, match="fraction or thousands"):
        lapis_sim.Scenario.build(settings={"until": "1,500"})


NOISE = st.sampled_from(
    [*'|:-.,"\n[]{}', "", "nan", "inf", "-1", "1e999", "9" * 400, "null", "\0", "²"]
)


@given(
    st.sampled_from([SACCT, json.dumps(BATSIM)]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), NOISE), max_size=3),
)
def test_a_damaged_file_is_refused_or_gives_a_valid_result(text, edits):
    for place, length, noise in edits:
        at = int(place * len(text))
        text = text[:at] + noise + text[at + length :]
    with contextlib.suppress(lapis_sim.InputError):
        result = simulate(write("damaged", text), NODES, "easy")
        assert result.jobs["finish_time"].is_finite().all()
        assert "jobs in" in lapis_sim.inspect_file("damaged")


@given(
    st.lists(
        st.sampled_from(
            [*"()[]{}\"'\\;.,?:", "&&", "||", "a", " ", "time()", "random(", "/*", "*/", "//", "\n"]
        )
    )
)
def test_any_expression_text_is_simulated_or_refused(words):
    ad = "Requirements = " + "".join(words)
    with contextlib.suppress(lapis_sim.InputError):
        result = simulate([job()], [machine()], scheduler__job_ad=ad, stall_horizon=600)
        assert column(result, "final_state") in (["completed"], ["unfinished"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --jobs ok.swf --set pools.p.cores=1 --set pools.p.count=900000000", "1,000,000"),
        ("run --jobs long.gz --procs 4", "longer than"),
        ("run long.gz", "longer than"),
        ("run --jobs ok.swf --scheduler classad --set scheduler.job_ad=Rank=" + "(" * 5000, "200"),
        ("sweep study.toml", "200,000"),
    ],
    ids=["drones", "line", "scenario", "nesting", "sweep"],
)
def test_limits_hold_under_a_cap_on_memory(words, message):
    write("ok.swf", "; MaxProcs: 2\n1 0 -1 5 1 -1 -1 1 5" + " -1" * 9 + "\n")
    write("study.toml", "[sweep]\n" + "".join(f"k{n} = {list(range(100))}\n" for n in range(9)))
    with open("long.gz", "wb") as file:
        file.write(
            gzip.compress(b"QDate RemoteWallClockTime\n") + gzip.compress(b"1" * 2**20) * 2000
        )
    done = subprocess.run(
        [sys.executable, "-m", "lapis_sim", *words.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20)),
    )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
