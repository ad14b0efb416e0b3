"""Waiting jobs in autoclusters, and a cycle's walk through them in queue order."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Hashable, Iterator
from heapq import heapify, heappop, heappush
from math import inf
from typing import Any

from lapis_sim.matching.matchmaker import JobView
from lapis_sim.model.job import WAITING, Job
from lapis_sim.model.resources import Resources
from lapis_sim.parts.drone_clusters import RankedClusters
from lapis_sim.parts.limits import blocking
from lapis_sim.parts.placement.pieces import Placement
from lapis_sim.pools.drone import Drone
from lapis_sim.support.first_fit import Entry, FirstFitList

_UNBOUNDED = (inf, inf)


class Autocluster:
    """Jobs that no request or expression tells apart: where one fails, so do the others."""

    __slots__ = ("entry", "jobs", "key", "lane", "need", "spans", "view")

    def __init__(self, key: Hashable, need: Job, view: JobView, spans: bool) -> None:
        self.key = key
        self.need = need
        self.view = view
        self.spans = spans
        #: The fewest free cores that could serve come first
        self.lane = (1 if spans else need.cores, view.family, need.named, spans)
        #: (place in the queue, job), in order
        self.jobs: deque[tuple[int, Job]] = deque()
        self.entry: Entry | None = None

    def job_at(self, place: int) -> Job | None:
        """None if that job has left the queue since its turn was noted."""
        jobs = self.jobs
        index = 0 if not jobs or jobs[0][0] >= place else bisect_left(jobs, (place,))
        return jobs[index][1] if index < len(jobs) and jobs[index][0] == place else None

    def take_turn_after(self, place: int, turns: list[Any]) -> None:
        jobs = self.jobs
        index = 0 if not jobs or jobs[0][0] > place else bisect_left(jobs, (place + 1,))
        if index < len(jobs):
            heappush(turns, (jobs[index][0], inf, self))

    def could_use(self, placement: Placement) -> bool:
        if (
            self.spans
            or self.view.entangled
            or self.view.accepts is None
            or not isinstance(placement, Drone)
        ):
            return True
        return placement.has_room(self.need) and self.view.accepts(self.need, placement)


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

    def in_order(self) -> list[tuple[Job, Autocluster]]:
        entries = sorted(
            (*entry, cluster) for cluster in self._clusters.values() for entry in cluster.jobs
        )
        return [(job, cluster) for _, job, cluster in entries]

    def add(self, job: Job, view: JobView, place: int, tag: str = "") -> None:
        """`place` orders the queue, and is unique. A `tag` keeps apart what the views do not."""
        key = (view, job.cores, job.memory, job.disk, job.named, job.pieces, tag)
        cluster = self._clusters.get(key)
        if cluster is None:
            cluster = self._clusters[key] = Autocluster(key, job, view, job.pieces > 1)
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

    def within(self, room: Resources, every_job: bool) -> Iterator[tuple[Job, JobView]]:
        """In queue order, the first job of each autocluster that fits. Start at most one."""
        if every_job:
            yield from ((job, each.view) for job, each in self.in_order() if room.covers(job))
            return
        if self._changed:
            self._refile()
        cores, memory, disk = room.cores, room.memory, room.disk
        lanes = self._lanes
        turns = [
            entry for key in lanes if key[0] <= cores and (entry := lanes[key].first(memory, disk))
        ]
        heapify(turns)
        while turns:
            turn = heappop(turns)
            cluster = turn[-1]
            if room.covers(cluster.need):
                yield cluster.jobs[0][1], cluster.view
            if following := lanes[cluster.lane].first(memory, disk, turn):
                heappush(turns, following)

    def matches(self, drones: RankedClusters) -> Iterator[tuple[Job, Placement]]:
        """In queue order, each job that finds a place.

        If the caller does not start it, its autocluster is passed over from then on.
        """
        self.unsettled = False
        most_cores = drones.most_cores()
        self._refile()
        # Every turn ends with its cluster. Those from a lane are its entries, and so are longer.
        turns: list[Any] = [lane.head for key, lane in self._lanes.items() if key[0] <= most_cores]
        heapify(turns)
        ceilings: dict[Hashable, tuple[float, float]] = {}
        refused: list[Autocluster] = []
        while turns:
            turn = heappop(turns)
            place, cluster = turn[0], turn[-1]
            need, view = cluster.need, cluster.view
            job = cluster.job_at(place)
            placement: Placement | None = None
            is_limited = need.conditions is not None and blocking(need.conditions.needs)
            if job is not None and not is_limited:
                placement = drones.best(job if view.order else need, view) or (
                    drones.spread(job, view) if cluster.spans else None
                )
                if placement is None and drones.depends_on_load:
                    refused.append(cluster)
            if len(turn) > 3 and (lane := self._lanes.get(cluster.lane)) is not None:
                following = lane.first(*ceilings.get(cluster.lane, _UNBOUNDED), (place, inf))
                if following and job is not None and placement is None and not cluster.spans:
                    ceiling = ceilings[cluster.lane] = drones.ceiling(need, view)
                    following = lane.first(*ceiling, (place, inf))
                if following:
                    heappush(turns, following)
            if job is not None:
                if placement is None:
                    continue
                yield job, placement
                if job.state is WAITING:
                    continue
                if refused:
                    self._reconsider(refused, placement, place, turns)
            cluster.take_turn_after(place, turns)

    def _reconsider(
        self, refused: list[Autocluster], placement: Placement, place: int, turns: list[Any]
    ) -> None:
        """Requirements such as `Cpus < 4` can hold on a drone only after it took another job."""
        for cluster in [cluster for cluster in refused if cluster.could_use(placement)]:
            self.unsettled = True
            refused.remove(cluster)
            cluster.take_turn_after(place, turns)
