"""Telling the files that describe a Slurm site apart, by their start."""

import re
from enum import Enum
from pathlib import Path

from lapis_sim.formats.detect import start_of


class Kind(Enum):
    CONF = "the configuration"
    GRES = "the generic resources"
    SCONTROL = "the output of scontrol"


_SCONTROL = (
    r"^[ \t]*+(Configuration data as of|(SLURM_VERSION|BOOT_TIME) +=|ReservationName=\S"
    r"|No reservations in the system)|^[^#\n]*\b(CPUTot|TotalCPUs)=\d"
)
_GRES = r"^[ \t]*(\w+=\S+[ \t]+)*(Name=\w+[ \t]+\w+=|AutoDetect=)|^[ \t]*(\w+=\S+[ \t]+)+Name=\w"
_CONF = (
    r"^[ \t]*((NodeName|PartitionName|NodeSet|DownNodes|ClusterName|SlurmctldHost|ControlMachine"
    r"|Scheduler(Type|Parameters)|SelectType\w*|Preempt(Type|Mode)|AccountingStorageEnforce"
    r"|Priority(Type|Weight|Decay|Flags|Calc|Max|Favor|Usage)\w*|(Def|Max)MemPer\w+|Licenses"
    r"|KillWait|OverTimeLimit)[ \t]*=|Include[ \t]+[^\s:]*[./][^\s:]*[ \t]*$)"
)
#: ClassAds, scenarios and scripts may have such names too.
_OTHER = (
    r"^(MyType|Cpus|TotalSlotCpus|QDate|DAEMON_LIST|NEGOTIATOR_\w+) = |^\[[\w.]+\]|\A#!|^JobId=\d"
)


def kind_of(start: str) -> Kind | None:
    def has(pattern: str) -> bool:
        return bool(re.search(pattern, start, re.MULTILINE | re.IGNORECASE))

    if "=" not in start and not has(r"^[ \t]*+(Include|No reservations) "):
        return None
    kinds = (Kind.SCONTROL, _SCONTROL), (Kind.GRES, _GRES), (Kind.CONF, _CONF)
    return None if has(_OTHER) else next((kind for kind, signs in kinds if has(signs)), None)


def kind_of_file(path: Path) -> Kind | None:
    return kind_of(start_of(path))
