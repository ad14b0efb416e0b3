"""HTCondor's configuration language: a dump, or a file as an admin wrote it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lapis_sim.formats.text import read_text
from lapis_sim.matching import library
from lapis_sim.matching.config import ASSIGNMENT, bounded, joined
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt

#: The innermost macro
_MACRO = re.compile(r"(?<!\$)\$([A-Za-z_]*)\(((?:[^$()]|\([^$()]*\))*)\)")
_BRANCH = re.compile(r"\s*(if|elif|else|endif)\b(?!\s*=)\s*(.*)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"\s*@?(use|include)\b[^=]*:", re.IGNORECASE)
_NEW_HOST = re.compile(
    r"^(# Configuration from|[ \t]*DAEMON_LIST[ \t]*=(?!.*\$\(DAEMON_LIST))", re.I | re.M
)
_ADVICE = "give the output of condor_config_val -dump -expand"
_WORDS = {"yes": True, "no": False, "t": True, "f": False}


def read_hosts(paths: Iterable[Path], defaults: Mapping[str, str]) -> "list[ConfigFile]":
    """A dump, or a file with a DAEMON_LIST, is another host's. Any other adds to the one before."""
    hosts: list[ConfigFile] = []
    for path in paths:
        text = read_text(path)
        if not hosts or _NEW_HOST.search(text):
            hosts.append(ConfigFile(path, defaults))
        hosts[-1].path = path
        hosts[-1].read(text)
    return hosts


class ConfigFile:
    """One host's knobs.

    :param defaults: the values that they have before any file, by lower-case name
    """

    def __init__(self, path: Path, defaults: Mapping[str, str]) -> None:
        self.path, self._defaults = path, defaults
        self.macros: dict[str, str] = {}
        #: The `use` and `include` lines, which only HTCondor can follow
        self.directives: list[str] = []

    def read(self, text: str) -> None:
        #: For each `if` that is open: whether its branch holds, and whether one has
        branches: list[tuple[bool, bool]] = []
        for line in joined(text).split("\n"):
            if branch := _BRANCH.match(line):
                self._branch(branches, branch[1].lower(), branch[2])
            elif not all(holds for holds, _ in branches):
                continue
            elif _DIRECTIVE.match(line):
                self.directives.append(" ".join(line.split()))
            elif assignment := ASSIGNMENT.match(line):
                self._assign(assignment[1].lower(), assignment[2].strip())

    def _branch(self, branches: list[tuple[bool, bool]], word: str, condition: str) -> None:
        if word != "if" and not branches:
            raise InputError.at(self.path, None, f"has an `{word}` without an `if`")
        done = word != "if" and branches.pop()[1]
        if word != "endif":
            is_open = not done and all(holds for holds, _ in branches)
            holds = is_open and (word == "else" or self._holds(condition))
            branches.append((holds, done or holds))

    def _holds(self, condition: str) -> bool:
        text = self.expand(condition, "").strip()
        if text.startswith("!"):
            return not self._holds(text[1:])
        if defined := re.fullmatch(r"defined\b\s*(\S*)", text, re.IGNORECASE):
            return bool(self.raw(defined[1].lower(), ""))
        value = constant(text or "false")
        if value is None:
            cause = f"cannot tell whether `if {excerpt(condition)}` holds; {_ADVICE}"
            raise InputError.at(self.path, None, cause)
        return bool(value)

    def _assign(self, name: str, value: str) -> None:
        """`X = $(X), more` adds to the value so far."""
        plain = name.partition(".")[2] if name.partition(".")[0] in DAEMONS else name
        for own in dict.fromkeys((name, plain)):
            pattern = re.compile(rf"\$\({re.escape(own)}(?::[^()]*)?\)", re.IGNORECASE)
            earlier = self.macros.get(name, self.raw(plain, ""))
            value = bounded(earlier.join(pattern.split(value))) if "$(" in value else value
        self.macros[name] = value

    def raw(self, name: str, daemon: str) -> str:
        """The daemon's own value goes before the general one."""
        general = self.macros.get(name, self._defaults.get(name, ""))
        return self.macros.get(f"{daemon}.{name}", general)

    def states(self, name: str, daemon: str) -> bool:
        return name in self.macros or f"{daemon}.{name}" in self.macros

    def text(self, name: str, daemon: str) -> str:
        try:
            return self.expand(self.raw(name, daemon), daemon).strip()
        except InputError as error:
            raise InputError.at(self.path, None, f"{name.upper()}: {error}") from None

    def expand(self, text: str, daemon: str, depth: int = 0) -> str:
        """A macro that is not defined stands for nothing."""

        def replacement(macro: re.Match[str]) -> str:
            function, argument = macro[1].upper(), macro[2]
            if not function:
                name, _, default = argument.partition(":")
                return self.raw(name.strip().lower(), daemon) or default
            name = argument.partition(",")[0].strip()
            value = None
            if function in ("INT", "REAL") and depth < 20:
                value = constant(
                    self.expand(self.raw(name.lower(), daemon) or name, daemon, depth + 1)
                )
            if value is None:
                raise InputError(f"{excerpt(macro[0])} cannot be worked out; {_ADVICE}")
            return str(int(value) if function == "INT" else float(value))

        for _ in range(bounds.EXPRESSION_NESTING):
            parts: list[str] = []
            position = 0
            for macro in _MACRO.finditer(text):
                parts += text[position : macro.start()], replacement(macro)
                position = macro.end()
            if not parts:
                return text
            bounded(text[position:], sum(map(len, parts)))
            text = "".join(parts) + text[position:]
        raise InputError(f"the macros in {excerpt(text)} refer to each other without end")


DAEMONS = ("negotiator", "schedd", "startd", "defrag")


def constant(text: str) -> Any:
    """The number or truth value that the text comes to, or None."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        value = library.Evaluator(text, (), ())(())
    except InputError:
        return None
    return value if type(value) in (bool, int, float) and abs(value) < 1e300 else None
