"""Clauses that hold wherever the request fits. `condor_submit` adds them to every job."""

from lapis_sim.model.resources import KIB, MIB, Capacity
from lapis_sim.running.context import Context


class ImpliedClauses:
    def __init__(self, context: Context) -> None:
        trace = context.trace
        self._spellings: set[tuple[str, bool]] = set()
        self._resources: set[str] = set()
        # Only a piece of a spanning job has to fit, while its ad shows the whole request.
        pieces = trace.column("pieces")
        hosts = trace.numbers.get("hosts") or [1.0] * len(trace)
        if max(pieces, default=1) > 1 and any(
            n > 1 and n != h for n, h in zip(pieces, hosts, strict=True)
        ):
            return
        for name, resource, unit in (
            ("cpus", "cores", 1),
            ("memory", "memory", MIB),
            ("disk", "disk", KIB),
        ):
            amounts = set(trace.column(resource))
            counted = all(_counts(shape, resource) for shape in context.offer.counts)
            if not counted or any(amount % unit for amount in amounts):
                continue
            self._resources.add(resource)
            for of_job, offers, requests in (
                (True, [f"target.{name}"], [f"my.request{name}", f"request{name}"]),
                (False, [f"my.{name}", name], [f"target.request{name}"]),
            ):
                for offer in offers:
                    spellings = [f"{offer}>={request}" for request in requests]
                    spellings += [f"{request}<={offer}" for request in requests]
                    spellings += [] if 0 in amounts else [f"{offer}>0"]
                    self._spellings.update((spelling, of_job) for spelling in spellings)

    def covers(self, clause: str, of_job: bool) -> bool:
        return (clause.lower().replace(" ", ""), of_job) in self._spellings

    def hold_on(self, drone: Capacity) -> bool:
        return all(_counts(drone, resource) for resource in self._resources)


def _counts(drone: Capacity, resource: str) -> bool:
    return resource in drone.total and resource not in drone.ignored
