"""The `Inputfiles` and `Outputfiles` of LAPIS's JSON: for each name, its sizes in GB."""

from functools import lru_cache
from sys import intern
from typing import Annotated, Any

import msgspec

from lapis_sim.formats.records import Batch
from lapis_sim.model.files import GB, FileUse, Inputs, whole_bytes
from lapis_sim.support import bounds

_Size = Annotated[float, msgspec.Meta(ge=0, le=bounds.AMOUNT)]


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    filesize: _Size | None = None
    usedsize: _Size | None = None
    hitrates: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1)]] = {}


def read_file_lists(batch: Batch, name: str) -> list[Inputs]:
    """In a table, the cell holds the same JSON as text."""
    lists: list[Inputs] = []
    for index, value in enumerate(batch.values(name)):
        try:
            lists.append(_file_list(value) if value else ())
        except ValueError as error:  # which msgspec's errors are, too
            batch.fault(index, name, value, f"is no list of files: {error}")
            lists.append(())
    return lists


def _file_list(value: Any) -> Inputs:
    value = msgspec.json.decode(value) if isinstance(value, str) else value
    if isinstance(value, list):  # only names, whose sizes a grid's catalogue knows
        return tuple([_use(name, 0, 0, ()) for name in msgspec.convert(value, list[str])])
    try:
        entries = msgspec.convert(value, dict[str, _Entry])
    except msgspec.ValidationError:
        entries = msgspec.convert(_tidied(value), dict[str, _Entry], strict=False)
    return tuple(
        [
            _use(name, e.filesize, e.usedsize, tuple(e.hitrates.items()))
            for name, e in entries.items()
        ]
    )


@lru_cache(maxsize=1 << 18)
def _use(
    name: str, size: float | None, used: float | None, hitrates: tuple[tuple[str, float], ...]
) -> FileUse:
    """Many jobs read one file, and so share one object."""
    used = size if used is None else used
    if used is None:
        raise ValueError(f"{name} has no filesize")
    return FileUse(intern(name), whole_bytes(max(size or 0, used)), whole_bytes(used), hitrates)


def _tidied(value: Any) -> Any:
    """With keys in lower case, and without those that are not known."""
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        return value
    return {
        name: {
            key.lower(): item
            for key, item in entry.items()
            if key.lower() in _Entry.__struct_fields__
        }
        for name, entry in value.items()
    }


def as_file_list(uses: Inputs) -> dict[str, Any]:
    return {
        use.name: {"filesize": use.size / GB, "usedsize": use.used / GB}
        | ({"hitrates": dict(use.hitrates)} if use.hitrates else {})
        for use in uses
    }
