"""Which case each case is set against. Runs of different jobs are no pairs."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from lapis_sim.studies.sweep.comparison import Labels


class Pairing(NamedTuple):
    #: For each case that has one
    partners: dict[Labels, Labels]
    #: The values that all partners share
    baseline: dict[str, Any]
    #: Whether each choice of jobs has a baseline of its own
    by_jobs: bool = False


def pair(jobs: Mapping[Labels, Hashable], keys: Sequence[str], stated: dict[str, Any]) -> Pairing:
    """`jobs` says which each case runs. Keys that are not stated are compared like with like."""
    if stated:
        wanted = {case: tuple(map(stated.get, keys, case)) for case in jobs}
        return Pairing({c: base for c, base in wanted.items() if jobs[c] == jobs[base]}, stated)
    firsts: dict[Hashable, Labels] = {}
    partners = {case: firsts.setdefault(chosen, case) for case, chosen in jobs.items()}
    columns = zip(keys, zip(*firsts.values(), strict=True), strict=True)
    shared = {key: values[0] for key, values in columns if len(set(values)) == 1}
    return Pairing(partners, shared, by_jobs=len(firsts) > 1)
