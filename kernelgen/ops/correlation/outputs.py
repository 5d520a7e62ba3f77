"""Where a sweep's blocks go, and the launch of the kernel that takes them there."""

from typing import Any, NamedTuple

import numpy as np

from kernelgen.ops import standardised
from kernelgen.ops.correlation.panels import Panel
from kernelgen.ops.correlation.transform import Program
from kernelgen.ops.standardised import Place, Recipe, Rows
from kernelgen.runtime import kernels
from kernelgen.runtime.job import Array, Progress, pointer
from kernelgen.runtime.statistics import Statistics
from kernelgen.settings import Settings

Fields = dict[str, Any]


def _addresses(fields: Fields) -> Fields:
    return {
        name: _addresses(value) if isinstance(value, dict)
        else pointer(value) if isinstance(value, np.ndarray)
        else value
        for name, value in fields.items()
    }  # fmt: skip


class Output:
    """A dense result. c[j, i] belongs to variable i of x and variable j of its partner."""

    sink = "dense"

    def __init__(self, c: Array, place: Place, transform: Program | None = None) -> None:
        self.c, self.place, self.transform = c, place, transform
        self.options: Fields = {}
        self.fields: Fields = {}

    def check(self) -> None:
        """Raises if the sweep should stop."""


class Block(NamedTuple):
    """Two panels that meet. In a `triangle` they are one."""

    a: Panel
    b: Panel
    triangle: bool
    output: Output
    settings: Settings
    least_count: int = 1
    progress: Progress | None = None

    def presence(self) -> Fields:
        return {"a": self.a.presence_fields(), "b": self.b.presence_fields()}

    def multiply(
        self, a: Rows, b: Rows, recipe: Recipe, fields: Fields, call: Fields | None = None
    ) -> None:
        """Runs the kernel. `fields` are those of `kg_hook`, and `call` those of `kg_call`."""
        output, k = self.output, self.a.observations
        options = dict(recipe.options) | output.options
        if output.transform is not None:
            options |= {"before": recipe.epilogue, "transform": output.transform}
            recipe = recipe._replace(epilogue="transformed")
        recipe = recipe._replace(sink=output.sink, options=tuple(options.items()))
        call = dict(call or {})
        if fields or output.fields:
            sizes = {"observations": k, "words": -(-k // 128) * 2, "least_count": self.least_count}
            call["hook"] = kernels.interface().ffi.new(
                "kg_hook *", sizes | _addresses(output.fields | fields)
            )
        place = output.place
        place = place._replace(c_i=place.c_i + self.a.start, c_j=place.c_j + self.b.start)
        standardised.multiply(
            a, None if self.triangle else b, output.c, place, recipe, self.settings, call,
            self.progress,
        )  # fmt: skip

    def deliver(self, fields: Fields, **options: Any) -> None:
        """Sends values that need no product through the same transform and sink."""
        a, b = (Rows(np.zeros((len(p), 1)), Statistics(len(p)), False) for p in (self.a, self.b))
        recipe = Recipe("corr", "given", options=tuple(options.items()))
        self.multiply(a, b, recipe, fields)
