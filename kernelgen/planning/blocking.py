"""Cache blocks, after the heuristic of ncnn's GEMM."""

import math
from typing import NamedTuple

from kernelgen.planning.sizes import ceil_div, even_out, round_down, round_up
from kernelgen.spec import Step
from kernelgen.target.profile import Profile

# ncnn has no such cap, and at K = 8 its scratch tile would be tens of MiB a thread.
MAX_TILE_IN_L2 = 0.75
L1_SHARE = 13 / 16


class Blocks(NamedTuple):
    m: int
    n: int
    k: int


def ncnn(extents: Blocks, granules: Blocks, size: int, l2: int, threads: int, cores: int) -> Blocks:
    """Three square blocks of `size`-byte elements in one core's L2, evened out."""
    side = math.isqrt(l2 // (3 * size))
    k = even_out(extents.k, round_down(side, granules.k), granules.k)
    if k >= extents.k:
        side = min(l2 // (2 * size * k), math.isqrt(int(l2 * MAX_TILE_IN_L2) // size))
    m = even_out(extents.m, round_down(side, granules.m) * min(threads, cores), granules.m)
    n = even_out(extents.n, round_down(side, granules.n), granules.n)
    return Blocks(min(m, round_up(ceil_div(m, threads), granules.m)), n, k)


def deepest_in_l1(profile: Profile, step: Step) -> int:
    """The steps for which a panel of A can stay in L1 while a panel of B goes past."""
    return int(L1_SHARE * (profile.l1d_kib << 10)) // ((step.rows + step.columns) * step.size)


def for_cache(
    profile: Profile, step: Step, extents: Blocks, threads: int, most_steps: int
) -> tuple[Blocks, bool]:
    """Blocks with K in steps, and whether a panel of A is the one held in L1.

    Where L1 can hold A's panel deeper than ncnn's K, that is taken: the microkernel ends less
    often. Only B's block then stays in L2, and a tile twice as tall fetches it half as often.
    """
    l2 = profile.l2_kib << 10
    blocks = ncnn(
        extents, Blocks(step.rows, step.columns, step.lanes), step.size, l2, threads, profile.cores
    )
    deepest = min(deepest_in_l1(profile, step), most_steps)
    if min(blocks.k, most_steps) > deepest or blocks.k >= extents.k <= most_steps:
        return blocks._replace(k=min(blocks.k, most_steps)), False
    k = even_out(extents.k, round_down(deepest, 4), 4)
    n = round_down(min(l2 * 7 // (16 * step.size * k), 2 * blocks.n), step.columns)
    m = round_down(2 * math.isqrt(l2 // (3 * step.size)), step.rows)
    return Blocks(even_out(extents.m, m, step.rows), even_out(extents.n, n, step.columns), k), True


def for_direct(profile: Profile, step: Step, extents: Blocks) -> Blocks:
    """For sums kept in C, whose tile cannot stay in cache: B's panel is held in L1, A's block has
    L2 to itself, and K is deep, so that C is visited seldom and along its rows."""
    deepest = (profile.l1d_kib << 10) * 3 // (8 * step.columns * step.size)
    k = even_out(extents.k, round_down(deepest, 4), 4)
    m = (profile.l2_kib << 10) // (2 * step.size * k)
    return Blocks(
        even_out(extents.m, round_down(m, step.rows), step.rows),
        even_out(extents.n, round_up(2 * m, step.columns), step.columns),
        k,
    )
