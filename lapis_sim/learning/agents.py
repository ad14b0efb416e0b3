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

    #: What `as_scheduler` was given, and by their names the functions among that
    _preset: ClassVar[dict[str, Any]] = {}
    _functions: ClassVar[dict[tuple[str, str], Agent]] = {}

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        return cls._preset | given

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        agent: CodeName | None = None,
        observation: CodeName | None = None,
        **settings: Any,
    ) -> None:
        settings = self._preset | settings
        agent = agent or settings.get("agent")
        observation = observation or settings.get("observation")
        super().__init__(
            job_queue, **{k: v for k, v in settings.items() if k not in ("agent", "observation")}
        )
        if agent is None:
            raise InputError(
                "scheduler.agent is missing: name a function from observation to action, "
                "as FILE.py:NAME or MODULE:NAME"
            )
        self._agent = self._function("agent", agent)
        self._observe = self._function("observation", observation) if observation else job_table
        self._takes_masks = False
        with suppress(ValueError):  # a built-in function may have no signature
            self._takes_masks = "action_masks" in inspect.signature(self._agent).parameters
        self._decision = Decision(self)

    def _function(self, key: str, name: str) -> Agent:
        if (key, name) in self._functions:
            return self._functions[key, name]
        function: Agent = plugins.load(name, key)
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
    agent: Agent, *, observation: Observation | None = None, **settings: Any
) -> type[AgentScheduler]:
    """A scheduler class, for `run`, `sweep` and `Simulator`.

    :param agent: a function from observation to action, or any other callable
    :param settings: `queue_size`, `backfill` and other keys of `[scheduler]`; a scenario's go first
    """
    functions = {}
    for key, function in ("agent", agent), ("observation", observation):
        if callable(function):
            settings[key] = _name_of(function)
            functions[key, settings[key]] = function
        elif function is not None or key == "agent":
            raise InputError(f"the {key} is a function, not {excerpt(function)}")
    # A sweep's tables show the function's name. Scenarios have `agent`, and so can be run again.
    home = {"__module__": __name__, "__qualname__": AgentScheduler.__qualname__}
    members = home | {"_preset": settings, "_functions": functions}
    return type(getattr(agent, "__name__", type(agent).__name__), (AgentScheduler,), members)


def _name_of(function: Any) -> str:
    """The name that loads it again, or else one that loads nothing."""
    if inspect.isfunction(function):
        return plugins.name_of(function)
    return f"{type(function).__module__}:<{type(function).__name__} object>"
