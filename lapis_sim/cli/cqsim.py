"""`lapis-sim cqsim`: CQSim's flags and config files, translated into a scenario."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from lapis_sim.cli.options import set_option, together
from lapis_sim.support.errors import InputError, printable, suggest

#: Config key: its flags, and help. Those in _LISTS may be repeated, or joined by commas.
_FLAGS = {
    "job_trace": ("-j --job", "The job trace."),
    "node_struc": ("-n --node", "The machine: an SWF header or a pool file [the trace]."),
    "cluster_fraction": ("-f --frac", "The factor on submit times."),
    "start": ("-s --start", "The time of the first submit."),
    "start_date": ("-S --start_date", "The date of the first submit."),
    "anchor": ("-r --anchor", "The first job, from 0."),
    "read_num": ("-R --read", "The number of jobs [all]."),
    "output": ("-o --output", "The name of the output files [the trace's]."),
    "alg": ("-a --alg", "A piece of the score."),
    "alg_sign": ("-A --sign", "1 if adaptation may change that piece."),
    "backfill": ("-b --bf", "0 none, 1 EASY, 2 conservative [0]."),
    "bf_para": ("-B --bf_para", "How many jobs backfilling looks at, the head included."),
    "win": ("-w --win", "1 turns the start window on."),
    "win_para": ("-W --win_para", "Its size, the number permuted, the number started."),
    "monitor": ("-m --monitor", "The seconds between monitor events."),
    "debug_lvl": ("-v --debug_lvl", "1 to 3 write a debug log; 4 shows it; 5, 6 name methods."),
    "ad_bf": ("-l --ad_bf", "1 adapts the backfill depth."),
    "ad_bf_para": ("-L --ad_bf_para", "Its rule file."),
    "ad_win": ("-d --ad_win", "1 adapts the window."),
    "ad_win_para": ("-D --ad_win_para", "Its rule file."),
    "ad_alg": ("-g --ad_alg", "1 adapts the score."),
    "ad_alg_para": ("-G --ad_alg_para", "Its rule file."),
    "config_n": ("-c --config_n", "The config file of names and paths."),
    "config_sys": ("-C --config_sys", "The config file of settings."),
    "path_in": ("--path_in", "The folder of the inputs."),
    "path_out": ("--path_out", "The folder of the outputs."),
    "path_debug": ("--path_debug", "The folder of the debug log [path_out]."),
    "ext_jr": ("--ext_jr", "The ending of the job results [.rst]."),
    "ext_si": ("--ext_si", "The ending of the system log [.ult]."),
    "ext_ai": ("--ext_ai", "The ending of the adaptation log [.adp]."),
    "ext_debug": ("--ext_d", "The ending of the debug log [.log]."),
}
_LISTS = ("alg", "alg_sign", "bf_para", "win_para")
#: These name CQSim's intermediate files, of which there are none here.
_UNUSED = ("pre_name", "path_fmt", "path_tmp", "ext_fmt_", "ext_tmp_", "job_save", "node_save")
#: A config file may have them for CQSim's own statistics
_SPANS = ("avg_uti", "ave_uti")
_ADAPTATIONS = ("ad_bf", "ad_win", "ad_alg")
_options = together(
    *(
        click.option(*flags.split(), key, multiple=key in _LISTS, help=text)
        for key, (flags, text) in _FLAGS.items()
    )
)


@click.command()
@_options
@set_option
@click.option("--overwrite", is_flag=True, help="Replace the outputs of an earlier run.")
def cqsim(settings: tuple[str, ...], overwrite: bool, **flags: Any) -> None:
    """Run with CQSim's flags and config files, and write .rst, .ult and .adp."""
    from contextlib import ExitStack

    from lapis_sim.analysis.export import cqsim_files
    from lapis_sim.cli.run import simulate
    from lapis_sim.recording.debug_log import DebugLog
    from lapis_sim.results.folder import check_outputs, write_files
    from lapis_sim.scenario import Scenario, parse_setting

    given = _Given(
        {key: ",".join(value) if key in _LISTS else value for key, value in flags.items()}
    )
    for key, cause in _without_effect(given):
        given.object_to(key, cause)
    scenario = Scenario.from_dict(_scenario_keys(given)).replace(dict(map(parse_setting, settings)))
    if scenario.scheduler.get("adapt") and not scenario.monitor_interval:
        raise InputError("adaptation happens at monitor events: give their period with -m")
    name = given.text("output") or Path(given.text("job_trace")).name.split(".")[0]
    folder = Path(given.text("path_out"))
    endings = {".rst": "ext_jr", ".ult": "ext_si", ".adp": "ext_ai"}
    paths = {usual: folder / (name + (given.text(key) or usual)) for usual, key in endings.items()}
    level = given.number("debug_lvl")
    log = (
        Path(given.text("path_debug") or folder)
        / f"debug_{name}{given.text('ext_debug') or '.log'}"
    )
    check_outputs([*paths.values(), *([log] if 0 < level < 4 else [])], overwrite, scenario.inputs)
    with ExitStack() as stack:
        stream = None
        if 0 < level < 4:
            write_files({log: []}, overwrite)
            stream = stack.enter_context(log.open("w", encoding="utf-8"))
        monitors = [DebugLog(level, stream)] if level > 0 else []
        result = simulate(scenario, folder / f"{name}.result", overwrite, monitors)
    write_files({paths[ending]: text for ending, text in cqsim_files(result).items()}, overwrite)
    click.echo(f"{'CQSim files':<12} {', '.join(map(str, paths.values()))}")


class _Given:
    """The flags, and where they are silent the config files."""

    def __init__(self, flags: dict[str, str | None]) -> None:
        from lapis_sim.formats.cqsim_config import read_config

        self._values = {key: value for key, value in flags.items() if value}
        self._folders = [Path(), Path("Config")]
        #: The file and line of each value that no flag gave
        self._places: dict[str, tuple[Path, int]] = {}
        for config in "config_sys", "config_n":
            if not self.text(config):
                continue
            path = self.config_file(config)
            self._folders.append(path.parent)
            stated: dict[str, str] = {}
            for line, key, value in read_config(path):
                if key not in (*_FLAGS, *_SPANS) and not key.startswith(_UNUSED):
                    raise InputError.at(path, line, f"unknown key {key!r}; {suggest(key, _FLAGS)}")
                if value in ("", "None"):
                    continue
                if stated.setdefault(key, value) != value:
                    raise InputError.at(path, line, f"{key} is given twice")
                if key not in self._values:
                    self._values[key], self._places[key] = value, (path, line)

    def object_to(self, key: str, cause: str) -> None:
        """A flag is refused. A config file keeps values for switches that are off, so it warns."""
        if key not in self._places:
            raise InputError(f"{_flag(key)} {self.text(key)} {cause}")
        warning = InputError.at(*self._places[key], f"{key}={self.text(key)} {cause}")
        click.echo(printable(f"Warning: {warning}"), err=True)

    def text(self, key: str) -> str:
        return self._values.get(key, "")

    def items(self, key: str) -> list[str]:
        return [item.strip() for item in self.text(key).split(",") if item.strip()]

    def numbers(self, key: str) -> list[int]:
        try:
            return [int(item) for item in self.items(key)]
        except ValueError:
            raise InputError(f"{key} takes whole numbers, not {self.text(key)!r}") from None

    def number(self, key: str) -> int:
        first, *more = self.numbers(key) or [0]
        if more and key not in _LISTS:
            raise InputError(f"{key} ({_flag(key)}) takes one number, not {self.text(key)!r}")
        return first

    def config_file(self, key: str) -> Path:
        if not self.text(key):
            raise InputError(f"{key} ({_flag(key)}) must name a file")
        paths = [folder / self.text(key) for folder in self._folders]
        return next((path for path in paths if path.is_file()), paths[0])


def _flag(key: str) -> str:
    return _FLAGS[key][0].split()[0]


def _without_effect(given: _Given) -> Iterator[tuple[str, str]]:
    """The keys that were given in vain, wholly or in part, each with the cause."""
    if not 0 <= given.number("debug_lvl") <= 6:
        raise InputError("debug_lvl (-v) is a level from 0 to 6")
    for key in "win", *_ADAPTATIONS:
        if given.number(key) not in (0, 1):
            yield key, "has no effect: 1 turns it on, and 0 off"
    logs = 0 < given.number("debug_lvl") < 4
    needs = {
        "win_para": (given.number("win") == 1, "-w 1"),
        "bf_para": (given.number("backfill") != 0, "-b 1 or -b 2"),
        "alg_sign": (given.number("ad_alg") == 1 or not any(given.numbers("alg_sign")), "-g 1"),
        **{f"{key}_para": (given.number(key) == 1, f"{_flag(key)} 1") for key in _ADAPTATIONS},
        **dict.fromkeys(("path_debug", "ext_debug"), (logs, "-v 1, 2 or 3")),
    }
    most = {"win_para": 3, "bf_para": 1, "alg_sign": len(given.items("alg"))}
    for key, (is_met, switch) in needs.items():
        if given.text(key) and not is_met:
            yield key, f"has no effect without {switch}"
        elif key in most and len(given.items(key)) > most[key]:
            yield key, f"has more than the {most[key]} values that have an effect"
    for key in filter(given.text, _SPANS):
        yield key, "has no effect here: each rule file gives its own spans"


def _scenario_keys(given: _Given) -> dict[str, Any]:
    from lapis_sim.formats.cqsim_config import read_rules

    if not given.text("job_trace"):
        raise InputError("there is no trace: give -j FILE, or job_trace in a config file")
    policies = {0: "fcfs", 1: "easy", 2: "conservative"}
    if given.number("backfill") not in policies:
        raise InputError("backfill (-b) is 0 for none, 1 for EASY or 2 for conservative")
    folder = Path(given.text("path_in"))
    keys: dict[str, Any] = {
        "workload.files": [str(folder / given.text("job_trace"))],
        "workload.overrun": "kill",
        "workload.anchor": given.number("anchor"),
        "workload.density": given.text("cluster_fraction") or 1,
        "workload.start": 0 if given.text("start").startswith("-") else given.text("start") or 0,
        "workload.start_date": _iso_date(given.text("start_date")),
        "workload.count": max(given.number("read_num"), 0) or None,
        "monitor_interval": given.text("monitor") or 0,
        "scheduler.name": policies[given.number("backfill")],
    }
    if given.text("node_struc"):
        keys["pools.nodes.file"] = str(folder / given.text("node_struc"))
    if given.number("backfill") and given.number("bf_para") > 0:
        keys["scheduler.depth"] = given.number("bf_para") - 1
    if given.number("win") == 1:
        sizes = zip(
            ("window", "window_permuted", "window_started"),
            given.numbers("win_para") or [5],
            strict=False,
        )
        keys |= {f"scheduler.{name}": size for name, size in sizes if size > 0}
    switched_on = [key for key in _ADAPTATIONS if given.number(key) == 1]
    rules = [rule for key in switched_on for rule in read_rules(given.config_file(f"{key}_para"))]
    for rule in rules:
        if rule["parameter"] == "depth":  # CQSim counts the head too
            rule |= {key: rule[key] - 1 for key in ("set", "min", "max") if key in rule}
    return keys | _score_keys(given, rules) | ({"scheduler.adapt": rules} if rules else {})


def _score_keys(given: _Given, rules: list[dict[str, Any]]) -> dict[str, Any]:
    pieces, signs, parameters = given.items("alg"), given.numbers("alg_sign"), {}
    adapted = {rule["parameter"] for rule in rules}
    for name in sorted(adapted - {f"p{place}" for place in range(len(pieces))}):
        if name[1:].isdecimal():
            raise InputError(
                f"a rule adapts piece {name[1:]}, but the score has {len(pieces)} (-a)"
            )
    for place, piece in enumerate(pieces):
        if f"p{place}" in adapted:
            if signs[place : place + 1] != [1]:
                raise InputError(f"a rule adapts piece {place} of the score, but its sign is not 1")
            parameters[f"p{place}"], pieces[place] = piece, f"p{place}"
    keys = {"scheduler.score": "".join(pieces), "scheduler.score_parameters": parameters}
    return {key: value for key, value in keys.items() if value}


def _iso_date(text: str) -> str | None:
    """CQSim's dates have the month first."""
    date, space, time = text.partition(" ")
    if date.count("/") == 2 and len(date.rpartition("/")[2]) == 4:
        month, day, year = date.split("/")
        return f"{year}-{month}-{day}{space}{time}"
    return text or None
