"""The backfill rules on one machine, second by second, with no profile and no index.

Jobs are (submit, run, processors, limit) in order of submit, with whole seconds.
"""

from itertools import count, permutations


class Machine:
    def __init__(self, jobs, procs, score=None):
        self.jobs, self.procs, self.score = jobs, procs, score
        self.start = [None] * len(jobs)
        #: (time, head, shadow) for each pass in which the head was blocked
        self.promises = []

    def running(self, now):
        started = (j for j, start in enumerate(self.start) if start is not None)
        return [j for j in started if self.start[j] + self.jobs[j][1] > now]

    def planned(self, now):
        return {j: self.start[j] for j in self.running(now)}

    def queue(self, now):
        queue = [j for j, job in enumerate(self.jobs) if job[0] <= now and self.start[j] is None]
        if self.score:
            queue.sort(key=lambda j: -self.score(self.jobs[j], now))
        return queue

    def free(self, plan, time):
        held = (self.jobs[j][2] for j, s in plan.items() if s <= time < s + self.jobs[j][3])
        return self.procs - sum(held)

    def earliest(self, plan, j, after):
        _, _, cores, limit = self.jobs[j]
        return next(
            start
            for start in count(after)
            if all(self.free(plan, time) >= cores for time in range(start, start + limit))
        )

    def ended(self, now):
        return [j for j, s in enumerate(self.start) if s is not None and s + self.jobs[j][1] == now]

    def eventful(self, now):
        return self.ended(now) or any(job[0] == now for job in self.jobs)

    def best_order(self, now, window, permuted):
        def last_end(order):
            plan, after = self.planned(now), now
            for j in order:
                plan[j] = after = self.earliest(plan, j, after)
            return max(plan[j] + self.jobs[j][3] for j in order)

        orders = ([*front, *window[permuted:]] for front in permutations(window[:permuted]))
        return min(orders, key=last_end)

    def easy(self, depth=None, shortest_first=False, window=1, permuted=None, started=None):
        for now in count():
            if None not in self.start:
                return self.start
            queue = self.queue(now) if self.eventful(now) else []
            blocked = []
            while queue and not blocked:
                front = self.best_order(now, queue[:window], permuted or window)
                for place, j in enumerate(front[:started]):
                    if self.jobs[j][2] > self.free(self.planned(now), now):
                        blocked = front[place:]
                        break
                    self.start[j] = now
                    queue.remove(j)
            if blocked:
                head, *behind = blocked + [j for j in queue if j not in blocked]
                behind = behind[:depth]
                if shortest_first:
                    behind.sort(key=lambda j: self.jobs[j][3])
                self.backfill(now, head, behind)

    def backfill(self, now, head, behind):
        shadow = self.earliest(self.planned(now), head, now)
        self.promises.append((now, head, shadow))
        for j in behind:
            plan = self.planned(now) | {head: shadow}
            if self.earliest(plan, j, now) == now:
                self.start[j] = now

    def conservative(self):
        reserved = {}
        for now in count():
            if None not in self.start:
                return self.start
            queue = self.queue(now)
            early = any(self.jobs[j][1] < self.jobs[j][3] for j in self.ended(now))
            moving = [j for j in queue if j in reserved] if early else []
            for j in moving + [j for j in queue if j not in reserved]:
                reserved.pop(j, None)
                reserved[j] = self.earliest(self.planned(now) | reserved, j, now)
            for j in [j for j in reserved if reserved[j] == now]:
                self.start[j] = reserved.pop(j)
