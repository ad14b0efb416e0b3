"""Reinforcement learning: a Gymnasium environment, and its agents as schedulers."""

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "lapis_sim.learning needs an extra: pip install 'lapis-gridsim[learning]'", name=error.name
    ) from None

from lapis_sim.learning.agents import AgentScheduler, as_scheduler
from lapis_sim.learning.decision import Decision
from lapis_sim.learning.environment import SchedulingEnv
from lapis_sim.learning.observation import Column, job_table, unscaled
from lapis_sim.learning.rewards import Step

__all__ = [
    "AgentScheduler",
    "Column",
    "Decision",
    "SchedulingEnv",
    "Step",
    "as_scheduler",
    "job_table",
    "unscaled",
]

gymnasium.register("lapis/Scheduling-v0", "lapis_sim.learning:SchedulingEnv")
