"""No command destroys a result or an input, and no job or machine is stranded."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    ROOT,
    ad,
    ads,
    cli,
    column,
    job,
    machine,
    scenario,
    simulate,
    slot,
    starts,
    swf,
    table,
    write,
)

import lapis_sim
from lapis_sim import Result, Scenario, Simulator


def with_event(action, **settings):
    simulator = Simulator(scenario([job(0), job(1000)], [machine()], "fcfs", **settings))
    simulator.add_event(action, 500)
    return simulator


@pytest.mark.parametrize(("name", "folder"), [("notes.txt", "out"), ("jobs.csv", "out-1")])
def test_a_file_that_appears_in_the_folder_stays_and_so_does_the_run(name, folder):
    Path("out").mkdir()
    result = with_event(lambda _: write(f"out/{name}", "mine")).run("out")
    assert (result.folder, Path("out", name).read_text()) == (Path(folder), "mine")
    assert Result.load(folder).summary["jobs_completed"] == 2


def test_an_interrupted_run_replaces_no_whole_result():
    with_event(lambda _: None).run("out")
    with pytest.raises(lapis_sim.Interrupted):
        with_event(Simulator.interrupt).run("out", overwrite=True)
    assert [Result.load(each).summary["partial"] for each in ("out", "out-partial-1")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("victim", "command"),
    [
        ("out/pools.csv", "run --jobs trace.swf --pool out/pools.csv --out out"),
        ("trace.swf", "filter --jobs trace.swf --out ."),
        ("out/skipped.csv", "filter --jobs trace.swf --out out"),
        ("trace.swf", "run --jobs trace.swf --set monitoring.file=trace.swf"),
        ("s.toml", "run s.toml --set monitoring.file=s.toml"),
        ("out/jobs.csv", "run s.toml --set monitoring.file=out/jobs.csv"),
        ("trace.swf", "export out --format swf --out trace.swf"),
        ("out/drones.csv", "export out --format batsim --out out/drones.csv"),
        ("out/summary.json", "report out --out out/summary.json"),
        ("jobs.json", "generate access jobs.json --out ."),
    ],
)
def test_overwrite_spares_inputs_and_results(victim, command):
    swf([(0, 10, 1, 10)], 2, "trace.swf")
    write("s.toml", 'workload.files = ["trace.swf"]')
    write("jobs.json", '[{"QDate": 1, "RemoteWallClockTime": 1}]')
    cli("run", "s.toml", "--out", "out")
    table("out/pools.csv", [machine(2)])
    before = Path(victim).read_bytes()
    assert Path(victim).name in cli(*command.split(), "--overwrite", status=2)
    assert Path(victim).read_bytes() == before


def test_a_trace_that_is_replaced_during_the_run_is_noticed():
    def replace_and_look(simulator):
        table("jobs.csv", [job(0, 77777), job(5)])
        simulator.context.trace.attribute("requestcpus")

    with pytest.raises(lapis_sim.InputError, match="changed during the run"):
        with_event(replace_and_look).run()


def test_a_chosen_setting_goes_to_another_scheduler_and_a_default_does_not():
    jobs, other = [job(0), job(10)], {"scheduler.name": "easy"}
    chosen = scenario(
        jobs, [machine(2)], "classad", scheduler__interval=60, scheduler__autocluster=True
    )
    for source, second in (chosen, 60), (scenario(jobs, [machine(2)], "classad"), 10):
        stored = Scenario.load(write("stored.toml", lapis_sim.run(source).scenario_toml))
        assert [starts(lapis_sim.run(each.replace(other)))[1] for each in (source, stored)] == [
            second
        ] * 2


def test_explain_loads_code_only_when_told_to():
    write(
        "own.py",
        "import lapis_sim\nopen('ran', 'w').close()\nclass Own(lapis_sim.EasyScheduler): ...",
    )
    cli("run", "--jobs", swf([(0, 10, 1, 10)], 1), "--scheduler", "own.py:Own", "--out", "out")
    Path("ran").unlink()
    assert "--run-code" in cli("explain", "out", 1, status=2)
    assert not Path("ran").exists()
    assert "at once" in cli("explain", "out", 1, "--run-code")


def test_explain_tells_the_truth_of_slow_data_requeues_and_messages():
    files = {"files": 1, "per_job": 1, "file_size": 2}
    slow = simulate(
        [job(), job()], [machine()], workload__access=files, data__remote_throughput=0.01
    )
    assert "not enough cores" in lapis_sim.explain(slow, 2)
    down = {"cores": 2, "downtimes": [{"start": 500, "duration": 50, "announced": False}]}
    requeued = simulate([job(0, 900), job(10, 20)], None, "fcfs", pools__a=down)
    assert "after 50 s" in (told := lapis_sim.explain(requeued, 1))
    assert "came later" not in told
    alone = simulate([job()], None, None, grid={"message_delay": 60, "sites": {"a": {"cores": 2}}})
    assert "other jobs" not in lapis_sim.explain(alone, 1)


@pytest.mark.parametrize(
    ("terms", "start"),
    [
        ({"downtimes": [{"start": 150, "duration": "30 d"}]}, 150 + 30 * 86400),
        ({"boot_delay": "9 d"}, 9 * 86400 + 100),
    ],
)
def test_waiting_for_drones_that_are_known_to_come_is_no_stall(terms, start):
    assert (
        starts(simulate([job(0), job(200)], None, "fcfs", pools__a={"cores": 1} | terms))[1]
        == start
    )


def test_drones_that_come_and_go_for_ever_do_not_keep_a_run_from_ending():
    terms = {
        "cores": 1,
        "mtbf": "1 d",
        "repair_time": "1 d",
        "downtimes": [{"start": 9, "duration": 99, "every": "1 d"}],
    }
    result = simulate([job()], None, pools__a=terms, scheduler__machine_ad="START = time() < 0")
    assert result.summary["ended_by"] == "stall"


def test_every_drone_of_a_spanning_job_is_offered_again_after_a_drain():
    log = swf([(0, 1000, 7, 1000), (3000, 10, 8, 10)])
    drains = {"scheduler__retirement_time": "1 d", "scheduler__defrag": {"machines_per_hour": 12}}
    result = simulate(log, [machine(4, count=2)], "htcondor", **drains)
    assert (starts(result), column(result, "final_state")) == ([0, 3000], ["completed"] * 2)


def test_plan_takes_no_pool_that_kills_jobs():
    spot = {"dynamic": True, "cores": 1, "lifetime": 60}
    base = scenario(
        [job(0, 500)] * 3,
        None,
        "fcfs",
        pools={"own": {"cores": 1}, "spot": spot},
        placement__lifetimes=False,
        scheduler__max_requeues=0,
    )
    assert lapis_sim.plan(base, "pools.own.count", "max_waiting_time < 1 h", high=8).value == 3
    cut = scenario([job(0, 500, limit=9)], None, "fcfs", procs=1, workload__overrun="kill")
    assert lapis_sim.plan(cut, "procs", "max_waiting_time < 1 h").value == 1


def test_filter_keeps_the_size_of_a_dynamic_pool_and_the_gpus_of_sacct():
    write("sacct", "JobID|Submit|Elapsed|NCPUS|AllocTRES\n1|2024-05-06|01:00|1|gres/gpu=2\n")
    table("cloud", [machine(4, count=5, TotalSlotGPUs=2)])
    cli("filter", "--jobs", "sacct", "--dynamic-pool", "cloud", "--out", "clean")
    assert "5 drones with 20 cores" in cli("inspect", "clean/dynamic-pool.csv")
    assert column(simulate("clean/jobs.json", "clean/dynamic-pool.csv"), "requested_gpus") == [2]


def test_a_spanning_job_runs_at_its_slowest_drone_and_efficiency_ignores_speed():
    pools = {"fast": {"cores": 1, "speed": 2}, "slow": {"cores": 1, "speed": 0.5}}
    assert column(simulate(swf([(0, 100, 2, 100)]), None, pools=pools), "finish_time") == [200]
    result = simulate(
        [job(RemoteUserCpu=60)], None, pools__a=pools["fast"], data__remote_throughput=1
    )
    assert column(result, "cpu_efficiency") == [0.6]


def test_a_scenario_of_format_1_keeps_its_meaning():
    """The released program gave these times: CPU time to compute, and a lifetime that jobs outlast."""
    shutil.copytree(ROOT / "tests" / "stored" / "scenario-1", "old")
    result = lapis_sim.run("old/scenario.toml")
    assert result.jobs.select("starting_time", "finish_time").rows() == [(0, 400), (None, None)]
    assert lapis_sim.run(write("new.toml", result.scenario_toml)).jobs.equals(result.jobs)
    assert "format = 2" in result.scenario_toml


SHORT = "RemoteWallClockTime < 1000"


@pytest.mark.parametrize(
    ("in_job", "in_slot", "machine_ad"),
    [
        ({}, {}, f"Requirements = TARGET.{SHORT}"),
        ({"Short": SHORT}, {}, "Requirements = TARGET.Short"),
        ({"Requirements": SHORT}, {}, ""),
        ({}, {"Start": f"TARGET.{SHORT}"}, ""),
        ({}, {}, 'Requirements = eval(strcat("RemoteWall", "ClockTime")) < 1000'),
    ],
)
def test_expressions_of_format_1_go_on_seeing_outcomes(in_job, in_slot, machine_ad):
    write("history", ads(ad(1, run=5000, **in_job), ad(2, **in_job)))
    write("pool", ads(slot("slot1@n", 2, **in_slot)))
    keys = {"workload.files": ["history"], "pools.a.file": "pool"}
    keys["scheduler"] = {"name": "classad", "machine_ad": machine_ad}
    result = lapis_sim.run(Scenario.from_dict(keys | {"format": 1}))
    assert starts(result) == [None, 0]
    assert "see the future: remotewallclocktime" in result.summary["warnings"][0]
    assert starts(lapis_sim.run(write("new.toml", result.scenario_toml))) == [None, 0]
    assert starts(lapis_sim.run(Scenario.from_dict(keys))) == [0, 0]


def test_format_1_warns_of_no_foresight_that_is_not_used():
    keys = {"format": 1, "workload.files": [table("jobs.csv", [job()])], "procs": 1}
    result = lapis_sim.run(Scenario.from_dict(keys | {"scheduler": "classad"}))
    assert result.summary["warnings"] == []


def test_explain_names_the_release_when_an_old_result_does_not_replay():
    simulate([job(0), job(1)], [machine()]).save("out")
    table("pool.csv", [machine(2)])
    assert "earlier release" not in cli("explain", "out", 2, status=2)
    summary = Path("out/summary.json")
    summary.write_text(json.dumps(json.loads(summary.read_text()) | {"format": 1}))
    assert "earlier release" in cli("explain", "out", 2, status=2)


def test_workers_find_a_lapis_sim_that_was_imported_from_a_folder_since_left():
    """As in a notebook, where the working directory is on the path."""
    shutil.copytree(ROOT / "lapis_sim", "checkout/lapis_sim")
    write("checkout/lapis_sim/own.py", "")
    swf([(0, 100, 1, 100)], procs=1)
    write("study.toml", 'workload.files = ["log.swf"]\n[sweep]\nseed = [1]\n')
    code = "import os; from lapis_sim.cli.main import main; os.chdir('..'); main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "sweep", "study.toml", "--out", "out"],
        cwd="checkout",
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_scenario_of_format_2_keeps_its_meaning():
    result = lapis_sim.run(ROOT / "tests" / "stored" / "scenario-2" / "scenario.toml")
    assert starts(result) == [0, 180, 300, None]
