"""What a Slurm configuration means for a scenario, under any scheduler. Every run imports this."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lapis_sim.formats.dates import Dates, zone_if_named
from lapis_sim.formats.slurm_kinds import Kind, kind_of_file
from lapis_sim.model.trace import Trace
from lapis_sim.pools.settings import PoolSettings
from lapis_sim.support.errors import InputError
from lapis_sim.workload.settings import Workload

if TYPE_CHECKING:
    from lapis_sim.formats.slurm_config import SlurmConfig

LISTINGS = ("associations", "qos", "reservations")
#: From a date of the site's files and some seconds after it, to the Unix time in the run
DateReader = Callable[[str, float], float]


def slurm_files(scheduler: Mapping[str, Any]) -> list[Path]:
    """The files of `scheduler.config`, if they are Slurm's."""
    paths = [Path(file) for file in scheduler.get("config") or ()]
    return paths if any(path.is_file() and kind_of_file(path) for path in paths) else []


def read_files(paths: Iterable[Path]) -> "SlurmConfig":
    from lapis_sim.formats.slurm_config import read_config

    return read_config(paths)


def conf_among(pools: Iterable[PoolSettings]) -> str | None:
    """The first pool file that is a slurm.conf."""
    files = (pool.file for pool in pools if pool.file)
    return next((file for file in files if kind_of_file(Path(file)) is Kind.CONF), None)


def included_by(path: Path) -> dict[Path, str]:
    """For a slurm.conf the files that it includes, each with the place for a copy beside it."""
    with suppress(InputError):  # a run says what is wrong
        if kind_of_file(path) in (Kind.CONF, Kind.GRES):
            from lapis_sim.formats.slurm_conf import ConfFile

            return ConfFile(path).included
    return {}


def node_file(config: "SlurmConfig") -> str | None:
    if config.node_file is None and config.missing_includes:
        raise config.lack_of_includes()
    return str(config.node_file) if config.node_file else None


def date_reader(workload: Workload, trace: Trace) -> DateReader:
    """Dates move as the submits do."""

    def read(text: str, delay: float) -> float:
        dates = Dates(zone_if_named(trace.timezone), lambda: [text])
        time = float(text) if text.isdecimal() else dates.read(text)
        return trace.epoch + workload.start + (time + delay - trace.origin) * workload.density

    return read
