"""Which of a scheduler's hooks are a user's own. This is settled here and nowhere else."""

from typing import TypeVar

_T = TypeVar("_T", bound=type)
_BUILT_IN: set[type] = set()


def built_in(kind: _T) -> _T:
    _BUILT_IN.add(kind)
    return kind


def is_built_in(kind: object) -> bool:
    return kind in _BUILT_IN


def has_own(scheduler: object, *hooks: str) -> bool:
    """Whether one of the methods is not that of the nearest built-in class."""
    parent = next(kind for kind in type(scheduler).__mro__ if kind in _BUILT_IN)
    return any(
        getattr(getattr(scheduler, name), "__func__", None) is not getattr(parent, name)
        for name in hooks
    )
