"""The pages. All lie under a secret path, which no other page or user of the machine knows."""

import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import flask
from flask import abort, request, url_for
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server
from werkzeug.utils import secure_filename

from lapis_sim.reporting import resource_charts
from lapis_sim.reporting.page import Drawn, draw, report
from lapis_sim.results.folder import SUMMARY, claim_next
from lapis_sim.scenario import Scenario, read_toml
from lapis_sim.settings import plugins
from lapis_sim.simulator import Simulator
from lapis_sim.support.errors import InputError, LapisError
from lapis_sim.ui import form
from lapis_sim.ui.runs import BackgroundRun

_LARGEST_UPLOAD = 8 << 30
_MOST_FILES = 500
_DATA = (".csv", ".tsv", ".txt", ".swf", ".json", ".long", ".af", ".out", ".gz", ".bz2", ".xz")
_POLICY = (
    "default-src 'self'; img-src data:; style-src 'unsafe-inline'; "
    "form-action 'self'; frame-ancestors 'none'"
)


class FrontEnd:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._results = self._folder / "results"
        self._runs: dict[str, BackgroundRun] = {}
        self.path = f"/{secrets.token_urlsafe(18)}/"
        self.app = app = flask.Flask(__name__, static_url_path=f"{self.path}static")
        app.jinja_env.loader = ChoiceLoader(
            [PackageLoader("lapis_sim.ui"), PackageLoader("lapis_sim.reporting")]
        )
        app.config.update(
            TRUSTED_HOSTS=["127.0.0.1", "localhost"],
            MAX_CONTENT_LENGTH=_LARGEST_UPLOAD,
            MAX_FORM_PARTS=20_000,
        )
        app.before_request(_guard)
        app.after_request(_seal)
        app.teardown_request(lambda _: flask.g.get("stack", ExitStack()).close())
        app.register_error_handler(LapisError, lambda error: (self._page({}, error=error), 200))
        app.add_url_rule(self.path, "edit", self._edit, methods=["GET", "POST"])
        app.add_url_rule(f"{self.path}runs/<name>", "status", self._status, methods=["GET", "POST"])
        app.add_url_rule(f"{self.path}report", "report", self._report)

    def server(self, port: int) -> BaseWSGIServer:
        return make_server("127.0.0.1", port, self.app, threaded=True, request_handler=_Quiet)

    def _edit(self) -> Any:
        texts = {
            key.removeprefix("key:"): text.replace("\r\n", "\n").strip()
            for key, text in request.form.items()
            if key.startswith("key:") and text.strip()
        }
        action = request.form.get("action")
        try:
            texts = self._with_files(texts)
            if not action:
                return self._page(texts)
            scenario = form.to_scenario(texts, self._folder)
            if action == "download":
                saved = {"Content-Disposition": "attachment; filename=scenario.toml"}
                return flask.Response(scenario.to_toml(), 200, saved, "application/toml")
            if action == "draw":
                return self._page(texts, charts=_layout(scenario))
            run = BackgroundRun(scenario, self._results)
        except LapisError as error:
            return self._page(texts, error=error)
        self._runs[run.folder.name] = run
        run.start()
        return self._page(texts, running=run.folder.name)

    def _with_files(self, texts: form.Texts) -> form.Texts:
        if chosen := self._chosen("scenario"):
            # An uploaded scenario has lost its own folder.
            folder = self._folder if request.files.get("scenario") else chosen.parent
            texts = form.to_texts(Scenario.from_dict(read_toml(chosen), folder), self._folder)
        if chosen := self._chosen("trace"):
            texts["workload.files"] = str(chosen.relative_to(self._folder))
        if chosen := self._chosen("pool"):
            replaced = [key.removesuffix("file") for key in texts if key.endswith(".file")]
            texts = {k: v for k, v in texts.items() if not k.startswith(("procs", *replaced))}
            texts["pools.pool.file"] = str(chosen.relative_to(self._folder))
        return texts

    def _chosen(self, kind: str) -> Path | None:
        if upload := request.files.get(kind):
            folder = claim_next(self._results / "uploads", kind)
            upload.save(path := folder / (secure_filename(upload.filename or "") or kind))
            return path
        picked = request.form.get(f"picked:{kind}")
        if picked and picked not in self._files():
            raise InputError(f"{picked} is no longer in the folder")
        return self._folder / picked if picked else None

    def _files(self) -> list[str]:
        found = (
            path.relative_to(self._folder)
            for pattern in ("[!.]*", "[!.]*/[!.]*")
            for path in sorted(self._folder.glob(pattern))
            if path.suffix.lower() in (".toml", *_DATA) and path.is_file()
        )
        return [str(path) for path in found if path.name != "pyproject.toml"][:_MOST_FILES]

    def _finished(self) -> list[str]:
        summaries = sorted(self._results.glob(f"*/{SUMMARY}"), key=lambda s: -s.stat().st_mtime)
        return [summary.parent.name for summary in summaries]

    def _page(self, texts: form.Texts, **more: Any) -> str:
        return flask.render_template(
            "edit.html",
            texts=texts,
            sections=form.sections(texts),
            files=self._files(),
            finished=self._finished(),
            **more,
        )

    def _status(self, name: str) -> dict[str, Any]:
        """A POST cancels the run."""
        run = self._runs.get(name) or abort(404)
        if request.method == "POST":
            run.cancel()
        return run.status | {"report": url_for("report", run=name)}

    def _report(self) -> str:
        names = request.args.getlist("run")
        if not names or not set(names) <= set(self._finished()):
            raise InputError("choose one or more finished runs")
        return report([self._results / name for name in names])


def _layout(scenario: Scenario) -> dict[str, Drawn]:
    """The first instant of a run shows what there is."""
    start = Simulator(scenario.replace({"until": 0})).run()
    return draw({"": start}, [resource_charts.machines, resource_charts.topology])


def _guard() -> None:
    origin = request.headers.get("Origin", request.host_url)
    if request.method == "POST" and origin.rstrip("/") != request.host_url.rstrip("/"):
        abort(403)
    flask.g.stack = ExitStack()
    flask.g.stack.enter_context(plugins.built_in_only())


def _seal(response: flask.Response) -> flask.Response:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


class _Quiet(WSGIRequestHandler):
    def log_request(self, *_: Any) -> None:
        """A line for each poll would bury the address."""
