"""An expression whose results are remembered by the values of the attributes that it reads."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Generic, TypeVar

from lapis_sim.matching.attributes import Attributes, Dependencies
from lapis_sim.matching.library import Evaluator
from lapis_sim.matching.text import Source
from lapis_sim.model.job import Job
from lapis_sim.support.memo import Memo

_T = TypeVar("_T")

#: The significant attributes of a job and of a drone, in one row
Values = tuple[Source, ...]
#: For each attribute, as (whether it is the job's, name), its place in such a row
Layout = Mapping[tuple[bool, str], int]


def picker(places: Sequence[int]) -> Callable[[Values], Values]:
    """`itemgetter`, but it gives a tuple for any number of places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class Formula(Generic[_T]):
    """`formula.results[formula.key(values)]` is the converted value of the expression."""

    def __init__(
        self,
        text: str,
        of_job: bool,
        reads: Dependencies,
        layout: Layout,
        convert: Callable[[Any], _T],
    ) -> None:
        self.text = text
        self.of_job = of_job
        own, other = (reads.job, reads.drone) if of_job else (reads.drone, reads.job)
        places = [layout[of_job, name] for name in own]
        places += [layout[not of_job, name] for name in other]
        self.key = picker(places)
        evaluate = Evaluator(text, own, other)
        self.results: Memo[Values, _T] = Memo(lambda key: convert(evaluate(key)))

    def __call__(self, values: Values) -> _T:
        return self.results[self.key(values)]


class PairFormula:
    """An expression for any job and drone, where the two are not in clusters."""

    def __init__(self, attributes: Attributes, text: str, of_job: bool) -> None:
        reads = attributes.dependencies(text, of_job)
        names = [(True, name) for name in reads.job] + [(False, name) for name in reads.drone]
        layout = {name: place for place, name in enumerate(names)}
        self._formula: Formula[Any] = Formula(text, of_job, reads, layout, lambda value: value)
        self._of_job = [attributes.jobs.getter(name) for name in reads.job]
        self._drones, self._of_drone = attributes.drones, reads.drone

    def __call__(self, job: Job | None, drone: Any) -> Any:
        self._drones.job = job
        of_drone = [self._drones.get(drone, name) for name in self._of_drone]
        return self._formula((*[get(job) if job else None for get in self._of_job], *of_drone))
