"""Finding strong pairs from 16-bit copies of the rows, which multiply about three times faster.

Rounding moves each value of a row by at most half a step, so it turns the row by an angle whose
sine is at most sqrt(k) / 2 over the row's norm in steps; centring again only lessens that. A
correlation is the cosine of an angle, so it moves by no more than its two rows turn. The sink
recomputes, in float64, every pair that comes within that margin of mattering.
"""

import math
from typing import NamedTuple

import numpy as np

from kernelgen.ops import standardised, survey
from kernelgen.ops.correlation.outputs import Block
from kernelgen.ops.standardised import Place, Recipe, Rows
from kernelgen.planning.sizes import round_up
from kernelgen.runtime.job import Array
from kernelgen.settings import Settings

STEPS = 2000  # to a row's greatest deviation; 32-bit sums then hold 500 products
LEAST_VARIABLES = 1500  # on each side; with fewer the copies cost more than they save
MOST_SURVIVORS = 0.02  # of the pairs; recomputing one costs as much as screening twenty
SAMPLE = 128
CACHED_VALUES = 1 << 15
_PLAIN = Recipe("corr", "correlation")


class Copies(NamedTuple):
    unit: Array
    rounded: Rows


def _peaks(rows: Rows) -> Array:
    """The greatest deviation of each row once it has norm 1, or 0 if it is unusable."""
    mean, scale = rows.stats["mean"], rows.stats["scale"]
    with np.errstate(all="ignore"):
        reach = np.maximum(rows.stats["greatest"] - mean, mean - rows.stats["least"])
        return np.where(scale != 0, reach * scale, 0)


def _turn(rows: Rows) -> float:
    """The greatest angle by which rounding may turn one of the rows."""
    sine = _peaks(rows).max() * math.sqrt(rows.data.shape[1]) / (2 * STEPS)
    return 1.001 * math.asin(min(1.0, sine))


def _copies(rows: Rows, settings: Settings) -> Copies:
    (n, k), stats = rows.data.shape, rows.stats
    unit, rounded = np.zeros((n, round_up(k, 32))), np.empty((n, k), np.int16)
    peak, unusable = _peaks(rows), stats["scale"] == 0
    step = max(1, CACHED_VALUES // k)
    with np.errstate(all="ignore"):  # of the unusable rows, which become zero
        table = [stats[name][:, None] for name in ("prescale", "centre", "residue", "scale")]
        for start in range(0, n, step):
            part = slice(start, start + step)
            prescale, centre, residue, scale = (column[part] for column in table)
            z = rows.data[part] * prescale
            z -= centre
            z -= residue
            z *= scale
            z[unusable[part]] = 0
            unit[part, :k] = z
            z *= np.where(unusable[part], 0, STEPS / peak[part])[:, None]
            rounded[part] = np.rint(z, out=z)
    return Copies(unit, standardised.measure(rounded, _PLAIN, settings, None, surveyed=True))


def _survivors(block: Block, a: Rows, b: Rows, margin: float) -> float:
    """About what share of the pairs would be recomputed, from a sample of them."""
    output, generator = block.output, np.random.default_rng(0)
    samples = [
        rows.data[generator.choice(len(rows.data), SAMPLE, replace=False)] for rows in (a, b)
    ]
    first, second = (standardised.measure(s, _PLAIN, block.settings, None, False) for s in samples)
    r = np.empty((SAMPLE, SAMPLE))
    standardised.multiply(first, second, r, Place(), _PLAIN, block.settings, {})
    strength = np.nan_to_num(np.abs(r) if output.options["absolute"] else r, nan=-2)
    passing = strength + margin >= output.fields["threshold"]
    if not output.options["top"]:
        return float(passing.mean())
    # A heap turns over about k log(n / k) times, and near ties with its best pass as well.
    kept = min(1.0, output.fields["capacity"] / len(b.data))
    crowd = np.mean(strength + margin >= strength.max(axis=0)) - 1 / SAMPLE
    return float(min(passing.mean(), kept * (1 - math.log(kept)) + crowd))


def ran(block: Block, a: Rows, b: Rows, recipe: Recipe) -> bool:
    """Selects from the block by screening, if that should be quicker."""
    settings, dots = block.settings, block.settings.profile.instruction_set.dots
    if not (
        min(len(a.data), len(b.data)) >= LEAST_VARIABLES
        and a.surveyed and b.surveyed
        and a.data.dtype.kind == b.data.dtype.kind == "f"
        and not recipe.weighted
        and settings.integers is not False
        and any(dot.bits == 16 and dot.instructions <= 2 for dot in dots)
    ):  # fmt: skip
        return False
    whole = survey.integer_range(a.stats, b.stats)
    if whole and max(whole.a_reach, whole.b_reach) <= STEPS:
        return False  # the integer kernels take this data exactly
    margin = _turn(a) + _turn(b) + 1e-12
    if _survivors(block, a, b, margin) > MOST_SURVIVORS:
        return False
    first = block.a.derived("screen", lambda: _copies(a, settings))
    second = block.b.derived("screen", lambda: _copies(b, settings))
    fields = {
        "a": {"unit": first.unit},
        "b": {"unit": second.unit},
        "unit_length": first.unit.shape[1],
        "margin": margin,
    }
    screen = _PLAIN._replace(options=(("screens", True),))
    block.multiply(first.rounded, second.rounded, screen, fields)
    return True
