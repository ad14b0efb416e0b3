"""Which points a plan tries. A point is a number of steps along each of its axes.

The order depends on the runs' outcomes alone. Workers that would be idle run guesses at the next
points, which count only once the search asks for them.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, permutations
from math import ceil, fsum, inf
from operator import le, mul
from typing import NamedTuple

Point = tuple[int, ...]
#: The points of a line, by their place on it
Line = Callable[[int], Point]
#: Points that could be cheaper are listed only up to so many
MOST_LISTED = 20_000
#: Larger pools take more memory, so guesses go only so far ahead of a doubling
_AHEAD = 3


class Verdict(NamedTuple):
    meets: bool
    #: What only the run can tell, beside the prices
    running_cost: float = 0.0


class Axis(NamedTuple):
    most: int
    #: Of one step; 0 if the cost comes from the run
    price: float


class Untried(NamedTuple):
    """The points that could be cheaper than the answer, and were not run."""

    points: int
    #: Those of them that have no more of anything than a point that missed
    below_a_miss: int


class Search:
    """:param judge: runs a point, and gets guesses at the next ones
    :param has_running_cost: whether a point can cost more than its prices
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        judge: Callable[[Point, Iterable[Point]], Verdict],
        has_running_cost: bool = False,
    ) -> None:
        self._axes, self._judge, self._has_running_cost = axes, judge, has_running_cost
        self.verdicts: dict[Point, Verdict] = {}
        #: The cheapest that meets the goals; among equals, that with the fewest steps
        self.best: Point | None = None
        #: The misses that no other miss exceeds
        self._misses: list[Point] = []

    def price(self, point: Point) -> float:
        """Rounded, so that equal sums are equal."""
        return float(f"{fsum(map(mul, point, (axis.price for axis in self._axes))):.12g}")

    def cost(self, point: Point) -> float:
        return self.price(point) + self.verdicts[point].running_cost

    @property
    def _to_beat(self) -> float:
        return inf if self.best is None else self.cost(self.best)

    def meets(self, point: Point, guesses: Iterable[Point] = ()) -> bool:
        if point not in self.verdicts:
            fresh = (guess for guess in guesses if guess not in self.verdicts)
            self.verdicts[point] = self._judge(point, fresh)
            if self.verdicts[point].meets:
                rivals = [point] if self.best is None else [point, self.best]
                self.best = min(rivals, key=lambda each: (self.cost(each), sum(each), each))
            elif not self._is_below_a_miss(point):
                self._misses = [m for m in self._misses if not all(map(le, m, point))] + [point]
        return self.verdicts[point].meets

    def _is_below_a_miss(self, point: Point) -> bool:
        return any(all(map(le, point, miss)) for miss in self._misses)

    def least(self, line: Line, ends: Sequence[int], then: Iterable[Point] = ()) -> None:
        """Try the ends in turn, and bisect below the first that meets. `then` follows if none."""
        failing = -1
        for number, enough in enumerate(ends, 1):
            ahead = map(line, ends[number : number + _AHEAD])
            if self.meets(line(enough), chain(ahead, then, map(line, _middles(failing, enough)))):
                break
            failing = enough
        while enough - failing > 1:
            middle = (enough + failing) // 2
            meets = self.meets(line(middle), map(line, _middles(failing, enough)))
            failing, enough = (failing, middle) if meets else (middle, enough)

    def cheapest_mix(self) -> None:
        """Grow all offers together, try each alone, then trade one for another in finer steps."""
        numbers = range(len(self._axes))
        nothing = (0,) * len(numbers)
        if not self.meets(nothing, [(1,) * len(numbers)]):
            self._grow(numbers)
        self._refit([(nothing, number) for number in numbers], stops=False)
        for left_out in numbers if len(numbers) > 2 else ():
            if self.best is None:  # one offer may spoil every mix, as by losing jobs
                self._grow([number for number in numbers if number != left_out])
        if self.best is None:
            return
        while self._refit([(self.best, number) for number in numbers]):
            pass
        reach = [self._reach(number) for number in numbers]
        for halvings in range(1, max(2, max(reach).bit_length() + 1)):
            strides = [max(1, each >> halvings) for each in reach]
            while self._refit(list(self._trades(self.best, strides))):
                pass

    def _grow(self, numbers: Sequence[int]) -> None:
        most = [axis.most * (number in numbers) for number, axis in enumerate(self._axes)]
        self.least(lambda place: tuple(min(place, n) for n in most), _doublings(1, max(most)))

    def _reach(self, number: int) -> int:
        """How many of one offer a mix that is worth a try may have."""
        if self._axes[number].price:
            return max(self._affordable((0,) * len(self._axes), number), 0)
        return max(point[number] for point, verdict in self.verdicts.items() if verdict.meets)

    def _trades(self, point: Point, strides: Sequence[int]) -> Iterator[tuple[Point, int | None]]:
        """A point with one offer changed, and the offer whose count is then to be found anew."""
        for changed, other in permutations(range(len(point)), 2):
            if point[changed]:
                yield self._moved(point, changed, -strides[changed]), other
            if point[other]:
                yield self._moved(point, changed, strides[changed]), other
        for changed in range(len(point)) if self._has_running_cost else ():
            for sign in 1, -1:  # more nodes may spare a dearer cloud
                yield self._moved(point, changed, sign * strides[changed]), None

    def _moved(self, point: Point, number: int, steps: int) -> Point:
        return _with(point, number, min(max(point[number] + steps, 0), self._axes[number].most))

    def _refit(self, moves: Sequence[tuple[Point, int | None]], stops: bool = True) -> bool:
        """For each point, find how few of one offer it needs. Returns whether that gained."""
        before = self.best
        for done, move in enumerate(moves, 1):
            line, ends = self._line(*move)
            later = (self._line(*each) for each in moves[done:])
            if ends:
                self.least(line, ends, (line(ends[0]) for line, ends in later if ends))
            if stops and self.best != before:
                break
        return self.best != before

    def _line(self, point: Point, number: int | None) -> tuple[Line, list[int]]:
        if number is None:
            return lambda place: point, [0] * (self.price(point) < self._to_beat)
        top = self._affordable(point, number)
        is_bounded = self._axes[number].price and self.best is not None
        ends = [top] if is_bounded else _doublings(max(point[number], 1), top, most=3)
        return partial(_with, point, number), ends * (top >= 0)

    def _affordable(self, point: Point, number: int) -> int:
        """The most of one offer with which a point could still be cheaper than the best; or -1."""
        axis, spare = self._axes[number], self._to_beat - self.price(_with(point, number, 0))
        if spare <= 0:
            return -1
        if spare > axis.price * (axis.most + 1):
            return axis.most
        top = min(ceil(spare / axis.price), axis.most)
        while self.price(_with(point, number, top)) >= self._to_beat:
            top -= 1
        return top

    def neighbours(self, reach: int) -> list[Point]:
        """Of the best: so many steps less or more of one offer, and one step swapped."""
        if (best := self.best) is None or not reach:
            return []
        near = [
            self._moved(best, number, steps)
            for number, axis in enumerate(self._axes)
            for steps in range(-min(reach, best[number]), min(reach, axis.most) + 1)
        ]
        pairs = permutations(range(len(best)), 2)
        near += [self._moved(self._moved(best, one, -1), other, 1) for one, other in pairs]
        return [point for point in dict.fromkeys(near) if point != best]

    def check_neighbours(self, reach: int) -> None:
        """If one is better, its own neighbours follow."""
        while near := [point for point in self.neighbours(reach) if point not in self.verdicts]:
            for done, point in enumerate(near, 1):
                self.meets(point, islice(near, done, None))

    def check_cheaper(self, runs: int) -> None:
        """Spend so many runs on points that could be cheaper: on all, or else the likeliest."""
        end = len(self.verdicts) + runs
        points = self._could_be_cheaper(max(runs, MOST_LISTED)) if runs else None
        if points and len(points) > runs:
            self._try(sorted(points, key=self._unlikeliness), end, self._is_below_a_miss)
            points = self._could_be_cheaper(end - len(self.verdicts))
        if points:
            self._try(sorted(points, key=self.price), end, lambda point: False)

    def _unlikeliness(self, point: Point) -> float:
        if self._has_running_cost and self.best is not None:
            return sum(abs(own - other) for own, other in zip(point, self.best, strict=True))
        return -self.price(point)

    def _try(self, points: list[Point], end: int, is_spared: Callable[[Point], bool]) -> None:
        def due(first: int) -> Iterator[int]:
            for place in range(first, len(points)):
                if self.price(points[place]) < self._to_beat and not is_spared(points[place]):
                    yield place

        for place in due(0):
            if len(self.verdicts) >= end:
                break
            self.meets(points[place], map(points.__getitem__, due(place + 1)))

    def _could_be_cheaper(self, most: int) -> list[Point] | None:
        """Those that were not tried; None if they are more than so many."""

        def below(point: Point, number: int) -> Iterator[Point]:
            for steps in range(self._affordable(point, number) + 1):
                own = _with(point, number, steps)
                yield from below(own, number + 1) if number + 1 < len(point) else [own]

        untried = (p for p in below((0,) * len(self._axes), 0) if p not in self.verdicts)
        points = list(islice(untried, most + 1))
        return points if len(points) <= most else None

    def untried(self) -> Untried | None:
        """None if they are too many to list."""
        if (points := self._could_be_cheaper(MOST_LISTED)) is None:
            return None
        return Untried(len(points), sum(map(self._is_below_a_miss, points)))


def _with(point: Point, number: int, steps: int) -> Point:
    return (*point[:number], steps, *point[number + 1 :])


def _doublings(first: int, last: int, most: int = 64) -> list[int]:
    return [*(first << n for n in range(most) if first << n < last), last]


def _middles(failing: int, enough: int) -> Iterator[int]:
    """The places that a bisection may try, the sooner ones first."""
    spans = deque([(failing, enough)])
    while spans:
        low, high = spans.popleft()
        if high - low > 1:
            yield (middle := (low + high) // 2)
            spans += [(low, middle), (middle, high)]
