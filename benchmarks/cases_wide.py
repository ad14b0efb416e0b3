"""Everything, at the usual size and ten times that."""

import json
import shutil
from datetime import UTC, datetime

import lapis_sim

USUAL = 10_000
#: Start-up hides some growth, so ten times the work should cost less than ten times the time.
MOST_GROWTH = 13


def grown(bench, case, measure):
    small, large = (measure(jobs).y for jobs in (USUAL, 10 * USUAL))
    bench.report(f"{case}: {small:.2f} Y, then {large:.2f} Y", large / small, "x", MOST_GROWTH)


def htc(bench, jobs):
    return bench.htc(jobs, jobs // 100)


def hpc(bench, jobs):
    folder = bench.work / f"hpc_{jobs}_{bench.seed}"
    if not folder.exists():
        words = "--jobs", jobs, "--procs", 512, "--load", 0.8, "--seed", bench.seed
        bench.command("generate", "hpc", *words, "--out", folder, "--overwrite")
    return next(folder.glob("*.swf"))


def converted(bench, jobs, kind):
    path = bench.work / f"{kind}_{jobs}_{bench.seed}"
    lines = hpc(bench, jobs).read_text().splitlines()
    fields = [line.split() for line in lines if not line.startswith(";")]
    rows = [[int(float(row[place])) for place in (0, 1, 3, 7, 8)] for row in fields]
    if kind == "Batsim":
        names = "id", "subtime", "profile", "res", "walltime"
        listed = [dict(zip(names, row, strict=True)) for row in rows]
        profiles = {row[2]: {"type": "delay", "delay": row[2]} for row in rows}
        path.write_text(json.dumps({"jobs": listed, "profiles": profiles}))
        return path

    def dates(submit, run):
        times = (datetime.fromtimestamp(1.7e9 + submit + t, UTC) for t in (0, 0, 0, run))
        return "|".join(f"{time:%Y-%m-%dT%H:%M:%S}" for time in times)

    text = "".join(
        f"{n}|{dates(at, run)}|{run // 60}:{run % 60}|{size}|2Gc|{limit // 60}:{limit % 60}\n"
        for n, at, run, size, limit in rows
    )
    path.write_text("JobID|Submit|Eligible|Start|End|Elapsed|NCPUS|ReqMem|Timelimit\n" + text)
    return path


def result(bench, jobs, scheduler="classad"):
    folder, files = bench.work / f"result_{scheduler}_{jobs}", htc(bench, jobs)
    inputs = {"jobs": files / "jobs.csv", "pool": files / "pool.csv"}
    lapis_sim.run(**inputs, scheduler=scheduler, out=folder, overwrite=True)
    return folder


def wide_schedulers(bench):
    for name in "htcondor", "classad", "condor", "fcfs", "easy", "easy-sjbf":
        grown(bench, f"`{name}` on a pool", lambda n, name=name: bench.run_htc(htc(bench, n), name))
    for name in "fcfs", "easy", "easy-sjbf", "conservative":
        flags = "--scheduler", name, "--jobs"
        grown(bench, f"`{name}` on a log", lambda n, flags=flags: bench.run(*flags, hpc(bench, n)))


def wide_readers(bench):
    for kind, file in {
        "a table": lambda n: htc(bench, n) / "jobs.csv",
        "`-long`": lambda n: bench.long_history(htc(bench, n)),
        "SWF": lambda n: hpc(bench, n),
        "`sacct`": lambda n: converted(bench, n, "sacct"),
        "Batsim": lambda n: converted(bench, n, "Batsim"),
    }.items():
        grown(bench, f"`inspect` {kind}", lambda n, file=file: bench.command("inspect", file(n)))


def wide_results(bench):
    folders = {jobs: result(bench, jobs) for jobs in (USUAL, 10 * USUAL)}
    last = {n: lapis_sim.Result.load(folder).jobs["job_id"][-1] for n, folder in folders.items()}

    def writing(jobs, command, *words):
        shutil.rmtree(bench.out, ignore_errors=True)
        return bench.command(
            command, folders[jobs], *words, "--out", bench.out / "a", "--overwrite"
        )

    for kind in "batsim", "swf", "cqsim", "parquet":
        grown(
            bench, f"`export` {kind}", lambda n, kind=kind: writing(n, "export", "--format", kind)
        )
    grown(bench, "`check`", lambda n: bench.command("check", folders[n]))
    grown(bench, "`explain` the last job", lambda n: bench.command("explain", folders[n], last[n]))
    grown(bench, "`report`", lambda n: writing(n, "report"))


def wide_python(bench):
    def analysis(jobs):
        return bench.python(
            f"import lapis_sim as l; r = l.run(jobs={str(hpc(bench, jobs))!r}); "
            "l.check(r); l.explain(r, r.jobs['job_id'][-1]); l.report(r)"
        )

    def sweep(jobs):
        return bench.python(
            "import lapis_sim as l, tempfile\n"
            f"s = l.Scenario.build(jobs={str(hpc(bench, jobs))!r})\n"
            "with tempfile.TemporaryDirectory() as t:\n"
            "    l.sweep(s, {'procs': [512, 600]}, slices=2, out=t)"
        )

    grown(bench, "Python: run, check, explain, report", analysis)
    grown(bench, "Python: a sweep of 4 points", sweep)


def two_run_report(bench):
    folders = [result(bench, 200_000, name) for name in ("classad", "condor")]
    page = bench.work / "report.html"
    taken = bench.command("report", *folders, "--out", page, "--overwrite")
    bench.report_time("`report` on two runs of 200,000 jobs", taken, 6)
    bench.report("... its size", page.stat().st_size / 1e6, "MB", 6)


def start_up(bench):
    bench.report_time("`--help`", bench.command("--help"), 0.15)


def five_million(bench):
    taken = bench.run_htc(bench.htc(5_000_000, 20_000), "classad")
    bench.report_time("`classad`, 5,000,000 jobs, 20,000 drones", taken, 180, 3072)


CASES = [
    wide_schedulers,
    wide_readers,
    wide_results,
    wide_python,
    two_run_report,
    start_up,
    five_million,
]
