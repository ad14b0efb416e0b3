"""Writes reference.md from the docstrings: python docs/make_reference.py"""

import inspect
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import lapis_sim

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# Python reference

Every name that `lapis_sim` exports, by package. `python docs/make_reference.py` writes
this page from the docstrings. `KIB`, `MIB` and `GIB` are those sizes in bytes.
"""


def call(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return name
    shown = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in shown):
            shown.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = repr(each.default) if len(repr(each.default)) < 20 else "..."
        if each.name != "self" and not each.name.startswith("_"):
            shown.append(stars + each.name + f"={default}" * (each.default is not each.empty))
    return f"{'async ' * inspect.iscoroutinefunction(function)}{name}({', '.join(shown)})"


def text_of(thing):
    text = inspect.cleandoc(thing.__doc__ or "")
    text = re.sub(r"^:param (\w+):", r"- `\1`:", text, flags=re.MULTILINE)
    return re.sub(r"^:raises (\w+):", r"- Raises `\1`", text, flags=re.MULTILINE)


def members(kind):
    """Its own, and those of the base classes that are not exported."""
    found = {}
    for owner in kind.__mro__:
        if owner is not kind and owner.__name__ in lapis_sim.__all__:
            break
        for name, member in vars(owner).items() if "lapis_sim" in owner.__module__ else ():
            is_code = inspect.isroutine(member) or isinstance(member, property | cached_property)
            if is_code and member.__doc__ and not name.startswith("_"):
                head = (
                    name
                    if isinstance(member, property | cached_property)
                    else call(name, getattr(kind, name))
                )
                words = re.sub(r"\s+", " ", text_of(member).replace("\n- ", "<br>"))
                found.setdefault(name, f"| `{head}` | {words.replace('|', '&#124;')} |")
    return ["| Member | Meaning |", "|---|---|", *found.values(), ""] if found else []


def entry(name, thing):
    lines = [f"### {name}", ""]
    bases = [
        b.__name__ for b in getattr(thing, "__mro__", ())[1:] if b.__name__ in lapis_sim.__all__
    ]
    lines += [f"`{call(name, thing)}`" + "".join(f", a `{base}`" for base in bases[:1]), ""]
    return [*lines, text_of(thing), "", *(members(thing) if inspect.isclass(thing) else ())]


def public_code():
    things = {name: getattr(lapis_sim, name) for name in lapis_sim.__all__}
    return {name: thing for name, thing in things.items() if callable(thing)}


def page():
    packages = defaultdict(list)
    for name, thing in public_code().items():
        packages[thing.__module__.split(".")[1]] += entry(name, thing)
    sections = (f"## {name}\n\n" + "\n".join(packages[name]) for name in sorted(packages))
    return "\n".join([HEAD, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
