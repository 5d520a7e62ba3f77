"""Loaded kernels, their threads and workspace, and the launch of a job."""
