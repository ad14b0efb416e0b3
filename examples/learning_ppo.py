"""Trains an agent on the first 70% of a log, and compares it with heuristics on the rest.

pip install sb3-contrib
python examples/learning_ppo.py job_traces/hpc.swf
"""

import argparse
import time
from math import log10
from statistics import mean

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import lapis_sim
from lapis_sim.learning import Column, as_scheduler

ENVIRONMENT = "lapis_sim.learning:lapis/Scheduling-v0"
SEEN, EPISODE_JOBS, QUEUE_SIZE, WIDTH = 0.7, 256, 64, 16


def layers(inputs):
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())


class JobScores(nn.Module):
    """One small network scores every job, so what it learns holds for any place in the queue."""

    latent_dim_pi, latent_dim_vf = QUEUE_SIZE, WIDTH

    def __init__(self):
        super().__init__()
        self.score = nn.Sequential(layers(len(Column)), nn.Linear(WIDTH, 1))
        self.burden, self.value = layers(len(Column)), layers(WIDTH)
        # Logarithms span a small part of the range from 0 to 1.
        self.gain = torch.full((len(Column),), 2.0)
        self.gain[[Column.WAIT, Column.ESTIMATE, Column.CORES, Column.QUEUE]] = 8.0

    def jobs(self, features):
        return features.view(-1, QUEUE_SIZE, len(Column)) * self.gain - 1

    def forward_actor(self, features):
        return self.score(self.jobs(features)).squeeze(-1)

    def forward_critic(self, features):
        jobs = self.jobs(features)
        present = jobs[..., Column.PRESENT, None] > 0
        return self.value((self.burden(jobs) * present).sum(1) / 8)

    def forward(self, features):
        return self.forward_actor(features), self.forward_critic(features)


class ScoringPolicy(MaskableActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = JobScores()

    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # the scores are the logits
        self.optimizer = torch.optim.Adam(self.parameters(), lr_schedule(1), eps=1e-5)


def train(make_environment, steps, seed):
    environments = VecNormalize(DummyVecEnv([make_environment] * 16), norm_obs=False, gamma=0.98)
    model = MaskablePPO(
        ScoringPolicy,
        environments,
        learning_rate=lambda remaining: 3e-3 * remaining,
        n_steps=256,
        batch_size=512,
        n_epochs=3,
        gamma=0.98,
        policy_kwargs={"ortho_init": False},
        seed=seed,
    )
    return model.learn(steps)


def lowest(key, **settings):
    """A heuristic under the agent's rules: its choice stays the head until it starts."""
    return as_scheduler(
        np.argmin, observation=lambda decision: [key(job) for job in decision.jobs], **settings
    )


def f1(job):
    return log10(job.estimate) * job.cores + 870 * log10(max(job.submit_time, 1))


def slowdown(log, jobs, scheduler, settings):
    selection = {"workload.anchor": jobs.start, "workload.count": len(jobs)}
    result = lapis_sim.run(jobs=log, scheduler=scheduler, settings=settings | selection)
    return result.summary["mean_bounded_slowdown"]


def compare(model, log, unseen, backfill, settings):
    def trained(observation, action_masks):
        return model.predict(observation, action_masks=action_masks, deterministic=True)[0]

    rules = {"queue_size": QUEUE_SIZE, "backfill": backfill}
    plain = "easy" if backfill else "fcfs"
    cases = {
        "FCFS": (plain, {}),
        "SJF": (plain, {"scheduler.score": "sjf"}),
        "F1": (plain, {"scheduler.score": "f1"}),
        "SJF as an agent": (lowest(lambda job: job.estimate, **rules), {}),
        "F1 as an agent": (lowest(f1, **rules), {}),
        "The trained agent": (as_scheduler(trained, **rules), {}),
    }
    size = min(EPISODE_JOBS, len(unseen))
    episodes = [unseen[first : first + size] for first in range(0, len(unseen) - size + 1, size)]
    print(f"| Policy | {len(episodes)} episodes of {size} jobs | All {len(unseen):,} jobs |")
    print("|---|---|---|")
    for name, (scheduler, own) in cases.items():
        *short, whole = (slowdown(log, j, scheduler, settings | own) for j in [*episodes, unseen])
        print(f"| {name} | {mean(short):,.1f} | {whole:,.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("log", help="an SWF log that states its machine's size")
    parser.add_argument("--steps", type=int, default=800_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backfill", action="store_true")
    parser.add_argument("--estimates", default="requested", help="exact, for a log without limits")
    parser.add_argument("--save", metavar="FILE.zip", help="for MaskablePPO.load")
    args = parser.parse_args()
    torch.set_num_threads(1)
    settings = {"scheduler.estimates": args.estimates}

    def environment(part=(0, SEEN)):
        sizes = {"episode_jobs": EPISODE_JOBS, "queue_size": QUEUE_SIZE, "part": part}
        return gymnasium.make(
            ENVIRONMENT, jobs=args.log, settings=settings, backfill=args.backfill, **sizes
        )

    model = train(environment, args.steps, args.seed)
    print(f"Trained in {time.process_time():.0f} s of CPU time. Mean bounded slowdown:\n")
    if args.save:
        model.save(args.save)
    compare(model, args.log, environment((SEEN, 1)).unwrapped.jobs, args.backfill, settings)


if __name__ == "__main__":
    main()
