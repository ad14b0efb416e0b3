"""Which nodes a job gets, and how much of each."""

from slurm_cases import cases, job, nodes_of, run
from support import starts

from lapis_sim.scheduling.slurm.scheduler import SlurmScheduler


def free(*cpus):
    """Nodes of these sizes. One of 0 is in no partition of the job, and so parts two runs."""
    own = ",".join(f"n{number}" for number, size in enumerate(cpus, 1) if size)
    nodes = [f"CPUs={size or 1}" for size in cpus]
    return {"nodes": nodes, "partitions": [f"a Nodes={own}", "b Nodes=ALL"]}


THREADS = {"nodes": ["CPUs=8 Sockets=2 CoresPerSocket=2 ThreadsPerCore=2"]}
SMALL_FIRST = {"nodes": ["RealMemory=2048", ""]}


@cases({
    "feature": ([job(1, "-C fast")], {"nodes": ["", "Features=fast"]}, {2: 1}),
    "GRES": ([job(1, "--gres=gpu:2")], {"nodes": ["Gres=gpu:1", "Gres=gpu:2"]}, {2: 1}),
    "its type": ([job(1, "--gres=gpu:b:1")], {"nodes": ["Gres=gpu:a:1", "Gres=gpu:b:1"]}, {2: 1}),
    "--mem": ([job(1, "--mem=3G")], SMALL_FIRST, {2: 1}),
    "memory does not count": ([job(1, "--mem=2G")] * 2, SMALL_FIRST | {"SelectTypeParameters": "CR_Core"}, {1: 1}),
    "--mem-per-cpu": ([job(6, "--mem-per-cpu=1G")], SMALL_FIRST, {1: 2, 2: 4}),
    "in whole tasks": ([job(6, "-c2 --mem-per-cpu=600M")], SMALL_FIRST, {1: 2, 2: 4}),
    "DefMemPerCPU": ([job(6)], SMALL_FIRST | {"DefMemPerCPU": 1024}, {1: 2, 2: 4}),
    "DefMemPerNode": ([job(1)], SMALL_FIRST | {"partitions__a__DefMemPerNode": 4096}, {2: 1}),
    "a changed default": ([job(1, ReqMem="1G")], SMALL_FIRST | {"partitions": ["a Nodes=ALL DefMemPerCPU=1024"], "partitions__a__DefMemPerCPU": 4096}, {2: 1}),
    "the default partition": ([job(1)], {"partitions": ["a Nodes=n1", "b Nodes=n2"], "partitions__b__Default": "YES"}, {2: 1}),
    "no default": ([job(1, ReqMem="")] * 2, {}, {2: 1}),
    "--mem=0": ([job(1, "--mem=0"), job(1, "--mem=1M")], {}, {2: 1}),
    "MaxMemPerCPU": ([job(1, "--mem=3G")], {"MaxMemPerCPU": 1024}, {1: 3}),
    "the tightest node": ([job(2, "-N1")], free(4, 2, 3), {2: 2}),
    "the run before the node": ([job(2, "-N1")], free(2, 4, 0, 3), {4: 2}),
    "the first on a tie": ([job(2, "-N1")], free(3, 0, 3), {1: 2}),
    "weight before fit": ([job(2)], {"nodes": ["CPUs=2 Weight=2", ""]}, {2: 2}),
    "the smallest sufficient run": ([job(6)], free(4, 4, 0, 3, 3), {4: 3, 5: 3}),
    "else the largest": ([job(8)], free(2, 0, 3, 3, 0, 4), {1: 2, 3: 3, 4: 3}),
    "unequal parts, in order": ([job(7)], free(2, 4, 3), {1: 2, 2: 4, 3: 1}),
    "-c": ([job(6, "-c3")], free(2, 4, 4), {2: 3, 3: 3}),
    "--ntasks-per-node": ([job(4, "-N2 --ntasks-per-node=2")], free(1, 4, 4), {2: 2, 3: 2}),
    "--exclusive": ([job(1), job(1, "--exclusive")], {}, {2: 4}),
    "--exclusive=user": ([job(1, "--exclusive=user"), job(1, User="bob")], {}, {2: 1}),
    "--exclude": ([job(1, "-x n1")], {}, {2: 1}),
    "--contiguous": ([job(6, "--contiguous")], {"nodes": ["", "CPUs=1", "", ""]} | {"partitions": ["a Nodes=n1,n3,n4", "b Nodes=n2"], "nodes__n3__Weight": 2}, {3: 4, 4: 2}),
    "EXCLUSIVE": ([job(1)], {"partitions__a__OverSubscribe": "EXCLUSIVE"}, {1: 4}),
    "ExclusiveUser": ([job(1), job(1, User="bob")], {"partitions__a__ExclusiveUser": "YES"}, {2: 1}),
    "MaxCPUsPerNode": ([job(1), job(3)], {"partitions__a__MaxCPUsPerNode": 2}, {1: 1, 2: 2}),
    "MinNodes": ([job(4)], {"partitions__a__MinNodes": 2}, {1: 3, 2: 1}),
    "MaxNodes": ([job(4)], {"nodes": ["CPUs=2", "CPUs=2", "Weight=2"], "partitions__a__MaxNodes": 1}, {3: 4}),
    "whole cores": ([job(1)], THREADS, {1: 2}),
    "CR_CPU": ([job(1)], THREADS | {"SelectTypeParameters": "CR_CPU"}, {1: 1}),
    "CR_Socket": ([job(1)], THREADS | {"SelectTypeParameters": "CR_Socket"}, {1: 4}),
    "CR_LLN": ([job(1)] * 2, {"SelectTypeParameters": "CR_Core,CR_LLN"}, {2: 1}),
    "LLN": ([job(1)] * 2, {"partitions__a__LLN": "YES"}, {2: 1}),
    "pack_serial_at_end": ([job(1)], {"pack_serial_at_end": True}, {2: 1}),
    "linear": ([job(5)], free(4, 4, 4, 0, 4, 4) | {"SelectType": "select/linear"}, {5: 4, 6: 4}),
})  # fmt: skip
def test_the_last_jobs_nodes(jobs, settings, expected):
    result = run(jobs, **settings)
    assert (starts(result)[-1], nodes_of(result)[-1]) == (0, expected)


def test_an_exclusive_job_has_all_gpus_but_only_the_memory_of_its_cpus():
    held = {}

    class Watching(SlurmScheduler):
        def on_drones_freed(self, job):
            held.update(job.resources)
            return super().on_drones_freed(job)

    run([job(1, "--exclusive --gres=gpu:1 --mem-per-cpu=1G")], Watching, nodes=["Gres=gpu:2"])
    assert (held["cores"], held["gpus"], held["memory"]) == (4, 2, 4 << 30)


def test_match_job_chooses_in_both_passes():
    class Backwards(SlurmScheduler):
        def _match_job(self, job, drones):
            return super()._match_job(job, drones[-1:] if job.cores == 1 else drones)

    result = run([job(1), job(12), job(1, limit=5)], Backwards, nodes=3)
    assert starts(result) == [0, 100, 0]
    assert nodes_of(result)[::2] == [{3: 1}, {3: 1}]
