"""The jobs that wait."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import overload

from lapis_sim.model.job import Job


class JobQueue:
    """Jobs in order of arrival. A loop runs over a copy, so it may start them."""

    __slots__ = ("jobs",)

    def __init__(self, iterable: Iterable[Job] = (), /) -> None:
        self.jobs = OrderedDict.fromkeys(iterable)

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self.jobs))

    def __len__(self) -> int:
        return len(self.jobs)

    def __contains__(self, job: object) -> bool:
        return job in self.jobs

    @overload
    def __getitem__(self, index: int) -> Job: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job]: ...
    def __getitem__(self, index: int | slice) -> Job | list[Job]:
        if index == 0 and self.jobs:
            return next(iter(self.jobs))
        return list(self.jobs)[index]
