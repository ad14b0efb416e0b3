"""The files that a point depends on, as they were when the sweep read them."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

#: The folder, in the copy of a source, from which its modules are imported
MODULES = "modules"


class File(NamedTuple):
    path: str
    stamp: tuple[int, ...]
    digest: str
    #: Its path in a copy of the source. An installed file is not copied
    place: str | None = None

    @classmethod
    def read(cls, path: str) -> "File":
        before = _stamp(path)  # first, so that a change while it is read shows later
        with open(path, "rb") as file:
            return cls(path, before, hashlib.file_digest(file, "sha256").hexdigest())

    def has_changed(self) -> bool:
        try:
            return _stamp(self.path) != self.stamp
        except OSError:
            return True


class Source(NamedTuple):
    """An input file, or a user's code with all that it imports."""

    digest: str
    files: tuple[File, ...]
    #: The first of the files, as the scenario spells it, if that names it by its path
    named_path: str | None = None
    #: The name and version of each installed distribution that it uses
    releases: tuple[tuple[str, str], ...] = ()
    #: Why the digest may stay the same when the code does not
    doubt: str | None = None


def _stamp(path: str) -> tuple[int, ...]:
    """The inode and its time show a file that was swapped, or whose own time was set back."""
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def digest_of_package(folder: Path) -> str:
    files = sorted(folder.rglob("*.py"))
    return digest_of([(f.relative_to(folder).as_posix(), File.read(str(f)).digest) for f in files])
