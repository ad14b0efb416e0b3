"""Users' subclasses of the ranked clusters."""

import json
import random
from pathlib import Path

import pytest
from support import column, job, machine, refusal, simulate, swf, write

import lapis_sim
from lapis_sim import RankedAutoClusters, RankedClusters, RankedNonClusters
from lapis_sim.scheduling.registry import find_scheduler

matching = pytest.mark.parametrize("name", ["classad", "condor", "htcondor"])
POOL = [machine(2), machine(8), machine(4)]


def using(kind, name="classad"):
    class Using(find_scheduler(name)):
        def __init__(self, job_queue, **settings):
            super().__init__(job_queue, clusters=kind, **settings)

    return Using


@matching
@pytest.mark.parametrize("base", [RankedClusters, RankedAutoClusters, RankedNonClusters])
def test_a_users_key_decides_the_order_of_drones(name, base):
    class Emptiest(base):
        def _clustering_key(self, item):
            return -item["cpus"]

    jobs = [job(0, 900, 5), job(120, 900, 2), job(240, 900, 1)]
    result = simulate(jobs, POOL, using(Emptiest, name))
    assert column(result, "drone") == ["pool-2", "pool-3", "pool-2"]


def test_the_rank_of_a_key_goes_before_a_jobs_rank_and_the_rest_after():
    def with_key(key):
        return using(type("Own", (RankedAutoClusters,), {"_clustering_key": lambda _, d: key(d)}))

    for key, drone in (lambda d: (d.cores, ()), "pool-1"), (lambda d: (0, (-d.cores,)), "pool-2"):
        result = simulate([job()], POOL, with_key(key), scheduler__job_ad="Rank = Cpus > 2")
        assert column(result, "drone") == [drone]


class Queued(RankedClusters):
    """With nothing but LAPIS's abstract methods. The drone that changed longest ago is first."""

    def __init__(self, quantization, ranking):
        self.drones = []

    def add(self, item):
        self.drones.append(item)

    def remove(self, item):
        self.drones.remove(item)

    def copy(self):
        raise AssertionError("a cycle books on the drones themselves")

    def empty(self):
        return not any(drone.free_cores for drone in self.drones)

    def lookup(self, job):
        pass

    def cluster_groups(self):
        return ([{drone}] for drone in self.drones)


def test_a_subclass_may_keep_the_drones_itself():
    result = simulate([job()] * 4, POOL, using(Queued))
    assert column(result, "drone") == ["pool-1", "pool-2", "pool-3", "pool-1"]
    spanning = simulate(swf([(0, 100, 1, 100), (0, 100, 9, 100)]), POOL, using(Queued))
    assert spanning.table("allocations").select("drone", "cores").rows() == [
        ("pool-2", 8),
        ("pool-3", 1),
    ]


def test_lookup_says_what_is_cached_and_empty_that_nothing_is_on_offer():
    class Informed(RankedAutoClusters):
        def lookup(self, job):
            for cluster in self.clusters():
                for drone in cluster:
                    drone.cached_data = 9 * (drone.name == job.owner)

    class Closed(RankedAutoClusters):
        def empty(self):
            return True

    jobs = [job(Owner="pool-3"), job(Owner="pool-2")]
    result = simulate(jobs, POOL, using(Informed), scheduler__job_ad="Rank = cached_data")
    assert column(result, "drone") == ["pool-3", "pool-2"]
    assert column(simulate(jobs, POOL, using(Closed), stall_horizon=100), "drone") == [None] * 2


def test_a_scenario_names_the_class_by_a_path_of_its_own():
    Path("study").mkdir()
    write(
        "study/mine.py",
        "import lapis_sim\n"
        "class Widest(lapis_sim.RankedNonClusters):\n"
        "    def _clustering_key(self, item): return -item.cores\n",
    )
    write("study/s.toml", '[scheduler]\nname = "htcondor"\nclusters = "mine.py:Widest"\n')
    assert "not a subclass" in refusal([job()], POOL, scheduler__clusters="pathlib:Path")
    result = lapis_sim.run("study/s.toml", jobs="jobs.csv", pool="pool.csv")
    assert column(result, "drone") == ["pool-2"]


def test_clusters_take_wrapped_ads_and_look_up_cached_data():
    seen = []

    class Looking(find_scheduler("classad")):
        async def _execute_job(self, job, drone):
            clusters = RankedAutoClusters({"cores": 1}, "My.Cpus")
            ads = list(map(self.classad, self.drone_list))
            for ad in ads:
                clusters.add(ad)
            clusters.remove(ads[0])
            clusters.update(ads[1])
            clusters.lookup(self.classad(job))
            seen.extend(
                (ad["Cpus"], ad.wrapped.cached_data) for (ad,) in clusters.copy().clusters()
            )
            seen.append(clusters._clustering_key(ads[2]))
            await super()._execute_job(job, drone)

    files = {"f": {"filesize": 10, "usedsize": 10, "hitrates": {"b": 0.5}}}
    trace = write("jobs.json", json.dumps([job(Inputfiles=files)]))
    data = {"remote_throughput": 1, "mode": "hitrate", "storages": {"c": {"site": "b", "size": 9}}}
    pool = [machine(2, sitename="a"), machine(8, sitename="b"), machine(4, sitename="a")]
    simulate(trace, pool, Looking, data=data)
    assert seen == [(8, 5), (4, 0), ((-4,), (4,))]


RANKS = [
    {},
    {"scheduler__job_ad": "Rank = Memory > RequestMemory * 3", "scheduler__post_job_rank": "Cpus"},
    {"scheduler__pre_job_rank": "Cpus % 2", "scheduler__job_ad": "Rank = Cpus % RequestCpus"},
    {"scheduler__machine_ad": "Requirements = Cpus != RequestCpus + 1"},
]


@pytest.mark.parametrize("name", ["classad", "htcondor"])
def test_clusters_that_only_call_super_change_nothing(name, seeds):
    class Same(RankedAutoClusters):
        def _clustering_key(self, item):
            return super()._clustering_key(item)

        def lookup(self, job):
            super().lookup(job)

    for seed in seeds(8):
        draw = random.Random(seed).randint
        jobs = [
            job(10 * n, draw(1, 500), draw(1, 4), draw(1, 900), Owner=f"u{draw(1, 3)}")
            for n in range(30)
        ]
        pool = [machine(draw(4, 8), draw(1000, 4000), count=draw(1, 2)) for _ in range(3)]
        more = RANKS[seed % 4] | {"stall_horizon": 2000}
        plain, own = (simulate(jobs, pool, each, **more) for each in (name, using(Same, name)))
        assert own.jobs.equals(plain.jobs), seed
