"""Code that is not the user's own: Python's, lapis-sim's and that of installed distributions."""

import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path

from lapis_sim.studies.sweep.sources import digest_of, digest_of_package

#: Distributions whose releases can change any result, and the packages that are used of them
_FOUNDATION = {"cobald": "cobald", "htcondor": "classad2", "networkx": "networkx", "usim": "usim"}
SIMULATOR_PACKAGES = frozenset({"lapis_sim", *_FOUNDATION.values()})
_SITE_FOLDERS = frozenset({"site-packages", "dist-packages"})


@cache
def own_code() -> str:
    return digest_of_package(Path(__file__).resolve().parents[2])


def version_of(name: str) -> str | None:
    return next((found.version for found in distributions(name=name)), None)


def foundation_releases() -> dict[str, str]:
    return {name: version for name in _FOUNDATION if (version := version_of(name))}


def is_standard(module: str, path: str) -> bool:
    if not _SITE_FOLDERS.isdisjoint(path.split(os.sep)):
        return False
    is_listed = module.partition(".")[0] in sys.stdlib_module_names
    return path.startswith(sys.base_prefix if is_listed else os.path.dirname(os.__file__) + os.sep)


class Installed:
    """What is installed now. The files of an editable install are the user's own."""

    def __init__(self) -> None:
        self._listings = cache(_listings)
        self._describe = cache(_describe)

    def holds(self, path: str) -> bool:
        return not _SITE_FOLDERS.isdisjoint(path.split(os.sep)) or bool(self.listings_of(path))

    def listings_of(self, path: str) -> list[Path]:
        """The lists of files of those distributions that a file or folder may belong to."""
        for entry in Path(path), *Path(path).parents:
            if found := self._listings(entry.parent).get(entry.name.partition(".")[0]):
                return found
        return []

    def with_requirements(self, listings: Iterable[Path]) -> dict[str, tuple[str, str]]:
        """By name, the version of each distribution and a digest of its list of files."""
        found: dict[str, tuple[str, str]] = {}
        waiting: list[Path | str] = [listing.parent for listing in listings]
        while waiting:
            if (facts := self._describe(waiting.pop())) and facts[0] not in found:
                name, version, contents, requirements = facts
                found[name] = version, contents
                waiting += requirements
        return dict(sorted(found.items()))

    def edited_foundation(self) -> list[str]:
        """Digests of the simulator's libraries that run from a checkout, so have no release."""
        specs = filter(None, map(find_spec, _FOUNDATION.values()))
        folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
        return [digest_of_package(Path(each)) for each in folders if not self.holds(each)]


def _listings(folder: Path) -> dict[str, list[Path]]:
    """By the name of a package or module that is installed in the folder."""
    # Outside a site folder, an egg-info is what building left in a user's checkout.
    eggs = folder.glob("*.egg-info/top_level.txt") if folder.name in _SITE_FOLDERS else ()
    found: dict[str, list[Path]] = {}
    for listing in sorted([*folder.glob("*.dist-info/RECORD"), *eggs]):
        for name in set(re.findall(r"^\w+", listing.read_text("utf-8", "replace"), re.M)):
            found.setdefault(name, []).append(listing)
    return found


def _describe(which: Path | str) -> tuple[str, str, str, list[str]] | None:
    """Of the distribution in a folder of metadata, or with a name."""
    candidates = [Distribution.at(which)] if isinstance(which, Path) else distributions(name=which)
    if (found := next(iter(candidates), None)) is None:
        return None
    needed = (each for each in found.requires or () if not re.search(r"\bextra\s*==", each))
    names = [name for each in needed for name in re.findall(r"^[\w.-]+", each)]
    # A RECORD has each file's hash, so it also tells two builds of one version apart.
    return found.name, found.version, digest_of(found.read_text("RECORD")), names
