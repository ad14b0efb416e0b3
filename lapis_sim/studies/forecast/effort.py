"""What a trial takes, reckoned from its jobs and not read from a clock, so that forecasts repeat.

The unit is about a microsecond of a present-day core.
"""

from lapis_sim.scheduling.backfill.base import BackfillScheduler
from lapis_sim.scheduling.backfill.conservative import ConservativeScheduler
from lapis_sim.scheduling.backfill.fcfs import FcfsScheduler
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.scheduling.condor.htcondor import HTCondorScheduler
from lapis_sim.scheduling.slurm.scheduler import SlurmScheduler

#: What a forecast may take, unless it is told otherwise
USUAL = 8e6
#: For each job of the record, to find what was known at an instant
OF_A_RECORD = 4
#: Schedulers look no deeper into a queue than this, or have an index for the rest
_DEPTH = 500


def of_setting_up(scheduler: JobScheduler) -> float:
    context, files = scheduler.context, 20_000 * isinstance(scheduler, SlurmScheduler)
    return 3000 + files + 150 * len(context.offer.drones) + 15 * len(context.trace)


def of_a_start(scheduler: JobScheduler, waiting: int) -> float:
    """With the passes that lead to it, in a queue of so many."""
    seen = min(waiting, _DEPTH)
    if isinstance(scheduler, SlurmScheduler):
        return 200 + 1.4 * seen
    if isinstance(scheduler, HTCondorScheduler):
        return 50 + 0.6 * seen
    if not isinstance(scheduler, BackfillScheduler):
        return 30
    drones = len(scheduler.context.offer.drones)
    if isinstance(scheduler, FcfsScheduler):
        return 90 if drones > 1 else 30
    if isinstance(scheduler, ConservativeScheduler):
        return 20 + waiting * max(drones / 5, 3)
    return 100 + 0.3 * seen if drones > 1 else 12 + 0.05 * seen
