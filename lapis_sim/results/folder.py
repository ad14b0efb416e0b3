"""Writing a folder so that it is there whole or not at all, and never over earlier results."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from lapis_sim.support.copies import is_copy
from lapis_sim.support.errors import InputError

#: Written last, so a folder that has it is whole
SUMMARY = "summary.json"
_MANIFEST = "sweep.json"


def files_of_result(folder: Path) -> list[str]:
    """The names of the files that make up the result or sweep in a folder, if it has one."""
    for heading, more in (SUMMARY, ["scenario.toml"]), (_MANIFEST, []):
        with suppress(OSError, ValueError, KeyError, TypeError):
            tables = json.loads((folder / heading).read_bytes())["tables"]
            files = [heading, *more, *(f"{name}.csv" for name in tables if name.isidentifier())]
            return files + [file.name for file in folder.glob("*.json") if is_copy(file)]
    return []


def _refuse_inputs(paths: Iterable[Path], inputs: Collection[Path]) -> None:
    for path in paths:
        if path.is_file() and any(each.is_file() and path.samefile(each) for each in inputs):
            raise InputError(f"{path} is an input, and would be replaced; choose another place")


def claim_next(parent: Path, stem: str) -> Path:
    """A new numbered folder. Making it keeps a run in another process from taking it too."""
    for number in count(1):
        folder = parent / f"{stem}-{number}"
        with _writing(folder), suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def check_target(folder: Path, overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Call this before the work, so that none is lost to a folder that cannot be written."""
    if (folder / SUMMARY).exists():
        if not overwrite:
            raise InputError(f"{folder} holds results already; choose another, or use --overwrite")
        # A run that reads a saved copy keeps it too.
        files = [folder / name for name in files_of_result(folder) if not is_copy(name)]
        _refuse_inputs(files, inputs)
    elif folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} exists and is not an empty folder; choose another")
    parent = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write {folder}: {parent} is not a folder that may be written")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror or error}") from None


@contextmanager
def whole_folder(folder: Path, replaced: Sequence[str] = ()) -> Iterator[Path]:
    """Yields a draft folder. Once it is whole, its files take the place of the `replaced` ones."""
    draft = folder / f".draft-{os.getpid()}"
    try:
        with _writing(folder):
            draft.mkdir(parents=True, exist_ok=True)
            yield draft
            files = sorted(draft.iterdir(), key=lambda file: file.name == SUMMARY)
            for file in files:
                if (folder / file.name).exists() and file.name not in replaced:
                    raise InputError(f"{folder} holds a {file.name} already; choose another folder")
            for name in sorted(replaced, key=lambda name: name != SUMMARY):
                (folder / name).unlink(missing_ok=True)
            for file in files:
                file.rename(folder / file.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_files(files: Mapping[Path, Iterable[str] | bytes], overwrite: bool = False) -> None:
    """Each file is there whole or not at all, and replaces another only if that is asked for."""
    refuse_existing(files, overwrite)
    for path, content in files.items():
        draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.writelines(
                        [content] if isinstance(content, bytes) else map(str.encode, content)
                    )
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not (overwrite and path.is_file()):
            raise InputError(f"{path} exists; choose another name, or use --overwrite")


def check_outputs(paths: Collection[Path], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """For files that a user names. Not even `overwrite` replaces an input or part of a result."""
    _refuse_inputs(paths, inputs)
    for path in paths:
        real = path.resolve()
        if real.name in files_of_result(real.parent):
            raise InputError(f"{path} is one of a result's own files; choose another place")
    refuse_existing(paths, overwrite)


def write_outputs(
    files: Mapping[Path, Iterable[str] | bytes], overwrite: bool, inputs: Collection[Path] = ()
) -> None:
    check_outputs(files, overwrite, inputs)
    write_files(files, overwrite)
