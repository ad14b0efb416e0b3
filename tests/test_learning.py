"""The environment and its agents, against the built-in policies, brute force and hand-worked cases."""

import runpy
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from random import Random
from zlib import crc32

import numpy as np
import polars as pl
import pytest
import usim
from brute_parts import random_site
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, ROOT, cli, job, machine, needs_data, scenario, starts, swf, write
from test_parts_mixed import scenario_of

import lapis_sim
from lapis_sim import InputError, PolicyError

gymnasium = pytest.importorskip("gymnasium")

from gymnasium.utils.env_checker import check_env  # noqa: E402

from lapis_sim.learning import Column, as_scheduler, unscaled  # noqa: E402

NAME = "lapis_sim.learning:lapis/Scheduling-v0"
HPC = ROOT / "job_traces" / "hpc.swf"
AGENTS = ROOT / "examples" / "learning_agents.py"
POLICIES = pytest.mark.parametrize(("backfill", "policy"), [(False, "fcfs"), (True, "easy")])
ESTIMATES = ["requested", "exact", "last-two", "regression"]
#: On 4 processors: submit, run time, processors, limit
FOUR = [(0, 100, 3, 100), (10, 50, 4, 60), (10, 20, 2, 30), (20, 40, 1, 50)]

logs = st.lists(
    st.tuples(st.integers(0, 60), st.integers(1, 40), st.integers(1, 8), st.integers(1, 50)),
    min_size=1,
    max_size=30,
).map(lambda jobs: sorted(jobs, key=lambda job: job[0]))


def make(source=None, **options):
    return gymnasium.make(NAME, scenario=source, **options)


def first(observation):
    return 0


def erratic(observation, action_masks):
    """Any change of the observation changes its choice."""
    return crc32(observation.tobytes()) % int(action_masks.sum())


def play(env, agent=None, anchor=0, seed=None):
    """The result, and each step's observation and reward."""
    observation, _ = env.reset(seed=seed, options={"anchor": anchor})
    seen, rewards, done = [], [], False
    while not done:
        assert observation in env.observation_space
        seen.append(observation)
        action = agent(observation, env.unwrapped.action_masks()) if agent else 0
        observation, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward)
        done = terminated or truncated
        assert ("summary" in info) == done
    return env.unwrapped.result(), seen, rewards


def in_turn(*actions):
    remaining = iter(actions)
    return lambda *_: next(remaining)


def assert_same(result, other):
    assert result.jobs.equals(other.jobs)
    assert result.attempts.equals(other.attempts)


def assert_like_the_policy(source, backfill, policy, queue_size=4):
    env = make(source, episode_jobs=None, queue_size=queue_size, backfill=backfill)
    assert_same(play(env)[0], lapis_sim.run(source, scheduler=policy))
    result = play(env, erratic)[0]
    assert lapis_sim.check(result) == []
    agent = as_scheduler(erratic, queue_size=queue_size, backfill=backfill)
    assert_same(result, lapis_sim.run(source, scheduler=agent))


# Action 0 is the built-in policy, and an agent is the same in and outside the environment


@given(logs, st.integers(1, 5), st.sampled_from(ESTIMATES), st.booleans(), st.booleans())
def test_any_log(jobs, queue_size, estimates, kills, backfill):
    policy = "easy" if backfill else "fcfs"
    overrun = "kill" if kills else "extend"
    source = scenario(swf(jobs, 7), scheduler__estimates=estimates, workload__overrun=overrun)
    assert_like_the_policy(source, backfill, policy, queue_size)


@POLICIES
def test_sites_that_mix_the_parts(backfill, policy, seeds):
    for seed in seeds(40):
        source = scenario_of(
            random_site(seed), policy, scheduler__interval=seed % 3 // 2 * 7, scheduler__score=None
        )
        assert_like_the_policy(source, backfill, policy, 1 + seed % 4)


@POLICIES
@pytest.mark.parametrize("name", ["cluster", "cloud", "cache", "slurm-site"])
def test_the_example_scenarios(backfill, policy, name):
    path = ROOT / "examples" / (name if name == "slurm-site" else f"{name}.toml")
    settings = {"workload.count": 300, "scheduler.score": None, "workload.density": 0.5}
    assert_like_the_policy(lapis_sim.Scenario.build(path, settings=settings), backfill, policy, 16)


@needs_data
@POLICIES
@pytest.mark.parametrize("log", ["lublin_256", "KTH-SP2-1996-2"])
def test_real_logs_with_more_jobs_than_are_visible(backfill, policy, log):
    path, settings = DATA / "swf" / f"{log}.swf.gz", {"workload.density": 0.7}
    env = make(jobs=path, episode_jobs=4000, backfill=backfill, settings=settings)
    result, seen, _ = play(env, anchor=3000)
    assert max(unscaled(each[0, Column.QUEUE]) for each in seen) > 128
    settings |= {"workload.anchor": 3000, "workload.count": 4000}
    assert_same(result, lapis_sim.run(jobs=path, scheduler=policy, settings=settings))


@needs_data
@POLICIES
@pytest.mark.parametrize("anchor", [0, 20])
def test_a_real_htcondor_pool_with_workflows(backfill, policy, anchor):
    folder = DATA / "htcondor" / "workflows"
    settings = {"workload.event_log": folder / "events.log.gz"}
    files = {"jobs": folder / "history.long.gz", "pool": folder / "status.long.gz"}
    env = make(**files, settings=settings, episode_jobs=150, backfill=backfill)
    settings |= {"workload.anchor": anchor, "workload.count": 150}
    expected = lapis_sim.run(**files, scheduler=policy, settings=settings)
    for _ in range(2):
        assert_same(play(env, anchor=anchor)[0], expected)


def test_a_depth_is_that_of_easy():
    assert_like_the_policy(
        scenario(HPC, scheduler__depth=2, workload__density=0.3, workload__count=300), True, "easy"
    )


def brute(jobs, procs, choose, backfill):
    """The starts, second by second."""
    began, head = {}, None
    for now in range(2000):
        running = [n for n in began if began[n] + jobs[n][1] > now]
        happens = any(job[0] == now for job in jobs)
        if not (happens or any(began[n] + jobs[n][1] == now for n in began)):
            continue
        free = procs - sum(jobs[n][2] for n in running)
        while waiting := [n for n, job in enumerate(jobs) if job[0] <= now and n not in began]:
            head = choose(waiting) if head is None else head
            if jobs[head][2] > free:
                break
            began[head], free, running, head = now, free - jobs[head][2], [*running, head], None
        if backfill and waiting:
            ends = {n: began[n] + max(jobs[n][1], jobs[n][3]) for n in running}
            spare = {
                time: procs - jobs[head][2] - sum(jobs[n][2] for n in ends if ends[n] > time)
                for time in ends.values()
            }
            shadow = min(time for time in spare if spare[time] >= 0)
            extra = spare[shadow]
            for n in waiting:
                late = now + max(jobs[n][1], jobs[n][3]) > shadow
                if jobs[n][2] <= free and not (late and jobs[n][2] > extra):
                    began[n], free, extra = now, free - jobs[n][2], extra - late * jobs[n][2]
    return [began[n] + 0.0 - jobs[0][0] for n in range(len(jobs))]


@given(logs, st.integers(1, 5), st.booleans(), st.integers(0, 99))
def test_any_actions_against_brute_force(jobs, queue_size, backfill, seed):
    ours, theirs = Random(seed), Random(seed)
    env = make(jobs=swf(jobs, 8), queue_size=queue_size, backfill=backfill)
    result, _, rewards = play(env, lambda _, masks: ours.randrange(masks.sum()))
    expected = brute(jobs, 8, lambda waiting: theirs.choice(waiting[:queue_size]), backfill)
    assert starts(result) == expected
    assert sum(rewards) == pytest.approx(-result.summary["mean_bounded_slowdown"])


# Steps, worked out by hand


def test_the_head_stays_until_it_starts():
    # Job 3 is chosen at 10 and waits for job 1. Job 4 would fit from 20 on, but is not the head.
    env = make(jobs=swf(FOUR, 4), reward="mean_waiting_time")
    result, _, rewards = play(env, in_turn(0, 1, 1, 0))
    assert starts(result) == [0, 140, 100, 100]
    assert rewards == pytest.approx([0, -(90 + 90 + 80) / 4, 0, -40 / 4])


def test_backfilled_jobs_take_no_step():
    result, seen, _ = play(make(jobs=swf(FOUR, 4), backfill=True), in_turn(0, 1, 0))
    assert starts(result) == [0, 120, 100, 20]
    assert len(seen) == 3


def test_the_slowdown_is_paid_while_jobs_wait():
    rewards = play(make(jobs=swf(FOUR, 4)), in_turn(0, 1, 1, 0))[2]
    assert rewards == pytest.approx([0, -(90 / 50 + 90 / 20 + 80 / 40) / 4, 0, -40 / 50 / 4 - 1])


def test_the_observation():
    table = play(make(jobs=swf(FOUR, 4), queue_size=3), in_turn(0, 1, 1, 0))[1][2]
    amounts = [Column.WAIT, Column.ESTIMATE, Column.CORES, Column.QUEUE]
    assert unscaled(table[:2, amounts]).round(3).tolist() == [[90, 60, 4, 2], [80, 50, 1, 2]]
    shares = [Column.PRESENT, Column.SHARE, Column.FITS, Column.FREE_CORES, Column.FREE_MEMORY]
    assert table[:2, shares].tolist() == [[1, 1, 0, 0.5, 1], [1, 0.25, 1, 0.5, 1]]
    assert not table[2].any()


def test_on_a_pool_a_job_fits_only_where_one_drone_has_all():
    jobs = [job(memory=600), job(memory=600), job(memory=500), job(memory=400, RequestGpus=1)]
    env = make(scenario(jobs, [machine(2, 1000, count=2, TotalSlotGPUs=1)]))
    table = play(env)[1][2][:2]
    assert table[:, Column.FITS].tolist() == [0, 1]
    assert unscaled(table[:, [Column.MEMORY, Column.GPUS]]).round(3).tolist() == [
        [500, 0],
        [400, 1],
    ]
    assert table[0, [Column.FREE_CORES, Column.FREE_MEMORY]] == pytest.approx([0.5, 0.4])


@pytest.mark.parametrize("limit", [500, 50, -1], ids=["ample", "too short", "missing"])
def test_the_observation_does_not_tell_the_run_time(limit):
    def seen(run, estimates):
        jobs = [(0, 200, 1, 200), (0, 200, 1, 200), (1000, run, 1, limit)]
        return play(make(scenario(swf(jobs, 4), scheduler__estimates=estimates)))[1][-1]

    for estimates in "requested", "last-two", "regression":
        assert np.array_equal(seen(100, estimates), seen(300, estimates))
    assert unscaled(seen(300, "exact")[0, Column.ESTIMATE]) == pytest.approx(300, rel=1e-5)


def test_an_action_without_a_job_counts_as_the_first():
    env = make(jobs=swf(FOUR, 4), queue_size=5)
    env.reset()
    assert not env.step(0)[4]["invalid_action"]
    assert env.unwrapped.action_masks().tolist() == [True, True, False, False, False]
    assert env.step(2)[4]["invalid_action"]
    result = play(env, lambda *_: 4)[0]
    assert (starts(result), result.summary["invalid_actions"]) == ([0, 100, 150, 150], 4)
    alike = lapis_sim.run(jobs="log.swf", scheduler=as_scheduler(lambda _: 4))
    assert (starts(alike), alike.summary["invalid_actions"]) == ([0, 100, 150, 150], 4)


@pytest.mark.parametrize("action", [-1, 128, 0.0, None, "0", True, np.zeros(2, int)], ids=repr)
def test_what_is_no_action_is_refused(action):
    env = make(jobs=swf(FOUR, 4)).unwrapped
    env.reset()
    with pytest.raises(PolicyError, match="a whole number from 0 to 127"):
        env.step(action)
    assert env.step(np.array([0]))[2] is False
    with pytest.raises(PolicyError, match="a whole number"):
        lapis_sim.run(jobs="log.swf", scheduler=as_scheduler(lambda _: action))


def test_an_own_observation_and_reward():
    def sizes(decision):
        return np.array([len(decision.jobs), sum(map(decision.wait, decision.jobs))], np.float32)

    steps = []
    space = gymnasium.spaces.Box(0, 1000, (2,))
    env = make(
        jobs=swf(FOUR, 4),
        observation=sizes,
        observation_space=space,
        reward=lambda step: steps.append(step) or -step.waited,
    )
    result, seen, rewards = play(env, lambda observation, _: int(observation[0]) - 1)
    assert [each.tolist() for each in seen] == [[1, 0], [2, 0], [2, 170], [1, 90]]
    assert rewards == [0, -260, 0, -40]
    assert [(step.now, step.seconds) for step in steps] == [
        (10, 10),
        (100, 90),
        (100, 0),
        (190, 90),
    ]
    assert [[job.name for job in step.started] for step in steps] == [["1"], ["3"], ["4"], ["2"]]
    assert [[job.name for job in step.ended] for step in steps] == [[], ["1"], [], ["3", "4", "2"]]
    assert [step.summary for step in steps] == [None, None, None, result.summary]
    agent = as_scheduler(lambda observation: int(observation[0]) - 1, observation=sizes)
    assert_same(result, lapis_sim.run(jobs="log.swf", scheduler=agent))


class Times(lapis_sim.Monitor):
    def run_started(self, context):
        self.recorder = context.recorder

    def job_started(self, job):
        self.recorder.add_row("times", time=usim.time.now)


def test_a_scenarios_monitors_are_told_of_each_start():
    result = play(make(scenario(swf(FOUR, 4), monitors=["test_learning:Times"])))[0]
    assert result.table("times")["time"].to_list() == [0, 100, 150, 150]


def test_the_ends_of_an_episode():
    env = make(jobs=swf([(0, 10, 9, 10)], 4))
    assert not env.reset()[0].any()
    _, reward, terminated, _, info = env.step(0)
    assert (reward, terminated, info["summary"]["jobs_rejected"]) == (0, True, 1)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env = make(jobs=swf(FOUR, 4), until=50)
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]


# Episodes


def test_episodes_stay_in_their_part():
    path = swf([(n, 5, 1, 5) for n in reversed(range(30))], 4)
    settings = {"workload.anchor": 10}
    env = make(jobs=path, episode_jobs=4, part=(0.25, 0.75), settings=settings)
    env.reset(seed=1)
    assert {env.reset()[1]["anchor"] for _ in range(80)} == set(range(15, 22))
    assert play(env, anchor=np.int64(23))[0].jobs["job_id"].to_list() == ["7", "6"]
    for anchor in 14, 25:
        with pytest.raises(InputError, match="episodes have the jobs 15 to 24"):
            env.reset(options={"anchor": anchor})
    settings = {"workload.slices": 3, "workload.slice": 2, "workload.before": 24}
    assert make(jobs=path, settings=settings).unwrapped.jobs == range(8, 16)


def test_a_reset_does_not_read_the_log():
    env = make(jobs=swf([*FOUR, (30, -1, 1, 5)], 4), settings={"results.by": "group"})
    assert [record.job_id for record in env.unwrapped.skipped] == ["5"]
    play(env)  # the first to need an attribute reads it
    Path("log.swf").unlink()
    assert starts(play(env)[0]) == [0, 100, 150, 150]


def test_a_seed_repeats_the_episode_and_its_scenario_the_run():
    env = make(ROOT / "examples" / "cloud.toml", episode_jobs=200)
    one, other, again = (play(env, erratic, None, seed)[0] for seed in (1, 2, 1))
    assert_same(one, again)
    assert one.settings["seed"] != other.settings["seed"]
    assert not one.jobs["job_id"].equals(other.jobs["job_id"])
    path = write("again.toml", one.scenario_toml)
    assert_same(one, lapis_sim.run(path, settings={"scheduler.agent": "test_learning:erratic"}))
    assert_same(one, lapis_sim.run(path, scheduler=as_scheduler(erratic)))


@pytest.mark.parametrize("backfill", [False, True])
def test_gymnasiums_checker_has_no_warning(backfill):
    with warnings.catch_warnings(action="error"):
        check_env(make(jobs=HPC, backfill=backfill).unwrapped)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_environments(mode):
    envs = gymnasium.make_vec(NAME, 2, vectorization_mode=mode, jobs=HPC, episode_jobs=20)
    observations, _ = envs.reset(seed=5)
    for _ in range(20):
        actions = list(map(erratic, observations, envs.call("action_masks")))
        observations, _, terminated, _, info = envs.step(actions)
    assert terminated.all()
    alone = make(jobs=HPC, episode_jobs=20)
    makespans = [play(alone, erratic, None, seed)[0].summary["makespan"] for seed in (5, 6)]
    assert info["summary"]["makespan"].tolist() == makespans
    assert envs.step([0, 0])[0][:, 0, Column.PRESENT].all()
    envs.close()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": ()}, "there are no jobs"),
        ({"episode_jobs": 0}, "episode_jobs cannot be"),
        ({"queue_size": 0}, "queue_size cannot be"),
        ({"queue_size": 10**6}, "at most 100,000"),
        ({"part": (0.8, 0.2)}, "two rising shares"),
        ({"part": (0, 0.01)}, "no job is in the part"),
        ({"reward": "mean_wait"}, "did you mean 'mean_waiting_time'"),
        ({"observation": len}, "go together"),
        ({"scheduler": "easy"}, "takes no `scheduler`"),
        ({"settings": {"workload.since": 5}}, "empty machine"),
        ({"settings": {"scheduler.score": "sjf"}}, "scheduler.score: the agent chooses"),
        ({"settings": {"scheduler.window": 3}}, "scheduler.window: the agent chooses"),
        ({"settings": {"scheduler.depth": 3}}, "needs backfill"),
        ({"settings": {"scheduler.observation": "a:b"}}, "with its space"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        make(**{"jobs": swf(FOUR, 4)} | options)


def test_without_the_extra_the_message_says_what_to_install():
    code = (
        "import sys; sys.modules['gymnasium'] = None; from lapis_sim.cli.main import main; main()"
    )
    words = ["run", "--jobs", HPC, "--scheduler", "agent"]
    outcome = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert outcome.returncode == 2
    assert "pip install 'lapis-gridsim[learning]'" in outcome.stderr


# Agents as schedulers


def test_an_agent_by_name_is_run_checked_explained_and_reported():
    Path("site").mkdir()
    shutil.copy(AGENTS, "site/agents.py")
    swf(FOUR, 4, "site/log.swf")
    toml = (
        "[workload]\nfiles = 'log.swf'\n[scheduler]\nname = 'agent'\nagent = 'agents.py:shortest'"
    )
    cli("run", write("site/run.toml", toml), "--out", "out")
    assert starts(lapis_sim.Result.load("out")) == [0, 140, 100, 100]
    cli("check", "out")
    cli("report", "out", "--out", "report.html")
    assert "--run-code" in cli("explain", "out", 4, status=2)
    story = cli("explain", "out", 4, "--run-code")
    assert "the agent had chosen another job" in story
    assert "job 3 " in story
    assert "scheduler.agent is missing" in cli(
        "run", "--jobs", HPC, "--scheduler", "agent", status=2
    )
    assert_same(play(make("site/run.toml"), in_turn(0, 1, 1, 0))[0], lapis_sim.run("site/run.toml"))


def test_a_class_loads_from_a_file():
    code = "from lapis_sim.learning import as_scheduler\nLast = as_scheduler(lambda o: int(o[:, 0].sum()) - 1, backfill=True)"
    scheduler = f"{write('last.py', code)}:Last"
    cli("run", "--jobs", swf(FOUR, 4), "--scheduler", scheduler, "--out", "out")
    assert starts(lapis_sim.run("out/scenario.toml")) == [0, 120, 100, 20]
    with pytest.raises(InputError, match="backfill is False, but as_scheduler was given True"):
        lapis_sim.run("out/scenario.toml", settings={"scheduler.backfill": False})


def test_a_class_takes_the_place_of_a_scenarios_agent():
    source = scenario(swf(FOUR, 4), None, "agent", scheduler__agent=f"{AGENTS}:shortest")
    result = lapis_sim.run(source, scheduler=as_scheduler(first, interval="10 s"))
    assert starts(result) == [0, 100, 150, 150]
    assert result.settings["scheduler"]["agent"] == "test_learning:first"
    assert "It started after" in lapis_sim.explain(result, 3)


def test_a_predictor_learns_afresh_in_each_episode_and_replay():
    source = scenario(HPC, workload__count=200, workload__density=0.3)
    env = make(source, backfill=True, settings={"scheduler.estimates": "regression"})
    agent = as_scheduler(erratic, backfill=True, estimates="regression")
    result = lapis_sim.run(source, scheduler=agent)
    for _ in range(2):
        assert_same(play(env, erratic)[0], result)
    assert "It started" in lapis_sim.explain(result, 150, scheduler=agent)


def test_jobs_from_a_frame_reach_other_processes():
    frame = pl.DataFrame(FOUR, ["submit", "runtime", "cores", "limit"], orient="row")
    options = {"jobs": frame, "procs": 4, "backfill": True}
    assert starts(play(make(**options))[0]) == [0, 100, 150, 20]
    envs = gymnasium.make_vec(NAME, 1, "async", {"context": "spawn"}, **options)
    envs.reset()
    assert [envs.step([0]) for _ in range(3)][-1][4]["summary"]["makespan"] == [170]
    envs.close()


def test_an_agent_without_a_name_is_explained_with_its_class():
    agent = as_scheduler(lambda observation: int(observation[1, 0]), backfill=True)
    result = lapis_sim.run(
        jobs=swf([*FOUR[:3], (20, 400, 1, 500), (20, 400, 1, 500)], 4), scheduler=agent
    )
    assert "not enough cores" in lapis_sim.explain(result, 2, scheduler=agent)
    with pytest.raises(InputError, match="cannot be replayed"):
        lapis_sim.explain(result, 2)


def test_agents_are_swept_beside_the_policies():
    shortest = runpy.run_path(AGENTS)["shortest"]
    grid = {
        "scheduler.name": ["fcfs", as_scheduler(lambda _: 0, name="oldest"), as_scheduler(shortest)]
    }
    runs = lapis_sim.sweep(scenario(swf(FOUR, 4)), grid, out="classes", workers=1).runs
    waits = dict(runs.select("scheduler.name", "mean_waiting_time").iter_rows())
    assert waits == {"fcfs": 90, "oldest": 90, "shortest": 75}
    source = scenario("log.swf", None, "agent", scheduler__agent=f"{AGENTS}:shortest")
    runs = lapis_sim.sweep(
        source, {"scheduler.backfill": [False, True]}, out="named", workers=1
    ).runs
    assert runs["mean_waiting_time"].to_list() == [75, 50]


def test_the_example_learns():
    pytest.importorskip("sb3_contrib")
    words = [sys.executable, ROOT / "examples" / "learning_ppo.py", HPC, "--steps", "20000"]
    table = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    rows = {cells[1]: cells[2] for line in table.splitlines() if (cells := line.split("|"))[3:]}
    assert float(rows[" The trained agent "]) < float(rows[" FCFS "])
