"""Counts, memory, durations and lists of resources, as sacct spells them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import nan

from lapis_sim.formats.cells import to_amount
from lapis_sim.formats.records import Batch
from lapis_sim.model.resources import MIB

_NO_LIMIT = ("unlimited", "partition_limit", "invalid")
#: Slurm marks a request for each core by the top bit of 32 or 64, which some releases print
_PER_CORE_BIT = 2**31 * MIB
_GRES = re.compile(
    r"(per_node:|per_\w+:)?(?:gres[:/])?(\w+)(?::(?!\d+[kmgt]?$)([^:=]+))?(?:[:=]([\d.]+[kmgt]?))?"
)
_NUMBER = re.compile(r"-?[\d.,' ]+")


def durations(batch: Batch, name: str) -> Sequence[float]:
    """sacct writes no plain numbers here, but a column that is mapped to one may have seconds."""
    duration = batch.dates.duration

    def read(text: str) -> float:
        return nan if text.lower() in _NO_LIMIT else duration(text)

    if batch.is_renamed(name.lower()):
        return batch.numbers(name, lambda text: None if _NUMBER.fullmatch(text) else read(text))
    return batch.parsed(name, read)


def counts(batch: Batch, name: str) -> Sequence[float]:
    return batch.numbers(name, lambda text: None if _NUMBER.fullmatch(text) else _count(text))


def in_tres(batch: Batch, column: str, name: str) -> Sequence[float]:
    """The amount of `cpu`, `node` or `mem` in a column such as AllocTRES."""
    return batch.parsed(column, partial(_tres, name, to_bytes if name == "mem" else _count))


def requested_memory(batch: Batch) -> tuple[list[float], list[str]]:
    """The bytes of ReqMem, and whether they are for each core (`c`) or for each node (`n`)."""
    amounts = batch.parsed("ReqMem", to_bytes)
    units = [text[-1:].lower() for text in batch.texts("ReqMem")]
    for index in [index for index, amount in enumerate(amounts) if amount >= _PER_CORE_BIT]:
        amounts[index], units[index] = amounts[index] % _PER_CORE_BIT, "c"
    return amounts, units


def generic_resources(is_tres: bool, text: str) -> list[tuple[str, float, bool]]:
    """Names, amounts, and whether they are for each node. TRES give a total, and then each type."""
    items = [item.strip() for item in text.lower().split(",")]
    matches = map(_GRES.fullmatch, (item for item in items if not is_tres or item[:5] == "gres/"))
    found = [match for match in matches if match and match[2] not in ("gpumem", "gpuutil")]
    totals = {match[2] for match in found if not match[3]} if is_tres else set()
    listed = []
    for scope, name, kind, count in (match.groups() for match in found):
        # Some releases print the number by which Slurm knows "gpu".
        plain, amount = "gpus" if name in ("gpu", "7696487") else name, to_amount(count or "1")
        names = [plain] * (not kind or name not in totals) + [f"{name}:{kind}"] * bool(kind)
        listed += [(each, amount, scope == "per_node:") for each in names if amount]
    return listed


def to_bytes(text: str) -> float:
    return to_amount(text.rstrip("cCnN?"), MIB)


def _count(text: str) -> float:
    """Of a range of nodes, the least."""
    return nan if text.lower() in _NO_LIMIT else to_amount(text.partition("-")[0])


def _tres(name: str, parse: Callable[[str], float], text: str) -> float:
    found = re.search(rf"(?:^|,){name}=([^,]+)", text, re.IGNORECASE)
    return parse(found[1]) if found else nan
