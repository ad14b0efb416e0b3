"""Two agents written by hand. Each is a function from observation to action."""

import numpy as np

from lapis_sim.learning import Column


def shortest(observation, action_masks):
    """The job with the shortest estimate."""
    return np.argmin(observation[action_masks, Column.ESTIMATE])


def shortest_that_fits(observation, action_masks):
    """The same, but one that can start now goes before all that cannot."""
    jobs = observation[action_masks]
    return np.argmin(jobs[:, Column.ESTIMATE] - jobs[:, Column.FITS])
