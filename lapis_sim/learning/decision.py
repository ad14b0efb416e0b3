"""What an agent may know when it chooses."""

from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lapis_sim.learning.heads import ChosenHeads
from lapis_sim.model.job import Job
from lapis_sim.parts.estimates import Exact
from lapis_sim.support.errors import PolicyError, excerpt


class Decision:
    """What an observation is made from. One object serves a whole run.

    `jobs` are the visible jobs in order of arrival, at most `queue_size`; none after the last step.
    `scheduler` has the whole `job_queue`, the `drone_list` and the time, `now`.
    """

    def __init__(self, scheduler: ChosenHeads) -> None:
        self.scheduler, self.queue_size = scheduler, scheduler.queue_size
        self.jobs: list[Job] = []

    def estimate(self, job: Job) -> float:
        """`job.estimate`, but at most the limit that the job stated; infinite if it stated none.

        The run time stands in for a limit that was too short or missing, and must not show.
        """
        if isinstance(self.scheduler.estimator, Exact):
            return job.estimate
        trace = job.trace
        if job.row in trace.without_limit:
            return inf  # a prediction too is cut to the limit, and so would tell
        return min(job.estimate, trace.stated_limits.get(job.row, inf))

    def wait(self, job: Job) -> float:
        """The seconds for which the job has waited so far."""
        return self.scheduler.now - job.submit_time - job.not_waited

    def fits(self, job: Job) -> bool:
        """Whether the job would start at once if it were chosen."""
        plan = self.scheduler.plan
        return job.cores <= plan.cores.steps[0] and plan.place_now(job) is not None

    def action_masks(self) -> NDArray[np.bool_]:
        """True for each action that names a job, and always for action 0."""
        masks = np.zeros(self.queue_size, np.bool_)
        masks[: len(self.jobs) or 1] = True
        return masks

    def checked(self, action: object) -> int:
        """The action as a number. Libraries also give it as an array of one."""
        number = int(action) if isinstance(action, np.integer) else _item_of(action)
        if type(number) is not int or not 0 <= number < self.queue_size:
            raise PolicyError(
                f"an action is a whole number from 0 to {self.queue_size - 1}, "
                f"not {excerpt(action)}"
            )
        return number


def _item_of(action: Any) -> object:
    is_single = hasattr(action, "shape") and prod(action.shape) == 1
    return action.item() if is_single else action
