"""What decides a point's outcome: its scenario, its files' contents and the code."""

import hashlib
import json
import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from lapis_sim.scheduling.slurm.in_scenario import included_by
from lapis_sim.studies.sweep.imports import Environment, Reach, named_file
from lapis_sim.studies.sweep.libraries import foundation_releases, own_code
from lapis_sim.studies.sweep.own_figures import OwnFigure
from lapis_sim.studies.sweep.sources import File, Source, digest_of
from lapis_sim.studies.sweep.task import Factory, Task, map_texts


class Identities:
    """Each file is read once, however many points use it."""

    def __init__(self, figures: Mapping[str, OwnFigure] = {}) -> None:
        self._functions = {name: figure.function for name, figure in figures.items()}
        self._environment = environment = Environment()
        self._source_of = cache(self._find_source)
        #: By their `id`; the study keeps them alive
        self._objects: dict[int, tuple[Factory, Source]] = {}
        self._releases = foundation_releases()
        edited = environment.installed.edited_foundation()
        self._foundation = digest_of(own_code(), self._releases, edited, sys.version_info[:2])

    def task(self, settings: dict[str, Any], scheduler: Any, keep_tables: bool) -> Task:
        """A point under its key. The scheduler is one that was given as an object, or None."""
        sources: dict[str, Source] = {}

        def by_content(text: str) -> str:
            if (source := self._source_of(text)) is None:
                return text
            sources[text] = source
            return source.digest + text.removeprefix(source.named_path or "")

        parts = [self._foundation, map_texts(settings, by_content)]
        factory = None
        if scheduler is not None:
            factory, sources[""] = self._packed(scheduler, "the scheduler")
            parts.append(sources[""].digest)
        figures: dict[str, str | Factory] = {}
        for name, function in sorted(self._functions.items()):
            if isinstance(function, str):
                figures[name] = function
                parts.append([name, by_content(function)])
            else:
                figures[name], sources[f"<{name}>"] = self._packed(function, "the figure")
                parts.append([name, sources[f"<{name}>"].digest])
        key = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
        return Task(
            key, settings, sources, factory, keep_tables, own_code(), self._releases, None, figures
        )

    def _packed(self, code: Any, what: str) -> tuple[Factory, Source]:
        """Once, so that what travels is what was identified, whatever checking it changes."""
        if id(code) not in self._objects:
            from lapis_sim.studies.sweep.objects import pack

            self._objects[id(code)] = pack(code, what, len(self._objects), self._environment)
        return self._objects[id(code)]

    def _find_source(self, text: str) -> Source | None:
        """Any text is tried, since users' classes have settings whose meaning is not known here."""
        is_path = os.path.isabs(text) and os.path.isfile(text)
        if is_path and not text.endswith(".py"):
            places = {Path(text): os.path.basename(text)} | included_by(Path(text))
            files = [File.read(str(path))._replace(place=place) for path, place in places.items()]
            contents = (part for file in files for part in (file.place, file.digest))
            return Source(digest_of(*contents), tuple(files), text)
        reach = Reach(self._environment)
        (reach.add_file if is_path else reach.add_text)(text)
        source = reach.source()
        return source and source._replace(named_path=text if is_path else named_file(text))
