"""Which files a cache takes in, and which it lets go first."""

from typing import Any

from lapis_sim.data.storage import StoredFile
from lapis_sim.model.files import FileUse
from lapis_sim.settings import plugins

BUILT_IN = {
    "lru": f"{__name__}:Eviction",
    "fifo": f"{__name__}:Fifo",
    "lfu": f"{__name__}:Lfu",
    "size": f"{__name__}:Largest",
    "lapis": f"{__name__}:OldAndRare",
}


class Eviction:
    """Least recently used. Each cache has an instance of its own."""

    def key(self, file: StoredFile) -> Any:
        """The lowest goes first, and None never. Asked when a file is stored and at each use.

        Among equal keys, the file whose key was asked for longest ago goes first.
        """
        return file.last_use

    def admits(self, file: FileUse, requests: int) -> bool:
        """Whether to store a file that has just been read, and was asked for so often in all."""
        return True


class Fifo(Eviction):
    def key(self, file: StoredFile) -> Any:
        return file.since, file.number


class Lfu(Eviction):
    def key(self, file: StoredFile) -> Any:
        return file.uses, file.last_use


class Largest(Eviction):
    def key(self, file: StoredFile) -> Any:
        return -file.size, file.last_use


class OldAndRare(Eviction):
    """LAPIS's rule: the oldest of the files that were used fewer than three times."""

    def key(self, file: StoredFile) -> Any:
        return (file.since, file.number) if file.uses < 3 else None


def find_eviction(name: str) -> type[Eviction]:
    return plugins.load_subclass(name, "eviction", Eviction, BUILT_IN, "data.eviction")
