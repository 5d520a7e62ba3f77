"""Which matrices the microkernel uses where they lie, with no packing or scratch between."""

from typing import Any, NamedTuple

from kernelgen.planning.problem import Operand, Problem
from kernelgen.spec import Step, Storage
from kernelgen.target.profile import Profile

REUSES = 16


class Placement(NamedTuple):
    direct: bool = False
    a_in_place: bool = False
    b_in_place: bool = False
    streams: bool = False  # an operand in place is far apart along K, so K blocks are shallow


def _plain(operand: Operand, step: Step) -> bool:
    """Whether two strides reach every element, and it already has the microkernel's type."""
    rows, depth, _ = operand.view
    return (
        operand.aligned
        and operand.storage.real == Storage(step.arithmetic)
        and len(rows.strides) == len(depth.strides) == 1
    )


def _runs_along_rows(operand: Operand, step: Step) -> bool:
    return _plain(operand, step) and operand.view.rows.strides[0] == operand.storage.size


def _dense_bytes(operand: Operand) -> int:
    """The size of an operand whose elements fill memory from its first on; otherwise 0."""
    size = operand.storage.size
    for stride, extent in sorted((s, e) for axis in operand.view for e, s in zip(*axis, strict=True)):
        if extent > 1 and stride != size:
            return 0
        size *= extent
    return size


def _ahead(operand: Operand, width: int, block_k: int) -> int:
    """Bytes to what is read next: a later matrix of a batch, panel of a tall operand, or K block."""
    rows, depth, batch = operand.view
    if batch.size > 1 and rows.size * depth.size * operand.storage.size <= 8192:
        return batch.strides[-1] * (1 + 2048 // max(abs(batch.strides[-1]), 1))
    if rows.size > 16 * width or depth.size <= block_k:
        return rows.strides[0] * width * (4 if rows.strides[0] == operand.storage.size else 1)
    return depth.strides[0] * block_k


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
    direct = _runs_along_rows(problem.c, step) and not problem.triangle and problem.real_factors
    if step.along_k:
        return Placement(direct, True, True)

    def compact(operand: Operand) -> bool:
        """A K block of it spans so little memory that its lines are not evicted or missed."""
        return abs(operand.view.depth.strides[0]) * min(problem.k, 256) <= profile.l2_kib << 9

    # Packing pays only if a panel is then used many times.
    a, b = problem.a, problem.b
    a_fits = _runs_along_rows(a, step) and not problem.conjugate
    streams = a_fits and not compact(a) and problem.n <= step.columns
    a_in_place = a_fits and problem.n <= REUSES * step.columns and (compact(a) or streams)
    b_in_place = _plain(b, step) and problem.m <= REUSES * step.rows and compact(b)
    return Placement(direct, a_in_place, b_in_place, streams)
