"""From a scenario's `[data]` to the storages and links of a run."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from lapis_sim.data.cache import Cache
from lapis_sim.data.eviction import find_eviction
from lapis_sim.data.network import Channel, Network
from lapis_sim.data.settings import Data, StorageSettings
from lapis_sim.data.storage import StoredFile
from lapis_sim.data.topology import Topology
from lapis_sim.engine.clock import Clock
from lapis_sim.formats.storage_files import read_caches, read_content
from lapis_sim.model.files import whole_bytes
from lapis_sim.support.errors import InputError, suggest


class Sites:
    """The passive part of the data model."""

    def __init__(self, settings: Data, clock: Clock) -> None:
        _check(settings)
        self.settings = settings
        self.network = Network(clock)
        self.topology = Topology(settings.links)
        self.remote: Channel | None = None
        if settings.remote_throughput is not None:
            self.remote = Channel("remote", whole_bytes(settings.remote_throughput))
        self.caches: dict[str, Cache] = {}
        self.origins: list[Cache] = []
        self.caches_at: dict[str, list[Cache]] = {}
        policy = find_eviction(settings.eviction)
        for name, own in _storages(settings):
            if own.kind == "origin":
                self.origins.append(Cache(name, own, policy()))
            else:
                self.caches[name] = cache = Cache(name, own, policy())
                self.caches_at.setdefault(cache.site, []).append(cache)
        if not self.caches and (keys := settings.differing(*_OF_CACHES)):
            raise InputError(f"data.{keys[0]} needs a cache: give --storage FILE, or data.storages")
        #: Initial files that a cache had no room for
        self.left_out = 0
        if settings.content is not None:
            self._fill(Path(settings.content))

    @property
    def channels(self) -> list[Channel]:
        storages = [*self.origins, *self.caches.values()]
        own = [channel for storage in storages for channel in storage.reading + storage.writing]
        return [*([self.remote] if self.remote else []), *self.topology.links.values(), *own]

    def _fill(self, path: Path) -> None:
        rows = list(read_content(path))
        # The recorded times only give the order: all of them lie before the run.
        latest = max((max(row.since, row.last_use) for row in rows), default=0.0) + 1
        for row in rows:
            cache = self.caches.get(row.storage)
            if cache is None:
                raise InputError.at(
                    path,
                    row.line,
                    f"no cache is called {row.storage!r}; {suggest(row.storage, self.caches)}",
                )
            if row.file in cache.files:
                raise InputError.at(path, row.line, f"{row.file} is in {row.storage} twice")
            cache.add(
                StoredFile(
                    row.file, row.stored, row.since - latest, row.last_use - latest, row.uses
                )
            )
        for cache in self.caches.values():
            oldest_first = sorted(
                cache.files.values(), key=lambda file: file.last_use, reverse=True
            )
            while cache.used > cache.size:
                cache.remove(oldest_first.pop())
                self.left_out += 1


_OF_CACHES = (
    "cache_size",
    "cache_throughput",
    "eviction",
    "admit_after",
    "max_file_size",
    "hitrate",
    "content",
)


def _check(settings: Data) -> None:
    if settings.mode == "hitrate":
        unused = settings.differing(
            "content", "eviction", "admit_after", "max_file_size", "cache_size"
        )
    else:
        unused = settings.differing("hitrate")
    if unused:
        raise InputError(f"data.{unused[0]} has no meaning with data.mode = {settings.mode}")


def _storages(settings: Data) -> Iterator[tuple[str, StorageSettings]]:
    """The rows of the file, under the keys of the scenario, under the sizes for all caches."""
    tables = read_caches(Path(settings.storage)) if settings.storage else {}
    for name, own in settings.storages.items():
        stated = {
            key: value for key, value in msgspec.structs.asdict(own).items() if value is not None
        }
        tables[name] = tables.get(name, {}) | stated
    for_all = {"size": settings.cache_size, "read_speed": settings.cache_throughput}
    for name, table in tables.items():
        if table.get("kind") != "origin":
            table |= {key: value for key, value in for_all.items() if value is not None}
        yield name, StorageSettings(**table)
