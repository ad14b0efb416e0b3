"""A job in the terms of JSDL, the Job Submission Description Language, as a plain object."""

from typing import Any, NamedTuple

from lapis_sim.model.files import Inputs
from lapis_sim.model.job import Job


class Restrictions(NamedTuple):
    """Where a job may run. What a job or a drone does not state restricts nothing."""

    candidate_hosts: tuple[str, ...]
    operating_system: str
    cpu_architecture: str

    def allow(self, drone: Any) -> bool:
        if self.candidate_hosts and not {drone.name, drone.sitename} & set(self.candidate_hosts):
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


def describe_job(job: Job) -> JobDescription:
    """What a job's record says of it, in the terms of JSDL."""
    names = (
        "jobproject applicationname cmd args candidatehosts operatingsystem cpuarchitecture".split()
    )
    job.trace.load_attributes(names)
    project, application, executable, arguments, hosts, system, architecture = (
        str(job.attribute(name) or "") for name in names
    )
    return JobDescription(
        job.name,
        project,
        application,
        executable,
        arguments,
        Restrictions(tuple(hosts.replace(",", " ").split()), system, architecture),
        job.cores,
        job.memory,
        job.disk,
        job.limit,
        job.inputs,
    )
