"""Long calls into C that Ctrl-C can stop."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

# A job that may take longer runs on its own thread, so that the caller's can take Ctrl-C.
LONG_CYCLES = 60e6
POLL_SECONDS = 0.05


def watch(work: Callable[[], Any], call: Any, poll: Callable[[], None] | None = None) -> None:
    """Runs `work` on another thread while this one stays able to take an exception.

    An exception cancels `call`, the `kg_call` of the work. `poll` is called while it lasts.
    """
    claim, finished = threading.Lock(), threading.Event()

    def run_once() -> None:
        if claim.acquire(blocking=False):
            try:
                work()
            finally:
                finished.set()

    try:
        try:
            threading.Thread(target=run_once, name="kernelgen").start()
        except RuntimeError:  # no thread can be started
            run_once()
        while not finished.wait(POLL_SECONDS):
            if poll:
                poll()
    except BaseException:
        call.cancelled = 1
        # The arrays and the workspace must outlive the C call, whatever else arrives.
        while not (finished.is_set() or claim.acquire(blocking=False)):
            with contextlib.suppress(KeyboardInterrupt):
                finished.wait()
        raise
