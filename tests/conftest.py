"""One kernel cache for the whole session, and none of the developer's own settings."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading

import hypothesis
import pytest

from tests import processes

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # an xdist worker inherits the environment made here
        return
    scratch = tempfile.TemporaryDirectory(prefix="kernelgen-tests-")
    environment = pytest.MonkeyPatch()
    config.add_cleanup(scratch.cleanup)
    config.add_cleanup(environment.undo)
    cache = os.environ.get("KERNELGEN_CACHE_DIR") or os.path.join(scratch.name, "cache")
    for name in [name for name in os.environ if name.startswith("KERNELGEN_")]:
        environment.delenv(name)
    environment.setenv("KERNELGEN_CACHE_DIR", os.path.abspath(os.path.expanduser(cache)))
    environment.setenv("XDG_CONFIG_HOME", os.path.join(scratch.name, "config"))  # saved tuning
    # Subprocesses import this checkout, wherever they run.
    environment.setenv("PYTHONPATH", str(config.rootpath), prepend=os.pathsep)


@pytest.fixture(scope="session")
def require_tool():
    """`require_tool("clang")` is its path. Without it the test skips, or under CI fails."""

    def require(name):
        if path := shutil.which(name):
            return path
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{name} is not installed")

    return require


@pytest.fixture
def ctrl_c():
    """`with ctrl_c(when=condition):` sends a real SIGINT once it holds; the block must stop."""

    @contextlib.contextmanager
    def interrupted(when):
        over = threading.Event()

        def press():
            processes.wait_until(lambda: over.is_set() or when())
            if not over.is_set():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        presser = threading.Thread(target=press)
        try:
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                presser.start()
                yield
        finally:
            over.set()
            presser.join()

    # A shell that starts the tests in the background has them ignore the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield interrupted
    signal.signal(signal.SIGINT, previous)
