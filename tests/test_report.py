import io
import json
import shutil
import threading
from pathlib import Path

import pytest
from support import ROOT, cli, job, machine, scenario, simulate, swf, write

import lapis_sim

MARKUP = '<img src=x onerror="alert(1)"> $\\bad{$ &'


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("there is no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(browser):
    """Fails on a console error, a dialog or a request that leaves the machine."""
    context, faults = browser.new_context(), []
    context.on("console", lambda line: line.type == "error" and faults.append(line.text))
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: faults.append(dialog.message))
    local = ("file:", "data:", "http://127.0.0.1:")
    context.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield context.new_page()
    context.close()
    assert faults == []


def example(name, count=200):
    return lapis_sim.run(ROOT / f"examples/{name}.toml", settings={"workload.count": count})


def images_load(page):
    return page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 0)")


@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("pool", set()),
        ("cloud", {"pools"}),
        ("cache", {"caches", "links"}),
        ("grid-central", {"links", "topology"}),
    ],
)
def test_each_kind_of_run_gets_the_charts_that_apply(name, own):
    charts = lapis_sim.charts(example(name, 400))
    assert (
        set(charts) == {"load", "distributions", "waits_by_size", "waits_by_owner", "gantt"} | own
    )
    assert charts["load"].axes[1].get_xlabel() == "Time (hours)"


def test_the_cost_adds_up_to_the_summarys():
    result = example("cloud")
    lines = lapis_sim.charts(result)["pools"].axes[1].lines
    assert sum(line.get_ydata()[-1] for line in lines) == pytest.approx(result.summary["cost"])


def test_charts_show_the_right_numbers_and_the_recorded_waits():
    jobs = [
        job(0, 600, Owner="a", JobStartDate=1_700_000_060),
        job(0, 60, Owner="b", JobStartDate=1_700_001_200),
    ]
    charts = lapis_sim.charts(simulate(jobs, [machine()], "fcfs"))
    (panel,) = charts["waits_by_owner"].axes
    assert panel.get_xlabel() == "Mean wait (minutes)"
    bars = {group.get_label(): [bar.get_width() for bar in group] for group in panel.containers}
    assert bars == {"fcfs": [0, 10], "recorded": [1, 20]}
    boxes = charts["gantt"].axes[0].collections[0].get_paths()
    assert [tuple(box.get_extents().intervalx) for box in boxes] == [(0, 10), (10, 11)]
    assert charts["gantt"]._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("settings", [{"procs": 1}, {"procs": 2, "until": 0}, {"procs": 2}])
def test_a_run_in_which_next_to_nothing_happens(settings):
    assert "Jobs read" in lapis_sim.report(simulate(swf([(0, 5, 2, 5)]), None, "easy", **settings))


@pytest.mark.parametrize(
    ("kind", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_charts_are_saved_and_nothing_is_replaced(kind, magic):
    simulate(swf([(0, 5, 2, 5)], 2), None, "easy").save("r")
    own = f"{ROOT}/examples/own_chart.py:waits_by_hour"
    cli("report", "r", "--images", "i", "--image-format", kind, "--chart", own)
    assert Path(f"i/waits_by_hour.{kind}").read_bytes().startswith(magic)
    assert "Waits by hour" in Path("report.html").read_text()
    assert "exists" in cli("report", "r", status=2)


def test_markup_shows_as_text_in_the_browser(page):
    jobs = [job(Owner=MARKUP, name=MARKUP), job(Owner="_b\x01 漢"), job(cores=9, Owner="c")]
    result = simulate(
        write("j.json", json.dumps(jobs)), [machine()], scheduler__job_ad='Tag = "</pre><b>"'
    )
    lapis_sim.report({MARKUP: result, "other": example("cache")}, "r.html")
    page.goto(Path("r.html").resolve().as_uri())
    assert page.inner_text("h1") == f"{MARKUP} and other"
    assert images_load(page) == [True] * 6
    assert page.locator("b, script").count() == 0


def test_a_sweeps_report_in_the_browser(page):
    base = scenario(swf([(n, 50, 1 + n % 3, 60) for n in range(30)], 4))
    cases = {"a": {"scheduler": "fcfs"}, "<b>": {"scheduler": "easy"}}
    lapis_sim.sweep(base, cases=cases, slices=3, out="s")
    cli("report", "s")
    page.goto(Path("report.html").resolve().as_uri())
    assert images_load(page) == [True, True]
    assert "<b>" in page.inner_text("table")


@pytest.fixture
def front_end():
    pytest.importorskip("flask")
    from lapis_sim.ui.app import FrontEnd

    for folder in "examples", "job_traces", "pool_configs":
        shutil.copytree(ROOT / folder, folder)
    return FrontEnd(Path())


@pytest.fixture
def address(front_end):
    server = front_end.server(0)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}{front_end.path}"
    server.shutdown()
    server.server_close()


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def test_a_user_uploads_edits_runs_compares_and_downloads(page, address):
    page.goto(address)
    with page.expect_navigation():
        page.set_input_files("[name=trace]", swf([(0, 600, 2, 600), (0, 600, 2, 600)]))
    for number, procs in enumerate("24", 1):
        page.fill("[name='key:procs']", procs)
        press(page, "Run")
        page.get_by_text(f"run-{number} has ended").wait_for()
    for name in "run-1", "run-2":
        page.check(f"[value={name}]")
    with page.expect_popup() as popup:
        page.get_by_text("Report on the chosen runs").click()
    assert popup.value.locator("tr", has_text="Max wait").inner_text().split()[2:] == [
        "0",
        "s",
        "10.0",
        "min",
    ]
    with page.expect_download() as download:
        page.get_by_text("Download scenario").click()
    assert lapis_sim.run(download.value.path()).summary["makespan"] == 600
    page.fill("[name='key:procs']", "many")
    press(page, "Check and draw")
    assert "procs cannot be 'many'" in page.get_by_role("alert").inner_text()


def test_a_user_draws_a_grid_and_cancels_a_run(page, address):
    page.goto(address)
    with page.expect_navigation():
        page.select_option("[name='picked:scenario']", "examples/grid-central.toml")
    press(page, "Check and draw")
    assert images_load(page) == [True, True]
    page.fill(
        "[name='key:workload.files']", swf([(n, 900, 4, 900) for n in range(0, 9_000_000, 100)])
    )
    press(page, "Run")
    page.get_by_text("of 90,000 jobs").wait_for()
    page.get_by_text("Cancel").click()
    page.get_by_text("run-1 has ended").wait_for()
    assert lapis_sim.Result.load("results/run-1").summary["partial"]


@pytest.mark.parametrize("name", ["pool", "cloud", "cache", "adaptive", "grid-distributed"])
def test_the_form_keeps_a_scenario_whole(name):
    from lapis_sim.ui import form

    stated = lapis_sim.Scenario.load(ROOT / f"examples/{name}.toml")
    again = form.to_scenario(form.to_texts(stated, ROOT), ROOT)
    assert lapis_sim.Simulator(again).scenario == lapis_sim.Simulator(stated).scenario


def test_another_page_cannot_start_a_run(front_end):
    client = front_end.app.test_client()
    run = {"action": "run", "key:workload.files": "job_traces/hpc.swf"}
    assert client.post("/", data=run).status_code == 404
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Host": "other.example"},
    ):
        assert client.post(front_end.path, data=run, headers=headers).status_code in (400, 403)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    "keys",
    [
        'scheduler.name = "own.py:Code"',
        'scheduler.name = "own:Code"',
        'scheduler.estimates = "own.py:Code"',
        'monitors = ["own.py:Code"]',
        'events = [{call = "own.py:Code"}]',
        'monitoring.file = "ran"',
        'grid = {algorithm = "own.py:Code", sites.a.cores = 4}',
        'pools.p = {cores = 4, dynamic = true, controller = "own.py:Code"}',
    ],
)
@pytest.mark.parametrize("action", ["draw", "run"])
def test_an_uploaded_scenario_cannot_load_code(front_end, keys, action):
    write("own.py", "open('ran', 'w').close()")
    upload = io.BytesIO(f'workload.files = ["job_traces/hpc.swf"]\n{keys}'.encode()), "s.toml"
    client = front_end.app.test_client()
    answer = client.post(front_end.path, data={"action": action, "scenario": upload}).text
    while 'id="run"' in answer and (status := client.get(f"{front_end.path}runs/run-1").json):
        answer = answer if status["running"] else status["error"]
    assert "no code is loaded" in answer or "use the command line" in answer
    assert not Path("ran").exists()


def test_a_case_without_a_figure_does_not_shift_the_others():
    cases = {"small": {"procs": 1}, "large": {"procs": 2}}
    found = lapis_sim.sweep(scenario(swf([(0, 5, 2, 5)])), cases=cases, out="s")
    waits = lapis_sim.charts(found)["curves"].axes[0]
    assert [label.get_text() for label in waits.get_xticklabels()] == ["small", "large"]
    assert list(waits.lines[0].get_xdata()) == [1]
