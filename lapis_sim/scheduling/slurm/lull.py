"""A backfill pass that started nothing is not made again while it would come out the same."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from math import inf

from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.plans import Plans


class Lull:
    """For passes that read the clock only to compare it with plans and with running jobs' ends."""

    def __init__(self, nodes: Nodes, window: float) -> None:
        self._nodes, self._window = nodes, window
        self._seen: object = None
        self._until = -inf

    def lasts(self, entries: Sequence[Entry], period: int, now: float) -> bool:
        """Ask before each pass. One that starts a job changes the nodes, and so ends a lull."""
        queue = [(entry, len(entry.bunch.jobs)) for entry in entries]
        before, self._seen = self._seen, (self._nodes.version, self._nodes.up, period, queue)
        return now < self._until and before == self._seen

    def note(self, entries: Sequence[Entry], lanes: Iterable[Plans], now: float) -> None:
        """It lasts until a job's limit or the window, counted from then, reaches anything new."""
        ends, window = self._nodes.ends.times, self._window
        beyond = bisect_right(ends, now + window)
        times = [inf, *ends[:1], *(end - window for end in ends[beyond : beyond + 1])]
        spans = {0.0, window, *(entry.duration for entry in entries)}
        for plans in lanes:
            if plans.taken(now, now):  # such a plan may move along with the clock
                times.append(now)
            times += [plans.next_change(now + span) - span for span in spans]
        self._until = min(times) - 1e-6
