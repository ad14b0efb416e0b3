"""The real-time data grid."""


def run_grid(bench, jobs, **settings):
    topology = '{kind="random", sites=20, cores=[32, 64, 128], speed=[1, 1.5], '
    topology += "storage=4000, bandwidth=[0.1, 0.5]}"
    return bench.run(
        *("--jobs", bench.htc(jobs, 100) / "jobs.csv"),
        workload__access="{files=10000, per_job=3, file_size=2}",
        grid__topology=topology,
        grid__laxity="[1.2, 3]",
        **settings,
    )


def grid(bench):
    usual = run_grid(bench, 50_000)
    bench.report_time("`grid`, 50,000 jobs of 3 files, 20 sites, 10,000 files", usual, 25)
    for model in "hierarchical", "distributed":
        bench.report_time(f"... {model}", run_grid(bench, 50_000, grid__model=model), 25)


def grid_growth(bench):
    ratio = run_grid(bench, 500_000).y / run_grid(bench, 50_000).y
    bench.report("`grid`, ten times the jobs", ratio, "x", 13)


CASES = [grid, grid_growth]
