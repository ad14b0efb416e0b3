"""JSDL documents, as records with HTCondor's attribute names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lapis_sim.formats.ads import AdBatch, Syntax
from lapis_sim.formats.text import read_text
from lapis_sim.model.resources import KIB, MIB
from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

_TEXTS = {
    "name": "JobName",
    "JobProject": "JobProject",
    "Owner": "UserName",
    "ApplicationName": "ApplicationName",
    "Cmd": "Executable",
    "OperatingSystem": "OperatingSystemName",
    "CPUArchitecture": "CPUArchitectureName",
    # JSDL has no words for these, so they are read from elements of any other namespace.
    "QDate": "SubmitTime",
    "Deadline": "Deadline",
    "RelativeDeadline": "RelativeDeadline",
    "Site": "Site",
}


def read_jsdl(path: Path) -> Iterator[AdBatch]:
    """One JobDefinition, or several under any root."""
    from defusedxml import ElementTree

    text = read_text(path, bounds.JSON)
    try:
        root = ElementTree.fromstring(text, forbid_dtd=True)
    except ElementTree.ParseError as error:
        raise InputError.at(path, error.position[0], f"not well-formed XML: {error}") from None
    except ValueError:
        raise InputError.at(path, None, "JSDL has no use for a DTD or entities") from None
    lines, ads, position, line = [], [], 0, 1
    for definition in root.iterfind(".//{*}JobDescription"):
        found = text.find("JobDescription", position)
        lines.append(line := line + text.count("\n", position, found))
        position = text.find("JobDescription", found + 1) + 1
        line += text.count("\n", found, position)
        try:
            ads.append(_as_ad(definition))
        except ValueError as error:
            raise InputError.at(
                path, lines[-1], f"not a number in the job's resources: {error}"
            ) from None
    if ads:
        yield AdBatch(path, lines, ads, Syntax())


def _as_ad(job: Any) -> dict[str, Any]:
    def texts(name: str, within: Any = job) -> list[str]:
        return [
            text
            for element in within.iterfind(f".//{{*}}{name}")
            if (text := (element.text or "").strip())
        ]

    def amount(name: str) -> float | None:
        """Of a range: what is stated exactly, else its lower bound, else its upper one."""
        for kind in "Exact", "LowerBoundedRange", "LowerBound", "UpperBoundedRange":
            if values := texts(f"{name}//{{*}}{kind}"):
                return float(values[0])
        return next(map(float, texts(name)), None)

    def total(name: str) -> float | None:
        each = amount(f"Individual{name}")
        return amount(f"Total{name}") or (each and each * (amount("TotalResourceCount") or 1))

    def speeds(*kinds: str) -> list[float]:
        return [float(text) for kind in kinds for text in texts(f"IndividualCPUSpeed//{{*}}{kind}")]

    def staged(end: str) -> list[str]:
        stagings = job.iterfind(".//{*}DataStaging")
        ours = (each for each in stagings if each.find(f"{{*}}{end}") is not None)
        return [name for each in ours for name in texts("FileName", each)]

    # Of several ranges any will do. A faster processor serves for an exact speed.
    least = speeds("Exact", "LowerBoundedRange", "LowerBound")
    least += map(float, texts("IndividualCPUSpeed"))
    most = speeds("UpperBoundedRange", "UpperBound")
    cores, cpu_time = total("CPUCount") or 1, total("CPUTime")
    limit = amount("WallTimeLimit") or (cpu_time and cpu_time / cores)
    memory, disk = total("PhysicalMemory"), total("DiskSpace")
    return {
        "QDate": 0,
        **{name: found[0] for name, element in _TEXTS.items() if (found := texts(element))},
        "Args": " ".join(texts("Argument")) or None,
        "CandidateHosts": " ".join(texts("HostName")) or None,
        "RequestCpus": cores,
        "RequestMemory": (memory or 0) / MIB,
        "RequestDisk": (disk or 0) / KIB,
        "RequestWalltime": limit,
        "RemoteWallClockTime": amount("RunTime") or limit,
        "Inputfiles": staged("Source"),
        "Outputfiles": staged("Target"),
        **({"MinSpeed": min(least)} if least else {}),
        **({"MaxSpeed": max(most)} if most else {}),
    }
