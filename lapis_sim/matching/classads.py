"""Matchmaking by ClassAds, with as few evaluations as the expressions allow.

Requirements are split into their clauses. Those that do not read a drone's load are settled once
for each kind of job and drone; the others are tested on the best drone first. A rank that is the
same for all jobs sorts the drones once.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from lapis_sim.matching import library
from lapis_sim.matching.attributes import (
    CLOCK,
    Attributes,
    Dependencies,
    DroneAttributes,
    JobAttributes,
)
from lapis_sim.matching.config import read_expression
from lapis_sim.matching.formula import Formula, Values, picker
from lapis_sim.matching.implied import ImpliedClauses
from lapis_sim.matching.matchmaker import JobView, Matchmaker, Order, Rank
from lapis_sim.matching.text import NOW, Source, clauses, is_literal, references, simulated
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.support.memo import Bounded, Memo
from lapis_sim.support.values import Value

_Clause = Formula[bool]


class _Requirements(NamedTuple):
    #: The clauses that do not read a drone's load, and those that do
    settled: tuple[_Clause, ...] = ()
    live: tuple[_Clause, ...] = ()


@dataclass(slots=True, eq=False)
class _Kind:
    sample: Any
    #: The sample's attributes that never change
    fixed: Values
    requirements: _Requirements
    #: Whether the jobs' Requirements apply: recorded ones are written for real slots
    binds_jobs: bool


class ClassAdMatchmaker(Matchmaker):
    def __init__(
        self,
        context: Context,
        attributes: Attributes,
        job_ad: Mapping[str, Value],
        ranks: Iterable[Rank],
    ) -> None:
        super().__init__()
        self._attributes = attributes
        self._recorded_requirements = "requirements" not in job_ad
        self._reads: Memo[tuple[str, bool], Dependencies] = Memo(
            lambda expression: attributes.dependencies(*expression), size=1 << 62
        )
        jobs, drones = attributes.jobs, attributes.drones
        self._implied = ImpliedClauses(context)
        job_texts = jobs.sources("requirements") or ()
        conditions = {(c, True) for text in job_texts for c in self._clauses(text, True)}
        conditions |= {(c, False) for d in context.offer.drones for c in self._drone_clauses(d)}
        self._conditions = conditions
        self._clause: Memo[tuple[str, bool], _Clause] = Memo(self._compile_clause)
        self._ranks = [rank for rank in ranks if self._tells_drones_apart(rank)]
        ranked = [(rank.text, rank.of_job) for rank in self._ranks]
        self._lay_out([*conditions, *ranked])

        self._numeric_ranks: set[str] = set()
        self._all_ranks = [self._compile_rank(rank) for rank in self._ranks]
        by_job = [
            e
            for e in ranked
            if self._varying.keys() & set(self._reads[e].job)
            or drones.of_site & set(self._reads[e].drone)
        ]
        self._shared_ranks = [
            formula for formula in self._all_ranks if (formula.text, formula.of_job) not in by_job
        ]
        self._ordered_by_job = bool(by_job)
        self.leading = ranked.index(by_job[0]) if by_job else None
        settled = [condition for condition in conditions if not self._reads_load(condition)]
        self._has_live_clauses = len(settled) < len(conditions)

        # Drones of one variant share a shelf, on which cores are equal and memory and disk sorted.
        live = self._drone_names(by_job) | (
            self._drone_names(conditions) - {"cpus", "memory", "disk"}
        )
        live = {name for name in live if drones.is_live(name)} - {CLOCK} - drones.of_site
        self._by_site = bool(drones.of_site & self._drone_names([*conditions, *ranked]))
        self._entangled = bool(drones.of_site & self._drone_names(conditions))
        self._context, self._by_hook = context, context.looks_up_by_hook
        if self._entangled and self._by_hook:
            self._getters.append(lambda job: job.row)
        elif self._entangled:
            # Jobs with other files may get other answers, so they are in other autoclusters.
            self._getters.append(lambda job: job.inputs)  # type: ignore[arg-type,return-value]
        self._variant = [drones.live[name] for name in sorted(live)]
        for_kind = self._drone_names([*conditions, *by_job])
        self._kind_key = picker([i for i, name in enumerate(self._fixed) if name in for_kind])
        family = {"requirements"}.union(*(self._reads[condition].job for condition in settled))
        self._in_family = [name in family for name in self._varying]

        self.reads_clock = self._entangled or any(
            map(drones.follows_clock, self._drone_names(conditions))
        )
        shared = [expression for expression in ranked if expression not in by_job]
        self.reorders_with_time = any(map(drones.follows_clock, live | self._drone_names(shared)))
        self._ranked_load = drones.load_key(self._drone_names(shared))
        self._orders: Bounded[Hashable, Order] = Bounded()
        self._kinds: dict[Hashable, _Kind] = {}
        self._drones: dict[Any, tuple[Values, _Kind]] = {}
        self._views: Memo[Values, JobView] = Memo(self._new_view)
        self._admitted: Memo[Values, Memo[_Kind, bool]] = Memo(self._new_family)
        self._aging: list[Memo[_Kind, bool]] = []
        self._requirements: Memo[tuple[tuple[str, ...], bool], _Requirements] = Memo(self._sorted)
        self._requirements_of_jobs: Memo[Source, _Requirements] = Memo(
            lambda source: self._requirements[self._clauses(source, True), True]
        )

    def _lay_out(self, expressions: list[tuple[str, bool]]) -> None:
        """Values come in this order: same for all jobs, the job's, the drone's fixed, its live."""
        jobs, drones = self._attributes.jobs, self._attributes.drones
        job_names = {"requirements"}.union(*(self._reads[each].job for each in expressions))
        same: dict[str, Source] = {}
        self._varying: dict[str, Callable[[Job], Source]] = {}
        for name in sorted(job_names):
            sources = jobs.sources(name)
            if sources is not None and len(sources) == 1:
                same[name] = sources.pop()
            else:
                self._varying[name] = jobs.getter(name)
        self._getters = list(self._varying.values())
        self._same = tuple(same.values())
        self._no_job = self._same + (None,) * len(self._varying)
        drone_names = sorted(self._drone_names(expressions))
        self._fixed = [name for name in drone_names if not drones.is_live(name)]
        live = [name for name in drone_names if drones.is_live(name)]
        self._live = [drones.live[name] for name in live]
        names = [(True, name) for name in (*same, *self._varying)]
        names += [(False, name) for name in (*self._fixed, *live)]
        self._layout = {name: place for place, name in enumerate(names)}
        self._expressions = {
            name: {source for source in drones.sources(name) or () if not is_literal(source)}
            for name in self._fixed
        }

    def _drone_names(self, expressions: Iterable[tuple[str, bool]]) -> set[str]:
        return {name for expression in expressions for name in self._reads[expression].drone}

    def _tells_drones_apart(self, rank: Rank) -> bool:
        reads = self._reads[rank.text, rank.of_job]
        return bool(reads.drone) or not set(reads.job) <= {"rank"}

    def _reads_load(self, condition: tuple[str, bool]) -> bool:
        is_live = self._attributes.drones.is_live
        return any(is_live(name) and name != CLOCK for name in self._reads[condition].drone)

    def _drone_clauses(self, drone: Any) -> tuple[str, ...]:
        """Requirements, and START even where they do not mention it."""
        requirements, start = (
            self._attributes.drones.get(drone, name) for name in ("requirements", "start")
        )
        found: list[str] = []
        for clause in self._clauses(requirements, False):
            if clause.lower() in ("start", "withinresourcelimits"):
                found += self._clauses(self._attributes.drones.get(drone, clause.lower()), False)
            else:
                found.append(clause)
        if all(reference.name != "start" for reference in references(str(requirements))):
            found += self._clauses(start, False)
        return tuple(found)

    def _clauses(self, source: Source, of_job: bool) -> tuple[str, ...]:
        listed = () if source is None else clauses(str(source))
        return tuple(clause for clause in listed if not self._implied.covers(clause, of_job))

    def _compile_clause(self, condition: tuple[str, bool]) -> _Clause:
        return Formula(*condition, self._reads[condition], self._layout, library.is_true)

    def _compile_rank(self, rank: Rank) -> Formula[float]:
        def place(value: Any) -> float:
            number = library.as_number(value)
            if number is None:
                return -rank.failed
            self._numeric_ranks.add(rank.label)
            return -rank.rounded(number)

        reads = self._reads[rank.text, rank.of_job]
        return Formula(rank.text, rank.of_job, reads, self._layout, place)

    def _sorted(self, key: tuple[tuple[str, ...], bool]) -> _Requirements:
        conditions = [(text, key[1]) for text in key[0]]
        return _Requirements(
            tuple(self._clause[each] for each in conditions if not self._reads_load(each)),
            tuple(self._clause[each] for each in conditions if self._reads_load(each)),
        )

    def knows(self, drone: Any) -> bool:
        if self._by_hook != self._context.looks_up_by_hook:
            return False
        get = self._attributes.drones.get
        for name, expressions in self._expressions.items():
            if not is_literal(source := get(drone, name)) and source not in expressions:
                return False
        known = ((clause, False) in self._conditions for clause in self._drone_clauses(drone))
        return self._implied.hold_on(drone) and all(known)

    def knows_job(self, row: int) -> bool:
        return self._attributes.jobs.extend(row)

    def forget(self, drone: Any) -> None:
        self._drones.pop(drone, None)

    def kind(self, drone: Any) -> _Kind:
        if drone not in self._drones:
            fixed = tuple(self._attributes.drones.get(drone, name) for name in self._fixed)
            texts = self._drone_clauses(drone)
            binds_jobs = drone.real_ad or not self._recorded_requirements
            # The ad shows the total of an ignored resource, which the free amount does not tell.
            ignored = tuple(drone.total.get(name) for name in sorted(drone.ignored))
            key = (
                self._kind_key(fixed),
                texts,
                binds_jobs,
                ignored,
                self._by_site and (drone if self._by_hook else drone.sitename),
            )
            if key not in self._kinds:
                self._kinds[key] = _Kind(drone, fixed, self._requirements[texts, False], binds_jobs)
            self._drones[drone] = fixed, self._kinds[key]
        return self._drones[drone][1]

    def _values(self, job_values: Values, drone: Any, fixed: Values) -> Values:
        return (*job_values, *fixed, *[get(drone) for get in self._live])

    def variant(self, drone: Any) -> Hashable:
        return tuple([get(drone) for get in self._variant]) if self._variant else None

    def order(self, drone: Any) -> Order:
        if not self._shared_ranks:
            return ()
        key = (self._drones[drone][0], self._ranked_load(drone))
        order = self._orders.get(key)
        if order is None:
            order = self._orders.remember(
                key, self._order(self._shared_ranks, self._no_job, None, drone)
            )
        return order

    def _order(
        self, ranks: list[Formula[float]], job_values: Values, job: Job | None, drone: Any
    ) -> Order:
        self._attributes.drones.job = job
        values = self._values(job_values, drone, self._drones[drone][0])
        return tuple([rank.results[rank.key(values)] for rank in ranks])

    def view(self, job: Job) -> JobView:
        return self._views[tuple([get(job) for get in self._getters])]

    def _job_requirements(self, job_values: Values) -> _Requirements:
        return self._requirements_of_jobs[job_values[self._layout[True, "requirements"]]]

    def _new_view(self, signature: Values) -> JobView:
        signature = signature[: len(self._varying)]
        values = self._same + signature
        family = tuple(
            [v if kept else None for v, kept in zip(signature, self._in_family, strict=True)]
        )
        view = JobView(self._admitted[family], family, entangled=self._entangled)
        if self._has_live_clauses:
            view.accepts = partial(self._accepts, values, self._job_requirements(values))
        if self._ordered_by_job:
            view.order = partial(self._order, self._all_ranks, values)
        return view

    def _new_family(self, family: Values) -> Memo[_Kind, bool]:
        job_values = self._same + family
        own = self._job_requirements(job_values)

        def admits(kind: _Kind) -> bool:
            if self.reads_clock and not verdicts:
                self._aging.append(verdicts)
            values = self._values(job_values, kind.sample, kind.fixed)
            applying = (own.settled if kind.binds_jobs else ()) + kind.requirements.settled
            return all(clause(values) for clause in applying)

        verdicts: Memo[_Kind, bool] = Memo(admits)
        return verdicts

    def _accepts(self, job_values: Values, own: _Requirements, job: Job, drone: Any) -> bool:
        self._attributes.drones.job = job
        fixed, kind = self._drones[drone]
        values = self._values(job_values, drone, fixed)
        for clause in (own.live if kind.binds_jobs else ()) + kind.requirements.live:
            if not clause.results[clause.key(values)]:
                return False
        return True

    def time_passed(self) -> None:
        while self._aging:
            self._aging.pop().clear()

    def objection(self, job: Job, drones: list[Any], live: bool) -> str | None:
        job_values = self._same + tuple(get(job) for get in self._varying.values())
        self._attributes.drones.job = job
        own = self._job_requirements(job_values)
        failures: Counter[_Clause] = Counter()
        examples = {}
        for drone in drones:
            kind = self.kind(drone)
            values = self._values(job_values, drone, self._drones[drone][0])
            sides = (own, kind.requirements) if kind.binds_jobs else (kind.requirements,)
            applying = [c for side in sides for c in side.settled + (side.live if live else ())]
            failing = [clause for clause in applying if not clause(values)]
            if not failing:
                return None
            failures.update(failing)
            examples.update(dict.fromkeys(failing, drone))
        if not failures:
            return None
        clause, count = failures.most_common(1)[0]
        missing = self._attributes.undefined(clause.text, clause.of_job, job, examples[clause])
        text = clause.text.replace(NOW, "time()")
        return (
            f"the {'job' if clause.of_job else 'machine'} requirement `{text}` fails on "
            f"{count} of the {len(drones)} drones that are large enough" + _undefined(missing)
        )

    def warnings(self) -> list[str]:
        found = []
        for rank, formula in zip(self._ranks, self._all_ranks, strict=True):
            if formula.results and rank.label and rank.label not in self._numeric_ranks:
                missing = self._never_defined(rank)
                found.append(f"{rank.label} never gave a number" + _undefined(missing))
        return found

    def _never_defined(self, rank: Rank) -> list[str]:
        reads = self._reads[rank.text, rank.of_job]
        jobs, drones = self._attributes.jobs, self._attributes.drones
        defined = {name for name in reads.job if jobs.sources(name) != {None}}
        defined |= {name for name in reads.drone if drones.sources(name) != {None}}
        return sorted({*reads.job, *reads.drone} - defined)


def by_pre_job_rank(context: Context, expression: str) -> ClassAdMatchmaker:
    """A matchmaker with nothing but a pre-job rank."""
    jobs, drones = JobAttributes(context, {}, False, None), DroneAttributes(context, {})
    rank = Rank("ranking", simulated(read_expression(expression, "ranking") or "0"), False)
    return ClassAdMatchmaker(context, Attributes(jobs, drones), {}, [rank])


def _undefined(names: list[str]) -> str:
    return f": {', '.join(names)} {'is' if len(names) == 1 else 'are'} undefined" if names else ""
