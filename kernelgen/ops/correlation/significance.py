"""p-values of correlations."""

from typing import Any

import numpy as np

from kernelgen.errors import require
from kernelgen.runtime.job import Array

STRIP = 256  # rows of a matrix at a time, which bounds the temporary arrays


def special() -> Any:
    return require("scipy.special", "stats", "A p-value")


def student(r: Array, n: Array) -> Array:
    """Two-sided, from Student's t with n - 2 degrees of freedom."""
    freedom = np.maximum(n - 2, 1)
    with np.errstate(divide="ignore"):
        t = np.abs(r) * np.sqrt(freedom / ((1 - r) * (1 + r)))
    # Two points always lie on a line, so that is no evidence.
    return np.where((n == 2) & ~np.isnan(r), 1.0, 2 * special().stdtr(freedom, -t))


def student_matrix(r: Array, n: Array, symmetric: bool, p: Array) -> None:
    for start in range(0, len(r), STRIP):
        rows, columns = slice(start, start + STRIP), slice(start if symmetric else 0, None)
        p[rows, columns] = student(r[rows, columns], n[rows, columns])
        if symmetric:
            p[columns, rows] = p[rows, columns].T
