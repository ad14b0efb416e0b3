"""Shared bandwidth, caches and cache-aware matchmaking."""

import json
import random
from collections import Counter, OrderedDict
from fractions import Fraction
from functools import partial
from pathlib import Path

import pytest
import usim
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DATA,
    ROOT,
    cli,
    column,
    job,
    machine,
    needs_data,
    refusal,
    simulate,
    starts,
    table,
    write,
)

import lapis_sim
from lapis_sim.data.network import Channel, Network
from lapis_sim.engine.clock import PROCESS, Clock

GB = 1e9
SITE = [machine(8, sitename="s")]


def reads(*sizes, submit=0, run=1, rates=None, **fields):
    """Sizes in GB, as (name, size) or (name, size, used)."""
    files = {
        name: {"filesize": size, "usedsize": [*used, size][0], "hitrates": rates or {}}
        for name, size, *used in sizes
    }
    return job(submit, run, Inputfiles=files, **fields)


def with_data(jobs, pool=SITE, scheduler="easy", settings=None, **data):
    trace = write("jobs.json", json.dumps(jobs))
    data = data if "links" in data else {"remote_throughput": 1, **data}
    return simulate(trace, pool, scheduler, data=data, **(settings or {}))


def cache(size=100, speed=10, **more):
    return {"c": {"site": "s", "size": size, "read_speed": speed, **more}}


def ends(result):
    return column(result, "finish_time")


def in_turn(names, **data):
    """Which of these reads of 1 GB each, one after another, are hits."""
    jobs = [reads((name, 1), submit=10 * n) for n, name in enumerate(names)]
    return [int(amount > 0) for amount in column(with_data(jobs, **data), "bytes_from_cache")]


def test_a_link_is_shared_equally():
    # The first has 6 GB left at 4. Then each gets half, until the second is done at 8.
    assert ends(with_data([reads(("a", 10)), reads(("b", 2), submit=4)])) == [12, 8]


def test_a_job_ends_when_reading_and_computing_are_both_done():
    jobs = [
        reads(("a", 9, 3), ("b", 2), run=99, cores=2, RemoteUserCpu=cpu, submit=100 * n)
        for n, cpu in enumerate((4, 16))
    ]
    streamed = with_data([*jobs, job(200, 7, RemoteUserCpu=1)], compute_time="cpu")
    assert (column(streamed, "execution_time"), column(streamed, "cpu_efficiency")[:2]) == (
        [5, 8, 7],
        [0.4, 1],
    )
    assert column(with_data(jobs, calculation_efficiency=0.5), "execution_time") == [5, 16]
    assert column(with_data(jobs, staging="stage-in"), "execution_time") == [104, 104]
    assert column(with_data(jobs), "execution_time") == [99, 99]
    written = with_data(jobs, output_size=3, compute_time="cpu")
    assert (column(written, "execution_time"), written.summary["bytes_written"]) == (
        [8, 11],
        6 * GB,
    )


def test_a_miss_is_cached_once_its_transfer_ends_and_stored_once():
    result = with_data(
        [reads(("a", 4), submit=time) for time in (0, 2, 7, 20)], storages=cache(speed=4)
    )
    assert result.jobs.select("finish_time", "bytes_from_cache").rows() == [
        (6, 0),
        (8, 0),
        (8, 4 * GB),
        (21, 4 * GB),
    ]
    assert result.table("caches").select("used_gb", "files").row(0) == (4, 1)


def test_part_of_a_file():
    result = with_data(
        [reads(("a", 10, used), submit=20 * n) for n, used in enumerate((4, 2, 10, 10))],
        storages=cache(),
    )
    assert [amount / GB for amount in column(result, "bytes_from_remote")] == [4, 0, 6, 0]


def test_access_time_write_speed_and_latency():
    storages = cache(speed=2, write_speed=0.5, access_time=3) | {
        "o": {"kind": "origin", "site": "far", "access_time": 7}
    }
    links = {
        "one": {"sites": ["far", "hub"], "bandwidth": 9, "latency": 1},
        "two": {"sites": ["s", "hub"], "bandwidth": 1, "latency": 2},
    }
    result = with_data(
        [reads(("a", 4)), reads(("a", 4), submit=50)], storages=storages, links=links
    )
    assert column(result, "execution_time") == [7 + 3 + 8, 3 + 2]
    assert result.table("links").filter(link="two").select("traffic_gb", "load").row(0) == (
        4,
        4 / 55,
    )


def test_the_best_origin_that_holds_the_file_is_read():
    storages = {
        "near": {"kind": "origin", "site": "n", "holds": "raw/*"},
        "far": {"kind": "origin", "site": "f"},
    }
    links = {"n": {"sites": ["n", "s"], "bandwidth": 4}, "f": {"sites": ["f", "s"], "bandwidth": 1}}
    jobs = [reads(("raw/a", 8)), reads(("b", 8), submit=50)]
    assert column(with_data(jobs, storages=storages, links=links), "execution_time") == [2, 8]
    assert "can be reached" in refusal(
        "jobs.json", [machine(sitename="island")], data={"storages": storages, "links": links}
    )


def test_a_cancelled_transfer_gives_its_share_back():
    result = with_data(
        [reads(("a", 100), limit=10), reads(("b", 10), limit=99)],
        settings={"workload__overrun": "kill"},
    )
    assert result.jobs.select("final_state", "finish_time", "bytes_from_remote").rows() == [
        ("killed", 10, 5 * GB),
        ("completed", 15, 10 * GB),
    ]


@pytest.mark.parametrize("scheduler", ["easy", "conservative"])
def test_slow_data_is_an_overrun_like_any_other(scheduler):
    result = with_data(
        [reads(("a", 50), limit=10, cores=4), job(1, 5, 8), job(12, 3, 4)], scheduler=scheduler
    )
    assert (starts(result), column(result, "requested_time")[0]) == ([0, 50, 12], 50)
    assert result.summary["assumptions"]["limits_raised_for_slow_data"] == 1


def test_zero_byte_and_tiny_files_at_a_large_clock_value():
    jobs = [
        reads(("big", 1e6)),
        reads(("zero", 0), ("tiny", 1e-9), submit=999_000),
        reads(("zero", 0), ("wee", 1e-9), submit=10**10),
    ]
    assert column(with_data(jobs, storages=cache()), "execution_time")[1:] == [1, 1]


def run_transfers(bandwidths, transfers):
    """Transfers are (start, size, links); returns their ends."""
    clock, done = Clock(), {}
    network, links = (
        Network(clock),
        [Channel(str(n), bandwidth) for n, bandwidth in enumerate(bandwidths)],
    )

    def begin(number):
        _, size, over = transfers[number]
        network.start(
            network.route(tuple(links[n] for n in sorted(over))),
            size,
            lambda: done.update({number: clock.time}),
        )

    for number, (start, _, _) in enumerate(transfers):
        clock.call_at(float(start), PROCESS, begin, number)
    clock.advance(1e12)
    return [done[number] for number in range(len(transfers))]


def max_min_by_brute_force(bandwidths, transfers):
    left, now, done = (
        {n: Fraction(size) for n, (_, size, _) in enumerate(transfers)},
        Fraction(0),
        {},
    )
    while left:
        speeds = {n: Fraction(0) for n in left if transfers[n][0] <= now}
        rising = set(speeds)
        while rising:
            steps = {
                link: (bandwidth - sum(speeds[n] for n in speeds if link in transfers[n][2]))
                / users
                for link, bandwidth in enumerate(bandwidths)
                if (users := sum(link in transfers[n][2] for n in rising))
            }
            step = min(steps.values())
            speeds |= {n: speeds[n] + step for n in rising}
            rising = {n for n in rising if all(steps[link] > step for link in transfers[n][2])}
        span = min(
            [left[n] / speeds[n] for n in speeds] + [t[0] - now for t in transfers if t[0] > now]
        )
        now += span
        left |= {n: left[n] - speeds[n] * span for n in speeds}
        done |= {n: float(now) for n in left if not left[n]}
        left = {n: rest for n, rest in left.items() if rest}
    return [done[number] for number in range(len(transfers))]


@given(
    st.lists(st.integers(1, 9), min_size=4, max_size=4),
    st.lists(
        st.tuples(
            st.integers(0, 20),
            st.integers(1, 60),
            st.sets(st.integers(0, 3), min_size=1, max_size=3),
        ),
        min_size=3,
        max_size=12,
    ),
)
def test_routes_over_several_links_share_max_min_fairly(bandwidths, transfers):
    assert run_transfers(bandwidths, transfers) == pytest.approx(
        max_min_by_brute_force(bandwidths, transfers)
    )


def test_a_link_agrees_with_processor_sharing_theory():
    # At load 0.6, a transfer of any size takes 1 / (1 - 0.6) times as long as alone.
    draw, now, transfers = random.Random(2), 0, []
    for _ in range(60_000):
        now += draw.expovariate(0.6)
        transfers.append((now, draw.expovariate(1), [0]))
    taken = [
        (size, end - start)
        for (start, size, _), end in zip(transfers, run_transfers([1], transfers), strict=True)
    ]
    for part in [each for each in taken if each[0] < 1], [each for each in taken if each[0] >= 1]:
        assert sum(time for _, time in part) / sum(size for size, _ in part) == pytest.approx(
            2.5, rel=0.05
        )


def test_lru_equals_an_independent_lru():
    draw = random.Random(3)
    sizes = [draw.randint(1, 6) for _ in range(40)]
    names = draw.choices(range(40), [1 / (n + 1) for n in range(40)], k=1500)
    held, hits = OrderedDict(), []
    for name in names:
        hits.append(held.pop(name, None) is not None)
        held[name] = sizes[name]
        while sum(held.values()) > 30:
            held.popitem(last=False)
    result = with_data(
        [reads((str(name), sizes[name]), submit=10 * n) for n, name in enumerate(names)],
        storages=cache(30),
    )
    assert [amount > 0 for amount in column(result, "bytes_from_cache")] == hits
    assert result.summary["hit_ratio"] == sum(hits) / len(hits)
    assert result.table("cache_series")["used_gb"].max() <= 30


@pytest.mark.parametrize(
    ("eviction", "names", "hits"),
    [
        ("lru", "abacab", "001010"),
        ("fifo", "abacab", "001000"),
        ("lfu", "aabcba", "010001"),
        ("lapis", "aaabbcab", "01101010"),
    ],
)
def test_eviction_by_hand(eviction, names, hits):
    assert in_turn(names, storages=cache(2), eviction=eviction) == list(map(int, hits))


def test_size_aware_eviction_takes_the_largest():
    jobs = [
        reads(file, submit=10 * n)
        for n, file in enumerate([("a", 1), ("b", 3), ("c", 1), ("a", 1)])
    ]
    assert with_data(jobs, storages=cache(4), eviction="size").summary["hit_ratio"] == 0.25


def test_admission_and_a_users_own_policy():
    assert in_turn("aaa", storages=cache(), admit_after=2) == [0, 0, 1]
    assert in_turn("aaa", storages=cache(), max_file_size="500 MB") == [0, 0, 0]
    write(
        "mru.py",
        "import lapis_sim\nclass Mru(lapis_sim.Eviction):\n    def key(self, file): return -file.last_use\n",
    )
    assert in_turn("abcab", storages=cache(2), eviction="mru.py:Mru") == [0, 0, 0, 1, 0]


def test_a_file_that_is_being_read_is_not_evicted():
    jobs = [
        reads(("a", 2)),
        reads(("a", 2), submit=10),
        reads(("b", 2), submit=11),
        reads(("a", 2), submit=99),
    ]
    assert column(with_data(jobs, storages=cache(2, speed=0.1)), "bytes_from_cache") == [
        0,
        2 * GB,
        0,
        2 * GB,
    ]


def test_a_warm_start_with_a_file_only_in_the_second_cache():
    files = {
        "storage": write(
            "storage.csv", "name sitename cachesizeGB throughput_limit\none s 10 1\ntwo s 10 4\n"
        ),
        "content": write(
            "content.csv",
            "filename cachename filesize storedsize cachedsince lastaccessed numberofaccesses\na two 8 8 5 9 1\n",
        ),
    }
    assert with_data([reads(("a", 8))], **files).jobs.select("finish_time", "bytes_from_cache").row(
        0
    ) == (2, 8 * GB)
    assert "needs data.remote_throughput" in cli(
        "run", "--jobs", "jobs.json", "--procs", 1, "--storage", "storage.csv", status=2
    )


def test_hit_ratio_by_request_and_by_byte_after_a_warmup():
    jobs = [reads(file, submit=20 * n) for n, file in enumerate([("a", 1), ("a", 1), ("b", 8)])]
    summary = with_data(jobs, storages=cache()).summary
    assert (summary["hit_ratio"], summary["byte_hit_ratio"]) == (1 / 3, 0.1)
    assert (
        with_data(jobs, storages=cache(), settings={"results__warmup": 10}).summary["hit_ratio"]
        == 0.5
    )


def test_hit_rates_come_from_the_trace_or_the_cache_and_follow_the_seed():
    jobs = [reads(("a", 1), submit=10 * n, rates={"c": 0.3}) for n in range(2000)]
    run = partial(with_data, jobs, mode="hitrate")
    first = run(storages=cache())
    assert first.summary["hit_ratio"] == pytest.approx(0.3, abs=0.03)
    assert run(storages=cache(hitrate=0.8)).summary["hit_ratio"] == pytest.approx(0.8, abs=0.03)
    assert run(storages=cache()).jobs.equals(first.jobs)
    assert not run(storages=cache(), settings={"seed": 1}).jobs.equals(first.jobs)


TWO_SITES = [machine(2, sitename="t"), machine(4, sitename="s")]


@pytest.mark.parametrize("scheduler", ["classad", "htcondor"])
def test_jobs_go_to_their_data(scheduler):
    jobs = [reads(("a", 1), cores=4), reads(("a", 1), submit=120), reads(("b", 1), submit=240)]
    ranked = with_data(
        jobs, TWO_SITES, scheduler, {"scheduler__pre_job_rank": "cached_data"}, storages=cache()
    )
    assert column(ranked, "site") == ["s", "s", "t"]
    jobs = [reads(("a", 3), rates={"c": 0.5}), reads(("b", 3), submit=120)]
    ad = {
        "scheduler__machine_ad": "START = cached_data == 1.5 || TARGET.data_volume == 3 && time() - QDate > 0"
    }
    assert starts(with_data(jobs, TWO_SITES, scheduler, ad, storages=cache(), mode="hitrate")) == [
        0,
        180,
    ]


def test_the_attributes_of_a_sites_caches():
    seen = []

    async def look(simulator):
        await (usim.time + 5)
        ad = simulator.scheduler.classad(simulator.scheduler.drone_list[0])
        seen.extend(
            ad[name]
            for name in (
                "cache_demand",
                "cache_scale",
                "cache_throughput_per_core",
                "jobs_with_cached_data",
            )
        )

    with_data(
        [reads(("a", 50), cores=2)] * 2,
        SITE,
        "classad",
        {"processes": [look]},
        storages=cache(hitrate=1),
        mode="hitrate",
    )
    assert seen == [2, 0.5, 2.5, 2]


@given(
    st.randoms(use_true_random=True),
    st.sampled_from(
        [
            "Rank = cached_data",
            "Rank = cached_data - Cpus + jobs_with_cached_data",
            "Requirements = cached_data > 0 || cache_demand < 2",
        ]
    ),
    st.sampled_from(["lru", "lfu", "size", "lapis"]),
)
def test_autoclustering_changes_nothing_and_every_byte_is_counted(draw, ad, eviction):
    jobs = [
        reads(
            *[(str(n), 5 + n) for n in draw.sample(range(6), 2)],
            submit=draw.randrange(400),
            run=draw.randint(1, 90),
        )
        for _ in range(25)
    ]
    storages = cache(20, 0.5) | {"d": {"site": "t", "size": 15, "read_speed": 1}}
    first, second = (
        with_data(
            jobs,
            TWO_SITES * 2,
            "classad",
            {"scheduler__job_ad": ad, "scheduler__autocluster": on},
            storages=storages,
            eviction=eviction,
        )
        for on in (True, False)
    )
    assert first.jobs.equals(second.jobs)
    asked = sum(file["usedsize"] for each in jobs for file in each["Inputfiles"].values())
    assert first.table("links")["traffic_gb"].sum() == pytest.approx(asked)
    assert first.summary["bytes_from_cache"] + first.summary["bytes_from_remote"] == asked * GB


def test_lapis_caching_flags_and_records():
    trace = write("jobs.json", json.dumps([reads(("a", 2)), reads(("a", 2), submit=60)]))
    storage = write("storage.csv", "name sitename cachesizeGB throughput_limit\nc s 10 4\n")
    words = [
        "static",
        "--job-file",
        trace,
        "htcondor",
        "--pool-file",
        table("pool.csv", SITE),
        "htcondor",
    ]
    cli(
        "--log-file",
        "log",
        *words,
        "--storage-files",
        storage,
        write("none", ""),
        "standard",
        "--remote-throughput",
        1,
    )
    records = [json.loads(line) for line in Path("log").read_text().splitlines()]

    def values(name, field):
        return [record[field] for record in records if record["message"] == name]

    assert values("storage_status", "usedstorage") == [0, 2 * GB]
    assert values("hitrate_evaluation", "hitrate") == [0, 1]
    assert values("pipe_status", "no_subscribers") == [1, 0, 1, 0]
    said = cli(
        *words,
        "--storage-files",
        storage,
        "none",
        "filehitrate",
        "--remote-throughput",
        1,
        "--cache-hitrate",
        1,
    )
    assert "100.0% of reads" in said


@needs_data
def test_lapis_sample():
    trace = DATA / "lapis" / "job_list_minimal.caching.json"
    data = {
        "remote_throughput": 1,
        "mode": "hitrate",
        "storages": {"x": {"site": "s", "read_speed": 10}},
    }
    assert simulate(trace, SITE, data=data).summary["hit_ratio"] == 1


@pytest.mark.parametrize(
    ("kind", "files"), [("htc", ["jobs.csv", "pool.csv"]), ("hpc", ["trace.swf"])]
)
def test_generated_workloads_follow_their_seed_and_load(kind, files):
    for folder, seed in ("a", 1), ("b", 1), ("c", 2):
        cli("generate", kind, "--jobs", 4000, "--load", 0.5, "--seed", seed, "--out", folder)
    first, same, other = (Path(folder, files[0]).read_text() for folder in "abc")
    assert first == same != other
    result = lapis_sim.run(jobs=f"a/{files[0]}", pool=f"a/{files[-1]}")
    offered = (
        result.summary["core_hours"]
        * 3600
        / result.summary["cores"]
        / result.jobs["submission_time"].max()
    )
    assert (result.summary["jobs_completed"], offered) == (4000, pytest.approx(0.5, rel=0.01))


@pytest.mark.parametrize(
    ("pattern", "ratios"),
    [("uniform", [1, 1]), ("geometric", [0.5, 0.25]), ("zipf", [1 / 2, 1 / 3])],
)
def test_file_access_attaches_to_any_trace(pattern, ratios):
    log = ROOT / "job_traces" / "hpc.swf"
    cli(
        "generate",
        "access",
        log,
        "--pattern",
        pattern,
        "--files",
        3,
        "--per-job",
        1,
        "--ratio",
        0.5,
        "--out",
        "o",
    )
    counts = Counter(
        name for each in json.loads(Path("o/jobs.json").read_text()) for name in each["inputfiles"]
    )
    assert [counts[f"file{n}"] / counts["file1"] for n in (2, 3)] == pytest.approx(ratios, rel=0.15)
    nodes = [machine(16, count=8)]
    assert starts(simulate("o/jobs.json", nodes, "easy")) == starts(simulate(log, nodes, "easy"))
