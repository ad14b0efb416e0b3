"""A simulator for batch systems and data grids.

Names are imported when they are first used, because start-up counts in every command.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lapis_sim._version import __version__ as __version__

if TYPE_CHECKING:
    from lapis_sim.analysis.check import check as check
    from lapis_sim.analysis.explain import explain as explain
    from lapis_sim.analysis.export import export as export
    from lapis_sim.analysis.inspecting import inspect_file as inspect_file
    from lapis_sim.analysis.system import system_series as system_series
    from lapis_sim.data.connection import Connection as Connection
    from lapis_sim.data.eviction import Eviction as Eviction
    from lapis_sim.grid.algorithms import GridAlgorithm as GridAlgorithm
    from lapis_sim.grid.brokers import Broker as Broker
    from lapis_sim.grid.catalogue import ReplicaCatalogue as ReplicaCatalogue
    from lapis_sim.grid.data_management import DataManagement as DataManagement
    from lapis_sim.grid.information import InformationService as InformationService
    from lapis_sim.grid.replication import Replication as Replication
    from lapis_sim.grid.reservable import Part as Part
    from lapis_sim.grid.reservations import ReservationService as ReservationService
    from lapis_sim.grid.scheduler import GridScheduler as GridScheduler
    from lapis_sim.grid.services import AsynchronousService as AsynchronousService
    from lapis_sim.grid.services import HybridService as HybridService
    from lapis_sim.grid.services import SynchronousService as SynchronousService
    from lapis_sim.grid.transfer_queue import TransferAlgorithm as TransferAlgorithm
    from lapis_sim.grid.transfers import TransferService as TransferService
    from lapis_sim.matching.wrapped import WrappedClassAd as WrappedClassAd
    from lapis_sim.model.description import JobDescription as JobDescription
    from lapis_sim.model.description import describe_job as describe_job
    from lapis_sim.model.job import Job as Job
    from lapis_sim.model.resources import GIB as GIB
    from lapis_sim.model.resources import KIB as KIB
    from lapis_sim.model.resources import MIB as MIB
    from lapis_sim.parts.drone_clusters import Bucket as Bucket
    from lapis_sim.parts.drone_clusters import Cluster as Cluster
    from lapis_sim.parts.drone_clusters import RankedAutoClusters as RankedAutoClusters
    from lapis_sim.parts.drone_clusters import RankedClusterKey as RankedClusterKey
    from lapis_sim.parts.drone_clusters import RankedClusters as RankedClusters
    from lapis_sim.parts.drone_clusters import RankedNonClusters as RankedNonClusters
    from lapis_sim.parts.estimates import Estimator as Estimator
    from lapis_sim.parts.placement.pieces import NoMatch as NoMatch
    from lapis_sim.pools.drone import Drone as Drone
    from lapis_sim.pools.group import PoolGroup as PoolGroup
    from lapis_sim.pools.pool import Pool as Pool
    from lapis_sim.pools.pool import StaticPool as StaticPool
    from lapis_sim.pools.settings import Terms as Terms
    from lapis_sim.recording.debug_log import DebugLog as DebugLog
    from lapis_sim.reporting.drawing import new_chart as new_chart
    from lapis_sim.reporting.page import charts as charts
    from lapis_sim.reporting.page import report as report
    from lapis_sim.reporting.plan_chart import plan_chart as plan_chart
    from lapis_sim.results.forecast import Forecast as Forecast
    from lapis_sim.results.result import Result as Result
    from lapis_sim.running.events import ScheduledEvent as ScheduledEvent
    from lapis_sim.running.monitor import Monitor as Monitor
    from lapis_sim.running.state import SystemState as SystemState
    from lapis_sim.scenario import Scenario as Scenario
    from lapis_sim.scheduling.backfill.adaptation import AdaptationState as AdaptationState
    from lapis_sim.scheduling.backfill.base import BackfillScheduler as BackfillScheduler
    from lapis_sim.scheduling.backfill.conservative import (
        ConservativeScheduler as ConservativeScheduler,
    )
    from lapis_sim.scheduling.backfill.easy import EasyScheduler as EasyScheduler
    from lapis_sim.scheduling.backfill.fcfs import FcfsScheduler as FcfsScheduler
    from lapis_sim.scheduling.backfill.sjbf import SjbfScheduler as SjbfScheduler
    from lapis_sim.scheduling.base import Hindrance as Hindrance
    from lapis_sim.scheduling.base import JobScheduler as JobScheduler
    from lapis_sim.scheduling.condor.classad import (
        CondorClassadJobScheduler as CondorClassadJobScheduler,
    )
    from lapis_sim.scheduling.condor.cost import CondorJobScheduler as CondorJobScheduler
    from lapis_sim.scheduling.condor.htcondor import HTCondorScheduler as HTCondorScheduler
    from lapis_sim.scheduling.queue import JobQueue as JobQueue
    from lapis_sim.scheduling.slurm.scheduler import SlurmScheduler as SlurmScheduler
    from lapis_sim.simulator import Interrupted as Interrupted
    from lapis_sim.simulator import Simulator as Simulator
    from lapis_sim.simulator import run as run
    from lapis_sim.studies.forecast.forecasting import forecast as forecast
    from lapis_sim.studies.planning.answer import Plan as Plan
    from lapis_sim.studies.planning.planner import plan as plan
    from lapis_sim.studies.sweep.own_figures import OwnFigure as OwnFigure
    from lapis_sim.studies.sweep.running import sweep as sweep
    from lapis_sim.studies.sweep.store import SweepResult as SweepResult
    from lapis_sim.support.errors import InputError as InputError
    from lapis_sim.support.errors import LapisError as LapisError
    from lapis_sim.support.errors import PolicyError as PolicyError
    from lapis_sim.workload.feeder import job_to_queue_scheduler as job_to_queue_scheduler

_MODULES = {
    "model.description": ["JobDescription", "describe_job"],
    "support.errors": ["InputError", "LapisError", "PolicyError"],
    "model.job": ["Job"],
    "running.events": ["ScheduledEvent"],
    "running.monitor": ["Monitor"],
    "running.state": ["SystemState"],
    "model.resources": ["GIB", "KIB", "MIB"],
    "data.connection": ["Connection"],
    "data.eviction": ["Eviction"],
    "grid.algorithms": ["GridAlgorithm"],
    "grid.brokers": ["Broker"],
    "grid.catalogue": ["ReplicaCatalogue"],
    "grid.data_management": ["DataManagement"],
    "grid.information": ["InformationService"],
    "grid.replication": ["Replication"],
    "grid.reservable": ["Part"],
    "grid.reservations": ["ReservationService"],
    "grid.scheduler": ["GridScheduler"],
    "grid.services": ["AsynchronousService", "HybridService", "SynchronousService"],
    "grid.transfer_queue": ["TransferAlgorithm"],
    "grid.transfers": ["TransferService"],
    "matching.wrapped": ["WrappedClassAd"],
    "pools.drone": ["Drone"],
    "pools.group": ["PoolGroup"],
    "pools.pool": ["Pool", "StaticPool"],
    "pools.settings": ["Terms"],
    "reporting.drawing": ["new_chart"],
    "reporting.page": ["charts", "report"],
    "recording.debug_log": ["DebugLog"],
    "results.forecast": ["Forecast"],
    "results.result": ["Result"],
    "studies.forecast.forecasting": ["forecast"],
    "scenario": ["Scenario"],
    "scheduling.backfill.adaptation": ["AdaptationState"],
    "scheduling.backfill.base": ["BackfillScheduler"],
    "scheduling.backfill.conservative": ["ConservativeScheduler"],
    "scheduling.backfill.easy": ["EasyScheduler"],
    "scheduling.backfill.fcfs": ["FcfsScheduler"],
    "scheduling.backfill.sjbf": ["SjbfScheduler"],
    "scheduling.slurm.scheduler": ["SlurmScheduler"],
    "scheduling.base": ["Hindrance", "JobScheduler"],
    "scheduling.condor.classad": ["CondorClassadJobScheduler"],
    "scheduling.condor.cost": ["CondorJobScheduler"],
    "scheduling.condor.htcondor": ["HTCondorScheduler"],
    "parts.drone_clusters": [
        "Bucket",
        "Cluster",
        "RankedAutoClusters",
        "RankedClusterKey",
        "RankedClusters",
        "RankedNonClusters",
    ],
    "parts.estimates": ["Estimator"],
    "parts.placement.pieces": ["NoMatch"],
    "scheduling.queue": ["JobQueue"],
    "simulator": ["Interrupted", "Simulator", "run"],
    "analysis.check": ["check"],
    "analysis.explain": ["explain"],
    "analysis.export": ["export"],
    "analysis.inspecting": ["inspect_file"],
    "studies.planning.answer": ["Plan"],
    "studies.planning.planner": ["plan"],
    "reporting.plan_chart": ["plan_chart"],
    "studies.sweep.own_figures": ["OwnFigure"],
    "studies.sweep.running": ["sweep"],
    "studies.sweep.store": ["SweepResult"],
    "analysis.system": ["system_series"],
    "workload.feeder": ["job_to_queue_scheduler"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lapis_sim' has no attribute {name!r}")
    return getattr(import_module(f"lapis_sim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
