"""Users' schedulers, hooks, processes and monitors."""

import inspect
import sys
from pathlib import Path

import pytest
import usim
from support import column, job, machine, refusal, scenario, simulate, starts, write

import lapis_sim
from lapis_sim import (
    CondorClassadJobScheduler,
    CondorJobScheduler,
    JobScheduler,
    Monitor,
    NoMatch,
    PolicyError,
    RankedAutoClusters,
    RankedNonClusters,
    Simulator,
)
from lapis_sim.scheduling.registry import BUILT_IN, find_scheduler

every_scheduler = pytest.mark.parametrize("base", [JobScheduler, *map(find_scheduler, BUILT_IN)])

PATIENT = """
import usim
from lapis_sim import JobScheduler

class Patient(JobScheduler):
    def __init__(self, job_queue, patience: float = 5, **settings):
        super().__init__(job_queue, **settings)
        self.patience = patience

    async def schedule(self):
        for job in self.job_queue:
            await (usim.time + self.patience)
            self.start(job, self.drone_list[0])
"""


@pytest.mark.parametrize("name", ["patient.py:Patient", "patient:Patient", "calm"])
def test_a_scheduler_loads_by_file_module_or_entry_point(name, monkeypatch):
    write("patient.py", PATIENT)
    Path("calm-1.dist-info").mkdir()
    write("calm-1.dist-info/METADATA", "Name: calm\nVersion: 1\n")
    write("calm-1.dist-info/entry_points.txt", "[lapis_sim.schedulers]\ncalm = patient:Patient\n")
    monkeypatch.delitem(sys.modules, "patient", raising=False)
    if name == "calm":
        monkeypatch.syspath_prepend(Path.cwd())
    result = simulate([job(), job(3)], [machine(2)], name, scheduler__patience="7")
    assert starts(result) == [7, 14]
    assert "did you mean 'patience'" in refusal([job()], [machine()], name, scheduler__patiense=1)


def test_unknown_schedulers_and_settings_are_refused():
    assert "did you mean 'classad'" in refusal([job()], [machine()], "clasad")
    assert "no such file" in refusal([job()], [machine()], "gone.py:A")
    assert "not a subclass" in refusal([job()], [machine()], "pathlib:Path")
    assert "scheduler.job_ad" in refusal([job()], [machine()], "condor", scheduler__job_ad="A = 1")


@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (
            lambda s, a, b, d: (s.start(a, d), s.start(b, d)),
            "job 2 at 0 s, but it needs 2 cores and drone pool-1 has 1",
        ),
        (lambda s, a, b, d: (s.start(a, d), s.start(a, d)), "job 1 at 0 s, but it is running"),
        (lambda s, a, b, d: s.start(a, {d: 2}), "1 piece"),
        (lambda s, a, b, d: s.start(a, None), "neither a drone"),
        (lambda s, a, b, d: s.start(a, lapis_sim.Drone(s, {"cores": 9})), "not registered"),
        (lambda s, a, b, d: s.enqueue(a), "it is waiting"),
    ],
)
def test_every_decision_is_validated(decide, cause):
    class Careless(JobScheduler):
        async def schedule(self):
            decide(self, *self.job_queue, *self.drone_list)

    with pytest.raises(PolicyError, match=f"Careless .*{cause}"):
        simulate([job(cores=2), job(cores=2)], [machine(3)], Careless)


def test_one_pass_follows_all_ends_hooks_and_arrivals_of_an_instant():
    seen = []

    class Watcher(JobScheduler):
        async def job_finished(self, job):
            await usim.instant
            seen.append(f"finished {job.name}")

        async def schedule(self):
            seen.append((self.now, len(self.job_queue), self.drone_list[0].free_cores))
            await super().schedule()

    simulate([job(0, 10), job(0, 10), job(10, 5, 2)], [machine(2)], Watcher)
    assert seen[:4] == [(0, 2, 2), "finished 1", "finished 2", (10, 1, 2)]


@every_scheduler
def test_a_finish_hook_that_waits_delays_only_itself(base):
    seen = []

    class Slow(base):
        async def job_finished(self, job):
            await (usim.time + 1000)
            seen.append(self.now)
            await super().job_finished(job)

    jobs = [job(0, 60), job(0, 60)]
    result, plain = simulate(jobs, [machine()], Slow), simulate(jobs, [machine()], base)
    assert result.jobs.equals(plain.jobs)
    assert seen == [1060, 1120]
    assert result.summary["utilisation"] == 1


@every_scheduler
def test_an_execute_hook_that_waits_keeps_its_booking_and_delays_no_other_job(base):
    class Staging(base):
        async def _execute_job(self, job, drone):
            if job.name == "1":
                await (usim.time + 20)
            await super()._execute_job(job, drone)

    assert starts(simulate([job(), job(run=500), job()], [machine(2)], Staging)) == [20, 0, 120]


@every_scheduler
def test_a_job_whose_drone_is_lost_while_its_hook_waits_runs_elsewhere(base):
    class Staging(base):
        async def _execute_job(self, job, drone):
            await (usim.time + 100)
            await super()._execute_job(job, drone)

    async def outage(simulator):
        await (usim.time + 60)
        await next(drone for drone in simulator.scheduler.drone_list if drone.jobs).shutdown()

    result = simulate([job()], [machine(count=2)], Staging, processes=[outage])
    assert starts(result) == [160]
    assert result.attempts.is_empty()


def test_an_execute_hook_may_decline_or_choose_another_drone():
    class Picky(CondorJobScheduler):
        async def _execute_job(self, job, drone):
            if self.now >= 120:
                await super()._execute_job(job, self.drone_list[-1])

    result = simulate([job()], [machine(count=2)], Picky)
    assert result.jobs.select("starting_time", "drone").rows() == [(120, "pool-2")]


@every_scheduler
def test_a_match_override_decides_for_every_job(base):
    class Last(base):
        def _match_job(self, job, candidates):
            if job.name == "3":
                raise NoMatch
            return self.drone_list[-1]

    result = simulate([job()] * 3, [machine(4, count=2)], Last, stall_horizon=600)
    assert column(result, "drone") == ["pool-2", "pool-2", None]


def test_no_cycle_is_skipped_for_an_override_that_depends_on_time():
    cycles = []

    class Late(CondorClassadJobScheduler):
        def _match_job(self, job, pre_job_clusters):
            if self.now < 300:
                raise NoMatch
            return super()._match_job(job, pre_job_clusters)

    class Counting(CondorClassadJobScheduler):
        async def _schedule_jobs(self):
            cycles.append(self.now)
            await super()._schedule_jobs()

    assert starts(simulate([job()], [machine()], Late)) == [300]
    simulate([job(run=200)], [machine()], Counting)
    assert cycles == [0, 60, 120, 180]


def test_a_match_override_may_narrow_the_clusters():
    class NotFirst(CondorClassadJobScheduler):
        def _match_job(self, job, pre_job_clusters):
            assert self.classad(job)["RequestCpus"] == 1
            groups = [
                [[d for d in cluster if self.classad(d)["Cpus"] < 8] for cluster in bucket]
                for bucket in pre_job_clusters
            ]
            return super()._match_job(job, groups)

    pool = [machine(8), machine(2), machine(4)]
    result = simulate([job()], pool, NotFirst, scheduler__pre_job_rank="Cpus")
    assert column(result, "drone") == ["pool-3"]


@every_scheduler
def test_a_collect_override_sees_every_arrival(base):
    class Gate(base):
        async def _collect_jobs(self):
            async for arrived in self.arrivals:
                if arrived.owner == "x":
                    self.reject(arrived, "banned")
                else:
                    self.enqueue(arrived)

    result = simulate([job(Owner="x"), job(Owner="y"), job(60, Owner="y")], [machine(2)], Gate)
    assert starts(result) == [None, 0, 60]


def test_a_scheduler_in_the_style_of_lapis():
    class Own(CondorJobScheduler):
        async def run(self):
            async with usim.Scope() as scope:
                scope.do(self._collect_jobs())
                async for _ in usim.interval(25):
                    await self._schedule_jobs()

        async def _schedule_jobs(self):
            for waiting in self.job_queue:
                if self.drone_list[0].fits(waiting):
                    await self._execute_job(waiting, self.drone_list[0])

    simulator = Simulator(scenario([job(), job()], [machine()]), scheduler=Own(usim.Queue()))
    assert starts(simulator.run()) == [25, 125]


def test_monitors_and_processes_from_a_scenario():
    write(
        "mine.py",
        "import usim, lapis_sim\n"
        "class Log(lapis_sim.Monitor):\n"
        "    def run_started(self, context): self.recorder = context.recorder\n"
        "    def job_started(self, job): self.recorder.add_row('log', at=usim.time.now, job=job.name)\n"
        "async def sample(simulator):\n"
        "    async for now in usim.interval(100):\n"
        "        simulator.context.recorder.add_row('queue', n=len(simulator.scheduler.job_queue))\n",
    )
    settings = {"monitors": "mine.py:Log", "processes": "mine.py:sample"}
    built = scenario([job(), job()], [machine()], "classad").replace(settings)
    result = lapis_sim.Result.load(lapis_sim.run(built).save("out"))
    assert result.table("log").rows() == [(0, "1"), (120, "2")]
    assert result.table("queue").rows() == [(1,), (0,)]


def test_an_error_in_a_process_arrives_as_itself_and_monitors_are_closed():
    class Closing(Monitor):
        def run_ended(self):
            self.closed = True

    async def fail(_):
        await (usim.time + 5)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        simulate([job()], [machine()], processes=[fail], monitors=[monitor := Closing()])
    assert monitor.closed


@pytest.mark.parametrize("kind", [RankedAutoClusters, RankedNonClusters])
def test_ranked_clusters_group_by_a_given_rank(kind):
    groups = []

    async def look(simulator):
        clusters = kind(quantization={"cores": 1}, ranking="My.Cpus")
        for drone in simulator.scheduler.drone_list:
            clusters.add(drone)
        groups.extend(
            [len(cluster) for cluster in bucket] for bucket in clusters.copy().cluster_groups()
        )

    simulate([job()], [machine(2), machine(4, count=2)], processes=[look])
    assert groups == ([[2], [1]] if kind is RankedAutoClusters else [[1, 1], [1]])


@pytest.mark.parametrize(
    ("name", "keywords"),
    {
        "CondorClassadJobScheduler": "job_queue machine_ad job_ad pre_job_rank interval autocluster",
        "CondorJobScheduler": "job_queue",
        "Drone": "scheduler pool_resources scheduling_duration ignore_resources sitename connection empty",
        "Pool": "make_drone capacity init name",
        "StaticPool": "make_drone capacity",
        "RankedClusters": "quantization ranking",
        "RankedClusterKey": "rank key",
        "WrappedClassAd": "classad wrapped",
        "job_to_queue_scheduler": "job_generator job_queue",
    }.items(),
)
def test_lapis_names_take_lapis_keywords(name, keywords):
    taken = list(inspect.signature(getattr(lapis_sim, name)).parameters)
    assert taken[: len(keywords.split())] == keywords.split()


def test_every_exported_name_exists():
    assert all(getattr(lapis_sim, name) is not None for name in lapis_sim.__all__)
