"""Slurm's main and backfill passes, second by second and job by job, with nothing remembered."""

from dataclasses import dataclass
from itertools import count, groupby
from math import ceil, inf
from random import Random
from typing import NamedTuple


class Node(NamedTuple):
    cpus: int
    memory: int
    gpus: int
    weight: int


@dataclass(eq=False)
class Task:
    submit: int
    run: int
    limit: int
    user: str
    partitions: list[str]
    cpus: int
    #: In equal parts; with 0 it is a bare -n
    nodes: int
    memory_per_cpu: int
    #: On each node
    memory: int
    gpus: int
    is_exclusive: bool


class Running(NamedTuple):
    task: Task
    start: int
    #: By node
    cpus: dict[int, int]

    @property
    def due(self):
        return self.start + self.task.limit


class Window(NamedTuple):
    start: int
    end: int
    nodes: set[int]


@dataclass
class Site:
    nodes: list[Node]
    partitions: dict[str, set[int]]
    tiers: dict[str, int]
    max_jobs: int
    reservation: Window
    resolution: int
    tasks: list[Task]


def random_site(seed):
    random = Random(seed)
    pick, size = random.choice, random.randint(3, 7)
    nodes = [Node(pick([2, 4, 4, 6]), pick([4, 8]), pick([0, 0, 2]), pick([1, 1, 1, 2])) for _ in range(size)]  # fmt: skip
    partitions = {"a": set(range(size - 1)), "b": set(range(random.randrange(size - 1), size))}
    start = random.randrange(600)
    reserved = Window(start, start + random.randint(30, 400), set(random.sample(range(size), 2)))
    site = Site(nodes, partitions, {"a": 1, "b": pick([1, 2])}, pick([2, 4, 99]), reserved, pick([10, 60]), [])  # fmt: skip
    submit = 0
    while len(site.tasks) < 30:
        count, limit, per_cpu = pick([0, 0, 1, 1, 2, 3]), 60 * random.randint(1, 8), pick([0, 0, 2])
        cpus, is_exclusive = count * random.randint(1, 4) or random.randint(2, 12), pick(range(6)) == 0  # fmt: skip
        memory = (0, pick([0, 3])) if is_exclusive or not per_cpu else (per_cpu, 0)
        who = pick("uvw"), pick([["a"], ["a"], ["b"], ["a", "b"]])
        shape = limit, *who, cpus, count, *memory, pick([0, 0, 0, 1]), is_exclusive
        if all(select(site, Task(0, 0, *shape), partitions[name], []) for name in who[1]):
            runs = (random.randint(5, limit) for _ in range(pick([1, 1, 1, 2, 5])))
            site.tasks += [Task(submit, run, *shape) for run in runs]
            submit += pick([0, 1, 10, 45])
    return site


def offer(site, task, number, running):
    node, there = site.nodes[number], [each for each in running if number in each.cpus]
    cpus = node.cpus - sum(each.cpus[number] for each in there)
    gpus = node.gpus - sum(each.task.gpus for each in there)
    memory = node.memory - sum(r.task.memory + r.task.memory_per_cpu * r.cpus[number] for r in there)  # fmt: skip
    if memory < task.memory or gpus < task.gpus or (there and task.is_exclusive):
        return 0
    cpus = min(cpus, memory // task.memory_per_cpu) if task.memory_per_cpu else cpus
    return cpus if cpus * (task.nodes or task.cpus) >= task.cpus else 0


def select(site, task, nodes, running):
    """The CPUs on each node, or None."""
    offers = [offer(site, task, n, running) if n in nodes else 0 for n in range(len(site.nodes))]
    kinds = groupby(range(len(offers)), lambda n: offers[n] and site.nodes[n].weight)
    runs = [list(run) for weight, run in kinds if weight]
    taken = {}
    while runs:
        left, missing = task.cpus - sum(taken.values()), task.nodes - len(taken)

        def rank(run, left=left, missing=missing):
            cpus = sum(offers[node] for node in run)
            suffices = cpus >= left and len(run) >= missing
            return site.nodes[run[0]].weight, not suffices, cpus if suffices else -cpus

        runs.remove(run := min(runs, key=rank))
        if missing <= 1 and (enough := [node for node in run if offers[node] >= left]):
            run = [min(enough, key=offers.__getitem__)]
        for node in run:
            taken[node] = task.cpus // task.nodes if task.nodes else min(offers[node], left)
            if not (left := left - taken[node]):
                return {n: site.nodes[n].cpus for n in taken} if task.is_exclusive else taken
    return None


class Brute:
    """The controller booted a whole hour before time 0."""

    def __init__(self, site):
        self.site, self.now, self.waiting, self.running, self.started = site, 0, [], [], {}

    def schedule(self):
        """For each task, its start and its CPUs on each node."""
        tasks, last_main, last_backfill = self.site.tasks, -60, -30
        is_asked = has_changed = False
        for self.now in count():
            ended = [each for each in self.running if each.start + each.task.run == self.now]
            new = [task for task in tasks if task.submit == self.now]
            self.running = [each for each in self.running if each not in ended]
            self.waiting += new
            is_asked, had_jobs = is_asked or bool(ended or new), bool(self.waiting)
            has_changed = has_changed or bool(ended) or had_jobs
            if self.now % 60 == 0 or (is_asked and self.now >= last_main + 3):
                last_main, is_asked = self.now, False
                self.main_pass()
            if has_changed and self.now >= last_backfill + 30:
                last_backfill, has_changed = self.now, had_jobs
                self.backfill_pass()
            if len(self.started) == len(tasks):
                return [self.started[task] for task in tasks]

    def queue(self):
        pairs = [(task, name) for task in self.waiting for name in task.partitions]
        for task, name in sorted(pairs, key=lambda pair: -self.site.tiers[pair[1]]):
            own = sum(each.task.user == task.user for each in self.running)
            if task in self.waiting and own < self.site.max_jobs:
                yield task, name

    def start(self, task, nodes):
        if cpus := select(self.site, task, nodes, self.running):
            self.waiting.remove(task)
            self.running.append(Running(task, self.now, cpus))
            self.started[task] = self.now, cpus
        return cpus

    def reserved(self, task, time):
        start, end, nodes = self.site.reservation
        return nodes if start < time + task.limit and time < end else set()

    def main_pass(self):
        closed = set()
        for task, name in self.queue():
            nodes = self.site.partitions[name] - closed
            usable = nodes - self.reserved(task, self.now)
            if len(nodes) < task.nodes or (
                not self.start(task, usable) and select(self.site, task, usable, [])
            ):
                closed |= nodes

    def backfill_pass(self):
        plans, step = [], self.site.resolution
        for task, name in self.queue():
            time, own = self.now, self.site.partitions[name]
            while time < inf:
                taken = (p.nodes for p in plans if p.start <= time + task.limit and time < p.end)
                nodes = own.difference(self.reserved(task, time), *taken)
                if time == self.now and self.start(task, nodes):
                    break
                later, (start, chosen) = self.later(own, plans, time), self.will_run(task, nodes)
                if not chosen or start > later:
                    time = later
                    continue
                start = max(start, time)
                plan = Window(start // step * step, (start + task.limit) // step * step, {*chosen})
                if any(p.nodes & plan.nodes and p.start < plan.end and plan.start < p.end for p in plans):  # fmt: skip
                    time = start
                    continue
                plans.append(plan)
                break

    def later(self, own, plans, time):
        _, end, nodes = self.site.reservation
        step = self.site.resolution
        times = [ceil(end / step) * step] if nodes & own and end > time else []
        for plan in plans:
            again = (other.nodes for other in plans if other.start == plan.end)
            if plan.end > time and (plan.nodes & own).difference(*again):
                times.append(plan.end)
        return min(times, default=inf)

    def will_run(self, task, nodes):
        if chosen := select(self.site, task, nodes, self.running):
            return self.now, chosen
        staying, anchor, width = sorted(self.running, key=lambda each: each.due), None, 30
        while any(nodes & each.cpus.keys() for each in staying):
            while staying:
                if nodes & (each := staying.pop(0)).cpus.keys():
                    last, anchor = each, anchor or (each.due // 30 + 1) * 30
                    if staying and staying[0].due > anchor + width:
                        break
            if chosen := select(self.site, task, nodes, staying):
                return last.due, chosen
            width *= 2
            while staying and staying[0].due > anchor + width:
                width *= 2
        return inf, None
