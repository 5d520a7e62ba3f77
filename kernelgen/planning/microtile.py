"""The microtile: as many accumulators as the register budget allows."""

from collections.abc import Iterator

from kernelgen.errors import PlanError
from kernelgen.planning.sizes import ceil_div
from kernelgen.spec import STATS_PAD, Step, StepKind, Storage
from kernelgen.target.isa import Dot
from kernelgen.target.profile import Profile

MAX_VECTORS = 4
MAX_COLUMNS = 8  # more would need more address registers than reading in place can spare
# Of the ceiling that the pipes set, a Winograd step reaches this share: it is near the load limit.
WINOGRAD_EFFICIENCY = 0.86


def _dot(profile: Profile, name: str | None) -> Dot | None:
    return next((dot for dot in profile.instruction_set.dots if dot.name == name), None)


def registers(profile: Profile, step: Step) -> int:
    """The vector registers that the K loop keeps busy."""
    sums = step.vectors * step.columns
    if step.kind == "winograd":
        return sums + 2 * step.vectors + (2 if step.vectors == 2 else 4)
    dot = _dot(profile, step.dot)
    temporaries = dot.instructions // 2 if dot else not profile.instruction_set.fma
    return sums + step.vectors + 1 + temporaries


def cycles(profile: Profile, step: Step, vectors: int | None = None) -> float:
    """Of one K step of the microkernel, or of its narrow form with this many vectors."""
    if step.form != "tile":
        numbers = profile.instruction_set.vector_bytes // step.size
        return (
            (step.rows + (step.form == "dot"))
            * step.columns
            * step.parts
            / (numbers * profile.fma_pipes)
        )
    pairs = step.kind == "winograd" and vectors in (None, step.vectors)
    vectors = vectors or step.vectors
    operations: float = vectors * step.columns
    dot = _dot(profile, step.dot)
    if pairs:
        operations = (vectors + 1) * step.columns / 2 / WINOGRAD_EFFICIENCY
    elif dot:
        operations *= dot.instructions / min(dot.instructions, 1 + profile.add_pipes / 2)
    latency = 1 if dot and dot.instructions > 1 else profile.fma_latency
    loads = (vectors + step.columns) / max(2, profile.fma_pipes)
    return step.parts * max(operations / profile.fma_pipes, loads, latency)


def sweep_cycles(profile: Profile, step: Step, m: int, n: int) -> float:
    """Of one K step over an m by n block, edges included."""
    panels, rest = divmod(m, step.rows)
    edge = min(v for v in (step.vectors, *step.narrow) if v * step.lanes >= rest)
    column = panels * cycles(profile, step) + (cycles(profile, step, edge) if rest else 0)
    return column * ceil_div(n, step.columns)


def _step(
    profile: Profile, kind: StepKind, arithmetic: str, vectors: int, columns: int, dot: Dot | None
) -> Step:
    parts = 2 if kind == "complex" else 1
    lanes = profile.instruction_set.vector_bytes // (Storage(arithmetic).size * parts)
    name, group = (dot.name, 32 // dot.bits) if dot else (None, 1)
    full = Step(kind, arithmetic, lanes, vectors, columns, (), name, group)
    narrow = tuple(
        v
        for v in range(vectors - 1, 0, -1)
        if kind != "winograd" or cycles(profile, full, v) < 0.8 * cycles(profile, full)
    )
    return Step(kind, arithmetic, lanes, vectors, columns, narrow, name, group)


def candidates(
    profile: Profile, kind: StepKind, arithmetic: str, dot: Dot | None = None
) -> Iterator[Step]:
    """The microtiles that fit the registers, best first for a large product."""
    if kind == "winograd":
        # Past three vectors the adds outnumber the FMAs.
        shapes = [(v, columns) for v in (3, 2) for columns in range(MAX_COLUMNS, 3, -1)]
    else:
        shapes = [(v, c) for v in range(1, MAX_VECTORS + 1) for c in range(2, MAX_COLUMNS + 1, 2)]
        shapes.sort(key=lambda shape: (-shape[0] * shape[1], shape[0]))
    for vectors, columns in shapes:
        step = _step(profile, kind, arithmetic, vectors, columns, dot)
        if registers(profile, step) <= profile.instruction_set.registers:
            yield step


def along_k(arithmetic: str, is_complex: bool, m: int, n: int) -> Step:
    """The tile of dot products for very few columns."""
    rows, columns = (1 if m == 1 else 2 if m == 2 else 4), min(n, 2 if n == 4 else 3)
    if is_complex:
        return Step("complex_dot", arithmetic, 1, rows, 1)
    return Step("dot", arithmetic, 1, rows, columns)


def along_rows(arithmetic: str, is_complex: bool, n: int) -> Step:
    """The step that adds multiples of a long A to each of `n` columns.

    Tiles are whole vectors tall, so the same last rows take the scalar loop however A is cut.
    """
    return Step("complex_axpy" if is_complex else "axpy", arithmetic, 16, 1, n)


def forced(
    profile: Profile,
    kind: StepKind,
    arithmetic: str,
    microtile: tuple[int, int],
    dot: Dot | None = None,
) -> Step:
    """The step for a microtile that the user chose."""
    (rows, columns), isa = microtile, profile.instruction_set
    lanes = _step(profile, kind, arithmetic, 1, 1, dot).lanes
    step = _step(profile, kind, arithmetic, max(1, rows // lanes), columns, dot)
    if rows % lanes or rows * step.parts > STATS_PAD:
        raise PlanError(
            f"microtile {rows}x{columns}: its rows must be a multiple of {lanes}, the "
            f"{arithmetic} lanes of {isa.title}, and at most {STATS_PAD // step.parts}."
        )
    if kind == "winograd" and step.vectors < 2:
        raise PlanError(
            f"microtile {rows}x{columns}: Winograd pairs need {2 * lanes} rows or more."
        )
    if (needed := registers(profile, step)) > isa.registers:
        raise PlanError(
            f"microtile {rows}x{columns} needs {needed} registers for {kind} steps, "
            f"and {isa.title} has {isa.registers}."
        )
    return step
