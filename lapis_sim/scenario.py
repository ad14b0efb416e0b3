"""The typed description of a run, composed of each part's own settings."""

import os
import re
import tomllib
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeGuard

import msgspec

from lapis_sim.data.settings import Data
from lapis_sim.engine.events import Event
from lapis_sim.formats.text import read_text
from lapis_sim.grid.settings import GridSettings
from lapis_sim.parts.estimates.choosing import PREDICTOR, read_choice
from lapis_sim.parts.settings import (
    AdvanceReservation,
    FairShareSettings,
    LimitSettings,
    PlacementSettings,
)
from lapis_sim.pools.settings import PoolSettings
from lapis_sim.recording.settings import Monitoring, ResultSettings
from lapis_sim.scheduling import registry
from lapis_sim.scheduling.slurm import in_scenario
from lapis_sim.settings.functions import stored_name
from lapis_sim.settings.typed import (
    CodeName,
    CodeOrText,
    FilePath,
    Period,
    PositiveCount,
    Seconds,
    Settings,
    convert,
    normal_key,
)
from lapis_sim.support.copies import MEMORY, held
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.workload.settings import Workload

if TYPE_CHECKING:
    from lapis_sim.exports.findings import Findings

FORMAT = 2
#: What a study file has beside a scenario
STUDY_TABLES = ("sweep", "cases", "study")

#: A path, a Polars or pandas frame or a list of dictionaries; or a list of those
Sources = Any
#: The files that a scheduler takes beside its configuration
_BESIDE_CONFIG = ("userprio", *in_scenario.LISTINGS)
#: These take a function
FUNCTION_KEYS = ("scheduler.score", "scheduler.window_order", "scheduler.adapt_with")
#: The scheduler's other settings are checked against its class, when that is known.
_SCHEDULER_PATHS: dict[str, Any] = {
    "name": CodeName,
    "clusters": CodeName | None,
    **dict.fromkeys(("agent", "observation", "window_order", "adapt_with"), CodeName | None),
    "score": CodeOrText | None,
    "config": tuple[FilePath, ...] | None,
    **dict.fromkeys(_BESIDE_CONFIG, FilePath | None),
}
#: Tables whose keys are users' names, and so keep their spelling
_NAMED_TABLES = frozenset(
    "pools attributes where priority_factors groups score_parameters set links storages sites "
    "files columns users shares concurrency partitions nodes accounts qoses rules".split()
)


class Scenario(Settings, frozen=True, kw_only=True):
    """Everything that decides the outcome of a run. `docs/scenario.md` explains each key."""

    format: Literal[2] = 2
    seed: int = 0
    until: Seconds | None = None
    stall_horizon: Period = 7 * 86400.0
    procs: PositiveCount | None = None
    monitor_interval: Seconds = 600.0
    monitors: tuple[CodeName, ...] = ()
    processes: tuple[CodeName, ...] = ()
    events: tuple[Event, ...] = ()
    workload: Workload = msgspec.field(default_factory=Workload)
    pools: dict[str, PoolSettings] = msgspec.field(default_factory=dict)
    #: `name`, and the keyword arguments of that scheduler
    scheduler: dict[str, Any] = msgspec.field(default_factory=dict)
    #: The scheduler's keys that a run wrote out, and that nobody chose
    filled_in: tuple[str, ...] = ()
    limits: LimitSettings = msgspec.field(default_factory=LimitSettings)
    placement: PlacementSettings = msgspec.field(default_factory=PlacementSettings)
    fair_share: FairShareSettings = msgspec.field(default_factory=FairShareSettings)
    reservations: tuple[AdvanceReservation, ...] = ()
    data: Data = msgspec.field(default_factory=Data)
    grid: GridSettings | None = None
    monitoring: Monitoring = msgspec.field(default_factory=Monitoring)
    results: ResultSettings = msgspec.field(default_factory=ResultSettings)

    @classmethod
    def from_dict(cls, keys: Mapping[str, Any], folder: Path = Path()) -> "Scenario":
        """A scenario from nested tables or dotted keys. Paths start at `folder`."""
        tables: dict[str, Any] = {}
        for key, value in keys.items():
            _assign(tables, key, value)
        if isinstance(tables.get("format"), int) and tables["format"] > FORMAT:
            raise InputError(f"format {tables['format']} needs a newer release of lapis-sim")
        if isinstance(tables.get("scheduler"), str):
            tables["scheduler"] = {"name": tables["scheduler"]}
        if tables.get("format") in (1, "1"):
            from lapis_sim.migration import from_format_1

            from_format_1(tables)
        scenario: Scenario = convert(tables, cls, folder=folder)
        scheduler = {
            name: convert(value, _SCHEDULER_PATHS.get(name, Any), f"scheduler.{name}", folder)
            for name, value in scenario.scheduler.items()
        }
        if "estimates" in scheduler:
            scheduler["estimates"] = read_choice(scheduler["estimates"], folder)
        return msgspec.structs.replace(scenario, scheduler=scheduler)

    @classmethod
    def load(cls, path: str | os.PathLike[str], ignore: Container[str] = ()) -> "Scenario":
        """The scenario in a file, or the one that a folder of exports stands for."""
        path = Path(path)
        if path.is_dir():
            return cls.build(path)
        keys = {k: v for k, v in read_toml(path).items() if normal_key(k) not in ignore}
        if any(normal_key(key) in STUDY_TABLES for key in keys):
            raise InputError.at(path, None, "this is a study of many runs; use `lapis-sim sweep`")
        try:
            scenario = cls.from_dict(keys, path.parent)
        except InputError as error:
            raise InputError.at(path, _line_of(path, str(error)), str(error)) from None
        scenario._refuse_logging_to(path)
        return scenario

    @classmethod
    def build(
        cls,
        scenario: "Scenario | str | os.PathLike[str] | None" = None,
        *,
        jobs: Sources = (),
        pool: Sources = (),
        dynamic_pool: Sources = (),
        storage: str | os.PathLike[str] | None = None,
        procs: int | None = None,
        scheduler: str | None = None,
        seed: int | None = None,
        until: float | str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> "Scenario":
        """What `lapis-sim run` builds from its flags, which override the scenario or folder.

        `jobs`, `pool` and `dynamic_pool` take files, frames and lists of dictionaries.
        `settings` maps dotted keys to values, as `--set` does.
        """
        if _is_folder(scenario):
            paths = {"jobs": jobs, "pool": pool, "dynamic_pool": dynamic_pool, "storage": storage}
            values = {"procs": procs, "scheduler": scheduler, "seed": seed, "until": until}
            given: dict[str, Any] = {**paths, **values, "settings": settings}
            return build_with_findings(scenario, **given)[0]
        source = None if isinstance(scenario, Scenario) else scenario
        if not isinstance(scenario, Scenario):
            scenario = cls() if scenario is None else cls.load(scenario)
        changes: dict[str, Any] = {}
        if files := paths_of(jobs, "jobs"):
            changes["workload.files"] = files
        static, dynamic = paths_of(pool, "pool"), paths_of(dynamic_pool, "pool")
        replaced = {False: bool(static) or procs is not None, True: bool(dynamic)}
        kept = {
            n: p for n, p in scenario.pools.items() if not replaced[p.dynamic or bool(p.members)]
        }
        scenario = msgspec.structs.replace(
            scenario, pools=kept, procs=None if replaced[False] else scenario.procs
        )
        if static or dynamic:
            changes["pools"] = _pools_of(static, dynamic, kept)
        flags = {
            "data.storage": storage and os.fspath(storage),
            "procs": procs,
            "scheduler.name": scheduler,
            "seed": seed,
            "until": until,
        }
        changes |= {key: value for key, value in flags.items() if value is not None}
        scenario = scenario.replace(changes).replace(settings or {})
        if source is not None:
            scenario._refuse_logging_to(Path(source))
        return scenario

    def _refuse_logging_to(self, path: Path) -> None:
        if self.monitoring.file == str(path.resolve()):
            raise InputError(f"monitoring.file would replace the input {path}")

    @property
    def inputs(self) -> set[Path]:
        """The files that the scenario names, its code among them."""
        texts = _texts(self.to_dict() | {"monitoring": None})
        paths = (text.rpartition(":")[0] if ".py:" in text else text for text in texts)
        named = {Path(path) for path in paths if os.path.isabs(path) and os.path.isfile(path)}
        pools = (pool.file for pool in self.pools.values())
        confs = named.intersection(
            map(Path, filter(None, (*(self.scheduler.get("config") or ()), *pools)))
        )
        return named.union(*map(in_scenario.included_by, confs))

    def replace(
        self, changes: Mapping[str, Any], folder: Path = Path(), whole: Container[str] = ()
    ) -> "Scenario":
        """A copy with other values for some dotted keys. Their paths start at `folder`.

        A table is merged into the one that is there, unless its key is in `whole`.
        """
        if not changes:
            return self
        tables = self.to_dict()
        chosen = {normal_path(key) for key in changes}
        tables["filled_in"] = [key for key in self.filled_in if f"scheduler.{key}" not in chosen]
        if "scheduler.name" in chosen and "name" in self.scheduler:
            name = next(
                value for key, value in changes.items() if normal_path(key) == "scheduler.name"
            )
            tables["scheduler"] = self._settings_for(tables["scheduler"], name, folder)
        _drop_predictors_defaults(tables, chosen)
        if "scheduler.config" in chosen:  # what the old one gave must not go before the new
            for key in set(tables["filled_in"]) - set(_BESIDE_CONFIG):
                tables["scheduler"].pop(key, None)
        for key, value in changes.items():
            if key in whole and isinstance(value, Mapping):
                _assign(tables, key, None)
            _assign(tables, key, value)
        changed = self.from_dict(tables, folder)
        return self._moving_nodes_to(changed) if "scheduler.config" in chosen else changed

    def _moving_nodes_to(self, changed: "Scenario") -> "Scenario":
        """The pool that one Slurm configuration gave is then that of the other."""
        old, pools = self.scheduler.get("config") or (), changed.pools
        given = [n for n, pool in self.pools.items() if pool.file in old and n in pools]
        if given and (paths := in_scenario.slurm_files(changed.scheduler)):
            file = in_scenario.node_file(in_scenario.read_files(paths))
            moved = [name for name in given if file and pools[name].file in old]
            return changed.replace({"pools": {name: {"file": file} for name in moved}})
        return changed

    def _settings_for(self, own: dict[str, Any], name: Any, folder: Path) -> dict[str, Any]:
        """Another scheduler gets the settings that were chosen, less defaults that it lacks."""
        defaults = registry.defaults_of(registry.find_scheduler(self.scheduler["name"]))
        defaults = _without_none(msgspec.to_builtins(defaults, enc_hook=str))
        usual = {key for key in own if key in defaults and defaults[key] == own[key]}
        if stated := usual - set(self.filled_in):
            with suppress(InputError):  # a class that is given as an object has only a label here
                other = registry.find_scheduler(convert(name, CodeName, "scheduler.name", folder))
                stated &= registry.defaults_of(other).keys()
        return {key: value for key, value in own.items() if key not in usual - stated}

    def to_dict(self) -> dict[str, Any]:
        tables: dict[str, Any] = _without_none(msgspec.to_builtins(self, enc_hook=str))
        return tables

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.to_dict())


def build_with_findings(
    scenario: Scenario | str | os.PathLike[str] | None = None,
    *,
    from_snapshot: bool = False,
    **flags: Any,
) -> tuple[Scenario, "Findings | None"]:
    """`Scenario.build`; for a folder of exports, also what its files were taken for.

    :param from_snapshot: start from the folder's snapshot, if it has one
    """
    if not _is_folder(scenario):
        return Scenario.build(scenario, **flags), None
    from lapis_sim.exports.findings import POOLS, SNAPSHOT
    from lapis_sim.exports.folder import read_folder

    found = read_folder(Path(scenario))
    flags["jobs"] = paths_of(flags.get("jobs", ()), "jobs")
    has_history = "workload.files" in found.keys or flags["jobs"]
    flags["settings"] = settings = dict(flags.get("settings") or {})
    key = next((key for key in settings if normal_path(key) == SNAPSHOT), None)
    if key and str(settings[key]).lower() in ("true", "false"):
        from_snapshot = str(settings.pop(key)).lower() == "true"
        if from_snapshot and not found.snapshot:
            raise InputError(found.lacking("snapshot", "add the output of condor_q or squeue"))
    else:
        from_snapshot = not key and (from_snapshot or not has_history)
    found.settle_snapshot(from_snapshot)
    keys = found.keys | {POOLS: _pools_of(found.keys.get(POOLS, []), [], ())}
    # Nobody chose these, so a scheduler that has no use for them may go without.
    filled_in = [key.partition(".")[2] for key in keys if key.startswith("scheduler.")]
    built = Scenario.build(Scenario.from_dict(keys | {"filled_in": filled_in}), **flags)
    if not (built.workload.files or built.workload.snapshot):
        advice = "add the output of `condor_history -long` or of sacct, or give --jobs"
        raise InputError(found.lacking("jobs", advice))
    if not (built.pools or built.procs or built.grid):
        advice = (
            "add the output of `condor_status -long` or a slurm.conf, or give --pool or --procs"
        )
        raise InputError(found.lacking("machines", advice))
    for key, cause in found.undecided.items():
        table, _, name = key.partition(".")
        if name not in built.to_dict()[table]:
            raise InputError(f"{found.folder}: {cause}; remove one, or choose with --set {key}=")
    return built, found


def _drop_predictors_defaults(tables: dict[str, Any], chosen: set[str]) -> None:
    """Another predictor gets only the settings that were chosen."""
    if "estimates" in tables["filled_in"] and any(k.startswith(f"{PREDICTOR}.") for k in chosen):
        tables["filled_in"].remove("estimates")
        tables["scheduler"].pop("estimates", None)
    if chosen.isdisjoint((PREDICTOR, f"{PREDICTOR}.name")):
        return
    own = tables["scheduler"].get("estimates")
    for key in [key for key in tables["filled_in"] if key.startswith("estimates.")]:
        tables["filled_in"].remove(key)
        if isinstance(own, dict):
            own.pop(key.partition(".")[2], None)


def _is_folder(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError.at(path, None, f"not a TOML file: {error}") from None
    except RecursionError:
        raise InputError.at(path, None, "the TOML nests too deeply") from None


def parse_setting(text: str) -> tuple[str, Any]:
    """A key and a value from `KEY=VALUE`. A value that is not TOML is text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as scheduler.interval=30, not {text!r}")
    try:
        parsed = tomllib.loads(f"value = {value}")
    except (tomllib.TOMLDecodeError, RecursionError):
        return key.strip(), value
    return key.strip(), parsed["value"] if len(parsed) == 1 and "#" not in value else value


def normal_path(key: str) -> str:
    """A dotted key as the scenario spells it."""
    path, is_name = [], False
    for part in key.split("."):
        path.append(part if is_name else normal_key(part))
        is_name = not is_name and path[-1] in _NAMED_TABLES
    return ".".join(path)


def _assign(tables: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. A table is merged into the one that is there."""
    _merge(tables, normal_path(key).split("."), value)


def _merge(tables: dict[str, Any], path: list[str], value: Any, above: str = "") -> None:
    name, *rest = path
    value = value if rest else with_copies(above + name, value)
    is_predictor = above + name == PREDICTOR
    if is_predictor and isinstance(tables.get(name), dict) and isinstance(value, str):
        rest = rest or ["name"]
    if not rest and not isinstance(value, Mapping):
        tables[name] = value.isoformat() if isinstance(value, date | time) else value
        return
    if not isinstance(tables.get(name), dict):
        is_named = (name == "scheduler" or is_predictor) and tables.get(name) is not None
        tables[name] = {"name": tables[name]} if is_named else {}
    if rest:
        return _merge(tables[name], rest, value, f"{above}{name}.")
    for key, item in value.items():
        spelled = normal_key(key) if name == "scheduler" or is_predictor else key
        _merge(tables[name], [spelled], item, f"{above}{name}.")


def _without_none(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(MEMORY):
        return held(value) or value  # so that the tables keep their copies alive
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def paths_of(sources: Sources, what: str) -> list[str]:
    """What is in memory is copied as it is now. `what` is "jobs" or "pool"."""
    if sources is None or isinstance(sources, str | os.PathLike):
        return [] if sources is None else [os.fspath(sources)]
    if type(sources) in (list, tuple) and all(isinstance(each, str) for each in sources):
        return list(sources)
    from lapis_sim.formats.frames import copy_of, is_frame

    if is_frame(sources) or isinstance(sources, Mapping):
        return [copy_of(sources, what)]
    if isinstance(sources, bytes) or not isinstance(sources, Iterable):
        expected = "a path, a Polars or pandas frame, or a list of dictionaries"
        raise InputError(f"{what} cannot be {excerpt(sources)}: expected {expected}")
    items = list(sources)
    if items and isinstance(items[0], Mapping):
        return [copy_of(items, what)]
    return [path for item in items for path in paths_of(item, what)]


def with_copies(key: str, value: Any) -> Any:
    """The value of a dotted key, with a path or name in place of what is in memory."""
    if value is None or isinstance(value, str | int | float | os.PathLike):
        return value
    if key in FUNCTION_KEYS and callable(value):
        return stored_name(key, value)
    if key == "workload.files":
        return paths_of(value, "jobs")
    if re.fullmatch(r"pools\.[^.]+\.file", key):
        paths = paths_of(value, "pool")
        return paths[0] if len(paths) == 1 else paths
    return value


def _pools_of(static: list[str], dynamic: list[str], taken: Container[str]) -> dict[str, Any]:
    """A pool for each file, named after it."""
    pools: dict[str, Any] = {}
    for number, file in enumerate([*static, *dynamic], 1):
        name = Path(file).name.split(".")[0] or "pool"
        while name in pools or name in taken:
            name += str(number)
        pools[name] = {"file": file, "dynamic": number > len(static)}
    return pools


def _line_of(path: Path, message: str) -> int | None:
    """The line that sets the key with which a message begins, if only one can be meant."""
    key = re.match(r"(?:unknown key ')?([\w.-]+)", message)
    name = re.escape(key[1].rpartition(".")[2]) if key else "$^"
    lines = enumerate(read_text(path).split("\n"), 1)
    found = [n for n, line in lines if re.match(rf"[\s\[]*([\w-]+\.)*{name}\s*[=\]]", line, re.I)]
    return found[0] if len(found) == 1 else None
