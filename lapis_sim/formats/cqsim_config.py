"""CQSim's config files: lines of `key=value`, with `;` before a comment."""

from pathlib import Path
from typing import Any

from lapis_sim.formats.text import read_text
from lapis_sim.support.errors import InputError, excerpt

_PARAMETERS = {
    "size": "depth",
    "win_size": "window",
    "check_size": "window_permuted",
    "check_size_in": "window_permuted",
    "max_start_size": "window_started",
    "start_max_size": "window_started",
}


def read_config(path: Path) -> list[tuple[int, str, str]]:
    """Line, key and value of each setting."""
    settings = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith((";", "#")):
            key, equals, value = line.partition("=")
            if not equals:
                raise InputError.at(path, number, f"{excerpt(line)} is not of the form key=value")
            settings.append((number, key.strip().lower(), value.strip()))
    return settings


def read_rules(path: Path) -> list[dict[str, Any]]:
    """The rules of an adaptation file. A number in the score is called p0, p1, ... by its place."""
    lines = [
        (n, key, [cell.strip() for cell in value.split(",")]) for n, key, value in read_config(path)
    ]
    single = {key: cells for _, key, cells in lines}
    rules: list[dict[str, Any]] = []
    bounds = {}
    number = None
    try:
        places = single.get("adapt_data_para", [])
        names = [
            f"p{int(places[index])}" if name == "element" else _PARAMETERS[name]
            for index, name in enumerate(single["adapt_data_name"])
        ]
        short, *longer = map(float, single.get("avg_uti", ["600", "3600"]))
        trend = single.get("check_data_para", ["1"])[0] == "1"
        observed = {"observe": "trend" if trend else "utilisation", "span": short}
        observed |= {"long_span": longer[0]} if longer else {}
        for number, key, cells in lines:  # noqa: B007 - the error names the line
            if key == "adapt_item":
                index, adds, amount, low, high = map(float, cells)
                change = {"add" if adds else "set": amount, "low": low, "high": high}
                rules.append({"parameter": names[int(index)], **observed, **change})
            elif key == "bound_item":
                index, least, most = map(float, cells)
                bounds[names[int(index)]] = {"min": least, "max": most}
    except KeyError as error:
        raise InputError.at(path, number, f"{error} is missing, or is no parameter") from None
    except (ValueError, IndexError) as error:
        raise InputError.at(path, number, f"the numbers do not make a rule ({error})") from None
    return [rule | bounds.get(rule["parameter"], {}) for rule in rules]
