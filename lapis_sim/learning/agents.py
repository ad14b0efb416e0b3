"""A function from observation to action, as an ordinary scheduler."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import usim

from lapis_sim.learning.decision import Decision
from lapis_sim.learning.heads import ChosenHeads
from lapis_sim.learning.observation import Observation, job_table
from lapis_sim.model.job import Job
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.settings import plugins
from lapis_sim.settings.functions import label_of
from lapis_sim.settings.typed import CodeName
from lapis_sim.support.errors import InputError, excerpt

Agent = Callable[..., Any]


@built_in
class AgentScheduler(ChosenHeads):
    """`agent`: makes the schedule that a function makes in the environment.

    :param agent: the function from observation to action. If it has a parameter `action_masks`, it
        is given those too
    :param observation: a function of a `Decision`, in place of the built-in observation
    """

    #: What `as_scheduler` was given: the settings, and the functions by their keys
    _preset: ClassVar[dict[str, Any]] = {}
    _functions: ClassVar[dict[str, Agent]] = {}

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        preset = plugins.settings_for(cls, cls._preset, "scheduler")
        for key, value in plugins.settings_for(cls, given, "scheduler").items():
            if key in preset:
                preset[key] = _joined(f"scheduler.{key}", preset[key], value)
        return given | preset | {key: label_of(each) for key, each in cls._functions.items()}

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        agent: CodeName | None = None,
        observation: CodeName | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(job_queue, **self._preset | settings)
        if (function := self._function("agent", agent)) is None:
            raise InputError(
                "scheduler.agent is missing: name a function from observation to action, "
                "as FILE.py:NAME or MODULE:NAME"
            )
        self._agent = function
        self._observe = self._function("observation", observation) or job_table
        self._takes_masks = False
        with suppress(ValueError):  # a built-in function may have no signature
            self._takes_masks = "action_masks" in inspect.signature(function).parameters
        self._decision = Decision(self)

    def _function(self, key: str, name: str | None) -> Agent | None:
        if key in self._functions or name is None:
            return self._functions.get(key)
        function: Agent = name if callable(name) else plugins.load(name, key)
        if not callable(function) or isinstance(function, type):
            raise InputError(f"scheduler.{key}: {name} is not a function")
        return function

    def make_pass(self) -> None:
        decision, questions = self._decision, self.questions()
        visible = next(questions, None)
        while visible is not None:
            decision.jobs = visible
            masks = {"action_masks": decision.action_masks()} if self._takes_masks else {}
            action = decision.checked(self._agent(self._observe(decision), **masks))
            visible = self.answer(questions, self.job_for(action, visible))


def as_scheduler(
    agent: Agent, *, name: str = "", observation: Observation | None = None, **settings: Any
) -> type[AgentScheduler]:
    """A scheduler class, for `run`, `sweep` and `Simulator`.

    :param agent: a function from observation to action, or any other callable
    :param name: what a sweep's tables call it; by default as the function
    :param settings: `queue_size`, `backfill` and other keys of `[scheduler]`
    """
    functions = {}
    for key, function in ("agent", agent), ("observation", observation):
        if callable(function):
            functions[key] = function
        elif function is not None or key == "agent":
            raise InputError(f"the {key} is a function, not {excerpt(function)}")
    name = name or getattr(agent, "__name__", type(agent).__name__)
    # So a result's scenario names the scheduler `agent` and its function, and can be run again.
    home = {"__module__": __name__, "__qualname__": AgentScheduler.__qualname__}
    members = home | {"_preset": settings, "_functions": functions}
    return type(name, (AgentScheduler,), members)


def _joined(key: str, preset: Any, given: Any) -> Any:
    """A setting that both the class and the scenario have. A name may stand for a table."""
    if isinstance(preset, dict) or isinstance(given, dict):
        preset, given = (v if isinstance(v, dict) else {"name": v} for v in (preset, given))
        return preset | {k: _joined(f"{key}.{k}", preset.get(k, v), v) for k, v in given.items()}
    if preset != given:
        raise InputError(f"{key} is {given}, but as_scheduler was given {preset}")
    return given
