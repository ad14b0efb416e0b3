"""A node's generic resources, under the names that jobs ask for."""

import re
from collections import Counter
from collections.abc import Iterable

from lapis_sim.formats.cells import to_amount
from lapis_sim.formats.host_ranges import expand
from lapis_sim.formats.slurm_values import Fields, text_of, words
from lapis_sim.support import bounds

#: Amounts by name and type
Gres = Counter[tuple[str, str]]


def gres_in(text: str) -> Gres:
    """Of `gpu:a100:4,scratch:no_consume:2T`. What jobs do not use up never runs short."""
    gres: Gres = Counter()
    for item in words(re.sub(r"\([^()]*\)", "", text)):
        name, *rest = item.removeprefix("gres/").split(":")
        has_count = bool(rest) and re.fullmatch(r"\d+[kmgtp]?", rest[-1])
        amount = int(to_amount(rest.pop())) if has_count else 1
        kinds = [word for word in rest if word and word != "no_consume"]
        if not name or len(kinds) > 1 or amount > bounds.AMOUNT * 1024:
            raise ValueError("is not a list such as gpu:a100:4,scratch:2T")
        gres[name, "".join(kinds)] += int(bounds.AMOUNT) if "no_consume" in rest else amount
    return +gres


def gres_by_node(lines: Iterable[Fields]) -> dict[str, Gres]:
    """What gres.conf has. Lines that name no node are under the empty name."""
    found: dict[str, Gres] = {}
    for line in lines:
        files = line.get("file")
        if "count" in line:
            amount = int(line["count"].read(to_amount))
        else:
            amount = len(files.read(expand)) if files else 1
        key = text_of(line, "name").lower(), text_of(line, "type").lower()
        for node in line["nodename"].read(expand) if "nodename" in line else [""]:
            found.setdefault(node, Counter())[key] += amount
    return found


def resources_of(gres: Gres, devices: Gres) -> dict[str, float]:
    """slurm.conf says how many there are. Where it names no type, the `devices` of gres.conf do."""
    resources: Counter[str] = Counter()
    for (name, kind), amount in gres.items():
        resources["gpus" if name == "gpu" else name] += amount
        kinds = {kind: amount} if kind else {k: n for (of, k), n in devices.items() if of == name}
        for each in filter(None, kinds):
            resources[f"{name}:{each}"] += min(kinds[each], amount)
    return {name: float(amount) for name, amount in resources.items()}
