"""Cutting a job into passes, bands and tasks.

Whatever orders a sum (the K block, passes and splits) is chosen without regard to the number of
threads, so that every thread count gives the same bits.
"""

from dataclasses import replace
from typing import NamedTuple

from kernelgen.errors import PlanError
from kernelgen.planning import blocking, microtile, workspace
from kernelgen.planning.blocking import Blocks
from kernelgen.planning.problem import Problem
from kernelgen.planning.sizes import ceil_div, even_out, in_units, round_down, round_up
from kernelgen.planning.workspace import Parts
from kernelgen.settings import Settings
from kernelgen.spec import Kernel, Schedule

PASS_STEPS = 4096  # deeper passes would push a task's strip of B out of L3
SHARED_BYTES = 64 << 20  # of packed A; more saves too little repacking of B to pay for its pages
SPLIT_ENTRIES = 300 * 300  # a result with fewer entries has too few tiles to share out
MAX_SPLITS = 256
TASK_CYCLES = 60_000  # the least work that is worth handing to another thread


class Method(NamedTuple):
    """A kernel and the way in which it is to be used."""

    kernel: Kernel
    ways: int = 1
    products: int = 1
    group: int = 1
    most_steps: int = 1 << 20  # of one microkernel call, for the sake of range or rounding
    blocking: tuple[int, int, int] | None = None  # the user's or the tuner's
    direct: bool = False
    a_in_place: bool = False
    b_in_place: bool = False


def _blocks(settings: Settings, method: Method, parts: Parts, threads: int) -> tuple[Blocks, bool]:
    kernel, step = method.kernel, method.kernel.step
    extents = Blocks(parts.m, parts.n, parts.depth // step.group)
    blocks, hold_a = blocking.for_cache(settings.profile, step, extents, threads, method.most_steps)
    if method.blocking:
        m, n, k = method.blocking
        steps = min(ceil_div(k, step.group), method.most_steps)
        blocks = Blocks(round_up(m, step.rows), round_up(n, step.columns), steps)
        blocks = Blocks(*map(min, blocks, extents))
    return blocks._replace(k=round_up(blocks.k * step.group, kernel.depth_granule)), hold_a


def _splits(problem: Problem, kernel: Kernel, parts: Parts, cycles: float) -> int:
    if problem.m * problem.n > SPLIT_ENTRIES or problem.batch > 16 or cycles < 2 * TASK_CYCLES:
        return 1
    steps = parts.depth // kernel.step.group
    # A few short splits occupy a few cores; many need enough depth to hide their reduction.
    wanted = max(min(steps // 200, int(cycles // TASK_CYCLES), 8), min(steps // 2048, MAX_SPLITS))
    return max(1, wanted - wanted % 2)


def _order_of_sums(
    problem: Problem, settings: Settings, method: Method, parts: Parts, cycles: float
) -> tuple[int, int, int]:
    """The depth of a K block, of a pass and of a split."""
    kernel, step = method.kernel, method.kernel.step
    split = round_up(
        ceil_div(parts.depth, _splits(problem, kernel, parts, cycles)), kernel.depth_granule
    )
    block = _blocks(settings, method, parts._replace(depth=split), 1)[0].k
    steps = PASS_STEPS
    if split < parts.depth or min(problem.m, problem.n) <= 256:
        # Each task packs both operands, and uses them while they are still in L2.
        rows = min(parts.m, 256) + min(parts.n, 256)
        steps = min(steps, (settings.profile.l2_kib << 9) // (rows * step.size))
    steps = min(steps, settings.memory // (4096 * step.size * method.ways**2))
    return block, even_out(split, round_down(steps * step.group, block), block), split


def cut(problem: Problem, settings: Settings, method: Method, threads: int, room: int) -> Schedule:
    """The schedule for up to `threads` threads that share about `room` bytes."""
    kernel, step = method.kernel, method.kernel.step
    parts = Parts.of(problem, kernel, method.ways)
    per_matrix = method.products * parts.depth / step.group * (
        microtile.sweep_cycles(settings.profile, step, parts.m, parts.n) / (1 + problem.triangle)
        + (parts.m + parts.n) / step.lanes
    ) + problem.entries + 200  # fmt: skip
    block_k, pass_depth, split_depth = _order_of_sums(problem, settings, method, parts, per_matrix)
    splits = ceil_div(parts.depth, split_depth)
    threads = max(1, min(threads, int(per_matrix * problem.batch // TASK_CYCLES)))

    blocks, hold_a = _blocks(settings, method, parts._replace(depth=split_depth), threads)
    block_m, block_n = blocks.m, blocks.n
    independent = problem.batch * splits  # tasks that need no cutting of the matrix
    wanted = 1 if threads == 1 else ceil_div(threads * (4 if problem.triangle else 2), independent)
    if not method.blocking:
        if wanted == 1:
            block_m = _blocks(settings, method, parts._replace(depth=split_depth), 1)[0].m
        elif parts.n * 4 >= parts.m:
            strips = round_up(max(wanted, ceil_div(parts.n, block_n)), threads)
            narrow = round_up(ceil_div(parts.n, strips), step.columns)
            block_n = min(block_n, max(narrow, 6 * step.columns))
    strips, tiles = ceil_div(parts.n, block_n), ceil_div(parts.m, block_m)

    crowd = problem.batch >= 4 * threads and parts.m * parts.n * parts.depth < 1 << 24
    shared = strips > 1 and splits == 1 and not method.a_in_place and not crowd
    schedule = Schedule(
        threads, block_m, block_n, block_k, pass_depth, split_depth,
        band=tiles, span=tiles, shared=shared, hold_a=hold_a,
        ways=method.ways, group=method.group,
        batch_run=max(1, min(int(TASK_CYCLES // per_matrix), ceil_div(problem.batch, threads))),
        direct=method.direct and splits == 1,
        a_in_place=method.a_in_place, b_in_place=method.b_in_place,
    )  # fmt: skip
    schedule = _fit_band(problem, method, schedule, room)

    many_passes = workspace.passes(parts, schedule, method.products) > 1
    if many_passes and not (shared or schedule.direct or splits > 1):
        return replace(schedule, span=1)  # a thread's planes hold one tile from pass to pass
    spans = ceil_div(wanted if strips > 1 or threads == 1 else 8 * wanted, strips)
    return replace(schedule, span=ceil_div(schedule.band, spans))


def _fit_band(problem: Problem, method: Method, schedule: Schedule, room: int) -> Schedule:
    """The fewest equal bands whose shared workspace fits `room`."""
    tiles, bands = schedule.band, 1
    while schedule.band > 1:
        shared = workspace.needed(problem, method.kernel, schedule, method.products).shared
        if shared <= room:
            break
        bands = max(bands + 1, bands * shared // room * 3 // 4)
        schedule = replace(schedule, band=ceil_div(tiles, bands))
    return schedule


def within_budget(problem: Problem, settings: Settings, method: Method, room: int) -> Schedule:
    """Gives up threads, and then tile size, until the whole workspace fits the budget."""
    threads, step = settings.threads, method.kernel.step
    while True:
        schedule = cut(problem, settings, method, threads, room)
        need = workspace.needed(problem, method.kernel, schedule, method.products)
        if need.total(schedule.threads) <= settings.memory:
            return schedule
        if schedule.threads > 1 and need.total(1) <= settings.memory:
            threads = min(schedule.threads - 1, (settings.memory - need.shared) // need.per_thread)
        elif (schedule.block_m, schedule.block_n) != (step.rows, step.columns):
            m = round_down(schedule.block_m // 2, step.rows)
            n = round_down(schedule.block_n // 2, step.columns)
            method = method._replace(blocking=(m, n, schedule.block_k))
        else:
            raise PlanError(
                f"this job needs at least {in_units(need.total(1))} of workspace, and the budget "
                f"is {in_units(settings.memory)}. Raise it with kg.config(memory=...)."
            )
