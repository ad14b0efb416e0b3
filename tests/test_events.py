"""Users' events, failing a job, the live view and the debug log."""

import io
import os
import pty
import re
import subprocess
import sys

import pytest
import usim
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, cli, column, job, machine, scenario, starts, swf, write

import lapis_sim
from lapis_sim import DebugLog, InputError, Simulator
from lapis_sim.scheduling.registry import BUILT_IN

NOTE = """
def note(simulator, what="", times=1):
    simulator.context.recorder.add_row("notes", time=simulator.now, what=what * times)

def stop(simulator, name):
    simulator.event(name).cancel()
"""


def long_run(**settings):
    return Simulator(scenario(swf([(0, 300, 1, 300)], 1), **settings))


def clock_into(times):
    return lambda simulator: times.append(simulator.now)


def test_an_event_at_10_every_50_cancelled_at_100():
    simulator, times = long_run(), []
    event = simulator.add_event(clock_into(times), 10, every=50)
    simulator.add_event(lambda _: event.cancel(), 100)
    assert simulator.run().summary["warnings"] == []
    assert (times, event.time) == ([10, 60], None)


@pytest.mark.parametrize(
    "ending", [[{"at": 100, "call": "note.py:stop", "args": "beat"}], {"until": "100 s"}]
)
def test_the_same_in_a_scenario_that_is_stored(ending):
    write("note.py", NOTE)
    beat = {"name": "beat", "at": 10, "every": 50, "call": "note.py:note", "args": ["a", 2]}
    events = [beat, *ending] if isinstance(ending, list) else [beat | ending]
    long_run(events=events).run("out")
    assert lapis_sim.run("out/scenario.toml").table("notes").rows() == [(10, "aa"), (60, "aa")]


def test_priority_decides_within_an_instant():
    write("note.py", NOTE)
    events = [
        {"at": 5, "call": "note.py:note", "args": {"what": what}, "priority": priority}
        for what, priority in zip("abcd", (2, 0, -1, 0), strict=True)
    ]
    simulator = long_run(events=events)

    async def waiting(simulator):
        simulator.context.recorder.add_row("notes", time=simulator.now, what="e")
        await (usim.time + 1)
        simulator.context.recorder.add_row("notes", time=simulator.now, what="f")

    simulator.add_event(waiting, 5, priority=1)
    assert [event.priority for event in simulator.events] == [-1, 0, 0, 1, 2]
    assert "".join(simulator.run().table("notes")["what"]) == "cbdeaf"


def test_the_last_setting_of_an_instant_is_that_of_the_highest_number():
    events = [{"at": 5, "set": {"depth": 7}, "priority": 1}, {"at": 5, "set": {"depth": 3}}]
    assert long_run(events=events).run().table("adaptations")["new"].to_list() == [3, 7]


def test_moving_and_changing_between_steps_and_from_within():
    simulator, seen = long_run(), []

    def note(simulator, what):
        seen.append((simulator.now, what))
        if simulator.now == 125:
            event.change(every=100, args=["c"])
        if simulator.now == 225:
            event.move(230)
        if simulator.now == 230:
            event.cancel()

    event = simulator.add_event(note, 10, 50, args=["a"])
    simulator.advance(20)
    assert event.time == 60
    event.move("75 s")
    event.change(args=["b"])
    simulator.run()
    assert seen == [(10, "a"), (75, "b"), (125, "b"), (225, "c"), (230, "c")]


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3, st.none() | st.integers(-1, 3)), max_size=9))
def test_events_come_as_a_sorted_list_says(plans):
    simulator, seen, expected = long_run(), [], []
    events = [
        simulator.add_event(lambda s, i: seen.append((s.now, i)), at, priority=first, args=[i])
        for i, (at, first, _, _) in enumerate(plans)
    ]
    for i, (at, _, priority, moved) in enumerate(plans):
        events[i].change(priority=priority)
        if moved is not None:
            events[i].cancel() if moved < 0 else events[i].move(moved)
        if moved != -1:
            expected.append((at if moved is None else moved, priority, i))
    simulator.run()
    assert seen == [(time, i) for time, _, i in sorted(expected)]


def test_a_cancelled_event_does_not_keep_a_stalled_run_going():
    simulator, ticks = long_run(stall_horizon=1000), []
    simulator.hold("1")
    simulator.add_event(clock_into(ticks), 0, 400)
    simulator.add_event(lambda s: s.release("1"), 1e6).cancel()
    assert (simulator.run().summary["ended_by"], ticks) == ("stall", [0, 400, 800])


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (
            {"call": "note.py:note", "args": [1, 2, 3]},
            "note cannot take the simulator and the args",
        ),
        ({"call": "note.py:stop"}, "missing a required argument: 'name'"),
        ({"set": {"depth": 1}, "args": [1]}, "`args` are for its `call`"),
        ({"call": "note.py:note", "at": 9, "until": 5}, "after its `until`"),
        ({"call": "note.py:note", "priority": "high"}, "expected a number"),
        ({"call": "note.py:note", "name": "x"}, "two events have the name 'x'"),
        ({"call": "note.py:stop", "args": "y"}, "there is no event 'y'"),
    ],
)
def test_bad_events_are_refused(event, cause):
    write("note.py", NOTE)
    with pytest.raises(InputError, match=cause):
        long_run(events=[event, event]).run()


def test_an_event_cannot_move_into_the_past():
    simulator = long_run()
    event = simulator.add_event(print, 50)
    simulator.advance(20)
    with pytest.raises(InputError, match="at 10 s, since it is 20 s"):
        event.move(10)
    assert event.time == 50
    simulator.close()


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {"slurm"}))
def test_a_running_job_fails(name):
    simulator = Simulator(scenario([job(0, 1000), job(0, 100)], [machine()], name))
    simulator.advance(120)
    with pytest.raises(lapis_sim.PolicyError, match="failed job 2 at 120 s, but it is waiting"):
        simulator.fail(2)
    simulator.add_event(lambda simulator: simulator.fail(1, "bad disk"), 180)
    result = simulator.run()
    assert lapis_sim.check(result) == []
    assert result.jobs.select("final_state", "reason", "finish_time").row(0) == (
        "killed",
        "bad disk",
        180,
    )
    assert (starts(result)[1], column(result, "final_state")[1]) == (180, "completed")
    assert result.summary["jobs_lost"] == 1


def test_a_failed_job_is_resubmitted_if_the_scenario_says_so():
    simulator = long_run(scheduler__resubmits=1)
    simulator.add_event(lambda simulator: simulator.fail(1), 40)
    result = simulator.run()
    assert (starts(result), column(result, "final_state")) == ([40], ["completed"])
    assert (result.attempts["reason"].to_list(), result.summary["jobs_lost"]) == (["failed"], 0)


def test_a_policy_fails_a_job():
    class Impatient(lapis_sim.FcfsScheduler):
        def make_pass(self):
            for running in list(self.drone_list[0].jobs) if self.job_queue else ():
                self.fail_job(running)
            super().make_pass()

    result = lapis_sim.run(jobs=swf([(0, 99, 1, 99), (7, 9, 1, 9)], 1), scheduler=Impatient)
    assert (starts(result), column(result, "final_state")) == ([0, 7], ["killed", "completed"])


@pytest.mark.parametrize("example", ["slurm-site", "grid-central.toml", "cache.toml"])
def test_a_job_of_an_example_fails(example):
    simulator = Simulator(ROOT / "examples" / example, settings={"workload.count": 30})
    while not simulator.state.running_jobs:
        simulator.advance(simulator.now + 30)
    running = next(job for drone in simulator.scheduler.drone_list for job in drone.jobs)
    simulator.fail(running)
    result = simulator.run()
    assert (column(result, "reason")[running.row], lapis_sim.check(result)) == ("failed", [])


def test_the_state_by_hand():
    simulator = Simulator(scenario(swf([(0, 99, 3, 99), (2, 9, 2, 9), (5, 7, 4, 7)], 4)))
    simulator.advance(10)
    state = simulator.state
    assert (state.now, state.waiting_jobs, state.running_jobs) == (10, 2, 1)
    assert (state.cores, state.used_cores, state.utilisation) == (4, 3, 0.75)
    assert (state.waiting_cores, state.longest_wait, state.shortest_estimate) == (6, 8, 7)
    simulator.close()


def test_the_live_view_on_a_terminal():
    write("slow.py", "import time\ndef nap(simulator): time.sleep(0.8)\n")
    write("slow.toml", 'events = [{at = 10, call = "slow.py:nap"}]\n')
    log = swf([(0, 99, 3, 99), (2, 9, 2, 9), (5, 7, 4, 7)], 4)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "lapis_sim", "run", "slow.toml", "--jobs", log]
    wide = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=wide, check=True)
    shown = os.read(screen, 65536).decode()
    os.close(screen), os.close(terminal)
    assert re.search(r"10 s: +2 wait, +1 run, +75% used", shown)


def test_debug_levels_5_and_6_name_the_code():
    write("breaks.py", "def fail(simulator): simulator.fail(1)\n")

    def lines(level):
        events = [{"at": 5, "call": "breaks.py:fail"}]
        built = scenario(swf([(0, 9, 3, 9), (1, 9, 4, 9), (2, 1, 1, 1)], 4), events=events)
        lapis_sim.run(built, monitors=[DebugLog(level, stream := io.StringIO())])
        return stream.getvalue().splitlines()

    four, five, six = map(lines, (4, 5, 6))
    assert [line.partition("  [")[0] for line in five] == four
    assert all(re.search(r"  \[lapis_sim[\w.]+:[\w.<>]+\]$", line) for line in five)
    assert all(long.startswith(short[:-1]) for short, long in zip(five, six, strict=True))
    assert "backfill.easy:EasyScheduler." in next(line for line in five if "reservation" in line)
    assert "EasyScheduler._backfill" in next(line for line in six if "job 3 starts" in line)
    assert "< breaks.py:fail <" in next(line for line in six if "killed" in line)
    assert "pytest" not in "".join(six)
    assert "[lapis_sim.simulator:Simulator._begin]" in cli("cqsim", "-j", "log.swf", "-v", 5)
