"""A whole grid: its state, with the services that the scenario names."""

from collections.abc import Callable
from typing import TypeVar

from lapis_sim.data.sites import Sites
from lapis_sim.grid import algorithms, brokers, replication
from lapis_sim.grid.admission import GridWithAdmission
from lapis_sim.grid.catalogue import ReplicaCatalogue
from lapis_sim.grid.data_management import DataManagement
from lapis_sim.grid.figures import record_figures
from lapis_sim.grid.information import InformationService
from lapis_sim.grid.reservations import ReservationService
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.settings import GridSettings
from lapis_sim.grid.site import Proposal
from lapis_sim.grid.transfers import TransferService
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.settings import plugins

_S = TypeVar("_S", bound=SynchronousService)


class Grid(GridWithAdmission):
    """Builds the services from the lowest up, so that each finds those below it."""

    def __init__(
        self,
        context: Context,
        settings: GridSettings,
        data: Sites,
        dispatch: Callable[[Job, Proposal], None],
        refuse: Callable[[Job, str], None],
    ) -> None:
        super().__init__(context, settings, data, dispatch, refuse)
        self.asynchronous = []
        names = settings.services
        self.reservations = self._service(names.reservation, ReservationService)
        self.catalogue = self._service(names.catalogue, ReplicaCatalogue)
        self.information = self._service(names.information, InformationService)
        self.data = self._service(names.data_management, DataManagement)
        self.transfers = self._service(names.transfer, TransferService)
        self.replication = plugins.load_subclass(
            settings.replication, "replication", replication.Replication, replication.BUILT_IN
        )(self)
        self.algorithm = plugins.load_subclass(
            settings.algorithm, "algorithm", algorithms.GridAlgorithm, algorithms.BUILT_IN
        )()
        model = names.scheduling or settings.model
        self.broker = plugins.load_subclass(model, "service", brokers.Broker, brokers.BUILT_IN)(
            self
        )

    def _service(self, name: str | None, usual: type[_S]) -> _S:
        return (usual if name is None else plugins.load_subclass(name, "service", usual, {}))(self)

    def add_job(self, row: int) -> None:
        """Take in a row that was appended to the trace, once the recorder's columns have it."""
        self._read_rows(slice(row, row + 1))
        self.catalogue.add_files(self.context.trace.inputs[row])
        self.broker.add_job(row)

    def finish(self, end: float) -> None:
        """Write the grid's tables and figures."""
        self.reservations.finish(end)
        self.series.finish(end)
        record_figures(self)
