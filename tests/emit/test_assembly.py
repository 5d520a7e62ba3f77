"""The K loops hold every value in a register, and multiply exactly as often as they must."""

import re
import subprocess

import pytest

import kernelgen as kg
from kernelgen.build import compiler
from kernelgen.emit import unit
from kernelgen.emit.microkernel import Microkernel
from kernelgen.planning import microtile
from kernelgen.spec import Kernel, Storage
from kernelgen.target import host
from kernelgen.target.isa import ISAS

COMPILERS = {
    "x86_64": ("gcc-11", "gcc-12", "clang"),
    "aarch64": ("aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu"),
}
VECTOR = re.compile(r"%[xyz]mm|\b[vqds]\d+\b")
MULTIPLY = re.compile(r"\b(vfmadd|v?mulp[sd]|fmla|v?pmadd|vpdp|sdot|smull\s)")


def kernels(profile):
    """One for each kind of step that the profile can be given."""

    def kernel(kind, arithmetic, stored, dot=None, sums=None, **more):
        step, stored = next(microtile.candidates(profile, kind, arithmetic, dot)), Storage(stored)
        sums = sums or arithmetic
        return Kernel("matmul", "any", profile.isa, step, stored, stored, stored, sums, **more)

    product = {"direct": True, "blends": True}
    pearson = {"sums": "float64", "prologue": "standardise", "epilogue": "correlation"}
    for real, paired in (("float64", "complex128"), ("float32", "complex64")):
        for strided in (False, True):
            yield kernel("fma", real, real, strided=strided, **product)
            yield kernel("complex", real, paired, strided=strided, **product)
        yield kernel("fma", real, real, **pearson)
        if profile.add_pipes:
            yield kernel("winograd", real, real, **pearson)
    for dot in profile.instruction_set.dots:
        if dot.feature in (None, *profile.extensions) or profile.isa == "avx2":
            yield kernel("integer", "int32", "float64", dot, **pearson)


def cases():
    shipped = (kernel for name in kg.Profile.shipped() for kernel in kernels(kg.Profile.load(name)))
    for kernel in dict.fromkeys(shipped):
        for command in COMPILERS[ISAS[kernel.isa].machine or "x86_64"]:
            yield pytest.param(kernel, command, id=f"{kernel.name}-{kernel.prologue}-{command}")


def microkernels_alone(kernel, names):
    """The source up to the packers, which take nearly all of the time to compile."""
    head = unit.source(kernel).partition("/* ---- Decoding")[0]
    return f"{head}void (*kept[])(void) = {{{', '.join(f'(void (*)(void)){n}' for n in names)}}};"


def loops(body):
    """The instructions of each loop that has no other inside it."""
    for match in re.finditer(r"^(\.L\w+):(?=((?:(?!^\.L\w+:).)*?)[ \t]\1$)", body, re.S | re.M):
        yield [line.strip() for line in match[2].splitlines()]


def spills(body, loop):
    framed = "%rsp, %rbp" in body or "x29, sp" in body  # or else these hold ordinary addresses
    stack = ["(%rsp", "[sp", *["(%rbp", "[x29"] * framed]
    return [line for line in loop if VECTOR.search(line) and any(base in line for base in stack)]


def multiplications(kernel, vectors):
    """In four steps."""
    step = kernel.step
    if step.kind == "complex" and kernel.isa == "portable":  # it changes signs by multiplying
        return 4 * vectors * (2 * step.columns + 1)
    if step.kind == "winograd" and vectors == step.vectors:
        plain_columns = step.columns - (vectors == 2)
        return 2 * (vectors * step.columns + plain_columns)
    return 4 * vectors * step.columns * step.parts


@pytest.mark.skipif(host.machine() != "x86_64", reason="the compilers are named as on x86")
@pytest.mark.parametrize(("kernel", "command"), list(cases()))
def test_the_k_loop_neither_spills_nor_multiplies_in_vain(kernel, command, require_tool):
    require_tool(command.split()[0])
    cc, functions = compiler.identify(command), Microkernel(kernel).kernels
    flags = [*cc.flags(ISAS[kernel.isa], unit.flags(kernel)), "-w"]
    done = subprocess.run(
        [*cc.command, *flags, "-S", "-xc", "-", "-o", "-"],
        input=microkernels_alone(kernel, [function.name for function in functions]),
        capture_output=True, text=True, check=False,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    for function in functions:
        body = re.search(rf"^{function.name}:.*?^\s*\.size", done.stdout, re.S | re.M)[0]
        count, loop = max((len(MULTIPLY.findall(" ".join(loop))), loop) for loop in loops(body))
        steps = 1 if kernel.strided else function.unroll
        vectors = function.rows // kernel.step.lanes
        assert count == multiplications(kernel, vectors) * steps // 4
        # Portable C cannot pin registers, and on x86 its tile fills all sixteen.
        assert kernel.isa == "portable" or not spills(body, loop)
