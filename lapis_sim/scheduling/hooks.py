"""Which hooks are a user's own. This is settled here and nowhere else."""

from typing import TypeVar

from lapis_sim.parts.drone_clusters import RankedAutoClusters, RankedClusters, RankedNonClusters
from lapis_sim.pools.drone import Drone
from lapis_sim.pools.group import PoolGroup
from lapis_sim.pools.pool import Pool, StaticPool
from lapis_sim.pools.supply import SuppliedPool

_T = TypeVar("_T", bound=type)
_BUILT_IN: set[type] = {Drone, Pool, StaticPool, SuppliedPool, PoolGroup}
_BUILT_IN |= {RankedClusters, RankedAutoClusters, RankedNonClusters}
_NONE: frozenset[str] = frozenset()


def built_in(kind: _T) -> _T:
    _BUILT_IN.add(kind)
    return kind


def is_built_in(kind: object) -> bool:
    return kind in _BUILT_IN


def _parent(kind: type) -> type:
    return next(base for base in kind.__mro__ if base in _BUILT_IN)


def has_own(scheduler: object, *hooks: str) -> bool:
    """Whether one of the methods is not that of the nearest built-in class."""
    parent = _parent(type(scheduler))
    return any(
        getattr(getattr(scheduler, name), "__func__", None) is not getattr(parent, name)
        for name in hooks
    )


def own_hooks(kind: type, parent: type | None = None) -> frozenset[str]:
    """The methods and properties that are not those of `parent`, or the nearest built-in class."""
    if kind in _BUILT_IN:
        return _NONE
    parent = parent or _parent(kind)
    named = {name for base in kind.__mro__ if base not in parent.__mro__ for name in vars(base)}
    return frozenset(
        name
        for name in named
        if hasattr(parent, name) and getattr(kind, name) is not getattr(parent, name)
    )
