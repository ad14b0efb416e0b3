"""The base class for watching a run."""

from lapis_sim.running.context import Context
from lapis_sim.running.listener import Listener


class Monitor(Listener):
    """Override the events that you want. `usim.time.now` is the time of the event."""

    only_watches = True

    def run_started(self, context: Context) -> None:
        """Before the first event."""

    def tick(self) -> None:
        """A monitor event: one comes at each multiple of the scenario's `monitor_interval`."""

    def run_ended(self) -> None:
        """After the last event, also when the run failed or was interrupted."""
