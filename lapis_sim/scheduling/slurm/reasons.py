"""What Slurm calls a limit that keeps a job waiting."""

_OF_COUNTS = {
    "GrpJobs": "{who}GrpJobsLimit",
    "GrpSubmit": "{who}GrpSubmitJobsLimit",
    "GrpWall": "{who}GrpWallLimit",
    "MaxWall": "{who}MaxWallDurationPerJobLimit",
    "MaxJobs": "AssocMaxJobsLimit",
    "MaxSubmit": "AssocMaxSubmitJobLimit",
    "MaxJobsPU": "QOSMaxJobsPerUserLimit",
    "MaxSubmitPU": "QOSMaxSubmitJobPerUserLimit",
    "MaxJobsPA": "MaxJobsPerAccount",
    "MaxSubmitPA": "MaxSubmitJobsPerAccount",
}
#: With the kinds of TRES for which the name ends in "Limit"
_OF_TRES = {
    "GrpTRES": ("{who}Grp{tres}", "Cpu Mem Node"),
    "GrpTRESMins": ("{who}Grp{tres}Minutes", "CPU"),
    "GrpTRESRunMins": ("{who}Grp{tres}RunMinutes", "CPU"),
    "MaxTRES": ("{who}Max{tres}PerJob", "Cpu Node"),
    "MaxTRESPerNode": ("{who}Max{tres}PerNode", ""),
    "MaxTRESMins": ("{who}Max{tres}MinutesPerJob", "Cpu"),
    "MaxTRESPU": ("QOSMax{tres}PerUser", "Cpu Node"),
    "MaxTRESPA": ("Max{tres}PerAccount", ""),
    "MinTRES": ("QOSMin{tres}", ""),
}
_WORDS = {word.lower(): word for word in "Cpu Mem Node Energy Billing GRES License BB".split()}


def reason_of(limit: str, tres: str, is_of_qos: bool) -> str:
    who = "QOS" if is_of_qos else "Assoc"
    if limit in _OF_COUNTS:
        return _OF_COUNTS[limit].format(who=who)
    kind = tres.partition("/")[0]
    word = _WORDS.get(kind, "Unknown")
    if kind == "cpu" and limit.startswith("Grp") and limit.endswith("Mins"):
        word = "CPU"
    elif kind == "mem" and is_of_qos and limit != "GrpTRES":
        word = "Memory"
    template, with_ending = _OF_TRES[limit]
    ending = "NotSatisfied" if (limit, kind) == ("MinTRES", "cpu") else ""
    return template.format(who=who, tres=word) + ending + "Limit" * (word in with_ending.split())
