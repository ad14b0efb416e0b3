"""Users' modules in a worker: read from their source for each point, and forgotten after it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from lapis_sim.settings.plugins import FILE_MODULE_PREFIX
from lapis_sim.studies.sweep.libraries import SIMULATOR_PACKAGES, Installed, is_standard


class UserModules:
    def __init__(self) -> None:
        self._installed = Installed()
        #: The modules that stay from point to point
        self._libraries = set(sys.modules)

    @contextmanager
    def importing(self, files: set[str], first: list[str], last: list[str]) -> Iterator[None]:
        """With folders that are searched before all others, and when all others have failed."""
        search_path, finder = sys.path.copy(), _Finder(files, last)
        sys.path[:0] = first
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.path[:] = search_path
            sys.meta_path.remove(finder)

    def forget(self) -> set[str]:
        """No point may see what an earlier one left in them. Returns their files."""
        files, forgotten = set(), []
        for name in sys.modules.keys() - self._libraries:
            members = getattr(sys.modules[name], "__dict__", {})
            file = members.get("__file__")
            if self._is_library(name, [file] if file else _folders(members.get("__spec__"))):
                self._libraries.add(name)
                continue
            if file:
                files.add(os.path.abspath(file))
            if not (file and file.endswith(tuple(EXTENSION_SUFFIXES))):  # those load only once
                forgotten.append(name)
        for name in forgotten:
            module, (parent, _, last) = sys.modules.pop(name), name.rpartition(".")
            if getattr(sys.modules.get(parent), "__dict__", {}).get(last) is module:
                delattr(sys.modules[parent], last)
        return files

    def _is_library(self, name: str, paths: list[str]) -> bool:
        if name.startswith(FILE_MODULE_PREFIX):
            return False
        return name.partition(".")[0] in SIMULATOR_PACKAGES or all(
            is_standard(name, path) or self._installed.holds(path) for path in paths
        )


def _folders(spec: ModuleSpec | None) -> list[str]:
    try:
        return list((spec and spec.submodule_search_locations) or ())
    except KeyError:  # of a namespace package whose parent is gone
        return []


class _Finder:
    def __init__(self, files: set[str], last: list[str]) -> None:
        self._files, self._last = files, last

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None)
        if spec is None and path is None:
            spec = PathFinder.find_spec(name, self._last)
        origin = spec and spec.origin
        if spec and origin and origin.endswith(".py") and os.path.abspath(origin) in self._files:
            spec.loader = _FromSource(name, origin)
        return spec


class _FromSource(SourceFileLoader):
    """Python's own cache misses an edit that keeps a file's size and the second of its time."""

    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self.get_data(self.path), self.path)


@lru_cache(1024)
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)
