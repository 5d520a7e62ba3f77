"""From a file of any supported type to a `Table`."""

from pathlib import Path

import numpy as np

from kernelgen.errors import require
from kernelgen.interop.files.source import STANDARD_INPUT, Source, open_source
from kernelgen.interop.files.table import ReadOptions, Table, chosen, numbered, take_weights


def read_table(path: Path, options: ReadOptions) -> Table:
    """Read `path`, or standard input for "-". The content tells the type, whatever the name."""
    try:
        source = open_source(path)
        if source.starts_with(b"\x93NUMPY"):
            return _read_npy(source, options)
        return _read_cells(source, options)
    except ValueError as error:
        name = "standard input" if path == STANDARD_INPUT else path
        raise ValueError(f"{name}: {error}") from error


def _read_npy(source: Source, options: ReadOptions) -> Table:
    if isinstance(source.content, Path):
        array = np.load(source.content, mmap_mode="r")
    else:
        array = np.load(source.open())
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a table of numbers")
    if array.ndim == 1:
        array = array[None, :] if options.rows else array[:, None]
    table = Table(array, numbered(array.shape[1]))
    table = table.variables(chosen(table.names, options))
    if options.rows:
        table = Table(table.values.T, numbered(len(array)))
    return take_weights(table, options)


def _read_cells(source: Source, options: ReadOptions) -> Table:
    polars = require("polars", "files", "Reading CSV, Parquet or xlsx")
    from kernelgen.interop.files import columns, delimited, parquet, workbook

    if source.starts_with(b"\xd0\xcf\x11\xe0"):
        raise ValueError("it is an .xls or password-protected workbook. Save it as .xlsx or CSV.")
    try:
        if source.starts_with((b"PAR1\x15", b"PAR1\0")):
            cells = parquet.read(source)
        elif source.is_workbook():
            cells = workbook.read(source, options)
        else:
            cells = delimited.read(source, options)
    except polars.exceptions.PolarsError as error:
        raise ValueError(str(error).splitlines()[0]) from error
    return columns.to_table(cells, options)
