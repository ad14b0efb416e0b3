"""What ties a job to others or to the calendar: DAGs, late materialisation and recorded holds."""

from math import inf
from typing import NamedTuple

import msgspec

#: Where a record is: the number of its file, and its own number there
Place = tuple[int, int]


class Member(NamedTuple):
    """A record of a DAG's node, of DAGMan itself or of a job factory. It may not be simulated."""

    schedd: str
    cluster: float
    proc: float
    #: Unix times, as recorded. A job that never ran "starts" when it ends.
    submit: float
    start: float
    end: float
    #: The cluster of the DAGMan that submitted it, or 0; its node, and that node's parents
    dag: float
    node: str
    parents: str
    #: The limits on what it submits, as a DAGMan or as a factory; infinite if there is none
    most_queued: float
    most_idle: float
    is_factory: bool
    #: For a DAGMan that had not ended, the nodes that it had yet to submit
    nodes_to_come: float = 0.0


class RecordedHold(NamedTuple):
    """In seconds after the job's recorded submit. It has no start if the job was submitted so."""

    start: float
    end: float
    reason: str


class Throttle(msgspec.Struct, eq=False):
    """Lets a step pass while fewer steps are in the queue, and fewer jobs idle, than it allows."""

    most_queued: float
    most_idle: float


class Step(msgspec.Struct, eq=False):
    """A moment of a workflow. It comes `delay` after the last thing that it awaits."""

    #: When it came in the record, and when the last of what it awaits did
    recorded: float
    ready: float = -inf
    delay: float = 0.0
    #: The number of steps, and of jobs' ends, that come before it
    awaits: int = 0
    followers: list["Step"] = msgspec.field(default_factory=list)
    #: The jobs that are submitted then
    rows: tuple[int, ...] = ()
    #: What it must pass before its delay begins, and the jobs that then count against that
    throttle: Throttle | None = None
    counted: tuple[int, ...] = ()
    #: Of the steps that wait for room, the lowest goes first
    turn: int = 0


class Flows(msgspec.Struct):
    #: The steps that await nothing, each with its time on the clock
    roots: list[tuple[float, Step]] = msgspec.field(default_factory=list)
    steps: list[Step] = msgspec.field(default_factory=list)
    #: For each job that the steps submit, the step that awaits its end
    ends: dict[int, Step] = msgspec.field(default_factory=dict)
