"""Looking files up in caches and keeping them there, with each hit and miss counted."""

from lapis_sim.data.cache import Cache
from lapis_sim.data.sites import Sites
from lapis_sim.data.sources import Sources
from lapis_sim.data.statistics import DataStatistics
from lapis_sim.model.files import FileUse
from lapis_sim.model.job import Job
from lapis_sim.running.context import Context


class FileAccess:
    """What the reads of all jobs share."""

    def __init__(self, context: Context, sites: Sites, warmup: float) -> None:
        self.context, self.sites = context, sites
        self.sources = Sources(sites)
        self.statistics = DataStatistics(context, sites, warmup)

    def look_up(self, job: Job, index: int, file: FileUse, site: str) -> tuple[Cache | None, float]:
        """A job is about to read a file: the cache that has it, or a part, and how many bytes."""
        cache, amount = self.sources.cached(file, site)
        if cache is not None and self.sites.settings.mode == "hitrate":
            # By job and file, so that the same reads hit wherever and whenever a job runs.
            hit = self.context.random.draw("hit", job.row, index) < self.sources.hit_chance(
                file, cache
            )
            cache, amount = (cache, file.used) if hit else (None, 0.0)
        self.statistics.requested(site, file, cache, amount)
        return cache, amount

    def keep(self, file: FileUse, cache: Cache) -> None:
        """A miss has been read. Readers that missed at the same time store it once."""
        holder, _ = self.sources.cached(file, cache.site)
        cache = holder or cache
        if cache.store(file.name, file.used, self.context.clock.time):
            self.statistics.stored(cache)
