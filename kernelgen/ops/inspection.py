"""`kg.plan`: what a call would do, with nothing allocated, compiled or run."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from kernelgen import settings as scoped
from kernelgen.build import library
from kernelgen.emit import unit
from kernelgen.ops import (
    arrays,
    contraction,
    einsum,
    fast,
    layouts,
    pearson,
    products,
    standardised,
    survey,
)
from kernelgen.ops.arrays import DType
from kernelgen.ops.contraction import Tensor
from kernelgen.ops.report import Report
from kernelgen.ops.standardised import Findings
from kernelgen.planning import planner, reasons
from kernelgen.planning.problem import IntegerRange, Plan
from kernelgen.settings import Settings
from kernelgen.target import gpu
from kernelgen.target.profile import Profile

DEFAULT_SHAPES = {
    "corr": (9000, 9000),
    "cov": (9000, 9000),
    "matmul": (4096, 4096, 4096),
    "gemm": (4096, 4096, 4096),
    "syrk": (4096, 4096),
    "einsum": (),
}
DEFAULT_EXTENT = 64
MAX_ELEMENTS = 1 << 44  # of one operand


class Request(NamedTuple):
    operation: str
    shape: tuple[int, ...]
    dtype: DType
    result: DType | None = None
    precision: str = "double"
    algorithm: str = "classical"
    spread: int | None = None
    subscripts: str | None = None


def plan(
    operation: str,
    *,
    shape: Sequence[int] | None = None,
    dtype: npt.DTypeLike = "float64",
    profile: Profile | str | os.PathLike[str] | None = None,
    threads: int | None = None,
    result_dtype: npt.DTypeLike | None = None,
    precision: str = "double",
    algorithm: str = "classical",
    spread: int | None = None,
    subscripts: str | None = None,
) -> Report:
    """The plan for an operation on C-order arrays of ordinary data.

    `shape` is (variables, observations) for "corr" and "cov", (m, n, k) for "matmul" and "gemm",
    (n, k) for "syrk", and for "einsum" the extents of the `subscripts` in alphabetical order.
    `spread` says that the data holds whole numbers, at most that far apart within a variable.
    """
    if operation not in DEFAULT_SHAPES:
        raise ValueError(f"operation must be one of {', '.join(DEFAULT_SHAPES)}, not {operation!r}")
    usual = DEFAULT_SHAPES[operation] or (DEFAULT_EXTENT,) * len(_letters(subscripts))
    extents = usual if shape is None else tuple(map(operator.index, shape))
    if len(extents) != len(usual) or min(extents) < 1:
        raise ValueError(f"{operation} takes a shape of {len(usual)} positive extents, not {shape}")
    title = f"{subscripts or operation} {'x'.join(map(str, extents))}"
    if profile in gpu.NAMES:
        return _gpu_report(
            title, "matmul" if operation == "gemm" else operation, extents, dtype, str(profile)
        )
    current = settings_for(profile, threads)
    result = None if result_dtype is None else np.dtype(result_dtype)
    request = Request(
        operation, extents, np.dtype(dtype), result, precision, algorithm, spread, subscripts
    )
    made = make(request, current)
    kernel, s = made.kernel, made.schedule
    return Report(
        f"{title} {request.dtype}",
        kernel.name,
        (kernel.step.rows, kernel.step.columns),
        (s.block_m, s.block_n, s.block_k),
        reasons.explain(made, current),
        lambda: unit.source(kernel),
        lambda: library.assemble(
            unit.source(kernel), current.profile.instruction_set, unit.flags(kernel)
        ),
    )


def _gpu_report(
    title: str, operation: str, shape: tuple[int, ...], dtype: Any, profile: str
) -> Report:
    from kernelgen.ops import cuda

    made = cuda.plan(operation, shape=shape, dtype=dtype, profile=profile)
    return Report(
        f"{title} {made.kernel.storage}", made.name, made.microtile, made.blocking, made.choices,
        lambda: made.source, lambda: made.assembly,
    )  # fmt: skip


def settings_for(profile: Any, threads: int | None = None) -> Settings:
    """Another machine's plan is for that machine's threads, unless told otherwise."""
    current = scoped.current().replace(profile=profile)
    if threads is None and profile is not None and current.profile.name != "host":
        threads = min(current.profile.threads, scoped.MAX_THREADS)
    return current.replace(threads=threads)


def make(request: Request, current: Settings) -> Plan:
    operation, shape, dtype = request[:3]
    products.check_algorithm(request.algorithm)
    if operation in ("corr", "cov"):
        return _correlation(request, current)
    if contraction.result_type(dtype) is None:
        raise TypeError(f"no kernel multiplies {dtype}: NumPy would take the call")
    if operation == "einsum":
        return _einsum(request, current)
    m, n, k = shape if len(shape) == 3 else (shape[0], *shape)
    a, b, c = _fresh((m, k), dtype), _fresh((k, n), dtype), _fresh((m, n), dtype)
    if request.algorithm == "fast" and fast.pays(current, *shape):
        columns = (b.shape[::-1], b.strides[::-1], dtype)
        first, second = (a[:3], None) if operation == "syrk" else (columns, a[:3])
        recipe = fast.recipe("syrk" if operation == "syrk" else "matmul", dtype)
        return planner.plan(standardised.problem(recipe, first, second, c[:3], Findings()), current)
    if operation == "syrk":
        return products.syrk_plan(a, c[:3], False, current)
    return contraction.plan(contraction.dims_of((a, b, c), ("mk", "kn", "mn")), (a, b, c), current)[
        0
    ]


def _fresh(shape: tuple[int, ...], dtype: DType) -> Tensor:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"an array of shape {shape} is past the limit of 2**44 elements")
    return Tensor.fresh(shape, dtype)


def _correlation(request: Request, current: Settings) -> Plan:
    (n, k), dtype = request.shape, request.dtype
    result = request.result or np.result_type(dtype, np.float64)
    if not arrays.stores(result) or (result.kind == "c") != (arrays.served(dtype).parts == 2):
        raise TypeError(f"no kernel stores the result of {dtype} input as {result}")
    recipe = pearson.recipe(request.operation, request.precision)
    a, c = _fresh((n, k), dtype)[:3], _fresh(layouts.shape("full", n), result)[:3]
    known = standardised.UNMEASURED
    if standardised.worth_surveying(np.broadcast_to(np.zeros((), dtype), (n, k)), n, current):
        whole = {"b": 1, "i": 255, "u": 255}.get(dtype.kind) if dtype.itemsize == 1 else None
        spread = whole if request.spread is None else request.spread
        integers = None if spread is None or dtype.kind == "c" else IntegerRange(*[spread] * 3)
        known = Findings(integers=integers)
        if standardised.worth_examining((n, k), recipe, current):
            known = standardised.examination(known, survey.ordinary(k), survey.ordinary(k), recipe)
    return planner.plan(standardised.problem(recipe, a, None, c, known), current)


def _letters(subscripts: str | None) -> list[str]:
    if not subscripts or subscripts.count(",") != 1 or "." in subscripts:
        raise ValueError('einsum needs the subscripts of two operands, such as "adb,cd->cba"')
    return sorted(set(filter(str.isalpha, subscripts)))


def _einsum(request: Request, current: Settings) -> Plan:
    subscripts = (request.subscripts or "").replace(" ", "")
    extents = dict(zip(_letters(subscripts), request.shape, strict=True))
    terms = subscripts.partition("->")[0].split(",")
    shapes = tuple(tuple(extents.get(letter, 1) for letter in term) for term in terms)
    found = einsum.parse(subscripts, shapes)
    if found is None:
        raise ValueError(f"{subscripts!r} are not valid einsum subscripts")
    tensors = [_fresh(shape, request.dtype) for shape in (*shapes, found.shape)]
    labels = (*found.inputs, found.output)
    if not einsum.pair_of(shapes[0], shapes[1], labels).contracts:
        raise ValueError(f"{subscripts} is no plain contraction, so NumPy would do some of it")
    dims = contraction.dims_of(tensors, labels)
    return contraction.plan(dims, tensors, current)[0]
