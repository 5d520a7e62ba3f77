"""A plan in words: each choice, and why it was made."""

from collections.abc import Iterator

from kernelgen.planning import blocking, methods, microtile, workspace
from kernelgen.planning.blocking import Blocks
from kernelgen.planning.choice import Choice
from kernelgen.planning.problem import Plan
from kernelgen.planning.sizes import ceil_div, in_units
from kernelgen.planning.workspace import Parts
from kernelgen.settings import Settings
from kernelgen.spec import Storage

_FORCED = "set by kg.config"
_TUNED = "measured by kernelgen tune"


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{plural * (number != 1)}"


def _target(settings: Settings) -> Choice:
    profile, isa = settings.profile, settings.profile.instruction_set
    facts = (
        f"{isa.title}, {isa.registers} registers of {isa.vector_bytes} bytes, "
        f"{_count(profile.fma_pipes, 'FMA pipe')} and "
        f"{_count(profile.add_pipes, 'separate add pipe')}"
    )
    tuning = f"; tuning from {profile.origin}" if profile.tuning else ""
    return Choice("target", profile.name, f"{profile.description}: ".lstrip(": ") + facts + tuning)


def _method(plan: Plan, settings: Settings) -> Choice:
    others = [
        f"{name} {cycles / plan.cycles:.2f}x" for name, cycles in plan.prices if name != plan.method
    ]
    entry = methods.tuned(plan.problem, settings)
    if others:
        reason = f"cheapest by the cost model, beside {', '.join(others)}"
    elif not plan.problem.reorders:
        reason = "the classical algorithm keeps an error bound for every entry"
    elif settings.strassen is not None or settings.integers:
        reason = _FORCED
    else:
        reason = _TUNED if entry else "too small for a Strassen level to pay"
    region = ", one triangle" if plan.problem.triangle else ""
    return Choice("method", plan.method + region, reason)


def _step(plan: Plan, settings: Settings) -> Choice:
    step, problem = plan.kernel.step, plan.problem
    if step.dot:
        return Choice(
            "step", step.dot, "the data holds only small whole numbers, so sums are exact"
        )
    if step.form == "dot":
        return Choice(
            "step", "dot products", "too few columns to reuse a panel, so vectors run along K"
        )
    if step.form == "axpy":
        return Choice("step", "multiples of A", "so few columns that B fits the registers")
    if step.kind == "complex":
        return Choice(
            "step", "interleaved complex FMA", "the two parts stay side by side, as in memory"
        )
    pairs = step.kind == "winograd"
    if settings.winograd is not None:
        reason = _FORCED
    elif methods.tuned(problem, settings):
        reason = _TUNED
    elif pairs:
        reason = "idle add pipes let one FMA and two adds replace two FMAs"
    elif not problem.reorders:
        reason = "Winograd pairs would weaken the error bound"
    elif not methods.has_spare_add_pipes(settings.profile):
        reason = "Winograd pairs need spare add pipes"
    else:
        reason = "no tile of Winograd pairs suits this shape"
    return Choice("step", f"{step.arithmetic} FMA{' and Winograd pairs' * pairs}", reason)


def _microtile(plan: Plan, settings: Settings) -> Choice:
    step, profile = plan.kernel.step, settings.profile
    if step.form != "tile":
        reason = "as many columns as B has, or as the registers allow"
    else:
        reason = (
            f"{step.vectors * step.columns} accumulators, "
            f"{microtile.registers(profile, step)} of "
            f"{profile.instruction_set.registers} registers; "
            f"{profile.fma_latency * profile.fma_pipes} accumulators cover the FMA latency"
        )
    if step.narrow:
        forms = ", ".join(f"{v * step.lanes}x{step.columns}" for v in step.narrow)
        reason += f"; {forms} for edges and the diagonal"
    return Choice(
        "microtile", f"{step.rows}x{step.columns}", _FORCED if settings.microtile else reason
    )


def _blocking(plan: Plan, settings: Settings, parts: Parts) -> Choice:
    s, step, profile = plan.schedule, plan.kernel.step, settings.profile
    value = Blocks(s.block_m, s.block_n, s.block_k)
    base = blocking.ncnn(
        Blocks(parts.m, parts.n, parts.depth // step.group),
        Blocks(step.rows, step.columns, step.lanes),
        step.size, profile.l2_kib << 10, s.threads, profile.cores,
    )  # fmt: skip
    base = base._replace(k=base.k * step.group)
    reason = f"ncnn's heuristic for {in_units(profile.l2_kib << 10)} of L2"
    if settings.blocking:
        reason = _FORCED
    elif methods.tuned(plan.problem, settings):
        reason = _TUNED
    elif value != base:
        change = (
            "K is as deep as L1 can hold a panel of A" if s.hold_a else "fitted to this job's tasks"
        )
        reason += f" gives {'x'.join(map(str, base))}; {change}"
    return Choice("blocking", "x".join(map(str, value)), reason)


def _fits(plan: Plan, settings: Settings) -> Iterator[Choice]:
    s, step, profile = plan.schedule, plan.kernel.step, settings.profile
    row = s.block_k // step.group * step.size
    a, b = ("A", step.rows, s.block_m), ("B", step.columns, s.block_n)
    held, passing = (a, b) if s.hold_a else (b, a)
    scratch = s.block_m * s.block_n * Storage(plan.kernel.sums).size * step.parts
    strips = s.pass_depth // step.group * step.size * s.block_n * s.threads
    in_l2 = {f"a block of {passing[0]}": passing[2] * row}
    if not s.hold_a:
        in_l2 |= {"a block of B": s.block_n * row, "the tile of C": scratch}
    for name, kib, contents in (
        ("L1", profile.l1d_kib, {f"a panel of {held[0]}": held[1] * row}),
        ("L2", profile.l2_kib, in_l2),
        ("L3", profile.l3_kib, {"the threads' strips of B": strips}),
    ):
        if kib and step.form == "tile":
            share = sum(contents.values()) / (kib << 10)
            listed = ", ".join(f"{what} {in_units(size)}" for what, size in contents.items())
            rest = "; what does not fit is prefetched" * (share > 1)
            yield Choice(name, f"{share:.0%} of {in_units(kib << 10)}", listed + rest)


def _operands(plan: Plan) -> Choice:
    s = plan.schedule
    a = "A in place" if s.a_in_place else "A packed once" if s.shared else "A packed by each task"
    b = "B in place" if s.b_in_place else "B packed by each task"
    if plan.kernel.reuses_a:
        return Choice(
            "operands", "one packed copy", "the triangle is one tile, so A's panels serve as B"
        )
    reason = (
        "sums are kept in C" if s.direct else "sums are kept in scratch planes and exported once"
    )
    if plan.kernel.prologue == "standardise":
        reason = f"rows are scaled as they are packed; {reason}"
    return Choice("operands", f"{a}, {b}", reason)


def _tasks(plan: Plan, parts: Parts) -> Choice:
    s = plan.schedule
    bands = ceil_div(ceil_div(parts.m, s.block_m), s.band)
    pieces = [
        _count(ceil_div(parts.n, s.block_n), "strip"),
        _count(bands, "band"),
        _count(workspace.passes(parts, s, len(plan.products)), "pass", "es"),
    ]
    if s.split_depth < parts.depth:
        pieces.append(f"K split {ceil_div(parts.depth, s.split_depth)} ways and added in order")
    if plan.problem.batch > 1:
        pieces.append(f"a batch of {plan.problem.batch}, {s.batch_run} to a task")
    return Choice("threads", str(s.threads), ", ".join(pieces))


def explain(plan: Plan, settings: Settings) -> tuple[Choice, ...]:
    parts = Parts.of(plan.problem, plan.kernel, plan.schedule.ways)
    return (
        _target(settings),
        _method(plan, settings),
        _step(plan, settings),
        _microtile(plan, settings),
        _blocking(plan, settings, parts),
        *_fits(plan, settings),
        _operands(plan),
        _tasks(plan, parts),
        Choice("workspace", in_units(plan.workspace), f"the budget is {in_units(settings.memory)}"),
    )
