"""The table `fair_share`: each user's usage and factor over time."""

from array import array
from math import ceil, inf, nextafter

from lapis_sim.engine.clock import END
from lapis_sim.running.context import Context
from lapis_sim.running.recorder import Columns
from lapis_sim.scheduling.slurm.fair_share import Branch, FairShare
from lapis_sim.scheduling.slurm.meters import Periods

_MOST_SAMPLES, _MOST_ROWS, _FEWEST_SAMPLES = 500, 20_000, 20


class ShareHistory:
    """Samples every calculation; of a long run, every second, fourth and so on."""

    def __init__(self, context: Context, periods: Periods, shares: FairShare) -> None:
        self._context, self._periods, self._shares = context, periods, shares
        #: Those who have submitted so far
        self.users: dict[Branch, None] = {}
        self._samples: list[tuple[float, list[tuple[Branch, float, float]]]] = []
        users = max(shares.branches[0].users, 1)
        self._most = max(min(_MOST_SAMPLES, _MOST_ROWS // users), _FEWEST_SAMPLES)
        self._stride = max(ceil(context.last_submit / periods.length / self._most), 1)
        self._sample_after(periods.last + 1)

    def _sample_after(self, number: int) -> None:
        time = nextafter(self._periods.time_of(number) + 1e-6, inf)
        self._context.clock.call_at(time, END, self._sample, number)

    def _sample(self, number: int) -> None:
        factor = self._shares.factor
        rows = [(user, user.meter.usage(number), factor(user, number)) for user in self.users]
        self._samples.append((self._periods.time_of(number), rows))
        if len(self._samples) > 2 * self._most:
            self._samples, self._stride = self._samples[::2], 2 * self._stride
        self._sample_after(number + self._stride)

    def table(self, end: float) -> Columns:
        rows = [(time, *row) for time, sample in self._samples if time <= end for row in sample]
        return {
            "time": array("d", [row[0] for row in rows]),
            "account": [row[1].association.account for row in rows],
            "owner": [row[1].association.user for row in rows],
            "usage": array("d", [row[2] for row in rows]),
            "factor": array("d", [row[3] for row in rows]),
        }
