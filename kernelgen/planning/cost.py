"""The cost model that chooses among methods, in cycles of one core.

The constants were fitted on Zen 3. They are per number moved, not per vector, because memory
and not arithmetic sets them.
"""

from kernelgen.planning import microtile, products, workspace
from kernelgen.planning.problem import Problem
from kernelgen.planning.schedule import Method
from kernelgen.planning.sizes import ceil_div
from kernelgen.planning.workspace import Parts
from kernelgen.spec import Product, Schedule
from kernelgen.target.profile import Profile

READ = 1.7  # from the input, through the prologue
ADD = 0.2  # one term of a sum, in cache
WRITE = 3.5  # eight bytes of a packed panel, and their first use
PLANE = 0.8  # adding a product to a plane
VISIT = 1.0  # a kept plane, from memory and back
EXPORT = 4.0
FRESH = 1.0  # a byte of workspace that the system must supply and clear, on a virtual machine
CALL = 45  # starting and ending a microkernel


def cycles(
    problem: Problem,
    profile: Profile,
    method: Method,
    schedule: Schedule,
    listed: tuple[Product, ...],
) -> float:
    step, parts = method.kernel.step, Parts.of(problem, method.kernel, method.ways)
    share = (1 + step.rows / parts.m + 1 / parts.n) / 2 if problem.triangle else 1
    share = min(share, 1)
    m = problem.m if method.ways == 1 else parts.m
    microtiles = parts.m // step.rows * (parts.n // step.columns)
    multiply = len(listed) * share * (
        microtile.sweep_cycles(profile, step, m, parts.n) * parts.depth / step.group
        + CALL * microtiles * ceil_div(parts.depth, schedule.block_k)
    )  # fmt: skip

    read, visited = products.parts_touched(listed, schedule.group)
    terms = sum(len(product.a) for product in listed) * method.kernel.combines
    bands = ceil_div(ceil_div(parts.m, schedule.block_m), schedule.band)
    b_packs = (bands + 1) / 2 if problem.triangle else bands
    rows = parts.m * (not schedule.a_in_place) + parts.n * b_packs * (not schedule.b_in_place)
    written = len(listed) * step.size / step.parts / step.group / 8
    rows_apart, depth_apart = (abs(axis.strides[-1]) for axis in problem.a.view[:2])
    read *= 1 + (rows_apart < depth_apart)  # then every step of a panel is on another page
    pack = rows * parts.depth * step.parts * (READ * read + ADD * terms + WRITE * written)

    depth_passes = ceil_div(parts.depth, schedule.pass_depth)
    kept = workspace.passes(parts, schedule, len(listed)) > 1 and schedule.shared
    per_entry = depth_passes * (PLANE * terms + VISIT * visited * (kept and not schedule.direct))
    export = (EXPORT + 2 * method.kernel.combines) * problem.entries * problem.c.storage.parts
    fresh = FRESH * workspace.needed(problem, method.kernel, schedule, len(listed)).total(2)
    return fresh * method.kernel.combines + problem.batch * (
        multiply + pack + share * parts.m * parts.n * per_entry + export
    )
