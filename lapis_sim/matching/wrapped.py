"""Whole ClassAds of jobs and drones, for users' own policies."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lapis_sim.model.job import Job

if TYPE_CHECKING:
    from lapis_sim.matching.attributes import Attributes


class WrappedClassAd:
    """A job or a drone together with its `classad2.ClassAd`."""

    def __init__(self, classad: Any, wrapped: Any) -> None:
        self.classad = classad
        self.wrapped = wrapped

    def __getitem__(self, name: str) -> Any:
        return self.classad.eval(name)

    def empty(self) -> bool:
        """Whether the wrapped drone runs no job."""
        return bool(self.wrapped.empty())


def unwrapped(item: Any) -> Any:
    return item.wrapped if isinstance(item, WrappedClassAd) else item


def wrap(item: Any, attributes: "Attributes", names: Iterable[str] | None = None) -> WrappedClassAd:
    """The job or drone with every attribute that expressions can see on it now, or with these."""
    from lapis_sim.matching import library

    jobs, drones = attributes.jobs, attributes.drones
    if isinstance(item, Job):
        jobs.load(names := sorted(jobs.names() if names is None else names))
        sources = {name: jobs.getter(name)(item) for name in names}
    else:
        names = sorted(drones.names() if names is None else names)
        sources = {name: drones.as_seen(item, name) for name in names}
    ad = library.new_ad()
    for name, source in sources.items():
        library.assign(ad, name, source)
    return WrappedClassAd(ad, item)


def value_of(item: Any, attributes: "Attributes", name: str) -> Any:
    """As `wrap(item, attributes)[name]`, without the attributes that it does not depend on."""
    name, of_job = name.lower(), isinstance(item, Job)
    source = attributes.jobs.getter(name)(item) if of_job else attributes.drones.as_seen(item, name)
    if source is None:
        raise KeyError(name)
    if type(source) is int:
        return source
    reads = attributes.dependencies(str(source), of_job)
    return wrap(item, attributes, {name, *(reads.job if of_job else reads.drone)})[name]
