"""Schedulers by name."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from lapis_sim.running.arrivals import Arrivals
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.scheduling.hooks import has_own
from lapis_sim.settings import plugins
from lapis_sim.support.errors import InputError

BUILT_IN = {
    "htcondor": "lapis_sim.scheduling.condor.htcondor:HTCondorScheduler",
    "classad": "lapis_sim.scheduling.condor.classad:CondorClassadJobScheduler",
    "condor": "lapis_sim.scheduling.condor.cost:CondorJobScheduler",
    "fcfs": "lapis_sim.scheduling.backfill.fcfs:FcfsScheduler",
    "easy": "lapis_sim.scheduling.backfill.easy:EasyScheduler",
    "easy-sjbf": "lapis_sim.scheduling.backfill.sjbf:SjbfScheduler",
    "conservative": "lapis_sim.scheduling.backfill.conservative:ConservativeScheduler",
    "slurm": "lapis_sim.scheduling.slurm.scheduler:SlurmScheduler",
}
#: It needs a scenario's `[grid]`, and is the default where there is one
GRID = {"grid": "lapis_sim.grid.scheduler:GridScheduler"}
#: It needs the extra `learning`, and a function to decide
_AGENT = {"agent": "lapis_sim.learning.agents:AgentScheduler"}
_NAMED = BUILT_IN | GRID | _AGENT
#: By the origin of the first trace
DEFAULTS = {"htcondor": "htcondor"} | dict.fromkeys(("swf", "slurm", "batsim", "table"), "easy")

SchedulerFactory = Callable[..., JobScheduler]


def find_scheduler(name: str) -> SchedulerFactory:
    found: SchedulerFactory = plugins.load(name, "scheduler", _NAMED)
    if not callable(found) or (isinstance(found, type) and not issubclass(found, JobScheduler)):
        raise InputError(f"the scheduler {name} is not a subclass of lapis_sim.JobScheduler")
    return found


def name_of(factory: SchedulerFactory) -> str:
    name = plugins.name_of(factory)
    return next((short for short, full in _NAMED.items() if full == name), name)


def defaults_of(factory: SchedulerFactory) -> dict[str, Any]:
    taken = plugins.parameters(factory, supplied=1).items()
    return {name: p.default for name, p in taken if p.default is not inspect.Parameter.empty}


def build_scheduler(
    factory: SchedulerFactory, given: Mapping[str, Any]
) -> tuple[JobScheduler, dict[str, Any]]:
    """The scheduler, and all its settings with the defaults filled in."""
    if isinstance(factory, type) and issubclass(factory, JobScheduler):
        given = factory.complete_settings(deepcopy(dict(given)))
    settings = plugins.settings_for(factory, given, "scheduler")
    try:
        scheduler = factory(Arrivals(), **settings)
    except TypeError as error:
        if "multiple values for keyword argument" not in str(error):
            raise
        fixed = str(error).rpartition(" ")[2]
        raise InputError(f"the scheduler {name_of(factory)} sets {fixed} itself") from None
    if not isinstance(scheduler, JobScheduler) or not hasattr(scheduler, "arrivals"):
        raise InputError(
            f"the scheduler {name_of(factory)} must be a JobScheduler whose __init__ calls "
            "super().__init__(job_queue, **settings)"
        )
    defaults = defaults_of(factory)
    if factory is not type(scheduler) or has_own(scheduler, "__init__"):
        # A user's code may pass other values to its base class, so only its own defaults are known.
        own = inspect.signature(factory).parameters
        defaults = {name: value for name, value in defaults.items() if name in own}
    return scheduler, defaults | settings
