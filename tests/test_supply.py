"""Pools whose size follows a table."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EPOCH, cli, column, job, machine, refusal, simulate, starts, swf, table, write

import lapis_sim

SCHEDULERS = ["fcfs", "easy", "easy-sjbf", "conservative", "classad", "condor", "htcondor", "slurm"]
DAY = 86400


def rows(*steps, unit="drones"):
    return [{"time": time, unit: amount} for time, amount in steps]


def run(jobs, supply, scheduler="fcfs", cores=1, settings=None, **keys):
    pools = {"p": {"cores": cores, "supply": supply, **keys}}
    return simulate(jobs, None, scheduler, pools=pools, **settings or {})


def up_at(result, time):
    drones = result.drones.fill_null(float("inf")).iter_rows(named=True)
    return [drone for drone in drones if drone["up_time"] <= time < drone["down_time"]]


def test_jobs_start_as_the_supply_rises_and_the_figures_follow():
    result = run([job(run=100)] * 4, rows((0, 1), (50, 3), (150, 1)))
    assert starts(result) == [0, 50, 50, 100]
    summary = result.summary
    assert summary["drone_hours"] * 3600 == pytest.approx(200 + 100 + 100)
    assert (summary["utilisation"], summary["cores"], summary["warnings"]) == (1, 3, [])
    assert "core_hours_above_supply" not in summary["assumptions"]
    assert "pool_series" in result.table_names


@pytest.mark.parametrize("drain", ["graceful", "forced"])
def test_idle_drones_go_first_and_at_once(drain):
    result = run([job(run=10), job(run=500)], rows((0, 3), (20, 1)), drain=drain)
    assert result.drones["down_time"].to_list() == [20, None, 20]
    assert result.summary["requeues"] == 0


def test_by_default_jobs_finish_and_the_first_drone_to_fall_idle_goes():
    result = run([job(run=3700), job(run=1900), job(run=10)], rows((0, 2), (100, 1)))
    assert starts(result) == [0, 0, 3700]
    assert result.drones["down_time"].to_list() == [None, 1900]
    assert result.summary["assumptions"]["core_hours_above_supply"] == 0.5


def test_a_forced_drain_requeues():
    result = run([job(run=300)] * 2, rows((0, 2), (100, 1)), drain="forced")
    assert sorted(starts(result)) == [0, 300]
    assert result.summary["wasted_core_hours"] * 3600 == pytest.approx(100)


def test_a_forced_drain_evicts_no_more_jobs_than_it_must():
    log = swf([(0, 300, 2, 300)] * 3)
    result = run(log, rows((0, 6), (100, 4)), drain="forced")
    assert result.summary["requeues"] == 1


def test_a_drone_that_drains_is_taken_back_and_one_that_left_boots_again():
    supply = rows((0, 2), (50, 0), (80, 2))
    result = run([job(run=100), job(60), job(60)], supply, boot_delay=10)
    assert starts(result) == [10, 90, 110]
    assert result.drones["drone"].to_list() == ["p-1", "p-2", "p-2~2"]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_job_waits_for_a_rise_far_beyond_the_stall_horizon(scheduler, dynamic):
    supply = rows((0, 0), (DAY, 1), (2 * DAY, 0), (30 * DAY, 4))
    result = run(swf([(0, 100, 3, 100), (0, 100, 5, 100)]), supply, scheduler, dynamic=dynamic)
    assert column(result, "final_state") == ["completed", "rejected"]
    assert 30 * DAY <= starts(result)[0] <= 30 * DAY + 180


def test_jobs_stay_unfinished_when_the_supply_has_fallen_for_good():
    result = run([job(), job(200)], rows((0, 1), (150, 0)))
    assert column(result, "final_state") == ["completed", "unfinished"]


def test_each_kind_keeps_its_share():
    pool = table("kinds.csv", [machine(4, count=6), machine(16, count=2, TotalSlotGPUs=1)])
    supply = rows((0, 80), (100, 28), (200, 56), unit="cores")
    result = simulate([job(run=300)], None, "easy", pools={"p": {"file": pool, "supply": supply}})
    sizes = [sorted(drone["cores"] for drone in up_at(result, time)) for time in (0, 100, 200)]
    assert sizes == [[4] * 8 + [16] * 3, [4] * 3 + [16], [4] * 6 + [16] * 2]
    assert "rises to 11 drones, so its file's 8 are repeated" in result.summary["warnings"][0]


def test_count_caps_the_table_and_coarse_drones_are_told_of():
    capped = run([job()] * 3, rows((0, 3)), count=2)
    assert starts(capped) == [0, 0, 100]
    assert "`count` caps it" in capped.summary["warnings"][0]
    coarse = run([job()], rows((0, 80), unit="cores"), cores=100)
    assert "missed by 25%" in coarse.summary["warnings"][0]


@pytest.mark.parametrize("controller", ["queue", "linear", "relative-supply", "cost"])
def test_the_table_caps_a_dynamic_pool(controller):
    supply = rows((0, 1), (5000, 3), (10_000, 1))
    result = run([job(run=1000)] * 30, supply, dynamic=True, controller=controller)
    assert [len(up_at(result, time)) for time in (4999, 9999, 11_001)] == [1, 3, 1]
    assert result.summary["jobs_completed"] == 30


def test_the_table_caps_a_member_of_a_group():
    member = {"cores": 1, "dynamic": True}
    pools = {
        "a": member | {"supply": rows((0, 0), (5000, 3))},
        "b": member | {"count": 1},
        "both": {"members": ["a", "b"], "controller": "linear"},
    }
    result = simulate([job(run=1000)] * 30, None, "fcfs", pools=pools)
    assert [len(up_at(result, time)) for time in (4999, 7000)] == [1, 4]


def test_a_failed_drone_leaves_its_place_empty_and_one_shut_down_stays_away():
    async def shut_one_down(simulator):
        await next(iter(simulator.pools[0].drones)).shutdown()

    pools = {"p": {"cores": 1, "supply": rows((0, 2), (10, 0), (20, 2))}}
    result = simulate([job(30)] + [job(60)] * 2, None, pools=pools, processes=[shut_one_down])
    assert len(up_at(result, 25)) == 1
    failing = run([job(run=10), job(1000, 1e-3)], rows((0, 1), (900, 5)), mtbf=50, repair_time=1e6)
    assert up_at(failing, 899) == []


def date(seconds, spelling="%Y-%m-%d %H:%M:%S"):
    return datetime.fromtimestamp(EPOCH + seconds, UTC).strftime(spelling)


@pytest.mark.parametrize(
    "text",
    [
        "time,drones\n0,1\n3600,2\n",
        "Our pool\n\nTime;Nodes\n0;1,0\n;\n1 h;2,0\n",
        "time\tcpus\n00:00:00\t2\n01:00:00\t4\n",
        f"timestamp cores drones\n{EPOCH + 3600} 4 9\n{EPOCH} 2 9\n",
        f"date,slots\n{date(-9 * DAY)},7\n{date(-60)},1\n{date(3600)},2\n",
        f"Date;Time;Cores\n{date(0, '%d.%m.%Y;%H:%M')};2\n{date(3620, '%d.%m.%Y;%H:%M:00')};4\n",
        "time,pool,demand,supply\n0,other,9,9\n0,P,9,1.2\n3600,p,9,1.9\n",
        '[{"time": 0, "drones": 1}, {"time": "1 h", "drones": 2}]',
    ],
)
def test_the_ways_to_write_a_table(text):
    result = run([job(run=9000, cores=2)] * 3, write("size.txt", text), cores=2)
    assert starts(result) == [0, 3580 if "Date" in text else 3600, 9000]
    assert result.summary["cores"] == 4


def test_dates_in_a_scenario_follow_the_zone_and_the_start_date():
    table("jobs.csv", [job(run=9000)] * 2)
    text = """
        [workload]
        files = ["jobs.csv"]
        timezone = "Europe/Berlin"
        start_date = 2025-03-01T22:00:00Z
        [pools.p]
        cores = 1
        supply = [{time = 2025-03-01T12:00:00, drones = 1}, {time = 2025-03-02, drones = 2}]
    """
    cli("run", write("s.toml", text), "--scheduler", "fcfs", "--out", "one")
    cli("run", "one/scenario.toml", "--out", "two")
    assert starts(lapis_sim.Result.load("two")) == [0, 3600]


def test_the_hour_that_the_clocks_repeat():
    text = "time,drones\n" + "".join(
        f"2024-10-27 {time},{n}\n" for n, time in enumerate(["01:30", "02:30", "02:30", "03:30"], 1)
    )
    own = {"workload__start_date": "2024-10-27 01:30"}
    jobs, file = [job(run=DAY)] * 4, write("size.csv", text)
    result = run(jobs, file, settings=own | {"workload__timezone": "Europe/Berlin"})
    assert starts(result) == [0, 3600, 7200, 10_800]
    with pytest.raises(lapis_sim.InputError, match=r"lines 3 and 4 differ.*timezone"):
        run(jobs, file, settings=own)


def test_a_table_that_does_not_cover_the_run_is_told_of():
    text = f"time,drones\n{date(600)},2\n{date(700)},\n{date(800)},1\n"
    result = run([job(), job(), job(2000), job(2000)], write("size.csv", text))
    assert starts(result) == [0, 0, 2000, 2100]
    gaps, late, early = result.summary["warnings"]
    assert "1 rows have no drones" in gaps
    assert "begins 10.0 min into the run" in late
    assert "ends 20.0 min before the last submit" in early


@pytest.mark.parametrize(
    ("supply", "cause"),
    [
        ("when,size\n0,1\n", "columns time, and drones or cores"),
        ("time,size\n0,1\n", "columns time, and drones or cores"),
        ("time,drones\n", "no rows"),
        ("time,drones\n0,\n", "no row has a number"),
        ("time,drones\n0,1\n,2\n", "time is missing"),
        ("time,drones\n0,-1\n", "drones cannot be"),
        ("time,drones\n0,many\n", "is not a number"),
        ("time,drones\n08:00,1\n", "hh:mm:ss"),
        ("time,drones\n1700000000000,1\n", "milliseconds"),
        ("time,drones\n45000.5,1\n45001.5,2\n", "count of days"),
        ("time,drones\n2001-01-01,1\n", "over a year from"),
        ("time,drones\n0,2000000\n", "more than 1,000,000 drones"),
        ("time,pool,drones\n0,a,1\n0,b,1\n", "no row is of the pool p"),
        ([{"time": 0}], "either `drones` or `cores`"),
        ([{"time": 0, "drones": 1}, {"time": 1, "cores": 1}], "in some rows"),
        ([{"time": "soon", "drones": 1}], "soon"),
        (rows((0, 1), (0, 2)), "rows 1 and 2 differ"),
    ],
)
def test_bad_tables_are_refused(supply, cause):
    supply = write("size.csv", supply) if isinstance(supply, str) else supply
    assert cause in refusal([job()], None, pools={"p": {"cores": 1, "supply": supply}})


def test_a_grid_follows_a_supply():
    pools = {"p": {"cores": 1, "site": "a", "supply": rows((0, 0), (50, 1))}}
    result = simulate([job()], None, "grid", pools=pools, grid={"laxity": 2})
    assert result.jobs["starting_time"].to_list() == [50]


def test_a_sweep_runs_again_when_the_table_has_changed():
    settings = {"pools.p": {"cores": 1, "supply": write("size.csv", "time,drones\n0,1\n")}}
    base = lapis_sim.Scenario.build(jobs=swf([(0, 100, 1, 100)] * 2), settings=settings)
    assert Path("size.csv").resolve() in base.inputs
    for drones, makespan in (1, 200), (2, 100):
        write("size.csv", f"time,drones\n0,{drones}\n")
        found = lapis_sim.sweep(base, {"seed": [1]}, out="study", workers=1)
        assert found.runs["makespan"].to_list() == [makespan]


JOBS = st.lists(
    st.tuples(st.integers(0, 900), st.integers(1, 400), st.integers(1, 4)), min_size=1, max_size=12
).map(lambda jobs: sorted([(0, 1, 1), *jobs]))
SIZES = st.lists(st.integers(0, 6), min_size=1, max_size=8)


@given(JOBS, SIZES)
@settings(max_examples=40)
def test_fcfs_is_that_of_a_machine_whose_size_changes(jobs, sizes):
    sizes, expected, running, time = [*sizes, 4], [], [], 0
    for submit, seconds, cores in jobs:
        time = max(time, submit)
        while (
            cores + sum(n for end, n in running if end > time)
            > sizes[min(time // 130, len(sizes) - 1)]
        ):
            time += 1
        expected.append(time)
        running.append((time + seconds, cores))
    supply = rows(*((130 * n, size) for n, size in enumerate(sizes)))
    assert starts(run(swf([(*each, each[1]) for each in jobs]), supply)) == expected


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@given(JOBS, SIZES, st.sampled_from(["graceful", "forced"]), st.booleans(), st.booleans())
@settings(max_examples=12)
def test_every_scheduler_keeps_to_the_table(scheduler, jobs, sizes, drain, spans, has_downtime):
    pool = table("kinds.csv", [machine(2, count=4), machine(4, count=2)])
    sizes = [*sizes, 6]
    keys = {"supply": rows(*((130 * n, size) for n, size in enumerate(sizes))), "drain": drain}
    keys["downtimes"] = [{"start": 250, "duration": 150}] * has_downtime
    trace = swf([(*each, each[1]) for each in jobs]) if spans else [job(*each) for each in jobs]
    result = simulate(trace, None, scheduler, pools={"p": {"file": pool, **keys}})
    assert result.summary["jobs_completed"] == len(jobs)
    for n, size in enumerate(sizes):
        time = 130 * n + 1
        if time < result.summary["end_time"] and not (has_downtime and 250 <= time < 400):
            up = len(up_at(result, time))
            assert up == size if drain == "forced" else up >= size
