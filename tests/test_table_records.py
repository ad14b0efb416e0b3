"""Which records of an export are jobs, and which reader takes them."""

from pathlib import Path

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
    starts,
    write,
)
from test_table_exports import run, sacct, swf_line

import lapis_sim

OWN = {"cores": "CPUs", "gpus": "Cards", "runtime": "Elapsed", "disk": "Scratch", "wait": "Waited"}


@pytest.mark.parametrize("of_slurm", [{}, {"State": "COMPLETED"}, {"AllocTRES": "cpu=9"}])
@pytest.mark.parametrize("elapsed", [3600, "01:00:00"])
def test_mapped_columns_hold_whichever_reader_takes_the_table(of_slurm, elapsed):
    row = {"Elapsed": elapsed, "CPUs": 4, "Cards": 2, "Scratch": "1G", "Waited": 7, "State": "ok"}
    file = sacct(row | of_slurm, row | of_slurm)
    write(file, Path(file).read_text().replace("NCPUS", "Other"))
    result = run(file, [machine(32, TotalSlotGPUs=2)], workload__columns=OWN)
    names = "job_id owner requested_number_of_resources requested_disk recorded_waiting_time"
    assert result.jobs.select(names.split()).row(1) == ("2", "ann", 4, 2**20, 7)
    assert starts(result) == [0, 3600]


def test_another_systems_table_with_some_of_sacct_s_names():
    text = "JobID,User,Submit,Start,End,State,Cores\n7.pbs,a,1700000000,1700000005,1700000065,R,4\n"
    assert "workload.columns.cores" in refusal(write("own", text), [machine(4)])
    jobs = run("own", workload__columns={"cores": "Cores"}).jobs
    assert jobs.select("job_id", "owner", "execution_time").rows() == [("7.pbs", "a", 60)]


def test_mapped_cores_that_do_not_divide_among_the_nodes():
    columns = {"submit": "s", "runtime": "r", "cores": "c", "nodes": "n"}
    file = write("own", "s,r,c,n\n1,60,50,3\n1,60,48,2\n")
    result = run(file, [machine(32, count=4)], workload__columns=columns)
    assert (starts(result), column(result, "requested_number_of_resources")) == ([0, 60], [50, 48])


@pytest.mark.parametrize("with_user", [True, False])
@pytest.mark.parametrize(
    ("job", "steps"),
    [
        ("1001", ["1001.batch", "1001", "1001.1"]),
        ("1001", ["1001"]),
        ("1001,0", ["1001.batch", "1001,0", "1001,1"]),
        ("1001,00", ["1001,00", "1001,10"]),
        ("1,001", ["1001.batch", "1,001", "1,001.1"]),
    ],
)
def test_steps_that_a_spreadsheet_took_for_numbers(job, steps, with_user):
    step = {"User": "", "Submit": "2024-05-06T08:00:02", "Elapsed": "00:59:00"}
    file = sacct({"JobID": job}, *(step | {"JobID": name} for name in steps))
    write(file, Path(file).read_text().replace("User", "User" if with_user else "Other"))
    result = run(file)
    assert column(result, "job_id") == ["1001"]
    assert result.summary["skipped_for"] == {"a step of a job": len(steps)}


def test_attempts_and_grouped_numbers_are_no_steps():
    again = {"JobID": 1, "Submit": "2024-05-06T09:00:00"}
    file = sacct({}, {"JobID": "1.batch"}, again, {"JobID": "2,000"})
    write(file, Path(file).read_text().replace("User", "Other"))
    assert column(run(file), "job_id") == ["1", "2000", "1"]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("submit", ["Submit", "Other"])
def test_overlapping_sacct_exports_with_other_columns(step, submit):
    row = {"Start": "2024-05-06T08:30:00"}
    rich = sacct(row | {"Eligible": "2024-05-06T08:10:00", "ReqMem": "1G"}, name="rich")
    write(rich, Path(rich).read_text().replace("Submit", submit))
    result = lapis_sim.run(jobs=[sacct(row), rich][::step], procs=8)
    assert result.jobs.select("recorded_waiting_time", "requested_memory").rows() == [(1200, 1024)]


def test_an_overlapping_export_that_lost_its_seconds():
    files = [sacct({"Submit": "2024-05-13T08:00:41"}), sacct({"Submit": "13.5.24 8:00"}, name="b")]
    assert column(lapis_sim.run(jobs=files, procs=8), "job_id") == ["1"]


@pytest.mark.parametrize("step", [1, -1])
def test_overlapping_histories_in_other_forms(step):
    more = {"AcctGroupUser": '"x"', "LastRemoteWallClockTime": 100, "JobMaterializeDate": EPOCH + 9}
    whole = write("long", ads(ad(1, run=500, cores=4, **more)))
    rows = "".join(f"  {name} ann {EPOCH} 500.0\n" for name in ("1.10", "1.0", "1.1"))
    chosen = write("af", " ID Owner QDate RemoteWallClockTime\n" + rows)
    result = lapis_sim.run(jobs=[whole, chosen][::step], procs=8)
    assert sorted(result.jobs.select("job_id", "owner", "execution_time").rows()) == [
        ("1.0", "x", 100),
        ("1.1", "ann", 500),
        ("1.10", "ann", 500),
    ]


def test_labelled_autoformat_has_texts_without_quotes():
    file = write(
        "af", ads(ad(1, Owner="ann"), ad(2, Owner="b.ob-2"), ad(3, Owner="Cmd", Cmd='"c"'))
    )
    assert sorted(column(run(file), "owner")) == ["ann", "b.ob-2", "c"]


def test_joined_swf_logs_count_from_their_own_starts():
    def log(start, count, status):
        lines = [swf_line(n, n, 1, status) for n in range(1, count + 1)]
        return f"; Version: 2.2\n; UnixStartTime: {start}\n" + "".join(lines)

    result = run(write("log", log(EPOCH, 2000, 1) + log(EPOCH + 9000, 2, 2) + log(EPOCH, 5, 1)))
    assert column(result, "submission_time") == [*range(2000), 9000, 9001]
    assert result.summary["skipped_for"] == {"it repeats an earlier record": 5}


@pytest.mark.parametrize("whole", [swf_line(1, 0, 300, 1), ""])
@pytest.mark.parametrize("later_submit", [0, -1, 160])
def test_swf_parts_that_lie_apart(whole, later_submit):
    lines = swf_line(1, 0, 100, 2), swf_line(2, 7, 50, 1), swf_line(1, later_submit, 200, 3)
    file = write("log", "".join(lines) + whole + swf_line(3, -1, 9, 3))
    result = lapis_sim.run(jobs=[file, write("copy", Path(file).read_text())], procs=8)
    assert result.jobs.select("job_id", "execution_time").rows() == [("1", 300), ("2", 50)]
    assert result.summary["skipped_for"]["no valid submit time"] == 2


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("before", [0, 2000])
@pytest.mark.parametrize("name", ["a{}b", '"q" run', '"q', "two\nlines"])
def test_sacct_s_own_commas_semicolons_and_tabs(separator, before, name):
    tres = dict.fromkeys(("ReqTRES", "AllocTRES"), "billing=4,cpu=4,mem=8G,node=1")
    row = {"JobName": "x"} | tres | {"NodeList": "c[1,3],d", "Timelimit": "02:00:00"}
    rows = [*[row] * before, row | {"JobName": name.format(separator)}, row]
    assert run(sacct(*rows, separator=separator)).jobs.equals(run(sacct(*rows)).jobs)


def test_quotes_of_a_spreadsheet_far_into_the_file():
    rows = [{"JobName": "x", "AllocTRES": ""}] * 2000
    result = run(sacct(*rows, {"JobName": '"a,b"', "AllocTRES": '"cpu=7,node=1"'}, separator=","))
    assert column(result, "requested_number_of_resources")[-1] == 7


@needs_data
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_real_sacct_with_other_delimiters(separator):
    path = DATA / "slurm" / "site" / "sacct-steps.txt"
    other = write("other", path.read_text().replace("|", separator))
    pool = [machine(16, count=12, TotalSlotGPUs=4)]
    assert run(other, pool).jobs.equals(run(path, pool).jobs)


def test_a_filtered_trace_runs_as_the_original():
    file = sacct({"Account": "a"}, {"Submit": "2024-05-06T08:00:05", "Account": "b"})
    for out in "once", "twice":
        cli("filter", "--jobs", file, "--procs", 64, "--out", out)
        file = f"{out}/jobs.json"
        assert starts(run(file)) == [0, 5]
    blind = {
        "scheduler__name": "classad",
        "scheduler__machine_ad": "START = TARGET.Elapsed =?= undefined",
    }
    assert None not in starts(run(file, **blind))
