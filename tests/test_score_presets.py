"""The published formulas, as their authors' programs write them."""

from math import inf, log2, log10, sqrt
from random import Random

import pytest
from support import simulate, swf

BLOCKED_UNTIL = 200_000
#: Lowest first. F1 to F4 have the fitted coefficients, which the paper rounds to three digits.
PUBLISHED = {
    "SJF": lambda s, t, n, w: t,
    "SAF": lambda s, t, n, w: t * n,
    "WFP3": lambda s, t, n, w: -((w / t) ** 3) * n,
    "Unicef": lambda s, t, n, w: -w / (log2(n) * t) if n > 1 else -inf,
    "F1": lambda s, t, n, w: 0.01551834 * 0.00051492 * log10(t) * n + 0.00695962 * log10(s),
    "F2": lambda s, t, n, w: 0.00003427 * 0.00765621 * sqrt(t) * n + 0.00673646 * log10(s),
    "F3": lambda s, t, n, w: 0.21880937 * 4.9e-9 * t * n + 0.00735804 * log10(s),
    "F4": lambda s, t, n, w: 0.00565003 * 2.4814e-6 * t * sqrt(n) + 0.00744444 * log10(s),
}


@pytest.mark.parametrize("preset", PUBLISHED)
def test_a_preset_picks_what_the_published_formula_picks(preset):
    random = Random(3)
    submits = sorted(random.sample(range(50_000, BLOCKED_UNTIL), 25))
    jobs = [(s, random.randint(10, 40_000), random.choice([1, 2, 16, 64, 256])) for s in submits]
    log = [(0, BLOCKED_UNTIL, 256, BLOCKED_UNTIL), *((s, t, n, t) for s, t, n in jobs)]
    waiting, running, now, expected = list(jobs), [], BLOCKED_UNTIL, {}
    while waiting:
        waiting.sort(key=lambda job: (PUBLISHED[preset](*job, now - job[0]), job[0]))
        while waiting and waiting[0][2] + sum(n for _, n in running) <= 256:
            s, t, n = waiting.pop(0)
            expected[s] = now
            running.append((now + t, n))
        now = min(running)[0]
        running = [each for each in running if each[0] > now]
    result = simulate(swf(log, 256), None, "fcfs", scheduler__score=preset)
    assert result.jobs["starting_time"].to_list()[1:] == [expected[s] for s in submits]


@pytest.mark.parametrize("preset", PUBLISHED)
def test_a_serial_job_at_time_zero_has_a_score(preset):
    log = swf([(0, 5000, 4, 5000), (0, 10, 1, 10)], 4)
    result = simulate(log, None, "fcfs", scheduler__score=preset)
    assert not result.summary["assumptions"].get("scores_without_a_value")
    # Under WFP3 both have the score 0.
    assert result.jobs["starting_time"].to_list() == ([0, 5000] if preset == "WFP3" else [10, 0])
