"""Mixes of offers on top of what a site has, as the points of a plan."""

from collections.abc import Mapping
from itertools import accumulate
from math import ceil, inf
from operator import add
from typing import Any

import msgspec

from lapis_sim.model.trace import Trace
from lapis_sim.pools.settings import PoolSettings
from lapis_sim.scenario import Scenario
from lapis_sim.simulator import Simulator
from lapis_sim.studies.planning.offers import YEAR, PricedOffer
from lapis_sim.studies.planning.search import Axis, Point, Search
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError, PoolTooSmall, suggest
from lapis_sim.workload.feeder import named_requests


class Mixes:
    """:param today: the base scenario, built but not run"""

    def __init__(self, base: Scenario, offers: Mapping[str, PricedOffer], today: Simulator) -> None:
        self._base, self._offers = _with_machine_as_pool(base, today), offers
        self._has_machine = bool(today.pools or self._base.pools)
        trace = today.context.trace
        if not len(trace):
            raise InputError("there are no jobs to plan for")
        for name, offer in offers.items():
            if name in self._base.pools or any(name == pool.name for pool in today.pools):
                raise InputError(f"offers.{name}: the site has a pool of that name; choose another")
            _refuse_misfit(f"offers.{name}", offer, today)
        pools = (*base.pools.values(), *offers.values())
        self.has_running_cost = any(
            pool.dynamic and (pool.price or isinstance(pool, PricedOffer)) for pool in pools
        )
        share = bounds.DRONES // (len(offers) + 1)
        self.axes = [
            Axis(
                max((offer.most or min(_plenty(trace, offer), share)) // offer.step, 1),
                offer.yearly_price * offer.step,
            )
            for offer in offers.values()
        ]
        submits = trace.column("submit")
        first, end = max(submits[0], 0.0), max(map(add, submits, trace.column("runtime")))
        if trace.span < inf:
            first, end = 0.0, trace.span
        #: The time that the trace stands for. It is the same for every mix, as a run's end is not.
        self.span = max(min(end, base.until or inf) - first, 1.0)

    def value(self, point: Point) -> dict[str, int]:
        steps = zip(self._offers.items(), point, strict=True)
        return {name: offer.step * count for (name, offer), count in steps}

    def scenario(self, point: Point) -> Scenario:
        if not (self._has_machine or any(point)):
            raise PoolTooSmall("there is no machine")
        counts = self.value(point).items()
        added = {name: self._offers[name].pool(count) for name, count in counts if count}
        return msgspec.structs.replace(self._base, pools=self._base.pools | added)

    def purchase_price(self, point: Point) -> float:
        return sum(self._offers[n].price_each * count for n, count in self.value(point).items())

    def running_cost(self, summary: Mapping[str, Any]) -> float:
        """For a year. The site's own cloud pools count, since an offer may spare them."""
        return float(summary.get("dynamic_pool_cost", 0.0) * YEAR / self.span)

    def explore(self, search: Search) -> None:
        search.cheapest_mix()


def _with_machine_as_pool(base: Scenario, today: Simulator) -> Scenario:
    """A log's header, `procs` or a Slurm configuration gives a machine only while no pool does."""
    pools = dict(today.scenario.pools)
    stated = (file.procs for file in today.trace_files if file.procs and not today.pools)
    if procs := base.procs or max(stated, default=None):
        ignored = tuple(named_requests(today.context.trace, ()))
        pools = {"machine": PoolSettings(cores=procs, ignore_resources=ignored)} | pools
    return msgspec.structs.replace(base, pools=pools, procs=None)


def _refuse_misfit(key: str, offer: PricedOffer, today: Simulator) -> None:
    """What an offer leaves open is taken in its favour, so it must say what the site's nodes do."""
    trace, drones = today.context.trace, today.context.offer.drones
    served = {
        name.strip().lower()
        for drone in drones
        for name in str(drone.attributes.get("partition") or "").split(",")
    } - {""}
    asked = {n.lower() for text in set(trace.labels.get("partition", ())) for n in text.split(",")}
    partitions = sorted((served | asked) - {""})
    for name in offer.partitions:
        if name.lower() not in partitions:
            hint = suggest(name, partitions)
            raise InputError(f"{key}.partitions: the site has no {name!r}; {hint}")
    requested = (name[8:] for name in trace.numbers if name.startswith("request:"))
    resources = sorted({*today.context.offer.named, *requested})
    for name in offer.resources:
        if name.lower() not in resources:
            hint = suggest(name, resources)
            raise InputError(f"{key}.resources: no job or node has {name!r}; {hint}")
    if offer.file is not None:
        return
    sites = _grid_sites(today)
    if sites and offer.site not in sites:
        fault = f".site: the grid has no {offer.site!r}" if offer.site else " needs a `site`"
        raise InputError(f"{key}{fault}; {suggest(offer.site or '', sites)}")
    if len(served) > 1 and not offer.partitions:
        raise InputError(f"{key} needs `partitions`; {suggest('', partitions)}")
    counts_memory = any("memory" in d.total and "memory" not in d.ignored for d in drones)
    if counts_memory and offer.memory is None and any(trace.numbers.get("memory", ())):
        raise InputError(f"{key} needs `memory`, which counts on the site's own nodes")


def _grid_sites(today: Simulator) -> list[str]:
    grid, data = today.scenario.grid, today.scenario.data
    if grid is None:
        return []
    sites = {drone.sitename for drone in today.context.offer.drones} | {*grid.sites}
    sites |= {site for link in data.links.values() for site in link.sites}
    sites |= {"root"} if grid.topology and grid.topology.kind == "tiered" else set()
    return sorted(filter(None, sites))


def _plenty(trace: Trace, offer: PricedOffer) -> int:
    """Twice the nodes with which no job would ever have to wait for one, or share it."""
    changes = []
    columns = map(trace.column, ("submit", "runtime", "cores", "nodes"))
    for submit, runtime, cores, nodes in zip(*columns, strict=True):
        count = max(ceil(cores / (offer.cores or 1)), nodes if nodes > 0 else 1)
        changes += [(submit, count), (submit + max(runtime / offer.speed, 1), -count)]
    return 2 * int(max(accumulate(count for _, count in sorted(changes)))) + offer.step - 1
