"""Dynamic pools."""

import json


def two_bursts(bench):
    trace = bench.work / "bursts.csv"
    rows = [f"{year * 365 * 86400} 3600 1\n" for year in (0, 10) for _ in range(200)]
    trace.write_text("QDate RemoteWallClockTime RequestCpus\n" + "".join(rows))
    cloud = {
        "pools__cloud__cores": 8,
        "pools__cloud__dynamic": "true",
        "pools__cloud__boot_delay": 300,
    }
    bench.report_time(
        "Two bursts of 25 drone-hours, ten years apart", bench.run("--jobs", trace, **cloud), 1
    )
    hours = json.loads((bench.out / "summary.json").read_text())["drone_hours"]
    bench.report("... its drone-hours", hours, "", 150)


def dynamic_pool(bench):
    folder = bench.htc(100_000, 1_000)
    files = ["--jobs", folder / "jobs.csv", "--dynamic-pool", folder / "pool.csv"]
    taken = bench.run(*files, "--scheduler", "classad", pools__pool__boot_delay=120)
    bench.report_time("`classad`, 100,000 jobs, a dynamic pool of up to 1,000 drones", taken, 6)


def monitored(bench):
    folder = bench.htc(2_000, 20)
    words = ["--log-file", bench.work / "log.json", "dynamic"]
    words += [
        "--job-file",
        folder / "jobs.csv",
        "htcondor",
        "--pool-file",
        folder / "pool.csv",
        "htcondor",
    ]
    ours = bench.command(*words, "--out", bench.out, "--overwrite")
    bench.report_time("`dynamic` with `--log-file`, 2,000 jobs", ours)
    if bench.lapis:
        peer = bench.measure([bench.lapis, "-m", "lapis.cli.simulate", *words], repeats=1)
        bench.report_time("... LAPIS 0.4.2", peer)
        bench.report("... our share of that", ours.y / peer.y * 100, "%", 5)


CASES = [two_bursts, dynamic_pool, monitored]
