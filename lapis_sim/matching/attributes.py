"""The attributes that expressions see on jobs and drones, and on which of them each depends."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import ceil, inf
from operator import attrgetter
from typing import Any, NamedTuple

from lapis_sim.matching.outcomes import foresight_warning, while_waiting
from lapis_sim.matching.text import (
    DRAW_RANGE,
    DRONE_DRAW,
    JOB_DRAW,
    NOW,
    Source,
    is_literal,
    references,
    to_source,
)
from lapis_sim.model.files import GB
from lapis_sim.model.job import Job
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.running.context import Context
from lapis_sim.support.errors import InputError
from lapis_sim.support.values import POLICY_ATTRIBUTES, Expression, Value

CLOCK = NOW.lower()
_UNITS = {"memory": MIB, "disk": KIB}
_FREE = {"cpus": "free_cores", "memory": "free_memory", "disk": "free_disk"}
_DRONE_DEFAULTS: dict[str, Value] = {
    "rank": 0.0,
    "start": True,
    "withinresourcelimits": True,
    "slotid": 1,
    "state": "Unclaimed",
    "activity": "Idle",
    "mycurrenttime": Expression(NOW),
    "timetolive": Expression(f"isUndefined(RetireTime) ? ExpectedLifetime : RetireTime - {NOW}"),
    "remaininglifetime": Expression("TimeToLive"),
    "clockmin": Expression(f"({NOW} + (UtcOffset ?: 0)) / 60 % 1440"),
    "clockday": Expression(f"(({NOW} + (UtcOffset ?: 0)) / 86400 + 4) % 7"),
}


def refuse_amounts(ad: Iterable[str], key: str, prefix: str, source: str) -> None:
    """An ad cannot change what is booked, so it must not say otherwise."""
    for name in ad:
        if name in (prefix + resource for resource in ("cpus", "memory", "disk", "gpus")):
            raise InputError(f"{key} cannot set {name}: the amounts come from the {source}")


def _for_each_host(whole: Callable[[Job], Any], hosts: Sequence[float], job: Job) -> Source:
    amount: int = whole(job)
    return amount // int(hosts[job.row]) if hosts[job.row] > 1 else amount


def _of_row(amounts: Sequence[float], job: Job) -> Source:
    return int(amounts[job.row])


class JobAttributes:
    """By priority: the scenario's `job_ad`, what the simulation knows, the trace's columns."""

    def __init__(
        self, context: Context, ad: Mapping[str, Value], policy: bool, interval: float | None
    ) -> None:
        self._trace = trace = context.trace
        self._hidden = trace.outcomes | (set() if policy else POLICY_ATTRIBUTES)
        at_first = {name: text for name in trace.outcomes if (text := while_waiting(name))}
        fixed: dict[str, Value] = {
            **{name: Expression(text) for name, text in at_first.items()},
            "jobstatus": 1,
            "current_waiting_time": Expression(f"{NOW} - QDate"),
            "failed_matches": interval and Expression(f"int(({NOW} - QDate) / {interval!r})"),
        }
        self._fixed = {name: to_source(value, True) for name, value in (fixed | dict(ad)).items()}
        self._columns: dict[str, list[Source]] = {}
        self._distinct: dict[str, frozenset[Source]] = {}
        self.computed: dict[str, Callable[[Job], Source]] = {
            "requestcpus": lambda job: job.cores,
            "requestmemory": lambda job: ceil(job.memory / MIB),
            "requestdisk": lambda job: ceil(job.disk / KIB),
            "qdate": lambda job: int(trace.epoch + job.submit_time),
            "enteredcurrentstatus": lambda job: int(trace.epoch + job.submit_time),
            "numjobstarts": lambda job: job.attempts,
            "data_volume": lambda job: repr(sum(file.used for file in job.inputs) / GB),
            JOB_DRAW.lower(): lambda job: 1 + int(context.random.draw(job.row) * (DRAW_RANGE - 1)),
        }
        if hosts := trace.numbers.get("hosts"):
            for name in "requestcpus", "requestmemory", "requestdisk":
                self.computed[name] = partial(_for_each_host, self.computed[name], hosts)
        for resource in (name[8:] for name in trace.numbers if name.startswith("request:")):
            amounts = trace.numbers[f"request:{resource}"]
            if f"request{resource}" not in trace.attribute_names and resource.isalnum():
                self.computed[f"request{resource}"] = partial(_of_row, amounts)

    def names(self) -> set[str]:
        return {*self._fixed, *self.computed, *self._trace.attribute_names}

    def always_has(self, name: str) -> bool:
        return name in self._fixed or name in self.computed

    def load(self, names: Iterable[str]) -> None:
        self._trace.load_attributes(
            name for name in names if not self.always_has(name) and name not in self._hidden
        )

    def _column(self, name: str) -> list[Source]:
        if name not in self._columns:
            if name in self._trace.revealed:
                self._trace.revealed.remove(name)
                self._trace.warnings.append(foresight_warning([name]))
            values = None if name in self._hidden else self._trace.attribute(name)
            shared: dict[Source, Source] = {}
            sources = (to_source(value, True) for value in values or ())
            self._columns[name] = [shared.setdefault(source, source) for source in sources]
        return self._columns[name]

    def extend(self, row: int) -> bool:
        """Take in a new row of the trace. False if it has a value that no job had."""
        for name, column in self._columns.items():
            values = None if name in self._hidden else self._trace.attribute(name)
            source = to_source(values[row], True) if values else None
            if source not in self._distinct.get(name, ()):
                return False
            column += [source] * bool(column)
        return True

    def sources(self, name: str) -> set[Source] | None:
        """Every value that the attribute has on some job, or None if it is computed."""
        if name in self._fixed:
            return {self._fixed[name]}
        if name not in self.computed and name not in self._distinct:
            self._distinct[name] = frozenset(self._column(name) or [None])
        return None if name in self.computed else set(self._distinct[name])

    def getter(self, name: str) -> Callable[[Job], Source]:
        if name in self._fixed:
            fixed = self._fixed[name]
            return lambda job: fixed
        if name in self.computed:
            return self.computed[name]
        column = self._column(name)
        return (lambda job: column[job.row]) if column else lambda job: None


class DroneAttributes:
    """By priority: what changes as the drone runs, the scenario's `machine_ad`, the pool's file."""

    def __init__(self, context: Context, ad: Mapping[str, Value]) -> None:
        self._context = context
        self._ad = ad
        self._named = context.offer.named
        #: Getters of the attributes that change while the drone is up
        self.live: dict[str, Callable[[Any], Source]] = {
            "cpus": lambda drone: drone.free_cores,
            "memory": lambda drone: (
                int(drone.free_memory / MIB) if drone.free_memory < inf else _total(drone, "memory")
            ),
            "disk": lambda drone: (
                int(drone.free_disk / KIB) if drone.free_disk < inf else _total(drone, "disk")
            ),
            "numdynamicslots": lambda drone: len(drone.jobs),
            CLOCK: lambda drone: int(context.trace.epoch + context.clock.time),
        }
        self.live.update({name: self._free_named(name) for name in self._named})
        #: Live attributes that the drone's site decides, perhaps with `job`, and not its own load
        self.of_site: set[str] = set()
        self.job: Job | None = None
        if context.connection is not None:
            self.live["jobs_with_cached_data"] = context.connection.jobs_with_cached_data
            for name, get in context.connection.site_attributes().items():
                self.live[name] = self._for_site(get)
                self.of_site.add(name)
        if context.looks_up_by_hook:
            self.live["jobs_with_cached_data"] = lambda drone: drone.jobs_with_cached_data
            self.live["cached_data"] = lambda drone: to_source(drone.cached_data_for(self.job))
            self.of_site.add("cached_data")

    def as_seen(self, drone: Any, name: str) -> Source:
        """For users' code, which asks about the job that is being matched."""
        if name == "cached_data" and name in self.live:
            return to_source(drone.cached_data)
        self.job = self._context.match.job if self._context.match else None
        return self.get(drone, name)

    def _for_site(self, get: Callable[[Job | None, Any], float]) -> Callable[[Any], Source]:
        return lambda drone: to_source(get(self.job, drone))

    @staticmethod
    def _free_named(name: str) -> Callable[[Any], Source]:
        return lambda drone: int(min(drone.free_named.get(name, 0), drone.total.get(name, 0)))

    def names(self) -> set[str]:
        recorded = {name for drone in self._context.offer.drones for name in drone.attributes}
        totals = {
            prefix + name
            for prefix in ("total", "totalslot")
            for name in ("cpus", "memory", "disk", *self._named)
        }
        own = {
            "name",
            "machine",
            "sitename",
            "pool",
            "partitionableslot",
            "retiretime",
            "expectedlifetime",
        }
        return {*self.live, *self._ad, *_DRONE_DEFAULTS, *recorded, *totals, *own}

    def always_has(self, name: str) -> bool:
        return name in ("cpus", "name", CLOCK) or name in self._ad or name in _DRONE_DEFAULTS

    def is_live(self, name: str) -> bool:
        if name not in self.live and self.follows_clock(name):
            context = self._context
            self.live[name] = lambda drone: int(
                context.random.draw(name, drone.index, context.clock.time) * DRAW_RANGE
            )
        return name in self.live

    def load_key(self, names: Iterable[str]) -> Callable[[Any], Hashable]:
        """A quick key that is equal only where these attributes are."""
        live = sorted(name for name in names if self.is_live(name))
        if (
            live
            and _FREE.keys() >= set(live)
            and not any(d.ignored for d in self._context.offer.counts)
        ):
            return attrgetter(*(_FREE[name] for name in live))
        getters = [self.live[name] for name in live]
        return lambda drone: tuple([get(drone) for get in getters])

    @staticmethod
    def follows_clock(name: str) -> bool:
        return name == CLOCK or name.startswith(DRONE_DRAW.lower())

    def sources(self, name: str) -> set[Source] | None:
        if self.is_live(name):
            return None
        return {self.get(drone, name) for drone in self._context.offer.drones}

    def get(self, drone: Any, name: str) -> Source:
        return self.live[name](drone) if self.is_live(name) else to_source(self._get(drone, name))

    def _get(self, drone: Any, name: str) -> Value:
        if name in self._ad:
            return self._ad[name]
        resource = name.removeprefix("total").removeprefix("slot").replace("cpus", "cores")
        is_total = name.startswith("total") and resource in drone.total
        if is_total and (name.startswith("totalslot") or name not in drone.attributes):
            return _total(drone, resource)
        recorded: Value = drone.attributes.get(name)
        # A real slot's policy is written for real jobs. In a table, only a Rank can be meant.
        if name in POLICY_ATTRIBUTES and not (
            self._context.trace.real_ads if drone.real_ad else name == "rank"
        ):
            recorded = None
        if recorded is not None:
            return recorded
        own: dict[str, Value] = {
            "name": drone.name,
            "machine": drone.name,
            "sitename": drone.sitename,
            "pool": drone.pool_name,
            "partitionableslot": drone.partitionable,
            "retiretime": int(self._context.trace.epoch + drone.retire_time)
            if drone.retire_time < inf
            else None,
            "expectedlifetime": int(min(drone.expected_lifetime, 2**31 - 1)),
        }
        return own.get(name, _DRONE_DEFAULTS.get(name))


def _total(drone: Any, resource: str) -> int | None:
    amount = drone.total.get(resource)
    return None if amount is None else int(amount / _UNITS.get(resource, 1))


class Dependencies(NamedTuple):
    job: tuple[str, ...]
    drone: tuple[str, ...]


class Attributes:
    """Both sides of a match."""

    def __init__(self, jobs: JobAttributes, drones: DroneAttributes) -> None:
        self.jobs = jobs
        self.drones = drones
        self._named_by: dict[tuple[bool, str], set[tuple[bool, str]]] = {}

    def dependencies(self, text: str, of_job: bool) -> Dependencies:
        """The attributes that an expression could read, on any job and drone of the run."""
        found: set[tuple[bool, str]] = set()
        frontier = set(self._named_in(text, of_job))
        while frontier:
            found |= frontier
            self.jobs.load(name for side, name in frontier if side)
            for side, name in frontier - self._named_by.keys():
                sources = self._side(side).sources(name) or ()
                texts = (str(source) for source in sources if not is_literal(source))
                self._named_by[side, name] = {
                    each for text in texts for each in self._named_in(text, side)
                }
            frontier = {
                each for attribute in frontier for each in self._named_by[attribute]
            } - found
        return Dependencies(
            tuple(sorted(name for side, name in found if side)),
            tuple(sorted(name for side, name in found if not side)),
        )

    def _side(self, of_job: bool) -> JobAttributes | DroneAttributes:
        return self.jobs if of_job else self.drones

    def _named_in(self, text: str, of_job: bool) -> Iterator[tuple[bool, str]]:
        for scope, name, _ in references(text):
            if name == CLOCK:
                sides = [False]
            elif scope:
                sides = [of_job == (scope == "my")]
            else:
                sides = [of_job] if self._side(of_job).always_has(name) else [True, False]
            for side in sides:
                names = self._side(side).names() if name == "*" else [name]
                yield from ((side, each) for each in names)

    def undefined(self, text: str, of_job: bool, job: Job, drone: Any) -> list[str]:
        """The names that the expression leads to and that neither the job nor the drone has."""
        self.drones.job = job
        missing, seen, pending = [], set(), [(text, of_job)]
        while pending:
            text, of_job = pending.pop()
            for scope, name, spelling in references(text):
                sides = {"my": [of_job], "target": [not of_job], "": [of_job, not of_job]}[scope]
                for side in sides:
                    source = self.jobs.getter(name)(job) if side else self.drones.get(drone, name)
                    if source is not None:
                        if not is_literal(source) and (side, name) not in seen:
                            seen.add((side, name))
                            pending.append((str(source), side))
                        break
                else:
                    if name not in ("*", "utcoffset") and spelling not in missing:
                        missing.append(spelling)
        return missing
