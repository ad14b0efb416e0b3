"""HTCondor-style workloads under the matching schedulers."""

EXPRESSIONS = {
    "scheduler__pre_job_rank": "-100000 * My.Cpus - My.Memory",
    "scheduler__job_ad": "Requirements = TARGET.Memory >= RequestMemory && "
    '(RequestCpus < 8 || TARGET.sitename != "site2")',
}


def small_pool(bench):
    folder = bench.htc(10_000, 100)
    for scheduler in ("classad", "condor"):
        taken = bench.run_htc(folder, scheduler)
        bench.report_time(f"`{scheduler}`, 10,000 jobs, 100 drones", taken, 0.8)
    bench.report_time(
        "... `classad` with expressions", bench.run_htc(folder, "classad", **EXPRESSIONS), 0.8
    )
    files = f"jobs={str(folder / 'jobs.csv')!r}, pool={str(folder / 'pool.csv')!r}"
    code = f"import lapis_sim; lapis_sim.run({files}, scheduler='classad').jobs"
    bench.report_time("... from Python, to a data frame", bench.python(code))
    if bench.lapis:
        words = ["--job-file", folder / "jobs.csv", "htcondor"]
        words += ["--pool-file", folder / "pool.csv", "htcondor"]
        peer = bench.measure([bench.lapis, "-m", "lapis.cli.simulate", "static", *words], repeats=1)
        bench.report_time("... LAPIS 0.4.2", peer)


def large_pool(bench):
    large = bench.run_htc(bench.htc(500_000, 5_000), "classad", **EXPRESSIONS)
    bench.report_time(
        "`classad`, 500,000 jobs, 5,000 drones, rank and Requirements", large, 15, 600
    )
    tenth = bench.run_htc(bench.htc(50_000, 500), "classad", **EXPRESSIONS)
    bench.report("... over a tenth of the jobs and drones", large.y / tenth.y, "x", 13)


def distinct_jobs(bench):
    folder = bench.htc(100_000, 1_000, "--load", 1.5, "--distinct")
    case = "`classad`, 100,000 distinct jobs, 1,000 drones, load 1.5"
    bench.report_time(case, bench.run_htc(folder, "classad"), 10)
    bench.report_time("... with expressions", bench.run_htc(folder, "classad", **EXPRESSIONS), 10)


def long_history(bench):
    folder = bench.htc(100_000, 1_000)
    table = bench.run_htc(folder, "classad")
    ads = bench.run_htc(folder, "classad", jobs=bench.long_history(folder).name)
    case = "100,000 full ads in `-long` form, more than from CSV"
    bench.report(case, ads.y - table.y, "Y", 6)


def htcondor(bench):
    taken = bench.run_htc(bench.htc(500_000, 5_000), "htcondor")
    bench.report_time("`htcondor`, 500,000 jobs, 5,000 drones", taken, 25)
    folder = bench.htc(100_000, 1_000, "--load", 1.5, "--distinct")
    bench.report_time(
        "... 100,000 distinct jobs, 1,000 drones, load 1.5", bench.run_htc(folder, "htcondor")
    )


CASES = [small_pool, large_pool, distinct_jobs, long_history, htcondor]
