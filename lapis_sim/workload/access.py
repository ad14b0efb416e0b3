"""Giving the jobs of any trace input files, by a pattern of popularity."""

from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from lapis_sim.model.files import GB, FileUse
from lapis_sim.model.trace import Trace
from lapis_sim.settings.typed import Fraction, Gigabytes, Settings

if TYPE_CHECKING:
    from random import Random


class Access(Settings, frozen=True, kw_only=True):
    pattern: Literal["uniform", "geometric", "zipf"] = "zipf"
    files: Annotated[int, Meta(ge=1, le=10_000_000)] = 1000
    per_job: Annotated[int, Meta(ge=1, le=1000)] = 3
    file_size: Gigabytes = 2.0
    size_spread: Fraction = 0.0
    read_fraction: Fraction = 1.0
    exponent: Annotated[float, Meta(ge=0, le=10)] = 1.0
    ratio: Annotated[float, Meta(gt=0, le=1)] = 0.99


def attach_files(trace: Trace, access: Access, random: "Random") -> None:
    """File k, from 1, is drawn with the weight 1, ratio^k or k^-exponent; no job gets one twice."""
    files = []
    for number in range(1, access.files + 1):
        size = access.file_size * GB * (1 + access.size_spread * random.uniform(-1, 1))
        files.append(
            FileUse(f"file{number}", float(round(size)), float(round(size * access.read_fraction)))
        )
    weight = {
        "uniform": lambda rank: 1.0,
        "geometric": lambda rank: access.ratio ** (rank - 1),
        "zipf": lambda rank: rank**-access.exponent,
    }[access.pattern]
    weights = list(accumulate(map(weight, range(1, access.files + 1))))
    wanted, ranks = min(access.per_job, access.files), range(access.files)
    trace.inputs = []
    for _ in range(len(trace)):
        chosen: dict[int, None] = {}
        for rank in random.choices(ranks, cum_weights=weights, k=wanted):
            # A repeat gives way to the next file in popularity, so a steep pattern cannot stall.
            while rank in chosen:
                rank = (rank + 1) % access.files
            chosen[rank] = None
        trace.inputs.append(tuple([files[rank] for rank in chosen]))
