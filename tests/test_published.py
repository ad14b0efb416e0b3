"""Published figures: those of Gaussier and others (SC15), and those of RLScheduler."""

import runpy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DATA, ROOT, needs_data, simulate, starts, swf

plain = runpy.run_path(ROOT / "benchmarks" / "plain_easy.py")
KTH = DATA / "swf" / "KTH-SP2-1996-2.swf.gz"
PLUS_PLUS = {"scheduler__estimates": "last-two-stepped", "workload__overrun": "kill"}
minutes = st.integers(0, 20).map(lambda count: 60 * count)


def plain_starts(jobs, procs):
    return [job.start for job in plain["PlainEasy"](procs, True, "last-two-stepped").run(jobs)]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(minutes, minutes, st.integers(1, 4), minutes, st.integers(1, 2)), min_size=1)
)
def test_easy_plus_plus_against_the_plain_version(drawn):
    jobs = sorted((4 * s, run + 60, n, run + 60 + more, user) for s, run, n, more, user in drawn)
    jobs = [(submit - jobs[0][0], *rest) for submit, *rest in jobs]
    assert starts(simulate(swf(jobs, 4), None, "easy-sjbf", **PLUS_PLUS)) == plain_starts(jobs, 4)


@needs_data
def test_two_rules_lie_between_our_easy_plus_plus_and_the_published():
    jobs, procs = plain["read_log"](KTH)
    assert starts(simulate(KTH, None, "easy-sjbf", **PLUS_PLUS)) == plain_starts(jobs, procs)
    theirs = plain["PlainEasy"](
        procs, True, "last-two-stepped", whole_seconds=True, each_event=True
    )
    assert plain["mean_slowdown"](theirs.run(jobs)) == pytest.approx(63.50, abs=0.005)


@needs_data
@pytest.mark.parametrize(
    ("backfill", "name", "within"), [(False, "WFP3", 1e-6), (True, "F1", 1e-3)]
)
def test_rlschedulers_rules_give_its_figures(backfill, name, within):
    example = runpy.run_path(ROOT / "examples" / "rlscheduler_table.py")
    log = DATA / "swf" / "lublin_256.swf.gz"
    submits = example["numpy"].loadtxt(log, comments=";", usecols=1).tolist()
    settings = {"scheduler.backfill": backfill, "scheduler.score": example["AS_CODED"][name]}
    published = dict(zip(example["PRESETS"], example["PUBLISHED"][backfill], strict=True))
    ours = example["slowdown"](log, submits, example["KeptHead"], settings)
    assert ours == pytest.approx(published[name], rel=within)
