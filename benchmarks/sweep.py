"""Random calls of every public function beside the fastest peer, worst ratio first.

python benchmarks/sweep.py [--seed N] [--cases N] [--only FUNCTION ...]
"""

import argparse
import statistics
from functools import partial

import numpy as np
import pandas as pd
import scipy.linalg.blas
import scipy.stats
import threadpoolctl

import kernelgen as kg
from kernelgen.bench import cases_corr, machine, timing
from kernelgen.bench.case import Contest, relative_error
from kernelgen.bench.cases_products import einsum_contest, matmul_contest, random_array

PRIMES = [2, 3, 5, 7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 65521, 131071]
REAL_TYPES = ["float64", "float64", "float32", "float32", "float16", "int8", "uint8", "int16"]
REAL_TYPES += ["int32", "int64", "uint64", "bool"]
PRODUCT_TYPES = ["float64", "float32", "complex128", "complex64"]
SHORT_SECONDS = 50e-6  # a shorter product is mostly the cost of a Python call
MOST_ELEMENTS = 2e7


def extent(rng, low, high):
    size = np.exp(rng.uniform(np.log(low), np.log(high)))
    nearest_prime = min(PRIMES, key=lambda prime: abs(np.log(prime / size)))
    return max(low, rng.choice([int(size), int(size), nearest_prime, 2 ** round(np.log2(size))]))


def extents(rng, ranges, acceptable):
    while not acceptable(*(drawn := [int(extent(rng, *bounds)) for bounds in ranges])):
        pass
    return drawn


def laid_out(rng, x):
    """The same values in C order, in Fortran order, or as a slice of a larger array."""
    order = rng.choice(["C", "C", "F", "F", "sliced"])
    if order != "sliced":
        return np.asarray(x, order=order), order
    wide = np.zeros((*x.shape[:-1], 2 * x.shape[-1] + 3), x.dtype)
    view = wide[..., 1:-2:2] if rng.random() < 0.5 else wide[..., 3 : 3 + x.shape[-1]]
    view[...] = x
    return view, f"sliced{view.strides[-1] // x.itemsize}"


def variables(rng, types, most_products, most_variables=5000, least=2):
    n, k = extents(
        rng,
        [(least, most_variables), (8, 300_000)],
        lambda n, k: n * k <= MOST_ELEMENTS and n * n * k <= most_products,
    )
    dtype = np.dtype(rng.choice(types))
    if dtype.kind in "fc":
        x = random_array((n, k), "complex128" if dtype.kind == "c" else "float64", n).astype(dtype)
    else:
        top = 2 if dtype.kind == "b" else rng.choice([3, 100, min(10**6, np.iinfo(dtype).max)])
        x = rng.integers(0, top, (n, k)).astype(dtype)
        x[:, :2] = 0, 1  # no variable is constant
    x, order = laid_out(rng, x)
    return x, f"{n}x{k} {dtype} {order}"


def difference(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    both = ~(np.isnan(ours) | np.isnan(theirs))
    return relative_error(ours[both], theirs[both])


def numpy_like(name, rng):
    x, title = variables(rng, [*REAL_TYPES, "complex128", "complex64"], 2e10)
    peers = {"NumPy": partial(getattr(np, name), x)}
    return title, Contest(partial(getattr(kg, name), x), peers, difference, 1e-12)


def corr(rng):
    method = rng.choice(["pearson", "pearson", "pearson", "spearman", "kendall"])
    gaps = rng.choice([0, 0, 0.01, 0.2])
    slow_peer = method == "kendall" or (method == "spearman" and gaps)
    x, title = variables(
        rng,
        ["float64", "float32"] if gaps else REAL_TYPES,
        *((4e6, 40) if slow_peer else (2e9, 3000)),
    )
    if gaps:
        x[:, 4:][rng.random(x[:, 4:].shape) < gaps] = np.nan
    frame, labelled = pd.DataFrame(x.T, copy=False), rng.random() < 0.5
    peers = {"pandas": partial(frame.corr, method)} if slow_peer or x.size * len(x) < 1e7 else {}
    if not slow_peer:
        # A user with a frame wants a frame back.
        wrap = partial(pd.DataFrame, index=frame.columns, columns=frame.columns, copy=False)
        wrap, values = (wrap, lambda: frame.to_numpy().T) if labelled else (np.asarray, lambda: x)
        if gaps:
            peers["masked NumPy"] = lambda: wrap(cases_corr.masked_products(values().astype(float)))
        elif method == "spearman":
            peers["rankdata"] = lambda: wrap(np.corrcoef(scipy.stats.rankdata(values(), axis=1)))
        else:
            peers["NumPy"] = lambda: wrap(np.corrcoef(values()))
    ours = partial(kg.corr, frame if labelled else x.T, method=method, progress=False)
    title += f" {method} gaps={gaps}{' frame' * labelled}"
    return title, Contest(ours, peers, difference, 1e-9)


def corr_test(rng):
    x, title = variables(rng, REAL_TYPES, 1e9, 600)

    def peer():
        r, freedom = np.corrcoef(x), x.shape[1] - 2
        return scipy.special.betainc(freedom / 2, 0.5, 1 - np.minimum(r * r, 1))

    ours = partial(kg.corr_test, x.T, progress=False)
    return title, Contest(ours, {"NumPy + SciPy": peer}, lambda a, b: difference(a.p, b), 1e-6)


def corr_pairs(rng):
    x, title = variables(rng, ["float64", "float32"], 1e10, 8000, least=30)
    if rng.random() < 0.5:
        rule, peer = {"top_k": int(rng.integers(1, 20))}, cases_corr.blocked_top
    else:
        rule = {"threshold": round(min(0.9, 2.5 / np.sqrt(x.shape[1])), 4)}
        peer = cases_corr.blocked_threshold
    ours = partial(kg.corr_pairs, x.T, progress=False, **rule)
    peers = {"blocked NumPy": lambda: peer(np.asarray(x, float), *rule.values())}
    return f"{title} {rule}", Contest(ours, peers, cases_corr.pairs_difference, 1e-12)


def operands(rng, batches=True):
    batch = int(extent(rng, 2, 20000)) if batches and rng.random() < 0.2 else 1
    m, n, k = extents(
        rng,
        [(1, 20000)] * 3,
        lambda m, n, k: (
            batch * max(m * n, m * k, k * n) <= MOST_ELEMENTS and 1e5 <= batch * m * n * k <= 3e9
        ),
    )
    dtype, lead = rng.choice(PRODUCT_TYPES), (batch,) * (batch > 1)
    (a, a_order), (b, b_order) = (
        laid_out(rng, random_array((*lead, *shape), dtype, seed))
        for seed, shape in enumerate([(m, k), (k, n)])
    )
    return a, b, f"{batch} of {m}x{n}x{k} {dtype} {a_order} {b_order}".removeprefix("1 of ")


def matmul(rng):
    a, b, title = operands(rng)
    return title, matmul_contest(a, b)


def gemm(rng):
    a, b, title = operands(rng, batches=False)
    ours, theirs = (np.ones((len(a), b.shape[1]), a.dtype, order="F") for _ in range(2))
    blas = scipy.linalg.blas.get_blas_funcs("gemm", (a,))
    (x, flip_a), (y, flip_b) = ((m.T, 1) if m.flags.c_contiguous else (m, 0) for m in (a, b))
    peers = {"BLAS": partial(blas, 2, x, y, 0.5, theirs, flip_a, flip_b, overwrite_c=True)}
    call = partial(kg.gemm, a, b, ours, alpha=2, beta=0.5)
    return title, Contest(call, peers, relative_error, 200 * float(np.finfo(a.dtype).eps))


def syrk(rng):
    a, title = variables(rng, PRODUCT_TYPES, 5e9)
    tolerance = 200 * float(np.finfo(a.dtype).eps)
    return title, Contest(
        partial(kg.syrk, a), {"NumPy": lambda: a @ a.T}, relative_error, tolerance
    )


def einsum(rng):
    m, n, k = ("ab"[: rng.integers(1, 3)], "cd"[: rng.integers(1, 3)], "ef"[: rng.integers(1, 3)])
    batch = "g" * (rng.random() < 0.25)
    terms = ["".join(rng.permutation(list(term + batch))) for term in (m + k, k + n, m + n)]
    letters = m + n + k + batch

    def acceptable(*sizes):
        size = dict(zip(letters, sizes, strict=True))
        largest = max(np.prod([float(size[x]) for x in term]) for term in terms)
        return largest <= MOST_ELEMENTS and 1e5 <= np.prod(sizes, dtype=float) <= 2e9

    size = dict(zip(letters, extents(rng, [(2, 500)] * len(letters), acceptable), strict=True))
    dtype = rng.choice(PRODUCT_TYPES)
    a, b = (random_array(tuple(size[x] for x in terms[t]), dtype, t) for t in (0, 1))
    subscripts = "{},{}->{}".format(*terms)
    title = f"{subscripts} {' '.join(f'{x}={size[x]}' for x in letters)} {dtype}"
    return title, einsum_contest(subscripts, a, b)


CORRELATIONS = {
    "corrcoef": partial(numpy_like, "corrcoef"),
    "cov": partial(numpy_like, "cov"),
    "corr": corr,
    "corr_test": corr_test,
    "corr_pairs": corr_pairs,
}
MAKERS = CORRELATIONS | {"matmul": matmul, "gemm": gemm, "syrk": syrk, "einsum": einsum}
TURNS = ["corrcoef", "matmul", "corr", "einsum", "cov", "matmul", "corr_pairs", "gemm"]
TURNS += ["corrcoef", "matmul", "corr", "syrk", "corr_test"]


def case(seed, number):
    """Any one case can be made again from the seed and its number."""
    rng = np.random.default_rng([seed, number])
    name, threads = TURNS[number % len(TURNS)], int(rng.integers(1, 3))
    title, contest = MAKERS[name](rng)
    return f"#{number} {name} {title}, {threads} thread{'s' * (threads > 1)}", threads, contest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=MAKERS, default=list(MAKERS))
    args = parser.parse_args()
    print(machine.description())
    groups = {"Correlation": [], "Products of 50 us or more": [], "Shorter products": []}
    for number in range(args.cases):
        name = TURNS[number % len(TURNS)]
        if name not in args.only:
            continue
        title, threads, contest = case(args.seed, number)
        with threadpoolctl.threadpool_limits(threads), kg.config(threads=threads):
            outcome = timing.run(contest, rounds=3)
        assert outcome.correct, f"{title}: error {outcome.error}"
        group = 0 if name in CORRELATIONS else 1 if outcome.peer_seconds >= SHORT_SECONDS else 2
        list(groups.values())[group].append((outcome.ratio, title, outcome))
    for heading, rows in groups.items():
        if rows:
            mean = statistics.geometric_mean(ratio for ratio, _, _ in rows)
            print(f"\n{heading}: {len(rows)} cases, geometric mean {mean:.2f}x")
        for ratio, title, outcome in sorted(rows, key=lambda row: row[0]):
            print(f"{ratio:7.2f}x {outcome.seconds * 1e3:9.3f} ms  {title}; {outcome.peer}")


if __name__ == "__main__":
    main()
