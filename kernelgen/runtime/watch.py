"""Long calls into C that Ctrl-C can stop."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

# A job that may take longer runs on its own thread, so that the caller's can take Ctrl-C.
LONG_CYCLES = 60e6
POLL_SECONDS = 0.05


def watch(work: Callable[[], Any], call: Any, poll: Callable[[], None] | None = None) -> None:
    """Runs `work` on another thread while this one stays able to take an exception.

    An exception cancels `call`, the `kg_call` of the work. `poll` is called while it lasts.
    """
    # Plain locks, since an Event's own lock can be left held by an interrupt.
    working, unfinished = threading.Lock(), threading.Lock()
    unfinished.acquire()
    failures: list[BaseException] = []

    def run(_callers: object) -> None:
        with working:
            try:
                if not call.cancelled:
                    work()
            except BaseException as error:
                failures.append(error)
        unfinished.release()

    try:
        try:
            # The callers' frames own the arrays and the workspace. Held by the thread, they
            # outlive the C call even if a second interrupt cuts short the wait below.
            threading.Thread(target=run, args=(sys._getframe(1),), name="kernelgen").start()
        except RuntimeError:  # no thread can be started
            run(None)
        while not unfinished.acquire(timeout=POLL_SECONDS):
            if poll:
                poll()
    except BaseException:
        call.cancelled = 1
        while working.locked():
            with contextlib.suppress(KeyboardInterrupt):
                time.sleep(0.001)
        raise
    if failures:
        raise failures.pop()
