"""What a survey of the data allows: exact integer kernels, Strassen levels, float32 products."""

import numpy as np

from kernelgen.planning.problem import IntegerRange
from kernelgen.runtime.statistics import Statistics

# Where one observation holds much of a row's norm, sums of rows become large beside the result,
# and the small terms after it are rounded away. These are the greatest shares of the squared
# norm, in units of the average share, at which each method keeps its error bound.
THIRD_LEVEL_SHARE = 0.05  # of the whole squared norm
MIXED_CREST = 100.0


def _peak(stats: Statistics) -> float:
    mean, scale = stats["mean"], stats["scale"]
    with np.errstate(invalid="ignore", over="ignore"):
        peaks = np.maximum(stats["greatest"] - mean, mean - stats["least"]) * scale
    return float(np.max(peaks, where=scale != 0, initial=0))


def peak_share(*tables: Statistics) -> float:
    """The most of any usable row's squared norm that one observation holds."""
    return min(1.0, max(map(_peak, tables))) ** 2


def integer_range(a: Statistics, b: Statistics) -> IntegerRange | None:
    """Bounds for the integer kernels, if every usable row holds a few whole steps."""
    reaches, spreads = [], []
    for table in (a, b):
        usable = table["scale"] != 0
        if (table["fractional"] + (table["prescale"] != 1)).any(where=usable):
            return None
        least, greatest = table["least"][usable], table["greatest"][usable]
        centre = np.rint(table["mean"][usable])
        reaches.append(np.max(np.maximum(greatest - centre, centre - least), initial=0))
        spreads.append(np.max(greatest - least, initial=0))
    if max(spreads) > 1 << 16:
        return None
    return IntegerRange(int(spreads[0]), int(reaches[0]), int(reaches[1]))


def as_integers(stats: Statistics, from_least: bool) -> Statistics:
    """The table that packs each row as whole numbers, shifted to its least value or its mean."""
    table, usable = stats.copy(), stats["scale"] != 0
    count = stats["weight"]
    mean = np.where(usable, stats["mean"], 0)
    centre = np.rint(mean)
    shift = np.where(usable, stats["least"], 0) if from_least else centre
    excess = np.rint((mean - centre) * count)  # the sum of the row less its rounded mean
    table["centre"] = stats["origin"]
    table["residue"] = stats["origin_low"] + shift
    table["scale"] = usable
    table["whole"] = centre - shift
    table["fraction"] = excess / count
    table["total"] = excess
    table["to_unit"] *= stats["scale"]
    table["to_data"] *= stats["scale"]
    return table
