"""Adapters for data that is not a NumPy array. Their libraries are optional."""
