import gc
import signal
import threading
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import kernelgen as kg
from kernelgen.runtime import job
from kernelgen.runtime.watch import watch
from tests import processes


def windows(rows, observations):
    """A huge matrix of unlike rows in little memory."""
    series = np.random.default_rng(0).random(rows + observations - 1, dtype=np.float32)
    return sliding_window_view(series, observations)


def statistics():
    kg.corrcoef(windows(1024, 1 << 22))


def packing():
    x = np.arange(8, dtype=np.float32)  # widened as it is packed, and then used only 8 times
    kg.matmul(
        np.broadcast_to(x[:, None], (8, 1 << 32)), np.broadcast_to(np.arange(8.0), (1 << 32, 8))
    )


def products():
    x = windows(2000, 1 << 18)
    kg.matmul(x, x.T)


@pytest.mark.parametrize("phase", [statistics, packing, products])
def test_ctrl_c_stops_each_phase_and_the_next_call_is_right(phase, ctrl_c, monkeypatch):
    polled, statuses = threading.Event(), []

    def observed(work, call, poll):
        watch(lambda: statuses.append(work()), call, polled.set)

    with monkeypatch.context() as patch, ctrl_c(when=polled.is_set):
        patch.setattr(job, "watch", observed)
        phase()
    assert statuses == [1]  # KG_CANCELLED: the C code gave up, rather than finished
    x = np.random.default_rng(1).normal(size=(700, 1500))
    np.testing.assert_allclose(kg.matmul(x, x.T), x @ x.T, rtol=0, atol=1e-10)


def test_an_error_on_the_working_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        watch(lambda: 1 / 0, SimpleNamespace(cancelled=0))


def test_an_error_while_polling_cancels_the_work_and_waits_for_it():
    call, started, stopped = SimpleNamespace(cancelled=0), [], []

    def work():
        started.append(True)
        processes.wait_until(lambda: call.cancelled)
        time.sleep(0.02)
        stopped.append(True)

    with pytest.raises(ZeroDivisionError):
        watch(work, call, poll=lambda: started and 1 / 0)
    assert stopped


def test_a_second_interrupt_cannot_free_what_the_work_still_uses():
    call, started, released = SimpleNamespace(cancelled=0), [], threading.Event()

    def work():
        started.append(True)
        processes.wait_until(lambda: call.cancelled)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        released.wait(processes.PATIENCE)

    def interrupt(*_):
        if started:
            raise InterruptedError

    def caller():
        workspace = np.zeros(1)
        with pytest.raises(InterruptedError):
            watch(work, call, poll=interrupt)
        return weakref.ref(workspace)

    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        workspace = caller()
        gc.collect()
        assert workspace() is not None
    finally:
        released.set()
        signal.signal(signal.SIGUSR1, previous)
