"""Finds the header among a table's first rows, below any title."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from kernelgen.interop.files.spelling import is_gap, number
from kernelgen.interop.files.table import ReadOptions, quoted, tidy

SAMPLE_ROWS = 200
SAMPLE_CELLS = 20_000
MIN_SAMPLE_ROWS = 8
# Fewer numbers than this can be in order by chance.
SORTED_BY_DESIGN = 8
YEARS = range(1800, 2200)
_LABEL_NAME = re.compile(r"(?i:^(date|name|index|gene|unnamed: 0|)$|(^|[ _.])id$)|[a-z]I[Dd]$")


@dataclass(frozen=True)
class Header:
    """`names` is None if the table has no header; `start` is the number of rows above the data."""

    names: list[str] | None
    start: int


def names_labels(name: str) -> bool:
    """Whether a first column of this name holds labels even if they are numbers."""
    return bool(_LABEL_NAME.search(name))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The length of the rows that hold most of the cells."""
    cells = Counter({width: width * count for width, count in Counter(map(len, rows)).items()})
    return cells.most_common(1)[0][0] if rows else 0


def sample_size(width: int, options: ReadOptions) -> int:
    """How many rows `find_header` should see."""
    rows = min(SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, SAMPLE_CELLS // max(width, 1)))
    return rows + (options.header_row or 0)


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> Header:
    """`rows` are the first rows of the file, empty ones included, with their padding removed."""
    filled = {i: row for i, row in enumerate(rows) if any(row) and i + 1 not in options.skip_rows}
    if not filled:
        raise ValueError("it is empty")
    if options.header_row == 0:
        return Header(None, min(filled))
    if options.header_row is not None:
        if options.header_row - 1 not in filled:
            raise ValueError(f"--header-row: row {options.header_row} is empty")
        return _header_at(rows, options.header_row - 1)
    header = _detect(filled)
    if isinstance(header, Header):
        options.note(f"no header found, so the data begins at row {header.start + 1}")
        return header
    if header > min(filled):
        options.note(f"took row {header + 1} as the header and skipped what is above it")
    return _header_at(rows, header)


def _header_at(rows: Sequence[Sequence[str]], index: int) -> Header:
    first, *others = map(tidy, rows[index])
    # numpy.savetxt writes its header as a comment.
    return Header([first.removeprefix("# "), *others], index + 1)


def _detect(rows: dict[int, Sequence[str]]) -> int | Header:
    """The index of the header, or where the data begins if there is no header."""
    numbers = {
        i: {c for c, cell in enumerate(row) if number(cell) is not None} for i, row in rows.items()
    }
    words = {
        i: {c for c, cell in enumerate(row) if not is_gap(cell)} - numbers[i]
        for i, row in rows.items()
    }
    size = {i: sum(map(bool, row)) for i, row in rows.items()}
    width, fullest = usual_width(list(rows.values())), max(size.values())
    numeric = set().union(*(numbers[i] for i in rows if len(rows[i]) >= width))
    if not numeric:
        return max(rows, key=size.__getitem__)

    def is_remark(i: int) -> bool:
        return rows[i][0].startswith("#") and bool(words[i])

    wide = [i for i in rows if 2 * size[i] > fullest]
    data = [i for i in rows if numbers[i] and len(rows[i]) >= width]
    first = next((i for i in data if i in wide and not is_remark(i)), data[0])
    above = [i for i in rows if i < first and words[i] & numeric and 2 * size[i] >= fullest]
    if above := [i for i in above if i in wide or len(rows[i]) >= width - 1 > 0]:
        # A title is followed by an empty row, or is shorter than the header.
        rank = {i: (size[i], not is_remark(i), i + 1 in rows, not numbers[i]) for i in above}
        best, *rivals = [i for i in above if rank[i] == max(rank.values())]
        if rivals and not is_remark(best):
            raise ValueError(
                f"row {best + 1} or row {rivals[0] + 1} could be the header. "
                "Choose with --header-row, and leave out a row below it with --skip-row."
            )
        best = max([best, *rivals])
        if best in wide or not words[first] & numeric:
            return best
    if words[first] & numeric or _numbers_are_names(rows, first):
        return first
    return Header(None, min(i for i in data if i == first or not words[i] & numeric))


def _numbers_are_names(rows: dict[int, Sequence[str]], index: int) -> bool:
    """Whether a first row of numbers is a header, as years and wavelengths are, or is data."""
    corner, *cells = rows[index]
    values = [value for value in map(number, rows[index]) if value is not None]
    steps = {b - a for a, b in pairwise(values)}
    whole = all(value.is_integer() for value in values)
    if not corner and whole and steps <= {1} and values[0] in (0, 1) and all(cells):
        return True
    named = number(corner) is None and (not corner or not is_gap(corner))
    named = named and not re.search("[0-9]", corner)
    if named and whole and all(int(v) in YEARS for v in values) and min(steps, default=0) > 0:
        return True
    ordered = len(values) >= SORTED_BY_DESIGN and (min(steps) > 0 or max(steps) < 0)
    labelled = named and any(
        row[0] and number(row[0]) is None for i, row in rows.items() if i > index
    )
    if len(set(values)) == len(values) and (whole or ordered or labelled):
        raise ValueError(
            f"row {index + 1} ({quoted(', '.join(rows[index]))}) could be names or data. "
            f"Give --header-row {index + 1} for names, or --no-header for data."
        )
    return False
