"""Jobs that can only be copied or dropped together."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import msgspec

from lapis_sim.model.flows import Member
from lapis_sim.model.trace import Trace
from lapis_sim.workload.clusters import outermost_clusters
from lapis_sim.workload.growth.names import NUMBERED, names_in

_Ties = Iterator[tuple[int, int]]


class Bundle(msgspec.Struct, eq=False, gc=False):
    """A job, or an array, a DAG, or whatever else dependencies tie together."""

    #: Rising, and so in order of submit
    rows: list[int]
    #: The records of its DAGs and job factories, with their rows if they are simulated
    members: Sequence[tuple[Member, int | None]] = ()


def bundles_of(trace: Trace, thinks: bool) -> list[Bundle]:
    """In order of their first jobs. `thinks` says whether jobs follow their PrecedingJob."""
    flows = [
        [proc for cluster in top.descendants() for proc in cluster.procs]
        for top in (outermost_clusters(trace) if trace.members else ())
    ]
    rows = [[row for _, row in members if row is not None] for members in flows]
    ties = [*_of_one_job(trace), *_dependencies(trace), *(_preceding(trace) if thinks else ())]
    firsts = _firsts(len(trace), [*ties, *(tie for own in rows for tie in pairwise(own))])
    bundles: dict[int, Bundle] = {}
    for row, first in enumerate(firsts):
        if first == row:
            bundles[row] = Bundle([row])
        else:
            bundles[first].rows.append(row)
    for members, own in zip(flows, rows, strict=True):
        if own:
            bundle = bundles[firsts[own[0]]]
            bundle.members = [*bundle.members, *members]
    return list(bundles.values())


def _firsts(length: int, ties: Iterable[tuple[int, int]]) -> list[int]:
    """For each row, the first of those that it is tied to, by however many others."""
    firsts = list(range(length))

    def first_of(row: int) -> int:
        while firsts[row] != row:
            firsts[row] = firsts[firsts[row]]
            row = firsts[row]
        return row

    for tie in ties:
        first, other = sorted(map(first_of, tie))
        firsts[other] = first
    for row, first in enumerate(firsts):
        firsts[row] = firsts[first]
    return firsts


def _whole(name: str) -> str:
    """The id of the array or heterogeneous job, if this is that of a task or a part."""
    found = ("_" in name or "+" in name) and NUMBERED.fullmatch(name)
    return found[1] if found else name


def _of_one_job(trace: Trace) -> _Ties:
    """Tasks, parts and attempts."""
    seen: dict[tuple[str, str], int] = {}
    for row, name in enumerate(trace.ids):
        if (whole := _whole(name)) != name:
            yield seen.setdefault((whole, trace.owners[row]), row), row
    for row, delay in enumerate(trace.numbers.get("requeue_delay", ())):
        if delay >= 0 and row and trace.ids[row - 1] == trace.ids[row]:
            yield row - 1, row


def _dependencies(trace: Trace) -> _Ties:
    """An id stands for the last job before that had it, or else for the first after."""
    if not (after := trace.labels.get("after")):
        return
    raw = trace.labels.get("raw_id") or trace.ids
    names = [{name, _whole(name), other} for name, other in zip(trace.ids, raw, strict=True)]
    rows = {name: row for row in reversed(range(len(trace))) for name in names[row]}
    for row, text in enumerate(after):
        for name in names_in(text) if text else ():
            for spelling in name.removesuffix("_*"), name.removesuffix(".0"):
                if spelling in rows:
                    yield rows[spelling], row
                    break
        rows.update(dict.fromkeys(names[row], row))


def _preceding(trace: Trace) -> _Ties:
    rows: dict[tuple[float, str], int] = {}
    preceding = zip(trace.column("file"), trace.attribute("precedingjob") or (), strict=False)
    for row, (file, before) in enumerate(preceding):
        if (file, str(before)) in rows:
            yield rows[file, str(before)], row
        rows[file, trace.ids[row]] = row
