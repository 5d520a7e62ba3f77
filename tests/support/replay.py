"""Running the public functions with every job replayed by a standalone C program.

That program can be sanitized or emulated, and it puts each array against a guard page.
"""

import dataclasses
import os
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np

import kernelgen as kg
from kernelgen.build import compiler
from kernelgen.emit import environment, unit
from kernelgen.runtime import kernels
from kernelgen.runtime.job import Job
from kernelgen.target import host
from kernelgen.target.isa import ISAS

WARNINGS = ("-Wall", "-Wextra", "-Werror")
_DRIVER = Path(__file__).with_suffix(".h")

# The integer instructions in plain C, lane by lane, after Intel's descriptions of them.
_DOT = """
#define PART(type, x, n) ((int32_t)(type)((uint32_t)(x) >> 8 * sizeof(type) * (n)))
#define WORDS(x, y, n) ((uint32_t)(PART(int16_t, x, n) * PART(int16_t, y, n)))
#define BYTES(x, y, n) (PART(uint8_t, x, n) * PART(int8_t, y, n) + PART(uint8_t, x, n + 1) * PART(int8_t, y, n + 1))
#define HALF(c, x, y, n) ((uint32_t)(uint16_t)(PART(int16_t, c, n) + max(-32768, min(32767, BYTES(x, y, 2 * n)))))
APART int32_t dot_lane(int32_t c, int32_t x, int32_t y) { return (int32_t)(%s); }
#define DOT(c, x, y) do { __typeof__(c) t = c, u = x, v = y; \\
    for (size_t n = 0; n < sizeof t / 4; n++) { t[n] = dot_lane(t[n], u[n], v[n]); } c = t; } while (0)
"""  # noqa: E501
_PLAIN_DOTS = {
    "words": lambda _: _DOT % "c + WORDS(x, y, 0) + WORDS(x, y, 1)",
    "bytes": lambda _: _DOT % "HALF(c, x, y, 0) | HALF(c, x, y, 1) << 16",
    "vnni_words": lambda _: _DOT % "c + WORDS(x, y, 0) + WORDS(x, y, 1)",
    "vnni_bytes": lambda _: _DOT % "(uint32_t)c + BYTES(x, y, 0) + BYTES(x, y, 2)",
}


class Target(NamedTuple):
    profile: str
    compiler: str
    flags: tuple[str, ...] = ()
    emulator: tuple[str, ...] = ()
    plain: bool = False  # the profile's geometry, in the portable vocabulary and the host's flags


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="kernelgen-replay-")


def _execute(command, **options):
    done = subprocess.run(command, capture_output=True, check=False, **options)
    assert done.returncode == 0, f"status {done.returncode}: {done.stderr.decode()[:4000]}"
    return done.stdout


@cache
def _program(target, kernel):
    isa, extra = ISAS[kernel.isa], unit.flags(kernel)
    source = unit.source(kernel)
    if target.plain:
        with (
            mock.patch.dict(ISAS, {isa.name: dataclasses.replace(isa, vocabulary="portable")}),
            mock.patch.object(unit, "macros", lambda name: _PLAIN_DOTS | environment.macros(name)),
        ):
            source, isa, extra = unit.source(kernel), host.best_isa(), ["-Wno-psabi"]
    folder, cc = Path(tempfile.mkdtemp(dir=_folder().name)), compiler.identify(target.compiler)
    (folder / "kernel.c").write_text(f'{source}#include "{_DRIVER}"\n')
    (folder / "pool.c").write_text(environment.render("pool.c.j2"))
    flags = [*cc.flags(isa, extra), *WARNINGS, "-D_DEFAULT_SOURCE", *target.flags]
    _execute([*cc.command, *flags, "kernel.c", "pool.c", "-o", "replay", "-lm"], cwd=folder)
    return folder / "replay"


def _span(array):
    """The bytes from an array's lowest element to its highest, and where its first one is."""
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    origin = -sum(reach for reach in reaches if reach < 0)
    ffi = kernels.interface().ffi
    start = ffi.cast("char *", array.ctypes.data - origin)
    return ffi.buffer(start, sum(map(abs, reaches)) + array.itemsize), origin


def _replay(target, job, a, b, c, fields=None, progress=None):
    ffi, problem = kernels.interface().ffi, job.plan.problem
    call, nothing = ffi.new("kg_call *", dict(fields or {})), bytearray()

    def doubles(address, count):
        return (ffi.buffer(address, 8 * count) if address else nothing), 0

    statistics = ffi.typeof("enum kg_statistic").relements["KG_STATISTICS"]
    pieces = [
        (ffi.buffer(job._job), 0),
        (ffi.buffer(call), 0),
        (ffi.buffer(job._job.product, job._job.products * ffi.sizeof("kg_product")), 0),
        _span(a),
        _span(b),
        doubles(call.weights, problem.k),
        doubles(call.b_stats, statistics * call.b_stats_stride),
        doubles(call.a_stats, statistics * call.a_stats_stride),
        _span(c) if job.plan.kernel.multiplies else (nothing, 0),
    ]
    sizes = np.array([(len(data), origin) for data, origin in pieces], np.uint64)
    given = b"".join([sizes.tobytes(), *(data[:] for data, _ in pieces)])
    command = [*target.emulator, _program(target, job.plan.kernel)]
    variables = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    first, second = (
        _execute([*command, side], input=given, env=variables) for side in ("start", "end")
    )
    assert first == second, "the result depends on where the arrays lie"
    (table, _), (result, _) = pieces[-2:]
    table[:], result[:] = first[: len(table)], first[len(table) :]


@contextmanager
def on(target):
    """Inside this block the public functions plan for the target, and run on it."""
    # Jobs are remembered by their settings, so the name keeps these apart from real ones.
    # With so small an L3, small jobs too write their packed sums past the cache.
    profile = dataclasses.replace(kg.Profile.load(target.profile), name="replayed", l3_kib=256)
    unloaded = SimpleNamespace(run=None, workspace=lambda job: 0)
    with (
        mock.patch.object(kernels, "load", return_value=unloaded),
        mock.patch.object(Job, "run", lambda *given, **named: _replay(target, *given, **named)),
        kg.config(profile=profile, threads=3),
    ):
        yield
