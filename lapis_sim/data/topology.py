"""Sites, the links between them, and paths over those links."""

from collections.abc import Mapping
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

from lapis_sim.data.network import Channel
from lapis_sim.data.settings import LinkSettings
from lapis_sim.model.files import whole_bytes
from lapis_sim.support.errors import InputError
from lapis_sim.support.memo import Memo

Path = tuple[Channel, ...]


class Topology:
    """A link carries both directions out of one bandwidth."""

    def __init__(self, links: Mapping[str, LinkSettings]) -> None:
        self.settings = links
        self.links = {
            name: Channel(name, whole_bytes(link.bandwidth), link.latency)
            for name, link in links.items()
        }
        self.sites = list(dict.fromkeys(site for link in links.values() for site in link.sites))
        self._paths: Memo[tuple[str, str, str, int], list[Path]] = Memo(self._find)

    @cached_property
    def _graph(self) -> Any:
        import networkx

        graph: Any = networkx.Graph()
        for name, link in self.settings.items():
            if graph.has_edge(*link.sites):
                raise InputError(
                    f"data.links.{name}: {' and '.join(link.sites)} have a link already"
                )
            # The small terms break each measure's ties by the other.
            weights = {"delay": link.latency + 1e-9, "hops": 1 + min(link.latency, 100) * 1e-6}
            graph.add_edge(*link.sites, channel=self.links[name], **weights)
        return graph

    def paths(self, source: str, target: str, by: str = "delay", count: int = 1) -> list[Path]:
        """The best paths by "delay" or by "hops", best first; none if the sites are not joined."""
        return self._paths[source, target, by, count]

    def _find(self, key: tuple[str, str, str, int]) -> list[Path]:
        source, target, by, count = key
        if source == target:
            return [()]
        if source not in self.sites or target not in self.sites:
            return []
        import networkx

        graph = self._graph
        try:
            found = list(islice(networkx.shortest_simple_paths(graph, source, target, by), count))
        except networkx.NetworkXNoPath:
            return []
        return [tuple(graph.edges[hop]["channel"] for hop in pairwise(path)) for path in found]
