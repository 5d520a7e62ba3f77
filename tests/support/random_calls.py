"""Random calls of the public functions, each checked against extended precision.

A call is a function of its seed and of a menu. Every combination of types costs several compiles,
so the menu lists the combinations; shapes, strides, data and settings are free.
"""

from typing import NamedTuple

import numpy as np

import kernelgen as kg
from tests.support import exact, inputs
from tests.support.plans import jobs_run


class Menu(NamedTuple):
    pearson: tuple  # of (function, input type, result type, weighted, precision)
    products: tuple  # of (type of A, type of B)
    algorithms: tuple


QUICK = Menu((("corrcoef", "f8", "f8", False, "double"),), (("f8", "f8"),), ("classical",))
WIDE = Menu(
    (
        *QUICK.pearson,
        ("corrcoef", "f4", "f4", False, "double"),
        ("corrcoef", "f8", "f8", False, "mixed"),
        ("corrcoef", "i1", "f8", False, "double"),
        ("corrcoef", "c16", "c16", False, "double"),
        ("cov", "f8", "f8", False, "double"),
        ("cov", "f8", "f8", True, "double"),
        ("cov", ">u8", "f8", False, "double"),
    ),
    (*QUICK.products, ("f4", "f4"), ("c16", "c16"), ("c8", "c8"), ("f8", "c16")),
    ("classical", "classical", "fast"),
)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _size(rng, largest):
    return int(np.exp(rng.uniform(0, np.log(largest + 1))))


def _sizes(rng, count, volume=60_000):
    """Any one may be long, while their product stays small enough for the reference."""
    while True:
        sizes = [_size(rng, _pick(rng, (40, 40, 300, 20_000))) for _ in range(count)]
        if np.prod(sizes, dtype=float) <= volume * _pick(rng, (1,) * 15 + (10,)):
            return sizes


def _somewhere(rng, x):
    return inputs.placed(x, _pick(rng, ("C", "F", *inputs.PLACEMENTS)))


def _settings(rng, reorders):
    options = {
        "threads": _pick(rng, (1, 2, 3, 7)),
        "memory": _pick(rng, (None, None, "1MiB", "9MiB")),
        "blocking": _pick(rng, (None, tuple(_size(rng, 64) for _ in range(3)))),
    }
    if reorders and rng.random() < 0.6:
        options["strassen"] = _pick(rng, (0, 1, 2, 3))
        options["integers"] = _pick(rng, (None, True))
        options["memory"] = _pick(rng, (None, "9MiB"))
    return options


def _repeatably(rng, options, call):
    """The result of `call`, which must not depend on the threads nor outgrow its plan."""
    with kg.config(**options) as settings, jobs_run() as jobs:
        result = call()
    for job in jobs:
        assert job.workspace_bytes <= job.plan.workspace <= settings.memory, "workspace"
    if rng.random() < 0.25:
        with kg.config(**options | {"threads": _pick(rng, (1, 2, 5, 64))}):
            assert np.array_equal(call(), result, equal_nan=True), "threads changed the bits"
    return result


def _variables(rng, n, k, dtype):
    if rng.random() < 0.2 or dtype.kind in "iu":
        whole = rng.integers(_size(rng, 70_000) + 1, size=(n, k)).astype(dtype)
        return whole if rng.random() < 0.7 else inputs.numbers(rng, (n, k), dtype)
    x = inputs.family(_pick(rng, list(inputs.FAMILIES)), rng, n, k, dtype)
    if dtype.char in "dD" and rng.random() < 0.3:
        x *= 10.0 ** rng.uniform(-130, 130, (n, 1))
    return inputs.spoiled(rng, x) if rng.random() < 0.2 else x


def _pearson(rng, menu):
    name, given, stored, weighted, precision = _pick(rng, menu.pearson)
    n, _, k = _sizes(rng, 3)
    n = max(2, min(n, int((600_000 / k) ** 0.5), 200))
    x, layout = _variables(rng, n, k + 2, np.dtype(given)), _pick(rng, exact.LAYOUTS)
    rowvar, cut = rng.random() < 0.5, _pick(rng, (n, n, rng.integers(1, n)))
    blocks = [_somewhere(rng, b if rowvar else b.T) for b in (x[:cut], x[cut:]) if len(b)]
    weighting = {"ddof": _pick(rng, (0, 1))} if name == "cov" else {}
    if weighted:
        weighting["fweights"] = rng.integers(4, size=k + 2) + (np.arange(k + 2) < 2) * 2
        weighting["aweights"] = _pick(rng, (None, rng.uniform(0.01, 1, k + 2)))
    shape = (n * (n - 1) // 2,) if layout == "condensed" else (n, n)
    how = _pick(rng, (None, None, None, *inputs.PLACEMENTS))

    def call():
        out = how and inputs.placed(np.zeros(shape, stored), how)
        options = {"dtype": stored, "layout": layout, "precision": precision, "out": out}
        return getattr(kg, name)(*blocks, rowvar=rowvar, **options, **weighting)

    result = _repeatably(rng, _settings(rng, reorders=True), call)
    check = exact.assert_covariance if name == "cov" else exact.assert_correlation
    check(result, x, layout, precision, **weighting)
    if layout in ("lower", "upper"):
        assert not result[~exact.defined(layout, n)].any()
    if how:
        inputs.assert_surroundings_untouched(result)


def _update(rng, shape, dtype, real=False):
    """C, alpha and beta. Where beta is zero, C is NaN."""
    factors = (1, -0.7, 3) if real or dtype.kind != "c" else (1, -0.7, 0.5 - 2j)
    alpha, beta = _pick(rng, factors), _pick(rng, (0, 0, *factors))
    return inputs.numbers(rng, shape, dtype) * (1 if beta else np.nan), alpha, beta


def _gemm(rng, menu):
    types, algorithm = (
        _pick(rng, menu.products)[:: _pick(rng, (1, -1))],
        _pick(rng, menu.algorithms),
    )
    m, n, k = _sizes(rng, 3)
    batches = [(), ()]
    if m * n * k < 5000:
        batch = _pick(rng, ((), (_size(rng, 40),), (2, 3)))
        batches = [
            _pick(rng, (batch, batch, batch[1:], batch[:1] + (1,) * len(batch[1:]))) for _ in "ab"
        ]
    a = _somewhere(rng, inputs.numbers(rng, (*batches[0], m, k), types[0]))
    b = _somewhere(rng, inputs.numbers(rng, (*batches[1], k, n), types[1]))
    c, alpha, beta = _update(rng, (*np.broadcast_shapes(*batches), m, n), np.result_type(a, b))
    how = _pick(rng, ("C", "C", *inputs.PLACEMENTS))

    def call():
        return kg.gemm(a, b, inputs.placed(c, how), alpha=alpha, beta=beta, algorithm=algorithm)

    result = _repeatably(rng, _settings(rng, algorithm == "fast"), call)
    exact.assert_product(result, a, b, c, alpha, beta, algorithm=algorithm)
    inputs.assert_surroundings_untouched(result)


def _syrk(rng, menu):
    dtype, algorithm = np.dtype(_pick(rng, menu.products)[1]), _pick(rng, menu.algorithms)
    n, _, k = _sizes(rng, 3)
    n = min(n, int((600_000 / k) ** 0.5), 200)
    a, hermitian = _somewhere(rng, inputs.numbers(rng, (n, k), dtype)), rng.random() < 0.5
    c, alpha, beta = _update(rng, (n, n), dtype, real=hermitian)
    c = c + (c.conj().T if hermitian else c.T)
    layout, how = _pick(rng, exact.LAYOUTS), _pick(rng, inputs.PLACEMENTS)
    where = exact.defined(layout, n)

    def call():
        out = inputs.placed(c[where] if layout == "condensed" else c, how)
        options = {"layout": layout, "hermitian": hermitian, "algorithm": algorithm}
        return kg.syrk(a, out, alpha=alpha, beta=beta, **options)

    options = _settings(rng, algorithm == "fast")
    if k > 1000:  # thousands of tiny K blocks make a plain running sum of the diagonal's squares
        options["blocking"] = None
    result = _repeatably(rng, options, call)
    b = a.conj().T if hermitian else a.T
    expected, allowed = exact.product(a, b, dtype, c, alpha, beta, algorithm)
    exact.assert_within(exact.entries(result, layout), expected[where], allowed[where])
    if layout == "full":
        np.testing.assert_array_equal(result, result.conj().T if hermitian else result.T)
    elif layout != "condensed":
        np.testing.assert_array_equal(result[~where], c[~where])
    inputs.assert_surroundings_untouched(result)


def _einsum(rng, menu):
    letters = list("abcdef")[: rng.integers(2, 7)]
    extents = dict(zip(letters, _sizes(rng, len(letters), 20_000), strict=True))
    types = _pick(rng, menu.products)
    terms = [
        "".join(rng.choice(letters, rng.integers(1, len(letters) + 1), replace=False))
        for _ in range(_pick(rng, (2, 2, 2, 3)))
    ]
    if extents[terms[0][0]] < 10 and rng.random() < 0.2:
        terms[0] += terms[0][0]
    used = rng.permutation(sorted(set("".join(terms))))
    output = "".join(used[: rng.integers(len(used) + 1)])
    operands = [
        _somewhere(rng, inputs.numbers(rng, [extents[x] for x in term], types[position % 2]))
        for position, term in enumerate(terms)
    ]
    subscripts, how = f"{','.join(terms)}->{output}", _pick(rng, (None, None, *inputs.PLACEMENTS))
    blank = np.full([extents[x] for x in output], np.nan, np.result_type(*operands))

    def call():
        return kg.einsum(subscripts, *operands, out=how and inputs.placed(blank, how))

    result = _repeatably(rng, _settings(rng, reorders=False), call)
    exact.assert_contraction(result, subscripts, *operands)
    if how:
        inputs.assert_surroundings_untouched(result)


def check(seed, menu):
    rng = np.random.default_rng(seed)
    _pick(rng, (_pearson, _pearson, _pearson, _gemm, _gemm, _syrk, _einsum))(rng, menu)
