"""The settings of `htcondor` that a site's configuration gives, and an account of the rest."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lapis_sim.scheduling.condor import knobs
from lapis_sim.scheduling.condor.config_files import DAEMONS, ConfigFile, constant, read_hosts
from lapis_sim.scheduling.condor.knobs import OVERRIDE, TEXT, VALUE, Rule
from lapis_sim.scheduling.condor.settings import NegotiatorSettings
from lapis_sim.settings.typed import FilePath, convert
from lapis_sim.support.errors import InputError

_LIMIT_OF_SET = "concurrency_limit_default_"


class Knob(NamedTuple):
    name: str
    #: The keys that lead to the setting
    path: tuple[str, ...]
    #: None if the files have a value that cannot be modelled
    value: Any


class SiteConfig:
    """Of several files, a knob comes from one whose DAEMON_LIST has the daemon that reads it."""

    def __init__(self, files: Any) -> None:
        paths: tuple[str, ...] = convert(files, tuple[FilePath, ...], "scheduler.config")
        self._files = read_hosts(map(Path, paths), knobs.DEFAULTS)
        for file in self._files:
            if not any(map(_bears, map(_plain, file.macros))):
                cause = "holds no setting that is known; expected condor_config_val -dump"
                raise InputError.at(file.path, None, cause)
        #: Knobs that have several values on the hosts that read them
        self._disputed: list[str] = []
        self._knobs = list(self._read())

    def _stating(self, name: str, daemon: str) -> list[ConfigFile]:
        hosts = [f for f in self._files if daemon in f.raw("daemon_list", "").lower()]
        return [file for file in hosts or self._files if file.states(name.lower(), daemon)]

    def _text(self, name: str, daemon: str) -> str:
        """Empty if no file states it. A value that is not the default goes first."""
        stating, knob = self._stating(name, daemon), name.lower()
        stating.sort(key=lambda file: _is_default(file, knob, daemon))
        texts = [file.text(knob, daemon) for file in stating]
        for file, text in zip(stating, texts, strict=True):
            if text != texts[0] and not _is_default(file, knob, daemon):
                self._disputed.append(f"{name} of {file.path.name}")
        return texts[0] if texts else ""

    def _rules(self) -> Iterator[tuple[str, str, Rule]]:
        for daemon, rules in knobs.MODELLED.items():
            yield from ((name, daemon, rule) for name, rule in rules.items())
        for name in dict.fromkeys(_plain(name) for file in self._files for name in file.macros):
            if name.startswith(_LIMIT_OF_SET):
                limit = f"default_{name.removeprefix(_LIMIT_OF_SET)}"
                yield name.upper(), "negotiator", Rule(f"concurrency_limits {limit}")
            elif name.endswith("_limit"):
                yield name.upper(), "negotiator", Rule(f"concurrency_limits {name[:-6]}")
        for group in self._groups():
            has_quota = self._text(f"GROUP_QUOTA_{group}", "negotiator")
            for knob, key in knobs.OF_GROUP.items():
                if not (has_quota and key == "dynamic_quota"):  # the static one wins
                    yield f"{knob}_{group}", "negotiator", Rule(f"groups {group} {key}")

    def _groups(self) -> list[str]:
        """HTCondor passes over a group whose parent is not listed."""
        names = re.findall(r"[^,\s]+", self._text("GROUP_NAMES", "negotiator").lower())
        parts = {name: name.split(".") for name in names}
        return [
            name
            for name, own in parts.items()
            if all(".".join(own[:depth]) in parts for depth in range(1, len(own)))
        ]

    def _read(self) -> Iterator[Knob]:
        groups = self._groups()
        yield from (Knob("GROUP_NAMES", ("groups", group), {}) for group in groups)
        listed = re.findall(r"[^,\s]+", self._text("GROUP_NAMES", "negotiator").lower())
        self._disputed += [f"GROUP_NAMES: {name}" for name in listed if name not in groups]
        if constant(self._text("NEGOTIATOR_USE_SLOT_WEIGHTS", "negotiator") or "true") is False:
            yield Knob("NEGOTIATOR_USE_SLOT_WEIGHTS", ("slot_weight",), "1")
        if not _same(self._text("WANT_SUSPEND", "startd"), ""):
            yield Knob("", ("preempt",), "false")  # it would follow a suspension
        for name, daemon, rule in self._rules():
            try:
                text = self._text(name, daemon)
            except InputError:
                if not name.endswith("_LIMIT"):  # most of those are no concurrency limits
                    raise
                text = "undefined"
            if not text and name in knobs.WHEN_EMPTY and self._stating(name, daemon):
                text = knobs.WHEN_EMPTY[name]
            path = tuple(rule.setting.split())
            value = _value(text, rule) if text else None
            if not _is_allowed(path, value) or (daemon == "defrag" and not self._defragments()):
                value = None
            if text and not (
                _same(text, rule.default) and (value is None or rule.kind == OVERRIDE)
            ):
                yield Knob(name, path, value)

    def _defragments(self) -> bool:
        daemons = [file.raw("daemon_list", "").lower() or "defrag" for file in self._files]
        is_on = constant(self._text("DEFRAG_INTERVAL", "defrag") or "1") != 0
        return is_on and any("defrag" in each for each in daemons)

    def complete(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, filled in from the knobs wherever they are silent."""
        for key in "groups", "concurrency_limits":
            if isinstance(settings.get(key), Mapping):
                settings[key] = {str(name).lower(): own for name, own in settings[key].items()}
        for knob in self._knobs:
            table = settings
            for key in knob.path[:-1]:
                table = table.setdefault(key, {})
            has_quota = knob.path[-1].endswith("quota") and table.keys() & {
                "quota",
                "dynamic_quota",
            }
            if knob.value is not None and not has_quota:
                table.setdefault(knob.path[-1], knob.value)
        return settings

    def usage(self, settings: Any, limits: Collection[str], real_slots: bool) -> dict[str, Any]:
        """For the summary: the knobs that were used, with their values, and those that were not.

        Many knobs end in _LIMIT; only the `limits` that jobs name are concurrency limits.
        """
        used: dict[str, Any] = {}
        unused = []
        for knob in self._knobs:
            if not knob.name or (knob.name.endswith("_LIMIT") and knob.path[-1] not in limits):
                continue
            value: Any = settings
            for key in knob.path:
                value = value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)
            overridden = knob.path == ("retirement",) and settings.retirement_time is not None
            if knob.name == "GROUP_NAMES":
                used[knob.name] = f"{used.get(knob.name, '')} {knob.path[-1]}".strip()
            elif knob.value is not None and value == knob.value and not overridden:
                used[knob.name] = knob.value
            else:
                unused.append(knob.name)
        for name in self._others():
            if real_slots and name in knobs.IN_SLOT_ADS:
                used[name.upper()] = "as in the slots' ads"
            else:
                unused.append(name.upper())
        directives = [line for file in self._files for line in file.directives]
        return {
            "config_used": used,
            "config_not_used": list(dict.fromkeys(unused + self._disputed + directives)),
        }

    def _others(self) -> Iterator[str]:
        """Those that bear on scheduling, are not modelled, and differ from their defaults."""
        read = {knob.name.lower() for knob in self._knobs} | {"group_names"}
        read |= {name.lower() for name, _, _ in self._rules()}
        for file in self._files:
            for written in file.macros:
                name = _plain(written)
                daemon = written.removesuffix(name).rstrip(".")
                if name not in read and _bears(name) and not _is_default(file, name, daemon):
                    yield name
                elif (prefix := knobs.NARROWING.match(name)) and not name.endswith("_limit"):
                    general = name[prefix.end() :]
                    if _bears(general) and file.macros[written] != file.raw(general, ""):
                        yield name


def _is_allowed(path: tuple[str, ...], value: Any) -> bool:
    for key in reversed(path):
        value = {key: value}
    try:
        convert(value, NegotiatorSettings)
    except InputError:
        return False
    return True


def _plain(name: str) -> str:
    """Without the daemon before it."""
    daemon, _, rest = name.partition(".")
    return rest if rest and daemon in DAEMONS else name


def _bears(name: str) -> bool:
    bearing = knobs.BEARING.fullmatch(name) and not knobs.HARMLESS.fullmatch(name)
    return bool(bearing) or name in knobs.DEFAULTS or name.endswith("_limit")


def _is_default(file: ConfigFile, name: str, daemon: str) -> bool:
    try:
        usual = file.expand(knobs.DEFAULTS.get(name, ""), daemon)
        return not file.raw(name, daemon) or _same(file.text(name, daemon), usual)
    except InputError:
        return False


def _same(text: str, usual: str) -> bool:
    if "".join(text.lower().split()) == "".join(usual.lower().split()):
        return True
    value = constant(text) if text else None
    return value is not None and value == (constant(usual) if usual else 0)


def _value(text: str, rule: Rule) -> Any:
    if rule.kind == VALUE:
        value = constant(text)
        if value is not None and rule.setting == "claim_worklife":
            return max(value, -1)
        is_count = rule.setting.split()[-1].startswith(("max_", "allocation"))
        if value is not None and (is_count or rule.setting.startswith("concurrency")):
            return (
                None if value < 0 or isinstance(value, bool) else int(value) if is_count else value
            )
        return value
    if rule.kind in (TEXT, OVERRIDE):
        return text
    match = re.fullmatch(rule.kind, text.replace(" ", ""), re.IGNORECASE)
    return int(match[1]) if match else None
