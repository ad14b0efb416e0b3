"""Time lapis-sim against its targets, and print a Markdown table. See docs/benchmarks.md."""

import argparse
import compileall
import importlib
import sys
from pathlib import Path

from bench import Bench

HERE = Path(__file__).resolve().parent


def main():
    modules = [importlib.import_module(path.stem) for path in sorted(HERE.glob("cases_*.py"))]
    cases = {case.__name__: case for module in modules for case in module.CASES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(cases)}")
    parser.add_argument("--shared", type=Path, default=HERE.parents[1] / "shared")
    parser.add_argument("--work", type=Path, default=HERE / "work", help="keeps generated inputs")
    parser.add_argument("--seed", type=int, default=1, help="of the generated workloads")
    parser.add_argument("--repeats", type=int, default=3, help="the median of so many runs counts")
    parser.add_argument("--lapis", metavar="PYTHON", help="a Python with lapis-sim==0.4.2")
    args = parser.parse_args()
    if unknown := set(args.cases) - cases.keys():
        parser.error(f"unknown case {unknown.pop()}")
    if not (args.shared / "tools" / "yardstick.py").exists():
        parser.error(f"{args.shared} lacks the reference logs and tools; give --shared")
    # As an installed package would be, also where Python is told to write no bytecode
    compileall.compile_dir(HERE.parent / "lapis_sim", quiet=1)
    bench = Bench(args.shared, args.work, args.seed, args.repeats, args.lapis)
    print("| Case | Measured | Target | |\n|---|---|---|---|")
    for name in args.cases or cases:
        cases[name](bench)
    sys.exit(1 if bench.missed else 0)


if __name__ == "__main__":
    main()
