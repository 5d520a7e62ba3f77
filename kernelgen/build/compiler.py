"""Finding and running the system's C compiler."""

import contextlib
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernelgen.errors import BuildError, CompilerNotFound
from kernelgen.target import host
from kernelgen.target.isa import Isa

TIMEOUT_SECONDS = 120
VERSION_TIMEOUT_SECONDS = 20

# Never -ffast-math, which flushes subnormals for the whole process, and never CFLAGS.
# Under -std=c11 gcc emits no FMA without -ffp-contract=fast.
COMMON_FLAGS = (
    "-std=c11",
    "-O2",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-falign-loops=32",
    "-fPIC",
    "-pthread",
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # what --version prints

    @property
    def is_clang(self) -> bool:
        return "clang" in self.identity

    def flags(self, isa: Isa, extra: Sequence[str] = ()) -> list[str]:
        return [*COMMON_FLAGS, *isa.flags, *(() if self.is_clang else isa.gcc_flags), *extra]

    def run(self, arguments: Sequence[str], folder: Path) -> None:
        """Run in `folder`, so that no path of the user's is ever an argument."""
        status, output = _execute([*self.command, *arguments], TIMEOUT_SECONDS, folder)
        if status:
            lines = output.strip().splitlines()
            cause = next((line for line in lines if "error" in line), " ".join(lines[-2:]))
            raise BuildError(
                f"{shlex.join(self.command)} failed with status {status}: {cause or 'no message'}. "
                "kernelgen needs gcc 9 or clang 10, or later; set CC to choose another compiler."
            )


def _execute(command: list[str], timeout: float, folder: Path | None = None) -> tuple[int, str]:
    # Its own session lets one signal end the compiler and every program that it started.
    with subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise BuildError(
                f"{command[0]} did not finish in {timeout} s. Set CC to another compiler."
            ) from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output


@cache
def identify(command: str) -> Compiler | None:
    """The compiler that a shell-style command names, if it is installed."""
    program, *arguments = [command] if shutil.which(command) else shlex.split(command)
    path = shutil.which(program)
    if path is None:
        return None
    words = (os.path.abspath(path), *arguments)
    try:
        status, output = _execute([*words, "--version"], VERSION_TIMEOUT_SECONDS)
    except OSError as error:
        raise CompilerNotFound(f"{command} cannot be started: {error}") from None
    if status:
        raise CompilerNotFound(f"`{command} --version` failed. Set CC to a working compiler.")
    return Compiler(words, output)


def find(machine: str | None = None) -> Compiler:
    """A compiler for `machine`, by default this one."""
    if machine not in (None, host.machine()):
        candidates = [f"{machine}-linux-gnu-gcc", f"clang --target={machine}-linux-gnu"]
        problem = f"no compiler for {machine} on PATH (tried {', '.join(candidates)}). Install one."
    elif chosen := os.environ.get("CC", "").strip():
        candidates = [chosen]
        problem = f"CC is {chosen!r}, which is not a program on PATH. Correct it or unset it."
    else:
        candidates = ["cc", "gcc", "clang"]
        problem = (
            "no C compiler on PATH (tried cc, gcc, clang). Install one, set CC, "
            'or run pip install ".[compiler]" in the kernelgen folder.'
        )
        if importlib.util.find_spec("ziglang"):
            candidates.append(shlex.join([sys.executable, "-m", "ziglang", "cc"]))
    compiler = next(filter(None, map(identify, candidates)), None)
    if compiler is None:
        raise CompilerNotFound(problem)
    return compiler
