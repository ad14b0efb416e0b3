"""Real SWF logs under the backfill policies, with jobs killed at their limits as the peers do."""


def run_log(bench, log, scheduler="easy", **settings):
    words = ["--jobs", bench.log(log), "--scheduler", scheduler]
    return bench.run(*words, workload__overrun="kill", **settings)


def easy(bench):
    for log in "KTH-SP2", "CTC-SP2", "SDSC-BLUE":
        taken = run_log(bench, log, ruler=log)
        bench.report(f"`easy`, {log}, over the yardstick on that log", taken.y, "x", 5)
    bench.report("... its peak memory", taken.mebibytes, "MiB", 300)


def variants(bench):
    for case, most, settings in (
        ("WFP score", 1.5, {"scheduler__score": "wfp"}),
        ("window of 5", 5, {"scheduler__window": 5}),
        ("density 0.5", 3, {"workload__density": 0.5}),
    ):
        bench.report_time(f"`easy`, KTH-SP2, {case}", run_log(bench, "KTH-SP2", **settings), most)


def conservative(bench):
    for log, most in ("KTH-SP2", 1.6), ("CTC-SP2", 12), ("SDSC-BLUE", 12):
        bench.report_time(f"`conservative`, {log}", run_log(bench, log, "conservative"), most)


def regression(bench):
    """The bound is what pyss takes for plain EASY."""
    taken = run_log(bench, "SDSC-BLUE", "easy-sjbf", scheduler__estimates="regression")
    bench.report_time("`easy-sjbf` with `regression`, SDSC-BLUE", taken, 37)


CASES = [easy, variants, conservative, regression]
