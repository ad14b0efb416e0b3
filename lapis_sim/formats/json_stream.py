"""Walking through a JSON file that is too large to hold."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from lapis_sim.support import bounds
from lapis_sim.support.errors import InputError

#: At least so many characters lie ahead in the buffer, unless the file ends
_AHEAD = 1 << 18
_BLANKS = re.compile(r"\s*")
_decode = json.JSONDecoder(strict=False).raw_decode


class JsonStream:
    """Whoever loops over `members` or `items` must read each value before the next turn."""

    def __init__(self, path: Path, file: IO[str]) -> None:
        self._path, self._file = path, file
        self._text, self._at = "", 0
        #: The number of the line at a place in the buffer
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        """That on which the next value begins."""
        self.peek()
        return self._line_at(self._at)

    def _line_at(self, place: int) -> int:
        self._line += self._text.count("\n", self._counted, place)
        self._counted = place
        return self._line

    def _read(self, size: int) -> bool:
        if more := self._file.read(size):
            self._line_at(self._at)
            self._text, self._at, self._counted = self._text[self._at :] + more, 0, 0
        return bool(more)

    def peek(self) -> str:
        """The first character of what comes next; empty at the end."""
        while True:
            blanks = _BLANKS.match(self._text, self._at)
            self._at = blanks.end() if blanks else self._at
            if len(self._text) - self._at >= _AHEAD or not self._read(4 * _AHEAD):
                return self._text[self._at : self._at + 1]

    def _take(self, *expected: str) -> str:
        if (found := self.peek()) not in expected:
            cause = "it ends too soon" if not found else f"expected {' or '.join(expected)}"
            raise InputError.at(self._path, self.line, f"the JSON is malformed: {cause}")
        self._at += 1
        return found

    def items(self, opening: str = "[", closing: str = "]") -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take(",", closing) == ",":
            yield

    def members(self) -> Iterator[str]:
        for _ in self.items("{", "}"):
            name = self.value()
            self._take(":")
            yield str(name)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._at = _decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                size = len(self._text)
                may_go_on = error.pos > size - _AHEAD // 2 or error.msg.startswith("Unterminated")
                if not (may_go_on and size < bounds.SETTINGS and self._read(size)):
                    cause = f"the JSON is malformed: {error.msg.lower().removesuffix(' at')}"
                    raise InputError.at(self._path, self._line_at(error.pos), cause) from None
            except (RecursionError, ValueError):
                cause = "the JSON nests too deeply, or has too long a number"
                raise InputError.at(self._path, self.line, cause) from None

    def object_without(self, bulky: str) -> Any:
        """The next value. Its list of that name is never held whole, if it is long."""
        if self.peek() != "{":
            return self.value()
        try:
            found, self._at = _decode(self._text, self._at)
        except (ValueError, RecursionError):
            found = {}
            for name in self.members():
                for _ in self.items() if name == bulky and self.peek() == "[" else [None]:
                    found[name] = self.value()
        found.pop(bulky, None)
        return found
