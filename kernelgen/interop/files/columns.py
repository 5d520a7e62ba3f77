"""Sorts a file's columns into labels, numbers and text, and makes the numbers a `Table`."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from kernelgen.interop.files.cells import Cells, describe, parse, stripped
from kernelgen.interop.files.header import names_labels
from kernelgen.interop.files.spelling import EXACT_INTEGERS
from kernelgen.interop.files.table import (
    ReadOptions,
    Table,
    chosen,
    find_one,
    listed,
    numbered,
    quoted,
    take_weights,
    tidy,
    unique,
)

# A column is text when it has more than this many words to each number.
WORDS_PER_NUMBER = 4
_SUMMARY = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_SUMMARY_ROWS = 5
_LABELS_COMPARED = 1000


@dataclass(frozen=True)
class _Column:
    name: str
    cells: pl.Series
    # None for text.
    numbers: pl.Series | None = None


def to_table(cells: Cells, options: ReadOptions) -> Table:
    cells, rows = _trim(cells, options)
    given = cells.names or numbered(len(cells.columns))
    names = unique([name or f"column {index + 1}" for index, name in enumerate(given)])
    label = _stated_label(given, names, cells, options)
    wanted = [index for index in chosen(names, options) if index != label]
    # The first column is examined even if not wanted, since text there is the labels.
    may_label = label is None and not options.no_labels
    found = _convert(cells, names, wanted, may_label, rows, options)
    if may_label and found[0].numbers is None:
        label, wanted = 0, [index for index in wanted if index]
    labels = None
    if label is not None:
        options.note(f"took column {quoted(names[label])} as the labels")
        labels = stripped(cells.columns[label])
    numeric = _numeric([found[index] for index in wanted], options)
    if not options.rows and (repeated := sorted({names[i] for i in wanted if given[i]} - {*given})):
        options.note(f"numbered the repeated names: {listed(repeated)}")

    frame = pl.DataFrame({str(index): column.numbers for index, column in enumerate(numeric)})
    values = frame.to_numpy(writable=True)
    table = Table(values, [column.name for column in numeric], labels, rows - cells.first_row)
    lost = _lost_digits(numeric, values)
    if cells.typed_by_hand and not (keep := _observed(values, labels, cells, options)).all():
        labels = None if labels is None else labels.filter(keep)
        table = Table(values[keep], table.names, labels, rows[keep] - cells.first_row)
        lost = None if lost is None else lost[keep]
    if options.rows:
        table, lost = _turned(table, options), None if lost is None else lost.T
    if lost is not None:
        _restore_digits(table, lost, options)
    return take_weights(table, options)


def _is_blank(column: pl.Series) -> bool:
    return column.null_count() == len(column) or bool((stripped(column) == "").all())


def _trim(cells: Cells, options: ReadOptions) -> tuple[Cells, NDArray[np.intp]]:
    """Drop skipped rows and unnamed empty columns; also give the number of each row left."""
    if not cells.columns or not len(cells.columns[0]):
        raise ValueError("it has no rows of data")
    columns, rows = cells.columns, np.arange(len(cells.columns[0])) + cells.first_row
    if options.skip_rows:
        keep = ~np.isin(rows, options.skip_rows)
        columns, rows = [column.filter(keep) for column in columns], rows[keep]
    names = cells.names or [""] * len(columns)
    used = [i for i, name in enumerate(names) if name or not _is_blank(columns[i].head(100))]
    used = sorted(
        {*used} | {i for i in {*range(len(names))} - {*used} if not _is_blank(columns[i])}
    )
    if not used or not len(rows):
        raise ValueError("it has no rows of data")
    if cells.names is None:
        return replace(cells, columns=columns[used[0] : used[-1] + 1]), rows
    return replace(cells, columns=[columns[i] for i in used], names=[names[i] for i in used]), rows


def _stated_label(
    given: list[str], names: list[str], cells: Cells, options: ReadOptions
) -> int | None:
    """The column of labels, where an option or the header tells it."""
    if options.labels is not None:
        return find_one(options.labels, names, "--labels")
    asked_for = options.weights == names[0] or (options.columns and 0 in chosen(names, options))
    if options.no_labels or asked_for or not names_labels(given[0]):
        return None
    # Fractions are measurements, such as a stock index.
    first = cells.columns[0].head(100)
    return None if stripped(first).str.contains(r"^-?[0-9]*[.,][0-9]*[1-9]0*$").any() else 0


def _convert(
    cells: Cells,
    names: list[str],
    wanted: list[int],
    may_label: bool,
    rows: NDArray[np.intp],
    options: ReadOptions,
) -> dict[int, _Column]:
    found, text = {}, []
    for index in sorted({*wanted, 0} if may_label else wanted):
        column = cells.columns[index]
        found[index] = _Column(names[index], column)
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            numbers = column if column.dtype == pl.Float64 else column.cast(pl.Float64)
            found[index] = _Column(names[index], column, numbers)
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
            text.append(index)
    if not text:
        return found
    columns = [cells.columns[index].cast(pl.String) for index in text]
    parsed = parse(columns, options.decimal, cells.doubt_points)
    for at, (index, column) in enumerate(zip(text, columns, strict=True)):
        values, words, name = parsed.values[at], parsed.words[at], names[index]
        count, stray = np.count_nonzero(~np.isnan(values)), np.flatnonzero(words)
        if len(stray) > WORDS_PER_NUMBER * count:
            if not count and (truths := _truths(column, words)) is not None:
                found[index] = _Column(name, column, truths)
            continue
        found[index] = _Column(name, column, pl.Series(values))
        if index == 0 and index not in wanted:
            continue
        if len(stray):
            row = int(rows[stray[0]])
            more = f", nor are {len(stray) - 1} more of its cells" if len(stray) > 1 else ""
            label = "--labels or " if index == 0 else ""
            raise ValueError(
                f"{describe(name, row, column[int(stray[0])])} is not a number{more}.\n"
                f"Correct it, or give --skip-row {row}, or {label}--exclude for the column."
            )
        if len(doubts := np.flatnonzero(parsed.doubtful[at])):
            raise ValueError(
                f"{describe(name, rows[doubts[0]], column[int(doubts[0])])} could have decimals "
                "or thousands. Name the decimal mark: --decimal . or --decimal ,"
            )
    return found


def _truths(column: pl.Series, words: NDArray[np.bool_]) -> pl.Series | None:
    """Ones and zeros, if every word is true or false."""
    for part in (slice(100), slice(None)):
        lower = stripped(column[part]).str.to_lowercase()
        if not lower.filter(words[part]).is_in(["true", "false"]).all():
            return None
    return pl.Series(np.where(words, (lower == "true").to_numpy(), np.nan))


def _has_number(numbers: pl.Series) -> bool:
    first = numbers[0]
    return not (first is None or math.isnan(first)) or bool(numbers.is_not_nan().any())


def _numeric(columns: list[_Column], options: ReadOptions) -> list[_Column]:
    """The columns that hold numbers; the others are named."""
    text, empty, numeric = [], [], []
    for column in columns:
        if column.numbers is None:
            text.append(column.name)
        elif _has_number(column.numbers):
            numeric.append(column)
        else:
            empty.append(column.name)
    if not numeric:
        raise ValueError(
            f"no column holds numbers{' (' + listed(text + empty) + ')' if columns else ''}. "
            "If it was split wrongly, give --separator or --header-row."
        )
    for names, kind in ((text, "text"), (empty, "empty")):
        if names:
            options.note(f"left out {kind} columns: {', '.join(map(quoted, names))}")
    return numeric


def _observed(
    values: NDArray[np.float64], labels: pl.Series | None, cells: Cells, options: ReadOptions
) -> NDArray[np.bool_]:
    """Which rows are neither empty, nor totals or footnotes at the foot."""
    keep = np.ones(len(values), dtype=bool)
    suspects = np.flatnonzero(np.isnan(values[:, 0]))
    keep[suspects] = ~np.isnan(values[suspects]).all(axis=1)
    if labels is None:
        return keep
    last = np.flatnonzero(keep)[: -_SUMMARY_ROWS - 1 : -1]
    keep |= (labels != "").to_numpy()
    if footnotes := _footnotes(labels, int(last[0]) + 1, cells.remarks):
        options.note(f"left out the text below the table: {listed(labels[footnotes].to_list())}")
        keep[footnotes] = False
    for row in () if options.rows else map(int, last):
        if not _SUMMARY.fullmatch(labels[row]):
            break
        options.note(f"left out the row {quoted(labels[row])}, a summary of the others")
        keep[row] = False
    return keep


def _footnotes(labels: pl.Series, end: int, remarks: frozenset[str]) -> list[int]:
    """The rows from `end` on have no numbers. Those with a label like the others' are gaps."""
    if end == len(labels):
        return []

    def forms(some: pl.Series) -> pl.Series:
        words = some.str.replace_all(r"\p{L}+", "a")
        return words.str.replace_all("[0-9]+", "0")

    usual, below = set(forms(labels[:end].tail(_LABELS_COMPARED))), labels[end:]
    return [
        row
        for row, (label, form) in enumerate(zip(below, forms(below), strict=True), end)
        if label and (label in remarks or form not in usual)
    ]


def _turned(table: Table, options: ReadOptions) -> Table:
    """The table with its rows as the variables."""
    if table.labels is None:
        options.note("the rows have no labels and are numbered from 0; --labels names a column")
        names = numbered(len(table.values))
    else:
        names = unique([tidy(label) or f"row {i}" for i, label in enumerate(table.labels)])
    values, labels = table.values.T, table.names
    if len(labels) > 1 and _SUMMARY.fullmatch(labels[-1]):
        options.note(f"left out the column {quoted(labels[-1])}, a summary of the others")
        values, labels = values[:-1], labels[:-1]
    return Table(values, names, labels)


def _lost_digits(columns: list[_Column], values: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """What rounding to float64 took from each large integer, if there is any."""
    lost = None
    for index, column in enumerate(columns):
        if column.cells.dtype.is_float():
            continue
        rounded = np.nan_to_num(values[:, index]).clip(-(2.0**100), 2.0**100)
        if np.abs(rounded).max() >= EXACT_INTEGERS:
            exact = stripped(column.cells).cast(pl.Int128, strict=False)
            change = (exact - pl.Series(rounded).cast(pl.Int128)).cast(pl.Float64).fill_null(0)
            lost = np.zeros_like(values) if lost is None else lost
            lost[:, index] = np.where(np.abs(rounded) < 2.0**100, change.to_numpy(), 0)
    return lost


def _restore_digits(table: Table, lost: NDArray[np.float64], options: ReadOptions) -> None:
    """Shift such variables towards zero, which no correlation notices, and put the digits back."""
    for index in np.flatnonzero(lost.any(axis=0)):
        if table.names[index] != options.weights:
            variable = table.values[:, index]
            variable -= np.median(variable[np.isfinite(variable)])
            variable += lost[: len(variable), index]
