"""One point as it travels to a worker, and its outcome on the way back."""

import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lapis_sim.core.errors import InputError, LapisError
from lapis_sim.formats.traces import TraceCache
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.registry import name_of
from lapis_sim.simulator import Simulator
from lapis_sim.study.sweep.identity import Source, map_texts, stamp


@dataclass
class Task:
    key: str
    settings: dict[str, Any]
    sources: dict[str, Source]
    #: A scheduler class: its name at home, and itself pickled
    factory: tuple[str, bytes] | None
    keep_tables: bool
    #: On another machine: the folder that has a copy of each source, under its digest
    copies: str | None = None

    def root(self, source: Source) -> Path:
        return Path(self.copies, source.digest) if self.copies else Path(source.root)


@dataclass
class Outcome:
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    trace: str | None = None
    #: The files of the result folder, if they are kept
    files: dict[str, bytes] = field(default_factory=dict)


def perform(task: Task, traces: TraceCache) -> Outcome:
    search_path = sys.path.copy()
    sys.path[:0] = [str(task.root(source)) for source in task.sources.values() if source.imported]
    try:
        return _perform(task, traces)
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, LapisError) else f"{type(error).__name__}: {error}"
        return Outcome(error=cause, trace=traceback.format_exc())
    finally:
        sys.path[:] = search_path
        _forget_modules(task)


def _perform(task: Task, traces: TraceCache) -> Outcome:
    import cloudpickle

    moved = {
        text: str(task.root(source)) + text.removeprefix(source.root)
        for text, source in task.sources.items()
        if not source.imported
    }
    back = {str(task.root(each)): each.root for each in task.sources.values() if task.copies}

    def as_at_home(text: str) -> str:
        for copy, original in back.items():
            text = text.replace(copy, original)
        return text

    scenario = Scenario.from_dict(map_texts(task.settings, lambda text: moved.get(text, text)))
    factory = None
    if task.factory:
        factory = cloudpickle.loads(task.factory[1])
        back[name_of(factory)] = task.factory[0]
    result = Simulator(scenario, scheduler=factory, traces=traces).run()
    if not task.copies:
        refuse_changed(task)
    summary = {key: value for key, value in result.summary.items() if key != "tables"}
    outcome = Outcome(map_texts(summary, as_at_home))
    if task.keep_tables:
        with TemporaryDirectory() as folder:
            for file in result.save(folder).iterdir():
                outcome.files[file.name] = as_at_home(file.read_bytes().decode()).encode()
    return outcome


def refuse_changed(task: Task) -> None:
    """An outcome must not be stored under the key of other contents."""
    for source in task.sources.values():
        for name, before in source.files.items():
            if not (path := Path(source.root, name)).exists() or stamp(path) != before:
                raise InputError.at(path, None, "changed during the sweep; start it again")


def _forget_modules(task: Task) -> None:
    """No point may see what an earlier one left in a user's modules."""
    files = {
        str(task.root(source) / name)
        for source in task.sources.values()
        for name in source.files
        if name.endswith(".py")
    }
    for name, module in list(sys.modules.items()) if files else ():
        if getattr(module, "__dict__", {}).get("__file__") in files:
            del sys.modules[name]
