"""When slurmctld makes its main and backfill passes."""

from math import ceil, floor, inf

from lapis_sim.scheduling.slurm.site import Passes


class Timers:
    """Passes that nobody makes, since they could start nothing, still set the times of the next.

    :param boot: when the controller started, which is the phase of its timers
    """

    def __init__(self, settings: Passes, boot: float) -> None:
        self._settings, self._boot = settings, boot
        #: The pass that a submit or an end has asked for on a tick, and the one at once
        self._asked = self._urgent = inf
        self._last_asked = self._last_main = self._last_full = -inf
        self._last_backfill = self._on_grid(boot, settings.bf_interval, 0.0)
        self._backfill = inf
        self._waiting = False

    @staticmethod
    def _on_grid(first: float, interval: float, time: float) -> float:
        """The last of the times `first`, `first + interval` and so on that lies before this one."""
        return first + (ceil((time - first) / interval) - 1) * interval if interval < inf else -inf

    def _tick(self, time: float) -> float:
        return self._boot + ceil(time - self._boot)

    def _next_full(self, now: float) -> float:
        interval = self._settings.sched_interval
        due = self._on_grid(self._boot, interval, now) + interval if interval < inf else inf
        return due + interval if due == self._last_full else due

    def ask(self, now: float, at_once: bool = False) -> None:
        """For a main pass."""
        settings = self._settings
        if settings.sched_interval == inf:
            return
        if at_once and not settings.defer:
            gap = floor(settings.sched_min_interval * 1e3) / 1e3
            self._urgent = max(now, self._last_main + gap)
            return
        if self._asked < now:
            self._last_asked, self._asked = self._asked, inf
        if self._asked == inf:
            last = max(self._last_asked, self._on_grid(self._boot, settings.sched_interval, now))
            soonest = max(
                last + settings.batch_sched_delay, self._last_main + settings.sched_min_interval
            )
            self._asked = min(self._tick(max(now, soonest)), self._next_full(now))

    def note_change(self, now: float, waiting: bool) -> None:
        """A job or a node has changed. While jobs wait, every main pass is a change too."""
        interval = self._settings.bf_interval
        if interval < inf:
            self._catch_up(now)
            if self._backfill == inf:
                self._backfill = self._tick(max(now, self._last_backfill + interval))
        self._waiting = waiting

    def _catch_up(self, now: float) -> None:
        if self._backfill < now:
            interval = self._settings.bf_interval
            last = self._on_grid(self._backfill, interval, now) if self._waiting else self._backfill
            self._last_backfill, self._backfill = last, last + interval if self._waiting else inf

    def next_pass(self, now: float) -> float:
        self._catch_up(now)
        asked = (time for time in (self._asked, self._urgent) if time >= now)
        return min(*asked, self._next_full(now), self._backfill, inf)

    def take_main(self, now: float) -> tuple[bool, bool]:
        """Whether a main pass is due, and whether it goes through the whole queue."""
        is_full = self._next_full(now) == now
        if not (is_full or now in (self._asked, self._urgent)):
            return False, False
        if is_full or now == self._asked:
            self._last_asked, self._asked = now, inf
        self._last_main, self._urgent = now, inf
        self._last_full = now if is_full else self._last_full
        return True, is_full

    def take_backfill(self, now: float) -> bool:
        self._catch_up(now)
        if self._backfill != now:
            return False
        self._last_backfill, self._backfill = now, now + self._settings.bf_interval
        return True
