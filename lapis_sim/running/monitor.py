"""The base class for watching a run."""

from typing import TYPE_CHECKING, Any

from lapis_sim.model.job import Job

if TYPE_CHECKING:
    from lapis_sim.running.context import Context


class Monitor:
    """Override the events that you want. `usim.time.now` is the time of the event."""

    def run_started(self, context: "Context") -> None:
        """Before the first event."""

    def job_submitted(self, job: Job) -> None:
        """A job arrived."""

    def job_started(self, job: Job) -> None:
        """A job began to run on `job.drone`."""

    def job_ended(self, job: Job) -> None:
        """A job completed or was killed, rejected or evicted: see `job.state`."""

    def job_reserved(self, job: Job, start: float) -> None:
        """A backfill policy has reserved a start for a waiting job."""

    def tick(self) -> None:
        """A monitor event: one comes at each multiple of the scenario's `monitor_interval`."""

    def parameter_changed(self, parameter: str, value: float, cause: str) -> None:
        """Adaptation or an event has changed a parameter of the scheduler."""

    def drone_registered(self, drone: Any) -> None:
        """A drone became ready for jobs."""

    def drone_unregistered(self, drone: Any) -> None:
        """A drone shut down."""

    def run_ended(self) -> None:
        """After the last event, also when the run failed or was interrupted."""
