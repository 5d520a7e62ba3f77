"""The order of the instructions in a K loop. The template only prints it."""

from dataclasses import dataclass
from typing import NamedTuple

from kernelgen.emit.vectors import Vector
from kernelgen.spec import Kernel, Storage
from kernelgen.target.isa import ISAS

UNROLL = 4


class Op(NamedTuple):
    name: str  # a macro of the vocabulary
    registers: tuple[str, ...]
    side: str = ""  # the panel that it reads, if any
    offset: int = 0
    column: int = 0
    part: int = 0


class Accumulator(NamedTuple):
    name: str
    row: int  # in numbers from the top of the microtile
    column: int


Lines = list[list[Op]]


@dataclass(frozen=True)
class Function:
    name: str
    summary: str
    rows: int
    accumulators: list[Accumulator]
    operands: list[str]
    unroll: int
    unrolled: Lines
    single: Lines
    corrections: list[tuple[str, list[tuple[int, int]]]]
    a_lines: list[int]  # the cache lines of one step of A, in bytes
    c_lines: list[int]  # and of one column of C, in numbers

    @property
    def registers(self) -> list[str]:
        return [*self.operands, *(total.name for total in self.accumulators)]


def _sum(vector: int, column: int) -> str:
    return f"c{vector}_{column}"


class VectorKernel:
    """A microkernel for very few columns: dot products along K, or sums of multiples of A."""

    def __init__(self, kernel: Kernel) -> None:
        step, number = kernel.step, Storage(kernel.step.arithmetic)
        self.kind, self.rows, self.columns, self.parts = (
            step.kind,
            step.rows,
            step.columns,
            step.parts,
        )
        self.vector = Vector.holding(number, ISAS[kernel.isa].vector_bytes // number.size)
        self.element = Vector.holding(number, step.parts)
        self.depth = 8 if step.columns * step.parts == 1 else 4
        # Each dot product takes turns among enough accumulators to hide the latency of an FMA.
        self.turns = min(4, max(1, 8 // (step.rows * step.columns * step.parts)))


class Microkernel:
    """The full microkernel of a kernel and its narrower forms, widest first."""

    def __init__(self, kernel: Kernel) -> None:
        step, isa = kernel.step, ISAS[kernel.isa]
        self.kind, self.group, self.parts = step.kind, step.group, step.parts
        self.rows, self.columns, self.vectors = step.rows, step.columns, step.vectors
        self.vector = Vector.holding(Storage(step.arithmetic), step.lanes * step.parts)
        self.a_step, self.b_step = step.rows * step.parts, step.columns * step.parts
        if kernel.reuses_a:
            self.b_step = self.a_step
        self.widens = step.arithmetic != kernel.sums
        self.narrow_sums = any(dot.narrow for dot in isa.dots if dot.name == step.dot)
        self.trailer = step.kind == "winograd"
        # Enough for 8 calls to fetch a whole panel.
        self.prefetch_bytes = min(64, UNROLL // step.parts * step.rows * step.size // 8)
        self._sum_bytes = Storage(kernel.sums).size
        self.kernels = [self._function(vectors) for vectors in (step.vectors, *step.narrow)]
        used = (op.name for f in self.kernels for line in f.unrolled for op in line)
        self.instructions = [
            step.dot if name == "DOT" else name.lower() for name in dict.fromkeys(used)
        ]

    def _load(self, register: str, t: int, vector: int, name: str = "LOAD") -> Op:
        return Op(name, (register,), "a", t * self.a_step + vector * self.vector.lanes)

    def _splat(self, register: str, t: int, column: int, part: int = 0) -> Op:
        index = t * self.b_step + column * self.parts + part
        return Op("SPLAT", (register,), "b", index, column, part)

    def _sweep(self, vectors: int, t: int, load: str, multiply: str, part: int) -> Lines:
        lines = [[self._load(f"a{v}", t, v, load) for v in range(vectors)]]
        for j in range(self.columns):
            products = [Op(multiply, (_sum(v, j), f"a{v}", "b0")) for v in range(vectors)]
            lines.append([self._splat("b0", t, j, part), *products])
        return lines

    def _step(self, vectors: int, t: int) -> Lines:
        if self.kind == "complex":
            turned = self._sweep(vectors, t, "TURNED", "CFMA", 1)
            return turned + self._sweep(vectors, t, "LOAD", "CFMA", 0)
        return self._sweep(vectors, t, "LOAD", "DOT" if self.kind == "integer" else "FMA", 0)

    def _plain_vector(self, pair: int, column: int) -> int | None:
        """The vector of a column that takes two plain FMAs; the others use Winograd's identity.

        The role alternates so that no accumulator waits on four FMAs in a row. Two vectors
        leave the add pipes some room, which the last column takes.
        """
        return None if self.vectors == 2 and column == self.columns - 1 else pair

    def _pair(self, pair: int) -> Lines:
        """Two steps by a0*b0 + a1*b1 = (a0 + b1)*(a1 + b0) - a0*a1 - b0*b1."""
        t = 2 * pair
        order = sorted(range(self.vectors), key=lambda v: v != pair)
        lines = [[self._load(f"a{v}_{u}", t + u, v) for v in order for u in (0, 1)]]
        for j in range(self.columns):
            lines.append([self._splat(f"b{u}", t + u, j) for u in (0, 1)])
            for v in order:
                total, a0, a1 = _sum(v, j), f"a{v}_0", f"a{v}_1"
                if v == self._plain_vector(pair, j):
                    lines[-1] += [Op("FMA", (total, a0, "b0")), Op("FMA", (total, a1, "b1"))]
                    continue
                # The sums overwrite registers that are needed no longer, where there are any.
                if v == order[-1]:
                    adds = [Op("ADD", ("b0", a1)), Op("ADD", ("b1", a0))]
                elif j == self.columns - 1:
                    adds = [Op("ADD", (a0, "b1")), Op("ADD", (a1, "b0"))]
                else:
                    adds = [Op("SUM", ("x", a0, "b1")), Op("SUM", ("y", a1, "b0"))]
                lines.append([*adds, Op("FMA", (total, *(add.registers[0] for add in adds)))])
        return lines

    def _corrections(self, total: Accumulator) -> list[tuple[int, int]]:
        vector = total.row // self.vector.lanes
        return [
            (pair * self.a_step + total.row, pair * self.b_step + total.column)
            for pair in (0, 1)
            if vector != self._plain_vector(pair, total.column)
        ]

    def _function(self, vectors: int) -> Function:
        rows, length = self.rows // self.vectors * vectors, vectors * self.vector.lanes
        sums = [
            Accumulator(_sum(v, j), v * self.vector.lanes, j)
            for j in range(self.columns)
            for v in range(vectors)
        ]
        pairs = self.trailer and vectors == self.vectors
        unroll = UNROLL // self.parts
        steps = [self._pair(0), self._pair(1)] if pairs else []
        steps = steps or [self._step(vectors, t) for t in range(unroll)]
        unrolled = [line for step in steps for line in step]
        registers = {name for line in unrolled for op in line for name in op.registers}
        operands = sorted(registers - {total.name for total in sums})
        return Function(
            name=f"microkernel_{rows}x{self.columns}",
            summary=f"{len(sums)} accumulators and {len(operands)} registers for operands.",
            rows=rows,
            accumulators=sums,
            operands=operands,
            unroll=unroll,
            unrolled=unrolled,
            single=[] if self.trailer else self._step(vectors, 0),
            corrections=[(total.name, self._corrections(total)) for total in sums if pairs],
            a_lines=[*range(0, vectors * self.vector.size, 64)],
            c_lines=[*range(0, length, 64 // self._sum_bytes)],
        )
