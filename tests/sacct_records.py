"""Small exports of sacct."""

from support import EPOCH, write


def record(name, submit=0, start=None, run=100, eligible=None, cores=1, **columns):
    """Times are seconds. It starts when it is eligible, and is that at its submit."""
    eligible = submit if eligible is None else eligible
    start = eligible if start is None else start
    times = {"Submit": submit, "Eligible": eligible, "Start": start, "End": start + run}
    own = {"JobID": name, "User": "ann", **{key: EPOCH + time for key, time in times.items()}}
    own |= {"ElapsedRaw": run, "State": "COMPLETED", "NCPUS": cores, "TimelimitRaw": 10}
    return own | columns


def cancelled(name, submit, end, **columns):
    never = {"Start": "None", "End": EPOCH + end, "State": "CANCELLED by 7"}
    return record(name, submit, run=0, **never | columns)


def sacct(*records, name="sacct.txt"):
    names = list(dict.fromkeys(key for each in records for key in each))
    rows = [names, *([each.get(key, "") for key in names] for each in records)]
    return write(name, "".join("|".join(map(str, row)) + "\n" for row in rows))
