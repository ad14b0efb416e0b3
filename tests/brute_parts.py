"""The rules of the parts, second by second, with no profile, no index and nothing remembered."""

from dataclasses import dataclass, field
from itertools import count
from random import Random

NEVER = 400


@dataclass(eq=False)
class Task:
    number: int
    submit: int
    run: int
    limit: int
    cores: int
    owner: str
    partition: str = ""
    feature: str = ""
    after: "Task | None" = None
    begin: int = 0
    start: int | None = None
    node: "Node | None" = None

    @property
    def end(self):
        return self.start + self.run // self.node.speed


@dataclass(eq=False)
class Node:
    name: str
    cores: int
    speed: int = 1
    partition: str = ""
    feature: str = ""
    down: range = range(0)
    reserved: range = range(0)


@dataclass
class Site:
    nodes: list
    tasks: list
    #: For each user
    caps: dict = field(default_factory=dict)
    score: str = ""
    #: Who may use the reserved nodes
    guest: str = "ann"


def random_site(seed):
    """Each part is there in about half of the sites. Run times are even, to be whole at speed 2."""
    random = Random(seed)
    has = {part: random.random() < 0.5 for part in "speed partition feature down reserved".split()}

    def maybe(part, value, otherwise):
        return value if has[part] and random.random() < 0.5 else otherwise

    def span():
        start = random.randrange(1, 40)
        return range(start, start + random.randrange(1, 15))

    nodes = [
        Node(
            f"n{number}",
            random.choice([2, 3, 4]),
            maybe("speed", 2, 1),
            random.choice("pq") * has["partition"],
            maybe("feature", "big", ""),
            maybe("down", span(), range(0)),
            maybe("reserved", span(), range(0)),
        )
        for number in range(random.randrange(1, 5))
    ]
    site = Site(nodes, [], score=random.choice(["", "", "sjf", "f"]))
    site.caps = random.choice([{}, {}, {"jobs": 2}, {"cores": 4}, {"jobs": 2, "cores": 5}])
    gated = random.random() < 0.5
    for number, submit in enumerate(sorted([0, *random.choices(range(30), k=14)]), 1):
        run, host = 2 * random.randrange(1, 8), random.choice(nodes)
        limit, cores = run + 2 * random.randrange(4), random.randint(1, host.cores)
        task = Task(number, submit, run, limit, cores, random.choice(["ann", "bob", "cy"]))
        task.partition, task.feature = host.partition, random.choice([host.feature, ""])
        if gated and site.tasks and random.random() < 0.3:
            task.after = random.choice(site.tasks)
        if gated and random.random() < 0.2:
            task.begin = submit + random.randrange(1, 20)
        site.tasks.append(task)
    return site


class Brute:
    def __init__(self, site, halflife):
        self.site, self.halflife = site, halflife
        self.now, self.queue, self.reserved = 0, [], {}

    def schedule(self, policy):
        """The start and the node of each job."""
        tasks, nodes, held = self.site.tasks, self.site.nodes, []
        edges = {t for n in nodes for r in (n.down, n.reserved) if r for t in (r.start, r.stop)}
        for self.now in count():
            if all(task.node for task in tasks):
                return [(task.start, task.node.name) for task in tasks]
            arrived = [task for task in tasks if task.submit == self.now]
            joining = [task for task in arrived + held if self.may_wait(task)]
            held = [task for task in held + arrived if task not in joining]
            self.queue += joining
            if joining or self.ended() or self.now in edges or policy == "conservative":
                getattr(self, policy)()

    def may_wait(self, task):
        met = task.after is None or (task.after.node and task.after.end <= self.now)
        return met and task.begin <= self.now

    def ended(self):
        return [task for task in self.site.tasks if task.node and task.end == self.now]

    def running(self):
        return [task for task in self.site.tasks if task.node and task.end > self.now]

    def usage(self, owners):
        """The integral of the cores held, each second weighted by its age."""
        return sum(
            task.cores * (self.weight(min(task.end, self.now)) - self.weight(task.start))
            for task in self.site.tasks
            if task.node and task.owner in owners
        )

    def weight(self, time):
        return 0.5 ** ((self.now - time) / self.halflife)

    def in_order(self):
        everyone = self.usage({task.owner for task in self.site.tasks})
        keys = {
            "": lambda task: 0,
            "sjf": lambda task: task.limit,
            "f": lambda task: round(self.usage([task.owner]) / (everyone or 1), 9),
        }
        return sorted(self.queue, key=keys[self.site.score])

    def within_caps(self, task):
        own = [task, *(other for other in self.running() if other.owner == task.owner)]
        held = {"jobs": len(own), "cores": sum(other.cores for other in own)}
        return all(held[what] <= most for what, most in self.site.caps.items())

    def up(self):
        """In the order in which they came up. One that is down keeps its place until it is back."""
        return sorted(
            self.site.nodes,
            key=lambda n: (n.down.stop, n.down.start) * (0 < n.down.stop <= self.now),
        )

    def free(self, node, time):
        plan = {task: (task.start, task.node) for task in self.running()} | self.reserved
        return node.cores - sum(
            task.cores
            for task, (start, where) in plan.items()
            if where is node and start <= time < start + task.limit // node.speed
        )

    def fits(self, task, node, start):
        if task.partition != node.partition or task.feature not in ("", node.feature):
            return False
        return all(
            self.free(node, time) >= task.cores
            and time not in node.down
            and (time not in node.reserved or task.owner == self.site.guest)
            for time in range(start, start + task.limit // node.speed)
        )

    def place(self, task, start):
        nodes = [node for node in self.up() if self.fits(task, node, start)]
        booked = [node for _, node in self.reserved.values()]
        if start == self.now:
            nodes.sort(key=lambda node: 0 if node in booked else self.free(node, start))
        return next(iter(nodes), None)

    def reserve(self, task, before=NEVER):
        for start in range(self.now, before):
            if node := self.place(task, start):
                self.reserved[task] = start, node
                return True
        return False

    def start(self, task, node):
        if node:
            task.start, task.node = self.now, node
            self.queue.remove(task)
        return node

    def classad(self):
        for task in self.in_order():
            if self.within_caps(task):
                self.start(task, self.place(task, self.now))

    def fcfs(self, backfills=False):
        blocked = []
        for task in filter(self.within_caps, self.in_order()):
            if task.partition not in blocked and not self.start(task, self.place(task, self.now)):
                blocked.append(task.partition)
        for partition in blocked:
            line, head = [task for task in self.in_order() if task.partition == partition], None
            for task in filter(self.within_caps, line):
                if not self.start(task, self.place(task, self.now)) and not head:
                    if not backfills:
                        break
                    self.reserve(head := task)
            self.reserved.clear()

    def easy(self):
        self.fcfs(backfills=True)

    def conservative(self):
        nodes = self.site.nodes
        if any(node.down and self.now in (node.down.start, node.down.stop) for node in nodes):
            self.reserved.clear()
        gained = any(task.run < task.limit for task in self.ended())
        while self.reserve_and_start(gained):
            gained = False

    def reserve_and_start(self, gained):
        for task in [task for task in self.reserved if not self.within_caps(task)]:
            gained = bool(self.reserved.pop(task))
        tasks = list(filter(self.within_caps, self.in_order()))
        for task in [task for task in tasks if task in self.reserved and gained]:
            old = self.reserved.pop(task)
            if not self.reserve(task, before=old[0]):
                self.reserved[task] = old
        for task in [task for task in tasks if task not in self.reserved]:
            self.reserve(task)
        due = [task for task in tasks if self.reserved.get(task, [None])[0] == self.now]
        return [self.start(t, self.reserved.pop(t)[1]) for t in due if self.within_caps(t)]
