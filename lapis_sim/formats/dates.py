"""The dates of one file: their spelling, the order of day and month, and their time zone."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property, lru_cache
from math import isnan, nan

from lapis_sim.formats.cells import to_seconds
from lapis_sim.support.errors import InputError, excerpt

#: What a date has and a number has not
DATE_LIKE = re.compile(r":|\d[-/]\d+[-/]\d|\d\.\d\d?\.\d|[A-Za-z]{3}|\dT\d")
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d\d)(?!\d)")
_TIME_OF_DAY = re.compile(
    r"T?(?<![\d:+])(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?:([AP])\.? ?M\.?|Uhr\b|h\b)?"
    r" ?(Z\b|(?:UTC|GMT)?[+-]\d\d:?(?:\d\d)?|UTC|GMT)?",
    re.IGNORECASE,
)
#: 14h45, 14.45 after a date, and an hour alone as in 2 PM; as hours, minutes and seconds
_WITHOUT_COLONS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?<![\d./-])(\d\d?) ?h(?: ?(\d\d)(?!\d)(?: ?m(?:in|n)?(?: ?(\d\d) ?s?)?)?)?(?![a-z])",
        r"(?:(?<=\d[ T])|(?<=\d, )|(?<=\d  ))(\d\d?)\.(\d\d)(?:\.(\d\d))?(?![\d.])",
        r"(?<![\d./-])(\d\d?)()()(?=\s?(?:[AP]\.? ?M|Uhr)\b)",
    )
]
_NO_DATE = "is neither a number of seconds nor a date such as 2024-01-31 12:00:00"
_EPOCH = datetime(1970, 1, 1)
_HOUR = 3600.0
_NO_OFFSET = timedelta()
#: The clocks of two machines may differ by so much
_SKEW = 60.0
#: One zone for each rule by which clocks are commonly changed
_RULES = (
    "Europe/Berlin Europe/London Europe/Athens America/New_York Australia/Sydney "
    "Pacific/Auckland America/Santiago Asia/Jerusalem"
).split()

#: Two times of a job as the wall clock showed them, and the seconds that really passed, if known
Witness = tuple[float, float, float]


def time_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        spellings = {known.lower(): known for known in available_timezones()}
    if name.strip().lower() not in spellings:
        raise InputError(f"{excerpt(name)} is no time zone such as Europe/Berlin or UTC")
    return ZoneInfo(spellings[name.strip().lower()])


class Dates:
    """:param cells: gives every date of the file, to settle whether the day comes first"""

    def __init__(self, zone: tzinfo | None = None, cells: Callable[[], Iterable[str]] = tuple):
        self.zone, self._cells = zone, cells
        #: Whether a date did not tell its zone
        self.are_local = False
        #: Jobs that show a change of the clocks, in a file whose zone is not known
        self.witnesses: list[Witness] = []
        #: For each time that was read and that the clocks showed twice, the later one
        self.repeated: dict[float, float] = {}
        #: Whether a duration was written as `02:30`, and whether that has proved to be hours
        self.has_short_durations = False
        self.hours_first: bool | None = None

    @property
    def assumed_utc(self) -> bool:
        return self.are_local and self.zone is None

    def read(self, cell: str) -> float:
        """The Unix time; of an hour that a change of the clocks repeats, the first.

        :raises ValueError: with the cause
        """
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            moment = self._spelled_out(cell)
        if moment.tzinfo is not None:
            return moment.timestamp()
        self.are_local = True
        shown, zone = moment - _EPOCH, self.zone
        if zone is None:
            return shown.total_seconds()
        offset = zone.utcoffset(moment) or _NO_OFFSET
        first = (shown - offset).total_seconds()
        if (later := zone.utcoffset(moment.replace(fold=1)) or _NO_OFFSET) < offset:
            self.repeated[first] = (shown - later).total_seconds()
        return first

    def duration(self, cell: str) -> float:
        """In seconds. `02:30` is minutes, as in Slurm, unless the file has shown otherwise."""
        seconds = to_seconds(cell)
        if len(cell) > 6 or not cell.replace(":", "", 1).isdigit():
            return seconds
        self.has_short_durations = True
        return 60 * seconds if self.hours_first else seconds

    def _spelled_out(self, cell: str) -> datetime:
        for spelling in _WITHOUT_COLONS:
            if ":" not in cell:
                cell = spelling.sub(lambda at: ":".join(n or "00" for n in at.groups()), cell, 1)
        clock, day = _TIME_OF_DAY.search(cell), cell
        of_day = time()
        if clock:
            day = f"{cell[: clock.start()]} {cell[clock.end() :]}"
            hour, rest, half, zone = (part.upper() for part in clock.groups(""))
            hours = int(hour) % 12 + 12 * (half == "P") if half else int(hour)
            offset = zone.removeprefix("UTC").removeprefix("GMT") or "Z" * bool(zone)
            try:
                of_day = time.fromisoformat(f"{hours:02}{rest}{offset}")
            except ValueError:
                raise ValueError("is not a valid date") from None
        day = day.strip(" ,")
        return datetime.combine(_calendar_day(day, self._is_day_first(day)), of_day)

    def _is_day_first(self, day: str) -> bool:
        found = _DAY_AND_MONTH.match(day)
        if found is None or int(found[1]) == int(found[3]):
            return False
        if found[2] == "-" and len(found[4]) == 2:
            raise ValueError("could have the year first or last; write it as YYYY-MM-DD")
        if len(self._orders) == 2:
            raise ValueError(
                f"is in a file that has the day first in {excerpt(self._orders[True])} and the "
                f"month first in {excerpt(self._orders[False])}; write dates as YYYY-MM-DD"
            )
        if not self._orders:
            raise ValueError("could have the day or the month first; write it as YYYY-MM-DD")
        return True in self._orders

    @cached_property
    def _orders(self) -> dict[bool, str]:
        """For whether the day comes first, a date that shows it."""
        orders: dict[bool, str] = {}
        for found in filter(None, map(_DAY_AND_MONTH.match, self._cells())):
            if int(found[3]) > 12:
                orders.setdefault(False, found[0])
            elif int(found[1]) > 12 or found[2] == ".":
                orders.setdefault(True, found[0])
        return orders

    def witness(
        self,
        submits: Sequence[float],
        starts: Sequence[float],
        ends: Sequence[float],
        durations: Sequence[float],
    ) -> None:
        """Note the jobs whose times are an hour off their duration, or go backwards."""
        if not self.assumed_utc:
            return
        for submit, start, end, took in zip(submits, starts, ends, durations, strict=True):
            if (end - start == took and submit <= start) or not 0 < start < 1e10:
                continue
            if abs(abs(end - start - took) - _HOUR) <= 1:
                self.witnesses.append((start, end, took))
            elif 0 < start - end < _HOUR:
                self.witnesses.append((start, end, nan))
            elif _SKEW < submit - start < _HOUR:
                self.witnesses.append((submit, start, nan))


@lru_cache(maxsize=1 << 14)
def _calendar_day(text: str, day_first: bool) -> date:
    from dateutil.parser import parse

    if len(text) > 40 or re.search(r"\b(?!JAN|FEB|MA|AP|JU|AU|SE|OC|NO|DE)[A-Z]{3,5}\b", text):
        raise ValueError(f"{_NO_DATE}; give a zone as +01:00, or by workload.timezone")
    try:
        # The parser takes what is missing from a default, so two of them show whether anything is.
        found = {
            n: parse(text, default=datetime(n, n, n, n, n), dayfirst=day_first) for n in (1, 3)
        }
    except (ValueError, OverflowError):
        raise ValueError("is not a valid date" if re.search(r"\d{4}", text) else _NO_DATE) from None
    if found[1].date() != found[3].date():
        raise ValueError("lacks the year, the month or the day")
    if any(moment.time() != time(n, n) for n, moment in found.items()):
        raise ValueError("has a time of day that is not understood; write it as hh:mm:ss")
    return found[1].date()


def zone_if_named(name: str | None) -> tzinfo | None:
    return time_zone(name) if name else None


def read_date(text: str, key: str, zone: tzinfo | None = None) -> float:
    """The Unix time of a setting."""
    try:
        return Dates(zone, lambda: [text]).read(text.strip())
    except ValueError as error:
        raise InputError(f"{key} {excerpt(text)} {error}") from None


def _in_zone(shown: float, zone: tzinfo) -> set[float]:
    wall = datetime.fromtimestamp(shown, UTC)
    return {wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)}


def likely_zone(witnesses: Sequence[Witness]) -> str | None:
    """The zone whose changes of the clocks explain the most of these jobs, if one explains any."""

    def explained(name: str) -> int:
        zone = time_zone(name)
        return sum(
            any(
                b >= a if isnan(took) else abs(b - a - took) <= 1
                for a in _in_zone(start, zone)
                for b in _in_zone(end, zone)
            )
            for start, end, took in witnesses
        )

    best = max(_RULES, key=explained) if witnesses else None
    return best if best and explained(best) else None


def clocks_may_change(first: float, last: float) -> bool:
    """Whether a common rule changes the clocks between two times that they showed."""
    if not 0 < first < last < 1e10:
        return False
    days = [first, *range(int(first), int(last), 30 * 86400), last]
    zones = map(time_zone, _RULES)
    return any(len({round(min(_in_zone(day, z)) - day) for day in days}) > 1 for z in zones)
