"""Which matrices the microkernel uses where they lie, with no packing or scratch between."""

from typing import Any, NamedTuple

from kernelgen.planning.problem import Operand, Problem
from kernelgen.spec import Step, Storage
from kernelgen.target.profile import Profile


class Placement(NamedTuple):
    possible: bool = False  # the kernel is of the kind that can accumulate in C
    direct: bool = False
    a_in_place: bool = False
    b_in_place: bool = False

    @property
    def compiled(self) -> dict[str, Any]:
        return {"direct": self.possible, "strided": self.a_in_place or self.b_in_place}

    @property
    def chosen(self) -> dict[str, Any]:
        return {"direct": self.direct, "a_in_place": self.a_in_place, "b_in_place": self.b_in_place}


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


def choose(problem: Problem, profile: Profile, step: Step) -> Placement:
    if problem.prologue != "copy":
        return Placement()
    direct = _runs_along_rows(problem.c, step) and not problem.triangle and problem.real_factors
    a, b, l2 = problem.a, problem.b, profile.l2_kib << 10

    def compact(operand: Operand) -> bool:
        """A K block of it spans so little memory that its lines are not evicted or missed."""
        return abs(operand.view.depth.strides[0]) * min(problem.k, 256) <= l2 // 4

    # Packing pays only if a panel is then used many times.
    a_in_place = (
        _runs_along_rows(a, step)
        and not problem.conjugate
        and problem.n <= 16 * step.columns
        and compact(a)
    )
    b_in_place = _plain(b, step) and problem.m <= 16 * step.rows and compact(b)
    return Placement(True, direct, a_in_place, b_in_place)
