"""Choosing among the exports of a Slurm site, so that no job or node counts twice."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lapis_sim.exports.findings import POOLS, Findings
from lapis_sim.exports.slurm_histories import choose_histories
from lapis_sim.exports.snapshots import choose_of_slurm
from lapis_sim.formats.dates import Dates
from lapis_sim.formats.sacctmgr import Listing, is_dump, listing_in, read_listing
from lapis_sim.formats.slurm_conf import ConfFile
from lapis_sim.formats.slurm_config import read_config
from lapis_sim.formats.slurm_kinds import Kind, kind_of
from lapis_sim.formats.text import read_text
from lapis_sim.scheduling.slurm.in_scenario import LISTINGS
from lapis_sim.support.errors import InputError

#: The start of each file
Starts = Mapping[Path, str]
_CONFIG = "scheduler.config"
_CONFS = {Kind.CONF: "slurm.conf", Kind.GRES: "gres.conf"}
_LISTED = ("the accounts and users", "the QOS", "the reservations")


def sort_files(starts: Starts, found: Findings) -> None:
    kinds: defaultdict[Kind | Listing | None, dict[Path, str]] = defaultdict(dict)
    confs: dict[Path, ConfFile] = {}
    for path, start in starts.items():
        kind = kind_of(start) or listing_in(start)
        if kind in _CONFS:
            try:
                confs[path] = ConfFile(path)
            except InputError as error:
                if path.name in _CONFS.values():
                    raise
                # Notes and templates have such lines too.
                found.left[path] = str(error).removeprefix(f"{path}, ")
                continue
        elif path.name == _CONFS[Kind.GRES] and not re.search(
            r"^[ \t]*+[^#\s]", start, re.MULTILINE
        ):
            found.left[path] = "nothing but comments"
        kinds[kind][path] = start
    included = {path for conf in confs.values() for path in conf.included}
    for kind, name in _CONFS.items():
        _choose_conf([p for p in kinds[kind] if p.resolve() not in included], kind, name, found)
    for main in list(found.taken):
        for path in (path for path in starts if path.resolve() in confs[main].included):
            found.taken[path] = _CONFIG, f"a part of {main.name}"
    # Of two listings the later one holds.
    dated = {path: _exported_at(start) for path, start in kinds[Kind.SCONTROL].items()}
    for path in sorted(dated, key=dated.__getitem__):
        found.take(path, _CONFIG, Kind.SCONTROL.value)
    config = read_config(map(Path, found.keys.get(_CONFIG, ())))
    if config.node_file:
        found.keys[POOLS] = [str(config.node_file)]
    elif config.missing_includes:  # as a pool it is refused with the cause, unless flags give one
        found.keys[POOLS] = found.keys[_CONFIG][:1]
    if _CONFIG in found.undecided:
        found.keys.pop(_CONFIG, None)
    for listing, key, what in zip(Listing, LISTINGS, _LISTED, strict=True):
        if files := kinds[listing]:
            best = max(files, key=lambda path: _fullness(path, files[path], listing))
            found.take(best, f"scheduler.{key}", what, alone=True)
            found.left |= {p: f"{what}, as in {best.name}" for p in files if p != best}
    others = {path: start for path, start in kinds[None].items() if path not in found.taken}
    choose_of_slurm(others, found)
    others = {p: s for p, s in others.items() if p not in found.left and p not in found.snapshot}
    choose_histories(others, max(dated.values(), default=0.0), found)


def _choose_conf(paths: list[Path], kind: Kind, usual_name: str, found: Findings) -> None:
    if not paths:
        return
    best, *others = sorted(paths, key=lambda path: (path.name != usual_name, len(path.name)))
    found.take(best, _CONFIG, kind.value)
    for path in others:
        if read_text(path) == read_text(best):
            found.left[path] = f"a copy of {best.name}"
        elif best.name == usual_name:
            found.left[path] = f"like {best.name}, which does not include it"
        else:
            cause = f"{best.name} and {path.name} could both be the {usual_name}"
            found.undecided[_CONFIG] = found.left[path] = cause


def _exported_at(start: str) -> float:
    with suppress(ValueError):
        if date := re.search(r"Configuration data as of (\S+)", start):
            return Dates().read(date[1])
    return 0.0


def _fullness(path: Path, start: str, listing: Listing) -> tuple[int, ...]:
    """By whether it shows the tree or the nodes, then by its limits and its rows."""
    rows = read_listing(path, listing)
    stated = [name for row in rows for name, each in row.items() if each.text]
    limits = len({name for name in stated if name.startswith(("grp", "max"))})
    shows_structure = "parentname" in stated or "nodes" in stated
    return shows_structure, bool(limits), len(rows), not is_dump(start), len(stated)
