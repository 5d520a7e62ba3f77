"""Fresh Python processes, for faults that would spoil the one that runs the tests."""

import os
import shlex
import subprocess
import sys
import textwrap
import time

PATIENCE = 240  # seconds after which a process counts as hung

PRELUDE = """
import os, sys, threading, time
import numpy as np
import kernelgen as kg

def correlates(shape=(12, 40)):
    x = np.random.default_rng(1).normal(size=shape)
    np.testing.assert_allclose(kg.corrcoef(x), np.corrcoef(x), rtol=0, atol=2e-13)
"""


def start(script, wrapper=(), **variables):
    """Runs the prelude and `script`. A variable that is None is taken out of the environment."""
    environment = os.environ | variables
    return subprocess.Popen(
        [*wrapper, sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """What the process printed. It must succeed."""
    with process:
        try:
            output, _ = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output


def run(script, wrapper=(), **variables):
    return finish(start(script, wrapper, **variables))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def fake_compiler(path, body):
    """A program that answers --version, and otherwise runs these shell commands."""
    version = 'case "$1" in --version) echo fake 1.0; exit;; esac'
    path.write_text(f"#!/bin/sh\n{version}\n{body}\n")
    path.chmod(0o755)
    return path


def hanging_compiler(folder):
    """A compiler whose own child never ends, and a function that gives that child's id."""
    record = folder / "child"
    quoted = shlex.quote(str(record))
    body = f"sleep {PATIENCE} & echo $! > {quoted}.new; mv {quoted}.new {quoted}; wait"

    def child():
        wait_until(record.exists)
        return int(record.read_text())

    return fake_compiler(folder / "hanging", body), child
