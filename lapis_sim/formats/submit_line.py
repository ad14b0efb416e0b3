"""The options of a call of sbatch, srun or salloc, as sacct's SubmitLine keeps it."""

import re
from collections.abc import Iterator
from functools import lru_cache

#: Long options and their letters. These take a value, which may be the next word.
_WITH_VALUE = """
    accel-bind account/A acctg-freq array/a batch bb bbf bcast-exclude begin/b chdir/D cluster
    cluster-constraint clusters/M comment constraint/C container container-id context core-spec/S
    cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu cpus-per-task/c deadline delay-boot
    dependency/d distribution/m epilog error/e exclude/x export export-file extra extra-node-info/B
    gid gpu-bind gpu-freq gpus/G gpus-per-node gpus-per-socket gpus-per-task gres gres-flags
    het-group hint input/i jobid job-name/J licenses/L mail-type mail-user mcs-label mem mem-bind
    mem-per-cpu mem-per-gpu mincpus mpi msg-timeout network nodefile/F nodelist/w nodes/N ntasks/n
    ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output/o partition/p
    power prefer priority profile prolog qos/q relative/r reservation segment signal slurmd-debug
    sockets-per-node switches task-epilog task-prolog tasks-per-node thread-spec threads/T
    threads-per-core time/t time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap
    kill-on-invalid-dep
"""
#: These may have a value, but only joined to them
_WITH_JOINED_VALUE = "exclusive nice immediate/I no-kill/k kill-command/K"
_WITHOUT_VALUE = """
    contiguous hold/H no-requeue overcommit/O oversubscribe/s reboot requeue spread-job
    use-min-nodes wait/W
"""
_LETTERS = {
    letter: name
    for name, letter in re.findall(r"(\S+)/(\w)", _WITH_VALUE + _WITH_JOINED_VALUE + _WITHOUT_VALUE)
}
_TAKE_VALUE, _MAY_TAKE_VALUE, _FLAGS = (
    frozenset(name.partition("/")[0] for name in names.split())
    for names in (_WITH_VALUE, _WITH_JOINED_VALUE, _WITHOUT_VALUE)
)
_NAMES = _TAKE_VALUE | _MAY_TAKE_VALUE | _FLAGS
_QUOTED_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
#: The later parts of a heterogeneous job have these from the first
_OF_WHOLE_JOB = "account begin deadline dependency hold nice no-requeue qos requeue time".split()
#: Among the options, for a job that comes from srun or salloc
INTERACTIVE = "interactive"


def options_of(line: str, part: int = 0) -> dict[str, str]:
    """By their long names. What follows the script or command is left out.

    :param part: of a heterogeneous job
    """
    has_quotes = '"' in line or "'" in line
    words = _QUOTED_WORD.findall(line) if has_quotes else line.split()
    command = words[0].rpartition("/")[2] if words else ""
    if command not in ("sbatch", "srun", "salloc"):
        return {}
    options = _leading_options(iter(words[1:]), command)
    if part:
        options = {name: options[name] for name in _OF_WHOLE_JOB if name in options}
        starts = [place + 1 for place, word in enumerate(words) if word == ":"]
        if part <= len(starts):
            options |= _leading_options(iter(words[starts[part - 1] :]), command)
    if has_quotes:
        options = {name: value.strip("\"'") for name, value in options.items()}
    if command != "sbatch":
        options[INTERACTIVE] = ""
    return options


def _leading_options(words: Iterator[str], command: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for word in words:
        if word[0] != "-" or word in ("-", "--"):
            break
        name, value = _long(word) if word[1] == "-" else _short(word, options)
        if value is None:
            takes_value = name in _TAKE_VALUE or (name == "wait" and command == "srun")
            value = next(words, "") if takes_value else ""
        if name == "wrap" and not value.startswith(("'", '"')):
            # Its quotes are lost, so any later word may be the wrapped command's.
            later = dict(_long(each) for each in words if each.startswith("--dep"))
            return options | {name: text for name, text in later.items() if name and text}
        if name and name != "wrap":
            options[name] = value
    return options


def _long(word: str) -> tuple[str, str | None]:
    name, equals, value = word[2:].partition("=")
    return name if name in _NAMES else _completed(name), value if equals else None


@lru_cache(maxsize=1024)
def _completed(start: str) -> str:
    """Empty unless exactly one option begins so."""
    names = [name for name in _NAMES if name.startswith(start)]
    return names[0] if len(names) == 1 else ""


def _short(word: str, options: dict[str, str]) -> tuple[str, str | None]:
    """The last option of a word such as `-Hn4`. Those before it go into `options`."""
    for place, letter in enumerate(word[1:], 2):
        name = _LETTERS.get(letter, "")
        if name and (name not in _FLAGS or name == "wait"):
            return name, word[place:].removeprefix("=") or None
        if name:
            options[name] = ""
    return "", ""
