"""The layouts of `squeue`: a table with a separator, columns between blanks, and JSON."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lapis_sim.formats.json_stream import JsonStream
from lapis_sim.formats.sacct_json import value_at
from lapis_sim.formats.sacct_table import SacctTable
from lapis_sim.formats.table import BLANKS, separators, split_line
from lapis_sim.formats.text import blocks, open_text
from lapis_sim.support.errors import InputError

FORMAT = (
    "squeue --all -o '%i|%u|%a|%P|%q|%T|%r|%V|%S|%M|%l|%D|%C|%c|%m|%b|%N|%E', "
    "or examples/export_slurm.sh"
)
#: squeue's headings, under the names by which `SacctTable` knows what their cells look like
_NAMES = {
    "ST": "state",
    "NAME": "jobname",
    "CPUS": "ncpus",
    "SUBMIT_TIME": "submit",
    "TIME_LIMI": "time_limit",
    "FEATURES": "constraints",
    "WORK_DIR": "workdir",
    "COMMAND": "submitline",
    "ACCOUNT": "group_account",
    "QOS": "qos_name",
    "NODELIST": "hosts",
    "NODELIST(REASON)": "hosts_or_reason",
    "PRIORITY": "rank",
}
#: sacct has none of these
_OWN = frozenset(
    "ST NODELIST(REASON) TIME_LIMIT TIME_LIMI SUBMIT_TIME START_TIME MIN_MEMORY TRES_ALLOC".split()
)
_OF_JSON = {
    "user": "user_name",
    "group_account": "account",
    "partition": "partition",
    "qos_name": "qos",
    "jobname": "name",
    "reason": "state_reason",
    "submit": "submit_time",
    "eligible_time": "eligible_time",
    "start_time": "start_time",
    "nodes": "node_count",
    "max_nodes": "max_nodes",
    "ncpus": "cpus",
    "tasks": "tasks",
    "ntasks_per_node": "tasks_per_node",
    "tres_per_node": "tres_per_node",
    "tres_per_job": "tres_per_job",
    "tres_per_task": "tres_per_task",
    "hosts": "nodes",
    "req_nodes": "required_nodes",
    "exc_nodes": "excluded_nodes",
    "dependency": "dependency",
    "constraints": "features",
    "reservation": "resv_name",
    "licenses": "licenses",
    "nice": "nice",
    "contiguous": "contiguous",
}
_UNSET = frozenset(("(null)", "N/A", "n/a", "None", "NONE", "Unknown", "NOT_SET", "INVALID"))
#: `--Format` without sizes gives each column so many characters
_WIDTH = 20
DATE_LINE = re.compile(
    r"^#\s*(\d{10}\b|\d{4}-\d\d-\d\d[T ][\d:]{8}\S*)|^[A-Z][a-z]{2} (\w{3} +\d+ [\d:]{8} \d{4})$",
    re.MULTILINE,
)

#: By lower-case heading, or our name for it. A cell that says nothing is empty.
Fields = dict[str, str]


class Listed(NamedTuple):
    line: int
    fields: Fields


class _Header(NamedTuple):
    line: int
    text: str
    separator: str
    cells: list[str]


def is_squeue(start: str) -> bool:
    return _is_json(start) or _header(start) is not None


def read_squeue(path: Path, start: str) -> list[Listed]:
    header = None if _is_json(start) else _header(start)
    rows = _of_json(path) if header is None else _of_table(path, start, header)
    return [
        Listed(line, {name: "" if cell in _UNSET else cell for name, cell in fields.items()})
        for line, fields in rows
    ]


def _is_json(start: str) -> bool:
    marks = r'"jobs"\s*:\s*\[\s*(\{(?s:.)*"job_state"\s*:|\](?s:.)*"last_backfill")'
    return start.lstrip().startswith("{") and bool(re.search(marks, start))


def _header(start: str) -> _Header | None:
    for number, text in enumerate(start.split("\n", 50)[:50], 1):
        for separator in separators(text.strip()) if "JOBID" in text.upper() else ():
            cells = [cell.strip().upper() for cell in split_line(text, separator)]
            if "JOBID" in cells and _OWN.intersection(cells) and "ELAPSED" not in cells:
                return _Header(number, text, separator, cells)
    return None


def _of_table(path: Path, start: str, header: _Header) -> Iterator[tuple[int, Fields]]:
    if not {"ST", "STATE"}.intersection(header.cells):
        raise InputError.at(path, header.line, f"the jobs have no STATE; use {FORMAT}")
    # `%all` has some headings twice, and one that is empty.
    names: list[str] = []
    for place, cell in enumerate(header.cells):
        name = _NAMES.get(cell, cell.lower())
        names.append(f"{name} {place}" if name in names or not name else name)
    if header.separator == BLANKS:
        rows = _between_blanks(path, header, names)
    else:
        rows = _separated(path, start, header, names)
    ids = [place for place, cell in enumerate(header.cells) if cell == "JOBID"]
    for line, cells in rows:
        if cells[ids[0]].upper() != "JOBID":
            fields = dict(zip(names, cells, strict=True))
            # Of a task's two ids, one names its array.
            fields["jobid"] = next((cells[i] for i in ids if not cells[i].isdigit()), cells[ids[0]])
            yield line, fields
        else:
            cause = "another listing begins here; give the queue of one moment and one cluster"
            raise InputError.at(path, line, cause)


def _separated(
    path: Path, start: str, header: _Header, names: list[str]
) -> Iterator[tuple[int, list[str]]]:
    table = SacctTable(path, names, header.line, header.separator, least=len(names))
    table.note_quotes(start)
    for batch in table.batches():
        batch.refuse_faults()
        rows = zip(*map(batch.texts, names), strict=True)
        yield from zip(batch.lines, map(list, rows), strict=True)


def _between_blanks(
    path: Path, header: _Header, names: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """A name or a reason may have blanks of its own."""
    edges = [found.start() for found in re.finditer(r"\S+", header.text)]
    has_equal_widths = edges == list(range(0, len(names) * _WIDTH, _WIDTH))
    for first, block in blocks(path, header.line):
        for line, text in enumerate(block.split("\n"), first):
            if not text.strip() or text.startswith(("#", "CLUSTER: ")) or DATE_LINE.match(text):
                continue
            cells = re.findall(r"\(.*\)(?=\s*$)|\S+" if "(" in header.text else r"\S+", text)
            if has_equal_widths:
                cells = [text[edge : edge + _WIDTH].strip() for edge in edges]
            elif (extra := len(cells) - len(names)) > 0 and "jobname" in names:
                name = slice(place := names.index("jobname"), place + extra + 1)
                cells[name] = [" ".join(cells[name])]
            if len(cells) != len(names):
                cause = f"expected {len(names)} fields, found {len(cells)}; use {FORMAT}"
                raise InputError.at(path, line, cause)
            yield line, cells


def _of_json(path: Path) -> Iterator[tuple[int, Fields]]:
    with open_text(path, errors="replace") as file:
        stream = JsonStream(path, file)
        for name in stream.members():
            if name != "jobs":
                stream.value()
                continue
            for _ in stream.items():
                yield stream.line, _fields(stream.object_without("job_resources"))


def _fields(job: dict[str, Any]) -> Fields:
    def text(name: str) -> str:
        value = value_at(job, name)
        value = value[0] if isinstance(value, list) and value else value
        return str(int(value) if isinstance(value, bool) else value) if value else ""

    fields = {ours: text(name) for ours, name in _OF_JSON.items()}
    states = job.get("job_state")
    is_ending = isinstance(states, list) and "COMPLETING" in states
    tasks, limit = text("array_task_string"), text("time_limit")
    name = text("job_id")
    if array := text("array_job_id"):
        name = f"{array}_[{tasks}]" if tasks else f"{array}_{text('array_task_id') or 0}"
    if whole := text("het_job_id"):
        name = f"{whole}+{text('het_job_offset') or 0}"
    return fields | {
        "jobid": name,
        "state": "COMPLETING" if is_ending else text("job_state"),
        "time_limit": limit and f"{limit}:00",
        "min_memory": text("memory_per_cpu") or text("memory_per_node"),
        "tres_alloc": text("tres_alloc_str") or text("tres_req_str"),
        "over_subscribe": {"none": "NO", "user": "USER"}.get(text("shared"), ""),
        "last_seen": text("last_sched_evaluation"),
    }
