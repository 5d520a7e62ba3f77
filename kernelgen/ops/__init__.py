"""The public operations: arguments in, a plan and a job out."""
