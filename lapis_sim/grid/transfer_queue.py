"""Transfers that users ask for: their queue, and the algorithms that order it."""

from collections.abc import Iterable
from functools import partial
from math import inf, isnan, nan

from lapis_sim.engine.clock import ARRIVAL, CONTROL, END
from lapis_sim.grid.services import AsynchronousService
from lapis_sim.grid.site import Transfer
from lapis_sim.grid.transfers import GridWithTransfers
from lapis_sim.settings import plugins
from lapis_sim.support.errors import InputError, suggest

BUILT_IN = {
    "arrival": f"{__name__}:TransferAlgorithm",
    "edf": f"{__name__}:EarliestDeadline",
    "smallest": f"{__name__}:SmallestFirst",
}


class TransferAlgorithm:
    """In which order the requests of one batch get their links. This one keeps their arrival."""

    def order(self, requests: list[Transfer]) -> Iterable[Transfer]:
        """Each request is booked before the next is asked for. One that is left out is refused."""
        return requests


class EarliestDeadline(TransferAlgorithm):
    def order(self, requests: list[Transfer]) -> Iterable[Transfer]:
        return sorted(requests, key=lambda each: inf if isnan(each.deadline) else each.deadline)


class SmallestFirst(TransferAlgorithm):
    def order(self, requests: list[Transfer]) -> Iterable[Transfer]:
        return sorted(requests, key=lambda each: each.size)


class TransferQueue(AsynchronousService):
    """Books each request on the links and storage that jobs and earlier requests have left."""

    grid: GridWithTransfers

    def __init__(self, grid: GridWithTransfers) -> None:
        super().__init__(grid)
        settings = grid.settings
        self.interval = settings.batch_interval
        self._algorithm = plugins.load_subclass(
            settings.transfer_algorithm, "transfer algorithm", TransferAlgorithm, BUILT_IN
        )()
        self._count = 0
        for each in settings.transfers:
            self.request(each.file, each.to, each.deadline, each.at, each.name)

    def request(self, file: str, to: str, deadline: float | None, at: float, name: str) -> Transfer:
        grid, sizes = self.grid, self.grid.catalogue.sizes
        grid.site(to, f"the transfer of {file}")
        if file not in sizes:
            raise InputError(f"a transfer: no site has the file {file!r}; {suggest(file, sizes)}")
        self._count += 1
        holder, due = name or f"request {self._count}", nan if deadline is None else deadline
        request = Transfer("request", file, "", to, sizes[file], holder, at, due, state="queued")
        grid.transfers.log.append(request)
        arrival = at + grid.settings.message_delay
        grid.outlast_jobs(arrival + self.interval)
        self.clock.call_at(arrival, ARRIVAL, self.submit, request)
        return request

    async def handle(self, items: list[Transfer]) -> None:
        for request in self._algorithm.order(list(items)):
            if request.state == "queued" and (cause := self._book(request)):
                self._refuse(request, cause)
        for request in items:
            if request.state == "queued":
                self._refuse(request, "the algorithm left it out")

    def _refuse(self, request: Transfer, cause: str) -> None:
        request.state, request.reason = "refused", cause
        self.grid.let_run_end()

    def _book(self, request: Transfer) -> str | None:
        grid, name, site = self.grid, request.file, self.grid.sites[request.target]
        now, lease = self.clock.time, site.leases.get(name)
        if lease is not None or name in site.store.files:
            end = now if lease is None else max(lease.ready, now)
            if cause := self._too_late(request, end):
                return cause
            request.reason = "it was on its way" if end > now else "it was there"
            request.start = request.end = end
            request.size = 0.0
            grid.transfers.lease(site, name, None, None)
        else:
            found = grid.data.propose_copy(name, site, now + grid.settings.message_delay)
            if isinstance(found, str):
                return found
            move, keeping, room = found
            if cause := self._too_late(request, move.end):
                return cause
            parts = [*move.parts, room, *([keeping] if keeping else [])]
            reservation = grid.reservations.create(parts, request.holder)
            if reservation is None or not grid.commit_or_cancel(reservation):
                return "its reservation was refused"
            grid.transfers.lease(move.way.source, name, reservation, keeping)
            grid.transfers.lease(site, name, reservation, room)
            move.transfer = request
            grid.transfers.stage(move, site, reservation)
        request.state, site.leases[name].kept = "booked", True
        grid.context.last_submit = max(grid.context.last_submit, request.end)
        # Its room is reserved until its end, and others may need it in that instant.
        phase = END if grid.catalogue.sizes[name] else CONTROL
        self.clock.call_at(request.end, phase, partial(grid.transfers.end_lease, site), name)
        self.clock.call_at(request.end, CONTROL, self._delivered, request)
        return None

    def _too_late(self, request: Transfer, end: float) -> str | None:
        if end > request.deadline and self.grid.settings.late_transfers == "refuse":
            return f"it would end at {end:g} s, after its deadline"
        return None

    def _delivered(self, request: Transfer) -> None:
        request.state = "late" if request.end > request.deadline else "completed"
        self.grid.let_run_end()
