"""What decides a point's outcome: its scenario, its files' contents and the code."""

import hashlib
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from modulefinder import ModuleFinder
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from lapis_sim.core.memo import Memo

_PACKAGE = Path(__file__).resolve().parents[2]
#: Their releases can change a result
_LIBRARIES = ("cobald", "htcondor", "networkx", "usim")


class Source(NamedTuple):
    """A file, or a user's module with those of its folder that it imports."""

    digest: str
    root: str
    #: Each file's path below the root, with its size and time when it was read
    files: dict[str, tuple[int, int]]
    #: Whether it is found by its module name, which may be installed on a worker already
    imported: bool = False

    @property
    def is_installed(self) -> bool:
        return self.imported and "site-packages" in self.root


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _digest(root: Path, files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(files):
        with path.open("rb") as file:
            digest.update(path.relative_to(root).as_posix().encode())
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


@cache
def own_code() -> str:
    return _digest(_PACKAGE, list(_PACKAGE.rglob("*.py")))


def _source(root: Path, files: list[Path], imported: bool = False) -> Source:
    stamps = {file.relative_to(root).as_posix(): stamp(file) for file in files}
    return Source(_digest(root, files), str(root), stamps, imported)


def _with_imports(file: Path, root: Path) -> list[Path]:
    finder = ModuleFinder([str(root)])
    try:
        finder.run_script(str(file))
    except (SyntaxError, ImportError):
        return [file]  # loading it will name the cause
    found = (getattr(module, "__file__", None) for module in finder.modules.values())
    return [Path(name) for name in found if name and name.endswith(".py")]


def _find_source(text: str) -> Source | None:
    """For a scenario's value that is a path, `file.py:name` or `module:name`."""
    place, colon, _ = text.rpartition(":")
    path = Path(place if place.endswith(".py") else text)
    if path.is_absolute() and len(text) < 4096 and path.is_file():
        files = _with_imports(path, path.parent) if path.suffix == ".py" else [path]
        return _source(path.parent, files)
    top = place.partition(".")[0]
    if not (colon and top.isidentifier()) or top == "lapis_sim":
        return None
    spec = PathFinder.find_spec(top, [*sys.path, str(Path.cwd())])
    if spec is None:
        return None
    if folders := list(spec.submodule_search_locations or ()):
        return _source(Path(folders[0]).parent, list(Path(folders[0]).rglob("*.py")), True)
    file = Path(spec.origin or "")
    return _source(file.parent, _with_imports(file, file.parent), True)


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Identities:
    """Each file is read once, however many points use it."""

    def __init__(self) -> None:
        self._sources: Memo[str, Source | None] = Memo(_find_source)
        self._objects: Memo[Any, list[str]] = Memo(lambda code: list(_behaviour(code, set())))
        releases = [each.version for name in _LIBRARIES for each in distributions(name=name)]
        self._code = [own_code(), *releases]

    def of(self, settings: dict[str, Any], factory: Any) -> tuple[str, dict[str, Source]]:
        """A point's key, and its sources by the values that name them."""
        sources: dict[str, Source] = {}

        def by_content(text: str) -> str:
            if (source := self._sources[text]) is None:
                return text
            sources[text] = source
            return source.digest + text.removeprefix(source.root)

        parts = [self._code, map_texts(settings, by_content), factory and self._objects[factory]]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24], sources


def _behaviour(value: Any, seen: set[int]) -> Iterator[str]:
    """Texts that change with what a class does. One from a notebook has no file to read."""
    if isinstance(value, set | frozenset):
        yield from sorted("".join(_behaviour(item, seen)) for item in value)
        return
    parts = _parts(value)
    if parts is None:
        yield _plain(value)
    elif id(value) not in seen:
        if callable(value) or isinstance(value, dict | list):
            seen = seen | {id(value)}
        for part in parts:
            yield from _behaviour(part, seen)


def _parts(value: Any) -> list[Any] | None:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    if inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value):
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        top = (module or "").partition(".")[0]
        name = getattr(value, "__qualname__", "")
        if top == "lapis_sim" or top in sys.stdlib_module_names:
            return [module, name]
        if inspect.ismodule(value) or "site-packages" in file:
            return [module, name, hashlib.sha256(Path(file).read_bytes()).digest() if file else ""]
    if inspect.isclass(value):
        members = {k: v for k, v in vars(value).items() if not k.startswith(("_abc", "__fir"))}
        return [value.__name__, value.__bases__, members]
    if inspect.isfunction(value):
        used = {n: value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__}
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, dict):
        return list(value.items())
    return list(value) if isinstance(value, list | tuple) else None


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]


def _plain(value: Any) -> str:
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if inspect.isgetsetdescriptor(value) or inspect.ismemberdescriptor(value):
        return value.__name__
    import cloudpickle

    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
