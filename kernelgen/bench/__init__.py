"""Timing kernelgen beside its peers, for `kernelgen bench`, `demo` and `tune`."""
