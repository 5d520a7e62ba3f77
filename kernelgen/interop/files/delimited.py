"""CSV and TSV: the first rows tell the dialect, and polars parses the rest."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from kernelgen.interop.files import spelling
from kernelgen.interop.files.cells import Cells, text_columns
from kernelgen.interop.files.header import find_header, names_labels, sample_size, usual_width
from kernelgen.interop.files.source import Source
from kernelgen.interop.files.table import ReadOptions

# A tie goes to the earlier, since commas also occur inside numbers.
SEPARATORS = "\t;|,"
MAX_CELL_SIZE = 1 << 28
# polars compares every cell with each of these, so rarer gaps are left to the general parser.
_COMMON_GAPS = ["NA", "N/A", "n/a", "NULL", "null", "#N/A"]
_FOOT_BYTES = 1 << 12


@dataclass(frozen=True)
class _Body:
    """The rows below the header."""

    source: Source
    separator: str
    width: int
    rows_above: int
    lines_above: int


def read(source: Source, options: ReadOptions) -> Cells:
    csv.field_size_limit(MAX_CELL_SIZE)
    try:
        return _read(_as_utf8(source, options.encoding), options)
    except UnicodeError as error:
        raise ValueError(
            f"it is not {options.encoding} text. Name its encoding, such as --encoding cp1252 "
            "(Excel's CSV) or --encoding utf-16 (Excel's Unicode text)."
        ) from error
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from error


def _as_utf8(source: Source, encoding: str) -> Source:
    if encoding == "utf-8":
        return source
    with source.open() as stream:
        try:
            return Source(stream.read().decode(encoding).encode())
        except LookupError as error:
            raise ValueError(f"--encoding: {error}") from error


@contextmanager
def _lines(source: Source) -> Iterator[Iterator[str]]:
    with io.TextIOWrapper(source.open(), "utf-8-sig", newline="") as text:
        yield text


def _head(
    source: Source, separator: str, options: ReadOptions
) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the number of lines above each of them and above the next."""
    rows: list[list[str]] = []
    lines, size = [0], 0
    with _lines(source) as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        for row in reader:
            rows.append([cell.strip(spelling.PADDING) for cell in row])
            lines.append(reader.line_num)
            size = max(size, sum(map(len, row)) // 8, len(row))
            if len(rows) >= sample_size(size, options):
                break
    return rows, lines


def _separator(source: Source, options: ReadOptions) -> str:
    """The separator that turns the largest share of the first rows into numbers."""

    def score(separator: str) -> tuple[bool, float]:
        rows = [row for row in _head(source, separator, options)[0] if any(row)]
        width = usual_width(rows)
        full = [row for row in rows if len(row) > 1]
        cells = [cell for row in full[-20:] for cell in row[:100] if not spelling.is_gap(cell)]
        numbers = sum(spelling.number(cell) is not None for cell in cells)
        return width > 1, numbers / max(len(cells), 1) * len(full) / max(len(rows), 1)

    scores = {separator: score(separator) for separator in SEPARATORS}
    return max(scores, key=scores.__getitem__)


def _read(source: Source, options: ReadOptions) -> Cells:
    separator = options.separator or _separator(source, options)
    rows, lines = _head(source, separator, options)
    header = find_header(rows, options)
    sample = [row for row in rows[header.start :] if any(row)]
    names = _with_corner(header.names, sample, options)
    width = usual_width(sample) if names is None else len(names)
    body = _Body(source, separator, width, header.start, lines[header.start])
    doubt_points = separator == ";" and not any(
        spelling.proves_point(cell) for row in sample for cell in row
    )
    plain = options.decimal == "." or not (options.decimal or doubt_points)
    floats = _float_columns(sample, names, options) if plain else set()
    spelled_gaps = any(cell in _COMMON_GAPS for row in sample for cell in row)
    columns = _parse(body, floats, spelled_gaps, options)
    doubt_points = doubt_points and not floats
    remarks = _remarks(source, separator)
    return Cells(columns, names, header.start + 1, doubt_points=doubt_points, remarks=remarks)


def _remarks(source: Source, separator: str) -> frozenset[str]:
    with source.open() as stream:
        stream.seek(max(0, stream.seek(0, io.SEEK_END) - _FOOT_BYTES))
        lines = stream.read().decode(errors="replace").splitlines()
    return frozenset(line.strip(spelling.PADDING + '"') for line in lines if separator not in line)


def _with_corner(
    names: list[str] | None, sample: list[list[str]], options: ReadOptions
) -> list[str] | None:
    """R's write.table gives the column of labels no place in the header."""
    if not names or not sample or names_labels(names[0]):
        return names
    longer = all(len(row) == len(names) + 1 for row in sample) and any(row[-1] for row in sample)
    labels = [row[0] for row in sample]
    counted = labels == [str(row + 1) for row in range(len(labels))]
    if longer and (counted or not all(map(spelling.is_plain, labels))):
        options.note("the header is one name short, as R writes it: the first column has none")
        return ["", *names]
    return names


def _float_columns(
    sample: list[list[str]], names: list[str] | None, options: ReadOptions
) -> set[int]:
    """The columns that polars can be expected to parse as floats with nothing lost."""
    floats = set(range(max(map(len, sample), default=0)))
    for row in sample:
        for index, cell in enumerate(row):
            if spelling.is_plain(cell):
                if _is_large(float(cell)) and cell.lstrip("+-").isdigit():
                    floats.discard(index)
            elif "," in cell and spelling.number(cell) is not None:
                return set()
            elif cell and cell not in _COMMON_GAPS:
                floats.discard(index)
    for index, name in enumerate(names or map(str, sorted(floats))):
        if name == options.labels or (index == 0 and names_labels(name)):
            floats.discard(index)
    return floats


def _is_large(value: object) -> bool:
    return isinstance(value, float) and spelling.EXACT_INTEGERS <= abs(value) <= 2.0**64


def _parse(
    body: _Body, floats: set[int], spelled_gaps: bool, options: ReadOptions
) -> list[pl.Series]:
    """Parse by the quickest way that the whole file allows."""
    ways: list[tuple[set[int], list[str] | None]] = []
    if floats:
        ways = [(floats, None)] * (not spelled_gaps) + [(floats, _COMMON_GAPS)]
    ways.append((set(), None))
    for numeric, gaps in ways:
        with suppress(pl.exceptions.PolarsError):
            columns = _parse_regular(body, numeric, gaps)
            parsed = [column for column in columns if column.dtype == pl.Float64]
            if any(_is_large(column.max()) or _is_large(column.min()) for column in parsed):
                continue
            if _rows_are_whole(body, columns[-1], options):
                return columns
            break
    return _parse_irregular(body, options)


def _parse_regular(body: _Body, floats: set[int], gaps: list[str] | None) -> list[pl.Series]:
    schema = {str(i): pl.Float64 if i in floats else pl.String for i in range(body.width)}
    return pl.read_csv(
        body.source.content,
        has_header=False,
        separator=body.separator,
        skip_lines=body.lines_above,
        schema=schema,
        null_values=gaps,
        truncate_ragged_lines=False,
        glob=False,
    ).get_columns()


def _rows_are_whole(body: _Body, last: pl.Series, options: ReadOptions) -> bool:
    """Whether polars saw every row and filled up no short one, which it does silently."""
    with body.source.open() as stream:
        if b"\r" in stream.read(1 << 16).rstrip(b"\r").replace(b"\r\n", b""):
            return False
    if options.pad_rows or not last.has_nulls():
        return True
    lines = pl.scan_lines(body.source.content, glob=False).slice(body.lines_above)
    counts = lines.select(pl.first().str.count_matches(body.separator, literal=True)).collect()
    fields = counts.to_series().to_numpy() + 1
    return not np.any((fields > 1) & (fields < body.width))


def _parse_irregular(body: _Body, options: ReadOptions) -> list[pl.Series]:
    """Go row by row, which reads loose quoting and can name a row of the wrong length."""
    batches = []
    with _lines(body.source) as text:
        reader = csv.reader(text, delimiter=body.separator, skipinitialspace=True)
        rows = islice(enumerate(reader, 1), body.rows_above, None)
        while batch := list(islice(rows, max(100, 1_000_000 // body.width))):
            checked = [_checked(row, number, body, options) for number, row in batch]
            batches.append(text_columns(checked, body.width))
    return [pl.concat(parts) for parts in zip(*batches, strict=True)]


def _checked(row: list[str], number: int, body: _Body, options: ReadOptions) -> list[str]:
    if len(row) == body.width or number in options.skip_rows or not "".join(row).strip():
        return row
    problem = f"row {number} has {len(row)} cells where {body.width} are expected"
    if "\n" in row[-1]:
        raise ValueError(f"{problem}: a quote in it is never closed.")
    if "".join(row[body.width :]).strip():
        raise ValueError(
            f"{problem}. Put quotes around cells that contain {body.separator!r}, "
            f"or give --header-row, --separator or --skip-row {number}."
        )
    if 1 < len(row) < body.width and not options.pad_rows:
        raise ValueError(
            f"{problem}. Give --pad-rows if the last cells are gaps, or --skip-row {number}."
        )
    return row
