"""Each list of products adds up to the matrix product, in exact arithmetic."""

import numpy as np
import pytest

from kernelgen.planning import products


def evaluate(listed, a, b):
    """For operands indexed [layer, row, depth]."""
    c = np.zeros_like(a)
    for product in listed:
        left, right = (
            sum(term.sign * x[term.layer, term.row, term.depth] for term in terms)
            for x, terms in ((a, product.a), (b, product.b))
        )
        for term in product.c:
            c[term.layer, term.row, term.depth] += term.sign * left * right
    return c


def operands(layers, levels):
    return np.random.default_rng(0).integers(-999, 999, (2, layers, 2**levels, 2**levels))


@pytest.mark.parametrize("levels", range(4))
def test_strassen(levels):
    (a, b), listed = operands(1, levels), products.strassen(levels)
    assert len(listed) == 7**levels
    np.testing.assert_array_equal(evaluate(listed, a, b)[0], a[0] @ b[0].T)


@pytest.mark.parametrize("levels", range(4))
@pytest.mark.parametrize("conjugate", [False, True])
def test_the_3m_method(levels, conjugate):
    (a, b), listed = operands(2, levels), products.three_m(levels, conjugate)
    first, second, found = (x[0] + 1j * x[1] for x in (a, b, evaluate(listed, a, b)))
    assert len(listed) == 3 * 7**levels
    np.testing.assert_array_equal(found, (first.conj() if conjugate else first) @ second.T)
