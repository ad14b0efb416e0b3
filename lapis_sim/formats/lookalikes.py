"""Files that users bring in place of a trace or a pool, and what to bring instead."""

import re
from pathlib import Path

from lapis_sim.support.errors import InputError, excerpt

_HISTORY = "export the jobs with `condor_history -long`"
_STATUS = "export the machines with `condor_status -long`"
_CONDOR = "export with -long or -json"
_SACCT = "export the jobs with `sacct --allusers --allocations --parsable2`"
_NOW = f"give it as workload.snapshot, and {_SACCT}"
_NODES = "give the slurm.conf, or the output of `scontrol show nodes`"
_SITE = "give it as scheduler.config, or with --pool"
_LISTING = "give it as scheduler.associations, scheduler.qos or scheduler.reservations"
_EVENTS = f"give it as workload.event_log, and {_HISTORY}"
_TABLE = "save it as CSV, and name its columns in workload.columns"
#: A pattern for the start of the file, what it shows, and what to do
_KINDS = [
    (r"\APK\x03\x04|\A\\xd0\\xcf\x11", "a spreadsheet or a zip archive", "save the table as CSV"),
    (r"\APAR1|\ASQLite format|\AARROW1|\A\\x89HDF", "a binary table", _TABLE),
    (r"\A(?s:.){257}ustar", "a tar archive", "unpack it"),
    (r"\A\(\\xb5/\\xfd", "a Zstandard archive", "unpack it, or use gzip, bzip2 or xz"),
    (r"\A.{0,10}(.\x00){4}", "UTF-16 text", "save it as UTF-8"),
    (r"\A(?s:.){0,1000}\x00\x00", "binary data", "give a text file"),
    (r"\A\s*<(!DOCTYPE html|html)", "a web page", "download the file itself"),
    (r"^\d{3} \(-?\d+\.-?\d+\.-?\d+\) \d", "an HTCondor job event log", _EVENTS),
    (r'"EventTypeNumber"|n="EventTypeNumber"', "an HTCondor job event log", _EVENTS),
    (r"<classads>|<c>\s*<a n=", "HTCondor's -xml output", _CONDOR),
    (r"\A[\s{]*\[\s*\w+ = ", "HTCondor's -long:new output", _CONDOR),
    (r"^[ \t]*+ID +OWNER +SUBMITTED", "the short listing of condor_history or condor_q", _HISTORY),
    (r"^OWNER +BATCH_NAME", "the output of condor_q", _HISTORY),
    (r"^(Name|Machine) +(OpSys +Arch|Platform)", "the short listing of condor_status", _STATUS),
    (r"^\d\d/\d\d/\d\d [\d:.]+ (\(pid:\d+\) |[-*]{5})", "a log of an HTCondor daemon", _HISTORY),
    (r"^# Configuration from machine", "an HTCondor configuration", "give it as scheduler.config"),
    (r"^JobId=\d+ ", "the output of `scontrol show job`, or a job completion log", _SACCT),
    (r"^[ \t]*+(NodeName|PartitionName)=", "a slurm.conf, or the output of scontrol", _SITE),
    (r"^(?=.*\bJOBID\b).*\b(NODELIST\(REASON\)|ST|TIME_LIMI?T?)\b", "the output of squeue", _NOW),
    (r"^(?=.*\bJOBID\b).*\bFAIRSHARE\b", "the output of sprio", _SACCT),
    (r"^(?=.*\b(NODELIST|HOSTNAMES)\b).*\b(PARTITION|S:C:T)\b", "the output of sinfo", _NODES),
    (r"^Configuration data as of|^ReservationName=", "the output of scontrol", _SITE),
    (r"\bRawShares\b", "the output of sshare", _NOW),
    (r"\|(GrpTRES|UnusedWall)\b|^Cluster - '", "a listing of sacctmgr", _LISTING),
    (r"\A\[\d{4}-\d\d-\d\dT[\d:.]+\] ", "a log of a Slurm daemon", _SACCT),
    (r"^PriorityFactor\d* = ", "the output of condor_userprio", _HISTORY),
    (r"^[\d/]{10} [\d:]{8};[A-Z];", "a PBS or Torque accounting log", _TABLE),
    (r'^"JOB_(FINISH|NEW)" ', "an LSF accounting log", _TABLE),
    (r"^qname +\S|^([^:\n]*:){44}", "a Grid Engine accounting log", _TABLE),
    (r"\Ajob_id,submission_time,", "the jobs.csv of a result", "use `lapis-sim export`"),
    (r"^\[(workload|scheduler|pools\.\w+)\]", "a scenario", "give it without --jobs or --pool"),
]
_NO_HEADER = [
    (
        r"\A\s*[^\n|]*(\|[^\n|]*)*\|(\d{4}-\d\d-\d\dT|COMPLETED|FAILED|TIMEOUT|CANCELLED)",
        "the output of sacct without its header",
        "leave out --noheader, or put the names of --format into the first line",
    ),
    (
        r"\A\s*(\S+ +)*\d{10}(\.\d+)?( +\S+)+ *$|\A\s*slot\d+\S*@\S+ ",
        "HTCondor's -af output without its header",
        "export with -af:h or -long",
    ),
]


def refuse_lookalike(path: Path, start: str, headless: bool = False) -> None:
    """:param headless: no reader knows the file, so it may also be one that lacks its header"""
    if headless:
        start = start.lstrip().partition("\n")[0][:2000]
    for pattern, what, advice in _NO_HEADER if headless else _KINDS:
        if re.search(pattern, start[:16384], re.MULTILINE):
            raise InputError.at(path, None, f"this looks like {what}; {advice}")


def header_of(start: str) -> list[str]:
    """The names in the first line that looks like the header of a table."""
    for line, following in zip(lines := start.split("\n", 50)[:50], lines[1:], strict=False):
        for separator in ",", ";", "\t", "|", None:
            cells = [cell.strip(" \"'") for cell in line.split(separator)]
            names = [cell for cell in cells if re.match(r"[^\W\d]", cell)]
            if len(names) > max(len(cells) / 2, 2) and len(following.split(separator)) >= len(
                cells
            ):
                return names if re.search(r"\d", following) else []
    return []


def unknown_columns(names: list[str], lacking: str) -> str:
    return (
        f"the jobs have no {lacking} among the columns {excerpt(', '.join(names), 300)}. Name them "
        "in workload.columns, as in --set workload.columns.submit=NAME; a job needs `submit` and "
        "`runtime`, and may have `cores`, `memory`, `limit`, `owner` and `id`"
    )
