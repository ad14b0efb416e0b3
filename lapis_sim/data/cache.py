"""A storage that evicts files to make room for new ones."""

from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

from lapis_sim.data.eviction import Eviction
from lapis_sim.data.settings import StorageSettings
from lapis_sim.data.storage import Storage, StoredFile


class Cache(Storage):
    """It is never over its size, and never evicts a file that is pinned."""

    def __init__(self, name: str, settings: StorageSettings, policy: Eviction) -> None:
        super().__init__(name, settings)
        self.policy = policy
        self.evictions = 0
        #: (key, turn, file) of the files that may be evicted, and a heap with stale ones too
        self._order: list[tuple[Any, int, StoredFile]] = []
        self._entries: dict[StoredFile, tuple[Any, int, StoredFile]] = {}
        self._turns = count()
        self._evictable = 0.0

    def add(self, file: StoredFile) -> None:
        super().add(file)
        self._rank(file)

    def remove(self, file: StoredFile) -> None:
        super().remove(file)
        self._unrank(file)

    def _rank(self, file: StoredFile) -> None:
        if (key := self.policy.key(file)) is not None:
            self._entries[file] = entry = key, next(self._turns), file
            heappush(self._order, entry)
            if len(self._order) > 2 * len(self._entries) + 64:
                self._order = list(self._entries.values())
                heapify(self._order)
            self._evictable += 0 if file.pins else file.size

    def _unrank(self, file: StoredFile) -> None:
        if self._entries.pop(file, None) is not None:
            self._evictable -= 0 if file.pins else file.size

    def use(self, file: StoredFile, now: float) -> None:
        self._unrank(file)
        file.last_use, file.uses = now, file.uses + 1
        self._rank(file)

    def pin(self, file: StoredFile, change: int) -> None:
        """Add a pin, or with -1 take one away."""
        was_free = not file.pins
        file.pins += change
        if file in self._entries and was_free != (not file.pins):
            self._evictable += -file.size if was_free else file.size

    def make_room(self, needed: float) -> bool:
        """Evict until so many bytes are free. If that cannot be, nothing is evicted."""
        if needed - (self.size - self.used) > self._evictable:
            return False
        pinned = []
        while needed > self.size - self.used:
            entry = heappop(self._order)
            file = entry[2]
            if self._entries.get(file) is not entry:
                continue
            if file.pins:
                pinned.append(entry)
            else:
                self.remove(file)
                self.evictions += 1
        for entry in pinned:
            heappush(self._order, entry)
        return True

    def store(self, name: str, size: float, now: float) -> bool:
        """Hold at least the first `size` bytes of the file, if there can be room for them."""
        file = self.files.get(name)
        if file is None:
            if has_room := self.make_room(size):
                self.add(StoredFile(name, size, now, now))
            return has_room
        self.pin(file, 1)
        has_room = self.make_room(size - file.size)
        self.pin(file, -1)
        if has_room and size > file.size:
            self._unrank(file)
            self.used += size - file.size
            file.size = size
            self._rank(file)
        return has_room
