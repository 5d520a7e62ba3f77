"""What a benchmark is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Contest:
    """Whole public calls on one input. The first peer's result is the reference."""

    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    check: Callable[[Any, Any], float]  # the error of our result, given the reference
    tolerance: float
    flops: float = 0


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[], Contest]  # makes the input, which may be large
    floor: float | None = None  # the least ratio expected, on Zen 3


def absolute_error(ours: Any, reference: Any) -> float:
    return float(np.max(np.abs(ours - reference), initial=0))


def relative_error(ours: Any, reference: Any) -> float:
    return absolute_error(ours, reference) / float(np.max(np.abs(reference)))
