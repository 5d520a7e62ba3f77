"""Which matrices the microkernel uses where they lie, with no packing or scratch between."""

from typing import Any, NamedTuple

from kernelgen.planning.problem import Operand, Problem
from kernelgen.spec import Step, Storage
from kernelgen.target.profile import Profile

REUSES = 16  # of a panel, beyond which packing it pays
STREAMED_REUSES = 4
AXPY_COLUMNS = 3
AXPY_ROWS = 64


class Placement(NamedTuple):
    direct: bool = False
    a_in_place: bool = False
    b_in_place: bool = False
    streams: bool = False  # A is in place, and its steps are far apart


def _plain(operand: Operand, arithmetic: str) -> bool:
    """Whether two strides reach every element, and it already has the microkernel's type."""
    rows, depth, _ = operand.view
    return (
        operand.aligned
        and operand.storage.real == Storage(arithmetic)
        and len(rows.strides) == len(depth.strides) == 1
    )


def _runs_along_rows(operand: Operand, arithmetic: str) -> bool:
    return _plain(operand, arithmetic) and operand.view.rows.strides[0] == operand.storage.size


def suits_axpy(problem: Problem) -> bool:
    """Whether A is long and runs along its rows, and B is so narrow that it fits the registers."""
    few = problem.n * problem.a.storage.parts <= AXPY_COLUMNS and problem.m >= AXPY_ROWS
    readable = _runs_along_rows(problem.a, problem.arithmetic) and _plain(
        problem.b, problem.arithmetic
    )
    return few and readable and problem.prologue == "copy" and not problem.triangle


def _dense_bytes(operand: Operand) -> int:
    """The size of an operand whose elements fill memory from its first on; otherwise 0."""
    size = operand.storage.size
    for stride, extent in sorted(
        (s, e) for axis in operand.view for e, s in zip(*axis, strict=True)
    ):
        if extent > 1 and stride != size:
            return 0
        size *= extent
    return size


def _ahead(operand: Operand, width: int, block_k: int) -> int:
    """Bytes to what is read next: a later matrix, a later panel, or the next K block."""
    rows, depth, batch = operand.view
    if batch.size > 1 and rows.size * depth.size * operand.storage.size <= 8192:
        return batch.strides[-1] * (1 + 2048 // max(abs(batch.strides[-1]), 1))
    if rows.size > 16 * width or depth.size <= block_k:
        return rows.strides[0] * width * (4 if rows.strides[0] == operand.storage.size else 1)
    return depth.strides[0] * block_k


def touched_first(problem: Problem) -> int:
    """The bytes of a large result that is written whole, by tasks that each reach all over it."""
    rows, depth, _ = problem.c.view
    whole = (rows.size, depth.size) == (problem.m, problem.n) and problem.sink == "dense"
    scattered = problem.triangle or len(rows.strides) > 1
    size = _dense_bytes(problem.c) if whole and scattered else 0
    return size if size >= 8 << 20 else 0


def reading(problem: Problem, step: Step, placed: Placement, block_k: int) -> dict[str, Any]:
    """The fields of the schedule that describe operands in place."""
    return {
        "a_in_place": placed.a_in_place,
        "b_in_place": placed.b_in_place,
        "a_ahead": _ahead(problem.a, step.rows, block_k) if placed.a_in_place else 0,
        "b_ahead": _ahead(problem.b, step.columns, block_k) if placed.b_in_place else 0,
        "a_bytes": _dense_bytes(problem.a) if placed.a_in_place else 0,
    }


def choose(problem: Problem, profile: Profile, step: Step, enabled: bool) -> Placement:
    if problem.prologue != "copy" or not enabled:
        return Placement()
    direct = (
        _runs_along_rows(problem.c, step.arithmetic)
        and not problem.triangle
        and problem.real_factors
    )
    if step.form != "tile":
        return Placement(direct, True, True)

    def compact(operand: Operand) -> bool:
        """A K block of it spans so little memory that its lines are not evicted or missed."""
        stride = abs(operand.view.depth.strides[0])
        crowds_sets = stride % 512 == 0 and stride * problem.k > profile.l1d_kib << 10
        return stride * min(problem.k, 256) <= profile.l2_kib << 9 and not crowds_sets

    # Packing pays only if a panel is then used many times.
    a, b = problem.a, problem.b
    a_fits = _runs_along_rows(a, step.arithmetic) and not problem.conjugate
    streams = a_fits and not compact(a) and problem.n <= STREAMED_REUSES * step.columns
    a_in_place = streams or (a_fits and problem.n <= REUSES * step.columns and compact(a))
    b_in_place = _plain(b, step.arithmetic) and problem.m <= REUSES * step.rows and compact(b)
    return Placement(direct, a_in_place, b_in_place, streams)
