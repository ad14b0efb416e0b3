"""Storage elements, and the files in them."""

from dataclasses import dataclass
from math import inf

from lapis_sim.data.network import Channel
from lapis_sim.data.settings import StorageSettings
from lapis_sim.model.files import whole_bytes


@dataclass(slots=True, eq=False)
class StoredFile:
    name: str
    #: The bytes that are here, which may be only the first part of the file
    size: float
    since: float
    last_use: float
    uses: int = 1
    #: How many readers, or reservations, need it to stay
    pins: int = 0
    #: Its place in the order in which the storage got its files
    number: int = 0


class Storage:
    """Passive: it has a size, speeds and files, and others decide what goes in and out."""

    def __init__(self, name: str, settings: StorageSettings) -> None:
        self.name = name
        self.settings = settings
        self.site = settings.site or ""
        self.size = inf if settings.size is None else whole_bytes(settings.size)
        self.reading = _channel(f"{name} read", settings.read_speed)
        self.writing = _channel(f"{name} write", settings.write_speed)
        self.files: dict[str, StoredFile] = {}
        self.used = 0.0
        self._added = 0

    def add(self, file: StoredFile) -> None:
        self.files[file.name] = file
        file.number = self._added = self._added + 1
        self.used += file.size

    def remove(self, file: StoredFile) -> None:
        del self.files[file.name]
        self.used -= file.size


def _channel(name: str, speed: float | None) -> tuple[Channel, ...]:
    """None, if the speed is no limit."""
    return () if speed is None else (Channel(name, whole_bytes(speed)),)
