"""The output that keeps only the strong pairs. templates/hooks/sink_pairs.c.j2 fills it."""

import math

import numpy as np
import psutil

from kernelgen.errors import OutOfMemory
from kernelgen.ops.correlation.outputs import Output
from kernelgen.ops.standardised import Place
from kernelgen.planning.sizes import in_units
from kernelgen.runtime import memory
from kernelgen.runtime.job import Array

PAIR = np.dtype([("key", np.int64), ("r", np.float64), ("n", np.float64), ("p", np.float64)])
# A pair that is exactly at the threshold must not be lost to rounding.
SLACK = 2.0**-46
PEAK_BYTES = 3 * PAIR.itemsize  # of one pair, while the list is sorted and split into columns


class Selection(Output):
    sink = "pairs"

    def __init__(
        self,
        shape: tuple[int, int],
        symmetric: bool,
        threshold: float | None,
        top_k: int | None,
        absolute: bool,
        budget: int,
    ) -> None:
        super().__init__(np.zeros((1, 1)), Place())
        rows, columns = shape
        self._threshold = -math.inf if threshold is None else threshold
        self._found = np.zeros(1, np.int64)
        self.options = {"top": top_k is not None, "absolute": absolute}
        self.fields = {
            "threshold": self._threshold - SLACK,
            "columns": columns,
            "symmetric": symmetric,
            "found": self._found,
        }
        if top_k is None:
            capacity = rows * (rows - 1) // 2 if symmetric else rows * columns
            self._room = budget
            if capacity * PEAK_BYTES > memory.CHECKED_BYTES:
                self._room = min(budget, psutil.virtual_memory().available // 3)
            capacity = min(capacity, self._room // PAIR.itemsize)
            # Pages that no pair reaches are never touched.
            self._pairs = memory.new_result((capacity,), PAIR, "Lower kg.config(memory=...).")
        else:
            capacity = max(1, min(top_k, columns - symmetric))
            self._pairs = memory.new_result(
                (rows, capacity), PAIR, "Ask for a smaller top_k.", True
            )
            self._pairs["key"] = -1
            self.fields["cut"] = np.full(rows, self._threshold - SLACK)
            self.fields["locks"] = np.zeros(rows, np.uint8)
        self.fields |= {"capacity": capacity, "pairs": self._pairs}

    def check(self) -> None:
        if self._found[0] > self._pairs.size:
            raise OutOfMemory(
                f"threshold={self._threshold:g} keeps more than {self._pairs.size:,} pairs, which "
                f"is all that {in_units(self._room)} holds, so the search was stopped. Raise the "
                "threshold, add top_k, or allow more with kg.config(memory=...)."
            )

    def _strength(self, r: Array) -> Array:
        return np.abs(r) if self.options["absolute"] else r

    def _with_strength(self, r: Array, strength: Array) -> Array:
        return np.copysign(strength, r) if self.options["absolute"] else strength

    def pairs(self) -> Array:
        """By i, and then strongest first for a top_k or by j for a threshold."""
        if self.options["top"]:
            pairs = self._ranked()
        else:
            pairs = self._pairs[: self._found[0]]
            pairs = pairs.take(pairs["key"].argsort())
        if self._threshold > -math.inf:
            r = pairs["r"]
            r[:] = self._with_strength(r, np.maximum(self._strength(r), self._threshold))
        return pairs

    def _ranked(self) -> Array:
        heaps = self._pairs
        grades = (self._strength(heaps["r"]) + 384) - 384  # as the sink compares them
        grades[heaps["key"] < 0] = -np.inf
        order = (-grades).argsort(axis=1)
        starts = np.arange(0, heaps.size, heaps.shape[1])[:, None]
        order += starts
        ranked = grades.take(order)
        filled = ranked > -np.inf
        ties = (ranked[:, 1:] == ranked[:, :-1]) & filled[:, 1:]
        if any_tied := np.count_nonzero(ties):
            tied = ties.any(axis=1)
            order[tied] = np.lexsort((heaps["key"][tied], -grades[tied]), axis=1) + starts[tied]
        pairs: Array = heaps.take(order[filled])
        if any_tied:
            # Tied pairs all take the first one's strength, so that the list never rises.
            opens = ~np.pad(ties, ((0, 0), (1, 0)))[filled]
            first = np.flatnonzero(opens)[np.cumsum(opens) - 1]
            pairs["r"] = self._with_strength(pairs["r"], self._strength(pairs["r"])[first])
        return pairs
