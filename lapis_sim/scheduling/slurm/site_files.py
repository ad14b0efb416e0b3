"""A site's exports and the scenario's changes, and the `Site` that they make for a trace."""

from itertools import repeat
from pathlib import Path

from lapis_sim.formats.dates import Dates
from lapis_sim.formats.detect import start_of
from lapis_sim.formats.sacctmgr import Listing, is_dump, read_listing
from lapis_sim.formats.slurm_config import SlurmConfig, read_config
from lapis_sim.formats.slurm_kinds import Kind, kind_of_file
from lapis_sim.formats.slurm_values import Fields, text_of
from lapis_sim.model.trace import Trace
from lapis_sim.scheduling.slurm import accounting
from lapis_sim.scheduling.slurm.changes import Changes
from lapis_sim.scheduling.slurm.cluster import site_of
from lapis_sim.scheduling.slurm.in_scenario import DateReader
from lapis_sim.scheduling.slurm.listed_reservations import reservations_of
from lapis_sim.scheduling.slurm.past_usage import stated_shares
from lapis_sim.scheduling.slurm.site import Site
from lapis_sim.scheduling.slurm.usage import Usage


class SiteFiles:
    def __init__(
        self, config: SlurmConfig, listings: dict[Listing, Path], changes: Changes
    ) -> None:
        self.config, self._changes = config, changes
        self._rows = {kind: self._read(kind, path) for kind, path in listings.items()}
        dump = listings.get(Listing.ASSOCIATIONS)
        if dump and Listing.QOS not in listings and is_dump(start_of(dump)):
            self._rows[Listing.QOS] = read_listing(dump, Listing.QOS)
        #: As a pool has the nodes, once one does
        self._machine: SlurmConfig | None = None
        self.read_date: DateReader = lambda text, delay: Dates().read(text) + delay

    def _read(self, kind: Listing, path: Path) -> list[Fields]:
        if kind is Listing.RESERVATIONS and kind_of_file(path) is Kind.SCONTROL:
            return read_config([path]).reservations
        cluster = text_of(self.config.parameters, "clustername")
        return accounting.rows_of_cluster(read_listing(path, kind), cluster)

    def machine(self, pool_file: Path) -> SlurmConfig:
        """The configuration by which the nodes of a pool file become drones."""
        self._machine = self._changes.machine(self.config.with_nodes_of(pool_file))
        return self._machine

    def site(self, trace: Trace) -> tuple[Site, Usage]:
        if self._machine is None and (stated := self._changes.of_machine):
            raise stated.fault("needs a pool that is a slurm.conf, or `scontrol show nodes`")
        labels = (trace.labels.get(name) or repeat("") for name in ("group", "partition"))
        jobs = {
            (account.lower(), user, partition.lower())
            for user, account, partition in set(zip(trace.owners, *labels, strict=False))
        }
        qos = {name.lower() for name in set(trace.labels.get("qos", ()))}
        if Listing.ASSOCIATIONS not in self._rows and (shares := stated_shares(trace)):
            self._rows[Listing.ASSOCIATIONS] = [
                {name: each for name, each in row.items() if name != "usage"} for row in shares
            ]
        site = exported = self._site(Changes(), jobs, qos, usage := Usage())
        if self._changes:
            site = self._site(self._changes, jobs, qos, usage := Usage(usage.not_used))
            site.exported = exported
        return site, usage

    def _site(
        self, changes: Changes, jobs: set[accounting.Key], qos: set[str], usage: Usage
    ) -> Site:
        config, rows = self.config, self._rows
        partitions = {name for _, _, names in jobs for name in names.split(",")} - {""}
        site = site_of(config, changes, partitions, usage)
        accounting.add_qos(site, rows.get(Listing.QOS), qos, changes, usage)
        accounting.add_associations(site, rows.get(Listing.ASSOCIATIONS), jobs, changes, usage)
        listed = rows.get(Listing.RESERVATIONS, []) + config.reservations
        site.reservations = reservations_of(listed, self._machine or config, self.read_date, usage)
        if boot := config.parameters.get("boot_time"):
            site.boot_time = boot.read(lambda text: self.read_date(text, 0.0))
            usage.use("BOOT_TIME", boot.text)
        if config.version:
            usage.use("SLURM_VERSION", text_of(config.parameters, "slurm_version"))
        has_limits = any(a.limits for a in site.associations) or any(
            q.limits for q in site.qos.values()
        )
        if has_limits and not site.enforces_limits:
            usage.warnings.append(
                "the limits of associations and QOS do not hold, since AccountingStorageEnforce "
                "lacks `limits`; to apply them, set scheduler.AccountingStorageEnforce=limits"
            )
        return site
