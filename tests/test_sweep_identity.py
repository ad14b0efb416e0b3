"""A stored point is used again only for the same code and the same files."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from support import cli, scenario, swf

from lapis_sim import InputError, Scenario, SweepResult, sweep

#: Of the jobs of 1, 2 and 3 cores, it completes as many as its limit says
POLICY = """
import lapis_sim
{top}

class Narrow(lapis_sim.JobScheduler):
    async def schedule(self):
        {inside}
        for job in list(self.job_queue):
            if job.cores > {limit}:
                self.reject(job, "too wide")
            else:
                self.start(job, self.drone_list[0])
"""
SWEEP = """
base = lapis_sim.Scenario.build(jobs="log.swf", procs=8)
lapis_sim.sweep(base, {{"scheduler.name": [{}], "seed": {}}}, out="s", workers=1)
"""
#: Keeps and runs each cell as IPython does
KERNEL = """
import ast, linecache, sys
for number, cell in enumerate(open("cells").read().split("# %%"), int(sys.argv[1])):
    name = f"<cell-{number}>"
    linecache.cache[name] = len(cell), None, cell.splitlines(True), name
    for statement in ast.parse(cell).body:
        exec(compile(ast.Module([statement], []), name, "exec"))
"""


def put(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(text))


def policy(top="", inside="pass", limit="LIMIT"):
    return POLICY.format(top=top, inside=inside, limit=limit)


def install(name, version, *lines, folder="site-packages", entry_point=None):
    """Without a folder, as an editable install does."""
    info = f"{folder or 'site-packages'}/{name}-0.dist-info"
    put(f"{info}/METADATA", "\n".join([f"Name: {name}", f"Version: {version}", *lines, ""]))
    put(f"{info}/RECORD", f"{name}/__init__.py,,\n" if folder else f"{name}.pth,,\n")
    if entry_point:
        put(f"{info}/entry_points.txt", "[lapis_sim.{}]\n{}\n".format(*entry_point))


@pytest.fixture(autouse=True)
def base(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for folder in "site-packages", "target", "src":
        Path(folder).mkdir()
        monkeypatch.syspath_prepend(tmp_path / folder)
    yield scenario(swf([(0, 100, cores, 100) for cores in (1, 2, 3)], 8))
    for name, module in reversed(list(sys.modules.items())):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__spec__")):
            del sys.modules[name]


def outcome():
    """How many points ran, and the jobs that each has completed."""
    result = SweepResult("s")
    assert result.runs["error"].drop_nulls().to_list() == []
    return result.manifest["ran_last_time"], result.runs["jobs_completed"].to_list()


def swept(base, name, **options):
    sweep(base, {"scheduler.name": [name]}, out="s", **(options or {"workers": 1}))
    return outcome()


def python(*words):
    subprocess.run([sys.executable, *words], check=True)
    return outcome()


def assert_follows(module, start):
    """The edit keeps the file's size and time, so Python's own cache does not see it."""
    put(module, "LIMIT = 1\n")
    assert [start(), start()] == [(1, [1]), (0, [1])]
    before = os.stat(module)
    put(module, "LIMIT = 2\n")
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert start() == (1, [2])


IMPORTS = {
    "through another module": ("rules.py", {"between.py": "from rules import *"}, "from between import LIMIT", "pass"),
    "inside a function": ("rules.py", {}, "", "from rules import LIMIT"),
    "namespace package": ("lib/deep/rules.py", {}, "from lib.deep import rules; LIMIT = rules.LIMIT", "pass"),
    "relative": ("lib/rules.py", {"lib/__init__.py": "from .rules import LIMIT"}, "from lib import LIMIT", "pass"),
    "star": ("lib/rules.py", {"lib/__init__.py": "__all__ = ['rules']"}, "from lib import *; LIMIT = rules.LIMIT", "pass"),
    "elsewhere on the path": ("src/rules.py", {}, "from rules import LIMIT", "pass"),
    "import_module": ("rules.py", {}, "import importlib; LIMIT = importlib.import_module('rules').LIMIT", "pass"),
}  # fmt: skip


@pytest.mark.parametrize("way", IMPORTS)
def test_an_edit_to_what_a_policy_imports_is_seen(base, way):
    module, others, top, inside = IMPORTS[way]
    for name, text in (others | {"policy.py": policy(top, inside)}).items():
        put(name, text)
    assert_follows(module, lambda: swept(base, "policy.py:Narrow"))


@pytest.mark.parametrize("name", ["mine.policy:Narrow", "narrow"])
@pytest.mark.parametrize("is_namespace", [False, True])
def test_a_module_or_an_editable_installs_entry_point_is_followed(base, name, is_namespace):
    install("mine", 1, folder=None, entry_point=("schedulers", "narrow = mine.policy:Narrow"))
    put("src/mine/policy.py", policy("from rules import LIMIT"))
    if not is_namespace:
        put("src/mine/__init__.py", "")
    assert_follows("src/rules.py", lambda: swept(base, name))


def test_an_editable_install_with_a_finder_of_its_own_is_followed(base):
    put("checkout/code.py", policy("from rules import LIMIT"))
    finder = """
        import importlib.util, os, sys
        class Finder:
            def find_spec(name, path=None, target=None):
                if name == "mine":
                    return importlib.util.spec_from_file_location(name, os.path.abspath("checkout/code.py"))
        sys.meta_path.append(Finder)
    """
    put("site-packages/sitecustomize.py", finder)
    put("script.py", "import sys; sys.path.append('site-packages'); import lapis_sim\n" + dedent(finder) + SWEEP.format("'mine:Narrow'", [0]))  # fmt: skip
    assert_follows("rules.py", lambda: python("script.py"))


def test_an_entry_point_that_names_another_class_runs_again(base):
    put("src/mine.py", policy(limit="self.limit") + "    limit = 1\nclass Wide(Narrow): limit = 3")
    for target, completed in ("Narrow", 1), ("Wide", 3):
        install("mine", 1, folder=None, entry_point=("schedulers", f"narrow = mine:{target}"))
        assert swept(base, "narrow") == (1, [completed])


GRID = {"grid.sites.a.cores": 8}
DYNAMIC = {"pools.p": {"cores": 8, "dynamic": True}}
#: The group of its entry points, a definition of `Part`, and settings with NAME for its name
PARTS = {
    "estimator": ("estimators", "from lapis_sim.parts.estimates import LastTwo as Part", {"scheduler.estimates": "NAME"}),
    "controller": ("controllers", "from lapis_sim.pools.controllers import CostController as Part", DYNAMIC | {"pools.p.controller": "NAME", "pools.p.init": 1}),
    "decorator": ("decorators", "from cobald.decorator.standardiser import Standardiser as Part", DYNAMIC | {"pools.p.decorators": [{"name": "NAME"}]}),
    "monitor": ("monitors", "from lapis_sim import Monitor as Part", {"monitors": ["NAME"]}),
    "process": ("processs", "async def Part(simulator): pass", {"processes": ["NAME"]}),
    "event": ("events", "def Part(simulator): pass", {"events": [{"at": 1, "call": "NAME"}]}),
    "eviction": ("evictions", "from lapis_sim.data.eviction import OldAndRare as Part", {"data.eviction": "NAME", "data.remote_throughput": 1, "data.storages.c.size": 1}),
    "service": ("services", "from lapis_sim.grid.catalogue import ReplicaCatalogue as Part", GRID | {"grid.services.catalogue": "NAME"}),
}  # fmt: skip


@pytest.mark.parametrize("part", PARTS)
def test_every_part_is_followed_however_it_is_named(base, part):
    group, definition, settings = PARTS[part]
    put("src/part.py", f"import rules\n{definition}\n")
    install("mine", 1, folder=None, entry_point=(group, "own = part:Part"))
    names = "src/part.py:Part", "part:Part", "own"
    cases = {name: eval(repr(settings).replace("NAME", name)) for name in names}

    def again(rules):
        put("src/rules.py", rules)
        result = sweep(base, cases=cases, out="s", workers=1)
        return result.manifest["ran_last_time"], set(result.runs["error"])

    assert [again(""), again("")] == [(3, {None}), (0, {None})]
    assert again("raise ValueError('edited')") == (3, {"ValueError: edited"})


def test_code_that_a_class_names_by_a_text_is_followed(base):
    put("estimates.py", "import rules\nfrom lapis_sim.parts.estimates import LastTwo")
    builds = (
        "    def __init__(self, queue): super().__init__(queue, estimates='estimates.py:LastTwo')"
    )
    put("policy.py", policy("import sys", limit="sys.modules['rules'].LIMIT") + builds)
    assert_follows("rules.py", lambda: swept(base, "policy.py:Narrow"))


@pytest.mark.parametrize("folder", ["site-packages", "target"])
def test_installed_distributions_count_by_version_with_what_they_require(base, folder):
    put("policy.py", policy("from upper import LIMIT"))
    put(f"{folder}/upper/__init__.py", "from lower import LIMIT")
    install("upper", 1, "Requires-Dist: lower>=1", folder=folder)
    for version, limit in (1, "1"), (2, "1 + 1"):
        put(f"{folder}/lower/__init__.py", f"LIMIT = {limit}")
        install("lower", version, folder=folder)
        found = [swept(base, "policy.py:Narrow") for _ in range(2)]
        assert found == [(1, [version]), (0, [version])]


def test_an_installed_policy_counts_by_its_source_too(base):
    install("mine", 1, entry_point=("schedulers", "narrow = mine:Narrow"))
    put("site-packages/mine/__init__.py", policy("from .rules import LIMIT"))
    assert_follows("site-packages/mine/rules.py", lambda: swept(base, "narrow"))


@pytest.mark.parametrize(
    "top",
    [
        "import sys; sys.path.append('hidden'); from rules import LIMIT",
        "import runpy; LIMIT = runpy.run_path('hidden/rules.py')['LIMIT']",
        "import importlib; name = 'hidden.rules'; LIMIT = importlib.import_module(name).LIMIT",
    ],
)
def test_code_that_cannot_be_followed_runs_each_time(base, top):
    put("policy.py", policy(top))
    for limit, completed in ("1", 1), ("1", 1), ("1 + 1", 2):
        put("hidden/rules.py", f"LIMIT = {limit}")
        sweep(base.replace({"scheduler.name": "policy.py:Narrow"}), {"seed": [1, 2]}, out="s", workers=1)  # fmt: skip
        assert outcome() == (2, [completed] * 2)


def test_the_command_says_why_points_run_again_and_prefers_a_files_own_folder():
    put("in/policy.py", policy("from rules import LIMIT\nif not LIMIT: __import__(__name__)"))
    put("in/rules.py", "LIMIT = 2")
    put("rules.py", "LIMIT = 1")
    put("s.toml", 'workload.files = ["log.swf"]\nsweep.scheduler = ["in/policy.py:Narrow"]')
    assert "policy.py chooses what to import as it runs" in cli("sweep", "s.toml", "--out", "s")
    assert outcome() == (1, [2])


def test_loading_a_policy_leaves_the_order_of_the_search_path(base):
    put("src/policy.py", policy("from rules import LIMIT"))
    put("src/rules.py", "LIMIT = 2")
    put("site-packages/rules.py", "LIMIT = 1")
    before = sys.path.copy()
    assert swept(base, "src/policy.py:Narrow") == (1, [2])
    assert sys.path == before


def test_a_point_does_not_see_what_another_left_in_a_namespace_package(base):
    put("lib/rules.py", "LIMIT = 0")
    put("policy.py", policy("from lib import rules; rules.LIMIT += 1", limit="rules.LIMIT"))
    sweep(base, {"scheduler.name": ["policy.py:Narrow"]}, seeds=[1, 2], out="s", workers=1)
    assert outcome() == (2, [1, 1])


@pytest.mark.parametrize(("top", "inside"), [("import between", "pass"), ("", "import between")])
def test_a_scripts_class_is_followed_through_its_imports(top, inside):
    put("between.py", "from rules import LIMIT")
    put("script.py", policy(top, inside, "between.LIMIT") + SWEEP.format("Narrow", [0]))
    assert_follows("rules.py", lambda: python("script.py"))


def test_a_script_runs_only_what_its_edits_and_arguments_change():
    top = """
import collections, dataclasses, enum, sys, typing
LIMIT = int(sys.argv[1])
WORDS = {"a", "b", "c", "d", "e"}
Pair = collections.namedtuple("Pair", "a b")
Mode = enum.Enum("Mode", "ON OFF")
@dataclasses.dataclass(frozen=True)
class Rule(typing.Generic[typing.TypeVar("T")]):
    more: int = 0
    @property
    def limit(self):
        return LIMIT + self.more
"""
    text = policy(top, "WORDS, Pair, Mode.ON", "Rule().limit")
    put("script.py", text + SWEEP.format("Narrow", [0]))
    assert python("script.py", "1") == (1, [1])
    put("script.py", "# Now with two seeds\n" + text + SWEEP.format("Narrow", [0, 1]))
    assert python("script.py", "1") == (1, [1, 1])
    assert python("script.py", "2") == (2, [2, 2])
    put("script.py", text.replace("LIMIT +", "LIMIT + 1 +") + SWEEP.format("Narrow", [0]))
    assert python("script.py", "2") == (1, [3])


def test_a_notebooks_class_is_known_by_its_cell_and_the_values_it_uses():
    def session(first_cell, value, limit):
        cells = [
            f"LIMIT = {value}",
            policy("import math", limit=limit),
            SWEEP.format("Narrow", [0]),
        ]
        put("cells", "\n# %%\n".join(cells))
        return python("-c", KERNEL, first_cell)

    assert session("1", 1, "math.ceil(LIMIT)") == (1, [1])
    assert session("7", 1, "math.ceil(LIMIT)") == (0, [1])
    assert session("1", 2, "math.ceil(LIMIT)") == (1, [2])
    assert session("1", 2, "math.exp(LIMIT)") == (1, [3])


def test_classes_without_source_are_told_apart_and_never_reused(base):
    def made(limit):
        exec(policy(limit=limit), names := {"__name__": "__main__"})
        return {"scheduler": names["Narrow"]}

    for limits in [1, 2], [1, 2], [3, 1]:
        sweep(base, cases=dict(zip("ab", map(made, limits), strict=True)), out="s", workers=1)
        assert outcome() == (2, limits)


def test_a_class_that_is_older_than_its_file_is_not_stored_as_the_files(base):
    put("src/mine.py", policy(limit=1))
    loaded = __import__("mine").Narrow
    put("src/mine.py", policy(limit="1 + 1"))
    assert swept(base, loaded) == (1, [1])
    del sys.modules["mine"]
    assert [swept(base, __import__("mine").Narrow) for _ in range(2)] == [(1, [2]), (0, [2])]


def test_partials_and_factories_are_told_apart_by_values_and_by_functions(base):
    text = policy("from functools import partial", limit="self.limit()")
    text += """
    def __init__(self, queue, limit):
        super().__init__(queue)
        self.limit = limit

def made(limit):
    class Made(Narrow):
        def __init__(self, queue):
            super().__init__(queue, lambda: limit)
    return Made

ONE, TWO = partial(Narrow, limit=lambda: 1), partial(Narrow, limit=lambda: 2 if made else 0)
"""
    put("src/mine.py", text)
    mine = __import__("mine")
    found = [swept(base, each) for each in (mine.ONE, mine.TWO, mine.ONE)]
    assert found == [(1, [1]), (1, [2]), (0, [1])]
    assert SweepResult("s").runs["scheduler.name"][0] == "Narrow(limit=<lambda>)"
    assert [swept(base, mine.made(n)) for n in (1, 3, 1)] == [(1, [1]), (1, [3]), (0, [1])]
    with pytest.raises(InputError, match="classes go by their __name__"):
        sweep(base, {"scheduler": [mine.made(1), mine.made(2)]}, out="s")


@pytest.mark.parametrize("fails", [False, True])
def test_a_trace_that_is_swapped_and_put_back_is_not_stored_as_the_first(fails):
    """The other has the same size and time. The first point swaps it in, and the second back."""
    for name, run in ("a", 100), ("b", 200), ("other", 900):
        os.utime(swf([(0, run, 1, 999)], 1, f"{name}.swf"), (0, 0))
    swap = f"""
        from pathlib import Path
        def swap(simulator):
            trace, aside, other = map(Path, ("b.swf", "aside", "other.swf"))
            if other.exists():
                trace.rename(aside), other.rename(trace)
            elif aside.exists():
                aside.replace(trace)
                assert not {fails}
    """
    put("user.py", swap)
    base = Scenario.from_dict({"events": [{"at": 1, "call": "user.py:swap"}]})
    grid = {"workload.files": ["a.swf", "b.swf"], "seed": [1, 2]}
    first = sweep(base, grid, out="s", workers=1).runs
    assert all("b.swf: changed during the sweep" in error for error in first["error"][2:])
    assert sweep(base, grid, out="s", workers=1).runs["makespan"].to_list() == [100, 100, 200, 200]


def test_a_trace_that_is_rewritten_and_restored_within_a_point_fails_it(base):
    rewrite = """
        import os, pathlib
        def rewrite(simulator):
            trace, before = pathlib.Path("log.swf"), os.stat("log.swf")
            trace.write_bytes(trace.read_bytes())
            os.utime(trace, ns=(before.st_atime_ns, before.st_mtime_ns))
    """
    put("user.py", rewrite)
    base = base.replace({"events": [{"at": 1, "call": "user.py:rewrite"}]})
    assert "changed during the sweep" in sweep(base, {"seed": [1]}, out="s").runs["error"][0]


def test_packages_and_what_a_class_imports_travel_to_dask(base):
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=1, local_directory="dask", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        sys.path.insert(0, os.path.abspath("later"))  # which the cluster does not have
        put("later/mine/policy.py", policy("from lib import rules", limit="rules.LIMIT"))
        for name in "mine.policy:Narrow", None:
            put("later/lib/rules.py", "LIMIT = 0")
            name = name or __import__("mine.policy").policy.Narrow
            assert_follows("later/lib/rules.py", lambda name=name: swept(base, name, dask=client))
