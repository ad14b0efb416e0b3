"""Times in tables: unset ones, spellings, and changes of the clocks."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support import EPOCH, column, machine, refusal, write
from test_table_exports import run, sacct

import lapis_sim

BERLIN = {"workload__timezone": "Europe/Berlin"}
#: The clocks of Berlin go back an hour after this
AUTUMN = datetime(2025, 10, 26, tzinfo=UTC)


def mapped(*rows, names="submit start end", **settings):
    lines = [[f"my{name}" for name in names.split()], *rows]
    file = write("own", "".join(";".join(map(str, line)) + "\n" for line in lines))
    return run(file, workload__columns={name: f"my{name}" for name in names.split()}, **settings)


def shown(minutes):
    moment = AUTUMN + timedelta(minutes=minutes)
    return moment.astimezone(ZoneInfo("Europe/Berlin")).strftime("%FT%T")


def brief(name, minutes):
    times = {"Submit": shown(minutes), "Start": shown(minutes), "End": shown(minutes + 1)}
    return {"JobID": name, "Elapsed": "00:01:00"} | times


def minutes_of(result):
    first = (result.summary["epoch"] - AUTUMN.timestamp()) / 60
    rows = result.jobs.select("job_id", "submission_time").rows()
    return sorted((name, first + time / 60) for name, time in rows)


@pytest.mark.parametrize(
    ("origin", "never"),
    [(EPOCH, 0), (EPOCH, -1), (EPOCH, "1970-01-01 01:00"), (EPOCH, "30.12.1899"), (0, 0), (0, -1)],
)
def test_a_start_that_was_never_set(origin, never):
    result = mapped([origin, origin, origin + 90], [origin + 20, never, origin + 500])
    assert column(result, "execution_time") == [90]
    assert result.skipped.select("reason", "core_hours").rows() == [("it never started", 0)]


def test_a_submit_that_was_never_set():
    result = mapped([EPOCH, EPOCH, EPOCH + 90], [0, EPOCH, EPOCH + 500])
    assert result.summary["skipped_for"] == {"its submit time was never set": 1}


@pytest.mark.parametrize(
    ("clock", "seconds"),
    [
        *((text, 53100) for text in ("14h45", "14 h 45", "14.45", "2.45 pm", "2:45 p.m.")),
        *((text, 50400) for text in ("2 PM", "2pm", "14h", "14 Uhr", "14:00 Uhr", "2\u202fPM")),
        *((text, 53130) for text in ("14h45m30s", "14.45.30")),
        ("12 AM", 0),
    ],
)
@pytest.mark.parametrize("day", ["31/01/2024", "31.01.24", "31 Jan 2024", "Jan 31, 2024,"])
def test_spellings_of_the_time_of_day(day, clock, seconds):
    result = mapped([f"{day} {clock}", 60], names="submit runtime")
    assert result.summary["epoch"] == datetime(2024, 1, 31, tzinfo=UTC).timestamp() + seconds


def test_no_time_of_day_is_lost():
    assert "hh:mm:ss" in refusal(sacct({"Submit": "31 Jan 2024 1445"}), [machine(2)])


def test_hours_and_minutes_as_a_spreadsheet_shows_them():
    start = {"Start": "2024-05-06T08:00:00", "Timelimit": "04:00"}
    days = start | {"End": "2024-05-07T08:00:00", "Elapsed": "1-00:00:00"}
    hours = start | {"End": "2024-05-06T10:30:20", "Elapsed": "02:30"}
    result = run(sacct(hours, days, days))
    assert result.jobs.select("execution_time", "requested_time").row(0) == (9020, 14400)
    minutes = run(sacct(hours | {"End": "2024-05-06T08:02:30"}))
    assert (column(minutes, "execution_time"), minutes.summary["warnings"]) == ([150], [])
    own = mapped([EPOCH, EPOCH, EPOCH + 9000, "2:30"], names="submit start end runtime")
    assert column(own, "execution_time") == [9000]
    assert "hh:mm:ss" in run(sacct({"Elapsed": "02:30"})).summary["warnings"][0]


JOBS = [("99", -30), ("101_1", 5), ("103", 10), ("101_2", 5), ("105", 50), ("106", 68), ("107", 99)]


@pytest.mark.parametrize(
    "listed", [JOBS, JOBS[::-1], JOBS + JOBS, JOBS[3:] + JOBS[:5], [*JOBS[:1], ("7", 55), *JOBS]]
)
def test_the_repeated_hour_in_any_order_of_the_records(listed):
    result = run(sacct(*(brief(*job) for job in listed)), **BERLIN)
    assert minutes_of(result) == sorted(set(listed))


def test_the_repeated_hour_with_raw_ids_and_over_many_batches():
    jobs = [("101", 5), ("103", 10), ("104", 5), ("105", 50), ("106", 68)]
    file = sacct(*(brief(*job) for job in jobs))
    write(file, open(file).read().replace("JobID", "JobIDRaw"))  # noqa: SIM115
    assert minutes_of(run(file, **BERLIN)) == jobs
    many = [(str(10_000 + n), n // 25) for n in range(3000)]
    assert minutes_of(run(sacct(*(brief(*job) for job in many[::-1])), **BERLIN)) == many


def test_an_hour_that_stays_in_doubt_is_named():
    result = run(sacct(brief(1, 5), brief(2, 10)), **BERLIN)
    assert "for 2 of its jobs in which of two hours" in result.summary["warnings"][0]


def test_unix_times_are_never_moved():
    times = [int(AUTUMN.timestamp()) + seconds for seconds in (3000, 600)]
    result = run(sacct(*({"Submit": time} for time in times)), **BERLIN)
    assert minutes_of(result) == [("1", 50), ("2", 10)]


@pytest.mark.parametrize("zone", [BERLIN, {}])
@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_hour_where_the_run_time_is_end_less_start(zone, step):
    jobs = [(-90, -90, -80), (-60, -60, -30), (40, 50, 70), (80, 80, 90)]
    result = mapped(*(map(shown, job) for job in jobs[::step]), **zone)
    assert column(result, "submission_time") == [0, 1800, 7800, 10200]
    assert column(result, "execution_time") == [600, 1800, 1200, 600]


def test_a_change_of_the_clocks_after_the_last_submit():
    night = ["2025-03-29 22:00", "2025-03-29 22:00", "2025-03-30 06:00"]
    assert "workload.timezone" in mapped(night).summary["warnings"][0]
    assert column(mapped(night, **BERLIN), "execution_time") == [7 * 3600]


def test_one_export_in_unix_time_and_one_in_local_time():
    files = [sacct({"Submit": 1736503200}), sacct({"Submit": "2025-01-10T11:00:00"}, name="local")]
    with pytest.raises(lapis_sim.InputError, match=r"\+1 h off.*workload.timezone"):
        lapis_sim.run(jobs=files, procs=8)
    result = lapis_sim.run(jobs=files, procs=8, settings={"workload.timezone": "Europe/Berlin"})
    assert column(result, "job_id") == ["1"]
