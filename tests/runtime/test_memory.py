import numpy as np
import pytest

import kernelgen as kg
from kernelgen.errors import OutOfMemory
from kernelgen.runtime import kernels
from kernelgen.target import host

MILLION = np.broadcast_to(np.arange(3.0), (1_000_000, 3))


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda: kg.corrcoef(MILLION), "corr_pairs"),
        (lambda: kg.cov(MILLION, layout="lower"), "memmap"),
        (lambda: kg.corr(MILLION.T), "corr_pairs"),
        (lambda: kg.corr(MILLION.T, method="kendall"), "corr_pairs"),
        (lambda: kg.syrk(MILLION), "memmap"),
    ],
)
def test_a_result_that_cannot_fit_is_refused_before_any_work(call, way_out, monkeypatch):
    monkeypatch.setattr(kernels, "load", pytest.fail)
    with pytest.raises(OutOfMemory, match=rf"1000000 x 1000000 float64.* 7\.\d+ TiB.*{way_out}"):
        call()


def test_a_product_that_cannot_fit_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"7\.\d+ TiB, and only .* is free.*memmap"):
        kg.matmul(MILLION, MILLION.T)


def test_a_result_is_refused_by_what_is_free_not_by_what_the_kernel_would_promise(monkeypatch):
    monkeypatch.setattr(host, "free_memory", lambda: 100 << 20)
    with pytest.raises(OutOfMemory, match=r"needs 122.* MiB, and only 100.* MiB is free"):
        kg.corrcoef(MILLION[:4000])
