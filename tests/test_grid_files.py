"""A grid's transfer requests, storage speeds, output and unknown files."""

import polars as pl
import pytest
import usim
from grid_support import FILES, GB, MODELS, ONE, STORE, WIRE, links, on_grid, task
from support import cli, column, starts

import lapis_sim

SITES = {"a": {"cores": 1}, "s": {}}
TWO_FILES = {"large": (100, "s"), "small": (10, "s")}
REQUESTS = [
    {"file": "large", "to": "a", "deadline": 1000},
    {"file": "small", "to": "a", "deadline": 30},
]


def moved(result, *more):
    return result.table("transfers").select("start", "end", "state", *more).rows()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [(0, 100, "completed"), (100, 110, "late")]),
        ({"late_transfers": "refuse"}, [(0, 100, "completed"), (None, None, "refused")]),
        ({"transfer_algorithm": "edf"}, [(10, 110, "completed"), (0, 10, "completed")]),
        ({"transfer_algorithm": "smallest"}, [(10, 110, "completed"), (0, 10, "completed")]),
    ],
)
def test_requests_are_booked_in_the_order_of_their_algorithm(model, keys, expected):
    result = on_grid([task()], SITES, WIRE, TWO_FILES, transfers=REQUESTS, model=model, **keys)
    assert moved(result) == expected
    assert result.summary["makespan"] == 10


def test_a_request_from_python_shares_links_and_files_with_jobs():
    asked = []

    async def ask(simulator):
        await (usim.time + 1)
        asked.extend(simulator.scheduler.grid.request_transfer(name, "a", 6) for name in "xy")

    jobs = [task(files="x"), task(50, files="y")]
    result = on_grid(jobs, STORE, WIRE, FILES, [ask], replication="none")
    assert [(each.end, each.state, each.reason) for each in asked] == [
        (4, "completed", "it was on its way"),
        (8, "late", ""),
    ]
    assert (starts(result), result.summary["bytes_staged"]) == ([4, 50], 8 * GB)
    assert result.summary["transfer_requests"] == {"completed": 1, "late": 1}
    assert "1 completed, 1 late" in repr(result)


def test_a_request_waits_for_room_or_is_refused():
    requests = [{"file": name, "to": site, "at": 1} for name, site in ("za", "wa", "zb")]
    sites, files = STORE | {"b": {}}, FILES | {"w": (11, "s")}
    result = on_grid([task(files="xy")], sites, WIRE, files, transfers=requests)
    assert moved(result, "reason")[:3] == [
        (18, 22, "completed", None),
        (None, None, "refused", "there is no room for the file"),
        (None, None, "refused", "no path leads to the file"),
    ]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"file": "q"}, "no site has the file 'q'"),
        ({"to": "q"}, "no site 'q'"),
        ({"at": 9, "deadline": 5}, "not before"),
    ],
)
def test_bad_requests_are_refused(request_, message):
    with pytest.raises(lapis_sim.InputError, match=message):
        on_grid([task()], STORE, WIRE, FILES, transfers=[{"file": "x", "to": "a"} | request_])


def test_a_run_that_is_cut_short_judges_only_what_is_decided():
    jobs = [task(0, 10), task(0, 10, 15), task(0, 100), task(1000)]
    result = on_grid(jobs, SITES, WIRE, TWO_FILES, more={"until": 50}, transfers=REQUESTS)
    assert result.summary["satisfiability"] == 1 / 2
    assert moved(result) == [(0, None, "unfinished"), (None, None, "unfinished")]


@pytest.mark.parametrize("model", MODELS)
def test_a_job_reads_its_files_at_the_speed_of_its_own_storage(model):
    jobs = [task(0, 100, within, "x") for within in (1099, 1100, 9999)]
    slow = {"data__storages__a__read_speed": 0.01}
    result = on_grid(jobs, {"a": {"cores": 2}}, None, {"x": (10, "a")}, more=slow, model=model)
    assert starts(result) == [None, 1000, 2000]


def test_only_the_used_part_is_read_and_each_file_has_its_access_time():
    files = {"x": {"filesize": 10, "usedsize": 2}, "y": {"filesize": 1}}
    store = {"data__storages__a": {"read_speed": 1, "access_time": 20}}
    assert starts(on_grid([task() | {"Inputfiles": files}], ONE, more=store)) == [43]


@pytest.mark.parametrize(
    "entry", [{"a": {"access_time": 20}}, {"disk": {"site": "a", "write_speed": 1}}]
)
def test_a_storage_entry_keeps_its_sites_size(entry):
    sites = {"a": {"cores": 1, "storage": 3}, "s": {}}
    result = on_grid([task(files="x")], sites, WIRE, FILES, more={"data__storages": entry})
    assert column(result, "reason") == ["there is no room for its files in time"]


def writing(size, **fields):
    return task(**fields, Outputfiles={"o": {"filesize": size}})


@pytest.mark.parametrize("model", MODELS)
def test_output_needs_room(model):
    sites = {"a": {"cores": 4, "storage": 100}}
    result = on_grid([writing(size) for size in (500, 60, 60, 40)], sites, model=model)
    assert starts(result) == [None, 0, 10, 0]
    assert result.summary["bytes_written"] == 160 * GB


def test_output_goes_where_it_fits_beside_the_input_and_evicts_copies():
    sites, wires = STORE | {"b": {"cores": 1}}, links(s_a=1, s_b=0.1)
    result = on_grid([writing(7, files="x")], sites, wires, FILES)
    assert column(result, "site") == ["b"]
    result = on_grid(
        [task(files="x"), task(20), task(40, files="x")],
        STORE,
        WIRE,
        FILES,
        more={"data__output_size": 6},
    )
    assert starts(result) == [4, 20, 40]
    result = on_grid(
        [task(files="x"), writing(7, submit=20), task(40, files="x")], STORE, WIRE, FILES
    )
    assert starts(result) == [4, 20, 44]


def test_output_is_written_by_the_deadline():
    jobs = [writing(5, within=within) for within in (59, 60, 200)]
    result = on_grid(jobs, {"a": {"cores": 2}}, more={"data__storages__a__write_speed": 0.1})
    assert column(result, "reason")[0] == "its output cannot be written in time"
    assert moved(result, "kind") == [
        (10, 60, "completed", "write"),
        (60, 110, "completed", "write"),
    ]


def test_a_file_that_no_site_has_is_named_and_gets_no_copy():
    jobs = [task() | {"Inputfiles": {"typo": {"filesize": 1}}}, task(files="x")]
    result = on_grid(jobs, STORE, WIRE, FILES)
    assert column(result, "reason") == ["no site has one of its files: typo", None]
    assert "typo" in result.summary["warnings"][0]
    assert "typo" in lapis_sim.explain(result, 1)
    scattered = on_grid(jobs, STORE, WIRE, FILES, unlisted_files="scatter").summary
    assert (scattered["satisfiability"], scattered["assumptions"]["files_placed_by_chance"]) == (
        1,
        1,
    )
    assert starts(on_grid([task(files="x")], ONE)) == [None]


def test_what_has_no_size_is_reported():
    origin = {"data__storages__s": {"kind": "origin"}}
    summary = on_grid([task(files="q", Outputfiles=["o"])], STORE, WIRE, more=origin).summary
    assert summary["warnings"] == ["nothing states the size of q"]
    assert summary["assumptions"]["jobs_with_output_of_no_size"] == 1


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"state": pl.lit("completed")}, "against its deadline"),
        ({"bytes": pl.col("bytes") * 2}, "outside any reservation"),
        ({"bytes": pl.col("bytes") / 2}, "bytes_staged is"),
        ({"end": pl.col("end") + 1}, "ends after its job has started"),
        ({"requested": pl.lit(500.0)}, "runs backwards"),
        ({"state": pl.lit("refused")}, "transfer_requests is"),
    ],
)
def test_check_covers_transfers(change, fault):
    result = on_grid(
        [task(200, files="x"), task()], SITES, WIRE, TWO_FILES | FILES, transfers=REQUESTS
    )
    result.save("out")
    result.table("transfers").with_columns(**change).write_csv("out/transfers.csv")
    assert fault in cli("check", "out", status=1)


def test_a_reservation_evicts_a_copy_that_the_policy_would_keep():
    jobs = [task(20 * n, files=name) for n, name in enumerate("xxxyyyz")]
    result = on_grid(jobs, STORE, WIRE, FILES, more={"data__eviction": "lapis"})
    assert (starts(result)[-1], result.table("sites")["evictions"][0]) == (124, 1)
