"""Where a job's file comes from, and where it is kept afterwards."""

from collections import Counter
from fnmatch import fnmatchcase
from typing import Any
from zlib import crc32

from lapis_sim.data.cache import Cache
from lapis_sim.data.network import Channel, Route
from lapis_sim.data.sites import Sites
from lapis_sim.data.storage import Storage
from lapis_sim.model.files import GB, FileUse
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo


class Sources:
    def __init__(self, sites: Sites) -> None:
        self._sites, self._settings = sites, sites.settings
        self._by_rate = sites.settings.mode == "hitrate"
        self._ways: Memo[Any, list[tuple[Route, float]]] = Memo(self._find_ways)
        self._requests: Counter[tuple[str, str]] = Counter()
        self._holders: Memo[str, tuple[Storage, ...]] = Memo(
            lambda name: tuple(
                origin
                for origin in sites.origins
                if any(fnmatchcase(name, p) for p in origin.settings.holds)
            )
        )

    def hit_chance(self, file: FileUse, cache: Cache) -> float:
        for stated in cache.settings.hitrate, self._settings.hitrate:
            if stated is not None:
                return stated
        rates = dict(file.hitrates)
        return rates.get(cache.name, rates.get(cache.site, 0.0))

    def cached(self, file: FileUse, site: str) -> tuple[Cache | None, float]:
        """The site's best cache for the file, and the bytes to be expected from it."""
        best, most = None, 0.0
        for cache in self._sites.caches_at.get(site, ()):
            if self._by_rate:
                amount = self.hit_chance(file, cache) * file.used
            elif (stored := cache.files.get(file.name)) is not None:
                amount = stored.size if stored.size < file.used else file.used
            else:
                continue
            if (
                best is None
                or amount > most
                or (amount == most and self._time(cache, file) < self._time(best, file))
            ):
                best, most = cache, amount
        return best, most

    def _time(self, cache: Cache, file: FileUse) -> float:
        return cache.settings.access_time + self._sites.network.route(cache.reading).expected_time(
            file.used
        )

    def keeper(self, file: FileUse, site: str, holder: Cache | None) -> Cache | None:
        """The cache that is to store a file which was missed, if any will.

        That is the one with a part of it, else the first with room, else one by the file's name.
        """
        caches, settings = self._sites.caches_at.get(site), self._settings
        if not caches or self._by_rate:
            return None
        if holder is None:
            holder = next((cache for cache in caches if cache.used + file.used <= cache.size), None)
        if holder is None:
            point = crc32(file.name.encode()) / 2**32 * sum(cache.size for cache in caches)
            holder = next(
                (cache for cache in caches if (point := point - cache.size) < 0), caches[-1]
            )
        self._requests[site, file.name] += 1
        requests = self._requests[site, file.name]
        too_large = settings.max_file_size is not None and file.size > settings.max_file_size * GB
        admitted = (
            requests >= settings.admit_after
            and not too_large
            and holder.policy.admits(file, requests)
        )
        return holder if admitted else None

    def _find_ways(
        self, key: tuple[tuple[Storage, ...], str, bool, Cache | None]
    ) -> list[tuple[Route, float]]:
        origins, site, writes, keeper = key
        ways: list[tuple[tuple[Channel, ...], float]] = [
            ((origin.writing if writes else origin.reading) + path, origin.settings.access_time)
            for origin in origins
            for path in self._sites.topology.paths(origin.site, site)
        ]
        ways += [((self._sites.remote,), 0.0)] if self._sites.remote else []
        tail = keeper.writing if keeper else ()
        return [(self._sites.network.route(way + tail), delay) for way, delay in ways]

    def remote(
        self, name: str | None, size: float, site: str, keeper: Cache | None = None
    ) -> tuple[Route, float]:
        """The route that promises to be quickest now, and its delay. No name stands for output."""
        origins = (
            self._holders[name] if name and self._sites.origins else tuple(self._sites.origins)
        )
        ways = self._ways[origins, site, name is None, keeper]
        if len(ways) == 1:
            return ways[0]
        if not ways:
            wanted = "takes output" if name is None else f"holds {name}"
            raise InputError(
                f"no origin that {wanted} can be reached from the site {site!r}; "
                "add links, or data.remote_throughput"
            )
        return min(ways, key=lambda way: way[1] + way[0].expected_time(size))
