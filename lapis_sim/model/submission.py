"""What a Slurm job asked for, as against what it then held."""

from typing import Literal

import msgspec

from lapis_sim.model.resources import Named

#: As `memory_per_node`: all that the node has, which is what `--mem=0` asks for
ALL_MEMORY = -1.0


class Submission(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A trace keeps it as text, in the label `submission`, so that like jobs share one."""

    #: In all, before Slurm rounds them up to whole cores or nodes
    cpus: int
    #: A task stays on one node
    cpus_per_task: int = 1
    #: Exactly so many on each node; with 0, a node takes what it has room for
    tasks_per_node: int = 0
    min_nodes: int = 1
    #: With 0, any number
    max_nodes: int = 0
    #: In bytes. At most one of the two is not 0.
    memory_per_cpu: float = 0.0
    memory_per_node: float = 0.0
    #: Whether the submit line shows these. If not, they may be the site's defaults.
    states_memory: bool = False
    states_limit: bool = False
    #: Generic resources, by their names in the trace, such as `gpus` and `gpu:a100`
    gres_per_node: Named = ()
    #: For the job as a whole, in any parts
    gres_per_job: Named = ()
    exclusive: Literal["", "node", "user"] = ""
    contiguous: bool = False
    #: Host ranges
    nodelist: str = ""
    exclude: str = ""
    #: By their names in lower case
    licences: Named = ()
    nice: int = 0
    #: None leaves it to the site's JobRequeue
    requeue: bool | None = None
    #: From srun or salloc
    is_interactive: bool = False

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_text(cls, text: str) -> "Submission":
        return msgspec.json.decode(text, type=cls)
