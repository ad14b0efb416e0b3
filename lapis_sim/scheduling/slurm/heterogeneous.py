"""Parts of a heterogeneous job that could never start together run apart, as in other policies."""

from contextlib import ExitStack

from lapis_sim.scheduling.slurm.allocator import needs_of_all
from lapis_sim.scheduling.slurm.nodes import Nodes
from lapis_sim.scheduling.slurm.pending import Entry, Pending
from lapis_sim.scheduling.slurm.selection import parts_of


def untie_hopeless(pending: Pending, nodes: Nodes) -> None:
    """Each job is judged once, when all its parts wait."""
    for bunch in list(pending.parts.values()):
        if bunch.is_judged or not (parts := pending.all_parts(bunch)):
            continue
        is_over = any(amount > each.limit for each, amount in needs_of_all(parts))
        is_hopeless = is_over or not _fit_if_idle(parts, nodes)
        for part in parts:
            part.bunch.is_judged = True
            if is_hopeless:
                part.bunch.parts = ()


def _fit_if_idle(parts: list[Entry], nodes: Nodes) -> bool:
    with ExitStack() as trial:
        for demand in (part.demand for part in parts):
            mask, _ = demand.offers.idle()
            if not demand.if_idle(mask):  # its nodes are yet to be booted
                return True
            cpus = [0] * len(nodes.drones)
            for node in demand.area.nodes:
                cpus[node] = demand.offers.offer(node, nodes.holdings[node])
                mask &= -1 if cpus[node] else ~(1 << node)
            if not (choice := demand.choose(mask, cpus)):
                return False
            for node, count in parts_of(demand.layout, choice, cpus).items():
                drone, share = nodes.drones[node], demand.offers.share(node, count)
                drone.take(share)
                trial.callback(drone.give_back, share)
    return True
