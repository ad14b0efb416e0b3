"""Following a user's code through all that it imports, without running any of it."""

import os
import pkgutil
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path

from lapis_sim.settings import plugins
from lapis_sim.studies.sweep.libraries import Installed, is_standard
from lapis_sim.studies.sweep.mentions import Mentions, mentions_in, parse
from lapis_sim.studies.sweep.sources import MODULES, File, Source, digest_of

#: Where modules are looked for after `sys.path`
Folders = tuple[str, ...]


class Environment:
    """The code that a worker can load. Each thing is looked up once in a sweep."""

    def __init__(self) -> None:
        invalidate_caches()
        self.installed = Installed()
        self.entry_points = plugins.entry_points_by_name()
        self.read = cache(_read)
        self.find = cache(self._find)

    def _find(self, name: str, folders: Folders) -> ModuleSpec | None:
        """As a new process would find it, whatever this one has imported."""
        parent, _, last = name.rpartition(".")
        within = None
        if parent:
            package = self.find(parent, folders)
            if not (within := list((package and package.submodule_search_locations) or ())):
                return None
        for finder in sys.meta_path:
            # Finders look a namespace package's parent up among the imported modules.
            with suppress(ImportError, KeyError):
                if finder is PathFinder:
                    spec = PathFinder.find_spec(last, within or [*sys.path, *folders])
                else:
                    spec = finder.find_spec(name, within)
                if spec:
                    return spec
        return None


def _read(path: str) -> tuple[File, Mentions]:
    file = File.read(path)
    return file, mentions_in(parse(Path(path).read_bytes() if path.endswith(".py") else ""))


def named_file(text: str) -> str | None:
    """The path in `file.py:name`."""
    place = text.rpartition(":")[0]
    return place if place.endswith(".py") and os.path.isfile(place) else None


class Reach:
    """Gathers the code that can be reached from what is added."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._folders: Folders = (os.getcwd(),)
        self._files: dict[str, File] = {}
        self._listings: set[Path] = set()
        self._targets: list[str] = []
        #: Installed packages that are read all the same, since they hold the named code itself
        self._named_packages: set[str] = set()
        self._seen: set[tuple[str, Folders]] = set()
        self._waiting: deque[tuple[Mentions, str, Folders]] = deque()
        self._doubt: str | None = None

    def add_text(self, text: str) -> None:
        """A text that may be `file.py:name`, `module:name` or the name of an entry point."""
        module, colon, attribute = text.rpartition(":")
        if path := named_file(text):
            self.add_file(path)
        elif colon and attribute.isidentifier():
            self.add_named_module(module)
        for entry_point in self._environment.entry_points.get(text, ()):
            self._targets.append(entry_point.value)
            self.add_named_module(f"{entry_point.module}.{entry_point.attr or ''}".rstrip("."))

    def add_file(self, path: str) -> None:
        path = os.path.abspath(path)
        if path not in self._files:
            place = f"{len(self._files)}/{os.path.basename(path)}"  # two may share a name
            self._keep(path, place, "", (os.path.dirname(path), *self._folders))

    def add_named_module(self, name: str) -> None:
        self._named_packages.add(name.partition(".")[0])
        self.add_module(name)

    def add_module(self, name: str) -> None:
        self._import(name, self._folders)

    def add_mentions(self, mentions: Mentions, package: str, where: str) -> None:
        self._follow(mentions, package, self._folders, where)

    def source(self, *facts: object) -> Source | None:
        """None if nothing was found. The facts count toward its digest."""
        while self._waiting:
            mentions, package, folders = self._waiting.popleft()
            for name in mentions.modules:
                with suppress(ImportError):  # a relative import outside a package
                    self._import(resolve_name(name, package), folders)
            for text in mentions.texts:
                self.add_text(text)
        if not (facts or self._files or self._listings or self._targets or self._doubt):
            return None
        listings = sorted(self._listings)
        releases = self._environment.installed.with_requirements(listings)
        contents = [(file.place, file.digest) for file in self._files.values()]
        return Source(
            digest_of(facts, self._targets, contents, releases, self._doubt),
            (*self._files.values(), *(self._environment.read(str(each))[0] for each in listings)),
            releases=tuple((name, version) for name, (version, _) in releases.items()),
            doubt=self._doubt,
        )

    def _import(self, name: str, folders: Folders) -> None:
        parent, _, last = name.rpartition(".")
        if (name, folders) in self._seen or name.partition(".")[0] in ("lapis_sim", "__main__"):
            return
        self._seen.add((name, folders))
        if parent:
            self._import(parent, folders)
        if last == "*":  # `__all__` may list any of them
            for module in self._modules_in(parent, folders):
                self._import(module, folders)
        elif last.isidentifier() and (spec := self._environment.find(name, folders)):
            self._visit(name, spec, folders)

    def _modules_in(self, package: str, folders: Folders) -> Iterator[str]:
        spec = self._environment.find(package, folders)
        for module in pkgutil.iter_modules((spec and spec.submodule_search_locations) or []):
            yield f"{package}.{module.name}"

    def _visit(self, name: str, spec: ModuleSpec, folders: Folders) -> None:
        if not (spec.has_location and spec.origin):  # built in, or a namespace package
            return
        path, installed = os.path.abspath(spec.origin), self._environment.installed
        if is_standard(name, path):
            return
        listings = installed.listings_of(path)
        self._listings.update(listings)
        if listings and name.partition(".")[0] not in self._named_packages:
            return
        if not (listings or (path.endswith(".py") and os.path.isfile(path))):
            self._doubt = f"the module {name} has no source file"
        if os.path.isfile(path):
            is_package = spec.submodule_search_locations is not None
            package = name if is_package else name.rpartition(".")[0]
            place = "/".join([MODULES, *filter(None, package.split(".")), os.path.basename(path)])
            self._keep(path, None if installed.holds(path) else place, package, folders)

    def _keep(self, path: str, place: str | None, package: str, folders: Folders) -> None:
        file, mentions = self._environment.read(path)
        self._files.setdefault(path, file._replace(place=place))
        if place is None:  # what an installed package may load is among its requirements
            mentions = mentions._replace(is_open=False)
        self._follow(mentions, package, folders, path)

    def _follow(self, mentions: Mentions, package: str, folders: Folders, where: str) -> None:
        self._waiting.append((mentions, package, folders))
        if mentions.is_open:
            self._doubt = f"{where} chooses what to import as it runs"
            if package:  # its likely choices must reach a cluster's workers
                self._import(f"{package}.*", folders)
