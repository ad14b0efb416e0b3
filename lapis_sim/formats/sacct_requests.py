"""What a job asked for: its submit line as far as the record agrees, and the record for the rest.

The line lacks the script's `#SBATCH` options, and a site's filters may have changed any.
"""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from math import ceil, isclose
from typing import Literal, NamedTuple

from lapis_sim.formats.sacct_cells import generic_resources, to_bytes
from lapis_sim.formats.submit_line import INTERACTIVE
from lapis_sim.model.resources import MIB, Named
from lapis_sim.model.submission import ALL_MEMORY, Submission

Options = Mapping[str, str]
#: Those that `submission_of` reads
REQUEST_OPTIONS = frozenset(
    f"""
    {INTERACTIVE} contiguous cpus-per-task exclude exclusive gpus gpus-per-node gpus-per-task gres
    licenses mem mem-per-cpu mem-per-gpu nice no-requeue nodelist nodes ntasks ntasks-per-node
    requeue tasks-per-node time
    """.split()
)
#: `--nice` without a value
_DEFAULT_NICE = 100
#: sacct rounds amounts to two decimals of their unit
_ROUNDING = 0.006


class Recorded(NamedTuple):
    """The columns of one record. What is not known is 0 or empty."""

    has_run: bool
    #: What it held, or else asked for
    cpus: float
    nodes: float
    held_memory: float
    asked_cpus: float
    asked_nodes: float
    asked_memory: float
    #: `c` if that is for each CPU, `n` if for each node
    memory_unit: str
    held_tres: str
    asked_tres: str
    held_gres: str
    asked_gres: str
    licences: str


class _Layout(NamedTuple):
    cpus: int
    cpus_per_task: int
    tasks_per_node: int
    min_nodes: int
    max_nodes: int


def submission_of(options: Options, record: Recorded, has_threads: bool) -> Submission:
    """:param has_threads: whether the site may have rounded the job's CPUs up to whole cores"""
    held = _totals(record.held_tres, record.held_gres, record.nodes)
    asked = _totals(record.asked_tres, record.asked_gres, record.asked_nodes or record.nodes)
    takes_nodes = options.get("exclusive") in ("", "topo") or _hints_at_exclusive(
        record, asked, held, has_threads
    )
    exclusive: Literal["", "node", "user"] = "node" if takes_nodes else ""
    layout = _layout(options, record, takes_nodes)
    per_cpu, per_node, states_memory = _memory(options, record, layout)
    if takes_nodes and record.asked_tres:
        held.clear()  # it got all that its nodes have
    gres_per_node, gres_per_job = _gres(options, record, layout, asked, held, takes_nodes)
    nice = options.get("nice", "0") or str(_DEFAULT_NICE)
    return Submission(
        **layout._asdict(),
        memory_per_cpu=per_cpu,
        memory_per_node=per_node,
        states_memory=states_memory,
        states_limit="time" in options,
        gres_per_node=gres_per_node,
        gres_per_job=gres_per_job,
        exclusive=exclusive or ("user" if options.get("exclusive") == "user" else ""),
        contiguous="contiguous" in options,
        nodelist=_host_ranges(options.get("nodelist", "")),
        exclude=_host_ranges(options.get("exclude", "")),
        licences=_licences(options, record),
        nice=int(nice) if re.fullmatch(r"[+-]?[0-9]{1,10}", nice) else 0,
        requeue=False if "no-requeue" in options else True if "requeue" in options else None,
        is_interactive=INTERACTIVE in options,
    )


def _whole(text: str) -> int:
    """0 for anything else."""
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else 0


def _host_ranges(text: str) -> str:
    """With a slash it names a file, which we have not."""
    return "" if "/" in text else text


def _hints_at_exclusive(
    record: Recorded, asked: Counter[str], held: Counter[str], has_threads: bool
) -> bool:
    if record.asked_tres and held["gpus"] > asked["gpus"] * _growth(record):
        return True
    cpus, surplus = record.cpus, record.cpus - record.asked_cpus
    # A site may give each GPU its part of the CPUs.
    if not record.asked_cpus or surplus <= 0 or held["gpus"]:
        return False
    # With threads, each node's CPUs are rounded up to whole cores, or each task gets a core.
    is_rounded = surplus <= (record.nodes or 1) * (3 if cpus % 4 == 0 else 1)
    return not (has_threads and (is_rounded or surplus == record.asked_cpus))


def _growth(record: Recorded) -> float:
    """What is asked for on each node is recorded for the fewest nodes that would do."""
    return record.nodes / record.asked_nodes if record.nodes and record.asked_nodes else 1.0


def _layout(options: Options, record: Recorded, takes_nodes: bool) -> _Layout:
    tasks, per_task = _whole(options.get("ntasks", "")), _whole(options.get("cpus-per-task", ""))
    per_node = _whole(options.get("ntasks-per-node") or options.get("tasks-per-node", ""))
    had = int(record.nodes) if record.has_run else 0
    stated = _node_range(options, record)
    nodes = had or (stated[0] if stated else int(record.nodes or 1))
    cpus = int(record.cpus)
    if takes_nodes:
        typed = (tasks or per_node * nodes or nodes * bool(per_task)) * (per_task or 1)
        cpus = min(cpus, int(record.asked_cpus) or typed or cpus)
    if (count := tasks or per_node * nodes) and cpus % count == 0:
        per_task = cpus // count
    elif not per_task or cpus % per_task or cpus // per_task < nodes:
        per_task = 1
    count = cpus // per_task
    is_even = count % nodes == 0
    if per_node and count == per_node * nodes:
        return _Layout(cpus, per_task, per_node, nodes, nodes)
    if stated and (stated[0] < stated[1] or tasks):
        least, most = stated
    elif not (stated or per_node) and count > 1 and _takes_any_nodes(record, tasks):
        least, most = int(record.asked_nodes) or 1, 0
    else:
        return _Layout(max(cpus, nodes), per_task, count // nodes * is_even, nodes, nodes)
    return _Layout(max(cpus, least * per_task), per_task, 0, least, most)


def _node_range(options: Options, record: Recorded) -> tuple[int, int] | None:
    first, _, last = options.get("nodes", "").partition("-")
    least, most = _whole(first), _whole(last or first)
    nodes = record.nodes or least
    agrees = 0 < least <= nodes <= most and record.asked_nodes in (0, least, nodes)
    return (least, most) if agrees else None


def _takes_any_nodes(record: Recorded, tasks: int) -> bool:
    if record.nodes > record.asked_nodes > 0:
        return True
    if not record.has_run:
        return record.nodes <= 1
    return bool(tasks) and record.asked_nodes <= 1


def _same(one: float, other: float) -> bool:
    return isclose(one, other, rel_tol=_ROUNDING)


def _memory(options: Options, record: Recorded, layout: _Layout) -> tuple[float, float, bool]:
    """For each CPU, for each node, and whether the line says so."""
    asked, held, unit = record.asked_memory, record.held_memory, record.memory_unit
    cpus, nodes = record.asked_cpus or layout.cpus, record.asked_nodes or layout.min_nodes

    def agrees(amount: float, its_unit: str, asked_for: float, had: float) -> bool:
        if asked and unit in ("c", "n"):
            return unit == its_unit and _same(amount, asked)
        return _same(amount * asked_for, asked) or _same(amount * had, held) or not (asked or held)

    with suppress(KeyError, ValueError):
        if not (amount := to_bytes(options["mem"])) or agrees(amount, "n", nodes, record.nodes):
            return 0.0, amount or ALL_MEMORY, True
    with suppress(KeyError, ValueError):
        if (amount := to_bytes(options["mem-per-cpu"])) and agrees(amount, "c", cpus, record.cpus):
            return amount, 0.0, True
    if "mem-per-gpu" in options:
        return 0.0, _share(held or asked, record.nodes or nodes), True
    if asked and unit in ("c", "n"):
        return asked * (unit == "c"), asked * (unit == "n"), False
    if not asked:
        if unit == "n" and held:
            return 0.0, ALL_MEMORY, False
        is_whole_nodes = layout.cpus < record.cpus
        per_cpu, per_node = _share(held, record.cpus), _share(held, record.nodes or nodes)
        return per_cpu * (not is_whole_nodes), per_node * is_whole_nodes, False
    if held and not _same(asked / cpus * record.cpus, held):
        return 0.0, _share(held, record.nodes or nodes), False
    # For each of more CPUs than it asked for, this might be more than any node has.
    if not held and record.cpus > cpus:
        return 0.0, _share(asked, nodes), False
    # Slurm counts whole MiB, so this was no amount for each CPU.
    if asked % (cpus * MIB) and not asked % (nodes * MIB) and layout.max_nodes == nodes:
        return 0.0, asked / nodes, False
    return _share(asked, cpus), 0.0, False


def _share(memory: float, parts: float) -> float:
    """In whole MiB, and not above the whole, which the nodes may only just have had."""
    return max(memory / parts // MIB, 1) * MIB if memory else 0.0


def _totals(tres: str, gres: str, nodes: float) -> Counter[str]:
    totals: Counter[str] = Counter()
    with suppress(ValueError):  # an amount such as 1.2.3 is none
        for name, amount, per_node in generic_resources(True, tres) or generic_resources(
            False, gres
        ):
            totals[name] += ceil(amount * (per_node * nodes or 1))
    return totals


def _typed_gres(options: Options, layout: _Layout) -> tuple[Counter[str], Counter[str]]:
    """For each node, and for the job."""

    def gpus(name: str, times: int = 1) -> Counter[str]:
        listed = ",".join(f"gpu:{each}" for each in options.get(name, "").split(",") if each)
        return Counter({kind: count * times for kind, count in _totals("", listed, 1).items()})

    gres = options.get("gres", "")
    per_node = _totals("", "" if gres.lower() == "none" else gres, 1) | gpus("gpus-per-node")
    per_node |= gpus("gpus-per-task", layout.tasks_per_node)
    per_job = gpus("gpus") | gpus("gpus-per-task", layout.cpus // layout.cpus_per_task)
    return per_node, Counter({name: n for name, n in per_job.items() if name not in per_node})


def _gres(
    options: Options,
    record: Recorded,
    layout: _Layout,
    asked: Counter[str],
    held: Mapping[str, int],
    takes_nodes: bool,
) -> tuple[Named, Named]:
    per_node, per_job = _typed_gres(options, layout)
    nodes, had = layout.min_nodes, int(record.nodes) or layout.min_nodes

    def agrees(name: str, asked_for: int, would_hold: int) -> bool:
        if name in asked:
            return asked[name] in (asked_for, would_hold)
        # A site records only the resources that it accounts for.
        return held.get(name, would_hold) == would_hold or takes_nodes

    if not all(agrees(name, n * nodes, n * had) for name, n in per_node.items()):
        per_node.clear()
    if not all(agrees(name, n, n) for name, n in per_job.items()):
        per_job.clear()
    typed = {_kind(name) for name in (*per_node, *per_job)}
    for name, total in (asked or held).items():
        if _kind(name) not in typed:
            is_fixed = layout.max_nodes == nodes
            grew = bool(asked) and held.get(name) == total * had / nodes > total
            if total % nodes == 0 and (is_fixed or grew):
                per_node[name] = total // nodes
            else:
                per_job[name] = total
    return _named(per_node), _named(per_job)


def _kind(name: str) -> str:
    return name.partition(":")[0].replace("gpus", "gpu")


def _licences(options: Options, record: Recorded) -> Named:
    listed = f"{options.get('licenses', '')},{record.licences}".lower()
    # Of alternatives, as in `a|b`, the first is taken.
    found = re.findall(r"(?:^|[,;])([^,;:*=|]+)(?:[:*=]([0-9]{1,10}))?", listed)
    tres = (record.held_tres or record.asked_tres).lower()
    found += re.findall(r"(?:^|,)license/([^,=]+)=([0-9]{1,10})", tres)
    return _named({name: int(count or 1) for name, count in found})


def _named(amounts: Mapping[str, int]) -> Named:
    return tuple((name, float(amount)) for name, amount in sorted(amounts.items()) if amount)
