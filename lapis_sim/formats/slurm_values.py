"""A value of Slurm's configuration with the place that states it, and how Slurm spells values."""

import re
from collections.abc import Callable
from enum import IntEnum
from math import ceil, inf
from typing import NamedTuple, TypeVar

from lapis_sim.formats.cells import to_amount
from lapis_sim.model.resources import MIB
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt

_T = TypeVar("_T")
_NOTHING = ("", "(null)", "n/a")
_ENDLESS = ("-1", "infinite", "unlimited")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


class Source(IntEnum):
    """A later one overrides an earlier."""

    LISTING = 0
    CONF = 1
    SCENARIO = 2


class Stated(NamedTuple):
    name: str
    text: str
    #: A file and a line, or the scenario's table
    place: str
    source: Source = Source.LISTING

    @property
    def is_empty(self) -> bool:
        return self.text.lower() in _NOTHING

    def read(self, parse: Callable[[str], _T]) -> _T:
        try:
            return parse(self.text)
        except ValueError as error:
            raise self.fault(str(error)) from None

    def fault(self, cause: str) -> InputError:
        joint = "." if self.source is Source.SCENARIO else ": "
        return InputError(f"{self.place}{joint}{self.name} {excerpt(self.text)} {cause}")


#: By lower-case name
Fields = dict[str, Stated]


def text_of(fields: Fields, *names: str) -> str:
    """That of the first of these that is stated."""
    stated = (fields[name] for name in names if name in fields)
    return next((each.text for each in stated if not each.is_empty), "")


def words(text: str) -> list[str]:
    """Of a list with commas, in lower case."""
    return [word for word in re.split(r"[,\s]+", text.lower()) if word not in _NOTHING]


def is_endless(text: str) -> bool:
    return text.lower() in _ENDLESS


def number(text: str) -> float:
    """scontrol puts a unit after some numbers."""
    found = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e[+-]?\d+)?|\.\d+)(?: (?:sec|min))?", text.lower())
    if not found or (value := float(found[1].replace(",", "."))) > bounds.AMOUNT:
        raise ValueError(f"is not a number from 0 to {bounds.AMOUNT:g}")
    return value


def count(text: str) -> int:
    """Slurm takes a `k` for 1,024."""
    factor = 1024 if text[-1:] in ("k", "K") else 1
    value = number(text[:-1] if factor > 1 else text)
    if not value.is_integer() or re.search(r"[.,]\d{3}$", text):
        raise ValueError("is not a whole number without separators")
    return int(value) * factor


def count_or_endless(text: str) -> float:
    return inf if is_endless(text) else count(text)


def truth(text: str) -> bool:
    if text.lower() not in ("yes", "up", "true", "1", "no", "down", "false", "0"):
        raise ValueError("is neither YES nor NO")
    return text.lower() in ("yes", "up", "true", "1")


def seconds(text: str) -> float:
    """A plain number is minutes."""
    if is_endless(text):
        return inf
    if len(text) > 30 or not (found := _TIME.fullmatch(text.removesuffix(" min"))):
        raise ValueError("is not a time such as 30 (minutes), 12:00:00 or 7-0")
    days, hours, minutes, rest = map(int, found.groups("0"))
    if found[1] is None and found[4] is None:
        hours, minutes, rest = 0, hours, minutes
    total = ((days * 24 + hours) * 60 + minutes) * 60.0 + rest
    return total if total <= bounds.TIME else inf


def whole_minutes(text: str) -> float:
    """In seconds. Slurm keeps most times in minutes, rounded up."""
    time = seconds(text)
    return time if time == inf else 60.0 * ceil(time / 60)


def mebibytes(text: str) -> float:
    """In bytes; 0 is no limit."""
    amount = 0.0 if is_endless(text) else to_amount(text, MIB)
    if amount > bounds.AMOUNT * MIB:
        raise ValueError("is too large")
    return amount


def tres_items(text: str) -> dict[str, str]:
    """Of `cpu=4,gres/gpu=1`."""
    items = [word.partition("=") for word in words(re.sub(r"\s*=\s*", "=", text))]
    if not all(name and amount for name, _, amount in items):
        raise ValueError("is not a list such as cpu=64,mem=100G,gres/gpu=2")
    return {name: amount for name, _, amount in items}


def tres_amount(name: str, text: str) -> float:
    return inf if is_endless(text) else to_amount(text, MIB if name == "mem" else 1.0)
