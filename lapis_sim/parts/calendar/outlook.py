"""When running jobs will leave room for the head of a line, kept from one pass to the next."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Mapping
from math import inf

from lapis_sim.model.job import Job
from lapis_sim.parts.calendar.core_calendar import Booking
from lapis_sim.parts.calendar.drone_profile import DroneProfile
from lapis_sim.parts.calendar.packing import Demand
from lapis_sim.parts.placement.pieces import divide_in_pool_order
from lapis_sim.pools.drone import Drone

#: A start, and the number of pieces on each drone
Division = tuple[float, dict[Drone, int]]
#: The time, the drone's index, its room from then on, how much of that is new, and the drone
_Rise = tuple[float, int, int, int, Drone]


class Outlook:
    """For one demand, with no reservations and closures left aside, so that room only rises.

    It looks at a drone when that changes, or has a job that ends by the start found so far.

    :param ends: the calendar's bookings, in order of end and row
    """

    def __init__(
        self,
        demand: Demand,
        admits: Callable[[Drone], bool],
        profiles: Mapping[Drone, DroneProfile],
        ends: list[tuple[float, int, Booking]],
    ) -> None:
        self._demand, self._admits, self._profiles, self._ends = demand, admits, profiles, ends
        #: The drones to look at before the next answer
        self.changed = {
            drone
            for drone in profiles
            if drone.free_cores >= demand.cores and drone.has_room(demand.piece)
        }
        self._rises: dict[Drone, list[_Rise]] = {}
        self._in_order: list[_Rise] = []
        #: It knows the drones of all bookings before this place in `ends`
        self._seen: tuple[float, float] = (-inf, 0)
        self._found: Division | None = None
        #: The room on all drones just before that start
        self._room_before = 0

    def first(self, job: Job, now: float) -> Division | None:
        """The same object for as long as it holds. The job must have this outlook's demand."""
        for drone in self.changed:
            self._look_at(drone)
        self.changed.clear()
        if self._found is None or self._found[0] <= now or self._room_before >= job.pieces:
            self._found = None
            found = self._among_known(job, now)
            while self._look_further(found[0] if found else inf):
                found = self._among_known(job, now)
            self._found = found
        return self._found

    def _look_at(self, drone: Drone) -> bool:
        """Returns whether there is anything new."""
        old, new, profile = self._rises.get(drone, []), [], self._profiles.get(drone)
        if profile is None:
            self._rises.pop(drone, None)
        else:
            for time, room, gain in profile.rises(self._demand):
                new.append((time, drone.index, room, gain, drone))
            self._rises[drone] = new = new if new and self._admits(drone) else []
        if new == old:
            return False
        for rise in old:
            del self._in_order[bisect_left(self._in_order, rise)]
        for rise in new:
            insort(self._in_order, rise)
        if self._found is not None:
            start, change = self._found[0], 0
            for sign, rises in (-1, old), (1, new):
                for time, _, _, gain, _ in rises:
                    change += sign * gain * (time <= start)
                    self._room_before += sign * gain * (time < start)
            if change:
                self._found = None
        return True

    def _look_further(self, until: float) -> bool:
        """Returns whether it has found more room. It stops once it knows twice as much."""
        ends, known, wanted = self._ends, self._rises, len(self._in_order) + 1
        first, last, count = bisect_left(ends, self._seen), bisect_right(ends, (until, inf)), 0
        for place in range(first, last):
            for drone in ends[place][2].shares:
                if drone not in known:
                    count += self._look_at(drone)
            if count >= wanted:
                last = place + 1
                break
        if last > first:
            self._seen = ends[last - 1][0], ends[last - 1][1] + 1
        return count > 0

    def _among_known(self, job: Job, now: float) -> Division | None:
        rooms: dict[Drone, int] = {}
        start, total, self._room_before = now, 0, 0
        for time, _, room, gain, drone in self._in_order:
            if time > start:
                if total >= job.pieces and (pieces := divide_in_pool_order(job, rooms)):
                    return start, pieces
                start, self._room_before = time, total
            rooms[drone] = room
            total += gain
        pieces = divide_in_pool_order(job, rooms) if total >= job.pieces else None
        return (start, pieces) if pieces else None
