"""Looking at the words of ClassAd expressions. Parsing and evaluation are the library's job."""

import re
from functools import lru_cache
from math import isfinite
from typing import NamedTuple
from zlib import crc32

from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError
from lapis_sim.support.values import Expression, Value

#: An attribute as the library gets it: an integer, source text, or None if it is absent.
#: As dictionary keys, 1, 1.0 and True would be one value, while ClassAds tell them apart.
Source = int | str | None

#: Attributes that stand in for the wall clock and for `random()`
NOW = "SimulatedTime"
DRONE_DRAW = "SimulatedDraw"
JOB_DRAW = "SimulatedJobDraw"
DRAW_RANGE = 2**31 - 1

_STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(
    rf"""{_STRING}|'(?:[^'\\]|\\.)*'|//[^\n]*|/\*.*?\*/|\d+\.?\d*(?:[eE][+-]?\d+)?|\w+"""
    r"|=\?=|=!=|&&|\|\||\s+|.",
    re.DOTALL,
)
_LITERAL = re.compile(rf"{_STRING}|-?[\d.]+(?:e[+-]?\d+)?|true|false")
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_KEYWORDS = frozenset({"true", "false", "undefined", "error", "is", "isnt"})
_SCOPES = {"my": "my", "self": "my", "target": "target", "other": "target"}
_CLOCK_CALLS = {
    "time": NOW,
    "currenttime": f"absTime({NOW}, 0)",
    "abstime": f"absTime({NOW}, 0)",
    "daytime": f"relTime({NOW} % 86400)",
    "formattime": f"formatTime({NOW})",
}


class Reference(NamedTuple):
    #: "my", "target", or "" for a name that is looked up in both
    scope: str
    #: In lower case; "*" where the expression computes the name
    name: str
    spelling: str


def _tokens(text: str) -> list[str]:
    """The words and signs of the text, with a single space for each gap or comment."""
    tokens: list[str] = []
    for token in _TOKEN.findall(text):
        if not (token.isspace() or token.startswith(("//", "/*"))):
            tokens.append(token)
        elif tokens and tokens[-1] not in (" ", "."):
            tokens.append(" ")
    return tokens


def _words(text: str) -> list[str]:
    return [token for token in _tokens(text) if token != " "]


def _depths(tokens: list[str]) -> list[int]:
    """How many brackets enclose each token."""
    depths, depth = [], 0
    for token in tokens:
        depth -= token in _CLOSING
        depths.append(depth)
        depth += token in _OPENING
    return depths


def check_size(text: str) -> None:
    if len(text) > bounds.EXPRESSION_LENGTH:
        raise InputError(f"an expression is longer than {bounds.EXPRESSION_LENGTH:,} characters")
    if max(_depths(_tokens(text)), default=0) > bounds.EXPRESSION_NESTING:
        raise InputError(f"an expression nests deeper than {bounds.EXPRESSION_NESTING} levels")


def split(text: str, separator: str) -> list[str]:
    """Split at a sign that stands outside all brackets and strings."""
    tokens = _tokens(text)
    parts: list[list[str]] = [[]]
    for token, depth in zip(tokens, _depths(tokens), strict=True):
        if token == separator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return ["".join(part).strip() for part in parts]


def is_open(text: str) -> bool:
    """Whether the text ends inside a bracket."""
    return _depths([*_tokens(text), ""])[-1] > 0


@lru_cache(maxsize=1 << 14)
def clauses(text: str) -> tuple[str, ...]:
    """The conditions that must all be true for the expression to be true."""
    check_size(text)
    tokens = _tokens(text.strip())
    depths = _depths(tokens)
    outer = [token for token, depth in zip(tokens, depths, strict=True) if depth == 0]
    if outer == ["(", ")"]:
        return clauses("".join(tokens[1:-1]))
    if "&&" not in outer or "||" in outer or "?" in outer:
        return () if text.strip().lower() == "true" else (text.strip(),)
    return tuple(clause for part in split(text, "&&") for clause in clauses(part))


@lru_cache(maxsize=1 << 14)
def references(text: str) -> tuple[Reference, ...]:
    """The attributes that the text names.

    The library's `externalRefs` leaves out the clock, and cannot see into `eval`.
    """
    words = ["", "", *_words(text), "", ""]
    found = []
    for index, word in enumerate(words[2:-2], 2):
        name = word.strip("'").lower()
        before, after = words[index - 1], words[index + 1]
        if not (word[0] in "_'" or word[0].isalpha()) or name in _KEYWORDS:
            continue
        if after == "(":
            if name == "eval":
                found.append(Reference("", "*", word))
        elif name in _SCOPES and before != ".":
            if after != ".":
                found.append(Reference(_SCOPES[name], "*", word))
        elif before == "." and (scope := _SCOPES.get(words[index - 2].lower())):
            found.append(Reference(scope, name, f"{words[index - 2]}.{word}"))
        else:
            found.append(Reference("", name, word))
    return tuple(dict.fromkeys(found))


def is_literal(source: Source) -> bool:
    return not isinstance(source, str) or _LITERAL.fullmatch(source) is not None


@lru_cache(maxsize=1 << 14)
def simulated(text: str, in_job: bool = False) -> str:
    """The text with attributes in place of the wall clock and of `random()`."""
    if not re.search("time|random", text, re.IGNORECASE):
        return text
    tokens = _tokens(text)
    depths = _depths(tokens)
    output: list[str] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        name = token.lower()
        opening = index + 1 + (tokens[index + 1 : index + 2] == [" "])
        is_call = tokens[opening : opening + 1] == ["("] and depths[index] in depths[opening + 1 :]
        if is_call and (name == "random" or name in _CLOCK_CALLS):
            closing = depths.index(depths[index], opening + 1)
            argument = simulated("".join(tokens[opening + 1 : closing]).strip(), in_job)
            if name == "random":
                token, index = _draw(f"{text}/{index}", argument or "1.0", in_job), closing
            elif not argument:
                token, index = _CLOCK_CALLS[name], closing
        elif name == "currenttime":
            # Only the drone's ad has the time, and an unscoped name finds it from either side.
            if output[-1:] == ["."] and output[-2:-1] and output[-2].lower() in _SCOPES:
                del output[-2:]
            token = NOW
        output.append(token)
        index += 1
    return "".join(output)


def _draw(place: str, limit: str, in_job: bool) -> str:
    draw = f"{DRONE_DRAW}{crc32(place.encode())}"
    if in_job:
        draw = f"({draw} * {JOB_DRAW} % {DRAW_RANGE})"
    scaled = f"({draw} / {DRAW_RANGE}.0 * ({limit}))"
    return f"(isInteger({limit}) ? int{scaled} : {scaled})"


def from_old_syntax(text: str) -> str:
    """In config files and `-long` output a backslash escapes a quote, and nothing else."""
    return re.sub(r'\\(?!"(?!\s*$))', r"\\\\", text) if "\\" in text else text


def to_source(value: Value, in_job: bool = False) -> Source:
    """A value as ClassAd source."""
    if value is None or (type(value) is int and abs(value) < 1 << 63):
        return value
    if isinstance(value, Expression):
        return simulated(str(value), in_job)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(float(value)) if isfinite(value) else f'real("{value}")'
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\0", "") + '"'

    def item(inner: Value) -> Source:
        return "undefined" if inner is None else to_source(inner, in_job)

    if isinstance(value, list):
        return "{" + ", ".join(str(item(inner)) for inner in value) + "}"
    return "[" + "; ".join(f"{name!r} = {item(inner)}" for name, inner in value.items()) + "]"
