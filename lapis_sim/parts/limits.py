"""Concurrency limits: pool-wide counts, such as of licences."""

import re
from collections.abc import Mapping
from math import inf

from lapis_sim.model.job import Job
from lapis_sim.model.trace import Trace
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.memo import Memo
from lapis_sim.support.values import Value

Needs = tuple[tuple[str, float], ...]


class ConcurrencyLimits:
    def __init__(self, limits: Mapping[str, float], trace: Trace) -> None:
        self._limits = {name.lower(): limit for name, limit in limits.items()}
        self._default = self._limits.pop("default", inf)
        self._used: dict[str, float] = {}
        parsed: Memo[str, Needs] = Memo(_parse)
        column: list[Value] = trace.attribute("concurrencylimits") or [None] * len(trace)
        self._needs = [parsed["" if text is None else str(text)] for text in column]

    def names(self) -> set[str]:
        return {name for needs in set(self._needs) for name, _ in needs}

    def needs(self, job: Job) -> Needs:
        return self._needs[job.row]

    def blocking(self, job: Job) -> str | None:
        """The limit that the job would exceed now."""
        for name, amount in self._needs[job.row]:
            if self._used.get(name, 0) + amount > self._limits.get(name, self._default) + 1e-9:
                return name
        return None

    def count(self, job: Job, sign: int) -> None:
        for name, amount in self._needs[job.row]:
            self._used[name] = self._used.get(name, 0) + sign * amount


def _parse(text: str) -> Needs:
    needs: dict[str, float] = {}
    for item in re.findall(r"[^,\s]+", re.sub(r"\s*:\s*", ":", text.lower())):
        match = re.fullmatch(r"([\w.]+)(?::(\d+\.?\d*))?", item)
        if match is None:
            raise InputError(f"ConcurrencyLimits {excerpt(text)} is not a list such as 'a, b:3'")
        needs[match[1]] = needs.get(match[1], 0) + float(match[2] or 1)
    return tuple(needs.items())
