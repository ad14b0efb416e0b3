"""What a record says about how its job turned out, which was not known while the job waited."""

import re
from collections.abc import Iterable

#: In `workload.foresee`
EVERY_OUTCOME = "*"
#: `condor_submit` sets these to 0
_ZERO = (
    "remotewallclocktime remote(user|sys)cpu local(user|sys)cpu cumulative.* committed.* "
    "exitstatus numckpts(_raw)? numjobcompletions numrestarts numsystemholds totalsuspensions "
    "lastsuspensiontime currenthosts"
)
_ABSENT_IN_HTCONDOR = (
    "activation.*duration job(current|last).* jobstartdate jobdisconnecteddate jobruncount "
    "jobfinishedhookdone jobcoredumped completiondate initialwaitduration origmaxhosts shadowbday "
    "num(shadow|vacate|jobmatches|jobreconnects|pids|holds).* totaljobreconnectattempts "
    "last(match|vacate|remote|rejmatch|joblease|jobstatus|hold|public).* (all)?remotehosts? "
    "remote(pool|slotid) machineattr.* match_.* assigned.* .*provisioned "
    "exit(code|signal|reason|bysignal) (pre|post)(cmd)?exit.* toe terminationpending "
    "(remove|requeue|vacate|hold|release)reason.* (memory|cpus|gpus.*)usage "
    "residentsetsize(_raw)? proportionalsetsizekb(_raw)? iowait scratchdirfilecount "
    "(recent)?block(read|write).* bytes(sent|recvd) network(in|out) stageout.* spooledoutputfiles "
    "transfer(in|out)(queued|started|finished) transfer(input|output)stats .*stats.*starter"
)
_ABSENT_IN_SLURM = (
    "elapsed(raw)? start end state (derived)?exitcode (total|user|system)cpu cputime(raw)? "
    "(ave|max|min)(cpu|rss|vmsize|pages|disk).* tresusage.* consumedenergy(raw)? nodelist "
    "reserved planned.* resvcpu(raw)? suspended flags reason failednode restarts"
)
_ABSENT_IN_LOGS = "runtime waittime averagecputime usedmemory status delay profile"
#: These grow as a job runs, from the size of its executable
GROWING = {
    "imagesize": "executablesize",
    "imagesize_raw": "executablesize_raw",
    "diskusage": "executablesize",
    "diskusage_raw": "executablesize_raw",
}
_is_zero = re.compile("|".join(_ZERO.split())).fullmatch
_BY_ORIGIN = {"slurm": _ABSENT_IN_SLURM, "swf": _ABSENT_IN_LOGS, "batsim": _ABSENT_IN_LOGS}


def outcomes_among(names: set[str], origin: str = "htcondor") -> set[str]:
    """Names are in lower case, and `origin` is the kind of trace that has them."""
    words = _BY_ORIGIN.get(origin) or f"{_ZERO} {_ABSENT_IN_HTCONDOR} {' '.join(GROWING)} waittime"
    return set(filter(re.compile("|".join(words.split())).fullmatch, names))


def while_waiting(name: str) -> str | None:
    """The ClassAd source of an outcome in the ad of a job that has not run yet."""
    return "0" if _is_zero(name) else GROWING.get(name) and f"MY.{GROWING[name]}"


def foresight_warning(names: Iterable[str]) -> str:
    return f"workload.foresee lets expressions see the future: {', '.join(sorted(names))}"
