"""sacct, SWF and other tables as sites and spreadsheets write them."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, cli, column, machine, needs_data, refusal, simulate, starts, write

import lapis_sim

ROW = {
    "JobID": 1,
    "User": "ann",
    "Submit": "2024-05-06T08:00:00",
    "Elapsed": "01:00:00",
    "State": "COMPLETED",
    "NCPUS": 2,
}


def sacct(*rows, name="sacct", separator="|"):
    rows = [ROW | {"JobID": number} | row for number, row in enumerate(rows, 1)]
    names = list(dict.fromkeys(key for row in rows for key in row))
    lines = [names, *([row.get(key, "") for key in names] for row in rows)]
    return write(name, "".join(separator.join(map(str, line)) + "\n" for line in lines))


def run(file, pool=None, **settings):
    return simulate(file, pool, None, **({} if pool else {"procs": 64}), **settings)


def test_overlapping_exports_keep_attempts_clusters_and_ids_that_came_round():
    running, later = {"JobID": 2, "State": "RUNNING"}, "2024-05-06T10:00:00"
    january = sacct({}, running, {"State": "REQUEUED"}, name="jan")
    february = sacct(
        {}, {}, {"Submit": later}, {"JobID": 1, "Submit": "2024-05-20T08:00:00"}, name="feb"
    )
    result = lapis_sim.run(jobs=[january, february], procs=8)
    assert column(result, "job_id") == ["1", "3", "2", "3", "1"]
    assert result.summary["assumptions"]["lost_attempts_run_as_jobs"] == 1
    both = sacct({"Cluster": "a"}, {"JobID": 1, "Cluster": "b"}, {"JobID": 1, "Cluster": "a"})
    assert run(both).summary["jobs_completed"] == 2


@pytest.mark.parametrize("separator", ["^|^", "@", "\x1f", "||", " | ", "¦"])
def test_any_delimiter(separator):
    assert run(sacct({}, {}, separator=separator)).jobs.equals(run(sacct({}, {})).jobs)


TEXTS = st.text(st.sampled_from('ab |"\n#-='), max_size=8).map("x{}y".format)


@given(st.lists(st.tuples(TEXTS, st.sampled_from(["", "a", "a|b"]), TEXTS), min_size=1, max_size=4))
def test_free_text_moves_no_other_cell(texts):
    header = "JobID|JobName|User|Submit|Elapsed|Constraints|NCPUS|SubmitLine\n"
    rows = [
        f"{n}|{name}|u{n}|2024-05-06T08:00:00|00:0{n}:00|{features}|{n}|{line}\n"
        for n, (name, features, line) in enumerate(texts, 1)
    ]
    jobs = run(write("sacct", header + "".join(rows))).jobs
    assert jobs.select(
        "job_id", "owner", "execution_time", "requested_number_of_resources"
    ).rows() == [(str(n), f"u{n}", 60 * n, n) for n in range(1, len(texts) + 1)]


def test_line_breaks_in_a_long_file_and_a_row_that_cannot_be_aligned():
    result = run(sacct(*[{"SubmitLine": "sbatch --wrap a\nb | c\n\nd"}] * 3000))
    assert (result.summary["jobs_completed"], result.summary["jobs_skipped"]) == (3000, 0)
    doubtful = "JobID|JobName|User|Comment|Submit|Elapsed|NCPUS\n1|a|b|c|d|2024-05-06|01:00|1\n"
    assert "--delimiter" in refusal(write("sacct", doubtful), [machine()])


def test_bytes_that_are_not_utf8_keep_users_apart():
    path = Path(sacct({"User": "jXrg"}, {"User": "jYrg"}))
    path.write_bytes(path.read_bytes().replace(b"X", b"\xf6").replace(b"Y", b"\xfc"))
    assert len(set(column(run("sacct"), "owner"))) == 2
    Path("jobs").write_bytes(b'[{"QDate": 1, "RemoteWallClockTime": 5, "Cmd": "gr\xf6\xdfe"}]')
    assert run("jobs").summary["jobs_completed"] == 1


def test_memory_is_what_the_job_held():
    result = run(
        sacct(
            {"ReqMem": "8G", "AllocTRES": "cpu=2,mem=20G"},
            {"ReqMem": f"{2**31 + 700}Mn"},
            {"ReqMem": "0?", "ReqTRES": "mem=300M"},
        )
    )
    assert column(result, "requested_memory") == [20480, 1400, 300]


def test_generic_resources_are_totals_and_count_where_the_pool_states_them():
    shards = {"AllocTRES": "cpu=2,gres/mps=60,gres/gpumem=9G,license/ansys=1"}
    result = run(sacct(shards, shards), [machine(8, TotalSlotMps=100)])
    assert starts(result) == [0, 3600]
    assert result.summary["assumptions"]["jobs_with_licences_not_counted"] == 2
    old = sacct({"NNodes": 2, "AllocGRES": "gpu:k80:4"}, {"NNodes": 2, "ReqGRES": "PER_NODE:gpu:1"})
    assert column(run(old, [machine(4, count=2, TotalSlotGPUs=3)]), "requested_gpus") == [4, 2]


@pytest.mark.parametrize(
    "never", ["1970-01-01T00:00:00", "1970-01-01T01:00:00", "1969-12-31T19:00:00"]
)
def test_a_date_that_was_never_set(never):
    ended = {"Start": "2024-05-06T08:00:00", "End": "2024-05-06T09:00:00", "Eligible": never}
    result = run(sacct(ended, ended | {"Start": never, "Elapsed": "19849-09:00:00"}))
    assert (result.summary["core_hours"], result.skipped["reason"][0]) == (2, "it never started")


def test_ids_from_a_spreadsheet_are_ids_and_steps_are_steps():
    assert column(run(sacct({"JobID": "7.0"}, {"JobID": "8.0"})), "job_id") == ["7", "8"]
    for job in "7", "7.0":
        result = run(
            sacct({"JobID": job}, {"JobID": "7.0", "User": ""}, {"JobID": "7.1", "User": ""})
        )
        assert (column(result, "job_id"), len(result.skipped)) == (["7"], 2)
    table = "ClusterId,ProcId,QDate,RemoteWallClockTime\n11.0,0.0,5.0,9.0\n"
    assert column(run(write("table", table)), "job_id") == ["11.0"]


@pytest.mark.parametrize(
    "form",
    [
        "%d-%b-%Y %H:%M:%S",
        "%B %d, %Y %I:%M %p",
        "%a %b %d %H:%M:%S %Y",
        "%d %b %y %H:%M",
        "%m/%d/%y %H:%M",
        "%d.%m.%y %H:%M",
        "%Y/%m/%d %H:%M UTC",
        "%Y%m%dT%H%M%S",
    ],
)
def test_spellings_of_dates(form):
    dates = datetime(2024, 1, 31, 0, 30), datetime(2024, 2, 1, 13, 0)
    result = run(sacct(*({"Submit": date.strftime(form)} for date in dates)))
    assert column(result, "submission_time") == [0, 36.5 * 3600]
    assert result.summary["epoch"] == dates[0].replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("date", "cause"),
    [
        ("Feb 3 12:00", "lacks the year"),
        ("30-Feb-2024", "not a valid date"),
        ("24-01-02 10:00", "year first or last"),
        ("2024-01-02 10:00 CEST", "workload.timezone"),
    ],
)
def test_dates_that_cannot_be_read(date, cause):
    assert cause in refusal(sacct({"Submit": date}), [machine(2)])


def test_the_order_of_day_and_month_is_settled_for_the_whole_file():
    rows = [{"Submit": "01/02/2024 10:00", "Elapsed": "00:01"}] * 4000
    late = {"Submit": "02/02/2024 10:00", "Eligible": "13/02/2024 10:00"}
    assert column(run(sacct(*rows, late)), "submission_time")[-1] == 12 * 86400
    mixed = sacct(late, *rows, {"Submit": "02/13/2024 10:00"})
    assert "day first in '13/02/2024' and the month first in" in refusal(mixed, [machine(2)])


def in_local_time(zone, first, offsets):
    """Jobs that come at these minutes, wait for 20 and run for 50."""

    def shown(minutes):
        return (first + timedelta(minutes=minutes)).astimezone(ZoneInfo(zone)).strftime("%FT%T")

    times = {"Submit": 0, "Eligible": 0, "Start": 20, "End": 70}
    return sacct(
        *({k: shown(n + m) for k, m in times.items()} | {"Elapsed": "50:00"} for n in offsets)
    )


@pytest.mark.parametrize("given_zone", [True, False])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2024-03-31T01"),
        ("Europe/Berlin", "2024-10-27T01"),
        ("America/Chicago", "2024-11-03T07"),
    ],
)
def test_a_change_of_the_clocks_moves_no_job(zone, change, given_zone):
    offsets = range(0, 360, 15)
    file = in_local_time(zone, datetime.fromisoformat(f"{change}Z") - timedelta(hours=3), offsets)
    result = run(file, **({"workload__timezone": zone.lower()} if given_zone else {}))
    assert column(result, "submission_time") == [60 * n for n in offsets]
    assert set(column(result, "recorded_waiting_time")) == {1200}
    assert ["workload.timezone" in text for text in result.summary["warnings"]] == [True] * (
        not given_zone
    )


def test_a_change_of_the_clocks_that_no_job_shows_is_named():
    file = in_local_time("Europe/Berlin", datetime(2024, 3, 30, tzinfo=UTC), [0, 3000])
    assert "workload.timezone" in run(file).summary["warnings"][0]
    assert run(file, workload__timezone="UTC").summary["warnings"] == []
    assert "no time zone" in refusal(file, [machine(2)], workload__timezone="Mars/Olympus")


def swf_line(number, submit, run, status, extra=""):
    return f"{number} {submit} 5 {run} 2 -1 -1 2 900 -1 {status} 1 -1 -1 -1 -1 -1 -1{extra}\n"


@pytest.mark.parametrize("whole", [swf_line(1, 0, 300, 1), ""])
@pytest.mark.parametrize("later_submit", [0, -1])
def test_the_parts_of_an_swf_job_run_once(whole, later_submit):
    parts = (
        swf_line(1, 0, 100, 2)
        + swf_line(1, later_submit, 100, 2)
        + swf_line(1, later_submit, 100, 3)
    )
    result = run(write("log", whole + parts + swf_line(2, 7, 50, 2)))
    assert result.jobs.select("job_id", "execution_time").rows() == [("1", 300), ("2", 50)]


def test_swf_with_fields_of_its_own():
    result = run(write("log", swf_line(1, 0, 10, 1, " 4 0.5") + swf_line(2, 0, 20, 1)))
    assert column(result, "execution_time") == [10, 20]
    assert "jobs_with_extra_fields_not_used" in result.summary["assumptions"]


OWN = "\n".join(
    [
        ",task,Who,name,came,took,width,ram",
        "0,1.0,ann,x,31-Jan-2024 12:00,01:00:00,4.0,2G",
        "1,2.0,bob,x,31-Jan-2024 12:01,90,2.0,512\n",
    ]
)


@pytest.mark.parametrize(
    "ours",
    [
        "id owner submit runtime cores memory",
        "name Owner QDate RemoteWallClockTime RequestCpus RequestMemory",
        "JobID User Submit Elapsed NCPUS ReqMem",
    ],
)
def test_any_table_by_workload_columns(ours):
    columns = dict(zip(ours.split(), "task who came took width ram".split(), strict=True))
    result = simulate(write("own", OWN), [machine(4)], "fcfs", workload__columns=columns)
    names = "job_id owner submission_time starting_time finish_time requested_memory"
    assert result.jobs.select(names.split()).rows() == [
        ("1", "ann", 0, 0, 3600, 2048),
        ("2", "bob", 60, 3600, 3690, 512),
    ]
    write("again.toml", result.scenario_toml)
    assert lapis_sim.run("again.toml").jobs.equals(result.jobs)


def test_columns_of_json_and_of_sacct_and_mistyped_ones():
    columns = {"submit": "at", "start": "from", "end": "to"}
    result = run(write("own", '[{"at": 10, "from": 30, "to": 90}]'), workload__columns=columns)
    assert result.jobs.select("execution_time", "recorded_waiting_time").row(0) == (60, 20)
    by_account = run(sacct({"Account": "astro"}), workload__columns={"owner": "Account"})
    assert column(by_account, "owner") == ["astro"]
    for typed in {"submit": "came", "runtime": "tok"}, {"runtime": "tok"}:
        assert "did you mean 'took'" in refusal(
            write("own", OWN), [machine()], workload__columns=typed
        )
    assert "workload.columns" in refusal("own", [machine()])
    keys = [f"--set=workload.columns.{pair}" for pair in ("submit=came", "runtime=took")]
    assert "A table: 2 jobs" in cli("inspect", "own", *keys)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("000 (007.000.000) 01/02 14:29:19 Job submitted from host: <host>\n...\n", "event log"),
        ('<?xml version="1.0"?>\n<classads><c><a n="QDate"><i>1</i></a></c></classads>', "-xml"),
        ("[\n  QDate = 5;\n  RemoteWallClockTime = 1.0\n]\n", "-long:new"),
        (
            " ID     OWNER          SUBMITTED   RUN_TIME     ST\n 1.0 ann 1/2 10:00 0+00:01:00 C\n",
            "-long",
        ),
        ("7 0 ann 1700000000 60.0\n", "-af:h"),
        ("7|ann|2024-05-06T08:00:00|01:00:00|COMPLETED|4\n", "--noheader"),
        ("JobId=7 JobName=x\n   UserId=ann(1) GroupId=a(1)\n", "scontrol show job"),
        ("JOBID PARTITION NAME USER ST TIME NODES\n7 main x ann R 1:00 1\n", "squeue"),
        ("05/06/2024 08:00:00;Q;7.server;queue=main\n", "PBS"),
        ("PK\x03\x04\x14\x00", "spreadsheet"),
        ("Count TotalSlotCPUs\n1 4\n", "--pool"),
        ("a,b,c,d,e,f,g\n1,2,3,4,5,6,7\n", "workload.columns"),
    ],
)
def test_a_file_that_is_no_trace_is_told_what_it_is(text, named):
    message = refusal(write("file", text), [machine()])
    assert named in message
    assert not {"JSDL", "SWF"} & set(message.split())


@needs_data
@pytest.mark.parametrize("name", ["plain", "site"])
def test_real_sacct_with_and_without_steps(name):
    pool = [machine(16, count=12, TotalSlotGPUs=4)]
    jobs, steps = (
        run(DATA / "slurm" / name / f"{file}.txt", pool) for file in ("sacct", "sacct-steps")
    )
    assert jobs.jobs.equals(steps.jobs)
    lines = (DATA / "slurm" / name / "sacct-steps.txt").read_text().count("\n")
    assert steps.summary["jobs_read"] == lines - 1


def test_dates_that_a_spreadsheet_turned_into_days_are_refused():
    days = "QDate,RemoteWallClockTime\n45322.5,9\n45323.5625,9\n"
    assert "count of days" in refusal(write("days", days), [machine()])
    assert starts(run(write("seconds", days.replace(".5625", "")), scheduler__name="fcfs")) == [
        0,
        0.5,
    ]
