"""The first column of `condor_history -af:jh`, which holds ClusterId and ProcId."""

import re
from collections.abc import Iterator

from lapis_sim.formats.detect import Reader
from lapis_sim.formats.records import Batch
from lapis_sim.formats.table import TableBatch

_JOB_ID = re.compile(r"(\d+)\.(\d+)")


def with_job_ids(reader: Reader) -> Reader:
    def read() -> Iterator[Batch]:
        for batch in reader():
            if isinstance(batch, TableBatch) and "ID" in batch and batch.first_column == "ID":
                found = list(map(_JOB_ID.fullmatch, batch.texts("ID")))
                for part, name in enumerate(("clusterid", "procid"), 1):
                    if name not in batch and any(found):
                        batch.add(name, [each[part] if each else "" for each in found])
            yield batch

    return read
