"""At sizes too large to run: the workspace that C lays out is within the planner's bound, that
bound is within the budget, and the thread count does not change the order of any sum."""

import numpy as np
import pytest

import kernelgen as kg
from kernelgen.ops import contraction, pearson, standardised
from kernelgen.ops.contraction import Tensor
from kernelgen.ops.standardised import Findings
from kernelgen.planning import planner
from kernelgen.planning.problem import IntegerRange
from kernelgen.runtime.job import Job

BUDGETS = ("1MiB", "5MiB", "64MiB", "4GiB")


def fresh(*shape, dtype="f8"):
    return Tensor.fresh(shape, np.dtype(dtype))


def correlation(known, dtype="f8"):
    def plan(m, n, k, settings):
        if not known.measured and m * m * k >= standardised.SURVEY_PRODUCTS:
            m = min(m, standardised.SURVEY_VARIABLES["f"])
            k = min(k, 500_000)  # the statistics of more would not fit the least budget
        a, b, c = (fresh(*shape, dtype=dtype)[:3] for shape in ((m, k), (n, k), (n, m)))
        b = b if known.measured and n % 2 else None
        recipe = pearson.recipe("corr", "double")
        return planner.plan(standardised.problem(recipe, a, b, c, known), settings)

    return plan


def product(dtype):
    def plan(m, n, k, settings):
        tensors = [fresh(*shape, dtype=dtype) for shape in ((m, k), (k, n), (m, n))]
        dims = contraction.dims_of(tensors, ("mk", "kn", "mn"))
        return contraction.plan(dims, tensors, settings)[0]

    return plan


PLANNERS = {
    "fused": correlation(standardised.UNMEASURED),
    "measured": correlation(Findings(max_strassen=3)),
    "mixed": correlation(Findings(mixed=True)),
    "integer": correlation(Findings(integers=IntegerRange(2, 2, 2))),
    "complex": correlation(Findings(), "c16"),
    "matmul": product("f8"),
}


def plans(name, threads):
    rng = np.random.default_rng(0)
    for _ in range(120):
        m, n, k = (int(np.exp(rng.uniform(np.log(40), np.log(top)))) for top in (3e4, 3e4, 2e6))
        with kg.config(threads=threads, memory=str(rng.choice(BUDGETS))) as settings:
            plan = PLANNERS[name](m, n, k, settings)
        yield plan, settings.memory


@pytest.mark.parametrize("name", PLANNERS)
def test_workspace_and_order_of_sums(name):
    for group in zip(*(plans(name, threads) for threads in (1, 3, 64)), strict=True):
        orders = set()
        for plan, budget in group:
            assert Job(plan).workspace_bytes <= plan.workspace <= budget, plan.schedule
            s = plan.schedule
            # Sums kept in C get every K block in turn, however the blocks fall into passes.
            passes = None if s.direct else s.pass_depth
            orders.add((plan.kernel, plan.products, s.block_k, passes, s.split_depth))
        assert len(orders) == 1
