"""What the matching policies share: ranked drones, autoclustered jobs, and skipping idle cycles."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

import usim

from lapis_sim.matching.matchmaker import Matchmaker
from lapis_sim.matching.wrapped import unwrapped
from lapis_sim.model.job import Job
from lapis_sim.parts.drone_clusters import (
    Bucket,
    RankedAutoClusters,
    RankedClusters,
    RankedNonClusters,
)
from lapis_sim.parts.placement.pieces import NoMatch, Placement
from lapis_sim.parts.zoned_matching import ZonedMatchmaker
from lapis_sim.pools.drone import Drone
from lapis_sim.running.context import Context
from lapis_sim.scheduling.base import Hindrance, JobScheduler
from lapis_sim.scheduling.condor.job_clusters import JobClusters
from lapis_sim.scheduling.condor.own_clusters import OwnClusters
from lapis_sim.scheduling.hooks import built_in, is_built_in, own_hooks
from lapis_sim.scheduling.own_match import match_by_hook
from lapis_sim.settings import plugins
from lapis_sim.settings.typed import CodeName, Seconds
from lapis_sim.support.errors import InputError


class _AllDrones:
    """The groups that `_match_job` is given. They are only listed if an override looks at them."""

    def __init__(self, drones: RankedClusters, scheduler: "MatchingScheduler") -> None:
        self._drones, self.scheduler = drones, scheduler

    def __iter__(self) -> Iterator[Bucket]:
        return self._drones.cluster_groups()


def _drones_in(groups: Iterable[Bucket]) -> list[Drone]:
    return [unwrapped(drone) for bucket in groups for cluster in bucket for drone in cluster]


def _match_statically(job: Any, groups: Any) -> Placement | None:
    """The drones know their scheduler."""
    if isinstance(groups, _AllDrones):
        return MatchingScheduler._match_job(groups.scheduler, job, groups)
    drones: list[Any] = _drones_in(groups)
    if not drones:
        raise NoMatch
    return MatchingScheduler._match_job(drones[0].scheduler, job, [[drones]])


@built_in
class MatchingScheduler(JobScheduler):
    """At each cycle, gives each job in queue order the best drone that it can use.

    A subclass says what is best and what can be used, in `_make_matchmaker`.
    """

    __slots__ = ("_own_clusters",)
    #: Autoclusters and claims take each job on its own
    starts_parts_together = False

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        interval: Seconds = 60.0,
        autocluster: bool = True,
        clusters: CodeName | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(job_queue, interval, **settings)
        if self._estimator is not None and is_built_in(type(self)):
            raise InputError("scheduler.estimates is for policies that plan; this one only matches")
        self.autocluster = autocluster
        self._own_clusters: Any = clusters
        if isinstance(clusters, str):
            key = "scheduler.clusters"
            self._own_clusters = plugins.load_subclass(clusters, "cluster", RankedClusters, {}, key)
        #: None until all pools are known, and again when a drone brings new expressions
        self._matchmaker: Matchmaker | None = None
        self._ranked: RankedClusters = RankedAutoClusters()
        self._clusters = JobClusters()
        self._matched_at = 0.0
        self._objections: dict[Hashable, str | None] = {}

    def attach(self, context: Context) -> None:
        super().attach(context)
        if self._own_clusters is not None:
            if "lookup" in own_hooks(self._own_clusters):
                context.looks_up_by_hook = True
                self._match_through(self._after_lookup)
            self._match_through(partial(match_by_hook, context))

    def _after_lookup(self, match: Callable[..., Any]) -> Callable[..., Any]:
        def look_up_and_match(job: Job, candidates: Any) -> Any:
            self._catch_up()
            self._ranked.lookup(job)
            return match(job, candidates)

        return look_up_and_match

    def _make_matchmaker(self) -> Matchmaker:
        return Matchmaker()

    @property
    def matchmaker(self) -> Matchmaker:
        if self._matchmaker is None:
            own = self._make_matchmaker()
            self._matchmaker = (
                ZonedMatchmaker(own, self._parts) if self._parts.is_conditional else own
            )
            self._index_for(self._matchmaker)
        return self._matchmaker

    def _index_for(self, matchmaker: Matchmaker) -> None:
        ranked = RankedAutoClusters if self.autocluster else RankedNonClusters
        self._ranked, self._clusters = ranked(ranking=matchmaker), JobClusters()
        if self._own_clusters is not None:
            self._ranked = OwnClusters(self._own_clusters, matchmaker)
        for drone in self._drones:
            self._ranked.add(drone)
        for job in self._waiting:
            self._file(job, matchmaker)

    def index_afresh(self) -> None:
        super().index_afresh()
        self._matchmaker = None

    def job_added(self, row: int) -> None:
        super().job_added(row)
        if self._matchmaker is not None and not self._matchmaker.knows_job(row):
            self._matchmaker = None

    def _file(self, job: Job, matchmaker: Matchmaker) -> None:
        self._clusters.add(job, matchmaker.view(job), job.order)

    def _all_drones(self) -> Iterable[Bucket]:
        return _AllDrones(self._ranked, self)

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        if self._matchmaker is not None and self._matchmaker.knows(drone):
            self._ranked.add(drone)
        else:
            self._matchmaker = None

    def unregister_drone(self, drone: Drone) -> None:
        super().unregister_drone(drone)
        self._ranked.remove(drone)
        if self._matchmaker is not None:
            self._matchmaker.forget(drone)

    def update_drone(self, drone: Drone) -> None:
        self._ranked.changed[drone] = None

    def on_job_queued(self, job: Job) -> bool:
        if self._matchmaker is not None:
            self._file(job, self._matchmaker)
        return True

    def on_job_dequeued(self, job: Job) -> None:
        if self._matchmaker is not None:
            self._clusters.remove(job)

    def _catch_up(self) -> Matchmaker:
        matchmaker = self.matchmaker
        if self._matched_at != self._clock.time:
            self._matched_at = self._clock.time
            self._ranked.time_passed()
        return matchmaker

    def make_pass(self) -> None:
        matchmaker, unsettled = self._catch_up(), False
        if self.autocluster and not self._own_match and self._lines is None:
            for job, placement in self._clusters.matches(self._ranked):
                self.start(job, placement)
            unsettled = self._clusters.unsettled
        else:
            for job in self.queue_in_order():
                unsettled |= self.start_if_matched(job, self._all_drones())
        if self._waiting and (unsettled or (self.interval and matchmaker.reads_clock)):
            self.request_pass()

    def start_if_matched(self, job: Job, candidates: Any) -> bool:
        if not isinstance(candidates, _AllDrones):
            candidates = [
                [[each]] if isinstance(each, Drone) else each for each in map(unwrapped, candidates)
            ]
        return super().start_if_matched(job, candidates)

    def _match_job(self, job: Any = None, pre_job_clusters: Any = None) -> Placement | None:
        """The best drone for the job, out of groups of clusters of drones; or raise `NoMatch`.

        As in LAPIS, it may also be called on the class, with these two arguments alone.
        """
        if not isinstance(self, MatchingScheduler):
            return _match_statically(self, pre_job_clusters if job is None else job)
        job = unwrapped(job)
        view = self._catch_up().view(job)
        drones = self._ranked
        if not isinstance(pre_job_clusters, _AllDrones):
            drones = drones.among(_drones_in(pre_job_clusters))
        placement = drones.best(job, view) or (job.pieces > 1 and drones.spread(job, view))
        if not placement:
            raise NoMatch
        return placement

    @property
    def depends_on_time(self) -> bool:
        return self.matchmaker.reads_clock

    def suits(self, job: Job, drone: Drone) -> bool:
        return super().suits(job, drone) and self._catch_up().suits(job, drone)

    def why_waiting(self, job: Job) -> str | None:
        piece = job.piece
        shapes = frozenset(shape for shape in self.context.offer.counts if shape.has_room(piece))
        key = (self.matchmaker.view(job), shapes)
        if key not in self._objections:
            offer = self.context.offer
            drones = [drone for drone in offer.drones if offer.shape_of(drone) in shapes]
            idle = not self._recorder.running
            self._objections[key] = self.matchmaker.objection(job, drones, idle)
        return self._objections[key] or super().why_waiting(job)

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance | None:
        if objection := self._catch_up().objection(job, roomy, True):
            cause = "the drones that had room did not match"
            return Hindrance(cause, objection.replace("that are large enough", "that had room"))
        return super().hindrance(job, roomy)

    def finish_run(self, end: float) -> None:
        super().finish_run(end)
        self._recorder.warnings += self.matchmaker.warnings()
