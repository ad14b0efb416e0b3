"""What `scontrol show` prints for config, nodes, partitions and reservations, in any mixture."""

import re
from collections.abc import Iterator
from pathlib import Path

from lapis_sim.formats.slurm_values import Fields, Stated
from lapis_sim.formats.text import blocks

_RECORD = re.compile(r"\s*(NodeName|PartitionName|ReservationName)=", re.IGNORECASE)
_PAIR = re.compile(r"(?<!\S)(\w++)=(\S*)")
_PARAMETER = re.compile(r"\s*(\w++)(?:\[\d+\])?\s+=(.*)")
#: After such a heading come the settings of a plugin's own file.
_PLUGIN = re.compile(r"\s*\w[\w /]* Configuration( for \S+)?:\s*", re.IGNORECASE)
#: Anything may follow, also what looks like a pair.
_PROSE = re.compile(r"\s(Reason|Comment|Extra)=.*")


def read_scontrol(path: Path) -> Iterator[Fields]:
    """Each record, and each parameter by itself. The first name tells what it is."""
    record: Fields = {}
    is_of_plugin = False
    for first, block in blocks(path):
        for number, line in enumerate(block.split("\n"), first):
            place, parameter = f"{path}, line {number}", _PARAMETER.match(line)
            begins = _RECORD.match(line)
            if record and (begins or parameter):
                yield record
                record = {}
            if parameter and not is_of_plugin:
                yield {parameter[1].lower(): Stated(parameter[1], parameter[2].strip(), place)}
            elif begins or record:
                for name, text in _PAIR.findall(_PROSE.sub("", f" {line}")):
                    record.setdefault(name.lower(), Stated(name, text, place))
            if "onfiguration" in line and not parameter:
                is_of_plugin = bool(_PLUGIN.fullmatch(line))
    if record:
        yield record
