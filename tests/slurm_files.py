"""Small exports of a Slurm site."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

CONFIGURED = "lapis_sim.scheduling.slurm.configured:Configured"
MORNING = datetime(2025, 2, 3, 8, tzinfo=UTC)
CONF = """ClusterName=main
SelectType=select/cons_tres
PriorityType=priority/multifactor
NodeName=n[1-2] CPUs=4 RealMemory=8000
PartitionName=batch Nodes=n[1-2] Default=YES MaxTime=60
"""
ASSOCIATIONS = """Cluster|Account|ParentName|User|Share|GrpTRES|MaxJobs
main|root|||1||
main|science|root||40||5
main|bio|science||10|cpu=8,mem=1G|5
main|bio||ann|parent||5
"""
QOS = "Name|Priority|Flags|MaxJobsPU|MaxTRESPU|GrpTRESMins\nhigh|100|DenyOnLimit|2|gres/gpu=1|cpu=10\n"


def date(seconds):
    return f"{MORNING + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}"


def sacct(*jobs):
    """Jobs are an id and a submit, and optionally a user, an account and a QOS."""
    text = "JobID|User|Account|QOS|Partition|Submit|Start|End|Elapsed|State|NCPUS|Timelimit\n"
    for name, submit, *more in jobs or [(1, 0)]:
        who = "|".join([*more, *("ann", "bio", "normal")[len(more) :]])
        times = "|".join(map(date, (submit, submit, submit + 60)))
        text += f"{name}|{who}|batch|{times}|00:01:00|COMPLETED|1|00:10:00\n"
    return text


def save(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, newline="")
    return name
