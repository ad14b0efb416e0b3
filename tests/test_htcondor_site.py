"""A production pool's rules and configuration, worked out by hand, and recordings of real pools."""

import polars as pl
import pytest
import usim
from support import DATA, ad, ads, column, needs_data, refusal, simulate, slot, starts, write

import lapis_sim

ONE = [slot("slot1@a")]


def static(count, **attributes):
    return [slot(f"slot{n}@a", SlotType='"Static"', SlotID=n, **attributes) for n in range(count)]


def whole(cores, name="slot1@a", **attributes):
    return slot(name, cores, PartitionableSlot="true", TotalSlotMemory=8192, **attributes)


def of(name, clusters, submit=0, run=100, **attributes):
    return [ad(n, submit, run, AccountingGroup=f'"{name}"', **attributes) for n in clusters]


def site(jobs, slots, config=None, **settings):
    own = {key if "__" in key else f"scheduler__{key}": value for key, value in settings.items()}
    texts = [config] if isinstance(config, str) else config or ()
    files = [write(f"config-{number}", text) for number, text in enumerate(texts)]
    own |= {"scheduler__config": files} if files else {}
    return simulate(write("jobs", ads(*jobs)), write("slots", ads(*slots)), "htcondor", **own)


def started_at_once(result):
    jobs = result.jobs.filter(starting_time=0)
    return dict(jobs["owner"].value_counts().iter_rows())


def test_a_whole_slot_is_charged_until_the_next_cycle_and_a_claim_until_the_one_after_its_end():
    """With a half-life of one cycle: 8 cores for a cycle, then 1 for two, though it ends at 130."""
    result = site([ad(1, 0, 130), ad(2, 180)], [whole(8)], priority_halflife=60)
    priorities = result.table("priorities").filter(pl.col("time") <= 180)
    assert priorities["real_priority"].to_list() == [0.5, 4.25, 1.8125]


def test_an_evicted_job_waits_until_its_schedd_advertises_it():
    """Bob's submit at 130 is followed by ads at 135 and 435; Ann's job is evicted at 140."""
    jobs = [ad(1, 0, 1000), ad(2, 130, 10, Owner='"bob"')]
    assert starts(site(jobs, ONE, preemption_requirements="true")) == [440, 140]


def test_a_submit_just_after_another_is_heard_of_later():
    jobs = [ad(1), ad(2, 38, Owner='"bob"'), ad(3, 39, Owner='"cy"')]
    assert starts(site(jobs, static(3), cycle_delay=1)) == [0, 38, 43]


@pytest.mark.parametrize(
    ("version", "expected"), [("23.9.6", [0, 60, 120]), ("25.14.0", [0, 0, 50])]
)
def test_claims_of_jobs_with_concurrency_limits_follow_the_version(version, expected):
    limited = {"ConcurrencyLimits": '"db"', "CondorVersion": f'"$CondorVersion: {version} $"'}
    assert starts(site(of("ann", [1, 2, 3], run=50, **limited), [whole(2)])) == expected


def test_a_set_of_concurrency_limits_has_its_own_default():
    jobs = of("ann", [1, 2], run=50, ConcurrencyLimits='"lic.a"')
    assert starts(site(jobs, static(2), "CONCURRENCY_LIMIT_DEFAULT_lic = 1")) == [0, 50]


@pytest.mark.parametrize(("submit", "expected"), [(115, [0, 125, 115]), (121, [0, 125, 185])])
def test_a_claim_is_kept_idle_for_its_submitter(submit, expected):
    """It is kept from 100 to 120, so Bob's submit at 105 finds nothing until the cycle at 125."""
    jobs = [ad(1, KeepClaimIdle=20), ad(2, 105, 10, Owner='"bob"'), ad(3, submit, 10)]
    assert starts(site(jobs, ONE, claim_worklife=120)) == expected


def test_slot_weight_divides_the_pool():
    """The pool weighs 16, and the large slots 4 each. Ann takes two of those, and Bob the rest."""
    slots = static(8, TotalSlotMemory=1024) + [
        slot(f"s{n}@b", TotalSlotMemory=4096, SlotType='"Static"') for n in (1, 2)
    ]
    jobs = of("ann", range(1, 9), RequestMemory=2000) + of("bob", range(11, 21))
    result = site(jobs, slots, "SLOT_WEIGHT = Memory / 1024")
    assert started_at_once(result) == {"ann": 2, "bob": 8}
    priorities = site(jobs, slots, slot_weight="Memory / 1024").table("priorities")
    assert priorities.filter(time=0)["claimed_cores"].to_list() == [8, 8]


USERPRIO = """\
Name1 = "<none>"
PriorityFactor1 = 0.0
Name2 = "ann@pool"
PriorityFactor2 = {factor}
Priority2 = {priority}
Floor2 = 0
Ceiling2 = {ceiling}
LastUpdate = {date}
"""


@pytest.mark.parametrize(
    ("factor", "ceiling", "priority", "date", "ann"),
    [
        (1000, -1, 500, 0, 4),
        (3000, -1, 1500, 0, 2),
        (1000, 1, 500, 0, 1),
        (1000, -1, 3500, 1_700_000_000, 1),
        (1000, -1, 3500, 1_700_000_001, 4),
    ],
)
def test_userprio_gives_factors_ceilings_and_earlier_usage(factor, ceiling, priority, date, ann):
    text = USERPRIO.format(factor=factor, ceiling=ceiling, priority=priority, date=date)
    jobs = of("ann", range(1, 9)) + of("bob", range(11, 19))
    result = site(jobs, static(8), userprio=write("prio", text))
    assert started_at_once(result) == {"ann": ann, "bob": 8 - ann}


def test_a_floor_is_served_first():
    jobs = of("ann", range(1, 5)) + of("bob", range(11, 15))
    result = site(jobs, static(4), priority_factors={"ann": 1e6}, floors={"ann": 3})
    assert started_at_once(result) == {"ann": 3, "bob": 1}


def test_each_schedd_has_its_own_claims_and_its_own_most_running():
    jobs = [ad(n, GlobalJobId=f'"{schedd}#{n}.0#0"') for n, schedd in enumerate("xxxy", 1)]
    result = site(jobs, static(4), "MAX_JOBS_RUNNING = 2")
    assert starts(result) == [0, 0, 100, 0]
    assert "MAX_JOBS_RUNNING of x was used up" in lapis_sim.explain(result, "3.0")
    assert sorted(starts(site(jobs[2:], ONE))) == [0, 120]


def test_a_slots_own_preempt_evicts_after_the_retirement_time():
    config = 'PREEMPT = TotalJobRunTime > 3600 && Owner == "ann"\nMAXJOBRETIREMENTTIME = '
    for retirement, eviction in (0, 3605), (4000, 4000):
        jobs = [ad(1, 0, 9000), ad(2, 0, 9000, Owner='"bob"')]
        result = site(jobs, static(2), config + str(retirement), max_requeues=0)
        assert column(result, "finish_time") == [eviction, 9000]


def test_groups_regroup_and_are_sorted_by_the_sites_expression():
    config = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_b = 1\n"
    jobs = of("a.ann", [1, 2, 3]) + of("b.bob", [4, 5, 6])
    result = site(jobs, static(4), config + "GROUP_AUTOREGROUP_b = true")
    assert started_at_once(result) == {"a.ann": 1, "b.bob": 3}
    result = site(jobs, ONE, config + 'GROUP_SORT_EXPR = AccountingGroup == "b" ? 0 : 1')
    assert started_at_once(result) == {"b.bob": 1}


def test_a_parents_quota_bounds_its_children_together():
    config = (
        "GROUP_NAMES = p, p.x, p.y\nGROUP_QUOTA_p = 3\nGROUP_QUOTA_p.x = 2\nGROUP_QUOTA_p.y = 2"
    )
    result = site(of("p.x.ann", [1, 2]) + of("p.y.bob", [3, 4]), static(4), config)
    assert started_at_once(result) == {"p.x.ann": 2, "p.y.bob": 1}


@pytest.mark.parametrize("nice", [{"AccountingGroup": '"nice-user.ann"'}, {"NiceUser": "true"}])
def test_a_nice_user_goes_last(nice):
    assert starts(site([ad(1, **nice), ad(2)], ONE)) == [120, 0]


def test_the_negotiator_sees_only_the_slots_of_its_constraint():
    slots = [slot("slot1@a", Rack='"old"'), slot("slot1@b", Rack='"new"')]
    result = site(of("ann", [1, 2]), slots, 'NEGOTIATOR_SLOT_CONSTRAINT = Rack == "new"')
    assert result.jobs.select("starting_time", "drone").rows() == [(0, "slot1@b"), (100, "slot1@b")]


def test_the_seconds_that_a_start_takes_hold_the_slot_and_count_as_waiting():
    dates = {"JobCurrentStartDate": 1_700_000_000, "JobCurrentStartExecutingDate": 1_700_000_030}
    result = site([ad(1, **dates), ad(2)], ONE, workload__setup_times=True)
    assert result.jobs.select("waiting_time", "finish_time").rows() == [(30, 100), (100, 200)]
    assert column(result, "recorded_waiting_time")[0] == 30


@pytest.mark.parametrize(
    "config",
    [
        "NEGOTIATOR.NEGOTIATOR_INTERVAL = 300\nNEGOTIATOR_INTERVAL = 20",
        "STARTD.NEGOTIATOR_INTERVAL = 20\nnegotiator_interval = 5 * $(MINUTE)$(NOTHING)",
        "NEGOTIATOR_INTERVAL = $(NEGOTIATOR_INTERVAL) * 5",
        "X = 601 / 2.0\nNEGOTIATOR_INTERVAL = $INT(X)",
        "A_B = 300\nC = B\nNEGOTIATOR_INTERVAL = $(A_$(C):7)",
        "if defined X\nNEGOTIATOR_INTERVAL = 1\nelif ! $(Y)\nNEGOTIATOR_INTERVAL = 300\n"
        "else\nNEGOTIATOR_INTERVAL = 2\nendif",
        [
            "DAEMON_LIST = MASTER, STARTD\nNEGOTIATOR_INTERVAL = 20",
            "DAEMON_LIST = NEGOTIATOR\nNEGOTIATOR_INTERVAL = 300",
        ],
    ],
)
def test_the_configuration_language(config):
    summary = site([ad(1)], ONE, config).summary
    assert (summary["config_used"], summary["config_not_used"]) == (
        {"NEGOTIATOR_INTERVAL": 300},
        [],
    )


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("NEGOTIATOR_INTERVAL = $ENV(X)", "-dump -expand"),
        ("if version > 9\nNEGOTIATOR_INTERVAL = 1\nendif", "-dump -expand"),
        ("A = $(B)\nB = $(A)\nNEGOTIATOR_INTERVAL = $(A)", "without end"),
        ("A = $(B)$(B)\nB = $(A)$(A)\nNEGOTIATOR_INTERVAL = $(A)", "longer than"),
        ("COLOUR = red", "holds no setting"),
    ],
)
def test_a_configuration_that_cannot_be_worked_out(config, words):
    files = write("jobs", ads(ad(1))), write("slots", ads(*ONE))
    assert words in refusal(*files, "htcondor", scheduler__config=write("config", config))


def test_every_knob_that_bears_on_scheduling_and_differs_is_used_or_listed():
    config = """
        use POLICY : Limit_Job_Runtimes
        NEGOTIATOR_DEPTH_FIRST = true
        NEGOTIATOR_SOMETHING_NEW = 3
        NEGOTIATOR_DEBUG = D_MATCH
        NEGOTIATOR_MAX_TIME_PER_CYCLE = 20 * $(MINUTE)
        SCHEDD.JOB_START_DELAY = 2
        GROUP_QUOTA_nobody = 5
        WANT_SUSPEND = true
        PREEMPT = KeyboardIdle < 60
        CLAIM_WORKLIFE = ifThenElse(Owner == "ann", 0, 600)
    """
    assert sorted(site([ad(1)], ONE, config).summary["config_not_used"]) == [
        *"CLAIM_WORKLIFE GROUP_QUOTA_NOBODY JOB_START_DELAY NEGOTIATOR_DEPTH_FIRST".split(),
        *"NEGOTIATOR_SOMETHING_NEW PREEMPT WANT_SUSPEND".split(),
        "use POLICY : Limit_Job_Runtimes",
    ]


@needs_data
def test_the_recording_of_four_equal_users():
    folder = DATA / "htcondor"
    settings = {"scheduler.claim_worklife": 240, "scheduler.priority_halflife": 600}
    files = {"jobs": folder / "history.long.gz", "pool": folder / "status.long.gz"}
    summary = lapis_sim.run(**files, settings=settings).summary
    real = pl.read_csv(folder / "observed.csv")
    assert summary["mean_waiting_time"] == pytest.approx(real["waiting_time"].mean(), rel=0.2)
    assert summary["makespan"] == pytest.approx(real["finish_time"].max(), rel=0.05)


@needs_data
def test_the_recordings_of_production_pools():
    errors = []
    for name in "groups", "workflows", "preemption":
        folder = DATA / "htcondor" / name
        result = lapis_sim.run(folder)
        real = pl.read_csv(folder / "observed.csv", schema_overrides={"job_id": str})
        waits = result.jobs.filter(final_state="completed")["waiting_time"]
        errors.append(
            abs(waits.mean() / real.filter(outcome="completed")["waiting_time"].mean() - 1)
        )
        assert result.summary["makespan"] == pytest.approx(real["finish_time"].max(), rel=0.08)
        assert (result.summary["config_not_used"], lapis_sim.check(result)) == ([], [])
    assert max(errors) < 0.2
    assert sum(errors) / 3 < 0.12
    assert result.summary["requeues"] == pytest.approx(75, rel=0.35)


def test_a_hold_calls_no_cycle_and_leaves_the_claim_to_the_next_job():
    jobs = [ad(1, 0, 500), ad(2, 0, 10), ad(3, 5, 10, Owner='"bob"')]

    async def hold(simulator):
        await (usim.time + 45)
        simulator.hold("1.0")

    files = write("jobs", ads(*jobs)), write("slots", ads(*ONE))
    assert starts(simulate(*files, "htcondor", processes=[hold])) == [None, 45, 80]


@pytest.mark.parametrize("slots", [ONE, [slot("slot1@z", SlotWeight=0, Start="false"), *ONE]])
def test_a_job_that_weighs_nothing_runs_within_its_group(slots):
    config = "GROUP_NAMES = a\nGROUP_QUOTA_a = 1\n"
    assert starts(site(of("a.ann", [1]), slots, config)) == [0]
    weighed = [each | {"TotalSlotMemory": 4096} for each in slots]
    assert starts(site(of("a.ann", [1]), weighed, config + "SLOT_WEIGHT = Memory / 1024")) == [0]


def test_a_drain_ends_when_a_claim_that_was_kept_idle_does():
    jobs = [ad(1, 0, 110, KeepClaimIdle=20), ad(2, 200, 10, 2)]
    result = site(jobs, [whole(2)], defrag={"machines_per_hour": 30, "interval": 120})
    assert starts(result) == [0, 200]


def test_files_without_a_daemon_list_add_to_each_other():
    files = ["Q = 2\nCLAIM_WORKLIFE = 600\nGROUP_NAMES = a, x.y", "CLAIM_WORKLIFE = 0\n"]
    files[1] += (
        "GROUP_NAMES = $(GROUP_NAMES), b\nMAX_JOBS_RUNNING = $(Q)\nSLOT_TYPE_1_START = false"
    )
    summary = site([ad(1)], ONE, files).summary
    assert summary["config_used"] == {
        "GROUP_NAMES": "a b",
        "MAX_JOBS_RUNNING": 2,
        "CLAIM_WORKLIFE": 0,
    }
    assert summary["config_not_used"] == ["SLOT_TYPE_1_START", "GROUP_NAMES: x.y"]


def test_odd_but_legal_knobs():
    config = "DAEMON_LIST = NEGOTIATOR\nNEGOTIATOR_PRE_JOB_RANK =\nCLAIM_WORKLIFE = -2\n"
    config += "DEFRAG_DRAINING_MACHINES_PER_HOUR = 9\nSIZE_LIMIT = 9223372036854775807"
    result = site([ad(1, Rank="TARGET.Cpus")], [whole(2), whole(4, "slot1@b")], config)
    assert column(result, "drone") == ["slot1@b"]
    assert result.summary["config_not_used"] == ["DEFRAG_DRAINING_MACHINES_PER_HOUR"]


def test_the_scenario_goes_before_the_configuration_in_any_letter_case():
    config = "GROUP_NAMES = Cms\nGROUP_QUOTA_Cms = 1"
    result = site(of("cms.ann", [1, 2]), static(2), config, groups={"CMS": {"quota": 2}})
    assert starts(result) == [0, 0]


def test_another_configuration_replaces_what_the_first_one_gave():
    first = site([ad(1)], ONE, "NEGOTIATOR_INTERVAL = 30\nCLAIM_WORKLIFE = 5", cycle_delay=7)
    changed = {"scheduler.config": write("new", "NEGOTIATOR_INTERVAL = 90")}
    own = lapis_sim.run(write("old.toml", first.scenario_toml), settings=changed).settings
    keys = "interval", "claim_worklife", "cycle_delay"
    assert [own["scheduler"][key] for key in keys] == [90, 1200, 7]
