"""Time and peak memory beside NumPy's, and how they grow with each dimension in turn.

python benchmarks/growth.py            ten times each dimension
python benchmarks/growth.py --large    peak memory on the large correlations

Each measurement has a process of its own. Memory is the peak beyond the input, result included.
"""

import argparse
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

import kernelgen as kg

CALLS = {
    "np.corrcoef": np.corrcoef,
    "corrcoef": kg.corrcoef,
    "corrcoef, lower float32": lambda x: kg.corrcoef(x, dtype="float32", layout="lower"),
    "corr, 5% gaps": lambda x: kg.corr(x.T, progress=False),
    "corr, Spearman": lambda x: kg.corr(x.T, method="spearman", progress=False),
    "corr_pairs, top 10": lambda x: kg.corr_pairs(x.T, top_k=10, progress=False),
    "syrk": kg.syrk,
    "matmul": kg.matmul,
    "einsum": lambda a, b: kg.einsum("mak,kn->nam", a.reshape(-1, 10, a.shape[1]), b),
}
USUAL = 1000
LARGE = [(9000, 9000), (3001, 7001), (2000, 2000), (4000, 1000), (10000, 100), (50, 200000)]


def measure(name, shape):
    shapes = [shape] if len(shape) == 2 else [shape[::2], shape[:0:-1]]
    rng = np.random.default_rng(0)
    operands = [rng.standard_normal(sides, dtype=np.float32) for sides in shapes]
    if "gaps" in name:
        operands[0][operands[0] > 1.645] = np.nan
    process, done = psutil.Process(), threading.Event()
    kg.corrcoef(np.eye(3))  # loads the libraries, which are no part of the job
    peak = base = process.memory_info().rss

    def watch():
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = CALLS[name](*operands)
    done.set()
    watcher.join()
    peak = max(peak, process.memory_info().rss)
    del result
    start = time.perf_counter()
    CALLS[name](*operands)
    return time.perf_counter() - start, (peak - base) / 2**20


def apart(name, shape):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, shape).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    if parser.parse_args().large:
        for shape in LARGE:
            peaks = (f"{name} {apart(name, shape)[1]:.0f} MiB" for name in list(CALLS)[:3])
            print(shape, "; ".join(peaks), flush=True)
        return
    for name in list(CALLS)[1:]:
        usual = (USUAL,) * (3 if name in ("matmul", "einsum") else 2)
        seconds, memory = apart(name, usual)
        print(f"{name} {usual}: {seconds * 1e3:.1f} ms, {memory:.0f} MiB", flush=True)
        for axis in range(len(usual)):
            shape = tuple(side * (10 if n == axis else 1) for n, side in enumerate(usual))
            later, larger = apart(name, shape)
            work = 100 if len(usual) == 2 and axis == 0 else 10
            print(
                f"    {shape}: {work}x the work, {later / seconds:.1f}x the time, {larger:.0f} MiB"
            )


if __name__ == "__main__":
    main()
