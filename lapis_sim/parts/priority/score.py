"""A user's formula for ordering the queue: checked, then compiled once."""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from lapis_sim.model.job import Job
from lapis_sim.parts.assembly import Parts
from lapis_sim.parts.foresight import require_attribute
from lapis_sim.running.context import Context
from lapis_sim.settings.functions import Function
from lapis_sim.support.errors import InputError, excerpt, suggest

if TYPE_CHECKING:
    from lapis_sim.parts.priority.score_function import ScoreFunction

PRESETS = {
    "fcfs": "-s",
    "sjf": "-t",
    "ljf": "t",
    "saf": "-t * n",
    "wfp": "(w / t) ** 3 * n",
    "wfp3": "(w / t) ** 3 * n",
    "unicep": "w / (log2(max(n, 2)) * t)",
    # As Carastan-Santos and de Camargo (SC17) ran it: serial jobs go first, in order of arrival.
    "unicef": "(w + 1e-20) / max(log2(n) * t, 1e-100)",
    # Theirs too. They take the lowest score first, so the sign is turned.
    "f1": "-(log10(t) * n + 870 * log10(max(s, 1)))",
    "f2": "-(sqrt(t) * n + 25600 * log10(max(s, 1)))",
    "f3": "-(t * n + 6860000 * log10(max(s, 1)))",
    "f4": "-(t * sqrt(n) + 530000 * log10(max(s, 1)))",
}
_LENGTH = 1000
_VARIABLES = {
    "s": "(lead + job.submit_time)",
    "t": "job.estimate",
    "n": "(job.cores + 0.0)",
    "w": "(now - job.submit_time - job.not_waited)",
    "z": "z",
    "l": "l",
    "f": "factor(job.owner)",
    "u": "usage(job.owner)",
}
_INPUTS = ("submit_time", "not_waited", "estimate", "cores")
_FUNCTIONS: dict[str, Any] = {
    "log2": math.log2,
    "log10": math.log10,
    "sqrt": math.sqrt,
    "min": min,
    "max": max,
}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.UAdd: "+", ast.USub: "-"}
_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
#: The last is that of a column whose cell is empty or text
_NO_VALUE = (ArithmeticError, ValueError, TypeError)


def make_score(
    given: str | Function, parameters: Mapping[str, float], parts: Parts
) -> "Score | ScoreFunction":
    """A formula has a colon only within quotes, so any other marks the name of a function."""
    if isinstance(given, str) and not re.fullmatch(r"(?s).*\S:[\w<][^'\"]*", given):
        return Score(given, parameters, parts)
    from lapis_sim.parts.priority.score_function import ScoreFunction

    return ScoreFunction(given, parameters, parts)


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).lower()


def _divide(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.inf


class Score:
    """Arithmetic over s, t, n, w, z, l, f, u, named parameters and columns. Higher goes first."""

    def __init__(self, formula: str, parameters: Mapping[str, float], parts: Parts) -> None:
        self._formula = formula = PRESETS.get(formula.strip().lower(), formula).strip()
        #: The numbers that adaptation may change
        self.parameters = dict(parameters)
        #: Scores that had no value, such as that of 0 / 0
        self.undefined = 0
        #: The seconds from the trace's first submit to a busy start
        self.lead = 0.0
        self._names: set[str] = set()
        self._used: set[str] = set()
        #: The columns as they are written, and whether each must have numbers; then their cells
        self._columns: dict[str, bool] = {}
        self._cells: list[Any] = []
        self._texts: list[str] = []
        if len(formula) > _LENGTH:
            raise InputError(f"scheduler.score is longer than {_LENGTH} characters")
        try:
            tree = ast.parse(" ".join(formula.split()), mode="eval").body
            self._scores = self._compile(tree, careful=False)
            self._careful_scores = self._compile(tree, careful=True)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise self._error("is not a formula") from None
        for name in self.parameters:
            if name not in self._used:
                raise self._error(f"has no parameter {name!r}")
        #: Whether a job's score stays the same while it waits
        self.is_static = self._names.isdisjoint("wzlfu")
        #: Gives all that tells the scores of two jobs apart
        own = attrgetter(*_INPUTS, *["owner"] * (not self._names.isdisjoint("fu")))
        self.inputs = (
            (lambda job: (own(job), *[c[job.row] for c in self._cells])) if self._columns else own
        )
        self._parts = None if self._names.isdisjoint("fu") else parts
        if self._parts is not None:
            parts.keep_usage()

    def attach(self, context: Context, waiting: Collection[Job]) -> None:
        trace = context.trace
        if trace.past:
            self.lead = trace.past.length
        for name in self._columns:
            if name.lower() not in trace.attribute_names:
                columns = sorted(trace.attribute_names - trace.outcomes)
                hint = suggest(name, [*_VARIABLES, *self.parameters, *PRESETS, *columns[:60]])
                raise self._error(f"has the unknown name {name!r}; {hint}")
            require_attribute(trace, name, "scheduler.score")
        trace.load_attributes(map(str.lower, self._columns))
        for name, is_number in self._columns.items():
            self._cells.append(cells := trace.attribute(name.lower()) or [])
            if is_number and cells and not any(isinstance(cell, int | float) for cell in cells):
                text = next((cell for cell in cells if cell is not None), None)
                cause = (
                    "it is empty" if text is None else f"compare it, as {name} == {excerpt(text)}"
                )
                raise self._error(f"reckons with {name}, but no job has a number there: {cause}")

    def _error(self, cause: str) -> InputError:
        return InputError(f"scheduler.score {excerpt(self._formula)} {cause}")

    def _compile(self, tree: ast.expr, careful: bool) -> Callable[..., list[float]]:
        """Only text that `_source` built from the tables above is run, never the user's own."""
        score = self._source(tree, careful)
        source = f"lambda jobs, now, lead, z, l, factor, usage, p: [{score} for job in jobs]"
        names = {"__builtins__": {}, "pow": math.pow, "divide": _divide, "inf": math.inf}
        names |= {"c": self._cells, "texts": self._texts, "text": _text}
        function: Callable[..., list[float]] = eval(source, names | _FUNCTIONS)
        return function

    def _source(self, node: ast.expr, careful: bool) -> str:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return repr(float(number))
            case ast.Name(id=name) if name in self.parameters and name not in set("stnwzl"):
                self._used.add(name)
                return f"p[{list(self.parameters).index(name)}]"
            case ast.Name(id=name) if name in _VARIABLES:
                self._names.add(name)
                return _VARIABLES[name]
            case ast.Name(id=name):
                return f"({self._cell(name, True)} + 0.0)"
            case ast.Call(ast.Name("default"), [ast.Name(name), other], []) if self._is_column(
                name
            ):
                cell = self._cell(name, False)
                return f"({self._source(other, careful)} if {cell} is None else {cell} + 0.0)"
            case ast.Compare(
                ast.Name(name), [ast.Eq() | ast.NotEq() as sign], [ast.Constant(str(text))]
            ) if self._is_column(name):
                self._texts.append(text.lower())
                cell, known = self._cell(name, False), f"texts[{len(self._texts) - 1}]"
                return f"((text({cell}) {_COMPARISONS[type(sign)]} {known}) + 0.0)"
            case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
                first, second = self._source(left, careful), self._source(right, careful)
                return f"(({first} {_COMPARISONS[type(sign)]} {second}) + 0.0)"
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _SIGNS:
                return f"({_SIGNS[type(sign)]}{self._source(operand, careful)})"
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in (*_SIGNS, ast.Pow):
                first, second = self._source(left, careful), self._source(right, careful)
                if isinstance(sign, ast.Pow) or (careful and isinstance(sign, ast.Div)):
                    return f"{'pow' if isinstance(sign, ast.Pow) else 'divide'}({first}, {second})"
                return f"({first} {_SIGNS[type(sign)]} {second})"
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if (
                name in _FUNCTIONS
            ):
                if not arguments or (len(arguments) > 1) != (name in ("min", "max")):
                    raise self._error(f"gives {name} the wrong number of arguments")
                return f"{name}({', '.join(self._source(each, careful) for each in arguments)})"
        raise self._error(
            f"cannot contain {excerpt(ast.unparse(node))}; "
            f"use numbers, + - * / **, comparisons, {', '.join(_FUNCTIONS)} and default(COLUMN, x)"
            ", or name a function as FILE.py:NAME"
        )

    def _is_column(self, name: str) -> bool:
        return name not in _VARIABLES and name not in self.parameters

    def _cell(self, name: str, is_number: bool) -> str:
        self._columns[name] = is_number or self._columns.get(name, False)
        return f"c[{list(self._columns).index(name)}][job.row]"

    def __call__(self, jobs: Sequence[Job], now: float) -> list[float]:
        """The scores of the whole queue, or of any jobs if the formula is static."""
        names, longest, shortest, factor, usage = self._names, 0.0, 0.0, None, None
        if "z" in names:
            longest = now - min([job.submit_time + job.not_waited for job in jobs])
        if "l" in names:
            shortest = min([job.estimate for job in jobs])
        if self._parts is not None:
            shares = self._parts.fair_share
            factor, usage = cache(shares.factor), cache(shares.usage)
        numbers = list(map(float, self.parameters.values())) if self.parameters else ()
        given = now, self.lead, longest, shortest, factor, usage, numbers
        try:
            scores = self._scores(jobs, *given)
            if not math.isnan(sum(scores)):
                return scores
        except _NO_VALUE:
            pass
        return list(self._one_by_one(jobs, given))

    def _one_by_one(self, jobs: Sequence[Job], given: tuple[Any, ...]) -> Iterable[float]:
        """Division by zero gives infinity; a job whose score has no value goes last."""
        for job in jobs:
            try:
                (score,) = self._careful_scores([job], *given)
            except _NO_VALUE:
                score = math.nan
            self.undefined += math.isnan(score)
            yield -math.inf if math.isnan(score) else score
