"""Every size around a microtile and an unrolled K loop, with blocks so small that edges abound."""

import itertools

import numpy as np
import pytest

import kernelgen as kg
from tests.support import exact, inputs

DEPTHS = (1, 2, 3, 4, 5, 7, 8, 9, 13)


@pytest.mark.parametrize("how", ["C", "unaligned"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_products_of_whole_numbers_are_exact(dtype, how):
    rng = np.random.default_rng(0)
    a, b = (np.round(inputs.numbers(rng, (50, 50), dtype) * 9) for _ in "ab")
    with kg.config(blocking=(1, 1, 6)):
        for m, n in itertools.product(range(1, 18), range(1, 51)):
            k = rng.choice(DEPTHS)
            out = inputs.placed(np.full((m, n), np.nan, dtype), "sliced")
            kg.matmul(inputs.placed(a[:m, :k], how), inputs.placed(b[:k, :n], how), out=out)
            assert np.array_equal(out, a[:m, :k] @ b[:k, :n]), (m, n, k)
            inputs.assert_surroundings_untouched(out)


@pytest.mark.parametrize(
    "method",
    [{}, {"strassen": 0}, {"strassen": 1}, {"strassen": 2}, {"integers": True}],
    ids=str,
)
def test_correlations(method):
    rng = np.random.default_rng(1)
    with kg.config(blocking=(1, 1, 4), winograd=True, **{"integers": False} | method):
        for n, layout in itertools.product(range(2, 70), exact.LAYOUTS):
            x = rng.integers(-9, 10, (n, 1 + rng.choice(DEPTHS) * rng.choice([1, 4]))) * 1.0
            result = kg.corrcoef(inputs.placed(x, rng.choice(["C", "F"])), layout=layout)
            exact.assert_correlation(result, x, layout)


@pytest.mark.parametrize("vectors", [1, 3])
def test_a_microtile_of_the_users_choice(vectors):
    rows = vectors * kg.Profile.host().instruction_set.vector_bytes // 8
    x = inputs.numbers(np.random.default_rng(2), (53, 31))
    with kg.config(microtile=(rows, 3)):
        exact.assert_correlation(kg.corrcoef(x), x)
