"""The errors that users are meant to see."""

import os
from collections.abc import Iterable

from lapis_sim.support.copies import place


class LapisError(Exception):
    """A problem with a cause that the message names; shown without a traceback."""


class InputError(LapisError, ValueError):
    """A file, scenario or argument that cannot be used."""

    @classmethod
    def at(cls, path: str | os.PathLike[str], line: int | None, cause: str) -> "InputError":
        return cls(f"{place(path, line)}: {cause}")


class PolicyError(LapisError):
    """A scheduler made a decision that cannot be carried out."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the likely intent, or else the choices."""
    from difflib import get_close_matches

    choices = list(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none to choose from"


def excerpt(text: object, length: int = 80) -> str:
    """Users' text, quoted and short enough for a message."""
    shown = str(text)
    return repr(shown if len(shown) <= length else shown[:length] + "...")


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal only shows them."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


class PoolTooSmall(InputError):
    """The scenario would do with more drones."""
