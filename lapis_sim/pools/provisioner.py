"""The default controller: it asks for the drones that the waiting jobs would fill."""

from math import ceil, inf

from lapis_sim.engine.clock import PROCESS
from lapis_sim.pools.backlog import SLACK, Backlog
from lapis_sim.pools.pool import Pool
from lapis_sim.pools.rescue import Rescue
from lapis_sim.pools.steering import Steering
from lapis_sim.running.context import Scheduling


class Provisioner:
    """One for all pools that use it, so that each job counts on one pool: the cheapest with room.

    It acts when jobs or drones have changed, after the scheduler has had its turn.
    """

    def __init__(self, scheduler: Scheduling, backlog: Backlog, rescue: Rescue) -> None:
        self._scheduler, self._backlog, self._rescue = scheduler, backlog, rescue
        self._clock = scheduler.context.clock
        #: (place in the backlog, pool, its steering), cheapest first
        self._pools: list[tuple[int, Pool, Steering]] = []
        self._due = False
        backlog.listeners.append(self._changed)

    def add(self, steering: Steering) -> None:
        (pool,) = steering.members
        self._rescue.add(steering)
        self._pools.append((self._backlog.pools.index(pool), pool, steering))
        self._pools.sort(key=lambda entry: entry[1].core_price)
        pool.listeners.append(self._changed)

    def _changed(self, _: object = None) -> None:
        if not self._due:
            self._due = True
            self._clock.call_at(self._clock.time, PROCESS, self._await_pass)

    def _await_pass(self, _: object) -> None:
        self._clock.observe_at(self._scheduler.next_pass, self._decide)

    def _decide(self) -> None:
        if timely := self._scheduler.depends_on_time and not self._backlog.is_empty:
            self._retire_unusable()
        needed = self._needed()
        self._rescue.drop_started()
        for index, pool, steering in self._pools:
            steering.ask(demand := pool.busy + ceil(needed[index] - SLACK))
            if steering.target is not pool or steering.floors:
                self._rescue.review(steering, stuck=steering.withholds(demand))
        self._due = False
        if timely and self._scheduler.next_pass > self._clock.time:
            self._changed()

    def _needed(self) -> dict[int, float]:
        needed = dict.fromkeys((index for index, _, _ in self._pools), 0.0)
        counts = self._backlog.counts()
        # Jobs with few places to go choose first.
        for loads in sorted(counts, key=lambda loads: (-loads.count(0.0), loads)):
            left = float(counts[loads])
            for index, pool, _ in self._pools:
                if loads[index] and left > SLACK:
                    spare = max(pool.spare - needed[index], 0)
                    taken = left if spare == inf else min(left, spare / loads[index])
                    needed[index] += taken * loads[index]
                    # A pool that cannot boot keeps trying, but the others do not rely on it.
                    if pool.can_boot:
                        left -= taken
        return needed

    def _retire_unusable(self) -> None:
        """An idle drone too old for every waiting job would otherwise stand in for a new one."""
        suits, jobs = self._scheduler.suits, self._backlog.jobs
        for _, pool, _ in self._pools:
            if pool.idle and (wanted := [job for job in jobs if suits(job, pool.sample)]):
                for drone in list(pool.idle):
                    if (
                        drone.retire_time < inf
                        and pool.idle[drone] < self._clock.time - pool.terms.idle_timeout
                        and not any(suits(job, drone) for job in wanted)
                    ):
                        pool.lose(drone, "too old for the waiting jobs")
