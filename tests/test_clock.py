from contextlib import closing

import pytest
import usim
from hypothesis import given
from hypothesis import strategies as st

from lapis_sim.engine.clock import ARRIVAL, END, OBSERVE, PASS, Alarm, Clock
from lapis_sim.support.first_fit import FirstFitList


def run(clock, *processes):
    with closing(clock), clock.entered():
        for process in processes:
            clock.spawn(process)
        clock.advance(1e9)


def alarm_at(clock, time):
    alarm = Alarm(clock)
    clock.call_at(time, PASS, alarm.ring)
    return alarm


def test_an_instant_runs_by_phase_whatever_the_order_of_scheduling():
    clock, seen = Clock(), []

    async def process():
        await (usim.time + 5)
        seen.append("process")
        await usim.instant
        seen.append("process again")

    for phase, name in (OBSERVE, "observe"), (PASS, "pass"), (ARRIVAL, "arrival"), (END, "end"):
        clock.call_at(5.0, phase, seen.append, name)
    run(clock, process())
    assert seen == ["end", "arrival", "process", "process again", "pass", "observe"]


def test_an_alarm_rings_at_exactly_its_time():
    clock, seen = Clock(), []
    assert 0.2 + (0.9 - 0.2) != 0.9

    async def process():
        for time in 0.2, 0.9:
            await alarm_at(clock, time)
            seen.append(usim.time.now)

    run(clock, process())
    assert seen == [0.2, 0.9]


def test_an_interrupted_sleeper_is_not_woken_by_its_old_alarm():
    clock, seen = Clock(), []

    async def process():
        async with usim.until(usim.time + 3):
            await alarm_at(clock, 5.0)
        await (usim.time + 10)
        seen.append(usim.time.now)

    run(clock, process())
    assert seen == [13]


def test_tasks_that_never_started_can_be_cancelled_and_closed():
    seen = []

    async def never():
        seen.append("ran")

    async def process():
        async with usim.Scope() as scope:
            scope.do(never()).cancel()
        with pytest.raises(KeyError):  # noqa: PT012
            async with usim.Scope() as scope:
                scope.do(never())
                raise KeyError
        seen.append("done")

    run(Clock(), process())
    assert seen == ["done"]


def test_a_failure_in_a_nested_task_arrives_as_itself():
    async def fail():
        raise KeyError("mine")

    async def process():
        async with usim.Scope() as scope:
            scope.do(fail())

    with pytest.raises(KeyError, match="mine"):
        run(Clock(), process())


@given(st.randoms(use_true_random=True))
def test_first_fit_list_equals_a_scan(random):
    entries, plain = FirstFitList(), []
    for step, order in enumerate(random.sample(range(1000), 400)):
        plain = sorted([*plain, (order, random.randrange(50), random.randrange(50), object())])
        entries.add(next(entry for entry in plain if entry[0] == order))
        for _ in range(random.choice([0, 0, 1]) if step < 250 else min(len(plain), 3)):
            entries.remove(plain.pop(random.randrange(len(plain))))
        width, height, after = (
            random.randrange(20),
            random.randrange(50),
            random.randrange(-300, 999),
        )
        fitting = (e for e in plain if e[0] > after and e[1] <= width and e[2] <= height)
        assert entries.first(width, height, (after, 99)) == next(fitting, None)
        assert entries.head == next(iter(plain), None)
