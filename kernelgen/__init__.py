"""Correlation matrices and matrix products from C kernels generated for your CPU."""

from kernelgen import errors
from kernelgen.ops.correlation.matrices import corr, corr_test
from kernelgen.ops.correlation.pairs import corr_pairs
from kernelgen.ops.einsum import einsum
from kernelgen.ops.inspection import plan
from kernelgen.ops.pearson import corrcoef, cov
from kernelgen.ops.products import gemm, matmul, syrk
from kernelgen.settings import config
from kernelgen.target.profile import Profile

__all__ = [
    "Profile",
    "config",
    "corr",
    "corr_pairs",
    "corr_test",
    "corrcoef",
    "cov",
    "einsum",
    "errors",
    "gemm",
    "matmul",
    "plan",
    "syrk",
]
