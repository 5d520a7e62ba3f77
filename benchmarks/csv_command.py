"""`kernelgen corr FILE -o OUT` against pandas on 200 MB of CSV, each as a whole process."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from kernelgen.target import host

BYTES_PER_CELL = 9.5
OURS = "from kernelgen.cli import main; main()"
PANDAS = "import sys, pandas as pd; pd.read_csv(sys.argv[1]).corr().to_csv(sys.argv[2])"


def seconds(program: str, *arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    return time.perf_counter() - start


def compare(folder: Path, columns: int, megabytes: float, repeats: int) -> None:
    table, ours, theirs = (folder / f"{name}.csv" for name in ("table", "ours", "theirs"))
    shape = int(megabytes * 1e6 / BYTES_PER_CELL / columns), columns
    pl.DataFrame(np.random.default_rng(0).standard_normal(shape), orient="row").write_csv(
        table, float_precision=6
    )
    command = OURS, "corr", table, "-o", ours
    seconds(*command)  # Fills the kernel cache.
    times = np.array([(seconds(*command), seconds(PANDAS, table, theirs)) for _ in range(repeats)])
    got, expected = (pd.read_csv(path, index_col=0).to_numpy() for path in (ours, theirs))
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-12)
    (our_time, their_time), ratios = np.median(times, axis=0), times[:, 1] / times[:, 0]
    print(
        f"{columns} columns, {table.stat().st_size / 1e6:.0f} MB: kernelgen {our_time:.2f} s, "
        f"pandas {their_time:.2f} s, {their_time / our_time:.2f}x "
        f"({ratios.min():.2f} to {ratios.max():.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, nargs="+", default=[20, 2000])
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"{host.description()}, pandas {pd.__version__}, polars {pl.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        for columns in options.columns:
            compare(Path(folder), columns, options.megabytes, options.repeats)


if __name__ == "__main__":
    main()
