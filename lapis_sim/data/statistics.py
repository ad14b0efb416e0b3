"""Hits, traffic and fill: the data model's figures, tables and monitoring records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import nan

from lapis_sim.data.cache import Cache
from lapis_sim.data.network import Route
from lapis_sim.data.sites import Sites
from lapis_sim.formats.log_lines import Fields, Tags
from lapis_sim.model.files import GB, FileUse
from lapis_sim.running.context import Context

_SAMPLES = 1000


@dataclass(slots=True)
class _Requests:
    count: int = 0
    hits: int = 0
    asked: float = 0.0
    served: float = 0.0


class TrafficSeries:
    """Samples of the links and caches, taken at data events, about a thousand times in a run."""

    def __init__(self, context: Context, sites: Sites) -> None:
        self._context, self._sites = context, sites
        self._last_submit = context.last_submit
        self._moved = dict.fromkeys(sites.channels, 0.0)
        self._sampled = self._next = 0.0
        self._sample_caches(0.0)

    def sample_if_due(self) -> None:
        if self._context.clock.time > self._next:
            self._sample(self._context.clock.time)

    def _sample(self, now: float) -> None:
        self._sites.network.settle()
        elapsed = now - self._sampled
        for channel, before in self._moved.items() if elapsed > 0 else ():
            load = (channel.moved - before) / (channel.bandwidth * elapsed)
            self._context.recorder.add_row(
                "link_series", time=self._sampled, duration=elapsed, link=channel.name, load=load
            )
            self._moved[channel] = channel.moved
        if elapsed > 0:
            self._sample_caches(now)
        self._sampled, self._next = now, now + max(now, self._last_submit) / _SAMPLES

    def _sample_caches(self, now: float) -> None:
        for cache in self._sites.caches.values() if self._sites.settings.mode == "files" else ():
            self._context.recorder.add_row(
                "cache_series",
                time=now,
                cache=cache.name,
                used_gb=cache.used / GB,
                files=len(cache.files),
            )

    def finish(self, end: float) -> None:
        self._sample(end)
        recorder, links = self._context.recorder, self._sites.topology.settings
        for channel in self._moved:
            ends = links[channel.name].sites if channel.name in links else ("", "")
            recorder.add_row(
                "links",
                link=channel.name,
                site_a=ends[0],
                site_b=ends[1],
                bandwidth=channel.bandwidth / GB,
                traffic_gb=channel.moved / GB,
                load=channel.moved / (channel.bandwidth * end) if end else 0.0,
            )


class DataStatistics:
    def __init__(self, context: Context, sites: Sites, warmup: float) -> None:
        self._context, self._sites, self._warmup = context, sites, warmup
        self._series = TrafficSeries(context, sites)
        self._by_site: dict[str, _Requests] = {}
        self._record: Callable[[str, Tags, Fields], None] | None = None

    def report_to(self, record: Callable[[str, Tags, Fields], None]) -> None:
        """Send LAPIS's caching records from now on."""
        self._record = record
        self._sites.network.observer = self._route_changed
        for cache in self._sites.caches.values():
            self.stored(cache)

    def requested(self, site: str, file: FileUse, cache: Cache | None, cached: float) -> None:
        self._series.sample_if_due()
        if self._context.clock.time >= self._warmup:
            requests = self._by_site.get(site) or self._by_site.setdefault(site, _Requests())
            requests.count += 1
            requests.hits += cache is not None and cached == file.used
            requests.asked += file.used
            requests.served += cached

    def stored(self, cache: Cache) -> None:
        self._series.sample_if_due()
        if self._record is not None:
            size = min(cache.size, 1e300)
            fields = {
                "usedstorage": cache.used,
                "storagesize": size,
                "numberoffiles": len(cache.files),
            }
            self._record("storage_status", {"storage": cache.name}, fields)

    def job_ended(self, moved: Mapping[str, float], found_cached: bool) -> None:
        self._series.sample_if_due()
        if self._record is not None:
            volume = moved["bytes_from_cache"] + moved["bytes_from_remote"]
            hitrate = moved["bytes_from_cache"] / volume if volume else 0.0
            fields = {"hitrate": hitrate, "volume": volume / GB, "providesfile": int(found_cached)}
            self._record("hitrate_evaluation", {}, fields)

    def _route_changed(self, route: Route) -> None:
        for channel in route.channels:
            fields = {
                "throughput": channel.bandwidth,
                "requested_throughput": channel.bandwidth * channel.transfers,
                "throughput_scale": 1 / max(channel.transfers, 1),
                "no_subscribers": channel.transfers,
            }
            if self._record is not None:
                self._record("pipe_status", {"pipe": channel.name}, fields)

    def finish(self, end: float) -> None:
        self._series.finish(end)
        recorder, sites = self._context.recorder, self._sites
        everywhere = list(self._by_site.values())
        recorder.figures |= _ratios(everywhere)
        for name in "bytes_from_cache", "bytes_from_remote", "bytes_written":
            recorder.figures[name] = sum(recorder.job_columns[name])
        known = [value for value in recorder.job_columns["cpu_efficiency"] if value >= 0]
        recorder.figures["mean_cpu_efficiency"] = sum(known) / len(known) if known else None
        recorder.assumptions["initial_files_without_room"] = sites.left_out
        drone_sites = {drone.sitename or "" for drone in self._context.offer.drones}
        for cache in sites.caches.values():
            ratios = _ratios([self._by_site.get(cache.site, _Requests())])
            recorder.add_row(
                "caches",
                cache=cache.name,
                site=cache.site,
                size_gb=cache.size / GB,
                used_gb=cache.used / GB,
                files=len(cache.files),
                evictions=cache.evictions,
                **{name: nan if value is None else value for name, value in ratios.items()},
            )
            if cache.site not in drone_sites:
                recorder.warnings.append(
                    f"no drone is at the site {cache.site!r} of the cache {cache.name}"
                )
        if not everywhere and not any(self._context.trace.inputs):
            recorder.warnings.append("no job has input files; see workload.access")


def _ratios(parts: list[_Requests]) -> dict[str, float | None]:
    count, asked = sum(part.count for part in parts), sum(part.asked for part in parts)
    return {
        "hit_ratio": sum(part.hits for part in parts) / count if count else None,
        "byte_hit_ratio": sum(part.served for part in parts) / asked if asked else None,
    }
