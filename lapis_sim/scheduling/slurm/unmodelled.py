"""What a site's files may state beyond the modelled parameters, and when that is worth a word."""

import re

from lapis_sim.formats.slurm_values import Stated

#: By table, a pattern for the lower-case names that have no bearing on when and where jobs run
_HARMLESS = {
    "": (
        "accountingstor.*|acctgather.*|auth.*|backup.*|batchstarttimeout|bcast.*|boot_time"
        "|cachegroups|cert.*|checkpointtype|clustername|communicationparameters|control(addr|machine)"
        "|corespecplugin|cpufreq.*|credtype|cryptotype|dataparserparameters|debugflags|eiotimeout"
        "|defaultstorage.*"
        "|disablerootjobs|epilog(msgtime|timeout)|extsensors.*|fastschedule|firstjobid|getenvtimeout"
        "|gpufreqdef|grestypes|groupupdate.*|hash.*|healthcheck.*|http.*|interactivestepoptions"
        "|job(acct|comp|container|credential|checkpoint|fileappend).*|keepalivetime|killonbadexit"
        "|launch.*|layouts|logtimeformat|mail.*|max(dbdmsgs|jobid|nodecount|stepcount|batchrequeue)"
        "|memlimitenforce|messagetimeout|metrics.*|minjobage|mpi.*|msgaggregationparams|namespace.*"
        "|multiple_slurmd|next_job_id|plugindir|plugstackconfig|prep.*|privatedata|proctracktype"
        "|prolog(epilog)?timeout|prologflags|propagate.*|rebootprogram|reconfigflags|returntoservice"
        "|resume(failprogram|rate|timeout)|resv(epi|pro)log|routeplugin|sallocdefaultcommand"
        "|sbcastparameters|scheduler(auth|port|rootfilter)|scronparameters|slurm.*|srun.*"
        "|statesavelocation|suspend(rate|timeout|exc.*)|switch.*|task.*|tcptimeout|tls.*|tmpfs"
        "|trackwckey|treewidth|unkillablestep.*|url.*|usepam|vsizefactor|waittime|x11parameters"
    ),
    "partitions": (
        "partitionname|allocnodes|cpubind|disablerootjobs|hidden|total(cpus|nodes)|tres|nodesets"
        "|(resume|suspend)timeout"
    ),
    "nodes": "node(name|addr|hostname)|bcastaddr|port|reason|cpubind|comment|extra",
    "associations": (
        "cluster|account|user|partition|parent(name|id)|parid|id|lft|rgt|lineage|indent|comment"
        "|description|descr|organization|org|def(ault)?(account|acct|wckey)|wckeys?|admin(level)?"
        "|coordinators?|qos(level|raw)?|flags|classification"
    ),
    "qoses": "name|id|cluster|description|descr",
}
#: Defaults other than nothing, none, no and 0
_DEFAULTS = {
    "allowgroups": "all",
    "maxarraysize": "1001",
    "maxcpuspersocket": "unlimited",
    "maxjobcount": "10000",
    "maxtaskspernode": "512",
    "schedulertimeslice": "30",
    "suspendtime": "infinite|-1",
    "topologyplugin": "topology/(default|flat)",
}
_NOTHING = r"|\(null\)|n/a|(\w+/)?none|no|0+(\.0*)?"
#: Those that the scenario's error can name as Slurm's own
WELL_KNOWN = frozenset(
    "topologyplugin topologyparam jobsubmitplugins prioritysitefactorplugin mcsplugin completewait "
    "burstbuffertype suspendtime suspendprogram resumeprogram schedulertimeslice maxjobcount "
    "maxarraysize enforcepartlimits dependencyparameters prolog defmempergpu defcpupergpu "
    "bf_continue bf_max_time bf_yield_interval bf_yield_sleep bf_licenses bf_running_job_reserve "
    "bf_hetjob_prio bf_node_space_size max_rpc_cnt max_sched_time max_switch_wait".split()
)


def bears(table: str, name: str, stated: Stated) -> bool:
    """Whether a parameter that is not modelled could change the schedule. An unknown one could."""
    text = re.sub(r" (sec|min)$", "", stated.text.lower())
    is_default = re.fullmatch(f"{_NOTHING}|{_DEFAULTS.get(name, '')}", text)
    if table in ("associations", "qoses"):  # a limit of 0 allows nothing
        is_default = re.fullmatch("|-1" if name.startswith(("grp", "max")) else _NOTHING, text)
    return not is_default and not re.fullmatch(_HARMLESS[table], name)
