"""What the files of a folder were taken for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

#: Not a key as it is: each of these files becomes a pool
POOLS = "pools"
SNAPSHOT = "workload.snapshot"


@dataclass
class Findings:
    folder: Path
    #: The scenario's dotted keys, with a file or a list of files
    keys: dict[str, Any] = field(default_factory=dict)
    #: For each file that a key names, that key and what the file holds
    taken: dict[Path, tuple[str, str]] = field(default_factory=dict)
    #: The other files, each with the reason
    left: dict[Path, str] = field(default_factory=dict)
    #: The keys for which the user must choose among files, each with the cause
    undecided: dict[str, str] = field(default_factory=dict)
    #: The files that show the queue at one moment, each with what it holds
    snapshot: dict[Path, str] = field(default_factory=dict)

    def settle_snapshot(self, is_wanted: bool) -> None:
        for path, what in self.snapshot.items():
            if is_wanted:
                before = self.taken.get(path)
                self.take(path, SNAPSHOT, what)
                self.left.pop(path, None)
                if before:
                    self.taken[path] = f"{before[0]}, {SNAPSHOT}", what
            elif path not in self.taken:
                self.left[path] = f"{what}; to start from it, add --set {SNAPSHOT}=true"

    def take(self, path: Path, key: str, what: str, alone: bool = False) -> None:
        """:param alone: the key takes one file, and not a list"""
        self.taken[path] = key, what
        name = str(path.resolve())
        self.keys[key] = name if alone else [*self.keys.get(key, []), name]

    def account(self, inputs: Collection[Path]) -> dict[str, dict[str, str]]:
        """By name, what became of each file in a run with these inputs. Flags may have a say."""
        taken, left = {}, {}
        # A link to a file that was taken is no further input.
        chosen = set(inputs) - {path.resolve() for path in self.taken}
        for path in sorted({*self.taken, *self.left}):
            key, what = self.taken.get(path, ("", ""))
            if path.resolve() in (inputs if key else chosen):
                taken[path.name] = f"{what} ({key})" if key else "as the settings say"
            elif key:
                left[path.name] = f"{what}, but with these settings the run has no use for it"
            else:
                left[path.name] = self.left[path]
        return {"taken": taken, "left": left}

    def lacking(self, what: str, advice: str) -> str:
        """A message that also says what is there instead."""
        shown = [f"\n  {path.name}: {why}" for path, why in sorted(self.left.items())]
        more = [f"\n  and {len(shown) - 20:,} more"] * (len(shown) > 20)
        heading = ". Left alone:" * bool(shown)
        return "".join([f"{self.folder} gives no {what}; {advice}{heading}", *shown[:20], *more])
