"""A whole grid: its state, with the services that the scenario names."""

from typing import TypeVar

from lapis_sim.data.sites import Sites
from lapis_sim.grid import algorithms, brokers, own_reservations, replication
from lapis_sim.grid.admission import Carrier, GridWithAdmission
from lapis_sim.grid.catalogue import ReplicaCatalogue
from lapis_sim.grid.data_management import DataManagement
from lapis_sim.grid.figures import record_figures
from lapis_sim.grid.information import InformationService
from lapis_sim.grid.reservable import Reservation
from lapis_sim.grid.reservations import ReservationService
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Transfer
from lapis_sim.grid.transfer_queue import TransferQueue
from lapis_sim.grid.transfers import TransferService
from lapis_sim.parts.assembly import Parts
from lapis_sim.settings import plugins

_S = TypeVar("_S", bound=SynchronousService)


class Grid(GridWithAdmission):
    """A run's `scheduler.grid`, which holds the sites and the services."""

    def __init__(self, carrier: Carrier, settings: GridSettings, data: Sites, parts: Parts) -> None:
        super().__init__(carrier, settings, data, parts)
        # From the lowest service up, so that each finds those below it
        names = settings.services
        self.reservations = self._service(names.reservation, ReservationService)
        own_reservations.close_storage_and_links(self, parts.reservations_of_data)
        self.catalogue = self._service(names.catalogue, ReplicaCatalogue)
        self.information = self._service(names.information, InformationService)
        self.data = self._service(names.data_management, DataManagement)
        self.transfers = self._service(names.transfer, TransferService)
        self.replication = plugins.load_subclass(
            settings.replication, "replication", replication.Replication, replication.BUILT_IN
        )(self)
        self.algorithm = algorithms.load_algorithm(settings.algorithm)
        self._requests = TransferQueue(self)
        model = names.scheduling or settings.model
        self.broker = plugins.load_subclass(model, "service", brokers.Broker, brokers.BUILT_IN)(
            self
        )

    def _service(self, name: str | None, usual: type[_S]) -> _S:
        return (usual if name is None else plugins.load_subclass(name, "service", usual, {}))(self)

    def reserve(
        self,
        kind: str,
        name: str,
        start: float,
        duration: float,
        amount: float,
        *,
        speed: float = 0.0,
        holder: str = "own",
        commit: bool = True,
    ) -> Reservation | None:
        """Reserve "cores" of a site or drone, GB of a site's "storage", or GB/s of a "link".

        It is None if so much is not free. It is released by itself when its time is over.

        :param speed: slower drones are not taken
        :param commit: False leaves it held, for `reservations.commit`
        """
        span = float(start), float(start + duration)
        reservation = own_reservations.reserve(self, kind, name, span, amount, speed, holder)
        if reservation is None or (commit and not self.commit_or_cancel(reservation)):
            return None
        return reservation

    def request_transfer(
        self, file: str, to: str, deadline: float | None = None, name: str = ""
    ) -> Transfer:
        """Queue a copy of the file to a site. The answer's `state`, `start` and `end` follow it."""
        return self._requests.request(file, to, deadline, self._clock.time, name)

    def add_job(self, row: int) -> None:
        """Take in a row that was appended to the trace, once the recorder's columns have it."""
        self._read_rows(slice(row, row + 1))
        self.catalogue.add_files(self.context.trace.inputs[row])
        self.broker.add_job(row)

    def finish(self, end: float) -> None:
        """Write the grid's tables and figures."""
        self.reservations.finish(end)
        self.series.finish(end)
        record_figures(self, end)
