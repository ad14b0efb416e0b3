"""From the recorded times of DAGs and job factories to steps that follow the simulated jobs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf

from lapis_sim.model.flows import Flows, Member, Step, Throttle
from lapis_sim.model.trace import Trace
from lapis_sim.workload.clusters import Cluster, link_parents, outermost_clusters

#: The recorded jobs that one step puts into the queue
Load = Sequence[tuple[Member, int]]


class Workflows:
    """Made while the trace's submits are Unix times; `place` follows once they are scaled."""

    def __init__(self, trace: Trace, follows: bool) -> None:
        self._trace, self._flows = trace, Flows()
        #: Each outermost cluster's first step, and all its rows
        self._units: list[tuple[Step, list[int]]] = []
        self._assumed: defaultdict[str, list[int]] = defaultdict(list)
        outermost = outermost_clusters(trace)
        has_schedds = len({each.first.schedd for each in outermost if each.nodes}) > 1
        for top in outermost:
            rows = [row for cluster in top.descendants() for row in cluster.rows]
            if rows and top.nodes:
                name = f"{top.first.schedd}#" * has_schedds + f"{top.first.cluster:.0f}"
                labels = trace.labels.get("workflow") or [""] * len(trace)
                trace.labels["workflow"] = labels
                for row in rows:
                    labels[row] = name
            if rows and follows:
                self._units.append((self._add_unit(top), rows))
        for step in self._flows.steps:
            step.delay = max(step.recorded - step.ready, 0.0) if step.awaits else 0.0
        for name in "dependencies_not_followed", "materialise_limit_not_applied":
            trace.retract(f"jobs_with_{name}", self._flows.ends)
        for name, rows in self._assumed.items():
            trace.assume(name, rows)
        trace.numbers["recorded_submit"] = trace.column("submit")[:]

    def _step(self, recorded: float, after: Iterable[Step] = ()) -> Step:
        self._flows.steps.append(step := Step(recorded))
        for earlier in after:
            _link(earlier, step)
        return step

    def _add_unit(self, top: Cluster) -> Step:
        root = self._step(top.submit)
        begins, ends = {top: root}, {top: self._add_jobs(top, root)}
        for dag in (cluster for cluster in top.descendants() if cluster.nodes):
            link_parents(dag, self._assumed)
            for node in dag.nodes:
                after = [ends[parent] for parent in node.parents] or [begins[dag]]
                if node.lacks_a_parent:  # so it was not waiting for room before its submit
                    after = [self._step(node.submit, after)]
                begins[node] = self._step(node.submit, after)
                ends[node] = self._add_jobs(node, begins[node])
                _link(ends[node], ends[dag])
            self._throttle(dag.first, [(begins[node], _simulated(node)) for node in dag.nodes])
        return root

    def _add_jobs(self, cluster: Cluster, begin: Step) -> Step:
        """Returns the step at which they all have ended."""
        end, at_once, loads = self._step(cluster.end, [begin]), [], []
        for member, row in cluster.procs:
            if row is None:
                # It takes as long as it did. A DAGMan ends after its nodes instead.
                if not cluster.nodes:
                    _link(self._step(member.end, [begin]), end)
                continue
            self._flows.ends[row] = end
            end.awaits, end.ready = end.awaits + 1, max(end.ready, member.end)
            if member.is_factory or member.submit > cluster.submit:
                own = self._step(member.submit, [begin])
                own.rows = (row,)
                loads.append((own, [(member, row)]))
            else:
                at_once.append(row)
        begin.rows = tuple(at_once)
        if cluster.first.is_factory:
            self._throttle(cluster.first, loads)
        return end

    def _throttle(self, limits: Member, loads: Sequence[tuple[Step, Load]]) -> None:
        """The time that a step waited for room in the record is no part of its delay."""
        loads = [(step, load) for step, load in loads if load]
        queued, idle = limits.most_queued, limits.most_idle
        if len(loads) <= queued and sum(len(load) for _, load in loads) <= idle:
            return
        ends = sorted(max(member.end for member, _ in load) for _, load in loads)
        starts = sorted(member.start for _, load in loads for member, _ in load)
        throttle, jobs = Throttle(queued, idle), 0
        for number, (step, load) in enumerate(loads):
            room = max(
                ends[number - int(queued)] if number >= queued else -inf,
                starts[jobs - int(idle)] if jobs >= idle else -inf,
            )
            step.throttle, step.counted = throttle, tuple(row for _, row in load)
            step.turn, step.ready = number, max(step.ready, room)
            jobs += len(load)
            if limits.is_factory and room > step.recorded:
                self._shorten_wait(step.counted[0], room - step.recorded)

    def _shorten_wait(self, row: int, seconds: float) -> None:
        """The record has only the cluster's QDate, but the job did not exist until it had room."""
        if (wait := self._trace.number("recorded_wait", row)) >= 0:
            self._trace.numbers["recorded_wait"][row] = max(wait - seconds, 0.0)

    def place(self) -> None:
        """Each unit moves as a whole with its first job, so `density` leaves its gaps alone."""
        trace, flows = self._trace, self._flows
        submits, recorded = trace.numbers["submit"], trace.numbers["recorded_submit"]
        for root, rows in self._units:
            first = min(rows)
            flows.roots.append((submits[first] + (root.recorded - recorded[first]), root))
            for row in rows:
                submits[row] = submits[first] + (recorded[row] - recorded[first])
        order = sorted(range(len(trace)), key=submits.__getitem__)
        if order != list(range(len(trace))):
            trace.take(order)
            moved = {old: new for new, old in enumerate(order)}.__getitem__
            flows.ends = {moved(row): step for row, step in flows.ends.items()}
            for step in flows.steps:
                step.rows = tuple(map(moved, step.rows))
                step.counted = tuple(map(moved, step.counted))
        trace.flows = flows if flows.roots else None


def _simulated(cluster: Cluster) -> Load:
    return [(member, row) for member, row in cluster.procs if row is not None]


def _link(earlier: Step, later: Step) -> None:
    earlier.followers.append(later)
    later.awaits += 1
    later.ready = max(later.ready, earlier.recorded)
