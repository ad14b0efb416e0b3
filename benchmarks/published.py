"""Repeat the mean bounded slowdowns of Gaussier, Glesser, Reis and Trystram (SC15)."""

import argparse
from pathlib import Path

from plain_easy import PlainEasy, mean_slowdown, read_log

import lapis_sim

LOGS = ("KTH-SP2", "CTC-SP2", "SDSC-BLUE")
#: The scheduler, the estimates, and the figures in the authors' result files
POLICIES = {
    "EASY": ("easy", "requested", (92.58, 49.57, 36.52)),
    "EASY-SJBF": ("easy-sjbf", "requested", (69.41, 30.04, 19.83)),
    "EASY, exact": ("easy", "exact", (71.72, 37.17, 30.62)),
    "EASY++": ("easy-sjbf", "last-two-stepped", (63.50, 85.77, 20.99)),
}
#: Under `easy-sjbf`, by the correction. Their run with steps on SDSC-BLUE stopped short.
PUBLISHED_REGRESSIONS = {
    ("regression", "steps"): (51.44, 20.55, None),
    ("regression", "limit"): (60.26, 17.80, 34.67),
}
#: Each adds a rule of their simulator to those before
THEIR_RULES = {
    "without jobs that lack a limit": {},
    "and with predictions rounded down": {"whole_seconds": True},
    "and with a pass after each event": {"whole_seconds": True, "each_event": True},
}
DENSITIES = (0.998, 0.999, 1.001, 1.002)


def simulate(log, scheduler, estimates, density=1.0):
    workload = {"overrun": "kill", "density": density}
    settings = {"workload": workload, "scheduler.estimates": estimates}
    return lapis_sim.run(jobs=log, scheduler=scheduler, settings=settings).summary


def show(*cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else cell or "" for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def heading(*titles):
    print(f"\n| {' | '.join((*titles, *LOGS))} |\n|{'---|' * (len(titles) + len(LOGS))}")


def rules_table(logs):
    heading("Policy", "Simulator")
    records = [read_log(log, only_with_limits=True) for log in logs]
    for policy, (scheduler, estimates, published) in POLICIES.items():
        ours = (simulate(log, scheduler, estimates)["mean_bounded_slowdown"] for log in logs)
        show(policy, "lapis-sim", *ours)
        rows = THEIR_RULES
        if policy != "EASY++":
            rows = {"Their rules": {"each_event": True}}
        for label, rules in rows.items():
            plain = scheduler == "easy-sjbf", estimates
            runs = (PlainEasy(procs, *plain, **rules).run(jobs) for jobs, procs in records)
            show("", label, *map(mean_slowdown, runs))
        show("", "Published", *published)


def predictors_table(logs):
    heading("Estimates", "Correction", "Figure")
    for name, correction in ("last-two", "steps"), ("last-two", "limit"), *PUBLISHED_REGRESSIONS:
        estimates = {"name": name, "correction": correction}
        runs = [simulate(log, "easy-sjbf", estimates) for log in logs]
        show(
            f"`{name}`", f"`{correction}`", "Slowdown", *(r["mean_bounded_slowdown"] for r in runs)
        )
        if correction == "steps":  # SDSC-BLUE would take most of the time
            show("", "", "Nudged", *(nudged(log, estimates) for log in logs[:2]), None)
        if published := PUBLISHED_REGRESSIONS.get((name, correction)):
            show("", "", "Published", *published)
        show("", "", "Longest wait", *(f"{run['max_waiting_time'] / 86400:.0f} d" for run in runs))
        shares = "{estimate_accuracy:.0%}, {underestimated_share:.0%}"
        show("", "", "Accuracy, too short", *map(shares.format_map, runs))


def nudged(log, estimates):
    runs = [simulate(log, "easy-sjbf", estimates, density) for density in DENSITIES]
    slowdowns = [run["mean_bounded_slowdown"] for run in runs]
    return f"{min(slowdowns):.1f} to {max(slowdowns):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = Path(__file__).resolve().parents[2] / "shared" / "data" / "swf"
    parser.add_argument("--logs", type=Path, default=usual, help="the folder of the three logs")
    parser.add_argument("--predictors", action="store_true", help="compare predictors instead")
    options = parser.parse_args()
    folder = options.logs
    logs = [next(folder.glob(f"{n}*"), None) or parser.error(f"{folder} lacks {n}") for n in LOGS]
    (predictors_table if options.predictors else rules_table)(logs)


if __name__ == "__main__":
    main()
