from pathlib import Path

import pytest
from support import ROOT, cli, job, machine, simulate, swf, write

import lapis_sim
from lapis_sim import explain

#: On 4 processors: 1 runs, 2 needs all, and 3 would fit now but run into 2's reservation
QUEUE = [(0, 100, 2, 100, 7), (10, 50, 4, 50, 8), (20, 200, 2, 200, 9)]


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_it_names_the_reservation_in_the_way(policy):
    story = explain(simulate(swf(QUEUE, 4), None, policy), 3)
    assert "80 s (62%): there was room, but starting it would have delayed a reservation" in story
    assert "that of job 2 (owner 8, 4 cores) for day 0, 00:01:40" in story
    assert "50 s (38%): not enough cores free" in story


def test_it_names_the_head_under_fcfs():
    assert "for 80 s, the first was job 2" in explain(simulate(swf(QUEUE, 4), None, "fcfs"), "3")


def test_it_names_the_short_resource_and_the_cycle():
    jobs = [job(0, 90, memory=900, Owner="ann"), job(0, 10, memory=900)]
    story = explain(simulate(jobs, [machine(4, memory=1000)]), 2)
    assert "90 s (75%): not enough memory free" in story
    assert "100 MiB memory; owner ann held the most" in story
    assert "30 s (25%): there was room, but the next scheduling cycle had not come" in story


@pytest.mark.parametrize("policy", ["classad", "htcondor"])
def test_it_names_the_clause_and_counts_the_drones(policy):
    pool = [machine(Flavour="a"), machine(count=3, Flavour="b")]
    ad = 'Requirements = TARGET.Cpus > 0 && TARGET.Flavour == "a"'
    story = explain(simulate([job(0, 600), job()], pool, policy, scheduler__job_ad=ad), 2)
    assert 'job requirement `TARGET.Flavour == "a"` fails on 3 of the 3 drones' in story


def test_it_names_a_concurrency_limit():
    jobs, limits = [job(0, 600, ConcurrencyLimits="lic")] * 2, {"lic": 1}
    result = simulate(jobs, [machine(2)], "htcondor", scheduler__concurrency_limits=limits)
    assert "10.0 min (100%): the concurrency limit lic was used up" in explain(result, 2)


def test_jobs_that_never_ran():
    log = swf([(0, 100, 4, 100), (1, 5, 9, 5), (2, -1, 1, 5), (3, 5, 1, 5), (900, 5, 1, 5)], 4)
    result = simulate(log, None, "easy", until=50)
    assert "It was rejected" in explain(result, 2)
    assert "line 4) was not simulated: no positive run time" in explain(result, 3)
    assert "47 s (100%): not enough cores free" in explain(result, 4)
    assert "The run had ended by then" in explain(result, 5)
    with pytest.raises(lapis_sim.InputError, match="no job 6"):
        explain(result, 6)


def test_a_grid_says_what_each_site_lacked():
    result = lapis_sim.run(ROOT / "examples/grid-central.toml", settings={"workload.count": 40})
    refused = result.jobs.filter(reason="its files cannot arrive in time")["job_id"][0]
    assert "t1-1: its files cannot arrive in time; jobs with reservations on its links" in explain(
        result, refused
    )


def test_a_changed_trace_is_noticed_and_the_replay_writes_nothing():
    cli("run", "--jobs", swf(QUEUE, 4), "--set", "monitoring.file=log.json", "--out", "r")
    Path("log.json").unlink()
    assert "Why it waited" in cli("explain", "r", 3)
    assert not Path("log.json").exists()
    swf([(0, 30, 2, 30), *QUEUE[1:]], 4)
    assert "the replay differs" in cli("explain", "r", 3, status=2)
    swf([*QUEUE[:2], (20, 200, 1, 200, 9)], 4)
    assert "the replay differs" in cli("explain", "r", 3, status=2)


@pytest.mark.parametrize(
    "call", ["queue, score='-n', **settings", "queue, **{'score': '-n'} | settings"]
)
def test_a_subclass_that_fixes_a_setting_is_replayed_as_it_ran(call):
    code = f"class Own(EasyScheduler):\n def __init__(self, queue, **settings): super().__init__({call})"
    own = write("own.py", f"from lapis_sim import EasyScheduler\n{code}") + ":Own"
    assert "started at once" in explain(simulate(swf(QUEUE, 4), None, own), 3)


def test_a_job_that_was_lost_with_its_drone():
    pool = {"cores": 1, "downtimes": [{"start": 50, "duration": 100, "announced": False}]}
    story = explain(simulate([job(0, 100)], None, "fcfs", pools={"p": pool}), 1)
    assert "It ran from day 0, 00:00:00 to day 0, 00:00:50" in story
    assert "100 s (100%): no drone that is large enough was up" in story
