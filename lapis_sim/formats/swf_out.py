"""Writing the Standard Workload Format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from lapis_sim.formats.swf import FIELDS


def number(value: object) -> str:
    """Whole numbers without a point, and -1 for what is not known."""
    if not isinstance(value, int | float) or value != value:
        return "-1"
    return str(int(value)) if value == int(value) else repr(value)


def numbered(names: Sequence[str | None]) -> list[int | None]:
    """SWF numbers its jobs and users. Names that are not all numbers are counted as they appear."""
    if all(name.isascii() and name.isdigit() for name in names if name):
        return [int(name) if name else None for name in names]
    numbers = {name: n for n, name in enumerate(dict.fromkeys(filter(None, names)), 1)}
    return [numbers[name] if name else None for name in names]


def swf_text(header: Mapping[str, object], fields: Mapping[str, Sequence[object]]) -> Iterator[str]:
    """`fields` has columns by their names in `FIELDS`; the others are -1."""
    count = len(fields["JobNumber"])
    for name, value in {"Version": "2.2", "MaxJobs": count, "MaxRecords": count, **header}.items():
        yield f"; {name}: {value}\n"
    columns: list[Iterable[str]] = [
        map(number, fields[name]) if name in fields else ["-1"] * count for name in FIELDS
    ]
    for row in zip(*columns, strict=True):
        yield " ".join(row) + "\n"
