"""The source of a function that is loaded, from its file or its notebook's cell."""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from lapis_sim.studies.sweep.mentions import parse

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_parsed = lru_cache(32)(parse)


def definition_of(code: CodeType) -> ast.AST | None:
    """None if there is no source, or if that was edited after Python read it."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    flags = code.co_flags & __future__.annotations.compiler_flag
    whole, line = _parsed(text), code.co_firstlineno
    # A file is compiled as a whole, and a cell statement by statement.
    around = [n for n, each in enumerate(whole.body) if _start(each) <= line <= _end(each)[0]]
    if not any(code in _functions(text, number, flags) for number in (None, *around)):
        return None
    nodes = (node for number in around for node in ast.walk(whole.body[number]))
    found = [node for node in nodes if isinstance(node, _Definition) and _defines(node, code)]
    return found[-1] if found else None  # the innermost


@lru_cache(32)
def _functions(text: str, statement: int | None, flags: int) -> list[CodeType]:
    """Those that a text defines, or one of its statements."""
    tree = _parsed(text) if statement is None else ast.Module([_parsed(text).body[statement]], [])
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(_nested(compile(tree, "", "exec", flags, dont_inherit=True)))
    except SyntaxError:
        return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested(inner)


def _defines(node: _Definition, code: CodeType) -> bool:
    if (_start(node), getattr(node, "name", "<lambda>")) != (code.co_firstlineno, code.co_name):
        return False
    if not isinstance(node, ast.Lambda):
        return True
    # Several may share a line.
    first, last = (node.body.lineno, node.body.col_offset), _end(node.body)
    places = [(line or 0, column or 0) for line, _, column, end in code.co_positions() if end]
    return bool(places) and all(first <= place < last for place in places)


def _start(node: ast.stmt | ast.expr) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _end(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
