"""The rule files of `lapis-sim cqsim`, and flags that would have no effect."""

from pathlib import Path

import pytest
from support import ROOT, cli, starts, swf, write

from lapis_sim import Result

DEPTH = "adapt_data_name=size\ncheck_data_name=avg_uti\nadapt_item=0,1,1,0,2\nbound_item=0,1,2\n"
ADAPTING = "-b 1 -B 1 -m 50 -l 1 -L rules.set"


def cqsim(flags, status=0):
    swf([(0, 100, 2, 100), (0, 100, 4, 100), (0, 100, 2, 100)], 4)
    return cli("cqsim", "-j", "log.swf", "--overwrite", *flags.split(), status=status)


def test_a_window_needs_its_switch():
    assert "-W 3 has no effect without -w 1" in cqsim("-W 3", status=2)
    cqsim("")
    assert starts(Result.load("log.result")) == [0, 100, 200]
    cqsim("-W 3 -w 1")
    assert starts(Result.load("log.result")) == [0, 100, 0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-w 2 -W 3", "-w 2 has no effect"),
        ("-w 1 -W 3,2,1,6", "more than the 3 values"),
        ("-B 2", "-B 2 has no effect without -b 1 or -b 2"),
        ("-b 0 -B 2", "-B 2 has no effect"),
        ("-b 1 -B 2 -B 3", "more than the 1 values"),
        ("-b 1,2", "takes one number"),
        ("-b 1 -L rules.set", "without -l 1"),
        ("-D rules.set", "without -d 1"),
        ("-G rules.set", "without -g 1"),
        ("-b 1 -l 2 -L rules.set", "-l 2 has no effect"),
        ("-a w -A 1", "without -g 1"),
        ("-a w -A 0,0", "more than the 1 values"),
        ("--path_debug logs", "without -v 1, 2 or 3"),
        ("-v 4 --ext_d .txt", "without -v 1, 2 or 3"),
        ("-v 7", "from 0 to 6"),
        ("-b 1 -l 1 -L rules.set", "give their period with -m"),
    ],
)
def test_a_flag_without_effect_is_refused(flags, cause):
    write("rules.set", DEPTH)
    assert cause in cqsim(flags, status=2)
    assert not Path("log.rst").exists()


def test_a_config_file_may_keep_values_for_switches_that_are_off():
    write("sys.set", "win=0\nwin_para=3,0,0\nave_uti=600,3600\n")
    said = cqsim("-C sys.set")
    assert "line 2: win_para=3,0,0 has no effect without -w 1" in said
    assert "line 3: ave_uti=600,3600 has no effect" in said
    assert starts(Result.load("log.result")) == [0, 100, 200]
    assert "win_para" not in cqsim("-C sys.set -w 1")
    write("sys.set", "win=0\nwin=1\n")
    assert "line 2: win is given twice" in cqsim("-C sys.set", status=2)


def test_the_adaptation_log_counts_the_head():
    write("rules.set", DEPTH)
    cqsim(ADAPTING)
    assert Path("log.adp").read_text() == "50;2\n"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("adapt_item", "adapt_iten", "line 3: unknown key 'adapt_iten'; did you mean 'adapt_item'"),
        ("avg_uti", "waitNum", "line 2: check_data_name is one of"),
        ("=size", "=sise", "line 1: 'sise' is no parameter; did you mean 'size'"),
        ("=size", "=element", "each element's place"),
        ("=size", "=element\nadapt_data_para=3", "adapts piece 3, but the score has 0"),
        ("adapt_data_name=size", "", "adapt_data_name is missing"),
        ("adapt_item", ";", "there is no adapt_item"),
        ("0,1,1,0,2", "-1,1,1,0,2", "line 3: adapt_data_name has no parameter -1"),
        ("0,1,1,0,2", "0,2,1,0,2", "0 to set or 1 to add, not 2"),
        ("0,1,1,0,2", "0,1,1,2,0", "never fires"),
        ("0,1,1,0,2", "0,1,1,0", "takes these numbers"),
        ("0,1,1,0,2", "0,1,x,0,2", "takes numbers"),
        ("0,1,1,0,2", "0,0,0,0,2", "at least 1"),
        ("=0,1,2\n", "=0,3,2\n", "line 4: a parameter has one bound_item"),
        ("=avg_uti", "=avg_uti\ncheck_data_para=2", "the place of a span"),
        ("=avg_uti", "=ad_bf\ncheck_data_para=0", "1 for the trend"),
        ("=avg_uti", "=ad_bf\navg_uti=900,60", "line 3: for the trend"),
        ("=avg_uti", "=avg_uti\navg_uti=1\nave_uti=2", "given twice"),
    ],
)
def test_a_mistake_in_a_rule_file_is_refused(old, new, cause):
    write("rules.set", DEPTH.replace(old, new))
    assert cause in cqsim(ADAPTING, status=2)


@pytest.mark.parametrize(
    ("lines", "observed"),
    [
        ("AD_BF\r\ncheck_data_para = 1\r\nave_uti=60, 900,", ("trend", 60, 900)),
        ("ave_uti\ncheck_data_para=1\nave_uti=60,900", ("utilisation", 900, 3600)),
    ],
)
def test_what_a_rule_file_observes(lines, observed):
    write("rules.set", DEPTH.replace("avg_uti", lines))
    cqsim(ADAPTING)
    (rule,) = Result.load("log.result").settings["scheduler"]["adapt"]
    assert (rule["observe"], rule["span"], rule["long_span"]) == observed


def test_the_example_of_the_manual():
    example = ROOT / "examples" / "cqsim-depth.set"
    assert example.read_text() in (ROOT / "docs" / "from-cqsim.md").read_text()
    write("rules.set", example.read_text())
    cqsim(ADAPTING)
    # The mean utilisation is 50%, 50%, 67%, 75%, 70% and 67%, so each tick adds 2.
    assert Path("log.adp").read_text().split() == "50;3 100;5 150;7 200;9 250;11 300;13".split()
