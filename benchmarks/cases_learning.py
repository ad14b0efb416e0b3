"""The learning environment."""

RANDOM_STEPS = """
import gymnasium, numpy as np
env = gymnasium.make("lapis_sim.learning:lapis/Scheduling-v0", jobs={log!r}, backfill={backfill})
random = np.random.default_rng({seed})
env.reset(seed={seed})
for _ in range(100_000):
    action = random.choice(np.flatnonzero(env.unwrapped.action_masks()))
    if any(env.step(action)[2:4]):
        env.reset()
"""


def learning(bench):
    for case, backfill, most in (
        ("100,000 random steps of the environment, lublin_256", False, 12),
        ("... with backfilling", True, None),
    ):
        log = str(bench.log("lublin_256"))
        code = RANDOM_STEPS.format(log=log, backfill=backfill, seed=bench.seed)
        bench.report_time(case, bench.python(code), most)


CASES = [learning]
