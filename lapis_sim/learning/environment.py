"""The Gymnasium environment."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import msgspec
import numpy as np
from numpy.typing import NDArray

from lapis_sim.learning.decision import Decision
from lapis_sim.learning.episode import Episode
from lapis_sim.learning.log import Log, narrowed
from lapis_sim.learning.observation import Observation, job_table, table_space
from lapis_sim.learning.rewards import FIGURES, FigureReward, OwnReward, Step
from lapis_sim.results.result import Result
from lapis_sim.running.progress import UNTIL
from lapis_sim.scenario import Scenario
from lapis_sim.settings.typed import Count, Fraction, PositiveCount, convert
from lapis_sim.support.errors import InputError, excerpt, suggest

Info = dict[str, Any]


class SchedulingEnv(gymnasium.Env[Any, Any]):
    """`lapis/Scheduling-v0`. Action `i` makes the `i`th visible job the head of the queue.

    :param scenario: as for `run`, and so are the `flags`, such as `jobs`, `pool` and `settings`
    :param episode_jobs: how many consecutive jobs an episode has; None for all of the part
    :param queue_size: how many jobs are visible; by default `scheduler.queue_size`, or 128
    :param backfill: whether EASY starts other jobs while the head waits; by default it does not
    :param part: the shares of the log between which episodes stay
    :param observation: a function of a `Decision`, whose values lie in `observation_space`
    :param reward: `mean_bounded_slowdown`, `mean_waiting_time`, or a function of a `Step`
    """

    def __init__(
        self,
        scenario: Scenario | str | os.PathLike[str] | None = None,
        *,
        episode_jobs: int | None = 256,
        queue_size: int | None = None,
        backfill: bool | None = None,
        part: tuple[float, float] = (0.0, 1.0),
        observation: Observation | None = None,
        observation_space: gymnasium.Space[Any] | None = None,
        reward: str | Callable[[Step], float] = "mean_bounded_slowdown",
        render_mode: None = None,
        **flags: Any,
    ) -> None:
        if render_mode is not None:
            raise TypeError("there is no render_mode: draw `result()` with lapis_sim.report")
        if (observation is None) != (observation_space is None):
            raise InputError("`observation` and `observation_space` go together")
        if not (callable(reward) or reward in FIGURES):
            hint = suggest(str(reward), FIGURES)
            raise InputError(f"unknown reward {excerpt(reward)}; {hint} (or give a function)")
        self._observe, self._reward = observation or job_table, reward
        self._episode: Episode | None = None
        self._result: Result | None = None
        self._scenario = _scenario_for(scenario, flags, queue_size=queue_size, backfill=backfill)
        if self._scenario.scheduler.pop("observation", None) and observation is None:
            raise InputError("scheduler.observation: give it as `observation`, with its space")
        if not self._scenario.workload.files:
            raise InputError("there are no jobs: give `jobs`, or workload.files in a scenario")
        self._log = Log(self._scenario.workload, _checked_part(part))
        # This refuses now what every episode would.
        first = self._episode_of(self._log.jobs[:1], self._scenario.seed)
        first.prepare()
        self._decision = Decision(first.scheduler)
        #: The numbers of the jobs that episodes may have, and the records that are no jobs
        self.jobs, self.skipped = self._log.jobs, self._log.skipped
        wanted: int | None = convert(_plain(episode_jobs), PositiveCount | None, "episode_jobs")
        self.episode_jobs = min(wanted or len(self.jobs), len(self.jobs))
        size = first.scheduler.queue_size
        self.action_space = gymnasium.spaces.Discrete(size)
        self.observation_space = (
            table_space(size) if observation_space is None else observation_space
        )

    def _episode_of(self, jobs: range, seed: int) -> Episode:
        workload = narrowed(self._scenario.workload, jobs)
        scenario = msgspec.structs.replace(self._scenario, workload=workload, seed=seed)
        return Episode(scenario, self._log)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Begin an episode at the job `options["anchor"]`, or else at one that the seed draws."""
        super().reset(seed=seed)
        anchor, run_seed = self._start_of(options or {})
        jobs = range(anchor, min(anchor + self.episode_jobs, self.jobs.stop))
        self.close()
        self._result = None
        episode = self._episode_of(jobs, run_seed)
        context, reward = episode.context, self._reward
        episode.scheduler.reward = (
            OwnReward(context, reward) if callable(reward) else FigureReward(context, reward)
        )
        self._decision = decision = Decision(episode.scheduler)
        decision.jobs = episode.next_choice()
        self._episode = episode
        return self._observe(decision), {"anchor": anchor, "seed": run_seed}

    def _start_of(self, options: Mapping[str, Any]) -> tuple[int, int]:
        """The first job, and the seed of the run."""
        for name in options.keys() - {"anchor", "seed"}:
            raise InputError(
                f"unknown option {excerpt(name)}; {suggest(str(name), ['anchor', 'seed'])}"
            )
        given = {name: _plain(value) for name, value in options.items()}
        if given.get("anchor") is None:
            choices = len(self.jobs) - self.episode_jobs + 1
            anchor = self.jobs.start + int(self.np_random.integers(choices))
            seed = int(self.np_random.integers(2**31))
        else:
            anchor, seed = convert(given["anchor"], Count, "anchor"), self._scenario.seed
        if anchor not in self.jobs:
            first, last = self.jobs[0], self.jobs[-1]
            raise InputError(
                f"the anchor is {anchor}, but episodes have the jobs {first} to {last}"
            )
        return anchor, convert(given.get("seed", seed), int, "seed")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Choose the head, and simulate up to the next decision."""
        episode, decision = self._episode, self._decision
        if episode is None:
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset()")
        number, visible = decision.checked(action), decision.jobs
        info: Info = {"invalid_action": number >= (len(visible) or 1)}
        try:
            if visible:  # else every job was rejected, and this step only ends the episode
                episode.choose(episode.scheduler.job_for(number, visible))
                decision.jobs = episode.next_choice()
        except BaseException:
            self.close()
            raise
        if decision.jobs:
            reward = episode.scheduler.reward.earned(None)
            return self._observe(decision), reward, False, False, info
        self._episode, self._result = None, episode.run()
        summary = info["summary"] = self._result.summary
        is_cut = summary["ended_by"] == UNTIL
        reward = episode.scheduler.reward.earned(summary)
        return self._observe(decision), reward, not is_cut, is_cut, info

    def action_masks(self) -> NDArray[np.bool_]:
        """True for each action that names a job, and always for action 0."""
        return self._decision.action_masks()

    def result(self) -> Result:
        """That of the episode which has just ended, as `run` gives it."""
        if self._result is None:
            raise RuntimeError("there is a result only between an episode's end and the next reset")
        return self._result

    def close(self) -> None:
        """Give up the episode that is under way."""
        if self._episode is not None:
            self._episode.close()
            self._episode = None


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _checked_part(part: Any) -> tuple[float, float]:
    shares: tuple[float, ...] = convert(part, tuple[Fraction, ...], "part")
    if len(shares) != 2 or shares[0] >= shares[1]:
        raise InputError(f"part is two rising shares of the log, such as (0, 0.8), not {part}")
    return shares[0], shares[1]


def _scenario_for(source: Any, flags: Mapping[str, Any], **own: Any) -> Scenario:
    if "scheduler" in flags:
        raise InputError("the environment takes no `scheduler`: the actions are its policy")
    scenario = Scenario.build(source, **flags)
    workload, monitoring = scenario.workload, scenario.monitoring
    for key, is_used, cause in (
        ("workload.since", workload.since is not None, "it begins on an empty machine; use `part`"),
        ("workload.snapshot", workload.snapshot, "it begins on an empty machine"),
        ("grid", scenario.grid is not None, "a grid has no queue to choose from"),
        ("monitoring.file", monitoring.file, "each would replace the last one's"),
    ):
        if is_used:
            raise InputError(f"an episode cannot have {key}: {cause}")
    changes = {f"scheduler.{key}": _plain(value) for key, value in own.items() if value is not None}
    changes |= {"scheduler.name": "agent", "scheduler.agent": None}
    return scenario.replace(changes)
