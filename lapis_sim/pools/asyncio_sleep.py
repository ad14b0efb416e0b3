"""Just enough of an asyncio loop for `asyncio.sleep` to work in a trio task."""

import asyncio
import sys
from collections.abc import Generator
from pathlib import Path
from traceback import walk_tb
from typing import Any, NoReturn

import trio

_ASYNCIO = Path(asyncio.__file__).parent


class Unsupported(BaseException):
    """Needs a real loop. It is no `Exception`, so that a controller cannot log it and carry on."""


class _Sleep:
    """Both the future and the timer of one `asyncio.sleep`."""

    delay: float
    result: Any

    def __await__(self) -> Generator[Any, Any, Any]:
        yield from trio.sleep(self.delay).__await__()
        return self.result

    def cancel(self) -> None:
        pass


class SleepOnlyLoop:
    def time(self) -> float:
        return trio.current_time()

    def create_future(self) -> _Sleep:
        if sys._getframe(1).f_code is not asyncio.sleep.__code__:
            raise Unsupported("create_future")
        return _Sleep()

    def call_later(self, delay: float, _: object, *arguments: Any) -> _Sleep:
        if not (arguments and isinstance(sleep := arguments[0], _Sleep)):
            raise Unsupported("call_later")
        sleep.delay, sleep.result = delay, arguments[1]
        return sleep

    def __getattr__(self, name: str) -> NoReturn:
        raise Unsupported(name)


def lacking_feature(error: BaseException) -> str | None:
    """The part of asyncio that failed for want of a real loop, if that is what the error means."""
    if isinstance(error, Unsupported | RuntimeError):
        for frame, _ in walk_tb(error.__traceback__):
            if Path(frame.f_code.co_filename).parent == _ASYNCIO:
                return f"asyncio.{frame.f_code.co_qualname.partition('.')[0]}"
    return f"the asyncio loop's {error}" if isinstance(error, Unsupported) else None
