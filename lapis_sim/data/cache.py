"""A storage that evicts files to make room for new ones."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from sortedcontainers import SortedList

from lapis_sim.data.eviction import Eviction
from lapis_sim.data.settings import StorageSettings
from lapis_sim.data.storage import Storage, StoredFile


class Cache(Storage):
    """It is never over its size, and never evicts a file that is pinned."""

    def __init__(self, name: str, settings: StorageSettings, policy: Eviction) -> None:
        super().__init__(name, settings)
        self.policy = policy
        self.evictions = 0
        #: (key, turn, file) of the files that the policy may evict
        self._order = SortedList()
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
            self._order.add(entry)
            self._evictable += 0 if file.pins else file.size

    def _unrank(self, file: StoredFile) -> None:
        if (entry := self._entries.pop(file, None)) is not None:
            self._order.remove(entry)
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

    def victims(self, needed: float) -> list[StoredFile] | None:
        """The files that must go for so many bytes to be free; None if that cannot be."""
        lacking, victims = needed - (self.size - self.used), []
        if lacking > self._evictable:
            return None
        unpinned: Iterator[StoredFile] = (file for _, _, file in self._order if not file.pins)
        while lacking > 0:
            victims.append(next(unpinned))
            lacking -= victims[-1].size
        return victims

    def store(self, name: str, size: float, now: float) -> bool:
        """Hold at least the first `size` bytes of the file. If that cannot be, nothing is evicted."""
        file = self.files.get(name)
        if file is not None:
            if file.size >= size:
                return True
            self.pin(file, 1)
        victims = self.victims(size - (file.size if file else 0))
        for victim in victims or ():
            self.remove(victim)
            self.evictions += 1
        if file is not None:
            self.pin(file, -1)
        if victims is None:
            return False
        if file is None:
            self.add(StoredFile(name, size, now, now))
        else:
            self._unrank(file)
            self.used += size - file.size
            file.size = size
            self._rank(file)
        return True
