"""The real-time data grid."""

import json
from math import inf
from pathlib import Path

import polars as pl
import pytest
import usim
from grid_support import FILES, GB, MODELS, ONE, PAIR, STORE, WIRE, links, on_grid, placed, task
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, cli, column, job, refusal, scenario, simulate, starts, write

import lapis_sim
from lapis_sim import Part, PolicyError, Simulator
from lapis_sim.grid import algorithms, replication
from lapis_sim.grid.reservable import Resource


def test_a_job_is_admitted_only_if_it_can_meet_its_deadline():
    result = on_grid([task(), task(within=19), task(within=20)], ONE)
    assert starts(result) == [0, None, 10]
    assert (column(result, "reason")[1], column(result, "deadline")) == (
        "no cores are free in time",
        [1000, 19, 20],
    )
    assert (result.summary["satisfiability"], result.summary["deadline_misses"]) == (2 / 3, 0)


def test_an_early_finish_gives_the_rest_back():
    result = on_grid([task(run=5, limit=50), task(6, within=10)], ONE)
    assert result.table("reservations").select("resource", "start", "end").rows() == [
        ("cores:a-1", 0, 5),
        ("cores:a-1", 6, 16),
    ]


def test_inputs_are_in_place_before_the_start_and_links_are_reserved_in_turn():
    result = on_grid(
        [task(files="xy"), task(files="x", within=14), task(files="z", within=20)],
        {"a": {"cores": 3}, "s": {}},
        WIRE,
        FILES,
    )
    assert starts(result) == [8, 4, None]
    assert column(result, "reason")[2] == "its files cannot arrive in time"
    assert result.table("reservations").filter(resource="bandwidth:s_a").select(
        "start", "end"
    ).rows() == [(0, 4), (4, 8)]
    assert result.summary["bytes_staged"] == 8 * GB


def test_a_job_waits_for_storage_and_is_refused_without():
    assert starts(on_grid([task(files="xy"), task(files="z")], STORE, WIRE, FILES)) == [8, 22]
    tight = on_grid(
        [task(files="xy"), task(files="z", within=30), task(files="xyz")], STORE, WIRE, FILES
    )
    assert column(tight, "reason")[1:] == ["there is no room for its files in time"] * 2


def test_master_copies_stay_and_must_fit():
    result = on_grid(
        [task(100 * n, files=name) for n, name in enumerate("yzyx")],
        STORE,
        WIRE,
        FILES | {"x": (4, "a")},
    )
    assert [amount / GB for amount in column(result, "bytes_from_remote")] == [4, 4, 4, 0]
    with pytest.raises(lapis_sim.InputError, match="master copies at a need 12 GB"):
        on_grid([task()], STORE, WIRE, dict.fromkeys("xyz", (4, "a")))


#: The fast site is far from the file, which lies at the slow one.
CHOICE = {"slow": {"cores": 1}, "fast": {"cores": 1, "speed": 2}}


@pytest.mark.parametrize(
    ("algorithm", "size", "within", "site"),
    [
        ("mct", 4, 99, "fast"),
        ("mct", 6, 99, "slow"),
        ("edf", 6, 99, "fast"),
        ("mct-data", 4, 99, "slow"),
        ("mct-data", 4, 9.5, "fast"),
        ("minmin-data", 4, 99, "slow"),
    ],
)
def test_each_algorithms_site(algorithm, size, within, site):
    result = on_grid(
        [task(within=within, files="x")],
        CHOICE,
        links(slow_fast=1),
        {"x": (size, "slow")},
        algorithm=algorithm,
    )
    assert column(result, "site") == [site]


@pytest.mark.parametrize(
    ("algorithm", "order"),
    [("mct", [0, 30, 50]), ("edf", [30, 0, 20]), ("minmin-data", [30, 10, 0])],
)
def test_each_algorithms_order(algorithm, order):
    jobs = [task(0, 30, 900), task(0, 20, 700), task(0, 10, 800)]
    assert starts(on_grid(jobs, ONE, algorithm=algorithm)) == order


def test_random_spreads_jobs_by_the_seed():
    sites = column(on_grid([task(20 * n) for n in range(200)], CHOICE, algorithm="random"), "site")
    assert 70 < sites.count("slow") < 130


def test_a_batch_interval_lets_a_later_urgent_job_go_first():
    assert starts(
        on_grid([task(0, 1), task(1), task(2, within=20)], ONE, algorithm="edf", batch_interval=5)
    ) == [0, 15, 5]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        # One message to the scheduler, and one to the site
        ("central", [("a", 2), ("b", 7)]),
        # To the grid and to the site, whose answer is committed. By its stale news a is still
        # idle for the second job. It refuses, and b is asked two messages later.
        ("hierarchical", [("a", 4), ("b", 11)]),
        # Both come to a itself, which asks b for the second, hears its answer and commits.
        ("distributed", [("a", 0), ("b", 8)]),
    ],
)
def test_the_models_differ_in_who_knows_and_decides(model, expected):
    jobs = [task(0, 100, 110, Site="a"), task(5, 100, 110, Site="a")]
    assert placed(on_grid(jobs, PAIR, links(a_b=1), model=model, message_delay=1)) == expected


def test_fresh_information_saves_the_refusal_and_a_site_knows_only_its_peers():
    jobs = [task(0, 100, 110, Site="a"), task(5, 100, 110, Site="a")]
    assert placed(
        on_grid(jobs, PAIR, model="hierarchical", message_delay=1, information_interval=0)
    )[1] == ("b", 9)
    chain, sites = links(a_b=1, b_c=1), PAIR | {"c": {"cores": 1}}
    assert column(on_grid([jobs[0]] * 3, sites, chain, model="distributed", offers=1), "site") == [
        "a",
        "b",
        None,
    ]


@pytest.mark.parametrize(
    ("routing", "expected"), [("hops", [7, 14]), ("delay", [6, 12]), ("earliest", [6, 7])]
)
def test_routing(routing, expected):
    wires = links(s_a=(1, 3), s_hub=(1, 1), hub_a=(1, 1))
    assert (
        starts(on_grid([task(files="x"), task(files="y")], STORE, wires, FILES, routing=routing))
        == expected
    )


@pytest.mark.parametrize(("dissemination", "wait"), [("central", 1), ("hierarchical", 4)])
def test_only_central_dissemination_finds_a_siblings_copy(dissemination, wait):
    jobs = [task(0, files="x", CandidateHosts="a"), task(50, files="x", CandidateHosts="b")]
    wires = links(s_hub=(1, 1e-9), hub_a=4, hub_b=4)
    result = on_grid(jobs, PAIR | {"s": {}}, wires, FILES, dissemination=dissemination)
    assert column(result, "waiting_time")[1] == pytest.approx(wait)


@pytest.mark.parametrize(
    ("strategy", "staged"),
    [("none", "1111"), ("pull", "1001"), ("distributed-push", "1101"), ("central-push", "1100")],
)
def test_replication(strategy, staged):
    jobs = [
        task(time, files="x", CandidateHosts=site)
        for time, site in zip((0, 50, 200, 300), "aaab", strict=True)
    ]
    result = on_grid(
        jobs, PAIR | {"s": {}}, links(s_a=1, s_b=1), FILES, replication=strategy, push_interval=100
    )
    assert "".join(str(int(amount > 0)) for amount in column(result, "bytes_from_remote")) == staged


def test_a_reserved_transfer_keeps_its_bandwidth_beside_a_push():
    done = []

    async def push(simulator):
        grid = simulator.scheduler.grid
        grid.transfers.push("y", grid.sites["a"], lambda: done.append(usim.time.now))

    result = on_grid([task(), task(1, files="x")], STORE, WIRE, FILES, processes=[push])
    assert (starts(result)[1], done) == (5, [8])


def test_the_life_of_a_reservation():
    seen = []

    async def reserve(simulator):
        service = simulator.scheduler.grid.reservations
        tape, robot = Resource("tape", "t", 5), Resource("robot", "r", 1)
        first = service.create([Part(tape, 10, 200, 3), Part(robot, 10, 200, 1)])
        assert service.create([Part(tape, 0, 20, 2), Part(robot, 0, 20, 1)]) is None
        assert tape.profile.lowest(0, 20) == 2
        await (usim.time + 61)
        assert (first.state, service.commit(first), tape.profile.steps) == ("expired", False, [5])
        cancelled, kept = (
            service.create([Part(tape, 70, 99, 2)]),
            service.create([Part(tape, 70, 99, 3)], "me"),
        )
        assert [service.commit(cancelled), service.commit(kept)] == [True, True]
        service.cancel(cancelled)
        await (usim.time + 9)
        service.use(kept)
        with pytest.raises(PolicyError, match="in use cannot be cancelled"):
            service.cancel(kept)
        await (usim.time + 10)
        service.release(kept)
        seen.append((kept.state, tape.profile.steps))

    result = on_grid([task(run=100)], ONE, processes=[reserve])
    assert seen == [("released", [5])]
    assert result.table("reservations").filter(holder="me").rows() == [
        ("tape:t", 70, 80, 3, 5, "me")
    ]


def test_users_services_and_match_override():
    write(
        "mine.py",
        "import lapis_sim\n"
        "class Stingy(lapis_sim.ReservationService):\n"
        "    def create(self, parts, holder=''):\n"
        "        return None if holder == '2' else super().create(parts, holder)\n"
        "class OnlyB(lapis_sim.GridScheduler):\n"
        "    def _match_job(self, job, drones):\n"
        "        if drones[0].sitename != 'b': raise lapis_sim.NoMatch\n"
        "        return drones[0]\n",
    )
    assert starts(
        on_grid([task(), task(), task()], ONE, services={"reservation": "mine.py:Stingy"})
    ) == [0, None, 10]
    assert (
        column(simulate("jobs.json", None, "mine.py:OnlyB", grid__sites=PAIR), "site") == ["b"] * 3
    )


def test_a_users_service_reaches_the_layers_above_it():
    write(
        "nosy.py",
        "import lapis_sim\n"
        "class Nosy(lapis_sim.ReservationService):\n"
        "    def create(self, parts, holder=''):\n"
        "        assert self.grid.broker.grid is self.grid.transfers.grid is self.grid\n"
        "        return super().create(parts, holder)\n",
    )
    assert starts(on_grid([task()], ONE, services={"reservation": "nosy.py:Nosy"})) == [0]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("when", [10.5, 11.5])
def test_no_site_is_asked_for_a_job_that_stopped_waiting(model, when):
    asked = []

    async def remove(simulator):
        scheduler = simulator.scheduler
        await (usim.time + when)
        (job,) = scheduler.job_queue
        scheduler.reject(job, "removed")
        scheduler.grid.data.propose = lambda *request: asked.append(request)
        scheduler.grid.refuse(job, "too late")
        assert not scheduler.grid.admit(job, None)

    jobs = [task(0, 100, 110, Site="a"), task(10, 100, 110, Site="a")]
    result = on_grid(jobs, PAIR, links(a_b=1), None, [remove], model=model, message_delay=2)
    assert (asked, column(result, "reason")[1], result.summary["refusals"]) == ([], "removed", {})


@pytest.mark.parametrize("model", MODELS)
def test_a_job_that_arrives_twice_is_admitted_once(model):
    async def repeat(simulator):
        grid = simulator.scheduler.grid
        await (usim.time + 1)
        (job,) = simulator.scheduler.job_queue
        grid.broker.arrive(job)
        await (usim.time + 6)
        grid.refuse(job, "too late")
        assert not grid.admit(job, grid.data.propose(job, grid.sites["a"], 50, 99))

    result = on_grid(
        [task(0.5, files="x")], STORE, WIRE, FILES, [repeat], model=model, batch_interval=5
    )
    assert column(result, "reason") == [None]
    assert result.summary["refusals"] == {}
    assert result.table("reservations").filter(resource="cores:a-1").height == 1


def test_an_admitted_job_is_refused_if_its_drone_was_shut_down():
    async def shut_down(simulator):
        await (usim.time + 1)
        await simulator.scheduler.grid.sites["a"].nodes[0].drone.shutdown()

    result = on_grid([task(files="x")], STORE, WIRE, FILES, [shut_down])
    assert result.summary["refusals"] == {"the drones that could run it are down": 1}
    assert result.summary["jobs_refused_after_admission"] == 1


@pytest.mark.parametrize("model", MODELS)
def test_a_job_that_is_submitted_gets_a_deadline_and_its_files(model):
    grid = {"sites": {"a": STORE["a"]}, "files": {"x": {"size": 4, "sites": "s"}}, "model": model}
    simulator = Simulator(
        scenario(
            write("jobs.json", json.dumps([task(), task(99)])),
            grid=grid,
            data__links=WIRE,
            data__storages={"s": {"kind": "origin", "site": "s", "holds": ["x"]}},
        )
    )
    simulator.advance(50)
    simulator.submit(runtime=10, RelativeDeadline=30, Inputfiles=["x"])
    result = simulator.run()
    assert result.jobs.select("starting_time", "deadline").row(2) == (54, 80)


@given(
    st.randoms(use_true_random=True),
    st.sampled_from(MODELS),
    st.sampled_from(list(algorithms.BUILT_IN)),
    st.sampled_from(list(replication.BUILT_IN)),
    st.fixed_dictionaries(
        {},
        optional={
            "message_delay": st.just(0.7),
            "batch_interval": st.just(15),
            "routing": st.sampled_from(["hops", "earliest"]),
            "dissemination": st.just("hierarchical"),
            "bandwidth_share": st.just(0.4),
        },
    ),
)
def test_no_admitted_job_is_late_nothing_is_overbooked_and_nothing_is_left(
    draw, model, algorithm, strategy, more
):
    jobs = [
        job(
            draw.randrange(300),
            run := draw.randint(1, 60),
            draw.randint(1, 3),
            limit=run + draw.randrange(30),
        )
        for _ in range(40)
    ]
    topology = {
        "kind": draw.choice(["tiered", "random"]),
        "branching": [2, 2],
        "sites": 5,
        "cores": [4, 2],
        "speed": [1, 0.7],
        "latency": [0.1, 1],
    }
    topology |= {"bandwidth": [0.3, 1], "storage": 9 if topology["kind"] == "tiered" else 22}
    grid = {
        "model": model,
        "algorithm": algorithm,
        "replication": strategy,
        "topology": topology,
        "laxity": [1, 6],
        "push_interval": 40,
        **more,
    }
    access = {"files": 7, "per_job": 2, "size_spread": 0.5}
    simulator = Simulator(
        scenario(jobs, grid=grid, workload__access=access, seed=draw.randrange(99))
    )

    class Audit(lapis_sim.Monitor):
        def job_started(self, job):
            site = simulator.scheduler.grid.sites[job.drone.sitename]
            assert all(
                site.leases[file.name].ready <= job.start_time and file.name in site.store.files
                for file in job.inputs
            )
            assert site.store.used <= site.store.size

    simulator.add_monitor(Audit())
    result, grid = simulator.run(), simulator.scheduler.grid
    assert lapis_sim.check(result) == []
    assert (result.summary["deadline_misses"], result.summary["jobs_unfinished"]) == (0, 0)
    resources = [
        *grid.bandwidths.values(),
        *(node.cores for site in grid.computing for node in site.nodes),
    ]
    assert all(resource.profile.steps == [resource.capacity] for resource in resources)
    assert all(lease.end == inf for site in grid.sites.values() for lease in site.leases.values())
    assert all(grid.catalogue.holders(name) for name in grid.catalogue.sizes)


@pytest.mark.parametrize("model", MODELS)
def test_the_examples_refuse_some_jobs(model):
    assert (
        0.3
        < lapis_sim.run(ROOT / "examples" / f"grid-{model}.toml").summary["satisfiability"]
        < 0.99
    )


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("jobs", {"deadline": pl.lit(5.0)}, "after its deadline"),
        ("reservations", {"start": pl.lit(0.0)}, "beyond its capacity"),
        ("reservations", {"holder": pl.lit("x")}, "outside any reservation"),
    ],
)
def test_check_covers_a_grid(name, change, fault):
    result = on_grid([task(), task()], ONE)
    result.save("out")
    result.table(name).with_columns(**change).write_csv(f"out/{name}.csv")
    assert fault in cli("check", "out", status=1)


JSDL = """<?xml version="1.0"?>
<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl" xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix" xmlns:x="urn:x">
  <JobDescription>
    <JobIdentification><JobName>plot</JobName><JobProject>demo</JobProject></JobIdentification>
    <Application><p:POSIXApplication>
      <p:Executable>/bin/plot</p:Executable><p:Argument>-a</p:Argument><p:Argument>b</p:Argument>
      <p:WallTimeLimit>60</p:WallTimeLimit>
    </p:POSIXApplication></Application>
    <Resources>
      <CandidateHosts><HostName>a</HostName></CandidateHosts>
      <IndividualPhysicalMemory><LowerBoundedRange>2097152.0</LowerBoundedRange></IndividualPhysicalMemory>
      <TotalCPUCount><Exact>2.0</Exact></TotalCPUCount>
    </Resources>
    <DataStaging><FileName>x</FileName><Source><URI>http://example.org/x</URI></Source></DataStaging>
    <DataStaging><FileName>out</FileName><Target><URI>http://example.org/out</URI></Target></DataStaging>
    <x:RelativeDeadline>70</x:RelativeDeadline>
  </JobDescription>
</JobDefinition>
"""


def test_jsdl():
    seen = []

    class Look(lapis_sim.Monitor):
        def job_started(self, job):
            seen.append(lapis_sim.describe_job(job))

    grid = {"sites": {"b": {"cores": 9}} | STORE, "files": {"x": {"size": 4, "sites": "s"}}}
    result = simulate(
        write("job.jsdl", JSDL), None, "grid", monitors=[Look()], grid=grid, data__links=WIRE
    )
    assert result.jobs.select("job_id", "site", "starting_time", "finish_time", "deadline").row(
        0
    ) == ("plot", "a", 4, 64, 70)
    (described,) = seen
    assert (
        described.job_project,
        described.arguments,
        described.total_cpu_count,
        described.total_physical_memory,
    ) == ("demo", "-a b", 2, 2**21)


def test_jsdl_cannot_expand_entities_or_read_files():
    secret = Path(write("secret", "hidden")).resolve()
    text = JSDL.replace(
        "<JobDefinition", f'<!DOCTYPE d [<!ENTITY e SYSTEM "file://{secret}">]><JobDefinition'
    ).replace("plot", "&e;")
    assert "DTD" in refusal(write("job.jsdl", text), None, "grid", grid__sites=ONE)
    assert "line 18" in refusal(
        write("job.jsdl", JSDL.replace("</JobDefinition>", "</Job>")), None, "grid", grid__sites=ONE
    )


def test_a_grid_refuses_what_would_break_its_promise():
    assert "pools.a.dynamic" in refusal(
        [job()], None, "grid", grid__model="central", pools__a={"cores": 1, "dynamic": True}
    )
    assert "RelativeDeadline" in refusal([job(Deadline=60)], None, "grid", grid__sites=ONE)
