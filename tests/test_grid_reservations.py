"""Reservations of one's own, and the hold that comes before a commit."""

import polars as pl
import pytest
import usim
from grid_support import FILES, GB, MODELS, ONE, PAIR, STORE, WIRE, links, on_grid, placed, task
from support import cli, column, job, refusal, starts, write

import lapis_sim

FOUR = {"a": {"cores": 4}}
HELD = {"start": 50, "duration": 200}


def reserved(*reservations):
    return {"reservations": list(reservations)}


def at(time, action):
    async def process(simulator):
        await (usim.time + time)
        action(simulator.scheduler.grid, simulator)

    return process


def rows_of(result, holder):
    kept = result.table("reservations").filter(holder=holder)
    return kept.select("resource", "start", "end", "amount").rows()


@pytest.mark.parametrize("model", MODELS)
def test_cores_are_reserved_by_a_key_or_a_call(model):
    jobs = [task(0, 100, cores=4)]
    by_key = on_grid(jobs, FOUR, more=reserved(HELD | {"site": "a", "cores": 4}), model=model)
    call = at(0, lambda grid, _: grid.reserve("cores", "a", 50, 200, 4, holder="me"))
    by_call = on_grid(jobs, FOUR, processes=[call], model=model)
    assert starts(by_key) == starts(by_call) == [250]
    assert (
        rows_of(by_key, "the reservation 1")
        == rows_of(by_call, "me")
        == [("cores:a-1", 50, 250, 4)]
    )


def test_guests_take_the_reserved_cores_first_and_others_get_the_rest():
    jobs = [task(0, 100, cores=2, Owner=owner) for owner in ("bob", "bob", "ann", "ann")]
    result = on_grid(jobs, FOUR, more=reserved(HELD | {"cores": 2, "users": ["ann"]}))
    assert starts(result) == [0, 100, 0, 100]
    assert rows_of(result, "the reservation 1") == [("cores:a-1", 200, 250, 2)]


@pytest.mark.parametrize(
    ("key", "call", "start"),
    [
        ({"link": "s_a"}, ("link", "s_a", 2, 20, 1), 26),
        ({"link": "s_a", "bandwidth": 0.5}, ("link", "s_a", 2, 20, 0.5), 26),
        ({"site": "a", "storage": 7}, ("storage", "a", 2, 20, 7), 26),
        ({"site": "a", "storage": 6}, ("storage", "a", 2, 20, 6), 4),
    ],
)
def test_storage_and_links_are_reserved_by_a_key_or_a_call(key, call, start):
    grid = [task(files="x")], STORE, WIRE, FILES
    by_key = on_grid(*grid, more=reserved({"start": 2, "duration": 20} | key))
    by_call = on_grid(*grid, [at(0, lambda grid, _: grid.reserve(*call))])
    assert starts(by_key) == starts(by_call) == [start]
    assert (
        rows_of(by_key, "the reservation 1")[0][3] == rows_of(by_call, "own")[0][3] == call[-1] * GB
    )


def test_a_transfer_fits_between_repeats_or_is_refused():
    often = reserved({"link": "s_a", "start": 0, "duration": 5, "every": 10})
    files = FILES | {"z": (6, "s")}
    result = on_grid([task(files="xy"), task(files="z")], STORE, WIRE, files, more=often)
    assert (starts(result), column(result, "reason")[1]) == (
        [19, None],
        "its files cannot arrive in time",
    )


def test_reserved_storage_evicts_copies_and_a_reserved_link_slows_a_push():
    both = reserved(
        {"site": "a", "storage": 9, "start": 20, "duration": 5},
        {"link": "s_a", "bandwidth": 0.5, "start": 50, "duration": 99},
    )
    push = at(60, lambda grid, _: grid.transfers.push("y", grid.sites["a"]))
    result = on_grid([task(files="x"), task(30, 50, files="x")], STORE, WIRE, FILES, [push], both)
    assert result.table("transfers").select("file", "end").rows() == [
        ("x", 4),
        ("x", 34),
        ("y", 68),
    ]


def test_a_call_gets_all_or_nothing_and_can_be_undone():
    def reserve(grid, _):
        assert grid.reserve("cores", "a", 0, 100, 4) is None
        assert grid.reserve("cores", "a", 0, 100, 2, speed=2) is None
        assert grid.reserve("cores", "a", 400, 200, 3) is None  # the scenario has one
        fast = grid.reserve("cores", "a", 0, 100, 1, speed=2)
        assert [part.resource.name for part in fast.parts] == ["cores:fast-1"]
        assert grid.reserve("cores", "a-1", 0, 100, 2, commit=False).state == "held"
        grid.reservations.cancel(fast)

    more = {"pools__fast": {"cores": 1, "site": "a", "speed": 2}} | reserved(
        {"start": 500, "duration": 9, "cores": 1}
    )
    jobs = [task(), task(cores=2), task(61, cores=2, within=10)]
    assert starts(on_grid(jobs, {"a": {"cores": 2}}, processes=[at(0, reserve)], more=more)) == [
        0,
        100,
        61,
    ]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ([{"link": "s_b"}], "no link 's_b'"),
        ([{"storage": 1, "site": "b"}], "no site 'b'"),
        ([{"storage": 1}], "needs an amount and a `site`"),
        ([{"bandwidth": 1}], "needs a `link`"),
        ([{"link": "s_a", "users": ["ann"]}], "has no `users`"),
        ([{"storage": 6, "site": "a"}] * 2, "takes more of storage:a than is left"),
        ([{"cores": 3, "site": "a"}], "lacks 1 cores"),
    ],
)
def test_bad_reservations_are_refused(stated, message):
    with pytest.raises(lapis_sim.InputError, match=message):
        on_grid([task()], STORE, WIRE, more=reserved(*(HELD | each for each in stated)))


def test_only_a_grid_reserves_links():
    assert "need a [grid]" in refusal(
        [job()], None, "fcfs", procs=1, reservations=[HELD | {"link": "l"}]
    )


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("undo", ["cancel", "release"])
@pytest.mark.parametrize("when", [1, 6, 10])
def test_a_job_whose_reservation_is_cancelled_is_planned_anew(model, undo, when):
    """While its first file moves, while its second does, and while it runs."""

    def displace(grid, simulator):
        getattr(grid.reservations, undo)(grid.reservation_of(simulator.job(1)))
        assert grid.reserve("cores", "a", when, 50 - when, 2)

    result = on_grid([task(files="xy")], STORE, WIRE, FILES, [at(when, displace)], model=model)
    assert (starts(result), result.summary["bytes_staged"]) == ([50], 8 * GB)


def far_job(**fields):
    return task(0, 100, files="x", **fields)


@pytest.mark.parametrize(
    ("model", "span", "start"),
    [("central", 5, 14), ("hierarchical", 10, 24), ("distributed", 10, 14)],
)
def test_a_hold_spans_the_messages_and_can_expire(model, span, start):
    def run(**hold):
        return on_grid([far_job()], STORE, WIRE, FILES, model=model, message_delay=5, **hold)

    assert starts(run()) == starts(run(hold_time=span)) == [start]
    for too_short in 0.001, span - 0.1:
        result = run(hold_time=too_short)
        assert column(result, "reason") == ["its hold expired before the commit came"]
        assert result.summary["bytes_staged"] == 0


def test_a_hold_blocks_others_until_it_expires():
    # Held 5 to 8, 6 to 9 and 9 to 12, if the cores are free
    jobs = [task(submit, 100, 115) for submit in (0, 1, 4)]
    result = on_grid(jobs, ONE, message_delay=5, hold_time=3)
    expired = "its hold expired before the commit came"
    assert column(result, "reason") == [expired, "no cores are free in time", expired]


def test_the_usual_hold_outlasts_slow_messages():
    assert starts(on_grid([task()], ONE, model="hierarchical", message_delay=100)) == [400]


def refusing(condition):
    write(
        "picky.py",
        "import lapis_sim\n"
        "class Picky(lapis_sim.ReservationService):\n"
        "    def commit(self, reservation):\n"
        f"        return not ({condition}) and super().commit(reservation)\n",
    )
    return {"reservation": "picky.py:Picky"}


@pytest.mark.parametrize("model", MODELS)
def test_a_refused_commit_frees_the_cores(model):
    jobs = [task(0, 100, cores=4), task(1, 100, 120, cores=4)]
    result = on_grid(jobs, FOUR, services=refusing("reservation.holder == '1'"), model=model)
    assert result.jobs.select("starting_time", "finish_time", "reason").rows() == [
        (None, None, "its reservation was refused"),
        (1, 101, None),
    ]


@pytest.mark.parametrize(("model", "start"), [("central", 4), ("hierarchical", 8)])
def test_after_a_failed_commit_the_next_site_is_tried(model, start):
    services = refusing("reservation.parts[0].resource.name == 'cores:a-1'")
    result = on_grid([task()], PAIR, links(a_b=1), services=services, model=model, message_delay=1)
    assert placed(result) == [("b", start)]


def test_a_file_still_comes_for_the_second_job_if_the_first_ones_commit_fails():
    jobs = [far_job(), task(0.5, files="x")]
    services = refusing("reservation.holder == '1'")
    assert starts(on_grid(jobs, STORE, WIRE, FILES, services=services, message_delay=1)) == [
        None,
        6,
    ]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda kept: kept.filter(holder="1"), "the reservation 1 is not kept"),
        (lambda kept: kept.with_columns(amount=pl.lit(1.0)), "the reservation 1 is not kept"),
        (lambda kept: kept.with_columns(start=pl.lit(50.0)), "beyond its capacity"),
    ],
)
def test_check_covers_own_reservations(change, fault):
    result = on_grid([task(0, 100, cores=4)], FOUR, more=reserved(HELD | {"cores": 2}))
    result.save("out")
    change(result.table("reservations")).write_csv("out/reservations.csv")
    assert fault in cli("check", "out", status=1)
