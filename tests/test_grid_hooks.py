"""Users' algorithms and services in a grid. Each documented hook is overridden, and has an effect."""

import json
import re

import pytest
import usim
from grid_support import FILES, ONE, PAIR, STORE, WIRE, links, on_grid, placed, task
from support import ROOT, column, scenario, simulate, starts, write

import lapis_sim

MIXED = [task(0, 30, 900, "x"), task(0, 20, 700, "x"), task(0, 10, 800, "x")]


@pytest.mark.parametrize(
    "keys", [{"site_algorithm": "edf"}, {"sites": {"slow": {"cores": 1, "algorithm": "edf"}}}]
)
def test_each_level_has_its_algorithm(keys):
    sites = {"slow": {"cores": 1}, "fast": {"cores": 1, "speed": 4}}
    keys, sites = {k: keys[k] for k in keys if k != "sites"}, sites | keys.get("sites", {})
    grid = MIXED, sites, links(slow_fast=1), {"x": (1, "slow")}
    result = on_grid(*grid, model="hierarchical", algorithm="mct-data", **keys)
    assert placed(result) == [("slow", 30), ("slow", 0), ("slow", 20)]
    with pytest.raises(lapis_sim.InputError, match="sites decide nothing"):
        on_grid(*grid, **keys)


def own(base, *lines):
    """The name of a subclass with this body."""
    body = "".join(f"    {line}\n" for line in lines)
    imports = "import usim, lapis_sim\nfrom lapis_sim import *\n"
    return write("own.py", f"{imports}class Own({base}):\n{body}") + ":Own"


def test_a_sites_algorithm_may_decline_a_job():
    name = own(
        "GridAlgorithm", "def rank(self, job, view): return view.sites(job)[: job.limit < 25]"
    )
    sites = {"a": {"cores": 9, "algorithm": name}, "b": {"cores": 1}}
    result = on_grid([task(0, 30), task(0, 20)], sites, model="hierarchical")
    assert column(result, "site") == ["b", "a"]


KEYS = {
    "GridAlgorithm": "algorithm",
    "TransferAlgorithm": "transfer_algorithm",
    "Replication": "replication",
    "InformationService": "services.information",
    "ReplicaCatalogue": "services.catalogue",
    "lapis_sim.grid.brokers.CentralBroker": "services.scheduling",
    "DataManagement": "services.data_management",
    "TransferService": "services.transfer",
    "ReservationService": "services.reservation",
}
ALGORITHM, ORDER, COPIES, NEWS, CATALOGUE, BROKER, DATA, TRANSFERS, RESERVATIONS = KEYS
PUSH = "self.grid.transfers.push('z', self.grid.sites['b'])"
HOOKS = [
    (ALGORITHM, "def order(self, jobs, view): return jobs[::-1]", "b4 a4 b50 a104", "y x w v z"),
    (
        ALGORITHM,
        "def rank(self, job, view): return view.sites(job)[::-1]",
        "b4 a4 b50 b104",
        "x y w v z",
    ),
    (ORDER, "def order(self, requests): return requests[::-1]", "a4 a8 b51 a104", "x y x v w z"),
    (COPIES, "pass", "a4 a8 b54 a104", "x y x w v z"),
    (COPIES, "keeps_staged_files = True", "a4 a8 b51 a104", "x y x w v z"),
    (COPIES, f"def requested(self, name, site): {PUSH}", "a4 a8 b54 b100", "x z y x w v"),
    (COPIES, f"def served(self, name, source, target): {PUSH}", "a4 a8 b54 b100", "x y z x w v"),
    (
        NEWS,
        "def earliest_end(self, job, site, after): return after if site.name == 'b' else 1e9",
        "b4 b50 b104",
        "x w v z",
    ),
    (CATALOGUE, "def register(self, name, site): pass", "a4 a8 b54 a104", "x y x w v z"),
    (
        CATALOGUE,
        "def holders(self, name): return self.masters[name]",
        "a4 a8 b54 a104",
        "x y x w v z",
    ),
    (BROKER, "def arrive(self, job): self.send(job, 1)", "a5 a9 b52 a105", "x y x w v z"),
    (BROKER, "def send(self, item, delay): super().send(item, 1)", "a5 a9 b52 a105", "x y x w v z"),
    (BROKER, "def submit(self, item): self.grid.refuse(item, 'no')", "", "w v"),
    (BROKER, "def prepare(self, item): return self.grid.refuse(item, 'no')", "", "w v"),
    (
        BROKER,
        "async def handle(self, items): await (usim.time + 1); await super().handle(items)",
        "a5 a9 b52 a105",
        "x y x w v z",
    ),
    (
        BROKER,
        "async def run(self): await (usim.time + 1); await super().run()",
        "a5 a9 b51 a104",
        "x y x w v z",
    ),
    (
        DATA,
        "def sources(self, name, target): return super().sources(name, target)[-1:]",
        "a4 a8 b54 a104",
        "x y x w v z",
    ),
    (
        DATA,
        "def propose(self, job, site, after, due): return super().propose(job, site, after + 1, due)",
        "a5 a9 b52 a105",
        "x y x w v z",
    ),
    (DATA, "def propose_copy(self, name, site, after): return 'no'", "a4 a8 b51 a104", "x y x z"),
    (
        TRANSFERS,
        f"def stage(self, *order): super().stage(*order); {PUSH}",
        "a4 a8 b51 b100",
        "x z y x w v",
    ),
    (
        TRANSFERS,
        "def end_lease(self, site, name): site.leases[name].kept = False; super().end_lease(site, name)",
        "a4 a8 b54 a104",
        "x y x w v z",
    ),
    (
        RESERVATIONS,
        "def create(self, parts, holder=''): return None if holder == '1' else super().create(parts, holder)",
        "a4 b54 a104",
        "y x w v z",
    ),
    (
        RESERVATIONS,
        "def commit(self, held): return held.holder != '1' and super().commit(held)",
        "a4 b54 a104",
        "y x w v z",
    ),
]


def with_hook(base, *lines, processes=()):
    """Two jobs at a, one at b that gets its file from a, a last one, and two requests between."""
    jobs = [
        task(files="x"),
        task(files="y", CandidateHosts="a"),
        task(50, files="x", CandidateHosts="b"),
        task(100, files="z"),
    ]
    sites = {"a": {"cores": 2}, "b": {"cores": 2}, "s": {}, "c": {}}
    wires = links(s_a=(1, 1e-9), s_b=(1, 1e-9), a_b=4, s_c=1)
    requests = [{"file": name, "to": "c", "at": 70} for name in "wv"]
    more = {f"grid.{KEYS[base]}": own(base, *lines)}
    files = FILES | dict.fromkeys("wv", (1, "s"))
    return on_grid(jobs, sites, wires, files, processes, more, transfers=requests)


def outcome(result):
    ran = " ".join(f"{site}{start:.0f}" for site, start in placed(result) if site)
    moved = (
        result.table("transfers")
        .drop_nulls("start")
        .sort("start", "kind", descending=[False, True])
    )
    return ran, " ".join(moved["file"])


def test_without_overrides():
    assert outcome(with_hook(ALGORITHM, "pass")) == ("a4 a8 b51 a104", "x y x w v z")


@pytest.mark.parametrize(("base", "line", "ran", "moved"), HOOKS, ids=[h[1][:22] for h in HOOKS])
def test_an_override_changes_the_schedule(base, line, ran, moved):
    assert outcome(with_hook(base, line)) == (ran, moved)


async def meddle(simulator):
    """At 1, with x on its way: the job loses its place, z is pushed, and another job comes."""
    grid = simulator.scheduler.grid
    await (usim.time + 1)
    grid.reservations.cancel(grid.reservation_of(simulator.job(1)))
    grid.transfers.push("z", grid.sites["a"])
    simulator.submit(runtime=1, RelativeDeadline=99)


def kept(result, resource):
    return result.table("reservations").filter(resource=resource)


def states(result, kind):
    return result.table("transfers").filter(kind=kind)["state"].to_list()


#: The hook's arguments, what it does before it calls on, what that changes, and from what to what
MEDDLED = [
    (
        RESERVATIONS,
        "cancel",
        "reservation",
        "return",
        lambda r: r.summary.get("reservations_lost"),
        1,
        None,
    ),
    (
        RESERVATIONS,
        "use",
        "reservation",
        "self.grid.reserve('cores', 'a', 99, 1, 2)",
        lambda r: len(kept(r, "cores:a-1")),
        2,
        3,
    ),
    (
        RESERVATIONS,
        "release",
        "reservation, parts=None",
        "self.grid.reserve('cores', 'a', 99, 1, 2)",
        lambda r: len(kept(r, "cores:a-1")),
        2,
        3,
    ),
    (
        RESERVATIONS,
        "finish",
        "end",
        "self.grid.reserve('cores', 'a', end, 1, 2)",
        lambda r: len(kept(r, "cores:a-1")),
        2,
        3,
    ),
    (
        TRANSFERS,
        "lease",
        "site, name, reservation, part",
        "self.push('w', site)",
        lambda r: len(states(r, "push")),
        1,
        2,
    ),
    (TRANSFERS, "push", "name, site", "return", lambda r: len(states(r, "push")), 1, 0),
    (
        TRANSFERS,
        "call_off",
        "move",
        "self.push('w', self.grid.sites['a'])",
        lambda r: len(states(r, "push")),
        1,
        2,
    ),
    (
        TRANSFERS,
        "carry",
        "move, kind, reservation",
        "move.file = 'all'",
        lambda r: "all" in r.table("transfers")["file"],
        False,
        True,
    ),
    (
        CATALOGUE,
        "add_files",
        "uses",
        "self.grid.deadlines[-1] = 50",
        lambda r: column(r, "deadline")[1],
        100,
        50,
    ),
    (
        BROKER,
        "add_job",
        "row",
        "self.grid.deadlines[row] = 50",
        lambda r: column(r, "deadline")[1],
        100,
        50,
    ),
    (DATA, "reading_time", "job, site", "return 0.0", lambda r: starts(r)[0], 16, 8),
]


@pytest.mark.parametrize("case", MEDDLED, ids=lambda case: case[1])
def test_an_override_acts_when_a_run_is_changed(case):
    base, hook, arguments, action, look, usual, changed = case
    call = f"return super().{hook}({arguments.replace('=None', '')})"
    name = own(base, f"def {hook}(self, {arguments}):", f"    {action}", f"    {call}")
    sites, files = {"a": {"cores": 2}, "s": {}}, FILES | {"w": (1, "s")}
    grid = [task(files="xy")], sites, WIRE, files, [meddle]
    more = {"data__storages__a__read_speed": 1}
    assert look(on_grid(*grid, more)) == usual
    assert look(on_grid(*grid, more | {f"grid.{KEYS[base]}": name})) == changed


def test_the_reference_names_no_hook_that_is_not_overridden_here():
    section = (ROOT / "docs" / "reference.md").read_text().split("\n## grid\n")[1].split("\n## ")[0]
    tried = {*re.findall(r"def (\w+)", " ".join(each[1] for each in HOOKS))}
    tried |= {case[1] for case in MEDDLED} | {"build_grid"}
    assert set(re.findall(r"\| `(?:async )?(\w+)\(", section)) <= tried


def test_a_scheduler_can_add_to_the_grid_that_it_builds():
    name = own(
        "GridScheduler",
        "def build_grid(self, settings, data):",
        "    super().build_grid(settings, data)",
        "    self.grid.reserve('cores', 'a', 0, 30, 1)",
    )
    assert starts(simulate([task()], None, name, grid__sites=ONE)) == [30]


class Counting(lapis_sim.HybridService):
    interval = 10

    def __init__(self, grid):
        super().__init__(grid)
        self.handled = []

    def prepare(self, item):
        return item != "bad"

    async def handle(self, items):
        self.handled.append((usim.time.now, items))


def test_a_service_that_is_made_during_the_run_handles_its_items():
    services = []

    async def make(simulator):
        await (usim.time + 3)
        services.append(service := Counting(simulator.scheduler.grid))
        service.submit("first")
        service.submit("bad")
        service.send("second", 8)

    on_grid([task(0, 50)], PAIR, processes=[make])
    assert services[0].handled == [(10, ["first"]), (20, ["second"])]


def test_services_requests_and_reservations_can_be_made_between_steps():
    grid = {"sites": STORE, "files": {"x": {"size": 4, "sites": "s"}}}
    jobs = write("jobs.json", json.dumps([task(), task(30)]))
    simulator = lapis_sim.Simulator(scenario(jobs, grid=grid, data__links=WIRE))
    simulator.advance(15)
    grid = simulator.scheduler.grid
    (service := Counting(grid)).submit("late")
    request = grid.request_transfer("x", "a")
    grid.reserve("cores", "a", 15, 35, 2)
    assert starts(simulator.run()) == [0, 50]
    assert (service.handled, request.start, request.end) == ([(20, ["late"])], 15, 19)
