"""The jobs that `condor_status -long` shows on claimed slots, as the ads of `condor_q`."""

from collections.abc import Container, Iterator
from pathlib import Path

from lapis_sim.formats import condor_jobs
from lapis_sim.formats.ads import Ad, AdBatch, Syntax
from lapis_sim.formats.condor_flows import history_jobs
from lapis_sim.formats.detect import Reader
from lapis_sim.formats.job_records import TraceFile
from lapis_sim.formats.records import Batch

_TEXTS = "JobId GlobalJobId Activity Name RemoteOwner AccountingGroup RemoteGroup".split()
_TEXTS += ["ConcurrencyLimits"]
_AMOUNTS = "Cpus", "Memory", "Disk", "GPUs"
_AT_WORK = ("Busy", "Retiring", "Suspended")


class ClaimedSlots:
    def __init__(self, path: Path, read: Reader) -> None:
        self.path = path
        #: The latest time at which a slot reported, or 0
        self.instant = 0.0
        self.ads: list[tuple[int, Ad]] = []
        for batch in read():
            times = (*batch.numbers("MyCurrentTime"), *batch.numbers("LastHeardFrom"))
            self.instant = max([self.instant, *(time for time in times if time > 0)])
            if "JobStart" in batch:
                self.ads += _jobs_on(batch)

    def as_trace(self, other_than: Container[str], instant: float) -> TraceFile | None:
        """:param other_than: the schedds whose own queues are known, and later than the slots"""
        found = [
            (line, ad | {"ServerTime": instant})
            for line, ad in self.ads
            if ad["GlobalJobId"].partition("#")[0] not in other_than
            and ad["JobCurrentStartDate"] <= instant
        ]

        def read() -> Iterator[Batch]:
            yield AdBatch(self.path, [line for line, _ in found], [ad for _, ad in found], Syntax())

        dated = condor_jobs.DATES
        return (
            TraceFile(self.path, "htcondor", read, lambda: history_jobs, dated) if found else None
        )


def _jobs_on(batch: Batch) -> Iterator[tuple[int, Ad]]:
    texts = zip(*map(batch.texts, _TEXTS), strict=True)
    amounts = zip(*map(batch.numbers, _AMOUNTS), strict=True)
    slots = zip(batch.lines, texts, amounts, batch.numbers("JobStart"), strict=True)
    for line, (name, source, activity, slot, owner, charged, group, limits), held, start in slots:
        cluster, _, proc = name.partition(".")
        if not (activity in _AT_WORK and start > 0 and cluster.isdecimal() and proc.isdecimal()):
            continue
        submit, charged = source.rpartition("#")[2], charged.partition("@")[0]
        in_group = group and charged.startswith(f"{group}.")
        ad: Ad = {
            "ClusterId": int(cluster),
            "ProcId": int(proc),
            "GlobalJobId": source,
            "JobStatus": 2,
            "QDate": min(float(submit), start) if submit.isdecimal() else start,
            "JobCurrentStartDate": start,
            "RemoteHost": slot,
            "RemoteWallClockTime": 0,
            "Owner": owner.partition("@")[0],
            "AccountingGroup": charged or None,
            "AcctGroup": group if in_group else None,
            "AcctGroupUser": charged.removeprefix(f"{group}.") if in_group else None,
            "ConcurrencyLimits": limits or None,
        }
        requests = zip(_AMOUNTS, held, strict=True)
        yield line, ad | {f"Request{name}": amount for name, amount in requests if amount > 0}
