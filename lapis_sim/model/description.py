"""A job in the terms of JSDL, the Job Submission Description Language, as a plain object."""

from math import inf
from typing import Any, NamedTuple

from lapis_sim.model.files import Inputs
from lapis_sim.model.job import Job
from lapis_sim.support.errors import InputError, excerpt

_TEXTS = ("candidatehosts", "operatingsystem", "cpuarchitecture")
SPEEDS = ("minspeed", "maxspeed")
#: The attributes that say where a job may run
RESTRICTING = frozenset(_TEXTS + SPEEDS)
#: A speed from this on is a clock rate in hertz, as JSDL has it; a lower one is a drone's `speed`
LEAST_HERTZ = 1e6


class Restrictions(NamedTuple):
    """Where a job may run. What a job or a drone does not state restricts nothing."""

    candidate_hosts: tuple[str, ...]
    operating_system: str
    cpu_architecture: str
    min_speed: float = 0.0
    max_speed: float = inf

    def allow(self, drone: Any, clock_rate: float = 1e9) -> bool:
        """`clock_rate` is that of a drone of speed 1."""
        least, most = (
            speed / clock_rate if speed >= LEAST_HERTZ else speed
            for speed in (self.min_speed, self.max_speed)
        )
        if not least <= drone.speed <= most:
            return False
        if self.candidate_hosts and not {drone.machine, drone.sitename} & {*self.candidate_hosts}:
            return False
        wishes = {"opsys": self.operating_system, "arch": self.cpu_architecture}
        return all(
            str(drone.attributes.get(name, wish)).lower() == wish.lower()
            for name, wish in wishes.items()
            if wish
        )


class JobDescription(NamedTuple):
    job_name: str
    job_project: str
    application_name: str
    executable: str
    arguments: str
    restrictions: Restrictions
    total_cpu_count: int
    #: In bytes, as JSDL has them
    total_physical_memory: float
    total_disk_space: float
    wall_time_limit: float
    data_staging: Inputs


def stated_speed(value: Any, job_name: str) -> float | None:
    """A cell of `MinSpeed` or `MaxSpeed`."""
    if value is None or value == "":
        return None
    try:
        if (speed := float(value)) >= 0:
            return speed
    except (TypeError, ValueError):
        pass
    raise InputError(f"job {job_name}: {excerpt(str(value))} is no MinSpeed or MaxSpeed")


def restrictions_of(job: Job) -> Restrictions:
    job.trace.load_attributes(RESTRICTING)
    hosts, system, architecture = (str(job.attribute(name) or "") for name in _TEXTS)
    least, most = (stated_speed(job.attribute(name), job.name) for name in SPEEDS)
    names = tuple(hosts.replace(",", " ").split())
    return Restrictions(names, system, architecture, least or 0.0, most or inf)


def describe_job(job: Job) -> JobDescription:
    """What a job's record says of it, in the terms of JSDL."""
    names = ["jobproject", "applicationname", "cmd", "args"]
    job.trace.load_attributes([*names, *RESTRICTING])
    project, application, executable, arguments = (str(job.attribute(name) or "") for name in names)
    return JobDescription(
        job.name,
        project,
        application,
        executable,
        arguments,
        restrictions_of(job),
        job.cores,
        job.memory,
        job.disk,
        job.limit,
        job.inputs,
    )
