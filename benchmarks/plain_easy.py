"""EASY and EASY++ on plain numbers, under our rules or under those of pyss.

pyss is the simulator of Gaussier, Glesser, Reis and Trystram (SC15). This shares no code with it,
nor with lapis_sim, and the tests hold lapis_sim to it.
"""

import gzip
from collections import defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from statistics import fmean

STEPS = [60 * minutes for minutes in (1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000)]


@dataclass(eq=False, slots=True)
class Job:
    submit: int
    run: int
    cores: int
    limit: int
    user: int
    start: int = -1
    first: float = 0
    estimate: float = 0


def read_log(path, only_with_limits=False):
    """The jobs, cut at their limits, and the processors."""
    jobs, procs = [], None
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", errors="replace") as lines:
        for fields in filter(None, map(str.split, lines)):
            if fields[0].startswith(";"):
                procs = int(fields[2]) if fields[1:2] == ["MaxProcs:"] else procs
                continue
            submit, run, got, asked, limit, user = (int(fields[n]) for n in (1, 3, 4, 7, 8, 11))
            if run > 0 and max(asked, got) > 0 and (limit > 0 or not only_with_limits):
                limit = limit if limit > 0 else run
                jobs.append((submit, min(run, limit), asked if asked > 0 else got, limit, user))
    return jobs, procs


class PlainEasy:
    """:param whole_seconds: the mean of two run times is rounded down
    :param each_event: a pass follows every event, and arrivals go before the ends of their instant
    """

    def __init__(self, procs, shortest_first, estimates, whole_seconds=False, each_event=False):
        self.procs, self.shortest_first, self.estimates = procs, shortest_first, estimates
        self.whole_seconds, self.each_event = whole_seconds, each_event
        self.queue, self.running, self.ends, self.order = [], {}, [], count()
        self.runs = defaultdict(list)

    def run(self, records):
        """Returns the jobs, with their starts."""
        jobs = [Job(*record) for record in records]
        coming = [Job(inf, 0, 0, 0, 0), *reversed(jobs)]
        while (now := min(coming[-1].submit, self.next_end())) < inf:
            if coming[-1].submit == now and (self.each_event or self.next_end() > now):
                self.arrive(coming.pop())
            else:
                job = heappop(self.ends)[2]
                self.running.pop(job, None)
                self.runs[job.user].append(job.run)
            if self.each_event or min(coming[-1].submit, self.next_end()) > now:
                self.make_pass(now)
        return jobs

    def next_end(self):
        return self.ends[0][0] if self.ends else inf

    def arrive(self, job):
        job.first, runs = job.run if self.estimates == "exact" else job.limit, self.runs[job.user]
        if self.estimates == "last-two-stepped" and len(runs) > 1:
            both = runs[-1] + runs[-2]
            job.first = min(both // 2 if self.whole_seconds else both / 2, job.limit)
        job.estimate = job.first
        self.queue.append(job)

    def make_pass(self, now):
        for job in [job for job, due in self.running.items() if due <= now]:
            longer = [*(min(job.first + step, job.limit) for step in STEPS), job.limit]
            while job.estimate < job.run and job.start + job.estimate <= now:
                job.estimate = longer.pop(0)
            self.running[job] = job.start + job.estimate
            if self.running[job] <= now:  # it ends in this instant, as planned
                del self.running[job]
        free = self.procs - sum(job.cores for job in self.running)
        while self.queue and self.queue[0].cores <= free:
            free -= self.start(self.queue[0], now)
        if not (behind := [job for job in self.queue[1:] if job.cores <= free]):
            return
        shadow, extra = now, free - self.queue[0].cores
        for job, due in sorted(self.running.items(), key=lambda item: item[1]):
            if extra < 0 or due == shadow:
                shadow, extra = due, extra + job.cores
        for job in sorted(behind, key=lambda job: job.estimate * self.shortest_first):
            is_late = now + job.estimate > shadow
            if job.cores <= free and (not is_late or job.cores <= extra):
                free -= self.start(job, now)
                extra -= job.cores * is_late

    def start(self, job, now):
        self.queue.remove(job)
        job.start, self.running[job] = now, now + job.estimate
        heappush(self.ends, (now + job.run, next(self.order), job))
        return job.cores


def mean_slowdown(jobs):
    return fmean(max(1, (job.start - job.submit + job.run) / max(job.run, 10)) for job in jobs)
