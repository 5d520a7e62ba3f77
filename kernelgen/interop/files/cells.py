"""A file's cells below its header, and the numbers in those that are text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kernelgen.interop.files import spelling
from kernelgen.interop.files.table import quoted


@dataclass(frozen=True)
class Cells:
    """`first_row` is the number that an editor or a spreadsheet shows for the first cells."""

    columns: list[pl.Series]
    names: list[str] | None
    first_row: int = 1
    # Whether the format has empty rows for looks, and totals.
    typed_by_hand: bool = True
    # Whether 1.234 may mean 1234 with no other cell to say so.
    doubt_points: bool = False
    # The last lines that hold no separator, and so are no rows of the table.
    remarks: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Parsed:
    """Text columns as numbers, one column a row. A word is neither a number nor a gap."""

    values: NDArray[np.float64]
    words: NDArray[np.bool_]
    # Cells like 1,234 whose meaning the file does not settle.
    doubtful: NDArray[np.bool_]


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pl.Series]:
    """The first `width` columns of some rows, with short rows filled up."""
    columns = [pl.Series(cells, dtype=pl.String) for cells in zip_longest(*rows, fillvalue="")]
    blank = pl.Series([""] * len(rows), dtype=pl.String)
    return (columns + [blank] * width)[:width]


def stripped(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars(spelling.PADDING).fill_null("")


def parse(columns: Sequence[pl.Series], decimal: str | None, doubt_points: bool) -> Parsed:
    """Parse all the columns as one, as the decimal mark belongs to the whole file."""
    text = stripped(pl.concat(columns))
    plain = text.cast(pl.Float64, strict=False)
    values = plain.to_numpy(writable=True)
    words, doubtful = np.zeros((2, len(text)), dtype=bool)

    rest = (plain.is_null() & (text != "")).arg_true().to_numpy()
    cells = text.gather(rest)
    # Dates and names, the bulk of most text, are sorted out before the dearer steps.
    maybe = cells.str.contains(r"^[^0-9A-Za-z]{0,3}[0-9][^-/:A-DF-Za-df-z]*(?:[eE]-[0-9]+|-)?$")
    others = cells.filter(~maybe)
    words[rest[~maybe.to_numpy()]] = ~others.str.to_lowercase().is_in(spelling.GAPS).to_numpy()
    rest, cells = rest[maybe.to_numpy()], cells.filter(maybe)

    if len(rest) or doubt_points or decimal == ",":
        dotted = (plain.is_not_null() & text.str.contains(".", literal=True)).arg_true()
        rest = np.concatenate([rest, dotted.to_numpy()])
        numbers, unsure = _spelled(pl.concat([cells, text.gather(dotted)]), decimal, doubt_points)
        values[rest], words[rest], doubtful[rest] = numbers, np.isnan(numbers), unsure
    shape = len(columns), -1
    return Parsed(values.reshape(shape), words.reshape(shape), doubtful.reshape(shape))


def _spelled(
    cells: pl.Series, decimal: str | None, doubt_points: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Numbers with commas, group marks or signs (else NaN), and which of them are in doubt."""
    percent = cells.str.ends_with("%").to_numpy()
    if cells.str.contains("[^0-9.,eE+-]|-$").any():
        for pattern, replacement in spelling.DRESSINGS:
            cells = cells.str.replace_all(pattern, replacement.replace(r"\1", "${1}"))
    point, comma = (cells.str.contains(p) for p in (spelling.WITH_POINT, spelling.WITH_COMMA))
    ambiguous = cells.str.contains(spelling.AMBIGUOUS)
    doubtful = np.zeros(len(cells), dtype=bool)
    if decimal is None:
        points, commas = (point & ~comma).any(), (comma & ~point).any()
        decimal = "," if commas else "."
        if points == commas:
            everything = commas or doubt_points
            doubtful = (ambiguous & (cells.str.contains(",") | everything)).to_numpy()
    by_comma = comma & (~point | (decimal == ","))
    values = np.full(len(cells), np.nan)
    for which, thousands in ((by_comma, "."), (point & ~by_comma, ",")):
        digits = cells.filter(which).str.replace_all(f"[{thousands}{spelling.GROUP_MARKS}]", "")
        numbers = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        values[which.to_numpy()] = numbers.to_numpy()
    values[percent] /= 100
    return values, doubtful


def describe(name: str, row: int, cell: str) -> str:
    return f"column {quoted(name)}, row {row}: {quoted(cell.strip(spelling.PADDING))}"
