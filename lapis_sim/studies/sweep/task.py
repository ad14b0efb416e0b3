"""One point as it travels to a worker, and its outcome on the way back."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lapis_sim.studies.sweep.sources import File, Source
from lapis_sim.support.errors import InputError, LapisError


class Factory(NamedTuple):
    """A scheduler or a figure's function that was given as an object."""

    name_at_home: str
    pickled: bytes


@dataclass
class Task:
    key: str
    settings: dict[str, Any]
    #: By the values that name them. The factory's is under the empty text, a figure's as <NAME>
    sources: dict[str, Source]
    factory: Factory | None
    keep_tables: bool
    #: The digest of lapis-sim's source, and the versions of its libraries, that the key is for
    own_code: str
    releases: dict[str, str]
    #: On another machine: the folder that has a copy of each source, under its digest
    copies: str | None = None
    #: The user's own, by name
    figures: dict[str, str | Factory] = field(default_factory=dict)

    def travelling(self) -> Iterator[tuple[str, File]]:
        """The files that another machine needs, by their paths among its copies."""
        for source in self.sources.values():
            yield from ((f"{source.digest}/{f.place}", f) for f in source.files if f.place)

    def path_here(self, source: Source, file: File) -> str:
        if self.copies and file.place:
            return os.path.join(self.copies, source.digest, file.place)
        return file.path

    def refuse_changed(self) -> None:
        """An outcome must not be stored under the key of other contents. Copies never change."""
        for source in () if self.copies else self.sources.values():
            for file in source.files:
                if file.has_changed():
                    raise InputError.at(file.path, None, "changed during the sweep; start it again")


@dataclass
class Outcome:
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    trace: str | None = None
    #: If it is one of the errors that users are meant to see
    error_class: type[LapisError] | None = None
    #: The files of the result folder, if they are kept
    files: dict[str, bytes] = field(default_factory=dict)
    #: Why the key does not stand for all the code that ran, so that no later sweep may use this
    doubt: str | None = None


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
