"""In which order a batch of jobs is placed, and which sites each one tries."""

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import groupby
from math import inf

from lapis_sim.grid.site import Site
from lapis_sim.grid.views import View
from lapis_sim.model.job import Job
from lapis_sim.settings import plugins

BUILT_IN = {
    "random": f"{__name__}:RandomSite",
    "edf": f"{__name__}:EarliestDeadline",
    "mct": f"{__name__}:GridAlgorithm",
    "mct-data": f"{__name__}:DataPresent",
    "minmin-data": f"{__name__}:MinMin",
}


class GridAlgorithm:
    """Minimum completion time. Both methods may be generators, which are read only as needed."""

    def order(self, jobs: list[Job], view: View) -> Iterable[Job]:
        """Each job is placed before the next is asked for."""
        return jobs

    def rank(self, job: Job, view: View) -> Iterable[Site]:
        """The sites to try, best first. A job that none of them takes is refused."""
        return by_completion(job, view.sites(job), view)


def load_algorithm(name: str) -> GridAlgorithm:
    return plugins.load_subclass(name, "algorithm", GridAlgorithm, BUILT_IN)()


def by_completion(job: Job, sites: list[Site], view: View) -> Iterator[Site]:
    """The sites that are expected to meet the deadline, soonest first and then in their order."""
    # A full answer costs a data plan, so it is worked out only for a site whose bound is the best.
    heap = [(view.end_without_data(job, site), number, False) for number, site in enumerate(sites)]
    heapify(heap)
    deadline = view.deadline(job)
    while heap and heap[0][0] <= deadline:
        _, number, is_full = heappop(heap)
        if is_full:
            yield sites[number]
        else:
            heappush(heap, (view.completion(job, sites[number]), number, True))


class RandomSite(GridAlgorithm):
    """One site, by chance."""

    def rank(self, job: Job, view: View) -> Iterable[Site]:
        sites = view.sites(job)
        return view.random.sample(sites, min(len(sites), 1))


class EarliestDeadline(GridAlgorithm):
    """The most urgent job goes first, to where cores alone would let it end soonest."""

    def order(self, jobs: list[Job], view: View) -> Iterable[Job]:
        return sorted(jobs, key=view.deadline)

    def rank(self, job: Job, view: View) -> Iterable[Site]:
        ends = {site: view.end_without_data(job, site) for site in view.sites(job)}
        return sorted(
            (site for site in ends if ends[site] <= view.deadline(job)), key=ends.__getitem__
        )


class DataPresent(GridAlgorithm):
    """Of the sites that meet the deadline, those with the most of the input; then the soonest."""

    def rank(self, job: Job, view: View) -> Iterator[Site]:
        lacking = {site: -view.local_bytes(job, site) for site in view.sites(job)}
        for _, equals in groupby(sorted(lacking, key=lacking.__getitem__), lacking.__getitem__):
            yield from by_completion(job, list(equals), view)


class MinMin(DataPresent):
    """The job that would end soonest on its preferred site goes first."""

    def order(self, jobs: list[Job], view: View) -> Iterator[Job]:
        def best_end(job: Job) -> float:
            site = next(self.rank(job, view), None)
            return inf if site is None else view.completion(job, site)

        heap = [
            (best_end(job) if len(jobs) > 1 else 0.0, number) for number, job in enumerate(jobs)
        ]
        heapify(heap)
        while heap:
            # Others may have been placed since its end was worked out, so look again.
            _, number = heappop(heap)
            if heap and (entry := (best_end(jobs[number]), number)) > heap[0]:
                heappush(heap, entry)
            else:
                yield jobs[number]
