"""`grid`: the scheduler that starts admitted jobs at their reserved times."""

from typing import Any, ClassVar

import usim

from lapis_sim.data.sites import Sites
from lapis_sim.engine.clock import PROCESS, Timer
from lapis_sim.grid.data_management import NO_BANDWIDTH
from lapis_sim.grid.grid import Grid
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Node, Proposal, Site
from lapis_sim.model.job import STARTING, WAITING, Job
from lapis_sim.parts.placement.pieces import NoMatch
from lapis_sim.pools.drone import Drone
from lapis_sim.scheduling.base import Hindrance, JobScheduler
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.settings.typed import Count
from lapis_sim.support.units import moment


@built_in
class GridScheduler(JobScheduler):
    """The grid's services decide; this passes jobs to them, and carries out what they reserved."""

    grid: Grid
    starts_parts_together = False
    plans_for_lifetimes = True
    unsupported: ClassVar = {
        "limits": "a grid admits a job by its deadline alone",
        "node counts": "its jobs run on one drone; set placement.node_counts = false",
        "scores": "give a grid.algorithm that orders the jobs",
    }

    def __init__(self, job_queue: usim.Queue[Job] | None = None, max_requeues: Count = 10) -> None:
        super().__init__(job_queue, max_requeues=max_requeues)
        self._due: list[Job] = []
        self._timers: dict[Job, Timer] = {}

    def build_grid(self, settings: GridSettings, data: Sites) -> None:
        """The simulator calls this once the pools are there."""
        for name in "bytes_from_cache", "bytes_from_remote":
            self._recorder.add_column(name, 0.0)
        self.grid = Grid(self, settings, data, self._parts)
        if self._own_match:
            self.grid.narrow = self._narrow

    def applied_facts(self) -> list[str]:
        return ["speed"]

    def register_drone(self, drone: Drone) -> None:
        super().register_drone(drone)
        self.grid.drone_came(drone)

    def unregister_drone(self, drone: Drone) -> None:
        super().unregister_drone(drone)
        self.grid.drone_left(drone)

    def job_added(self, row: int) -> None:
        super().job_added(row)
        self.grid.add_job(row)

    def _narrow(self, job: Job, nodes: list[Node]) -> list[Node]:
        self._left_open: Any = ()
        try:
            chosen = self._match_job(job, [node.drone for node in nodes])
        except NoMatch:
            return []
        allowed = self._left_open if self._left_open and chosen is self._left_open[0] else [chosen]
        return [node for node in nodes if node.drone in allowed]

    def _match_job(self, job: Job, drones: Any) -> Any:
        """An override is asked for each site, and picks one of its drones that are large enough.

        This gives the first. If that answer is passed on, the site chooses among all of `drones`.
        """
        self._left_open = list(drones)
        return next(iter(self._left_open), None)

    def on_job_queued(self, job: Job) -> bool:
        self.grid.broker.arrive(job)
        return False

    def dispatch(self, job: Job, proposal: Proposal) -> None:
        if job in self._timers:  # of a plan that was given up
            self._clock.cancel(self._timers[job])
        # However far off its start is, the wait for it is no stall.
        self.context.last_submit = max(self.context.last_submit, proposal.start)
        self._timers[job] = self._clock.call_at(proposal.start, PROCESS, self._fall_due, job)

    def _fall_due(self, job: Job) -> None:
        del self._timers[job]
        self._due.append(job)
        self.request_pass()

    def make_pass(self) -> None:
        due, self._due = self._due, []
        for job in due:
            if job.state is not WAITING or job not in self.grid.admitted:
                continue
            proposal, reservation = self.grid.admitted[job]
            if job in self._timers or reservation.state == "held":  # it was planned anew
                continue
            drone = proposal.node.drone
            if not drone.takes_jobs:  # it is not back when it was expected
                self.grid.lose_node(proposal.node)
            elif drone.has_room(job):
                self.grid.begin(job)
                self.start(job, drone)
            else:  # only if a user's hook has delayed another job
                self._due.append(job)

    def on_job_dequeued(self, job: Job) -> None:
        if job.state is not STARTING:
            self.grid.let_go(job)
            if job in self._timers:
                self._clock.cancel(self._timers.pop(job))

    def on_drones_freed(self, job: Job) -> None:
        self.grid.let_go(job)

    def hindrance(self, job: Job, roomy: list[Drone]) -> Hindrance:
        if job in self.grid.deferred:
            return Hindrance("the grid waited for a drone that was down")
        if job not in self.grid.admitted:
            return Hindrance("the grid had not decided on it yet")
        proposal, reservation = self.grid.admitted[job]
        if reservation.state == "held":
            return Hindrance("the grid's messages were on their way")
        if moves := [move for move in proposal.moves if move.end > self.now]:
            move = min(moves, key=lambda move: move.start)
            state = "was on its way" if move.start <= self.now else "waited for reserved links"
            way = f"from {move.way.source.name} to {proposal.site.name}"
            return Hindrance("its files were not there yet", f"{move.file} {state} {way}")
        if proposal.reading is not None and self.now < proposal.reading.end:
            return Hindrance("its files were not read from its site's storage yet")
        cause = "cores or files were reserved for other jobs first"
        return Hindrance(cause, self._holders(proposal.site, proposal.start))

    def why_refused(self, job: Job) -> list[str]:
        grid, notes = self.grid, []
        deadline = grid.deadlines[job.row]
        is_known = grid.catalogue.unknown.keys().isdisjoint(grid.file_names(job))
        for site in grid.candidates(job) if is_known else ():
            found = grid.data.propose(job, site, self.now + grid.settings.message_delay, deadline)
            if isinstance(found, Proposal):
                notes.append(f"{site.name} could have taken it now, but was not asked in time")
            else:
                holders = self._holders(site, deadline, job if found == NO_BANDWIDTH else None)
                notes.append(f"{site.name}: {found}; {holders}")
        return [f"its deadline was on {moment(deadline)}", *notes]

    def _holders(self, site: Site, until: float, job: Job | None = None) -> str:
        """Who holds reservations at the site or, given a job, on the links that its files need."""
        ways = (
            [self.grid.data.sources(name, site) for name in self.grid.file_names(job)]
            if job
            else []
        )
        links = {channel for each in ways for way in each[:1] for channel in way.channels}
        holders = [
            other
            for other, (proposal, _) in self.grid.admitted.items()
            if (proposal.site is site and proposal.start < until and not job)
            or any(m.end > self.now and links.intersection(m.way.channels) for m in proposal.moves)
        ]
        where = "on its links" if job else "there"
        if not holders:
            return f"no other job held a reservation {where}"
        largest = max(holders, key=lambda other: other.cores)
        return f"jobs with reservations {where}: {len(holders):,}, such as {largest.described}"

    def finish_run(self, end: float) -> None:
        self.grid.finish(end)
