"""The seconds that a start takes, in which a job has its slot but does not yet execute."""

from array import array

from lapis_sim.model.trace import Trace

_DATES = ["jobcurrentstartdate", "jobcurrentstartexecutingdate"]


def split_off_setup(trace: Trace) -> None:
    """HTCondor counts them as wall-clock time, while its event log shows the job as idle."""
    if not trace.attribute_names.issuperset(_DATES):
        return
    trace.load_attributes(_DATES)
    runtimes, waits = trace.numbers["runtime"], trace.column("recorded_wait")
    setups = trace.numbers["setup"] = array("d", [0.0]) * len(trace)
    starts, executions = (trace.attribute(name) or () for name in _DATES)
    for row, (start, execution) in enumerate(zip(starts, executions, strict=True)):
        known = isinstance(start, int | float) and isinstance(execution, int | float)
        seconds = execution - start if known else 0  # type: ignore[operator]
        if 0 < seconds < min(runtimes[row], trace.numbers["limit"][row]):
            setups[row] = seconds
            runtimes[row] -= seconds
            waits[row] += seconds
