"""Pearson's r and the covariance of two panels, as one product with or without gaps."""

from typing import NamedTuple

import numpy as np

from kernelgen.interop.numbers import Numbers
from kernelgen.ops import standardised
from kernelgen.ops.correlation import screening
from kernelgen.ops.correlation.outputs import Block, Fields
from kernelgen.ops.correlation.panels import Panel
from kernelgen.ops.correlation.selection import Selection
from kernelgen.ops.standardised import Recipe, Rows, Weights
from kernelgen.runtime.job import Array
from kernelgen.settings import MIN_MEMORY, Settings

# The product of two unit rows errs by an absolute amount, so a pair that shares only part of their
# squares has its error divided by that part. Below these shares it is recomputed.
LEAST_SHARE = 1 / 16
LEAST_SHARE_WITH_STRASSEN = 1 / 4
DEEP = 1 << 15  # observations from which a pair's own sums are compensated
SCRATCH_BYTES = (512 << 10, 3 << 20)  # the least that a thread needs, and the most it can use


class Divisor(NamedTuple):
    """A covariance's divisor is sum(w) - ddof * sum(w * reliability) / sum(w), for max(w) = 1."""

    ddof: float
    reliability: Array | None = None  # NumPy's aweights


class Product(NamedTuple):
    """How two panels are multiplied."""

    precision: str = "double"
    pairwise: bool = True
    weights: Weights | None = None
    divisor: Divisor | None = None  # for a covariance
    centred: bool = True

    def compute(self, block: Block) -> None:
        names = ("cov", "covariance") if self.divisor else ("corr", "correlation")
        recipe = Recipe(
            *names, self.precision, weighted=self.weights is not None, centred=self.centred
        )
        a, b = (
            self._measure(one, recipe, block.settings, len(other))
            for one, other in ((block.a, block.b), (block.b, block.a))
        )
        if self.pairwise and any(np.isnan(rows.stats["norm"]).any() for rows in (a, b)):
            self._with_gaps(block)
        elif not (isinstance(block.output, Selection) and screening.ran(block, a, b, recipe)):
            block.multiply(a, b, recipe, {}, self._call() | self._factor(block.a.observations))

    def _measure(self, panel: Panel, recipe: Recipe, settings: Settings, partners: int) -> Rows:
        worthwhile = standardised.worth_surveying(panel.values, partners, settings)
        surveyed = worthwhile and self.centred and not recipe.gaps
        return panel.derived(
            (recipe.gaps, surveyed),
            lambda: standardised.measure(panel.values, recipe, settings, self.weights, surveyed),
        )

    def _call(self) -> Fields:
        return self.weights.fields() if self.weights else {}

    def _debits(self) -> Array | None:
        if self.divisor is None or self.weights is None:
            return None
        weights, reliability = np.square(self.weights.roots), self.divisor.reliability
        return weights if reliability is None else weights * reliability

    def _factor(self, observations: int) -> Fields:
        if self.divisor is None:
            return {}
        total = np.square(self.weights.roots).sum() if self.weights else observations
        debits = self._debits()
        divisor = total - self.divisor.ddof * (1 if debits is None else debits.sum() / total)
        return {"alpha": (1 / divisor if divisor > 0 else np.nan, 0)}

    def _with_gaps(self, block: Block) -> None:
        a, b = _alike(block.a.floats, block.b.floats)
        k, covariance = a.observations, self.divisor is not None
        nearly_complete = min(p.presence[1].min() for p in (block.a, block.b)) >= 0.75 * k
        settings, scratch = _share_memory(block.settings)
        if not nearly_complete:
            settings = settings.replace(strassen=0)
        options = {"covariance": covariance, "deep": k > DEEP, "split": a.numbers.low is not None}
        recipe = Recipe(
            "paircov" if covariance else "corr", "pairwise",
            weighted=self.weights is not None, gaps=True,
            options=tuple(option for option in options.items() if option[1]), hook_bytes=scratch,
        )  # fmt: skip

        fields, debits = block.presence(), self._debits()
        for side, panel in (("a", a), ("b", b)):
            values, low = panel.numbers
            if low is not None:
                fields[side] |= {"high": values, "low": low}
            if debits is not None:
                fields[side]["debit"] = np.array([debits[np.isfinite(row)].sum() for row in values])
        fields["least_share"] = LEAST_SHARE_WITH_STRASSEN if nearly_complete else LEAST_SHARE
        if self.divisor:
            fields["ddof"] = self.divisor.ddof
        if debits is not None:
            fields["debits"] = debits
        first, second = (self._measure(panel, recipe, settings, 0) for panel in (a, b))
        block._replace(settings=settings).multiply(first, second, recipe, fields, self._call())


def _alike(a: Panel, b: Panel) -> tuple[Panel, Panel]:
    """Both in one form, since the epilogue reads them with one function."""
    split = a.numbers.low is not None or b.numbers.low is not None
    if not split and a.values.dtype == b.values.dtype:
        return a, b

    def widened(panel: Panel) -> Panel:
        values, low = panel.numbers
        if not split:
            return Panel(Numbers(values.astype(np.float64, copy=False)))
        low = np.zeros(values.shape) if low is None else np.ascontiguousarray(low)
        return Panel(Numbers(np.ascontiguousarray(values, np.float64), low))

    return a.derived(("wide", split), lambda: widened(a)), b.derived(
        ("wide", split), lambda: widened(b)
    )


def _share_memory(settings: Settings) -> tuple[Settings, int]:
    """Settings for the product, and each thread's scratch for the epilogue."""
    least, most = SCRATCH_BYTES
    half = settings.memory // 2
    threads = max(1, min(settings.threads, half // least))
    scratch = max(least, min(most, half // threads))
    return settings.replace(threads=threads, memory=max(MIN_MEMORY, half)), scratch
