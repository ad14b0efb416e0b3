"""The jobs that had run before a busy start, for whoever keeps a memory of them."""

from collections import defaultdict
from collections.abc import Hashable
from math import inf, log

from lapis_sim.model.trace import Trace

#: What tells jobs apart for an accountant, besides their owner and their named requests
_AMOUNTS = ("cores", "memory", "nodes")
_LABELS = ("group", "partition", "qos", "accounting", "nice")


class Past:
    """:param jobs: with the columns `start` and `end` on the run's clock; some still run at 0
    :param length: the seconds since the trace's first submit
    """

    def __init__(self, jobs: Trace, length: float) -> None:
        self.jobs, self.length = jobs, length
        self._seconds: dict[tuple[float, float], dict[int, float]] = {}

    def ended(self) -> list[int]:
        """The rows, in the order of their ends."""
        ends = self.jobs.numbers["end"]
        return sorted((row for row, end in enumerate(ends) if end <= 0), key=ends.__getitem__)

    def seconds(self, halflife: float, after: float = -inf) -> dict[int, float]:
        """How long like jobs had run, by the row of the first of them. Older time counts less.

        :param after: time before this does not count
        """
        if (halflife, after) not in self._seconds:
            self._seconds[halflife, after] = self._sum_up(halflife, after)
        return self._seconds[halflife, after]

    def mean_cores(self, halflife: float, after: float = -inf) -> dict[int, float]:
        """What like jobs add to a ledger's average."""
        cores, seconds = self.jobs.numbers["cores"], self.seconds(halflife, after)
        return {row: cores[row] * time * log(2) / halflife for row, time in seconds.items()}

    def _sum_up(self, halflife: float, after: float) -> dict[int, float]:
        numbers, labels = self.jobs.numbers, self.jobs.labels
        kinds = zip(
            self.jobs.owners,
            *(labels[name] for name in _LABELS if name in labels),
            *(
                [amount if amount > 0 else 0 for amount in column]
                for name, column in numbers.items()
                if name in _AMOUNTS or name.startswith("request:")
            ),
            strict=True,
        )
        samples: dict[Hashable, int] = {}
        sums: defaultdict[int, float] = defaultdict(float)
        spans = zip(kinds, numbers["start"], numbers["end"], strict=True)
        for row, (kind, start, end) in enumerate(spans):
            start, end = max(start, after), min(end, 0.0)
            weight = max(end - start, 0.0)
            if weight and halflife < inf:
                weight = (2 ** (end / halflife) - 2 ** (start / halflife)) * halflife / log(2)
            sums[samples.setdefault(kind, row)] += weight
        return dict(sums)
