"""The progress bar of a long call."""

import sys
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from kernelgen.runtime.job import Progress

QUIET_SECONDS = 1.0  # before a bar that nobody asked for appears


def _is_watched() -> bool:
    """Whether this is a terminal or a notebook."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return True
    return sys.stderr is not None and sys.stderr.isatty()


class _Bar:
    """One line of standard error, redrawn after a carriage return as notebooks also allow."""

    WIDTH = 30

    def __init__(self, asked: bool) -> None:
        self._asked, self._began, self._line = asked, time.monotonic(), ""

    def __call__(self, done: float) -> None:
        elapsed = time.monotonic() - self._began
        if not (self._asked or (elapsed > QUIET_SECONDS and _is_watched())):
            return
        left = f", {elapsed * (1 - done) / done:.0f} s left" if 0 < done < 1 else ""
        line = f"correlating [{'#' * int(done * self.WIDTH):{self.WIDTH}}] {done:.0%}{left}"
        if line != self._line:
            print(f"\r{line:{len(self._line)}}", end="", file=sys.stderr, flush=True)
            self._line = line

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line:
            ending = "\n" if self._asked else f"\r{' ' * len(self._line)}\r"
            print(ending, end="", file=sys.stderr, flush=True)


def ignore(done: float) -> None:
    """The progress function of a call that shows none."""


def reporter(progress: Any) -> AbstractContextManager[Progress]:
    """A function to call with the fraction that is done."""
    if progress is None or progress is True:
        return _Bar(asked=bool(progress))
    if progress is False or callable(progress):
        return nullcontext(ignore if progress is False else progress)
    raise TypeError(f"progress must be None, True, False or a function, not {progress!r}")
