"""From slurm.conf and the scenario's changes to a site's parameters and partitions."""

from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from math import inf

from lapis_sim.formats import slurm_nodes
from lapis_sim.formats.slurm_config import SlurmConfig
from lapis_sim.formats.slurm_gres import gres_by_node, gres_in
from lapis_sim.formats.slurm_values import Fields, Source, Stated, text_of, truth, words
from lapis_sim.scheduling.slurm.changes import Changes
from lapis_sim.scheduling.slurm.parameters import CLUSTER, PARTITION, PASSES
from lapis_sim.scheduling.slurm.site import Memory, Partition, Site
from lapis_sim.scheduling.slurm.unmodelled import bears
from lapis_sim.scheduling.slurm.usage import Usage, assign
from lapis_sim.support.errors import InputError

#: The releases that made Fair Tree the default, and began to round the end of a plan up
_FAIR_TREE, _ROUNDS_UP = (19, 5), (24, 5, 4)


def site_of(config: SlurmConfig, changes: Changes, named: Collection[str], usage: Usage) -> Site:
    """:param named: the partitions that the trace names"""
    exported_mode = set(words(text_of(config.parameters, "preemptmode") or "off"))
    config = replace(config, parameters=config.parameters | changes.cluster)
    site, stated = Site(), config.parameters
    site.priorities.is_multifactor = not config.has_old_defaults
    usage.apply(site, stated, CLUSTER, others=PASSES)
    if config.version and config.version < _FAIR_TREE and "fair_tree" not in site.priorities.flags:
        site.priorities.flags |= {"no_fair_tree"}
    site.enforces_safe = bool(
        {"safe", "all"} & set(words(text_of(stated, "accountingstorageenforce")))
    )
    site.counts_memory = config.counts_memory
    if config.selects_whole_nodes:
        site.allocates = "node"
    site.other_partition.least_loaded = "cr_lln" in words(text_of(stated, "selecttypeparameters"))
    site.other_partition.preempt_mode = site.preempt_mode
    _set_passes(site, config, usage)
    changed = changes.among("partitions", config.partitions.keys() or named)
    for name in {**config.partitions, **changed}:
        fields = config.partitions.get(name, {}) | changed.get(name, {})
        # scontrol shows the cluster's mode where a partition has none, so that follows a change.
        mode = fields.get("preemptmode")
        if mode and mode.source is Source.LISTING and set(words(mode.text)) == exported_mode:
            del fields["preemptmode"]
        site.partitions[name] = _partition(name, fields, site.other_partition, usage)
    # The last that says so is the default, and the scenario speaks last.
    defaults = [each for each in site.partitions.values() if each.is_default]
    for each in sorted(defaults, key=lambda p: "default" in changed.get(p.name, ()))[:-1]:
        each.is_default = False
    _account_for_nodes(config, changes, usage)
    _warn(site, config, usage)
    return site


def _set_passes(site: Site, config: SlurmConfig, usage: Usage) -> None:
    stated = config.parameters
    site.passes.rounds_plans_up = (config.version or ()) >= _ROUNDS_UP
    items: Fields = {}
    for key, prefix in ("schedulerparameters", ""), ("preemptparameters", "preempt_"):
        for word in words(text_of(stated, key)):
            name, _, text = word.partition("=")
            whole = stated[key]
            if prefix + name in PASSES:
                items[prefix + name] = whole._replace(name=name, text=text or "YES")
            else:
                usage.leave(name, whole, f"has {name}, which is unknown or not modelled")
    for name, item in (items | {name: stated[name] for name in PASSES if name in stated}).items():
        try:
            assign(site.passes, PASSES[name], item)
            usage.use(name, item.text)
        except InputError:
            if item.source is Source.SCENARIO:
                raise
            usage.leave(f"{name}={item.text}", item)  # Slurm too goes on with the default
    if site.passes.bf_max_job_assoc and site.passes.bf_max_job_user:
        site.passes.bf_max_job_user = 0
        usage.warnings.append("bf_max_job_user has no effect beside bf_max_job_assoc, as in Slurm")
    if text_of(stated, "schedulertype").lower().endswith("builtin"):
        site.passes.bf_interval = inf


def _partition(name: str, fields: Fields, cluster: Partition, usage: Usage) -> Partition:
    own = replace(deepcopy(cluster), name=name, memory=Memory())
    usage.apply(own, fields, PARTITION, "partitions", name)
    if text_of(fields, "exclusiveuser") and fields["exclusiveuser"].read(truth):
        own.exclusive = own.exclusive or "user"
    own.least_loaded |= cluster.least_loaded
    for attribute in "over_time_limit", "preempt_mode":
        if getattr(own, attribute) is None:
            setattr(own, attribute, getattr(cluster, attribute))
    for kind in "default", "most":
        pair = f"{kind}_per_cpu", f"{kind}_per_node"
        if not any(getattr(own.memory, each) for each in pair):
            vars(own.memory).update({each: getattr(cluster.memory, each) for each in pair})
    return own


def _account_for_nodes(config: SlurmConfig, changes: Changes, usage: Usage) -> None:
    read = {name.lower(): name for name in slurm_nodes.FIELDS}
    lines = {own["nodename"].text: own for own in config.nodes.values()}
    for nodes, fields in (*lines.items(), *changes.tables.get("nodes", {}).items()):
        for name, stated in fields.items():
            if name in read and not stated.is_empty:
                usage.use(read[name], stated.text, "nodes", nodes)
            elif stated.source is Source.CONF and bears("nodes", name, stated):
                usage.leave(f"nodes.{stated.name}", stated)
    for node, devices in gres_by_node(config.gres).items():
        own = config.nodes.get(node, {})
        has = {name for name, _ in own["gres"].read(gres_in)} if "gres" in own else set()
        for name in sorted({name for name, _ in devices} - has) if own else ():
            usage.not_used[f"gres.conf's {name} on nodes without that Gres"] = None
    for stated in (
        line[name] for line in config.gres for name in ("cores", "cpus") if name in line
    ):
        usage.leave(f"gres.{stated.name}", stated)
    for include in config.missing_includes:
        usage.leave(f"Include {include.text}", include)


def _warn(site: Site, config: SlurmConfig, usage: Usage) -> None:
    stated = config.parameters
    defaults = {
        "SelectType": "select/linear" if site.allocates == "node" else "select/cons_tres",
        "PriorityType": f"priority/{'multifactor' if site.priorities.is_multifactor else 'basic'}",
    }
    if lacking := [f"{n}={text}" for n, text in defaults.items() if not text_of(stated, n.lower())]:
        since = "before" if config.has_old_defaults else "since"
        cause = "the configuration does not say" if config.files else "there is no scheduler.config"
        usage.warnings.append(
            f"{cause}, so Slurm's default {since} 23.11 holds: {' and '.join(lacking)}"
        )
    if differing := [n for n, shown in config.overridden.items() if _differ(n, shown, stated[n])]:
        names = ", ".join(stated[name].name for name in differing)
        usage.warnings.append(f"slurm.conf and scontrol differ in {names}; slurm.conf is used")
    changed = [each for each in stated.values() if each.source is Source.SCENARIO]
    for prefix, is_off, cause in (
        ("Priority", not site.priorities.is_multifactor, "PriorityType=priority/multifactor"),
        ("bf_", site.passes.bf_interval == inf, "backfilling"),
        ("Preempt", site.preempt_type == "none", "a PreemptType"),
    ):
        for name in (each.name for each in changed if is_off and each.name.startswith(prefix)):
            if name not in ("PriorityType", "PreemptType") and stated[name.lower()].text != "-1":
                usage.warnings.append(f"scheduler.{name} has no effect without {cause}")


def _differ(name: str, shown: Stated, written: Stated) -> bool:
    if name not in CLUSTER or written.source is Source.SCENARIO:
        return False
    parse = CLUSTER[name].parse
    with suppress(ValueError):
        one, other = (
            (set(words(s.text)) if parse is str else parse(s.text)) for s in (shown, written)
        )
        return bool(one != other)
    return False
