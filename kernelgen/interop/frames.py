"""pandas and polars frames and series: their numbers in, and labelled results out.

Neither library is imported here. An object can only be theirs if the caller has imported them.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from kernelgen.interop.numbers import Numbers, as_floats
from kernelgen.runtime.job import Array

ROW_LABELS = "variable"  # polars has no index, so a rectangle's row labels go in this column
_PLAIN_TYPES = "?bBhHiIlLqQefd"


class Table(NamedTuple):
    """The numbers of a frame in its own shape, or those of a series in one dimension."""

    numbers: Numbers
    library: str
    columns: Any
    index: Any = None


def _library(data: Any) -> str | None:
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module and isinstance(data, (module.DataFrame, module.Series)):
            return name
        if module and isinstance(data, getattr(module, "LazyFrame", ())):
            raise TypeError("a LazyFrame holds no data yet; pass frame.collect()")
    return None


def read(data: Any) -> Table | None:
    """None for anything but a frame or a series."""
    library = _library(data)
    if library is None:
        return None
    is_series = isinstance(data, sys.modules[library].Series)
    frame = data.to_frame() if is_series else data
    values, low = _from_pandas(frame) if library == "pandas" else _from_polars(frame)
    if is_series:
        values, low = values[:, 0], None if low is None else low[:, 0]
    columns = [data.name] if is_series else data.columns
    return Table(Numbers(values, low), library, columns, getattr(data, "index", None))


def _by_column(
    shape: tuple[int, int], columns: Iterable[tuple[Any, Any]], convert: Callable[[Any], Numbers]
) -> Numbers:
    values, lows = np.empty(shape, order="F"), None
    for place, (name, column) in enumerate(columns):
        try:
            values[:, place], low = convert(column)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"column {name!r} does not hold real numbers ({error}). Select the numeric columns."
            ) from None
        if low is not None:
            lows = np.zeros(shape, order="F") if lows is None else lows
            lows[:, place] = low
    return Numbers(values, lows)


def _from_pandas(frame: Any) -> Numbers:
    # True for one block of a NumPy type. The public `dtypes` takes longer than a small matrix.
    if getattr(frame, "_can_fast_transpose", False):
        values = frame.to_numpy()
        if values.dtype.char in _PLAIN_TYPES:
            return Numbers(values)
    each = frame.dtypes.tolist()
    types = set(each)
    if all(isinstance(t, np.dtype) and t.char in _PLAIN_TYPES for t in types):
        if len(types) == 1:
            return Numbers(frame.to_numpy())
        values = frame.to_numpy(np.float64)
        if np.abs(values[:, [t.kind in "iu" for t in each]]).max(initial=0) < 2**53:
            return Numbers(values)
    return _by_column(frame.shape, frame.items(), _pandas_column)


def _pandas_column(column: Any) -> Numbers:
    kind = column.dtype.kind
    if kind == "c":
        raise TypeError("it is complex")
    if kind == "f" and not isinstance(column.dtype, np.dtype):
        return Numbers(column.array.to_numpy(np.float64, na_value=np.nan))
    absent = np.asarray(column.array.isna(), bool)
    if kind in "iu":
        return as_floats(column.to_numpy(f"{kind}8", na_value=0), absent)
    if kind in "mM":
        dtype = column.dtype  # Arrow's, or NumPy's with perhaps a time zone
        times = np.zeros(
            len(column), dtype.numpy_dtype if hasattr(dtype, "numpy_dtype") else dtype.base
        )
        times[~absent] = column.dropna().to_numpy(times.dtype)
        return as_floats(times, absent)
    return as_floats(column.to_numpy(), absent)


def _from_polars(frame: Any) -> Numbers:
    types = set(frame.dtypes)
    if len(types) == 1 and types.pop().is_float():
        return Numbers(frame.to_numpy())
    return _by_column(frame.shape, zip(frame.columns, frame, strict=True), _polars_column)


def _polars_column(column: Any) -> Numbers:
    polars, dtype = sys.modules["polars"], column.dtype
    if dtype.is_temporal() or dtype in (polars.Int64, polars.UInt64):
        return as_floats(column.to_physical().fill_null(0).to_numpy(), column.is_null().to_numpy())
    if not (dtype.is_numeric() or dtype in (polars.Boolean, polars.Null)):
        raise TypeError(f"its type is {dtype}")
    return Numbers(column.cast(polars.Float64).to_numpy())


def positions(labels: Any, wanted: Any, owner: str) -> Array:
    """Where each of the `wanted` labels lies in a pandas index, or -1."""
    if not labels.is_unique:
        raise ValueError(
            f"the observations cannot be aligned, because {owner} repeats the label "
            f"{labels[labels.duplicated()][0]!r}. Pass arrays to match them by position."
        )
    found: Array = labels.get_indexer(wanted)
    return found


def _pandas_index(labels: Any) -> Any:
    pandas = sys.modules["pandas"]
    return labels.view() if isinstance(labels, pandas.Index) else pandas.Index(labels)


def label(library: str, values: Array, rows: Any, columns: Any, square: bool) -> Any:
    """A frame, or for `values` of one dimension a series that `columns[0]` names."""
    module = sys.modules[library]
    if library == "pandas":
        if values.ndim == 1:
            return module.Series(values, _pandas_index(rows), name=columns[0], copy=False)
        return module.DataFrame(values, _pandas_index(rows), _pandas_index(columns), copy=False)
    names = ["r" if name in ("", None) else str(name) for name in columns]
    if square:
        return module.from_numpy(values, schema=names, orient="row")
    frame = module.from_numpy(values.reshape(len(rows), len(names)), schema=names, orient="row")
    heading = ROW_LABELS
    while heading in names:
        heading += "_"
    return frame.insert_column(0, module.Series(heading, list(rows)))


def take(library: str | None, labels: Any, places: Array) -> Any:
    """A column that holds the label of each of `places`."""
    if labels is None:
        return places
    if library == "polars":
        return sys.modules["polars"].Series(list(labels)).gather(places)
    return _pandas_index(labels).to_flat_index().take(places)
