"""Whose job is whose, in which order a submitter's jobs go, and the record of priorities."""

from collections.abc import Sequence

from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.scheduling.condor.accountant import Submitter
from lapis_sim.scheduling.condor.groups import ROOT, Groups
from lapis_sim.scheduling.condor.settings import NegotiatorSettings
from lapis_sim.support.memo import Memo

PRIORITIES = ("prejobprio1", "prejobprio2", "jobprio", "postjobprio1", "postjobprio2")
_SAMPLES = 1000


class Submitters:
    def __init__(self, context: Context, settings: NegotiatorSettings, groups: Groups) -> None:
        self._context, self._settings, self._groups = context, settings, groups
        self.all: Memo[tuple[str, str], Submitter] = Memo(self._new, size=1 << 62)
        self._owners = context.trace.owners
        self._group_names = self._read_groups() if groups else None
        #: For each row of the trace, its place among its submitter's jobs
        self.places = self._places()
        self._sampled = -1e300
        self._last_submit = context.last_submit
        if unknown := settings.priority_factors.keys() - set(self._owners):
            context.recorder.warnings.append(
                f"priority_factors: no job is of {', '.join(sorted(unknown))}"
            )

    def _read_groups(self) -> list[str]:
        trace = self._context.trace
        trace.load_attributes(["acctgroup", "accountinggroup"])
        stated, full = (
            trace.attribute(n) or [None] * len(trace) for n in ("acctgroup", "accountinggroup")
        )
        known: Memo[str, str] = Memo(self._groups.group_of)
        names = [
            known[str(first or second or "")] for first, second in zip(stated, full, strict=True)
        ]
        self._context.recorder.assumptions["jobs_in_no_group"] = names.count(ROOT)
        return names

    def _places(self) -> Sequence[int]:
        """By descending priorities, then by submit, cluster and process."""
        numbers, rows = self._context.trace.numbers, range(len(self._owners))
        keys = [
            [-n if n == n else 0.0 for n in numbers[name]] for name in PRIORITIES if name in numbers
        ]
        if not keys and "clusterid" not in numbers:
            return rows
        ids = [
            [n if n == n else 0.0 for n in numbers[name]]
            for name in ("clusterid", "procid")
            if name in numbers
        ]
        places = list(rows)
        for place, key in enumerate(sorted(zip(*keys, numbers["submit"], *ids, rows, strict=True))):
            places[int(key[-1])] = place
        return places

    def add(self, row: int) -> bool:
        """Take in a new row of the trace. Returns whether other jobs' places have changed."""
        if self._group_names is not None:
            self._group_names = self._read_groups()
        numbers = self._context.trace.numbers
        self.places, by_priority = self._places(), any(name in numbers for name in PRIORITIES)
        return by_priority or not isinstance(self.places, range)

    def _new(self, key: tuple[str, str]) -> Submitter:
        name, group = key
        usual = self._groups.priority_factor(group) or self._settings.priority_factor
        return Submitter(name, group, self._settings.priority_factors.get(name, usual))

    def of(self, job: Job) -> Submitter:
        names = self._group_names
        return self.all[self._owners[job.row], ROOT if names is None else names[job.row]]

    def sample(self, submitters: Sequence[Submitter], always: bool = False) -> None:
        """Add to `priorities.csv`, about a thousand times in a run."""
        now = self._context.clock.time
        if now > self._sampled and (
            always or now - self._sampled >= max(now, self._last_submit) / _SAMPLES
        ):
            self._sampled = now
            for submitter in submitters:
                self._context.recorder.add_row(
                    "priorities",
                    time=now,
                    submitter=submitter.name,
                    group=submitter.group,
                    real_priority=submitter.average,
                    effective_priority=submitter.effective_priority,
                    claimed_cores=submitter.usage,
                    idle_jobs=len(submitter.jobs),
                )
