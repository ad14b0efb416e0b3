"""A job's priority, by priority/multifactor or priority/basic."""

from collections.abc import Callable
from math import inf

from lapis_sim.model.job import Job
from lapis_sim.scheduling.slurm.demands import tres_name
from lapis_sim.scheduling.slurm.fair_share import FairShare
from lapis_sim.scheduling.slurm.meters import Periods
from lapis_sim.scheduling.slurm.nodes import Area, Nodes
from lapis_sim.scheduling.slurm.pending import Entry
from lapis_sim.scheduling.slurm.site import MINUTE, Site, Tres
from lapis_sim.support.memo import Memo

#: That of the first job under priority/basic, which counts down
_TOP = 0xFFFF0000 - 1


class Priority:
    """:param site_factor: a user's own term, if there is one"""

    def __init__(
        self,
        site: Site,
        nodes: Nodes,
        periods: Periods,
        shares: FairShare,
        site_factor: Callable[[Job], float] | None,
    ) -> None:
        self._site, self._nodes, self._periods, self._shares = site, nodes, periods, shares
        self._rules, self._site_factor = site.priorities, site_factor
        self.changes_with_time = self._rules.is_multifactor or site_factor is not None
        largest = {
            "part": max((each.job_factor for each in site.partitions.values()), default=1),
            "qos": max((each.priority for each in site.qos.values()), default=0),
            "assoc": max(each.priority for each in shares.branches),
        }
        self._divisors = {
            name: 1 if self._is_raw(name) else most or 1 for name, most in largest.items()
        }
        self._totals: Memo[tuple[Area | None, int], Tres] = Memo(self._total)

    def _is_raw(self, factor: str) -> bool:
        return not self._rules.flags.isdisjoint((f"no_normal_{factor}", "no_normal_all"))

    def of(self, entry: Entry, number: int) -> int:
        """As of that calculation, or of the job's submit if that was later."""
        if not self._rules.is_multifactor:
            own = int(self._site_factor(entry.bunch.sample)) if self._site_factor else 0
            return _TOP - entry.bunch.row - entry.demand.submission.nice + own
        calculated = self._periods.time_of(number)
        # Once it was tried, a job counts the whole nodes that it would get.
        was_tried = entry.demand.offers.need.is_exclusive and calculated > entry.bunch.since
        if entry.fixed is None or was_tried is not entry.was_tried or self._site_factor:
            entry.was_tried = was_tried
            entry.fixed = sum(self._fixed_terms(entry).values())
        age, share = self._moving_terms(entry, number, calculated)
        return max(int(age + share + entry.fixed), 1)

    def terms(self, entry: Entry) -> dict[str, float]:
        """Those that `sprio` shows, as of the last `of`."""
        if not self._rules.is_multifactor:
            return {}
        number = self._periods.last
        age, share = self._moving_terms(entry, number, self._periods.time_of(number))
        return {"age": age, "fair share": share, **self._fixed_terms(entry)}

    def _moving_terms(self, entry: Entry, number: int, calculated: float) -> tuple[float, float]:
        rules, waited = self._rules, calculated - entry.bunch.since
        age = 0.0 if waited <= 0 else waited / rules.max_age if waited < rules.max_age else 1.0
        share = rules.weight_fair_share and self._shares.factor(entry.branch, number)
        return rules.weight_age * age, rules.weight_fair_share * share

    def _fixed_terms(self, entry: Entry) -> dict[str, float]:
        rules, divisors = self._rules, self._divisors
        return {
            "association": rules.weight_assoc * entry.branch.priority / divisors["assoc"],
            "job size": rules.weight_job_size and rules.weight_job_size * self._size(entry),
            "partition": rules.weight_partition * entry.partition.job_factor / divisors["part"],
            "QOS": rules.weight_qos * entry.qos.priority / divisors["qos"],
            "TRES": self._tres(entry) if rules.weight_tres else 0.0,
            "site": self._site_factor(entry.bunch.sample) if self._site_factor else 0.0,
            "nice": -entry.demand.submission.nice,
        }

    def _size(self, entry: Entry) -> float:
        demand, whole = entry.demand, self._totals[None, self._nodes.generation]
        cpus = (demand.expected_tres()["cpu"] if entry.was_tried else demand.layout.cpus) / whole[
            "cpu"
        ]
        nodes = demand.layout.min_nodes / whole["node"]
        if "small_relative_to_time" in self._rules.flags:
            size = max(nodes, cpus) / (entry.limit / MINUTE)
        else:
            size = (nodes + cpus) / 2
        return min(max(1 - size if self._rules.favor_small else size, 0.0), 1.0)

    def _tres(self, entry: Entry) -> float:
        asked, whole = entry.demand.tres(), self._totals[entry.whole, self._nodes.generation]
        if self._is_raw("tres"):
            whole = {name: 2.0**20 if name == "mem" else 1.0 for name in asked}
        weights = self._rules.weight_tres.items()
        return sum(w * asked.get(name, 0) / (whole.get(name) or inf) for name, w in weights)

    def _total(self, key: tuple[Area | None, int]) -> Tres:
        area, drones = key[0], self._nodes.drones
        drones = drones if area is None else [drones[node] for node in area.nodes]
        tres = {f"license/{name}": count for name, count in self._site.licences.items()}
        for drone in drones:
            for name, amount in (*drone.total.items(), ("node", 1)):
                name = {"cores": "cpu", "memory": "mem", "node": "node"}.get(name) or tres_name(
                    name
                )
                tres[name] = tres.get(name, 0) + amount
        return {"cpu": inf, "node": inf} | tres
