"""Limits: is a counted allowance used up?"""

import re
from collections.abc import Iterator, Mapping
from math import inf

import msgspec

from lapis_sim.model.job import Job
from lapis_sim.model.resources import MIB
from lapis_sim.model.trace import Trace
from lapis_sim.parts.settings import Cap, LimitSettings
from lapis_sim.settings.typed import convert
from lapis_sim.support.errors import InputError, excerpt
from lapis_sim.support.memo import Memo
from lapis_sim.support.values import Expression


class Allowance(msgspec.Struct, eq=False):
    #: In words, as in "the cap on the cores of user ann"
    name: str
    limit: float
    used: float = 0.0
    #: Whether a job that needs more than all of it is rejected, or else waits for ever
    rejects: bool = True

    @property
    def is_used_up(self) -> bool:
        return self.used >= self.limit


#: What a job takes while it holds drones
Needs = tuple[tuple[Allowance, float], ...]


def blocking(needs: Needs) -> Allowance | None:
    """The first allowance that has too little left."""
    for allowance, amount in needs:
        if allowance.used + amount > allowance.limit + 1e-9:
            return allowance
    return None


def count(needs: Needs, sign: int) -> None:
    for allowance, amount in needs:
        allowance.used += sign * amount


class Limits:
    """Caps on users and groups, and concurrency limits. Set them before the run starts."""

    def __init__(self) -> None:
        #: By "user" or "group" and a name, or None for all that have no cap of their own
        self._caps: dict[tuple[str, str | None], dict[str, float]] = {}
        self.concurrency: dict[str, float] = {}
        #: The concurrency limits that jobs have named
        self.named: set[str] = set()
        #: The rows of the jobs whose concurrency limits depend on the slot
        self.unjudged: set[int] = set()
        self._allowances: dict[str, Allowance] = {}
        self._listed: Memo[str, Needs] = Memo(self._concurrency_needs)

    def __bool__(self) -> bool:
        return bool(self._caps or self.concurrency)

    def cap_user(self, name: str | None = None, **most: object) -> None:
        """Cap one user, or each. The keywords are `jobs`, `cores`, `memory` and `resources`."""
        self._cap("user", name, convert(most, Cap, "limits"))

    def cap_group(self, name: str | None = None, **most: object) -> None:
        """Cap one group, or each, as `cap_user` does."""
        self._cap("group", name, convert(most, Cap, "limits"))

    def _cap(self, kind: str, name: str | None, cap: Cap) -> None:
        stated = {"jobs": cap.jobs, "cores": cap.cores, "memory": cap.memory and cap.memory * MIB}
        stated |= {resource.lower(): most for resource, most in cap.resources.items()}
        if amounts := {what: most for what, most in stated.items() if most is not None}:
            self._caps[kind, name] = self._caps.get((kind, name), {}) | amounts

    def add_concurrency(self, limits: Mapping[str, float]) -> None:
        self.concurrency |= {name.lower(): limit for name, limit in limits.items()}

    def add_settings(self, settings: LimitSettings) -> None:
        for kind, each, named in (
            ("user", settings.per_user, settings.users),
            ("group", settings.per_group, settings.groups),
        ):
            for name, cap in (None, each), *named.items():
                self._cap(kind, name, cap)
        self.add_concurrency(settings.concurrency)

    def capped(self, kind: str) -> list[str | None]:
        return [name for each, name in self._caps if each == kind]

    def idle_caps(self, trace: Trace) -> Iterator[str]:
        """Warnings of the caps that can apply to no job."""
        for kind in filter(self.capped, ("user", "group")):
            groups = kind == "group" and (trace.labels.get("group") or trace.attribute("group"))
            known = set(map(str, filter(None, trace.owners if kind == "user" else groups or ())))
            for name in self.capped(kind):
                if name not in known if name else not known:
                    yield f"limits: no job is of {f'the {kind} {name}' if name else f'a {kind}'}"

    def needs(self, job: Job) -> Needs:
        needs = tuple(self._cap_needs(job)) if self._caps else ()
        if self.concurrency and (listed := job.attribute("concurrencylimits")):
            if isinstance(listed, Expression):
                self.unjudged.add(job.row)
            else:
                needs += self._listed[str(listed)]
        return needs

    def _cap_needs(self, job: Job) -> Iterator[tuple[Allowance, float]]:
        amounts = job.as_dict() | {"jobs": 1}
        for kind in "user", "group":
            name = job.owner if kind == "user" else job.group if self.capped(kind) else ""
            caps = self._caps.get((kind, None), {}) | self._caps.get((kind, name), {})
            for what, most in caps.items() if name else ():
                if amounts.get(what):
                    label = f"the cap on the {what} of {kind} {name}"
                    yield self._allowances.setdefault(label, Allowance(label, most)), amounts[what]

    def _concurrency_needs(self, text: str) -> Needs:
        needs: dict[Allowance, float] = {}
        for item in re.findall(r"[^,\s]+", re.sub(r"\s*:\s*", ":", text.lower())):
            found = re.fullmatch(r"([\w.]+)(?::(\d+\.?\d*))?", item)
            if found is None:
                raise InputError(
                    f"ConcurrencyLimits {excerpt(text)} is not a list such as 'a, b:3'"
                )
            self.named.add(name := found[1])
            fallbacks = name, f"default_{name.rpartition('.')[0]}", "default"
            most = next((self.concurrency[n] for n in fallbacks if n in self.concurrency), inf)
            label = f"the concurrency limit {name}"
            allowance = self._allowances.setdefault(label, Allowance(label, most, rejects=False))
            needs[allowance] = needs.get(allowance, 0) + float(found[2] or 1)
        return tuple(needs.items())
