"""The replica catalogue: how large each file is, and where its copies are."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import chain
from math import inf

from lapis_sim.data.storage import StoredFile
from lapis_sim.grid.reservable import Part
from lapis_sim.grid.reservations import GridWithReservations
from lapis_sim.grid.services import SynchronousService
from lapis_sim.grid.site import Lease, Site
from lapis_sim.model.files import GB, FileUse, whole_bytes
from lapis_sim.support.errors import InputError


class ReplicaCatalogue(SynchronousService):
    """Each file has one or more master copies, which are never deleted."""

    grid: GridWithReservations

    def __init__(self, grid: GridWithReservations) -> None:
        super().__init__(grid)
        self.sizes: dict[str, float] = {}
        self.masters: dict[str, list[Site]] = {}
        self._copies: dict[str, dict[Site, None]] = {}
        #: The files that jobs name and no site has
        self.unknown: dict[str, None] = {}
        #: The files of which nothing states the place, or the size
        self.scattered: list[str] = []
        self.sizeless: list[str] = []
        stated = {name: whole_bytes(file.size) for name, file in grid.settings.files.items()}
        self._place(_largest(chain.from_iterable(grid.context.trace.inputs)) | stated)

    def add_files(self, uses: Iterable[FileUse]) -> None:
        """Give master copies to the files that are new during a run."""
        # A known file keeps its size, since reservations rest on it.
        for site in self._place(_largest(use for use in uses if use.name not in self.sizes)):
            site.store.make_room(0.0)  # copies that no job needs give way

    def _place(self, sizes: dict[str, float]) -> list[Site]:
        """Store master copies from now on, and tell at which sites."""
        homes = {name: self._homes(name, sizes[name]) for name in sorted(sizes)}
        for name in [name for name in homes if not homes[name]]:
            self.unknown[name] = None
            del homes[name], sizes[name]
        self.sizeless += [n for n in homes if not (sizes[n] or n in self.grid.settings.files)]
        held: dict[Site, float] = {}
        for name, sites in homes.items():
            for site in sites:
                held[site] = held.get(site, 0.0) + sizes[name]
        for site, size in held.items():
            self._reserve_for_good(site, size)
        self.sizes |= sizes
        self.masters |= homes
        now = self.clock.time
        for name, sites in homes.items():
            self.unknown.pop(name, None)
            self._copies[name] = dict.fromkeys(sites)
            for site in sites:
                site.store.add(file := StoredFile(name, sizes[name], now, now))
                site.store.pin(file, 1)
                site.leases[name] = Lease(now, inf, users=1)
        return list(held)

    def _reserve_for_good(self, site: Site, size: float) -> None:
        reservations, now = self.grid.reservations, self.clock.time
        reservation = reservations.create([Part(site.space, now, inf, size)], "master copies")
        if reservation is None:
            room = "it has left" if now or site.space.closures else "it has"
            raise InputError(
                f"the master copies at {site.name} need {size / GB:g} GB, more than {room}"
            )
        reservations.commit(reservation)

    def _homes(self, name: str, size: float) -> list[Site]:
        grid, listed = self.grid, self.grid.settings.files
        if name in listed and (stated := listed[name].sites):
            return [grid.site(site, f"grid.files.{name}") for site in dict.fromkeys(stated)]
        choices = [
            site
            for site in grid.origins
            if any(fnmatchcase(name, p) for p in site.store.settings.holds)
        ]
        if not choices:
            # A scenario that says where files are is taken to say it of all.
            usual = "refuse" if listed or grid.origins or not size else "scatter"
            if name not in listed and (grid.settings.unlisted_files or usual) == "refuse":
                return []
            self.scattered.append(name)
            choices = [site for site in grid.sites.values() if site.store.size]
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


class GridWithCatalogue(GridWithReservations):
    """The layers up to the replica catalogue."""

    catalogue: ReplicaCatalogue


def _largest(uses: Iterable[FileUse]) -> dict[str, float]:
    """For each file, the largest size that a job states."""
    sizes: dict[str, float] = {}
    for use in uses:
        sizes[use.name] = max(use.size, sizes.get(use.name, 0.0))
    return sizes
