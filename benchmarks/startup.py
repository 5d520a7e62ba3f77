"""How long a new process takes to give its first correlation, with a cold cache and a warm one.

Run: python benchmarks/startup.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from kernelgen.build import compiler
from kernelgen.target import host

COLD_RUNS, WARM_RUNS = 3, 9
COLD_LIMIT, WARM_LIMIT = 2.0, 0.2  # seconds, beyond the same script without kernelgen
SHAPES = {"30 x 569": (30, 569), "500 x 500": (500, 500)}

DATA = "import numpy as np; x = np.sin(np.arange({0} * {1}, dtype=np.float32)).reshape({0}, {1})"
CALL = "; import kernelgen as kg; assert kg.corrcoef(x)[1, 1] == 1"


def seconds(script: str, cache: str) -> float:
    start = time.perf_counter()
    environment = os.environ | {"KERNELGEN_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    return time.perf_counter() - start


def extra_seconds(data: str, cache: str) -> float:
    return seconds(data + CALL, cache) - seconds(data, cache)


def report(title: str, times: list[float], limit: float) -> bool:
    median = statistics.median(times)
    spread = f"{min(times):.3f} to {max(times):.3f}"
    print(f"{title:24} {median:.3f} s ({spread}), limit {limit} s")
    return median < limit


def main() -> int:
    print(f"{host.description()}; {compiler.find().identity.splitlines()[0]}")
    met = []
    for name, shape in SHAPES.items():
        data = DATA.format(*shape)
        with tempfile.TemporaryDirectory() as root:
            cold = [extra_seconds(data, f"{root}/{run}") for run in range(COLD_RUNS)]
            warm = [extra_seconds(data, f"{root}/0") for _ in range(WARM_RUNS)]
        met.append(report(f"{name}, cold cache", cold, COLD_LIMIT))
        met.append(report(f"{name}, warm cache", warm, WARM_LIMIT))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
