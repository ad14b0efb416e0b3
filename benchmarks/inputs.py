"""The benchmarks' inputs. Those that are generated are kept in a work folder for the next run."""

import gzip
import subprocess
import sys
from pathlib import Path


class Inputs:
    def __init__(self, shared: Path, work: Path, seed: int):
        self.shared, self.work, self.seed = shared, work, seed
        work.mkdir(parents=True, exist_ok=True)

    def log(self, name):
        return next((self.shared / "data" / "swf").glob(f"{name}*"))

    def yardstick(self, log):
        return [sys.executable, self.shared / "tools" / "yardstick.py", self.log(log)]

    def htc(self, jobs, drones, *options):
        """A folder with jobs.csv and pool.csv."""
        return self._made("htc", "jobs.csv", jobs, "--drones", drones, options)

    def slurm(self, jobs, nodes, *options):
        """A folder with slurm.conf, sacct.txt and the listings of sacctmgr."""
        return self._made("slurm", "sacctmgr-qos.txt", jobs, "--nodes", nodes, options)

    def _made(self, kind, file, jobs, flag, machines, options):
        folder = self.work / "_".join(map(str, [kind, jobs, machines, self.seed, *options]))
        if not (folder / file).exists():
            tool = self.shared / "tools" / f"make_{kind}_workload.py"
            words = [tool, folder, "--jobs", jobs, flag, machines, "--seed", self.seed, *options]
            subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)
        return folder

    def long_history(self, folder):
        """The folder's jobs as full ads, each with all attributes of a real one."""
        path = folder / "history.long"
        if path.exists():
            return path
        with gzip.open(self.shared / "data" / "htcondor" / "history.long.gz", "rt") as real:
            ad = dict(line.split(" = ", 1) for line in real.read().split("\n\n")[0].splitlines())
        dates = [name for name, value in ad.items() if value.isdigit() and int(value) > 10**9]
        with (folder / "jobs.csv").open() as table, path.open("w") as history:
            header = next(table).split()
            for number, line in enumerate(table):
                job = dict(zip(header, line.split(), strict=True))
                owner, wall = f'"{job.pop("Owner")}"', job["RemoteWallClockTime"]
                end = int(job["QDate"]) + int(float(wall))
                own = dict.fromkeys(dates, end) | {
                    "ClusterId": job.pop("name"),
                    "ResidentSetSize": int(job.pop("MemoryUsage")) * 1024,
                    "GlobalJobId": f'"schedd#{number}.0#{job["QDate"]}"',
                    "Owner": owner,
                    "AcctGroupUser": owner,
                    "AccountingGroup": owner,
                    "LastRemoteWallClockTime": wall,
                }
                history.writelines(f"{key} = {value}\n" for key, value in (ad | own | job).items())
                history.write("\n")
        return path
