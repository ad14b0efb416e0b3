"""Turning the rows of a trace into jobs, each at its submit time."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import count, islice, repeat
from math import trunc
from typing import Any

import usim

from lapis_sim.engine.clock import ARRIVAL, PROCESS, Alarm, current_clock
from lapis_sim.model.job import Job
from lapis_sim.model.resources import Named
from lapis_sim.model.trace import Trace
from lapis_sim.running.arrivals import Arrivals
from lapis_sim.support.memo import Memo


def named_requests(trace: Trace, offered: Collection[str]) -> list[str]:
    """The `Request...` columns that are resources: GPUs, and those that some pool states."""
    names = sorted(name[8:] for name in trace.numbers if name.startswith("request:"))
    return [name for name in names if name == "gpus" or name in offered]


def jobs_of(trace: Trace, resources: Collection[str], first: int = 0) -> Iterator[Job]:
    """The jobs from a row on, made one at a time, with their requests for the named `resources`."""

    def column(name: str) -> Iterable[float]:
        if name not in trace.numbers:
            return repeat(0.0, len(trace) - first)
        return trace.numbers[name][first:] if first else islice(trace.numbers[name], len(trace))

    named: Iterable[Named] = repeat(())
    if resources:
        shared: Memo[tuple[float, ...], Named] = Memo(
            lambda amounts: tuple((n, a) for n, a in zip(resources, amounts, strict=True) if a > 0)
        )
        requests = zip(*(column(f"request:{name}") for name in resources), strict=True)
        named = map(shared.__getitem__, requests)
    return map(
        Job,
        map(trunc, column("cores")),
        column("memory"),
        column("disk"),
        named,
        map(trunc, column("pieces")),
        column("submit"),
        column("limit"),
        column("limit"),
        column("runtime"),
        count(first),
        repeat(trace),
    )


def delivery(job_queue: usim.Queue[Job]) -> Callable[[Job], Any]:
    """What puts a job into the queue now."""
    clock = current_clock()
    if isinstance(job_queue, Arrivals):
        return job_queue.deliver
    return lambda job: clock.spawn(job_queue.put(job))


async def job_to_queue_scheduler(
    job_generator: Iterable[Any], job_queue: usim.Queue[Job], close: bool = True
) -> None:
    """Put each job into the queue at its submit time, then close the queue.

    For `scheduler.arrivals`, each is a new `Job`, or a dictionary of what `Simulator.submit` takes.
    It gets a row of its own, and the queue stays open as long as the trace has jobs.
    """
    if (intake := getattr(job_queue, "intake", None)) is not None:
        return await intake.feed(map(intake.adopt, job_generator), intake.deliver)  # type: ignore[no-any-return]
    await feed(job_generator, delivery(job_queue))
    if close:
        await job_queue.close()


async def feed(job_generator: Iterable[Job], deliver: Callable[[Job], Any]) -> None:
    clock = current_clock()
    jobs, done = iter(job_generator), Alarm(clock)

    # Arrivals are callbacks, which cost less than waking this coroutine for each.
    def arrive(job: Job | None) -> None:
        while job is not None and job.submit_time <= clock.time:
            deliver(job)
            job = next(jobs, None)
        if job is None:
            clock.call_at(clock.time, PROCESS, done.ring)
        else:
            clock.call_at(job.submit_time, ARRIVAL, arrive, job)

    clock.call_at(clock.time, ARRIVAL, arrive, next(jobs, None))
    await done
