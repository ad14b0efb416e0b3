"""A table as LaTeX and as Markdown. Users' text is escaped here, and nowhere else."""

import re
import textwrap
from collections.abc import Iterable

from lapis_sim.studies.sweep.paper.scales import Scale
from lapis_sim.studies.sweep.paper.table import CLOSE, FEWER_RUNS, OTHER_JOBS, Cell, Row, Table
from lapis_sim.support.errors import InputError, excerpt, printable

#: More rows than these do not fit a page
_ROWS_OF_A_FLOAT = 40
_TITLE_WIDTH = 15
#: A wide table shrinks to the text's width if graphicx is loaded, and else takes both margins.
_FITTING = (
    r"\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{\makebox[\linewidth]{#3}}",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "{}$&#_%"}
    # After `\\` or a rule, these would be taken as its arguments.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
_RAISED = {OTHER_JOBS: "ᵃ", FEWER_RUNS: "ᵇ", CLOSE: CLOSE}


def _line(text: str) -> str:
    return printable(" ".join(text.split()))


def _tex(text: str) -> str:
    """Signs that would join into a dash or a quotation mark stay apart."""
    return re.sub(r"([-',])(?=\1)", r"\1{}", _line(text).translate(_LATEX))


def _tex_signs(signs: Iterable[str]) -> str:
    listed = ",".join(signs).replace(CLOSE, r"\dag")
    return listed and rf"\textsuperscript{{{listed}}}"


def _tex_number(text: str) -> str:
    return re.sub("[<>-]+", r"$\g<0>$", text).replace("$>-$", "${>}{-}$")


def _tex_cell(cell: Cell) -> str:
    """Two columns, so that the means stand under each other."""
    mean = _tex_number(cell.mean) or "--"
    half = cell.half and rf"\,$\pm$\,{_tex_number(cell.half)}"
    mean = rf"\textbf{{{mean}}}" if cell.is_best else mean
    return f"{mean} & {half}{_tex_signs(cell.signs)}"


def _tex_stack(lines: Iterable[str], alignment: str) -> str:
    stacked = r"\\".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{stacked}\end{{tabular}}"


def _tex_key(key: str) -> str:
    """A dotted key is often wider than its values."""
    first, *rest = map(_tex, re.split(r"(?<=\w\.)(?=[a-z])", key, maxsplit=1))
    return _tex_stack([first, *rest], "l") if rest else first


def _tex_head(title: str, scale: Scale) -> str:
    lines = list(map(_tex, textwrap.wrap(title, _TITLE_WIDTH, break_long_words=False)))
    power = f"$10^{{{scale.power}}}$" * bool(scale.power)
    if unit := f"{power} {_tex(scale.unit)}".strip():
        lines.append(f"({unit})")
    return rf"\multicolumn{{2}}{{c}}{{{_tex_stack(lines, 'c')}}}"


def _tex_row(row: Row) -> str:
    labels = list(map(_tex, row.labels)) or [""]
    labels[-1] += _tex_signs(row.signs)
    return " & ".join([*labels, *map(_tex_cell, row.cells)]) + r" \\"


def as_latex(table: Table, caption: str, label: str) -> str:
    if not re.fullmatch(r"[\w:./+-]*", label, re.ASCII):
        raise InputError(f"a label has letters, digits and : . _ -, unlike {excerpt(label)}")
    if label and not caption:
        raise InputError("a label refers to a table's number, so it needs a caption")
    keys = list(map(_tex_key, table.keys)) or [""]
    layout = "l" * len(keys) + "r@{}l" * len(table.columns)
    titles = " & ".join([*keys, *(_tex_head(*column) for column in table.columns)])
    head = [r"\toprule", titles + r" \\", r"\midrule"]
    body = "\n\\midrule\n".join("\n".join(map(_tex_row, block)) for block in table.blocks)
    named = [rf"\caption{{{_tex(caption)}}}" + rf"\label{{{label}}}" * bool(label)] * bool(caption)
    notes = [
        r"\par\smallskip\noindent\begin{minipage}{\linewidth}\footnotesize",
        *(f"{_tex_signs([sign])}{_tex(text)}" for sign, text in table.notes),
        r"\end{minipage}",
    ]
    if sum(map(len, table.blocks)) > _ROWS_OF_A_FLOAT:
        lines = [r"% Needs \usepackage{booktabs,longtable}", rf"\begin{{longtable}}{{{layout}}}"]
        lines += [*(line + r" \\" for line in named), *head, r"\endfirsthead", *head, r"\endhead"]
        lines += [body, r"\bottomrule", r"\end{longtable}", *notes]
    else:
        lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering\small", *named]
        lines += [*_FITTING, rf"\begin{{tabular}}{{{layout}}}", *head, body, r"\bottomrule"]
        lines += [r"\end{tabular}}", *notes, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _md(text: str) -> str:
    """An underscore within a word marks nothing. Addresses would become links."""
    marks = r"[\\`*\[\]<>|~&$^@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(marks, r"\\\g<0>", _line(text))


def _md_signs(signs: Iterable[str]) -> str:
    return "".join(map(_RAISED.__getitem__, signs))


def _md_cell(cell: Cell) -> str:
    mean = f"**{_md(cell.mean)}**" if cell.is_best else _md(cell.mean) or "\N{EN DASH}"
    return mean + f" ± {_md(cell.half)}" * bool(cell.half) + _md_signs(cell.signs)


def _md_head(title: str, scale: Scale) -> str:
    unit = " ".join(filter(None, [f"1e{scale.power}" * bool(scale.power), _md(scale.unit)]))
    return _md(title) + f" ({unit})" * bool(unit)


def as_markdown(table: Table, caption: str) -> str:
    keys = list(map(_md, table.keys)) or [""]
    rows = [[*keys, *(_md_head(*column) for column in table.columns)]]
    for number, block in enumerate(table.blocks):
        rows += [[""] * len(rows[0])] * bool(number)
        for row in block:
            labels = list(map(_md, row.labels)) or [""]
            labels[-1] += _md_signs(row.signs)
            rows.append([*labels, *map(_md_cell, row.cells)])
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * (w - 1) + "-:"[n >= len(keys)] for n, w in enumerate(widths)])
    aligners = [str.ljust] * len(keys) + [str.rjust] * len(table.columns)
    lines = [
        "| "
        + " | ".join(a(text, w) for a, text, w in zip(aligners, row, widths, strict=True))
        + " |"
        for row in rows
    ]
    notes = " ".join(f"{_md_signs(sign)} {_md(text)}".lstrip() for sign, text in table.notes)
    return "\n".join([*[f"Table: {_md(caption)}\n"] * bool(caption), *lines, "", notes]) + "\n"
