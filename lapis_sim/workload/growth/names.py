"""The ids of copies, in the form of their originals', so that whatever reads ids still can."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

from lapis_sim.model.trace import Trace

#: A job's or cluster's number, and what tells its process, task or part
NUMBERED = re.compile(r"([0-9]{1,15})([._+][0-9]+|_\*|_\[.*)?")
_PART = re.compile(r"[^,?\s]+")


class Names:
    """Copy n of job 123 is 1123, 2123 and so on, where no job's number has four digits."""

    def __init__(self, trace: Trace) -> None:
        skipped = (record.job_id for record in trace.skipped)
        awaited = chain.from_iterable(map(names_in, set(trace.labels.get("after", ()))))
        taken = [*trace.ids, *skipped, *trace.labels.get("raw_id", ()), *awaited]
        numbers = chain(
            (int(found[1]) for found in map(NUMBERED.fullmatch, taken) if found),
            (max(member.cluster, member.dag) for member in trace.members.values()),
            trace.numbers.get("clusterid", ()),
        )
        self.stride: int = 10 ** len(f"{max((n for n in numbers if 0 < n < 1e15), default=0):.0f}")
        self._mark = "~" + max(re.findall("~+", " ".join(taken)), key=len, default="")

    def of(self, name: str, copy: int) -> str:
        if found := NUMBERED.fullmatch(name):
            return f"{int(found[1]) + copy * self.stride}{found[2] or ''}"
        return name and f"{name}{self._mark}{copy}"


def with_names(dependency: str, rename: Callable[[str], str]) -> str:
    """The same dependency on other jobs."""

    def renamed(part: re.Match[str]) -> str:
        kind, *names = part[0].split(":")
        if kind.lower() == "singleton":
            return kind
        if not (names and kind.lower().startswith("after")):
            return rename(part[0])
        split = (n.partition("+") if kind.lower() == "after" else (n, "", "") for n in names)
        return ":".join([kind, *(rename(name) + plus + minutes for name, plus, minutes in split)])

    return _PART.sub(renamed, re.sub(r"\(\w+\)", "", dependency))


def names_in(dependency: str) -> Iterator[str]:
    found: list[str] = []

    def note(name: str) -> str:
        found.append(name)
        return name

    with_names(dependency, note)
    return iter(found)
