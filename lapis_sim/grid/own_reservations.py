"""Reservations for no job: the scenario's of storage and links, and those made in Python."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf

from lapis_sim.engine.clock import END, PROCESS
from lapis_sim.grid.reservable import Part, Reservation, Resource
from lapis_sim.grid.reservations import GridWithReservations
from lapis_sim.model.files import whole_bytes
from lapis_sim.parts.closures.timetable import Closure, horizon, most_at_once
from lapis_sim.parts.settings import AdvanceReservation
from lapis_sim.support.errors import InputError, suggest

#: Takes an amount from the copies and pushes that hold no reservation, or gives it back
_Occupy = Callable[[float], None]


def close_storage_and_links(
    grid: GridWithReservations, stated: Mapping[str, AdvanceReservation]
) -> None:
    """Enter the scenario's reservations. Those of cores are closures of the drones already."""
    for name, each in stated.items():
        if each.link is not None:
            (resource, occupy), size = _find(grid, "link", each.link, name), each.bandwidth
        else:
            (resource, occupy), size = _find(grid, "storage", each.site or "", name), each.storage
        amount = resource.capacity if size is None else whole_bytes(size)
        closures = [
            *resource.closures,
            Closure(each.start, each.duration, each.every, name, amount, True),
        ]
        if most_at_once(closures, each.start, horizon(closures, each.start)) > resource.capacity:
            raise InputError(f"{name} takes more of {resource.name} than is left")
        resource.close(closures)
        _occupy_in_windows(grid, closures[-1], occupy)


def _occupy_in_windows(grid: GridWithReservations, closure: Closure, occupy: _Occupy) -> None:
    clock, windows = grid.context.clock, closure.windows(0.0, inf)

    def await_next() -> None:
        if window := next(windows, None):
            clock.call_at(window[0], PROCESS, occupy, closure.cores)
            clock.call_at(window[1], END, leave)

    def leave(_: object) -> None:
        occupy(-closure.cores)
        await_next()

    await_next()


def _find(grid: GridWithReservations, kind: str, name: str, asker: str) -> tuple[Resource, _Occupy]:
    if kind == "storage":
        site = grid.site(name, asker)
        return site.space, site.occupy
    links = grid.topology.links
    if name not in links:
        raise InputError(f"{asker}: no link {name!r}; {suggest(name, links)}")
    return grid.bandwidths[links[name]], partial(grid.network.reserve, [links[name]])


def reserve(
    grid: GridWithReservations,
    kind: str,
    name: str,
    span: tuple[float, float],
    amount: float,
    speed: float,
    holder: str,
) -> Reservation | None:
    """Hold the amount, and give it back when its time is over. See `Grid.reserve`."""
    (start, end), clock = span, grid.context.clock
    if kind not in (kinds := ("cores", "storage", "link")):
        raise InputError(f"there is no {kind!r} to reserve; {suggest(kind, kinds)}")
    if not (clock.time <= start < end < inf and 0 < amount < inf):
        raise InputError("a reservation needs a duration, an amount, and a start that is not past")
    if kind == "cores":
        if amount != int(amount):
            raise InputError(f"{amount} cores cannot be reserved")
        parts, occupy = _cores(grid, name, start, end, amount, speed), None
    elif speed:
        raise InputError("only a reservation of cores has a speed")
    else:
        resource, occupy = _find(grid, kind, name, "a reservation")
        parts = [Part(resource, start, end, whole_bytes(amount))]
    reservation = grid.reservations.create(parts, holder) if parts else None
    if reservation is not None:
        _see_through(grid, reservation, parts[0], occupy)
    return reservation


def _cores(
    grid: GridWithReservations, name: str, start: float, end: float, amount: float, speed: float
) -> list[Part]:
    """Of a drone, or of a site's drones in their order. None at all, if there are too few."""
    is_drone = name in grid.nodes and name not in grid.sites
    parts = []
    for node in [grid.nodes[name]] if is_drone else grid.site(name, "a reservation").nodes:
        is_there = not node.drone.is_sample and grid.may_come(node)
        taken = min(node.cores.room(start, end), amount)
        if is_there and node.drone.speed >= speed and taken > 0:
            parts.append(Part(node.cores, start, end, taken))
            amount -= taken
    return [] if amount else parts


def _see_through(
    grid: GridWithReservations, reservation: Reservation, part: Part, occupy: _Occupy | None
) -> None:
    clock, occupied = grid.context.clock, 0.0

    def take(amount: float) -> None:
        nonlocal occupied
        if occupy is not None and amount != occupied:
            occupy(amount - occupied)
            occupied = amount

    def begin(_: object) -> None:
        if reservation.parts:
            take(part.amount)

    def end(_: object) -> None:
        if reservation.state == "held":
            grid.reservations.cancel(reservation)
        elif reservation.parts:
            grid.reservations.release(reservation)

    reservation.on_withdrawal = partial(take, 0.0)
    clock.call_at(part.start, PROCESS, begin)
    clock.call_at(part.end, END, end)
