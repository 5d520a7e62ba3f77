"""`ddof`, `fweights` and `aweights`, checked and combined as NumPy does."""

from typing import Any

import numpy as np

from kernelgen.runtime.job import Array


def degrees_lost(bias: bool, ddof: Any) -> int:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    return int(not bias if ddof is None else ddof)


def _vector(values: Any, name: str, count: int) -> Array:
    weights = np.asarray(values, dtype=float)
    if name == "fweights" and not np.all(weights == np.around(weights)):
        raise TypeError("fweights must be integer")
    if weights.ndim > 1:
        raise RuntimeError(f"cannot handle multidimensional {name}")
    if weights.shape != (count,):
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise ValueError(f"{name} cannot be negative, infinite or NaN")
    return weights


def combined(count: int, fweights: Any, aweights: Any) -> tuple[Array | None, Array | None]:
    """Each observation's whole weight, and the part of it that is no frequency."""
    if fweights is None and aweights is None:
        return None, None
    f = np.ones(count) if fweights is None else _vector(fweights, "fweights", count)
    a = np.ones(count) if aweights is None else _vector(aweights, "aweights", count)
    if not np.any((f > 0) & (a > 0)):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    a = a / a.max()
    return f * a, a


def with_divisor(count: int, ddof: int, fweights: Any, aweights: Any) -> tuple[Array | None, float]:
    """Each observation's weight, the greatest being 1, and the divisor that goes with them."""
    weights, a = combined(count, fweights, aweights)
    if weights is None or a is None:
        return None, count - ddof
    # The divisor is sum(w * (total - ddof * a)) / total. Leaving the greatest weight out of the
    # total until the end stops that difference from cancelling.
    greatest = weights.max()
    rest = np.delete(weights, weights.argmax()).sum()
    weights = weights / greatest
    return weights, float((weights * (greatest - ddof * a + rest)).sum() / (greatest + rest))
