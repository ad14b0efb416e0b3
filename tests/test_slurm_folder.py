"""A folder of Slurm's exports stands for a scenario, also in sweeps."""

import csv
import shutil
from pathlib import Path

import pytest
from slurm_files import ASSOCIATIONS, CONF, CONFIGURED, QOS, date, sacct, save
from support import DATA, cli, needs_data

import lapis_sim
from lapis_sim import Scenario
from lapis_sim.studies.sweep.identity import Identities
from lapis_sim.studies.sweep.performer import Performer

JOBS = sacct((1, 0), (2, 10), (3, 20))
NODES = "NodeName=n[1-2] CPUs=4 RealMemory=8000\n"


def folder(files):
    for name, text in ({"slurm.conf": CONF, "sacct.txt": JOBS} | files).items():
        if text:
            save(f"site/{name}", text)
    return "site"


def outcome(site, scheduler=CONFIGURED):
    summary = lapis_sim.run(site, scheduler=scheduler).summary
    return summary, summary["folder"]["taken"], summary["folder"]["left"]


def test_each_file_is_taken_for_what_it_holds():
    site = folder(
        {
            "slurm.conf": CONF.replace(NODES, "Include /etc/slurm/nodes.conf\n"),
            "nodes.conf": NODES,
            "slurm.conf.old": CONF.replace("CPUs=4", "CPUs=1"),
            "gres.conf": "# none\n",
            "a": ASSOCIATIONS,
            "b": "Account|User|Share\nbio||1\n",
            "c": QOS,
            "d": "NodeName=n1 CPUTot=4 Partitions=batch\n",
            "notes": "We then added\nNodeName=n3\n",
        }
    )
    summary, taken, left = outcome(site)
    assert (summary["cores"], summary["jobs_completed"]) == (8, 3)
    assert sorted(taken) == ["a", "c", "d", "nodes.conf", "sacct.txt", "slurm.conf"]
    assert sorted(left) == ["b", "gres.conf", "notes", "slurm.conf.old"]
    assert "a part of slurm.conf" in taken["nodes.conf"]
    assert "scheduler.associations" in taken["a"]
    summary, _, left = outcome(site, "easy")
    assert (summary["cores"], "no use for it" in left["c"]) == (8, True)


def test_no_job_counts_twice():
    steps = JOBS + JOBS.splitlines()[1].replace("1|", "1.batch|", 1) + "\n"
    later = sacct((3, 20), (4, 30), (5, 40))
    summary, taken, left = outcome(folder({"a": steps, "later": later, "part": sacct((2, 10))}))
    assert summary["jobs_completed"] == 5
    assert (sorted(taken), sorted(left)) == (["later", "sacct.txt", "slurm.conf"], ["a", "part"])


@pytest.mark.parametrize(("exported", "chosen"), [(100, "sacct.txt"), (9000, "second.txt")])
def test_of_two_runs_with_the_same_ids_the_one_of_the_other_exports(exported, chosen):
    second = sacct((1, 8000), (2, 8010), (3, 8020))
    shown = f"Configuration data as of {date(exported)}\nKillWait = 30 sec\n"
    summary, _, left = outcome(folder({"second.txt": second, "shown": shown}))
    assert summary["jobs_read"] == 3
    assert [f"another run than {chosen}" in why for why in left.values()] == [True]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"slurm.conf": ""}, "gives no machines"),
        ({"sacct.txt": ""}, "gives no jobs"),
        ({"slurm.conf": "ClusterName=a\nInclude nodes.conf\n"}, "'nodes.conf' is not there"),
        ({"slurm.conf": CONF + "oops\n"}, "slurm.conf, line 6"),
        ({"slurm.conf": "", "a.conf": CONF, "b.conf": CONF + "KillWait=1"}, "could both be"),
    ],
)
def test_folders_that_give_no_run(files, cause):
    assert cause in cli("run", folder(files), "--scheduler", CONFIGURED, status=2)


def test_a_sweep_under_slurms_names_sees_included_files():
    folder({"slurm.conf": CONF.replace(NODES, "Include ../shared/nodes.conf\n")})
    save("shared/nodes.conf", NODES)
    save(
        "study.toml",
        f'workload.files = ["site/sacct.txt"]\n[scheduler]\nname = "{CONFIGURED}"\n'
        'config = "site/slurm.conf"\n[sweep]\n"scheduler.PriorityMaxAge" = [00:05:00]\n'
        '"scheduler.nodes.n1.CPUs" = [1, 2]\n',
    )

    def cores():
        cli("sweep", "study.toml", "--out", "swept", "--workers", 1)
        return [
            row["cores"] for row in csv.DictReader(Path("swept/runs.csv").read_text().splitlines())
        ]

    assert cores() == ["5", "6"]
    save("shared/nodes.conf", NODES.replace("CPUs=4", "CPUs=10"))
    assert cores() == ["11", "12"]


def test_included_files_travel_to_other_machines():
    outside = Path(save("elsewhere/nodes.conf", NODES)).resolve()
    conf = CONF.replace(NODES, f"Include {outside}\nInclude more/*.conf\n")
    site = folder({"slurm.conf": conf, "more/a.conf": "KillWait=7", "qos": QOS})
    task = Identities().task(Scenario.build(site, scheduler=CONFIGURED).to_dict(), None, False)
    for place, file in task.travelling():
        save(f"copies/{place}", Path(file.path).read_text())
    shutil.rmtree(site)
    outside.unlink()
    task.copies = str(Path("copies").resolve())
    summary = Performer().perform(task).summary
    used = summary["config_used"]
    assert (summary["cores"], used["KillWait"], used["qoses.Priority"]) == (8, 7, "high: 100")


@needs_data
@pytest.mark.parametrize(("name", "jobs"), [("site", 460), ("plain", 359)])
def test_real_folders(name, jobs):
    summary, taken, left = outcome(DATA / "slurm" / name)
    assert (summary["jobs_read"], summary["cores"]) == (jobs, 160)
    assert [file for file in taken if "workload.files" in taken[file]] == ["sacct.txt"]
    assert "another run" in left["sacct-repeat.txt"]
    assert set(summary["config_not_used"]) <= {"DependencyParameters"}
