"""Has the pools of one `[pools.NAME]` follow its `supply` over time."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from heapq import heapify, heapreplace
from math import fsum, inf

from lapis_sim.engine.clock import PROCESS
from lapis_sim.formats.pool_files import Machines
from lapis_sim.model.resources import GIB
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.pools.settings import PoolSettings, Terms
from lapis_sim.pools.supply_steps import steps_of
from lapis_sim.running.context import Context
from lapis_sim.settings.distributions import mean_of
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

#: The share by which whole drones may miss the table without a warning
_TOLERANCE = 0.05


class SuppliedPool(StaticPool):
    """Machines of one kind, of which as many are up as the table says."""

    is_steady = False

    def __init__(
        self, make_drone: Callable[[], Drone], capacity: int, *, name: str, terms: Terms
    ) -> None:
        super().__init__(make_drone, capacity, name=name, terms=terms)
        self._machines = self._allowed = capacity

    def _announce(self) -> None:
        super()._announce()
        for drone in self._waiting:
            drone.replacement = None  # the supply may have fallen by then, so no plan counts on it

    def allow(self, most: int) -> None:
        self._allowed = most
        super().allow(min(most, self._machines))
        self.demand = self.capacity

    def _lose_machine(self) -> None:
        self._machines -= 1
        self.allow(self._allowed)

    def _watches_drones(self) -> bool:
        return True

    def _shrink(self, surplus: int) -> None:
        Pool._shrink(self, surplus)


class Supply:
    """Shares each size among the kinds of machine, in the proportions of the pool's file."""

    def __init__(
        self, name: str, settings: PoolSettings, rows: list[Machines], context: Context
    ) -> None:
        self._context, self._key = context, f"pools.{name}.supply"
        self._boot = mean_of(settings.boot_delay)
        rows = [row for row in rows if row.count]
        #: The rows of each kind. Each kind is a pool.
        self.kinds = [[row] for row in rows] if settings.dynamic else _kinds(rows)
        counts = [sum(row.count for row in kind) for kind in self.kinds]
        if len(counts) > 1 and inf in counts:
            raise InputError(f"{self._key} needs a Count for each machine of {settings.file}")
        self._cores = [kind[0].resources.get("cores", 1) for kind in self.kinds]
        unit, times, amounts = steps_of(name, settings.supply, context)
        #: The kind of each drone, in the order in which a growing pool gains them
        self._order: list[int] = []
        totals = self._line_up(counts, unit, max(amounts), settings.count)
        numbers = [_nearest(totals, amount) for amount in amounts]
        del self._order[max(numbers) :]
        #: For each kind, the places of its drones in that order
        self.places: list[list[int]] = [[] for _ in self.kinds]
        for place, kind in enumerate(self._order):
            self.places[kind].append(place)
        #: The times at which the number of drones changes, and to what
        self._steps = [
            (time, number)
            for time, number, before in zip(times, numbers, [-1, *numbers], strict=False)
            if number != before
        ]
        missed = fsum(abs(totals[n] - amount) for n, amount in zip(numbers, amounts, strict=True))
        warnings, most = context.recorder.warnings, len(self._order)
        if most == settings.count and totals[most] < max(amounts):
            warnings.append(f"{self._key} rises to {max(amounts):,g} {unit}, but `count` caps it")
        elif missed > _TOLERANCE * fsum(amounts):
            share = missed / fsum(amounts)
            warnings.append(f"{self._key} is missed by {share:.0%}, since drones come whole")
        if settings.file and most > sum(counts):
            warnings.append(
                f"{self._key} rises to {most:,} drones, so its file's {sum(counts):,g} are repeated"
            )
        self._pools: Sequence[Pool] = ()
        self._number = most
        #: For each pool, the cores that are up beyond its supply, and since when
        self._above: dict[Pool, tuple[float, float]] = {}

    def _line_up(self, counts: list[float], unit: str, peak: float, cap: int | None) -> list[float]:
        """Returns what the first 0, 1, 2 and so on of the order amount to."""
        sizes = self._cores if unit == "cores" else [1] * len(counts)
        totals, turns = [0.0], _turns(counts)
        while counts and totals[-1] < peak and len(self._order) != cap:
            self._order.append(kind := next(turns))
            totals.append(totals[-1] + sizes[kind])
            if len(self._order) > bounds.DRONES:
                raise InputError(f"{self._key} rises to more than {bounds.DRONES:,} drones")
        return totals

    def drive(self, pools: Sequence[Pool]) -> None:
        """The pools are those of the kinds, and have joined the run."""
        self._pools = pools
        for pool, cores in zip(pools, self._cores, strict=True):
            pool.listeners.append(partial(self._count_excess, cores))
        steps = zip(self._steps[1:], self._steps, strict=False)
        if rises := [time for (time, number), (_, before) in steps if number > before]:
            self._context.expect_room(rises[-1] + self._boot)
        self._step(0)

    def _step(self, index: int) -> None:
        before, self._number = self._number, self._steps[index][1]
        for kind in sorted(set(self._order[slice(*sorted((before, self._number)))])):
            self._pools[kind].allow(bisect_left(self.places[kind], self._number))
        if index + 1 < len(self._steps):
            self._context.clock.call_at(self._steps[index + 1][0], PROCESS, self._step, index + 1)

    def _count_excess(self, cores: float, pool: Pool) -> None:
        now = self._context.clock.time
        if pool in self._above:
            held, since = self._above.pop(pool)
            assumptions = self._context.recorder.assumptions
            assumptions["core_hours_above_supply"] += held * (now - since) / 3600
        if (excess := len(pool.drones) - pool.capacity) > 0:
            self._above[pool] = excess * cores, now


def _kinds(rows: list[Machines]) -> list[list[Machines]]:
    """Real machines of one make differ a little in memory, and a lot in free disk."""
    kinds: dict[Hashable, list[Machines]] = {}
    for row in rows:
        amounts = row.resources | {"disk": 0, "memory": round(row.resources.get("memory", 0) / GIB)}
        labels = map(str, map(row.attributes.get, ("partition", "features")))
        key = (*sorted(amounts.items()), row.site, row.partitionable, *labels)
        kinds.setdefault(key, []).append(row)
    return list(kinds.values())


def _turns(counts: list[float]) -> Iterator[int]:
    """The kinds in turn, so that any number of them has the proportions of the counts."""
    due = [(0.5 / count, kind, 1) for kind, count in enumerate(counts)]
    heapify(due)
    while True:
        _, kind, had = due[0]
        yield kind
        heapreplace(due, ((had + 0.5) / counts[kind], kind, had + 1))


def _nearest(totals: list[float], amount: float) -> int:
    """The place of the nearest total; of two, the lower."""
    above = min(bisect_left(totals, amount), len(totals) - 1)
    return above - (above > 0 and amount - totals[above - 1] <= totals[above] - amount)
