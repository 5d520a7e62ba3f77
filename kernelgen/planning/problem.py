"""What the planner is told, and what it answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from kernelgen.spec import Kernel, Product, Schedule, Storage, View


class Operand(NamedTuple):
    storage: Storage
    view: View
    aligned: bool = True


class IntegerRange(NamedTuple):
    """Bounds on data that holds only whole numbers, after each row is shifted."""

    spread: int  # greatest less least, in any row of A
    a_reach: int  # the furthest that a value of A lies from its row's rounded mean
    b_reach: int


class Problem(NamedTuple):
    operation: str
    a: Operand
    b: Operand
    c: Operand
    triangle: bool = False
    arithmetic: str = "float64"
    sums: str = "float64"
    reorders: bool = False  # Winograd pairs, Strassen levels and the 3M method are allowed
    max_strassen: int = 3
    integers: IntegerRange | None = None
    # These go to the kernel as they are: see spec.Kernel.
    prologue: str = "copy"
    epilogue: str = "plain"
    sink: str = "dense"
    measures: bool = False
    weighted: bool = False
    gaps: bool = False
    conjugate: bool = False
    blends: bool = False
    options: tuple[tuple[str, Any], ...] = ()
    along_k: bool = False  # both operands run along K, and B has very few rows
    real_factors: bool = True  # alpha and beta have no imaginary part

    @property
    def m(self) -> int:
        return self.a.view.rows.size

    @property
    def n(self) -> int:
        return self.b.view.rows.size

    @property
    def k(self) -> int:
        return self.a.view.depth.size

    @property
    def batch(self) -> int:
        return self.c.view.batch.size

    @property
    def is_complex(self) -> bool:
        return self.a.storage.parts == 2

    @property
    def entries(self) -> float:
        """Of one matrix of C, that must be computed."""
        return self.m * (self.n + 1) / 2 if self.triangle else self.m * self.n


@dataclass(frozen=True)
class Plan:
    problem: Problem
    kernel: Kernel
    schedule: Schedule
    products: tuple[Product, ...]
    cycles: float  # estimated, of all threads together
    workspace: int  # an upper bound, in bytes
    method: str = ""
    prices: tuple[tuple[str, float], ...] = ()  # each method that was considered, and its cycles
