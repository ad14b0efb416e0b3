"""Turning `grid.sites` and `grid.topology` into ordinary pools, storages and links."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, combinations
from operator import mul
from random import Random
from typing import Any, TypeVar

import msgspec

from lapis_sim.data.settings import Data, LinkSettings, StorageSettings
from lapis_sim.grid.settings import GridSettings, SiteSettings, TopologySettings
from lapis_sim.pools.settings import PoolSettings
from lapis_sim.settings.typed import Settings
from lapis_sim.support.errors import InputError

_MOST_SITES = 10_000
_S = TypeVar("_S", bound=Settings)
_Layout = tuple[dict[str, SiteSettings], dict[str, LinkSettings]]
_Pick = Callable[[Sequence[Any]], Any]


def lay_out(
    grid: GridSettings, pools: Mapping[str, PoolSettings], data: Data, random: Random
) -> tuple[dict[str, PoolSettings], Data]:
    _refuse_the_unplannable(pools, data)
    sites: dict[str, SiteSettings] = {}
    links: dict[str, LinkSettings] = {}
    storages: dict[str, StorageSettings] = {}
    if grid.topology is not None and grid.topology.kind == "tiered":
        sites, links = _tiered(grid.topology)
        storages["root"] = StorageSettings(kind="origin", site="root")
    elif grid.topology is not None:
        sites, links = _random(grid.topology, random)
    for name, site in grid.sites.items():
        sites[name] = _amended(sites.get(name, site), site)
    for name, site in sites.items():
        own = StorageSettings(site=name, size=site.storage)
        storages[name] = _amended(storages.get(name, own), own)
    for name, stated in data.storages.items():
        # It says more of its site's storage, whether it names the site or is named after it.
        site_name = stated.site or name
        if name in storages and name != site_name:
            raise InputError(f"data.storages.{name} is at {site_name}, but is named after a site")
        is_first = site_name == name or site_name not in data.storages
        usual = storages.pop(site_name, stated) if is_first else stated
        storages[name] = _amended(usual, stated)
    order = {name: place for place, name in enumerate(["root", *sites])}
    storages = dict(sorted(storages.items(), key=lambda item: order.get(item[0], len(order))))
    data = msgspec.structs.replace(data, links=links | data.links, storages=storages)
    return _pools(sites, pools), data


def _amended(usual: _S, stated: _S) -> _S:
    """With the keys that are stated, and with the others as they were."""
    return msgspec.structs.replace(usual, **{k: getattr(stated, k) for k in stated.differing()})


def _pools(
    sites: Mapping[str, SiteSettings], stated: Mapping[str, PoolSettings]
) -> dict[str, PoolSettings]:
    pools = {
        name: PoolSettings(cores=site.cores, site=name, speed=site.speed or 1.0)
        for name, site in sites.items()
        if site.cores
    }
    for name, pool in stated.items():
        if name in pools and pool.site not in (None, name):
            raise InputError(
                f"pools.{name} is at {pool.site}, but is named after a site with cores"
            )
        pools[name] = _amended(pools.get(name, pool), pool)
    return pools


def _refuse_the_unplannable(pools: Mapping[str, PoolSettings], data: Data) -> None:
    for name in [name for name, pool in pools.items() if pool.dynamic]:
        raise InputError(f"pools.{name}.dynamic: a controller does not know a grid's promises")
    used = "links storage storages cache_size cache_throughput eviction output_size".split()
    if others := [key for key in data.differing() if key not in used]:
        raise InputError(f"data.{others[0]} has no meaning in a grid, which stages whole files")


def _site(topology: TopologySettings, pick: _Pick) -> SiteSettings:
    return SiteSettings(
        cores=pick(topology.cores), speed=pick(topology.speed), storage=pick(topology.storage)
    )


def _link(topology: TopologySettings, pick: _Pick, *ends: str) -> dict[str, LinkSettings]:
    link = LinkSettings(
        sites=ends, bandwidth=pick(topology.bandwidth), latency=pick(topology.latency)
    )
    return {"--".join(ends): link}


def _tiered(topology: TopologySettings) -> _Layout:
    """A tree under `root`, which has the files and no cores."""
    if sum(accumulate(topology.branching, mul)) > _MOST_SITES:
        raise InputError(f"grid.topology has more than {_MOST_SITES:,} sites")
    links: dict[str, LinkSettings] = {}
    sites, parents = {}, ["root"]
    for tier, branches in enumerate(topology.branching):

        def pick(values: Sequence[Any], tier: int = tier) -> Any:
            return values[min(tier, len(values) - 1)]

        children = [f"t{tier + 1}-{n}" for n in range(1, len(parents) * branches + 1)]
        for number, child in enumerate(children):
            sites[child] = _site(topology, pick)
            links |= _link(topology, pick, parents[number // branches], child)
        parents = children
    return sites, links


def _random(topology: TopologySettings, random: Random) -> _Layout:
    """A connected graph in which a site has about `degree` links."""
    import networkx

    names = [f"site{n}" for n in range(1, topology.sites + 1)]
    graph: Any = networkx.random_labeled_tree(len(names), seed=random)
    wanted = len(names) * topology.degree // 2
    if wanted >= len(names) * (len(names) - 1) // 2:
        graph.add_edges_from(combinations(graph, 2))
    else:
        while graph.number_of_edges() < wanted:
            graph.add_edge(*random.sample(range(len(names)), 2))
    links: dict[str, LinkSettings] = {}
    for first, second in sorted(map(sorted, graph.edges)):
        links |= _link(topology, random.choice, names[first], names[second])
    return {name: _site(topology, random.choice) for name in names}, links
