"""How long a scheduler expects jobs to run."""

from lapis_sim.parts.estimates.estimator import Estimator as Estimator
from lapis_sim.parts.estimates.estimator import Exact as Exact
from lapis_sim.parts.estimates.history import LastTwo as LastTwo
