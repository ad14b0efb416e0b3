"""Ads and expressions as admins write them: in config files, submit files or ClassAd syntax."""

import re
from collections.abc import Iterator, Mapping

from lapis_sim.matching.text import from_old_syntax, is_open, split
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.values import Expression

ASSIGNMENT = re.compile(r"\s*(?:\+|MY\.)?([A-Za-z_][\w.]*)\s*=(?![=?!])\s*(.*)", re.I | re.DOTALL)
_BLOCK = re.compile(r"^[ \t]*([\w.]+)[ \t]*@=(\w+)[ \t]*\n(.*?)^[ \t]*@\2[ \t]*$", re.M | re.DOTALL)
_MACRO = re.compile(r"\$\(([\w.]+)(?::([^()]*))?\)")
_CALL = re.compile(r'"(?:[^"\\]|\\.)*"|([A-Za-z_]\w*)\s*\(')
_UNITS = {"minute": "60", "hour": "3600"}
#: Settings that list which of the others to publish. Here all of them are published.
_LISTS = frozenset({"startd_attrs", "startd_exprs", "submit_attrs", "submit_exprs"})


def read_ad(text: str, key: str) -> dict[str, Expression]:
    """The checked attributes that lines of `Name = expression` define, by lower-case name."""
    try:
        text = text.strip()
        if text.startswith("[") and text.endswith("]"):
            text = text[1:-1].replace("\n", " ")
        macros = read_macros(text, separator=";")
        return {
            name: _checked(expand(value, macros))
            for name, value in macros.items()
            if name not in _LISTS and value
        }
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def read_expression(text: str, key: str) -> Expression | None:
    """One checked expression. It may be pasted with its `NAME =`, after the macros it uses."""
    statements = list(_statements(text))
    if not statements:
        return None
    if not ASSIGNMENT.match(statements[0]):
        text = "Expression = " + " ".join(statements)
    return next(reversed(read_ad(text, key).values()), None)


def read_macros(text: str, separator: str | None = None) -> dict[str, str]:
    """The assignments of an HTCondor config text, unexpanded. The last one of a name holds."""
    macros: dict[str, str] = {}
    for line in _statements(text):
        for statement in filter(None, split(line, separator)) if separator else [line]:
            assignment = ASSIGNMENT.match(statement)
            if assignment is None:
                raise InputError(
                    f"{excerpt(statement)} is not of the form `Name = expression`, "
                    "such as `Requirements = TARGET.Cpus > 1`"
                )
            name = assignment[1].lower()
            # `START = $(START) && ...` extends the value so far, which by default is true.
            earlier = macros.pop(name, "true" if name in ("start", "requirements") else "")
            own_macro = re.compile(rf"\$\({re.escape(name)}\)", re.I)
            macros[name] = bounded(earlier.join(own_macro.split(assignment[2].strip())))
    return macros


def expand(text: str, macros: Mapping[str, str]) -> str:
    """Replace each `$(NAME)` and `$(NAME:default)`."""

    def replacement(macro: re.Match[str]) -> str:
        name = macro[1].lower()
        value = macros.get(name, macro[2] if macro[2] is not None else _UNITS.get(name))
        if value is None:
            raise InputError(f"{macro[0]} is not defined; paste the line that defines it too")
        return value

    for _ in range(bounds.EXPRESSION_NESTING):
        if not _MACRO.search(text):
            return text
        bounded(text, extra=sum(len(replacement(macro)) for macro in _MACRO.finditer(text)))
        text = _MACRO.sub(replacement, text)
    raise InputError(f"the macros in {excerpt(text)} refer to each other without end")


def bounded(text: str, extra: int = 0) -> str:
    if len(text) + extra > bounds.EXPRESSION_LENGTH:
        raise InputError(f"an expression is longer than {bounds.EXPRESSION_LENGTH:,} characters")
    return text


def joined(text: str) -> str:
    """Without comments, and with each block or continued line on one line."""
    text = re.sub(r"^[ \t]*#.*\n?", "", text.replace("\r\n", "\n"), flags=re.M)
    text = _BLOCK.sub(lambda block: f"{block[1]} = " + block[3].replace("\n", " "), text)
    return re.sub(r"\\[ \t]*\n", " ", text)


def _statements(text: str) -> Iterator[str]:
    """The lines, joined where one plainly goes on in the next."""
    pending = ""
    for line in filter(str.strip, joined(text).split("\n")):
        goes_on = line.lstrip().startswith(("&&", "||", "?", ":")) or pending.endswith(("&&", "||"))
        if pending and not (goes_on or (is_open(pending) and not ASSIGNMENT.match(line))):
            yield pending
            pending = ""
        pending = bounded(f"{pending} {line}".strip())
    if pending:
        yield pending


def _checked(text: str) -> Expression:
    from lapis_sim.matching import library

    text = from_old_syntax(text)
    library.parse(text)
    for name in filter(None, _CALL.findall(text)):
        if name.lower() not in ("is", "isnt") and not library.is_function(name):
            raise InputError(f"{excerpt(text, 200)} calls {name}(), which ClassAds do not have")
    return Expression(text)
