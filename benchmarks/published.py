"""Repeat the mean bounded slowdowns of Gaussier, Glesser, Reis and Trystram (SC15)."""

import argparse
from pathlib import Path

import lapis_sim

PUBLISHED = {
    "KTH-SP2": (92.58, 69.41, 71.72, 63.50, 63.50),
    "CTC-SP2": (49.57, 30.04, 37.17, 85.77, 85.77),
    "SDSC-BLUE": (36.52, 19.83, 30.62, 20.99, 20.99),
}
COLUMNS = {
    "EASY": ("easy", "requested"),
    "EASY-SJBF": ("easy-sjbf", "requested"),
    "EASY, exact": ("easy", "exact"),
    "EASY++, `last-two`": ("easy-sjbf", "last-two"),
    "EASY++, `last-two-stepped`": ("easy-sjbf", "last-two-stepped"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs = Path(__file__).resolve().parents[2] / "shared" / "data" / "swf"
    parser.add_argument("--logs", type=Path, default=logs, help="the folder of the three logs")
    folder = parser.parse_args().logs
    print(f"| Log | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for log, figures in PUBLISHED.items():
        trace = next(folder.glob(f"{log}*"), None) or parser.error(f"{folder} lacks {log}")
        cells = []
        for (scheduler, estimates), published in zip(COLUMNS.values(), figures, strict=True):
            settings = {"workload.overrun": "kill", "scheduler.estimates": estimates}
            result = lapis_sim.run(jobs=trace, scheduler=scheduler, settings=settings)
            ours = result.summary["mean_bounded_slowdown"]
            cells.append(f"{ours:.2f} ({published:.2f}, {ours / published - 1:+.1%})")
        print(f"| {log} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
