"""Seeded Slurm sites: against brute force, and with everything going on at once."""

from random import Random

from brute_slurm import Brute, random_site
from slurm_cases import checked, job, nodes_of, reservation, run, site, tasks
from support import column, starts
from test_parts_mixed import HOOKS, passing_on

from lapis_sim import Simulator
from lapis_sim.scheduling.slurm.lull import Lull
from lapis_sim.scheduling.slurm.scheduler import SlurmScheduler


def names(nodes):
    return ",".join(f"n{node + 1}" for node in sorted(nodes))


def record(task):
    options = {
        f"-p {','.join(task.partitions)}": True,
        f"-N{task.nodes} --ntasks-per-node={task.cpus // (task.nodes or 1)}": task.nodes,
        f"--mem-per-cpu={task.memory_per_cpu}G": task.memory_per_cpu,
        f"--mem={task.memory}G": task.memory,
        f"--gres=gpu:{task.gpus}": task.gpus,
        "--exclusive": task.is_exclusive,
    }
    line = " ".join(filter(options.get, options))
    return job(task.cpus, line, task.submit, task.run, task.limit // 60, User=task.user)


def test_brute_force_agrees(seeds):
    for seed in seeds(30):
        plain = random_site(seed)
        start, end, reserved = plain.reservation
        result = run(
            list(map(record, plain.tasks)),
            nodes=[
                f"CPUs={cpus} RealMemory={memory << 10} Weight={weight}"
                + " Gres=gpu:2" * bool(gpus)
                for cpus, memory, gpus, weight in plain.nodes
            ],
            partitions=[
                f"{name} Nodes={names(nodes)} PriorityTier={plain.tiers[name]}"
                for name, nodes in plain.partitions.items()
            ],
            reservations=[reservation(names(reserved), start, end)],
            accounts__x__MaxJobs=plain.max_jobs,
            bf_resolution=plain.resolution,
        )
        placed = ({n - 1: cpus for n, cpus in each.items()} for each in nodes_of(result))
        assert list(zip(starts(result), placed, strict=True)) == Brute(plain).schedule(), seed


def test_passes_that_a_lull_spares_would_have_changed_nothing(seeds, monkeypatch):
    lasts, spared = Lull.lasts, []

    def counted(*arguments):
        spared.append(lasts(*arguments))
        return spared[-1]

    for seed in seeds(12):
        pick = Random(seed).choice
        jobs = [
            job(pick([1, 2, 4, 8, 16]), at=70 * n, run=pick([90, 500, 1300]), limit=pick([5, 9, 30]), State="TIMEOUT")
            for n in range(25)
        ]  # fmt: skip
        built = site(jobs, nodes=4, bf_window=pick([6, 20, 1440]), sched_interval=pick([-1, 60]))
        results = []
        for version in counted, lambda *_: False:
            monkeypatch.setattr(Lull, "lasts", version)
            results.append(Simulator(built).run().jobs)
        assert results[0].equals(results[1]), seed
    assert any(spared)


REQUESTS = """
    -N1|-N1 --mem=5G|--mem-per-cpu=1G|-N1 --gres=gpu:1|--exclusive|--exclusive=user|-L x|-N1 -w n2|
    --reservation=r|--no-requeue|--begin=now+50|-d afterany:1|||
""".split("|")
CHANGES = [
    {"users__ann__MaxJobs": 2},
    {"users__bob__MaxSubmit": 1},
    {"accounts__x__GrpTRES": "cpu=9,node=3"},
    {"qoses__high__MaxTRESPU": "cpu=6"},
    {"accounts__x__GrpTRESRunMins": "cpu=60"},
    {"partitions__a__GraceTime": 20, "qoses__normal__GraceTime": 45},
    {"partitions__b__PreemptMode": "REQUEUE"},
    {"partitions__b__MaxCPUsPerNode": 3},
    {"PreemptExemptTime": "1:00"},
    {"PriorityWeightFairshare": 1000, "PriorityWeightAge": 100_000, "PriorityCalcPeriod": 1},
    {"assoc_limit_stop": True},
    {"estimates": "last-two"},
    {"SchedulerType": "sched/builtin"},
]
ELSEWHERE = [
    {"pools.slurm.file": "slurm.conf", "pools.slurm.mtbf": 1500},
    {"workload.overrun": "kill"},
    {"limits.per_user": {"jobs": 3}},
    {"reservations": [{"start": 400, "duration": 200, "count": 1, "users": "cy"}]},
]


def busy_site(seed):
    random, jobs, submit = Random(seed), [], 0
    pick = random.choice
    for number in range(1, 20):
        options = f"-p {pick(['a', 'a', 'b', 'c', 'a,c'])} {pick(REQUESTS[: 3 * number]).strip()}"
        own = {"at": submit, "run": pick([0, 20, 100, 170, 400]), "limit": pick([2, 7, 10])}
        own |= {"User": pick(["ann", "bob"]), "QOS": ["high", "normal"][number % 3 > 0]}
        cpus, kind = pick([1, 2, 4, 4, 7]), pick(range(8)) if number > 2 else 2
        if kind == 0:
            jobs += tasks(number, 4, cpus, f"{options} -a 0-3%2", **own)
        elif kind == 1:
            jobs += [job(cpus, options, JobID=f"{number}+{part}", **own) for part in range(2)]
        else:
            jobs += [job(cpus, options, JobID=number, command=pick(["sbatch", "srun"]), **own)]
        submit += pick([0, 2, 30, 70])

    def some(choices):
        return {
            key: value for each in choices if pick(range(4)) == 0 for key, value in each.items()
        }

    return site(
        jobs,
        nodes=["", "Gres=gpu:2", "Gres=gpu:1", "Weight=2"],
        partitions=[
            "a Nodes=ALL",
            "b Nodes=n[1-3] PriorityTier=2",
            "c Nodes=n[2-3] PriorityTier=3",
        ],
        reservations=[reservation("n3", 200, 500)],
        PreemptType=pick(["preempt/partition_prio", "preempt/qos"]),
        PreemptMode=pick(["REQUEUE", "CANCEL", "SUSPEND,GANG", "SUSPEND,GANG"]),
        qoses__high__Preempt="normal",
        more=some(ELSEWHERE) | {"until": 50_000},
        **some(CHANGES),
    )


def meddled(built, seed, scheduler=None):
    simulator, random = Simulator(built, scheduler=scheduler), Random(seed)
    for _ in range(6):
        if not simulator.advance(simulator.now + random.randrange(100)):
            break
        context = simulator.context
        running = (each for drone in context.recorder.drones for each in drone.jobs)
        present = {*running, *simulator.scheduler.job_queue.jobs, *context.life.held}
        for each in random.sample(sorted(present, key=lambda job: job.row), min(len(present), 1)):
            if random.random() < 0.3:
                simulator.remove(each)
            else:
                simulator.hold(each)
                simulator.advance(simulator.now + random.randrange(60))
                if each in context.life.held:
                    simulator.release(each)
    return checked(simulator.run())


def test_no_job_is_stranded_and_idle_hooks_change_nothing(seeds):
    for seed in seeds(25):
        built = busy_site(seed)
        result = meddled(built, seed)
        assert "unfinished" not in column(result, "final_state"), seed
        hooks = [*HOOKS, "site_factor"]
        hooks = hooks if seed % 2 else [hooks[seed // 2 % len(hooks)]]
        assert meddled(built, seed, passing_on(SlurmScheduler, hooks)).jobs.equals(result.jobs), (
            seed
        )
