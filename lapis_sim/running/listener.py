"""What happens to jobs and drones, for whoever wants to know."""

from typing import Any

from lapis_sim.model.job import Job


class Listener:
    """Override the events that you want. `usim.time.now` is the time of the event."""

    #: Such a listener hears of a kill at once. The others wait to hear if the job is resubmitted.
    only_watches = False

    def job_submitted(self, job: Job) -> None:
        """A job arrived."""

    def job_held(self, job: Job) -> None:
        """A job may not wait for now."""

    def job_released(self, job: Job) -> None:
        """A job that was held has joined the queue."""

    def job_started(self, job: Job) -> None:
        """A job began to run on `job.drone`."""

    def job_ended(self, job: Job) -> None:
        """A job completed or was killed, removed, rejected or evicted: see `job.state`."""

    def job_reserved(self, job: Job, start: float) -> None:
        """A backfill policy has reserved a start for a waiting job."""

    def parameter_changed(self, parameter: str, value: float, cause: str) -> None:
        """Adaptation or an event has changed a parameter of the scheduler."""

    def drone_registered(self, drone: Any) -> None:
        """A drone became ready for jobs."""

    def drone_unregistered(self, drone: Any) -> None:
        """A drone shut down."""
