"""Drones for the jobs that a built-in controller would leave waiting for ever."""

from collections import Counter
from collections.abc import Callable
from math import ceil, floor

from lapis_sim.model.job import WAITING, Job
from lapis_sim.pools.backlog import SLACK, Backlog, Loads
from lapis_sim.pools.pool import Pool
from lapis_sim.pools.steering import Steering
from lapis_sim.running.context import Scheduling


class Rescue:
    """Puts a floor under the demands until such a job has started.

    Controllers that go by load take idle drones as a sign to shrink, even if those are idle because
    they are too few or too small for a job. A pool with a busy drone is left to its controller.
    """

    def __init__(self, scheduler: Scheduling, backlog: Backlog, pools: list[Pool]) -> None:
        self._scheduler, self._backlog, self._pools = scheduler, backlog, pools
        self._context = scheduler.context
        #: Told when a pool that cannot be steered has changed while jobs wait
        self.listeners: list[Callable[[], None]] = []
        #: Cheapest first
        self._steerings: list[Steering] = []
        #: The place in the backlog of each pool that can be steered
        self._places: dict[Pool, int] = {}
        #: The jobs that are being rescued, and the drones that each needs
        self._needs: dict[Job, Counter[Pool]] = {}

    def add(self, steering: Steering) -> None:
        if steering.members[0] not in self._places:
            self._places |= {pool: self._backlog.pools.index(pool) for pool in steering.members}
            self._steerings.append(steering)
            self._steerings.sort(key=lambda each: min(pool.core_price for pool in each.members))

    def pool_changed(self, pool: Pool) -> None:
        if self.listeners and pool not in self._places and not self._backlog.is_empty:
            for listener in self.listeners:
                listener()

    def drop_started(self) -> None:
        """Take away the floors of the jobs that wait no longer."""
        if self._needs and any(job.state is not WAITING for job in self._needs):
            self._set_needs({j: need for j, need in self._needs.items() if j.state is WAITING})

    def review(self, steering: Steering, stuck: bool) -> None:
        """A controller has set its demand. `stuck` says that no more drones will come of it."""
        if (stuck or steering.floors) and not steering.pool.busy and steering.pool.is_wanted():
            # What one pool's decorators refuse falls to the next pool.
            for _ in self._steerings:
                before = [each.granted for each in self._steerings]
                self._plan(steering)
                for each in self._steerings:
                    each.hold()
                if before == [each.granted for each in self._steerings]:
                    break

    def _set_needs(self, needs: dict[Job, Counter[Pool]]) -> None:
        self._needs = needs
        floors: Counter[Pool] = Counter()
        for need in needs.values():
            floors |= need
        for steering in self._steerings:
            steering.set_floors({pool: n for pool, n in floors.items() if pool in steering.members})

    def _plan(self, idle: Steering) -> None:
        """The floors suffice for any one of the jobs, as the scheduler may want any one first."""
        places = [self._places[pool] for pool in idle.members]
        lasting = [pool for pool in self._places if pool.ready and not self._goes_unseen(pool)]
        needs: dict[Job, Counter[Pool]] = {}
        floors: Counter[Pool] = Counter()
        for job, loads in self._backlog.oldest_of_each_sort():
            if job in self._needs:
                lacking = self._beyond_other_pools(job)
            elif any(loads[place] for place in places):
                up = sum(self._part(pool, loads) * len(pool.ready) for pool in lasting)
                if up > 1 - SLACK or (lacking := self._beyond_other_pools(job)) < up + SLACK:
                    continue
            else:
                continue
            if (need := self._need(lacking, loads, floors)) - floors:
                needs[job] = need
                floors |= need
        self._set_needs(needs)

    def _goes_unseen(self, pool: Pool) -> bool:
        """Whether an idle drone may be retired before the scheduler's next pass."""
        now, timeout = self._context.clock.time, pool.terms.idle_timeout
        next_pass = self._scheduler.next_pass
        steering = next(each for each in self._steerings if pool in each.members)
        return min(pool.demand, steering.target.demand) < pool.supply and any(
            max(now, since + timeout) <= max(since, next_pass) for since in pool.idle.values()
        )

    def _part(self, pool: Pool, loads: Loads) -> float:
        """The part of a job that one drone of the pool can take."""
        load = loads[self._places[pool]]
        return load and 1 / load

    def _beyond_other_pools(self, job: Job) -> float:
        """The part of the job that the pools which cannot be steered have no room for when idle."""
        left, piece, shape_of = job.pieces, job.piece, self._context.offer.shape_of
        for pool in self._pools:
            for drone in () if pool in self._places else pool.drones:
                if (room := job.usable(shape_of(drone).count_of(piece))) and self._scheduler.suits(
                    job, drone
                ):
                    left -= room
                    if left <= 0:
                        return 0.0
        return left / job.pieces

    def _need(self, lacking: float, loads: Loads, floors: Counter[Pool]) -> Counter[Pool]:
        """The drones for this part of a job; none if the caps rule it out beside the `floors`."""
        need: Counter[Pool] = Counter()
        beyond_caps = lacking
        for steering in self._steerings:
            left, granted = lacking, steering.granted
            spare = steering.maximum - sum(floors[pool] for pool in steering.members)
            usable = [pool for pool in steering.members if self._part(pool, loads)]
            # Under a cap on a group, large drones go furthest.
            for pool in sorted(usable, key=lambda p: (not p.can_boot, -self._part(p, loads))):
                part = self._part(pool, loads)
                most = min(pool.capacity, floors[pool] + spare)
                need[pool] = floor(min(max(ceil(left / part - SLACK), 0), most))
                spare -= max(need[pool] - floors[pool], 0)
                beyond_caps -= need[pool] * part
                # A pool that cannot boot keeps trying, but the job does not rely on it.
                if pool.can_boot:
                    left -= need[pool] * part
                    lacking -= floor(min(need[pool], granted)) * part
                    granted = max(granted - need[pool], 0)
        return +need if beyond_caps < SLACK else Counter()
