"""The syntax of slurm.conf and gres.conf: lines of pairs, and the files that they include."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from lapis_sim.formats.slurm_values import Fields, Source, Stated
from lapis_sim.formats.text import read_text
from lapis_sim.support.errors import InputError, excerpt

_MOST_INCLUDES = 10_000
_DEEPEST_INCLUDE = 50
_RECORDS = ("nodename", "partitionname", "nodeset", "downnodes", "name")
_BEFORE_COMMENT = re.compile(r"(?:[^\\#]|\\.?)*+")
_INCLUDE = re.compile(r'include\s+"?([^"=]+?)"?', re.IGNORECASE)
#: Blanks after a comma, or after a sign that has one before it too, do not end a value.
_PAIR = re.compile(
    r"""([\w.]++)(?:\s++=\s*+|=(?:\s++(?![\w.]++=))?)"""
    r"""(?:"([^"]*)"|'([^']*)'|((?:,\s++(?![\w.]++=)|\S)*+))\s*"""
)


class ConfFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: Each with a path from the main file's folder at which a copy of it would be found
        self.included: dict[Path, str] = {}
        self.missing: list[Stated] = []
        self._cluster = ""
        self._includes = 0
        #: The first pair of a line tells what it describes.
        self.lines = list(self._read(path, ()))

    def _read(self, path: Path, within: tuple[Path, ...]) -> Iterator[Fields]:
        within = (*within, path.resolve())
        for number, line in _whole_lines(read_text(path)):
            place = f"{path}, line {number}"
            if include := _INCLUDE.fullmatch(line):
                stated = Stated("Include", include[1], place, Source.CONF)
                for file in self._find(stated, path.parent, within):
                    yield from self._read(file, within)
            else:
                fields = _pairs(line, place)
                if "clustername" in fields:
                    self._cluster = fields["clustername"].text.lower()
                yield fields

    def _find(self, include: Stated, folder: Path, within: tuple[Path, ...]) -> list[Path]:
        """A copy beside the main file goes before one that this machine has at the site's path."""
        if "%c" in include.text and not self._cluster:
            raise include.fault("needs a ClusterName before it")
        written, home = Path(include.text.replace("%c", self._cluster)), self.path.parent
        parts = _downward(written)
        copies = [(home, Path(*parts[n:])) for n in range(len(parts))]
        as_written = [(folder, written), (home, written)]
        for base, pattern in copies + as_written if written.is_absolute() else as_written + copies:
            files = [base / name for name in sorted(glob.glob(str(pattern), root_dir=base))]
            files = [file for file in files if file.is_file()]
            if fresh := [file for file in files if file.resolve() not in within]:
                break
            if files and (base, pattern) in as_written and "*" not in include.text:
                raise include.fault("includes a file that includes it")
        else:
            self.missing.append(include)
        self._includes += len(fresh)
        if self._includes > _MOST_INCLUDES or len(within) > _DEEPEST_INCLUDE:
            most = f"{_MOST_INCLUDES:,} files, or {_DEEPEST_INCLUDE} within each other"
            raise include.fault(f"makes more than {most}")
        for file in fresh:
            is_copy = file.is_relative_to(home) and not pattern.is_absolute()
            place = _downward(file.relative_to(home) if is_copy else file)
            self.included[file.resolve()] = "/".join(place)
        return fresh


def _downward(path: Path) -> list[str]:
    return [part for part in path.parts if part not in (path.anchor, "..")]


def _whole_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and joined where they end in a backslash."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = _BEFORE_COMMENT.findall(line)[0].rstrip()
        goes_on = (len(line) - len(line.rstrip("\\"))) % 2
        parts.append(line[:-1] if goes_on else line)
        if not goes_on:
            if whole := re.sub(r"\\(.)", r"\1", "".join(parts)).strip():
                yield number - len(parts) + 1, whole
            parts = []


def _pairs(line: str, place: str) -> Fields:
    if not line.lower().startswith(_RECORDS):
        line = re.sub(r"(?<=,)\s+", "", line)
    fields, at = {}, 0
    while at < len(line):
        if not (pair := _PAIR.match(line, at)):
            raise InputError(f"{place}: expected NAME=VALUE, not {excerpt(line[at:])}")
        text = pair[2] or pair[3] or "".join((pair[4] or "").split())
        fields[pair[1].lower()] = Stated(pair[1], text.strip(), place, Source.CONF)
        at = pair.end()
    return fields
