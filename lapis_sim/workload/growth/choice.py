"""Which rule of `workload.growth` each job follows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import isnan

from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.workload.classes import Classifier, JobClass
from lapis_sim.workload.growth.settings import GrowthRule


def rows_by_rule(
    trace: Trace, rules: Mapping[str, GrowthRule], is_part: bool
) -> dict[str, list[int]]:
    """The rules are by their keys. Jobs from before a busy start follow none.

    :param is_part: whether the trace is a span or a slice, in which a user may well have no job
    """
    free = {row for row, time in enumerate(trace.column("waited_before")) if isnan(time)}
    found = {}
    for key, rule in rules.items():
        sorter, rows = Classifier(trace, key), set(free)
        for alternatives in _conditions(key, _users(rule, trace), rule, sorter):
            of_any: set[int] = set()
            for chosen in alternatives:
                if not (own := sorter.rows(chosen)):
                    if not is_part:
                        raise InputError(f"{key}: {sorter.why_empty(chosen)}")
                    trace.warnings.append(f"{key}: {sorter.why_empty(chosen)}")
                of_any.update(own)
            rows &= of_any
        found[key] = sorted(rows)
        free -= rows
    return found


def _users(rule: GrowthRule, trace: Trace) -> list[str]:
    """One text may list several, unless it is a name itself, as a certificate's may be."""
    parts = (
        [text] if text in trace.owners else text.strip("[] ").split(",") for text in rule.users
    )
    return [name.strip() for names in parts for name in names]


def _conditions(
    key: str, users: list[str], rule: GrowthRule, sorter: Classifier
) -> Iterable[list[JobClass]]:
    """A job must meet one of each list. Values of one column are alternatives."""
    conditions: defaultdict[object, list[JobClass]] = defaultdict(list)
    for text in (*(f"owner={user}" for user in users), *rule.classes):
        if (chosen := JobClass.parse(text)) is None:
            raise InputError(
                f"{key}.classes: {excerpt(text)} is no class such as 'partition=gpu' or 'cores>16'"
            )
        conditions[sorter.known_as(chosen.by) if chosen.relation == "=" else text].append(chosen)
    return conditions.values()
