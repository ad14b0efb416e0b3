"""A folder of exports as a scenario, and the script that makes one."""

import bz2
import gzip
import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from support import DATA, EPOCH, ROOT, ad, ads, cli, machine, needs_data, slot, swf, table

import lapis_sim
from lapis_sim import InputError, Scenario

JOBS = [ad(n, submit=n, GlobalJobId=f'"ap1#{n}.0#{EPOCH + n}"') for n in (1, 2, 3)]
HISTORY = ads(*JOBS)
SLOTS = ads(slot("slot1@a", 4, SlotType='"Partitionable"'))
DYNAMIC = ads(slot("slot1_1@a", 1, SlotType='"Dynamic"'))
DUMP = "# Configuration from machine: cm\nNEGOTIATOR_INTERVAL = 30\n"
PRIORITIES = (
    'AccountingGroup1 = "<none>"\nIsAccountingGroup1 = false\nLastUpdate = 1700000100\n'
    'Name1 = "ann@site"\nNumSubmittors = 1\nPriority1 = 500.0\nPriorityFactor1 = 1000.0\n'
)


def events(sequence, *clusters, size=0):
    header = (
        f"Global JobLog: ctime={EPOCH + sequence} id=ap1.{sequence} sequence={sequence} size={size}"
    )
    lines = [f"008 (-01.-01.-01) 2023-11-14 22:13:20 {header}"] + [
        f"000 ({n:03}.000.000) 2023-11-14 22:13:{20 + n} Job submitted from host: <ap1>"
        for n in clusters
    ]
    return "".join(f"{line}\n...\n" for line in lines)


def folder(**files):
    Path("site").mkdir(exist_ok=True)
    for name, content in files.items():
        Path("site", name).write_bytes(content.encode() if isinstance(content, str) else content)
    return "site"


def whole():
    packed = {"a": gzip.compress(HISTORY.encode()), "b": bz2.compress(SLOTS.encode())}
    return folder(**packed, c=DUMP, d=PRIORITIES, e=events(1, 1, 2, 3))


def names(paths):
    return [Path(path).name for path in paths]


def outcome(path, **flags):
    summary = lapis_sim.run(path, **flags).summary
    return summary, summary["folder"]["taken"], summary["folder"]["left"]


def test_files_are_told_by_content_and_the_result_repeats_the_run():
    printed = cli("run", whole(), "--out", "first")
    assert "Took         a: the history (workload.files)" in printed
    keys = tomllib.loads(Path("first/scenario.toml").read_text())
    assert names(keys["workload"]["files"]) == ["a"]
    assert names([keys["pools"]["b"]["file"], keys["scheduler"]["userprio"]]) == ["b", "d"]
    assert names([*keys["scheduler"]["config"], *keys["workload"]["event_log"]]) == ["c", "e"]
    assert keys["scheduler"]["interval"] == 30
    folder(later=ads(ad(9)))
    cli("run", "first/scenario.toml", "--out", "again")
    assert Path("first/jobs.csv").read_bytes() == Path("again/jobs.csv").read_bytes()


def test_all_that_takes_a_scenario_takes_a_folder():
    site = whole()
    assert Scenario.load(site) == Scenario.build(Path(site))
    assert "Took " in repr(lapis_sim.run(site))
    assert "Took " in cli("filter", site, "--out", "clean")
    assert "Took " in cli("plan", site, "--procs", 1, "--vary", "procs", "--goal", "makespan < 1 h")
    found = lapis_sim.sweep(site, {"scheduler.name": ["htcondor", "fcfs"]}, out="both", workers=1)
    assert found.runs["jobs_completed"].to_list() == [3, 3]
    assert "add [sweep] to its scenario.toml" in cli("sweep", site, status=2)
    assert "a sweep's results" in cli("run", "both", status=2)


def test_flags_override_the_folder():
    summary, taken, left = outcome(whole(), procs=7, settings={"workload.event_log": []})
    assert (summary["cores"], list(taken), list(left)) == (7, ["a", "c", "d"], ["b", "e"])
    assert (
        lapis_sim.run("site", settings={"scheduler.interval": 5}).settings["scheduler"]["interval"]
        == 5
    )
    assert outcome("site", jobs=folder(other=ads(ad(7))) + "/other")[0]["jobs_read"] == 1


@pytest.mark.parametrize("scheduler", ["easy", lapis_sim.FcfsScheduler])
def test_another_scheduler_goes_without_the_configuration_unless_it_was_chosen(scheduler):
    assert list(outcome(whole(), scheduler=scheduler)[2]) == ["c", "d"]
    cli("run", "site", "--out", "first")
    assert lapis_sim.run("first/scenario.toml", scheduler=scheduler).summary["jobs_completed"] == 3
    with pytest.raises(InputError, match="config"):
        lapis_sim.run("site", scheduler=scheduler, settings={"scheduler.config": "site/c"})


def test_a_history_in_several_forms_counts_once():
    plain = [{k: v for k, v in job.items() if not isinstance(v, str)} for job in JOBS]
    as_json = json.dumps([job | {"MyType": "Job", "Owner": "ann"} for job in plain])
    table(folder(b=as_json, c=HISTORY, d=ads(JOBS[0]), slots=SLOTS) + "/a", plain)
    Path("site/e").symlink_to("c")
    summary, _, left = outcome("site")
    assert left == dict.fromkeys("abde", "all its jobs are in c")
    assert summary["jobs_read"] == 3


def test_rotations_and_other_schedds_add_their_jobs():
    other = HISTORY.replace("ap1", "ap2")
    summary, _, left = outcome(folder(a=ads(*JOBS[:2]), b=ads(*JOBS[1:]), c=other, slots=SLOTS))
    assert (summary["jobs_completed"], summary["jobs_skipped"], left) == (6, 1, {})


@pytest.mark.parametrize("states", [(1, 2, 5), (4, 4, 2)])
def test_the_queue_is_no_history(states):
    queue = ads(*(ad(10 + n, JobStatus=s, ServerTime=EPOCH) for n, s in enumerate(states)))
    summary, _, left = outcome(folder(a=queue, history=HISTORY, slots=SLOTS))
    assert summary["jobs_read"] == 3
    assert "queue" in left["a"]


def test_slots_count_once():
    site = folder(history=HISTORY, busy=SLOTS + DYNAMIC, idle=SLOTS, more=ads(slot("slot1@b", 2)))
    table("site/what-if", [machine(100)])
    summary, _, left = outcome(site)
    assert (summary["cores"], list(left)) == (6, ["busy", "what-if"])
    folder(later=SLOTS + ads(slot("slot1@c")), latest=SLOTS + ads(slot("slot1@d")))
    assert "the 1 that only it has" in outcome(site)[2]["latest"]


def test_one_table_of_machines_is_taken_and_two_need_a_choice():
    table(folder(history=HISTORY) + "/small", [machine(2)])
    assert outcome("site")[0]["cores"] == 2
    table("site/large", [machine(8)])
    assert "choose with --pool" in cli("run", "site", status=2)
    assert outcome("site", pool="site/large")[1]["large"] == "as the settings say"


def test_configurations():
    def dump(daemon, address, knob):
        return f"# Configuration from {daemon} on (null) <{address}?alias=x>\n{knob}\n"

    site = folder(history=HISTORY, slots=SLOTS, a=DUMP, copy=DUMP, part="DB_LIMIT = 3\n")
    folder(s1=dump("startd", "10.0.0.1:1", "CLAIM_WORKLIFE = 0"))
    folder(s2=dump("startd", "10.0.0.2:1", "CLAIM_WORKLIFE = 0"))
    assert names(Scenario.load(site).scheduler["config"]) == ["a", "part", "s1", "s2"]
    folder(s3=dump("startd", "10.0.0.2:2", "CLAIM_WORKLIFE = 9"))
    assert "s2 and s3 are different dumps" in cli("run", site, status=2)
    assert "s3" in outcome(site, settings={"scheduler.config": "site/s3"})[1]


def test_the_latest_priorities_and_each_event_log_once():
    site = folder(history=HISTORY, slots=SLOTS, p1=PRIORITIES, p3=PRIORITIES)
    folder(p2=PRIORITIES.replace("1700000100", "1700000200"))
    folder(a=events(2, 3), b=events(1, 1), c=events(1, 1, 2, size=300))
    scenario = Scenario.load(site)
    assert names([scenario.scheduler["userprio"]]) == ["p2"]
    assert names(scenario.workload.event_log) == ["c", "a"]


def test_event_logs_in_json_and_xml():
    event = {"Cluster": 1, "EventTime": "2023-11-14T22:13:21", "EventTypeNumber": 0, "Proc": 0}
    xml = "".join(f'<a n="{name}"><s>{value}</s></a>\n' for name, value in event.items())
    site = folder(history=HISTORY, slots=SLOTS, a=json.dumps(event, indent=1) + "\n")
    folder(b=json.dumps(event | {"Cluster": 2}, indent=1) + "\n", c=f"<c>\n{xml}</c>\n")
    assert outcome(site)[2] == {}


def test_other_files_are_left_alone_with_a_reason():
    others = {
        "log": ("01/02/27 14:28:50 Phase 1: Obtaining ads\n", "a daemon's log"),
        "notes": ("We gave it more cpus and memory.\nThen we set\nDB_LIMIT = 3\n", "not an export"),
        "manual": ("# Jobs\nSee:\n| QDate | Cpus | Cpus |\n| a | b | c |\n", "not an export"),
        "script": ("#!/bin/sh\nTIME_LIMIT=5\n", "not an export"),
        "json": ('{"cpus": 4}', "not an export"),
        "xml": ('<classads><c><a n="QDate"><i>1</i></a></c></classads>', "-xml output"),
        "slurm": ("PriorityType=x\nNodeName=a CPUs=4\n", "slurm.conf"),
        "picture": (b"\x89PNG\0\0\0\xff", "binary data"),
        "nothing": ("", "empty"),
    }
    site = folder(history=HISTORY, slots=SLOTS, **{name: v[0] for name, v in others.items()})
    Path("site/results").mkdir()
    Path("site/.hidden").write_text(ads(ad(9)))
    os.mkfifo("site/pipe")
    swf([(0, 1, 1, 1)], 4, "site/swf")
    reasons = {"results": "a folder", "pipe": "not a regular file", "swf": "--jobs"}
    reasons |= {name: reason for name, (_, reason) in others.items()}
    summary, _, left = outcome(site)
    assert (summary["jobs_read"], left.keys()) == (3, reasons.keys())
    assert [name for name, reason in reasons.items() if reason not in left[name]] == []


def test_folders_that_give_no_run():
    assert "site is empty" in cli("run", folder(), status=2)
    assert "gives no jobs" in cli("run", folder(slots=SLOTS), status=2)
    os.remove("site/slots")
    assert "gives no machines" in cli("run", folder(history=HISTORY), status=2)
    cli("run", "site", "--procs", 2, "--out", "first")
    assert "give first/scenario.toml" in cli("run", "first", status=2)
    folder(slots=SLOTS, cut=gzip.compress(HISTORY.encode())[:-20])
    assert "cut: cannot be read" in cli("run", "site", status=2)


@needs_data
@pytest.mark.parametrize("name", ["", "groups", "workflows", "preemption"])
def test_real_recordings(name):
    site = DATA / "htcondor" / name
    files, settings = ["history.long.gz", "status.long.gz"], {}
    if name:
        files += ["config.dump.gz", "snapshot-userprio.long.gz", "events.log.gz"]
        settings["scheduler.config"] = str(site / files[2])
        settings["scheduler.userprio"] = str(site / files[3])
        settings["workload.event_log"] = [str(site / files[4])]
    found = lapis_sim.run(site)
    assert sorted(found.summary["folder"]["taken"]) == sorted(files)
    by_hand = lapis_sim.run(jobs=site / files[0], pool=site / files[1], settings=settings)
    assert found.jobs.equals(by_hand.jobs)


SECRETS_OF_ADS = """Environment = "A=hush"
orig_environment = "A=hush"
Env = "A=hush"
Args = "--pass hush"
ClaimId = "<10.0.0.1:1>#1#2#hush"
ChildClaimIds = { "hush" }
MyApiToken = "hush"
TransferInput = "https://ann:hush@store/a,https://store/b?sig=hush&more=hush"
HasToken = true
"""
SECRETS_OF_KNOBS = """DB_PASSWORD = hush
SCHEDD.S3_KEY = hush
STARTER_JOB_ENVIRONMENT @=end
  A=hush
@end
TOKEN_LIMIT = 3
GROUP_QUOTA_secretaries = 1
KeyboardBusy = KeyboardIdle < 60
"""


@pytest.fixture
def export():
    """Runs the script against stand-ins, which know only the calls that the real tools take."""
    if not (shutil.which("bash") and shutil.which("awk")):
        pytest.skip("the script needs bash and awk")
    knobs = "NEGOTIATOR_INTERVAL = 30\n" + SECRETS_OF_KNOBS
    answers = {
        "condor_history -long": SECRETS_OF_ADS + HISTORY,
        "condor_history -long -limit 1": ads(JOBS[0]),
        "condor_q -allusers -long": SECRETS_OF_ADS + ads(ad(99, JobStatus=1, ServerTime=EPOCH + 9)),
        "condor_status -long": SECRETS_OF_ADS + SLOTS,
        "condor_status -af MyAddress": "<a:1>\n<b:1>\n",
        "condor_status slot1@b -af MyAddress": "<b:1>\n",
        "condor_userprio -long -allusers": PRIORITIES,
        "condor_config_val -dump": DUMP,
        "condor_config_val -subsystem SCHEDD EVENT_LOG": f"{Path.cwd()}/Event Log\n",
    }
    for daemon in "negotiator", "schedd", "startd -address <a:1>", "startd -address <b:1>":
        header = f"# Configuration from {daemon.split()[0]} on x\n"
        answers[f"condor_config_val -{daemon} -dump"] = f"{header}# {daemon}\n{knobs}"
    for suffix, n in ("", 3), (".1", 2), (".2", 1):
        Path(f"Event Log{suffix}").write_text(events(n, n))
    Path("tools").mkdir()
    for tool in {call.split()[0] for call in answers}:
        Path("tools", tool).write_text(f'#!/bin/sh\nexec cat "answers/{tool} $*"\n')
        Path("tools", tool).chmod(0o755)

    def run(*arguments, failing=(), **variables):
        shutil.rmtree("answers", ignore_errors=True)
        Path("answers").mkdir()
        for call, answer in answers.items():
            if not any(word in call for word in failing):
                Path("answers", call).write_text(answer)
        path = f"{Path('tools').resolve()}{os.pathsep}{os.environ['PATH']}"
        command = [ROOT / "examples" / "export_htcondor.sh", *arguments]
        return subprocess.run(
            command, env={"PATH": path, **variables}, capture_output=True, text=True
        )

    return run


def text_of(path):
    return "".join(gzip.decompress(file.read_bytes()).decode() for file in Path(path).iterdir())


def test_an_export_runs_whole_and_has_no_secrets(export):
    done = export("my pool")
    assert (done.returncode, done.stderr) == (0, "")
    summary, taken, left = outcome("my pool")
    assert (summary["jobs_completed"], len(taken), len(left)) == (3, 9, 1)
    assert "workload.snapshot=true" in next(iter(left.values()))
    text = text_of("my pool")
    assert "hush" not in text
    kept = (
        "HasToken",
        "TOKEN_LIMIT",
        "secretaries",
        "KeyboardBusy",
        "https://store/a,https://store/b",
    )
    assert [name for name in kept if name not in text] == []
    assert Path("my pool").stat().st_mode & 0o077 == 0


def test_an_export_takes_options_and_replaces_none(export):
    assert export("out", "-limit", "1", STARTD="slot1@b").returncode == 0
    before = text_of("out")
    assert "startd -address <b:1>" in before
    assert before.count("QDate") == 2
    assert export("out").returncode != 0
    assert text_of("out") == before
    assert "usage" in export().stderr


def test_an_export_says_what_it_lacks(export):
    done = export(
        "out", failing=["userprio", "-negotiator", "-schedd", "MyAddress", "EVENT_LOG", "_q"]
    )
    assert (done.returncode, done.stderr.count("Warning: the export lacks")) == (0, 5)
    assert len(outcome("out")[1]) == len(os.listdir("out")) == 3
    assert export("none", failing=["condor_status"]).returncode != 0
    assert not Path("none").exists()
