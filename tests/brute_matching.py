"""The `classad` and `condor` rules with no shortcut: every cycle, job and drone, on whole ads."""

import htcondor2  # noqa: F401, I001
import classad2

from support import EPOCH


def _evaluate(text, my, target):
    value = classad2.ExprTree(text).eval(my, target)
    return value if type(value) in (bool, int, float) else None


def _ad(attributes, lines, now):
    ad = classad2.ClassAd({name: value for name, value in attributes.items() if value is not None})
    for name, text in lines.items():
        ad[name] = classad2.ExprTree(_at(text, now))
    return ad


def _at(text, now):
    return text.replace("time()", str(EPOCH + now)).replace("CurrentTime", str(EPOCH + now))


def by_classads(job_ad, machine_ad, pre_job_rank, post_job_rank):
    def judge(job, drone, now):
        mine, its = _ad(job, job_ad, now), _ad(drone, machine_ad, now)
        for own, other in (mine, its), (its, mine):
            if "Requirements" in own and not _evaluate("MY.Requirements", own, other):
                return None
        pre, post = (_evaluate(_at(r, now), its, mine) for r in (pre_job_rank, post_job_rank))
        ranks = [pre, _evaluate("MY.Rank", mine, its) or 0, post]
        return [float("inf") if rank is None else -rank for rank in ranks]

    return judge


def by_cost(pool):
    largest = [
        max(row[name] for row in pool)
        for name in ("TotalSlotCPUs", "TotalSlotMemory", "TotalSlotDisk")
    ]

    def judge(job, drone, now):
        free = drone["Cpus"], drone["Memory"], drone["Disk"] / 1024
        return [sum(amount / most for amount, most in zip(free, largest, strict=True))]

    return judge


def schedule(jobs, pool, judge, interval, until):
    """For each job, in order of submit, its start and its drone's number; or two Nones."""
    drones = [
        row
        | {"Cpus": row["TotalSlotCPUs"], "Memory": row["TotalSlotMemory"]}
        | {"Disk": row["TotalSlotDisk"] * 1024, "GPUs": row.get("TotalSlotGPUs") or 0}
        for row in pool
        for _ in range(row["Count"])
    ]
    names = ["Cpus", "Memory", "Disk", "GPUs"]
    outcome, running = [(None, None)] * len(jobs), []

    def book(job, drone, sign):
        for name in names:
            drone[name] -= sign * job.get(f"Request{name}", 0)

    for now in range(0, until + 1, interval):
        for ended in [entry for entry in running if entry[0] <= now]:
            running = [entry for entry in running if entry is not ended]
            book(*ended[1:], -1)
        for index, job in enumerate(jobs):
            if outcome[index][0] is not None or job["QDate"] > EPOCH + now:
                continue
            candidates = [
                (*ranks, drone["Cpus"], drone["Memory"], drone["Disk"], number)
                for number, drone in enumerate(drones)
                if all(job.get(f"Request{name}", 0) <= drone[name] for name in names)
                and (ranks := judge(job, drone, now)) is not None
            ]
            if candidates:
                number = min(candidates)[-1]
                book(job, drones[number], 1)
                running.append((now + job["RemoteWallClockTime"], job, drones[number]))
                outcome[index] = now, number
    return outcome
