"""The `kernelgen` command."""
