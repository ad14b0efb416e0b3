"""Waiting jobs in autoclusters, and a cycle's walk through them in queue order."""

from bisect import bisect_right, insort
from collections import deque
from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush
from math import inf
from typing import Any

from lapis_sim.core.first_fit import Entry, FirstFitList
from lapis_sim.core.job import Job
from lapis_sim.core.resources import Resources
from lapis_sim.matching.matchmaker import JobView
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.drone_clusters import RankedClusters
from lapis_sim.scheduling.placement import Placement

_UNBOUNDED = (inf, inf)


class Autocluster:
    """Jobs that no request or expression tells apart: where one fails, so do the others."""

    __slots__ = ("entry", "jobs", "key", "lane", "need", "spans", "view")

    def __init__(self, key: Hashable, need: Resources, view: JobView, spans: bool) -> None:
        self.key = key
        self.need = need
        self.view = view
        self.spans = spans
        #: The fewest free cores that could serve come first
        self.lane = (1 if spans else need.cores, view.family, need.named, spans)
        #: (place in the queue, job), in order
        self.jobs: deque[tuple[Any, Job]] = deque()
        self.entry: Entry | None = None

    def could_use(self, placement: Placement) -> bool:
        if self.spans or not isinstance(placement, Drone) or self.view.accepts is None:
            return True
        return placement.fits(self.need) and self.view.accepts(placement)


class JobClusters:
    """Autoclusters that differ in memory and disk alone share a lane, in the order of their heads.

    Once one finds too little, a cycle skips all larger ones of the lane without a look.
    """

    def __init__(self) -> None:
        self._clusters: dict[Hashable, Autocluster] = {}
        self._cluster_of: dict[Job, Autocluster] = {}
        self._lanes: dict[tuple[Any, ...], FirstFitList] = {}
        self._changed: dict[Autocluster, None] = {}
        #: Whether the last walk passed over a job that the starts behind it may have made room for
        self.unsettled = False

    def __len__(self) -> int:
        return len(self._cluster_of)

    def __iter__(self) -> Iterator[Autocluster]:
        return (cluster for cluster in self._clusters.values() if cluster.jobs)

    def add(self, job: Job, need: Resources, view: JobView, place: Any) -> None:
        """`place` orders the queue, and is unique."""
        key = (view, need.cores, need.memory, need.disk, need.named, job.pieces)
        cluster = self._clusters.get(key)
        if cluster is None:
            cluster = self._clusters[key] = Autocluster(key, need, view, job.pieces > 1)
        self._cluster_of[job] = cluster
        if cluster.jobs and place > cluster.jobs[-1][0]:
            cluster.jobs.append((place, job))
        else:
            insort(cluster.jobs, (place, job))
            self._changed[cluster] = None

    def remove(self, job: Job) -> None:
        cluster = self._cluster_of.pop(job)
        jobs = cluster.jobs
        if jobs[0][1] is job:
            jobs.popleft()
            self._changed[cluster] = None
        else:
            del jobs[next(index for index, (_, other) in enumerate(jobs) if other is job)]

    def _refile(self) -> None:
        for cluster in self._changed:
            lane = self._lanes.get(cluster.lane)
            if lane is None:
                lane = self._lanes[cluster.lane] = FirstFitList()
            if cluster.entry is not None:
                lane.remove(cluster.entry)
            if cluster.jobs:
                need = cluster.need
                cluster.entry = (cluster.jobs[0][0], need.memory, need.disk, cluster)
                lane.add(cluster.entry)
            else:
                del self._clusters[cluster.key]
                if lane.head is None:
                    del self._lanes[cluster.lane]
        self._changed.clear()

    def matches(self, drones: RankedClusters) -> Iterator[tuple[Job, Resources, Placement]]:
        """In queue order, each job that finds a place. The caller starts it, or stops asking."""
        self.unsettled = False
        most_cores = drones.most_cores()
        self._refile()
        # Entries of the lanes stand for a cluster's first job, the others name a job by its index.
        turns: list[Any] = [lane.head for key, lane in self._lanes.items() if key[0] <= most_cores]
        heapify(turns)
        ceilings: dict[Hashable, tuple[float, float]] = {}
        refused: list[Autocluster] = []
        while turns:
            turn = heappop(turns)
            cluster = turn[-1]
            leads_lane = turn is cluster.entry
            index = 0 if leads_lane else turn[1]
            place, job = cluster.jobs[index]
            need, view = cluster.need, cluster.view
            placement: Placement | None = drones.best(need, view)
            if placement is None and cluster.spans:
                placement = drones.spread(job, view)
            if placement is None and drones.depends_on_load:
                refused.append(cluster)
            if leads_lane:
                lane = self._lanes[cluster.lane]
                following = lane.first(*ceilings.get(cluster.lane, _UNBOUNDED), turn)
                if following is not None and placement is None and not cluster.spans:
                    ceiling = ceilings[cluster.lane] = drones.ceiling(need, view)
                    following = lane.first(*ceiling, turn)
                if following is not None:
                    heappush(turns, following)
            if placement is None:
                continue
            yield job, need, placement
            if index < len(cluster.jobs):
                heappush(turns, (cluster.jobs[index][0], index, cluster))
            if refused:
                self._reconsider(refused, placement, place, turns)

    def _reconsider(
        self, refused: list[Autocluster], placement: Placement, place: Any, turns: list[Any]
    ) -> None:
        """Requirements such as `Cpus < 4` can hold on a drone only after it took another job."""
        for cluster in [cluster for cluster in refused if cluster.could_use(placement)]:
            self.unsettled = True
            refused.remove(cluster)
            index = bisect_right(cluster.jobs, place, key=lambda entry: entry[0])
            if index < len(cluster.jobs):
                heappush(turns, (cluster.jobs[index][0], index, cluster))
