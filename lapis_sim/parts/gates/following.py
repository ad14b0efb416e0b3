"""Sets up the gates that act on a job before it arrives, or whatever state it is in."""

from collections.abc import Callable

from lapis_sim.model.job import Job
from lapis_sim.parts.gates.late_submits import LateSubmits
from lapis_sim.parts.gates.removals import Removals
from lapis_sim.parts.gates.think_time import ThinkTime
from lapis_sim.parts.gates.workflows import WorkflowSubmits
from lapis_sim.running.context import Context
from lapis_sim.support.errors import InputError
from lapis_sim.workload.settings import Workload


def follow_record(
    context: Context, settings: Workload, remove: Callable[[Job, str], None], is_grid: bool
) -> LateSubmits | None:
    """Only those that the trace calls for. Returns the one that submits jobs, if there is one."""
    trace, listeners = context.trace, context.recorder.listeners
    if "removal" in trace.numbers:
        listeners.append(Removals(context, remove, settings.overrun == "kill", is_grid))
    late: LateSubmits
    if settings.think_time:
        if is_grid:
            raise InputError("workload.think_time moves submits, which a grid's deadlines fix")
        late = ThinkTime(context)
        if trace.flows:
            raise InputError(
                "workload.think_time and the trace's workflows would both move submits; "
                "set workload.dependencies = false"
            )
    elif trace.flows:
        late = WorkflowSubmits(context, trace.flows)
    else:
        return None
    listeners.append(late)
    return late
