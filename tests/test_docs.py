"""The manual's examples run, in order, and its reference is complete."""

import re
import runpy
import shlex
import shutil
from typing import get_type_hints

import msgspec
import pytest
from support import ROOT, cli

from lapis_sim import Scenario
from lapis_sim.scheduling.registry import BUILT_IN, defaults_of, find_scheduler

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page):
    for folder in "examples", "job_traces", "pool_configs":
        shutil.copytree(ROOT / folder, folder)
    names = {"__name__": "example"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            command, *words = shlex.split(line, comments=True)
            assert command == "lapis-sim"
            assert cli(*words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def keys_of(kind):
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        for name, hint in get_type_hints(kind).items():
            yield name
            yield from keys_of(hint)
    for argument in getattr(kind, "__args__", ()):
        yield from keys_of(argument)


def test_every_scenario_key_is_documented():
    manual = "".join(page.read_text() for page in PAGES if page.stem != "reference")
    keys = {*keys_of(Scenario), *(key for n in BUILT_IN for key in defaults_of(find_scheduler(n)))}
    assert [
        key for key in sorted(keys) if not re.search(rf"[`.\[]{key}[`.\] ]", manual, re.I)
    ] == []


def test_the_python_reference_is_complete_and_current():
    maker = runpy.run_path(ROOT / "docs" / "make_reference.py")
    assert [name for name, thing in maker["public_code"]().items() if not thing.__doc__] == []
    assert maker["PAGE"].read_text() == maker["page"](), "run python docs/make_reference.py"
