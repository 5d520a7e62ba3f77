"""Recognising Dask's collections, which can exist only if the caller has imported Dask."""

import sys
from typing import Any


def among(*values: Any) -> bool:
    if dask := sys.modules.get("dask"):
        for value in values:
            if hasattr(value, "__dask_graph__") and dask.is_dask_collection(value):
                return True
    return False


def refuse(function: str, *values: Any) -> None:
    """Converting one to NumPy's array would bring all of it into this process unasked."""
    if among(*values):
        raise TypeError(
            f"kg.{function} does not run on Dask; corr, corr_test, corr_pairs and corrcoef do. "
            "Use dask.array's own functions, or pass array.compute() if it fits in memory."
        )
