"""Which matrices the microkernel uses where they lie, with no packing or scratch between."""

from typing import NamedTuple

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
    a_fits = _runs_along_rows(a, step) and not problem.conjugate and problem.m >= step.lanes
    streams = a_fits and not compact(a) and problem.n <= step.columns
    a_in_place = a_fits and problem.n <= REUSES * step.columns and (compact(a) or streams)
    b_in_place = _plain(b, step) and problem.m <= REUSES * step.rows and compact(b)
    return Placement(direct, a_in_place, b_in_place, streams)
