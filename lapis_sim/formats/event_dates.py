"""The Unix times of a log's events, whose dates are local and may lack the year."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from lapis_sim.formats.event_log import Event

_DAY, _HOUR = 86400, 3600
#: Time zones differ from UTC by multiples of this, and by no more than that
_ZONE_STEP, _FURTHEST_ZONE = 900, 14 * _HOUR
#: The seconds by which log and history may differ on one moment
_TOLERANCE = 30
_EPOCH = datetime(1970, 1, 1)
_FIRST_DAY = _EPOCH.toordinal()


class Anchor(NamedTuple):
    """An event whose time the history has too."""

    position: int
    time: float
    #: By how much the log's clock was ahead of UTC
    offset: float
    row: int


def find_anchors(
    events: Sequence[Event], recorded: Callable[[Event], Iterable[tuple[int, float]]]
) -> list[Anchor]:
    """`recorded` gives the jobs that an event could be of, each with its time for that event."""
    anchors = []
    for position, event in enumerate(events):
        for row, time in recorded(event):
            ahead = _dated(event, time) - time
            offset = 0 if event.has_zone else round(ahead / _ZONE_STEP) * _ZONE_STEP
            if abs(ahead - offset) <= _TOLERANCE and abs(offset) <= _FURTHEST_ZONE:
                anchors.append(Anchor(position, time, offset, row))
    if not anchors:
        return []
    # Another job of the same id may agree by chance. Only summer time moves the log's clock.
    ((usual, _),) = Counter(anchor.offset for anchor in anchors).most_common(1)
    return [anchor for anchor in anchors if abs(anchor.offset - usual) in (0, _HOUR)]


def times_by_anchors(events: Sequence[Event], anchors: Sequence[Anchor]) -> Iterator[float]:
    """Each event takes its year and zone from the anchors before and after it."""
    following = 0
    for position, event in enumerate(events):
        while following < len(anchors) - 1 and anchors[following].position < position:
            following += 1
        after = anchors[following]
        before = anchors[following - 1] if following and after.position > position else after
        time = _time_by(event, before)
        if before.offset != after.offset or abs(after.time - before.time) > _DAY:
            other, middle = _time_by(event, after), (before.time + after.time) / 2
            fits = [each for each in (time, other) if before.time <= each <= after.time]
            if len(fits) == 1:
                time = fits[0]
            elif time > middle:
                time = other
        yield time


def times_by_zone(events: Sequence[Event], zone: tzinfo | None, near: float) -> Iterator[float]:
    """For a log without anchors. Its years are those that bring it nearest to a time."""
    for event in events:
        shown = _dated(event, near)
        if not event.has_zone:
            shown = (_EPOCH + timedelta(seconds=shown)).replace(tzinfo=zone or UTC).timestamp()
        yield shown


def _time_by(event: Event, anchor: Anchor) -> float:
    return _dated(event, anchor.time) - (0 if event.has_zone else anchor.offset)


def _dated(event: Event, near: float) -> float:
    if event.has_year:
        return event.shown
    day, seconds = divmod(event.shown, _DAY)
    return _nearest_day(int(day), int(near // _DAY)) * _DAY + seconds


@lru_cache(maxsize=1 << 12)
def _nearest_day(day: int, near: int) -> int:
    """The same day of the year. Both count from 1970."""
    shown, year = date.fromordinal(_FIRST_DAY + day), date.fromordinal(_FIRST_DAY + near).year
    days = []
    for each in range(year - 4, year + 5):
        with suppress(ValueError):  # 29 February
            days.append(shown.replace(year=each).toordinal() - _FIRST_DAY)
    return min(days, key=lambda each: abs(each - near))
