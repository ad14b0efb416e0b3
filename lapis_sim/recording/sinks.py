"""Where monitoring records go."""

import socket
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from lapis_sim.formats.log_lines import Fields, Tags, influx_line, json_line
from lapis_sim.recording.settings import Monitoring
from lapis_sim.results.folder import write_outputs
from lapis_sim.support.errors import InputError

_TIMEOUT = 10.0
_DATAGRAM = 1400
_CHUNK = 1 << 16


class Sink:
    """Sends lines in chunks. After a failure it sends no more, so that the run can go on."""

    def __init__(
        self,
        name: str,
        encode: Callable[[float, str, Tags, Fields], bytes],
        send: Callable[[bytes], object],
        chunk: int = _CHUNK,
    ) -> None:
        self._name, self._encode, self._send, self._chunk = name, encode, send, chunk
        self._pending = bytearray()
        self.error: str | None = None

    def write(self, time: float, name: str, tags: Tags, fields: Fields) -> None:
        if self.error is None:
            line = self._encode(time, name, tags, fields)
            if len(self._pending) + len(line) > self._chunk:
                self.flush()
            self._pending += line

    def flush(self) -> None:
        try:
            if self._pending and self.error is None:
                self._send(bytes(self._pending))
        except OSError as error:
            self.error = f"monitoring to {self._name} broke off: {error.strerror or error}"
        self._pending.clear()


def open_sinks(
    settings: Monitoring, overwrite: bool, inputs: Collection[Path], stack: ExitStack
) -> list[Sink]:
    sinks = []
    if settings.tcp:
        sinks.append(_network_sink("monitoring.tcp", settings.tcp, ("tcp",), json_line, stack))
    if settings.telegraf:
        schemes = ("udp", "tcp")
        sinks.append(
            _network_sink("monitoring.telegraf", settings.telegraf, schemes, influx_line, stack)
        )
    if settings.file == "-":
        sinks.append(
            Sink("standard output", json_line, lambda data: sys.stdout.write(data.decode()))
        )
    elif settings.file:
        write_outputs({Path(settings.file): []}, overwrite, inputs)
        file = stack.enter_context(Path(settings.file).open("wb", buffering=0))  # noqa: SIM115
        sinks.append(Sink(settings.file, json_line, file.write))
    return sinks


def _network_sink(
    key: str,
    address: str,
    schemes: tuple[str, ...],
    encode: Callable[[float, str, Tags, Fields], bytes],
    stack: ExitStack,
) -> Sink:
    try:
        url = urlsplit(address if "://" in address else f"{schemes[0]}://{address}")
        if url.scheme not in schemes or not url.hostname or not url.port:
            raise ValueError("expected HOST:PORT")
        if url.scheme == "tcp":
            connection = stack.enter_context(
                socket.create_connection((url.hostname, url.port), _TIMEOUT)
            )
            return Sink(address, encode, connection.sendall)
        # IPv4 first: with UDP no failed handshake would show that "localhost" listens only there.
        places = socket.getaddrinfo(url.hostname, url.port, type=socket.SOCK_DGRAM)
        family, kind, _, _, place = min(places, key=lambda found: found[0])
        connection = stack.enter_context(socket.socket(family, kind))
        connection.connect(place)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{key}: cannot reach the collector at {address}: {cause}") from None

    def send(datagram: bytes) -> None:
        connection.send(datagram)
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, "nothing listens there")

    return Sink(address, encode, send, _DATAGRAM)
