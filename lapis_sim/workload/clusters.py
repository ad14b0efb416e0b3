"""The clusters that belong to DAGs and job factories, and which of them follow which."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from math import inf, isnan

import msgspec

from lapis_sim.model.flows import Member
from lapis_sim.model.trace import Trace

#: DAGMan puts such a node between many parents and many children. It is no job, so it has no ad.
_JOIN = "_condor_join_node"


class Cluster(msgspec.Struct, eq=False):
    """One try of a node, a DAGMan, or a factory."""

    first: Member
    #: In order of ProcId, each with its row; None if it is not simulated
    procs: list[tuple[Member, int | None]]
    rows: tuple[int, ...]
    submit: float
    end: float
    #: For a DAGMan, its nodes in order of submit
    nodes: list["Cluster"] = msgspec.field(default_factory=list)
    parents: list["Cluster"] = msgspec.field(default_factory=list)
    lacks_a_parent: bool = False

    @property
    def order(self) -> tuple[float, float]:
        return self.submit, self.first.cluster

    def descendants(self) -> Iterator["Cluster"]:
        """Itself and all nodes below it, each after its DAGMan and its parents."""
        pending = deque([self])
        while pending:
            yield (cluster := pending.popleft())
            pending += cluster.nodes


def outermost_clusters(trace: Trace) -> list[Cluster]:
    """Those that no DAGMan submitted. A DAGMan whose ad is missing is made up from its nodes."""
    clusters = sorted(_clusters(trace), key=lambda cluster: cluster.order)
    outermost: list[Cluster] = []
    # Only what came earlier is found here, so there is no circle, and ids may come round again.
    latest: dict[tuple[str, float], Cluster] = {}
    for cluster in clusters:
        first = cluster.first
        if not first.dag:
            outermost.append(cluster)
        else:
            if (first.schedd, first.dag) not in latest:
                outermost.append(made_up := _stand_in(cluster))
                latest[first.schedd, first.dag] = made_up
            latest[first.schedd, first.dag].nodes.append(cluster)
        if not (first.is_factory or cluster.rows):
            latest[first.schedd, first.cluster] = cluster
    return outermost


def _clusters(trace: Trace) -> Iterator[Cluster]:
    rows = {place: row for row, place in enumerate(trace.places())}
    submits, ends = trace.column("submit"), trace.column("recorded_end")
    groups: defaultdict[tuple[object, ...], list[tuple[Member, int | None]]] = defaultdict(list)
    for place, member in trace.members.items():
        if (row := rows.get(place)) is not None:
            if isnan(ends[row]):
                ends[row] = member.end - submits[row]
            if (submits[row], submits[row] + ends[row]) != (member.submit, member.end):
                member = member._replace(submit=submits[row], end=submits[row] + ends[row])
        groups[member.schedd, member.cluster, member.dag, member.node].append((member, row))
    for procs in groups.values():
        if len(procs) > 1:
            # Of a record and its repeats, only one stands for the job.
            simulated = {member.proc for member, row in procs if row is not None}
            procs = [each for each in procs if each[1] is not None or each[0].proc not in simulated]
            procs.sort(key=lambda each: each[0].proc)
        yield Cluster(
            procs[0][0],
            procs,
            tuple(row for _, row in procs if row is not None),
            min(member.submit for member, _ in procs),
            max(member.end for member, _ in procs),
        )


def _stand_in(node: Cluster) -> Cluster:
    time, first = node.submit, node.first
    member = Member(first.schedd, first.dag, 0, time, time, time, 0, "", "", inf, inf, False)
    return Cluster(member, [], (), time, time)


def link_parents(dag: Cluster, assumed: defaultdict[str, list[int]]) -> None:
    """A node follows the last try of each parent that came before it; a retry, the try before."""
    names = [
        [name for name in map(str.strip, n.first.parents.split(",")) if name] for n in dag.nodes
    ]
    present = {node.first.node for node in dag.nodes}
    joins = _Joins(dag.nodes, {name for each in names for name in each})
    latest: dict[str, Cluster] = {}
    for node, parents in zip(dag.nodes, names, strict=True):
        if node.first.node in latest:
            node.parents = [latest[node.first.node]]
        else:
            for name in parents:
                if name in latest:
                    node.parents.append(latest[name])
                elif name in present:  # itself or a later node, as in a circle
                    assumed["jobs_with_dependencies_not_followed"] += node.rows
                elif _JOIN in name and (joined := joins.parents(name, node)):
                    node.parents += joined
                    assumed["jobs_with_parents_inferred"] += node.rows
                else:
                    node.lacks_a_parent = True
                    assumed["jobs_without_their_preceding_job"] += node.rows
        if node.first.node:
            latest[node.first.node] = node


class _Joins:
    """A join's parents are taken to be the nodes that had ended, and that no other node names."""

    def __init__(self, nodes: Iterable[Cluster], named: set[str]) -> None:
        childless = (node for node in nodes if node.first.node not in named)
        self._left = deque(sorted(childless, key=lambda node: (node.end, node.order)))
        self._parents: dict[str, list[Cluster]] = {}

    def parents(self, join: str, child: Cluster) -> list[Cluster]:
        if join not in self._parents:
            found, left = self._parents.setdefault(join, []), self._left
            while left and left[0].end <= child.submit and left[0].order < child.order:
                found.append(left.popleft())
        return self._parents[join]
