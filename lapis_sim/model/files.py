"""The files that jobs read and write."""

import msgspec

GB = 1e9


class FileUse(msgspec.Struct, frozen=True, gc=False):
    """A file of `size` bytes, of which a job reads `used`."""

    name: str
    size: float
    used: float
    #: The chance of a hit, by the name of the cache or its site
    hitrates: tuple[tuple[str, float], ...] = ()


Inputs = tuple[FileUse, ...]


def whole_bytes(gigabytes: float) -> float:
    """Sums of whole amounts are exact."""
    return float(round(gigabytes * GB))
