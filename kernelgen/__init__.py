"""Correlation matrices and matrix products from C kernels generated for your CPU."""
