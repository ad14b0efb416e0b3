"""The mean allocation and utilisation of a pool's drones, without a look at each."""

from collections.abc import Collection

from lapis_sim.pools.drone import Drone

#: Fractions are summed as whole numbers of this many parts, so that the sums do not drift.
_PARTS = 1 << 40


class PoolLoad:
    """A change is only noted. A reading then adds up the drones that changed since the last."""

    def __init__(self, ready: Collection[Drone]) -> None:
        self._ready = ready
        self.changed = dict.fromkeys(ready)
        self._counted: dict[Drone, tuple[int, int]] = {}
        self._allocation = self._utilisation = 0

    def means(self) -> tuple[float, float]:
        for drone in self.changed:
            old, new = self._counted.pop(drone, (0, 0)), (0, 0)
            if drone in self._ready:
                new = round(drone.allocation * _PARTS), round(drone.utilisation * _PARTS)
                self._counted[drone] = new
            self._allocation += new[0] - old[0]
            self._utilisation += new[1] - old[1]
        self.changed.clear()
        parts = _PARTS * len(self._ready)
        return self._allocation / parts, self._utilisation / parts
