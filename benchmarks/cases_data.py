"""Caches and shared links."""


def run_with_files(bench, jobs, drones, files, **settings):
    folder = bench.htc(jobs, drones, "--files", files)
    storage = ["--storage", folder / "storage.csv"]
    return bench.run_htc(folder, "classad", *storage, jobs="jobs.json", **settings)


def hitrates(bench):
    taken = run_with_files(bench, 2_000, 20, 500, data__mode="hitrate", data__remote_throughput=1)
    bench.report_time("`classad`, 2,000 jobs, 20 drones, 500 files, hit rates", taken, 0.8)


def files(bench):
    rank = {"scheduler__job_ad": "Rank = TARGET.cached_data"}
    taken = run_with_files(bench, 100_000, 1_000, 20_000, data__remote_throughput=5, **rank)
    bench.report_time("100,000 jobs, 1,000 drones, 20,000 files, ranked by cached data", taken, 15)


CASES = [hitrates, files]
