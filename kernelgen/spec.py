"""Frozen descriptions of a kernel."""
