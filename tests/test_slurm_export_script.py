"""examples/export_slurm.sh, against stand-ins that answer as the tools of Slurm 22.05 do."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import ROOT

from lapis_sim.formats.squeue_jobs import Squeue
from lapis_sim.formats.trace_files import open_trace

TOOL = r"""
import json, os, sys

tool, words = os.path.basename(sys.argv[0]), sys.argv[1:]
site = json.load(open("site.json"))
call = " ".join([tool, *words])
print(call, file=open("calls", "a"))
if any(word in call for word in site["failing"]):
    sys.exit(f"{tool}: error: Connection refused")
assert os.environ["SLURM_TIME_FORMAT"] == "%s"
options = {word.partition("=")[0].lstrip("-"): word.partition("=")[2] for word in words}
columns = options.get("format", "").split(",")
if tool == "scontrol":
    print(site[words[-1]])
elif tool == "sshare":
    print("Account|User|RawShares|RawUsage\nroot|||7\n root|ann|1|7")
elif tool == "squeue":
    assert not any(name.startswith("SQUEUE_") for name in os.environ)
    mark = options["Format"].rpartition(":")[2]
    print("CLUSTER: alpha")
    for row in site["queue"]:
        print(*row, "", sep=mark)
elif "helpformat" in options:
    print(*(name for name in site["columns"] if name not in site["unknown"]), sep="   \n")
elif unknown := [name for name in columns if name in site["unknown"]]:
    sys.exit(f"Unknown field '{unknown[0].lower()}'")
elif tool == "sacctmgr":
    print(*columns, sep="|")
else:
    rows = [columns] * ("noheader" not in options)
    rows += [[job.get(name, "") for name in columns] for job in site["jobs"]]
    text = "".join("".join(cell + options["delimiter"] for cell in row) + "\n" for row in rows)
    sys.stdout.buffer.write(text[: site["cut"]].encode("latin-1"))
"""
JOB = {
    "JobID": "1",
    "JobName": "fit",
    "User": "ann",
    "Submit": "1700000000",
    "Start": "1700000005",
    "End": "1700000065",
    "State": "COMPLETED",
    "NCPUS": "2",
    "Constraints": "a|b",
    "SubmitLine": "sbatch job.sh",
}
CONFIG = """Configuration data as of 1700000100
AccountingStorageEnforce = associations,limits
AccountingStoragePass   = hush
AuthAltParameters       = jwt_key=/hush
ClusterName             = alpha
JobCompLoc              = https://search/hush
Licenses                = tokens:4,passes:2
PrivateData             = none
SchedulerParameters     = bf_interval=20,defer
SlurmctldParameters     = api_token=hush,enable_configless,db_password=hush

Account Gather Configuration:
ProfileInfluxDBHost     = https://ann:hush@store/a?auth=hush
ProfileInfluxDBPass     = hush"""
NODES = """NodeName=n1 CoresPerSocket=8
   CPUAlloc=0 CPUTot=16
   Reason=call hush [root@1700000000]
   Comment=login hush
and hush

NodeName=n2 CoresPerSocket=8
   Extra={"a": "hush"}
   CPUAlloc=0 CPUTot=16
"""
SITE = {
    "config": CONFIG,
    "nodes": NODES,
    "partitions": "PartitionName=batch\n   Nodes=n[1-2]\n",
    "reservations": "No reservations in the system",
    "columns": [*JOB, "WorkDir"],
    "jobs": [JOB],
    "queue": [
        ["JOBID", "USER", "STATE", "SUBMIT_TIME", "PENDING_TIME", "CPUS", "FEATURES", "NAME"],
        ["2", "ann", "PENDING", "1700000070", "30", "4", "a|b", "x^|^y\n3"],
    ],
    "unknown": [],
    "failing": [],
    "cut": None,
}
SUBMIT_LINES = {
    "/usr/bin/sbatch --time=5 -p gpu job.sh hush -p hush": "sbatch --time=5 --partition=gpu",
    "sbatch --export=TOKEN=hush -N2 --export A=hush --mem 4G x": "sbatch --nodes=2 --mem=4G",
    "sbatch -J hush -ohush --comment hush --parsable -a 1-9%2 x": "sbatch --array=1-9%2",
    "sbatch -c 2 --wrap mysql -p hush\n2|x --time=hush": "sbatch --cpus-per-task=2",
    "sbatch --wrap=a --dependency=hush --dependency=afterok:1:2": "sbatch --dependency=afterok:1:2",
    "sbatch --comment  job.sh -p hush": "sbatch",
    "sbatch --comment=two hush -p hush": "sbatch",
    "sbatch --of-a-later-release hush -p hush": "sbatch",
    "sbatch -H -- -p hush": "sbatch --hold",
    "sbatch --dep afterok:7 --part=a,b --exp=hush x": "sbatch --dependency=afterok:7 --partition=a,b",
    "sbatch -vHn4 -C a|b --nice --exclusive=user x": "sbatch --hold --ntasks=4 --constraint=a|b --nice --exclusive=user",
    "sbatch -n1 : -n2 job.sh : -p hush": "sbatch --ntasks=1 : --ntasks=2",
    "salloc -I5 -KHUP --exclusive tool -p hush": "salloc --immediate=5 --exclusive",
    "srun --bcast tool -p hush : -p hush": "srun",
    "portal -p hush": "",
    "": "",
}


@pytest.fixture(params=["awk", "mawk"])
def export(request):
    if not (shutil.which("bash") and (awk := shutil.which(request.param))):
        pytest.skip(f"needs bash and {request.param}")
    Path("tools").mkdir()
    Path("tools", "awk").symlink_to(awk)
    for tool in "sacct", "scontrol", "sacctmgr", "squeue", "sshare":
        Path("tools", tool).write_text(f"#!{sys.executable} -IS{TOOL}")
        Path("tools", tool).chmod(0o755)

    def run(*arguments, variables=(), **site):
        Path("site.json").write_text(json.dumps(SITE | site))
        path = f"{Path('tools').resolve()}{os.pathsep}{os.environ['PATH']}"
        command = [ROOT / "examples" / "export_slurm.sh", *arguments]
        environment = {"PATH": path, "TZ": "UTC", **dict(variables)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def text_of(name, folder="out"):
    return gzip.decompress(Path(folder, f"{name}.txt.gz").read_bytes()).decode("latin-1")


def exported_jobs():
    header, *rows = (line.split("^|^") for line in text_of("sacct").splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def last_call(start):
    return [c for c in Path("calls").read_text().splitlines() if c.startswith(start)][-1].split()


def test_an_export_is_whole_private_and_of_one_cluster(export):
    done = export("my site", jobs=[JOB, JOB | {"JobID": "2", "Submit": "1699990000"}])
    assert (done.returncode, done.stderr) == (0, "")
    assert len(os.listdir("my site")) == 10
    assert Path("my site").stat().st_mode & 0o077 == 0
    assert open_trace(Path("my site", "sacct.txt.gz")).origin == "slurm"
    call = last_call("sacct ")
    assert {"--allusers", "--allocations", "--duplicates", "--clusters=alpha"} <= set(call)
    [start] = (word.partition("=")[2] for word in call if word.startswith("--starttime"))
    age = time.time() - datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
    assert age == pytest.approx(30 * 86400, abs=600)
    assert "cluster=alpha" in last_call("sacctmgr --parsable2 show assoc")
    call = last_call("sacctmgr --parsable2 show reservation")
    assert {"cluster=alpha", "start=2023-11-14T19:26:40"} <= set(call)
    assert "ParentName" in text_of("sacctmgr-assoc", "my site")


def test_a_submit_line_keeps_only_what_bears_on_scheduling(export):
    jobs = [JOB | {"SubmitLine": line} for line in SUBMIT_LINES]
    jobs.append(JOB | {"JobID": "5+0", "SubmitLine": "srun -n1 a -p hush : -n2 b hush"})
    assert export("out", jobs=jobs).returncode == 0
    lines = [job["SubmitLine"] for job in exported_jobs()]
    assert lines == [*SUBMIT_LINES.values(), "srun --ntasks=1 : --ntasks=2"]


def test_options_after_a_name_with_spaces_are_kept(export):
    lines = "sbatch -J my -p fit -c2 x -p hush", "sbatch --job-name=my -p fit -c 2 fit -p hush"
    export("out", jobs=[JOB | {"JobName": "my -p fit", "SubmitLine": line} for line in lines])
    assert [job["SubmitLine"] for job in exported_jobs()] == ["sbatch --cpus-per-task=2"] * 2


def test_no_text_moves_a_cell(export):
    names = {"a|b": "a|b", "a^|^b": "a | b", "a\n\n2|b\r": "a  2|b ", "caf\xe9": "caf\xe9"}
    assert export("out", jobs=[JOB | {"JobName": name} for name in names]).returncode == 0
    expected = [JOB | {"JobName": name, "SubmitLine": "sbatch"} for name in names.values()]
    assert exported_jobs() == expected


def test_settings_and_nodes_lose_their_secrets_and_nothing_else(export):
    assert export("out").returncode == 0
    config = text_of("scontrol-config")
    assert "hush" not in config
    kept = [line for line in CONFIG.splitlines() if "hush" not in line]
    kept += ["SlurmctldParameters     = enable_configless"]
    kept += ["ProfileInfluxDBHost     = https://store/a"]
    assert sorted(config.splitlines()) == sorted(kept)
    node = "NodeName=n{} CoresPerSocket=8\n   CPUAlloc=0 CPUTot=16\n\n"
    assert text_of("scontrol-nodes") == node.format(1) + node.format(2)


def test_an_older_slurm_gives_the_columns_that_it_has(export):
    done = export("out", unknown=["SubmitLine", "LimitFactor", "PreemptExemptTime"])
    assert (done.returncode, done.stderr.count("\n"), "21.08" in done.stderr) == (0, 1, True)
    assert list(exported_jobs()[0]) == list(JOB)[:-1]
    assert "|Preempt|PreemptMode|" in text_of("sacctmgr-qos")


def test_an_export_takes_options_and_replaces_none(export):
    assert export("out", "--starttime=2023-01-01").returncode == 0
    starts = [word for word in last_call("sacct ") if word.startswith("--starttime")]
    assert starts[-1] == "--starttime=2023-01-01"
    assert export("out", jobs=[JOB, JOB]).returncode != 0
    assert len(exported_jobs()) == 1
    assert "usage" in export().stderr
    assert "usage" in export("--help").stderr
    assert "SLURM_CLUSTERS" in export("other", "-M", "beta").stderr
    assert not Path("other").exists()


def test_an_export_says_what_it_lacks(export):
    done = export("out", failing=["sacctmgr", "partitions", "show reservations"])
    assert (done.returncode, done.stderr.count("Warning: the export lacks")) == (0, 5)
    assert done.stderr.count("Connection refused") == 5
    assert len(os.listdir("out")) == 5
    assert "SLURM_CLUSTERS" in export("unnamed", failing=["config"]).stderr
    assert not Path("unnamed", "sacctmgr-assoc.txt.gz").exists()
    export("named", failing=["config"], variables={"SLURM_CLUSTERS": "beta"})
    assert "cluster=beta" in last_call("sacctmgr --parsable2 show assoc")


@pytest.mark.parametrize(
    ("options", "site", "message"),
    [
        ([], {"failing": ["show nodes"]}, "refused"),
        ([], {"failing": ["--allusers"]}, "refused"),
        ([], {"jobs": []}, "no jobs"),
        ([], {"cut": -5}, "within a job"),
        (["--noheader"], {}, "layout"),
    ],
)
def test_without_jobs_or_nodes_nothing_is_left(export, options, site, message):
    done = export("out", *options, **site)
    assert (done.returncode != 0, message in done.stderr) == (True, True)
    assert not Path("out").exists()


def test_an_export_has_a_snapshot(export):
    assert export("out", variables={"SQUEUE_USERS": "bob"}).returncode == 0
    queue = Squeue(Path("out", "squeue.txt.gz"), None)
    assert queue.instant() == 1700000100
    assert [(job.fields["constraints"], job.fields["jobname"]) for job in queue.jobs] == [
        ("a|b", "x | y 3")
    ]
    assert "root|ann|1|7" in text_of("sshare")
    assert export("empty", queue=SITE["queue"][:1]).stderr == ""
    assert abs(Squeue(Path("empty", "squeue.txt.gz"), None).instant() - time.time()) < 600
