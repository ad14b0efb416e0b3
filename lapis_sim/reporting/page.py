"""The report: which charts apply, and the page around them."""

import base64
import inspect
import io
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from lapis_sim._version import __version__
from lapis_sim.reporting import job_charts, resource_charts, sweep_charts, tables
from lapis_sim.reporting.drawing import COLOURS, Runs
from lapis_sim.reporting.gantt import gantt
from lapis_sim.results.folder import check_outputs, write_outputs
from lapis_sim.results.result import Result
from lapis_sim.studies.sweep.store import MANIFEST, SweepResult
from lapis_sim.support.errors import InputError

Source = Result | SweepResult | str | os.PathLike[str]
Sources = Source | Iterable[Source] | Mapping[str, Source]
#: Takes the runs by name, or the sweep. None says that the chart does not apply.
ChartFunction = Callable[[Any], Figure | None]

_FOR_RUNS: list[ChartFunction] = [
    job_charts.load,
    job_charts.distributions,
    job_charts.waits_by_size,
    job_charts.waits_by_owner,
    gantt,
    resource_charts.fair_share,
    resource_charts.pools,
    resource_charts.caches,
    resource_charts.links,
    resource_charts.topology,
]
_FOR_SWEEPS: list[ChartFunction] = [sweep_charts.curves, sweep_charts.differences]
_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("lapis_sim.reporting"), autoescape=True)
#: Matplotlib's settings belong to the process
_SAVING = Lock()


class Drawn(NamedTuple):
    title: str
    caption: str
    figure: Figure

    @property
    def address(self) -> str:
        """As an image, in which no text can become markup."""
        svg = picture(self.figure, "svg", {"svg.fonttype": "none"})
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def picture(figure: Figure, kind: str, settings: Any = None) -> bytes:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    settings = {"svg.hashsalt": "lapis", "pdf.fonttype": 42, **(settings or {})}
    with _SAVING, matplotlib.rc_context(settings), warnings.catch_warnings():
        if kind == "svg":  # the browser has fonts of its own
            warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(file := io.BytesIO(), format=kind, dpi=160, metadata=undated)
    return file.getvalue()


def _open(sources: Sources) -> Runs | SweepResult:
    if isinstance(sources, Result | SweepResult | str | os.PathLike):
        sources = [sources]
    listed = list(sources.values() if isinstance(sources, Mapping) else sources)
    if not 0 < len(listed) <= len(COLOURS):
        raise InputError(f"a report shows 1 to {len(COLOURS)} runs; for more, make a sweep")
    runs: dict[str, Result] = {}
    for number, source in enumerate(listed):
        if isinstance(source, str | os.PathLike):
            name, is_sweep = Path(source).resolve().name, Path(source, MANIFEST).exists()
            source = SweepResult(source) if is_sweep else Result.load(source)
        elif isinstance(source, Result):
            name = source.summary["scheduler"].rpartition(":")[2]
        if isinstance(source, SweepResult):
            if len(listed) > 1:
                raise InputError("a sweep has a report of its own; give its folder alone")
            return source
        name = str(list(sources)[number]) if isinstance(sources, Mapping) else name
        runs[f"{name} ({number + 1})" if name in runs else name] = source
    return runs


def draw(subject: Runs | SweepResult, functions: Iterable[ChartFunction]) -> dict[str, Drawn]:
    drawn: dict[str, Drawn] = {}
    for function in functions:
        if (figure := function(subject)) is None:
            continue
        name = getattr(function, "__name__", "chart")
        if not isinstance(figure, Figure):
            raise InputError(f"the chart {name} must return a Matplotlib figure, or None")
        title, _, caption = (inspect.getdoc(function) or name).partition("\n")
        name = name if name not in drawn and name.isidentifier() else f"chart_{len(drawn) + 1}"
        drawn[name] = Drawn(title, caption.strip(), figure)
    return drawn


def _built_in(subject: Runs | SweepResult) -> list[ChartFunction]:
    return _FOR_SWEEPS if isinstance(subject, SweepResult) else _FOR_RUNS


def charts(sources: Sources) -> dict[str, Figure]:
    """The charts that apply, by name, for a notebook or for `savefig`."""
    subject = _open(sources)
    return {name: each.figure for name, each in draw(subject, _built_in(subject)).items()}


def report(
    sources: Sources,
    out: str | os.PathLike[str] | None = None,
    *,
    extra: Iterable[ChartFunction] = (),
    images: str | os.PathLike[str] | None = None,
    image_format: str = "png",
    overwrite: bool = False,
) -> str:
    """`lapis-sim report`, from Python. Returns the page.

    :param sources: results or their folders, also by name in a dictionary; or one sweep
    :param extra: your own charts
    :param images: a folder that gets each chart as a file
    """
    if image_format not in ("png", "svg", "pdf"):
        raise InputError(f"images are png, svg or pdf, not {image_format!r}")
    if out and Path(out).suffix.lower() in (".png", ".svg", ".pdf"):
        raise InputError(f"{out}: the report is HTML; --images saves its charts as pictures")
    subject = _open(sources)
    runs = () if isinstance(subject, SweepResult) else subject.values()
    inputs = {path for run in runs for path in run.inputs}
    check_outputs([Path(out)] if out else [], overwrite, inputs)
    drawn = draw(subject, [*_built_in(subject), *extra])
    content = (
        tables.of_sweep(subject) if isinstance(subject, SweepResult) else tables.of_runs(subject)
    )
    page = _PAGES.get_template("report.html").render(
        content=content, charts=drawn, version=__version__
    )
    files: dict[Path, Any] = {Path(out): [page]} if out else {}
    for name, each in drawn.items() if images else ():
        files[Path(images or "", f"{name}.{image_format}")] = picture(each.figure, image_format)
    write_outputs(files, overwrite, inputs)
    return page
