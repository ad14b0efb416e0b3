"""A job, from its arrival to its end."""

from math import isnan, nan
from typing import Any, Final

from lapis_sim.model.files import Inputs
from lapis_sim.model.resources import Resources
from lapis_sim.model.trace import Trace
from lapis_sim.support.values import Value

# A job's state. It is STARTING while it holds resources but does not run yet, and
# EVICTED between losing them and being queued again.
SUBMITTED: Final = "submitted"
HELD: Final = "held"
WAITING: Final = "waiting"
STARTING: Final = "starting"
RUNNING: Final = "running"
EVICTED: Final = "evicted"
# The final states
COMPLETED: Final = "completed"
KILLED: Final = "killed"
REMOVED: Final = "removed"
REJECTED: Final = "rejected"
UNFINISHED: Final = "unfinished"
#: The reason of an eviction that loses no work, and of the hold that follows it
SUSPENDED: Final = "suspended"
#: How the reason of a kill ends when the job may not be queued again
NO_REQUEUE: Final = "; no requeue left"
FINAL_STATES: Final = (COMPLETED, KILLED, REMOVED, REJECTED, UNFINISHED)
#: What `Trace.hides` is asked for that property
USED_RESOURCES: Final = "used_resources"


class Piece(Resources, gc=True):
    """That of a job which has conditions."""

    job: Any = None


# The collector must see a job: one that still runs at the end is in a circle with its whole run.
class Job(Resources, eq=False, gc=True):
    """A request for `cores`, `memory`, `disk` and `named` resources, for some time.

    Policies plan with `estimate`; the true run time is not theirs to see. Treat every field as
    read-only.
    """

    #: Into how many equal parts the job may be split to span drones; 1 if it may not
    pieces: int = 1
    submit_time: float = 0.0
    #: The requested time, raised or filled in as the scenario says
    limit: float = 0.0
    #: How long the scheduler expects the job to run
    estimate: float = 0.0
    _runtime: float = 0.0
    #: The job's row in the trace and in the table of results
    row: int = 0
    _trace: Any = None
    state: str = SUBMITTED
    #: Rises with each entry into the queue, so it gives the order of arrival
    order: int = 0
    #: The drone that the job was last given to, or the first of them
    drone: Any = None
    #: For a job that spans drones, all of them
    spanned: tuple[Any, ...] = ()
    #: That of its slowest drone
    speed: float = 1.0
    start_time: float = nan
    #: How often the job has started to run
    attempts: int = 0
    #: The seconds since its submit in which it was held, or ran in vain
    not_waited: float = 0.0
    #: On how many drones it must run, or 0; and the fewest and most pieces on each of them
    nodes: int = 0
    per_node: tuple[int, int] = (1, 1)
    #: What the parts ask of it; None if no part is in use
    conditions: Any = None
    _timer: Any = None
    #: The seconds of work that it has behind it, from before a busy start or a suspension
    done: float = 0.0
    #: How often a predictor has corrected its estimate since it was last queued
    corrections: int = 0

    def __repr__(self) -> str:
        return f"<Job {'of no run' if self._trace is None else self.name}, {self.state}>"

    def __getitem__(self, name: str) -> Any:
        """An attribute as ClassAd expressions see it."""
        return self._trace.ad_value(self, name)

    __iter__ = None

    @property
    def trace(self) -> Trace:
        trace: Trace = self._trace
        return trace

    @property
    def name(self) -> str:
        """The `job_id` of the results."""
        return self.trace.ids[self.row]

    @property
    def owner(self) -> str:
        """The accounting user where the trace has one, else the owner."""
        return self.trace.owners[self.row]

    @property
    def group(self) -> str:
        """The accounting group, Slurm's account or SWF's group; empty if there is none."""
        return self.label("group") or str(self.attribute("group") or "")

    def label(self, name: str) -> str:
        """Its `partition`, `features`, `reservation` or `after`; empty if there is none."""
        labels = self._trace.labels.get(name)
        return labels[self.row] if labels else ""

    def keep_work(self, seconds: float) -> None:
        """So much more of its work is done, or less. Its times are those of what is left."""
        seconds = min(seconds, self._runtime, self.limit)
        self.done += seconds
        self._runtime, self.limit = self._runtime - seconds, self.limit - seconds
        self.estimate = self.limit

    def usable(self, room: int) -> int:
        """How many of its pieces a drone can take that has room for so many."""
        if self.nodes < 2:
            return room
        return min(room, self.per_node[1]) if room >= self.per_node[0] else 0

    @property
    def described(self) -> str:
        owner = f"owner {self.owner}, " if self.owner else ""
        return f"job {self.name} ({owner}{self.cores:,} cores)"

    @property
    def inputs(self) -> Inputs:
        """The files that the job reads."""
        return self._trace.inputs[self.row]  # type: ignore[no-any-return]

    @property
    def resources(self) -> dict[str, float]:
        """What the job requested."""
        return self.as_dict()

    @property
    def used_resources(self) -> dict[str, float]:
        """What the job used, as far as the trace says. Cores are CPU time over run time."""
        if self._is_hidden(USED_RESOURCES):
            return {}
        numbers, row = self.trace.numbers, self.row
        used = {name[5:]: column[row] for name, column in numbers.items() if name[:5] == "used:"}
        if "cpu_time" in numbers and numbers["runtime"][row]:
            used["cores"] = numbers["cpu_time"][row] / numbers["runtime"][row]
        return {name: amount for name, amount in used.items() if not isnan(amount)}

    @property
    def successful(self) -> bool:
        return self.state == COMPLETED

    @property
    def piece(self) -> Resources:
        """The smallest part of the job that a drone can take."""
        piece = self.portion(1, self.pieces)
        if self.conditions is None or piece is self:
            return piece
        return Piece(piece.cores, piece.memory, piece.disk, piece.named, self)

    def attribute(self, name: str) -> Value:
        """Any column or attribute of the job's record, or None."""
        trace: Trace = self._trace
        if trace.hides and self._is_hidden(name.lower()):
            return None
        column = trace.attribute(name.lower())
        return None if column is None else column[self.row]

    def _is_hidden(self, name: str) -> bool:
        hides = self.trace.hides
        return hides is not None and self.state not in FINAL_STATES and hides(name)
