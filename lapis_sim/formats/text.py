"""Opening files, compressed or not, and reading their text in blocks of whole lines."""

import importlib
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lapis_sim.support import bounds
from lapis_sim.support.copies import held
from lapis_sim.support.errors import InputError

#: Small enough for the cells of a block to stay in the processor's cache
_BLOCK = 1 << 16
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\x00": "lzma"}


@contextmanager
def open_text(path: Path, errors: str = "backslashreplace") -> Iterator[IO[str]]:
    """Any failure to read, also inside the `with` block, becomes an `InputError`."""
    if copy := held(path):
        yield io.TextIOWrapper(io.BytesIO(copy.content), encoding="utf-8")
        return
    if not path.is_file():
        cause = "is not a regular file; save the data to one" if path.exists() else "no such file"
        raise InputError.at(path, None, cause)
    damage: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
    try:
        with path.open("rb") as file:
            data, start = file, file.peek(6)
            for magic, name in _COMPRESSIONS.items():
                if start.startswith(magic):
                    module = importlib.import_module(name)
                    data = module.open(file)
                    damage += (getattr(module, "LZMAError", OSError),)
            yield io.TextIOWrapper(data, encoding="utf-8-sig", errors=errors)
    except damage as error:
        raise InputError.at(path, None, f"cannot be read: {error}") from None


def read_text(path: Path, most: int = bounds.SETTINGS) -> str:
    """The whole text. It is read in parts, so that a small archive cannot fill the memory."""
    parts: list[str] = []
    with open_text(path, errors="replace") as file:  # in JSON and TOML a backslash is syntax
        while part := file.read(_BLOCK):
            parts.append(part)
            if len(parts) * _BLOCK > most:
                raise InputError.at(path, None, f"is longer than {most:,} characters")
    return "".join(parts)


def blocks(path: Path, skip: int = 0, size: int = _BLOCK) -> Iterator[tuple[int, str]]:
    """The text after `skip` lines, in blocks of whole lines, each with its first line's number."""
    with open_text(path) as file:
        for _ in range(skip):
            file.readline(bounds.LINE_LENGTH)
        line = skip + 1
        while block := file.read(size):
            rest = file.readline(bounds.LINE_LENGTH)
            if len(rest) == bounds.LINE_LENGTH:
                cause = f"the line is longer than {bounds.LINE_LENGTH:,} characters"
                raise InputError.at(path, line + block.count("\n"), cause)
            block += rest
            yield line, block
            line += block.count("\n")


def stamp(path: Path) -> tuple[int, ...] | None:
    """What changes when a file is written to or replaced; None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
