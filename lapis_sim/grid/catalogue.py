"""The replica catalogue: how large each file is, and where its copies are."""

from fnmatch import fnmatchcase
from itertools import chain
from math import inf
from typing import TYPE_CHECKING

from lapis_sim.data.storage import StoredFile
from lapis_sim.grid.reservations import Part
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.site import Lease, Site
from lapis_sim.model.files import GB, whole_bytes
from lapis_sim.support.errors import InputError, suggest

if TYPE_CHECKING:
    from lapis_sim.grid.grid import Grid


class ReplicaCatalogue(SynchronousService):
    """Each file has one or more master copies, which are never deleted."""

    def __init__(self, grid: "Grid") -> None:
        super().__init__(grid)
        self.sizes: dict[str, float] = {}
        for use in chain.from_iterable(grid.context.trace.inputs):
            self.sizes[use.name] = max(use.size, self.sizes.get(use.name, 0.0))
        self.sizes |= {name: whole_bytes(file.size) for name, file in grid.settings.files.items()}
        self.masters: dict[str, list[Site]] = {}
        self._copies: dict[str, dict[Site, None]] = {}
        held: dict[Site, float] = {}
        for name in sorted(self.sizes):
            self.masters[name] = self._homes(name)
            self._copies[name] = dict.fromkeys(self.masters[name])
            for site in self.masters[name]:
                site.store.add(file := StoredFile(name, self.sizes[name], 0.0, 0.0))
                site.store.pin(file, 1)
                site.leases[name] = Lease(0.0, inf, users=1)
                held[site] = held.get(site, 0.0) + file.size
        for site, size in held.items():
            reservation = grid.reservations.create(
                [Part(site.space, 0.0, inf, size)], "master copies"
            )
            if reservation is None:
                raise InputError(
                    f"the master copies at {site.name} need {size / GB:g} GB, more than it has"
                )
            grid.reservations.commit(reservation)

    def _homes(self, name: str) -> list[Site]:
        grid = self.grid
        if name in grid.settings.files and (stated := grid.settings.files[name].sites):
            if unknown := [site for site in stated if site not in grid.sites]:
                raise InputError(
                    f"grid.files.{name}: no site {unknown[0]!r}; {suggest(unknown[0], grid.sites)}"
                )
            return [grid.sites[site] for site in dict.fromkeys(stated)]
        choices = [
            site
            for site in grid.origins
            if any(fnmatchcase(name, p) for p in site.store.settings.holds)
        ] or [site for site in grid.sites.values() if site.store.size]
        if not choices:
            raise InputError(f"no site of the grid has storage for {name}")
        return [choices[int(grid.context.random.draw("home", name) * len(choices))]]

    def register(self, name: str, site: Site) -> None:
        """A whole copy has arrived."""
        self._copies[name][site] = None

    def holders(self, name: str) -> list[Site]:
        """The sites that have a whole copy now."""
        copies, now = self._copies[name], self.clock.time
        # A store evicts without telling anyone, so the list is put right when it is read.
        for site in list(copies):
            lease = site.leases.get(name)
            if name not in site.store.files or (lease is not None and lease.ready > now):
                del copies[site]
        return list(copies)
