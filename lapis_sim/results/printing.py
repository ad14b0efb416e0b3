"""A summary for people."""

from collections.abc import Iterable, Mapping
from textwrap import wrap
from typing import Any

from lapis_sim.support.errors import printable
from lapis_sim.support.units import duration

_COUNTS = ("completed", "killed", "removed", "rejected", "unfinished", "skipped")
_MOST_CLASSES = 9


def summary_text(summary: Mapping[str, Any]) -> str:
    counts = ", ".join(f"{summary[f'jobs_{n}']:,} {n}" for n in _COUNTS if summary[f"jobs_{n}"])
    rows = [
        *of_folder(summary.get("folder", {})),
        ("Scheduler", summary["scheduler"]),
        ("Jobs", f"{summary['jobs_read']:,} read: {counts}"),
        ("Makespan", duration(summary["makespan"])),
    ]
    if summary["partial"]:
        rows.insert(0, ("PARTIAL", f"interrupted at {duration(summary['end_time'])}"))
    rows += [("Growth", _growth(name, own)) for name, own in summary.get("growth", {}).items()]
    if "jobs_running_at_start" in summary:
        running, waiting = (summary[f"jobs_{each}_at_start"] for each in ("running", "waiting"))
        rows.append(("At the start", f"{running:,} running and {waiting:,} waiting, in no mean"))
    if summary["jobs_in_means"]:
        waits = ", ".join(
            f"{label} {duration(summary[f'{key}_waiting_time'])}"
            for key, label in (("mean",) * 2, ("median",) * 2, ("p95", "95%"), ("max",) * 2)
        )
        not_run = summary["jobs_rejected"] + summary["jobs_unfinished"]
        not_run += summary.get("jobs_removed_without_a_run", 0)
        scope = f"over {summary['jobs_in_means']:,} jobs; {not_run:,} did not run to an end"
        rows += [
            ("Wait", f"{waits} ({scope})"),
            ("Slowdown", f"mean {summary['mean_bounded_slowdown']:,.2f} (bounded)"),
        ]
    if summary.get("jobs_estimated"):
        rows.append(("Estimates", _estimates(summary)))
    rows += _classes(summary.get("classes", {}))
    if counted := summary.get("workflows_in_means"):
        mean, real = (summary[f"{n}_workflow_turnaround_time"] for n in ("mean", "recorded"))
        turnaround = f"mean turnaround {duration(mean)}, recorded {duration(real)}"
        rows.append(("Workflows", f"{turnaround} (over {counted:,} of {summary['workflows']:,})"))
    usage = f"{summary['utilisation']:.1%} of {summary['cores']:,} cores"
    rows.append(("Utilisation", f"{usage}, {summary['drone_hours']:,.1f} drone-hours"))
    if summary["cost"] or summary["energy_kwh"]:
        rows.append(("Cost", f"{summary['cost']:,.2f}, and {summary['energy_kwh']:,.1f} kWh"))
    if summary.get("hit_ratio") is not None:
        reads, size = summary["hit_ratio"], summary["byte_hit_ratio"] or 0
        remote = f"{summary['bytes_from_remote'] / 1e9:,.1f} GB from remote"
        rows.append(("Data", f"hits for {reads:.1%} of reads and {size:.1%} of bytes; {remote}"))
    if summary.get("satisfiability") is not None:
        moved = f"{(summary['bytes_staged'] + summary['bytes_pushed']) / 1e9:,.0f} GB moved"
        late = f"{summary['deadline_misses']:,} admitted jobs late"
        rows.append(("Deadlines", f"{summary['satisfiability']:.1%} met, {late}; {moved}"))
        rows += [("Refused", f"{count:,}: {cause}") for cause, count in summary["refusals"].items()]
    if lost := summary.get("reservations_lost"):
        refused = summary["jobs_refused_after_admission"]
        rows.append(("Replanned", f"{lost:,} times; {refused:,} admitted jobs were then refused"))
    if requests := summary.get("transfer_requests"):
        rows.append(("Transfers", ", ".join(f"{n:,} {state}" for state, n in requests.items())))
    if summary["boot_failures"]:
        rows.append(("Boots", f"{summary['boot_failures']:,} failed"))
    if summary["requeues"]:
        wasted = f"{summary['wasted_core_hours']:,.1f} core-hours wasted"
        rows.append(("Requeues", f"{summary['requeues']:,}, {wasted}"))
    if summary.get("claimed_unused_core_hours"):
        rows.append(
            ("Claims", f"{summary['claimed_unused_core_hours']:,.1f} core-hours claimed but unused")
        )
    for label, key in ("Config", "config_used"), ("Not used", "config_not_used"):
        lines = wrap(
            ", ".join(summary.get(key, ())), 87, break_long_words=False, break_on_hyphens=False
        )
        rows += [("" if number else label, line) for number, line in enumerate(lines)]
    rows += [("Skipped", f"{n:,}: {why}") for why, n in summary.get("skipped_for", {}).items()]
    rows += assumed(summary["assumptions"])
    rows += [("Warning", warning) for warning in summary["warnings"]]
    return labelled(rows)


def _estimates(summary: Mapping[str, Any]) -> str:
    own, users = summary["estimate_accuracy"], summary["request_accuracy"]
    return (
        f"accuracy {own:.1%} (requests {users:.1%}), "
        f"mean error {duration(summary['mean_estimate_error'])}; "
        f"{summary['underestimated_share']:.1%} too short, "
        f"{summary['estimate_corrections']:,} corrections"
    )


def _classes(classes: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Of each column, the classes with the most jobs."""
    columns: dict[str, list[str]] = {}
    for name in classes:
        columns.setdefault(name.partition("=")[0], []).append(name)
    shown: list[str] = []
    for names in columns.values():
        largest = sorted(names, key=lambda n: -classes[n]["jobs"] - classes[n]["jobs_not_run"])
        shown += filter(largest[:_MOST_CLASSES].__contains__, names)
    labels = [printable(name[:40]) + "(none)" * name.endswith("=") for name in shown]
    width = max(map(len, labels), default=0)
    rows = [
        ("Class", f"{label:<{width}}  {_class_text(classes[name])}")
        for name, label in zip(shown, labels, strict=True)
    ]
    return rows + [("Class", "more are in classes.csv")] * (len(shown) < len(classes))


def _class_text(own: Mapping[str, Any]) -> str:
    def waits(kind: str) -> str:
        mean, p95 = (duration(own[f"{kind}{name}_waiting_time"]) for name in ("mean", "p95"))
        return f"mean {mean}, 95% {p95}"

    parts = [f"{own['jobs']:,} jobs" + (f" wait {waits('')}" if own["jobs"] else "")]
    if compared := own.get("jobs_compared"):
        some = "" if compared == own["jobs"] else f"{compared:,} of them {waits('compared_')}, "
        parts.append(f"{some}recorded {waits('recorded_')}")
    if own["jobs_not_run"]:
        parts.append(f"{own['jobs_not_run']:,} did not run to an end")
    return "; ".join(parts)


def _growth(rule: str, own: Mapping[str, float]) -> str:
    change = "dropped" if own["factor"] < 1 else "added"
    jobs = (
        f"{own[f'jobs_{change}']:,} jobs {change}, {abs(own['core_hours_added']):,.0f} core-hours"
    )
    return f"{rule}: {own['reached']:.3f} times the work of {own['jobs']:,} jobs; {jobs}"


def of_folder(account: Mapping[str, Mapping[str, str]]) -> list[tuple[str, str]]:
    return [
        (label, f"{name}: {what}")
        for label, key in (("Took", "taken"), ("Left alone", "left"))
        for name, what in account.get(key, {}).items()
    ]


def assumed(assumptions: Mapping[str, float]) -> list[tuple[str, str]]:
    return [
        ("Assumed", f"{name.replace('_', ' ')}: {round(amount, 1):,}")
        for name, amount in sorted(assumptions.items())
        if amount
    ]


def labelled(rows: Iterable[tuple[str, str]]) -> str:
    return printable("\n".join(f"{label:<12} {text}" for label, text in rows))
