"""The accounts and users of `sshare`, with their shares and usage."""

import re
from collections.abc import Collection
from pathlib import Path

from lapis_sim.formats.columns import letters
from lapis_sim.formats.slurm_values import Fields, Stated
from lapis_sim.formats.table import BLANKS, separators
from lapis_sim.formats.text import read_text
from lapis_sim.support.errors import InputError

_HEADER = re.compile(r"^(?=.*\bAccount\b).*\bRaw ?Usage\b.*", re.MULTILINE | re.IGNORECASE)
#: Under the names of sacctmgr's listing
_NAMES = {"account": "account", "user": "user", "partition": "partition", "rawshares": "share"}
_NAMES |= {"rawusage": "usage"}


def is_sshare(start: str) -> bool:
    return bool(_HEADER.search(start, 0, 4096))


def read_sshare(path: Path, known: Collection[str]) -> list[Fields]:
    """The depth of an account shows as its `indent`.

    :param known: accounts and users, by which a name that was cut short is completed
    """
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    first = next(place for place, (_, line) in enumerate(lines) if _HEADER.match(line))
    header, lines = lines[first][1], lines[first + 1 :]
    if lines and re.fullmatch(r"[- ]+", lines[0][1]):
        spans = [found.span() for found in re.finditer("-+", lines.pop(0)[1])]
        rows = [[line[a:b] for a, b in spans] for line in (header, *(text for _, text in lines))]
    else:
        mark = max((each for each in separators(header) if each != BLANKS), key=header.count)
        rows = [line.replace('"', "").split(mark) for line in (header, *(t for _, t in lines))]
    names = [_NAMES.get(letters(name), "") for name in rows.pop(0)]
    if not {"account", "usage"} <= set(names):
        raise InputError.at(path, None, "its columns cannot be told apart; use sshare -a -l -P")
    found = []
    for (number, line), cells in zip(lines, rows, strict=True):
        if line.startswith("#") or not any(map(str.strip, cells)):
            continue
        if len(cells) <= names.index("usage") or line == header:
            raise InputError.at(path, number, "this is no row of the table above it")
        texts = dict(zip(names, cells, strict=False))
        depth = " " * (len(texts["account"]) - len(texts["account"].lstrip()))
        place = f"{path}, line {number}"
        row = {
            name: Stated(name, _whole(text.strip(), known), place) for name, text in texts.items()
        }
        row.pop("", None)
        found.append(row | {"indent": Stated("indent", depth, place)})
    return found


def _whole(name: str, known: Collection[str]) -> str:
    if not name.endswith("+"):
        return name
    fitting = [each for each in known if each.startswith(name[:-1]) and len(each) > len(name)]
    return fitting[0] if len(fitting) == 1 else name
