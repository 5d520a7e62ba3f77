"""The methods that could serve a problem. The planner prices them and takes the cheapest."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kernelgen.errors import PlanError
from kernelgen.planning import microtile, placement, products
from kernelgen.planning.problem import IntegerRange, Problem
from kernelgen.planning.schedule import Method
from kernelgen.settings import Settings
from kernelgen.spec import Kernel, Product, Step, StepKind
from kernelgen.target.isa import Dot
from kernelgen.target.profile import Tuned

# Steps that a float32 sum runs before it is carried in float64.
MIXED_STEPS = 128
# The least side of one part at which a Strassen level is worth pricing.
STRASSEN_PART = 200
# A K block of integers must be at least this deep to pay.
INTEGER_STEPS = 16


class Option(NamedTuple):
    method: Method
    products: tuple[Product, ...]
    levels: int = 0


def tuned(problem: Problem, settings: Settings) -> Tuned | None:
    entries = settings.profile.tuning if problem.reorders and not problem.is_complex else ()
    return next((entry for entry in entries if entry.arithmetic == problem.arithmetic), None)


def _kernel(problem: Problem, settings: Settings, step: Step, **more: object) -> Kernel:
    hooks = ["prologue", "epilogue", "sink", "measures", "weighted", "gaps", "conjugate", "blends", "options"]
    return Kernel(
        problem.operation, settings.profile.name, settings.profile.isa, step,
        problem.a.storage, problem.b.storage, problem.c.storage, problem.sums,
        **{name: getattr(problem, name) for name in hooks}, **more,  # type: ignore[arg-type]
    )  # fmt: skip


def integer_steps(dot: Dot, bounds: IntegerRange, depth: int) -> int:
    """The steps that `dot` can take on such data with no overflow; 0 if it cannot be used.

    Bytes of A are shifted to start at zero; all else is shifted to its rounded mean. A 32-bit
    lane gains one group of products a step, and each 16-bit half of a narrow one gains two.
    """
    a = bounds.spread if dot.bits == 8 else bounds.a_reach
    product = max(1, a * bounds.b_reach)
    if a > dot.a_max or bounds.b_reach >= 1 << (dot.bits - 1) or product * depth >= 1 << 52:
        return 0
    if dot.narrow:
        return (2**15 - 1) // (2 * product)
    return (2**31 - 1) // (32 // dot.bits * product)


def _integer_options(problem: Problem, settings: Settings) -> Iterator[Option]:
    if problem.integers is None or settings.integers is False:
        return
    profile = settings.profile
    for dot in profile.instruction_set.dots:
        steps = integer_steps(dot, problem.integers, problem.k)
        available = dot.feature is None or dot.feature in profile.extensions
        if available and steps >= (1 if settings.integers else INTEGER_STEPS):
            if settings.microtile is None:
                step = next(microtile.candidates(profile, "integer", "int32", dot))
            elif settings.integers:
                step = microtile.forced(profile, "integer", "int32", settings.microtile, dot)
            else:
                return
            kernel = _kernel(problem, settings, step)
            yield Option(
                Method(kernel, most_steps=steps, blocking=settings.blocking), products.WHOLE
            )


def _real_steps(problem: Problem, settings: Settings) -> list[Step]:
    """The usual step first, and then others that may suit a small shape."""
    profile, entry = settings.profile, tuned(problem, settings)
    spare = profile.instruction_set.fma and profile.add_pipes >= profile.fma_pipes
    pairs = entry.winograd if entry else spare
    pairs = problem.reorders and (pairs if settings.winograd is None else settings.winograd)
    kind: StepKind = "winograd" if pairs else "fma"
    if settings.microtile:
        try:
            return [microtile.forced(profile, kind, problem.arithmetic, settings.microtile)]
        except PlanError:
            if settings.winograd:
                raise
            return [microtile.forced(profile, "fma", problem.arithmetic, settings.microtile)]
    usual = next(microtile.candidates(profile, kind, problem.arithmetic))
    if entry and entry.winograd == pairs:
        usual = microtile.forced(profile, kind, problem.arithmetic, entry.microtile)
    if settings.winograd or min(problem.m, problem.n) > 8 * usual.rows:
        return [usual]
    return [usual, *microtile.candidates(profile, "fma", problem.arithmetic)]


def _complex_steps(problem: Problem, settings: Settings) -> list[Step]:
    if settings.microtile:
        return [
            microtile.forced(settings.profile, "complex", problem.arithmetic, settings.microtile)
        ]
    steps = microtile.candidates(settings.profile, "complex", problem.arithmetic)
    return list(islice(steps, 1 if min(problem.m, problem.n) > 64 else None))


def _fitting_step(problem: Problem, settings: Settings, steps: list[Step]) -> Step:
    """Each microtile costs a compile, so the usual one stands unless another is clearly faster."""

    def cycles(step: Step) -> float:
        packing = (max(problem.m, step.rows) + max(problem.n, step.columns)) / step.lanes
        return microtile.sweep_cycles(settings.profile, step, problem.m, problem.n) + packing / 2

    best = min(steps, key=cycles)
    saved = cycles(steps[0]) - cycles(best)
    worthwhile = saved > 0.1 * cycles(steps[0]) and saved * problem.k * problem.batch > 5000
    return best if worthwhile else steps[0]


def _levels(problem: Problem, settings: Settings) -> range:
    if not problem.reorders or problem.measures:
        return range(1)
    side, entry = min(problem.m, problem.n, problem.k), tuned(problem, settings)
    if settings.strassen is not None:
        chosen = settings.strassen
    elif entry and entry.strassen_from:
        chosen = sum(side >= least for least in entry.strassen_from)
    else:
        return range(min(problem.max_strassen, (side // STRASSEN_PART // 2).bit_length()) + 1)
    chosen = min(chosen, problem.max_strassen)
    return range(chosen, chosen + 1)


def options(problem: Problem, settings: Settings) -> Iterator[Option]:
    whole = list(_integer_options(problem, settings))
    yield from whole
    if whole and settings.integers:
        return
    entry = tuned(problem, settings)
    usual = Method(
        kernel=None,  # type: ignore[arg-type]
        most_steps=MIXED_STEPS if problem.arithmetic != problem.sums else 512,
        blocking=settings.blocking or (entry.blocking if entry else None),
    )
    real = _real_steps(problem, settings) if problem.reorders or not problem.is_complex else []
    for levels in _levels(problem, settings):
        if levels == 0:
            steps = _complex_steps(problem, settings) if problem.is_complex else real
            step = _fitting_step(problem, settings, steps)
            placed = placement.choose(problem, settings.profile, step)
            kernel = _kernel(problem, settings, step, **placed.compiled)
            yield Option(usual._replace(kernel=kernel, **placed.chosen), products.WHOLE)
        large = min(problem.m, problem.n) > STRASSEN_PART and not problem.measures
        if levels or (problem.is_complex and problem.reorders and large):
            listed = products.strassen(levels)
            if problem.is_complex:
                listed = products.three_m(levels, problem.conjugate)
            kernel = _kernel(
                problem, settings, real[0], combines=True, layers=problem.a.storage.parts
            )
            method = usual._replace(kernel=kernel, ways=2**levels, products=len(listed))
            for group in (7**level for level in range(levels + 1)):
                yield Option(method._replace(group=group), listed, levels)
