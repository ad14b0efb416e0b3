"""What a piece of source says that it loads."""

import ast
import warnings
from typing import NamedTuple

_IMPORTERS = frozenset({"import_module", "__import__"})
_LOADERS = frozenset({"spec_from_file_location", "SourceFileLoader", "run_path", "run_module"})


class Mentions(NamedTuple):
    #: Names as `import_module` takes them. One may end in an attribute, or in `*`
    modules: list[str]
    #: Literals, any of which may name code as a scenario does
    texts: list[str]
    #: Whether it also loads code that only running it would tell
    is_open: bool


def parse(source: str | bytes) -> ast.Module:
    """Empty if it is no Python: loading it will name the cause."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def mentions_in(tree: ast.AST) -> Mentions:
    modules, texts, is_open = [], [], False
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                modules += [alias.name for alias in names]
            case ast.ImportFrom(module, names, level):
                start = "." * level + (f"{module}." if module else "")
                modules += [start + alias.name for alias in names]
            case ast.Constant(str(text)):
                texts.append(text)
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), arguments, keywords):
                match arguments:
                    case [ast.Constant(str(name))] if called in _IMPORTERS and not keywords:
                        modules.append(name)
                    case _:
                        is_open |= called in _IMPORTERS or called in _LOADERS
    return Mentions(modules, texts, is_open)
