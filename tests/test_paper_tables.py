"""A sweep's comparison as LaTeX and Markdown, against figures that are worked out by hand."""

import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import ROOT, cli

from lapis_sim import InputError, SweepResult, sweep
from lapis_sim.results.result import column_type
from lapis_sim.studies.sweep.paper.scales import scale_for
from lapis_sim.studies.sweep.store import Store

ODD = '[a]*b* | c_ \\input{x} $%&#^~ <i>`q` --"\n1. www.x.org http://x.org &amp;'


def stored(cases, figure="mean_waiting_time", **columns):
    """A sweep with these values for each seed. None is a failed run. Other columns go by case."""
    rows = [
        {"case": name, "seed": seed, "status": "failed" if value is None else "done", figure: value}
        | {"jobs_completed": 9, "jobs_digest": "same"}
        | {column: by_case[name] for column, by_case in columns.items() if name in by_case}
        for name, values in cases.items()
        for seed, value in enumerate(values)
    ]
    types = {name: column_type([row[name] for row in rows]) for name in rows[0]}
    store = Store(Path("s"))
    store.write_table("runs", types, rows)
    swept = {"case": list(cases), "seed": sorted({row["seed"] for row in rows})}
    facts = {"swept": swept, "case_keys": ["case"], "baseline": {}, "confidence": 0.95}
    store.write_manifest(facts | {"points": {"done": len(rows)}, "tables": {"runs": types}})
    return SweepResult("s")


def cells(text):
    rows = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[:1] + rows[2:]]


def column(found, figure="mean_waiting_time"):
    return dict(cells(found.to_markdown(figure)))


def test_intervals_units_and_the_best():
    # A deviation of 1 min in three runs gives 4.303 / sqrt(3) = 2.48 min.
    minutes = {
        "best": [9, 10, 11],
        "steady": [10, 11, 12],
        "close": [14, 9, 10],
        "far": [29, 30, 31],
    }
    found = stored({name: [60 * n for n in each] for name, each in minutes.items()})
    assert column(found) == {
        "case": "Mean wait (min)",
        "best": "**10.0** ± 2.5",
        "steady": "11.0 ± 2.5",  # its interval overlaps, but it loses on each seed
        "close": "11.0 ± 6.6†",
        "far": "30.0 ± 2.5",
    }
    latex = found.to_latex("mean_waiting_time")
    assert r"best & \textbf{10.0} & \,$\pm$\,2.5 \\" in latex
    assert r"6.6\textsuperscript{\dag}" in latex
    assert "Means of 3 replicates, with Student's 95\\% intervals" in latex


@pytest.mark.parametrize(
    ("figure", "values", "expected"),
    [
        ("utilisation", [0.5, 0.75, 0.75], ["50.0", "**75.0**", "**75.0**"]),
        ("cost", [100.1, 100.2, 300], ["**100**", "**100**", "300"]),
        ("cost", [7, 7, 7], ["7", "7", "7"]),
        ("cost", [0, 0.004, 2000.5], ["**0.00**", "\\<0.01", "2,000.50"]),
        ("core_hours", [1, 2, 3], ["1", "2", "3"]),
        ("bytes_from_remote", [2e9, 3e9, 4e12], ["**2.00**", "3.00", "4,000.00"]),
    ],
)
def test_directions_and_ties(figure, values, expected):
    found = stored({str(n): [value] for n, value in enumerate(values)}, figure)
    shown = list(column(found, figure).values())[1:]
    assert shown == expected
    assert "ran once" in found.to_markdown(figure)


def test_no_case_is_best_by_leaving_out_jobs_or_replicates():
    cases = {"drops": [1, 1], "fails": [2, None], "a": [5, 5], "b": [6, 6], "none": [None, None]}
    found = stored(cases, jobs_completed={"drops": 7}, jobs_digest={"drops": "other"})
    assert list(column(found).items())[1:] == [
        ("dropsᵃ", "1 ± 0"),
        ("failsᵇ", "2"),
        ("a", "**5** ± 0"),
        ("b", "6 ± 0"),
        ("noneᵇ", "\N{EN DASH}"),
    ]
    text = found.to_markdown("mean_waiting_time")
    assert "up to 4 fewer" in text
    assert "fewer replicates (0 or 1 of 2)" in text


def test_as_many_jobs_are_not_the_same_jobs():
    jobs = [{"submit": 0, "runtime": 9, "partition": name} for name in "ab"]
    cases = {name: {"pools.pool.partitions": [name]} for name in "ab"}
    found = sweep(cases=cases, jobs=jobs, pool={"cores": 1}, out="s", workers=1)
    assert found.runs["jobs_completed"].to_list() == [1, 1]
    assert list(column(found)) == ["case", "aᵃ", "bᵃ"]


def test_blocks_differences_and_the_command():
    # On two cores the second job waits for 600 s, and only `easy` lets the third pass it.
    jobs = [{"submit": 0, "runtime": t, "cores": n} for t, n in ((600, 1), (600, 2), (60, 1))]
    grid = {"scheduler.name": ["fcfs", "easy"], "procs": [2, 4]}
    found = sweep(grid=grid, jobs=jobs, out="s", workers=1)
    words = "table", "s", "--column", "mean_waiting_time"
    assert cells(cli(*words, "--rename", "procs", "Cores", "--rename", "2", "two")) == [
        ["Cores", "scheduler.name", "Mean wait (min)"],
        ["two", "fcfs", "10.00"],
        ["two", "easy", "**3.33**"],
        ["", "", ""],
        ["4", "fcfs", "0.00"],
        ["4", "easy", "0.00"],
    ]
    assert cells(cli(*words, "--among", "procs"))[1:3] == [
        ["fcfs", "2", "10.00"],
        ["fcfs", "4", "**0.00**"],
    ]
    assert cells(cli(*words, "--differences", "--digits", 2))[2] == ["2", "easy", "**-6.7**"]
    cli("table", "s", "--out", "t.tex", "--caption", "C", "--label", "t:1")
    assert Path("t.tex").read_text() == found.to_latex(caption="C", label="t:1")
    for wrong, message in (
        (["--out", "t.tex"], "exists"),
        (["--out", "s/runs.csv", "--overwrite"], "own files"),
        (["--column", "mean_wait_time"], "did you mean 'mean_waiting_time'"),
        (["--among", "seed"], "does not tell cases apart"),
        (["--rename", "esy", "E"], "did you mean 'easy'"),
        (["--digits", 0], "from 2"),
        (["--label", "x"], "for LaTeX"),
        (["--format", "latex", "--caption", "C", "--label", "}x"], "a label has"),
    ):
        assert message in cli("table", "s", *wrong, status=2)
    with pytest.raises(InputError, match="needs a caption"):
        found.to_latex(label="x")


def test_a_sweep_of_an_earlier_release():
    assert [row[0] for row in cells(cli("table", ROOT / "tests/stored/sweep-1"))[1:]] == [
        "fcfs",
        "easy",
    ]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(1e-12, 1e15), min_size=1, max_size=4),
    st.sampled_from(["", "s", "B", "share"]),
)
def test_cells_are_true_to_their_digits_and_never_a_false_zero(means, unit):
    scale = scale_for(unit, means, [], 3)
    for mean in means:
        text, step = scale.text(mean), 10.0**-scale.decimals
        read = float(text.replace(",", "").lstrip("<"))
        assert read > 0
        assert read == pytest.approx(
            mean / scale.size, abs=step * (1 if "<" in text else 0.501), rel=1e-12
        )
    assert float(scale.text(max(means)).replace(",", "")) * scale.size == pytest.approx(
        max(means), rel=0.006
    )


def test_text_stays_text_in_markdown():
    text = stored({ODD: [1], "__b__": [2]}).to_markdown("mean_waiting_time", caption=ODD)
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    inline = [token.children for token in tokens if token.type == "inline"]
    plain = [
        "".join(t.content for t in each) for each in inline if {t.type for t in each} == {"text"}
    ]
    line = " ".join(ODD.split())
    assert {f"Table: {line}", line, "__b__"} <= set(plain)


def test_text_stays_text_in_latex():
    latex = stored({ODD: [1], "b": [2]}).to_latex("mean_waiting_time", caption=ODD)
    start = r"{[}a{]}{*}b{*} \textbar{} c\_ \textbackslash{}input\{x\} \$\%\&\#\textasciicircum{}"
    assert latex.count(start) == 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX")
@pytest.mark.parametrize("more", [1, 60])
def test_the_latex_compiles(more):
    cases = {ODD: [-1e9, None]} | {f"*{n}": [n * 1e9, 2e9] for n in range(more)}
    latex = stored(cases, "cost").to_latex("cost", caption=ODD, label="t:x", rename={"cost": ODD})
    preamble = latex.splitlines()[0].removeprefix("% Needs ")
    Path("t.tex").write_text(
        rf"\documentclass{{article}}{preamble}\begin{{document}}{latex}\end{{document}}"
    )
    ran = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, input=b"")
    assert ran.returncode == 0, ran.stdout.decode()[-900:]
