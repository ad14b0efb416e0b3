"""Whole ClassAds of jobs and drones, for users' own policies."""

from typing import Any

from lapis_sim.matching.attributes import Attributes
from lapis_sim.model.job import Job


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


def wrap(item: Any, attributes: Attributes) -> WrappedClassAd:
    """The job or drone with every attribute that expressions can see on it now."""
    from lapis_sim.matching import library

    jobs, drones = attributes.jobs, attributes.drones
    if isinstance(item, Job):
        jobs.load(jobs.names())
        sources = {name: jobs.getter(name)(item) for name in sorted(jobs.names())}
    else:
        sources = {name: drones.get(item, name) for name in sorted(drones.names())}
    ad = library.new_ad()
    for name, source in sources.items():
        library.assign(ad, name, source)
    return WrappedClassAd(ad, item)
