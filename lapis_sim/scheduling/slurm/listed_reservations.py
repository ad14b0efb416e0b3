"""From the reservations that sacctmgr or scontrol list to those of a site."""

from collections.abc import Iterator
from datetime import UTC, datetime

from lapis_sim.formats.dates import Dates
from lapis_sim.formats.slurm_config import SlurmConfig
from lapis_sim.formats.slurm_nodes import cpus_of
from lapis_sim.formats.slurm_values import Fields, text_of, tres_amount, tres_items, words
from lapis_sim.scheduling.slurm.in_scenario import DateReader
from lapis_sim.scheduling.slurm.parameters import licences
from lapis_sim.scheduling.slurm.site import DAY, Reservation
from lapis_sim.scheduling.slurm.usage import Usage

_WEEK = 7 * DAY
_PERIODS = {"hourly": 3600.0, "daily": DAY, "weekly": _WEEK, "weekday": _WEEK, "weekend": _WEEK}
_DAYS = {"weekday": range(5), "weekend": range(5, 7)}
_KNOWN_FLAGS = frozenset(
    "flex maint spec_nodes all_nodes part_nodes any_nodes license_only ignore_jobs overlap static "
    "static_alloc no_hold_jobs_after_end user_delete".split()
)


def reservations_of(
    rows: list[Fields], config: SlurmConfig, read_date: DateReader, usage: Usage
) -> list[Reservation]:
    found: dict[tuple[str, float], Reservation] = {}
    for row in rows:
        for each in _read(row, config, read_date, usage):
            found[each.name, each.start] = each
    return list(found.values())


def _read(
    row: Fields, config: SlurmConfig, read_date: DateReader, usage: Usage
) -> Iterator[Reservation]:
    name, flags = text_of(row, "reservationname", "name").lower(), words(text_of(row, "flags"))
    for flag in sorted(set(flags) - _KNOWN_FLAGS - _PERIODS.keys()):
        usage.not_used[f"reservations.Flags={flag.partition('=')[0].upper()}"] = None
    start, end = (row.get(key) or row.get(f"{key}time") for key in ("start", "end"))
    if start is None or end is None:
        raise next(iter(row.values())).fault("has no StartTime or no EndTime")
    if "nodes" not in row or "time_float" in flags:  # the second never begins
        cause = "floats" if "nodes" in row else "export it with format=...,Nodenames"
        usage.not_used[f"reservation {name} ({cause})"] = None
        return
    nodes = frozenset(config.names_in(row["nodes"]))
    tres = row["tres"].read(_amounts) if "tres" in row else {}
    has = sum(cpus_of(config.nodes[node]).for_jobs for node in nodes & config.nodes.keys())
    held = row["licenses"].read(licences) if "licenses" in row else {}
    held |= {key[8:]: amount for key, amount in tres.items() if key.startswith("license/")}
    # sacctmgr lists each time apart, and scontrol only the next.
    rhythm = next((f for f in flags if f in _PERIODS), None) if "reservationname" in row else None
    usage.use("Nodes", row["nodes"].text, "reservations", name)

    def shifted(delay: float) -> tuple[float, float]:
        return start.read(lambda t: read_date(t, delay)), end.read(lambda t: read_date(t, delay))

    delays = [0.0]
    if rhythm in _DAYS:
        first = datetime.fromtimestamp(start.read(Dates().read), UTC).weekday()
        delays = [n * DAY for n in range(7) if (first + n) % 7 in _DAYS[rhythm]]
    for begins, ends in map(shifted, delays):
        if ends > begins:  # one that was deleted in time ends before its start
            yield Reservation(
                name=name,
                start=begins,
                end=ends,
                every=shifted(_PERIODS[rhythm])[0] - shifted(0)[0] if rhythm else None,
                nodes=nodes,
                cpus=int(tres["cpu"]) if 0 < tres.get("cpu", 0) < has else None,
                licences=held,
                flags=frozenset(flags),
            )


def _amounts(text: str) -> dict[str, float]:
    return {name: tres_amount(name, amount) for name, amount in tres_items(text).items()}
