"""The `slurm` scheduler."""


def _files(folder):
    return {
        "scheduler__config": folder / "slurm.conf",
        "scheduler__associations": folder / "sacctmgr-assoc.txt",
        "scheduler__qos": folder / "sacctmgr-qos.txt",
    }


def slurm_whole_nodes(bench):
    folder = bench.slurm(10_000, 500, "--whole-nodes")
    taken = bench.run("--jobs", folder / "sacct.txt", **_files(folder))
    bench.report_time("`slurm`, 10,000 jobs of whole nodes, 500 nodes", taken, 5)
    code = f"import lapis_sim; lapis_sim.run({str(folder)!r}).jobs"
    bench.report_time("... as a folder, from Python, to a data frame", bench.python(code))


def slurm_shared_nodes(bench):
    folder = bench.slurm(200_000, 1_000)
    taken = bench.run("--jobs", folder / "sacct.txt", **_files(folder))
    bench.report_time("`slurm`, 200,000 jobs, 1,000 nodes", taken, 80, 1024)


CASES = [slurm_whole_nodes, slurm_shared_nodes]
