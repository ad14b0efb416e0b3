"""Scenarios of earlier formats, rewritten so that they keep their meaning."""

from collections.abc import Iterator
from typing import Any

from lapis_sim.matching.outcomes import EVERY_OUTCOME


def from_format_1(tables: dict[str, Any]) -> None:
    """Change the tables of format 1 into those of format 2. What is malformed is left as it is."""
    tables["format"] = 2
    for data in _tables(tables.get("data")):
        if data.get("calculation_efficiency") == 1:
            del data["calculation_efficiency"]
        if "grid" not in tables and (data.get("remote_throughput") or data.get("links")):
            data.setdefault("compute_time", "cpu")
    for pools in _tables(tables.get("pools")):
        for pool in _tables(*pools.values()):
            if "lifetime" in pool and pool.get("drain", "graceful") == "graceful":
                pool.setdefault("soft_lifetime", True)
            downtimes = pool.get("downtimes")
            for downtime in _tables(*downtimes if isinstance(downtimes, list) else [downtimes]):
                downtime.setdefault("announced", False)
    unplaced = dict.fromkeys(("partitions", "features", "node_counts"), False)
    tables.setdefault("placement", unplaced | {"lifetimes": False})
    for workload in _tables(tables.setdefault("workload", {})):
        workload.setdefault("dependencies", False)
        workload.setdefault("removals", False)
        workload.setdefault("heterogeneous", False)
        # Any ad of the trace or pool may lead to an outcome, so the scenario cannot tell which.
        workload.setdefault("foresee", [EVERY_OUTCOME])
    for scheduler in _tables(tables.get("scheduler")):
        if scheduler.get("name") == "htcondor" and not scheduler.get("config"):
            scheduler.setdefault("preemption", False)
        tables["filled_in"] = [key for key in scheduler if key != "name"]


def _tables(*values: Any) -> Iterator[dict[str, Any]]:
    return (value for value in values if isinstance(value, dict))
