"""Traces and pools, clean and as people save them."""

import bz2
import gzip
import json
import lzma
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, column, job, machine, needs_data, refusal, simulate, starts, swf, write

from lapis_sim import InputError

CLEAN = """\
name Owner QDate RequestCpus RequestMemory RemoteWallClockTime
a ann 1700000000 2 1500 100.5
b 'bob b' 1700000030 1 2000 50.25
"""
ROWS = [("a", 0, 100.5, 2, 1500, "ann"), ("b", 30, 50.25, 1, 2000, "bob b")]
HEADER = "name;Owner;QDate;RequestCpus;RequestMemory;RemoteWallClockTime\n"
SEMICOLONS = HEADER + "a;ann;1700000000;2;1500;100,5\nb;bob b;1700000030;1;2000;50,25\n"
COMMAS = SEMICOLONS.replace(",", ".").replace(";", ",")


def read(file):
    columns = (
        "job_id submission_time execution_time requested_number_of_resources requested_memory owner"
    )
    return simulate(file, [machine(8)]).jobs.select(columns.split()).rows()


def dated(first, second):
    return COMMAS.replace("1700000000", first).replace("1700000030", second)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        COMMAS,
        COMMAS.replace("RequestCpus", "Request Cpus").replace("RequestM", "request_m"),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace("1500", "1.500").replace("2000", "2.000"),
        COMMAS.replace(",", "|").replace("\n", "|\n"),
        COMMAS.replace(",", ", "),
        COMMAS.replace("1500", '"1,500"'),
        "\ufeff" + COMMAS.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace("QDate", "QDATE").replace("Owner", "owner"),
        "Jobs by Owner, May\n\n" + CLEAN.replace("\nb", "\n\n# a note\nb") + "\n\n",
        "Export;;;;;\n;;;;;\n" + SEMICOLONS + ";;;;;\n" + HEADER,
        dated("2023-11-14T22:13:20Z", "2023-11-14 23:13:50+01:00"),
        dated("14.11.2023 22:13:20", "11/14/2023 10:13:50 PM".replace("11/14/", "14.11.")),
        dated("11/14/2023 22:13:20", "2023/11/14 22:13:50"),
    ],
)
def test_a_table_as_people_save_it(text):
    assert read(write("jobs.txt", text)) == ROWS


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_told_by_content(module):
    data = module.compress(CLEAN.encode())
    Path("jobs").write_bytes(data)
    assert read("jobs") == ROWS
    Path("jobs").write_bytes(data[:-12])
    assert "jobs: cannot be read" in refusal("jobs", [machine()])


LONG = """\
-- Schedd: submit.example : <192.0.2.1:9618>
name = "a"
Owner = "ann"
QDate = 5
RequestCpus = 2
RequestMemory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1)
MemoryUsage = ((ResidentSetSize + 1023) / 1024)
ResidentSetSize = 1536000
RemoteWallClockTime = 900.0
LastRemoteWallClockTime = 100.5
QDate = 1700000000
*** Offset = 0 ClusterId = 1 ProcId = 0
name = "b"
AcctGroupUser = "bob b"
Owner = "pilot"
qdate=1700000030
RequestMemory = 2000
RemoteWallClockTime = 50.25
"""


def test_ads_with_expressions_repeats_and_banners():
    assert read(write("history", LONG)) == ROWS


@pytest.mark.parametrize("dump", [json.dumps, lambda ads: "\n".join(map(json.dumps, ads))])
def test_json_lists_and_lines(dump):
    first = job(0, 100.5, 2, "/Expr(Base * 3)/", name="a", Owner="ann", Base=500)
    second = {
        key.lower(): value
        for key, value in job(30, 50.25, 1, 2000, name="b", Owner="bob b").items()
    }
    assert read(write("jobs", dump([second, first]))) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2000", "lots"), "line 3: RequestMemory 'lots' is not a number"),
        (CLEAN.replace(" 50.25", ""), "line 3: expected 6 fields, found 5"),
        (
            HEADER + "a;ann;1700000000;2;1.500;100\n",
            "line 2: RequestMemory '1.500' could be a fraction",
        ),
        (
            dated("01/02/2024", "03/02/2024"),
            "line 2: QDate '01/02/2024' could have the day or the month",
        ),
        (CLEAN.replace("QDate", "Date"), "the jobs have no QDate"),
        (CLEAN.replace("Owner", "qdate"), "line 1: the column qdate appears twice"),
        (COMMAS.replace("ann", '"ann'), "quotes do not pair up"),
        (
            LONG.replace("RequestMemory = 2000", "RequestMem"),
            "line 17: 'RequestMem' is not of the form",
        ),
        (LONG.replace("1023) /", "1023 /"), "line 2: RequestMemory"),
        ('[\n{"QDate": 1},\n{"QDate": }]', "line 3: JSON is malformed"),
        (
            CLEAN.replace("1700000030", "1700000030000"),
            "line 3: QDate '1700000030000' is too large",
        ),
        ("Dear reader,\n", "not a job trace"),
        ("\n", "the file is empty"),
        (CLEAN[: CLEAN.index("\n")], "holds no jobs"),
        (CLEAN + "x" * 5_000_000, "line 4: the line is longer"),
        (
            "; MaxProcs: 4\n" + "1 0 0 5 1" + " -1" * 13 + "\n2 0 0 5\n",
            "line 3: expected 18 fields",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_names_file_line_and_cause(text, message):
    said = refusal(write("jobs.txt", text), [machine()])
    assert "jobs.txt" in said
    assert message in said


def test_every_record_is_simulated_or_reported():
    jobs = [
        job(run=0),
        job(run=None),
        job(memory=-5),
        job(run="inf"),
        job(cores="x"),
        job(),
        job() | {"QDate": "nan"},
    ]
    result = simulate(jobs, [machine()], workload__bad_records="skip")
    assert result.skipped.select("line", "reason").rows() == [
        (2, "no positive wall-clock time"),
        (3, "no positive wall-clock time"),
        (4, "RequestMemory is negative"),
        (5, "the wall-clock time is above 1e+11"),
        (6, "RequestCpus 'x' is not a number"),
        (8, "no QDate"),
    ]
    assert column(result, "job_id") == ["6"]


def test_swf_fields_of_minus_one_tabs_and_unsorted_submits():
    log = write(
        "log",
        "; Computer: its Owner has no name\n; MaxNodes: 8 (of 16)\n"
        "7\t50\t-1\t10\t4\t-1\t-1\t-1\t-1\t-1\t5\t-1\t-1\t-1\t-1\t-1\t-1\t-1\n"
        "8 20 3 10. 4 -1 -1 2 30 -1 1 3 -1 -1 -1 -1 -1 -1\n"
        "; a comment\n"
        "9 0 -1 -1 4 -1 -1 2 30 -1 1 3 -1 -1 -1 -1 -1 -1\n",
    )
    result = simulate(log)
    columns = "job_id submission_time requested_number_of_resources requested_time owner"
    assert result.jobs.select(columns.split()).rows() == [
        ("8", 0, 2, 30, "3"),
        ("7", 30, 4, 10, None),
    ]
    assert result.skipped.select("line", "reason").rows() == [(6, "no positive run time")]
    assert result.summary["cores"] == 8
    assert column(simulate(log, workload__where={"status": 5}), "job_id") == ["7"]


def test_swf_memory_counts_only_where_the_pool_states_it():
    log = swf([(0, 60, 2, 60, 1, 1024)] * 2, procs=4)
    assert starts(simulate(log)) == [0, 0]
    assert starts(simulate(log, [machine(4, memory=3)])) == [0, 60]


def drones_of(text):
    return (
        simulate([job()], write("p", text)).drones.select("drone", "cores", "memory", "disk").rows()
    )


def test_pool_tables_and_their_units():
    assert drones_of("Count TotalSlotCPUs TotalSlotDisk TotalSlotMemory\n1 2 3 4\n") == [
        ("p-1", 2, 4, 3072)
    ]
    status = "Name TotalSlotCpus TotalSlotDisk\nslot1@a 2 3.0\nslot1_1@a 1 1.0\n"
    assert drones_of(status) == [("slot1@a", 2, None, 3)]
    machines = "cluster_name number_of_nodes CPUs_per_node RAM_per_node_in_KB\nc 2 8 2048\n"
    assert drones_of(machines) == [("c-1", 8, 2, None), ("c-2", 8, 2, None)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 0", "line 2: a machine needs"),
        ("-1 4", "Count cannot be -1"),
        ("2000000 1", "more than 1,000,000"),
        ("None 4", "unlimited"),
    ],
)
def test_bad_pools(row, message):
    assert message in refusal([job()], write("pool", f"Count TotalSlotCPUs\n{row}\n"))


def test_a_snapshots_timestamps_move_to_the_start_of_the_run():
    slot = 'MyType = "Machine"\nCpus = 1\nMyCurrentTime = 1800000000\nToRetire = 1800000100\n'
    pool = write("status", slot + '\nMyType = "Scheduler"\nName = "x"\n')
    result = simulate([job()], pool, scheduler__machine_ad="START = time() > ToRetire")
    assert starts(result) == [120]
    assert result.summary["assumptions"]["pool_ads_that_are_not_machines"] == 1


def test_recorded_policy_applies_only_between_real_ads():
    history = write(
        "history",
        "QDate = 1\nRemoteWallClockTime = 5\nRequirements = TARGET.Fast\nRank = TARGET.Cpus\n",
    )
    slots = [
        ("a", 2, "true", "true"),
        ("b", 4, "true", "true"),
        ("c", 8, "false", "true"),
        ("d", 8, "true", "false"),
    ]
    ad = 'Name = "{}"\nCpus = {}\nFast = {}\nStart = {}\nRequirements = START\n'
    status = write("status", "\n".join(ad.format(*slot) for slot in slots))
    assert column(simulate(history, status), "drone") == ["b"]
    assert column(simulate(history, status, scheduler__job_ad="Requirements = true"), "drone") == [
        "c"
    ]
    what_if = simulate(history, [machine()])
    assert what_if.summary["assumptions"]["jobs_with_requirements_not_applied"] == 1
    assert what_if.summary["jobs_completed"] == 1
    assert column(simulate([job(cores=8)] * 2, status), "drone") == ["c", "d"]


@needs_data
@pytest.mark.parametrize(
    "pool", ["status.long.gz", "status.json.gz", "status.af", "status-busy.long.gz"]
)
@pytest.mark.parametrize(
    "history", ["history.long.gz", "history.json.gz", "history.af", "schedd-history.gz"]
)
def test_real_htcondor_files(history, pool):
    result = simulate(DATA / "htcondor" / history, DATA / "htcondor" / pool)
    assert result.summary["jobs_completed"] == 586
    assert result.drones.select("cores", "memory").rows() == [
        (16, 40000),
        (8, 20000),
        (8, 20000),
        (16, 40000),
    ]
    lines = (DATA / "htcondor" / "observed.csv").read_text().split()[1:]
    observed = {(f[0], f[1], float(f[2]), float(f[3])) for f in (line.split(",") for line in lines)}
    assert (
        set(
            result.jobs.select("job_id", "owner", "submission_time", "recorded_waiting_time").rows()
        )
        == observed
    )


@needs_data
@pytest.mark.parametrize(
    ("trace", "completed"),
    [("htcondor_jobs.csv", 16), ("job_list_minimal.json", 3), ("job_list_minimal.caching.json", 3)],
)
def test_lapis_files(trace, completed):
    summary = simulate(DATA / "lapis" / trace, DATA / "lapis" / "htcondor_pools.csv").summary
    assert (summary["jobs_completed"], summary["jobs_skipped"], summary["cores"]) == (
        completed,
        1,
        20,
    )


SAMPLES = [
    CLEAN,
    SEMICOLONS,
    LONG,
    json.dumps([job(), job(memory="/Expr(1 + 1)/")]),
    "; MaxProcs: 2\n1 0 0 5 1" + " -1" * 13,
]
NOISE = [
    "",
    "\n",
    " ",
    ";",
    '"',
    "'",
    "-",
    "e999",
    "nan",
    "\0",
    "=",
    "[",
    "{",
    ",",
    "9" * 400,
    "\\",
    "é",
    "²",
]


@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 4), st.sampled_from(NOISE)), max_size=3),
)
def test_a_damaged_file_is_refused_or_gives_a_valid_result(text, edits):
    for place, length, noise in edits:
        place %= len(text)
        text = text[:place] + noise + text[place + length :]
    with suppress(InputError):
        assert simulate(write("damaged", text), [machine(8)]).summary["jobs_read"] > 0
