"""Copies of jobs and pools that were given in memory. Each has a path, by which it is read."""

import os
import re
from weakref import WeakValueDictionary

#: The folder that the paths of copies begin with, and which is on no disk
MEMORY = "<memory>/"
#: A copy's name has a digest of its content, in memory as in a result folder
NAME = r"(jobs|pool)\.[0-9a-f]{16}\.json"


class Copy(str):
    """The path, with the content. So a copy lasts as long as a scenario or a result names it."""

    content: bytes

    def __reduce__(self) -> tuple[object, ...]:
        return hold, (self.removeprefix(MEMORY).partition(".")[0], self.content)


_HELD: WeakValueDictionary[str, Copy] = WeakValueDictionary()


def hold(what: str, content: bytes) -> Copy:
    """`what` is "jobs" or "pool". Equal contents give one copy."""
    from hashlib import sha256

    path = f"{MEMORY}{what}.{sha256(content).hexdigest()[:16]}.json"
    copy = Copy(path)
    copy.content = content
    return _HELD.setdefault(path, copy)


def held(path: str | os.PathLike[str]) -> Copy | None:
    return _HELD.get(os.fspath(path).replace(os.sep, "/"))


def read_copy(path: str | os.PathLike[str]) -> Copy:
    """One that was saved."""
    with open(path, "rb") as file:
        return hold(os.path.basename(path).partition(".")[0], file.read())


def is_copy(path: str | os.PathLike[str]) -> bool:
    """In memory, or saved."""
    return bool(re.fullmatch(NAME, os.path.basename(path)))


def place(path: str | os.PathLike[str], line: int | None) -> str:
    """Where something stands in an input, for a message. A copy has rows, and no lines."""
    if not is_copy(path):
        return f"{path}" if line is None else f"{path}, line {line}"
    name = f"the {os.path.basename(path)[:4]} in memory" if held(path) else f"{path}"
    return name if line is None else f"{name}, row {line} (counted from 1)"
