"""Running points in a worker, one after another."""

import os
import pickle
import traceback
from collections.abc import Iterator
from functools import cache
from tempfile import TemporaryDirectory

from lapis_sim.formats.traces import TraceCache
from lapis_sim.model.job import COMPLETED, KILLED
from lapis_sim.results.result import Result
from lapis_sim.scenario import Scenario
from lapis_sim.scheduling.registry import name_of
from lapis_sim.settings import plugins
from lapis_sim.simulator import Simulator
from lapis_sim.studies.sweep.libraries import own_code, version_of
from lapis_sim.studies.sweep.own_figures import value_of
from lapis_sim.studies.sweep.sources import MODULES, digest_of
from lapis_sim.studies.sweep.task import Outcome, Task, map_texts
from lapis_sim.studies.sweep.user_modules import UserModules
from lapis_sim.support.errors import InputError, LapisError

_version_here = cache(version_of)


class Performer:
    def __init__(self) -> None:
        self._traces, self._modules = TraceCache(), UserModules()

    def perform(self, task: Task) -> Outcome:
        sources = task.sources.values()
        known = {task.path_here(source, file) for source in sources for file in source.files}
        copied = [os.path.join(task.copies, s.digest, MODULES) for s in sources if task.copies]
        scripts = [s.files[0].path for s in sources if (s.named_path or "").endswith(".py")]
        try:
            with self._modules.importing(known, copied, [*map(os.path.dirname, scripts), ""]):
                outcome = self._run_on_same_files(task)
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, LapisError) else f"{type(error).__name__}: "
            outcome = Outcome(error=f"{kind}{error}", trace=traceback.format_exc())
            ours = (
                each for each in type(error).__mro__ if each.__module__ == LapisError.__module__
            )
            outcome.error_class = next(ours, None)
        outcome.doubt = next(_doubts(task, self._modules.forget() - known), None)
        return outcome

    def _run_on_same_files(self, task: Task) -> Outcome:
        if task.own_code != own_code():
            raise InputError("the worker has another release of lapis-sim than the sweep")
        task.refuse_changed()
        try:
            return _run(task, self._traces)
        finally:
            try:
                task.refuse_changed()
            except InputError:
                self._traces = TraceCache()  # it may hold what was there in between
                raise


def _doubts(task: Task, unforeseen_files: set[str]) -> Iterator[str]:
    releases = dict(task.releases)
    for source in task.sources.values():
        releases.update(source.releases)
        if source.doubt:
            yield source.doubt
    for file in sorted(unforeseen_files):
        yield f"{file} was loaded in a way that the source does not show"
    for name, version in releases.items():
        if _version_here(name) != version:
            yield f"the worker does not have {name} {version}"


def _jobs_digest(task: Task, result: Result) -> str:
    """Equal for runs that finished the same jobs of the same traces."""
    files = task.settings["workload"]["files"]
    traces = [task.sources[file].digest if file in task.sources else file for file in files]
    finished = [f"{job} {state}" for job, state in result.states() if state in (COMPLETED, KILLED)]
    return digest_of(traces, "\n".join(sorted(finished)))[:16]


def _run(task: Task, traces: TraceCache) -> Outcome:
    moved, back = {}, {}
    for text, source in task.sources.items():
        if source.named_path and task.copies:
            copy = task.path_here(source, source.files[0])
            moved[text] = copy + text.removeprefix(source.named_path)
            back[copy] = source.named_path

    def as_at_home(text: str) -> str:
        for copy, original in back.items():
            text = text.replace(copy, original)
        return text

    scenario = Scenario.from_dict(map_texts(task.settings, lambda text: moved.get(text, text)))
    factory = None
    if task.factory:
        factory = pickle.loads(task.factory.pickled)
        back[name_of(factory)] = task.factory.name_at_home
    result = Simulator(scenario, scheduler=factory, traces=traces).run()
    summary = {key: value for key, value in result.summary.items() if key != "tables"}
    outcome = Outcome(map_texts(summary, as_at_home) | {"jobs_digest": _jobs_digest(task, result)})
    if task.keep_tables:
        with TemporaryDirectory() as folder:
            for file in result.save(folder).iterdir():
                outcome.files[file.name] = as_at_home(file.read_bytes().decode()).encode()
    for name, code in task.figures.items():  # last, so that they can change nothing that is kept
        function = (
            plugins.load(moved.get(code, code), "figure")
            if isinstance(code, str)
            else pickle.loads(code.pickled)
        )
        outcome.summary[name] = value_of(name, function, result)
    return outcome
