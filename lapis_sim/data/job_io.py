"""One run of a job that reads or writes files."""

from typing import Any

from lapis_sim.data.cache import Cache
from lapis_sim.data.file_access import FileAccess
from lapis_sim.data.network import Transfer
from lapis_sim.data.storage import StoredFile
from lapis_sim.engine.clock import END
from lapis_sim.model.files import FileUse
from lapis_sim.model.job import KILLED, Job


class JobIO:
    """It reads its files in turn, while it computes or before, and then writes its output."""

    def __init__(
        self, access: FileAccess, job: Job, drone: Any, compute: float, output: float
    ) -> None:
        self._access, self._job, self._drone = access, job, drone
        self._clock, self._network = access.context.clock, access.sites.network
        self.site: str = drone.sitename or ""
        self._files = enumerate(job.inputs)
        self.compute, self._output = compute, output
        self._stages_in = access.sites.settings.staging == "stage-in"
        #: Reading and computing, of which each counts one until it is done
        self._unfinished = 2
        self._stopped = False
        self._transfer: Transfer | None = None
        self._column = ""
        self._pinned: tuple[Cache, StoredFile] | None = None
        self.moved = {"bytes_from_cache": 0.0, "bytes_from_remote": 0.0, "bytes_written": 0.0}
        self.found_cached = False

    def start(self) -> None:
        if not self._stages_in:
            self._begin_computing()
        self._read_next()

    def _begin_computing(self) -> None:
        self._clock.call_at(self._clock.time + self.compute, END, self._part_done)

    def _move(self, column: str, route: Any, size: float, delay: float, then: Any) -> None:
        def done() -> None:
            if not self._stopped:
                self._transfer = None
                self.moved[column] += size
                then()

        self._column = column
        self._transfer = self._network.start(route, size, done, delay)

    def _read_next(self) -> None:
        index, file = next(self._files, (0, None))
        if file is None:
            if self._stages_in:
                self._begin_computing()
            return self._part_done()
        cache, cached = self._access.look_up(self._job, index, file, self.site)
        if cache is None:
            return self._read_rest(file, 0.0, None)
        self.found_cached = True
        if (stored := cache.files.get(file.name)) is not None:
            cache.use(stored, self._clock.time)
            cache.pin(stored, 1)
            self._pinned = cache, stored

        def then() -> None:
            self._unpin()
            return self._read_rest(file, cached, cache) if cached < file.used else self._read_next()

        self._move(
            "bytes_from_cache",
            self._network.route(cache.reading),
            cached,
            cache.settings.access_time,
            then,
        )

    def _read_rest(self, file: FileUse, cached: float, holder: Cache | None) -> None:
        sources = self._access.sources
        keeper = sources.keeper(file, self.site, holder)
        route, delay = sources.remote(file.name, file.used - cached, self.site, keeper)

        def then() -> None:
            if keeper is not None:
                self._access.keep(file, keeper)
            self._read_next()

        self._move("bytes_from_remote", route, file.used - cached, delay, then)

    def _unpin(self) -> None:
        if self._pinned is not None:
            self._pinned[0].pin(self._pinned[1], -1)
            self._pinned = None

    def _part_done(self, _: object = None) -> None:
        self._unfinished -= 1
        if self._unfinished or self._stopped:
            return
        if not self._output:
            return self._finish()
        route, delay = self._access.sources.remote(None, self._output, self.site)
        self._move("bytes_written", route, self._output, delay, self._finish)

    def _finish(self) -> None:
        self._drone.finish(self._job)

    def kill(self, _: object) -> None:
        if not self._stopped:
            self._access.context.recorder.assumptions["jobs_with_data_cut_at_limit"] += 1
            self._access.context.recorder.lost += self._job._runtime <= self._job.limit
            self._drone.finish(self._job, KILLED, "ran past its limit")

    def stop(self) -> None:
        self._stopped = True
        self._unpin()
        if self._transfer is not None:
            self.moved[self._column] += self._network.cancel(self._transfer)
