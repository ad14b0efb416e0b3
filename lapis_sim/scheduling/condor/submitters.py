"""Whose job is whose, in which order a submitter's jobs go, and the record of priorities."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path
from typing import Any

from lapis_sim.formats.userprio import Standing, read_userprio
from lapis_sim.model.job import Job
from lapis_sim.model.trace import ONE_MOMENT, USAGE_NOT_APPLIED, Trace
from lapis_sim.parts.limits import Allowance
from lapis_sim.running.context import Context
from lapis_sim.scheduling.condor.accountant import BEST_PRIORITY, Submitter
from lapis_sim.scheduling.condor.groups import ROOT, Groups
from lapis_sim.scheduling.condor.queues import Schedd, SubmitterQueue
from lapis_sim.scheduling.condor.settings import NegotiatorSettings
from lapis_sim.support.memo import Memo

PRIORITIES = ("prejobprio1", "prejobprio2", "jobprio", "postjobprio1", "postjobprio2")
_SAMPLES = 1000


def _keys_of(trace: Trace) -> Sequence[Any]:
    """For each row the owner or, where more tells submitters apart, a tuple."""
    names = "accounting", "group", "schedd", "nice"
    if trace.labels.keys().isdisjoint(names):
        return trace.owners
    columns = (trace.labels.get(name) or [""] * len(trace) for name in names)
    shared: Memo[Any, Any] = Memo(lambda key: key)
    return list(map(shared.__getitem__, zip(trace.owners, *columns, strict=True)))


def _of_snapshot(context: Context) -> dict[str, Standing]:
    """They count as of the snapshot's instant even if they were listed a little later."""
    trace = context.trace
    if not (stated := trace.stated_usage) or stated.origin != "htcondor":
        return {}
    standings = read_userprio(stated.path)
    for name, standing in standings.items():
        date = standing.date or stated.time
        date = stated.time if 0 < date - stated.time <= ONE_MOMENT else date
        standings[name] = standing._replace(date=date + trace.epoch - trace.origin)
        if date <= trace.origin:
            context.recorder.assumptions[USAGE_NOT_APPLIED] = 0
    return standings


class Submitters:
    def __init__(self, context: Context, settings: NegotiatorSettings, groups: Groups) -> None:
        self._context, self._settings, self._groups = context, settings, groups
        self._standings = read_userprio(Path(settings.userprio)) if settings.userprio else {}
        self._standings |= _of_snapshot(context)
        self.all: dict[str, Submitter] = {}
        self._queue_of: Memo[Any, SubmitterQueue] = Memo(self._new_queue)
        self._used: Memo[float, Counter[str]] = Memo(self._used_in_last)
        self._by_name: dict[tuple[str, str], SubmitterQueue] = {}
        self.queues = self._by_name.values()
        self.schedds: dict[str, Schedd] = {}
        self._owners = context.trace.owners
        self._keys = self._read_keys()
        #: For each row of the trace, its place among its submitter's jobs
        self.places = self._places()
        self._sampled = -1e300
        self._last_submit = context.last_submit
        known = {name for key in set(self._keys) for name in self._names(key)[:2]}
        for key in "priority_factors", "floors", "ceilings":
            if unknown := getattr(settings, key).keys() - known:
                context.recorder.warnings.append(
                    f"{key}: no job is of {', '.join(sorted(unknown))}"
                )

    def _read_keys(self) -> Sequence[Any]:
        keys = _keys_of(self._context.trace)
        if self._groups:
            groups = {key: self._groups.group_of(self._names(key)[0]) for key in set(keys)}
            outside = sum(groups[key] == ROOT for key in keys)
            self._context.recorder.assumptions["jobs_in_no_group"] = outside
        return keys

    def _names(self, key: Any) -> tuple[str, str, str]:
        """Those of the submitter, the user and the schedd."""
        if isinstance(key, str):
            return key, key, ""
        user, accounting, group, schedd, nice = key
        name, prefix = accounting or (f"{group}.{user}" if group else user), self._nice_prefix
        is_nice = nice.lower() in ("true", "1") and not name.startswith(prefix)
        return prefix * is_nice + name, user, schedd

    @property
    def _nice_prefix(self) -> str:
        return f"{self._settings.nice_user_group}."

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
        self._keys = self._read_keys()
        numbers = self._context.trace.numbers
        self.places, by_priority = self._places(), any(name in numbers for name in PRIORITIES)
        return by_priority or not isinstance(self.places, range)

    def _new_queue(self, key: Any) -> SubmitterQueue:
        name, user, schedd = self._names(key)
        if name not in self.all:
            self.all[name] = self._new_submitter(name, user)
        if schedd not in self.schedds:
            settings, label = self._settings, "MAX_JOBS_RUNNING" + f" of {schedd}" * bool(schedd)
            most = inf if settings.max_jobs_running is None else settings.max_jobs_running
            self.schedds[schedd] = Schedd(
                Allowance(label, most), settings.schedd_interval, settings.schedd_min_interval
            )
        new = SubmitterQueue(self.all[name], self.schedds[schedd])
        return self._by_name.setdefault((name, schedd), new)

    def _new_submitter(self, name: str, user: str) -> Submitter:
        settings, group = self._settings, self._groups.group_of(name)
        standing, is_nice = (
            self._standings.get(name, Standing()),
            name.startswith(self._nice_prefix),
        )

        def first(stated: dict[str, float], *others: float | None) -> float:
            values = stated.get(name), None if is_nice else stated.get(user), *others
            return next(value for value in values if value is not None)

        usual = settings.nice_user_factor if is_nice else settings.priority_factor
        factor = first(
            settings.priority_factors, standing.factor, self._groups.priority_factor(group), usual
        )
        floor = first(settings.floors, standing.floor, 0.0)
        ceiling = first(settings.ceilings, standing.ceiling, inf)
        priority = self._start(name, standing)
        return Submitter(name, user, group, factor, floor, ceiling, average=priority)

    def _start(self, name: str, standing: Standing) -> float:
        """A priority from after time 0 is an outcome of the trace, and is not used."""
        halflife = self._settings.priority_halflife
        age = self._context.trace.epoch - (standing.date or inf)
        if age < 0 or not standing.real_priority:
            age = inf
        priority = 0.5 ** (age / halflife) * (standing.real_priority or 0) + self._used[age][name]
        kept: float = 0.5 ** (self._context.clock.time / halflife)
        return max(kept * priority, BEST_PRIORITY)

    def _used_in_last(self, seconds: float) -> Counter[str]:
        """What each submitter's jobs before a busy start add to its priority."""
        used: Counter[Any] = Counter()
        if past := self._context.trace.past:
            cores = past.mean_cores(self._settings.priority_halflife, -seconds)
            for key, mean in zip(
                _keys_of(past.jobs.subset(list(cores))), cores.values(), strict=True
            ):
                used[self._names(key)[0]] += mean
        return used

    def of(self, job: Job) -> SubmitterQueue:
        return self._queue_of[self._keys[job.row]]

    def sample(self, submitters: Iterable[Submitter], always: bool = False) -> None:
        """Add to `priorities.csv`, about a thousand times in a run."""
        now = self._context.clock.time
        if (
            self._context.has_result
            and now > self._sampled
            and (always or now - self._sampled >= max(now, self._last_submit) / _SAMPLES)
        ):
            self._sampled = now
            idle: Counter[Submitter] = Counter()
            for queue in self.queues:
                idle[queue.submitter] += queue.idle
            for submitter in submitters:
                self._context.recorder.add_row(
                    "priorities",
                    time=now,
                    submitter=submitter.user,
                    group=submitter.group,
                    real_priority=submitter.average,
                    effective_priority=submitter.effective_priority,
                    claimed_cores=submitter.claimed,
                    idle_jobs=idle[submitter],
                    accounting_name=submitter.name,
                )
