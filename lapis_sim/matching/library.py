"""HTCondor's ClassAd library. Importing this module loads it, so import it when it is needed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from lapis_sim.matching.text import Source, check_size
from lapis_sim.support.errors import InputError, excerpt

try:
    # htcondor2 comes first: it lets unscoped names fall through to TARGET, and adds functions.
    import htcondor2  # noqa: F401, I001
    import classad2
except ImportError as error:
    raise InputError(
        f"ClassAd expressions need the `htcondor` package ({error}); "
        "outside Linux, install `python-htcondor` from conda-forge"
    ) from None

UNDEFINED = classad2.Value.Undefined
ERROR = classad2.Value.Error


@lru_cache(maxsize=1 << 14)
def parse(text: str) -> Any:
    check_size(text)
    try:
        # The library reads `[x = TEXT]`, which a stray `;` or `]` would end early.
        classad2.ExprTree(f"({text}\n)")
        return classad2.ExprTree(f"{text}\n")
    except (classad2.ClassAdException, ValueError):
        raise InputError(f"{excerpt(text, 200)} is not a ClassAd expression") from None


def is_function(name: str) -> bool:
    """The library parses a call to any name, and one that it does not know always gives error."""
    trials = ["", "1", '"a"', "{1}", "undefined", "1, 1", '"a", "a"', '"a", {"a"}', "1, {[]}"]
    trials += [
        "1, 1, 1",
        '"a", "a", "a"',
        '"<", {1}, 1',
        "absTime(1)",
        '"a=1"',
        '"a", 1',
        '{"a"}',
        "a",
    ]
    try:
        return any(parse(f"{name}({trial})").eval(new_ad()) is not ERROR for trial in trials)
    except classad2.ClassAdException:
        return True


def new_ad() -> Any:
    return classad2.ClassAd()


def assign(ad: Any, name: str, source: Source) -> None:
    if isinstance(source, str):
        ad[name] = parse(source)
    elif source is not None:
        ad[name] = source
    elif name in ad:
        # Not `undefined`, which would keep an unscoped name from reaching the other ad.
        del ad[name]


class Evaluator:
    """One expression, between two ads that hold just the attributes on which it depends."""

    def __init__(self, text: str, own_names: Sequence[str], other_names: Sequence[str]) -> None:
        self._expression = parse(text)
        self._own, self._other = new_ad(), new_ad()
        self._slots = [(self._own, name) for name in own_names]
        self._slots += [(self._other, name) for name in other_names]
        self._held: list[Source] = [None] * len(self._slots)

    def __call__(self, sources: Sequence[Source]) -> Any:
        """Evaluate with these attributes: first the own ones, then the other ad's."""
        held = self._held
        for place, source in enumerate(sources):
            if source != held[place]:
                assign(*self._slots[place], source)
                held[place] = source
        try:
            return self._expression.eval(self._own, self._other)
        except classad2.ClassAdException:  # some functions report bad arguments this way
            return ERROR


def is_true(value: Any) -> bool:
    """Requirements hold for true and for numbers other than zero. Undefined is an int, too."""
    return type(value) in (bool, int, float) and value != 0


def as_number(value: Any) -> float | None:
    is_number = type(value) in (bool, int, float) and value == value
    return float(value) if is_number else None
