"""A score, a window's order and an adaptation. `own_rules.toml` names them."""


def patient_first(job, state, k):
    """The wait against the estimate, with a bonus for jobs that fit the idle processors."""
    fits = job.cores <= state.cores - state.used_cores
    return state.wait(job) / job.estimate**k + fits


def widest_first(jobs, state):
    return sorted(jobs, key=lambda job: -job.cores)


def follow_queue(state):
    """Look through the whole queue while processors idle, and otherwise at a few jobs."""
    return {"depth": state.waiting_jobs if state.mean_utilisation("1 h") < 0.8 else 5}
