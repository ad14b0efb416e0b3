"""Where points run: on this machine or on Dask. Both hand them to the same workers."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import get_ident
from typing import Any

from lapis_sim.results.folder import write_files
from lapis_sim.studies.sweep.task import Outcome, Task, map_texts
from lapis_sim.studies.sweep.worker import Workers
from lapis_sim.support.copies import MEMORY, Copy, read_copy
from lapis_sim.support.errors import InputError

#: The contents of files, by a source's digest and their path in it
Shipment = dict[str, bytes]


class Local:
    def __init__(self, count: int | None, stack: ExitStack) -> None:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
        self.slots = count or usable or os.cpu_count() or 1
        self._workers, self._threads = Workers(), ThreadPoolExecutor(self.slots)
        stack.callback(self._threads.shutdown)
        stack.callback(self._workers.close)
        stack.callback(self._threads.shutdown, wait=False, cancel_futures=True)

    def submit(self, task: Task, lacking: list[str]) -> Future[Any]:
        return self._threads.submit(self._workers.perform, task)


class Dask:
    """A worker that lacks a file says so, and the point is sent again with the file."""

    def __init__(self, client: Any, stack: ExitStack) -> None:
        if isinstance(client, str):
            client = stack.enter_context(_connect(client))
        self._client = client
        self._executor = client.get_executor(pure=False)
        stack.callback(self._executor.shutdown, wait=False)

    @property
    def slots(self) -> int:
        """An adaptive cluster grows only if tasks are waiting."""
        return sum(self._client.nthreads().values()) + 4

    def submit(self, task: Task, lacking: list[str]) -> Future[Any]:
        wanted = {name: file for name, file in task.travelling() if name in lacking}
        shipment = {name: Path(file.path).read_bytes() for name, file in wanted.items()}
        in_memory: list[str] = []

        def by_name(text: str) -> str:
            """Copies of frames travel as files do, and not with each point."""
            if isinstance(text, Copy):
                in_memory.append(name := text.removeprefix(MEMORY))
                shipment.update({name: text.content} if name in lacking else {})
            return str(text)

        task = replace(task, settings=map_texts(task.settings, by_name))
        if lacking:
            task.refuse_changed()  # after reading, since the copies go by the contents' digest
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future: Future[Any] = self._executor.submit(_on_dask, task, shipment, in_memory)
        return future


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs an extra: pip install 'lapis-gridsim[dask]'") from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None


_workers_here = cache(Workers)


def _on_dask(task: Task, shipment: Shipment, in_memory: list[str]) -> Outcome | list[str]:
    from distributed import get_worker

    copies = Path(get_worker().local_directory, "lapis-sim").resolve()
    for name, content in shipment.items():
        draft = copies / f"draft-{get_ident()}"
        write_files({draft: content}, overwrite=True)
        (copies / name).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(copies / name)
    needed = [name for name, _ in task.travelling()] + in_memory
    if not all((copies / name).exists() for name in needed):
        return needed
    held = {MEMORY + name: read_copy(copies / name) for name in in_memory}
    settings = map_texts(task.settings, lambda text: held.get(text, text))
    return _workers_here().perform(replace(task, settings=settings, copies=str(copies)))


def check_workers(workers: int | None, dask: Any) -> None:
    if workers is not None and (workers < 1 or dask is not None):
        raise InputError("workers is a number from 1; on Dask, the cluster decides it")


def open_executor(workers: int | None, dask: Any, stack: ExitStack) -> Local | Dask:
    return Local(workers, stack) if dask is None else Dask(dask, stack)


class UnderWay:
    """The tasks that were handed out, and have not ended."""

    def __init__(self, executor: Local | Dask) -> None:
        self._executor = executor
        self._running: dict[Future[Any], Task] = {}

    def __len__(self) -> int:
        return len(self._running)

    def add(self, task: Task) -> None:
        self._running[self._executor.submit(task, [])] = task

    def ended(self) -> Iterator[tuple[Task, Outcome]]:
        """Waits a few seconds at most, since a cluster may grow meanwhile."""
        for future in wait(self._running, timeout=5, return_when=FIRST_COMPLETED).done:
            task = self._running.pop(future)
            try:
                answer = future.result()
            except Exception as error:  # Dask gave up on it
                answer = Outcome(error=f"{type(error).__name__}: {error}")
            if isinstance(answer, Outcome):
                yield task, answer
            else:
                self._running[self._executor.submit(task, answer)] = task


def outcomes(tasks: Iterator[Task], executor: Local | Dask) -> Iterator[tuple[Task, Outcome]]:
    """In the order in which they end. Few are under way at once, so memory stays flat."""
    under_way = UnderWay(executor)
    while True:
        slots = executor.slots
        while len(under_way) < 2 * slots and (task := next(tasks, None)):
            under_way.add(task)
        if not under_way:
            return
        yield from under_way.ended()
