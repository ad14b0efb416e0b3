"""Monitoring records as JSON lines and in Influx's line protocol."""

import re
from collections.abc import Mapping

import msgspec

Tags = Mapping[str, str]
Fields = Mapping[str, float | bool]

_ESCAPES = str.maketrans(
    {",": r"\,", "=": r"\=", " ": r"\ ", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
)
#: The protocol has no way to write a backslash at the end, or before what is escaped.
_UNWRITABLE = re.compile(r"\\(?=[\\,=\s]|$)")


def json_line(time: float, name: str, tags: Tags, fields: Fields) -> bytes:
    return msgspec.json.encode({"time": time, "message": name, **tags, **fields}) + b"\n"


def _tag(value: str) -> str:
    return _UNWRITABLE.sub("/", value).translate(_ESCAPES)


def influx_line(time: float, name: str, tags: Tags, fields: Fields) -> bytes:
    """Every field is a float, since a database refuses one that changes its type."""
    head = "".join(f",{key}={_tag(tags[key])}" for key in sorted(tags) if tags[key])
    values = ",".join(f"{key}={float(value)!r}" for key, value in fields.items())
    return f"{name}{head} {values} {round(time * 1000) * 1_000_000}\n".encode()
