"""No built-in controller strands a job or a machine, and users' parts follow the clock."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from textwrap import indent

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli, job, scenario, simulate, starts, swf, table, write

from lapis_sim import Drone, Pool, Simulator
from lapis_sim.engine.clock import Clock
from lapis_sim.pools.services import Services
from lapis_sim.simulator import Interrupted

BY_LOAD = ["linear", "relative-supply", "cost"]
MINUTELY = {"controller_settings": {"interval": 60}}


def dynamic(cores=4, count=4, **keys):
    return {"dynamic": True, "cores": cores, "count": count, **keys}


def decorator(name, **settings):
    return {"decorators": [{"name": name, "settings": settings}]}


def wide(cores, scheduler="easy", **pools):
    return simulate(swf([(0, 100, cores, 100)]), None, scheduler, pools=pools, stall_horizon=9000)


def drones(result):
    """How many each pool had requested before the only job started."""
    early = result.drones.filter(result.drones["request_time"] <= starts(result)[0] - 1)
    return Counter(early["pool"])


@pytest.mark.parametrize("controller", ["relative-supply", "cost"])
def test_a_wide_job_gets_its_drones_once_the_first_is_seen_idle(controller):
    # The first drone is up at 30, the turn at 60 sees it idle, and two more are up at 90.
    result = wide(12, a=dynamic(controller=controller, boot_delay=30, **MINUTELY))
    assert (starts(result), drones(result)) == ([90], {"a": 3})


def test_a_job_that_spans_a_static_pool_gets_only_what_that_lacks():
    result = wide(16, own={"cores": 8}, a=dynamic(controller="cost", boot_delay=30))
    assert (starts(result), drones(result)) == ([90], {"own": 1, "a": 2})


def test_a_small_idle_drone_does_not_call_off_the_boot_of_a_large_one():
    pools = {
        "small": dynamic(1),
        "large": dynamic(8, boot_delay=500),
        "both": {"members": ["small", "large"], "controller": "cost"},
    }
    assert starts(simulate([job(cores=8)], None, "easy", pools=pools)) == [500]


@pytest.mark.parametrize(("scheduler", "start"), [("easy", 70), ("classad", 120)])
def test_a_drone_is_not_retired_before_the_scheduler_has_seen_it(scheduler, start):
    pool = dynamic(controller="relative-supply", boot_delay=70, idle_timeout=0)
    assert starts(wide(1, scheduler, a=pool)) == [start]


@pytest.mark.parametrize("controller", ["queue", *BY_LOAD])
def test_a_cap_holds_and_another_pool_makes_up_for_it(controller):
    capped = dynamic(controller=controller, **decorator("limiter", maximum=2))
    alone = wide(12, a=capped)
    assert (starts(alone), alone.summary["cores"] <= 8) == ([None], True)
    helped = wide(12, a=capped, dear=dynamic(price=1))
    assert helped.summary["jobs_completed"] == 1


def test_another_pool_makes_up_for_the_cap_of_a_users_decorator():
    write(
        "own.py",
        "from cobald.interfaces import PoolDecorator as Base\n"
        "class Two(Base):\n"
        "    @Base.demand.setter\n"
        "    def demand(self, value): self.target.demand = min(value, 2)\n",
    )
    result = wide(12, a=dynamic(**decorator("own.py:Two")), dear=dynamic(price=1, boot_delay=30))
    assert (starts(result), drones(result)) == ([30], {"a": 2, "dear": 1})


@pytest.mark.parametrize("controller", ["queue", "relative-supply", "cost"])
def test_a_demand_that_a_decorator_rounds_to_nothing(controller):
    result = wide(
        1, a=dynamic(controller=controller, boot_delay=5, **decorator("coarser", granularity=3))
    )
    assert (result.summary["jobs_completed"], drones(result)) == (1, {"a": 3})


def test_rounding_does_not_call_off_the_only_boot_again_and_again():
    # The demand is 0.7, 1.4, then 2.1 at 14 s; it soon falls back below the granularity.
    keys = {"controller": "linear", "controller_settings": {"interval": 7, "rate": 0.1}}
    pool = dynamic(count=1, boot_delay=200, **keys, **decorator("coarser", granularity=2))
    assert starts(wide(1, a=pool)) == [214]


def test_a_buffer_stores_no_debt_over_a_gap():
    pool = dynamic(count=1, controller="linear", **decorator("buffer", window=100))
    result = simulate([job(0, 50, 4), job(1_000_050, 50, 4)], None, "easy", pools={"a": pool})
    assert starts(result) == [100, 1_000_100]


def test_an_unused_group_does_not_renew_its_drones_for_ever():
    pools = {
        "a": dynamic(idle_timeout=0),
        "b": dynamic(idle_timeout=100),
        "both": {"members": ["a", "b"], "controller": "relative-supply", **MINUTELY},
    }
    result = simulate([job(0, 100, 4)] * 3 + [job(50_000)], None, "easy", pools=pools)
    assert result.drones.filter(result.drones["request_time"] < 50_000)["down_time"].max() < 1000


def test_an_unused_group_does_not_keep_drones_that_its_members_rounded_up():
    parts = (
        decorator("buffer", window=10)["decorators"] + decorator("limiter", maximum=1)["decorators"]
    )
    group = {
        "members": ["a", "b"],
        "controller": "relative-supply",
        "decorators": parts,
        **MINUTELY,
    }
    pools = {"a": dynamic(), "b": dynamic(), "both": group}
    result = simulate([job(0, 100), job(50_000)], None, "easy", pools=pools)
    # The turn at 120 finds the group unused, and the buffer passes that on at once.
    assert result.drones["down_time"].to_list()[:2] == [170, 120]


MEMBER = st.builds(
    dynamic,
    st.sampled_from([1, 2, 4, 8]),
    st.integers(1, 3),
    boot_delay=st.sampled_from([0, 30, 200]),
    idle_timeout=st.sampled_from([0, 20, 500]),
    price=st.integers(0, 1),
)
CONTROLLED = st.tuples(
    st.lists(MEMBER, min_size=1, max_size=3),
    st.sampled_from(["queue", *BY_LOAD]),
    st.sampled_from([7, 60]),
    st.none() | st.integers(1, 3),
    st.booleans(),
)


@settings(max_examples=max(settings().max_examples, 150))
@given(
    st.lists(CONTROLLED, min_size=1, max_size=2),
    st.sampled_from([0, 2, 4]),
    st.lists(st.tuples(st.integers(0, 1500), st.integers(1, 400), st.integers(1, 8)), max_size=4),
    st.booleans(),
    st.sampled_from(["fcfs", "easy", "conservative", "classad", "htcondor", "condor"]),
)
def test_every_job_that_the_pools_could_run_does_and_then_the_drones_go(
    controlled, static, jobs, spanning, scheduler
):
    pools, sizes = ({"own": {"cores": static}} if static else {}), [static]
    for number, (members, controller, interval, cap, buffered) in enumerate(controlled):
        keys = {"controller": controller, "decorators": []}
        if controller != "queue":
            keys["controller_settings"] = {"interval": interval}
        elif len(members) > 1:
            cap = buffered = None
        if cap:
            keys["decorators"].append({"name": "limiter", "settings": {"maximum": cap}})
        if buffered:
            keys["decorators"].append({"name": "buffer", "settings": {"window": 100}})
        named = {f"p{number}{n}": member for n, member in enumerate(members)}
        if len(members) > 1:
            pools |= named | {f"g{number}": {"members": list(named), **keys}}
        else:
            pools[f"p{number}"] = members[0] | keys
        sizes += sorted((m["cores"] for m in members for _ in range(m["count"])), reverse=True)[
            :cap
        ]
    widest = sum(sizes) if spanning else max(sizes)
    rows = sorted((at, run, max(widest * eighths // 8, 1)) for at, run, eighths in jobs)
    rows = [(0, 100, widest), *rows, (50_000, 1, 1)]
    trace = swf([(*row, row[1]) for row in rows]) if spanning else [job(*row) for row in rows]
    result = simulate(trace, None, scheduler, pools=pools, stall_horizon=10_000)
    assert result.summary["jobs_completed"] == len(rows)
    assert max(starts(result)[:-1]) < 20_000
    for pool, requested, down in result.drones.select("pool", "request_time", "down_time").rows():
        assert pool == "own" or requested >= 50_000 or down < 30_000


def own(body, head="async def run(self):"):
    """A controller whose `run` has this body and then asks for a drone."""
    write(
        "own.py",
        "import asyncio, socket, trio, usim\n"
        "from cobald.controller.linear import LinearController\n"
        f"class Own(LinearController):\n    {head}\n"
        + indent(f"{body}\nself.target.demand = 1\n", " " * 8),
    )
    return {"controller": "own.py:Own"}


@pytest.mark.parametrize(
    "body",
    [
        "from trio import sleep as nap\nawait nap(500)",
        "await trio.sleep(0)\nawait trio.sleep_until(trio.current_time() + 500)",
        "with trio.move_on_after(500):\n    await trio.sleep_forever()",
        "async with trio.open_nursery() as n:\n    n.start_soon(trio.sleep, 20)\n    n.start_soon(asyncio.sleep, 500)",
        "async def cut():\n    await trio.sleep(100)\n    scope.deadline = 500\n"
        "async with trio.open_nursery() as n:\n    n.start_soon(cut)\n    with trio.move_on_at(900) as scope:\n        await trio.sleep_forever()",
        "from asyncio import sleep\nawait sleep(0)\nawait sleep(await sleep(200, 300))",
        "await asyncio.sleep(100)\nawait asyncio.sleep(500 - asyncio.get_running_loop().time())",
        "await (usim.time + 200)\nawait trio.sleep(200)\nawait (usim.time + 100)",
        "async with usim.until(usim.time + 500):\n    await trio.sleep(900)",
    ],
)
def test_a_subclasses_own_run_follows_the_clock(body):
    assert starts(wide(1, a=dynamic(**own(body)))) == [500]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("await asyncio.gather()", "asyncio.gather"),
        ("await asyncio.Event().wait()", "asyncio.Event"),
        ("async with asyncio.timeout(5): pass", "asyncio.Timeout"),
        ("try: await asyncio.to_thread(print)\nexcept Exception: pass", "asyncio.to_thread"),
        ("asyncio.get_running_loop().call_soon(print)", "loop's call_soon"),
        ("await trio.to_thread.run_sync(print)", "trio.to_thread"),
        ("async with trio.open_nursery() as n: n.start_soon(trio.to_thread.run_sync, print)", "trio.to_thread"),
        ("async with trio.open_nursery() as n: n.start_soon(asyncio.sleep, 0)", "another library"),
        ("a, b = socket.socketpair()\nwith a, b: await trio.lowlevel.wait_readable(a)", "I/O"),
        ("while True: await trio.sleep(0)", "times in a second"),
        ("while True: await asyncio.sleep(1e-9)", "times in a second"),
        ("pass", "no `async def`"),
    ],
)  # fmt: skip
def test_what_cannot_follow_the_clock_is_refused_by_name(body, named):
    own(body, "def run(self):" if body == "pass" else "async def run(self):")
    write("s.toml", 'pools.a = {dynamic = true, cores = 1, controller = "own.py:Own"}')
    message = cli("run", "s.toml", "--jobs", table("jobs.csv", [job()]), "--out", "o", status=2)
    assert "Error: Own " in message
    assert named in message


@pytest.mark.parametrize("parent", ["LinearController", "RelativeSupplyController", "Buffer"])
def test_a_subclass_that_only_calls_super_acts_like_its_parent(parent):
    write(
        "own.py",
        "from cobald.controller.linear import LinearController\n"
        "from cobald.controller.relative_supply import RelativeSupplyController\n"
        "from cobald.decorator.buffer import Buffer\n"
        f"class Own({parent}):\n"
        "    async def run(self): await super().run()\n",
    )
    jobs = swf([(35 * n * n % 5000, 50 + 20 * (n % 11), 1 + n % 12, 300) for n in range(40)])

    def lives(name):
        keys = {"controller": name, "controller_settings": {"interval": 10}}
        if parent == "Buffer":
            keys = {"controller": "cost", **decorator(name, window=25)}
        result = simulate(jobs, None, "easy", pools={"a": dynamic(boot_delay=20, **keys)})
        assert result.summary["jobs_completed"] == 40
        return result.drones

    assert lives("own.py:Own").equals(lives(f"own.py:{parent}"))


class Crowd:
    """Twenty tasks that wake in the same instants, and note their order."""

    def __init__(self, target, log, then=None):
        self.target, self.log, self.then = target, log, then

    async def member(self, number, go):
        await go.wait()
        for _ in range(3):
            await trio.sleep(10)
            self.log.append((trio.current_time(), number))

    async def run(self):
        try:
            async with trio.open_nursery() as nursery:
                go = trio.Event()
                for number in range(20):
                    nursery.start_soon(self.member, number, go)
                await trio.sleep(5)
                go.set()
            self.target.demand = 1
            if self.then:
                self.then()
            await trio.sleep_forever()
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await trio.sleep(1000)
            raise
        finally:
            self.log.append("cleaned up")


IN_ORDER = [*((time, number) for time in (15, 25, 35) for number in range(20)), "cleaned up"]


def simulator_with(*controllers):
    simulator = Simulator(scenario([job()], scheduler="fcfs"))
    for controller in controllers:
        simulator.add_pool(Pool(partial(Drone, simulator.scheduler), capacity=1), controller)
    return simulator


def process_state():
    hooks, loop = sys.get_asyncgen_hooks(), asyncio._get_running_loop()
    with pytest.raises(RuntimeError):
        trio.current_time()
    return hooks, loop, signal.getsignal(signal.SIGINT), len(os.listdir("/dev/fd"))


def test_tasks_keep_their_order_in_runs_in_turn_in_threads_and_in_other_loops():
    logs = [[] for _ in range(8)]
    runs = [simulator_with(partial(Crowd, log=log)).run for log in logs]

    async def within(run):
        return run()

    results = [runs[0](), runs[1](), trio.run(within, runs[2]), asyncio.run(within(runs[3]))]
    with ThreadPoolExecutor(4) as threads:
        results += threads.map(lambda run: run(), runs[4:])
    assert logs == [IN_ORDER] * 8
    assert [starts(result) for result in results] == [[35]] * 8


def test_two_clocks_can_be_advanced_alternately():
    before, logs, clocks = process_state(), ([], []), (Clock(), Clock())
    parts = [Crowd(type("Target", (), {}), log) for log in logs]
    processes = [Services(clock, []).run(part) for clock, part in zip(clocks, parts, strict=True)]
    for clock, process in zip(clocks, processes, strict=True):
        clock.schedule(process)
    for time in range(0, 50, 4):
        for clock in clocks:
            clock.advance(time)
            assert process_state()[:3] == before[:3]
    for process in processes:
        process.close()
    assert (logs, process_state()) == ((IN_ORDER, IN_ORDER), before)


def fail():
    raise ZeroDivisionError


def press_ctrl_c(times):
    for _ in range(times):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("then", "error"),
    [
        (fail, ZeroDivisionError),
        (partial(press_ctrl_c, 1), Interrupted),
        (partial(press_ctrl_c, 2), KeyboardInterrupt),
    ],
)
def test_all_parts_are_shut_down_after_an_error_or_ctrl_c(then, error):
    logs, handler = ([], []), signal.signal(signal.SIGINT, signal.default_int_handler)
    simulator_with(partial(Crowd, log=[])).run()  # whatever opens files for good has done so
    simulator = simulator_with(partial(Crowd, log=logs[0]), partial(Crowd, log=logs[1], then=then))
    before = process_state()
    try:
        with pytest.raises(error):
            simulator.run()
        assert process_state() == before
    finally:
        signal.signal(signal.SIGINT, handler)
    assert logs == (IN_ORDER, IN_ORDER)


def test_an_error_in_the_clean_up_is_a_warning():
    keys = own("self.target.demand = 1\ntry: await trio.sleep_forever()\nfinally: 1 / 0")
    assert "Own failed as the run ended: ZeroDivision" in str(wide(1, a=dynamic(**keys)).summary)


@pytest.mark.parametrize(
    "wait",
    [
        "while True: await trio.sleep(7)",
        "async with trio.open_nursery() as n: n.start_soon(trio.sleep_forever)",
    ],
)
def test_a_part_that_ignores_its_cancellation_does_not_keep_the_run_from_ending(wait):
    body = f"self.target.demand = 1\nwith trio.CancelScope(shield=True):\n    {wait}"
    wide(1, a=dynamic())
    before = process_state()
    assert starts(wide(1, a=dynamic(**own(body)))) == [0]
    gc.collect()
    assert process_state() == before


def test_trio_is_not_imported_for_parts_that_do_not_need_it():
    write("s.toml", 'pools.a = {dynamic = true, cores = 1, controller = "cost"}')
    code = "import sys, lapis_sim; lapis_sim.run('s.toml', jobs=sys.argv[1]); assert 'trio' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, table("jobs.csv", [job()])], check=True)
