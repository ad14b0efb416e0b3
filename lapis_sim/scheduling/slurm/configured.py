"""The part of the `slurm` scheduler that knows the site's files and the scenario's changes."""

from pathlib import Path
from typing import Annotated, Any

import usim

from lapis_sim.formats.sacctmgr import Listing
from lapis_sim.formats.slurm_config import read_config
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context
from lapis_sim.scheduling.base import JobScheduler
from lapis_sim.scheduling.hooks import built_in
from lapis_sim.scheduling.slurm.changes import Changes, SlurmSettings, refuse_unmodelled
from lapis_sim.scheduling.slurm.site import Site
from lapis_sim.scheduling.slurm.site_files import SiteFiles
from lapis_sim.settings.typed import Count, FilePath, convert
from lapis_sim.support.errors import InputError

#: Settings of the base class that Slurm has its own for
_REPLACED = {"interval": "sched_interval", "score": "PriorityWeightAge and its like"}


@built_in
class Configured(JobScheduler):
    """Further settings change the site, under Slurm's own names.

    :param config: slurm.conf, gres.conf, and the output of `scontrol show`
    :param associations: the output of `sacctmgr -P show assoc`, or of `sacctmgr dump`
    :param qos: the output of `sacctmgr -P show qos`
    :param reservations: the output of `sacctmgr -P show reservation`
    """

    __slots__ = ("site", "site_files")
    site: Site

    @classmethod
    def complete_settings(cls, given: dict[str, Any]) -> dict[str, Any]:
        refuse_unmodelled(given)
        return given

    def __init__(
        self,
        job_queue: usim.Queue[Job] | None = None,
        config: tuple[FilePath, ...] | None = None,
        associations: FilePath | None = None,
        qos: FilePath | None = None,
        reservations: FilePath | None = None,
        max_requeues: Count = 1_000_000,
        estimates: Any = "requested",
        **settings: Annotated[Any, SlurmSettings],
    ) -> None:
        for key, instead in _REPLACED.items():
            if settings.get(key):
                raise InputError(f"scheduler.{key} is not for `slurm`, which has {instead}")
        own = [key for key in settings if key.lower() in SlurmSettings.__struct_fields__]
        changes = Changes.of({key.lower(): settings.pop(key) for key in own})
        super().__init__(job_queue, max_requeues=max_requeues, estimates=estimates, **settings)
        files: tuple[str, ...] = convert(config or (), tuple[FilePath, ...], "scheduler.config")
        named = zip(Listing, (associations, qos, reservations), strict=True)
        listings = {kind: Path(file) for kind, file in named if file}
        self.site_files = SiteFiles(read_config(map(Path, files)), listings, changes)

    def attach(self, context: Context) -> None:
        super().attach(context)
        self.site, usage = self.site_files.site(context.trace)
        context.recorder.figures |= usage.figures
        context.recorder.assumptions.add(usage.assumptions)
        context.recorder.warnings += usage.warnings
