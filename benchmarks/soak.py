"""Random calls against extended precision, many more than the test suite makes.

Run it from the repository's root: python -m benchmarks.soak [--calls N] [--first SEED]
"""

import argparse
import sys
import time
import traceback

from tests.support import random_calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first call")
    options = parser.parse_args()
    failures, start = 0, time.monotonic()
    for done, seed in enumerate(range(options.first, options.first + options.calls), 1):
        try:
            random_calls.check(seed, random_calls.WIDE)
        except Exception as error:
            failures += 1
            caller = traceback.extract_tb(error.__traceback__)[2].name
            print(f"seed {seed}, {caller}: {error!r:.200}", flush=True)
        if done % 1000 == 0 or done == options.calls:
            print(f"{done} calls, {failures} failed, {time.monotonic() - start:.0f} s", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
