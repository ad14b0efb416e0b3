"""From sacctmgr's listings, the trace and the scenario's changes to associations and QOS."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from math import inf

from lapis_sim.formats.slurm_values import (
    Fields,
    Source,
    count_or_endless,
    text_of,
    tres_amount,
    tres_items,
    whole_minutes,
    words,
)
from lapis_sim.scheduling.slurm import parameters
from lapis_sim.scheduling.slurm.changes import Changes
from lapis_sim.scheduling.slurm.parameters import Limit
from lapis_sim.scheduling.slurm.site import MINUTE, Association, Limits, Qos, Site
from lapis_sim.scheduling.slurm.usage import Usage
from lapis_sim.support.errors import InputError, suggest

ROOT = "root"
_TRES = "cpu mem node billing gres/ license/ energy fs/ bb/ ic/ vmem pages".split()
#: An account, a user and a partition
Key = tuple[str, str, str]
_EXPORT = "sacctmgr -P show assoc format=Cluster,Account,ParentName,User,Partition,Share,..."


def rows_of_cluster(rows: list[Fields], cluster: str) -> list[Fields]:
    clusters = sorted({text_of(row, "cluster").lower() for row in rows} - {""})
    if len(clusters) < 2:
        return rows
    if cluster.lower() not in clusters:
        file = rows[0]["cluster"].place.rpartition(", line")[0]
        cause = f"none is the ClusterName {cluster}" if cluster else "no ClusterName is given"
        raise InputError(
            f"{file}: this lists the clusters {', '.join(clusters[:10])}, and {cause}; "
            "export one, with cluster=NAME"
        )
    return [row for row in rows if text_of(row, "cluster").lower() == cluster.lower()]


def _fill(target: Association | Qos, fields: Fields, owner: str, usage: Usage) -> None:
    table, known, limits = (
        ("qoses", parameters.QOS, parameters.QOS_LIMITS)
        if isinstance(target, Qos)
        else ("associations", parameters.ASSOCIATION, parameters.ASSOCIATION_LIMITS)
    )
    usage.apply(target, fields, known, table, owner, others=limits)
    for name, stated in fields.items():
        if name in limits and (stated.text or stated.source is Source.SCENARIO):
            limit = limits[name][1]
            stated.read(partial(_set_limit, target.limits, limit))
            usage.use(limit.name, stated.text, table, owner)


def _set_limit(limits: Limits, limit: Limit, text: str) -> None:
    """As in sacctmgr, -1 clears a limit, and the TRES that a list does not name stay."""
    if text in ("", "-1"):
        amounts = {tres: inf for name, tres in limits if limit in ((name, tres), (name, ""))}
    elif limit.tres in ("wall", "jobs"):
        amounts = {limit.tres: (whole_minutes if limit.tres == "wall" else count_or_endless)(text)}
    else:
        items = {limit.tres: text} if limit.tres else tres_items(text)
        amounts = {tres: tres_amount(tres, amount) for tres, amount in items.items()}
    for tres, amount in amounts.items():
        if not limit.tres and "".join(tres.partition("/")[:2]) not in _TRES:
            raise ValueError(f"has {tres}, which is no TRES; {suggest(tres, _TRES)}")
        limits[limit.name, tres] = amount * MINUTE if limit.name.endswith("Mins") else amount
        if amount == inf:
            del limits[limit.name, tres]


def add_qos(
    site: Site, rows: list[Fields] | None, named: Iterable[str], changes: Changes, usage: Usage
) -> None:
    """:param named: by the trace"""
    for row in rows or ():
        if name := text_of(row, "name").lower():
            site.qos[name] = Qos(name=name)
            _fill(site.qos[name], row, name, usage)
    of_partitions = {each.qos for each in site.partitions.values()} - {""}
    lacking = ({*named, *of_partitions} - {""}) - site.qos.keys()
    for name in sorted(lacking | {"normal"}):
        site.qos.setdefault(name, Qos(name=name))
    changed = changes.among("qoses", site.qos)
    for name, fields in changed.items():
        _fill(site.qos[name], fields, name, usage)
    usage.assumptions["qos_without_a_listing"] = len(lacking - {"normal"} - changed.keys())
    for table in "partitions", "accounts", "users", "qoses":
        for fields in changes.tables.get(table, {}).values():
            for key in fields.keys() & {"qos", "defaultqos", "preempt"}:
                undefined = (lacking - changed.keys() - set(named)) - {"normal"}
                for name in set(words(fields[key].text)) - {"-1", "none"}:
                    if name not in site.qos or name in undefined:
                        raise fields[key].fault(f"has {name}, which is no QOS of the site")


def add_associations(
    site: Site, rows: list[Fields] | None, jobs: Collection[Key], changes: Changes, usage: Usage
) -> None:
    """:param jobs: the keys that occur in the trace"""
    found = {(ROOT, "", ""): Association(account=ROOT)} | _listed(rows or [], usage)
    found.setdefault((ROOT, ROOT, ""), Association(account=ROOT, user=ROOT, parent=ROOT))
    for each in list(found.values()):
        if each.parent and (each.parent, "", "") not in found:
            found[each.parent, "", ""] = Association(account=each.parent, parent=ROOT)
    _drop_inherited(_parents_first(found.values()))
    for account, user, _ in found:
        site.default_accounts.setdefault(user, account)
    site.default_accounts |= {
        text_of(row, "user"): text_of(row, "defaultaccount").lower()
        for row in rows or ()
        if (text_of(row, "defaultaccount").lower(), text_of(row, "user"), "") in found
    }
    before = len(found)
    for account, user, partitions in sorted(jobs):
        account = account or site.default_accounts.setdefault(user, ROOT)
        named = (partitions or site.default_partition).split(",")
        if not all((account, user, each) in found for each in named):
            found.setdefault((account, "", ""), Association(account=account, parent=ROOT))
            found.setdefault(
                (account, user, ""), Association(account=account, user=user, parent=account)
            )
    kind = "from_the_trace_with_equal_shares" if rows is None else "not_listed_given_one_share"
    usage.assumptions[f"associations_{kind}"] = len(found) - before
    site.associations = _parents_first(found.values())
    owners: dict[str, defaultdict[str, list[Association]]] = {
        table: defaultdict(list) for table in ("accounts", "users")
    }
    for each in site.associations:
        owners["users" if each.user else "accounts"][each.user or each.account].append(each)
    for table, by_name in owners.items():
        for name, fields in changes.among(table, by_name).items():
            for each in by_name[name]:
                _fill(each, fields, name, usage)


def _listed(rows: list[Fields], usage: Usage) -> dict[Key, Association]:
    found = {}
    #: The accounts above the present row, with their depths
    above: list[tuple[int, str]] = []
    for row in rows:
        account, user = text_of(row, "account").lower(), text_of(row, "user")
        if not account:
            raise row["account"].fault("is empty")
        parent = account
        if not user:
            depth = len(row["indent"].text) if "indent" in row else 0
            above = [each for each in above if each[0] < depth]
            parent = text_of(row, "parentname").lower() or (above[-1][1] if above else ROOT)
            above.append((depth, account))
        own = Association(account=account, user=user, partition=text_of(row, "partition").lower())
        own.parent = parent if user or account != ROOT else ""
        _fill(own, row, user or account, usage)
        found[account, user, own.partition] = own
    accounts = {account for account, _, _ in found} - {ROOT}
    shows_tree = any(text_of(row, "parentname", "indent") for row in rows)
    if len(accounts) > 1 and not shows_tree:
        usage.warnings.append(
            "the associations do not show their parents, so all accounts are put under the root; "
            f"export them with `{_EXPORT}`"
        )
    return found


def _parents_first(associations: Collection[Association]) -> list[Association]:
    children = defaultdict(list)
    for each in associations:
        children[each.parent].append(each)
    ordered, pending = [], children.pop("")
    while pending:
        ordered.append(each := pending.pop())
        pending += reversed([] if each.user else children.pop(each.account, []))
    if children:
        names = ", ".join(sorted(children)[:10])
        raise InputError(f"scheduler.associations: the parents of {names} go round in a circle")
    return ordered


def _drop_inherited(ordered: list[Association]) -> None:
    """sacctmgr shows a parent's values with each child, where a change would not reach them."""
    limits: dict[str, Mapping[tuple[str, str], float]] = {"": {}}
    priorities: dict[str, int | None] = {"": None}
    for each in ordered:
        above, priority = limits[each.parent], priorities[each.parent]
        if not each.user:
            limits[each.account] = {**above, **each.limits}
            priorities[each.account] = priority if each.priority is None else each.priority
        each.priority = None if each.priority == priority else each.priority
        each.limits = {
            key: amount
            for key, amount in each.limits.items()
            if key[0].startswith("Grp") or above.get(key) != amount
        }
